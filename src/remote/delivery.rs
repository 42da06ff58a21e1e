//! Sending a command: write the annotation, and wait for the controller's answer.

use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt};
use serde_json::json;
use tokio::time::timeout;

use super::{Error, Remote};
use crate::api::{COMMAND_ANNOTATION, Command, CommandAnswer};
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;

const WITHDRAWAL_LIMIT: Duration = Duration::from_secs(20);

/// One command on its way. What it says that its sender saw stays as it was first read.
pub struct Delivery<'a> {
    remote: &'a Remote,
    uid: String,
    command: Command,
    /// What was last written, or may have been.
    text: Option<String>,
}

/// What became of a command that its sender gave up on.
pub enum Fate {
    /// The controller was quicker.
    Answered(CommandAnswer),
    /// A clause that says whether the command may still act.
    Unanswered(String),
}

impl<'a> Delivery<'a> {
    /// Signs the command, and makes it expire when the caller has waited for `limit`.
    pub async fn new(
        remote: &'a Remote,
        uid: String,
        mut command: Command,
        limit: Duration,
    ) -> Self {
        // An abort must not fail for want of a name.
        let caller = remote.caller().await.ok();
        command.expires = Some(caller.as_ref().map_or_else(Timestamp::now, |it| it.now) + limit);
        command.author = caller.map(|caller| caller.name).or(command.author);
        Self {
            remote,
            uid,
            command,
            text: None,
        }
    }

    /// `updates` gives the Canary as it is now, and after each change. This has no time limit of
    /// its own, so the caller must [`give_up`](Self::give_up) if no answer comes.
    pub async fn deliver(
        &mut self,
        updates: impl Stream<Item = Result<StoredCanary, Error>>,
    ) -> Result<CommandAnswer, Error> {
        let mut updates = pin!(updates);
        while let Some(update) = updates.next().await {
            let canary = match update {
                Err(Error::Unreachable(_)) => continue,
                update => update?,
            };
            if canary.uid != self.uid {
                return Err(Error::Replaced);
            }
            if let Some(answer) = self.answer(&canary) {
                return Ok(answer);
            }
            // An unanswered command, this one or another's, is never overwritten.
            if canary.unanswered().is_none() {
                self.write(&canary).await?;
            }
        }
        Err(Error::Unreachable("the watch ended".into()))
    }

    pub async fn give_up(self) -> Fate {
        let action = self.command.action;
        Fate::Unanswered(match timeout(WITHDRAWAL_LIMIT, self.withdraw()).await {
            Ok(Ok(Some(answer))) => return Fate::Answered(answer),
            Ok(Ok(None)) => format!("`{action}` did not act, and will not"),
            _ => format!(
                "`{action}` could not be withdrawn, but cannot act after {}; `serin history` shows whether it did",
                self.command.expires.unwrap_or_default()
            ),
        })
    }

    async fn write(&mut self, canary: &StoredCanary) -> Result<(), Error> {
        self.command.serial = Command::next(self.command.action, &canary.status).serial;
        let text = json!(self.command).to_string();
        let text = Some(self.text.insert(text).as_str());
        let version = Some(canary.version.as_str());
        match self
            .remote
            .annotate(COMMAND_ANNOTATION, text, version)
            .await
        {
            // The next update tells whether it was stored.
            Ok(_) | Err(Error::Conflict | Error::Unreachable(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Keeps a controller that comes back later from acting on a command that was given up. Both
    /// write on condition of the Canary's version, so only one of them succeeds.
    async fn withdraw(&self) -> Result<Option<CommandAnswer>, Error> {
        while self.text.is_some() {
            let canary = match self.remote.get().await {
                Err(Error::NotFound { .. }) => break,
                read => read?,
            };
            let answer = self.answer(&canary);
            if answer.is_some() || canary.requests.command != self.text {
                return Ok(answer);
            }
            let version = Some(canary.version.as_str());
            match self
                .remote
                .annotate(COMMAND_ANNOTATION, None, version)
                .await
            {
                Err(Error::Conflict) => {}
                removed => return removed.map(|_| None),
            }
        }
        Ok(None)
    }

    fn answer(&self, canary: &StoredCanary) -> Option<CommandAnswer> {
        canary.answer_to(self.text.as_ref()?).cloned()
    }
}
