//! How a stage's conditions end: they hold, they are pending, or they have failed with a cause.

use serde::{Deserialize, Serialize};

use crate::api::Reason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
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
