//! What is wrong with a field of a spec.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;

/// Why a Canary, a MetricTemplate or an AlertProvider cannot be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecError {
    /// The path from the object's root, such as `spec.analysis.webhooks[1].url`.
    pub field: String,
    /// What is wrong, then the remedy.
    pub problem: String,
}

impl SpecError {
    /// Cut to the size that status has room for.
    pub(crate) fn for_status(&self) -> Self {
        Self::new(&self.field, excerpt(&self.problem, 1000))
    }

    /// `field` is a path from `spec`, and `problem` ends with the remedy.
    pub fn new(field: impl AsRef<str>, problem: impl Into<String>) -> Self {
        Self {
            // A path can hold the user's map keys.
            field: excerpt(field.as_ref(), 200),
            problem: problem.into(),
        }
    }
}
