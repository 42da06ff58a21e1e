//! Hook calls and metric queries: what to start, and what has come back.
//!
//! Results live in memory only. After a crash the ledger is empty, and the calls are made again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::{CanaryStatus, Phase};
use crate::messages::{Answer, Message, Payload, Reading};
use crate::plan::{Hook, HookKind, Metric, Plan, Receiver, Subscription};
use crate::rollout::Notice;
use crate::rollout::pass::Pass;
use crate::time::Timestamp;

/// Bounds a query together with the reads of its MetricTemplate and Secret.
pub const METRIC_CALL_LIMIT: Duration = Duration::from_secs(15);

/// Ties a result to one attempt, step or round. A Canary never uses a number twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallKey(Scope, Callee);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Callee {
    Hook(HookKind, String),
    Metric(String),
    Receiver,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub key: CallKey,
    pub request: Request,
}

#[derive(Clone, Debug)]
pub enum Request {
    Hook(Hook, Payload),
    Metric(Metric),
    /// Answered like a hook.
    Alert(Receiver, Message),
}

#[derive(Clone, Debug)]
pub enum CallResult {
    Hook(Answer),
    Metric(Reading),
}

/// A Canary's calls, running or ended.
#[derive(Clone, Debug, Default)]
pub struct Ledger(BTreeMap<CallKey, Entry>);

#[derive(Clone, Debug)]
struct Entry {
    started: Timestamp,
    ended: Option<(Timestamp, CallResult)>,
}

impl Ledger {
    pub fn start(&mut self, key: CallKey, now: Timestamp) {
        let entry = Entry {
            started: now,
            ended: None,
        };
        self.0.insert(key, entry);
    }

    pub fn end(&mut self, key: &CallKey, result: CallResult, now: Timestamp) {
        if let Some(entry) = self.0.get_mut(key) {
            entry.ended = Some((now, result));
        }
    }

    pub fn retain(&mut self, awaited: &BTreeSet<CallKey>) {
        self.0.retain(|key, _| awaited.contains(key));
    }
}

/// A hook call whose payload is completed once the decision's status is known.
pub struct HookCall {
    key: CallKey,
    hook: Hook,
    /// A gate's own. Other hooks are told the rollout's bound.
    deadline: Option<Timestamp>,
    /// The verdict that a `post-rollout` hook is about, which status may have moved on from.
    about: Option<CanaryStatus>,
}

impl HookCall {
    pub fn complete(self, plan: &Plan, status: &CanaryStatus) -> Call {
        let mut payload = payload(plan, &self.hook, self.about.as_ref().unwrap_or(status));
        payload.deadline = self.deadline.or(payload.deadline);
        // Flagger's hooks see WaitingPromotion only if they are `rollback` hooks.
        if payload.phase == Phase::WaitingPromotion && self.hook.kind != HookKind::Rollback {
            payload.phase = Phase::Progressing;
        }
        Call {
            key: self.key,
            request: Request::Hook(self.hook, payload),
        }
    }
}

fn payload(plan: &Plan, hook: &Hook, status: &CanaryStatus) -> Payload {
    Payload {
        name: plan.name.clone(),
        namespace: plan.namespace.clone(),
        phase: status.phase.unwrap_or(Phase::Unset),
        checksum: status.applied_revision().unwrap_or_default().into(),
        metadata: hook.metadata.clone(),
        weight: u8::try_from(status.canary_weight).unwrap_or_default(),
        reason: status.reason,
        deadline: status.ends_by,
    }
}

impl Notice {
    pub fn event_type(&self) -> &'static str {
        if self.is_warning { "Warning" } else { "Normal" }
    }

    /// What an `event` hook is sent for this notice.
    pub fn payload(
        &self,
        plan: &Plan,
        hook: &Hook,
        status: &CanaryStatus,
        at: Timestamp,
    ) -> Payload {
        let mut payload = payload(plan, hook, status);
        payload.reason = Some(self.reason);
        payload.metadata.extend([
            ("eventMessage".into(), self.message.clone()),
            ("eventType".into(), self.event_type().into()),
            ("timestamp".into(), (at.as_micros() / 1000).to_string()),
        ]);
        payload
    }
}

