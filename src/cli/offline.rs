//! `serin plan` and `serin simulate`, which work on a file and need no cluster.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use serde::Deserialize;
use serde_json::json;

use super::manifests::{self, Manifest, schema};
use super::output::{Output, print};
use super::settings::PlanFlags;
use super::{Connection, Exit};
use crate::object::Kind;
use crate::plan::{self, Settings};
use crate::sim::scenario::{self, Scenario};
use crate::text::excerpt;
use crate::view::{self, Forecast};
use crate::workload::Strategy;

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

#[derive(Args)]
pub struct Simulate {
    /// What happens to the new revision
    #[arg(long, value_enum, default_value_t)]
    scenario: Scenario,
    /// The metric that breaches or the gate that stays closed [default: the first metric, the last gate]
    #[arg(long, value_name = "NAME")]
    on: Option<String>,
    #[command(flatten)]
    source: Source,
}

#[derive(Args)]
struct Source {
    /// Manifests with one or more Canaries, or - for standard input
    file: PathBuf,
    /// Only the Canary of this name
    #[arg(long, value_name = "NAME")]
    canary: Option<String>,
    #[command(flatten)]
    flags: PlanFlags,
}

impl Plan {
    pub fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let mut forecasts = Vec::new();
        self.source.for_each(connection, |mut plan, strategy| {
            if std::mem::take(&mut plan.suspend) {
                let warning = "spec.suspend: nothing happens until it is unset";
                plan.warnings.push(warning.into());
            }
            let played = scenario::play(&plan, strategy, Scenario::Healthy, None);
            let status = played.map_err(anyhow::Error::msg)?.status;
            let rollout = status.history.first().context("no rollout would start")?;
            forecasts.push(Forecast::new(&plan, rollout.end.since(rollout.start)));
            Ok(())
        })?;
        let text = |style| view::plans(&forecasts, style);
        self.output.show(&json!({ "items": forecasts }), text)
    }
}

impl Simulate {
    pub fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let mut gap = "";
        self.source.for_each(connection, |plan, strategy| {
            let timeline = scenario::play(&plan, strategy, self.scenario, self.on.as_deref());
            let timeline = timeline.map_err(anyhow::Error::msg)?;
            print(&format!("{}{timeline}", std::mem::replace(&mut gap, "\n"))).map(drop)
        })?;
        Ok(Exit::Success)
    }
}

impl Source {
    /// Calls `work` with each chosen Canary's plan, and its target's strategy.
    fn for_each(
        &self,
        connection: &Connection,
        mut work: impl FnMut(plan::Plan, Strategy) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut in_file = || {
            let namespace = connection.chosen_namespace().unwrap_or("default");
            let manifests = manifests::read(&self.file, namespace)?;
            for canary in self.chosen(&manifests)? {
                self.planned(canary, &manifests)
                    .and_then(|(plan, strategy)| work(plan, strategy))
                    .with_context(|| format!("Canary {}", canary.name))?;
            }
            anyhow::Ok(())
        };
        in_file().with_context(|| manifests::shown(&self.file))
    }

    fn chosen<'a>(&self, manifests: &'a [Manifest]) -> anyhow::Result<Vec<&'a Manifest>> {
        let is_chosen = |found: &&Manifest| {
            found.is(Kind::CANARY) && self.canary.as_ref().is_none_or(|name| *name == found.name)
        };
        let canaries: Vec<_> = manifests.iter().filter(is_chosen).collect();
        if canaries.is_empty() {
            let named = self.canary.as_ref().map(|name| format!(" named {name:?}"));
            let mut all = manifests.iter();
            let lookalike = all.find(|found| found.spec().get("analysis").is_some());
            let nearest = lookalike.map(|found| format!("; the nearest is {}", found.describe()));
            let (named, nearest) = (named.unwrap_or_default(), nearest.unwrap_or_default());
            bail!(
                "it has no Canary{named} with apiVersion {}{nearest}",
                Kind::CANARY.api_version()
            );
        }
        Ok(canaries)
    }

    fn planned(
        &self,
        canary: &Manifest,
        manifests: &[Manifest],
    ) -> anyhow::Result<(plan::Plan, Strategy)> {
        let unknown = schema::unknown_fields(canary);
        let unknown: Vec<_> = unknown.iter().map(ToString::to_string).collect();
        let settings = Settings::from(self.flags.clone());
        let planned = plan::decode_spec(canary.spec())
            .and_then(|spec| plan::Plan::new(&canary.namespace, &canary.name, &spec, &settings));
        // A misspelt field is the likelier cause of a refusal.
        let mut plan = planned
            .map_err(|error| anyhow!([&unknown[..], &[error.to_string()]].concat().join(". ")))?;
        plan.warnings.extend(unknown);
        let find = |kind, namespace: &str, name: &str| {
            let mut all = manifests.iter();
            all.find(|found| found.is(kind) && found.name == name && found.namespace == namespace)
        };
        for metric in &plan.metrics {
            let template = metric
                .template()
                .and_then(|(namespace, name)| find(Kind::METRIC_TEMPLATE, namespace, name));
            template.map_or(Ok(()), |template| metric.check_template(template.spec()))?;
        }
        let target = find(plan.target_kind.into(), &plan.namespace, &plan.target);
        let field = Strategy::field(plan.target_kind);
        let strategy = target.map(|target| Option::deserialize(&target.spec()[field]));
        let strategy = strategy.transpose().map_err(|error| {
            let error = excerpt(&error.to_string(), 300);
            anyhow!("spec.{field} of its target: {error}")
        })?;
        Ok((plan, strategy.flatten().unwrap_or_default()))
    }
}
