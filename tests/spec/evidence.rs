//! `minRequests`, `counters` and `guard` in the spec.

use crate::refusals::assert_refused;
use crate::support::{analysis, plan, provider, try_plan};

#[test]
#[rustfmt::skip]
fn what_cannot_be_compared_or_counted_is_refused_by_name() {
    let guarded = |counters: &str| format!("guard: {{latency: enforce}}, counters: {{{counters}}}");
    assert_refused("spec.analysis.", analysis, &[
        ("minRequests: -1", "minRequests", "from 0 to"),
        ("guard: {}, stepWeight: 100, maxWeight: null", "guard", "below 100"),
        ("guard: {look: 10ms}", "guard.look", "1s or more"),
        ("guard: {patience: 20s}", "guard.patience", "30s or more"),
        ("guard: {tolerance: {ratio: 0.5}}", "guard.tolerance.ratio", "from 1 to 100"),
        ("guard: {tolerance: {errorPoints: -1}}", "guard.tolerance.errorPoints", "from 0 to 100"),
        (&guarded("requests: 'sum(hits)'"), "counters.requests", "no function or range"),
        (&guarded("requests: 'hits{a=\"b\"}[5m]'"), "counters.requests", "no function or range"),
        (&guarded("requests: 'hits{a=\"b\"} or vector(1) or hits{}'"), "counters.requests", "no function or range"),
        (&guarded("requests: 'hits{a=b}'"), "counters.requests", "no function or range"),
        (&guarded("errors: 'hits{a=\"{{ sid }}\"}'"), "counters.errors", "correct the query"),
        (&guarded("errors: hits"), "counters", "{{ side }}"),
        (&guarded("requests: 'hits_{{ side }}'"), "counters.errors", "failed ones"),
        (&guarded("requests: 'hits_{{ side }}', errors: 'faults_{{ side }}'"), "counters.durations", "buckets"),
    ]);
    for (strategy, name) in [
        ("match: [{headers: {a: {exact: b}}}]", "analysis.match"),
        ("sessionAffinity: {cookieName: a}", "sessionAffinity"),
        
        ("iterations: 3", "blue/green"),
    ] {
        let error = try_plan(&analysis(&format!("guard: {{}}, {strategy}"))).unwrap_err();
        assert!(error.field.ends_with(".guard") && error.problem.contains(name), "{error}");
    }
    let alike = "provider: linkerd, targetRef: {kind: StatefulSet}, analysis: {guard: {}}";
    assert_eq!(try_plan(alike).unwrap_err().field, "spec.analysis.counters");
}

#[test]
fn a_check_of_errors_is_refused_where_no_series_has_the_status_of_grpc() {
    let rate = "metrics: [{name: request-success-rate}]";
    let own = "guard: {}, counters: {requests: 'calls_{{ side }}', errors: 'faults_{{ side }}'}";
    for (name, service, fields, refused) in [
        ("contour", "portName: grpc", rate, Some("metrics")),
        ("traefik", "appProtocol: grpc", rate, Some("metrics")),
        ("replicas", "portName: grpc-api", "guard: {}", Some("guard")),
        ("contour", "portName: grpc", own, None),
        (
            "contour",
            "portName: grpc",
            "minRequests: 9, metrics: [{name: request-duration}]",
            None,
        ),
        ("contour", "portName: http", rate, None),
        ("istio", "portName: grpc", rate, None),
        ("linkerd", "portName: grpc", "guard: {}", None),
    ] {
        let error = try_plan(&format!(
            "{}, {}",
            provider(name, service),
            analysis(fields)
        ))
        .err();
        assert_eq!(
            error.as_ref().map(|it| it.field.clone()),
            refused.map(|field| format!("spec.analysis.{field}")),
            "{name} {fields}"
        );
        assert!(error.is_none_or(|it| it.problem.contains("grpc_server_handled_total")));
    }
}

#[test]
fn what_hurts_is_warned_of() {
    let metric = "metrics: [{name: request-duration, threshold: 1}]";
    for (changes, warning) in [
        (
            analysis(&format!("interval: 10s, {metric}")),
            "the same requests can pass several steps",
        ),
        (analysis(&format!("interval: 30s, {metric}")), ""),
        (
            analysis(&format!("interval: 10s, minRequests: 5, {metric}")),
            "",
        ),
        (analysis("guard: {}"), ""),
        (
            analysis("guard: {mode: report}"),
            "no checks are configured",
        ),
        (
            analysis("guard: {}, interval: 5s, noDataDeadline: 10s"),
            "before the first count",
        ),
        (
            "provider: replicas, analysis: {guard: {}, maxWeight: 50}".into(),
            "",
        ),
    ] {
        let warnings = plan(&changes).warnings;
        assert_eq!(
            warnings.len(),
            usize::from(!warning.is_empty()),
            "{changes}: {warnings:?}"
        );
        assert!(warnings.concat().contains(warning), "{warnings:?}");
    }
}
