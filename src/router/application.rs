//! The built-in metrics for a router that exports none: the application's own.

use crate::api::TargetKind;
use crate::query::builtin::{Latency, Series};
use crate::query::promql::Labels;
use crate::workload::kinds::pod_pattern;

impl Series {
    /// The histogram that a workload's pods export themselves.
    pub fn application(namespace: &str, kind: TargetKind, name: &str) -> Self {
        let scope = Labels::default()
            .equal("kubernetes_namespace", namespace)
            .matching("kubernetes_pod_name", &pod_pattern(kind, name));
        let latency = Latency::BucketsSeconds("http_request_duration_seconds_bucket");
        Self::by_status(
            scope,
            "http_request_duration_seconds_count",
            "status",
            latency,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::builtin::Builtin;

    #[test]
    fn knows_flaggers_two_names() {
        let found = ["request-success-rate", "request-duration", "latency"].map(Builtin::named);
        let expected = [Some(Builtin::SuccessRate), Some(Builtin::Duration), None];
        assert_eq!(found, expected);
    }

    #[test]
    fn names_stay_text() {
        let query = Series::application("a\"}\n", TargetKind::Deployment, r"v1.2|\")
            .query(Builtin::Duration, "1m");
        let scope = r#"_namespace="a\"}\n",kubernetes_pod_name=~"v1\\.2\\|\\\\-["#;
        assert!(query.contains(scope), "{query}");
    }
}
