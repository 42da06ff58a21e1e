//! Changes to the user's objects that leave Serin the owner of no field.
//!
//! A write makes its manager the owner of each field that it changes, and of the whole of an atomic
//! one such as a selector or a route's rules. A server-side apply that is not forced, as Helm 4's,
//! then fails. So Serin removes its entries from `managedFields` after each write.
//!
//! That leaves a moment, and an upgrade tends to hit it: its new pod template makes Serin move the
//! route just as Helm comes to it. Where a tool applies the object, Serin therefore writes under
//! that tool's name, and then puts the tool's entry back as it was.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::{DynamicObject, Patch};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Kube, MANAGER, Result};
use crate::controller::cache::Key;
use crate::json;
use crate::object::Object;

/// Owns what holds a revision back. An apply that would undo it is refused, and quotes this name.
pub const HOLD_MANAGER: &str =
    "serin: leave this field out of your manifest, or it releases unchecked";
/// It forces its applies, and can be told to ignore the fields that Serin owns.
const ARGO_CD: &str = "argocd-controller";
/// The API server sorts the entries again whenever a controller writes the object's status.
const ATTEMPTS: usize = 3;

type Labels = BTreeMap<String, String>;

/// What a write needs to know of an object's `managedFields`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Managers {
    /// The positions of Serin's entries.
    own: Vec<usize>,
    has_applier: bool,
    is_argo_cds: bool,
}

impl Managers {
    pub fn of(object: &DynamicObject) -> Self {
        let is_argo_cds = !positions(object, ARGO_CD).is_empty();
        Self {
            own: positions(object, MANAGER),
            has_applier: !is_argo_cds && applier(object).is_some(),
            is_argo_cds,
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether Serin's entries are to go. Argo CD needs them for as long as a change `lasts`, and
    /// would overlook an edit of those fields in Git if they stayed longer.
    pub fn must_lose_serin(&self, lasts: bool) -> bool {
        !(self.own.is_empty() || self.is_argo_cds && lasts)
    }
}

fn positions(object: &DynamicObject, manager: &str) -> Vec<usize> {
    let entries = object.managed_fields().iter().enumerate();
    let own = entries.filter(|(_, entry)| entry.manager.as_deref() == Some(manager));
    own.map(|(position, _)| position).collect()
}

/// The entry of the tool that applies the object's spec.
fn applier(object: &DynamicObject) -> Option<&ManagedFieldsEntry> {
    object.managed_fields().iter().find(|entry| {
        entry.operation.as_deref() == Some("Apply")
            && entry.subresource.is_none()
            && entry.manager.as_deref() != Some(MANAGER)
            && entry
                .fields_v1
                .iter()
                .any(|fields| fields.0.get("f:spec").is_some())
    })
}

/// Removes Serin's entries. The fields keep their values.
pub async fn disown(kube: &Kube, key: &Key, managers: &Managers) -> Result {
    remove_entries(kube, key, MANAGER, managers.own.clone()).await
}

async fn remove_entries(kube: &Kube, key: &Key, manager: &str, mut own: Vec<usize>) -> Result {
    let mut attempts = 1;
    while !own.is_empty() {
        let operations = own.iter().rev().flat_map(|position| {
            let path = entry_path(*position);
            [
                json!({ "op": "test", "path": format!("{path}/manager"), "value": manager }),
                json!({ "op": "remove", "path": path }),
            ]
        });
        match kube.patch(key, &json_patch(operations.collect())?).await {
            Err(error) if error.is_invalid() && attempts < ATTEMPTS => attempts += 1,
            Err(error) if !error.is_not_found() => return Err(error),
            _ => break,
        }
        let object = kube.get(key).await?;
        own = object.map_or_else(Vec::new, |object| positions(&object, manager));
    }
    Ok(())
}

fn entry_path(position: usize) -> String {
    format!("/metadata/managedFields/{position}")
}

fn json_patch(operations: Value) -> Result<Patch<Value>> {
    let operations = serde_json::from_value(operations).map_err(|error| error.to_string())?;
    Ok(Patch::Json(operations))
}

/// A change that is made on condition of the version that was read, so that no edit is lost.
pub struct Change<'a> {
    pub version: &'a str,
    pub old: &'a Object,
    pub new: &'a Object,
    /// `new` differs from what the user's manifest says.
    pub lasts: bool,
}

impl Change<'_> {
    /// For a target that is released in place. Serin stays the owner while the hold lasts.
    pub async fn hold(&self, kube: &Kube, key: &Key) -> Result<DynamicObject> {
        let patch = Patch::Merge(self.patch(Some(self.version)));
        let written = kube.patch_as(HOLD_MANAGER, key, &patch).await?;
        if !self.lasts {
            remove_entries(kube, key, HOLD_MANAGER, positions(&written, HOLD_MANAGER)).await?;
        }
        Ok(written)
    }

    pub async fn make(&self, kube: &Kube, key: &Key, managers: &Managers) -> Result<DynamicObject> {
        let mut written = None;
        if managers.has_applier && self.old.spec != self.new.spec {
            written = self.apply_as_its_tool(kube, key).await?;
        }
        let written = match written {
            Some(applied) if self.is_made_in(&applied) => applied,
            // An apply cannot remove what its manager does not own.
            applied => {
                let version = applied.and_then(|it| it.resource_version());
                let patch = self.patch(version.as_deref().or(Some(self.version)));
                kube.patch(key, &Patch::Merge(patch)).await?
            }
        };
        let managers = Managers::of(&written);
        if managers.must_lose_serin(self.lasts) {
            disown(kube, key, &managers).await?;
        }
        remove_entries(kube, key, HOLD_MANAGER, positions(&written, HOLD_MANAGER)).await?;
        Ok(written)
    }

