//! Who owns an object's fields. An apply removes only what its own manager has applied, so what
//! Flagger wrote would stay for ever unless it is signed over.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{Kube, MANAGER, Result, setting};
use crate::controller::cache::Key;
use crate::time::Timestamp;

pub const FLAGGER: &str = "flagger";
/// Flagger restores a user's VirtualService from this, should it come back.
const SAVED_ORIGINAL: &str = "f:flagger.kubernetes.io/original-configuration";

/// The latest time among the chosen entries, to the second.
pub fn last_write(
    object: &DynamicObject,
    is_chosen: impl Fn(&ManagedFieldsEntry) -> bool,
) -> Option<Timestamp> {
    let chosen = object
        .managed_fields()
        .iter()
        .filter(|entry| is_chosen(entry));
    let time = |entry: &ManagedFieldsEntry| entry.time.as_ref().map(Timestamp::from);
    chosen.map(|entry| time(entry).unwrap_or_default()).max()
}

pub async fn take_from_flagger(kube: &Kube, key: &Key) -> Result {
    let Some(object) = kube.get(key).await? else {
        return Ok(());
    };
    let Some(entries) = signed_over(object.managed_fields(), key.kind.api_version()) else {
        return Ok(());
    };
    let patch = setting([
        (
            "/metadata/resourceVersion",
            json!(object.resource_version()),
        ),
        ("/metadata/managedFields", json!(entries)),
    ])?;
    kube.patch(key, &patch).await.map(drop)
}

/// With Flagger's entries merged into that of our applies. `None` if it has none.
fn signed_over(entries: &[ManagedFieldsEntry], version: String) -> Option<Vec<ManagedFieldsEntry>> {
    let is_of = |entry: &ManagedFieldsEntry, manager| {
        entry.manager.as_deref() == Some(manager) && entry.subresource.is_none()
    };
    let mut ours = entries.iter().find(|entry| is_of(entry, FLAGGER))?.clone();
    let (merged, mut kept): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(|entry| {
        is_of(entry, FLAGGER)
            || is_of(entry, MANAGER) && entry.operation.as_deref() == Some("Apply")
    });
    let fields = &mut ours.fields_v1.get_or_insert_default().0;
    for more in merged.into_iter().filter_map(|entry| entry.fields_v1) {
        unite(fields, more.0);
    }
    if let Some(Value::Object(annotations)) = fields.pointer_mut("/f:metadata/f:annotations") {
        annotations.remove(SAVED_ORIGINAL);
    }
    (ours.manager, ours.operation) = (Some(MANAGER.into()), Some("Apply".into()));
    ours.api_version = Some(version);
    kept.push(ours);
    Some(kept)
}

fn unite(fields: &mut Value, more: Value) {
    match (fields, more) {
        (Value::Object(fields), Value::Object(more)) => {
            for (name, inner) in more {
                unite(fields.entry(name).or_insert(json!({})), inner);
            }
        }
        (fields, more) => *fields = more,
    }
}
