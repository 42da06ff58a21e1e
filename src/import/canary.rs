//! One Rollout as a Canary, with all the objects that go with it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Surroundings;
use super::analysis::{Checks, Made};
use super::argo::{AntiAffinity, PodMetadata, RolloutSpec};
use super::arguments::Sides;
use super::findings::{Findings, Place};
use super::routing::{Reading, Router};
use super::steps::{Course, Folding};
use super::workload::Workload;
use crate::adoption::proposal::{SYNC_WAVE, hashed_config};
use crate::adoption::service::selector;
use crate::api::{Analysis, CanarySpec, TargetKind, TargetRef};
use crate::json;
use crate::object::{Kind, canary_name};
use crate::plan::Settings;
use crate::time::human;
use crate::validate::Planned;
use crate::workload::{PodTemplate, Role};

/// Lets `kubectl apply --selector` leave the Canary out until Argo's pods are gone.
const APPLY_LAST_LABEL: &str = "serin.flagger.app/apply-last";

pub fn convert(
    around: Surroundings,
    made: &mut Made,
    findings: &mut Findings,
) -> Option<Vec<Value>> {
    let spec: RolloutSpec = findings.decode(&around.place(), around.rollout().object)?;
    let workload = Workload::new(around, &spec, findings)?;
    let pod_labels =
        &BTreeMap::deserialize(&workload.template()["metadata"]["labels"]).unwrap_or_default();
    let mut reading = Reading {
        around,
        pod_labels,
        findings,
    };
    let strategy = around.place().at("spec.strategy");
    let (place, router) = match (&spec.strategy.canary, &spec.strategy.blue_green) {
        (Some(canary), None) => (
            strategy.at("canary"),
            reading.canary(canary, &strategy.at("canary")),
        ),
        (None, Some(given)) => (
            strategy.at("blueGreen"),
            reading.blue_green(given, &strategy.at("blueGreen")),
        ),
        _ => {
            findings.left_over(&strategy, "needs either canary or blueGreen; set one");
            return None;
        }
    };
    let service = reading.service(&router, workload.template());
    let sides = sides(around, &spec, (&router, &place), findings);
    remark_on_the_rest(around, &spec, (&workload, &place), findings);

    let mut checks = Checks::new(around, &sides, made);
    let mut folding = Folding {
        checks: &mut checks,
        findings,
        router: &router,
        replicas: spec.replicas,
        course: Course::default(),
    };
    spec.strategy
        .canary
        .iter()
        .for_each(|canary| folding.canary(canary, &place));
    spec.strategy
        .blue_green
        .iter()
        .for_each(|given| folding.blue_green(given, &place));
    let analysis = analysis(folding.course, &checks, &spec, findings);

    let canary = CanarySpec {
        provider: Some(router.provider.to_string()),
        target_ref: TargetRef {
            api_version: Kind::DEPLOYMENT.api_version(),
            kind: TargetKind::Deployment,
            name: workload.name.clone(),
        },
        in_place: true,
        ingress_ref: router.ingress_ref,
        route_ref: router.route_ref,
        route_refs: router.route_refs,
        progress_deadline_seconds: spec.progress_deadline_seconds,
        skip_analysis: analysis.steps.is_none(),
        suspend: spec.paused,
        analysis,
        ..CanarySpec::default()
    };
    let mut canary = json::without(json!(canary), |it| it.is_null() || *it == false);
    json::set(&mut canary, "service", json!(service));
    if let Some(service) = canary.get_mut("service") {
        json::set(
            service,
            "name",
            json!(router.apex.filter(|apex| *apex != workload.name)),
        );
    }
    validate(
        around,
        (&workload.name, &canary),
        &checks.objects,
        (&place, findings),
    );
    let mut canary = around.object(Kind::CANARY, &workload.name, canary);
    json_patch::merge(
        &mut canary,
        &json!({ "metadata": { "labels": { APPLY_LAST_LABEL: "true" } } }),
    );
    // Argo CD must wait for both at once: each is healthy only with the other.
    if let Some(wave) = around.rollout().object["metadata"]["annotations"].get(SYNC_WAVE) {
        json_patch::merge(
            &mut canary,
            &json!({ "metadata": { "annotations": { SYNC_WAVE: wave } } }),
        );
    }
    let scalers = workload.scalers(around);
    Some(
        [
            Vec::from_iter(workload.deployment),
            scalers,
            router.objects,
            checks.objects,
            vec![canary],
        ]
        .concat(),
    )
}

