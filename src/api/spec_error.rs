//! What is wrong with a field of a spec.

use crate::text::excerpt;

/// Why a Canary, a MetricTemplate or an AlertProvider cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecError {
    /// The path from the object's root, such as `spec.analysis.webhooks[1].url`.
    pub field: String,
    /// What is wrong, then the remedy.
    pub problem: String,
}

impl SpecError {
    pub fn new(field: impl AsRef<str>, problem: impl Into<String>) -> Self {
        Self {
            // A path can hold the user's map keys.
            field: excerpt(field.as_ref(), 200),
            problem: problem.into(),
        }
    }
}
