//! Against Canaries that Flagger ran, and the objects that it wrote for them.

use std::time::Duration;

use serde_json::{Value, json};
use serin::internals::{ScalerSource, scaler_for_primary};
use serin::object::Object;
use serin::plan::{HookKind, Plan};
use serin::router::{self, Routing};

use crate::support::{documents, objects, plan_of, surroundings, weights, yaml};

const CANARIES: &str = "tests/fixtures/flagger/canaries.yaml";
const SOURCES: &str = "tests/fixtures/flagger/sources.yaml";
const COOKIE_VALUES: [(&str, &str); 4] = [
    ("rIbEvpQeAH", "baaaaaaaaa"),
    ("nxAppxsNpV", "caaaaaaaaa"),
    ("GCApqcOHLq", "baaaaaaaaa"),
    ("YdXoMRAjIY", "caaaaaaaaa"),
];

#[test]
fn every_recorded_canary_runs() {
    let canaries = documents(CANARIES);
    assert_eq!(canaries.len(), 26);
    for canary in canaries {
        plan_of(&canary).unwrap();
    }
}

fn manifest(namespace: &str, object: Object) -> Value {
    let mut metadata = json!({"name": object.name, "namespace": namespace});
    for (key, entries) in [
        ("labels", object.labels),
        ("annotations", object.annotations),
    ] {
        if !entries.is_empty() {
            metadata[key] = json!(entries);
        }
    }
    let mut manifest = json!({
        "apiVersion": object.kind.api_version(),
        "kind": object.kind.kind,
        "metadata": metadata,
        "spec": object.spec,
    });
    if let Some(mesh) = object.mesh {
        manifest["mesh"] = mesh.into();
    }
    manifest
}

fn assert_writes_what_flagger_wrote(recording: &str, routing: fn(&Plan) -> Routing) {
    let (sources, mut written) = (documents(SOURCES), Vec::new());
    for canary in documents(CANARIES) {
        let plan = plan_of(&canary).unwrap();
        // Flagger never initialized this one.
        if plan.namespace == "service-target" {
            continue;
        }
        let is_nearby = |source: &&Value| source["metadata"]["namespace"] == plan.namespace;
        let mut around = surroundings(&plan, sources.iter().find(is_nearby));
        let annotations = canary["metadata"]["annotations"].clone();
        around.annotations = serde_json::from_value(annotations).unwrap_or_default();
        let mut objects = router::render(&plan, routing(&plan), &around).objects;
        objects.sort_by_key(|object| (object.kind.kind, object.name.clone()));
        written.extend(objects.into_iter().map(|o| manifest(&plan.namespace, o)));
    }
    written.sort_by_key(|object| object["metadata"]["namespace"].to_string());
    let mut text =
        std::fs::read_to_string(format!("tests/fixtures/flagger/{recording}.yaml")).unwrap();
    for (random, ours) in COOKIE_VALUES {
        text = text.replace(random, ours);
    }
    let mut recorded: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    recorded.sort_by_key(|object| object["metadata"]["namespace"].to_string());
    // Flagger loses this setting of the user's ApisixRoute.
    recorded[0]["spec"]["ingressClassName"] = "apisix".into();
    assert_eq!((written.len(), recorded.len()), (38, 38));
    for (written, recorded) in written.iter().zip(&recorded) {
        assert_eq!(written, recorded);
    }
}

#[test]
fn a_canary_at_rest_has_the_objects_that_flagger_wrote() {
    assert_writes_what_flagger_wrote("routes-at-rest", |_| Routing::PRIMARY);
}

#[test]
fn the_first_step_writes_the_objects_that_flagger_wrote() {
    assert_writes_what_flagger_wrote("routes", |plan| plan.steps[0].routing);
}

#[test]
fn the_primarys_scaled_object_is_the_one_that_flagger_wrote() {
    let canaries = documents(CANARIES);
    let canary = canaries
        .iter()
        .find(|canary| canary["metadata"]["namespace"] == "keda");
    let plan = plan_of(canary.unwrap()).unwrap();
    let recorded = documents("tests/fixtures/flagger/keda.yaml");
    let metadata = |field| serde_json::from_value(recorded[0]["metadata"][field].clone()).unwrap();
    let source = ScalerSource {
        labels: &metadata("labels"),
        annotations: &metadata("annotations"),
        spec: &recorded[0]["spec"],
    };
    let copy = scaler_for_primary(&plan, plan.autoscaler.as_ref().unwrap(), &source, None);
    assert_eq!(manifest("keda", copy), recorded[1]);
}

#[test]
fn the_stuck_promotion_waits_two_minutes_at_forty_percent() {
    let plan = plan_of(&documents("tests/fixtures/stuck-promotion.yaml")[0]).unwrap();
    assert_eq!(weights(&plan), [10, 20, 30, 40]);
    let gate = plan.hooks_of(HookKind::ConfirmPromotion).next().unwrap();
    assert_eq!(gate.gate.unwrap().limit, Duration::from_mins(2));
    assert_eq!(
        plan.warnings,
        [
            "spec.service: these fields have no effect on an Istio TCP route and can be removed: \
          headers, match[].uri, rewrite, timeout"
        ]
    );
    let objects = objects(&plan, Routing::Split { canary: 0 });
    let route = "
        - {destination: {host: sampleapp-sampleapp-primary, port: {number: 80}}, weight: 100}
        - {destination: {host: sampleapp-sampleapp-canary, port: {number: 80}}, weight: 0}";
    assert_eq!(objects[2].spec["tcp"][0]["route"], yaml(route));
}
