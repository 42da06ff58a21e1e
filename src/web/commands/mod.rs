//! Commands from buttons. A button leads to a confirmation, and only that sends the command.

pub mod bulk;
pub mod single;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracing::info;

use super::Failure;
use super::access::Visitor;
use crate::api::{Command, CommandAnswer, Verb};
use crate::text::excerpt;
use crate::view::stored::StoredCanary;

const MAX_REASON_BYTES: usize = 200;

/// What a page showed. A command acts on nothing else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    uid: String,
    revision: String,
    attempt: u32,
    #[serde(default)]
    gate: String,
}

impl Shown {
    pub fn of(canary: &StoredCanary) -> Self {
        let command = Command::next(Verb::Approve, &canary.status);
        Self {
            uid: canary.uid.clone(),
            revision: command.revision,
            attempt: command.attempt,
            gate: command.gate.unwrap_or_default(),
        }
    }

    pub fn as_query(&self) -> String {
        serde_html_form::to_string(self).unwrap_or_default()
    }

    /// The controller checks the revision and the gate again, at the moment that it acts.
    fn require_current(&self, verb: Verb, canary: &StoredCanary) -> Result<(), Failure> {
        let now = Self::of(canary);
        let what = if (&now.uid, &now.revision, now.attempt)
            != (&self.uid, &self.revision, self.attempt)
        {
            "Another rollout has begun"
        // Stopping a release stays right whichever gate it has reached.
        } else if now.gate != self.gate && !matches!(verb, Verb::Abort | Verb::Pause) {
            "The rollout has reached or left a gate"
        } else {
            return Ok(());
        };
        Err(Failure::not_done(format!(
            "{what} since your page showed {}. Look at it again before you act.",
            canary.title()
        )))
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

fn reason(typed: &str) -> Result<String, Failure> {
    let reason = Some(excerpt(typed, MAX_REASON_BYTES)).filter(|reason| !reason.is_empty());
    reason.ok_or_else(|| {
        Failure::bad_request("The reason is empty. Go back, and say why in a few words.")
    })
}

/// Gives the controller's answer if it carried the command out.
async fn send(
    visitor: &Visitor,
    canary: Arc<StoredCanary>,
    shown: &Shown,
    mut command: Command,
) -> Result<CommandAnswer, Failure> {
    let agent = Arc::clone(visitor.actor_on(&canary).await?);
    shown.require_current(command.action, &canary)?;
    info!(user = agent.user, canary = canary.title(), action = %command.action, "sending a command");
    command.author = Some(agent.user.clone());
    let dashboard = Arc::clone(&visitor.dashboard);
    // A task of its own, so that an unanswered command is withdrawn even if the page is closed.
    let sent = tokio::spawn(async move { agent.send(&dashboard.fleet, &canary, command).await });
    match sent.await.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(answer) if answer.accepted => Ok(answer),
        Ok(answer) => Err(Failure::not_done(format!(
            "The controller refused it. {}",
            answer.message
        ))),
        Err(why) => Err(Failure::not_done(why)),
    }
}
