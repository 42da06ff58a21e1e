//! Which Canary a target belongs to, where several name it.

use std::collections::HashMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde::Deserialize;

use super::Key;
use crate::api::TargetRef;
use crate::time::Timestamp;

/// The names of the Canaries on each target, oldest first.
#[derive(Default)]
pub struct TargetOwners(Mutex<HashMap<Arc<Key>, Rivals>>);

type Rivals = Vec<(Timestamp, String)>;

/// One Canary's entry.
#[derive(PartialEq)]
pub struct TargetOwner {
    target: Arc<Key>,
    created: Timestamp,
    canary: String,
}

impl TargetOwner {
    pub fn of(canary: &DynamicObject) -> Option<Self> {
        let target = TargetRef::deserialize(&canary.data["spec"]["targetRef"]).ok()?;
        Some(Self {
            target: Arc::new(Key {
                name: target.name.clone(),
                ..Key::of(target.resolved_kind().into(), canary)
            }),
            created: Timestamp::from(&canary.creation_timestamp()?),
            canary: canary.name_any(),
        })
    }
}

impl TargetOwners {
    pub fn add(&self, owner: &TargetOwner) {
        let mut target_owners = self.0.lock();
        let rivals = target_owners.entry(owner.target.clone()).or_default();
        // Within one second, the order of arrival decides.
        let place = rivals.partition_point(|(created, _)| *created <= owner.created);
        rivals.reserve_exact(1);
        rivals.insert(place, (owner.created, owner.canary.clone()));
    }

    pub fn remove(&self, owner: &TargetOwner) {
        let mut target_owners = self.0.lock();
        let rivals = target_owners.entry(owner.target.clone()).or_default();
        let place = rivals.iter().position(|(_, name)| *name == owner.canary);
        place.map(|place| rivals.remove(place));
        if rivals.is_empty() {
            target_owners.remove(&owner.target);
        }
    }

    pub fn on(&self, target: &Key) -> Vec<String> {
        let target_owners = self.0.lock();
        let rivals = target_owners.get(target).into_iter().flatten();
        rivals.map(|(_, name)| name.clone()).collect()
    }
}
