//! One watch per kind and namespace. Custom kinds are watched from when a Canary first needs them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::Key;
use super::pods::{self, Pods};
use super::policies::Policies;
use super::raw_object::RawObject;
use super::related::Related;
use super::replica_sets::ReplicaSets;
use super::target_owners::TargetOwners;
use super::tickets::{TICKET, Tickets};
use crate::api::TargetKind;
use crate::controller::client::access::{Access, Reach};
use crate::controller::client::{Kube, bounded};
use crate::controller::scope::Scope;
use crate::controller::task::{self, Task};
use crate::object::Kind;
use crate::text::with_causes;
use crate::workload::record_object;

/// Beside the kinds of workload.
const BUILT_IN_KINDS: [Kind; 5] = [
    Kind::SNAPSHOT,
    Kind::SERVICE,
    Kind::CONFIG_MAP,
    Kind::SECRET,
    Kind::AUTOSCALER,
];
/// How long the answer that a kind is missing stands, however many Canaries ask.
const DISCOVERY_PAUSE: Duration = Duration::from_secs(2);
/// The same for a kind that the controller can do without.
const ABSENCE_LASTS: Duration = Duration::from_mins(10);
/// Short, since deadlines run while a watch is down.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(3)];
/// After this, a Canary at rest asks for its objects one by one.
const LIST_LIMIT: Duration = Duration::from_secs(120);
/// A connection that has died in silence is noticed only when its watch should have ended.
const WATCH_SECONDS: u32 = 60;
/// A page is in memory as a whole, and a Secret can have a megabyte.
const PAGE_SIZE: u32 = 200;

pub struct Watches {
    pub pods: Pods,
    pub replica_sets: ReplicaSets,
    pub target_owners: TargetOwners,
    pub related: Related,
    pub policies: Policies,
    pub tickets: Tickets,
    pub scope: Scope,
    kube: Kube,
    access: Access,
    /// The kinds that are watched in all namespaces, whatever the scope.
    unscoped: Mutex<HashSet<Kind>>,
    running: Mutex<HashMap<Kind, Vec<Task>>>,
    lists: watch::Sender<HashMap<Kind, Lists>>,
    restarts: Notify,
    missing: tokio::sync::Mutex<HashMap<Kind, (Instant, String)>>,
    absent: Mutex<HashMap<Kind, Instant>>,
}

/// How far the first lists of one kind are.
#[derive(Default)]
struct Lists {
    awaited: HashSet<String>,
    has_failed: bool,
}

impl Watches {
    pub fn new(kube: Kube, scope: Scope) -> Self {
        let watches = Self {
            pods: Pods::default(),
            replica_sets: ReplicaSets::default(),
            target_owners: TargetOwners::default(),
            related: Related::default(),
            policies: Policies::default(),
            tickets: Tickets::default(),
            access: Access::default(),
            unscoped: Mutex::default(),
            scope,
            kube,
            running: Mutex::default(),
            lists: watch::Sender::default(),
            restarts: Notify::new(),
            missing: tokio::sync::Mutex::default(),
            absent: Mutex::default(),
        };
        needed_kinds().for_each(|kind| watches.expect_lists(kind));
        watches
    }

    /// Starts the watches that every Canary needs, but that on the Canaries.
    pub fn start_built_in(self: &Arc<Self>) {
        built_in_kinds().for_each(|kind| self.start(kind));
        for (kind, fields) in pods::WATCHED {
            self.spawn(kind, move |watches, namespace| async move {
                let config = watcher::Config {
                    field_selector: (!fields.is_empty()).then(|| fields.into()),
                    ..watcher::Config::default()
                };
                let cache = &watches.kube.cache;
                let take = |event| {
                    if kind == Kind::REPLICA_SET {
                        watches.replica_sets.take(&event, cache);
                    }
                    watches.pods.take(kind, &namespace, event, cache);
                };
                watches.watch(kind, &namespace, config, take).await;
            });
        }
    }

    /// The namespace of each watch of this kind. An empty one is the whole cluster.
    pub fn parts(&self, kind: Kind) -> Vec<String> {
        if self.scope.covers_all() || !kind.is_namespaced || self.unscoped.lock().contains(&kind) {
            vec![String::new()]
        } else {
            self.scope.namespaces.iter().cloned().collect()
        }
    }

    fn expect_lists(&self, kind: Kind) {
        self.lists.send_modify(|lists| {
            lists.entry(kind).or_default().awaited = self.parts(kind).into_iter().collect();
        });
    }

    pub fn is_listed(&self, kind: Kind) -> bool {
        self.lists
            .borrow()
            .get(&kind)
            .is_some_and(|lists| lists.awaited.is_empty())
    }

    /// A kind that every Canary needs, and that has never been listed.
    pub fn unlisted_kind(&self) -> Option<Kind> {
        needed_kinds().find(|kind| !self.is_listed(*kind))
    }

    /// Until then, every problem would seem mended.
    pub fn have_pods(&self) -> bool {
        pods::WATCHED.iter().all(|(kind, _)| self.is_listed(*kind))
    }

