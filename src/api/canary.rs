//! The Canary resource and its references to other objects.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::crd::admission_rules;
use super::{Analysis, CanaryStatus, RouteKind, ServiceSpec};

/// Every value of `spec.provider` that the schema admits, implemented or not.
pub const PROVIDER_NAMES: [&str; 20] = [
    "apisix",
    "appmesh",
    "appmesh:v1beta2",
    "contour",
    "gatewayapi:v1",
    "gatewayapi:v1beta1",
    "gloo",
    "istio",
    "knative",
    "kubernetes",
    "kuma",
    "linkerd",
    "nginx",
    "osm",
    "replicas",
    "skipper",
    "smi:v1alpha1",
    "smi:v1alpha2",
    "smi:v1alpha3",
    "traefik",
];

/// The workload to release, how traffic reaches it, and how a new revision is judged.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "flagger.app",
    version = "v1beta1",
    kind = "Canary",
    plural = "canaries",
    namespaced,
    status = "CanaryStatus",
    category = "all",
    derive = "PartialEq",
    doc = "Releases each new revision of a workload step by step, and promotes it or rolls it back."
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = admission_rules()))]
pub struct CanarySpec {
    /// The router that splits traffic. It also selects the built-in metric queries. Defaults to the
    /// controller's --mesh-provider.
    #[schemars(extend("enum" = PROVIDER_NAMES))]
    pub provider: Option<String>,
    /// The Prometheus URL for built-in metrics and inline queries. Defaults to the controller's
    /// --metrics-server.
    pub metrics_server: Option<String>,
    /// How long a rollout waits for pods to be ready, for a route to be accepted, or for the
    /// metrics backend to recover. Defaults to 600.
    pub progress_deadline_seconds: Option<i64>,
    /// The limit on a whole rollout, from the start of Progressing until the primary is written. One
    /// that reaches it is rolled back. Defaults to the controller's --rollout-deadline, or none.
    #[schemars(pattern(super::analysis::DURATION))]
    pub rollout_deadline: Option<String>,
    /// The workload to release, in the Canary's namespace.
    pub target_ref: TargetRef,
    /// Releases a Deployment in place: it stays the primary, with its own labels, replicas and
    /// autoscaler, and a new template is held until it has passed. Otherwise the primary is a copy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
    /// The target's autoscaler. The primary gets a copy of it.
    pub autoscaler_ref: Option<AutoscalerRef>,
    /// The Ingress that the nginx and skipper providers copy.
    pub ingress_ref: Option<ObjectRef>,
    /// The ApisixRoute that the apisix provider copies.
    pub route_ref: Option<ObjectRef>,
    /// Your own Gateway API routes that lead to the apex Service. Serin splits their references to it
    /// during a rollout, and generates no route.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub route_refs: Vec<RouteRef>,
    /// The Gloo Upstream whose settings the generated Upstreams take.
    pub upstream_ref: Option<UpstreamRef>,
    /// The Services and the route that carry the workload's traffic. Optional with the providers
    /// replicas and knative.
    pub service: Option<ServiceSpec>,
    /// The steps of a rollout and the checks that it must pass.
    pub analysis: Analysis,
    /// Promotes a new revision as soon as its pods are ready, without steps or checks.
    #[serde(default)]
    pub skip_analysis: bool,
    /// Rolls back at once, without waiting for the deadline, when pods have a problem that will not
    /// heal, such as an invalid image name or a third crash.
    #[serde(default)]
    pub fail_fast: bool,
    /// What to do when the cluster has no room for a new pod: wait (the default) until the deadline,
    /// borrow replicas of the primary but for the last, or replace that one too, with downtime.
    pub on_unschedulable: Option<OnUnschedulable>,
    /// Has no effect. Deleting a Canary always hands the traffic back to the target.
    #[serde(default)]
    pub revert_on_deletion: bool,
    /// Freezes the Canary as it is, traffic weights and deadlines included.
    #[serde(default)]
    pub suspend: bool,
    /// Any text. A new one makes the status count as out of date until Serin has read the target
    /// again, so that a tool which waits for the Canary cannot take the last verdict for the next.
    pub refresh: Option<String>,
}

/// Whether Serin frees room for pods that fit no node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum OnUnschedulable {
    #[default]
    Wait,
    Borrow,
    Replace,
}

/// A workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// The workload's API version, such as apps/v1.
    pub api_version: String,
    /// The workload's kind.
    pub kind: TargetKind,
    /// The workload's name.
    pub name: String,
}

/// The kinds of workload that a Canary can release.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantArray,
)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum TargetKind {
    DaemonSet,
    #[default]
    Deployment,
    Service,
    StatefulSet,
    // A Canary names it as a Service of Knative's API group.
    #[schemars(skip)]
    KnativeService,
}

impl TargetRef {
    /// The kind, told apart from another of the same name by the API version.
    pub fn resolved_kind(&self) -> TargetKind {
        match self.kind {
            TargetKind::Service if self.api_version.starts_with("serving.knative.dev/") => {
                TargetKind::KnativeService
            }
            kind => kind,
        }
    }
}

impl std::fmt::Display for TargetKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::KnativeService => f.write_str("Knative Service"),
            _ => self.serialize(f),
        }
    }
}

/// An autoscaler of the target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoscalerRef {
    /// Not read: the version follows from the kind.
    pub api_version: String,
    /// The autoscaler's kind.
    pub kind: AutoscalerKind,
    /// The autoscaler's name. The primary's copy has -primary appended.
    pub name: String,
    /// Queries for the primary's ScaledObject, by trigger name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub primary_scaler_queries: BTreeMap<String, String>,
    /// Replica bounds for the primary's copy, where they differ from the original's.
    pub primary_scaler_replicas: Option<ScalerReplicas>,
}

/// The kinds of autoscaler that a Canary can name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum AutoscalerKind {
    #[default]
    HorizontalPodAutoscaler,
    ScaledObject,
}

/// Replica bounds of an autoscaler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalerReplicas {
    /// The fewest replicas of the primary. Only a ScaledObject can have 0.
    #[schemars(range(min = 0))]
    pub min_replicas: Option<i64>,
    /// The most replicas of the primary.
    #[schemars(range(min = 1))]
    pub max_replicas: Option<i64>,
}

/// An object in the Canary's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// The object's API version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's name.
    pub name: String,
}

/// A Gateway API route in the Canary's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteRef {
    /// The route's kind.
    pub kind: RouteKind,
    /// The route's name.
    pub name: String,
}

/// A Gloo Upstream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpstreamRef {
    /// The Upstream's API version.
    pub api_version: String,
    /// Always Upstream.
    pub kind: String,
    /// The Upstream's name.
    pub name: String,
    /// The Upstream's namespace.
    pub namespace: Option<String>,
}

/// An object whose kind follows from the field that names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespacedRef {
    /// The object's name.
    pub name: String,
    /// The object's namespace. Defaults to the Canary's.
    pub namespace: Option<String>,
}

/// A Secret in the namespace of the object that names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
}
