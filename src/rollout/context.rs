//! What every part of one reconcile shares: the inputs, which it only reads, the clocks and the
//! calls, and what the decision will ask for.

use std::time::Duration;

use super::calls::{Calls, Ledger};
use super::deadlines::{Clocks, Pause, Wait};
use super::flow::{Flow, Halt};
use super::memory::Stored;
use super::stage::Stage;
use super::state::State;
use super::{Action, Decision, Desired, Event, Memory, Observed, Seen, Spec};
use crate::api::{CanaryStatus, Reason};
use crate::plan::{Plan, SpecError};
use crate::time::Timestamp;
use crate::workload::{Role, Side};

pub struct Context<'a> {
    pub plan: &'a Plan,
    pub spec_error: Option<&'a SpecError>,
    pub observed: &'a Observed,
    pub now: Timestamp,
    /// The status as it is stored.
    pub old_status: &'a CanaryStatus,
    pub clocks: Clocks,
    pub calls: Calls<'a>,
    pub effects: Effects,
    pub events: Vec<Event>,
    pub needs_fresh_read: bool,
    pub round_took: Option<Duration>,
    pub has_read_metrics: bool,
}

/// What the present stage asks for. A change of stage drops it.
#[derive(Default)]
pub struct Effects {
    pub desired: Option<Desired>,
    pub actions: Vec<Action>,
    wake_at: Option<Timestamp>,
}

impl<'a> Context<'a> {
    /// Begins a reconcile, with copies of the state and the stage to work on.
    pub fn begin(
        spec: Spec<'a>,
        memory: &'a Memory,
        observed: &'a Observed,
        ledger: &'a Ledger,
        now: Timestamp,
    ) -> (Self, State, Stage) {
        let Stored {
            stage,
            clocks,
            scopes,
            state,
        } = memory.stored.clone();
        let cx = Self {
            plan: spec.plan,
            spec_error: spec.error,
            observed,
            now,
            old_status: &memory.status,
            clocks,
            calls: Calls::new(ledger, scopes),
            effects: Effects::default(),
            events: Vec::new(),
            needs_fresh_read: false,
            round_took: None,
            has_read_metrics: false,
        };
        (cx, state, stage)
    }

    pub fn side(&self, role: Role) -> &'a Seen<Side> {
        match role {
            Role::Canary => &self.observed.target,
            Role::Primary => &self.observed.primary,
        }
    }

    pub fn target(&self) -> Result<&'a Side, String> {
        self.observed
            .target
            .require(self.plan.target_kind, &self.plan.target)
    }

    pub fn primary(&self) -> Result<&'a Side, String> {
        self.observed
            .primary
            .require(self.plan.target_kind, &self.plan.primary_title())
    }

    /// Spends the budget of `wait`, and fails once it is gone. Without `answer`, the last one stands.
    pub fn wait<T>(&mut self, wait: Wait, answer: Option<String>) -> Flow<T> {
        Err(self.clocks.spend(wait, answer, self.plan, self.now))
    }

    /// Waits unless `condition` holds. A failed write is the likelier cause, so it comes first.
    pub fn require<T>(&mut self, wait: Wait, condition: Result<T, String>) -> Flow<T> {
        condition.or_else(|missing| {
            let answer = match &self.observed.write_error {
                Some(error) => format!("{error}; {missing}"),
                None => missing,
            };
            self.wait(wait, Some(answer))
        })
    }

    /// Waits, with `missing` as the answer that status shows.
    pub fn wait_because<T>(&mut self, wait: Wait, missing: impl Into<String>) -> Flow<T> {
        self.require(wait, Err(missing.into()))
    }

    pub fn pause(&mut self, pause: Pause) -> Flow {
        let length = pause.length(self.plan);
        let is_over = self.clocks.run_pause(pause, length, self.now);
        is_over.then_some(()).ok_or(Halt::Pending)
    }

    pub fn act(&mut self, action: Action) {
        self.effects.actions.push(action);
    }

    pub fn wake_at(&mut self, at: Timestamp) {
        if at > self.now {
            self.effects.wake_at = Some(self.effects.wake_at.map_or(at, |other| other.min(at)));
        }
    }

    pub fn emit(&mut self, reason: Reason, message: impl AsRef<str>) {
        self.events.push(Event::normal(reason, message.as_ref()));
    }

    pub fn emit_warning(&mut self, reason: Reason, message: impl AsRef<str>) {
        self.events.push(Event::warning(reason, message.as_ref()));
    }

    /// Drops the writes, calls and timers that a stage asked for before it ended.
    pub fn leave_stage(&mut self) {
        self.effects = Effects::default();
        self.calls.withdraw_requests();
    }

    /// Stops the clocks that this reconcile has not used, and asks to be woken for the others.
    pub fn settle_clocks(&mut self) {
        self.clocks.stop_unused(self.now);
        if let Some(expiry) = self.clocks.next_expiry(self.now) {
            self.wake_at(expiry);
        }
    }

    /// Ends the reconcile, and stores its state in `status`.
    pub fn finish(self, state: State, stage: Stage, mut status: CanaryStatus) -> Decision {
        let Effects {
            desired,
            actions,
            wake_at,
        } = self.effects;
        let is_first_primary =
            self.observed.primary.is_missing() && state.workloads.revisions.promoted().is_none();
        let stops_pods = actions.iter().any(|action| match action {
            Action::WritePrimary { .. } if is_first_primary => false,
            action => action.may_stop_pods(),
        });
        let (clocks, scopes) = (self.clocks, self.calls.scopes());
        status.state = Some(
            Stored {
                stage,
                clocks,
                scopes,
                state,
            }
            .encode(),
        );
        status.stamp_if_changed(self.old_status, self.now);
        let (calls, awaited) = self.calls.into_requests(self.plan, &status);
        Decision {
            status,
            desired,
            actions,
            calls,
            awaited,
            events: self.events,
            wake_at,
            round_took: self.round_took,
            has_read_metrics: self.has_read_metrics,
            needs_fresh_read: self.needs_fresh_read || stops_pods,
        }
    }
}
