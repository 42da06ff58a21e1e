//! What changes for a Canary of Flagger's once Serin runs it.

use serde::Deserialize;

use super::review::Remark;
use crate::cli::manifests::Manifest;
use crate::controller::preview_takeover;
use crate::plan::{Hook, LimitSource, Plan, Settings};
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
        Ok(outlook) => Remark::note(
            "status",
            format!("Serin takes over from Flagger. {outlook}"),
        ),
        Err(why) => Remark::warning("status", format!("cannot tell what a takeover does: {why}")),
    };
    let gates = plan.hooks.iter().filter_map(new_limit);
    [takeover].into_iter().chain(gates).collect()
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
