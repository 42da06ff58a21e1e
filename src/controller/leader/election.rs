//! Leader election on a Lease. Each process times it on its own monotonic clock, so no two clocks
//! are compared.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, PostParams};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

use super::{Leadership, Tenure};
use crate::controller::cache::watch::Watches;
use crate::controller::client::{Result, bounded};
use crate::controller::scope::Scope;
use crate::digest;

/// How long a standby sees the Lease unchanged before it takes it.
const LEASE_SECONDS: i32 = 12;
/// How long a leader acts on one renewal. The rest is for its last requests to land.
const TENURE: Duration = Duration::from_secs(8);
const RENEWAL_PAUSE: Duration = Duration::from_secs(2);
const POLL_PAUSE: Duration = Duration::from_millis(500);
const REQUEST_LIMIT: Duration = Duration::from_secs(4);

pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    /// As last read or written, and since when it has been so.
    known: Option<(Lease, Instant)>,
}

impl Election {
    pub fn new(client: kube::Client, namespace: &str, scope: &Scope) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "serin".into());
        // A restarted container has the same name and process id.
        let start = format!("{} {}", Timestamp::now(), std::process::id());
        let shard = scope.shard().map(|shard| format!("-{shard}"));
        Self {
            leases: Api::namespaced(client, namespace),
            name: format!("serin-leader-election{}", shard.unwrap_or_default()),
            identity: format!("{host}_{}", digest::of_bytes(start.as_bytes())),
            known: None,
        }
    }

    /// Calls `changed` when a term begins or ends.
    pub async fn campaign(
        &mut self,
        leadership: &Leadership,
        watches: &Watches,
        changed: impl Fn(),
    ) -> Infallible {
        let mut last_heard = Instant::now();
        let (mut announced, mut last_error) = (None, None);
        info!(lease = self.name, identity = self.identity, "standing by");
        loop {
            let began = Instant::now();
            let too_slow = |_| Err("the API server does not answer".to_owned().into());
            let held = timeout(REQUEST_LIMIT, self.hold()).await;
            let held = held.unwrap_or_else(too_slow);
            if held.is_ok() && std::mem::replace(&mut last_heard, began) + TENURE < began {
                // Whatever cut us off may have cut the watches too, without closing them.
                watches.restart();
            }
            match &held {
                Ok(true) => leadership.set(Tenure::Until(began + TENURE)),
                Ok(false) => leadership.set(Tenure::Standby),
                Err(error) if error.is_conflict() || last_error == Some(error.to_string()) => {}
                Err(error) => warn!(lease = self.name, %error, "cannot take part in the election"),
            }
            last_error = held.as_ref().err().map(ToString::to_string);
            let term = leadership.term();
            if std::mem::replace(&mut announced, term) != term {
                match term {
                    Some(_) => info!(lease = self.name, "leading"),
                    None => warn!(lease = self.name, "no longer leading; standing by"),
                }
                changed();
            }
            let pause = if matches!(held, Ok(true)) {
                RENEWAL_PAUSE
            } else {
                POLL_PAUSE
            };
            sleep_until(began + pause).await;
        }
    }

    /// Renews the Lease, or takes it if it is free. Each write is on condition of its version.
    async fn hold(&mut self) -> Result<bool> {
        let lease = match self
            .known
            .take_if(|(lease, _)| holder(lease) == self.identity)
        {
            Some((ours, _)) => ours,
            None => match self.read_if_free().await? {
                Some(free) => free,
                None => return Ok(false),
            },
        };
        let written = self.write(lease, Some(self.identity.clone())).await?;
        self.known = Some((written, Instant::now()));
        Ok(true)
    }

    async fn read_if_free(&mut self) -> Result<Option<Lease>> {
        let lease = self.read().await?;
        let unchanged = self.known.take_if(|(known, _)| *known == lease);
        let since = unchanged.map_or_else(Instant::now, |(_, since)| since);
        let seconds = lease
            .spec
            .as_ref()
            .and_then(|spec| spec.lease_duration_seconds);
        let lasts = Duration::from_secs(seconds.unwrap_or(LEASE_SECONDS).unsigned_abs().into());
        // The holder of a Lease that was deleted does not know that yet.
        let was_deleted = lease.spec.is_none() && self.known.is_some();
        if was_deleted && self.known.iter().any(|(_, seen)| seen.elapsed() < lasts) {
            return Ok(None);
        }
        if ["", &self.identity].contains(&holder(&lease)) || since.elapsed() >= lasts {
            return Ok(Some(lease));
        }
        self.known = Some((lease, since));
        Ok(None)
    }

    /// An empty one if there is none.
    async fn read(&self) -> Result<Lease> {
        let read = bounded(|| "read the Lease".into(), self.leases.get_opt(&self.name));
        Ok(read.await?.unwrap_or_default())
    }

    async fn write(&self, mut lease: Lease, new_holder: Option<String>) -> Result<Lease> {
        let spec = lease.spec.get_or_insert_default();
        let now = MicroTime(Timestamp::now());
        if new_holder.is_some() && spec.holder_identity != new_holder {
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
            spec.acquire_time = Some(now.clone());
        }
        (spec.holder_identity, spec.renew_time) = (new_holder, Some(now));
        spec.lease_duration_seconds = Some(LEASE_SECONDS);
        let (what, params) = (|| "write the Lease".into(), PostParams::default());
        match lease.metadata.name.replace(self.name.clone()) {
            Some(_) => bounded(what, self.leases.replace(&self.name, &params, &lease)).await,
            None => bounded(what, self.leases.create(&params, &lease)).await,
        }
    }

    /// Lets a standby take over at once. All work must have ended.
    pub async fn resign(self) {
        let release = async {
            let lease = self.read().await?;
            if holder(&lease) == self.identity {
                self.write(lease, None).await?;
            }
            Result::Ok(())
        };
        if !matches!(timeout(REQUEST_LIMIT, release).await, Ok(Ok(()))) {
            warn!(
                lease = self.name,
                "cannot release the Lease; it expires by itself"
            );
        }
    }
}

fn holder(lease: &Lease) -> &str {
    let holder = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref());
    holder.unwrap_or_default()
}
