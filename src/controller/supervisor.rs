//! Keeps one task running for each Canary.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use kube::runtime::watcher::{self, Event};
use kube::{Resource, ResourceExt};

use super::claims::Claim;
use super::listed::Listed;
use super::task::Task;
use super::{Shared, actor};
use crate::object::Kind;

/// The Canaries of one watch, by uid.
struct Supervisor<'a> {
    shared: &'a Arc<Shared>,
    running: HashMap<Option<String>, Running>,
    unlisted: HashSet<Option<String>>,
}

struct Running {
    _task: Task,
    /// Of the spec that `claim` is from.
    generation: Option<i64>,
    claim: Option<Box<Claim>>,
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
    fn take(&mut self, event: &Event<Listed>) {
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

    fn keep(&mut self, listed: &Listed) {
        self.unlisted.remove(&listed.uid());
        let known = self.running.get(&listed.uid());
        if known.is_some_and(|known| known.generation == listed.meta().generation) {
            return;
        }
        let Some(canary) = listed.whole() else {
            return;
        };
        let (claims, claim) = (
            &self.shared.watches.claims,
            Claim::of(&canary).map(Box::new),
        );
        let running = self.running.entry(listed.uid()).or_insert_with(|| Running {
            _task: actor::start(self.shared, &canary),
            generation: None,
            claim: None,
        });
        running.generation = listed.meta().generation;
        let held = &mut running.claim;
        if *held != claim {
            held.iter().for_each(|old| claims.remove(old));
            claim.iter().for_each(|new| claims.add(new));
            *held = claim;
        }
    }

    fn end(&mut self, uid: &Option<String>) {
        if let Some(claim) = self.running.remove(uid).and_then(|ended| ended.claim) {
            self.shared.watches.claims.remove(&claim);
        }
    }
}
