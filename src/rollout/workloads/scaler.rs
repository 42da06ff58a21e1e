//! The primary's copy of the target's autoscaler.

use serde::{Deserialize, Serialize};

use super::Workloads;
use crate::api::AutoscalerKind;
use crate::object::primary_name;
use crate::plan::Plan;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::workload::autoscaler::Hold;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PrimaryScaler {
    #[serde(rename = "scaler")]
    name: Option<String>,
    #[serde(rename = "scalerKind")]
    kind: AutoscalerKind,
}

impl PrimaryScaler {
    fn planned(plan: &Plan) -> Self {
        let source = plan.autoscaler.as_ref();
        Self {
            name: source.map(|source| primary_name(&source.name)),
            kind: source.map(|source| source.kind).unwrap_or_default(),
        }
    }
}

impl Workloads {
    /// The primary's autoscaler, if the plan no longer has it.
    pub fn former_scaler(&self, plan: &Plan) -> Option<(AutoscalerKind, &str)> {
        let name = self.scaler.name.as_ref()?;
        (self.scaler != PrimaryScaler::planned(plan)).then_some((self.scaler.kind, name))
    }

    /// A copy that the spec no longer asks for would go on scaling the primary.
    pub fn drop_former_scaler(&mut self, cx: &mut Context) {
        match self.scaler.name.clone() {
            Some(former) if cx.observed.has_former_scaler => {
                cx.act(Action::DropScaler(self.scaler.kind, former))
            }
            _ => self.scaler = PrimaryScaler::planned(cx.plan),
        }
    }

    /// The bounds within which the autoscaler must keep the primary, beside its own.
    pub fn held_replicas(&self, plan: &Plan, is_split: bool, is_resting: bool) -> Option<Hold> {
        // KEDA may scale an idle primary to zero, which would never be ready.
        let must_run = plan.has_keda() && !is_resting;
        (self.cluster_capacity.kept().map(Hold::Exactly))
            .or(is_split.then_some(Hold::AtLeast(self.primary_capacity.baseline)))
            .or(must_run.then_some(Hold::AtLeast(1)))
    }
}
