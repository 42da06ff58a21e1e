//! Carries out a decision's writes.

mod deletion;
mod drift;
pub mod finalizer;
mod generated;
mod held;
mod owners;
mod scaler;
pub mod snapshots;
mod ticket;

use kube::api::Patch;
use serde_json::json;

use super::cache::summary;
use super::client::{Kube, Result, sharing};
use super::observe::{Reader, Subject, in_place};
use crate::api::{AutoscalerKind, Reason};
use crate::object::primary_name;
use crate::object::{Kind, PRIMARY_SUFFIX};
use crate::reconcile::Write;
use crate::rollout::{Action, Desired, Event, Seen};
use crate::router::Routing;
use crate::workload::diagnosis::RETRIED_ANNOTATION;
use crate::workload::kinds::in_place::Notes;
use crate::workload::sides::Scaling;
use crate::workload::{PodSet, RESTORE_POINT_ANNOTATION, RevisionId, Snapshot};

pub struct Writer<'a> {
    reader: &'a mut Reader,
    subject: &'a Subject<'a>,
    kube: Kube,
    outcome: &'a mut Outcome,
    /// The first error, or `None` while nothing was written.
    result: Option<Result>,
    /// Where the decision sends requests.
    routing: Option<Routing>,
}

/// What the writes have to tell.
#[derive(Default)]
pub struct Outcome {
    pub events: Vec<Event>,
    /// The last snapshot that was taken.
    pub snapshot: Option<Box<Snapshot>>,
}

impl<'a> Writer<'a> {
    pub fn new(reader: &'a mut Reader, subject: &'a Subject<'a>, outcome: &'a mut Outcome) -> Self {
        Self {
            kube: reader.shared.kube.clone(),
            reader,
            subject,
            outcome,
            result: None,
            routing: None,
        }
    }

    /// Gives the first error, or `None` if nothing needed a write.
    pub async fn write(mut self, write: Write<'_>) -> Option<Result> {
        // Without the target as an owner, a write could hand what serves to garbage collection.
        let is_ownerless = self.subject.canary.deleting && self.subject.owner.target.is_none();
        match write {
            Write::Action(action, desired) => {
                self.routing = desired.and_then(|it| it.routing).filter(|_| !is_ownerless);
                let done = self.act(action).await;
                self.note(done);
                if matches!(action, Action::ScaleTarget(_) | Action::ScalePrimary(_)) {
                    self.disown_target().await;
                }
            }
            _ if is_ownerless => {}
            Write::Network(desired) => {
                let events = &mut self.outcome.events;
                for written in
                    generated::write_network(self.reader, self.subject, desired, events).await
                {
                    self.note(written);
                }
            }
            Write::Autoscalers(desired) => self.write_autoscalers(desired).await,
            Write::Owners => {
                // The others get their owners as they are applied.
                let objects = owners::workload_objects(self.subject);
                self.result = owners::mend(self.reader, self.subject, objects).await;
                self.disown_target().await;
            }
        }
        self.result
    }

    fn note(&mut self, result: Result) {
        self.result = Some(self.result.take().unwrap_or(Ok(())).and(result));
    }

    async fn write_autoscalers(&mut self, desired: Desired) {
        let (owner, range) = (self.subject.owner, desired.held_replicas);
        let scaler = scaler::of_primary(self.reader, self.subject, range).await;
        if let Some(scaler) = scaler.filter(|scaler| scaler.needs_writing(owner)) {
            let written = scaler.write(self.reader, owner).await;
            self.note(written);
        }
        let plan = self.subject.plan;
        if let Some(source) = plan.autoscaler.as_ref().filter(|_| plan.has_keda())
            && let Some(paused) =
                scaler::pause(self.reader, &source.name, desired.canary_size).await
        {
            self.note(paused);
        }
    }

