//! The built-in metrics for a router that exports none: the application's own.

use super::Measured;

use crate::plan::{CANARY_MARK, Plan};
use crate::query::builtin::{FAILED_STATUS, Latency, Series};
use crate::query::promql::Labels;
use crate::query::source::Source;
use crate::workload::kinds::pod_pattern;

/// The labels of a pod's namespace and name, as the Prometheus Operator and the community's chart write them.
const USUAL_LABELS: [&str; 2] = ["namespace", "pod"];
/// The same for the Prometheus in Flagger's chart.
const FLAGGERS_LABELS: [&str; 2] = ["kubernetes_namespace", "kubernetes_pod_name"];

/// The app's own histogram, under either spelling of its labels.
pub(super) fn source(plan: &Plan, side: &Measured) -> Source {
    let pods = pod_pattern(plan.target_kind, &side.workload).replace(CANARY_MARK, side.mark());
    let scope = |[namespace, pod]: [&str; 2]| {
        Labels::default()
            .equal(namespace, &plan.namespace)
            .matching(pod, &pods)
    };
    // Without a label that tells how it ended, a request would pass for a good one.
    let usual = |status| {
        let request_scope = scope(USUAL_LABELS).not_equal(status, "");
        Source::from(Series {
            request_scope,
            ..histogram(scope(USUAL_LABELS), status)
        })
    };
    let flaggers = Source::from(histogram(scope(FLAGGERS_LABELS), "status"))
        .also_failing("code", FAILED_STATUS);
    Source {
        has_probes: true,
        ..flaggers.or(usual("status")).or(usual("code"))
    }
}

fn histogram(scope: Labels, status: &'static str) -> Series {
    let latency = Latency::BucketsSeconds("http_request_duration_seconds_bucket");
    Series::by_status(
        scope,
        "http_request_duration_seconds_count",
        status,
        latency,
    )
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
        let [namespace, pod] = FLAGGERS_LABELS;
        let pods = pod_pattern(crate::api::TargetKind::Deployment, r"v1.2|\");
        let scope = Labels::default()
            .equal(namespace, "a\"}\n")
            .matching(pod, &pods);
        let query = Source::from(&histogram(scope, "status")).query(Builtin::Duration, "1m");
        let scope = r#"_namespace="a\"}\n",kubernetes_pod_name=~"v1\\.2\\|\\\\-["#;
        assert!(query.contains(scope), "{query}");
    }
}
