//! What Serin writes for a held Deployment.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::{ADVICE_ANNOTATION, HELD_LABEL};
use crate::api::TargetKind;
use crate::digest;
use crate::object::Kind;
use crate::workload::kinds::LiveWorkload;
use crate::workload::{Conventions, PodSet, Workload};
use crate::workload::{
    OWNER_LABEL, Owner, REVISION_KEY, Selector, Snapshot, Strategy, TEMPLATE_HASH_LABEL,
};
use kube::api::DynamicObject;

/// Its template, as a snapshot keeps it: with its own labels, and no copy of its config.
pub fn read(object: &DynamicObject, conventions: &Conventions) -> Result<LiveWorkload, String> {
    let set = PodSet::decode(TargetKind::Deployment, object, conventions)?;
    let workload = Workload {
        configs: [].into(),
        ..set.uncopied_workload()?
    };
    Ok(LiveWorkload {
        template: set.template(),
        workload,
        is_verbatim: true,
    })
}

/// A merge patch that ends the hold.
pub fn release(kind: TargetKind) -> Value {
    let spec = if kind.sides().divides_ordinals() {
        json!({ "updateStrategy": { "rollingUpdate": { "partition": 0 } } })
    } else {
        json!({ "paused": null })
    };
    let metadata =
        json!({ "labels": { HELD_LABEL: null }, "annotations": { ADVICE_ANNOTATION: null } });
    json!({ "metadata": metadata, "spec": spec })
}

/// The label and the annotation of a workload that is held.
pub fn marks(kind: TargetKind, namespace: &str, name: &str) -> [BTreeMap<String, String>; 2] {
    let advice = format!(
        "Serin holds new templates back until its Canary has judged them. Without Serin, this releases \
         the present one unchecked: kubectl -n {namespace} patch {} {name} --field-manager=serin \
         --type=merge -p '{}'",
        Kind::from(kind).kind.to_lowercase(),
        release(kind)
    );
    [(HELD_LABEL, "true".into()), (ADVICE_ANNOTATION, advice)]
        .map(|(key, value)| [(key.into(), value)].into())
}

/// Selects the canary's pods, given the selector of the primary's.
pub fn canary_selector(primary: Selector, owner: &Owner) -> Selector {
    primary.and(OWNER_LABEL, &owner.label_value())
}

/// The canary's Deployment. It may be the last side that serves, so it never stops a pod first.
pub fn canary(
    name: String,
    owner: &Owner,
    snapshot: &Snapshot,
    replicas: u32,
    primary: &Value,
) -> Value {
    let mut metadata = owner.metadata(name);
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(REVISION_KEY.into(), snapshot.revision.id.to_string());
    let mut template = snapshot.template.clone();
    template.add_label(OWNER_LABEL, owner.label_value());
    let spec = json!({
        "replicas": replicas,
        "selector": canary_selector(snapshot.selector.clone(), owner).whole,
        "template": template,
        "strategy": Strategy::surging(),
        "minReadySeconds": primary["minReadySeconds"].as_u64().unwrap_or(0),
        "revisionHistoryLimit": 0,
    });
    json!({ "metadata": metadata, "spec": spec })
}

/// A ReplicaSet such as the Deployment would make from the snapshot's template.
pub fn replica_set(deployment: &OwnerReference, snapshot: &Snapshot, spec: &Value) -> Value {
    // Queries know a Deployment's pods by the characters that Kubernetes writes its hashes with.
    const CHARACTERS: [char; 10] = ['4', '5', '6', '7', '8', '9', 'b', 'c', 'd', 'f'];
    let digest = digest::of_json(&json!(snapshot.revision.id));
    let hash: String = (digest.bytes().take(10))
        .map(|byte| CHARACTERS[usize::from(byte) % CHARACTERS.len()])
        .collect();
    let mut template = snapshot.template.clone();
    template.add_label(TEMPLATE_HASH_LABEL, hash.clone());
    json!({
        "metadata": {
            "name": format!("{}-{hash}", deployment.name),
            "labels": template.labels(),
            "ownerReferences": owners(deployment, None),
        },
        "spec": {
            "replicas": spec["replicas"],
            "minReadySeconds": spec["minReadySeconds"],
            "selector": snapshot.selector.clone().and(TEMPLATE_HASH_LABEL, &hash).whole,
            "template": template,
        },
    })
}

/// Of a ReplicaSet. One that a `canary` controls goes back to the Deployment if the Canary is lost.
pub fn owners(deployment: &OwnerReference, canary: Option<&Owner>) -> Vec<OwnerReference> {
    let deployment = OwnerReference {
        controller: canary.is_none().then_some(true),
        ..deployment.clone()
    };
    [deployment]
        .into_iter()
        .chain(canary.map(Owner::reference))
        .collect()
}
