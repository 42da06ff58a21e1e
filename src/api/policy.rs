//! The RolloutPolicy and ClusterRolloutPolicy resources.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// When the selected Canaries may start a rollout, how many at once, and which ship together.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "serin.flagger.app",
    version = "v1alpha1",
    kind = "RolloutPolicy",
    plural = "rolloutpolicies",
    namespaced,
    status = "PolicyStatus",
    derive = "PartialEq",
    doc = "Rules for the rollouts of one namespace."
)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicySpec {
    /// The Canaries that it applies to, by their labels. An empty one selects all.
    pub selector: Option<LabelSelector>,
    /// How many rollouts may have canary pods at once. A group counts as one.
    pub max_concurrent: Option<u32>,
    /// A rollout starts only if it is expected to end within one of these. None means any time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<ReleaseWindow>,
    /// A rollout does not start if it is expected to run during one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub freezes: Vec<Freeze>,
    /// Makes revisions that arrive at about the same time one release, which is promoted or rolled
    /// back as a whole.
    pub together: Option<Together>,
    /// How long a release may be held before it fails. Defaults to a week, plus the freezes in it.
    pub max_wait: Option<String>,
    /// Lets `serin start` skip this policy's cap, windows and freezes.
    #[serde(default)]
    pub allow_override: bool,
}

impl RolloutPolicySpec {
    /// A freeze of all Canaries, from now on.
    pub(crate) fn freezing(
        reason: Option<String>,
        to: Option<Timestamp>,
        allow_override: bool,
    ) -> Self {
        Self {
            freezes: vec![Freeze {
                from: None,
                to,
                reason,
            }],
            allow_override,
            ..Self::default()
        }
    }
}

/// When the selected Canaries may start a rollout, how many at once, and which ship together.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "serin.flagger.app",
    version = "v1alpha1",
    kind = "ClusterRolloutPolicy",
    plural = "clusterrolloutpolicies",
    status = "PolicyStatus",
    derive = "PartialEq",
    doc = "Rules for the rollouts of several namespaces."
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRolloutPolicySpec {
    /// The namespaces that it applies to, by their labels. An empty one selects all.
    pub namespace_selector: Option<LabelSelector>,
    /// What a RolloutPolicy has too.
    #[serde(flatten)]
    pub rules: RolloutPolicySpec,
}

/// A time of the week in which rollouts may run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseWindow {
    /// The days on which it opens. None means every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<Day>,
    /// When it opens, such as "09:00".
    pub from: String,
    /// When it closes, up to "24:00". A time before `from` is on the next day.
    pub to: String,
    /// A name from the IANA database, such as Europe/Berlin. Defaults to UTC.
    pub time_zone: Option<String>,
}

/// A day of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

/// A time in which no rollout may run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Freeze {
    /// When it begins. Without this, it has begun.
    pub from: Option<Timestamp>,
    /// When it ends. Without this, it lasts until it is removed.
    pub to: Option<Timestamp>,
    /// Shown to the people whose releases it holds.
    pub reason: Option<String>,
}

/// Makes the selected Canaries ship as one group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Together {
    /// How long after the first revision the others may arrive. Defaults to 30s.
    pub gather_for: Option<String>,
    /// How long a running member may wait for the others, in all. Defaults to 2h.
    pub max_wait: Option<String>,
}

/// What the controllers make of the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation that a controller last read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What keeps releases from starting until someone mends it. Each controller lists up to ten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub problems: Vec<String>,
}
