//! Metrics with unusual windows and names.

use std::time::Duration;

use serin::api::TargetKind;
use serin::internals::pod_pattern;
use serin::plan::MetricSource;

use crate::support::{gateway, istio, metric, plan, try_plan};

#[test]
fn graphites_window_reaches_a_template_as_written_and_a_builtin_as_promql() {
    for (window, seconds) in [("1min", 60), ("30seconds", 30), ("2d", 172_800)] {
        let fields =
            format!("name: request-duration, interval: {window}, templateRef: {{name: a}}");
        let metrics = plan(&metric(&fields)).metrics;
        assert_eq!(metrics[1].window, Duration::from_secs(seconds));
        let (MetricSource::Query { query, .. }, MetricSource::Template { context, .. }) =
            (&metrics[0].source, &metrics[1].source)
        else {
            panic!("{metrics:?}");
        };
        assert!(query.contains(&format!("[{seconds}s]")), "{query}");
        assert_eq!(context.interval, window);
    }
}

#[test]
fn built_in_metrics_are_refused_where_they_would_count_the_primarys_requests() {
    for (length, prefix) in [
        (57, "a".repeat(57) + "-"),
        (58, "a".repeat(58)),
        (63, "a".repeat(58)),
    ] {
        for kind in [TargetKind::Deployment, TargetKind::DaemonSet] {
            assert_eq!(
                pod_pattern(kind, &"a".repeat(length)),
                format!("{prefix}[0-9a-z]{{5}}")
            );
        }
    }
    let refused = |router: String, target: &str| {
        let builtin = metric("name: request-duration");
        let planned = try_plan(&format!("targetRef: {{{target}}}, {router}, {builtin}"));
        planned.err().map(|error| error.field)
    };
    let named = |length| format!("name: {}", "a".repeat(length));
    let pods = || "provider: replicas, service: {name: shop}".to_owned();
    let too_long = refused(pods(), &named(57));
    assert_eq!(too_long.as_deref(), Some("spec.targetRef.name"));
    assert_eq!(refused(pods(), &named(56)), None);
    assert_eq!(refused(gateway("name: shop"), &named(57)), None);
    assert_eq!(refused(istio("name: shop"), &named(57)), None);
    assert_eq!(refused(gateway(""), "kind: StatefulSet"), None);
    let undivided = refused("provider: osm".into(), "kind: StatefulSet");
    assert_eq!(undivided.as_deref(), Some("spec.analysis.metrics"));
}
