//! A webhook's address, the payload that it is sent, and its answer.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::api::{Phase, Reason};
use crate::time::Timestamp;

/// Bounds the reading of a hook's Secret.
pub const SECRET_READ_LIMIT: Duration = Duration::from_secs(10);
/// The longest pause between two attempts of a call.
pub const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);

/// Where and how a hook is called.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub url: url::Url,
    /// Bounds each attempt, body included.
    pub timeout: Duration,
    /// Attempts after the first.
    pub retries: u32,
    pub skip_tls_verification: bool,
    /// The name of a Secret with credentials, in the Canary's namespace.
    pub secret: Option<String>,
}

impl Endpoint {
    /// The longest that a call can take: every attempt times out, and every pause is the longest.
    pub fn longest_call(&self) -> Duration {
        let reading = self.secret.as_ref().map(|_| SECRET_READ_LIMIT);
        self.timeout
            .saturating_add(LONGEST_RETRY_PAUSE)
            .saturating_mul(self.retries)
            .saturating_add(self.timeout)
            .saturating_add(reading.unwrap_or_default())
    }
}

/// Leaves out the URL, any part of which may be a credential.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("timeout", &self.timeout)
            .field("retries", &self.retries)
            .field("skip_tls_verification", &self.skip_tls_verification)
            .finish_non_exhaustive()
    }
}

/// The JSON body of a call: Flagger's, with `weight`, `reason` and `deadline` added.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Payload {
    pub name: String,
    pub namespace: String,
    pub phase: Phase,
    pub checksum: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    pub weight: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

/// How a call ended, after its retries. The text never holds the URL.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Passed,
    Refused { status: u16, body: String },
    Unreachable(String),
}

impl Answer {
    /// Whether this is trouble in reaching the hook, rather than its verdict.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Passed => false,
            Self::Refused { status, .. } => matches!(status, 429 | 500 | 502..),
            Self::Unreachable(_) => true,
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => f.write_str("passed"),
            Self::Refused { status, body } => f.write_str(&describe_refusal(*status, body)),
            Self::Unreachable(cause) => f.write_str(cause),
        }
    }
}

/// `HTTP 403: Forbidden`, or `HTTP 403` if the body said nothing.
pub fn describe_refusal(status: u16, quoted_body: &str) -> String {
    match quoted_body {
        "" => format!("HTTP {status}"),
        body => format!("HTTP {status}: {body}"),
    }
}
