//! The target's autoscaler.

use std::collections::BTreeMap;

use super::Plan;
use crate::api::AutoscalerKind;

/// The target's autoscaler, and how the primary's copy differs.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    /// An HPA or a ScaledObject.
    pub kind: AutoscalerKind,
    /// The name of the user's object.
    pub name: String,
    /// The copy's least replicas, where they differ.
    pub primary_min: Option<u32>,
    /// The copy's most replicas, where they differ.
    pub primary_max: Option<u32>,
    /// By trigger name.
    pub primary_queries: BTreeMap<String, String>,
}

impl Plan {
    pub(crate) fn has_keda(&self) -> bool {
        self.autoscaler
            .as_ref()
            .is_some_and(|scaler| scaler.kind == AutoscalerKind::ScaledObject)
    }
}
