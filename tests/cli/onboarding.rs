//! `serin init`, and what `serin check` says of the objects around an app.

use serde_json::{Value, json};

use crate::{assert_has, refusal, serin, stdout};

fn app() -> Vec<Value> {
    let text = include_str!("../fixtures/running-app.yaml")
        .replace("HOST", "shop.test")
        .replace("ROUTE", "shop");
    serde_saphyr::from_multiple(&text).unwrap()
}

fn joined(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("{object}\n---\n"))
        .collect()
}

fn init(workload: &str, objects: &[Value]) -> Value {
    let arguments = Vec::from_iter(["init", "-f", "-"].into_iter().chain(workload.split(' ')));
    let output = serin(&arguments, joined(objects));
    assert!(output.status.success(), "{output:?}");
    serde_saphyr::from_str(stdout(&output)).unwrap()
}

/// Each as its severity and message.
fn findings(objects: &[Value]) -> Vec<String> {
    let report: Value =
        serde_json::from_str(stdout(&serin(&["check", "-", "-ojson"], joined(objects)))).unwrap();
    let text = |it: &Value| {
        format!(
            "{} {}",
            it["severity"].as_str().unwrap(),
            it["message"].as_str().unwrap()
        )
    };
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect()
}

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": version, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

/// The findings for the Deployment, a Canary with a generated route, and these objects.
fn beside(objects: &[Value]) -> Vec<String> {
    let mut canary = init("shop --copy", &app()[..2]);
    let service = json!({ "hosts": ["shop.test"], "gatewayRefs": [{ "name": "gateway", "namespace": "default" }] });
    json_patch::merge(
        &mut canary,
        &json!({ "spec": { "provider": "gatewayapi:v1", "service": service } }),
    );
    findings(&[&[app()[0].clone(), canary], objects].concat())
}

#[test]
fn init_takes_the_ports_routes_and_autoscaler_of_an_app() {
    let scaled = json!({ "scaleTargetRef": { "kind": "Deployment", "name": "shop" } });
    let objects = [
        app(),
        vec![object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "cpu",
            scaled,
        )],
    ]
    .concat();
    let output = serin(
        &["init", "deployment.apps/shop", "-f", "-"],
        joined(&objects),
    );
    crate::snapshots::assert_snapshot("init", stdout(&output));
    let copied = serin(&["init", "shop", "--copy", "-f", "-"], joined(&objects));
    crate::snapshots::assert_snapshot("init-copy", stdout(&copied));
    assert_eq!(
        findings(&[&objects[..], &[init("shop", &objects)]].concat()),
        [""; 0]
    );
}

#[test]
fn init_chooses_the_provider_by_how_the_app_is_reached() {
    let paths = json!([{ "backend": { "service": { "name": "shop" } } }]);
    let ingress = object(
        "networking.k8s.io/v1",
        "Ingress",
        "web",
        json!({ "ingressClassName": "nginx", "rules": [{ "http": { "paths": paths } }] }),
    );
    let route = json!({ "hosts": ["shop.test"], "http": [{ "route": [{ "destination": { "host": "shop.default.svc.cluster.local" } }] }] });
    let mesh = object("networking.istio.io/v1", "VirtualService", "shop", route);
    for (kind, others, provider, has_service) in [
        ("Deployment", vec![], "replicas", false),
        ("Deployment", vec![app()[1].clone()], "replicas", true),
        ("Deployment", vec![app()[1].clone(), ingress], "nginx", true),
        ("Deployment", vec![app()[1].clone(), mesh], "istio", true),
        ("DaemonSet", vec![app()[1].clone()], "kubernetes", true),
        ("StatefulSet", app()[1..].to_vec(), "gatewayapi:v1", true),
    ] {
        let mut target = app().remove(0);
        target["kind"] = kind.into();
        let spec = init(&format!("{kind}/shop"), &[vec![target], others].concat())["spec"].take();
        assert_eq!(
            (&spec["provider"], spec["service"].is_object()),
            (&json!(provider), has_service)
        );
    }
    assert_has(
        &refusal(&["init", "deploy/shpo", "-f", "-"], &joined(&app())),
        "did you mean shop?",
    );
}

