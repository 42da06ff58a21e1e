//! gRPC calls through a GRPCRoute: first a generated one, then the user's.

use anyhow::Context;
use bytes::Bytes;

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

#[tokio::test]
async fn calls_are_split_by_a_generated_route_and_by_the_users() {
    let ns = Namespace::managed().await;
    let mut target = deployment("shop");
    container(&mut target)["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": GRPC.0, "value": GRPC.1 }));
    let ports = json!([{ "name": "grpc", "port": 9000 }, { "name": "web", "port": 80, "targetPort": 8080 }]);
    let only = json!([{ "uri": { "prefix": "/shop.Cart" } }]);
    let service = json!({ "routeKind": "GRPCRoute", "port": null, "targetPort": null, "ports": ports, "match": only });
    let app = App::start_from(
        &ns,
        target,
        merged(json!({ "service": service }), manual_gate()),
    )
    .await;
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

    let rules = json!([{ "backendRefs": [{ "name": "shop", "port": 9000, "weight": 1 }] }]);
    let parents = json!([{ "name": "gateway", "namespace": "default" }]);
    ns.create("GRPCRoute", "own", json!({ "spec": { "parentRefs": parents, "hostnames": [host(&ns, "own")], "rules": rules } })).await;
    let before = ns.get("GRPCRoute", "own").await["spec"].take();
    app.edit(json!({ "routeRefs": [{ "kind": "GRPCRoute", "name": "own" }] }))
        .await;
    ns.until_gone("GRPCRoute", "shop").await;
    release(calls(host(&ns, "own")).await, 3).await;
    assert_eq!(ns.get("GRPCRoute", "own").await["spec"], before);
}
