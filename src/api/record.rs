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
    /// Where it was read from.
    pub source: RecordSource,
    /// `status.attempt` while it ran.
    pub number: u32,
    /// The revision that was rolled out.
    pub revision: String,
    /// The revision that was promoted when it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_revision: Option<String>,
    /// Its container images.
    pub images: Vec<String>,
    /// What `diff` and `configs` say in full.
    pub changes: Changes,
    /// When the revision was noticed.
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
    /// The keys that changed in each ConfigMap and Secret.
    pub configs: Vec<ConfigChange>,
    /// The steps that it has reached, in order.
    pub steps: Vec<StepRecord>,
    /// The latest result of each metric, as status had it.
    pub checks: Vec<Check>,
    /// What `guard.logs`, `guard.memory` and `guard.by` last found.
    pub signals: Vec<super::SignalStatus>,
    /// Each side's requests and the guard's finding, as last counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<EvidenceStatus>,
    /// The gates that it has reached, in order.
    pub gates: Vec<GateRecord>,
    /// What was wrong with either side's pods.
    pub problems: Vec<ProblemRecord>,
    /// Only if the controller runs with `--record-crash-logs`.
    pub logs: Vec<CrashLog>,
    /// The answers to the commands that it was sent.
    pub commands: Vec<CommandAnswer>,
    /// The Canary's Events, which Kubernetes forgets after an hour.
    pub events: Vec<RecordedEvent>,
    /// How many entries of each part were left out to stay within [`Self::MAX_BYTES`].
    pub omitted: BTreeMap<RecordPart, u32>,
    /// What else is missing and why, as sentences.
    pub gaps: Vec<String>,
}

impl RolloutRecord {
    /// The format that this version writes.
    pub const VERSION: u32 = 1;
    /// Of a stored record, as JSON.
    pub const MAX_BYTES: usize = 64 * 1024;
    /// How many are kept for each Canary, counting the running rollout's.
    pub(crate) const KEPT: u32 = 10;
}

/// Where a record was read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "its variants are its values")]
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
    /// When the verdict was reached.
    pub at: Timestamp,
    /// How it ended.
    pub outcome: Outcome,
    /// The cause, as one stable word.
    pub reason: Reason,
    /// The cause, as a sentence.
    pub message: String,
}

/// One field of the pod template. A value that may be a credential reads `[hidden]`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// Such as `spec.containers[app].env[POOL_SIZE].value`.
    pub path: String,
    /// Unset if the field was added.
    pub before: Option<String>,
    /// Unset if the field was removed.
    pub after: Option<String>,
}

/// The names of the keys that differ in one ConfigMap or Secret. Their values are never kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConfigChange {
    /// `configmap/NAME` or `secret/NAME`.
    pub name: String,
    /// The keys that are new.
    pub added: Vec<String>,
    /// The keys whose value differs.
    pub changed: Vec<String>,
    /// The keys that are gone.
    pub removed: Vec<String>,
}

/// One step of a rollout, as it went.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepRecord {
    /// Which part of the rollout it is.
    pub kind: StepKind,
    /// The percentage of traffic that the step asks for. It is 0 unless the kind is `Analysis`.
    pub weight: u8,
    /// Of a blue/green or A/B rollout, from 1.
    pub iteration: Option<u32>,
    /// Its place in the list from 1, where its weight does not tell it apart.
    pub number: Option<u8>,
    /// What it is called, where `analysis.steps` lists it.
    pub name: Option<String>,
    /// When it began.
    pub start: Timestamp,
    /// Unset while the step runs.
    pub end: Option<Timestamp>,
    /// The values of each metric.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckSeries>,
    /// The counts since the rollout began, as they stood when the step ended.
    pub evidence: Option<EvidenceStatus>,
}

/// The parts of a rollout that a record tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum StepKind {
    /// All that comes before traffic: holds, the first gates, starting pods, `pre-rollout` hooks.
    Start,
    Analysis,
    Promotion,
    #[serde(untagged)]
    Other(Word),
}

/// One metric's results in one step. If its bounds are edited, another series begins.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckSeries {
    /// The metric's name.
    pub name: String,
    /// The lowest value that passes.
    pub min: Option<f64>,
    /// The highest value that passes.
    pub max: Option<f64>,
    /// Its results, oldest first.
    pub values: Vec<CheckValue>,
}

/// One result of a metric.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckValue {
    /// When it was read.
    pub at: Timestamp,
    /// Unset if the query gave no finite number.
    pub value: Option<f64>,
    /// What it meant for the rollout.
    pub outcome: CheckOutcome,
    /// Why it did not simply pass.
    pub message: Option<String>,
}

/// One gate that a rollout reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateRecord {
    /// Its type, name and step, such as `confirm-promotion/approval@50`.
    pub id: String,
    /// When the wait began.
    pub reached: Timestamp,
    /// Unset while the rollout stands at it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left: Option<Timestamp>,
    /// How the wait ended.
    pub outcome: GateOutcome,
    /// What its endpoint said while it was shut. An answer that repeats the last is not kept.
    #[serde(default)]
    pub answers: Vec<GateAnswer>,
}

/// How the wait at a gate ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "its variants are its values")]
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

/// An answer that differed from the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateAnswer {
    /// When it was stored.
    pub at: Timestamp,
    /// What the gate's endpoint said.
    pub text: String,
}

/// The side that a pod belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum PodSide {
    Canary,
    Primary,
    #[serde(untagged)]
    Other(Word),
}

/// A problem that pods had during a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProblemRecord {
    /// Whose pods had it.
    pub side: PodSide,
    /// When status first showed it.
    pub first_seen: Timestamp,
    /// Its latest wording, with the most pods that had it at once.
    #[serde(flatten)]
    pub problem: Problem,
}

/// The last lines that a container wrote before it crashed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrashLog {
    /// Whose pod it is.
    pub side: PodSide,
    /// The pod's name.
    pub pod: String,
    /// The container's name.
    pub container: String,
    /// The last lines, cleaned of Secrets' values.
    pub lines: Vec<String>,
}

/// An Event that a rollout caused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedEvent {
    /// When it was sent.
    pub at: Timestamp,
    /// Its stable word.
    pub reason: Reason,
    /// Whether its type is `Warning`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_warning: bool,
    /// Its text.
    pub message: String,
}

/// A part of a record that can be thinned to fit its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "its variants are its values")]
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
    pub(crate) fn noun(self) -> &'static str {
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
