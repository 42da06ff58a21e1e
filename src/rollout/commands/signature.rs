//! Who sent a command, and why.

use crate::api::Command;
use crate::text::excerpt;

const MAX_AUTHOR_BYTES: usize = 150;

#[derive(Default)]
pub struct Signature {
    pub author: Option<String>,
    pub reason: Option<String>,
}

impl Signature {
    pub fn of(command: &Command) -> Self {
        let author = command
            .author
            .as_ref()
            .map(|it| excerpt(it, MAX_AUTHOR_BYTES));
        Self {
            author: author.filter(|author| !author.is_empty()),
            reason: command.reason.as_deref().and_then(Command::kept_reason),
        }
    }

    /// To follow another sentence. Empty for a command that has neither.
    pub fn sentences(&self) -> String {
        let author = self
            .author
            .iter()
            .map(|it| format!(" Sent by {it}, as the client states."));
        let reason = self.reason.iter().map(|it| format!(" Reason: \"{it}\"."));
        author.chain(reason).collect()
    }
}