#[test]
fn init_asks_for_requests_and_a_guard_wherever_they_can_work() {
    let all = app();
    let (service, route) = (&all[1], &all[2]);
    let mut grpc = route.clone();
    grpc["kind"] = "GRPCRoute".into();
    grpc["spec"]["rules"] = json!([{ "backendRefs": [{ "name": "shop", "port": 80 }] }]);
    for (kind, others, expected) in [
        (
            "Deployment",
            vec![service, route],
            "guard metrics minRequests",
        ),
        ("Deployment", vec![service], "guard metrics minRequests"),
        (
            "StatefulSet",
            vec![service, route],
            "guard metrics minRequests",
        ),
        (
            "Deployment",
            vec![service, &grpc],
            "counters guard minRequests",
        ),
        ("DaemonSet", vec![service], "metrics minRequests"),
        ("Deployment", vec![], ""),
    ] {
        let mut target = all[0].clone();
        target["kind"] = kind.into();
        let objects = Vec::from_iter([&target].into_iter().chain(others).cloned());
        let canary = init(&format!("{kind}/shop"), &objects);
        let checks = ["counters", "guard", "metrics", "minRequests"].into_iter();
        let written = checks.filter(|it| !canary["spec"]["analysis"][it].is_null());
        assert_eq!(Vec::from_iter(written).join(" "), expected, "{canary}");
        let found = findings(std::slice::from_ref(&canary));
        assert_eq!(found.len(), usize::from(expected.is_empty()), "{found:?}");
        let simulated = serin(&["simulate", "-"], canary.to_string());
        assert!(simulated.status.success(), "{simulated:?}");
        assert_has(stdout(&simulated), "Succeeded");
    }
}

#[test]
fn check_names_all_that_a_running_app_would_lose() {
    let found = beside(&app()[1..]);
    let expected = [
        "warning Service shop-admin selects the pods with app=shop",
        "warning NetworkPolicy shop selects",
        "warning PodDisruptionBudget shop selects",
        "error Serin would overwrite HTTPRoute shop, which would lose spec.hostnames[1] (\"www.shop.test\"), spec.rules[0]",
        "error Service shop is among the manifests and selects the target",
    ];
    for start in expected {
        assert!(
            found.iter().any(|it| it.starts_with(start)),
            "no {start} in {found:#?}"
        );
    }
    assert_has(&found.concat(), "spec.rules[1].filters");
    assert_eq!(found.len(), expected.len());
}

#[test]
fn a_policy_for_the_service_is_an_error_until_both_sides_have_one() {
    let to = |name: &str| json!({ "group": "", "kind": "Service", "name": name });
    let tls = |names: &[&str]| {
        let targets = Vec::from_iter(names.iter().map(|name| to(name)));
        object(
            "gateway.networking.k8s.io/v1",
            "BackendTLSPolicy",
            "tls",
            json!({ "targetRefs": targets }),
        )
    };
    let health = |name| {
        object(
            "networking.gke.io/v1",
            "HealthCheckPolicy",
            name,
            json!({ "targetRef": to(name) }),
        )
    };
    let rule = |host, policy: Value| {
        object(
            "networking.istio.io/v1",
            "DestinationRule",
            "mtls",
            json!({ "host": host, "trafficPolicy": policy }),
        )
    };
    let secure = || json!({ "tls": { "mode": "SIMPLE" } });
    for (objects, named) in [
        (
            vec![tls(&["cart", "shop"])],
            "error BackendTLSPolicy tls names Service shop, and requests will go to shop-primary and shop-canary, so",
        ),
        (
            vec![health("shop"), health("shop-primary")],
            "error HealthCheckPolicy shop names Service shop, and requests will go to shop-canary, so",
        ),
        (
            vec![health("shop"), tls(&["shop-primary", "shop-canary"])],
            "error HealthCheckPolicy shop",
        ),
        (
            vec![rule("shop.default.svc.cluster.local", secure())],
            "error DestinationRule mtls",
        ),
    ] {
        let found = beside(&objects);
        assert!(
            found.len() == 1 && found[0].starts_with(named),
            "{found:#?}"
        );
    }
    for objects in [
        vec![tls(&["shop", "shop-primary", "shop-canary"])],
        ["shop", "shop-primary", "shop-canary"].map(health).into(),
        vec![health("cart")],
        vec![rule("shop.other.svc.cluster.local", secure())],
        vec![rule("*.default.svc.cluster.local", secure())],
        vec![rule("shop", Value::Null)],
    ] {
        assert_eq!(beside(&objects), [""; 0]);
    }
}

