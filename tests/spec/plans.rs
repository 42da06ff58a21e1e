//! What a valid spec comes to.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use proptest::prelude::*;
use serin::api::{OnDeadline, OnNoData};
use serin::plan::{Autoscaler, Bounds, HookKind, MetricSource, Plan, Settings, parse_duration};
use serin::router::Provider;
use serin::time::human;

use crate::support::{analysis, hook, istio, metric, plan, try_plan, try_plan_with, weights};

#[test]
fn the_smallest_spec_gets_the_defaults() {
    let plan = plan("");
    assert_eq!(plan.provider, Provider::Istio);
    let times = [plan.interval, plan.drain, plan.progress_deadline].map(human);
    assert_eq!(times, ["1m", "30s", "10m"]);
    assert_eq!((plan.threshold, plan.promotion_step), (1, None));
    assert_eq!(
        [plan.primary_ready_percent, plan.canary_ready_percent],
        [100, 100]
    );
    assert!(!(plan.skip_analysis || plan.suspend));
    assert_eq!((&*plan.target, &*plan.apex), ("shop", "shop"));
}

#[test]
fn written_values_replace_the_defaults() {
    let plan = plan(
        "progressDeadlineSeconds: 90, suspend: true, revertOnDeletion: true, service: {name: front},
         autoscalerRef: {apiVersion: v, kind: HorizontalPodAutoscaler, name: hpa,
           primaryScalerReplicas: {minReplicas: 3}},
         analysis: {interval: 2h, drain: 1m, threshold: 4, primaryReadyThreshold: 0,
           canaryReadyThreshold: 75}",
    );
    let times = [plan.interval, plan.drain, plan.progress_deadline].map(human);
    assert_eq!(times, ["2h", "1m", "1m30s"]);
    assert_eq!(plan.threshold, 4);
    assert_eq!(
        [plan.primary_ready_percent, plan.canary_ready_percent],
        [0, 75]
    );
    assert!(plan.suspend);
    let names = [
        plan.primary_name(),
        plan.primary_service(),
        plan.canary_service(),
    ];
    assert_eq!(names, ["shop-primary", "front-primary", "front-canary"]);
    let autoscaler = Autoscaler {
        kind: serin::api::AutoscalerKind::HorizontalPodAutoscaler,
        primary_queries: [].into(),
        name: "hpa".into(),
        primary_min: Some(3),
        primary_max: None,
    };
    assert_eq!(plan.autoscaler, Some(autoscaler));
}

#[test]
fn zero_and_empty_count_as_unset() {
    let mut zeroed = plan(
        "provider: '', service: {name: '', portName: '', appProtocol: '', targetPort: 0},
         ingressRef: {apiVersion: '', kind: '', name: ''},
         analysis: {interval: '', threshold: 0, maxWeight: 0, iterations: 0, mirror: false,
           mirrorWeight: 0, stepWeightPromotion: 0, alerts: [], sessionAffinity: {cookieName: ''}}",
    );
    let unset = plan("");
    zeroed.fingerprint.clone_from(&unset.fingerprint);
    assert_eq!(zeroed, unset);
}

#[test]
fn the_target_port_is_a_number_or_a_name() {
    let port = |text| plan(&istio(text)).service.target_port;
    assert_eq!(port("targetPort: 8080"), Some(IntOrString::Int(8080)));
    assert_eq!(
        port("targetPort: web"),
        Some(IntOrString::String("web".into()))
    );
}

#[test]
fn a_short_interval_shortens_the_drain() {
    assert_eq!(human(plan(&analysis("interval: 1s")).drain), "1s");
    assert_eq!(plan(&analysis("drain: 0s")).drain, Duration::ZERO);
}

