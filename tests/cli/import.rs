//! `serin import`

use serde_json::{Value, json};

use crate::snapshots::assert_unwrapped_snapshot;
use crate::{assert_has, refusal, serin, stdout};

const ROLLOUTS: &str = include_str!("rollouts.yaml");

struct Imported {
    is_whole: bool,
    manifests: String,
    /// On one line.
    remarks: String,
}

/// Whatever is left over, the output must be fit to run.
fn import(source: &str) -> Imported {
    let output = serin(&["import", "-"], source);
    let manifests = stdout(&output).to_owned();
    assert!(
        serin(&["check", "-"], &manifests).status.success(),
        "{output:?}"
    );
    assert_has(
        stdout(&serin(&["simulate", "-"], &manifests)),
        "Succeeded (Promoted)",
    );
    let remarks =
        Vec::from_iter(str::from_utf8(&output.stderr).unwrap().split_whitespace()).join(" ");
    Imported {
        is_whole: output.status.success(),
        manifests,
        remarks,
    }
}

fn changed(from: &str, to: &str) -> Imported {
    assert_has(ROLLOUTS, from);
    import(&ROLLOUTS.replace(from, to))
}

/// The same Rollout with another strategy.
fn with_strategy(strategy: &str) -> Imported {
    let ((head, _), (_, rest)) = (
        ROLLOUTS.split_once("  strategy:").unwrap(),
        ROLLOUTS.split_once("\n---").unwrap(),
    );
    import(&format!("{head}  strategy: {strategy}\n---{rest}"))
}

impl Imported {
    fn spec(&self, kind: &str) -> Value {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&self.manifests).unwrap();
        objects.into_iter().find(|it| it["kind"] == kind).unwrap()["spec"].take()
    }

    fn steps(&self) -> Value {
        self.spec("Canary")["analysis"]["steps"].take()
    }
}

#[test]
fn a_scripted_canary_is_carried_over_whole() {
    let output = serin(&["import", "-"], ROLLOUTS);
    assert!(import(ROLLOUTS).is_whole);
    assert_unwrapped_snapshot(
        "import",
        &format!(
            "{}\n{}",
            stdout(&output),
            str::from_utf8(&output.stderr).unwrap()
        ),
    );
}

#[test]
fn blue_green_previews_and_then_keeps_the_old_pods() {
    let imported = with_strategy(
        "{blueGreen: {activeService: shop, previewService: shop-next, previewReplicaCount: 1, autoPromotionEnabled: false,
          scaleDownDelaySeconds: 600, prePromotionAnalysis: {templates: [{templateName: smoke}]}}}",
    );
    assert!(imported.is_whole && imported.spec("Canary")["provider"] == "kubernetes");
    let preview = json!({ "name": "preview", "weight": 0, "replicas": 1, "checks": ["smoke"], "approval": { "deadline": "24h" } });
    assert_eq!(
        imported.steps(),
        json!([preview, { "name": "active", "weight": 100, "duration": "10m" }])
    );
}

#[test]
fn a_selector_without_a_known_label_gains_one() {
    let imported = changed("{ app: shop }", "{ service: shop }");
    let deployment = imported.spec("Deployment");
    let labels = json!({ "service": "shop", "app": "shop" });
    assert!(imported.is_whole, "{}", imported.remarks);
    assert_eq!(deployment["selector"]["matchLabels"], labels);
    assert_eq!(deployment["template"]["metadata"]["labels"], labels);
}

#[test]
fn a_preview_that_takes_two_steps_names_the_first() {
    let imported = with_strategy(
        "{blueGreen: {activeService: shop, autoPromotionSeconds: 60, prePromotionAnalysis: {templates: [{templateName: smoke}]}}}",
    );
    let steps = imported.steps();
    assert_eq!(
        [0, 1, 2].map(|index| steps[index]["name"].as_str()),
        [Some("preview"), None, Some("active")]
    );
}

#[test]
fn a_virtual_service_keeps_its_hosts_and_its_route_for_testers() {
    let with_testers = |condition: &str| {
        with_strategy(&format!(
            "{{canary: {{stableService: shop, canaryService: shop-next, steps: [{{setWeight: 20}}, {{pause: {{duration: 1m}}}}],
              trafficRouting: {{istio: {{virtualService: {{name: edge}}}}}}}}}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {{name: edge}}
spec:
  hosts: [shop.example.com]
  gateways: [public]
  http:
    - {{match: [{condition}], route: [{{destination: {{host: shop-next}}}}]}}
    - {{timeout: 5s, route: [{{destination: {{host: shop}}, weight: 100}}, {{destination: {{host: shop-next}}, weight: 0}}]}}"
        ))
    };
    let imported = with_testers("{headers: {x-tester: {exact: me}}}");
    assert!(imported.is_whole, "{}", imported.remarks);
    let service = &imported.spec("Canary")["service"];
    assert_eq!(
        json!([service["hosts"], service["gateways"], service["timeout"]]),
        json!([["shop.example.com"], ["public"], "5s"])
    );
    let testers = json!([{ "headers": { "x-tester": { "exact": "me" } } }]);
    assert_eq!(
        imported.steps(),
        json!([{ "weight": 20, "match": testers, "duration": "1m" }])
    );

    let by_path = with_testers("{headers: {x-tester: {exact: me}}, uri: {prefix: /beta}}");
    assert!(!by_path.is_whole);
    assert_has(&by_path.remarks, "says more than the one route");
}

