//! What each kind of target makes of the spec.

use serde_json::json;
use serin::internals::{ScalerSource, scaler_for_primary};
use serin::workload::Hold;

use crate::support::try_plan;

#[test]
#[rustfmt::skip]
fn a_field_without_effect_on_the_targets_kind_warns() {
    const HPA: &str = "apiVersion: v, kind: HorizontalPodAutoscaler, name: a";
    for (fields, warning) in [
        (format!("targetRef: {{kind: DaemonSet}}, autoscalerRef: {{{HPA}}}"), "spec.autoscalerRef: has no effect on a DaemonSet"),
        ("targetRef: {kind: DaemonSet}, onUnschedulable: borrow".into(), "spec.onUnschedulable: has no effect on a DaemonSet"),
        ("targetRef: {kind: Service}, failFast: true".into(), "spec.failFast: has no effect on a Service"),
        ("targetRef: {kind: Service}, service: {name: other}".into(), "spec.service.name: has no effect on a Service"),
        ("targetRef: {kind: Service}, provider: kubernetes".into(), "spec.provider: has no route"),
        (format!("autoscalerRef: {{{HPA}, primaryScalerQueries: {{a: b}}}}"), "spec.autoscalerRef.primaryScalerQueries:"),
    ] {
        let warnings = try_plan(&fields).unwrap().warnings;
        assert!(warnings.iter().any(|found| found.starts_with(warning)), "{warnings:?}");
    }
}

#[test]
fn only_keda_may_scale_the_primary_to_zero() {
    let with = |kind: &str| {
        try_plan(&format!(
            "autoscalerRef: {{apiVersion: v, kind: {kind}, name: a, primaryScalerReplicas: {{minReplicas: 0}}}}"
        ))
    };
    let refusal = with("HorizontalPodAutoscaler").unwrap_err();
    assert!(refusal.field.ends_with("minReplicas"), "{refusal}");

    let plan = with("ScaledObject").unwrap();
    let labels = [("scaledobject.keda.sh/name", "a"), ("team", "web")]
        .map(|(key, value)| (key.into(), value.into()));
    let source = ScalerSource {
        labels: &labels.into(),
        annotations: &[].into(),
        spec: &json!({ "minReplicaCount": 2 }),
    };
    let copy = |held| scaler_for_primary(&plan, plan.autoscaler.as_ref().unwrap(), &source, held);
    assert_eq!(copy(None).spec["minReplicaCount"], 0);
    assert_eq!(copy(Some(Hold::AtLeast(1))).spec["minReplicaCount"], 1);
    assert_eq!(json!(copy(None).labels), json!({ "team": "web" }));
}
