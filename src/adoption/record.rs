//! What Serin found in an object of the user's. The record is an annotation on that object, and is
//! written together with each change, so neither a crash nor a backup can separate the two.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::service::PortChanges;
use crate::json;
use crate::object::{GITOPS_OPT_OUT, Kind, Object};
use crate::workload::OWNER_LABEL;

/// The digest of what was last applied. It tells when a field has been dropped from the spec.
pub const APPLIED_ANNOTATION: &str = "serin.flagger.app/applied";
const FOUND_ANNOTATION: &str = "serin.flagger.app/found";

/// For each key that Serin has set, the value that it had, if any.
type Earlier = BTreeMap<String, Option<String>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    labels: Earlier,
    annotations: Earlier,
    /// The same for the fields of the spec.
    spec: BTreeMap<String, Value>,
    /// A Service's ports stay the user's to edit, so only Serin's changes to them are recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    ports: Option<PortChanges>,
}

pub fn is_recorded(annotations: &BTreeMap<String, String>) -> bool {
    annotations.contains_key(FOUND_ANNOTATION)
}

/// False for an object that Serin has overwritten without a record, as version 0.1 did.
pub fn is_adoptable(annotations: &BTreeMap<String, String>) -> bool {
    is_recorded(annotations) || !annotations.contains_key(APPLIED_ANNOTATION)
}

/// The user's `live` object with what Serin wants of it, and with the record of what that replaces.
/// A route's whole spec is replaced. Of any other spec, only the fields that `wanted` has are.
pub fn take_over(live: &Object, wanted: &Object) -> Object {
    let mut object = give_back(live);
    let mut record = Record {
        labels: overlay(&mut object.labels, &wanted.labels),
        annotations: overlay(&mut object.annotations, &wanted.annotations),
        ..Record::default()
    };
    let fields = |spec: &Value| {
        spec.as_object()
            .into_iter()
            .flat_map(|it| it.keys().cloned())
            .collect::<Vec<_>>()
    };
    let mut replaced = fields(&wanted.spec);
    if live.kind != Kind::SERVICE {
        replaced.extend(fields(&object.spec));
    }
    let found = object.spec.clone();
    for field in replaced {
        json::set(&mut object.spec, &field, wanted.spec[&field].clone());
        match (live.kind, field.as_str()) {
            (Kind::SERVICE, "ports") => {
                record.ports = Some(PortChanges::between(&found, &wanted.spec))
            }
            _ => drop(record.spec.insert(field.clone(), found[&field].clone())),
        }
    }
    object
        .annotations
        .insert(FOUND_ANNOTATION.into(), json!(record).to_string());
    object
}

/// The object without Serin's marks, and with all that its record says it had.
pub fn give_back(live: &Object) -> Object {
    let mut object = live.clone();
    let record = object.annotations.remove(FOUND_ANNOTATION);
    let was_written = object.annotations.remove(APPLIED_ANNOTATION).is_some();
    let Some(record) = record.and_then(|text| serde_json::from_str::<Record>(&text).ok()) else {
        if was_written {
            object.labels.remove(OWNER_LABEL);
            object
                .annotations
                .retain(|key, _| GITOPS_OPT_OUT.iter().all(|(own, _)| own != key));
        }
        return object;
    };
    restore(&mut object.labels, record.labels);
    restore(&mut object.annotations, record.annotations);
    for (field, earlier) in record.spec {
        json::set(&mut object.spec, &field, earlier);
    }
    record
        .ports
        .inspect(|changes| changes.undo(&mut object.spec));
    object
}

fn overlay(entries: &mut BTreeMap<String, String>, wanted: &BTreeMap<String, String>) -> Earlier {
    let set = |(key, value): (&String, &String)| {
        (key.clone(), entries.insert(key.clone(), value.clone()))
    };
    wanted.iter().map(set).collect()
}

fn restore(entries: &mut BTreeMap<String, String>, earlier: Earlier) {
    for (key, value) in earlier {
        match value {
            Some(value) => entries.insert(key, value),
            None => entries.remove(&key),
        };
    }
}
