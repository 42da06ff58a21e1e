//! The objects of one Canary, and what reading and writing them does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::HeldDeployment;
use super::deployment::Room;
use super::{Deployment, Gateway, Role, Services, World};
use crate::api::{CanaryStatus, Command, Loss, Requests, Verb};
use crate::plan::Template;
use crate::plan::{Plan, SpecError};
use crate::policy::{Board, Policy};
use crate::reconcile;
use crate::rollout::{Action, Desired, Live, Memory, Observed, Seen, StoredSnapshot, Survey};
use crate::router::Routing;
use crate::time::Timestamp;
use crate::workload::autoscaler::{Hold, Range};
use crate::workload::config::ConfigRef;
use crate::workload::{RestorePoint, Revision, RevisionId, Side, Strategy};
use serde_json::Value;

/// A version of the pod template, and one of its ConfigMap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    /// The pod template's version.
    pub template: u32,
    /// The ConfigMap's version.
    pub config: u32,
}

impl Release {
    /// What a new cluster runs.
    pub const FIRST: Self = Self {
        template: 1,
        config: 1,
    };

    /// The images of its template.
    pub fn images(self) -> Vec<String> {
        vec![format!("app:{}", self.template)]
    }

    /// What Serin calls it.
    pub fn revision(self) -> Revision {
        let config = (
            ConfigRef::ConfigMap("settings".into()),
            self.config.to_string(),
        );
        Revision::new(self.template.to_string(), [config].into())
    }
}

/// The objects of one Canary. Change them as a user or another controller would.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// The Canary itself.
    pub canary: Canary,
    /// The user's workload, unless it is deleted.
    pub target: Option<Deployment>,
    /// The primary, once there is one.
    pub primary: Option<Deployment>,
    /// What a Deployment that is released in place has beside its pods.
    pub held: Option<HeldDeployment>,
    /// The route, and what serves it.
    pub gateway: Gateway,
    /// Where the three Services lead.
    pub services: Services,
    /// The port that the pods of each template declare and listen on.
    pub ports: BTreeMap<u32, i32>,
    /// The target's autoscaler, if the plan names one. It scales nothing by itself.
    pub scaler: Range,
    /// The bounds that Serin has given the primary's autoscaler.
    pub held_replicas: Option<Hold>,
    /// How many pods of the two Deployments fit.
    pub room: u32,
    /// A quota sets that limit, and not the nodes.
    pub room_is_quota: bool,
    /// Each with the spec that it keeps.
    pub snapshots: BTreeMap<RevisionId, (Release, Arc<Plan>)>,
    /// The snapshots whose config copy is gone.
    pub lost_copies: BTreeSet<RevisionId>,
    /// What a StatefulSet ran before the promotion that is under way.
    pub(super) former_primary: Option<Release>,
    /// What the Canary does to the objects around the app.
    pub losses: Vec<Loss>,
    /// The RolloutTemplate, unless it is deleted.
    pub template: Option<Arc<Template>>,
    /// Those that select the Canary.
    pub policies: Result<Vec<Arc<Policy>>, String>,
    /// The tickets of all Canaries, as the controller sees them.
    pub board: Board,
    /// The app served before it had its Canary.
    pub target_is_older: bool,
    /// Makes every read of the ConfigMap fail.
    pub config_is_unreadable: bool,
    /// Makes every read of the primary fail.
    pub primary_is_unreadable: bool,
    /// Everything but the Canary is read-only, as under a broken admission webhook.
    pub refuses_writes: bool,
    /// So many more of those writes succeed, and then one fails.
    pub writes_until_failure: Option<u32>,
}

/// A Canary on the virtual cluster.
#[derive(Clone, Debug)]
pub struct Canary {
    /// `namespace/name`
    pub title: String,
    /// Its plan, or why the spec is invalid.
    pub spec: Result<Arc<Plan>, SpecError>,
    /// Its spec, where that names a RolloutTemplate. `spec` is then the plan that was last worked by.
    pub templated: Option<Value>,
    /// What the controller has stored.
    pub status: CanaryStatus,
    /// Set this to delete it.
    pub deleting: bool,
    /// Whether it has Serin's finalizer.
    pub has_finalizer: bool,
    /// The annotation that a backup would keep.
    pub restore_point: Option<RestorePoint>,
    /// This is `spec.suspend`, which counts even in a spec that is invalid.
    pub suspend: bool,
    pub(super) requests: Requests,
    pub(super) generation: i64,
}

