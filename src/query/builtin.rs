//! The PromQL behind `request-success-rate` and `request-duration`.

use super::promql::Labels;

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

/// Where a proxy keeps the canary's requests.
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
    /// A request has failed if the label `status` holds a 5xx.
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
            failure: "5.*",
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

    /// Without requests in the window, the answer is empty or NaN.
    pub fn query(&self, builtin: Builtin, window: &str) -> String {
        let rate = |name: &str, labels: &Labels| match &self.unless {
            Some(others) => format!("rate({name}{labels}[{window}]) unless {others}"),
            None => format!("rate({name}{labels}[{window}])"),
        };
        let latency = |name: &str| rate(name, &self.latency_scope);
        let percentile = |buckets| {
            format!(
                "histogram_quantile(0.99, sum by (le) ({}))",
                latency(buckets)
            )
        };
        match (builtin, &self.latency) {
            // Counting the errors makes a clean run exactly 100, whatever the order of summing.
            (Builtin::SuccessRate, _) => {
                let failures = (self.request_scope.clone()).matching(self.outcome, self.failure);
                let failed = rate(self.requests, &failures);
                let all = rate(self.requests, &self.request_scope);
                format!("100 * (1 - (sum({failed}) or vector(0)) / (sum({all}) > 0))")
            }
            (_, Latency::BucketsSeconds(buckets)) => format!("1000 * {}", percentile(buckets)),
            (_, Latency::BucketsMillis(buckets)) => percentile(buckets),
            (_, Latency::MeanSeconds(name)) => {
                let [time, count] = ["sum", "count"].map(|part| latency(&format!("{name}_{part}")));
                format!("1000 * sum({time}) / sum({count})")
            }
        }
    }
}
