//! Canaries that ship together. Each reports how far it is, and waits until the others are as far.
//!
//! The end is a two-phase commit. A member that has reported [`Progress::Finished`] fails only if
//! another has, and none succeeds before all have reported it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Policies, wait};
use crate::api::{Outcome, Reason};
use crate::policy::{Culprit, Ended, Grouping, Peer, Place, Policy, Progress, Release, Report};
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::text::excerpt;
use crate::time::Timestamp;

/// A controller that comes later than this to the close of a gathering was not there to see who arrived.
const LATEST_CLOSE: Duration = Duration::from_secs(3);
/// A controller that is always late must still start the release.
const MAX_POSTPONEMENTS: u32 = 3;
const MAX_NAMED_MEMBERS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    /// It joins no release that closed before this.
    arrived: Timestamp,
    /// The limit of [`Wait::Group`].
    pub longest_wait: Duration,
    /// Those that have been seen as members, so that one whose ticket vanishes is missed.
    #[serde(default)]
    peers: BTreeSet<String>,
    /// How often its gathering has begun again.
    #[serde(default)]
    postponements: u32,
}

impl Policies {
    /// Joins a release, or opens one.
    pub(super) fn gather(&mut self, cx: &mut Context, policies: &[Arc<Policy>]) {
        let mut groups = policies
            .iter()
            .filter_map(|policy| Some((&policy.title, policy.grouping()?)));
        let only = groups.next().filter(|_| groups.next().is_none());
        let Some(report) = &self.ticket.group else {
            let left = self
                .ticket
                .ended
                .as_ref()
                .map(|ended| ended.release.closes_at);
            return self.open_release(cx, only, left);
        };
        let Release { policy, closes_at } = report.release.clone();
        // An unusable policy holds the start, and its group stays as it is meanwhile.
        let stands =
            |it: &Arc<Policy>| it.title == policy && (it.rules.is_err() || it.grouping().is_some());
        if !policies.iter().any(stands) {
            self.leave_group(None);
            return self.open_release(cx, only, Some(closes_at));
        }
        cx.wake_at(closes_at);
        let (progress, Some(place)) = (report.progress, self.confirmed_place(cx)) else {
            return;
        };
        let has_started = place
            .peers
            .iter()
            .any(|peer| peer.progress >= Some(Progress::Started));
        let postponements = self.membership.as_ref().map_or(0, |it| it.postponements);
        let is_late = progress == Progress::Joining
            && closes_at + LATEST_CLOSE < cx.now
            && postponements < MAX_POSTPONEMENTS;
        if !has_started && (is_late || place.peers.iter().any(|peer| peer.has_postponed)) {
            self.leave_group(None);
            self.ticket
                .ended
                .iter_mut()
                .for_each(|ended| ended.is_postponed = true);
            self.open_release(cx, only, Some(closes_at));
            self.membership
                .iter_mut()
                .for_each(|it| it.postponements = postponements + 1);
            return;
        }
        if progress != Progress::Joining {
            return;
        }
        let arrived = self.membership.as_ref().map_or(closes_at, |it| it.arrived);
        let first = place
            .gathering
            .range(arrived..)
            .next()
            .copied()
            .unwrap_or(closes_at);
        if has_started {
            self.open_release(cx, only, Some(closes_at));
        } else if first < closes_at {
            self.ticket
                .group
                .iter_mut()
                .for_each(|report| report.release.closes_at = first);
            cx.wake_at(first);
        } else if closes_at <= cx.now {
            self.report(Progress::Gathered);
        }
    }

    /// `left` is the close of a release that it must not join again.
    fn open_release(
        &mut self,
        cx: &mut Context,
        group: Option<(&String, Grouping)>,
        left: Option<Timestamp>,
    ) {
        let arrived = cx
            .now
            .max(left.unwrap_or_default() + Duration::from_micros(1));
        self.membership = group.map(|(_, it)| Membership {
            arrived,
            longest_wait: it.max_wait,
            peers: BTreeSet::new(),
            postponements: 0,
        });
        self.ticket.group = group.map(|(policy, it)| {
            let closes_at = arrived.max(cx.now + it.gather_for);
            cx.wake_at(closes_at);
            Report {
                release: Release {
                    policy: policy.clone(),
                    closes_at,
                },
                progress: Progress::Joining,
                is_failing: false,
                has_outage: false,
            }
        });
    }

    pub fn report(&mut self, progress: Progress) {
        self.ticket
            .group
            .iter_mut()
            .for_each(|report| report.progress = report.progress.max(progress));
    }

