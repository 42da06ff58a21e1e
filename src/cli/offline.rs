//! `serin plan` and `serin simulate`, which work on a file. Only `plan --cluster` needs a cluster.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use serde::Deserialize;
use serde_json::json;

use super::check::files;
use super::check::{Lookup, Policies};
use super::installed::{Installed, TypedFlags};
use super::load::{self, LoadFlags};
use super::manifests::{self, Manifest, schema};
use super::output::{Output, print};
use super::preview::{self, Preview};
use super::{Connection, Exit};
use crate::object::Kind;
use crate::plan::SpecError;

use crate::sim::scenario::{self, Scenario, Setting};
use crate::text::excerpt;
use crate::time::Timestamp;
use crate::validate::Planned;
use crate::view::{self, Forecast};
use crate::workload::Strategy;

#[derive(Args)]
pub struct Plan {
    /// Also show what adoption would create and change in the cluster, as a diff. Nothing is written
    #[arg(long)]
    cluster: bool,
    /// Also show what each step could detect at this many requests a second
    #[arg(long, value_name = "N", value_parser = load::rate)]
    rps: Option<f64>,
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
    #[command(flatten)]
    traffic: LoadFlags,
}

#[derive(Args)]
struct Source {
    /// Files or folders with Canaries and their templates, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Only the Canary of this name
    #[arg(long, value_name = "NAME")]
    canary: Option<String>,
    #[command(flatten)]
    flags: TypedFlags,
}

impl Plan {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let client = if self.cluster {
            Some(connection.client().await?)
        } else {
            None
        };
        let (manifests, installed) = self.source.read(connection, client.as_ref()).await?;
        let (mut forecasts, mut planned) = (Vec::new(), Vec::new());
        let mut lookup = Lookup::new(manifests.iter(), client.clone());
        self.source
            .for_each(
                &manifests,
                (&installed, &mut lookup),
                |canary,
                 Planned {
                     mut plan, merged, ..
                 },
                 strategy| {
                    if std::mem::take(&mut plan.suspend) {
                        let warning = "spec.suspend: nothing happens until it is unset";
                        plan.warnings.push(warning.into());
                    }
                    let unwatched = crate::plan::Plan {
                        watch: None,
                        ..plan.clone()
                    };
                    let played = scenario::play(&unwatched, strategy, Scenario::Healthy, None);
                    let status = played.map_err(anyhow::Error::msg)?.status;
                    let rollout = status.history.first().context("no rollout would start")?;
                    forecasts.push(
                        Forecast::new(&plan, rollout.end.since(rollout.start), self.rps)
                            .merged(merged.as_ref()),
                    );
                    planned.push((canary, plan));
                    Ok(())
                },
            )
            .await?;
        let mut policies = Policies::default();
        let mut held = Vec::new();
        for (forecast, (canary, _)) in forecasts.into_iter().zip(&planned) {
            held.push(forecast.under(
                &policies.selecting(&mut lookup, canary).await?,
                Timestamp::now(),
            ));
        }
        let forecasts = held;
        let (mut data, mut previews) = (json!({ "items": forecasts }), Vec::new());
        if self.cluster {
            // The app as it runs now is what gets adopted.
            let mut lookup = Lookup::new([].into_iter(), client);
            for (canary, plan) in &planned {
                let settings = installed.settings(&canary.namespace, &canary.metadata("labels"));
                let preview = preview::of(&mut lookup, canary, plan, &settings).await;
                previews.push(preview.with_context(|| format!("Canary {}", canary.name))?);
            }
            data["adoption"] = json!(previews);
        }
        let text = |style| {
            let previews: String = previews.iter().map(|it: &Preview| it.text(style)).collect();
            view::plans(&forecasts, style) + &previews
        };
        self.output.show(&data, text)
    }
}

