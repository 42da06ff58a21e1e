//! Routes that are written and do not work, judged by what clients receive.

use crate::commands::manual_gate;
use crate::support::*;

fn parent(name: &str) -> Value {
    json!({ "service": { "gatewayRefs": [{ "name": name, "namespace": "default" }] } })
}

#[tokio::test]
async fn a_misspelt_gateway_is_named_and_nothing_is_adopted_or_promoted() {
    let ns = Namespace::managed().await;
    let traffic = serving(&ns, deployment("shop")).await;
    let check = Endpoint::new(Reply::Approve).await;
    let app = App::canary(
        &ns,
        "shop",
        merged(with_hooks(&[check.hook("rollout")]), parent("gatewya")),
    )
    .await;
    assert_mentions(
        &app.route(RouteReason::MissingParent).await,
        "Gateway default/gatewya does not exist",
    );
    assert_mentions(
        &ns.serin("check --cluster").exits(1).await,
        "no Gateway gatewya",
    );
    assert_mentions(
        &ns.serin("status shop").succeeds().await,
        "Route not working",
    );
    assert!(app.primary().await.is_null());

    app.edit(parent("gateway")).await;
    assert_eq!(
        app.initialized().await.route.unwrap().state,
        RouteState::Working
    );
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();

    app.edit(merged(parent("gatewya"), short_deadline())).await;
    assert!(!is(
        &app.reason(Reason::RouteNotWorking).await,
        ConditionType::Ready
    ));
    app.release(2).await;
    assert_mentions(
        &app.expires(Reason::RouteNotAccepted).await.message,
        "gatewya",
    );
    assert_eq!(app.weights(), [0]);
}