#[test]
fn durations_are_written_as_in_go() {
    for (text, millis) in [
        ("1h30m", 5_400_000),
        ("1.5m", 90_000),
        ("1100ms", 1100),
        ("0", 0),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
    }
    for text in ["", "5", "5min", "1d", "s", "-1s", "1 s", "infs", "87601h"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn lists_the_steps() {
    for (fields, steps) in [
        ("stepWeight: 10, maxWeight: 30", &[10, 20, 30][..]),
        ("stepWeight: 30, maxWeight: 50", &[30, 60]),
        ("stepWeight: 40", &[40, 80, 100]),
        ("stepWeight: 60, maxWeight: 10", &[60]),
        ("stepWeight: 300", &[100]),
        (
            "stepWeight: null, stepWeights: [1, 5, 80], maxWeight: 5",
            &[1, 5, 80],
        ),
        (
            "stepWeight: null, stepWeights: [5, 5, 50, 50]",
            &[5, 5, 50, 50],
        ),
        (
            "stepWeight: null, stepWeights: [5, 100, 300]",
            &[5, 100, 100],
        ),
    ] {
        assert_eq!(weights(&plan(&analysis(fields))), steps, "{fields}");
    }
}

#[test]
fn a_promotion_step_of_everything_is_one_jump() {
    let step = |n| plan(&analysis(&format!("stepWeightPromotion: {n}"))).promotion_step;
    assert_eq!([1, 99, 100, 300].map(step), [Some(1), Some(99), None, None]);
}

/// The limit on the whole wait, and on each request.
fn limits(fields: &str, settings: &Settings) -> [String; 2] {
    let hook = try_plan_with(&hook(fields), settings)
        .unwrap()
        .hooks
        .remove(0);
    [
        hook.gate.unwrap().limit,
        hook.endpoint.as_ref().unwrap().timeout,
    ]
    .map(human)
}

#[test]
fn a_gate_waits_for_its_deadline_or_else_its_timeout() {
    for (fields, expected) in [
        ("type: confirm-rollout", ["168h", "10s"]),
        ("type: confirm-traffic-increase", ["1h", "10s"]),
        ("type: confirm-promotion", ["1h", "10s"]),
        ("type: confirm-promotion, timeout: 0s", ["1h", "10s"]),
        ("type: confirm-promotion, timeout: 2m", ["2m", "2m"]),
        ("type: confirm-rollout, timeout: 2m", ["2m", "2m"]),
        ("type: confirm-promotion, deadline: 3h", ["3h", "10s"]),
        (
            "type: confirm-promotion, deadline: 3h, timeout: 5s",
            ["3h", "5s"],
        ),
    ] {
        assert_eq!(limits(fields, &Settings::default()), expected, "{fields}");
    }
}

#[test]
fn the_flags_set_the_limits_that_a_gate_leaves_open() {
    let settings = Settings {
        gate_deadline: Duration::from_mins(5),
        start_gate_deadline: Duration::from_mins(7),
        gate_timeout_per_request: true,
        ..Settings::default()
    };
    for (fields, expected) in [
        ("type: confirm-rollout, timeout: 2m", ["7m", "2m"]),
        ("type: confirm-promotion, timeout: 2m", ["5m", "2m"]),
        (
            "type: confirm-promotion, timeout: 2m, deadline: 3h",
            ["3h", "2m"],
        ),
    ] {
        assert_eq!(limits(fields, &settings), expected, "{fields}");
    }
}

#[test]
fn an_expired_gate_rolls_back_unless_told_to_proceed() {
    let action = |fields| plan(&hook(fields)).hooks[0].gate.unwrap().on_deadline;
    assert_eq!(action("type: confirm-rollout"), OnDeadline::Rollback);
    assert_eq!(
        action("type: confirm-rollout, onDeadline: proceed"),
        OnDeadline::Proceed
    );
}

const HOOK_TYPES: [&str; 8] = [
    "confirm-rollout",
    "pre-rollout",
    "rollout",
    "confirm-traffic-increase",
    "confirm-promotion",
    "post-rollout",
    "rollback",
    "event",
];

fn every_hook() -> String {
    let hooks = HOOK_TYPES.map(|kind| format!("{{name: h, type: {kind}, url: 'http://hook/'}}"));
    format!("webhooks: [{}]", hooks.join(", "))
}

fn hook_types(plan: &Plan) -> Vec<String> {
    plan.hooks
        .iter()
        .map(|hook| hook.kind.to_string())
        .collect()
}

#[test]
fn plans_every_type_of_hook() {
    let plan = plan(&analysis(&every_hook()));
    assert_eq!(hook_types(&plan), HOOK_TYPES);
    for (hook, kind) in plan.hooks.iter().zip(HOOK_TYPES) {
        assert_eq!(hook.gate.is_some(), kind.starts_with("confirm-"), "{kind}");
    }
}

#[test]
fn a_hook_keeps_its_settings() {
    let fields = "type: '', timeout: 3s, retries: 2, disableTLS: true, metadata: {cmd: '{{ a }}'}";
    let hook = plan(&hook(fields)).hooks.remove(0);
    assert_eq!(
        (hook.kind, &*hook.metadata["cmd"]),
        (HookKind::Rollout, "{{ a }}")
    );
    let endpoint = hook.endpoint.unwrap();
    assert_eq!(
        (endpoint.url.as_str(), endpoint.retries),
        ("http://hook/", 2)
    );
    assert_eq!(human(endpoint.timeout), "3s");
    assert!(endpoint.skip_tls_verification);
}

#[test]
fn repeated_and_unprintable_names_become_distinct_and_printable() {
    let hooks = [r"a", r"a", r"a #2", r"", r"b\n\e[2J"]
        .map(|name| format!(r#"{{name: "{name}", url: 'http://hook/'}}"#));
    let plan = plan(&analysis(&format!("webhooks: [{}]", hooks.join(", "))));
    let names: Vec<_> = plan.hooks.iter().map(|hook| &hook.name).collect();
    assert_eq!(names, ["a", "a #2", "a #2 #2", "unnamed", "b [2J"]);
}

#[test]
fn skipping_the_analysis_keeps_only_what_surrounds_it() {
    let unused = "stepWeight: 0, iterations: 5, stepWeightPromotion: 10, metrics: [{name: m}]";
    let changes = analysis(&format!("{unused}, {}", every_hook()));
    let plan = plan(&format!("skipAnalysis: true, {changes}"));
    assert_eq!(
        hook_types(&plan),
        ["confirm-rollout", "post-rollout", "rollback", "event"]
    );
    assert!(plan.steps.is_empty() && plan.metrics.is_empty() && plan.warnings.is_empty());
    assert_eq!(plan.promotion_step, None);
}

#[test]
fn a_threshold_is_a_floor_only_for_the_success_rate() {
    for (fields, min, max) in [
        (
            "name: request-success-rate, threshold: 99",
            Some(99.0),
            None,
        ),
        ("name: request-duration, threshold: 500", None, Some(500.0)),
        ("name: m, query: up, threshold: 0.5", None, Some(0.5)),
        ("name: m, query: up", None, Some(0.0)),
        (
            "name: m, query: up, threshold: 9, thresholdRange: {min: 1}",
            Some(1.0),
            None,
        ),
        (
            "name: m, query: up, thresholdRange: {min: 1, max: 1}",
            Some(1.0),
            Some(1.0),
        ),
    ] {
        let bounds = plan(&metric(fields)).metrics[0].bounds;
        assert_eq!(bounds, Bounds { min, max }, "{fields}");
    }
}

#[test]
fn a_metric_may_lack_data_for_longer_than_its_window() {
    for (shared, own, expected) in [
        ("", "", "3m"),
        ("", "interval: 10m", "12m"),
        ("interval: 2m, threshold: 5", "", "10m"),
        ("noDataDeadline: 20s", "", "20s"),
        ("noDataDeadline: 20s", "noDataDeadline: 1h", "1h"),
        (
            "interval: 87600h, threshold: 9223372036854775807",
            "",
            "87600h",
        ),
    ] {
        let fields = format!("metrics: [{{name: m, query: up, {own}}}], {shared}");
        let metric = plan(&analysis(&fields)).metrics.remove(0);
        assert_eq!(human(metric.no_data_limit), expected, "{fields}");
        assert_eq!(metric.on_no_data, OnNoData::Wait);
    }
    let lenient = plan(&metric("name: m, query: up, onNoData: pass"));
    assert_eq!(lenient.metrics[0].on_no_data, OnNoData::Pass);
}

fn server_and_query(changes: &str) -> (String, String) {
    match plan(changes).metrics.remove(0).source {
        MetricSource::Query { server, query } => (server.into(), query),
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_inline_query_is_rendered_for_the_metrics_server() {
    let inline = metric(
        "name: m, templateVariables: {zone: eu},
         query: '{{ name }} {{ namespace }} {{ target }} {{ service }} {{ variables.zone }}'",
    );
    let (server, query) = server_and_query(&format!("service: {{name: front}}, {inline}"));
    assert_eq!(
        (&*server, &*query),
        ("http://prometheus:9090/", "release prod shop front eu")
    );
    let (server, _) = server_and_query(&format!("metricsServer: 'https://own/p', {inline}"));
    assert_eq!(server, "https://own/p");
}

#[test]
fn the_window_is_written_so_that_promql_takes_it() {
    for (written, rendered) in [
        ("''", "1m"),
        ("1h30m", "1h30m"),
        ("90s", "90s"),
        ("1.5m", "90s"),
        ("30s1m", "90s"),
        ("1.5s", "1500ms"),
    ] {
        let fields = format!("name: m, query: '{{{{ interval }}}}', interval: {written}");
        assert_eq!(server_and_query(&metric(&fields)).1, rendered);
    }
}

#[test]
fn a_template_is_in_the_canarys_namespace_unless_it_names_one() {
    for (reference, expected) in [("name: t", "prod"), ("name: t, namespace: ops", "ops")] {
        let plan = plan(&metric(&format!("name: m, templateRef: {{{reference}}}")));
        let MetricSource::Template {
            namespace,
            name,
            context,
        } = &plan.metrics[0].source
        else {
            panic!("{plan:?}");
        };
        assert_eq!([namespace, name], [expected, "t"]);
        assert_eq!([&context.namespace, &context.interval], ["prod", "1m"]);
    }
}

#[test]
fn a_built_in_name_with_a_template_runs_both() {
    let plan = plan(&metric("name: request-duration, templateRef: {name: t}"));
    let [first, second] = &plan.metrics[..] else {
        panic!("{plan:?}")
    };
    assert!(matches!(first.source, MetricSource::Query { .. }));
    assert!(matches!(second.source, MetricSource::Template { .. }));
    assert_eq!(second.name, "request-duration #2");
}

#[test]
fn warns_of_settings_that_cannot_do_what_was_meant() {
    for (changes, expected) in [
        (String::new(), "no checks are configured"),
        (hook("type: confirm-promotion"), "no checks are configured"),
        (
            metric("name: m, query: up, thresholdRange: {}"),
            "any value of \"m\" passes",
        ),
        (
            metric("name: request-success-rate"),
            "any value of \"request-success-rate\" passes",
        ),
        (
            "skipAnalysis: true, service: {name: 1st}".into(),
            "starts with a digit",
        ),
    ] {
        let warnings = plan(&changes).warnings;
        assert!(
            matches!(&warnings[..], [only] if only.contains(expected)),
            "{warnings:?}"
        );
    }
    for checked in [
        hook("type: pre-rollout"),
        hook(""),
        metric("name: m, query: up"),
    ] {
        assert_eq!(plan(&checked).warnings, [""; 0]);
    }
}

#[test]
fn the_fingerprint_follows_every_edit_but_suspend() {
    let base = plan("").fingerprint;
    for same in [
        "suspend: true",
        "skipAnalysis: false",
        "analysis: {webhooks: []}",
    ] {
        assert_eq!(plan(same).fingerprint, base, "{same}");
    }
    for edit in ["skipAnalysis: true", "service: {port: 81}", &hook("")] {
        assert_ne!(plan(edit).fingerprint, base, "{edit}");
    }
}

fn number() -> impl Strategy<Value = i64> {
    prop_oneof![4 => -2..110_i64, 1 => any::<i64>(), 1 => Just(i64::MAX), 1 => Just(i64::MIN)]
}

proptest! {
    #[test]
    fn steps_rise_within_bounds_or_the_spec_is_refused(
        step in number(),
        max in number(),
        list in prop::collection::vec(number(), 0..4),
    ) {
        for fields in [
            format!("stepWeight: {step}, maxWeight: {max}, stepWeightPromotion: {step}"),
            format!("stepWeight: null, stepWeights: {list:?}"),
        ] {
            match try_plan(&analysis(&fields)) {
                Ok(plan) => {
let steps = weights(&plan);
                    prop_assert!(steps.is_sorted(), "{steps:?}");
                    prop_assert!(steps[0] >= 1 && steps[steps.len() - 1] <= 100, "{steps:?}");
                }
                Err(error) => prop_assert!(error.field.contains("Weight"), "{error}"),
            }
        }
    }

    #[test]
    fn a_duration_is_bounded_or_has_a_remedy(text in "([-+.]?[0-9]{0,25}(ns|µs|ms|s|m|h|e|é| )?){0,3}") {
        match parse_duration(&text) {
            Ok(duration) => prop_assert!(duration <= Duration::from_hours(87_600)),
            Err(problem) => prop_assert!(problem.contains("; "), "{problem}"),
        }
    }
}
