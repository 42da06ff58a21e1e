//! Carries out a decision's writes.

mod drift;
mod generated;
mod scaler;
pub mod snapshots;
mod ticket;

use kube::api::Patch;
use serde_json::json;

use super::FINALIZER;
use super::cache::summary::{self, Body};
use super::client::{Error, Kube, Result};
use super::observe::{Reader, Subject, in_place, network};
use crate::api::{AutoscalerKind, Reason};
use crate::object::Kind;
use crate::rollout::{Action, Desired, Notice, Seen};
use crate::router::Routing;
use crate::workload::kinds::Scaling;
use crate::workload::kinds::in_place::Notes;
use crate::workload::{
    OWNER_LABEL, PodSet, RESTORE_POINT_ANNOTATION, RevisionId, Snapshot, autoscaler,
};

/// Writes are independent, so that one that fails does not keep traffic from being withdrawn.
pub struct Writer<'a> {
    reader: &'a mut Reader,
    subject: &'a Subject<'a>,
    kube: Kube,
    outcome: Outcome,
    /// That of the decision.
    routing: Option<Routing>,
}

#[derive(Default)]
pub struct Outcome {
    pub tried: bool,
    /// The first.
    pub error: Option<Error>,
    pub events: Vec<Notice>,
    /// The last that was taken.
    pub snapshot: Option<Box<Snapshot>>,
}

impl<'a> Writer<'a> {
    pub fn new(reader: &'a mut Reader, subject: &'a Subject<'a>) -> Self {
        Self {
            kube: reader.shared.kube.clone(),
            reader,
            subject,
            outcome: Outcome::default(),
            routing: None,
        }
    }

    pub async fn carry_out(mut self, desired: Option<Desired>, actions: &[Action]) -> Outcome {
        if let Some(desired) = desired {
            self.routing = desired.routing;
            self.generate(desired).await;
            self.mend_owner_references().await;
        }
        for action in actions {
            let done = self.act(action).await;
            self.note(done);
        }
        self.outcome
    }

    fn note(&mut self, result: Result) {
        self.outcome.tried = true;
        self.outcome.error = self.outcome.error.take().or(result.err());
    }

