//! The objects of one Canary, and what the controller reads of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::deployment::Room;
use super::{Canary, Deployment, Gateway, HeldDeployment, Role, Services, World};
use crate::api::Loss;
use crate::plan::{Plan, Template};
use crate::policy::{Board, Policy};
use crate::rollout::{Live, Memory, Observed, Seen, StoredSnapshot, Survey};
use crate::time::Timestamp;
use crate::workload::autoscaler::{Hold, Range};
use crate::workload::config::ConfigRef;
use crate::workload::{Revision, RevisionId, Side, Strategy};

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

impl Cluster {
    /// The user's Deployment, and a Canary that was just applied to it.
    pub fn new(plan: Plan, replicas: u32, strategy: Strategy) -> Self {
        let target = Deployment::new(Role::Canary, Release::FIRST, replicas, strategy);
        let target = target.of_kind(plan.target_kind);
        let is_held = plan.is_held;
        let mut cluster = Self {
            canary: Canary::new(plan),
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

    pub(super) fn has_config_of(&self, release: Release) -> bool {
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
}
