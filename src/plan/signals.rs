//! The guard's signals that need no query, and the watch after a promotion.

use std::time::Duration;

use url::Url;

use super::Plan;
use crate::api::SignalName;
use crate::messages::Pods;

/// `guard.logs`, `guard.memory` and `guard.by`.
#[derive(Clone, Debug, PartialEq)]
pub struct Signals {
    /// At least one.
    pub(crate) all: Vec<Signal>,
    pub(crate) look: Duration,
    /// For how long a finding must last to be a verdict.
    pub(crate) patience: Duration,
    /// How long a step may wait for a source.
    pub(crate) no_data_limit: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Signal {
    pub source: SignalSource,
    pub enforces: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SignalSource {
    /// The canary's pods, and the primary's.
    Logs([Pods; 2]),
    Memory {
        server: Url,
        query: String,
    },
    /// A label of the counters.
    By(String),
}

/// `analysis.afterPromotion`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Watch {
    /// How long it lasts.
    pub duration: Duration,
    /// False if a failure only alerts.
    pub undoes: bool,
}

impl Signal {
    pub fn name(&self) -> SignalName {
        match self.source {
            SignalSource::Logs(_) => SignalName::Logs,
            SignalSource::Memory { .. } => SignalName::Memory,
            SignalSource::By(_) => SignalName::By,
        }
    }
}

impl Plan {
    /// The signals, unless all of them only report.
    pub(crate) fn enforcing_signals(&self) -> Option<&Signals> {
        let enforces = |signals: &&Signals| signals.all.iter().any(|signal| signal.enforces);
        self.signals.as_ref().filter(enforces)
    }

    /// Whether a failure of the canary can turn out to be the primary's too.
    pub(crate) fn can_share_failure(&self) -> bool {
        self.enforcing_guard().is_some()
            || self.metrics.iter().any(|it| it.primary_source.is_some())
    }

    /// A worker's pods take work as long as they run.
    pub(crate) fn can_withdraw_traffic(&self) -> bool {
        self.has_service || !self.shares_pods()
    }

    /// The failed rounds in a row that end a watch. It has far more rounds than a rollout, so one
    /// or two must not.
    pub(crate) fn watch_threshold(&self) -> u32 {
        self.threshold.max(3)
    }

    /// Zero without metrics.
    pub(crate) fn longest_window(&self) -> Duration {
        let windows = self.metrics.iter().map(|metric| metric.window);
        windows.max().unwrap_or_default()
    }
}
