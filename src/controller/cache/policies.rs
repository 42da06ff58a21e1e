//! The policies that the watches have delivered, and what the Canaries have found wrong with them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;

use super::mirror::Mirror;
use super::raw_object::RawObject;
use super::{Cache, Key};
use crate::api::PolicyStatus;
use crate::object::Kind;
use crate::policy::{Mismatch, Policy};

const MAX_PROBLEMS: usize = 10;

#[derive(Default)]
pub struct Policies {
    /// A status may be due.
    pub news: Notify,
    stored: Mutex<Mirror<Stored>>,
    /// The key is the Canary.
    mismatches: Mutex<BTreeMap<String, Vec<Mismatch>>>,
}

struct Stored {
    policy: Arc<Policy>,
    uid: String,
    generation: Option<i64>,
    status: PolicyStatus,
}

/// What this controller has to say of one policy.
pub struct Findings {
    pub key: Key,
    pub uid: String,
    pub own: PolicyStatus,
    /// The stored status, which includes what other controllers say.
    pub shown: PolicyStatus,
}

impl Policies {
    /// `watched` is the namespace of the watch, and is empty for all.
    pub fn take(&self, kind: Kind, watched: &str, event: Event<RawObject>, cache: &Cache) {
        let read = |object: DynamicObject| Stored {
            policy: Policy::read(kind, &object).into(),
            uid: object.uid().unwrap_or_default(),
            generation: object.metadata.generation,
            status: PolicyStatus::deserialize(&object.data["status"]).unwrap_or_default(),
        };
        let specs = |all: &Mirror<Stored>| {
            HashMap::<_, _>::from_iter(all.iter().map(|(_, it)| (it.uid.clone(), it.generation)))
        };
        let mut stored = self.stored.lock();
        let before = specs(&stored);
        stored.take(kind, watched, event, read);
        if specs(&stored) != before {
            cache.wake_all(Kind::CANARY);
        }
        self.news.notify_one();
    }

    /// In the order of their titles. Their `namespaceSelector` is yet to be applied.
    pub fn selecting(
        &self,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Vec<Arc<Policy>> {
        let stored = self.stored.lock();
        let selecting = stored
            .iter()
            .map(|(_, it)| &it.policy)
            .filter(|policy| policy.selects(namespace, labels));
        let mut policies = Vec::from_iter(selecting.cloned());
        policies.sort_by(|a, b| a.title.cmp(&b.title));
        policies
    }

    pub fn note_mismatches(&self, canary: String, found: Vec<Mismatch>) {
        let mut all = self.mismatches.lock();
        if all.remove(&canary).unwrap_or_default() != found {
            self.news.notify_one();
        }
        all.extend((!found.is_empty()).then_some((canary, found)));
    }

    pub fn findings(&self) -> Vec<Findings> {
        let (stored, mismatches) = (self.stored.lock(), self.mismatches.lock());
        let of = |(key, stored): (&Key, &Stored)| {
            let of_canaries = mismatches.iter().flat_map(|(canary, found)| {
                let own = found.iter().filter(|it| it.policy == stored.policy.title);
                own.map(move |it| format!("Canary {canary} {}", it.problem))
            });
            let error = stored.policy.rules.as_ref().err().map(ToString::to_string);
            Findings {
                key: key.clone(),
                uid: stored.uid.clone(),
                own: PolicyStatus {
                    observed_generation: stored.generation,
                    problems: error
                        .into_iter()
                        .chain(of_canaries)
                        .take(MAX_PROBLEMS)
                        .collect(),
                },
                shown: stored.status.clone(),
            }
        };
        stored.iter().map(of).collect()
    }
}