/// A write that the controller has made.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// It stored the status.
    Status,
    /// It changed the Services.
    Services(Services),
    /// It had the Services of a held Deployment select this hash, or all pods.
    Selector(Option<String>),
    /// It changed the route.
    Route(Routing),
    /// It changed the bounds of the primary's autoscaler.
    Hold(Option<Hold>),
    /// It carried out one of a decision's actions.
    Action(Action),
}

impl Canary {
    /// Gives it another spec.
    pub fn edit(&mut self, spec: Result<Plan, SpecError>) {
        self.suspend = spec.as_ref().is_ok_and(|plan| plan.suspend);
        (self.spec, self.templated) = (spec.map(Arc::new), None);
        self.generation += 1;
    }

    /// Gives it a spec that names a RolloutTemplate.
    pub fn edit_templated(&mut self, spec: Value) {
        self.suspend = spec["suspend"] == true;
        self.templated = Some(spec);
        self.generation += 1;
    }

    /// Whether it is deleted, and nothing keeps it.
    pub fn is_gone(&self) -> bool {
        self.deleting && !self.has_finalizer
    }

    /// The next command, for what status shows now.
    pub fn command(&self, action: Verb) -> Command {
        Command::next(action, &self.status)
    }

    /// Sets the command annotation.
    pub fn send(&mut self, command: &Command) {
        self.requests.command = Some(json!(command).to_string());
    }

    /// Sets the refresh annotation.
    pub fn refresh(&mut self, token: &str) {
        self.requests.refresh = Some(token.into());
    }

    pub(super) fn version(&self) -> (i64, bool, &Requests) {
        (self.generation, self.deleting, &self.requests)
    }
}

impl Cluster {
    /// The user's Deployment, and a Canary that was just applied to it.
    pub fn new(plan: Plan, replicas: u32, strategy: Strategy) -> Self {
        let target = Deployment::new(Role::Canary, Release::FIRST, replicas, strategy);
        let target = target.of_kind(plan.target_kind);
        let (title, is_held) = (format!("{}/{}", plan.namespace, plan.name), plan.is_held);
        let mut cluster = Self {
            canary: Canary {
                suspend: plan.suspend,
                spec: Ok(Arc::new(plan)),
                templated: None,
                status: CanaryStatus::default(),
                deleting: false,
                has_finalizer: false,
                title,
                restore_point: None,
                requests: Requests::default(),
                generation: 1,
            },
            target: Some(target),
            primary: None,
            held: None,
            gateway: Gateway::default(),
            services: Services::default(),
            ports: BTreeMap::new(),
            scaler: Range { min: 1, max: 10 },
            held_replicas: None,
            room: u32::MAX,
            room_is_quota: false,
            lost_copies: BTreeSet::new(),
            snapshots: BTreeMap::new(),
            former_primary: None,
            losses: Vec::new(),
            template: None,
            policies: Ok(Vec::new()),
            board: Board::default(),
            target_is_older: false,
            config_is_unreadable: false,
            primary_is_unreadable: false,
            refuses_writes: false,
            writes_until_failure: None,
        };
        if is_held {
            cluster.hold_target();
        }
        cluster
    }

    /// Gives the target another release.
    pub fn push(&mut self, release: Release) {
        if self.held.is_some() {
            return self.push_held(release);
        }
        self.target
            .iter_mut()
            .for_each(|target| target.run(release));
        self.cut_promotion_short();
    }

    /// One side's workload, to change it.
    pub fn deployment(&mut self, role: Role) -> Option<&mut Deployment> {
        match role {
            Role::Canary => self.target.as_mut(),
            Role::Primary => self.primary.as_mut(),
        }
    }

