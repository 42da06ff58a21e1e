//! The writes for a Deployment that is released in place.

use kube::api::{DynamicObject, Patch};
use serde::Deserialize;
use serde_json::json;

use super::snapshots;
use crate::controller::cache::summary;
use crate::controller::client::sharing::HOLD_MANAGER;
use crate::controller::client::{MANAGER, Result};
use crate::controller::observe::{Reader, Subject, held};
use crate::object::Kind;
use crate::rollout::Seen;
use crate::workload::held::{ReplicaSet, Step, manifests, revision_of};
use crate::workload::{Owner, PodTemplate, RevisionId, Snapshot};

pub async fn take_step(reader: &mut Reader, subject: &Subject<'_>, step: &Step) -> Result {
    let owner = subject.owner;
    match step {
        Step::Mark { paused, generation } => mark(reader, subject, *paused, *generation).await,
        Step::Create(revision) => create_set(reader, subject, revision).await,
        Step::SetAside(set) => give_set(reader, owner, set, Some(owner)).await,
        Step::Return(set) => give_set(reader, owner, set, None).await,
        Step::Shrink(set, 0) => {
            let key = reader.key(Kind::REPLICA_SET, &set.name);
            let deleted = reader.shared.kube.delete_version(&key, &set.version).await;
            reader.held.sets.iter().for_each(|sets| sets.invalidate());
            deleted
        }
        Step::Shrink(set, replicas) => {
            patch_set(reader, set, json!({ "spec": { "replicas": replicas } })).await
        }
    }
}

async fn mark(
    reader: &mut Reader,
    subject: &Subject<'_>,
    paused: bool,
    generation: Option<i64>,
) -> Result {
    let (plan, live) = (
        subject.plan,
        reader.read(Kind::DEPLOYMENT, &subject.plan.target).await,
    );
    let (shared, key) = (&reader.shared, reader.key(Kind::DEPLOYMENT, &plan.target));
    let Some(live) = live
        .found()
        .filter(|it| generation.is_none_or(|seen| seen == it.generation))
    else {
        return Ok(());
    };
    // Only a policy keeps the next template out of a Deployment that is not paused.
    let lifts_pause =
        !paused && matches!(&live.body, summary::Body::Workload(it) if it.side.paused);
    if lifts_pause && !shared.enforcement.confirm(&shared.kube, &key).await? {
        shared.kube.cache.wake_all(Kind::CANARY);
        return Ok(());
    }
    let [labels, annotations] = manifests::marks(plan.target_kind, &plan.namespace, &plan.target);
    let mut patch = json!({
        "metadata": { "labels": labels, "annotations": annotations },
        "spec": { "paused": paused.then_some(true) },
    });
    if generation.is_some() {
        patch["metadata"]["resourceVersion"] = json!(live.version);
    }
    shared
        .kube
        .patch_as(HOLD_MANAGER, &key, &Patch::Merge(patch))
        .await
        .map(drop)
}

/// The snapshot, and the Deployment as it is.
async fn sources(
    reader: &Reader,
    subject: &Subject<'_>,
    revision: &RevisionId,
) -> Result<Option<(Snapshot, DynamicObject)>> {
    let name = Snapshot::name(&subject.owner.name, revision);
    let snapshot = reader.get_recent(Kind::SNAPSHOT, &name).await?;
    let snapshot = snapshot.as_ref().map(summary::snapshot).transpose()?;
    Ok(snapshot.zip(
        reader
            .get_recent(Kind::DEPLOYMENT, &subject.plan.target)
            .await?,
    ))
}

pub async fn write_canary(
    reader: &mut Reader,
    subject: &Subject<'_>,
    revision: &RevisionId,
    replicas: u32,
) -> Result {
    let Some((snapshot, primary)) = sources(reader, subject, revision).await? else {
        return Ok(());
    };
    let (name, owner) = (subject.plan.canary_workload(), subject.owner);
    let live = reader.read_own(Kind::DEPLOYMENT, &name, owner).await;
    let (kube, key) = (&reader.shared.kube, reader.key(Kind::DEPLOYMENT, &name));
    let manifest = manifests::canary(name, owner, &snapshot, replicas, &primary.data["spec"]);
    match live {
        Seen::Missing => kube.create(&key, &manifest).await.map(drop),
        Seen::Found(_) => kube.replace(&key, &manifest).await.map(drop),
        Seen::Unknown(why) => Err(why.into()),
    }
}

