//! Why a workload's pods are not ready.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Word;

/// One cause, however many pods have it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    /// The cause, as one stable word.
    #[schemars(with = "String")]
    pub reason: ProblemReason,
    /// The container that has it.
    pub container: Option<String>,
    /// How that container last exited.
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
#[expect(missing_docs, reason = "its variants are its values")]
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
