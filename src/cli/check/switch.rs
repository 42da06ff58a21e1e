//! What changes for a Canary of Flagger's once Serin runs it.

use serde::Deserialize;

use super::review::Remark;
use crate::api::{CanarySpec, Webhook};
use crate::cli::manifests::Manifest;
use crate::controller::preview_takeover;
use crate::plan::{self, Hook, Plan, Settings, non_empty};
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
    (plan, spec): &(Plan, CanarySpec),
    settings: &Settings,
) -> Vec<Remark> {
    let preview = match Deserialize::deserialize(&canary.object) {
        Ok(object) => preview_takeover(client, settings, plan, &object).await,
        Err(error) => Err(error.into()),
    };
    let takeover = match preview {
        Ok(outlook) => Remark::note(
            "status",
            format!("Serin takes over from Flagger. {outlook}"),
        ),
        Err(why) => Remark::warning("status", format!("cannot tell what a takeover does: {why}")),
    };
    let hooks = spec.analysis.webhooks.iter().enumerate();
    let gates = hooks.filter_map(|(index, hook)| new_limit(index, hook, plan, settings));
    [takeover].into_iter().chain(gates).collect()
}

/// Under Flagger, every gate waits for ever.
fn new_limit(index: usize, hook: &Webhook, plan: &Plan, settings: &Settings) -> Option<Remark> {
    let kind = serde_json::from_value(serde_json::json!(hook.kind)).ok()?;
    let is_gate = |planned: &Hook| planned.gate.is_some();
    if !plan.hooks_of(kind).any(is_gate) || non_empty(&hook.deadline).is_some() {
        return None;
    }
    let field = format!("spec.analysis.webhooks[{index}]");
    let timeout = non_empty(&hook.timeout).and_then(|text| plan::parse_duration(text).ok());
    Some(
        match timeout.filter(|limit| !limit.is_zero() && !settings.gate_timeout_per_request) {
            Some(limit) => Remark::warning(
                &format!("{field}.timeout"),
                format!(
                    "{} will bound the whole wait at this {kind} gate, and not one request; add a \
                 deadline, or run with --gate-timeout-per-request",
                    human(limit)
                ),
            ),
            None => Remark::note(
                &field,
                format!(
                    "this {kind} gate will fail the rollout after {}; set deadline for another limit",
                    human(kind.default_limit(settings)?)
                ),
            ),
        },
    )
}
