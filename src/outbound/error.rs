//! Whose trouble it was that a call gave no answer.

use std::fmt;
use std::time::Duration;

use super::http::Failure;
use crate::messages::{Answer, OwnTrouble, Reading};
use crate::time::human;

#[derive(Debug, PartialEq)]
pub enum CallError {
    /// The endpoint failed, or the Canary describes it wrongly.
    Endpoint(String),
    Own(OwnTrouble),
    /// A query's answer had only points that are too old. This is the age of the newest.
    Stale(Duration),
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
            Self::Stale(_) => self,
        }
    }

    pub fn into_answer(self) -> Result<Answer, OwnTrouble> {
        self.endpoints_cause().map(Answer::Unreachable)
    }

    pub fn into_reading(self) -> Result<Reading, OwnTrouble> {
        match self {
            Self::Stale(_) => Ok(Reading::NoData),
            _ => self.endpoints_cause().map(Reading::Unavailable),
        }
    }

    pub fn endpoints_cause(self) -> Result<String, OwnTrouble> {
        match self {
            Self::Own(trouble) => Err(trouble),
            _ => Ok(self.to_string()),
        }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Endpoint(cause) | Self::Own(OwnTrouble(cause)) => f.write_str(cause),
            Self::Stale(age) => write!(f, "its newest point is {} old", human(*age)),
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
