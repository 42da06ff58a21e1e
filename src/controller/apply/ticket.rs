//! Writes a Canary's ticket to its Lease.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, DeleteParams, Preconditions};
use tokio::time::{sleep, timeout};

use crate::controller::cache::tickets::lease_key;
use crate::controller::client::{Result, post_params};
use crate::controller::observe::Reader;
use crate::policy::Ticket;
use crate::workload::Owner;

/// Until the watch has brought a write, the next decision would ask for it again.
const WATCH_LIMIT: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Each write is on condition of the version last seen, so a late one cannot undo a later one.
pub async fn post(reader: &Reader, owner: &Owner, ticket: Option<&Ticket>) -> Result {
    let (kube, tickets) = (&reader.shared.kube, &reader.shared.watches.tickets);
    let key = lease_key(reader.namespace(), &owner.name);
    let api = Api::<Lease>::namespaced(kube.client().clone(), &key.namespace);
    let params = post_params();
    let lease = ticket.map(|ticket| tickets.lease(&key, owner, ticket));
    let version = lease.as_ref().map_or_else(
        || tickets.version(&key),
        |lease| lease.metadata.resource_version.clone(),
    );
    match (&lease, version.clone()) {
        (None, None) => return Ok(()),
        (Some(lease), None) => drop(
            kube.send("create", &key, api.create(&params, lease))
                .await?,
        ),
        (Some(lease), Some(_)) => drop(
            kube.send("update", &key, api.replace(&key.name, &params, lease))
                .await?,
        ),
        (None, resource_version) => {
            let params = DeleteParams::background().preconditions(Preconditions {
                resource_version,
                uid: None,
            });
            kube.send("delete", &key, api.delete(&key.name, &params))
                .await?;
        }
    }
    let seen = async {
        while tickets.version(&key) == version {
            sleep(POLL_INTERVAL).await;
        }
    };
    let _ = timeout(WATCH_LIMIT, seen).await;
    Ok(())
}
