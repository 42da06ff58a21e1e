//! The MetricTemplate resource.

use std::collections::BTreeMap;
use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SecretRef;
use super::analysis::DURATION;

/// A query and the backend that answers it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "flagger.app",
    version = "v1beta1",
    kind = "MetricTemplate",
    namespaced,
    category = "all",
    derive = "PartialEq",
    doc = "A metric query that Canaries share."
)]
pub struct MetricTemplateSpec {
    /// The backend that answers the query.
    pub provider: MetricProvider,
    /// The query, as a Go template. It can call name, namespace, target, service, ingress, route,
    /// side, workload, interval and variables.
    pub query: String,
}

/// A metrics backend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricProvider {
    /// The backend's API.
    #[serde(rename = "type")]
    pub kind: MetricProviderType,
    /// The backend's base URL.
    pub address: Option<String>,
    /// Headers to send with each query, with a list of values for each name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Vec<String>>,
    /// The Secret with the credentials, in this namespace. Its keys depend on the type: for
    /// Prometheus, token, or username and password.
    pub secret_ref: Option<SecretRef>,
    /// The AWS region, for cloudwatch and for authentication: aws.
    pub region: Option<String>,
    /// For a cloud's managed Prometheus: aws signs each query with SigV4, and google sends an OAuth
    /// token. The key comes from secretRef, or else the controller uses its own identity.
    pub authentication: Option<Cloud>,
    /// For web: where the number is in the answer, such as $.data.errorRate.
    pub json_path: Option<String>,
    /// For web. With GET, the default, the query is a path below the address. With POST it is the body.
    pub method: Option<WebMethod>,
    /// How late the backend's newest point may be, beyond the metric's window. Defaults to 2m, and to
    /// 5m for stackdriver. Cloud metrics can take 20m to reach Datadog.
    #[schemars(pattern(DURATION))]
    pub ingestion_lag: Option<String>,
    /// Accepts any server certificate.
    #[serde(default)]
    pub insecure_skip_verify: bool,
}

/// The backend that a MetricTemplate asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum MetricProviderType {
    #[default]
    Prometheus,
    InfluxDb,
    Datadog,
    ExternalMetrics,
    Stackdriver,
    CloudWatch,
    NewRelic,
    Graphite,
    Dynatrace,
    Keptn,
    Splunk,
    Web,
}

/// A cloud in which the controller can have an identity.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum Cloud {
    Aws,
    Google,
}

/// The HTTP method of a `web` metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum WebMethod {
    #[default]
    Get,
    Post,
}

impl fmt::Display for MetricProviderType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
