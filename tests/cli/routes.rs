//! What `serin check` foresees of a route from the manifests beside its Canary.

use serde_json::{Value, json};

use crate::{assert_has, serin, stdout};

/// The severity and message of the finding on `spec.service`, if there is one.
fn finding(service: Value, kind: &str, spec: Value) -> String {
    let mut own = json!({ "port": 80, "hosts": ["a.test"], "gatewayRefs": [{ "name": "edge", "namespace": "infra" }] });
    json_patch::merge(&mut own, &service);
    let canary = json!({
        "apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": { "name": "shop" },
        "spec": {
            "provider": "gatewayapi:v1", "service": own, "analysis": { "stepWeight": 50 },
            "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" },
        },
    });
    let metadata = json!({ "name": "edge", "namespace": "infra" });
    let other = json!({ "apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec });
    let output = serin(&["check", "-", "-ojson"], format!("{canary}\n---\n{other}"));
    let report: Value = serde_json::from_str(stdout(&output)).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let ours = findings.filter(|it| it["field"].as_str().unwrap().starts_with("spec.service"));
    ours.map(|it| format!("{} {}", it["severity"], it["message"]))
        .collect()
}

fn beside_route(service: Value, changes: Value) -> String {
    let mut spec = json!({ "parentRefs": [{ "name": "edge" }], "hostnames": ["a.test", "b.test"], "rules": [{}] });
    json_patch::merge(&mut spec, &changes);
    finding(service, "HTTPRoute", spec)
}

fn matching(entry: Value) -> Value {
    json!({ "rules": [{ "matches": [entry] }] })
}

#[test]
fn a_route_that_takes_every_request_is_an_error_however_it_is_spelled() {
    let under_api = json!({ "match": [{ "uri": { "prefix": "/api" } }] });
    for (service, route) in [
        (json!({}), json!({})),
        (
            json!({}),
            matching(json!({ "path": { "type": "PathPrefix", "value": "/" } })),
        ),
        (under_api, matching(json!({ "path": { "value": "/api/" } }))),
        (json!({ "hosts": null }), json!({ "hostnames": null })),
    ] {
        assert_has(
            &beside_route(service, route),
            r#""error" "HTTPRoute infra/edge"#,
        );
    }
}

#[test]
fn a_route_that_takes_some_is_a_warning() {
    assert_has(
        &beside_route(json!({ "hosts": ["a.test", "c.test"] }), json!({})),
        r#""warning" "HTTPRoute infra/edge"#,
    );
    let apex = json!({ "name": "shop", "namespace": "default", "port": 80 });
    let direct = json!({ "hostnames": ["c.test"], "rules": [{ "backendRefs": [apex] }] });
    assert_has(
        &beside_route(json!({}), direct),
        "leads straight to Service shop",
    );
}

#[test]
fn a_route_for_other_requests_is_no_finding() {
    for route in [
        json!({ "hostnames": ["*.test"] }),
        json!({ "parentRefs": [{ "name": "inner" }] }),
        json!({ "parentRefs": [{ "name": "edge", "sectionName": "http" }] }),
        matching(json!({ "path": { "value": "/admin" } })),
        matching(json!({ "method": "POST" })),
    ] {
        assert_eq!(beside_route(json!({}), route), "");
    }
}

#[test]
fn a_gateway_without_a_listener_for_the_route_is_an_error() {
    let with =
        |service, listener: Value| finding(service, "Gateway", json!({ "listeners": [listener] }));
    let open = |host| json!({ "name": "web", "hostname": host, "allowedRoutes": { "namespaces": { "from": "All" } } });
    assert_eq!(with(json!({}), open("*.test")), "");
    assert_has(
        &with(json!({}), open("b.test")),
        "for any of spec.service.hosts",
    );
    assert_has(&with(json!({}), json!({ "name": "web" })), "allowedRoutes");
    let section =
        json!({ "gatewayRefs": [{ "name": "edge", "namespace": "infra", "sectionName": "wbe" }] });
    assert_has(&with(section, open("a.test")), "sectionName");
}

#[test]
fn a_listener_set_is_judged_by_its_own_listeners() {
    let with = |host| {
        let parents = json!({ "gatewayRefs": [{ "kind": "ListenerSet", "name": "edge", "namespace": "infra" }] });
        let listener = json!({ "name": "web", "hostname": host, "allowedRoutes": { "namespaces": { "from": "All" } } });
        finding(
            parents,
            "ListenerSet",
            json!({ "parentRef": { "name": "public" }, "listeners": [listener] }),
        )
    };
    assert_eq!(with("*.test"), "");
    assert_has(
        &with("b.test"),
        "ListenerSet infra/edge has no listener for any",
    );
}
