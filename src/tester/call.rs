//! What a caller sends, and how it is turned away.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::Value;

use crate::api::duration::parse_duration;
use crate::api::{Phase, WebhookType};
use crate::json;
use crate::outbound::hooks::UNDECIDED;
use crate::text::excerpt;

const LONGEST_NAME: usize = 253;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CanaryId {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, Default)]
pub struct Call {
    pub canary: CanaryId,
    /// A person who calls by hand sends neither this nor a phase.
    pub revision: Option<String>,
    pub phase: Option<Phase>,
    /// Flagger sends none of these three.
    pub attempt: Option<u32>,
    pub kind: Option<WebhookType>,
    pub interval: Option<Duration>,
    pub metadata: BTreeMap<String, String>,
    pub address: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sent {
    name: String,
    namespace: String,
    checksum: Option<String>,
    phase: Value,
    attempt: Option<u32>,
    #[serde(rename = "type")]
    kind: Value,
    interval: Option<String>,
    metadata: Option<BTreeMap<String, String>>,
    address: Option<String>,
}

impl Call {
    pub fn read(body: &[u8]) -> Result<Self, Refusal> {
        let problem = |cause: String| {
            Refusal::invalid(format!(
                "the body is not a webhook's payload ({})",
                excerpt(&cause, 200)
            ))
        };
        let sent = serde_json::from_slice(body).map_err(|error| problem(error.to_string()))?;
        let sent: Sent = json::decode(&sent).map_err(|error| problem(error.to_string()))?;
        let revision = sent.checksum.filter(|it| !it.is_empty());
        // The first two become part of a path in the Kubernetes API.
        let is_name = |text: &str| {
            !text.starts_with('.')
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let names = [
            ("name", sent.name.as_str()),
            ("namespace", &sent.namespace),
            ("checksum", revision.as_deref().unwrap_or_default()),
        ];
        if let Some((field, _)) = names
            .iter()
            .find(|(_, text)| text.len() > LONGEST_NAME || !is_name(text))
        {
            return Err(Refusal::invalid(format!(
                "{field} must be at most {LONGEST_NAME} letters, digits, dashes and dots"
            )));
        }
        let interval = sent.interval.as_deref().map(parse_duration).transpose();
        Ok(Self {
            canary: CanaryId {
                namespace: sent.namespace,
                name: sent.name,
            },
            revision,
            phase: Phase::deserialize(sent.phase).ok(),
            attempt: sent.attempt,
            kind: WebhookType::deserialize(sent.kind).ok(),
            interval: interval.map_err(|cause| problem(format!("interval {cause}")))?,
            metadata: sent.metadata.unwrap_or_default(),
            address: sent.address,
        })
    }

    pub fn is_in_a_rollout(&self) -> bool {
        self.phase.is_some_and(is_rolling)
    }

    /// These hooks may start a load, and do not speak for a step.
    pub fn needs_no_evidence(&self) -> bool {
        use WebhookType::{Event, PostRollout, PreRollout};
        matches!(self.kind, Some(PreRollout | PostRollout | Event))
    }
}

pub fn is_rolling(phase: Phase) -> bool {
    use Phase::{Finalising, Progressing, Promoting, Waiting, WaitingPromotion};
    matches!(
        phase,
        Waiting | Progressing | WaitingPromotion | Promoting | Finalising
    )
}

/// The controller quotes the first 300 bytes in status, so the cause comes first.
#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn invalid(problem: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, problem.into())
    }

    pub fn forbidden(problem: impl Into<String>) -> Self {
        Self(StatusCode::FORBIDDEN, problem.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        // These are about the tester, and say nothing of the release.
        let is_undecided = matches!(
            self.0,
            StatusCode::UNAUTHORIZED
                | StatusCode::TOO_EARLY
                | StatusCode::TOO_MANY_REQUESTS
                | StatusCode::SERVICE_UNAVAILABLE
        );
        let mark = is_undecided.then_some([(UNDECIDED, "true")]);
        (self.0, mark, self.1).into_response()
    }
}
