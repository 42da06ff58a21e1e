//! Freezing a revision with copies of its config, and making again what was deleted of that.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::{DynamicObject, Patch};
use serde_json::json;

use crate::controller::cache::{Key, summary};
use crate::controller::client::{Kube, MANAGER, Result};
use crate::controller::observe::{Reader, Subject};
use crate::object::Kind;
use crate::workload::TEMPLATE_ANNOTATION;
use crate::workload::config::{Checksums, Config, ConfigRef};
use crate::workload::kinds::LiveWorkload;
use crate::workload::{
    PodTemplate, Revision, RevisionId, SPEC_ANNOTATION, SPEC_FINGERPRINT_ANNOTATION, Snapshot,
    Workload,
};

/// Each tracked config with its checksum.
type Contents = BTreeMap<ConfigRef, (String, Config)>;

/// Reads the config afresh. If that finds another revision, the cache now has it too, and says so.
pub async fn take(
    reader: &Reader,
    subject: &Subject<'_>,
    id: &RevisionId,
) -> Result<Option<Snapshot>> {
    let plan = subject.plan;
    let Some(target) = reader.holding(plan, &plan.target).await? else {
        return Ok(None);
    };
    let LiveWorkload {
        template,
        workload,
        is_verbatim,
    } = target?;
    let contents = contents(reader, &workload).await?;
    let snapshot = Snapshot {
        revision: Revision::new(workload.side.template, checksums(&contents)),
        selector: workload.selector,
        template,
        verbatim: is_verbatim,
        inherited: false,
    };
    if snapshot.revision.id != *id {
        return Ok(None);
    }
    store(reader, subject, &snapshot, contents).await?;
    Ok(Some(snapshot))
}

/// Freezes the template of one snapshot with the config of `revision`.
pub async fn derive(
    reader: &Reader,
    subject: &Subject<'_>,
    from: &RevisionId,
    revision: &Revision,
) -> Result {
    let canary = &subject.owner.name;
    let name = Snapshot::name(canary, from);
    let Some(stored) = reader.get(Kind::SNAPSHOT, &name).await? else {
        return Ok(());
    };
    let base = summary::snapshot(&stored)?;
    let mut contents = Contents::new();
    for (config, checksum) in &revision.configs {
        let mut content = tracked(reader, config, config.name()).await?;
        if base.inherited && content.as_ref().is_none_or(|(live, _)| live != checksum) {
            // It is to keep its earlier content, of which Serin has no copy of its own.
            content = tracked(reader, config, &config.flaggers_copy_name()).await?;
        }
        contents.extend(content.map(|content| (config.clone(), content)));
    }
    let snapshot = base.reconfigured(canary, revision);
    store(reader, subject, &snapshot, contents).await
}

pub async fn mend(reader: &Reader, subject: &Subject<'_>, id: &RevisionId) -> Result {
    let &Subject { plan, owner, .. } = subject;
    let target = reader.holding(plan, &plan.target).await?;
    let mut contents = match target.and_then(|target| target.ok()) {
        Some(target) => contents(reader, &target.workload).await?,
        None => Contents::new(),
    };
    if let Some(stored) = reader
        .get(Kind::SNAPSHOT, &Snapshot::name(&owner.name, id))
        .await?
    {
        return store(reader, subject, &summary::snapshot(&stored)?, contents).await;
    }
    if plan.sides().is_in_place() {
        // The target's own kind keeps the template, so a snapshot only has to exist.
        let Some(Ok(target)) = reader.holding(plan, &plan.target).await? else {
            return Ok(());
        };
        let snapshot = Snapshot {
            revision: Revision {
                id: id.clone(),
                template: String::new(),
                configs: Checksums::new(),
            },
            selector: target.workload.selector,
            template: PodTemplate::default(),
            verbatim: true,
            inherited: false,
        };
        return store(reader, subject, &snapshot, contents).await;
    }
    let Some(primary) = reader.holding(plan, &plan.primary_name()).await? else {
        return Ok(());
    };
    let LiveWorkload {
        template, workload, ..
    } = primary?;
    if workload.side.revision.as_ref() != Some(id) {
        return Ok(());
    }
    // A copy's name says which content it had.
    contents.retain(|config, (checksum, _)| {
        let copy = config.copy_name(&owner.name, checksum);
        workload.configs.keys().any(|used| used.name() == copy)
    });
    let snapshot = Snapshot {
        revision: Revision {
            id: id.clone(),
            template: workload.side.template,
            configs: checksums(&contents),
        },
        selector: workload.selector,
        template,
        verbatim: true,
        inherited: false,
    };
    store(reader, subject, &snapshot, contents).await
}

