//! Keeps one task running for each Canary.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use kube::runtime::watcher::{self, Event};
use kube::{Resource, ResourceExt};

use crate::controller::Shared;
use crate::controller::cache::raw_object::RawObject;
use crate::controller::cache::target_owners::TargetOwner;
use crate::controller::task::Task;
use crate::object::Kind;

/// The Canaries of one watch, by uid.
struct Supervisor<'a> {
    shared: &'a Arc<Shared>,
    running: HashMap<Option<String>, Running>,
    unlisted: HashSet<Option<String>>,
}

struct Running {
    _task: Task,
    /// The generation of the spec that `owner` is from.
    generation: Option<i64>,
    owner: Option<Box<TargetOwner>>,
}

pub async fn run(shared: Arc<Shared>) {
    let watches = &shared.watches;
    watches.start_built_in();
    let supervise = async |namespace: String| {
        let mut supervisor = Supervisor {
            shared: &shared,
            running: HashMap::new(),
            unlisted: HashSet::new(),
        };
        let config = watcher::Config {
            label_selector: watches.scope.selector.clone(),
            ..watcher::Config::default()
        };
        let take = |event: &_| supervisor.take(event);
        watches.follow(Kind::CANARY, &namespace, config, take).await;
    };
    join_all(watches.parts(Kind::CANARY).into_iter().map(supervise)).await;
}

impl Supervisor<'_> {
    fn take(&mut self, event: &Event<RawObject>) {
        match event {
            Event::Apply(canary) | Event::InitApply(canary) => self.keep(canary),
            Event::Delete(canary) => self.end(&canary.uid()),
            Event::Init => self.unlisted = self.running.keys().cloned().collect(),
            Event::InitDone => {
                for uid in std::mem::take(&mut self.unlisted) {
                    self.end(&uid);
                }
            }
        }
    }

    fn keep(&mut self, listed: &RawObject) {
        self.unlisted.remove(&listed.uid());
        let known = self.running.get(&listed.uid());
        if known.is_some_and(|known| known.generation == listed.meta().generation) {
            return;
        }
        let Some(canary) = listed.whole() else {
            return;
        };
        let target_owners = &self.shared.watches.target_owners;
        let owner = TargetOwner::of(&canary).map(Box::new);
        let running = self.running.entry(listed.uid()).or_insert_with(|| Running {
            _task: super::start(self.shared, &canary),
            generation: None,
            owner: None,
        });
        running.generation = listed.meta().generation;
        let held = &mut running.owner;
        if *held != owner {
            held.iter().for_each(|old| target_owners.remove(old));
            owner.iter().for_each(|new| target_owners.add(new));
            *held = owner;
        }
    }

    fn end(&mut self, uid: &Option<String>) {
        if let Some(owner) = self.running.remove(uid).and_then(|ended| ended.owner) {
            self.shared.watches.target_owners.remove(&owner);
        }
    }
}
