//! A call that failed through no fault of its endpoint.

use super::{Answer, Reading};

/// Why Serin could not make a call, or could not take in its answer: it is at one of its own
/// limits, or Kubernetes did not let it read what the call needs. This says nothing about the
/// endpoint or the release.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct OwnTrouble(pub String);

/// For a caller that treats every call without an answer alike.
impl From<OwnTrouble> for Answer {
    fn from(trouble: OwnTrouble) -> Self {
        Self::Unreachable(trouble.0)
    }
}

impl From<OwnTrouble> for Reading {
    fn from(trouble: OwnTrouble) -> Self {
        Self::Unavailable(trouble.0)
    }
}