impl<'a> Pass<'a> {
    /// Calls a hook once in this scope. `None` until it has answered.
    pub fn ask(
        &mut self,
        scope: Scope,
        hook: &Hook,
        about: Option<CanaryStatus>,
    ) -> Option<&'a Answer> {
        let key = hook_key(scope, hook);
        if self.await_call(&key).is_none() {
            self.start_hook(key, hook, None, about);
        }
        self.answer(scope, hook).map(|(_, answer)| answer)
    }

    pub fn has_asked(&self, scope: Scope, hook: &Hook) -> bool {
        self.ledger.0.contains_key(&hook_key(scope, hook))
    }

    /// The answer to the latest call, and when it came. `None` while a call runs.
    pub fn answer(&self, scope: Scope, hook: &Hook) -> Option<(Timestamp, &'a Answer)> {
        match &self.ledger.0.get(&hook_key(scope, hook))?.ended {
            Some((at, CallResult::Hook(answer))) => Some((*at, answer)),
            _ => None,
        }
    }

    /// Calls a hook now, then every interval, and once more just before `deadline`.
    pub fn poll(&mut self, scope: Scope, hook: &Hook, deadline: Option<Timestamp>) {
        const LAST_CALL_LEAD: Duration = Duration::from_secs(1);
        let key = hook_key(scope, hook);
        let due = match self.await_call(&key) {
            None => self.now,
            Some(Entry { ended: None, .. }) => return,
            // The clock was set back.
            Some(&Entry { started, .. }) if started > self.now => self.now,
            Some(&Entry { started, .. }) => {
                let regular = started + self.plan.interval;
                let last = deadline.map(|deadline| deadline - LAST_CALL_LEAD);
                last.filter(|last| *last > started)
                    .map_or(regular, |last| last.min(regular))
            }
        };
        if due <= self.now {
            self.start_hook(key, hook, deadline, None);
        } else {
            self.wake_at(due);
        }
    }

    /// Queries a metric once in this scope. `None` until the backend has answered.
    pub fn query(&mut self, scope: Scope, metric: &Metric) -> Option<&'a Reading> {
        let key = CallKey(scope, Callee::Metric(metric.name.clone()));
        match self.once(key, || Request::Metric(metric.clone()))? {
            CallResult::Metric(reading) => Some(reading),
            CallResult::Hook(_) => None,
        }
    }

    /// Posts an alert once in this scope. `None` until the chat has answered.
    pub fn post(&mut self, scope: Scope, to: &Subscription, alert: &Message) -> Option<&'a Answer> {
        let request = || Request::Alert(to.receiver.clone(), alert.clone());
        match self.once(CallKey(scope, Callee::Receiver), request)? {
            CallResult::Hook(answer) => Some(answer),
            CallResult::Metric(_) => None,
        }
    }

    fn once(&mut self, key: CallKey, request: impl Fn() -> Request) -> Option<&'a CallResult> {
        let Some(entry) = self.await_call(&key) else {
            let request = request();
            self.effects.queries.push(Call { key, request });
            return None;
        };
        entry.ended.as_ref().map(|(_, result)| result)
    }

    /// The time since the first call in this scope began.
    pub fn time_in(&self, scope: Scope) -> Duration {
        let calls = self.ledger.0.iter().filter(|(key, _)| key.0 == scope);
        let first = calls.map(|(_, entry)| entry.started).min();
        first.map(|at| self.now.since(at)).unwrap_or_default()
    }

    fn await_call(&mut self, key: &CallKey) -> Option<&'a Entry> {
        self.effects.awaited.insert(key.clone());
        self.ledger.0.get(key)
    }

    fn start_hook(
        &mut self,
        key: CallKey,
        hook: &Hook,
        deadline: Option<Timestamp>,
        about: Option<CanaryStatus>,
    ) {
        self.effects.hook_calls.push(HookCall {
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
