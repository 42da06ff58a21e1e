//! All that is kept of one rollout, for a review after the fact. Status has only its outline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Changes, Check, CheckOutcome, CommandAnswer, EvidenceStatus, Outcome, Problem, Reason, Word,
};
use crate::time::Timestamp;

/// One rollout, running or past. Every list is in the order in which things happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutRecord {
    /// Of this format. A new optional field does not change it.
    pub version: u32,
    pub source: RecordSource,
    /// `status.attempt` while it ran.
    pub number: u32,
    pub revision: String,
    /// The revision that was promoted when it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_revision: Option<String>,
    pub images: Vec<String>,
    /// What `diff` and `configs` say in full.
    pub changes: Changes,
    pub start: Timestamp,
    /// When it last took something in.
    pub updated: Timestamp,
    /// Unset while the rollout runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<RolloutEnd>,
    /// Whether `diff` and `configs` have been worked out.
    pub is_compared: bool,
    /// How the pod template differs from the one that was promoted when the rollout began.
    pub diff: Vec<FieldChange>,
    pub configs: Vec<ConfigChange>,
    pub steps: Vec<StepRecord>,
    /// The latest result of each metric, as status had it.
    pub checks: Vec<Check>,
    /// Each side's requests and the guard's finding, as last counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<EvidenceStatus>,
    pub gates: Vec<GateRecord>,
    pub problems: Vec<ProblemRecord>,
    /// Only if the controller runs with `--record-crash-logs`.
    pub logs: Vec<CrashLog>,
    pub commands: Vec<CommandAnswer>,
    /// The Canary's Events, which Kubernetes forgets after an hour.
    pub events: Vec<RecordedEvent>,
    /// How many entries of each part were left out to stay within [`Self::MAX_BYTES`].
    pub omitted: BTreeMap<RecordPart, u32>,
    /// What else is missing and why, as sentences.
    pub gaps: Vec<String>,
}

impl RolloutRecord {
    pub const VERSION: u32 = 1;
    /// Of a stored record, as JSON.
    pub const MAX_BYTES: usize = 64 * 1024;
    /// How many are kept for each Canary, counting the running rollout's.
    pub const KEPT: u32 = 10;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordSource {
    /// The controller kept it as the rollout ran.
    #[default]
    Recorded,
    /// No stored record could be had, so this has only what the Canary's status says.
    Status,
    #[serde(untagged)]
    Other(Word),
}

/// The verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RolloutEnd {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub reason: Reason,
    pub message: String,
}

/// One field of the pod template. A value that may be a credential reads `[hidden]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// Such as `spec.containers[app].env[POOL_SIZE].value`.
    pub path: String,
    /// Unset if the field was added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// Unset if the field was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

/// The names of the keys that differ in one ConfigMap or Secret. Their values are never kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConfigChange {
    /// `configmap/NAME` or `secret/NAME`.
    pub name: String,
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepRecord {
    pub kind: StepKind,
    /// The percentage of traffic that the step asks for. It is 0 unless the kind is `Analysis`.
    pub weight: u8,
    /// Of a blue/green or A/B rollout, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iteration: Option<u32>,
    pub start: Timestamp,
    /// Unset while the step runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckSeries>,
    /// The counts since the rollout began, as they stood when the step ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<EvidenceStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepKind {
    /// All that comes before traffic: holds, the first gates, starting pods, `pre-rollout` hooks.
    Start,
    Analysis,
    Promotion,
    #[serde(untagged)]
    Other(Word),
}

/// One metric's results in one step. If its bounds are edited, another series begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckSeries {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    pub values: Vec<CheckValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckValue {
    pub at: Timestamp,
    /// Unset if the query gave no finite number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    pub outcome: CheckOutcome,
    /// Why it did not simply pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateRecord {
    /// Its type, name and step, such as `confirm-promotion/approval@50`.
    pub id: String,
    pub reached: Timestamp,
    /// Unset while the rollout stands at it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left: Option<Timestamp>,
    pub outcome: GateOutcome,
    /// What its endpoint said while it was shut. An answer that repeats the last is not kept.
    #[serde(default)]
    pub answers: Vec<GateAnswer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GateOutcome {
    Waiting,
    /// Its endpoint said yes.
    Opened,
    /// By `serin approve`.
    Approved,
    /// By `serin promote`.
    Skipped,
    /// Its deadline passed, and the rollout failed.
    Expired,
    /// Its deadline passed, and its `onDeadline` let the rollout go on.
    Proceeded,
    /// The rollout went on, and the record does not say how.
    Passed,
    /// The rollout ended for another reason while it was shut.
    Abandoned,
    #[serde(untagged)]
    Other(Word),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateAnswer {
    pub at: Timestamp,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PodSide {
    Canary,
    Primary,
    #[serde(untagged)]
    Other(Word),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProblemRecord {
    pub side: PodSide,
    pub first_seen: Timestamp,
    /// Its latest wording, with the most pods that had it at once.
    #[serde(flatten)]
    pub problem: Problem,
}

/// The last lines that a container wrote before it crashed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrashLog {
    pub side: PodSide,
    pub pod: String,
    pub container: String,
    pub lines: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedEvent {
    pub at: Timestamp,
    pub reason: Reason,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_warning: bool,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecordPart {
    Fields,
    ConfigKeys,
    Steps,
    CheckValues,
    LatestChecks,
    Gates,
    GateAnswers,
    Problems,
    LogLines,
    Commands,
    Events,
    #[serde(untagged)]
    Other(Word),
}

impl RecordPart {
    /// What its entries are, in the plural.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Fields => "changed fields",
            Self::ConfigKeys => "config keys",
            Self::Steps => "steps",
            Self::CheckValues => "check values",
            Self::LatestChecks => "latest results of metrics",
            Self::Gates => "gates",
            Self::GateAnswers => "answers of gates",
            Self::Problems => "pod problems",
            Self::LogLines => "log lines",
            Self::Commands => "commands",
            Self::Events => "events",
            Self::Other(_) => "other entries",
        }
    }
}