#[test]
fn check_names_an_unnamed_autoscaler_and_the_claim_of_a_single_writer() {
    let scaled = json!({ "scaleTargetRef": { "kind": "Deployment", "name": "shop" } });
    for (version, kind) in [
        ("autoscaling/v2", "HorizontalPodAutoscaler"),
        ("keda.sh/v1alpha1", "ScaledObject"),
    ] {
        let found = beside(&[object(version, kind, "cpu", scaled.clone())]);
        assert_has(&found.concat(), &format!("{kind} cpu scales shop"));
    }
    for (strategy, is_read_only, is_named) in [
        ("Recreate", false, true),
        ("Recreate", true, false),
        ("RollingUpdate", false, false),
    ] {
        let mut target = app().remove(0);
        target["spec"]["strategy"] = json!({ "type": strategy });
        let pod = &mut target["spec"]["template"]["spec"];
        pod["volumes"] =
            json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "ledger" } }]);
        pod["containers"][0]["volumeMounts"] =
            json!([{ "name": "data", "mountPath": "/data", "readOnly": is_read_only }]);
        let found = findings(&[target, init("shop --copy", &app()[..2])]).concat();
        let names_it = found.contains("PersistentVolumeClaim ledger");
        assert_eq!(names_it, is_named, "{found}");
    }
}

#[test]
fn only_a_selector_that_leaves_the_primary_out_is_named() {
    let pods = |app: &str| json!({ "matchLabels": { "app": app } });
    let policy = |name: &str, spec| object("networking.k8s.io/v1", "NetworkPolicy", name, spec);
    let budget = |name: &str, selector| {
        object(
            "policy/v1",
            "PodDisruptionBudget",
            name,
            json!({ "selector": selector }),
        )
    };
    let from = |peers: Value| {
        policy(
            "db",
            json!({ "podSelector": pods("db"), "ingress": [{ "from": peers }] }),
        )
    };
    let listing = |values: Value| json!({ "matchExpressions": [{ "key": "app", "operator": "In", "values": values }] });
    let mut remote = from(
        json!([{ "podSelector": pods("shop"), "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": "default" } } }]),
    );
    remote["metadata"]["namespace"] = "data".into();
    let open = json!({ "podSelector": pods("shop-primary"), "ingress": [{}] });
    for (objects, named) in [
        (
            vec![from(json!([{ "podSelector": pods("shop") }]))],
            "NetworkPolicy db selects",
        ),
        (vec![remote], "NetworkPolicy db in data"),
        (
            vec![budget("a", listing(json!(["shop", "cart"])))],
            "PodDisruptionBudget a",
        ),
        (
            vec![object(
                "monitoring.coreos.com/v1",
                "PodMonitor",
                "a",
                json!({ "selector": pods("shop") }),
            )],
            "not scraped",
        ),
        (
            vec![
                policy("a", json!({ "podSelector": pods("shop") })),
                policy("b", open),
            ],
            "NetworkPolicy a",
        ),
        (
            vec![from(
                json!([{ "podSelector": pods("shop") }, { "podSelector": pods("shop-primary") }]),
            )],
            "",
        ),
        (
            vec![budget("a", listing(json!(["shop", "shop-primary"])))],
            "",
        ),
        (
            vec![budget("a", json!({ "matchLabels": { "team": "web" } }))],
            "",
        ),
        (
            vec![budget(
                "a",
                json!({ "matchLabels": { "app": "shop", "team": "other" } }),
            )],
            "",
        ),
        (
            vec![budget("a", pods("shop")), budget("b", pods("shop-primary"))],
            "",
        ),
        (
            ["shop", "shop-primary"]
                .map(|app| policy(app, json!({ "podSelector": pods(app) })))
                .to_vec(),
            "",
        ),
    ] {
        let found = beside(&objects);
        assert_eq!(
            found.len(),
            usize::from(!named.is_empty()),
            "{objects:?}: {found:?}"
        );
        assert_has(&found.concat(), named);
    }
}

