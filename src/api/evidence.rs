//! Judging by counts of requests: `analysis.counters`, `analysis.guard` and `status.evidence`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Word;
use super::analysis::DURATION;

/// Where the metrics server has each side's requests. Each selector is a query template, in which
/// side gives canary or primary, and workload gives that side's name. They default to the series of
/// the built-in metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CountersSpec {
    /// Selects the counters of all requests. If it is set, the other two have no default.
    pub requests: Option<String>,
    /// Selects the counters of failed requests.
    pub errors: Option<String>,
    /// Selects the buckets of a histogram of durations.
    pub durations: Option<String>,
    /// How long a scrape takes to be readable. Defaults to 5s; raise it for remote storage.
    #[schemars(pattern(DURATION))]
    pub lag: Option<String>,
}

/// Compares the canary's errors and latency with the primary's, beside the metrics' thresholds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuardSpec {
    /// enforce (the default) brakes, holds and rolls back. report changes nothing, and says what it
    /// would have done.
    pub mode: Option<GuardMode>,
    /// The time between comparisons. Defaults to 15s.
    #[schemars(pattern(DURATION))]
    pub look: Option<String>,
    /// For how long the canary must be worse, at least, to be rolled back. Defaults to 2m.
    #[schemars(pattern(DURATION))]
    pub patience: Option<String>,
    /// How much worse than the primary the canary may be.
    pub tolerance: Option<ToleranceSpec>,
    /// report (the default) only shows that the canary is slower. enforce also holds and rolls back.
    pub latency: Option<GuardMode>,
    /// Runs a step's checks before its interval is over, once the canary is shown to be within the
    /// tolerance.
    #[serde(default)]
    pub advance_early: bool,
    /// enforce or report: looks for kinds of error lines that only the canary's pods keep writing.
    /// The controller must run with --read-logs.
    pub logs: Option<GuardMode>,
    /// enforce or report: looks for memory that keeps growing on the canary and not on the primary.
    pub memory: Option<GuardMode>,
    /// A label of the counters, such as path. Errors are compared for each of its values too.
    pub by: Option<String>,
}

/// Whether the guard acts, or only reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum GuardMode {
    Enforce,
    Report,
}

/// The canary's rate of bad responses may be ratio times the primary's, plus some percentage points.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToleranceSpec {
    /// At least 1. Defaults to 1.5.
    pub ratio: Option<f64>,
    /// The percentage points for errors. Defaults to 0.1.
    pub error_points: Option<f64>,
    /// The percentage points for requests that are slower than a bucket of the histogram. Defaults
    /// to 1.
    pub slow_points: Option<f64>,
}

/// The requests that were counted in the running or last rollout.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvidenceStatus {
    /// What the canary has served.
    pub canary: Served,
    /// What the primary has served in the same time, if that is known.
    pub primary: Option<Served>,
    /// Set with analysis.minRequests: the canary's requests in the present step.
    pub step_requests: Option<u64>,
    /// The requests that a step needs.
    pub min_requests: Option<u64>,
    /// What the guard makes of them.
    pub guard: Option<GuardStatus>,
}

/// The requests of one side.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Served {
    /// All that were counted.
    pub requests: u64,
    /// Those that failed, if that is known.
    pub errors: Option<u64>,
    /// How long they took on average, if that is known.
    pub mean_millis: Option<f64>,
}

/// The guard's latest comparison.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuardStatus {
    /// Undecided, Cleared, Suspect or Worse.
    pub finding: GuardFinding,
    /// The same in sentences, with the rates and counts.
    pub message: String,
    /// The weight to which the guard has lowered this step. It is 0 while the traffic is withdrawn.
    pub braked_to: Option<u8>,
    /// With mode report: the gravest thing that it would have done in this rollout.
    pub would_have: Option<String>,
}

/// What one of guard.logs, guard.memory and guard.by has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignalStatus {
    /// Its field: logs, memory or by.
    pub name: SignalName,
    /// Undecided, Cleared, Suspect, Worse or NoSource.
    pub finding: GuardFinding,
    /// The same in sentences, with what it has seen.
    pub message: String,
    /// Set if it holds no step and rolls nothing back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_reports: bool,
}

/// A signal of the guard that needs no query.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum SignalName {
    Logs,
    Memory,
    By,
    #[serde(untagged)]
    Other(Word),
}

impl fmt::Display for SignalName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What the guard makes of the canary so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum GuardFinding {
    Undecided,
    Cleared,
    Suspect,
    Worse,
    NoSource,
    #[serde(untagged)]
    Other(Word),
}

impl GuardFinding {
    pub(crate) fn looks_worse(self) -> bool {
        matches!(self, Self::Suspect | Self::Worse)
    }
}

impl fmt::Display for GuardFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