    /// Waits until the first list of this kind has ended or failed.
    pub async fn await_list(&self, kind: Kind) {
        let is_over = |lists: &HashMap<Kind, Lists>| {
            lists
                .get(&kind)
                .is_none_or(|lists| lists.awaited.is_empty() || lists.has_failed)
        };
        if is_over(&self.lists.borrow()) {
            return;
        }
        let mut lists = self.lists.subscribe();
        if timeout(LIST_LIMIT, lists.wait_for(is_over)).await.is_err() {
            self.note_list(kind, |lists| {
                !std::mem::replace(&mut lists.has_failed, true)
            });
        }
    }

    pub async fn await_lists(&self) {
        for kind in needed_kinds() {
            self.await_list(kind).await;
        }
    }

    /// `change` says whether it changed anything.
    fn note_list(&self, kind: Kind, change: impl FnOnce(&mut Lists) -> bool) -> bool {
        self.lists
            .send_if_modified(|lists| change(lists.entry(kind).or_default()))
    }

    /// Whether the controller may read a kind that it can do without, in this namespace.
    pub async fn may_read(&self, kind: Kind, namespace: &str) -> Result<bool, String> {
        let reach = self.access.reach(&self.kube, &self.scope, kind).await;
        Ok(match reach.map_err(|error| error.to_string())? {
            Reach::Cluster => {
                self.unscoped.lock().insert(kind);
                true
            }
            Reach::Scope => self.scope.covers(namespace),
            Reach::Nowhere => false,
        })
    }

    /// Whether [`Self::offers`] has had an answer for this kind, however long ago.
    pub fn has_asked_for(&self, kind: Kind) -> bool {
        self.is_watched(kind) || self.absent.lock().contains_key(&kind)
    }

    pub fn is_watched(&self, kind: Kind) -> bool {
        self.running.lock().contains_key(&kind)
    }

    /// Whether a kind that the controller can do without is installed and may be watched. A "no"
    /// stands for a while, and nothing polls for a change of it.
    pub async fn offers(self: &Arc<Self>, kind: Kind) -> Result<bool, String> {
        let is_absent = || {
            self.absent
                .lock()
                .get(&kind)
                .is_some_and(|asked| asked.elapsed() < ABSENCE_LASTS)
        };
        if self.is_watched(kind) {
            return Ok(true);
        }
        // One at a time, so that a thousand Canaries ask once.
        let _turn = self.missing.lock().await;
        if self.is_watched(kind) || is_absent() {
            return Ok(!is_absent());
        }
        let reach = async || self.access.reach(&self.kube, &self.scope, kind).await;
        let is_offered = self.is_installed(kind).await?
            && reach().await.map_err(|error| error.to_string())? != Reach::Nowhere;
        if is_offered {
            self.expect_lists(kind);
            self.start(kind);
        } else {
            self.absent.lock().insert(kind, Instant::now());
        }
        Ok(is_offered)
    }

    /// Watches a kind, or says why it cannot be.
    pub async fn ensure(self: &Arc<Self>, kind: Kind) -> Result<(), String> {
        if self.is_watched(kind) {
            return Ok(());
        }
        let mut missing = self.missing.lock().await;
        match missing.get(&kind) {
            Some((asked, why)) if asked.elapsed() < DISCOVERY_PAUSE => return Err(why.clone()),
            _ if self.is_watched(kind) => return Ok(()),
            _ => {}
        }
        if let Err(why) = self.discover(kind).await {
            missing.insert(kind, (Instant::now(), why.clone()));
            return Err(why);
        }
        self.expect_lists(kind);
        self.start(kind);
        Ok(())
    }

    async fn discover(&self, kind: Kind) -> Result<(), String> {
        self.is_installed(kind).await?.then_some(()).ok_or_else(|| {
            format!(
                "the cluster has no {} in {}; install its CRD, or change the Canary not to need it",
                kind.kind,
                kind.api_version()
            )
        })
    }

