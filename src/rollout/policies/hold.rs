//! The last condition before a canary gets pods: that its policies let it start.

use std::sync::Arc;
use std::time::Duration;

use super::{Policies, wait};
use crate::api::{HoldCause, HoldStatus, Reason};
use crate::policy::{self, EXACT_POSITIONS, Policy, Progress, Schedule, Turn};
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, Wait};
use crate::rollout::flow::Flow;
use crate::rollout::stage::Rollout;
use crate::time::Timestamp;

struct Hold {
    status: Box<HoldStatus>,
    /// Sentences, without the last full stop.
    words: String,
}

impl Hold {
    fn new(cause: HoldCause, policy: Option<&str>, words: String) -> Self {
        let policy = policy.map(String::from);
        Self {
            status: Box::new(HoldStatus {
                policy,
                cause,
                position: None,
                expected_start: None,
                allows_override: false,
            }),
            words,
        }
    }

    fn taking_place() -> Self {
        Self::new(
            HoldCause::TakingPlace,
            None,
            "it is taking its place among the other rollouts".into(),
        )
    }

    fn unreadable(why: &str) -> Self {
        Self::new(
            HoldCause::Unusable,
            None,
            format!("Serin cannot tell what its policies allow: {why}"),
        )
    }

    fn until(mut self, start: Option<Timestamp>) -> Self {
        self.status.expected_start = start;
        self.words
            .extend(start.map(|start| format!(". It should start at {start}")));
        self
    }
}

impl Policies {
    /// The rollout should take as long as `takes`. It must start if this passes.
    pub fn await_start(&mut self, cx: &mut Context, rollout: &Rollout, takes: Duration) -> Flow {
        self.free_place_without_pods(cx);
        let admitted = if self.is_exempt(cx, rollout) {
            Ok(())
        } else {
            self.admit(cx, rollout, takes)
        };
        let Err(Hold { mut status, words }) = admitted else {
            (self.ticket.is_running, self.ticket.since) = (true, None);
            self.report(Progress::Started);
            return Ok(());
        };
        let mut policies = cx.observed.policies.iter().flatten();
        status.allows_override = status.cause != HoldCause::Group
            && !self.is_overridden
            && policies.any(|policy| {
                Some(&policy.title) == status.policy.as_ref() && policy.allows_override
            });
        let is_news = shown_hold(cx)
            .is_none_or(|shown| (&shown.policy, shown.cause) != (&status.policy, status.cause));
        match status.cause {
            HoldCause::Unusable if is_news => {
                cx.emit_warning(Reason::HeldByPolicy, format!("{words}."))
            }
            HoldCause::TakingPlace => {}
            _ if is_news => cx.emit(Reason::HeldByPolicy, format!("{words}.")),
            _ => {}
        }
        self.reconcile.hold = Some(*status);
        if self.longest_hold.is_zero() {
            self.longest_hold = cx.plan.progress_deadline;
        }
        wait(cx, Wait::Policy, self.longest_hold, words)
    }

    /// A manifest that sets `replicas` starts pods of a held revision. They are stopped once, since
    /// doing it again would only start a fight with whoever applies it.
    pub fn must_stop_pods(&mut self, cx: &Context) -> bool {
        let is_held = self
            .hold()
            .is_some_and(|hold| hold.cause != HoldCause::TakingPlace);
        self.has_stopped_pods |= is_held
            && cx
                .observed
                .target
                .found()
                .is_some_and(|target| target.desired == 0);
        is_held && !self.has_stopped_pods && cx.plan.sides().can_stop_canary()
    }