    /// Tells the others how its checks stand. A pass lasts only as long as they go on passing.
    pub fn report_checks(&mut self, is_failing: bool, has_lapsed: bool) {
        if let Some(report) = &mut self.ticket.group {
            report.is_failing = is_failing;
            if (is_failing || has_lapsed) && report.progress == Progress::Passed {
                report.progress = Progress::Started;
            }
        }
    }

    pub fn report_outage(&mut self, has_outage: bool) {
        self.ticket
            .group
            .iter_mut()
            .for_each(|report| report.has_outage = has_outage);
    }

    /// Holds while both sides of another member fail.
    pub fn await_others_outage(&self, cx: &mut Context) -> Flow {
        let mut peers = self
            .place_in_group(cx)
            .into_iter()
            .flat_map(|(place, _)| place.peers.iter());
        let failing = peers.find(|peer| peer.has_outage && peer.canary != own_name(cx));
        match failing.zip(self.membership.as_ref()) {
            Some((peer, membership)) => {
                let answer = format!(
                    "both sides of {} fail, so no member's canary has traffic",
                    peer.canary
                );
                wait(cx, Wait::Group, membership.longest_wait, answer)
            }
            None => Ok(()),
        }
    }

    pub(super) fn leave_group(&mut self, culprit: Option<Culprit>) {
        self.membership = None;
        if let Some(Report { release, .. }) = self.ticket.group.take() {
            self.ticket.ended = Some(Ended {
                release,
                culprit,
                is_postponed: false,
            });
        }
    }

    /// A newer revision stays in the group, and the others wait for it to catch up.
    pub fn end_attempt(&mut self, cx: &Context, outcome: Outcome, reason: Reason) {
        match outcome {
            Outcome::Succeeded => self.leave_group(None),
            Outcome::Superseded => self.ticket.group.iter_mut().for_each(|report| {
                (report.progress, report.is_failing, report.has_outage) =
                    (report.progress.min(Progress::Gathered), false, false)
            }),
            Outcome::Failed | Outcome::Reverted | Outcome::Other(_) => self.fail_group(cx, reason),
        }
    }

    pub fn fail_group(&mut self, cx: &Context, reason: Reason) {
        let own = Culprit {
            canary: own_name(cx),
            reason: reason.to_string(),
            failing: self.failing_peers(cx),
        };
        self.leave_group(Some(self.culprit(cx).unwrap_or(own)));
    }

