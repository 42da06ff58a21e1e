//! A Deployment, with its controller and its pods. A DaemonSet is one whose size is that of the
//! cluster or zero, and a Service is one whose single pod is always ready.

use std::sync::Arc;
use std::time::Duration;

use super::world::exit;
use super::{Release, World};
use crate::api::TargetKind;
use crate::time::Timestamp;
pub use crate::workload::Role;
use crate::workload::diagnosis::{Diagnosis, PodAge, RefusedSet, Trouble};
use crate::workload::sides::Scaling;
use crate::workload::{Ports, Side, Strategy};

/// How long Kubernetes takes to notice a new spec.
const REACTION: Duration = Duration::from_millis(100);
/// The kubelet restarts a container after 10s, and then after 20s.
const BACK_OFF: Duration = Duration::from_secs(10);
const THIRD_EXIT: Duration = Duration::from_secs(30);
const NO_QUOTA: &str = "exceeded quota: all, requested: pods=1";
const NO_ROOM: &str = "0/1 nodes are available: 1 Insufficient cpu.";

/// One side's workload, of any kind, with its pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    role: Role,
    /// The kind that it behaves as.
    pub kind: TargetKind,
    /// The size that a DaemonSet runs at.
    pub nodes: u32,
    /// The target's pods take the config of the moment they start; the primary's take this one.
    pub release: Release,
    /// How it replaces its pods.
    pub strategy: Strategy,
    /// The pods that it asks for.
    pub replicas: u32,
    /// By an autoscaler that the Canary does not name.
    pub is_autoscaled: bool,
    /// Its one replica is the default for a manifest that has no count.
    pub replicas_were_reset: bool,
    /// The pods that it has.
    pub pods: Vec<Pod>,
    /// So many pods of each release, where its ReplicaSets are played.
    pub(super) sets: Option<Vec<(Release, u32)>>,
    generation: i64,
    observed: bool,
    reacts_at: Option<Timestamp>,
    pods_made: u32,
    refusal: Option<Refusal>,
}

/// How many pods fit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    pub pods: u32,
    pub is_quota: bool,
}

/// A quota refuses those of a Deployment's pods that are not placed.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Refusal {
    since: Timestamp,
    /// Set once there is room. At worst it waits as long again as it has been refused.
    tries_at: Option<Timestamp>,
    retried_at: Option<Timestamp>,
}

/// One of a workload's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// What it runs.
    pub release: Release,
    /// Whether it gets requests.
    pub ready: bool,
    /// It has a node.
    pub placed: bool,
    /// It was ready, and has failed a probe or crashed.
    has_turned_unready: bool,
    number: u32,
    created: Timestamp,
    /// When a pod that is not ready will be.
    ready_at: Option<Timestamp>,
    trouble: Option<Arc<Trouble>>,
    exits_thrice_at: Option<Timestamp>,
    /// When it will crash although it is ready, and how often it has.
    crashes_at: Option<Timestamp>,
    crashes: u32,
}

impl Deployment {
    /// A Deployment that has yet to start its pods.
    pub fn new(role: Role, release: Release, replicas: u32, strategy: Strategy) -> Self {
        Self {
            role,
            kind: TargetKind::Deployment,
            nodes: replicas.max(1),
            release,
            strategy,
            replicas,
            is_autoscaled: false,
            replicas_were_reset: false,
            pods: Vec::new(),
            sets: None,
            generation: 1,
            observed: false,
            reacts_at: None,
            pods_made: 0,
            refusal: None,
        }
    }

    pub(super) fn of_kind(mut self, kind: TargetKind) -> Self {
        self.kind = kind;
        self.scale(self.replicas);
        self.strategy = (kind.pods().complete_strategy)(self.strategy);
        self
    }

    pub(super) fn in_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Its pods are another side's now.
    pub(super) fn empty(&mut self) {
        self.replicas = 0;
        self.pods.clear();
    }