fn analysis(
    mut course: Course,
    checks: &Checks,
    spec: &RolloutSpec,
    findings: &mut Findings,
) -> Analysis {
    let (start_gates, mirror_weight) = (
        std::mem::take(&mut course.start_gates),
        course.mirror_weight,
    );
    let steps = course.into_steps(!checks.metrics.is_empty() || !checks.webhooks.is_empty());
    let stay = spec
        .strategy
        .canary
        .as_ref()
        .and_then(|it| it.scale_down_delay_seconds);
    Analysis {
        steps: Some(steps).filter(|steps| !steps.is_empty()),
        interval: checks
            .interval
            .map(|it| human(it.max(Duration::from_secs(1)))),
        threshold: checks.threshold(findings),
        drain: stay
            .filter(|seconds| *seconds > 0)
            .map(|seconds| human(Duration::from_secs(seconds.into()))),
        mirror_weight: mirror_weight.map(i64::from),
        metrics: checks.metrics.clone(),
        webhooks: [start_gates, checks.webhooks.clone()].concat(),
        ..Analysis::default()
    }
}

fn sides(
    around: Surroundings,
    spec: &RolloutSpec,
    (router, place): (&Router, &Place),
    findings: &mut Findings,
) -> Sides {
    let (canary, blue_green) = (
        spec.strategy.canary.as_ref(),
        spec.strategy.blue_green.as_ref(),
    );
    let fields: [(&str, Role, Option<&PodMetadata>); 4] = [
        (
            "canaryMetadata",
            Role::Canary,
            canary.and_then(|it| it.canary_metadata.as_ref()),
        ),
        (
            "stableMetadata",
            Role::Primary,
            canary.and_then(|it| it.stable_metadata.as_ref()),
        ),
        (
            "previewMetadata",
            Role::Canary,
            blue_green.and_then(|it| it.preview_metadata.as_ref()),
        ),
        (
            "activeMetadata",
            Role::Primary,
            blue_green.and_then(|it| it.active_metadata.as_ref()),
        ),
    ];
    let mut sides = Sides::default();
    for (field, role, given) in fields
        .into_iter()
        .filter_map(|(field, role, given)| Some((field, role, given?)))
    {
        findings.differs(&place.at(field), "no pod gets these; the canary's pods have the label serin.flagger.app/canary, and names that begin with <name>-canary");
        sides.labels.extend(
            given
                .labels
                .iter()
                .map(|(key, value)| (role, key.clone(), value.clone())),
        );
    }
    for (own, service) in around
        .all("", "Service")
        .into_iter()
        .filter(|(_, it)| Some(it.name()) != router.canary_service.as_deref())
    {
        let wanted = selector(&service.object["spec"]);
        if let Some((_, key, _)) = sides
            .labels
            .iter()
            .find(|(_, key, value)| wanted.get(key) == Some(value))
        {
            findings.left_over(&own.at("spec.selector"), format!("selects by {key}, which only Argo gives the pods, so it would have none; remove that label"));
        }
    }
    sides.canary_service = router
        .canary_service
        .clone()
        .zip(router.apex.as_deref().map(canary_name));
    if let Some((old, new)) = &sides.canary_service {
        let field = if canary.is_some() {
            "canaryService"
        } else {
            "previewService"
        };
        findings.differs(&place.at(field), format!("the canary's Service is Serin's, {new}, and the checks name that; delete your {old}"));
    }
    sides
}