    /// Scaling makes Serin the owner of a field that the user's manifests may set.
    async fn disown_target(&mut self) {
        let plan = self.subject.plan;
        let target = (plan.target_kind.into(), &plan.target);
        let lasts = match plan.is_held {
            true => self.subject.memory.primary_is_short(),
            false => !self.subject.canary.deleting,
        };
        let scaler = plan.autoscaler.iter().map(|it| (it.kind.into(), &it.name));
        for (kind, name) in
            scaler.chain((plan.sides().copies_pods() || plan.is_held).then_some(target))
        {
            if let Seen::Found(live) = self.reader.read(kind, name).await
                && live.managers.must_lose_serin(lasts)
            {
                let key = self.reader.key(kind, name);
                self.note(sharing::disown(&self.kube, &key, &live.managers).await);
            }
        }
    }

    async fn act(&mut self, action: &Action) -> Result {
        match action {
            Action::AddFinalizer => {
                // A pause holds every other write, and a Canary from an earlier release needs this.
                let mended = owners::mend_all(self.reader, self.subject).await;
                finalizer::add(self.reader, &self.subject.owner.name)
                    .await
                    .and(mended)
            }
            Action::RemoveFinalizer => {
                finalizer::remove(self.reader, &self.subject.owner.name).await
            }
            Action::TakeSnapshot(revision) => {
                // So that the cache keeps what is created.
                let key = self
                    .reader
                    .key(Kind::SNAPSHOT, &self.snapshot_name(revision));
                self.reader.subscribe(&key);
                let taken = snapshots::take(self.reader, self.subject, revision).await?;
                self.outcome.snapshot = taken.map(Box::new);
                Ok(())
            }
            Action::DeriveSnapshot { from, revision } => {
                snapshots::derive(self.reader, self.subject, from, revision).await
            }
            Action::MendSnapshot(revision) if self.subject.plan.is_held => {
                held::mend_snapshot(self.reader, self.subject, revision).await
            }
            Action::MendSnapshot(revision) => {
                snapshots::mend(self.reader, self.subject, revision).await
            }
            Action::RecordSpec(revision) => {
                snapshots::record_spec(self.reader, self.subject, revision).await
            }
            Action::DropSnapshot(revision) => {
                self.delete_own(Kind::SNAPSHOT, &self.snapshot_name(revision))
                    .await
            }
            Action::KeepRestorePoint(point) => {
                let annotations = json!({ RESTORE_POINT_ANNOTATION: json!(point).to_string() });
                let patch = Patch::Merge(json!({ "metadata": { "annotations": annotations } }));
                let key = self.reader.key(Kind::CANARY, &self.subject.owner.name);
                self.kube.patch(&key, &patch).await.map(drop)
            }
            Action::PostTicket(wanted) => {
                ticket::post(self.reader, self.subject.owner, wanted.as_deref()).await
            }
            Action::DropScaler(kind, name) => {
                let source = name.strip_suffix(PRIMARY_SUFFIX);
                if let Some(source) = source.filter(|_| *kind == AutoscalerKind::ScaledObject) {
                    scaler::pause(self.reader, source, None).await.transpose()?;
                }
                self.delete_own((*kind).into(), name).await
            }
            Action::WritePrimary {
                revision,
                replicas,
                surge,
            } => self.write_primary(revision, *replicas, *surge).await,
            Action::WriteCanary { revision, replicas } => {
                held::write_canary(self.reader, self.subject, revision, *replicas).await
            }
            Action::DropCanary => {
                self.delete_own(Kind::DEPLOYMENT, &self.subject.plan.canary_workload())
                    .await
            }
            Action::DropCopy => {
                self.delete_own(Kind::DEPLOYMENT, &primary_name(&self.subject.plan.target))
                    .await
            }
            Action::Hold(step) => Box::pin(held::take_step(self.reader, self.subject, step)).await,
            Action::ScaleTarget(replicas) => {
                let plan = self.subject.plan;
                let key = self
                    .reader
                    .key(plan.target_kind.into(), &plan.canary_workload());
                match plan.sides().scaling() {
                    Scaling::Replicas => self.kube.scale(&key, *replicas).await,
                    Scaling::Switch(switch) => {
                        let patch = Patch::Merge(switch(*replicas > 0));
                        self.kube.patch(&key, &patch).await.map(drop)
                    }
                    Scaling::Ordinals => {
                        let candidate = self.subject.memory.latest_revision().cloned();
                        self.amend_target(|notes| {
                            (notes.canary, notes.candidate) = (*replicas, candidate)
                        })
                        .await
                    }
                    Scaling::Fixed => Ok(()),
                }
            }
            Action::ScalePrimary(replicas) => {
                let plan = self.subject.plan;
                let key = self
                    .reader
                    .key(plan.target_kind.into(), &plan.primary_name());
                self.kube.scale(&key, *replicas).await
            }
            Action::RetryPods(set, now) => {
                let patch = Patch::Merge(
                    json!({ "metadata": { "annotations": { RETRIED_ANNOTATION: now } } }),
                );
                let key = self.reader.key(Kind::REPLICA_SET, set);
                self.kube.patch(&key, &patch).await.map(drop)
            }
            Action::DeletePod { name, uid } => {
                self.kube
                    .delete(&self.reader.key(Kind::POD, name), uid)
                    .await
            }
            Action::EvictPod { name, uid } => {
                self.kube
                    .evict(&self.reader.key(Kind::POD, name), uid)
                    .await
            }
            Action::RestoreTemplate(revision) => {
                deletion::restore_template(self.reader, self.subject, revision).await
            }
            Action::Dismantle => deletion::dismantle(self.reader, self.subject).await,
            Action::RemoveAll => deletion::remove_all(self.reader, self.subject).await,
            Action::Leave(note) => deletion::leave(self.reader, self.subject, note).await,
        }
    }

