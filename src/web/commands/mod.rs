//! Commands from buttons. A button leads to a confirmation, and only that sends the command.

pub mod bulk;
pub mod single;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracing::info;

use super::Failure;
use super::access::Visitor;
use crate::api::{Command, CommandAnswer, SeenStatus, Verb};
use crate::view::stored::StoredCanary;

/// What a page showed. A command acts on nothing else.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shown {
    uid: String,
    revision: String,
    attempt: u32,
    gate: Option<String>,
    serial: u64,
    failed: i64,
    worse: bool,
}

impl Shown {
    pub fn of(canary: &StoredCanary) -> Self {
        let command = Command::next(Verb::Approve, &canary.status);
        let seen = command.seen.unwrap_or_default();
        Self {
            uid: canary.uid.clone(),
            revision: command.revision,
            attempt: command.attempt,
            gate: command.gate,
            serial: seen.serial,
            failed: seen.failed_checks,
            worse: seen.looks_worse,
        }
    }

    pub fn as_query(&self) -> String {
        serde_html_form::to_string(self).unwrap_or_default()
    }

    /// The error says what has happened since. The controller checks again as it acts.
    fn command(&self, verb: Verb, canary: &StoredCanary) -> Result<Command, String> {
        if canary.uid != self.uid {
            return Err("The Canary was deleted and made again.".into());
        }
        let now = Command::next(verb, &canary.status);
        let gate = self
            .gate
            .clone()
            .filter(|_| matches!(verb, Verb::Approve | Verb::Extend));
        let has_left_gate = verb == Verb::Approve && gate != now.gate;
        let command = Command {
            revision: self.revision.clone(),
            attempt: self.attempt,
            gate,
            seen: Some(SeenStatus {
                serial: self.serial,
                failed_checks: self.failed,
                looks_worse: self.worse,
            }),
            ..now
        };
        command.require_current(&canary.status)?;
        match has_left_gate {
            true => Err("The rollout has left the gate that your page showed.".into()),
            false => Ok(command),
        }
    }
}

/// The words on a command's button, and how the button looks.
pub fn button(verb: Verb) -> (&'static str, &'static str) {
    match verb {
        Verb::Approve => ("Approve", "primary"),
        Verb::Resume => ("Resume", "primary"),
        Verb::Retry => ("Retry", "primary"),
        Verb::Start => ("Start now", ""),
        Verb::Extend => ("Extend", ""),
        Verb::Pause => ("Pause", ""),
        Verb::Promote => ("Promote now", ""),
        Verb::Undo => ("Undo", "danger"),
        Verb::Reconfigure => ("Renew config", ""),
        Verb::Force => ("Force", "danger"),
        Verb::Abort => ("Abort", "danger"),
        Verb::Other(_) => ("Send", "danger"),
    }
}

fn reason(typed: &str) -> Result<String, String> {
    Command::kept_reason(typed).ok_or("The reason is empty. Say why in a few words.".into())
}

/// Gives the controller's answer if it carried the command out, and otherwise what became of it.
async fn send(
    visitor: &Visitor,
    canary: Arc<StoredCanary>,
    mut command: Command,
) -> Result<CommandAnswer, String> {
    let agent = visitor.actor_on(&canary).await;
    let agent = Arc::clone(agent.map_err(|failure: Failure| failure.message().to_owned())?);
    info!(user = agent.user, canary = canary.title(), action = %command.action, "sending a command");
    command.author = Some(agent.user.clone());
    let dashboard = Arc::clone(&visitor.dashboard);
    // A task of its own, so that an unanswered command is withdrawn even if the page is closed.
    let sent = tokio::spawn(async move { agent.send(&dashboard.fleet, &canary, command).await });
    match sent.await.map_err(|error| error.to_string())?? {
        answer if answer.accepted => Ok(answer),
        answer => Err(format!("The controller refused it. {}", answer.message)),
    }
}