impl Simulate {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let (manifests, installed) = self.source.read(connection, None).await?;
        let (mut lookup, mut all) = (Lookup::new(manifests.iter(), None), Policies::default());
        let mut policies = HashMap::new();
        for canary in manifests.iter().filter(|it| it.is(Kind::CANARY)) {
            policies.insert(
                (&canary.namespace, &canary.name),
                all.selecting(&mut lookup, canary).await?,
            );
        }
        let mut gap = "";
        self.source
            .for_each(
                &manifests,
                (&installed, &mut lookup),
                |canary, Planned { plan, .. }, strategy| {
                    let policies = policies
                        .remove(&(&canary.namespace, &canary.name))
                        .unwrap_or_default();
                    // Only a policy makes the date matter.
                    let now = if policies.is_empty() {
                        Timestamp::default()
                    } else {
                        Timestamp::now()
                    };
                    let setting = Setting {
                        load: self.traffic.load(),
                        policies,
                        now,
                    };
                    let timeline = scenario::play_in(
                        setting,
                        &plan,
                        strategy,
                        self.scenario,
                        self.on.as_deref(),
                    );
                    let timeline = timeline.map_err(anyhow::Error::msg)?;
                    print(&format!("{}{timeline}", std::mem::replace(&mut gap, "\n"))).map(drop)
                },
            )
            .await?;
        Ok(Exit::Success)
    }
}

impl Source {
    async fn read(
        &self,
        connection: &Connection,
        client: Option<&kube::Client>,
    ) -> anyhow::Result<(Vec<Manifest>, Installed)> {
        let namespace = client
            .map(kube::Client::default_namespace)
            .or(connection.chosen_namespace());
        let mut manifests = Vec::new();
        for file in files::under(&self.paths)? {
            let found = manifests::read(&file, namespace.unwrap_or("default"));
            manifests.extend(found.with_context(|| manifests::shown(&file))?);
        }
        Ok((manifests, Installed::find(&self.flags, client).await?))
    }

    /// Calls `work` with each chosen Canary, its plan, and its target's strategy.
    async fn for_each<'a>(
        &self,
        manifests: &'a [Manifest],
        (installed, lookup): (&Installed, &mut Lookup<'_>),
        mut work: impl FnMut(&'a Manifest, Planned, Strategy) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let in_files = async {
            for canary in self.chosen(manifests)? {
                let settings = installed.settings(&canary.namespace, &canary.metadata("labels"));
                Self::planned(canary, manifests, lookup.plan(canary, &settings).await?)
                    .and_then(|(planned, strategy)| work(canary, planned, strategy))
                    .with_context(|| format!("Canary {}", canary.name))?;
            }
            anyhow::Ok(())
        };
        in_files.await.with_context(|| {
            Vec::from_iter(self.paths.iter().map(|path| manifests::shown(path))).join(", ")
        })
    }

    fn chosen<'a>(&self, manifests: &'a [Manifest]) -> anyhow::Result<Vec<&'a Manifest>> {
        let is_chosen = |found: &&Manifest| {
            found.is(Kind::CANARY) && self.canary.as_ref().is_none_or(|name| *name == found.name)
        };
        let canaries: Vec<_> = manifests.iter().filter(is_chosen).collect();
        if canaries.is_empty() {
            let named = self.canary.as_ref().map(|name| format!(" named {name:?}"));
            let mut all = manifests.iter();
            let lookalike = all.find(|found| {
                found.spec().get("analysis").is_some() && !found.is(Kind::ROLLOUT_TEMPLATE)
            });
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
        canary: &Manifest,
        manifests: &[Manifest],
        planned: Result<Planned, SpecError>,
    ) -> anyhow::Result<(Planned, Strategy)> {
        let unknown = schema::unknown_fields(canary);
        let unknown: Vec<_> = unknown.iter().map(ToString::to_string).collect();

        // A misspelt field is the likelier cause of a refusal.
        let mut planned = planned
            .map_err(|error| anyhow!([&unknown[..], &[error.to_string()]].concat().join(". ")))?;
        planned.plan.warnings.extend(unknown);
        let plan = &planned.plan;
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
        Ok((planned, strategy.flatten().unwrap_or_default()))
    }
}