async fn contents(reader: &Reader, target: &Workload) -> Result<Contents> {
    let mut contents = Contents::new();
    for config in target.configs.keys() {
        let content = tracked(reader, config, config.name()).await?;
        contents.extend(content.map(|content| (config.clone(), content)));
    }
    Ok(contents)
}

/// The object of this kind and name with its checksum, if it exists and is tracked.
async fn tracked(
    reader: &Reader,
    like: &ConfigRef,
    name: &str,
) -> Result<Option<(String, Config)>> {
    let key = reader.key(like.kind(), name);
    let content = reader.shared.kube.get_as::<Config>(&key).await?;
    Ok(content.and_then(|content| Some((content.checksum()?, content))))
}

fn checksums(contents: &Contents) -> Checksums {
    let contents = contents.iter();
    contents
        .map(|(config, (checksum, _))| (config.clone(), checksum.clone()))
        .collect()
}

/// Creates the snapshot unless it exists, and a copy of each of `contents` that belongs to it.
async fn store(
    reader: &Reader,
    subject: &Subject<'_>,
    snapshot: &Snapshot,
    mut contents: Contents,
) -> Result {
    let (kube, owner, revision) = (&reader.shared.kube, subject.owner, &snapshot.revision);
    let reference = create(reader, subject, snapshot).await?;
    // A manager per snapshot, so that each adds its own reference to a copy that they share.
    let manager = format!("{MANAGER}-{}", revision.id);
    for (config, name) in Snapshot::copies(&owner.name, revision) {
        let key = reader.key(config.kind(), &name);
        match contents.remove(&config) {
            Some((checksum, content)) if revision.configs.get(&config) == Some(&checksum) => {
                let copy =
                    content.into_labelled_copy(name, reference.clone(), &kube.cache.conventions);
                kube.apply(&key, &manager, &copy).await?;
            }
            _ if snapshot.inherited => {}
            // A restore from a backup brings the copy back without its owner.
            _ => add_owner(kube, &key, &reference).await?,
        }
    }
    Ok(())
}

/// Does nothing if the copy does not exist.
pub async fn add_owner(kube: &Kube, copy: &Key, snapshot: &OwnerReference) -> Result {
    let patch = Patch::Strategic(json!({ "metadata": { "ownerReferences": [snapshot] } }));
    match kube.patch(copy, &patch).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// Gives the reference by which it owns a copy.
pub async fn create(
    reader: &Reader,
    subject: &Subject<'_>,
    snapshot: &Snapshot,
) -> Result<OwnerReference> {
    let (kube, owner, revision) = (&reader.shared.kube, subject.owner, &snapshot.revision);
    let key = reader.key(Kind::SNAPSHOT, &Snapshot::name(&owner.name, &revision.id));
    let stored = match kube
        .create(&key, &snapshot.object(owner, spec_annotations(subject)))
        .await
    {
        Err(error) if error.is_conflict() => kube.get(&key).await?.ok_or(error)?,
        created => created?,
    };
    reader.recent.keep(&key, &stored);
    Ok(reference(&stored))
}

pub fn reference(snapshot: &DynamicObject) -> OwnerReference {
    OwnerReference {
        api_version: Kind::SNAPSHOT.api_version(),
        kind: Kind::SNAPSHOT.kind.into(),
        name: snapshot.name_any(),
        uid: snapshot.uid().unwrap_or_default(),
        ..OwnerReference::default()
    }
}

pub async fn record_spec(reader: &Reader, subject: &Subject<'_>, id: &RevisionId) -> Result {
    let key = reader.key(Kind::SNAPSHOT, &Snapshot::name(&subject.owner.name, id));
    let annotations = spec_annotations(subject);
    let patch = Patch::Merge(json!({ "metadata": { "annotations": annotations } }));
    let kube = &reader.shared.kube;
    kube.patch_metadata(&key, &patch, |metadata| {
        metadata
            .annotations
            .get_or_insert_default()
            .extend(annotations)
    })
    .await
}

fn spec_annotations(subject: &Subject<'_>) -> BTreeMap<String, String> {
    let template = subject
        .plan
        .template
        .as_ref()
        .map(|it| json!(it).to_string());
    BTreeMap::from([
        (TEMPLATE_ANNOTATION.into(), template.unwrap_or_default()),
        (SPEC_ANNOTATION.into(), subject.body.spec.to_string()),
        (
            SPEC_FINGERPRINT_ANNOTATION.into(),
            subject.plan.fingerprint.clone(),
        ),
    ])
}
