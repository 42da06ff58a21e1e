//! How a Canary's analysis is laid over that of a RolloutTemplate.

use serin::plan::{HookKind, Plan, Settings, SpecError, Template};

use crate::support::{weights, yaml};

const SHARED: &str = "{analysis: {
    interval: 2m, threshold: 3, steps: [{weight: 5}, {weight: 50}],
    metrics: [{name: a, templateRef: {name: errors}, interval: 5m, thresholdRange: {max: 1}}, {name: b, query: up}],
    webhooks: [{name: test, url: 'http://shared/', timeout: 3s}],
}}";

fn planned(shared: &str, own: &str) -> Result<Plan, SpecError> {
    let spec = yaml(&format!(
        "{{targetRef: {{apiVersion: apps/v1, kind: Deployment, name: shop}}, service: {{port: 80}},
          analysis: {{templateRef: {{name: standard, namespace: platform}}, {own}}}}}"
    ));
    let template = Template::new("platform", "standard", &yaml(shared));
    Plan::with_template(
        "prod",
        "shop",
        &spec,
        Some(template.into()),
        &Settings::default(),
    )
}

#[test]
fn the_canarys_own_fields_win_and_lists_merge_by_name() {
    let own = "threshold: 1, metrics: [{name: c, query: up}, {name: a, thresholdRange: {max: 9}}], webhooks: [{name: test, jobRef: {name: own}}]";
    let plan = planned(SHARED, own).unwrap();
    assert_eq!(
        (plan.interval.as_secs(), plan.threshold, weights(&plan)),
        (120, 1, vec![5, 50])
    );
    assert_eq!(
        Vec::from_iter(plan.metrics.iter().map(|it| it.name.as_str())),
        ["a", "b", "c"]
    );
    assert_eq!(
        (plan.metrics[0].bounds.max, plan.metrics[0].window.as_secs()),
        (Some(9.0), 300)
    );
    assert!(
        matches!(&plan.metrics[0].source, serin::plan::MetricSource::Template { namespace, .. } if namespace == "platform")
    );
    let hooks = Vec::from_iter(plan.hooks_of(HookKind::Rollout));
    assert!(matches!(hooks[..], [hook] if hook.endpoint.is_none() && hook.job.is_some()));
}

#[test]
fn own_steps_in_any_form_replace_the_templates() {
    assert_eq!(
        weights(&planned(SHARED, "stepWeights: [30]").unwrap()),
        [30]
    );
    let shorthand = "{analysis: {stepWeight: 10, maxWeight: 30, mirror: true}}";
    assert_eq!(
        weights(&planned(shorthand, "steps: [{weight: 7}]").unwrap()),
        [7]
    );
    assert_eq!(
        weights(&planned(shorthand, "maxWeight: 20").unwrap()),
        [0, 10, 20]
    );
}

#[test]
fn a_mistake_is_named_where_it_was_written() {
    for (own, field) in [
        ("metrics: [{name: c}]", "metrics[0]"),
        (
            "metrics: [{name: c, query: up}, {name: a, interval: soon}]",
            "metrics[1].interval",
        ),
        ("maxWeight: 30", "maxWeight"),
    ] {
        assert_eq!(
            planned(SHARED, own).unwrap_err().field,
            format!("spec.analysis.{field}")
        );
    }
    for (shared, field) in [
        (
            SHARED.replace("weight: 50", "weight: 500"),
            "steps[1].weight",
        ),
        (SHARED.replace(", query: up", ""), "metrics[1]"),
        (SHARED.replace("http://", "http://a:b@"), "webhooks[0].url"),
        (
            SHARED.replace("threshold: 3", "templateRef: {name: other}"),
            "templateRef",
        ),
    ] {
        let error = planned(&shared, "metrics: [{name: c, query: up}]").unwrap_err();
        assert_eq!(error.field, "spec.analysis.templateRef");
        let place = format!("in RolloutTemplate platform/standard, spec.analysis.{field}: ");
        assert!(error.problem.starts_with(&place), "{error}");
    }
}

#[test]
fn another_namespace_follows_the_flag() {
    let spec = yaml("{analysis: {templateRef: {name: standard, namespace: platform}}}");
    let confined = Settings {
        no_cross_namespace_refs: true,
        ..Settings::default()
    };
    assert_eq!(
        Template::named_by("prod", &spec, &confined)
            .unwrap_err()
            .field,
        "spec.analysis.templateRef.namespace"
    );
    for (namespace, settings) in [("platform", confined), ("prod", Settings::default())] {
        assert_eq!(
            Template::named_by(namespace, &spec, &settings),
            Ok(Some(("platform".into(), "standard".into())))
        );
    }
}
