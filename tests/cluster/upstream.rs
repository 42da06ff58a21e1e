//! Route objects against the schemas of their own projects, which refuse a wrong value and drop an
//! unknown field. These need a lab that was started with `SERIN_UPSTREAM_CRDS`.

use crate::support::*;

/// Holds a release at 50% to read its objects, and then promotes it.
async fn halfway<const N: usize>(changes: Value, objects: [(&str, &str); N]) -> Vec<Value> {
    assert!(
        lab_file("upstream-crds").exists(),
        "the lab has no upstream CRDs"
    );
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    ns.create("Deployment", "shop", deployment("shop")).await;
    let app = App::canary(
        &ns,
        "shop",
        merged(changes, with_hooks(&[gate.hook("confirm-promotion")])),
    )
    .await;
    // The lab's gateway has no timeouts, and only the schema is at stake here.
    let assumed = json!({ "serin.flagger.app/assume-features": "HTTPRouteRequestTimeout" });
    ns.patch(
        "Canary",
        "shop",
        json!({ "metadata": { "annotations": assumed } }),
    )
    .await;
    app.initialized().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    assert_eq!(app.route_weights().await, [50, 50]);
    let mut specs = Vec::new();
    for (kind, name) in objects {
        specs.push(ns.get(kind, name).await["spec"].take());
    }
    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    app.rests_on(2).await;
    specs
}

fn destinations() -> Value {
    json!(
        ["shop-primary", "shop-canary"]
            .map(|host| json!({ "destination": { "host": host }, "weight": 50 }))
    )
}

#[tokio::test]
async fn istio_http() {
    let route = json!({
        "match": [{ "uri": { "prefix": "/shop" }, "headers": { "x-tier": { "exact": "web" } } }],
        "rewrite": { "uri": "/" },
        "timeout": "10s",
        "retries": { "attempts": 3, "perTryTimeout": "1s", "retryOn": "5xx" },
        "headers": { "request": { "add": { "x-via": "mesh" } } },
        "corsPolicy": { "allowOrigins": [{ "exact": "https://shop.test" }], "maxAge": "24h" },
    });
    let policy = json!({
        "tls": { "mode": "ISTIO_MUTUAL" },
        "loadBalancer": { "simple": "LEAST_REQUEST" },
        "connectionPool": { "http": { "http2MaxRequests": 100 } },
        "outlierDetection": { "consecutive5xxErrors": 5, "interval": "10s" },
    });
    let mut service = merged(
        route.clone(),
        json!({ "hosts": ["shop.test"], "gateways": ["edge/public"], "trafficPolicy": policy }),
    );
    service["gatewayRefs"] = Value::Null;
    let objects = [
        ("VirtualService", "shop"),
        ("DestinationRule", "shop-primary"),
        ("DestinationRule", "shop-canary"),
    ];
    let specs = halfway(json!({ "provider": "istio", "service": service }), objects).await;

    let route = merged(route, json!({ "route": destinations() }));
    assert_eq!(
        specs,
        [
            json!({ "hosts": ["shop.test", "shop"], "gateways": ["edge/public"], "http": [route] }),
            json!({ "host": "shop-primary", "trafficPolicy": policy }),
            json!({ "host": "shop-canary", "trafficPolicy": policy }),
        ]
    );
}

#[tokio::test]
#[ignore = "slow"]
async fn istio_tcp() {
    let service = json!({ "appProtocol": "TCP", "match": [{ "port": 80 }], "hosts": null, "gatewayRefs": null });
    let changes = json!({ "provider": "istio", "service": service });
    let specs = halfway(changes, [("VirtualService", "shop")]).await;
    let route = json!({ "match": [{ "port": 80 }], "route": destinations() });
    assert_eq!(
        specs,
        [json!({ "hosts": ["shop"], "gateways": ["mesh"], "tcp": [route] })]
    );
}

