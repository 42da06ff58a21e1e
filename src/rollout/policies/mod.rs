//! A Canary's side of its policies: the hold before a start, its group, and its ticket.

mod group;
mod hold;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::group::Membership;
use super::Action;
use super::context::Context;
use super::deadlines::Wait;
use super::flow::Flow;
use super::stage::{Mode, Rollout, Stage, Substage};
use crate::api::{HoldStatus, Reason};
use crate::plan::Plan;
use crate::policy::{self, Place, Ticket};
use crate::time::Timestamp;

/// A release that was there before the primary died is not plainly its fix, and one restart of a
/// single pod must not end a freeze.
const DEAD_FOR: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policies {
    ticket: Ticket,
    /// The limit of [`Wait::Policy`].
    longest_hold: Duration,
    is_overridden: bool,
    /// The target has been seen at zero during this hold.
    has_stopped_pods: bool,
    primary_died: Option<Timestamp>,
    membership: Option<Membership>,
    #[serde(skip)]
    reconcile: Reconcile,
}

/// What lasts for one reconcile.
#[derive(Clone, Debug, Default, PartialEq)]
struct Reconcile {
    stored_ticket: Ticket,
    hold: Option<HoldStatus>,
}

impl Policies {
    pub fn are_unused(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_ticket(&self) -> bool {
        !self.ticket.is_blank()
    }

    pub fn hold(&self) -> Option<&HoldStatus> {
        self.reconcile.hold.as_ref()
    }

    pub fn skip_overridable(&mut self) {
        self.is_overridden = true;
    }

    pub fn begin_reconcile(&mut self) {
        self.reconcile.stored_ticket = self.ticket.clone();
    }

    pub fn begin_attempt(&mut self, cx: &mut Context, rollout: &Rollout, primary_is_dead: bool) {
        cx.clocks.forget(&Wait::Group);
        (self.is_overridden, self.has_stopped_pods, self.longest_hold) = Default::default();
        self.observe(cx, rollout, primary_is_dead);
    }

    /// Follows the policies as they are now. One that cannot be read changes nothing.
    pub fn observe(&mut self, cx: &mut Context, rollout: &Rollout, primary_is_dead: bool) {
        let is_promoting = rollout.substage.has_passed_analysis();
        let is_ruled =
            self.membership.is_some() || !cx.observed.policies.as_ref().is_ok_and(Vec::is_empty);
        self.primary_died = (primary_is_dead && is_ruled && !is_promoting)
            .then(|| self.primary_died.unwrap_or(cx.now));
        if self.is_exempt(cx, rollout) {
            self.leave_group(None);
        } else if let Some(died) = self.primary_died {
            cx.wake_at(died + DEAD_FOR);
        }
        if self.membership.is_none() {
            cx.clocks.forget(&Wait::Group);
        }
        let Some(policies) = cx
            .observed
            .policies
            .as_ref()
            .ok()
            .filter(|_| !rollout.substage.has_started())
        else {
            return;
        };
        self.longest_hold = policy::longest_hold(policies, rollout.started);
        cx.clocks.adopt_limit(&Wait::Policy, self.longest_hold);
        if !self.is_exempt(cx, rollout) {
            self.gather(cx, policies);
        }
    }

    /// No policy delays a fast rollback, or the fix for a dead primary.
    fn is_exempt(&self, cx: &Context, rollout: &Rollout) -> bool {
        rollout.is_fast_rollback
            || self
                .primary_died
                .is_some_and(|died| died <= rollout.started || died + DEAD_FOR <= cx.now)
    }

    /// The sum of the budgets that policies give a rollout from this step on.
    pub fn allowance(&self, plan: &Plan, substage: &Substage) -> Duration {
        let hold = if substage.has_started() {
            Duration::ZERO
        } else {
            self.longest_hold
        };
        let group = self
            .membership
            .as_ref()
            .map(|it| it.longest_wait.saturating_add(plan.progress_deadline));
        hold.saturating_add(group.unwrap_or_default())
    }

    /// What the board shows, once it shows the ticket as it is now.
    fn confirmed_place<'a>(&self, cx: &Context<'a>) -> Option<&'a Place> {
        let place = cx.observed.place.as_ref().ok()?;
        (self.ticket == self.reconcile.stored_ticket
            && place.ticket.as_deref() == Some(&self.ticket))
        .then_some(place)
    }

    fn update_caps(&mut self, cx: &Context) {
        let Ok(policies) = &cx.observed.policies else {
            return;
        };
        // A rollout that skips a cap still counts against it.
        let limit = |policy: &policy::Policy| {
            if self.is_overridden && policy.allows_override {
                policy.cap().map(|_| u32::MAX)
            } else {
                policy.cap()
            }
        };
        self.ticket.caps = policies
            .iter()
            .filter_map(|policy| Some((policy.title.clone(), limit(policy)?)))
            .collect();
    }

    /// Frees the place of a Canary that no longer asks for pods.
    fn free_place_without_pods(&mut self, cx: &Context) {
        let has_no_pods = cx.observed.target.is_stopped() || !cx.plan.sides().can_stop_canary();
        if has_no_pods {
            self.free_place();
        }
    }

    fn free_place(&mut self) {
        if std::mem::take(&mut self.ticket.is_running) {
            self.ticket.claim.clear();
        }
    }

    /// Brings the ticket in line with the stage, and asks for it to be written. Call this last.
    pub fn post_ticket(&mut self, cx: &mut Context, stage: &Stage) {
        match stage {
            Stage::Rolling(rollout)
                if rollout.mode != Mode::Undo && rollout.substage.has_started() =>
            {
                self.ticket.is_running = true
            }
            Stage::Rolling(Rollout {
                substage: Substage::Clearing,
                ..
            })
            | Stage::Unwinding { .. } => {}
            Stage::Terminating(_) | Stage::Initializing { .. } => self.free_place(),
            // Someone else has scaled the target up, and nothing would ever stop those pods.
            Stage::Resting(_) if cx.observed.target.replicas().is_some() => self.free_place(),
            Stage::Rolling(_) | Stage::Resting(_) => self.free_place_without_pods(cx),
        }
        if !matches!(stage, Stage::Rolling(_)) {
            // A deletion is the one end that leaves no entry in the history.
            self.fail_group(cx, Reason::Terminating);
            cx.clocks.forget(&Wait::Group);
            (
                self.longest_hold,
                self.is_overridden,
                self.has_stopped_pods,
                self.primary_died,
            ) = Default::default();
            self.ticket.since = None;
        }
        if self.reconcile.hold.is_none() {
            self.ticket.opens_at = None;
            if !self.ticket.is_running {
                self.ticket.claim.clear();
            }
        }
        self.update_caps(cx);
        if self
            .confirmed_place(cx)
            .is_some_and(|place| !place.is_end_awaited)
        {
            self.ticket.ended = None;
        }
        if self.ticket.is_blank() {
            self.ticket = Ticket {
                serial: self.ticket.serial,
                ..Ticket::default()
            };
        }
        self.ticket.serial +=
            u64::from(self.ticket != std::mem::take(&mut self.reconcile.stored_ticket));
        let wanted = self.has_ticket().then_some(&self.ticket);
        if cx
            .observed
            .place
            .as_ref()
            .is_ok_and(|place| place.ticket.as_deref() != wanted)
        {
            cx.act(Action::PostTicket(wanted.cloned().map(Box::new)));
        }
    }
}

/// Spends a budget whose limit a policy sets.
fn wait(cx: &mut Context, wait: Wait, limit: Duration, answer: String) -> Flow {
    cx.clocks.run(wait.clone(), limit, cx.now);
    cx.require(wait, Err(answer))
}
