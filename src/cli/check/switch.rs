//! What changes for a Canary of Flagger's once Serin runs it, and on the way back.

use serde::Deserialize;
use url::Url;

use super::review::Remark;
use crate::api::{CanaryStatus, Reason};
use crate::cli::manifests::Manifest;
use crate::controller::preview_takeover;
use crate::plan::{Hook, LimitSource, MetricSource, Plan, Settings};
use crate::time::human;

/// Flagger has given it a phase, and Serin has stored no state.
pub fn is_flaggers(canary: &Manifest) -> bool {
    let status = &canary.object["status"];
    status["state"].is_null()
        && status["observedGeneration"].is_null()
        && status["phase"].is_string()
}

pub async fn remarks(
    client: &kube::Client,
    canary: &Manifest,
    plan: &Plan,
    settings: &Settings,
) -> Vec<Remark> {
    let preview = match Deserialize::deserialize(&canary.object) {
        Ok(object) => preview_takeover(client, settings, plan, &object).await,
        Err(error) => Err(error.into()),
    };
    let takeover = match preview {
        Ok(consequence) => Remark::note(
            "status",
            format!("Serin takes over from Flagger. {consequence}"),
        ),
        Err(why) => Remark::warning("status", format!("cannot tell what a takeover does: {why}")),
    };
    let gates = plan.hooks.iter().filter_map(new_limit);
    [takeover]
        .into_iter()
        .chain(gates)
        .chain(awaited_by_helm(canary))
        .collect()
}

/// Helm 4 and Flux wait for the `Reconciling` condition, which a Canary of Flagger's does not have.
fn awaited_by_helm(canary: &Manifest) -> Option<Remark> {
    canary.object["metadata"]["annotations"].get("meta.helm.sh/release-name")?;
    let problem = "shows that Helm installs it, and Helm 4 and Flux may then wait for the whole rollout and revert \
        it at their timeout; raise the timeout, or use --wait=legacy or Flux's waitStrategy legacy";
    Some(Remark::warning("metadata.annotations", problem))
}

/// A Service's bare name resolves only in the controller's own namespace.
pub fn short_address(field: &str, address: &str) -> Option<Remark> {
    let url = Url::parse(address).ok()?;
    let host = url.domain().filter(|host| !host.contains('.'))?;
    let problem = format!(
        "the metrics server {host} is found only from its own namespace; unless Serin runs there, \
         write it as {host}.NAMESPACE before you stop Flagger"
    );
    Some(Remark::warning(field, problem))
}

/// The same for the server of built-in metrics and inline queries.
pub fn short_metrics_server(plan: &Plan) -> Option<Remark> {
    plan.metrics.iter().find_map(|metric| match &metric.source {
        MetricSource::Query { server, .. } => short_address("spec.metricsServer", server.as_str()),
        MetricSource::Template { .. } => None,
    })
}

/// Flagger knows nothing of Serin's verdicts, and rolls out whatever the target holds.
pub fn way_back(canary: &Manifest) -> Option<Remark> {
    let status = CanaryStatus::deserialize(&canary.object["status"]).ok()?;
    let (held, promoted) = status.applied_revision().zip(status.promoted_revision())?;
    let is_rejected = status.state.is_some() && status.rollout.is_none() && held != promoted;
    (is_rejected && status.reason != Some(Reason::FailedInFlagger)).then(|| {
        let news = format!(
            "the target holds revision {held}, which is not the promoted one; before you go back to \
             Flagger, revert the target, or Flagger will roll that revision out and may promote it"
        );
        Remark::note("status", news)
    })
}

/// Under Flagger, every gate waits for ever.
fn new_limit(hook: &Hook) -> Option<Remark> {
    let gate = hook.gate?;
    let (kind, field, limit) = (hook.kind, gate.field(), human(gate.limit));
    match gate.limit_from {
        LimitSource::Deadline => None,
        LimitSource::Timeout => {
            let problem = format!(
                "{limit} will bound the whole wait at this {kind} gate, and not one request; add a \
                 deadline, or run with --gate-timeout-per-request"
            );
            Some(Remark::warning(&format!("{field}.timeout"), problem))
        }
        LimitSource::Default => {
            let change = format!(
                "this {kind} gate will fail the rollout after {limit}; set deadline for another limit"
            );
            Some(Remark::note(&field, change))
        }
    }
}