    pub(super) fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let deployments = self.target.iter().chain(&self.primary);
        let changes = deployments
            .filter_map(Deployment::next_change)
            .chain(self.gateway.accepts_at());
        changes.min().map(|at| at.max(now))
    }

    /// Lets Kubernetes and the gateway work. Whether anything changed.
    pub(super) fn settle(&mut self, world: &impl World, now: Timestamp) -> bool {
        let mut changed = self.gateway.accepts_at().is_some_and(|at| at <= now);
        if changed {
            (self.gateway.effective, self.gateway.effective_since) = (self.gateway.written, now);
        }
        // A pod that takes no time to start is ready in the same instant. Where both sides want
        // room the canary gets it, which is the worse case.
        while self.settle_held()
            || self.settle_pods(Role::Canary, world, now)
            || self.settle_pods(Role::Primary, world, now)
            || self.settle_ordinals()
        {
            changed = true;
        }
        changed
    }

    fn settle_pods(&mut self, role: Role, world: &impl World, now: Timestamp) -> bool {
        let other = match role {
            Role::Canary => &self.primary,
            Role::Primary => &self.target,
        };
        let taken = other.as_ref().map_or(0, Deployment::placed_pods);
        let room = Room {
            pods: self.room.saturating_sub(taken),
            is_quota: self.room_is_quota,
        };
        self.deployment(role)
            .is_some_and(|deployment| deployment.settle(world, room, now))
    }

    fn has_config_of(&self, release: Release) -> bool {
        let target = self.target.as_ref().filter(|_| !self.config_is_unreadable);
        target.is_some_and(|target| target.release.config == release.config)
    }

    pub(super) fn observe(
        &self,
        plan: Option<&Plan>,
        memory: &Memory,
        write_error: Option<String>,
        now: Timestamp,
    ) -> Observed {
        let side = |deployment: &Option<Deployment>| match deployment {
            Some(found) => Seen::Found(Side {
                ports: self.ports_of(found.release),
                has_no_way_back: self.divides_ordinals() && self.former_primary.is_none(),
                ..found.side()
            }),
            None => Seen::Missing,
        };
        let snapshot = |id: &RevisionId| {
            let stored = self
                .snapshots
                .get(id)
                .map(|(release, plan)| StoredSnapshot {
                    revision: release.revision(),
                    images: release.images(),
                    ports: self.ports_of(*release),
                    complete: !self.lost_copies.contains(id),
                    mendable: self.lost_copies.contains(id) && self.has_config_of(*release),
                    live_configs: self.live().ok().map(|live| live.revision.configs),
                    spec_fingerprint: plan.fingerprint.clone(),
                });
            (id.clone(), stored.map_or(Seen::Missing, Seen::Found))
        };
        let has_scaler = plan.is_some_and(|plan| plan.autoscaler.is_some());
        let is_pending = plan
            .and_then(|plan| self.due_services(plan, memory, memory.routing()))
            .is_some()
            || self.due_selection(memory, memory.routing()).is_some();
        let (route, route_status) = self
            .gateway
            .observe(memory.routing().filter(|_| !is_pending));
        let mut observed = Observed {
            generation: self.canary.generation,
            deleting: self.canary.deleting,
            has_finalizer: self.canary.has_finalizer,
            requests: self.canary.requests.clone(),
            target: side(&self.target),
            primary: if self.primary_is_unreadable {
                Seen::Unknown("cannot read the primary".into())
            } else {
                side(&self.primary)
            },
            target_pods: None,
            misplaced_pod: None,
            sides_note: None,
            held: None,
            live: self.live(),
            route,
            route_status,
            sole_rules: Vec::new(),
            survey: Survey::Done(self.losses.clone()),
            target_is_older: self.target_is_older,
            scaler: if has_scaler {
                Seen::Found(self.scaler)
            } else {
                Seen::Missing
            },
            has_former_scaler: false,
            snapshots: memory.snapshots().iter().map(snapshot).collect(),
            restore_point: self.canary.restore_point.clone(),
            restore_point_of_primary: None,
            policies: self.policies.clone(),
            place: Ok(self
                .board
                .places(now)
                .remove(&self.canary.title)
                .unwrap_or_default()),
            write_error,
        };
        self.observe_held(memory, &mut observed);
        observed
    }

    fn live(&self) -> Result<Live, String> {
        let release = self
            .target
            .as_ref()
            .ok_or("the target does not exist")?
            .release;
        if self.config_is_unreadable && self.held.is_none() {
            return Err("cannot read ConfigMap settings".into());
        }
        Ok(Live {
            revision: release.revision(),
            images: release.images(),
            missing_config: None,
        })
    }

    pub(super) fn needed_writes(
        &self,
        plan: &Plan,
        memory: &Memory,
        write: reconcile::Write,
    ) -> Vec<Write> {
        match write {
            reconcile::Write::Network(Desired { routing, .. }) => {
                let services = self
                    .due_services(plan, memory, routing)
                    .map(Write::Services);
                let route = routing.filter(|routing| self.gateway.needs_write(*routing));
                services
                    .into_iter()
                    .chain(self.due_selection(memory, routing))
                    .chain(route.map(Write::Route))
                    .collect()
            }
            reconcile::Write::Autoscalers(Desired { held_replicas, .. })
                if held_replicas != self.held_replicas =>
            {
                vec![Write::Hold(held_replicas)]
            }
            reconcile::Write::Action(action, _) => vec![Write::Action(action.clone())],
            reconcile::Write::Autoscalers(_) | reconcile::Write::Owners => Vec::new(),
        }
    }

    /// A write's answer brings what it touched up to date in a cache that lags behind `live`.
    pub(super) fn catch_up(&mut self, live: &Self, write: &Write) {
        match write {
            Write::Status
            | Write::Action(
                Action::AddFinalizer | Action::RemoveFinalizer | Action::KeepRestorePoint(_),
            ) => self.canary = live.canary.clone(),
            Write::Route(_) => self.gateway = live.gateway.clone(),
            Write::Services(_) => self.services = live.services.clone(),
            Write::Selector(hash) => self
                .held
                .iter_mut()
                .for_each(|held| held.selected_hash.clone_from(hash)),
            Write::Hold(_) => self.held_replicas = live.held_replicas,
            Write::Action(Action::ScaleTarget(_))
                if !live.divides_ordinals() && live.held.is_none() =>
            {
                self.target.clone_from(&live.target)
            }
            Write::Action(Action::PostTicket(_)) => self.board = live.board.clone(),
            Write::Action(_) => *self = live.clone(),
        }
    }

    pub(super) fn write(&mut self, write: &Write, now: Timestamp) -> Result<(), String> {
        if let Some(left) = self
            .writes_until_failure
            .filter(|_| *write != Write::Status)
        {
            self.writes_until_failure = left.checked_sub(1);
            self.writes_until_failure
                .ok_or("the API server did not answer")?;
        }
        match write {
            Write::Status => {}
            Write::Action(Action::AddFinalizer) => self.canary.has_finalizer = true,
            Write::Action(Action::RemoveFinalizer | Action::Leave(_)) => {
                self.canary.has_finalizer = false
            }
            Write::Action(Action::KeepRestorePoint(point)) => {
                self.canary.restore_point = Some(point.clone())
            }
            _ if self.refuses_writes => return Err("the API server refuses the write".into()),
            Write::Action(action) if self.write_held(action) => {}
            Write::Action(
                Action::WriteCanary { .. }
                | Action::DropCanary
                | Action::Hold(_)
                | Action::DropCopy,
            ) => {}
            Write::Selector(hash) => self
                .held
                .iter_mut()
                .for_each(|held| held.selected_hash.clone_from(hash)),
            Write::Route(routing) => self.gateway.write(*routing, now),
            Write::Services(services) => self.services = services.clone(),
            Write::Hold(replicas) => self.held_replicas = *replicas,
            Write::Action(Action::TakeSnapshot(id)) => {
                let live = self.target.as_ref().map(|target| target.release);
                let live = live.filter(|release| release.revision().id == *id);
                if let Some(snapshot) = live.zip(self.canary.spec.clone().ok()) {
                    self.snapshots.insert(id.clone(), snapshot);
                    self.lost_copies.remove(id);
                }
            }
            Write::Action(Action::DeriveSnapshot { from, revision }) => {
                self.derive_snapshot(from, &revision.id)
            }
            Write::Action(Action::MendSnapshot(id)) => self.mend_snapshot(id),
            Write::Action(Action::ScalePrimary(replicas)) => {
                self.primary
                    .iter_mut()
                    .for_each(|primary| primary.scale(*replicas));
            }
            Write::Action(Action::RetryPods(set, at)) => {
                let sides = self.target.iter_mut().chain(&mut self.primary);
                sides.for_each(|side| side.retry_pods(set, *at));
            }
            Write::Action(Action::DeletePod { uid, .. } | Action::EvictPod { uid, .. }) => {
                self.target
                    .iter_mut()
                    .for_each(|target| target.delete_pod(uid));
            }
            Write::Action(Action::RecordSpec(id)) => {
                if let (Some((_, kept)), Ok(plan)) = (self.snapshots.get_mut(id), &self.canary.spec)
                {
                    *kept = Arc::clone(plan);
                }
            }
            Write::Action(Action::DropSnapshot(id)) => drop(self.snapshots.remove(id)),
            Write::Action(Action::DropScaler(..)) => {}
            Write::Action(Action::WritePrimary {
                revision,
                replicas,
                surge,
            }) => self.write_primary(revision, *replicas, *surge),
            Write::Action(Action::ScaleTarget(replicas)) if self.divides_ordinals() => {
                self.move_partition(*replicas)
            }
            Write::Action(Action::ScaleTarget(replicas)) => {
                self.target
                    .iter_mut()
                    .for_each(|target| target.scale(*replicas));
            }
            Write::Action(Action::PostTicket(None)) => self.board.remove(&self.canary.title),
            Write::Action(Action::PostTicket(Some(ticket))) => self.board.rewrite(
                &self.canary.title,
                *ticket.clone(),
                now.as_micros().unsigned_abs(),
            ),
            Write::Action(Action::RestoreTemplate(id)) => {
                let &(release, _) = self.snapshots.get(id).ok_or("its snapshot is gone")?;
                self.push(release);
            }
            Write::Action(Action::Dismantle | Action::RemoveAll) => {
                (self.primary, self.canary.has_finalizer) = (None, false);
                self.snapshots.clear();
            }
        }
        Ok(())
    }

    fn derive_snapshot(&mut self, from: &RevisionId, id: &RevisionId) {
        let (Some((promoted, plan)), Some(target)) = (self.snapshots.get(from), &self.target)
        else {
            return;
        };
        let release = Release {
            config: target.release.config,
            ..*promoted
        };
        if release.revision().id == *id {
            let snapshot = (release, Arc::clone(plan));
            self.snapshots.insert(id.clone(), snapshot);
            self.lost_copies.remove(id);
        }
    }

    fn mend_snapshot(&mut self, id: &RevisionId) {
        let sets = self
            .held
            .iter()
            .flat_map(|held| &held.sets)
            .map(|set| set.release);
        let mut running = self
            .primary
            .iter()
            .map(|primary| primary.release)
            .chain(sets);
        let running = running.find(|release| release.revision().id == *id);
        if let Some(snapshot) = running.zip(self.canary.spec.clone().ok()) {
            self.snapshots.entry(id.clone()).or_insert(snapshot);
        }
        if self
            .snapshots
            .get(id)
            .is_some_and(|(release, _)| self.has_config_of(*release))
        {
            self.lost_copies.remove(id);
        }
    }

    fn write_primary(&mut self, revision: &RevisionId, replicas: Option<u32>, surge: bool) {
        let Some(&(release, _)) = self.snapshots.get(revision) else {
            return;
        };
        if self.divides_ordinals() {
            return self.name_primary(release);
        }
        let (kind, nodes) = self
            .target
            .as_ref()
            .map_or_else(Default::default, |target| (target.kind, target.nodes));
        let nodes = if kind.sides().has_replicas() {
            1
        } else {
            nodes
        };
        let new =
            || Deployment::new(Role::Primary, release, nodes, Strategy::default()).of_kind(kind);
        let primary = self.primary.get_or_insert_with(new);
        primary.run(release);
        primary.scale(replicas.unwrap_or(primary.replicas));
        if surge {
            primary.strategy = Strategy::default();
        } else if let Some(target) = &self.target {
            primary.strategy = target.strategy.clone();
        }
    }
}
