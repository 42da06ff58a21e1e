//! The primary's copy of the target's autoscaler.

use serde::{Deserialize, Serialize};

use crate::api::AutoscalerKind;
use crate::object::primary_name;
use crate::plan::Plan;
use crate::rollout::Action;
use crate::rollout::context::Context;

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

    /// The primary's autoscaler, if the plan no longer has it.
    pub fn former(&self, plan: &Plan) -> Option<(AutoscalerKind, &str)> {
        let name = self.name.as_ref()?;
        (*self != Self::planned(plan)).then_some((self.kind, name))
    }

    /// A copy that the spec no longer asks for would go on scaling the primary.
    pub fn drop_former(&mut self, cx: &mut Context) {
        match self.name.clone() {
            Some(former) if cx.observed.has_former_scaler => {
                cx.act(Action::DropScaler(self.kind, former))
            }
            _ => *self = Self::planned(cx.plan),
        }
    }
}