    fn patch(&self, version: Option<&str>) -> Value {
        let manifest = |object: &Object, version: Option<&str>| {
            let metadata = json!({ "resourceVersion": version, "labels": object.labels, "annotations": object.annotations });
            json!({ "metadata": metadata, "spec": object.spec })
        };
        json::merge_patch(&manifest(self.old, None), &manifest(self.new, version))
    }

    fn is_made_in(&self, object: &DynamicObject) -> bool {
        let lacks_removed = |old: &Labels, new: &Labels, live: &Labels| {
            old.keys()
                .all(|key| new.contains_key(key) || !live.contains_key(key))
        };
        let (old, new, spec) = (self.old, self.new, &object.data["spec"]);
        lacks_removed(&old.labels, &new.labels, object.labels())
            && lacks_removed(&old.annotations, &new.annotations, object.annotations())
            && self
                .changed_fields()
                .all(|field| new.spec[field].is_null() == spec[field].is_null())
            && new.is_met_by(spec)
    }

    fn changed_fields(&self) -> impl Iterator<Item = &String> {
        let (old, new) = (&self.old.spec, &self.new.spec);
        let fields = [old, new].into_iter().filter_map(Value::as_object);
        fields
            .flat_map(|fields| fields.keys())
            .filter(move |field| old[*field] != new[*field])
    }

    /// What the tool has applied, with this change.
    fn manifest(&self, live: &DynamicObject, tool: &ManagedFieldsEntry) -> Value {
        let fields = tool.fields_v1.as_ref().map_or(&Value::Null, |it| &it.0);
        let mut manifest = owned_part(&json!(live), fields);
        let metadata = &self.patch(Some(self.version))["metadata"];
        json_patch::merge(&mut manifest, &json!({ "metadata": metadata }));
        json_patch::merge(
            &mut manifest,
            &json!({ "metadata": { "name": self.new.name } }),
        );
        for field in self.changed_fields() {
            // Whole, because an apply replaces an atomic field with what it is given.
            json::set(&mut manifest["spec"], field, self.new.spec[field].clone());
        }
        manifest
    }

    /// `None` if no tool applies the object any longer.
    async fn apply_as_its_tool(&self, kube: &Kube, key: &Key) -> Result<Option<DynamicObject>> {
        let live = kube.get(key).await?;
        let Some((live, tool)) = live.as_ref().and_then(|it| Some((it, applier(it)?))) else {
            return Ok(None);
        };
        let name = tool.manager.as_deref().unwrap_or_default();
        let applied = kube.apply(key, name, &self.manifest(live, tool)).await?;
        let mut entries = applied.managed_fields().iter().enumerate();
        let grown = entries.find(|(_, entry)| {
            (&entry.manager, &entry.operation) == (&tool.manager, &tool.operation)
                && entry.fields_v1 != tool.fields_v1
        });
        let Some((position, grown)) = grown else {
            return Ok(Some(applied));
        };
        // Or the tool's next apply would remove what Serin has added, such as a port.
        let path = entry_path(position);
        let restore = json_patch(json!([
            { "op": "test", "path": path, "value": grown },
            { "op": "replace", "path": path, "value": tool },
        ]))?;
        match kube.patch(key, &restore).await {
            // The tool has applied the object meanwhile, so its entry is its own again.
            Err(error) if error.is_invalid() => Ok(Some(applied)),
            restored => restored.map(Some),
        }
    }
}

/// The members of `value` that an entry's `fields` name. A list is taken whole.
fn owned_part(value: &Value, fields: &Value) -> Value {
    let names = fields.as_object().into_iter().flatten();
    let members = names.filter_map(|(name, inner)| {
        let name = name.strip_prefix("f:")?;
        Some((name, owned_part(value.get(name)?, inner)))
    });
    let members: Vec<_> = members.collect();
    if members.is_empty() {
        value.clone()
    } else {
        members.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Kind;

    #[test]
    fn the_tools_manifest_keeps_its_fields_and_gains_only_the_change() {
        let fields = json!({
            "f:metadata": { "f:labels": { "f:chart": {} } },
            "f:spec": { "f:type": {}, "f:ports": { "k:{\"port\":80}": { ".": {}, "f:port": {} } } },
        });
        let live = DynamicObject::deserialize(json!({
            "metadata": {
                "name": "shop",
                "labels": { "chart": "shop", "others": "theirs" },
                "managedFields": [{ "manager": "helm", "operation": "Apply", "fieldsV1": fields }],
            },
            "spec": {
                "type": "NodePort", "clusterIP": "10.96.0.9", "ports": [{ "port": 80 }],
                "selector": { "app": "shop", "tier": "web" },
            },
        }))
        .unwrap();
        let old = Object::of(Kind::SERVICE, &live);
        let mut new = old.clone();
        new.spec["selector"]["app"] = json!("shop-primary");
        new.annotations.insert("found".into(), "shop".into());
        let (old, new, version) = (&old, &new, "7");
        let manifest = Change {
            version,
            old,
            new,
            lasts: true,
        }
        .manifest(&live, applier(&live).unwrap());
        let expected = json!({
            "metadata": {
                "name": "shop", "resourceVersion": "7",
                "labels": { "chart": "shop" }, "annotations": { "found": "shop" },
            },
            "spec": {
                "type": "NodePort", "ports": [{ "port": 80 }],
                "selector": { "app": "shop-primary", "tier": "web" },
            },
        });
        assert_eq!(manifest, expected);
    }
}