#[tokio::test]
async fn gateway_api_with_matches_filters_and_timeouts() {
    let service = json!({
        "match": [{ "uri": { "prefix": "/shop" }, "method": { "exact": "GET" } }],
        "rewrite": { "uri": "/", "type": "ReplacePrefixMatch" },
        "headers": { "request": { "set": { "x-via": "edge" } } },
        "timeout": "10s",
    });
    let specs = halfway(json!({ "service": service }), [("HTTPRoute", "shop")]).await;
    let rule = &specs[0]["rules"][0];
    let path = json!({ "type": "PathPrefix", "value": "/shop" });
    assert_eq!(rule["matches"], json!([{ "path": path, "method": "GET" }]));
    assert_eq!(
        rule["filters"][0]["requestHeaderModifier"]["set"][0]["value"],
        "edge"
    );
    assert_eq!(
        rule["filters"][1]["urlRewrite"]["path"]["replacePrefixMatch"],
        "/"
    );
    assert_eq!(rule["timeouts"]["request"], "10s");
}

/// If that is the provider, finds each generation of the HTTPProxy valid until the test ends.
fn play_contour(ns: &Namespace, changes: &Value) {
    if changes["provider"] != "contour" {
        return;
    }
    let proxies = ns.api("HTTPProxy");
    tokio::spawn(async move {
        loop {
            if let Ok(proxy) = proxies.get("shop").await {
                let valid = json!({
                    "type": "Valid", "status": "True", "reason": "Valid", "message": "Valid HTTPProxy",
                    "observedGeneration": proxy.metadata.generation, "lastTransitionTime": "2020-01-01T00:00:00Z",
                });
                let status = json!({ "currentStatus": "valid", "conditions": [valid] });
                if proxy.data["status"]["conditions"] != status["conditions"] {
                    let patch = kube::api::Patch::Merge(json!({ "status": status }));
                    let _ = proxies
                        .patch_status("shop", &Default::default(), &patch)
                        .await;
                }
            }
            tokio::time::sleep(seconds(1) / 2).await;
        }
    });
}

#[tokio::test]
#[ignore = "slow"]
async fn a_proxy_that_no_contour_takes_leaves_the_target_running() {
    let ns = Namespace::managed().await;
    ns.create("Deployment", "shop", deployment("shop")).await;
    let app = App::canary(&ns, "shop", routed_by("contour")).await;
    assert_mentions(&app.route(RouteReason::Pending).await, "--ingress-class");
    app.edit(json!({ "progressDeadlineSeconds": 3 })).await;
    app.reason(Reason::RouteNotAccepted).await;
    assert_eq!(ns.replicas("shop").await, 1);
}

/// The route without which Kuma's first TrafficRoute cuts all other calls of this mesh.
fn create_catch_all(mesh: &str) {
    let all = json!([{ "match": { "kuma.io/service": "*" } }]);
    let route = json!({
        "apiVersion": "kuma.io/v1alpha1", "kind": "TrafficRoute", "mesh": mesh,
        "metadata": { "name": format!("route-all-{mesh}") },
        "spec": { "sources": all, "destinations": all, "conf": { "destination": { "kuma.io/service": "*" } } },
    });
    let file = lab_file(&format!("catch-all-{}.json", unused_port()));
    std::fs::write(&file, route.to_string()).unwrap();
    kubectl(&format!("apply --server-side -f {}", file.display())).unwrap();
}

#[tokio::test]
#[ignore = "slow"]
async fn kuma_is_refused_until_the_mesh_has_a_catch_all_route() {
    let ns = Namespace::managed().await;
    kubectl("delete trafficroutes.kuma.io route-all-fresh till --ignore-not-found").unwrap();
    ns.create("Deployment", "till", deployment("till")).await;
    let app = App::watch(&ns, "till").await;
    let spec = merged(canary_spec(&ns, "till"), routed_by("kuma"));
    ns.create(
        "Canary",
        "till",
        json!({ "metadata": { "annotations": { "kuma.io/mesh": "fresh" } }, "spec": spec }),
    )
    .await;
    assert_mentions(
        &app.reason(Reason::InvalidSpec).await.message.unwrap(),
        "mesh fresh has no TrafficRoute",
    );
    assert!(ns.get_as(route_kind("kuma"), "till").await.is_null());
    create_catch_all("fresh");
    app.initialized().await;
}

/// Each row has a test, its provider, and where its route has the canary's weight.
macro_rules! whole_lives {
    ($($test:ident $provider:literal $weight:literal,)*) => {$(
        #[tokio::test]
        #[ignore = "slow"]
        async fn $test() {
            let ns = Namespace::managed().await;
            play_contour(&ns, &routed_by($provider));
            whole_life(&ns, routed_by($provider), "shop", $weight).await;
        }
    )*};
}

