//! The RolloutTemplate resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Analysis;
use super::crd::template_rules;

/// An analysis that many Canaries share, by naming it in analysis.templateRef.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "serin.flagger.app",
    version = "v1alpha1",
    kind = "RolloutTemplate",
    plural = "rollouttemplates",
    namespaced,
    derive = "PartialEq",
    doc = "Steps and checks that many Canaries share."
)]
#[schemars(extend("x-kubernetes-validations" = template_rules()))]
pub struct RolloutTemplateSpec {
    /// As in a Canary. A MetricTemplate or AlertProvider without a namespace is in this template's.
    pub analysis: Analysis,
}
