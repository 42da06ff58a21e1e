//! What the controller's writes do to the virtual cluster.

use std::sync::Arc;

use super::{Cluster, Deployment, Release, Role, Services};
use crate::plan::Plan;
use crate::reconcile;
use crate::rollout::{Action, Desired, Memory};
use crate::router::Routing;
use crate::time::Timestamp;
use crate::workload::autoscaler::Hold;
use crate::workload::{RevisionId, Strategy};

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

impl Cluster {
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