    /// Sets its replicas, as far as its kind allows.
    pub fn scale(&mut self, replicas: u32) {
        let replicas = match self.kind.sides().scaling() {
            Scaling::Replicas | Scaling::Ordinals => replicas,
            Scaling::Switch(_) if replicas == 0 && self.role == Role::Canary => 0,
            Scaling::Switch(_) => self.nodes,
            Scaling::Fixed => 1,
        };
        self.note_write(replicas != self.replicas);
        self.replicas_were_reset &= replicas == self.replicas;
        self.replicas = replicas;
    }

    /// Sets its template.
    pub fn run(&mut self, release: Release) {
        self.note_write(!self.is_current(release));
        self.release = release;
    }

    pub(super) fn is_observed(&self) -> bool {
        self.observed
    }

    /// Those of this release that are ready, or will be.
    pub(super) fn living_pods(&self, release: Release) -> u32 {
        count(
            self.pods
                .iter()
                .filter(|pod| pod.release == release && (pod.ready || pod.ready_at.is_some())),
        )
    }

    pub(super) fn note_write(&mut self, changes_spec: bool) {
        self.observed &= !changes_spec;
        self.generation += i64::from(changes_spec);
    }

    /// Makes every pod fail its readiness probe, for good if `until` is `None`.
    pub fn break_pods(&mut self, until: Option<Timestamp>) {
        self.make_unready(until, true);
    }

    /// The same through no fault of theirs.
    pub fn lose_nodes(&mut self, until: Option<Timestamp>) {
        self.make_unready(until, false);
    }

    fn make_unready(&mut self, until: Option<Timestamp>, is_own_fault: bool) {
        let is_watched = self.kind.runs_pods();
        for pod in self.pods.iter_mut().filter(|_| is_watched) {
            let would_recover = pod.ready || pod.ready_at.is_some();
            pod.has_turned_unready |= pod.ready && is_own_fault;
            (pod.ready, pod.ready_at) = (false, until.filter(|_| would_recover));
        }
    }

    /// Kubernetes replaces them.
    pub fn evict_pods(&mut self) {
        if self.kind.runs_pods() {
            self.pods.clear();
        }
    }

    /// The same for one pod, a ready one if it has any.
    pub fn evict_pod(&mut self) {
        if self.kind.runs_pods() && !self.pods.is_empty() {
            self.pods.remove(0);
        }
    }

