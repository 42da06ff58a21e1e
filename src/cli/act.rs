//! The commands that act: write the annotation, and wait for the controller's answer.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use futures::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::connection::canary_name;
use super::output::{self, Output};
use super::settings::limit;
use super::{Connection, Exit, complain};
use crate::api::{Command, CommandAnswer, Verb};
use crate::remote::{Delivery, Error, Fate, Remote};
use crate::time::human;
use crate::view;
use crate::view::stored::StoredCanary;
use crate::workload::config::ConfigRef;

#[derive(Args)]
pub struct Act {
    /// The Canary
    #[arg(value_parser = canary_name)]
    name: String,
    /// Why you do this. It goes into an Event and the rollout's record, with your user name
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: Option<String>,
    /// How long the controller has to answer, before the command expires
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
pub struct Reconfigure {
    /// Renew this one in place of all that are stale, such as secret/shop-tls. May be repeated
    #[arg(long, value_name = "KIND/NAME", value_parser = config)]
    only: Vec<String>,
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
#[command(mut_arg("reason", |reason| reason.required(true)))]
pub struct Start {
    #[command(flatten)]
    act: Act,
}

pub fn reason(text: &str) -> Result<String, &'static str> {
    Command::kept_reason(text).ok_or("say why, in a few words")
}

fn config(text: &str) -> Result<String, &'static str> {
    ConfigRef::try_from(text.to_owned()).map(String::from)
}

impl Reconfigure {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let (remote, canary) = self.act.find(connection).await?;
        let command = Command {
            only: self.only,
            ..Command::next(Verb::Reconfigure, &canary.status)
        };
        self.act.send(&remote, canary, command).await
    }
}

impl Start {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        self.act.run(Verb::Start, connection).await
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
        let remote = connection.canary(&self.name).await?;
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
        let command = Command {
            reason: self.reason.clone(),
            ..command
        };
        let mut delivery = Delivery::new(remote, canary.uid, command, self.timeout).await;
        let mut has_warned = false;
        let updates = remote.follow().inspect(|update| {
            if let Err(error @ Error::Unreachable(_)) = update
                && !std::mem::replace(&mut has_warned, true)
            {
                complain(&format!("{error}; retrying"));
            }
        });
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let silence = format!("no controller answered in {}", human(self.timeout));
        let (exit, cause) = tokio::select! {
            answer = delivery.deliver(updates) => match answer {
                Ok(answer) => return self.report(&title, action, &answer),
                Err(error) => (Exit::Error, error.to_string()),
            },
            () = sleep(self.timeout) => (Exit::TimedOut, silence),
            _ = interrupt.recv() => (Exit::Error, "interrupted".into()),
            _ = terminate.recv() => (Exit::Error, "terminated".into()),
        };
        let fate = match delivery.give_up().await {
            Fate::Answered(answer) => return self.report(&title, action, &answer),
            Fate::Unanswered(fate) => fate,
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
