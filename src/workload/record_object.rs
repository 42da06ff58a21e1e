//! The object that holds a rollout's record.
//!
//! It is a ControllerRevision, because a namespace's viewers may read those and its editors may not
//! change them, and because a record must not use up a quota on ConfigMaps that a rollout needs.
//! The `data` of that kind cannot change, so the record is in an annotation.

use super::Owner;
use crate::object::Kind;

pub const KIND: Kind = Kind::SNAPSHOT;
/// Its value is that of [`super::OWNER_LABEL`]. The controller's watch leaves out what has it.
pub const LABEL: &str = "serin.flagger.app/record-of";
pub const ANNOTATION: &str = "serin.flagger.app/record";

/// The label selector for one Canary's records, in its namespace.
pub fn selector(canary: &str) -> String {
    format!("{LABEL}={}", Owner::label_value_of(canary))
}
