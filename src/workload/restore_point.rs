//! What was promoted, in a form that survives a backup. A restore drops a Canary's status and brings
//! the objects back in any order, so this is an annotation on the Canary and on the primary's Service.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use super::RevisionId;
use crate::api::Reason;

pub const RESTORE_POINT_ANNOTATION: &str = "serin.flagger.app/restore-point";
/// Anyone who can edit the Canary can write one, and it goes into status.
const MAX_BYTES: usize = 500;

/// What a Canary must still know after a restore has dropped its status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestorePoint {
    /// Newest first.
    pub promoted: Vec<RevisionId>,
    /// The target's revision, if it has had its rollout and is not to have another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejection>,
    /// The digest of its template, if a person turned it down. Then other config changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declined_template: Option<String>,
    /// The primary's, when the rest last changed.
    pub replicas: u32,
    /// The values that `targetPort` has had, newest first.
    pub target_ports: Vec<IntOrString>,
}

/// A revision that was not promoted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// Which it was.
    pub revision: RevisionId,
    /// How its rollout ended.
    pub reason: Reason,
}

impl RestorePoint {
    pub(crate) fn among(annotations: &BTreeMap<String, String>) -> Option<Self> {
        let text = annotations
            .get(RESTORE_POINT_ANNOTATION)
            .filter(|text| text.len() <= MAX_BYTES)?;
        let point: Self = serde_json::from_str(text).ok()?;
        let is_plain = |id: &RevisionId| {
            id.to_string()
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        point.promoted.iter().all(is_plain).then_some(point)
    }
}
