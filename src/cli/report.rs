//! `serin report`.

use anyhow::Context as _;
use clap::Args;

use super::connection::canary_name;
use super::output::Output;
use super::{Connection, Exit, complain};
use crate::view::stored::StoredCanary;
use crate::view::{self, records};

#[derive(Args)]
pub struct Report {
    /// The Canary
    #[arg(value_parser = canary_name)]
    name: String,
    /// The rollout's number in `serin history` [default: the newest]
    number: Option<u32>,
    #[command(flatten)]
    output: Output,
}

impl Report {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let remote = connection.canary(&self.name).await?;
        let canary = remote.get().await?;
        let stored = remote.records(&canary).await.unwrap_or_else(|error| {
            complain(&format!("cannot read the stored records: {error}"));
            Vec::new()
        });
        let record = records::find(&canary, &stored, self.number);
        let record = record.with_context(|| self.why_none(&canary))?;
        self.output
            .show(&record, |_| view::report(&canary, &record))
    }

    fn why_none(&self, canary: &StoredCanary) -> String {
        let kept = Vec::from_iter(records::numbers(canary).map(|number| number.to_string()));
        let title = canary.title();
        match self.number.filter(|_| !kept.is_empty()) {
            Some(number) => format!(
                "{title} has no record of rollout {number}; choose one of {}",
                kept.join(", ")
            ),
            None => format!("{title} has had no rollout yet"),
        }
    }
}
