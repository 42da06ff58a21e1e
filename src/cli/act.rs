//! The commands that act: write the annotation, and wait for the controller's answer.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Args;
use futures::StreamExt;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::cluster::{Error, Remote};
use super::connection::canary_name;
use super::output::{self, Output};
use super::settings::limit;
use super::{Connection, Exit, complain};
use crate::api::{COMMAND_ANNOTATION, Command, CommandAnswer, Verb};
use crate::text::excerpt;
use crate::time::human;
use crate::view;
use crate::view::stored::StoredCanary;

const WITHDRAWAL_LIMIT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Act {
    /// The Canary
    #[arg(value_parser = canary_name)]
    name: String,
    /// How long the controller has to answer, before the command is withdrawn
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = limit)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Extend {
    /// How much later, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = limit)]
    by: Duration,
    #[command(flatten)]
    act: Act,
}

#[derive(Args)]
pub struct Force {
    /// Accept the downtime without being asked
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    act: Act,
}

#[derive(Args)]
pub struct Start {
    /// Why it cannot wait. This goes into an Event and into `serin history`
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
    #[command(flatten)]
    act: Act,
}

pub fn reason(text: &str) -> Result<String, &'static str> {
    Some(excerpt(text, 200))
        .filter(|text| !text.is_empty())
        .ok_or("say why, in a few words")
}

impl Start {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let (remote, canary) = self.act.find(connection).await?;
        let command = Command {
            reason: Some(self.reason),
            ..Command::next(Verb::Start, &canary.status)
        };
        self.act.send(&remote, canary, command).await
    }
}

impl Extend {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let (remote, canary) = self.act.find(connection).await?;
        let command = Command {
            by: Some(human(self.by)),
            ..Command::next(Verb::Extend, &canary.status)
        };
        self.act.send(&remote, canary, command).await
    }
}

impl Force {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let (remote, canary) = self.act.find(connection).await?;
        // Made first, so that a yes is for the revision that was shown.
        let command = Command::next(Verb::Force, &canary.status);
        if !self.yes {
            output::tell(&view::downtime(&canary, view::Style::PLAIN));
            let mut reply = String::new();
            if io::stdin().lock().take(100).read_line(&mut reply)? == 0 {
                output::tell("\n");
            }
            let agrees = matches!(reply.trim().to_lowercase().as_str(), "y" | "yes");
            ensure!(agrees, "nothing was done; answer yes, or pass --yes");
        }
        self.act.send(&remote, canary, command).await
    }
}

impl Act {
    pub async fn run(self, action: Verb, connection: &Connection) -> anyhow::Result<Exit> {
        let (remote, canary) = self.find(connection).await?;
        let command = Command::next(action, &canary.status);
        self.send(&remote, canary, command).await
    }

    async fn find(&self, connection: &Connection) -> anyhow::Result<(Remote, StoredCanary)> {
        let remote = Remote::connect(connection, &self.name).await?;
        let canary = remote.get().await?;
        canary.require_managed()?;
        Ok((remote, canary))
    }

    async fn send(
        &self,
        remote: &Remote,
        canary: StoredCanary,
        command: Command,
    ) -> anyhow::Result<Exit> {
        let (action, title) = (command.action, canary.title());
        let mut delivery = Delivery {
            remote,
            uid: canary.uid,
            command,
            text: None,
        };
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let silence = format!("no controller answered in {}", human(self.timeout));
        let (exit, cause) = tokio::select! {
            answer = delivery.deliver() => match answer {
                Ok(answer) => return self.report(&title, action, &answer),
                Err(error) => (Exit::Error, error.to_string()),
            },
            () = sleep(self.timeout) => (Exit::TimedOut, silence),
            _ = interrupt.recv() => (Exit::Error, "interrupted".into()),
            _ = terminate.recv() => (Exit::Error, "terminated".into()),
        };
        let fate = match timeout(WITHDRAWAL_LIMIT, delivery.withdraw()).await {
            Ok(Ok(Some(answer))) => return self.report(&title, action, &answer),
            Ok(Ok(None)) => format!("`{action}` did not act, and will not"),
            _ => format!("`{action}` could not be withdrawn and may yet act; see `serin history`"),
        };
        complain(&format!("{title}: {cause}; {fate}"));
        Ok(exit)
    }

    fn report(&self, title: &str, action: Verb, answer: &CommandAnswer) -> anyhow::Result<Exit> {
        if answer.accepted || !self.output.is_text() {
            let text = |style| view::accepted(title, answer, style);
            self.output.show(answer, text)?;
        }
        if answer.accepted {
            return Ok(Exit::Success);
        }
        let why = &answer.message;
        complain(&format!("{title}: `{action}` was refused: {why}"));
        Ok(Exit::Refused)
    }
}

/// One command on its way. Its revision, attempt and gate stay those that were first read.
struct Delivery<'a> {
    remote: &'a Remote,
    uid: String,
    command: Command,
    /// What was last written, or may have been.
    text: Option<String>,
}

impl Delivery<'_> {
    async fn deliver(&mut self) -> anyhow::Result<CommandAnswer> {
        let mut updates = self.remote.follow();
        let mut outage = None;
        while let Some(update) = updates.next().await {
            let canary = match update {
                Err(error @ Error::Unreachable(_)) if outage.replace(error.clone()).is_none() => {
                    complain(&format!("{error}; retrying"));
                    continue;
                }
                Err(Error::Unreachable(_)) => continue,
                update => update?,
            };
            ensure!(canary.uid == self.uid, "the Canary was replaced");
            if let Some(answer) = self.answer(&canary) {
                return Ok(answer);
            }
            // An unanswered command, this one or another's, is never overwritten.
            let standing = canary.requests.command.as_deref();
            if standing.is_none_or(|text| answer_to(text, &canary).is_some()) {
                self.write(&canary).await?;
            }
        }
        bail!("the watch ended")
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
        answer_to(self.text.as_ref()?, canary).cloned()
    }
}

fn answer_to<'a>(text: &str, canary: &'a StoredCanary) -> Option<&'a CommandAnswer> {
    let id = Command::id(text);
    canary.status.commands.iter().find(|answer| answer.id == id)
}
