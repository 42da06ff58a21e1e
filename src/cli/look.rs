//! `serin status`, `list`, `history` and `stats`.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::Args;
use futures::StreamExt;
use serde_json::json;
use tokio::time::timeout;

use super::connection::canary_name;
use super::output::{self, Output};
use super::{Connection, Exit, complain};
use crate::object::Kind;
use crate::remote::{Error, Objects, Remote};
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;
use crate::view::{self, stats};

/// Of the countdowns on a terminal.
const TICK: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Status {
    /// The Canary
    #[arg(value_parser = canary_name)]
    name: String,
    /// Keep it up to date until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let remote = connection.canary(&self.name).await?;
        let canary = remote.get().await?;
        let invocation = connection.invocation();
        let render = |canary: &StoredCanary| {
            let screen = |style| view::status(canary, Timestamp::now(), &invocation, style);
            self.output.render(canary, screen)
        };
        if !self.watch {
            output::print(&render(&canary)?)
        } else if self.output.is_text() && output::is_screen() {
            redraw(&remote, canary, render).await
        } else {
            let gap = if self.output.is_text() { "\n" } else { "" };
            append(&remote, |canary| Ok(render(canary)? + gap)).await
        }
    }
}

async fn redraw(
    remote: &Remote,
    mut canary: StoredCanary,
    render: impl Fn(&StoredCanary) -> anyhow::Result<String>,
) -> anyhow::Result<Exit> {
    let mut updates = remote.follow();
    let (mut drawn, mut lost) = (String::new(), None::<(Timestamp, Error)>);
    loop {
        let warning = lost.as_ref().map(|(since, error)| {
            let age = Timestamp::now().since(*since);
            view::out_of_date(age, &error.to_string(), output::style())
        });
        let screen = warning.unwrap_or_default() + &render(&canary)?;
        if screen != drawn && !output::redraw(&screen, drawn.is_empty())? {
            return Ok(Exit::Success);
        }
        drawn = screen;
        match timeout(TICK, updates.next()).await.ok().flatten() {
            Some(Ok(newer)) => (canary, lost) = (newer, None),
            Some(Err(error @ Error::Unreachable(_))) => {
                let since = lost.map_or_else(Timestamp::now, |(since, _)| since);
                lost = Some((since, error));
            }
            Some(Err(error)) => return Err(error.into()),
            None => {}
        }
    }
}

/// For a file or a pipe: one more screen for each change.
async fn append(
    remote: &Remote,
    render: impl Fn(&StoredCanary) -> anyhow::Result<String>,
) -> anyhow::Result<Exit> {
    let mut updates = remote.follow();
    let (mut shown, mut is_lost) = (None, false);
    while let Some(update) = updates.next().await {
        let was_lost = std::mem::replace(&mut is_lost, update.is_err());
        match update {
            Ok(canary) if shown.as_ref() == Some(&canary.status) => {}
            Ok(canary) if output::write(&render(&canary)?)? => shown = Some(canary.status),
            Ok(_) => break,
            Err(Error::Unreachable(_)) if was_lost => {}
            Err(error @ Error::Unreachable(_)) => complain(&format!("{error}; retrying")),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Exit::Success)
}

/// Which Canaries of a cluster.
#[derive(Args)]
pub struct Scope {
    /// Those of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only those with these labels, such as team=payments
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub selector: Option<String>,
}

impl Scope {
    pub fn canaries(&self, client: &kube::Client) -> Objects {
        let namespace = (!self.all_namespaces).then(|| client.default_namespace());
        Objects::new(client.clone(), Kind::CANARY, namespace)
    }

    async fn read(&self, client: &kube::Client) -> Result<Vec<StoredCanary>, Error> {
        let labels = self.selector.as_deref();
        self.canaries(client).list_canaries(labels).await
    }
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

impl List {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let client = connection.client().await?;
        let (objects, mut canaries) = (
            self.scope.canaries(&client),
            self.scope.read(&client).await?,
        );
        let (now, namespace) = (Timestamp::now(), objects.namespace.as_deref());
        canaries.sort_by_cached_key(|canary| (view::Rank::of(canary, now), canary.title()));
        let table = |style| view::list(&canaries, namespace, now, style);
        self.output
            .show(&BTreeMap::from([("items", &canaries)]), table)
    }
}

#[derive(Args)]
pub struct History {
    /// The Canary
    #[arg(value_parser = canary_name)]
    name: String,
    #[command(flatten)]
    output: Output,
}

impl History {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let canary = connection.canary(&self.name).await?.get().await?;
        let status = &canary.status;
        let data = json!({ "history": status.history, "commands": status.commands });
        let text = |style| view::history(&canary, Timestamp::now(), style);
        self.output.show(&data, text)
    }
}

#[derive(Args)]
pub struct Stats {
    /// How many days to look back, today included
    #[arg(long, value_name = "N", default_value_t = stats::DEFAULT_DAYS, value_parser = clap::value_parser!(u16).range(1..=i64::from(stats::MAX_DAYS)))]
    days: u16,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

impl Stats {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let canaries = self.scope.read(&connection.client().await?).await?;
        let stats = stats::Stats::of(&canaries, self.days, Timestamp::now());
        self.output.show(&stats, |style| stats::text(&stats, style))
    }
}
