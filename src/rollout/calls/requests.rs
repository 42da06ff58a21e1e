//! The calls that one reconcile asks for, and the results that it finds in the ledger.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ledger::{Callee, Count, Entry};
use super::payload::HookCall;
use super::{Call, CallKey, CallResult, Ledger, Request, Scope, Scopes};
use crate::api::{CanaryStatus, SignalName};
use crate::messages::{
    Answer, Counting, Inquiry, Message, Observation, OwnTrouble, Reading, Sample, Trace,
};
use crate::plan::{Hook, Metric, Plan, Subscription};
use crate::time::Timestamp;

pub struct Calls<'a> {
    ledger: &'a Ledger,
    scopes: Scopes,
    hooks: Vec<HookCall>,
    /// Queries and alerts.
    others: Vec<Call>,
    awaited: BTreeSet<CallKey>,
}

impl<'a> Calls<'a> {
    pub fn new(ledger: &'a Ledger, scopes: Scopes) -> Self {
        Self {
            ledger,
            scopes,
            hooks: Vec::new(),
            others: Vec::new(),
            awaited: BTreeSet::new(),
        }
    }

    pub fn fresh_scope(&mut self) -> Scope {
        self.scopes.fresh()
    }

    pub fn scopes(&self) -> Scopes {
        self.scopes
    }

    pub fn withdraw_requests(&mut self) {
        *self = Self::new(self.ledger, self.scopes);
    }

    /// The calls to start, and the keys of all that still matter.
    pub fn into_requests(
        self,
        plan: &Plan,
        status: &CanaryStatus,
    ) -> (Vec<Call>, BTreeSet<CallKey>) {
        let hooks = self
            .hooks
            .into_iter()
            .map(|call| call.complete(plan, status));
        (hooks.chain(self.others).collect(), self.awaited)
    }

    /// Calls a hook once in this scope. `None` until it has answered.
    pub fn ask(
        &mut self,
        scope: Scope,
        hook: &Hook,
        about: Option<CanaryStatus>,
    ) -> Option<Result<Answer, OwnTrouble>> {
        let key = hook_key(scope, hook);
        if self.await_call(&key).is_none() {
            self.start_hook(key.clone(), hook, None, about);
        }
        answer_in(&self.ledger.0.get(&key)?.ended.as_ref()?.1)
    }

    pub fn has_asked(&self, scope: Scope, hook: &Hook) -> bool {
        self.ledger.0.contains_key(&hook_key(scope, hook))
    }

    /// The answer to the latest call, and when it came. `None` while a call runs.
    pub fn answer(&self, scope: Scope, hook: &Hook) -> Option<(Timestamp, Answer)> {
        let (at, result) = self.ledger.0.get(&hook_key(scope, hook))?.ended.as_ref()?;
        Some((*at, answer_in(result)?.unwrap_or_else(Answer::from)))
    }

    /// Calls a hook now, then every interval, and once more just before `deadline`. Gives the time
    /// of the next call, if that is still ahead.
    #[must_use]
    pub fn poll(
        &mut self,
        scope: Scope,
        hook: &Hook,
        deadline: Option<Timestamp>,
        interval: Duration,
        now: Timestamp,
    ) -> Option<Timestamp> {
        const LAST_CALL_LEAD: Duration = Duration::from_secs(1);
        let key = hook_key(scope, hook);
        let due = match self.await_call(&key) {
            None => now,
            Some(Entry { ended: None, .. }) => return None,
            // The clock was set back.
            Some(&Entry { started, .. }) if started > now => now,
            Some(&Entry { started, .. }) => {
                let regular = started + interval;
                let last = deadline.map(|deadline| deadline - LAST_CALL_LEAD);
                last.filter(|last| *last > started)
                    .map_or(regular, |last| last.min(regular))
            }
        };
        if due <= now {
            self.start_hook(key, hook, deadline, None);
        }
        (due > now).then_some(due)
    }

