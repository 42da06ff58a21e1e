//! The PromQL behind `request-success-rate` and `request-duration`.

use super::promql::Labels;

pub(crate) const FAILED_STATUS: &str = "5.*|499";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    /// The percentage of requests that did not fail.
    SuccessRate,
    /// In milliseconds.
    Duration,
}

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "request-success-rate" => Some(Self::SuccessRate),
            "request-duration" => Some(Self::Duration),
            _ => None,
        }
    }
}

/// Where a proxy keeps one side's requests.
pub struct Series {
    /// A counter, or the buckets of a histogram.
    pub requests: &'static str,
    pub request_scope: Labels,
    /// The label that tells how a request ended, and the pattern of its values for a failure.
    pub outcome: &'static str,
    pub failure: &'static str,
    pub latency: Latency,
    pub latency_scope: Labels,
    /// The right side of an `unless`, for requests that no label can leave out.
    pub unless: Option<String>,
}

/// A histogram, and the statistic that `request-duration` takes from it.
pub enum Latency {
    /// The 99th percentile of these buckets.
    BucketsSeconds(&'static str),
    BucketsMillis(&'static str),
    /// The mean of the histogram with this name.
    MeanSeconds(&'static str),
}

impl Series {
    /// A request has failed if the label `status` holds a 5xx, or the 499 that proxies record when
    /// the caller gave up waiting.
    pub fn by_status(
        scope: Labels,
        requests: &'static str,
        status: &'static str,
        latency: Latency,
    ) -> Self {
        let mut request_scope = scope.clone();
        if requests.ends_with("_bucket") {
            request_scope = request_scope.equal("le", "+Inf");
        }
        Self {
            requests,
            request_scope,
            outcome: status,
            failure: FAILED_STATUS,
            latency,
            latency_scope: scope,
            unless: None,
        }
    }

    /// The statistics of Envoy's upstream clusters.
    pub fn envoy(scope: Labels) -> Self {
        let latency = Latency::BucketsMillis("envoy_cluster_upstream_rq_time_bucket");
        Self::by_status(
            scope,
            "envoy_cluster_upstream_rq",
            "envoy_response_code",
            latency,
        )
    }
}
