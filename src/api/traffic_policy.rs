//! `spec.service.trafficPolicy`, which is copied to Istio's DestinationRules as it is.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How Istio's proxies connect to the workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrafficPolicy {
    /// Limits on connections and requests.
    pub connection_pool: Option<ConnectionPool>,
    /// How a pod is chosen for a request.
    pub load_balancer: Option<LoadBalancer>,
    /// When a failing pod is taken out of the pool.
    pub outlier_detection: Option<OutlierDetection>,
    /// TLS for connections to the workload.
    pub tls: Option<ClientTls>,
}

/// Limits on connections and requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionPool {
    /// Limits for HTTP.
    pub http: Option<HttpPool>,
}

/// Limits for HTTP.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpPool {
    /// Whether HTTP/1.1 connections are upgraded to HTTP/2.
    pub h2_upgrade_policy: Option<H2UpgradePolicy>,
    /// The most requests that may wait for a connection.
    pub http1_max_pending_requests: Option<i32>,
    /// The most requests in flight.
    pub http2_max_requests: Option<i32>,
    /// The most requests that one connection carries before it is closed.
    pub max_requests_per_connection: Option<i32>,
    /// The most retries in flight.
    pub max_retries: Option<i32>,
    /// How long a connection without requests stays open.
    pub idle_timeout: Option<String>,
}

/// Whether Istio upgrades connections to HTTP/2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum H2UpgradePolicy {
    Default,
    DoNotUpgrade,
    Upgrade,
}

/// How a pod is chosen for a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancer {
    /// A standard algorithm. Excludes consistentHash.
    pub simple: Option<Algorithm>,
    /// Sends requests with the same key to the same pod. Excludes simple.
    pub consistent_hash: Option<ConsistentHash>,
    /// How traffic is spread over regions and zones.
    pub locality_lb_setting: Option<LocalityBalancing>,
    /// How long a new pod takes to reach its full share, such as 60s.
    pub warmup_duration_secs: Option<String>,
}

/// How Istio balances requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum Algorithm {
    RoundRobin,
    LeastConn,
    Random,
    Passthrough,
    LeastRequest,
}

/// The key of a consistent hash. Set one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConsistentHash {
    /// Uses this header as the key.
    pub http_header_name: Option<String>,
    /// Uses this cookie as the key.
    pub http_cookie: Option<HashCookie>,
    /// Uses the client's address as the key.
    pub use_source_ip: Option<bool>,
    /// Uses this query parameter as the key.
    pub http_query_parameter_name: Option<String>,
    /// The fewest virtual nodes on the hash ring.
    pub minimum_ring_size: Option<i64>,
}

/// A cookie that the proxy sets if the client has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HashCookie {
    /// The cookie's name.
    pub name: Option<String>,
    /// The cookie's path.
    pub path: Option<String>,
    /// The cookie's lifetime.
    pub ttl: Option<String>,
}

/// How traffic is spread over regions and zones.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalityBalancing {
    /// Turns locality balancing on or off, whatever the mesh's setting.
    pub enabled: Option<bool>,
    /// Fixed shares for each origin of traffic.
    pub distribute: Vec<LocalityShares>,
    /// Where traffic goes when its own region is unhealthy.
    pub failover: Vec<LocalityFailover>,
}

/// The destinations of traffic from one locality.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalityShares {
    /// The locality that the traffic comes from, as region/zone/subzone.
    pub from: Option<String>,
    /// The percentage that each locality receives.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub to: BTreeMap<String, i64>,
}

/// The substitute for one region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalityFailover {
    /// The region that the traffic comes from.
    pub from: Option<String>,
    /// The region that takes over.
    pub to: Option<String>,
}

/// When a failing pod is taken out of the pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutlierDetection {
    /// Deprecated in Istio: errors in a row that eject a pod.
    pub consecutive_errors: Option<i64>,
    /// 5xx responses in a row that eject a pod.
    pub consecutive_5xx_errors: Option<i64>,
    /// 502, 503 and 504 responses in a row that eject a pod.
    pub consecutive_gateway_errors: Option<i64>,
    /// Connection failures in a row that eject a pod.
    pub consecutive_local_origin_failures: Option<i64>,
    /// Counts connection failures apart from error responses.
    pub split_external_local_origin_errors: Option<bool>,
    /// The time between sweeps for pods to eject.
    pub interval: Option<String>,
    /// The length of a first ejection. Later ones last longer.
    pub base_ejection_time: Option<String>,
    /// The highest percentage of pods that may be ejected.
    pub max_ejection_percent: Option<i64>,
    /// The percentage of healthy pods below which none is ejected.
    pub min_health_percent: Option<i64>,
}

/// TLS for connections to the workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientTls {
    /// Whether TLS is used, and who presents a certificate.
    pub mode: Option<TlsMode>,
    /// The proxy's file of authorities that verify the server.
    pub ca_certificates: Option<String>,
    /// The proxy's file with the client certificate.
    pub client_certificate: Option<String>,
    /// The proxy's file with the client's key.
    pub private_key: Option<String>,
    /// The server name sent in the handshake.
    pub sni: Option<String>,
    /// Names of which the server's certificate must hold one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subject_alt_names: Vec<String>,
}

/// How Istio secures connections to the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum TlsMode {
    Disable,
    Simple,
    Mutual,
    IstioMutual,
}