    async fn generate(&mut self, desired: Desired) {
        let events = &mut self.outcome.events;
        for written in generated::write_network(self.reader, self.subject, desired, events).await {
            self.note(written);
        }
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

    /// The primary and the snapshots are not applied, so their marks of ownership are kept here.
    async fn mend_owner_references(&mut self) {
        let owner = self.subject.owner;
        for (kind, name) in self.workload_objects() {
            let Seen::Found(live) = self.reader.read_own(kind, &name, owner).await else {
                continue;
            };
            let label = owner.label_value();
            let is_referred = live.owner_uids.contains(&owner.uid);
            if is_referred == owner.collects_garbage && live.made_for.as_ref() == Some(&label) {
                continue;
            }
            let reference = match owner.collects_garbage {
                true => json!(owner.reference()),
                false => json!({ "$patch": "delete", "uid": owner.uid }),
            };
            let metadata =
                json!({ "labels": { OWNER_LABEL: label }, "ownerReferences": [reference] });
            let patch = Patch::Strategic(json!({ "metadata": metadata }));
            let key = self.reader.key(kind, &name);
            let patched = self
                .kube
                .patch_metadata(&key, &patch, |metadata| owner.mark(metadata))
                .await;
            self.note(patched);
        }
    }

    fn workload_objects(&self) -> Vec<(Kind, String)> {
        let snapshots = self.subject.memory.snapshots().iter();
        let snapshots = snapshots.map(|revision| (Kind::SNAPSHOT, self.snapshot_name(revision)));
        let plan = self.subject.plan;
        let primary = (plan.target_kind.into(), plan.primary_name());
        let primary = Some(primary).filter(|_| plan.target_kind.is_copied());
        primary.into_iter().chain(snapshots).collect()
    }

    async fn act(&mut self, action: &Action) -> Result {
        match action {
            Action::AddFinalizer => {
                set_finalizer(self.reader, &self.subject.owner.name, true).await
            }
            Action::RemoveFinalizer => {
                set_finalizer(self.reader, &self.subject.owner.name, false).await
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
                let source = name.strip_suffix("-primary");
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
            Action::ScaleTarget(replicas) => {
                let plan = self.subject.plan;
                let key = self.reader.key(plan.target_kind.into(), &plan.target);
                match plan.target_kind.driver().scaling {
                    Scaling::Replicas => self.kube.scale(&key, *replicas).await,
                    Scaling::Switch(switch) => {
                        let patch = Patch::Merge(switch(*replicas > 0));
                        self.kube.patch(&key, &patch).await.map(drop)
                    }
                    Scaling::Ordinals => self.amend_target(|notes| notes.canary = *replicas).await,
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
            Action::DeletePod { name, uid } => {
                self.kube
                    .delete(&self.reader.key(Kind::POD, name), uid)
                    .await
            }
            Action::Dismantle => self.dismantle().await,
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
        if plan.is_in_place {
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
        match exists {
            true => self.kube.replace(&key, &primary).await?,
            false => self.kube.create(&key, &primary).await?,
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
                .push(Notice::warning(Reason::SelectorKept, &message));
        }
        Ok(())
    }

    /// For a target that is released in place.
    async fn amend_target(&mut self, change: impl FnOnce(&mut Notes)) -> Result {
        let amended = in_place::amended(self.reader, self.subject, self.routing, change).await;
        match amended.filter(|target| target.needs_writing(self.subject.owner)) {
            Some(target) => target.write(self.reader, self.subject.owner).await,
            None => Ok(()),
        }
    }

    async fn dismantle(&mut self) -> Result {
        let plan = self.subject.plan;
        let (mut doomed, kept) = network::remains(self.reader, self.subject).await;
        for object in kept
            .iter()
            .filter(|it| it.needs_writing(self.subject.owner))
        {
            object.write(self.reader, self.subject.owner).await?;
        }
        let scaler = plan
            .autoscaler
            .iter()
            .map(|source| (source.kind.into(), autoscaler::primary_name(&source.name)));
        doomed.extend(scaler);
        doomed.extend(self.workload_objects());
        for (kind, name) in doomed {
            self.delete_own(kind, &name).await?;
        }
        set_finalizer(self.reader, &plan.name, false).await
    }

    async fn delete_own(&mut self, kind: Kind, name: &str) -> Result {
        match self.reader.read(kind, name).await {
            Seen::Found(live) if live.is_made_for(self.subject.owner) => {
                self.kube
                    .delete(&self.reader.key(kind, name), &live.uid)
                    .await
            }
            Seen::Found(_) | Seen::Missing => Ok(()),
            Seen::Unknown(why) => Err(why.into()),
        }
    }

    fn snapshot_name(&self, revision: &RevisionId) -> String {
        Snapshot::name(&self.subject.owner.name, revision)
    }
}

pub async fn set_finalizer(reader: &mut Reader, name: &str, wanted: bool) -> Result {
    let canary = reader.read(Kind::CANARY, name).await;
    let canary = canary.require(Kind::CANARY.kind, name)?;
    let Body::Canary(body) = &canary.body else {
        return Ok(());
    };
    let others = body
        .finalizers
        .iter()
        .map(String::as_str)
        .filter(|name| *name != FINALIZER);
    let finalizers: Vec<_> = others.chain(wanted.then_some(FINALIZER)).collect();
    let patch =
        json!({ "metadata": { "resourceVersion": canary.version, "finalizers": finalizers } });
    let key = reader.key(Kind::CANARY, name);
    match reader.shared.kube.patch(&key, &Patch::Merge(patch)).await {
        // Removing the last finalizer deletes the Canary, which the answer does not show.
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
