//! `spec.service`: the generated Services and the route in front of them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TrafficPolicy;

/// The group of a `gatewayRefs` entry that names none.
pub(crate) const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

const LABEL: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const GROUP: &str = r"^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const KIND: &str = r"^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$";

/// The Services and the route that carry the workload's traffic.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceSpec {
    /// The name of the apex Service, which clients call. The other two Services have -primary and
    /// -canary appended. Defaults to the target's name.
    pub name: Option<String>,
    /// The port of the Services that the generated route leads to. Defaults to the first of ports.
    #[serde(default)]
    pub port: i32,
    /// More ports for the Services.
    #[schemars(length(max = 100))]
    pub ports: Vec<ServicePort>,
    /// The name of that port. Defaults to http.
    pub port_name: Option<String>,
    /// The container port, by number or name. Defaults to port.
    pub target_port: Option<IntOrString>,
    /// The application protocol of the port. With Istio, tcp selects a TCP route.
    pub app_protocol: Option<String>,
    /// Which endpoints the Services prefer.
    #[schemars(extend("enum" = ["PreferClose", "PreferSameZone", "PreferSameNode"]))]
    pub traffic_distribution: Option<String>,
    /// Adds the target's other container ports to the Services.
    #[serde(default)]
    pub port_discovery: bool,
    /// Creates the Services without a cluster IP.
    #[serde(default)]
    pub headless: bool,
    /// The route's limit on a whole request, such as 15s.
    pub timeout: Option<String>,
    /// The route's limit on one request to a backend. Gateway API only.
    pub backend_timeout: Option<String>,
    /// The host names that the route answers for.
    pub hosts: Vec<String>,
    /// The Istio gateways that the route is bound to. Defaults to mesh.
    pub gateways: Vec<String>,
    /// Makes the Istio VirtualService a delegate of another. Excludes hosts and gateways.
    #[serde(default)]
    pub delegation: bool,
    /// The kind of route that Gateway API gets. Defaults to HTTPRoute.
    pub route_kind: Option<RouteKind>,
    /// The parents of that route. Gateway API needs at least one, unless the Canary has routeRefs.
    #[schemars(length(max = 32))]
    pub gateway_refs: Vec<GatewayRef>,
    /// The requests that the route takes. A request needs to meet one entry. Defaults to all
    /// requests.
    #[serde(rename = "match")]
    pub matches: Vec<RouteMatch>,
    /// Changes a request's path or host before it is forwarded.
    pub rewrite: Option<Rewrite>,
    /// How the router retries a failed request. Istio and Contour only.
    pub retries: Option<Retries>,
    /// Changes to request and response headers.
    pub headers: Option<HeaderEdits>,
    /// Backends that always get a copy of each request. Gateway API only; unrelated to
    /// analysis.mirror.
    pub mirror: Vec<Mirror>,
    /// Which cross-origin requests browsers may make.
    pub cors_policy: Option<CorsPolicy>,
    /// The traffic policy of both Istio DestinationRules.
    pub traffic_policy: Option<TrafficPolicy>,
    /// The App Mesh mesh that the workload belongs to.
    pub mesh_name: Option<String>,
    /// The App Mesh virtual services that the workload may call.
    pub backends: Vec<String>,
    /// Labels and annotations for the apex Service and the route.
    pub apex: Option<CustomMetadata>,
    /// Labels and annotations for the primary Service.
    pub primary: Option<CustomMetadata>,
    /// Labels and annotations for the canary Service.
    pub canary: Option<CustomMetadata>,
    /// Keys on the generated Services that belong to other controllers.
    pub unmanaged_metadata: Option<UnmanagedMetadata>,
}

/// A port of the Services.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServicePort {
    /// The port's name. Defaults to its protocol and number, such as tcp-9090.
    pub name: Option<String>,
    /// The port that clients call.
    pub port: i32,
    /// The container port, by number or name. Defaults to port.
    pub target_port: Option<IntOrString>,
    /// TCP, UDP or SCTP. Defaults to TCP.
    pub protocol: Option<PortProtocol>,
    /// The application protocol of the port.
    pub app_protocol: Option<String>,
}

/// The protocol of a Service's port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum PortProtocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

/// The kinds of route that `routeRefs` can name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum RouteKind {
    #[default]
    #[serde(rename = "HTTPRoute")]
    Http,
    #[serde(rename = "GRPCRoute")]
    Grpc,
}

impl std::fmt::Display for RouteKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Metadata for a generated object.
#[serde_with::apply(BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomMetadata {
    /// Labels to set.
    pub labels: BTreeMap<String, String>,
    /// Annotations to set.
    pub annotations: BTreeMap<String, String>,
}

/// Keys whose live values are left alone.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnmanagedMetadata {
    /// Label keys to leave alone.
    pub labels: Vec<String>,
    /// Annotation keys to leave alone.
    pub annotations: Vec<String>,
}

