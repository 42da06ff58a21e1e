//! `serin check`: gathers manifests and what they refer to. The files beside this one judge them.

pub(super) mod adoption;
pub(super) mod files;
mod lookup;
mod policies;
mod queries;
mod reads;
mod references;
mod report;
mod review;
mod route;
mod switch;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use serde_json::json;

pub(super) use self::lookup::Lookup;
pub(super) use self::policies::Policies;
pub(super) use self::queries::Queries;
use self::references::{Key, Reference};
pub(super) use self::report::{Origin, Report};
pub(super) use self::review::Remark;
use self::review::Review;
use super::installed::{Installed, TypedFlags};
use super::look::Scope;
use super::manifests::Manifest;
use super::output::Output;
use super::progress::Progress;
use super::{Connection, Exit};
use crate::object::Kind;
use crate::plan::{SpecError, Template};
use crate::validate::Planned;

#[derive(Args)]
pub struct Check {
    /// Files, folders, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "cluster")]
    #[arg(conflicts_with_all = ["all_namespaces", "selector"])]
    paths: Vec<PathBuf>,
    /// Look up what the Canaries refer to in the cluster. Without PATH, check the cluster's Canaries
    #[arg(long)]
    cluster: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: TypedFlags,
}

impl Check {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let client = if self.cluster {
            Some(connection.client().await?)
        } else {
            None
        };
        let namespace = client
            .as_ref()
            .map(kube::Client::default_namespace)
            .or(connection.chosen_namespace())
            .unwrap_or("default");
        let mut report = Report::default();
        let mut given = files::read(&self.paths, namespace, &mut report)?;
        if let Some(client) = client.as_ref().filter(|_| self.paths.is_empty()) {
            let labels = self.scope.selector.as_deref();
            let live = self.scope.canaries(client).list(labels).await?.into_iter();
            given.extend(live.map(|one| (Origin::Cluster, Manifest::new(json!(one), namespace))));
        }
        let installed = Installed::find(&self.flags, client.as_ref()).await?;
        judge(&given, &installed, client, &mut report).await?;
        // An empty pipe is more often a renderer that failed than a release without a Canary.
        ensure!(
            !report.is_empty() || self.paths.is_empty(),
            "found no Canary, template or policy to check"
        );
        self.output.show(&report, |style| report.text(style))?;
        Ok(if report.passes(self.strict) {
            Exit::Success
        } else {
            Exit::Error
        })
    }
}

async fn judge(
    given: &[(Origin, Manifest)],
    installed: &Installed,
    client: Option<kube::Client>,
    report: &mut Report,
) -> anyhow::Result<()> {
    let ours = given.iter().filter(|(_, one)| one.is_meant_for_serin());
    let (canaries, others): (Vec<_>, Vec<_>) = ours.partition(|(_, one)| one.is(Kind::CANARY));
    let mut lookup = Lookup::new(given.iter().map(|(_, manifest)| manifest), client);
    let used = judge_canaries(&canaries, installed, &mut lookup, report).await?;
    for (origin, other) in others {
        let mut kinds = [Kind::METRIC_TEMPLATE, Kind::ROLLOUT_TEMPLATE]
            .into_iter()
            .filter(|kind| other.is(*kind));
        let is_used = kinds
            .any(|kind| used.contains(&Reference::key_of(kind, &other.namespace, &other.name)));
        report.add(origin, other, review::other(other, is_used));
    }
    Ok(())
}

/// Gives all that they refer to.
async fn judge_canaries(
    canaries: &[&(Origin, Manifest)],
    installed: &Installed,
    lookup: &mut Lookup<'_>,
    report: &mut Report,
) -> anyhow::Result<HashSet<Key>> {
    let mut used = HashSet::new();
    let mut all_policies = Policies::default();
    let mut queries = lookup
        .client
        .is_some()
        .then(|| Queries::new(installed.namespace.clone()))
        .transpose()?;
    let mut progress = Progress::new("Canaries", canaries.len());
    for (origin, canary) in canaries {
        progress.advance();
        let settings = &installed.settings(&canary.namespace, &canary.metadata("labels"));
        let Review {
            mut remarks,
            references,
            planned,
        } = review::canary(lookup.plan(canary, settings).await?);
        let named = Template::named_by(&canary.namespace, canary.spec(), settings)
            .ok()
            .flatten();
        used.extend(
            named.map(|(namespace, name)| {
                Reference::key_of(Kind::ROLLOUT_TEMPLATE, &namespace, &name)
            }),
        );
        let is_switching = *origin == Origin::Cluster && switch::is_flaggers(canary);
        for reference in references {
            let found = lookup.find(&reference.key).await?;
            remarks.extend(reference.judge(&found, settings));
            if is_switching && let Some((field, address)) = reference.metrics_address(&found) {
                remarks.extend(switch::short_address(field, address));
            }
            if let Some(secret) = reference.credentials(&found) {
                remarks.extend(secret.judge(&lookup.find(&secret.key).await?, settings));
            }
            used.insert(reference.key);
        }
        if let Some(planned @ Planned { plan, .. }) = &planned {
            let is_live = *origin == Origin::Cluster;
            remarks.extend(route::remarks(lookup, canary, plan, is_live).await?);
            remarks.extend(adoption::remarks(lookup, canary, plan, settings, is_live).await?);
            remarks.extend(policies::remarks(
                &all_policies.selecting(lookup, canary).await?,
                plan,
            ));
            if let Some(queries) = &mut queries {
                remarks.extend(queries.remarks(lookup, plan, settings).await?);
                let reads_logs =
                    installed.reads_logs(&canary.namespace, &canary.metadata("labels"));
                remarks.extend(queries.of_signals(lookup, plan, reads_logs).await);
            }
            for remark in &mut remarks {
                let SpecError { field, problem } =
                    planned.locate(SpecError::new(&remark.field, &remark.problem));
                (remark.field, remark.problem) = (field, problem);
            }
            remarks.splice(
                ..0,
                planned
                    .warnings
                    .iter()
                    .map(|it| Remark::warning(&it.field, &it.problem)),
            );
        }
        remarks.splice(..0, review::shape(canary));
        if *origin == Origin::Cluster && !remarks.iter().any(Remark::is_error) {
            remarks.extend(review::controllers_refusal(canary));
            remarks.extend(switch::way_back(canary));
        }
        if let Some((client, Planned { plan, .. })) = lookup.client.as_ref().zip(planned)
            && is_switching
        {
            let changes = switch::remarks(client, canary, &plan, settings).await;
            remarks
                .retain(|old| old.is_error() || changes.iter().all(|new| new.field != old.field));
            remarks.extend(changes);
            remarks.extend(switch::short_metrics_server(&plan));
        }
        report.add(origin, canary, remarks);
    }
    Ok(used)
}