#[tokio::test]
async fn an_older_route_for_the_same_host_is_named_until_it_is_gone() {
    let ns = Namespace::managed().await;
    let traffic = serving(&ns, deployment("shop")).await;
    let own = ns.get("HTTPRoute", "shop").await["spec"].take();
    ns.create("HTTPRoute", "public", json!({ "spec": own }))
        .await;
    traffic.until("both routes", |_| true).await;
    ns.delete("HTTPRoute", "shop").await;

    let app = App::canary(&ns, "shop", manual_gate()).await;
    let rival = format!("HTTPRoute {}/public", ns.name);
    assert_mentions(&app.route(RouteReason::Outranked).await, &rival);
    assert_mentions(&ns.serin("check --cluster").exits(1).await, "is older");
    traffic.until_primary_serves(1).await;
    ns.until(
        "HTTPRoute",
        "shop",
        "/status/parents/0/conditions/0/status",
        json!("True"),
    )
    .await;
    assert_eq!(ns.replicas("shop").await, 1);

    ns.patch(
        "HTTPRoute",
        "public",
        json!({ "spec": { "hostnames": [host(&ns, "other")] } }),
    )
    .await;
    app.initialized().await;
    assert_mentions(
        &app.route(RouteReason::Bypassed).await,
        "leads straight to Service shop",
    );
    ns.delete("HTTPRoute", "public").await;
    app.until("a clean route", |s| {
        s.route.iter().any(|it| it.reason.is_none())
    })
    .await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    traffic.assert_share(2, 50).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_filter_that_the_gateway_lacks_is_refused_before_it_fails_a_request() {
    let ns = Namespace::managed().await;
    let traffic = serving(&ns, deployment("shop")).await;
    let cors = json!({ "service": { "corsPolicy": { "allowOrigin": ["https://a.test"] } } });
    let app = App::canary(&ns, "shop", cors.clone()).await;
    assert_mentions(
        &app.reason(Reason::InvalidSpec).await.message.unwrap(),
        "spec.service.corsPolicy: needs HTTPRouteCORS",
    );
    assert_mentions(
        &ns.serin("check --cluster").exits(1).await,
        "needs HTTPRouteCORS",
    );

    app.edit(json!({ "service": { "corsPolicy": null } })).await;
    app.initialized().await;
    app.edit(json!({ "analysis": { "mirror": true } })).await;
    says(&app, "spec.analysis.mirror: needs HTTPRouteRequestMirror").await;
    app.edit(json!({ "service": cors["service"], "analysis": { "mirror": null } }))
        .await;
    says(&app, "needs HTTPRouteCORS").await;
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();

    let assumed = json!({ "serin.flagger.app/assume-features": "HTTPRouteCORS" });
    ns.patch(
        "Canary",
        "shop",
        json!({ "metadata": { "annotations": assumed } }),
    )
    .await;
    ns.until(
        "HTTPRoute",
        "shop",
        "/spec/rules/0/filters/0/type",
        json!("CORS"),
    )
    .await;
}

#[tokio::test]
async fn a_refused_backend_leaves_the_users_workload_running() {
    let ns = Namespace::managed().await;
    ns.create("Deployment", "shop", deployment("shop")).await;
    let app = App::canary(
        &ns,
        "shop",
        json!({ "service": { "appProtocol": "example.com/odd" } }),
    )
    .await;
    assert_mentions(
        &app.route(RouteReason::UnresolvedReference).await,
        "refuses a backend",
    );
    app.edit(json!({ "progressDeadlineSeconds": 3 })).await;
    app.reason(Reason::RouteNotAccepted).await;
    assert_eq!(ns.replicas("shop").await, 1);
    assert_eq!(send(&to_gateway(&host(&ns, "shop"))).await.status, 500);

    app.edit(json!({ "progressDeadlineSeconds": null, "service": { "appProtocol": null } }))
        .await;
    app.initialized().await;
    app.traffic().await.until_primary_serves(1).await;
}

#[tokio::test]
async fn check_names_a_mirror_that_is_missing_or_not_granted() {
    let ns = Namespace::unmanaged().await;
    install_crds();
    ns.create("Deployment", "shop", deployment("shop")).await;
    let mirror = json!([{ "backendRef": { "name": "audit", "namespace": "default", "port": 80 } }]);
    App::canary(
        &ns,
        "shop",
        merged(
            silent_gateway(&ns).await,
            json!({ "service": { "mirror": mirror } }),
        ),
    )
    .await;
    let report = ns.serin("check --cluster").exits(1).await;
    assert_mentions(&report, "no Service audit");
    assert_mentions(&report, "no ReferenceGrant in default");
}

#[tokio::test]
async fn under_a_role_a_gateway_that_is_silent_or_hidden_does_not_tell() {
    let ns = Namespace::unmanaged().await;
    let _controller = Controller::confined(&ns, &[]);
    let app = App::start(&ns, silent_gateway(&ns).await).await;
    assert_mentions(&app.route(RouteReason::NotReported).await, "nor on itself");
    app.event(Reason::RouteWarning).await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;

    app.edit(parent("gatewya")).await;
    says(&app, "Serin may not read it").await;
    assert!(is(&app.status(), ConditionType::Ready));
    app.edit(parent("gateway")).await;
    app.until("a working route", |s| {
        s.route.iter().any(|it| it.state == RouteState::Working)
    })
    .await;
}

#[tokio::test]
async fn what_belongs_to_the_users_service_reaches_both_sides_or_blocks_adoption() {
    const FOR_PROXY: &str = "projectcontour.io/max-requests";
    const FOR_DNS: &str = "external-dns.alpha.kubernetes.io/hostname";
    let ns = Namespace::managed().await;
    create_with_route(&ns, deployment("shop")).await;
    let annotate = async |limit: Value| {
        let annotations = json!({ FOR_PROXY: limit, FOR_DNS: "shop.test" });
        ns.patch(
            "Service",
            "shop",
            json!({ "metadata": { "annotations": annotations } }),
        )
        .await;
    };
    annotate("7".into()).await;
    let policy = json!({ "spec": {
        "targetRefs": [{ "group": "", "kind": "Service", "name": "shop" }],
        "validation": { "hostname": "shop.test", "wellKnownCACertificates": "System" },
    }});
    ns.create("BackendTLSPolicy", "tls", policy).await;
    let app = App::canary(&ns, "shop", json!({})).await;
    let named = "BackendTLSPolicy tls names Service shop";
    assert_mentions(
        &app.reason(Reason::AdoptionBlocked).await.message.unwrap(),
        named,
    );
    assert_mentions(&ns.serin("check --cluster").exits(1).await, named);
    assert_eq!(ns.list("Service", "").await.len(), 1);

    ns.delete("BackendTLSPolicy", "tls").await;
    app.initialized().await;
    let pointer = format!("/metadata/annotations/{}", FOR_PROXY.replace('/', "~1"));
    for limit in [json!("7"), json!("8"), Value::Null] {
        annotate(limit.clone()).await;
        for side in ["shop-primary", "shop-canary"] {
            let has_it = async || {
                *ns.get("Service", side)
                    .await
                    .pointer(&pointer)
                    .unwrap_or(&Value::Null)
                    == limit
            };
            eventually("the side to follow the user's Service", has_it).await;
            assert!(ns.get("Service", side).await["metadata"]["annotations"][FOR_DNS].is_null());
        }
    }
}