/// A parent of an HTTPRoute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GatewayRef {
    /// The parent's API group. Empty for a Service.
    #[schemars(length(max = 253), pattern(GROUP), extend("default" = GATEWAY_GROUP))]
    pub group: Option<String>,
    /// The parent's kind: Gateway, or Service for a mesh.
    #[schemars(length(min = 1, max = 63), pattern(KIND), extend("default" = "Gateway"))]
    pub kind: Option<String>,
    /// The parent's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The parent's namespace. Defaults to the Canary's.
    #[schemars(length(min = 1, max = 63), pattern(LABEL))]
    pub namespace: Option<String>,
    /// The one listener to attach to, by name.
    #[schemars(length(min = 1, max = 253), pattern(SUBDOMAIN))]
    pub section_name: Option<String>,
    /// The listeners to attach to, by port.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
}

/// Conditions that a request must all meet.
#[serde_with::apply(BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteMatch {
    /// A name for this entry in Istio's access logs.
    pub name: Option<String>,
    /// A condition on the path.
    pub uri: Option<StringMatch>,
    /// A condition on the URL scheme. Istio only.
    pub scheme: Option<StringMatch>,
    /// A condition on the HTTP method. Gateway API takes only exact.
    pub method: Option<StringMatch>,
    /// A condition on the host. Istio only.
    pub authority: Option<StringMatch>,
    /// Conditions on request headers, by name. Gateway API takes exact and regex.
    pub headers: BTreeMap<String, StringMatch>,
    /// Conditions on request headers that must not hold, by name. Istio only.
    pub without_headers: BTreeMap<String, StringMatch>,
    /// Conditions on query parameters, by name. Gateway API takes exact and regex.
    pub query_params: BTreeMap<String, StringMatch>,
    /// Compares the path without regard to case. Istio only.
    pub ignore_uri_case: Option<bool>,
    /// The port that the request was sent to. Istio only.
    pub port: Option<i64>,
    /// The namespace of the calling workload. Istio only.
    pub source_namespace: Option<String>,
    /// Labels of the calling workload. Istio only.
    pub source_labels: BTreeMap<String, String>,
    /// The gateways that this entry applies to. Istio only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gateways: Vec<String>,
}

/// One condition on a text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("maxProperties" = 1))]
pub struct StringMatch {
    /// The text equals this one.
    pub exact: Option<String>,
    /// The text starts with this one.
    pub prefix: Option<String>,
    /// The text matches this regular expression.
    pub regex: Option<String>,
}

/// Changes to a request's URL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rewrite {
    /// The new path.
    pub uri: Option<String>,
    /// The new host.
    pub authority: Option<String>,
    /// With Gateway API, ReplacePrefixMatch replaces only the matched prefix. By default the whole
    /// path is replaced.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

/// A retry policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retries {
    /// The most retries of one request.
    pub attempts: Option<i32>,
    /// The limit on each try, such as 2s.
    pub per_try_timeout: Option<String>,
    /// The failures that are retried, separated by commas.
    pub retry_on: Option<String>,
}

/// Changes to headers in both directions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeaderEdits {
    /// Changes to a request before it is forwarded.
    pub request: Option<HeaderOperations>,
    /// Changes to a response before it is returned.
    pub response: Option<HeaderOperations>,
}

/// Changes to one set of headers.
#[serde_with::apply(BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeaderOperations {
    /// Values to append, by header name.
    pub add: BTreeMap<String, String>,
    /// Values that replace the present ones, by header name.
    pub set: BTreeMap<String, String>,
    /// Names of headers to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
}

/// A permanent copy of the route's requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mirror {
    /// The backend that gets the copies.
    pub backend_ref: Option<BackendRef>,
}

/// A backend of an HTTPRoute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.port) || self.group != '' || self.kind != 'Service'",
    "message": "a Service backend needs a port; set port",
}]))]
pub struct BackendRef {
    /// The backend's API group. Empty for a Service.
    #[schemars(length(max = 253), pattern(GROUP), extend("default" = ""))]
    pub group: Option<String>,
    /// The backend's kind.
    #[schemars(length(min = 1, max = 63), pattern(KIND), extend("default" = "Service"))]
    pub kind: Option<String>,
    /// The backend's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The backend's namespace. Defaults to the Canary's.
    #[schemars(length(min = 1, max = 63), pattern(LABEL))]
    pub namespace: Option<String>,
    /// The backend's port. A Service needs one.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
}

/// A cross-origin resource sharing policy.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CorsPolicy {
    /// The origins that may make requests. This is the form that Gateway API uses.
    pub allow_origin: Vec<String>,
    /// Conditions on the origins that may make requests. Istio only.
    pub allow_origins: Vec<StringMatch>,
    /// The methods that such requests may use.
    pub allow_methods: Vec<String>,
    /// The headers that such requests may carry.
    pub allow_headers: Vec<String>,
    /// The response headers that scripts may read.
    pub expose_headers: Vec<String>,
    /// Whether such requests may carry credentials.
    pub allow_credentials: Option<bool>,
    /// How long a browser may cache the preflight answer, such as 2h.
    pub max_age: Option<String>,
}
