//! Keeps the Canary and the target as the owners of what Serin made.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DynamicObject, Patch};
use serde_json::json;

use super::snapshots;
use crate::controller::cache::summary::{Body, Summary};
use crate::controller::client::Result;
use crate::controller::observe::{Reader, Subject, route_objects};
use crate::json;
use crate::object::{Kind, primary_name};
use crate::rollout::Seen;
use crate::workload::{LEFT_ANNOTATION, RESTORE_POINT_ANNOTATION, Snapshot};

/// The workloads that Serin may have made, and the snapshots.
pub fn workload_objects(subject: &Subject<'_>) -> Vec<(Kind, String)> {
    let plan = subject.plan;
    let snapshots = subject.memory.snapshots().iter();
    let snapshots = snapshots.map(|id| (Kind::SNAPSHOT, Snapshot::name(&subject.owner.name, id)));
    let canary = plan.is_held.then(|| plan.canary_workload());
    let copy = (plan.sides().copies_pods() || plan.is_held).then(|| primary_name(&plan.target));
    let workloads = canary
        .into_iter()
        .chain(copy)
        .map(|name| (plan.target_kind.into(), name));
    workloads.chain(snapshots).collect()
}

/// The primary's autoscalers: the one of the spec, and one that is yet to be deleted.
pub fn scalers(subject: &Subject<'_>) -> Vec<(Kind, String)> {
    let planned = subject.plan.autoscaler.iter();
    let planned = planned.map(|it| (it.kind.into(), primary_name(&it.name)));
    let former = subject.memory.former_scaler(subject.plan);
    planned
        .chain(former.map(|(kind, name)| (kind.into(), name.into())))
        .collect()
}

/// Every object that Serin may have made or adopted. The primary's Service lists the routes, so it
/// comes after them.
pub async fn all_objects(reader: &mut Reader, subject: &Subject<'_>) -> Vec<(Kind, String)> {
    let plan = subject.plan;
    let mut objects = Vec::new();
    if plan.has_service {
        objects.extend(route_objects::all_listed(reader, subject).await);
        let services = plan.services().into_iter().chain(subject.former_services());
        objects.extend(services.map(|name| (Kind::SERVICE, name)));
    }
    objects.extend(scalers(subject));
    objects.extend(workload_objects(subject));
    objects
}

pub async fn mend_all(reader: &mut Reader, subject: &Subject<'_>) -> Result {
    let objects = all_objects(reader, subject).await;
    mend(reader, subject, objects).await.unwrap_or(Ok(()))
}

/// Gives the first error, or `None` if no object needs a write.
pub async fn mend(
    reader: &mut Reader,
    subject: &Subject<'_>,
    objects: Vec<(Kind, String)>,
) -> Option<Result> {
    let mut outcome: Option<Result> = None;
    for (kind, name) in objects {
        if reader.shared.kube.can_own(kind)
            && let Seen::Found(live) = reader.read_own(kind, &name, subject.owner).await
            && needs_marks(&live, subject, is_spared(reader, subject, kind, &live))
        {
            let marked = Box::pin(mark(reader, subject, (kind, &name), &live)).await;
            outcome = Some(outcome.unwrap_or(Ok(())).and(marked));
        }
    }
    outcome
}

/// Such an object gets its owners, and no label yet.
fn is_spared(reader: &Reader, subject: &Subject<'_>, kind: Kind, live: &Summary) -> bool {
    live.flagger_wrote.is_some()
        && subject.plan.provider.kinds().contains(&kind)
        && subject.spares_route(reader)
}

fn needs_marks(live: &Summary, subject: &Subject<'_>, is_spared: bool) -> bool {
    let owner = subject.owner;
    // A deletion in the foreground, or one that orphans, takes the Canary's reference away.
    let lacks_canary = !subject.canary.deleting && !live.owner_uids.contains(&owner.uid);
    !live.deleting
        && (lacks_canary
            || owner.target_is_missing_from(&live.owner_uids)
            || live.made_for != Some(owner.label_value()) && !is_spared
            || live.left_behind.is_some() && has_taken_over(subject))
}

/// Whether this Canary has stored what an earlier one left for it to know.
fn has_taken_over(subject: &Subject<'_>) -> bool {
    !subject.canary.deleting && subject.memory.primary_revision().is_some()
}

async fn mark(
    reader: &mut Reader,
    subject: &Subject<'_>,
    (kind, name): (Kind, &str),
    live: &Summary,
) -> Result {
    let Some(object) = reader.get(kind, name).await? else {
        return Ok(());
    };
    if let Body::Snapshot {
        inherited: true, ..
    } = live.body
    {
        keep_flaggers_copies(reader, subject, &object).await?;
    }
    let is_spared = is_spared(reader, subject, kind, live);
    let edit = |metadata: &mut ObjectMeta| {
        let labels = is_spared.then(|| metadata.labels.clone());
        subject.owner.mark(metadata);
        if let Some(labels) = labels {
            metadata.labels = labels;
        }
        if let Some(annotations) = &mut metadata.annotations
            && has_taken_over(subject)
            && annotations.remove(LEFT_ANNOTATION).is_some()
            && kind != Kind::SERVICE
        {
            annotations.remove(RESTORE_POINT_ANNOTATION);
        }
    };
    let mut marked = object.metadata.clone();
    edit(&mut marked);
    let mut changes = json::merge_patch(&json!(object.metadata), &json!(marked));
    // The list of owners is replaced as a whole.
    json::set(
        &mut changes,
        "resourceVersion",
        json!(marked.resource_version),
    );
    let (key, patch) = (reader.key(kind, name), json!({ "metadata": changes }));
    reader
        .shared
        .kube
        .patch_metadata(&key, &Patch::Merge(patch), edit)
        .await
}

/// Flagger's copies of the config belong to the Canary, and must last as long as the primary does.
async fn keep_flaggers_copies(
    reader: &mut Reader,
    subject: &Subject<'_>,
    snapshot: &DynamicObject,
) -> Result {
    let primary = reader.primary(subject.plan, subject.owner).await;
    let keeper = snapshots::reference(snapshot);
    for config in primary.found().iter().flat_map(|it| it.configs.keys()) {
        if let Seen::Found(copy) = reader.read(config.kind(), config.name()).await
            && copy.owner_uids == [subject.owner.uid.clone()]
        {
            let key = reader.key(config.kind(), config.name());
            snapshots::add_owner(&reader.shared.kube, &key, &keeper).await?;
        }
    }
    Ok(())
}
