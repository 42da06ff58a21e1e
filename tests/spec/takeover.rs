//! What Flagger's status and objects are taken to mean.

use std::time::Duration;

use serde_json::{Value, json};
use serin::api::{CanaryStatus, TargetKind};
use serin::internals::{Inheritance, PodSet, Situation, flagger_runs_until};
use serin::rollout::{Live, Memory};
use serin::router::{Cookies, Routing, Source};
use serin::time::Timestamp;
use serin::workload::{Conventions, Revision};

use crate::support::{documents, plan, plan_of, surroundings, yaml};

fn cases() -> Vec<String> {
    let entries = std::fs::read_dir("tests/fixtures/flagger/recorded").unwrap();
    let folders = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir());
    folders
        .map(|path| path.file_name().unwrap().to_str().unwrap().into())
        .collect()
}

fn recorded(case: &str, file: &str) -> Vec<Value> {
    documents(format!(
        "tests/fixtures/flagger/recorded/{case}/{file}.yaml"
    ))
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> Option<&'a Value> {
    (objects.iter())
        .find(|it| it["kind"] == kind && (name.is_empty() || it["metadata"]["name"] == name))
}

fn canary(case: &str) -> Value {
    let mut canary = find(&recorded(case, "input"), "Canary", "")
        .unwrap()
        .clone();
    canary["metadata"]["namespace"] = json!(case);
    canary
}

#[test]
fn the_routing_is_read_back_from_every_recorded_route() {
    let mut unread = Vec::new();
    for case in cases() {
        let (input, canary) = (recorded(&case, "input"), canary(&case));
        let plan = plan_of(&canary).unwrap();
        let source = plan
            .source
            .as_ref()
            .and_then(|to| find(&input, to.kind.kind, &to.name));
        for (file, expected) in [
            ("initialized", Routing::PRIMARY),
            ("midway", plan.steps[0].routing),
        ] {
            let objects = recorded(&case, file);
            let status = serde_json::from_value(objects[0]["status"].clone()).unwrap();
            let mut around = surroundings(&plan, source);
            around.cookies = Cookies::of_flagger(&status);
            around.annotations = serde_json::from_value(canary["metadata"]["annotations"].clone())
                .unwrap_or_default();
            let Some(carrier) = serin::internals::carrier(&plan, Routing::PRIMARY, &around) else {
                continue;
            };
            let route = find(&objects, carrier.kind.kind, &carrier.name).unwrap();
            let live = Source {
                labels: [].into(),
                annotations: serde_json::from_value(route["metadata"]["annotations"].clone())
                    .unwrap_or_default(),
                spec: route["spec"].clone(),
            };
            match serin::internals::recognize(&plan, &around, &live) {
                Some(routing) => assert_eq!(routing, expected, "{case} {file}"),
                None => unread.push(format!("{case} {file}")),
            }
        }
    }
    // Flagger loses a field of this route, so its status has to tell.
    assert_eq!(unread, ["apisix initialized", "apisix midway"]);
}

#[test]
fn every_recorded_primary_is_its_target_in_disguise() {
    let mut copies = Vec::new();
    for case in cases() {
        let (plan, objects) = (
            plan_of(&canary(&case)).unwrap(),
            recorded(&case, "initialized"),
        );
        if plan.target_kind == TargetKind::Service {
            continue;
        }
        let [target, primary] = [plan.target.clone(), plan.primary_name()].map(|name| {
            let object = find(&objects, &plan.target_kind.to_string(), &name).unwrap();
            let mut set: PodSet = serde_json::from_value(object.clone()).unwrap();
            set.kind = plan.target_kind;
            set
        });
        let selector = target.workload().unwrap().selector;
        let (origin, names) = primary
            .template()
            .before_flagger(&target.template(), &selector);
        assert_eq!(origin, target.template(), "{case}");
        copies.extend(names.into_values());
    }
    assert!(copies.contains(&"billing-db-primary".into()), "{copies:?}");
}

fn at(seconds: u64) -> Timestamp {
    Timestamp::default() + Duration::from_secs(seconds)
}

fn holding(version: &str) -> Live {
    Live {
        revision: Revision::new(version.into(), [].into()),
        images: vec![version.into()],
        missing_config: None,
    }
}