whole_lives! {
    contour             "contour"      "/spec/routes/0/services/1/weight",
    istio               "istio"        "/spec/http/0/route/1/weight",
    linkerd             "linkerd"      "/spec/backends/0/weight",
    osm                 "osm"          "/spec/backends/0/weight",
    smi_v1alpha1        "smi:v1alpha1" "/spec/backends/0/weight",
    smi_v1alpha2        "smi:v1alpha2" "/spec/backends/0/weight",
    smi_v1alpha3        "smi:v1alpha3" "/spec/backends/0/weight",
    traefik             "traefik"      "/spec/weighted/services/1/weight",
}

#[tokio::test]
#[ignore = "slow"]
async fn gateway_api_in_both_versions() {
    for version in ["v1", "v1beta1"] {
        let ns = Namespace::named(&format!("upstream-gateway-api-{version}"))
            .await
            .into_managed();
        let changes = json!({ "provider": format!("gatewayapi:{version}") });
        whole_life(&ns, changes, "shop", "/spec/rules/0/backendRefs/1/weight").await;
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn apisix() {
    let ns = Namespace::managed().await;
    let rule = json!({
        "name": "pages",
        "match": { "paths": ["/*"] },
        "backends": [{ "serviceName": "shop", "servicePort": 80 }],
        "plugins": [{ "name": "prometheus", "enable": true, "config": { "prefer_name": true } }],
    });
    let route = json!({ "spec": { "ingressClassName": "apisix", "http": [rule] } });
    ns.create("ApisixRoute", "web", route).await;
    let changes = built_on("apisix", "routeRef", "ApisixRoute");
    whole_life(
        &ns,
        changes,
        "web-shop-canary",
        "/spec/http/0/backends/1/weight",
    )
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn gloo() {
    let ns = Namespace::managed().await;
    let settings = json!({ "useHttp2": true, "connectionConfig": { "connectTimeout": "2s" } });
    ns.create("Upstream", "web", json!({ "spec": settings }))
        .await;
    let changes = built_on("gloo", "upstreamRef", "Upstream");
    let weight = "/spec/routes/0/routeAction/multi/destinations/1/weight";
    whole_life(&ns, changes, "shop", weight).await;
    let labelled = ns.list("Upstream", "serin.flagger.app/canary").await;
    assert!(labelled.is_empty(), "{labelled:?}");
    let mut left = ns.list("Upstream", "").await;
    left.retain(|upstream| upstream["metadata"]["name"] != "web");
    let [apex] = &left[..] else {
        panic!("{left:?}")
    };
    assert_eq!(apex["spec"]["kube"]["serviceName"], "shop");
    assert_eq!(apex["spec"]["useHttp2"], true);
}

#[tokio::test]
#[ignore = "slow"]
async fn kuma() {
    let ns = Namespace::managed().await;
    create_catch_all("default");
    whole_life(&ns, routed_by("kuma"), "shop", "/spec/conf/split/1/weight").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn kuma_keeps_a_name_to_the_namespace_that_had_it_first() {
    let (ns, other) = (
        Namespace::managed().await,
        Namespace::named("kuma-latecomer").await.into_managed(),
    );
    create_catch_all("default");
    let changes = routed_by("kuma");
    let route = async || ns.get_as(route_kind("kuma"), "cart").await;
    App::start_from(&ns, deployment("cart"), changes.clone()).await;
    let mesh = json!({ "metadata": { "annotations": { "kuma.io/mesh": "retail" } } });
    assert_eq!(route().await["mesh"], "default");
    ns.patch("Canary", "cart", mesh).await;
    eventually("the mesh", async || route().await["mesh"] == "retail").await;

    let before = route().await;
    other.create("Deployment", "cart", deployment("cart")).await;
    let latecomer = App::canary(&other, "cart", routed_by("kuma")).await;
    says(&latecomer, "TrafficRoute cart is cluster-scoped").await;
    assert_eq!(route().await, before);
    other.delete("Canary", "cart").await;
    ns.delete("Canary", "cart").await;
    eventually("the route to go", async || route().await.is_null()).await;
}

/// Serin takes a route that the schema has pruned for one that is not written, so a promotion and a
/// rollback show that every shape of it was stored whole.
async fn promotes_and_rolls_back(changes: Value, analysis: Value, midway: &str) {
    let ns = Namespace::managed().await;
    let kind = route_kind(changes["provider"].as_str().unwrap());
    silent_gateway(&ns).await;
    play_contour(&ns, &changes);
    let (gate, stop) = (
        Endpoint::new(Reply::Refuse).await,
        Endpoint::new(Reply::Refuse).await,
    );
    let hooks = with_hooks(&[gate.hook("confirm-promotion"), stop.hook("rollback")]);
    let app = App::start(
        &ns,
        merged(merged(changes, hooks), json!({ "analysis": analysis })),
    )
    .await;
    for (version, deciding, end) in [
        (2, &gate, Reason::Promoted),
        (3, &stop, Reason::RollbackRequested),
    ] {
        app.release(version).await;
        app.at_gate("confirm-promotion").await;
        assert_mentions(&ns.get_as(kind, "shop").await["spec"].to_string(), midway);
        deciding.reply(Reply::Approve);
        app.ends(end).await;
        assert_eq!(app.at_rest().await.canary_weight, 0);
        deciding.reply(Reply::Refuse);
    }
    assert_reconcile_writes_no_route(&app, &ns, kind, "shop").await;
}

/// The lab's gateway has no mirroring, and its own way with cookies.
fn unjudged(service: Value) -> Value {
    let parent = json!({ "gatewayRefs": [{ "name": "silent" }] });
    json!({ "provider": "gatewayapi:v1", "service": merged(parent, service) })
}

fn two_matches() -> Value {
    let both = json!({ "x-beta": { "exact": "yes" }, "x-region": { "regex": "eu-.*" } });
    json!({ "match": [{ "headers": both }, { "headers": { "x-staff": { "exact": "1" } } }] })
}

fn cookies() -> Value {
    json!({ "sessionAffinity": { "cookieName": "next", "primaryCookieName": "stable" } })
}

fn mirrored() -> Value {
    json!({ "stepWeight": null, "iterations": 1, "mirror": true, "mirrorWeight": 20 })
}

fn rewritten() -> Value {
    json!({
        "rewrite": { "uri": "/", "type": "ReplacePrefixMatch" },
        "headers": { "response": { "set": { "x-via": "edge" } } },
    })
}

/// Each row has a test, its router, its strategy, and a word of its route at the last step.
macro_rules! strategies {
    ($($test:ident $router:expr, $analysis:expr, $midway:literal;)*) => {$(
        #[tokio::test]
        #[ignore = "slow"]
        async fn $test() {
            promotes_and_rolls_back($router, $analysis, $midway).await;
        }
    )*};
}

strategies! {
    contour_matches     routed_by("contour"),    two_matches(),                    "eu-.*";
    gloo_matches        routed_by("gloo"),       two_matches(),                    "eu-.*";
    istio_cookies       routed_by("istio"),      merged(two_matches(), cookies()), "Set-Cookie";
    istio_mirror        routed_by("istio"),      mirrored(),                       "mirrorPercentage";
    gateway_api_cookies unjudged(rewritten()), merged(two_matches(), cookies()), "Set-Cookie";
    gateway_api_mirror  unjudged(json!({})),   mirrored(),                       "percent";
}

#[tokio::test]
#[ignore = "slow"]
async fn by_hand_gloos_canary_upstream_leads_to_the_primary() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let changes = merged(routed_by("gloo"), crate::commands::manual_gate());
    let app = App::start(&ns, changes).await;
    app.release(2).await;
    crate::records::return_traffic_by_hand(&ns, &app, controller).await;
    let name = format!("{}-shop-canaryupstream-80", ns.name);
    let leads_to = ns.get("Upstream", &name).await["spec"]["kube"].take();
    assert_eq!(leads_to["serviceName"], "shop-primary");
    assert_eq!(leads_to["selector"], json!({ "app": "shop-primary" }));
    let _controller = Process::start(&ns, "");
    app.ends(Reason::Aborted).await;
}
