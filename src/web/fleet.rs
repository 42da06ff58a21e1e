//! The one copy of all Canaries, which one watch fills and every open page reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{Stream, stream};
use serde::Deserialize;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::remote::{self, Change};
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;

/// Which Canary. They sort by namespace first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(canary: &StoredCanary) -> Self {
        Self {
            namespace: canary.namespace.clone(),
            name: canary.name.clone(),
        }
    }
}

/// Whether the copy can be trusted.
pub struct Feed {
    pub is_listed: bool,
    /// Since when changes are being missed, and why.
    pub lost: Option<(Timestamp, remote::Error)>,
}

impl Feed {
    /// The time to judge the copy by. While changes are missed, a later time would blame the
    /// controller for the dashboard's own blindness.
    pub fn as_of(&self) -> Timestamp {
        self.lost
            .as_ref()
            .map_or_else(Timestamp::now, |(since, _)| *since)
    }
}

/// The namespace of one watch, or `None` for all.
pub type Scope = Option<String>;

#[derive(Default)]
struct Known {
    /// Each with the revision at which it last changed.
    canaries: BTreeMap<Key, (Arc<StoredCanary>, u64)>,
    /// The watches that have had no list yet.
    unlisted: BTreeSet<Scope>,
    lost: BTreeMap<Scope, (Timestamp, remote::Error)>,
    /// Counts the changes.
    revision: u64,
}

impl Known {
    fn revision_of(&self, key: Option<&Key>) -> Option<u64> {
        match key {
            Some(key) => self.canaries.get(key).map(|(_, revision)| *revision),
            None => Some(self.revision),
        }
    }
}

pub struct Fleet(watch::Sender<Known>);

impl Fleet {
    pub fn new(scopes: &[Scope]) -> Self {
        Self(watch::Sender::new(Known {
            unlisted: scopes.iter().cloned().collect(),
            ..Known::default()
        }))
    }

    pub fn apply(&self, scope: &Scope, change: Change) {
        self.0.send_if_modified(|known| {
            let revision = known.revision + 1;
            let entry = |canary| (Key::of(&canary), (Arc::new(canary), revision));
            match change {
                Change::Listed(canaries) => {
                    known
                        .canaries
                        .retain(|key, _| scope.as_ref().is_some_and(|own| *own != key.namespace));
                    known.canaries.extend(canaries.into_iter().map(entry));
                    known.unlisted.remove(scope);
                    if known.lost.remove(scope).is_some() {
                        info!("the watch of Canaries is open again");
                    }
                }
                Change::Put(canary) => known.canaries.extend([entry(*canary)]),
                Change::Deleted(canary) => drop(known.canaries.remove(&Key::of(&canary))),
                Change::Lost(error) if !known.lost.contains_key(scope) => {
                    warn!(%error, "cannot watch Canaries");
                    known.lost.insert(scope.clone(), (Timestamp::now(), error));
                }
                Change::Lost(_) => return false,
            }
            known.revision = revision;
            true
        });
    }

    pub fn feed(&self) -> Feed {
        let known = self.0.borrow();
        Feed {
            is_listed: known.unlisted.is_empty(),
            lost: known.lost.values().min_by_key(|(since, _)| *since).cloned(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<StoredCanary>> {
        self.0
            .borrow()
            .canaries
            .get(key)
            .map(|(canary, _)| Arc::clone(canary))
    }

    /// In the order of their keys.
    pub fn all(&self) -> Vec<Arc<StoredCanary>> {
        self.0
            .borrow()
            .canaries
            .values()
            .map(|(canary, _)| Arc::clone(canary))
            .collect()
    }

    /// A value that differs after each change to one Canary or, without a key, to any.
    pub fn revision(&self, key: Option<&Key>) -> Option<u64> {
        self.0.borrow().revision_of(key)
    }

    pub async fn changed_since(&self, key: Option<&Key>, revision: Option<u64>) {
        let mut changes = self.0.subscribe();
        // This fails only once the sender is gone, and `self` is the sender.
        let _ = changes
            .wait_for(|known| known.revision_of(key) != revision)
            .await;
    }

    /// One Canary as it is now, and after each change to it.
    pub fn follow(&self, key: Key) -> impl Stream<Item = Result<StoredCanary, remote::Error>> {
        stream::unfold((key, None), move |(key, told)| async move {
            if let Some(revision) = told {
                self.changed_since(Some(&key), revision).await;
            }
            let revision = self.revision(Some(&key));
            let update =
                self.get(&key)
                    .map(Arc::unwrap_or_clone)
                    .ok_or_else(|| remote::Error::NotFound {
                        kind: "Canary",
                        namespace: key.namespace.clone(),
                        name: key.name.clone(),
                    });
            Some((update, (key, Some(revision))))
        })
    }
}
