//! Whose trouble it was that a call gave no answer.

use super::http::Failure;
use crate::messages::{Answer, OwnTrouble, Reading};

#[derive(Debug, PartialEq)]
pub enum CallError {
    /// The endpoint failed, or the Canary describes it wrongly.
    Endpoint(String),
    Own(OwnTrouble),
}

impl CallError {
    pub fn own(cause: impl ToString) -> Self {
        Self::Own(OwnTrouble(cause.to_string()))
    }

    /// Begins the cause with the name of the object that it is about.
    pub fn about(self, object: &str) -> Self {
        match self {
            Self::Endpoint(cause) => Self::Endpoint(format!("{object}: {cause}")),
            Self::Own(cause) => Self::own(format!("{object}: {cause}")),
        }
    }

    pub fn into_answer(self) -> Result<Answer, OwnTrouble> {
        self.endpoints_cause().map(Answer::Unreachable)
    }

    pub fn into_reading(self) -> Result<Reading, OwnTrouble> {
        self.endpoints_cause().map(Reading::Unavailable)
    }

    fn endpoints_cause(self) -> Result<String, OwnTrouble> {
        match self {
            Self::Endpoint(cause) => Ok(cause),
            Self::Own(trouble) => Err(trouble),
        }
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Busy(..) | Failure::NoRoom => Self::own(failure),
            _ => Self::Endpoint(failure.to_string()),
        }
    }
}

impl From<String> for CallError {
    fn from(cause: String) -> Self {
        Self::Endpoint(cause)
    }
}

impl From<&str> for CallError {
    fn from(cause: &str) -> Self {
        Self::Endpoint(cause.into())
    }
}
