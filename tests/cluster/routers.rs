//! Routers that need no upstream CRDs: Traefik, which the lab runs, and those that copy an Ingress.

use crate::support::*;

const NGINX_WEIGHT: &str = "/metadata/annotations/nginx.ingress.kubernetes.io~1canary-weight";

fn ingress(host: &str) -> Value {
    let backend = json!({ "service": { "name": "shop", "port": { "number": 80 } } });
    let path = json!({ "path": "/", "pathType": "Prefix", "backend": backend });
    json!({ "spec": { "rules": [{ "host": host, "http": { "paths": [path] } }] } })
}

#[tokio::test]
async fn traefik_splits_requests_and_judges_the_canary_by_its_own_metrics() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let latency = json!({ "name": "request-duration", "interval": "5s", "threshold": 5000 });
    let analysis = json!({
        "stepWeight": 25,
        "maxWeight": 25,
        "metrics": [success_rate(), latency],
        "webhooks": [gate.hook("confirm-promotion")],
    });
    let own = json!({ "analysis": analysis });
    let app = App::start(&ns, merged(routed_by("traefik"), own)).await;
    let rule = json!({
        "kind": "Rule",
        "match": format!("Host(`{}`)", host(&ns, "shop")),
        "services": [{ "kind": "TraefikService", "name": "shop" }],
    });
    let route = json!({ "spec": { "entryPoints": ["web"], "routes": [rule] } });
    ns.create("IngressRoute", "shop", route).await;
    let traffic = app.traffic().await;

    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    traffic.assert_share(2, 25).await;
    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    traffic.until_primary_serves(2).await;
    traffic.assert_none_failed();

    app.release_with(3, &[("STATUS", "500")]).await;
    app.ends(Reason::ChecksFailed).await;
    app.at_rest().await;
    traffic.until_primary_serves(2).await;

    let traffic = app.traffic().await;
    app.release(2).await;
    app.reason(Reason::Reverted).await;
    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    let from_target = |answer: &Answer| answer.is_from(2) && !answer.is_from_primary();
    traffic.until("the target to serve", from_target).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn nginx_splits_requests_and_its_app_moves_to_gateway_api_without_a_failed_one() {
    let ns = Namespace::named("behind-nginx").await.into_managed();
    let gate = Endpoint::new(Reply::Refuse).await;
    let old_host = host(&ns, "old");
    let class = json!({ "spec": { "ingressClassName": "nginx" } });
    ns.create("Ingress", "web", merged(ingress(&old_host), class))
        .await;
    let analysis = json!({
        "stepWeight": 25, "maxWeight": 25, "metrics": [success_rate()], "webhooks": [gate.hook("confirm-promotion")],
    });
    let changes = merged(
        built_on("nginx", "ingressRef", "Ingress"),
        json!({ "analysis": analysis }),
    );
    let app = App::start(&ns, changes).await;
    // Traefik's emulation sends requests to a stopping pod until that is gone.
    let settles = async || {
        app.at_rest().await;
        eventually("one pod to be left", async || {
            ns.list("Pod", "").await.len() == 1
        })
        .await;
    };
    settles().await;
    let clients = Traffic::through_gateway(&old_host).await;
    app.release_with(3, &[("STATUS", "500")]).await;
    app.ends(Reason::ChecksFailed).await;
    settles().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    clients.assert_share(2, 25).await;
    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    settles().await;
    // A busy gateway learns only later that the earlier primary's pod is gone.
    clients.until_primary_serves(2).await;
    drop(clients);

    // The steps of "Move from ingress-nginx" in docs/routers.md.
    let old = Traffic::through_gateway(&old_host).await;
    let new_host = host(&ns, "new");
    let route = json!({ "spec": {
        "parentRefs": [{ "name": "gateway", "namespace": "default" }],
        "hostnames": [new_host],
        "rules": [{ "backendRefs": [{ "name": "shop", "port": 80 }] }],
    }});
    ns.create("HTTPRoute", "public", route).await;
    let new = Traffic::through_gateway(&new_host).await;
    let routes = json!([{ "kind": "HTTPRoute", "name": "public" }]);
    app.edit(json!({ "provider": "gatewayapi:v1", "ingressRef": null, "routeRefs": routes }))
        .await;
    ns.until_gone("Ingress", "web-canary").await;

    gate.reply(Reply::Refuse);
    app.release(4).await;
    app.at_gate("confirm-promotion").await;
    new.assert_share(4, 25).await;
    old.assert_none_failed();
    let others = Vec::from_iter(old.answers().into_iter().filter(|it| !it.is_from(2)));
    assert!(others.is_empty(), "{others:#?}");
    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    new.until_primary_serves(4).await;
    new.assert_none_failed();
}

#[tokio::test]
async fn a_copy_follows_its_ingress_and_goes_when_the_spec_moves_on() {
    let ns = Namespace::managed().await;
    let (gate, stop) = (
        Endpoint::new(Reply::Refuse).await,
        Endpoint::new(Reply::Refuse).await,
    );
    let hooks = with_hooks(&[gate.hook("confirm-promotion"), stop.hook("rollback")]);
    ns.create("Deployment", "shop", deployment("shop")).await;
    let changes = merged(built_on("nginx", "ingressRef", "Ingress"), hooks);
    let app = App::canary(&ns, "shop", changes).await;
    says(&app, "/web does not exist").await;
    ns.create("Ingress", "web", ingress("a.test")).await;
    app.initialized().await;

    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    ns.patch("Ingress", "web", ingress("b.test")).await;
    ns.until(
        "Ingress",
        "web-canary",
        "/spec/rules/0/host",
        json!("b.test"),
    )
    .await;
    ns.create("Ingress", "new", ingress("c.test")).await;
    app.edit(json!({ "ingressRef": { "name": "new" } })).await;
    ns.until("Ingress", "new-canary", NGINX_WEIGHT, json!("50"))
        .await;
    ns.until_gone("Ingress", "web-canary").await;

    // The rollback ends without its Ingress, and then names it.
    ns.delete("Ingress", "new").await;
    ns.until_gone("Ingress", "new-canary").await;
    stop.reply(Reply::Approve);
    app.ends(Reason::RollbackRequested).await;
    ns.until("Deployment", "shop", "/spec/replicas", json!(0))
        .await;
    says(&app, "/new does not exist").await;

    app.edit(json!({ "ingressRef": { "name": "web" } })).await;
    ns.until("Ingress", "web-canary", NGINX_WEIGHT, json!("0"))
        .await;
    app.edit(json!({ "provider": "traefik", "ingressRef": null }))
        .await;
    ns.until_gone("Ingress", "web-canary").await;
    assert!(ns.get("TraefikService", "shop").await.is_object());
    assert!(ns.get("Ingress", "web").await.is_object());
}

async fn whole_life_on_an_ingress(provider: &str, weight: &str) {
    let ns = Namespace::managed().await;
    ns.create("Ingress", "web", ingress("a.test")).await;
    let original = ns.get("Ingress", "web").await;
    whole_life(
        &ns,
        built_on(provider, "ingressRef", "Ingress"),
        "web-canary",
        weight,
    )
    .await;
    assert_eq!(ns.list("Ingress", "").await.len(), 1);
    assert_eq!(ns.get("Ingress", "web").await, original);
}

#[tokio::test]
#[ignore = "slow"]
async fn nginx() {
    whole_life_on_an_ingress("nginx", NGINX_WEIGHT).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn skipper() {
    let weights = "/metadata/annotations/zalando.org~1backend-weights";
    whole_life_on_an_ingress("skipper", weights).await;
}