    /// Queries a metric once in this scope. `None` until the backend has answered.
    pub fn query(&mut self, scope: Scope, metric: &Metric) -> Option<Reading> {
        let key = CallKey(scope, Callee::Metric(metric.name.clone(), metric.subject));
        match self.once(key, || Request::Metric(metric.clone()))? {
            Ok(CallResult::Metric(reading)) => Some(reading.clone()),
            Ok(_) => None,
            Err(trouble) => Some(trouble.clone().into()),
        }
    }

    /// What the sender knows of a query that has been answered.
    pub fn trace(&self, scope: Scope, metric: &Metric) -> Option<&'a Trace> {
        let key = CallKey(scope, Callee::Metric(metric.name.clone(), metric.subject));
        self.ledger.0.get(&key).map(|entry| &entry.trace)
    }

    /// Counts requests once in this scope. `None` until the backend has answered.
    pub fn count(
        &mut self,
        scope: Scope,
        purpose: Count,
        counting: impl Fn() -> Counting,
    ) -> Option<Result<Sample, String>> {
        match self.once(CallKey(scope, Callee::Counts(purpose)), || {
            Request::Counts(counting())
        })? {
            Ok(CallResult::Counts(sample)) => Some(sample.clone()),
            Ok(_) => None,
            Err(trouble) => Some(Err(trouble.to_string())),
        }
    }

    pub fn has_counted(&self, scope: Scope, purpose: Count) -> bool {
        self.ledger
            .0
            .contains_key(&CallKey(scope, Callee::Counts(purpose)))
    }

    /// Reads a signal's source once in this scope. `None` until that has answered.
    pub fn inquire(
        &mut self,
        scope: Scope,
        name: SignalName,
        inquiry: impl Fn() -> Inquiry,
    ) -> Option<Result<Observation, String>> {
        match self.once(CallKey(scope, Callee::Signal(name)), || {
            Request::Signal(inquiry())
        })? {
            Ok(CallResult::Signal(observation)) => Some(observation.clone()),
            Ok(_) => None,
            Err(trouble) => Some(Err(trouble.to_string())),
        }
    }

    /// Posts an alert once in this scope. `None` until the chat has answered.
    pub fn post(
        &mut self,
        scope: Scope,
        to: &Subscription,
        alert: &Message,
    ) -> Option<Result<Answer, OwnTrouble>> {
        let request = || Request::Alert(to.receiver.clone(), alert.clone());
        answer_in(self.once(CallKey(scope, Callee::Receiver), request)?)
    }

    fn once(
        &mut self,
        key: CallKey,
        request: impl Fn() -> Request,
    ) -> Option<&'a Result<CallResult, OwnTrouble>> {
        let Some(entry) = self.await_call(&key) else {
            let request = request();
            self.others.push(Call { key, request });
            return None;
        };
        entry.ended.as_ref().map(|(_, result)| result)
    }

    /// The time since the first call in this scope began.
    pub fn time_in(&self, scope: Scope, now: Timestamp) -> Duration {
        let calls = self.ledger.0.iter().filter(|(key, _)| key.0 == scope);
        let first = calls.map(|(_, entry)| entry.started).min();
        first.map(|at| now.since(at)).unwrap_or_default()
    }

    fn await_call(&mut self, key: &CallKey) -> Option<&'a Entry> {
        self.awaited.insert(key.clone());
        self.ledger.0.get(key)
    }

    fn start_hook(
        &mut self,
        key: CallKey,
        hook: &Hook,
        deadline: Option<Timestamp>,
        about: Option<CanaryStatus>,
    ) {
        self.hooks.push(HookCall {
            key,
            hook: hook.clone(),
            deadline,
            about,
        });
    }
}

fn hook_key(scope: Scope, hook: &Hook) -> CallKey {
    CallKey(scope, Callee::Hook(hook.kind, hook.name.clone()))
}

fn answer_in(result: &Result<CallResult, OwnTrouble>) -> Option<Result<Answer, OwnTrouble>> {
    match result {
        Ok(CallResult::Hook(answer)) => Some(Ok(answer.clone())),
        Ok(_) => None,
        Err(trouble) => Some(Err(trouble.clone())),
    }
}
