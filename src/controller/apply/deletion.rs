//! The last writes for a deleted Canary. Each of its three ends removes the finalizer.

use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, Patch};
use serde_json::json;
use tracing::warn;

use super::{finalizer, owners, scaler};
use crate::adoption;
use crate::controller::cache::summary;
use crate::controller::client::{Result, setting, sharing};
use crate::controller::observe::generated::{Generated, read_unclaimed};
use crate::controller::observe::{Reader, Subject, in_place, network};
use crate::object::Kind;
use crate::rollout::Seen;
use crate::workload::{
    LEFT_ANNOTATION, Owner, RESTORE_POINT_ANNOTATION, RevisionId, Snapshot, record_object,
};

/// The target serves again.
pub async fn dismantle(reader: &mut Reader, subject: &Subject<'_>) -> Result {
    let &Subject { plan, owner, .. } = subject;
    if let Some(driver) = plan.sides().in_place() {
        let target = in_place::target(reader, plan, driver).await;
        let (target, _) = target.require(plan.target_kind, &plan.target)?;
        if target.notes.primary.is_some() && !(driver.is_settled)(target) {
            return Err(format!("{} has not taken its template in yet", plan.target).into());
        }
    }
    owners::mend_all(reader, subject).await?;
    let (mut unwanted, kept) = network::remains(reader, subject).await;
    for object in kept.iter().filter(|it| it.needs_writing(owner)) {
        object.write(reader, owner).await?;
    }
    if plan.is_held {
        super::held::release(reader, subject).await?;
    }
    unwanted.extend(owners::scalers(subject));
    unwanted.extend(owners::workload_objects(subject));
    for (kind, name) in unwanted {
        delete_own(reader, owner, kind, &name).await?;
    }
    release(reader, owner).await
}

/// The target is gone.
pub async fn remove_all(reader: &mut Reader, subject: &Subject<'_>) -> Result {
    let &Subject { plan, owner, .. } = subject;
    // Garbage collection may have taken the Service that lists them.
    let mut objects = network::route_names(reader, subject).await;
    objects.extend(owners::all_objects(reader, subject).await);
    for (kind, name) in objects {
        let Seen::Found(live) = read_unclaimed(reader, kind, &name, owner).await else {
            continue;
        };
        if live.is_made_for(owner) {
            reader
                .shared
                .kube
                .delete(&reader.key(kind, &name), &live.uid)
                .await?;
        } else if let Some(object) = live.object(kind, &name) {
            let restored = Generated::amending(adoption::users_route(plan, object), live);
            if restored.needs_writing(owner) {
                restored.write(reader, owner).await?;
            }
        }
    }
    if let Some(source) = plan.autoscaler.as_ref().filter(|_| plan.has_keda()) {
        scaler::pause(reader, &source.name, None)
            .await
            .transpose()?;
    }
    release(reader, owner).await
}

/// The primary stays. No failure here may keep the Canary, whose deadlines have passed.
pub async fn leave(reader: &mut Reader, subject: &Subject<'_>, note: &str) -> Result {
    let &Subject { plan, owner, .. } = subject;
    let kube = reader.shared.kube.clone();
    if owner.target.is_none() || owners::mend_all(reader, subject).await.is_err() {
        kube.orphan(&reader.key(Kind::CANARY, &owner.name), &owner.uid)
            .await?;
    }
    let mut annotations = json!({ LEFT_ANNOTATION: note });
    let key = reader.key(plan.target_kind.into(), &plan.primary_name());
    if plan.sides().copies_pods() {
        // So that the next Canary knows which revision was rejected, even without a Service.
        let point = subject.body.annotations.get(RESTORE_POINT_ANNOTATION);
        annotations[RESTORE_POINT_ANNOTATION] = json!(point);
    }
    let is_ours = reader
        .read_own(key.kind, &key.name, owner)
        .await
        .found()
        .is_some();
    let patch = Patch::Merge(json!({ "metadata": { "annotations": annotations } }));
    if (is_ours || plan.primary_copy().is_none())
        && let Err(error) = kube.patch(&key, &patch).await
    {
        warn!(%error, "the primary stays without its note");
    }
    release(reader, owner).await
}

pub async fn restore_template(
    reader: &mut Reader,
    subject: &Subject<'_>,
    revision: &RevisionId,
) -> Result {
    let &Subject { plan, owner, .. } = subject;
    let stored = reader
        .get(Kind::SNAPSHOT, &Snapshot::name(&owner.name, revision))
        .await?;
    // One that was made again after a loss has no template.
    let snapshot = stored
        .as_ref()
        .map(summary::snapshot)
        .transpose()?
        .filter(|it| it.template.digest() == it.revision.template)
        .ok_or_else(|| format!("the template of revision {revision} is lost; apply it again"))?;
    let kube = &reader.shared.kube;
    let key = reader.key(plan.target_kind.into(), &plan.target);
    let patch = setting([("/spec/template", json!(snapshot.template))])?;
    let written = kube.patch(&key, &patch).await?;
    sharing::disown(kube, &key, &sharing::Managers::of(&written)).await
}

pub async fn delete_own(reader: &mut Reader, owner: &Owner, kind: Kind, name: &str) -> Result {
    match reader.read(kind, name).await {
        Seen::Found(live) if live.is_made_for(owner) => {
            reader
                .shared
                .kube
                .delete(&reader.key(kind, name), &live.uid)
                .await
        }
        Seen::Found(_) | Seen::Missing => Ok(()),
        Seen::Unknown(why) => Err(why.into()),
    }
}

async fn release(reader: &mut Reader, owner: &Owner) -> Result {
    if let Err(error) = delete_orphaned_records(reader, owner).await {
        warn!(%error, "the records of its rollouts may stay");
    }
    finalizer::remove(reader, &owner.name).await
}

/// A deletion that orphans takes away their only owner.
async fn delete_orphaned_records(reader: &Reader, owner: &Owner) -> Result {
    let kube = &reader.shared.kube;
    let api = kube.api::<DynamicObject>(Kind::SNAPSHOT, Some(reader.namespace()));
    let labelled = record_object::selector(&owner.name);
    let key = reader.key(Kind::CANARY, &owner.name);
    let params = ListParams::default().labels(&labelled);
    let records = kube
        .send("list the records of", &key, api.list_metadata(&params))
        .await?;
    for record in records.iter().filter(|it| it.owner_references().is_empty()) {
        let key = reader.key(Kind::SNAPSHOT, &record.name_any());
        kube.delete(&key, &record.uid().unwrap_or_default()).await?;
    }
    Ok(())
}
