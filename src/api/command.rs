//! What a person or a pipeline asks of the controller. Requests are annotations on the Canary, so
//! RBAC decides and the audit log records; the answers are in its status.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CanaryStatus, Word};
use crate::digest;
use crate::time::Timestamp;

/// Holds a [`Command`] as JSON.
pub const COMMAND_ANNOTATION: &str = "serin.flagger.app/command";
/// Holds a token. A new one has the controller read the target and its config afresh.
pub const REFRESH_ANNOTATION: &str = "serin.flagger.app/refresh";

/// The two annotations, as they stand.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requests {
    /// The value of [`COMMAND_ANNOTATION`].
    pub command: Option<String>,
    /// The value of [`REFRESH_ANNOTATION`].
    pub refresh: Option<String>,
}

impl Requests {
    /// Finds them among a Canary's annotations.
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        let given = |key| {
            let value = annotations.get(key).map(|value| value.trim());
            value.filter(|value| !value.is_empty()).map(String::from)
        };
        Self {
            command: given(COMMAND_ANNOTATION),
            refresh: given(REFRESH_ANNOTATION),
        }
    }
}

/// What a person asks of the controller, for one attempt of one revision.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// What to do.
    pub action: Verb,
    /// Above `status.lastCommandSerial`, so that a command applied again does not act again.
    pub serial: u64,
    /// `status.lastAppliedSpec`.
    pub revision: String,
    /// `status.attempt`.
    pub attempt: u32,
    /// For `approve`: `status.rollout.gate.id`.
    pub gate: Option<String>,
    /// For `extend`: a duration.
    pub by: Option<String>,
    /// For `reconfigure`: the configs to renew, in place of `status.staleConfigs`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    /// Why it is sent. `start` needs one.
    pub reason: Option<String>,
    /// Who sends it, as the API server named them to the client. The controller cannot verify this.
    pub author: Option<String>,
}

impl Command {
    /// For the revision, attempt and gate that `status` shows.
    pub fn next(action: Verb, status: &CanaryStatus) -> Self {
        let gate = status
            .rollout
            .as_ref()
            .and_then(|rollout| rollout.gate.as_ref());
        Self {
            action,
            serial: status.last_command_serial.unwrap_or(0).saturating_add(1),
            revision: status.last_applied_spec.clone().unwrap_or_default(),
            attempt: status.attempt,
            gate: gate
                .filter(|_| action == Verb::Approve)
                .map(|gate| gate.id.clone()),
            by: None,
            only: Vec::new(),
            reason: None,
            author: None,
        }
    }

    /// The [`CommandAnswer::id`] of an annotation's value.
    pub fn id(annotation: &str) -> String {
        digest::of_bytes(annotation.trim().as_bytes())
    }
}

/// The commands, named as on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum Verb {
    Approve,
    Abort,
    Retry,
    Extend,
    Promote,
    Pause,
    Resume,
    Force,
    Undo,
    Reconfigure,
    Start,
    #[serde(untagged)]
    Other(Word),
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The controller's answer to a command.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandAnswer {
    /// A digest of the annotation's value.
    pub id: String,
    /// What was asked for. Unset if the annotation could not be read.
    #[schemars(with = "Option<String>")]
    pub action: Option<Verb>,
    /// The attempt that it acted on or started.
    pub attempt: u32,
    /// When it was answered.
    pub at: Timestamp,
    /// Whether it was carried out.
    pub accepted: bool,
    /// What it did, or why it was refused.
    pub message: String,
    /// Who sent it, as stated by the client. Only the API server's audit log can confirm that.
    pub author: Option<String>,
    /// Why it was sent.
    pub reason: Option<String>,
}

/// What the target and its config held when they were read for a refresh request.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Refresh {
    /// The value of the annotation serin.flagger.app/refresh.
    pub token: String,
    /// The revision that was read. The rest of that status already takes it into account.
    pub revision: Option<String>,
    /// Why no revision could be read.
    pub error: Option<String>,
}