/// The primary runs version 1, and Flagger last wrote at second 100.
fn inheritance(status: &str, target: &str, changed: Option<u64>) -> Inheritance {
    let mut status = yaml(&format!(
        "{{lastAppliedSpec: b, lastPromotedSpec: a, {status}}}"
    ));
    status["lastTransitionTime"] = json!(at(100));
    Inheritance {
        status: serde_json::from_value(status).unwrap(),
        wrote: None,
        live: Some(holding(target)),
        changed: changed.map(at),
        checksums: [].into(),
        target_runs: true,
        primary: holding("1"),
        routing: None,
    }
}

#[test]
#[rustfmt::skip]
fn each_phase_has_its_meaning() {
    use Situation::*;
    let (plan, split) = (plan("analysis: {stepWeight: 20, maxWeight: 60}"), |canary| Routing::Split { canary });
    // The last is whether the primary is taken to run what the target holds.
    for (status, target, changed, situation, is_same) in [
        ("phase: Initialized", "1", Some(200), AtRest, true),
        ("phase: Succeeded", "2", Some(200), Unseen, false),
        ("phase: Succeeded", "2", None, Unseen, false),
        ("phase: Succeeded", "2", Some(100), AtRest, true),
        ("phase: Succeeded, trackedConfigs: {configmap/a: b}", "2", Some(50), Unseen, false),
        ("phase: Failed", "2", Some(50), Failed, false),
        ("phase: Failed", "2", None, Failed, false),
        ("phase: Failed", "2", Some(101), Unseen, false),
        ("phase: Failed, canaryWeight: 100", "1", Some(50), PromotionFailed, false),
        ("phase: Waiting", "2", Some(50), Waiting, false),
        ("phase: Waiting", "1", Some(200), AtRest, true),
        ("phase: Progressing, canaryWeight: 40", "2", Some(50), Analysing(split(40)), false),
        ("phase: WaitingPromotion, iterations: -1", "2", Some(50), Analysing(split(60)), false),
        ("phase: Promoting, canaryWeight: 60", "1", Some(50), Promoting(split(60)), true),
        ("phase: Finalising", "2", Some(50), Finalising, false),
    ] {
        let finding = inheritance(status, target, changed).assessment(&plan);
        assert_eq!(finding.situation, situation, "{status} {changed:?}");
        assert_eq!(finding.primary == holding(target).revision, is_same, "{status} {changed:?}");
    }
}

#[test]
fn blue_green_and_ab_go_on_from_their_iteration() {
    let matched = "match: [{headers: {a: {exact: b}}}]";
    for (analysis, status, routing) in [
        ("mirror: true", "iterations: 2", Routing::Mirrored),
        ("mirror: true", "iterations: 0", Routing::PRIMARY),
        (matched, "iterations: 1", Routing::Matched { canary: 100 }),
    ] {
        let plan = plan(&format!(
            "analysis: {{stepWeight: null, iterations: 3, {analysis}}}"
        ));
        let found =
            inheritance(&format!("phase: Progressing, {status}"), "2", None).assessment(&plan);
        assert_eq!(found.situation, Situation::Analysing(routing));
    }
}

#[test]
fn flagger_counts_as_running_for_three_of_its_intervals_after_a_new_write() {
    let state = json!({ "version": 1, "flagger": { "wrote": at(100) } });
    let status = CanaryStatus {
        state: Some(state),
        ..CanaryStatus::default()
    };
    let memory = Memory::load(status).unwrap();
    let until = |wrote, interval| {
        flagger_runs_until(&memory, Some(at(wrote)), Duration::from_secs(interval))
    };
    assert_eq!(
        [until(100, 60), until(101, 60), until(101, 1)],
        [None, Some(at(281)), Some(at(131))]
    );
}

#[test]
fn flags_choose_the_selector_label_and_whether_config_is_tracked() {
    let template = "{spec: {containers: [{envFrom: [{configMapRef: {name: a}}]}]}}";
    let object = yaml(&format!(
        "spec: {{selector: {{matchLabels: {{app: a, tier: b}}}}, template: {template}}}"
    ));
    let mut set: PodSet = serde_json::from_value(object).unwrap();
    assert_eq!(set.workload().unwrap().configs.len(), 1);
    set.conventions = Conventions {
        selector_labels: vec!["tier".into()],
        tracks_config: false,
        ..Conventions::default()
    };
    let workload = set.workload().unwrap();
    assert_eq!(
        (&*workload.selector.key, workload.configs.len()),
        ("tier", 0)
    );
}
