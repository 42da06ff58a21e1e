//! `serin dashboard --demo`: a dozen Canaries on the simulator's cluster, at the pace of real time.
//! The real state machine runs them, so commands do what they would do on a cluster.

mod actor;
mod story;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use self::actor::{Actor, Part};
use super::access::new_secret;
use super::fleet::Key;
use crate::api::{Command, CommandAnswer, RolloutRecord};
use crate::remote::{Change, Frozen};
use crate::time::Timestamp;

const TICK: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Cast {
    usual: Value,
    canaries: Vec<Part>,
}

pub struct Demo {
    actors: Mutex<BTreeMap<Key, Actor>>,
    /// By namespace.
    freezes: Mutex<BTreeMap<String, Frozen>>,
    commanded: Notify,
}

impl Demo {
    /// Plays the past, so that each Canary is in its state at `now`.
    pub fn new(now: Timestamp) -> anyhow::Result<Self> {
        let Cast { usual, canaries } = serde_saphyr::from_str(include_str!("cast.yaml"))?;
        let actors = canaries
            .into_iter()
            .map(|part| Actor::new(part, &usual, now));
        let actors = actors.map(|actor| actor.map(|actor| (actor.key.clone(), actor)));
        let mut actors = actors.collect::<Result<_, _>>()?;
        Self::advance(&mut actors, now);
        Ok(Self {
            actors: Mutex::new(actors),
            freezes: Mutex::default(),
            commanded: Notify::new(),
        })
    }

    /// Takes the events of all Canaries in the order of time, because they share a line for a cap.
    fn advance(actors: &mut BTreeMap<Key, Actor>, now: Timestamp) {
        loop {
            let events = actors
                .values_mut()
                .filter_map(|actor| Some((actor.next_event()?, actor)));
            let due = events
                .filter(|(at, _)| *at <= now)
                .min_by_key(|(at, _)| *at);
            let Some((at, actor)) = due else {
                return;
            };
            if let Some(board) = actor.play_until(at) {
                actors.values_mut().for_each(|actor| actor.see(&board, at));
            }
        }
    }

    pub async fn play(&self, tell: impl Fn(Change)) -> Infallible {
        // Playing the past took time, in which the controller would seem to have been silent.
        Self::advance(&mut self.actors.lock(), Timestamp::now());
        tell(Change::Listed(
            self.actors
                .lock()
                .values_mut()
                .filter_map(Actor::news)
                .collect(),
        ));
        loop {
            let _ = tokio::time::timeout(TICK, self.commanded.notified()).await;
            Self::advance(&mut self.actors.lock(), Timestamp::now());
            for canary in self.actors.lock().values_mut().filter_map(Actor::news) {
                tell(Change::Put(canary.into()));
            }
        }
    }

    pub(super) fn records(&self, key: &Key) -> Vec<RolloutRecord> {
        self.actors
            .lock()
            .get(key)
            .map(Actor::records)
            .unwrap_or_default()
    }

    pub(super) fn freezes(&self) -> Vec<Frozen> {
        self.freezes.lock().values().cloned().collect()
    }

    /// Gives the freeze that was in force already.
    pub(super) fn freeze(&self, namespace: &str, reason: &str) -> Option<Frozen> {
        let mut freezes = self.freezes.lock();
        if let Some(earlier) = freezes.get(namespace) {
            return Some(earlier.clone());
        }
        self.set_freeze(namespace, Some(reason));
        let frozen = Frozen {
            namespace: Some(namespace.into()),
            reason: Some(reason.into()),
            uid: new_secret(),
        };
        freezes.insert(namespace.into(), frozen)
    }

    /// Gives the freeze that has taken the place of `seen`.
    pub(super) fn thaw(&self, seen: &Frozen) -> Option<Frozen> {
        let (mut freezes, namespace) = (self.freezes.lock(), seen.namespace.as_deref()?);
        if freezes.get(namespace) == Some(seen) {
            freezes.remove(namespace);
            self.set_freeze(namespace, None);
        }
        freezes.get(namespace).cloned()
    }

    fn set_freeze(&self, namespace: &str, reason: Option<&str>) {
        let (mut actors, now) = (self.actors.lock(), Timestamp::now());
        Self::advance(&mut actors, now);
        for actor in actors
            .values_mut()
            .filter(|it| it.key.namespace == namespace)
        {
            actor.set_freeze(reason, now);
        }
        self.commanded.notify_one();
    }

    /// `None` if that Canary's controller is down.
    pub(super) fn send(&self, key: &Key, command: Command) -> Option<CommandAnswer> {
        // Locked throughout, so that no tick takes the Canary past `now`.
        let mut actors = self.actors.lock();
        let now = Timestamp::now();
        Self::advance(&mut actors, now);
        let id = actors.get_mut(key)?.send(command, now);
        Self::advance(&mut actors, now);
        self.commanded.notify_one();
        actors.get(key)?.answer(&id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::{self, Rank};

    fn canaries(demo: &Demo) -> Vec<view::stored::StoredCanary> {
        demo.actors
            .lock()
            .values_mut()
            .filter_map(Actor::news)
            .collect()
    }

    #[test]
    fn the_demo_begins_with_each_canary_in_its_state() {
        let now = Timestamp::from_micros(1_800_000_000_000_000);
        let told = canaries(&Demo::new(now).unwrap())
            .into_iter()
            .map(|canary| {
                let category = Rank::of(&canary, now).category;
                let offers = view::offers(&canary, now);
                format!(
                    "{}: {category}, {}, {offers:?}\n",
                    canary.title(),
                    view::headline(&canary, now)
                )
            });
        insta::assert_snapshot!(told.collect::<String>(), @"
        payments/invoices: attention, Paused, [Resume, Abort]
        payments/ledger: harm, Waiting for evidence, [Extend, Pause, Promote, Abort]
        payments/payouts: frozen, Held by policy, [Start, Extend, Pause, Undo, Abort]
        platform/accounts: resting, Promoted, [Pause, Undo]
        platform/notifications: harm, Controller silent, []
        platform/onboarding: running, Analysing, [Pause, Promote, Abort]
        platform/thumbnails: attention, Waiting for pods, [Extend, Pause, Promote, Force, Abort]
        shop/catalog: queued, Held by policy, [Extend, Pause, Undo, Abort]
        shop/checkout: attention, Waiting for gate, [Approve, Extend, Pause, Promote, Abort]
        shop/recommendations: attention, Waiting for pods, [Extend, Pause, Promote, Abort]
        shop/search: attention, Checks failed, [Retry, Pause, Undo]
        shop/storefront: running, Analysing, [Pause, Promote, Abort]
        ");
    }

    #[test]
    fn the_controller_accepts_every_command_that_is_offered() {
        let mut tried = std::collections::BTreeSet::new();
        // Sending a command changes a Canary, so each of its offers needs a demo of its own.
        for nth in 0..7 {
            let now = Timestamp::now();
            let demo = Demo::new(now).unwrap();
            for canary in canaries(&demo) {
                let Some(&verb) = view::offers(&canary, now).get(nth) else {
                    continue;
                };
                let mut command = Command::next(verb, &canary.status);
                (command.by, command.reason) = (Some("5m".into()), Some("a test".into()));
                let answer = demo.send(&Key::of(&canary), command).unwrap();
                assert!(
                    answer.accepted,
                    "{verb} {}: {}",
                    canary.title(),
                    answer.message
                );
                tried.insert(verb.to_string());
            }
        }
        assert_eq!(tried.len(), 10, "the demo lacks a command: {tried:?}");
    }
}