    async fn is_installed(&self, kind: Kind) -> Result<bool, String> {
        if kind.group.is_empty() {
            return Ok(true);
        }
        let version = kind.api_version();
        let request = self
            .kube
            .client_for(kind)
            .list_api_group_resources(&version);
        match bounded(|| format!("discover {version}"), request).await {
            Ok(list) => Ok(list.resources.iter().any(|found| found.name == kind.plural)),
            Err(error) if error.is_not_found() => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }

    fn start(self: &Arc<Self>, kind: Kind) {
        self.spawn(kind, move |watches, namespace| async move {
            if TargetKind::copied_as(kind).is_some() {
                // The Canaries tell which of these are worth keeping.
                watches.await_list(Kind::CANARY).await;
            }
            let mut config = watcher::Config::default();
            if kind == record_object::KIND {
                config = config.labels(&format!("!{}", record_object::LABEL));
            }
            if kind == Kind::LEASE {
                let take = |event| watches.tickets.take(&namespace, event);
                return watches
                    .watch(kind, &namespace, config.labels(TICKET), take)
                    .await;
            }
            if Kind::POLICIES.contains(&kind) {
                let take = |event| {
                    watches
                        .policies
                        .take(kind, &namespace, event, &watches.kube.cache)
                };
                return watches.watch(kind, &namespace, config, take).await;
            }
            let relate = |event: &_| {
                watches
                    .related
                    .take(kind, &namespace, event, &watches.kube.cache)
            };
            watches.follow(kind, &namespace, config, relate).await;
        });
    }

    fn spawn<F>(self: &Arc<Self>, kind: Kind, watch: impl Fn(Arc<Self>, String) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let spawn = |namespace| task::spawn(watch(Arc::clone(self), namespace));
        let tasks = self.parts(kind).into_iter().map(spawn).collect();
        self.running.lock().insert(kind, tasks);
    }

    /// Lists everything anew, for when the watches' connections may be dead.
    pub fn restart(&self) {
        self.restarts.notify_waiters();
    }

    /// Ends the watches, whose tasks would otherwise keep this alive.
    pub fn stop(&self) {
        self.running.lock().clear();
    }

    /// Runs for ever. After a panic it lists everything anew.
    async fn watch(
        &self,
        kind: Kind,
        namespace: &str,
        config: watcher::Config,
        mut take: impl FnMut(Event<RawObject>),
    ) {
        let api = self
            .kube
            .api(kind, Some(namespace).filter(|name| !name.is_empty()));
        let config = config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
        loop {
            let events = watcher::watcher(api.clone(), config.clone());
            let events = events.take_until(self.restarts.notified()).boxed();
            let drained = task::survive("watch", self.drain(kind, namespace, events, &mut take));
            if drained.await.is_none() {
                sleep(RETRY_PAUSES[1]).await;
            }
        }
    }

    async fn drain(
        &self,
        kind: Kind,
        namespace: &str,
        mut events: BoxStream<'_, watcher::Result<Event<RawObject>>>,
        take: &mut impl FnMut(Event<RawObject>),
    ) {
        let [shortest, longest] = RETRY_PAUSES;
        let backoff = ExponentialBuilder::new()
            .with_min_delay(shortest)
            .with_max_delay(longest)
            .without_max_times();
        let mut pauses = backoff.build();
        while let Some(event) = events.next().await {
            match event {
                // This comes before each try of a list, and so is no sign of health.
                Ok(Event::Init) => take(Event::Init),
                Ok(event) => {
                    let is_listed = matches!(event, Event::InitDone);
                    take(event);
                    if is_listed {
                        self.note_list(kind, |lists| lists.awaited.remove(namespace));
                    }
                    pauses = backoff.build();
                    // A page has many objects, and deadlines share this thread.
                    tokio::task::coop::consume_budget().await;
                }
                Err(error) => {
                    let error = with_causes(&error);
                    warn!(kind = kind.kind, error, "the watch failed; retrying");
                    let pause = pauses.next().unwrap_or(longest);
                    if pause == longest {
                        self.note_list(kind, |lists| {
                            !std::mem::replace(&mut lists.has_failed, true)
                        });
                    }
                    sleep(pause).await;
                }
            }
        }
    }

    /// Feeds the cache, for ever. `first` sees each event before the cache does.
    pub async fn follow(
        &self,
        kind: Kind,
        namespace: &str,
        config: watcher::Config,
        mut first: impl FnMut(&Event<RawObject>),
    ) {
        let (cache, mut sweep) = (&self.kube.cache, None);
        let take = |event| {
            first(&event);
            match event {
                Event::Apply(object) => {
                    cache.seen(&Key::of(kind, &object), &object, || object.whole())
                }
                Event::Delete(object) => cache.deleted(&Key::of(kind, &object), &object),
                Event::Init => cache.list_began(kind, namespace),
                Event::InitApply(object) => {
                    let key = Key::of(kind, &object);
                    // After a start, this spares each Canary a request for each of its objects.
                    let is_likely =
                        || object.has_owner_label || !self.target_owners.on(&key).is_empty();
                    if sweep.is_none() && is_likely() {
                        cache.subscribe(&key, None);
                    }
                    cache.seen(&key, &object, || object.whole());
                    cache.invalidate_if_newer(&key, &object);
                }
                Event::InitDone => {
                    cache.list_ended(kind, namespace);
                    sweep.get_or_insert_with(|| self.sweep_later(kind));
                }
            }
        };
        self.watch(kind, namespace, config, take).await;
    }

    /// Drops what was kept from the first list, and that no Canary has come to read.
    fn sweep_later(&self, kind: Kind) -> Task {
        let cache = Arc::clone(&self.kube.cache);
        task::spawn(async move {
            sleep(LIST_LIMIT).await;
            cache.drop_unread(kind);
        })
    }
}

fn needed_kinds() -> impl Iterator<Item = Kind> {
    let own = [Kind::CANARY].into_iter().chain(built_in_kinds());
    own.chain(pods::WATCHED.map(|(kind, _)| kind))
}

fn built_in_kinds() -> impl Iterator<Item = Kind> {
    TargetKind::all_copied()
        .map(Kind::from)
        .chain(BUILT_IN_KINDS)
}
