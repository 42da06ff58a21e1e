//! The watch after a promotion: `analysis.afterPromotion` and `status.watch`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Word;
use super::analysis::DURATION;
use crate::time::Timestamp;

/// Runs the metrics against the promoted primary, and lets the guard compare its errors with those
/// of the revision before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AfterPromotionSpec {
    /// How long the watch lasts. Defaults to 30m.
    #[schemars(pattern(DURATION))]
    pub duration: Option<String>,
    /// undo (the default) puts the revision before back. alert only fails the Canary, and alerts.
    pub on_failure: Option<OnFailure>,
}

/// What a watch does about a release that goes bad.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum OnFailure {
    #[default]
    Undo,
    Alert,
}

/// The watch that is running.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatchStatus {
    /// When it ends. Unset during a pause.
    pub until: Option<Timestamp>,
    /// Whether a failure would put the revision before back.
    #[serde(default)]
    pub undoes: bool,
    /// What looks bad, and has yet to last long enough for a verdict.
    pub suspicion: Option<String>,
}

/// What became of the watch over a promoted revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum WatchOutcome {
    Running,
    Passed,
    // No check had data at any time.
    NoData,
    Failed,
    // A push, a command or an edit came before its end.
    Interrupted,
    #[serde(untagged)]
    Other(Word),
}
