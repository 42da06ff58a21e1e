//! A canary that has lost its pods is to blame only if one of them turned unready by itself. An
//! eviction, a deletion or a lost node is a disruption, and so are the errors that it causes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Analysis;
use crate::rollout::context::Context;
use crate::time::Timestamp;

/// The latest one of this attempt.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Disruption {
    /// When the pods were ready again.
    ended: Option<Timestamp>,
}

impl Disruption {
    /// Whether a check that looks back over `window` from `at` can see errors that this caused.
    pub fn is_within(self, window: Duration, at: Timestamp) -> bool {
        self.ended.is_none_or(|ended| at < ended + window)
    }

    /// A clock that was set back must not excuse failures for as long.
    pub fn cap_times(&mut self, now: Timestamp) {
        self.ended = self.ended.map(|ended| ended.min(now));
    }
}

impl Analysis {
    /// The canary has no ready pod, and nothing says yet that this is its own fault.
    pub fn begin_disruption(&mut self) {
        self.disruption = Some(Disruption::default());
    }

    /// True once, if the loss proves to be the canary's own. Pods are watched apart from their
    /// workload, so that can show later than the loss.
    pub fn take_blame(&mut self, cx: &Context) -> bool {
        let pods = cx
            .observed
            .target
            .found()
            .and_then(|side| side.diagnosis.as_ref());
        let is_own = pods.is_some_and(|pods| pods.has_turned_unready);
        self.disruption
            .take_if(|disruption| is_own && disruption.ended.is_none())
            .is_some()
    }

    /// Another member of its group has an outage, whose errors it may have had until now.
    pub fn excuse_until(&mut self, now: Timestamp) {
        if self.disruption.is_none_or(|it| it.ended.is_some()) {
            self.disruption = Some(Disruption { ended: Some(now) });
        }
    }

    /// The canary's pods are ready.
    pub fn end_disruption(&mut self, now: Timestamp) {
        if let Some(disruption) = &mut self.disruption {
            disruption.ended.get_or_insert(now);
        }
    }
}