    async fn write_primary(
        &mut self,
        revision: &RevisionId,
        replicas: Option<u32>,
        surge: bool,
    ) -> Result {
        let &Subject { plan, owner, .. } = self.subject;
        let kind = plan.target_kind;
        if plan.sides().is_in_place() {
            return self.amend_target(|notes| notes.promote(revision)).await;
        }
        if !kind.runs_pods() {
            // It is among the Services, which follow from the state.
            return Ok(());
        }
        let Some(stored) = self
            .reader
            .get_recent(Kind::SNAPSHOT, &self.snapshot_name(revision))
            .await?
        else {
            return Ok(());
        };
        let snapshot = summary::snapshot(&stored)?;
        let target = self.reader.pod_set(kind, &plan.target).await?;
        let key = self.reader.key(kind.into(), &plan.primary_name());
        let existing = match self.kube.cache.lookup(&key) {
            // If it does exist, creating it fails, and the cache learns of that.
            Some(None) => None,
            _ => self.reader.pod_set(kind, &key.name).await?,
        };
        let exists = existing.is_some();
        let mut primary = existing.unwrap_or_else(|| {
            PodSet::new_primary(kind, key.name.clone(), owner, &snapshot, target.as_ref())
        });
        primary.run(&snapshot, owner, target.as_ref(), replicas);
        if surge {
            primary.surge();
        }
        let kept = primary.kept_labels(&snapshot, owner).join(", ");
        if plan.trades_replicas() && plan.has_service {
            primary.join_pool(owner);
        }
        if exists {
            self.kube.replace(&key, &primary).await?
        } else {
            self.kube.create(&key, &primary).await?
        };
        if !kept.is_empty() {
            let message = format!(
                "The selector of {} has changed, but Kubernetes does not allow the selector of {} to \
                 change. Its pods therefore keep their earlier values of these labels: {kept}. Check \
                 that whatever selects them still does.",
                plan.target, key.name
            );
            self.outcome
                .events
                .push(Event::warning(Reason::SelectorKept, &message));
        }
        Ok(())
    }

    /// Changes what Serin has noted on a target that is released in place.
    async fn amend_target(&mut self, change: impl FnOnce(&mut Notes)) -> Result {
        let amended = in_place::amended(self.reader, self.subject, self.routing, change).await;
        match amended.filter(|target| target.needs_writing(self.subject.owner)) {
            Some(target) => target.write(self.reader, self.subject.owner).await,
            None => Ok(()),
        }
    }

    async fn delete_own(&mut self, kind: Kind, name: &str) -> Result {
        deletion::delete_own(self.reader, self.subject.owner, kind, name).await
    }

    fn snapshot_name(&self, revision: &RevisionId) -> String {
        Snapshot::name(&self.subject.owner.name, revision)
    }
}