    /// Its pods that get requests.
    pub fn ready_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.ready)
    }

    pub(crate) fn placed_pods(&self) -> u32 {
        count(self.pods.iter().filter(|pod| pod.placed))
    }

    fn is_current(&self, release: Release) -> bool {
        match self.role {
            _ if !self.kind.runs_pods() => release == self.release,
            Role::Canary => release.template == self.release.template,
            Role::Primary => release == self.release,
        }
    }

    /// As if this were its template.
    pub(super) fn side_of(&self, release: Release) -> Side {
        Self {
            release,
            ..self.clone()
        }
        .side()
    }

    pub(super) fn side(&self) -> Side {
        let ready = count(self.ready_pods());
        let revision = self.release.revision();
        let current = self.pods.iter().filter(|pod| self.is_current(pod.release));
        let troubles = current
            .clone()
            .filter_map(|pod| Some((pod.trouble.clone()?, 1)));
        let exists = |pod: &&Pod| pod.placed || self.refusal.is_none();
        let is_refused = current.clone().any(|pod| !exists(&pod));
        let refused_set = self.refusal.filter(|_| is_refused).map(|it| RefusedSet {
            name: self.set_name(),
            retried_at: it.retried_at,
        });
        Side {
            template: revision.template,
            revision: (self.role == Role::Primary).then_some(revision.id),
            images: self.release.images(),
            mark: String::new(),
            has_no_way_back: false,
            is_displaced: false,
            is_idle: false,
            sole_claim: None,
            resources: ["cpu".into()].into(),
            memory_limits: [("app".into(), 512 << 20)].into(),
            ports: Ports::default(),
            strategy: self.strategy.clone(),
            is_autoscaled: self.is_autoscaled,
            replicas_writer: None,
            replicas_unowned_since: None,
            replicas_were_reset: self.replicas_were_reset,
            paused: false,
            generation: self.generation,
            observed: self.observed,
            desired: self.replicas,
            total: count(self.pods.iter().filter(exists)),
            updated: count(current.filter(exists)),
            ready,
            available: ready,
            diagnosis: Some(Diagnosis {
                troubles: troubles.collect(),
                vacating_until: None,
                refused_set,
                has_turned_unready: self.pods.iter().any(|pod| pod.has_turned_unready),
            }),
        }
    }

    fn set_name(&self) -> String {
        format!("{:?}", self.role)
    }

    pub(super) fn retry_pods(&mut self, set: &str, now: Timestamp) {
        let is_own = set == self.set_name();
        if let Some(refusal) = self.refusal.as_mut().filter(|_| is_own) {
            refusal.retried_at = Some(now);
            refusal.tries_at = refusal.tries_at.and(Some(now));
        }
    }

    /// Gives pods a node, as far as there is room and their ReplicaSet knows of it.
    fn place_pods(&mut self, world: &impl World, room: Room, now: Timestamp) {
        let mut free = room.pods.saturating_sub(self.placed_pods());
        if let Some(refusal) = &mut self.refusal {
            let has_changed = self
                .pods
                .iter()
                .any(|pod| pod.trouble.is_none() && !pod.placed);
            let backed_off = now + now.since(refusal.since);
            refusal.tries_at = refusal.tries_at.or(Some(backed_off)).filter(|_| free > 0);
            if !has_changed && refusal.tries_at.take_if(|at| *at <= now).is_none() {
                free = 0;
            }
        }
        for pod in self
            .pods
            .iter_mut()
            .filter(|pod| !pod.placed)
            .take(free as usize)
        {
            pod.start(world, self.role, now);
        }
        let is_refused = room.is_quota
            && self.kind == TargetKind::Deployment
            && self.pods.iter().any(|pod| !pod.placed);
        let first = Refusal {
            since: now,
            tries_at: None,
            retried_at: None,
        };
        self.refusal = is_refused.then(|| self.refusal.unwrap_or(first));
        for pod in &mut self.pods {
            pod.diagnose(world, self.role, is_refused, now);
        }
    }

    pub(super) fn ages(&self) -> Vec<PodAge> {
        let age = |pod: &Pod| PodAge {
            name: pod.number.to_string(),
            uid: pod.number.to_string(),
            created: pod.created,
            ready: pod.ready,
        };
        self.pods.iter().map(age).collect()
    }

    pub(super) fn delete_pod(&mut self, uid: &str) {
        self.pods.retain(|pod| pod.number.to_string() != uid);
    }

    pub(super) fn next_change(&self) -> Option<Timestamp> {
        let pods = self.pods.iter();
        let changes = pods.flat_map(|pod| [pod.ready_at, pod.exits_thrice_at, pod.crashes_at]);
        changes
            .chain([self.reacts_at, self.refusal.and_then(|it| it.tries_at)])
            .flatten()
            .min()
    }

    /// Whether anything changed.
    pub(super) fn settle(&mut self, world: &impl World, room: Room, now: Timestamp) -> bool {
        let before = (self.observed, self.pods.clone());
        if !self.kind.runs_pods() {
            self.observed = true;
            self.replace_pods(now);
            self.pods.retain(|pod| pod.release == self.release);
            self.pods.iter_mut().for_each(|pod| pod.ready = true);
            return before != (self.observed, self.pods.clone());
        }
        if !self.observed && *self.reacts_at.get_or_insert(now + REACTION) <= now {
            (self.observed, self.reacts_at) = (true, None);
        }
        for pod in &mut self.pods {
            pod.run(world, now);
        }
        if let Some(sets) = self.sets.clone() {
            self.fill_sets(&sets, now);
        } else if self.observed {
            self.replace_pods(now);
        }
        self.place_pods(world, room, now);
        before != (self.observed, self.pods.clone())
    }

    fn fill_sets(&mut self, sets: &[(Release, u32)], now: Timestamp) {
        let mut all = std::mem::take(&mut self.pods);
        all.sort_by_key(best_first);
        for &(release, replicas) in sets {
            let mut pods = Vec::from_iter(all.extract_if(.., |pod| pod.release == release));
            pods.resize_with(replicas as usize, || self.new_pod(release, now));
            self.pods.extend(pods);
        }
        self.pods.sort_by_key(best_first);
    }

    fn new_pod(&mut self, release: Release, now: Timestamp) -> Pod {
        self.pods_made += 1;
        Pod {
            release,
            ready: false,
            placed: false,
            has_turned_unready: false,
            number: self.pods_made,
            created: now,
            ready_at: None,
            trouble: None,
            exits_thrice_at: None,
            crashes_at: None,
            crashes: 0,
        }
    }

    /// Starts all new pods at once. In a rolling update, each that gets ready ends an old one.
    fn replace_pods(&mut self, now: Timestamp) {
        self.pods.sort_by_key(best_first);
        let pods = self.pods.iter().cloned();
        let (mut new, mut old): (Vec<_>, Vec<_>) =
            pods.partition(|pod| self.is_current(pod.release));
        new.resize_with(self.replicas as usize, || self.new_pod(self.release, now));
        let unready = new.iter().filter(|pod| !pod.ready).count();
        old.retain(|pod| pod.ready || pod.ready_at.is_some());
        old.truncate(if self.strategy.stops_all(self.replicas) {
            0
        } else {
            unready
        });
        self.pods = [new, old].concat();
        self.pods.sort_by_key(best_first);
    }
}

