//! The ReplicaSets of held Deployments. They are kept only for as long as a Canary has need of them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;

use super::raw_object::RawObject;
use super::{Cache, Key, version};
use crate::object::Kind;
use crate::workload::held::ReplicaSet;

#[derive(Default)]
pub struct ReplicaSets(Mutex<HashMap<Key, Weak<Tracked>>>);

/// Those of one Deployment. A list fills it, and the watch and our own writes keep it current.
#[derive(Default)]
pub struct Tracked(Mutex<Sets>);

#[derive(Default)]
struct Sets {
    is_listed: bool,
    /// The version of the last list. It has all that is older.
    listed_at: u128,
    /// By uid, each with its version and its Deployment's uid. One that is gone stays as `None`.
    known: HashMap<String, (u128, Option<(String, ReplicaSet)>)>,
}

impl ReplicaSets {
    pub fn track(&self, deployment: &Key) -> Arc<Tracked> {
        let (mut all, tracked) = (self.0.lock(), Arc::<Tracked>::default());
        all.retain(|_, other| other.strong_count() > 0);
        all.insert(deployment.clone(), Arc::downgrade(&tracked));
        tracked
    }

    pub fn take(&self, event: &Event<RawObject>, cache: &Cache) {
        let all = self.0.lock();
        match event {
            Event::Apply(set) | Event::Delete(set) => {
                // A ReplicaSet is named `<deployment>-<template hash>`.
                let mut key = Key::of(Kind::DEPLOYMENT, set);
                key.name.truncate(key.name.rfind('-').unwrap_or(0));
                let tracked = all.get(&key).and_then(Weak::upgrade);
                if let Some((tracked, set)) = tracked.and_then(|it| Some((it, set.whole()?))) {
                    tracked.note(&set, matches!(event, Event::Delete(_)));
                    cache.wake(&key);
                }
            }
            // Changes may have been missed.
            Event::InitDone => {
                for (key, tracked) in all.iter() {
                    tracked.upgrade().inspect(|it| it.invalidate());
                    cache.wake(key);
                }
            }
            Event::Init | Event::InitApply(_) => {}
        }
    }
}

impl Tracked {
    /// Oldest first. `None` if only a list can tell.
    pub fn of(&self, deployment_uid: &str) -> Option<Vec<ReplicaSet>> {
        let sets = self.0.lock();
        let known = sets.known.values().filter_map(|(_, set)| set.as_ref());
        let own = known.filter(|(owner, _)| owner == deployment_uid);
        let mut own = Vec::from_iter(own.map(|(_, set)| set.clone()));
        own.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
        sets.is_listed.then_some(own)
    }

    pub fn invalidate(&self) {
        self.0.lock().is_listed = false;
    }

    /// `at` is the version of the list.
    pub fn listed(&self, objects: &[DynamicObject], at: Option<&str>) {
        let (mut sets, at) = (
            self.0.lock(),
            at.and_then(|it| it.parse().ok()).unwrap_or(0),
        );
        sets.known.retain(|_, (version, _)| *version > at);
        objects.iter().for_each(|set| sets.insert(set, false));
        (sets.is_listed, sets.listed_at) = (true, at);
    }

    pub fn note(&self, object: &DynamicObject, is_deleted: bool) {
        let mut sets = self.0.lock();
        if version(object) > sets.listed_at {
            sets.insert(object, is_deleted);
        }
    }
}

impl Sets {
    fn insert(&mut self, object: &DynamicObject, is_deleted: bool) {
        let set = ReplicaSet::read(object).filter(|_| !is_deleted);
        let known = self
            .known
            .entry(object.uid().unwrap_or_default())
            .or_default();
        if version(object) >= known.0 {
            *known = (version(object), set.map(|(owner, set)| (owner.into(), set)));
        }
    }
}
