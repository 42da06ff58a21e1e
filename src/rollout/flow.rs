//! How a stage's conditions end: they hold, they are pending, or they have failed with a cause.

use serde::{Deserialize, Serialize};

use crate::api::{ProblemReason, Reason};
use crate::workload::Role;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
    /// The pod problems that `message` describes, so that status does not repeat them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quoted_problems: Vec<(Role, ProblemReason)>,
}

impl Cause {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            quoted_problems: Vec::new(),
        }
    }

    /// Records that this message holds the message of `inner`.
    pub fn quoting(mut self, inner: &Self) -> Self {
        self.quoted_problems.extend(&inner.quoted_problems);
        self
    }

    pub fn forget_wording(&mut self) {
        *self = Self::new(self.reason, "");
    }
}

/// Why a stage does not get past a condition.
#[derive(Debug)]
pub enum Halt {
    Pending,
    Failed(Cause),
}

pub type Flow<T = ()> = Result<T, Halt>;

/// Joins conditions that are awaited side by side. The first failure wins.
pub fn all(conditions: impl IntoIterator<Item = Flow>) -> Flow {
    let mut joined = Ok(());
    for condition in conditions {
        match condition {
            Ok(()) => {}
            Err(Halt::Pending) => joined = Err(Halt::Pending),
            failed => return failed,
        }
    }
    joined
}

/// Lets a wait end when it expires, and fail nothing.
pub fn ignore_expiry(wait: Flow) -> Flow {
    match wait {
        Err(Halt::Failed(_)) => Ok(()),
        other => other,
    }
}
