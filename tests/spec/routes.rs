//! Route objects, in the cases that the recordings leave out.

use serde_json::Value;
use serin::object::Kind;
use serin::plan::Settings;
use serin::router::{self, Options, Provider, Routing, Surroundings};

use crate::support::{gateway, istio, objects, plan, provider, render, try_plan_with, yaml};

/// The spec of the object that carries the weights.
fn route(changes: &str, routing: Routing) -> Value {
    objects(&plan(changes), routing).pop().unwrap().spec
}

fn at_rest(changes: &str) -> Value {
    route(changes, Routing::Split { canary: 0 })
}

/// Changes for each kind of route, and the path to its backends.
fn kinds_of_route() -> [(String, &'static str); 3] {
    [
        (gateway(""), "/rules/0/backendRefs"),
        (istio(""), "/http/0/route"),
        (istio("appProtocol: tcp"), "/tcp/0/route"),
    ]
}

fn weights(spec: &Value, path: &str) -> Vec<(String, u64)> {
    let backends = spec.pointer(path).unwrap().as_array().unwrap().iter();
    let weight = |backend: &Value| {
        let service = backend
            .get("name")
            .unwrap_or(&backend["destination"]["host"]);
        (
            service.as_str().unwrap().into(),
            backend["weight"].as_u64().unwrap(),
        )
    };
    backends.map(weight).collect()
}

#[test]
fn both_sides_are_listed_at_every_weight() {
    for (changes, path) in kinds_of_route() {
        for (canary, [to_primary, to_canary]) in [(0, [100, 0]), (1, [99, 1]), (100, [0, 100])] {
            let expected = [
                ("shop-primary".into(), to_primary),
                ("shop-canary".into(), to_canary),
            ];
            let spec = route(&changes, Routing::Split { canary });
            assert_eq!(weights(&spec, path), expected);
        }
    }
}

#[test]
fn a_released_route_stands_alone_and_leads_to_the_apex() {
    for (changes, path) in kinds_of_route() {
        let objects = objects(&plan(&changes), Routing::Released);
        let [route] = &objects[..] else {
            panic!("{objects:?}")
        };
        assert_eq!(weights(&route.spec, path), [("shop".into(), 100)]);
    }
}

#[test]
fn a_provider_declares_the_kinds_that_it_writes() {
    for name in Provider::ALL {
        let plan = plan(&provider(&name.to_string(), ""));
        let rendered = render(&plan, Routing::Split { canary: 5 }, None);
        let mut kinds: Vec<_> = rendered.objects.iter().map(|object| object.kind).collect();
        kinds.extend(rendered.unwanted.iter().map(|(kind, _)| kind));
        kinds.dedup();
        // A Knative Service is its own route.
        kinds.extend((plan.primary_name() == plan.target).then(|| Kind::from(plan.target_kind)));
        assert_eq!(kinds, plan.provider.kinds());
    }
}

#[test]
fn apex_metadata_brings_the_selector_label() {
    let plan = plan(&gateway("apex: {labels: {name: other}}"));
    let around = Surroundings {
        selector_key: "name".into(),
        ..Surroundings::default()
    };
    let route = router::render(&plan, Routing::Released, &around)
        .objects
        .remove(0);
    assert_eq!(route.labels, [("name".into(), "shop".into())].into());
}

/// Each row has fields of `spec.service`, a path in the route's spec, and the value there.
#[track_caller]
fn assert_renders(provider: impl Fn(&str) -> String, rows: &[(&str, &str, &str)]) {
    for (fields, path, expected) in rows {
        let spec = at_rest(&provider(fields));
        let expected = (!expected.is_empty()).then(|| yaml(expected));
        assert_eq!(spec.pointer(path), expected.as_ref(), "{fields}");
    }
}

#[test]
#[rustfmt::skip]
fn an_http_route_spells_out_the_schemas_defaults() {
    assert_renders(gateway, &[
        ("", "/parentRefs", "[{group: gateway.networking.k8s.io, kind: Gateway, name: public}]"),
        ("match: [{headers: {b: {regex: x}, a: {exact: z}}}]", "/rules/0/matches",
         "[{path: {type: PathPrefix, value: /}, headers: [{name: a, type: Exact, value: z}, {name: b, type: RegularExpression, value: x}]}]"),
        ("mirror: [{backendRef: {name: copy, port: 81}}]", "/rules/0/filters",
         "[{type: RequestMirror, requestMirror: {backendRef: {group: '', kind: Service, name: copy, port: 81}}}]"),
        ("corsPolicy: {allowOrigin: ['*'], allowCredentials: false}", "/rules/0/filters",
         "[{type: CORS, cors: {allowOrigins: ['*'], maxAge: 5}}]"),
        ("rewrite: {type: ReplacePrefixMatch, uri: /v2}", "/rules/0/filters/0/urlRewrite",
         "{path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}}"),
        ("rewrite: {authority: a}", "/rules/0/filters/0/urlRewrite", "{hostname: a}"),
        ("backendTimeout: 1s500ms", "/rules/0/timeouts", "{backendRequest: 1s500ms}"),
        ("timeout: 0s, backendTimeout: 1s", "/rules/0/timeouts", "{request: 0s, backendRequest: 1s}"),
        ("timeout: ''", "/rules/0/timeouts", ""),
    ]);
}

#[test]
fn a_service_can_be_the_parent() {
    let parent = "[{group: '', kind: Service, name: shop, port: 80}]";
    let spec = at_rest(&format!(
        "provider: 'gatewayapi:v1', service: {{gatewayRefs: {parent}}}"
    ));
    assert_eq!(spec["parentRefs"], yaml(parent));
}

#[test]
#[rustfmt::skip]
fn a_virtual_service_follows_flaggers_rules() {
    let port = "/http/0/route/0/destination/port";
    assert_renders(istio, &[
        ("hosts: ['*']", "/hosts", "['*']"),
        ("hosts: [shop, a]", "/hosts", "[shop, a]"),
        ("gateways: [edge/public]", "/gateways", "[edge/public]"),
        ("gateways: [edge/public]", port, ""),
        ("portDiscovery: true", port, ""),
        ("portDiscovery: true, gateways: [mesh, edge/public]", port, ""),
        ("portDiscovery: true, gateways: [edge/public]", port, "{number: 80}"),
        ("retries: {attempts: 0, perTryTimeout: ''}", "/http/0/retries", "{attempts: 0}"),
        ("match: [{withoutHeaders: {a: {}}, sourceLabels: {b: c}}]", "/http/0/match", "[{withoutHeaders: {a: {}}, sourceLabels: {b: c}}]"),
        ("appProtocol: Tcp", "/http", ""),
        ("appProtocol: tcp, match: [{port: 1, sourceNamespace: a, uri: {prefix: /}}]", "/tcp/0/match", "[{port: 1, sourceNamespace: a}]"),
    ]);
}

#[test]
fn destination_rules_keep_the_whole_traffic_policy() {
    let policy = "{loadBalancer: {consistentHash: {httpQueryParameterName: user}}}";
    let plan = plan(&istio(&format!("trafficPolicy: {policy}")));
    for rule in &objects(&plan, Routing::Split { canary: 0 })[..2] {
        assert_eq!(rule.spec["trafficPolicy"], yaml(policy));
    }
}

#[test]
#[rustfmt::skip]
fn a_field_without_effect_is_named_in_a_warning() {
    for (changes, fields) in [
        (gateway("retries: {attempts: 3}, gateways: [a], delegation: true"), "delegation, gateways, retries"),
        (gateway("trafficPolicy: {tls: {mode: DISABLE}}, meshName: a, backends: [b]"), "backends, meshName, trafficPolicy"),
        (gateway("match: [{ignoreUriCase: true}], corsPolicy: {allowOrigins: [{exact: a}]}"), "corsPolicy.allowOrigins, match[].ignoreUriCase"),
        (gateway("rewrite: {type: ReplacePrefix, uri: /}"), "rewrite.type"),
        (istio("gatewayRefs: [{name: a}], backendTimeout: 1s, mirror: [{backendRef: {name: b}}]"), "backendTimeout, gatewayRefs, mirror"),
        (istio("rewrite: {type: ReplacePrefixMatch, uri: /}"), "rewrite.type"),
        (istio("appProtocol: tcp, retries: {attempts: 1}, corsPolicy: {maxAge: 1h}"), "corsPolicy, retries"),
        (provider("gatewayapi:v1beta1", "timeout: 1s, corsPolicy: {maxAge: 1h}"), "corsPolicy, timeout"),
        (provider("contour", "hosts: [a], match: [{uri: {exact: /a}, port: 1}, {}]"), "hosts, match[0].port, match[0].uri.exact, match[1]"),
        (provider("linkerd", "hosts: [a, b], timeout: 1s"), "hosts[1], timeout"),
        (provider("nginx", "hosts: [a], match: [{uri: {prefix: /}}]"), "hosts, match"),
        (provider("traefik", "retries: {attempts: 1}"), "retries"),
    ] {
        let warnings = plan(&format!("skipAnalysis: true, {changes}")).warnings;
        let ending = format!("can be removed: {fields}");
        assert!(matches!(&warnings[..], [only] if only.ends_with(&ending)), "{warnings:?}");
    }
}

#[test]
#[rustfmt::skip]
fn the_other_routers_take_what_they_can_from_the_service() {
    assert_renders(|fields| provider("contour", fields), &[
        ("", "/routes/0/conditions", "[{prefix: /}]"),
        ("timeout: infinity", "/routes/0/timeoutPolicy", "{response: infinity, idle: 5m}"),
        ("retries: {attempts: 2, retryOn: '5xx, reset,'}", "/routes/0/retryPolicy", "{count: 2, retryOn: [5xx, reset]}"),
    ]);
    assert_renders(|fields| provider("gatewayapi:v1beta1", fields), &[
        ("timeout: 1s", "/rules/0/timeouts", ""),
        ("corsPolicy: {allowOrigin: ['*']}", "/rules/0/filters", ""),
        ("rewrite: {authority: a}", "/rules/0/filters/0/urlRewrite", "{hostname: a}"),
    ]);
    assert_renders(|fields| provider("osm", fields), &[
        ("hosts: [front, back]", "/service", "front"),
        ("", "/backends", "[{service: shop-canary, weight: 0}, {service: shop-primary, weight: 100}]"),
    ]);
}

#[test]
fn traefik_lists_no_side_without_weight() {
    let spec = route(&provider("traefik", ""), Routing::Split { canary: 100 });
    let only = "[{name: shop-canary, namespace: prod, port: 80, weight: 100}]";
    assert_eq!(spec["weighted"]["services"], yaml(only));
}

#[test]
fn kuma_has_a_default_mesh() {
    let route = objects(&plan(&provider("kuma", "")), Routing::Split { canary: 0 }).remove(0);
    assert_eq!(route.mesh.as_deref(), Some("default"));
}

#[test]
fn after_a_release_no_route_names_a_side() {
    let mut deleted = Vec::new();
    for name in Provider::ALL.iter().map(Provider::to_string) {
        let released = render(&plan(&provider(&name, "")), Routing::Released, None);
        assert_eq!(released.fault, None, "{name}");
        for object in &released.objects {
            let spec = object.spec.to_string();
            let names_a_side = spec.contains("-primary") || spec.contains("-canary");
            assert!(spec.contains("shop") && !names_a_side, "{name}: {spec}");
        }
        assert!(released.objects.is_empty() || released.unwanted.is_empty());
        deleted.extend(
            released
                .unwanted
                .iter()
                .map(|(_, object)| format!("{name} {object}")),
        );
    }
    let expected = "apisix web-shop-canary, kuma shop, linkerd shop, nginx web-canary, osm shop, \
        skipper web-canary, smi:v1alpha1 shop, smi:v1alpha2 shop, smi:v1alpha3 shop";
    assert_eq!(deleted.join(", "), expected);
}

#[test]
fn a_split_of_another_service_stays_after_a_release() {
    let spec = route(&provider("linkerd", "hosts: [front]"), Routing::Released);
    let expected = "{service: front, backends: [{service: shop, weight: '100'}]}";
    assert_eq!(spec, yaml(expected));
    let own_name = plan(&provider("linkerd", "hosts: [shop.prod]"));
    assert_eq!(objects(&own_name, Routing::Released), []);
}

#[test]
fn controller_flags_reach_the_routers_that_read_them() {
    let settings = Settings {
        mesh_provider: "smi:v1alpha2:istio".into(),
        routers: Options {
            ingress_class: "edge".into(),
            annotations_prefix: "ingress.test".into(),
        },
        ..Settings::default()
    };
    let ingress = yaml(
        "spec: {rules: [{http: {paths: [{pathType: Prefix, backend: {service: {name: shop}}}]}}]}",
    );
    let route = |changes: &str| {
        let plan = try_plan_with(changes, &settings).unwrap();
        render(&plan, Routing::Split { canary: 5 }, Some(&ingress))
            .objects
            .remove(0)
    };
    assert_eq!(route("provider: contour").spec["ingressClassName"], "edge");
    assert_eq!(
        route(&provider("nginx", "")).annotations["ingress.test/canary-weight"],
        "5"
    );
    let split = route("service: {gateways: [edge/public]}");
    assert_eq!(split.kind.version, "v1alpha2");
    assert_eq!(
        Vec::from_iter(split.annotations.values()),
        [r#"["edge/public"]"#]
    );
}
