//! Hook calls and metric queries: what to start, and what has come back.
//!
//! Results live in memory only. After a crash the ledger is empty, and the calls are made again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::SignalName;
use crate::messages::{
    Answer, Counting, Inquiry, Message, Observation, OwnTrouble, Payload, Reading, Sample, Trace,
};
use crate::plan::{Asked, Hook, HookKind, Metric, Receiver};
use crate::time::Timestamp;

/// Bounds a query together with the reads of its MetricTemplate and Secret.
pub(crate) const METRIC_CALL_LIMIT: Duration = Duration::from_secs(15);

/// Ties a result to one attempt, step or round. A Canary never uses a number twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope(u64);

/// The number of the last [`Scope`] that was handed out.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Scopes(u64);

impl Scopes {
    pub(super) fn fresh(&mut self) -> Scope {
        self.0 = self.0.wrapping_add(1);
        Scope(self.0)
    }
}

/// Tells one call from all the Canary's others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallKey(pub(super) Scope, pub(super) Callee);

impl CallKey {
    /// Tells a hook's call from the Canary's others, across restarts and versions of Serin.
    pub(crate) fn stable_name(&self) -> String {
        match &self.1 {
            Callee::Hook(kind, name) => format!("{}/{kind}/{name}", self.0.0),
            _ => self.0.0.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Callee {
    Hook(HookKind, String),
    Metric(String, Asked),
    Counts(Count),
    Signal(SignalName),
    Receiver,
}

/// What requests are counted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    Round,
    Look,
    /// The glances between looks are numbered, so that they need no write of status.
    Glance(u32),
    Primary,
}

/// A call that a decision asks to have started.
#[derive(Clone, Debug)]
pub struct Call {
    /// The key under which its result goes into the [`Ledger`].
    pub key: CallKey,
    /// What to send.
    pub request: Request,
}

/// What a call sends.
#[derive(Clone, Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "a request is moved once, and never stored"
)]
pub enum Request {
    /// A webhook's request, or its Job.
    Hook(Hook, Payload),
    /// A metric's query.
    Metric(Metric),
    /// A count of both sides' requests.
    Counts(Counting),
    /// A look of `guard.logs`, `guard.memory` or `guard.by`.
    Signal(Inquiry),
    /// Answered like a hook.
    Alert(Receiver, Message),
}

/// What a call brought back.
#[derive(Clone, Debug)]
pub enum CallResult {
    /// The answer of a hook or a chat.
    Hook(Answer),
    /// A metric's values.
    Metric(Reading),
    /// The error is why the query failed.
    Counts(Result<Sample, String>),
    /// The error is why its source could not be read.
    Signal(Result<Observation, String>),
}

/// A Canary's calls, running or ended.
#[derive(Clone, Debug, Default)]
pub struct Ledger(pub(super) BTreeMap<CallKey, Entry>);

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub started: Timestamp,
    pub ended: Option<(Timestamp, Result<CallResult, OwnTrouble>)>,
    pub trace: Trace,
}

impl Ledger {
    /// Records that a call has begun.
    pub fn start(&mut self, key: CallKey, now: Timestamp) {
        let entry = Entry {
            started: now,
            ended: None,
            trace: Trace::default(),
        };
        self.0.insert(key, entry);
    }

    /// Records its result.
    pub fn end(&mut self, key: &CallKey, result: CallResult, now: Timestamp) {
        self.record(key, Ok(result), now);
    }

    /// Ends a call with what its endpoint did, or with the trouble that kept Serin from finding out.
    pub(crate) fn record(
        &mut self,
        key: &CallKey,
        result: Result<CallResult, OwnTrouble>,
        now: Timestamp,
    ) {
        if let Some(entry) = self.0.get_mut(key) {
            entry.ended = Some((now, result));
        }
    }

    pub(crate) fn trace(&mut self, key: &CallKey, trace: Trace) {
        if let Some(entry) = self.0.get_mut(key) {
            entry.trace = trace;
        }
    }

    /// Forgets every call but those of [`Decision::awaited`](crate::rollout::Decision::awaited).
    pub fn retain(&mut self, awaited: &BTreeSet<CallKey>) {
        self.0.retain(|key, _| awaited.contains(key));
    }
}
