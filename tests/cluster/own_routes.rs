//! `routeRefs`: routes of the user's, which Serin splits in place.

use crate::commands::manual_gate;
use crate::onboarding::running_app;
use crate::support::*;

pub fn own(route: &str) -> Value {
    let routes = json!([{ "kind": "HTTPRoute", "name": route }]);
    json!({ "routeRefs": routes, "service": { "hosts": null, "gatewayRefs": null } })
}

/// The app of `onboarding`, without what would stop its adoption.
async fn adoptable(ns: &Namespace) -> Traffic {
    running_app(ns, "public").await;
    ns.delete("Service", "shop-admin").await;
    ns.delete("NetworkPolicy", "shop").await;
    Traffic::through_gateway(&host(ns, "shop")).await
}

#[tokio::test]
#[ignore = "slow"]
async fn a_split_survives_edits_and_a_kill_and_leaves_the_users_spec() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let traffic = adoptable(&ns).await;
    let route = async || ns.get("HTTPRoute", "public").await;
    let before = route().await;
    let app = App::canary(&ns, "shop", merged(own("pubilc"), manual_gate())).await;
    says(&app, "HTTPRoute pubilc does not exist").await;
    app.edit(merged(
        own("public"),
        json!({ "service": { "name": "store" } }),
    ))
    .await;
    says(&app, "has no backendRef to Service store").await;
    assert!(app.primary().await.is_null());
    app.edit(json!({ "service": { "name": null } })).await;
    assert_eq!(
        app.initialized().await.route.unwrap().state,
        RouteState::Working
    );
    assert_eq!(route().await["metadata"]["generation"], 1);
    assert!(ns.get("HTTPRoute", "shop").await.is_null());

    ns.create("Deployment", "twin", deployment("twin")).await;
    let twin = App::canary(
        &ns,
        "twin",
        merged(own("public"), json!({ "service": { "name": "shop" } })),
    )
    .await;
    says(
        &twin,
        "Canary shop splits the references to Service shop already",
    )
    .await;
    assert!(twin.primary().await.is_null());

    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    traffic.assert_share(2, 50).await;
    controller.signal("KILL");
    // An edit of the route as it is split.
    let pointer = "/spec/rules/1/filters/0/responseHeaderModifier/set/0/value";
    let edit = json!([{ "op": "replace", "path": pointer, "value": "max-age=2" }]);
    ns.kubectl(&format!("patch httproute public --type=json -p={edit}"))
        .unwrap();
    let _controller = Process::start(&ns, "").ready().await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;
    let (mut expected, after) = (before, route().await);
    *expected.pointer_mut(pointer).unwrap() = json!("max-age=2");
    assert_eq!(after["spec"], expected["spec"]);
    assert_eq!(
        after["metadata"]["annotations"],
        expected["metadata"]["annotations"]
    );

    // A manifest that is applied in mid-rollout replaces the rules.
    ns.serin("retry shop").succeeds().await;
    app.at_gate("confirm-promotion").await;
    ns.patch("HTTPRoute", "public", json!({ "spec": expected["spec"] }))
        .await;
    ns.until(
        "HTTPRoute",
        "public",
        "/spec/rules/1/backendRefs/1/weight",
        json!(50),
    )
    .await;
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    assert_eq!(route().await["spec"], expected["spec"]);
    traffic.until_primary_serves(2).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_match_and_a_cookie_choose_the_side_and_a_deletion_joins_the_route() {
    let ns = Namespace::managed().await;
    let others = adoptable(&ns).await;
    let before = ns.get("HTTPRoute", "public").await["spec"].take();
    let staff = json!([{ "headers": { "x-staff": { "exact": "yes" } } }]);
    let analysis = json!({ "match": staff, "sessionAffinity": { "cookieName": "next", "primaryCookieName": "stable" } });
    let app = App::canary(
        &ns,
        "shop",
        merged(
            merged(own("public"), manual_gate()),
            json!({ "analysis": analysis }),
        ),
    )
    .await;
    app.initialized().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;

    let as_staff = || to_gateway(&host(&ns, "shop")).header("x-staff", "yes");
    let cookie = found("the canary's cookie", async || {
        let response = as_staff().send().await.unwrap();
        let cookie = response
            .headers()
            .get("set-cookie")?
            .to_str()
            .unwrap()
            .split(';')
            .next()
            .unwrap()
            .to_owned();
        assert!(response.headers().contains_key("strict-transport-security"));
        cookie.starts_with("next=").then_some(cookie)
    });
    let pinned = Traffic::once_answered(as_staff().header("cookie", cookie.await)).await;
    pinned
        .until("the canary alone", |answer| answer.is_from(2))
        .await;
    assert!(others.answers().iter().all(|answer| answer.is_from(1)));

    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    assert_eq!(ns.get("HTTPRoute", "public").await["spec"], before);
    pinned.until_primary_serves(1).await;
    pinned.assert_none_failed();
    others.assert_none_failed();
}

#[tokio::test]
async fn a_route_whose_name_is_mistyped_at_a_gate_is_whole_before_the_canary_stops() {
    let ns = Namespace::managed().await;
    let traffic = adoptable(&ns).await;
    let before = ns.get("HTTPRoute", "public").await["spec"].take();
    let app = App::canary(
        &ns,
        "shop",
        merged(
            own("public"),
            merged(manual_gate(), json!({ "analysis": { "drain": "3s" } })),
        ),
    )
    .await;
    app.initialized().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    app.edit(own("pubilc")).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;
    assert_eq!(ns.get("HTTPRoute", "public").await["spec"], before);
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_policy_that_the_service_gets_later_keeps_the_route_whole_until_both_sides_have_it() {
    let ns = Namespace::managed().await;
    adoptable(&ns).await;
    let spec = async || ns.get("HTTPRoute", "public").await["spec"].take();
    let before = spec().await;
    let app = App::canary(&ns, "shop", merged(own("public"), manual_gate())).await;
    app.initialized().await;
    // The lab has no Istio, so this changes no request.
    let rule = |host: &str| json!({ "spec": { "host": host, "trafficPolicy": { "tls": { "mode": "SIMPLE" } } } });
    ns.create("DestinationRule", "shop", rule("shop")).await;
    app.until("the loss", |s| !s.losses.is_empty()).await;

    app.release(2).await;
    let held = app
        .until("the route to wait", |s| {
            s.reason == Some(Reason::WaitingForRoute)
                && (s.message.iter())
                    .any(|it| it.contains("DestinationRule shop names Service shop"))
        })
        .await;
    assert_eq!((held.canary_weight, spec().await), (0, before));
    for side in ["shop-primary", "shop-canary"] {
        ns.create("DestinationRule", side, rule(side)).await;
    }
    app.at_gate("confirm-promotion").await;
    assert_mentions(&spec().await.to_string(), "shop-canary");
}