    fn admit(&mut self, cx: &mut Context, rollout: &Rollout, takes: Duration) -> Result<(), Hold> {
        self.update_caps(cx);
        self.ticket.since.get_or_insert(rollout.started);
        let schedule = self.await_schedule(cx, takes);
        let was_foreseen = self.ticket.opens_at.is_some_and(|at| at <= cx.now);
        self.ticket.opens_at = match &schedule {
            // Not the present time, which another controller's clock may not have reached.
            Ok(()) => Some(Timestamp::default()),
            Err(hold) => hold.status.expected_start,
        };
        if schedule.is_err() && !self.ticket.is_running {
            self.ticket.claim.clear();
            cx.clocks.forget_pause(Pause::LineUp);
        }
        schedule?;
        if self.ticket.caps.is_empty() && self.ticket.group.is_none() {
            return Ok(());
        }
        cx.observed
            .place
            .as_ref()
            .map_err(|why| Hold::unreadable(why))?;
        // An edit that lifts a hold lifts it for many at once, and the quickest must not jump the line.
        let was_closed = shown_hold(cx).is_some_and(|shown| {
            matches!(
                shown.cause,
                HoldCause::Window | HoldCause::Freeze | HoldCause::Unusable
            )
        });
        if was_closed && !was_foreseen && !self.is_overridden
            || cx.clocks.pause(Pause::LineUp).is_some()
        {
            cx.pause(Pause::LineUp).map_err(|_| Hold::taking_place())?;
        }
        self.await_turn(cx, takes)
    }

    fn await_schedule(&self, cx: &mut Context, takes: Duration) -> Result<(), Hold> {
        let all = cx
            .observed
            .policies
            .as_ref()
            .map_err(|why| Hold::unreadable(why))?;
        let binds = |policy: &&Arc<Policy>| !(self.is_overridden && policy.allows_override);
        let policies: Vec<_> = all.iter().filter(binds).cloned().collect();
        if let Some(mismatch) = policy::mismatches(&policies, takes).first() {
            return Err(Hold::new(
                HoldCause::Unusable,
                Some(&mismatch.policy),
                format!("This Canary {}", mismatch.problem),
            ));
        }
        match Schedule::of(&policies, cx.now, takes) {
            Schedule::Open(last_start) => {
                last_start
                    .into_iter()
                    .for_each(|at| cx.wake_at(at + Duration::from_micros(1)));
                Ok(())
            }
            Schedule::Closed(delay) => {
                delay.until.into_iter().for_each(|at| cx.wake_at(at));
                Err(
                    Hold::new(delay.cause, Some(&delay.policy.title), delay.words)
                        .until(delay.until),
                )
            }
        }
    }

    fn await_turn(&mut self, cx: &Context, takes: Duration) -> Result<(), Hold> {
        let release = self
            .ticket
            .group
            .as_ref()
            .map(|report| report.release.clone());
        let in_group = |words| {
            Hold::new(
                HoldCause::Group,
                release.as_ref().map(|it| it.policy.as_str()),
                words,
            )
        };
        if let Some(release) = release
            .as_ref()
            .filter(|release| cx.now < release.closes_at)
        {
            let words = format!(
                "{} is gathering the revisions that ship together",
                release.policy
            );
            return Err(in_group(words).until(Some(release.closes_at)));
        }
        let turn = &self
            .confirmed_place(cx)
            .ok_or_else(Hold::taking_place)?
            .turn;
        if *turn == Turn::Granted {
            return Ok(());
        }
        self.ticket.claim.clear();
        Err(match turn {
            Turn::Free(policies) => {
                self.ticket.claim.clone_from(policies);
                Hold::taking_place()
            }
            Turn::Awaits(member) => {
                in_group(format!("{member} ships with it, and cannot start yet"))
            }
            Turn::Behind {
                policy,
                cap,
                position,
            } => in_line(cx, policy, *cap, *position, takes),
            Turn::NotInLine | Turn::Contested | Turn::Granted => Hold::taking_place(),
        })
    }
}

fn in_line(cx: &Context, policy: &str, cap: u32, position: u32, takes: Duration) -> Hold {
    let place = if position <= EXACT_POSITIONS {
        format!("number {position}")
    } else {
        format!("among the first {position}")
    };
    let words = format!("{policy} allows {cap} at once, and this rollout is {place} in line");
    let mut hold = Hold::new(HoldCause::Cap, Some(policy), words);
    // It assumes that the others take as long as this one, and stands until the line moves.
    let shown_start = shown_hold(cx)
        .filter(|shown| shown.position == Some(position))
        .and_then(|shown| shown.expected_start);
    hold.status.expected_start = shown_start.or(Some(
        cx.now + takes.saturating_mul(position.div_ceil(cap.max(1))),
    ));
    hold.status.position = Some(position);
    hold
}

fn shown_hold<'a>(cx: &Context<'a>) -> Option<&'a HoldStatus> {
    cx.old_status.rollout.as_ref()?.hold.as_ref()
}
