//! The object that holds a rollout's record.
//!
//! It is a ControllerRevision, because a namespace's viewers may read those and its editors may not
//! change them, and because a record must not use up a quota on ConfigMaps that a rollout needs.
//! The `data` of that kind cannot change, so the record is in an annotation.

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use super::Owner;
use crate::api::RolloutRecord;
use crate::object::Kind;

/// The kind of object that holds a record.
pub const KIND: Kind = Kind::SNAPSHOT;
/// Its value is that of [`super::OWNER_LABEL`]. The controller's watch leaves out what has it.
pub const LABEL: &str = "serin.flagger.app/record-of";
const ANNOTATION: &str = "serin.flagger.app/record";

/// A record takes the place of the tenth before it, so that none has to be found and deleted.
pub fn slot(number: u32) -> u32 {
    number % RolloutRecord::KEPT
}

pub fn name(canary: &str, number: u32) -> String {
    super::suffixed(canary, &format!("record-{}", slot(number)))
}

/// It goes with its Canary, whatever becomes of the target.
pub fn of(owner: &Owner, record: &RolloutRecord) -> ControllerRevision {
    let text = serde_json::to_string(record).unwrap_or_default();
    ControllerRevision {
        metadata: ObjectMeta {
            name: Some(name(&owner.name, record.number)),
            labels: Some([(LABEL.into(), owner.label_value())].into()),
            annotations: Some([(ANNOTATION.into(), text)].into()),
            owner_references: Some(vec![owner.reference()]),
            ..ObjectMeta::default()
        },
        data: Some(RawExtension(json!({}))),
        revision: record.number.into(),
    }
}

/// `None` unless the object holds a record in this version's format.
pub fn record_in(object: &DynamicObject) -> Option<RolloutRecord> {
    let record = serde_json::from_str::<RolloutRecord>(object.annotations().get(ANNOTATION)?);
    record
        .ok()
        .filter(|it| it.version == RolloutRecord::VERSION)
}

/// The label selector for one Canary's records, in its namespace.
pub fn selector(canary: &str) -> String {
    format!("{LABEL}={}", Owner::label_value_of(canary))
}