impl Pod {
    fn start(&mut self, world: &impl World, role: Role, now: Timestamp) {
        (self.placed, self.trouble) = (true, None);
        self.ready_at = world
            .startup(role, self.release)
            .map(|startup| now + startup);
    }

    /// One that crashes has no readiness probe, so it is ready again as soon as it is restarted. Its
    /// third crash is its last, so that the simulation comes to rest.
    fn run(&mut self, world: &impl World, now: Timestamp) {
        if self.ready_at.take_if(|at| *at <= now).is_some() {
            (self.ready, self.has_turned_unready, self.trouble) = (true, false, None);
            self.crashes_at = world.uptime(self.release).map(|uptime| now + uptime);
        }
        if self.crashes_at.take_if(|at| *at <= now).is_some() && std::mem::take(&mut self.ready) {
            (self.crashes, self.has_turned_unready) = (self.crashes + 1, true);
            self.ready_at = (self.crashes < 3).then_some(now + BACK_OFF * self.crashes);
            self.trouble = Some(Arc::new(Trouble {
                was_ready: true,
                ..Trouble::crash(exit(1, self.crashes))
            }));
        }
    }

    fn diagnose(&mut self, world: &impl World, role: Role, is_refused: bool, now: Timestamp) {
        let is_doomed = !self.ready && self.ready_at.is_none();
        let trouble = if self.exits_thrice_at.take_if(|at| *at <= now).is_some() {
            world.trouble(role, self.release, 3)
        } else if self.trouble.is_some() || !is_doomed {
            return;
        } else if self.placed {
            self.exits_thrice_at = Some(now + THIRD_EXIT);
            world.trouble(role, self.release, 1)
        } else if is_refused {
            Trouble::refusal(NO_QUOTA)
        } else {
            Trouble::unschedulable(NO_ROOM, "cpu 1")
        };
        self.trouble = Some(Arc::new(trouble.quoted_without_secrets()));
    }
}

fn best_first(pod: &Pod) -> (bool, bool) {
    (!pod.ready, !pod.placed)
}

pub(super) fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    u32::try_from(items.count()).unwrap_or(u32::MAX)
}
