//! The Leases on which Canaries keep their tickets.
//!
//! Unlike the rest of the cache, this is fed by nothing but the watch. A cap holds because a Canary
//! that sees its own write has seen every earlier one.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::mirror::Mirror;
use super::raw_object::RawObject;
use super::{Cache, Key};
use crate::digest;
use crate::object::Kind;
use crate::policy::{Board, Place, Ticket};
use crate::time::Timestamp;
use crate::workload::Owner;

/// As a label, it marks the Lease. As an annotation, it holds the ticket.
pub const TICKET: &str = "serin.flagger.app/ticket";
/// The resource version of the write that made the claim, unless that was the last write.
const CLAIMED_AT: &str = "serin.flagger.app/claimed-at";

#[derive(Default)]
pub struct Tickets {
    /// Time to call [`Self::refresh`]. A burst of writes is then worked out once.
    pub news: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    leases: Mirror<Stored>,
    places: BTreeMap<String, Place>,
    /// `None` while `places` stands until a Lease changes.
    stale_from: Option<Timestamp>,
}

struct Stored {
    version: Option<String>,
    /// The Canary, its ticket and the rank of its claim.
    content: Option<(String, Arc<Ticket>, u64)>,
}

pub fn lease_key(namespace: &str, canary: &str) -> Key {
    Key::new(
        Kind::LEASE,
        namespace,
        &format!("serin-ticket-{}", digest::of_bytes(canary.as_bytes())),
    )
}

fn read(lease: DynamicObject) -> Stored {
    let content = || {
        let namespace = lease.namespace()?;
        let canary = lease.data["spec"]["holderIdentity"].as_str()?;
        // Nothing would ever remove the Lease of a Canary that was deleted with --cascade=orphan.
        lease
            .owner_references()
            .first()
            .filter(|_| lease_key(&namespace, canary).name == lease.name_any())?;
        let ticket = serde_json::from_str::<Ticket>(lease.annotations().get(TICKET)?).ok()?;
        let claimed_at = lease
            .annotations()
            .get(CLAIMED_AT)
            .or(lease.metadata.resource_version.as_ref())?;
        Some((
            format!("{namespace}/{canary}"),
            ticket.into(),
            claimed_at.parse().ok()?,
        ))
    };
    Stored {
        content: content(),
        version: lease.resource_version(),
    }
}

impl Tickets {
    pub fn take(&self, watched: &str, event: Event<RawObject>) {
        let mut state = self.state.lock();
        state.leases.take(Kind::LEASE, watched, event, read);
        state.stale_from = Some(Timestamp::default());
        self.news.notify_one();
    }

    /// Works the places out anew if they may have changed, and wakes the Canaries whose place has.
    pub fn refresh(&self, now: Timestamp, cache: &Cache) {
        let state = &mut *self.state.lock();
        if state.stale_from.is_none_or(|from| from > now) {
            return;
        }
        let mut board = Board::default();
        for (canary, ticket, claimed_at) in state
            .leases
            .iter()
            .filter_map(|(_, lease)| lease.content.as_ref())
        {
            board.post(canary, Arc::clone(ticket), *claimed_at);
        }
        state.stale_from = board.next_opening(now);
        let before = std::mem::replace(&mut state.places, board.places(now));
        let changed = state
            .places
            .iter()
            .filter(|(canary, place)| before.get(*canary) != Some(place));
        let gone = before
            .iter()
            .filter(|(canary, _)| !state.places.contains_key(*canary));
        for (namespace, name) in changed
            .chain(gone)
            .filter_map(|(canary, _)| canary.split_once('/'))
        {
            cache.wake(&Key::new(Kind::CANARY, namespace, name));
        }
    }

    /// Gives the place as the last [`Self::refresh`] found it.
    pub fn place(&self, canary: &str) -> Place {
        self.state
            .lock()
            .places
            .get(canary)
            .cloned()
            .unwrap_or_default()
    }

    /// `None` if there is no such Lease.
    pub fn version(&self, key: &Key) -> Option<String> {
        self.state.lock().leases.get(key)?.version.clone()
    }

    /// The Lease for this ticket, with the version of the one that it replaces.
    pub fn lease(&self, key: &Key, owner: &Owner, ticket: &Ticket) -> Lease {
        let state = self.state.lock();
        let stored = state.leases.get(key);
        let earlier_claim = stored
            .and_then(|stored| stored.content.as_ref())
            .filter(|(_, old, _)| ticket.keeps_claim_of(old));
        let rank =
            earlier_claim.map(|(_, _, claimed_at)| (CLAIMED_AT.into(), claimed_at.to_string()));
        Lease {
            metadata: ObjectMeta {
                name: Some(key.name.clone()),
                resource_version: stored.and_then(|stored| stored.version.clone()),
                labels: Some([(TICKET.into(), String::new())].into()),
                annotations: Some(
                    [(TICKET.into(), json!(ticket).to_string())]
                        .into_iter()
                        .chain(rank)
                        .collect(),
                ),
                owner_references: Some(vec![owner.reference()]),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(owner.name.clone()),
                ..LeaseSpec::default()
            }),
        }
    }
}
