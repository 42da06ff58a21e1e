//! One decision in the making.

use std::collections::BTreeSet;
use std::time::Duration;

use super::calls::ledger::HookCall;
use super::deadlines::budgets::Clock;
use super::deadlines::wait::{Pause, Wait};
use super::state::{Cause, State};
use super::status::report;
use super::{Action, Call, CallKey, Decision, Desired, Ledger, Memory, Notice, Observed, Spec};
use crate::api::{CanaryStatus, Reason};
use crate::plan::{Plan, SpecError};
use crate::text::excerpt;
use crate::time::{Timestamp, human};

/// Below the limit on an Event's message.
pub const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_ANSWER_BYTES: usize = 400;

pub struct Pass<'a> {
    pub plan: &'a Plan,
    pub spec_error: Option<&'a SpecError>,
    pub seen: &'a Observed,
    pub ledger: &'a Ledger,
    pub now: Timestamp,
    pub before: &'a CanaryStatus,
    /// Stages keep its history, checks and count of failed checks. The rest is derived at the end.
    pub status: CanaryStatus,
    pub state: State,
    pub effects: Effects,
    pub needs_fresh_read: bool,
    pub notices: Vec<Notice>,
    pub round_took: Option<Duration>,
}

/// What the present stage asks for. A change of stage drops it.
#[derive(Default)]
pub struct Effects {
    pub desired: Option<Desired>,
    pub actions: Vec<Action>,
    pub hook_calls: Vec<HookCall>,
    /// And alerts.
    pub queries: Vec<Call>,
    pub awaited: BTreeSet<CallKey>,
    wake_at: Option<Timestamp>,
}

/// Why a stage does not get past a condition.
#[derive(Debug)]
pub enum Halt {
    Pending,
    Failed(Cause),
}

pub type Flow<T = ()> = Result<T, Halt>;

/// Joins conditions that are awaited side by side. The first failure wins.
pub fn all(conditions: impl IntoIterator<Item = Flow>) -> Flow {
    let mut joined = Ok(());
    for condition in conditions {
        match condition {
            Ok(()) => {}
            Err(Halt::Pending) => joined = Err(Halt::Pending),
            failed => return failed,
        }
    }
    joined
}

impl<'a> Pass<'a> {
    pub fn new(
        spec: Spec<'a>,
        memory: &'a Memory,
        seen: &'a Observed,
        ledger: &'a Ledger,
        now: Timestamp,
    ) -> Self {
        Self {
            plan: spec.plan,
            spec_error: spec.error,
            seen,
            ledger,
            now,
            before: &memory.status,
            status: memory.status.clone(),
            state: memory.state.clone(),
            effects: Effects::default(),
            needs_fresh_read: false,
            notices: Vec::new(),
            round_took: None,
        }
    }

    pub fn take_in_observations(&mut self) {
        self.take_in_clock();
        self.take_in_route();
        self.take_in_size();
        self.take_in_room();
        self.take_in_capacity();
        self.take_in_primary_replicas();
    }

    /// A clock that was set back must not stretch a pause by as much.
    fn take_in_clock(&mut self) {
        self.state.clocks.cap_pauses(self.now);
        if let Some(until) = &mut self.state.exposed_until {
            *until = self.now.min(*until);
        }
    }

    /// Spends the budget of `wait`, and fails once it is gone. Without `answer`, the last one stands.
    pub fn wait<T>(&mut self, wait: Wait, answer: Option<String>) -> Flow<T> {
        let limit = wait.limit(self.plan).unwrap_or_default();
        let clock = self.state.clocks.run(wait, limit, self.now);
        if let Some(answer) = answer {
            clock.last_answer = Some(excerpt(&answer, MAX_ANSWER_BYTES));
        }
        if clock.left(self.now).is_zero() {
            Err(Halt::Failed(expiry(clock, self.plan)))
        } else {
            Err(Halt::Pending)
        }
    }

    /// Waits unless `condition` holds. A failed write is the likelier cause, so it is told first.
    pub fn require<T>(&mut self, wait: Wait, condition: Result<T, String>) -> Flow<T> {
        condition.or_else(|missing| {
            let answer = match &self.seen.write_error {
                Some(error) => format!("{error}; {missing}"),
                None => missing,
            };
            self.wait(wait, Some(answer))
        })
    }

    pub fn pause(&mut self, pause: Pause) -> Flow {
        self.pause_for(pause, pause.length(self.plan))
    }

    pub fn pause_for(&mut self, pause: Pause, length: Duration) -> Flow {
        let is_over = self.state.clocks.run_pause(pause, length, self.now);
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

    pub fn tell(&mut self, reason: Reason, message: impl AsRef<str>) {
        self.notices.push(notice(reason, false, message.as_ref()));
    }

    pub fn warn(&mut self, reason: Reason, message: impl AsRef<str>) {
        self.notices.push(notice(reason, true, message.as_ref()));
    }

    pub fn finish(mut self) -> Decision {
        self.state.clocks.stop_unused(self.now);
        if let Some(expiry) = self.state.clocks.next_expiry(self.now) {
            self.wake_at(expiry);
        }
        self.announce_problems();
        let status = report::status(&mut self);
        let Effects {
            desired,
            actions,
            hook_calls,
            queries,
            awaited,
            wake_at,
        } = self.effects;
        let hook_calls = hook_calls
            .into_iter()
            .map(|call| call.complete(self.plan, &status));
        let is_creation = |action: &Action| {
            matches!(action, Action::WritePrimary { .. })
                && self.seen.primary.is_missing()
                && self.state.promoted.is_empty()
        };
        let stops_pods = actions
            .iter()
            .any(|action| action.may_stop_pods() && !is_creation(action));
        Decision {
            needs_fresh_read: self.needs_fresh_read || stops_pods,
            calls: hook_calls.chain(queries).collect(),
            status,
            desired,
            actions,
            awaited,
            notices: self.notices,
            round_took: self.round_took,
            wake_at,
        }
    }
}

pub fn notice(reason: Reason, is_warning: bool, message: &str) -> Notice {
    Notice {
        reason,
        is_warning,
        message: excerpt(message, MAX_MESSAGE_BYTES),
    }
}

pub fn expiry(clock: &Clock<Wait>, plan: &Plan) -> Cause {
    gave_up(clock, &awaited(clock, plan), clock.subject.remedy())
}

pub fn gave_up(clock: &Clock<Wait>, awaited: &str, advice: &str) -> Cause {
    let limit = human(clock.limit);
    let message = format!("Gave up after {limit} waiting for {awaited}. {advice}");
    Cause::new(clock.subject.reason_at_expiry(), message.trim_end())
}

/// Completes "waiting for", with the last answer.
pub fn awaited(clock: &Clock<Wait>, plan: &Plan) -> String {
    let awaited = clock.subject.awaited(plan);
    match &clock.last_answer {
        Some(answer) => format!("{awaited} ({answer})"),
        None if matches!(clock.subject, Wait::Gate(..)) => format!("{awaited} (no answer)"),
        None => awaited,
    }
}
