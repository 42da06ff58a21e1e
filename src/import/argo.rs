//! The fields of Argo Rollouts' resources. One that begins with an underscore has no bearing on a release.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::api::StringMatch;
use crate::plan::parse_duration;

type Ignored = Option<Value>;

/// A number or a text, where Argo takes either.
#[derive(Clone, Default, Deserialize)]
pub struct Scalar(Value);

impl Scalar {
    pub fn text(&self) -> String {
        self.0
            .as_str()
            .map_or_else(|| self.0.to_string(), String::from)
    }
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    text.parse()
        .map(Duration::from_secs)
        .or_else(|_| parse_duration(text).map_err(|problem| problem.to_string()))
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutSpec {
    pub replicas: Option<u32>,
    pub selector: Option<Value>,
    pub template: Option<Value>,
    pub workload_ref: Option<WorkloadRef>,
    pub min_ready_seconds: Option<u32>,
    pub revision_history_limit: Option<u32>,
    pub progress_deadline_seconds: Option<i64>,
    pub progress_deadline_abort: bool,
    pub paused: bool,
    pub rollback_window: Option<Value>,
    pub strategy: Strategy,
    #[serde(rename = "restartAt")]
    _restart_at: Ignored,
    #[serde(rename = "analysis")]
    _analysis: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadRef {
    pub kind: String,
    pub name: String,
    #[serde(rename = "apiVersion")]
    _api_version: Ignored,
    #[serde(rename = "scaleDown")]
    _scale_down: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub canary: Option<Canary>,
    pub blue_green: Option<BlueGreen>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Canary {
    pub canary_service: Option<String>,
    pub stable_service: Option<String>,
    pub steps: Vec<Step>,
    pub traffic_routing: Option<TrafficRouting>,
    pub max_unavailable: Option<Value>,
    pub max_surge: Option<Value>,
    pub analysis: Option<Run>,
    pub anti_affinity: Option<AntiAffinity>,
    pub canary_metadata: Option<PodMetadata>,
    pub stable_metadata: Option<PodMetadata>,
    pub scale_down_delay_seconds: Option<u32>,
    pub abort_scale_down_delay_seconds: Option<u32>,
    pub dynamic_stable_scale: bool,
    pub ping_pong: Option<Value>,
    pub min_pods_per_replica_set: Option<u32>,
    pub replica_progress_threshold: Option<Value>,
    #[serde(rename = "scaleDownDelayRevisionLimit")]
    _scale_down_delay_revision_limit: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BlueGreen {
    pub active_service: Option<String>,
    pub preview_service: Option<String>,
    pub preview_replica_count: Option<u32>,
    pub auto_promotion_enabled: Option<bool>,
    pub auto_promotion_seconds: u32,
    pub max_unavailable: Option<Value>,
    pub scale_down_delay_seconds: Option<u32>,
    pub abort_scale_down_delay_seconds: Option<u32>,
    pub pre_promotion_analysis: Option<Run>,
    pub post_promotion_analysis: Option<Run>,
    pub anti_affinity: Option<AntiAffinity>,
    pub preview_metadata: Option<PodMetadata>,
    pub active_metadata: Option<PodMetadata>,
    #[serde(rename = "scaleDownDelayRevisionLimit")]
    _scale_down_delay_revision_limit: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AntiAffinity {
    pub required_during_scheduling_ignored_during_execution: Option<Value>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    _preferred_during_scheduling_ignored_during_execution: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodMetadata {
    pub labels: BTreeMap<String, String>,
    #[serde(rename = "annotations")]
    _annotations: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Step {
    pub set_weight: Option<u32>,
    pub pause: Option<Pause>,
    pub analysis: Option<Run>,
    pub set_canary_scale: Option<Scale>,
    pub set_header_route: Option<HeaderRoute>,
    pub set_mirror_route: Option<MirrorRoute>,
    pub experiment: Option<Value>,
    pub plugin: Option<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pause {
    pub duration: Option<Scalar>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scale {
    pub weight: Option<u32>,
    pub replicas: Option<u32>,
    #[serde(rename = "matchTrafficWeight")]
    _match_traffic_weight: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HeaderRoute {
    pub name: String,
    #[serde(rename = "match")]
    pub matches: Vec<HeaderCondition>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HeaderCondition {
    pub header_name: String,
    pub header_value: StringMatch,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MirrorRoute {
    #[serde(rename = "match")]
    pub matches: Vec<Value>,
    pub percentage: Option<u8>,
    pub service: Option<Value>,
    #[serde(rename = "name")]
    _name: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TrafficRouting {
    pub istio: Option<Istio>,
    pub nginx: Option<Nginx>,
    pub smi: Option<Smi>,
    pub traefik: Option<Traefik>,
    pub apisix: Option<Apisix>,
    pub alb: Option<Value>,
    pub ambassador: Option<Value>,
    pub app_mesh: Option<Value>,
    pub plugins: BTreeMap<String, Value>,
    pub max_traffic_weight: Option<u32>,
    #[serde(rename = "managedRoutes")]
    _managed_routes: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Istio {
    pub virtual_service: Option<VirtualService>,
    pub virtual_services: Vec<VirtualService>,
    pub destination_rule: Option<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VirtualService {
    pub name: String,
    pub tls_routes: Vec<Value>,
    pub tcp_routes: Vec<Value>,
    #[serde(rename = "routes")]
    _routes: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Nginx {
    pub stable_ingress: Option<String>,
    pub stable_ingresses: Vec<String>,
    pub annotation_prefix: Option<String>,
    pub additional_ingress_annotations: BTreeMap<String, Scalar>,
    pub canary_ingress_annotations: BTreeMap<String, Scalar>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Smi {
    pub root_service: Option<String>,
    #[serde(rename = "trafficSplitName")]
    _traffic_split_name: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Traefik {
    pub weighted_traefik_service_name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Apisix {
    pub route: ApisixRoute,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApisixRoute {
    pub name: String,
    #[serde(rename = "rules")]
    _rules: Ignored,
}

/// The settings of the plugin for Gateway API.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GatewayPlugin {
    pub http_route: Option<String>,
    pub grpc_route: Option<String>,
    pub http_routes: Vec<Named>,
    pub grpc_routes: Vec<Named>,
    pub namespace: Option<String>,
    #[serde(flatten)]
    pub others: BTreeMap<String, Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Named {
    pub name: String,
}

/// An analysis that a Rollout starts.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub templates: Vec<TemplateRef>,
    pub args: Vec<Argument>,
    pub dry_run: Vec<DryRun>,
    pub starting_step: Option<usize>,
    #[serde(rename = "measurementRetention")]
    _measurement_retention: Ignored,
    #[serde(rename = "analysisRunMetadata")]
    _analysis_run_metadata: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateRef {
    pub template_name: String,
    pub cluster_scope: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DryRun {
    pub metric_name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Argument {
    pub name: String,
    pub value: Option<Scalar>,
    pub value_from: Option<ValueFrom>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValueFrom {
    pub pod_template_hash_value: Option<String>,
    pub field_ref: Option<FieldRef>,
    pub secret_key_ref: Option<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldRef {
    pub field_path: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateSpec {
    pub metrics: Vec<Metric>,
    pub args: Vec<Argument>,
    pub dry_run: Vec<DryRun>,
    pub templates: Vec<TemplateRef>,
    #[serde(rename = "measurementRetention")]
    _measurement_retention: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metric {
    pub name: String,
    pub interval: Option<Scalar>,
    pub initial_delay: Option<Scalar>,
    pub count: Option<Scalar>,
    pub success_condition: Option<String>,
    pub failure_condition: Option<String>,
    pub failure_limit: Option<Scalar>,
    pub consecutive_success_limit: Option<Scalar>,
    pub provider: Provider,
    #[serde(rename = "inconclusiveLimit")]
    _inconclusive_limit: Ignored,
    #[serde(rename = "consecutiveErrorLimit")]
    _consecutive_error_limit: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Provider {
    pub prometheus: Option<Prometheus>,
    pub datadog: Option<Datadog>,
    pub new_relic: Option<NewRelic>,
    pub graphite: Option<Graphite>,
    pub web: Option<Web>,
    pub job: Option<Job>,
    #[serde(flatten)]
    pub others: BTreeMap<String, Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Prometheus {
    pub address: Option<String>,
    pub query: String,
    pub insecure: bool,
    pub headers: Vec<Header>,
    pub authentication: BTreeMap<String, Value>,
    pub range_query: Option<Value>,
    #[serde(rename = "timeout")]
    _timeout: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Datadog {
    pub interval: Option<String>,
    pub query: Option<String>,
    pub queries: BTreeMap<String, String>,
    pub formula: Option<String>,
    pub aggregator: Option<String>,
    #[serde(rename = "apiVersion")]
    _api_version: Ignored,
    #[serde(rename = "secretRef")]
    _secret_ref: Ignored,
    #[serde(rename = "requestTimeout")]
    _request_timeout: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NewRelic {
    pub query: String,
    #[serde(rename = "profile")]
    _profile: Ignored,
    #[serde(rename = "timeout")]
    _timeout: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Graphite {
    pub address: Option<String>,
    pub query: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Web {
    pub url: String,
    pub method: Option<String>,
    pub headers: Vec<Header>,
    pub body: Option<String>,
    pub json_body: Option<Value>,
    pub json_path: Option<String>,
    pub insecure: bool,
    pub authentication: Option<Value>,
    #[serde(rename = "timeoutSeconds")]
    _timeout_seconds: Ignored,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    pub metadata: Option<Value>,
    pub spec: Value,
}