    /// What the board shows of its release, once its ticket is there.
    fn place_in_group<'a>(&self, cx: &Context<'a>) -> Option<(&'a Place, Progress)> {
        let place = cx.observed.place.as_ref().ok()?;
        let posted = place.ticket.as_ref()?.group.as_ref()?;
        (posted.release == self.ticket.group.as_ref()?.release).then_some((place, posted.progress))
    }

    fn culprit(&self, cx: &Context) -> Option<Culprit> {
        let (place, _) = self.place_in_group(cx)?;
        let is_gone = |name: &&String| place.peers.iter().all(|peer| peer.canary != **name);
        let vanished = self.membership.as_ref()?.peers.iter().find(is_gone);
        let vanished = vanished.map(|name| Culprit {
            canary: name.clone(),
            reason: "it or its Lease was deleted".into(),
            failing: BTreeSet::new(),
        });
        place
            .peers
            .iter()
            .find_map(|peer| peer.culprit.clone())
            .or(vanished)
    }

    fn failing_peers(&self, cx: &Context) -> BTreeSet<String> {
        let peers = self
            .place_in_group(cx)
            .into_iter()
            .flat_map(|(place, _)| place.peers.iter());
        let failing = peers.filter(|peer| peer.is_failing && peer.canary != own_name(cx));
        failing
            .take(MAX_NAMED_MEMBERS)
            .map(|peer| peer.canary.clone())
            .collect()
    }

    /// The first member to fail may only be the first to notice that another is broken.
    pub fn name_failing_peers(&self, cx: &Context, mut cause: Cause) -> Cause {
        let failing = self.failing_peers(cx);
        if cause.reason != Reason::GroupFailed && !failing.is_empty() {
            cause.message = format!("{} {}", cause.message, also_failing(&failing));
        }
        cause
    }

    /// Fails once another member has.
    pub fn follow_group(&mut self, cx: &Context) -> Flow {
        if let Some(Culprit {
            canary,
            reason,
            mut failing,
        }) = self.culprit(cx)
        {
            failing.extend(self.failing_peers(cx));
            failing.extend(
                self.ticket
                    .group
                    .iter()
                    .filter(|it| it.is_failing)
                    .map(|_| own_name(cx)),
            );
            failing.remove(&canary);
            let (canary, reason) = (excerpt(&canary, 320), excerpt(&reason, 60));
            let remedy = if failing.is_empty() {
                "Mend that one, and run `serin retry` here at the same time.".into()
            } else {
                format!(
                    "{} Mend it, and push or `serin retry` all members at the same time.",
                    also_failing(&failing)
                )
            };
            let message = format!(
                "{canary} ships with this Canary, and was not promoted ({reason}). {remedy}"
            );
            return Err(Halt::Failed(Cause::new(Reason::GroupFailed, message)));
        }
        if let Some((place, _)) = self
            .place_in_group(cx)
            .filter(|(_, posted)| *posted > Progress::Joining)
            && let Some(membership) = &mut self.membership
        {
            // One that has finished, or has left without failing, may go.
            let is_needed = |peer: &&Peer| {
                peer.progress
                    .is_some_and(|it| it > Progress::Joining && it < Progress::Finished)
            };
            membership.peers = place
                .peers
                .iter()
                .filter(is_needed)
                .map(|peer| peer.canary.clone())
                .filter(|name| *name != own_name(cx))
                .collect();
        }
        Ok(())
    }

    /// Reports that this member has reached a point, and waits until all have.
    pub fn reach(&mut self, cx: &mut Context, point: Progress) -> Flow {
        self.report(point);
        self.await_group(cx, point)
    }

    /// Waits for the other members, if this one has reported the point.
    pub fn await_group(&self, cx: &mut Context, point: Progress) -> Flow {
        let is_there = self
            .ticket
            .group
            .as_ref()
            .is_some_and(|report| report.progress >= point);
        match self
            .membership
            .as_ref()
            .filter(|_| is_there)
            .zip(self.slowest_member(cx, point))
        {
            Some((membership, answer)) => wait(cx, Wait::Group, membership.longest_wait, answer),
            None => Ok(()),
        }
    }

    fn slowest_member(&self, cx: &Context, point: Progress) -> Option<String> {
        // Whoever joined before this member was seen to start is on the board by now.
        let Some((place, _)) = self
            .place_in_group(cx)
            .filter(|(_, posted)| *posted >= Progress::Started)
        else {
            return Some(
                cx.observed
                    .place
                    .as_ref()
                    .err()
                    .cloned()
                    .unwrap_or("Serin is writing its Lease".into()),
            );
        };
        let is_behind = |peer: &&Peer| {
            peer.progress.is_some_and(|progress| progress < point) && peer.canary != own_name(cx)
        };
        let name = &place.peers.iter().find(is_behind)?.canary;
        Some(match point {
            Progress::Finished => format!("{name} has not finished"),
            Progress::PrimaryReady => format!("the primary of {name} is not ready"),
            Progress::Passed => format!("{name} has not passed all its checks and gates"),
            _ => format!("{name} has not passed this step"),
        })
    }

    pub fn has_finished(&self) -> bool {
        self.ticket
            .group
            .as_ref()
            .is_some_and(|report| report.progress == Progress::Finished)
    }

    /// The others may succeed on this member's report, so running out of time must not fail it. The
    /// second wait gives them time to report a failure after a downtime.
    pub fn await_finish(&mut self, cx: &mut Context) -> Flow {
        self.report(Progress::Finished);
        let Some(slowest_member) = self
            .slowest_member(cx, Progress::Finished)
            .filter(|_| self.has_finished())
        else {
            return Ok(());
        };
        if cx.clocks.budget(&Wait::GroupFinish).is_none()
            && let Err(Halt::Pending) = self.await_group(cx, Progress::Finished)
        {
            return Err(Halt::Pending);
        }
        match cx.wait(Wait::GroupFinish, Some(slowest_member)) {
            Err(Halt::Failed(cause)) => {
                cx.emit_warning(
                    cause.reason,
                    format!("{} This Canary stays promoted.", cause.message),
                );
                Ok(())
            }
            pending => pending,
        }
    }
}

fn also_failing(members: &BTreeSet<String>) -> String {
    let names = Vec::from_iter(members.iter().map(String::as_str)).join(", ");
    format!(
        "The checks of {} were failing too, so the fault may lie there.",
        excerpt(&names, 320)
    )
}

fn own_name(cx: &Context) -> String {
    format!("{}/{}", cx.plan.namespace, cx.plan.name)
}
