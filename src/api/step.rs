//! One entry of `spec.analysis.steps`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::analysis::DURATION;
use super::crd::step_rules;
use super::{AnalysisMatch, OnDeadline};

/// The longest name of a step, in bytes.
pub(crate) const MAX_STEP_NAME: usize = 63;

/// One state of a rollout. It inherits nothing from the step before.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = step_rules()))]
pub struct StepSpec {
    /// What status, reports, alerts and hooks call it.
    #[schemars(length(max = MAX_STEP_NAME))]
    pub name: Option<String>,
    /// The canary's percentage of the requests that do not meet match. Defaults to 0.
    #[schemars(range(min = 0, max = 100))]
    pub weight: Option<i64>,
    /// The requests that all go to the canary. A request needs to meet one entry.
    #[serde(rename = "match")]
    pub matches: Vec<AnalysisMatch>,
    /// Sends the canary copies of requests, as many as analysis.mirrorWeight says, and no others.
    #[serde(default)]
    pub mirror: bool,
    /// The canary's pods. By default it has enough for all the requests that the step can give it.
    #[schemars(range(min = 1))]
    pub replicas: Option<i64>,
    /// How long the step lasts at least. Defaults to analysis.interval, at which checks run throughout.
    #[schemars(pattern(DURATION))]
    pub duration: Option<String>,
    /// Ends the step at a gate that `serin approve` opens. An empty object gives the defaults.
    pub approval: Option<Approval>,
    /// The names of webhooks and metrics. One that any step names runs only in the steps that do.
    pub checks: Vec<String>,
}

/// A gate at the end of a step. The checks go on while it is shut.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    /// The limit on the wait. Defaults to the controller's --gate-deadline.
    #[schemars(pattern(DURATION))]
    pub deadline: Option<String>,
    /// What happens when the wait expires: rollback (the default) or proceed.
    pub on_deadline: Option<OnDeadline>,
}