#[test]
fn without_a_router_a_weight_is_pods_and_a_first_pause_starts_none() {
    let imported = with_strategy(
        "{canary: {steps: [{pause: {}}, {setWeight: 20}, {setWeight: 40}, {pause: {duration: 30}}]}}",
    );
    let canary = imported.spec("Canary");
    assert_eq!(
        (&canary["provider"], &canary["service"]["port"]),
        (&json!("replicas"), &json!(80))
    );
    assert_eq!(canary["analysis"]["webhooks"][0]["type"], "confirm-rollout");
    assert_eq!(
        imported.steps(),
        json!([{ "weight": 20, "duration": "1s" }, { "weight": 40, "duration": "30s" }])
    );
    assert_eq!(
        with_strategy("{canary: {}}").spec("Canary")["skipAnalysis"],
        true
    );
}

#[test]
fn a_workload_ref_gives_its_deployment_the_replicas() {
    let deployment = ROLLOUTS
        .split_once("  strategy:")
        .unwrap()
        .0
        .replace("argoproj.io/v1alpha1", "apps/v1")
        .replace("Rollout", "Deployment");
    let rollout = "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: release},
        spec: {replicas: 4, workloadRef: {kind: Deployment, name: shop}, strategy: {canary: {steps: [{setWeight: 25}]}}}}";
    let imported = import(&format!("{deployment}  replicas: 0\n---\n{rollout}"));
    assert_eq!(imported.spec("Deployment")["replicas"], 4);
    assert_eq!(imported.spec("Canary")["targetRef"]["name"], "shop");
}

#[test]
fn what_is_left_over_is_named_with_its_line_and_a_person_stands_in_for_it() {
    let inline = "analysis: { templates: [{ templateName: smoke }] }";
    for (from, to, line, remedy, step) in [
        (
            inline,
            "experiment: { duration: 5m }",
            42,
            "analysis.guard",
            2,
        ),
        (inline, "plugin: { name: a }", 42, "call a webhook", 2),
        (
            "templateName: smoke",
            "templateName: other",
            42,
            "give its file too",
            2,
        ),
        (
            "result[0] < {{ args.most }}",
            "result == 'ok'",
            56,
            "make the query give a number",
            3,
        ),
        (
            "        prometheus:",
            "        wavefront:",
            57,
            "of the type web",
            3,
        ),
        (
            "value: shop-next",
            "valueFrom: { secretKeyRef: { name: a, key: b } }",
            57,
            "secretRef",
            3,
        ),
    ] {
        let imported = changed(from, to);
        assert!(!imported.is_whole, "{to}");
        assert_has(&imported.remarks, &format!("stdin:{line}: error:"));
        assert_has(&imported.remarks, remedy);
        assert_has(&imported.manifests, "# - Not carried over from");
        assert!(
            imported.steps()[step]["approval"].is_object(),
            "{to}: {}",
            imported.steps()
        );
    }
    assert!(
        !with_strategy(
            "{canary: {trafficRouting: {alb: {ingress: shop}}, steps: [{setWeight: 5}]}}"
        )
        .is_whole
    );
}

#[test]
fn a_mistake_in_the_source_is_pointed_out_and_fails_nothing() {
    for (from, to, words) in [
        (
            r#"{service="{{args.service}}", rollouts_pod_template_hash="{{args.hash}}"}"#,
            "",
            "singles out the new version",
        ),
        ("result[0] <", "result <", "a whole vector"),
        (
            "result[0] <",
            "len(result) == 0 || result[0] <",
            "passes when its query finds nothing",
        ),
        (
            "interval: 2m",
            "interval: 2m\n      count: 3",
            "stops watching after 3",
        ),
        ("maxSurge: 1", "maxSurg: 1", "maxSurg: looks like a mistake"),
    ] {
        let imported = changed(from, to);
        assert!(imported.is_whole, "{to}");
        assert_has(&imported.remarks, words);
    }
}

#[test]
fn rollouts_share_what_is_alike() {
    let (rollout, _) = ROLLOUTS.split_once("\n---").unwrap();
    let imported = import(&format!(
        "{ROLLOUTS}---\n{}",
        rollout.replace("shop", "cart")
    ));
    let count = |kind| {
        imported
            .manifests
            .matches(&format!("\nkind: {kind}\n"))
            .count()
    };
    assert_eq!(
        ["Canary", "MetricTemplate", "CronJob"].map(count),
        [2, 1, 2]
    );
}

#[test]
fn input_without_a_usable_rollout_is_refused_with_the_cause() {
    assert_has(
        &refusal(&["import", "-"], "kind: Service"),
        "found no Rollout",
    );
    assert_has(
        &refusal(
            &["import", "-"],
            &ROLLOUTS.replace("setWeight: 25", "setWeight: much"),
        ),
        "stdin:41: error",
    );
    assert_has(
        &refusal(&["import", "-"], "a: [{{ .Values.a }}"),
        "helm template",
    );
}
