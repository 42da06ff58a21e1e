//! What the simulation cannot know: how pods, hooks and metrics behave.

use std::time::Duration;

use super::{Cluster, Load, Release, Role, Symptoms};
use crate::messages::{Answer, Counting, Inquiry, Message, Observation, Payload, Reading, Sample};
use crate::plan::{Bounds, Hook, HookKind, Metric};
use crate::time::Timestamp;
use crate::workload::diagnosis::{Exit, Trouble};

/// Each method's default is that all goes well.
pub trait World {
    /// How long a new pod takes to be ready. `None` if it never is.
    fn startup(&self, _role: Role, _release: Release) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }

    /// How long a pod runs once it is ready, if it then crashes.
    fn uptime(&self, _release: Release) -> Option<Duration> {
        None
    }

    /// What a pod that never gets ready shows, once its container could have ended `exits` times.
    fn trouble(&self, _role: Role, _release: Release, exits: u32) -> Trouble {
        Trouble::crash(exit(1, exits))
    }

    /// What a crashed container has logged. With `None`, records have no logs, as by default.
    fn crash_log(&self, _release: Release) -> Option<String> {
        None
    }

    /// How long the call takes, and its answer.
    fn hook(&self, hook: &Hook, _payload: &Payload, _cluster: &Cluster) -> (Duration, Answer) {
        let answer = match hook.kind {
            HookKind::Rollback => refusal(),
            _ => Answer::Passed,
        };
        (Duration::ZERO, answer)
    }

    /// Why Serin itself cannot call this hook, as when its Secret cannot be read.
    fn own_trouble(&self, _hook: &Hook) -> Option<String> {
        None
    }

    /// The error is why the query failed.
    fn counts(&self, counting: &Counting, cluster: &Cluster) -> (Duration, Result<Sample, String>) {
        (
            Duration::ZERO,
            Ok(Load::default().sample(counting, cluster)),
        )
    }

    /// How long a chat takes to answer, and its answer.
    fn alert(&self, _message: &Message) -> (Duration, Answer) {
        (Duration::ZERO, Answer::Passed)
    }

    /// How long a query takes, and its result.
    fn metric(&self, metric: &Metric, _cluster: &Cluster) -> (Duration, Reading) {
        (
            Duration::ZERO,
            Reading::Values(vec![passing_value(metric.bounds)]),
        )
    }

    /// The same for a query about the primary, which a comparison, a failure and a watch ask.
    fn primary_metric(&self, metric: &Metric, cluster: &Cluster) -> (Duration, Reading) {
        Healthy.metric(metric, cluster)
    }

    /// What `guard.logs`, `guard.memory` or `guard.by` finds at this time, or why it cannot look.
    fn signal(
        &self,
        inquiry: &Inquiry,
        _cluster: &Cluster,
        _now: Timestamp,
    ) -> (Duration, Result<Observation, String>) {
        (Duration::ZERO, Ok(Symptoms::default().observe(inquiry)))
    }
}

/// A world in which all goes well.
pub struct Healthy;

impl World for Healthy {}

pub(super) fn exit(code: i32, count: u32) -> Exit<'static> {
    Exit {
        container: "app",
        code,
        message: "",
        count,
    }
}

/// The answer of a hook that says no.
pub fn refusal() -> Answer {
    Answer::Refused {
        status: 403,
        body: "Forbidden".into(),
    }
}

pub(super) fn passing_value(bounds: Bounds) -> f64 {
    match (bounds.min, bounds.max) {
        (Some(min), Some(max)) => min.midpoint(max),
        // Most floors are on a percentage.
        (Some(min), None) => min.max(100.0).midpoint(min),
        (None, Some(max)) => max.min(0.0).midpoint(max),
        (None, None) => 100.0,
    }
}
