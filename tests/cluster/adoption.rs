//! Objects that were there first: the user's, another Canary's and Flagger's.

use crate::support::*;

#[tokio::test]
async fn the_users_service_keeps_its_type_and_the_route_loses_what_the_spec_lacks() {
    let ns = Namespace::managed().await;
    let traffic = serving(&ns, deployment("shop")).await;
    let spec = json!({ "type": "NodePort", "selector": { "app": "shop" } });
    ns.patch(
        "Service",
        "shop",
        json!({ "metadata": { "labels": { "app": "mine" } }, "spec": spec }),
    )
    .await;
    let node_port = ns.get("Service", "shop").await["spec"]["ports"][0]["nodePort"].take();
    let app = App::canary(&ns, "shop", json!({})).await;
    app.initialized().await;
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();

    // The user's port stays, so the new one needs another name. Without hosts, the route must leave
    // the shared gateway.
    let service = json!({ "port": 81, "hosts": null, "gatewayRefs": [{ "name": "other" }] });
    app.edit(json!({ "service": service })).await;
    ns.until(
        "HTTPRoute",
        "shop",
        "/spec/rules/0/backendRefs/0/port",
        json!(81),
    )
    .await;
    eventually("the route has no hostnames", async || {
        ns.get("HTTPRoute", "shop").await["spec"]["hostnames"].is_null()
    })
    .await;
    let service = ns.get("Service", "shop").await;
    let ports = service["spec"]["ports"].as_array().unwrap().iter();
    let ports = Value::from_iter(ports.map(|port| json!([port["name"], port["port"]])));
    assert_eq!(ports, json!([["http", 80], ["http-81", 81]]));
    assert_eq!(service["spec"]["ports"][0]["nodePort"], node_port);
    assert_eq!(service["spec"]["type"], "NodePort");
    assert_eq!(service["metadata"]["labels"], json!({ "app": "mine" }));
    assert!(service["metadata"]["ownerReferences"].is_null());
}

#[tokio::test]
async fn headless_services_stay_headless_and_lose_a_label_that_is_dropped() {
    let ns = Namespace::managed().await;
    let service = json!({ "headless": true, "apex": { "labels": { "team": "web" } } });
    let app = App::start(&ns, json!({ "service": service })).await;
    app.edit(json!({ "service": { "apex": null } })).await;
    let labels = json!({ "app": "shop", "serin.flagger.app/canary": "shop" });
    ns.until("Service", "shop", "/metadata/labels", labels)
        .await;
    for name in ["shop", "shop-primary", "shop-canary"] {
        assert_eq!(ns.get("Service", name).await["spec"]["clusterIP"], "None");
    }
}

#[tokio::test]
async fn a_second_canary_on_one_target_is_told_so_and_changes_nothing() {
    let ns = Namespace::managed().await;
    let first = App::start(&ns, json!({})).await;
    let traffic = first.traffic().await;
    let second = App::canary(&ns, "twin", json!({ "targetRef": { "name": "shop" } })).await;
    let refusal = second.reason(Reason::InvalidSpec).await.message.unwrap();
    assert_mentions(&refusal, "already released by Canary shop");
    let on_primary = json!({ "targetRef": { "name": "shop-primary" } });
    let third = App::canary(&ns, "thief", on_primary).await;
    let refusal = third.reason(Reason::InvalidSpec).await.message.unwrap();
    assert_mentions(&refusal, "was made for Canary shop");
    first.release(2).await;
    first.ends(Reason::Promoted).await;
    ns.delete("Canary", "twin").await;
    ns.until_gone("Canary", "twin").await;
    traffic.until_primary_serves(2).await;
    traffic.assert_none_failed();
}
