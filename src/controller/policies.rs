//! The work on policies that is no single Canary's: their status, and waking whoever is next in line.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::json;
use tokio::time::sleep;
use tracing::warn;

use super::Shared;
use super::cache::policies::Findings;
use super::client::{MANAGER, Result};
use crate::api::PolicyStatus;
use crate::object::Kind;

/// The Canaries get this long to say what they make of an edit.
const SETTLING: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_secs(10);

pub async fn run(shared: Arc<Shared>) {
    let (tickets, policies) = (&shared.watches.tickets, &shared.watches.policies);
    let move_lines = async {
        loop {
            tickets.news.notified().await;
            tickets.refresh(shared.clock.now(), &shared.kube.cache);
        }
    };
    let keep_statuses = async {
        for kind in Kind::POLICIES {
            // If this fails, the first Canary asks again.
            let _ = shared.watches.offers(kind).await;
        }
        let mut written = HashMap::new();
        loop {
            policies.news.notified().await;
            sleep(SETTLING).await;
            match shared
                .leadership
                .while_leading(write_statuses(&shared, &mut written))
                .await
            {
                Some(Ok(())) => {}
                Some(Err(error)) => {
                    warn!(%error, "a policy's status was not written; retrying");
                    sleep(RETRY_PAUSE).await;
                    policies.news.notify_one();
                }
                None => written.clear(),
            }
        }
    };
    tokio::join!(move_lines, keep_statuses);
}

/// Each shard applies the problems that it knows under a name of its own, so none removes another's.
/// `written` is by uid.
async fn write_statuses(shared: &Shared, written: &mut HashMap<String, PolicyStatus>) -> Result {
    let manager = shared
        .watches
        .scope
        .shard()
        .map_or(MANAGER.into(), |shard| format!("{MANAGER}-{shard}"));
    let params = PatchParams::apply(&manager).force();
    let findings = shared.watches.policies.findings();
    written.retain(|uid, _| findings.iter().any(|it| it.uid == *uid));
    let mut outcome = Ok(());
    for Findings {
        key,
        uid,
        own,
        shown,
    } in findings
    {
        let is_all_well = own == shown && own.problems.is_empty();
        if is_all_well || written.get(&uid) == Some(&own) {
            continue;
        }
        let patch = Patch::Apply(
            json!({ "apiVersion": key.kind.api_version(), "kind": key.kind.kind, "status": own }),
        );
        let api = shared
            .kube
            .api::<DynamicObject>(key.kind, Some(&key.namespace));
        match shared
            .kube
            .send(
                "update the status of",
                &key,
                api.patch_status(&key.name, &params, &patch),
            )
            .await
        {
            Err(error) if !error.is_not_found() => outcome = Err(error),
            _ => drop(written.insert(uid, own)),
        }
    }
    outcome
}
