//! A webhook's address, the payload that it is sent, and its answer.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::api::{Phase, Reason, WebhookType};
use crate::time::{Timestamp, human};

/// Bounds the reading of a hook's Secret.
pub const SECRET_READ_LIMIT: Duration = Duration::from_secs(10);
/// The longest pause between two attempts of a call.
pub const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);

/// A `pre-rollout` hook is called as soon as the canary's pods are ready. A node may take this much
/// longer to send the Service's connections to them.
pub const SERVICE_LAG: Duration = Duration::from_secs(4);

/// Where and how a hook is called.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    /// Where the payload is posted.
    pub url: url::Url,
    /// Bounds each attempt, body included.
    pub timeout: Duration,
    /// Attempts after the first.
    pub retries: u32,
    /// Whether any certificate is accepted.
    pub skip_tls_verification: bool,
    /// The name of a Secret with credentials, in the Canary's namespace.
    pub secret: Option<String>,
}

impl Endpoint {
    /// The longest that a call can take: every attempt times out, and every pause is the longest.
    pub(crate) fn longest_call(&self) -> Duration {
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

/// A hook that runs a Job from a CronJob's template.
#[derive(Clone, Debug, PartialEq)]
pub struct JobCall {
    /// In the Canary's namespace.
    pub cron_job: String,
    /// Counts from the Job's creation.
    pub timeout: Duration,
}

impl JobCall {
    pub(crate) fn longest_call(&self) -> Duration {
        /// For creating the Job, and for reading its log.
        const REQUESTS: Duration = Duration::from_secs(30);
        self.timeout.saturating_add(REQUESTS)
    }
}

/// The JSON body of a call: Flagger's, with the fields from `weight` on added.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Payload {
    /// The Canary's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// Its phase, as Flagger's hooks expect it.
    pub phase: Phase,
    /// The revision that the call is about.
    pub checksum: String,
    /// The hook's own `metadata`, with that of an Event.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    /// The canary's percentage of the traffic.
    pub weight: u8,
    /// The name of the step, where `analysis.steps` lists it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The Canary's `status.reason`, or the Event's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// When the gate expires, or else the rollout's `endsBy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// Of the revision that `checksum` names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// The host and port of the canary's Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The number of the rollout. A retry has the same `checksum`, and another number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// The hook's type.
    #[serde(rename = "type")]
    pub kind: WebhookType,
    /// The Canary's `analysis.interval`.
    #[serde(serialize_with = "as_in_a_spec")]
    pub interval: Duration,
}

fn as_in_a_spec<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&human(*duration))
}

impl Payload {
    /// The same as a program's environment: `SERIN_NAME`, `SERIN_METADATA_TEAM` and so on.
    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        let name = |field: &str| {
            format!(
                "SERIN_{}",
                field
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                    .to_uppercase()
            )
        };
        let whole = json!(self);
        let fields =
            whole
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(field, value)| match value {
                    Value::String(text) => Some((name(field), text.clone())),
                    Value::Number(number) => Some((name(field), number.to_string())),
                    _ => None,
                });
        let metadata = self
            .metadata
            .iter()
            .map(|(key, value)| (name(&format!("metadata_{key}")), value.clone()));
        let others = [
            (name("images"), self.images.join(" ")),
            (name("payload"), whole.to_string()),
        ];
        fields.chain(metadata).chain(others).collect()
    }
}

/// How a call ended, after its retries. The text never holds the URL.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The endpoint said yes.
    Passed,
    /// It answered with anything else.
    Refused {
        /// The HTTP status.
        status: u16,
        /// The start of the body.
        body: String,
    },
    /// It gave no answer, for this reason.
    Unreachable(String),
    /// A Job failed, or could not be run.
    Failed(String),
}

impl Answer {
    /// Whether this is trouble in reaching the hook, rather than its verdict.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Passed | Self::Failed(_) => false,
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
            Self::Unreachable(cause) | Self::Failed(cause) => f.write_str(cause),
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
