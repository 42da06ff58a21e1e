//! Which Canary a target belongs to, where several name it.

use std::collections::HashMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde::Deserialize;

use super::cache::Key;
use super::observe::Reader;
use crate::api::TargetRef;
use crate::object::Kind;
use crate::plan::{Plan, SpecError};
use crate::time::Timestamp;
use crate::workload::Owner;

/// The names of the Canaries on each target, oldest first.
#[derive(Default)]
pub struct Claims(Mutex<HashMap<Key, Vec<(Timestamp, String)>>>);

/// One Canary's entry.
#[derive(PartialEq)]
pub struct Claim {
    target: Key,
    created: Timestamp,
    canary: String,
}

impl Claim {
    pub fn of(canary: &DynamicObject) -> Option<Self> {
        let target = TargetRef::deserialize(&canary.data["spec"]["targetRef"]).ok()?;
        Some(Self {
            target: Key {
                name: target.name,
                ..Key::of(target.kind.into(), canary)
            },
            created: Timestamp::from(&canary.creation_timestamp()?),
            canary: canary.name_any(),
        })
    }
}

impl Claims {
    pub fn add(&self, claim: &Claim) {
        let mut claims = self.0.lock();
        let rivals = claims.entry(claim.target.clone()).or_default();
        // Within one second, the order of arrival decides.
        let place = rivals.partition_point(|(created, _)| *created <= claim.created);
        rivals.insert(place, (claim.created, claim.canary.clone()));
    }

    pub fn remove(&self, claim: &Claim) {
        let mut claims = self.0.lock();
        let rivals = claims.entry(claim.target.clone()).or_default();
        let place = rivals.iter().position(|(_, name)| *name == claim.canary);
        place.map(|place| rivals.remove(place));
        if rivals.is_empty() {
            claims.remove(&claim.target);
        }
    }

    pub fn on(&self, target: &Key) -> Vec<String> {
        let claims = self.0.lock();
        let rivals = claims.get(target).into_iter().flatten();
        rivals.map(|(_, name)| name.clone()).collect()
    }
}

/// Refuses a Canary that has yet to take its target over, if another has the better claim.
pub async fn admit(reader: &mut Reader, plan: &Plan, owner: &Owner) -> Result<(), SpecError> {
    const FIELD: &str = "spec.targetRef.name";
    let (kind, name) = (plan.target_kind, &plan.target);
    let target = reader.read(kind.into(), name).await;
    if let Some(maker) = target.found().and_then(|target| target.rival(owner)) {
        let problem = format!("{kind} {name} was made for Canary {maker}; name your own workload");
        return Err(SpecError::new(FIELD, problem));
    }
    let primary = reader.read(kind.into(), &plan.primary_name()).await;
    let primary = primary.found();
    if primary.is_some_and(|primary| primary.is_made_for(owner)) {
        return Ok(());
    }
    let claimants = reader
        .shared
        .watches
        .claims
        .on(&reader.key(kind.into(), name));
    let holder = primary.and_then(|primary| primary.rival(owner));
    let holder = holder.filter(|holder| claimants.contains(holder));
    let Some(first) = holder
        .or(claimants.first())
        .filter(|first| **first != owner.name)
    else {
        return Ok(());
    };
    // So that its deletion wakes this one.
    reader.read(Kind::CANARY, first).await;
    let problem = format!(
        "{kind} {name} is already released by Canary {first}; delete one of the two Canaries"
    );
    Err(SpecError::new(FIELD, problem))
}
