//! What a person or a pipeline asks of the controller. Requests are annotations on the Canary, so
//! RBAC decides and the audit log records; the answers are in its status.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CanaryStatus, Word};
use crate::digest;
use crate::text::{excerpt, quoted};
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
    /// For `approve`, and for an `extend` that is meant for a gate: `status.rollout.gate.id`.
    pub gate: Option<String>,
    /// What else its sender saw. It is refused once that is out of date.
    pub seen: Option<SeenStatus>,
    /// When its sender stops waiting. It is refused from then on.
    pub expires: Option<Timestamp>,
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

/// What can change within one attempt, and would make a person think again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SeenStatus {
    /// `status.lastCommandSerial`.
    pub serial: u64,
    /// `status.failedChecks`.
    pub failed_checks: i64,
    /// Whether the guard suspected the canary, or had found it worse.
    pub looks_worse: bool,
}

impl Command {
    /// The most characters of a reason that are kept.
    pub const MAX_REASON_CHARS: usize = 200;

    /// For exactly what `status` shows.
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
                .filter(|_| matches!(action, Verb::Approve | Verb::Extend))
                .map(|gate| gate.id.clone()),
            seen: Some(SeenStatus {
                serial: status.last_command_serial.unwrap_or(0),
                failed_checks: status.failed_checks,
                looks_worse: status.looks_worse(),
            }),
            expires: None,
            by: None,
            only: Vec::new(),
            reason: None,
            author: None,
        }
    }

    /// What is kept of a reason. `None` if it says nothing.
    pub(crate) fn kept_reason(typed: &str) -> Option<String> {
        let end = typed.char_indices().nth(Self::MAX_REASON_CHARS);
        let reason = excerpt(typed, end.map_or(usize::MAX, |(index, _)| index));
        Some(reason).filter(|reason| !reason.is_empty())
    }

    /// Says what has happened that its sender did not see. The controller and the dashboard both ask.
    pub(crate) fn require_current(&self, status: &CanaryStatus) -> Result<(), String> {
        let revision = status.last_applied_spec.as_deref().unwrap_or_default();
        if revision.is_empty() && !self.revision.is_empty() {
            return Err("It is from before this Canary was created or restored.".into());
        }
        let meanwhile = self.seen.and_then(|seen| seen.commands_since(status));
        if (self.revision.as_str(), self.attempt) != (revision, status.attempt) {
            return Err(format!(
                "It is for attempt {} of revision {}, but this is attempt {} of {revision}.{}",
                self.attempt,
                excerpt(&self.revision, 60),
                status.attempt,
                meanwhile.map(|it| format!(" {it}")).unwrap_or_default()
            ));
        }
        if let Some(meanwhile) = meanwhile {
            return Err(meanwhile);
        }
        let gate = status.rollout.as_ref().and_then(|it| it.gate.as_ref());
        if self.action == Verb::Extend
            && let Some(named) = self
                .gate
                .as_ref()
                .filter(|id| Some(*id) != gate.map(|it| &it.id))
        {
            return Err(format!(
                "The rollout has left the gate {}.",
                excerpt(named, 100)
            ));
        }
        match self
            .seen
            .filter(|_| matches!(self.action, Verb::Approve | Verb::Promote))
        {
            Some(seen) if status.failed_checks > seen.failed_checks => {
                Err("A check has failed meanwhile.".into())
            }
            Some(seen) if status.looks_worse() && !seen.looks_worse => {
                Err("Meanwhile, the canary has come to look worse than the primary.".into())
            }
            _ => Ok(()),
        }
    }

    /// The [`CommandAnswer::id`] of an annotation's value.
    pub fn id(annotation: &str) -> String {
        digest::of_bytes(annotation.trim().as_bytes())
    }
}

impl SeenStatus {
    /// Who has done what since. A refused command has done nothing.
    fn commands_since(self, status: &CanaryStatus) -> Option<String> {
        const MOST_NAMED: usize = 3;
        let is_later = |answer: &&CommandAnswer| answer.serial > Some(self.serial);
        let later = status.commands.iter().filter(is_later);
        let accepted = Vec::from_iter(later.filter(|answer| answer.accepted).take(MOST_NAMED));
        let named = Vec::from_iter(accepted.into_iter().rev().map(|answer| {
            let action = answer.action.map(|it| it.to_string()).unwrap_or_default();
            let author = excerpt(answer.author.as_deref().unwrap_or("someone"), 80);
            let reason = answer
                .reason
                .as_deref()
                .map(|it| format!(" ({})", quoted(it)));
            format!(
                "{author} sent `{action}` at {}{}",
                answer.at,
                reason.unwrap_or_default()
            )
        }));
        if !named.is_empty() {
            return Some(format!("Meanwhile, {}.", named.join(", and ")));
        }
        let is_known = |answer: &CommandAnswer| match answer.serial {
            Some(serial) => serial <= self.serial.saturating_add(1),
            None => answer.accepted,
        };
        let may_be_forgotten = status.commands.len() >= CommandAnswer::KEPT
            && status.last_command_serial > Some(self.serial)
            && !status.commands.iter().any(is_known);
        may_be_forgotten.then(|| "More commands have come meanwhile than status keeps.".into())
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
    /// The serial that it has used up, if any.
    pub serial: Option<u64>,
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

impl CommandAnswer {
    /// How many a status keeps.
    pub(crate) const KEPT: usize = 20;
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
