//! Why a workload's pods are not ready.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Word;

/// One cause, however many pods have it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    /// The cause, as one stable word.
    #[schemars(with = "String")]
    pub reason: ProblemReason,
    /// The container that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// How that container last exited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// What Kubernetes or the container said, and what to do about it.
    pub message: String,
    /// How many pods have it, or could not be created.
    #[serde(default)]
    pub pods: u32,
    /// True if the pods lack only capacity that `serin force` would free.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force_helps: bool,
}

/// In the order of telling: a cause comes before what may follow from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ProblemReason {
    InvalidImageName,
    ImagePullFailed,
    ConfigMissing,
    CannotStart,
    OOMKilled,
    InitContainerFailed,
    CrashLoop,
    QuotaExceeded,
    AdmissionDenied,
    VolumeUnbound,
    VolumeNotMounted,
    Unschedulable,
    ProbeFailing,
    #[serde(untagged)]
    Other(Word),
}

impl fmt::Display for ProblemReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
