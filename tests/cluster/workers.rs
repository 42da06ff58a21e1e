//! `provider: replicas`: a weight is the canary's share of the pods.

use crate::commands::manual_gate;
use crate::support::*;

fn four() -> Value {
    merged(deployment("shop"), json!({ "spec": { "replicas": 4 } }))
}

fn quarter(changes: Value) -> Value {
    let analysis = json!({ "stepWeight": 25, "maxWeight": 25 });
    // A null survives only on the left.
    merged(
        merged(changes, manual_gate()),
        json!({ "provider": "replicas", "analysis": analysis }),
    )
}

async fn until_sizes(ns: &Namespace, canary: u32, primary: u32) {
    ns.until("Deployment", "shop", "/spec/replicas", json!(canary))
        .await;
    ns.until(
        "Deployment",
        "shop-primary",
        "/status/replicas",
        json!(primary),
    )
    .await;
    ns.until_ready("shop-primary", primary).await;
}

#[tokio::test]
async fn behind_a_service_both_sides_answer_through_a_rollback_and_a_promotion_across_kills() {
    let ns = Namespace::unmanaged().await;
    let mut controller = Process::start(&ns, "");
    let app = App::start_from(
        &ns,
        four(),
        quarter(json!({ "service": { "hosts": null, "gatewayRefs": null } })),
    )
    .await;
    let traffic = Traffic::through_service(&ns, "shop").await;
    for (version, command, end, serving) in [
        (2, "abort", Reason::Aborted, 1),
        (3, "approve", Reason::Promoted, 3),
    ] {
        app.release(version).await;
        app.at_gate("confirm-promotion").await;
        until_sizes(&ns, 1, 3).await;
        for side in [version, 1] {
            let start = traffic.answers().len();
            eventually("an answer of each side", async || {
                traffic.answers()[start..].iter().any(|it| it.is_from(side))
            })
            .await;
        }
        ns.serin(&format!("{command} shop")).succeeds().await;
        controller.signal("KILL");
        controller = Process::start(&ns, "");
        app.ends(end).await;
        let stopping = app.until("the canary to stop", |s| {
            s.canary.as_ref().unwrap().desired == 0
        });
        assert_eq!(stopping.await.primary.unwrap().ready, 4);
        app.at_rest().await;
        until_sizes(&ns, 0, 4).await;
        traffic.until_primary_serves(serving).await;
    }
    assert_eq!(
        ns.get("Service", "shop").await["spec"]["selector"],
        json!({ "app": "shop-primary" })
    );
    traffic.assert_none_failed();
}

#[tokio::test]
async fn without_a_service_under_an_autoscaler_the_primary_gives_up_its_share_and_may_grow() {
    const HPA: &str = "HorizontalPodAutoscaler";
    let ns = Namespace::managed().await;
    ns.create(HPA, "shop", autoscaler("shop", 1, 8)).await;
    let scaler = json!({ "apiVersion": "autoscaling/v2", "kind": HPA, "name": "shop", "primaryScalerReplicas": { "minReplicas": 4 } });
    let app = App::start_from(
        &ns,
        four(),
        quarter(json!({ "service": null, "autoscalerRef": scaler })),
    )
    .await;
    assert!(ns.list("Service", "").await.is_empty() && app.status().route.is_none());
    let bounds = async || {
        let spec = ns.get(HPA, "shop-primary").await["spec"].take();
        json!([spec["minReplicas"], spec["maxReplicas"]])
    };
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    until_sizes(&ns, 1, 3).await;
    assert_eq!(bounds().await, json!([3, 8]));
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    until_sizes(&ns, 0, 4).await;
    assert_eq!(bounds().await, json!([4, 8]));
}
