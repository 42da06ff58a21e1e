//! Who sent a command, and why.

use crate::api::Command;
use crate::text::excerpt;

const MAX_AUTHOR_BYTES: usize = 150;
const MAX_REASON_BYTES: usize = 200;

#[derive(Default)]
pub struct Signature {
    pub author: Option<String>,
    pub reason: Option<String>,
}

impl Signature {
    pub fn of(command: &Command) -> Self {
        let kept = |text: &Option<String>, limit| {
            Some(excerpt(text.as_ref()?, limit)).filter(|text| !text.is_empty())
        };
        Self {
            author: kept(&command.author, MAX_AUTHOR_BYTES),
            reason: kept(&command.reason, MAX_REASON_BYTES),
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
