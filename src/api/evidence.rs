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
    /// The weight to which the guard has lowered this step.
    pub braked_to: Option<u8>,
    /// With mode report: the gravest thing that it would have done in this rollout.
    pub would_have: Option<String>,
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
    #[serde(untagged)]
    Other(Word),
}

impl fmt::Display for GuardFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