/// The fields that have no counterpart, and without which a release is judged no less strictly.
fn remark_on_the_rest(
    around: Surroundings,
    spec: &RolloutSpec,
    (workload, place): (&Workload, &Place),
    findings: &mut Findings,
) {
    let (canary, blue_green) = (
        spec.strategy.canary.clone().unwrap_or_default(),
        spec.strategy.blue_green.clone().unwrap_or_default(),
    );
    let (whole, apart) = (
        around.place().at("spec"),
        canary.anti_affinity.or(blue_green.anti_affinity),
    );
    let is_required = |it: &AntiAffinity| {
        it.required_during_scheduling_ignored_during_execution
            .is_some()
    };
    let hashed = PodTemplate::deserialize(workload.template())
        .ok()
        .and_then(|template| hashed_config(&template));
    let differences = [
        (
            spec.rollback_window.is_some(),
            whole.at("rollbackWindow"),
            "a revert walks the steps too; set analysis.fastRollback, which lets the last three revisions skip them",
        ),
        (
            spec.progress_deadline_seconds.is_some() && !spec.progress_deadline_abort,
            whole.at("progressDeadlineSeconds"),
            "a rollout that reaches it is rolled back",
        ),
        (
            hashed.is_some(),
            whole.at("template"),
            "the old pods keep needing a config whose name carries a hash; do not prune it, or release through a copy",
        ),
        (
            canary.dynamic_stable_scale,
            place.at("dynamicStableScale"),
            "the primary keeps its pods, so the cluster needs room for both sides; see onUnschedulable",
        ),
        (
            canary.min_pods_per_replica_set.is_some(),
            place.at("minPodsPerReplicaSet"),
            "the canary may have a single pod; set replicas on its first steps",
        ),
        (
            canary.replica_progress_threshold.is_some(),
            place.at("replicaProgressThreshold"),
            "all pods must be ready; set analysis.canaryReadyThreshold",
        ),
        (
            canary
                .abort_scale_down_delay_seconds
                .or(blue_green.abort_scale_down_delay_seconds)
                .is_some(),
            place.at("abortScaleDownDelaySeconds"),
            "a canary that has failed stops after analysis.drain",
        ),
        (
            apart.as_ref().is_some_and(|it| !is_required(it)),
            place.at("antiAffinity"),
            "the two sides may share a node",
        ),
    ];
    for (_, place, text) in differences.into_iter().filter(|(is_so, ..)| *is_so) {
        findings.differs(&place, text);
    }
    if apart.as_ref().is_some_and(is_required) {
        findings.left_over(&place.at("antiAffinity"), "keeps the two sides on separate nodes; write a podAntiAffinity with mismatchLabelKeys: [pod-template-hash]");
    }
    if canary.ping_pong.is_some() {
        findings.left_over(&place.at("pingPong"), "swaps two Services, and Serin's never change sides; name the one that clients call in service.name");
    }
}

/// Holds the result to what `serin check` would.
fn validate(
    around: Surroundings,
    (name, canary): (&str, &Value),
    objects: &[Value],
    (place, findings): (&Place, &mut Findings),
) {
    let planned = Planned::new(
        around.rollout().namespace().unwrap_or("default"),
        name,
        canary,
        None,
        &Settings::default(),
    );
    let checked = planned.and_then(|planned| {
        for metric in &planned.plan.metrics {
            let mut own = objects.iter().filter(|it| {
                metric.template().is_some_and(|(_, name)| {
                    it["kind"] == Kind::METRIC_TEMPLATE.kind && it["metadata"]["name"] == name
                })
            });
            own.try_for_each(|template| metric.check_template(&template["spec"]))?;
        }
        Ok(planned.warnings)
    });
    match checked {
        Ok(warnings) => warnings
            .iter()
            .for_each(|warning| findings.advice(place, format!("the Canary's {warning}"))),
        Err(error) => findings.left_over(place, format!("gives a Canary that cannot run: {error}")),
    }
}