async fn create_set(reader: &Reader, subject: &Subject<'_>, revision: &RevisionId) -> Result {
    let sources = sources(reader, subject, revision).await?;
    let Some(((snapshot, live), deployment)) = sources.zip(subject.owner.target.as_ref()) else {
        return Ok(());
    };
    let manifest = manifests::replica_set(deployment, &snapshot, &live.data["spec"]);
    let key = reader.key(
        Kind::REPLICA_SET,
        manifest["metadata"]["name"].as_str().unwrap_or_default(),
    );
    note(reader, reader.shared.kube.create(&key, &manifest).await)
}

/// Makes `canary`, or else the Deployment, its controller.
async fn give_set(
    reader: &Reader,
    owner: &Owner,
    set: &ReplicaSet,
    canary: Option<&Owner>,
) -> Result {
    let Some(deployment) = &owner.target else {
        return Ok(());
    };
    let owners = manifests::owners(deployment, canary);
    patch_set(
        reader,
        set,
        json!({ "metadata": { "ownerReferences": owners } }),
    )
    .await
}

async fn patch_set(reader: &Reader, set: &ReplicaSet, mut patch: serde_json::Value) -> Result {
    patch["metadata"]["resourceVersion"] = json!(set.version);
    let key = reader.key(Kind::REPLICA_SET, &set.name);
    note(
        reader,
        reader
            .shared
            .kube
            .patch_as(MANAGER, &key, &Patch::Merge(patch))
            .await,
    )
}

fn note(reader: &Reader, written: Result<DynamicObject>) -> Result {
    match (&reader.held.sets, &written) {
        (Some(sets), Ok(set)) => sets.note(set, false),
        (Some(sets), Err(_)) => sets.invalidate(),
        (None, _) => {}
    }
    written.map(drop)
}

/// Makes a lost snapshot again from the ReplicaSet that runs it.
pub async fn mend_snapshot(reader: &mut Reader, subject: &Subject<'_>, id: &RevisionId) -> Result {
    let sides = held::sides(reader, subject.plan, subject.owner).await;
    let Some((sides, set)) = sides.found().and_then(|it| Some((it, it.held.set_of(id)?))) else {
        return Ok(());
    };
    let Some(set) = reader.get(Kind::REPLICA_SET, &set.name).await? else {
        return Ok(());
    };
    let template = PodTemplate::deserialize(&set.data["spec"]["template"]);
    let template = template.map_err(|error| error.to_string())?.without_hash();
    let snapshot = Snapshot {
        revision: revision_of(&template.digest()),
        selector: sides.primary.selector.clone(),
        template,
        verbatim: true,
        inherited: false,
    };
    snapshots::create(reader, subject, &snapshot)
        .await
        .map(drop)
}

/// Leaves the Deployment to release its next template by itself, and to finish what Serin has begun.
pub async fn release(reader: &mut Reader, subject: &Subject<'_>) -> Result {
    let &Subject {
        plan,
        owner,
        memory,
        ..
    } = subject;
    let sides = held::sides(reader, plan, owner).await;
    let sides = sides.require(plan.target_kind, &plan.target)?;
    if sides.held.is_marked {
        if memory.has_promoted() && memory.primary_revision() != Some(&sides.held.revision) {
            return Err(format!("{} holds a template that is not promoted", plan.target).into());
        }
        let mut patch = manifests::release(plan.target_kind);
        patch["metadata"]["resourceVersion"] = json!(sides.live.version);
        let key = reader.key(Kind::DEPLOYMENT, &plan.target);
        reader
            .shared
            .kube
            .patch_as(HOLD_MANAGER, &key, &Patch::Merge(patch))
            .await?;
    }
    // Not before: a paused Deployment would shrink all of them at once.
    for set in sides.held.sets.iter().flatten().filter(|set| set.is_aside) {
        give_set(reader, owner, set, None).await?;
    }
    Ok(())
}