#[test]
fn a_route_of_the_generated_name_is_refused_only_if_it_says_more_or_takes_more() {
    for (changes, lost) in [
        (json!({}), ""),
        (
            json!({ "rules": [{ "matches": [{ "path": { "value": "/" } }], "backendRefs": [{ "name": "shop", "port": 80, "weight": 7 }] }] }),
            "",
        ),
        (
            json!({ "hostnames": null }),
            "the requests outside the Canary's hostnames",
        ),
        (
            json!({ "parentRefs": [{ "name": "other" }] }),
            "spec.parentRefs[0].name",
        ),
        (
            json!({ "rules": [{ "backendRefs": [{ "name": "legacy", "port": 80 }] }] }),
            "(\"legacy\")",
        ),
        (
            json!({ "rules": [{ "timeouts": { "request": "5s" } }] }),
            "spec.rules[0].timeouts.request",
        ),
    ] {
        let mut spec = json!({ "parentRefs": [{ "name": "gateway" }], "hostnames": ["shop.test"], "rules": [{ "backendRefs": [{ "name": "shop", "port": 80 }] }] });
        json_patch::merge(&mut spec, &changes);
        let found = beside(&[object(
            "gateway.networking.k8s.io/v1",
            "HTTPRoute",
            "shop",
            spec,
        )]);
        assert_eq!(found.len(), usize::from(!lost.is_empty()), "{found:?}");
        assert_has(&found.concat(), lost);
    }
}

#[test]
fn a_manifest_that_sets_what_serin_writes_in_place_is_an_error() {
    for (example, field, changes) in [
        (
            include_str!("../../examples/workloads/statefulset.yaml"),
            "partition",
            json!({ "updateStrategy": { "rollingUpdate": { "partition": 0 } } }),
        ),
        (
            include_str!("../../examples/workloads/statefulset.yaml"),
            "OnDelete",
            json!({ "updateStrategy": { "type": "OnDelete" } }),
        ),
        (
            include_str!("../../examples/workloads/statefulset.yaml"),
            "two replicas",
            json!({ "replicas": 1 }),
        ),
        (
            include_str!("../../examples/workloads/knative.yaml"),
            "spec.traffic",
            json!({ "traffic": [] }),
        ),
    ] {
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(example).unwrap();
        json_patch::merge(&mut objects[0]["spec"], &changes);
        let found = findings(&objects);
        assert!(
            matches!(&found[..], [one] if one.starts_with("error") && one.contains(field)),
            "{found:?}"
        );
    }
}

#[test]
fn check_says_when_it_has_left_out_an_app_without_a_namespace() {
    let mut objects = app();
    let mut canary = init("deployment/shop --copy", &objects);
    canary["metadata"]["namespace"] = json!("prod");
    objects.push(canary);
    assert_has(
        &findings(&objects).join("\n"),
        "not checked with this Canary; pass -n prod",
    );

    let placed = serin(&["check", "-", "-nprod"], joined(&objects));
    assert!(!stdout(&placed).contains("names no namespace"));
    assert_eq!(placed.status.code(), Some(1));
}

#[test]
fn init_takes_a_whole_folder_and_copies_an_app_whose_config_has_a_hash() {
    let named = |name: &str, config: &str| {
        let mut target = app().remove(0);
        let labels = json!({ "app": name });
        let pod = json!({ "metadata": { "labels": labels } });
        let wave = json!({ "argocd.argoproj.io/sync-wave": "2" });
        let changes = json!({ "metadata": { "name": name, "annotations": wave }, "spec": { "selector": { "matchLabels": labels }, "template": pod } });
        json_patch::merge(&mut target, &changes);
        target["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{ "configMapRef": { "name": config } }]);
        target
    };
    let mut objects = app();
    objects.push(init("shop", &objects));
    objects.extend([
        named("cart", "cart-settings"),
        named("mail", "mail-7g2f8hk5td"),
    ]);
    let output = serin(&["init", "--all", "-f", "-"], joined(&objects));
    let canaries: Vec<Value> = serde_saphyr::from_multiple(stdout(&output)).unwrap();
    let choices = canaries
        .iter()
        .map(|it| json!([it["metadata"]["name"], it["spec"]["inPlace"]]));
    assert_eq!(
        Value::from_iter(choices),
        json!([["cart", true], ["mail", null]])
    );
    assert_eq!(
        canaries[0]["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"],
        "2"
    );
    assert_has(stdout(&output), "mail-7g2f8hk5td");
}

#[test]
fn a_manifest_that_sets_the_pause_of_a_held_deployment_is_an_error() {
    let mut objects = app();
    objects.push(init("shop", &objects));
    objects[0]["spec"]["paused"] = false.into();
    let found = findings(&objects);
    assert!(
        matches!(&found[..], [one] if one.starts_with("error") && one.contains("paused")),
        "{found:?}"
    );
}
