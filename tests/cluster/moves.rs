//! Releases that change how the pods are reached: their port, or the target's selector.

use crate::commands::manual_gate;
use crate::support::*;

#[tokio::test]
#[ignore = "slow"]
async fn a_port_moves_without_a_failed_request_whether_it_is_rolled_back_or_promoted() {
    let ns = Namespace::managed().await;
    let drain = json!({ "analysis": { "drain": "3s" } });
    let app = App::start(&ns, merged(manual_gate(), drain)).await;
    let clients = [
        app.traffic().await,
        Traffic::through_service(&ns, "shop").await,
    ];

    app.edit(json!({ "service": { "targetPort": 9090 } })).await;
    says(&app, "is reached on port 8080").await;
    let env = json!([{ "name": "VERSION", "value": "2" }, { "name": "PORT", "value": "9090" }]);
    app.release_pod(
        json!({}),
        json!({ "env": env, "ports": [{ "name": "http", "containerPort": 9090 }] }),
    )
    .await;
    app.at_gate("confirm-promotion").await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;
    clients[0].until_primary_serves(1).await;

    ns.serin("retry shop").succeeds().await;
    app.at_gate("confirm-promotion").await;
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    for traffic in &clients {
        traffic.until_primary_serves(2).await;
        traffic.assert_none_failed();
    }
}

#[tokio::test]
async fn a_target_made_again_with_another_selector_is_promoted_and_undone_without_downtime() {
    let ns = Namespace::managed().await;
    let labelled = |app: &str, version: &str| {
        let labels = json!({ "app": app, "version": version });
        let mut target = merged(
            deployment("shop"),
            json!({ "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels } } } }),
        );
        container(&mut target)["env"][0]["value"] = json!(version);
        target
    };
    let app = App::start_from(&ns, labelled("shop", "1"), json!({})).await;
    let traffic = app.traffic().await;

    ns.delete("Deployment", "shop").await;
    ns.create("Deployment", "shop", labelled("store", "2"))
        .await;
    app.ends(Reason::Promoted).await;
    traffic.until_primary_serves(2).await;
    assert_mentions(
        app.event(Reason::SelectorKept).await["message"]
            .as_str()
            .unwrap(),
        "app, version",
    );

    ns.serin("undo shop").succeeds().await;
    app.ends(Reason::Undone).await;
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn the_services_port_and_name_move_without_a_failed_request_and_a_deletion_leaves_neither() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let traffic = app.traffic().await;
    app.edit(json!({ "service": { "port": 81 } })).await;
    let port = json!([{ "name": "http", "port": 81, "protocol": "TCP", "targetPort": 8080 }]);
    ns.until("Service", "shop-primary", "/spec/ports", port)
        .await;
    app.edit(json!({ "service": { "name": "store" } })).await;
    ns.until_gone("HTTPRoute", "shop").await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    traffic.until_primary_serves(2).await;
    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    let services = ns.list("Service", "").await;
    assert_eq!(
        Value::from_iter(services.iter().map(|it| it["metadata"]["name"].clone())),
        json!(["store"])
    );
    traffic.assert_none_failed();
}
