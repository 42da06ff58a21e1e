//! gRPC calls through a GRPCRoute: first a generated one, then the user's.

use anyhow::Context;
use bytes::Bytes;
use serin::api::CanaryStatus;

use crate::commands::manual_gate;
use crate::support::*;

const GRPC: (&str, &str) = ("GRPC_PORT", "9000");

/// One unary call. Its status counts as 200 if the trailers say OK.
async fn call(host: String) -> Answer {
    let exchange = async {
        let socket = tokio::net::TcpStream::connect("127.0.0.1:80").await?;
        socket.set_nodelay(true)?;
        let (mut client, connection) = h2::client::handshake(socket).await?;
        tokio::spawn(connection);
        let request = http::Request::post(format!("http://{host}/shop.Cart/Version"));
        let request = request
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        let (response, mut stream) = client.send_request(request.body(())?, false)?;
        stream.send_data(Bytes::from_static(&[0; 5]), true)?;
        let (mut body, mut message) = (response.await?.into_body(), Vec::new());
        while let Some(part) = body.data().await {
            message.extend(part?);
        }
        let trailers = body.trailers().await?.context("no trailers")?;
        anyhow::ensure!(trailers["grpc-status"] == "0");
        Ok(String::from_utf8(message.split_off(7))?)
    };
    let (sent, answer) = (
        Timestamp::now(),
        tokio::time::timeout(seconds(10), exchange).await,
    );
    let (status, body) = answer
        .unwrap()
        .map_or_else(|error| (0, error.to_string()), |text| (200, text));
    Answer { sent, status, body }
}

async fn calls(host: String) -> Traffic {
    eventually("a first answer", async || {
        call(host.clone()).await.status == 200
    })
    .await;
    Traffic::repeating(move || call(host.clone()))
}

/// Behind a generated GRPCRoute, with a gate before its promotion.
async fn start(ns: &Namespace) -> App<'_> {
    let mut target = deployment("shop");
    container(&mut target)["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": GRPC.0, "value": GRPC.1 }));
    let ports = json!([{ "name": "grpc", "port": 9000 }, { "name": "web", "port": 80, "targetPort": 8080 }]);
    let only = json!([{ "uri": { "prefix": "/shop.Cart" } }]);
    let service = json!({ "routeKind": "GRPCRoute", "port": null, "targetPort": null, "ports": ports, "match": only });
    App::start_from(
        ns,
        target,
        merged(json!({ "service": service }), manual_gate()),
    )
    .await
}

async fn create_own_route(ns: &Namespace) {
    let rules = json!([{ "backendRefs": [{ "name": "shop", "port": 9000, "weight": 1 }] }]);
    let parents = json!([{ "name": "gateway", "namespace": "default" }]);
    ns.create("GRPCRoute", "own", json!({ "spec": { "parentRefs": parents, "hostnames": [host(ns, "own")], "rules": rules } })).await;
}

#[tokio::test]
async fn traefik_counts_a_good_call_as_unknown_so_no_check_may_judge_by_its_series() {
    let ns = Namespace::managed().await;
    let app = start(&ns).await;
    let _traffic = calls(host(&ns, "shop")).await;
    app.release_with(2, &[GRPC, ("GRPC_STATUS", "13")]).await;
    for (side, code) in [("primary", 2), ("canary", 13)] {
        let query = format!(
            r#"traefik_service_requests_total{{service=~".*{}-shop-{side}.*",protocol="grpc",code="{code}"}}"#,
            ns.name
        );
        let ask = http_client()
            .get(format!("{PROMETHEUS}/api/v1/query"))
            .query(&[("query", &query)]);
        eventually(&query, async || send(&ask).await.body.contains("__name__")).await;
    }

    let refused = async |field: &str| {
        let is_named = |s: &CanaryStatus| s.spec_error.as_ref().is_some_and(|it| it.field == field);
        let error = app.until(field, is_named).await.spec_error.unwrap();
        assert_mentions(&error.problem, "traefik.io/gateway-controller");
    };
    app.edit(json!({ "analysis": { "metrics": [success_rate()] } }))
        .await;
    refused("spec.analysis.metrics").await;
    create_own_route(&ns).await;
    let own = json!([{ "kind": "GRPCRoute", "name": "own" }]);
    app.edit(json!({ "routeRefs": own, "service": { "gatewayRefs": null }, "analysis": { "metrics": null, "guard": {} } })).await;
    refused("spec.analysis.guard").await;
}

#[tokio::test]
async fn calls_are_split_by_a_generated_route_and_by_the_users() {
    let ns = Namespace::managed().await;
    let app = start(&ns).await;
    assert_eq!(app.status().route.unwrap().state, RouteState::Working);
    let release = async |traffic: Traffic, version| {
        app.release_with(version, &[GRPC]).await;
        app.at_gate("confirm-promotion").await;
        traffic.assert_share(version, 50).await;
        ns.serin("approve shop").succeeds().await;
        app.ends(Reason::Promoted).await;
        traffic.until_primary_serves(version).await;
        traffic.assert_none_failed();
    };
    release(calls(host(&ns, "shop")).await, 2).await;

    create_own_route(&ns).await;
    let before = ns.get("GRPCRoute", "own").await["spec"].take();
    app.edit(json!({ "routeRefs": [{ "kind": "GRPCRoute", "name": "own" }] }))
        .await;
    ns.until_gone("GRPCRoute", "shop").await;
    release(calls(host(&ns, "own")).await, 3).await;
    assert_eq!(ns.get("GRPCRoute", "own").await["spec"], before);
}
