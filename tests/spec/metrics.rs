//! Metrics with unusual windows and names.

use std::time::Duration;

use serin::api::TargetKind;
use serin::metrics::promql::pod_pattern;
use serin::plan::MetricSource;

use crate::support::{gateway, istio, metric, plan};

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
fn the_pods_of_a_long_name_are_matched_and_a_warning_says_that_the_primarys_are_too() {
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
    let is_warned = |router: String, length| {
        let (name, builtin) = ("a".repeat(length), metric("name: request-duration"));
        let warnings = plan(&format!("targetRef: {{name: {name}}}, {router}, {builtin}")).warnings;
        warnings
            .iter()
            .any(|it| it.starts_with("spec.targetRef.name: is so long"))
    };
    assert!(is_warned(gateway("name: shop"), 57));
    assert!(!is_warned(gateway("name: shop"), 56));
    assert!(!is_warned(istio("name: shop"), 57));
}
