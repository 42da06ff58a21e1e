//! StatefulSets, released in place by their partition.

use crate::commands::manual_gate;
use crate::support::*;

const KIND: &str = "StatefulSet";

async fn create(ns: &Namespace, changes: Value) {
    let spec = json!({ "spec": { "replicas": 3, "serviceName": "shop" } });
    ns.create(
        KIND,
        "shop",
        merged(merged(deployment("shop"), spec), json!({ "spec": changes })),
    )
    .await;
}

async fn canary(ns: &Namespace, changes: Value) -> App<'_> {
    let own =
        json!({ "targetRef": { "kind": KIND }, "analysis": { "stepWeight": 30, "maxWeight": 30 } });
    let mut app = App::canary(ns, "shop", merged(changes, own)).await;
    app.kind = KIND;
    app
}

/// Waits until each pod is ready with the image of this version.
async fn until_pods_run(ns: &Namespace, versions: [u32; 3]) {
    let expected = versions.map(|version| json!([format!("lab.invalid/app:{version}"), true]));
    let state = |pod: &Value| {
        json!([
            pod["spec"]["containers"][0]["image"],
            pod["status"]["containerStatuses"][0]["ready"]
        ])
    };
    let runs = async || {
        ns.list("Pod", "app=shop")
            .await
            .iter()
            .map(state)
            .eq(expected.clone())
    };
    eventually(&format!("pods of {versions:?}"), runs).await;
}

#[tokio::test]
async fn behind_a_gateway_it_is_rolled_back_and_promoted_across_kills() {
    let ns = Namespace::unmanaged().await;
    let mut controller = Process::start(&ns, "");
    create(&ns, json!({})).await;
    until_pods_run(&ns, [1, 1, 1]).await;
    let before = ns.get(KIND, "shop").await;
    let app = canary(&ns, manual_gate()).await;
    app.initialized().await;
    let traffic = app.traffic().await;
    for (version, command, end, serving) in [
        (2, "abort", Reason::Aborted, 1),
        (3, "approve", Reason::Promoted, 3),
    ] {
        app.release(version).await;
        app.at_gate("confirm-promotion").await;
        until_pods_run(&ns, [1, 1, version]).await;
        traffic.assert_share(version, 30).await;
        ns.serin(&format!("{command} shop")).succeeds().await;
        controller.signal("KILL");
        controller = Process::start(&ns, "");
        app.ends(end).await;
        app.at_rest().await;
        until_pods_run(&ns, [serving; 3]).await;
        let mut target = ns.get(KIND, "shop").await;
        assert_eq!(
            container(&mut target)["image"],
            format!("lab.invalid/app:{version}")
        );
    }
    assert_mentions(&ns.serin("undo shop").exits(3).await, "push that revision");
    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    let after = ns.get(KIND, "shop").await;
    assert_eq!(
        after["spec"]["updateStrategy"],
        before["spec"]["updateStrategy"]
    );
    assert_eq!(
        after["metadata"]["annotations"],
        before["metadata"]["annotations"]
    );
    traffic.until("version 3", |answer| answer.is_from(3)).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_deletion_at_a_gate_writes_the_promoted_template_back_and_lifts_the_hold() {
    let ns = Namespace::managed().await;
    create(&ns, json!({})).await;
    until_pods_run(&ns, [1, 1, 1]).await;
    let before = ns.get(KIND, "shop").await;
    let app = canary(&ns, manual_gate()).await;
    app.initialized().await;
    let traffic = app.traffic().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    let partition = json!({ "rollingUpdate": { "partition": 0 } });
    let manifest = json!({ "apiVersion": "apps/v1", "kind": KIND, "metadata": { "name": "shop" }, "spec": { "updateStrategy": partition } });
    let apply = format!("echo '{manifest}' | kubectl apply -n $NAMESPACE --server-side -f -");
    let refusal = ns.shell(&ns.folder(), &apply).exits(1).await;
    assert_mentions(&refusal, "leave this field out of your manifest");

    let oldest = ns.get("Pod", "shop-0").await["metadata"]["uid"].take();
    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    let after = ns.get(KIND, "shop").await;
    assert_eq!(after["spec"], before["spec"]);
    assert!(!after["metadata"].to_string().contains("serin"), "{after}");
    until_pods_run(&ns, [1, 1, 1]).await;
    assert_eq!(ns.get("Pod", "shop-0").await["metadata"]["uid"], oldest);
    traffic.until("version 1", |answer| answer.is_from(1)).await;
    traffic.assert_none_failed();
    app.release(3).await;
    until_pods_run(&ns, [3, 3, 3]).await;
}

#[tokio::test]
async fn a_stuck_pod_is_brought_back_with_its_claim_and_the_next_push_works() {
    let ns = Namespace::managed().await;
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } });
    for index in 0..3 {
        let source = json!({ "capacity": { "storage": "1Mi" }, "accessModes": ["ReadWriteOnce"], "hostPath": { "path": "/run" }, "claimRef": { "namespace": ns.name, "name": format!("data-shop-{index}") } });
        let volume = json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "generateName": "data-" }, "spec": source });
        ns.shell(
            &ns.folder(),
            &format!("echo '{volume}' | kubectl create -f -"),
        )
        .succeeds()
        .await;
    }
    let claims = json!([{ "metadata": { "name": "data" }, "spec": claim }]);
    create(
        &ns,
        json!({ "volumeClaimTemplates": claims, "updateStrategy": { "type": "OnDelete" } }),
    )
    .await;
    let app = canary(
        &ns,
        json!({ "provider": "replicas", "service": null, "failFast": true }),
    )
    .await;
    assert_mentions(
        &app.reason(Reason::AdoptionBlocked).await.message.unwrap(),
        "OnDelete",
    );
    ns.patch(
        KIND,
        "shop",
        json!({ "spec": { "updateStrategy": { "type": "RollingUpdate" } } }),
    )
    .await;
    app.initialized().await;
    let claims = async || {
        Value::from_iter(
            ns.list("PersistentVolumeClaim", "")
                .await
                .iter()
                .map(|it| it["metadata"]["uid"].clone()),
        )
    };
    let before = claims().await;

    app.release_with(2, &[("CRASH_IN", "shop")]).await;
    assert_mentions(&app.ends(Reason::CanaryNotReady).await.message, "CrashLoop");
    until_pods_run(&ns, [1, 1, 1]).await;

    // It passes as the canary, and is stuck halfway through its promotion.
    app.release_with(3, &[("CRASH_IN", "shop-1")]).await;
    app.ends(Reason::PromotionFailed).await;
    until_pods_run(&ns, [1, 1, 1]).await;

    app.release(4).await;
    app.ends(Reason::Promoted).await;
    until_pods_run(&ns, [4, 4, 4]).await;
    assert_eq!(
        (claims().await, before.as_array().unwrap().len()),
        (before.clone(), 3)
    );
}

#[tokio::test]
#[ignore = "slow"]
async fn a_push_in_mid_promotion_reaches_no_pod_that_it_was_not_analysed_on() {
    let ns = Namespace::managed().await;
    create(&ns, json!({})).await;
    let app = canary(&ns, manual_gate()).await;
    app.initialized().await;
    let traffic = app.traffic().await;
    app.release_with(2, &[("START_SECONDS", "6")]).await;
    app.at_gate("confirm-promotion").await;
    ns.serin("approve shop").succeeds().await;
    ns.until(
        "Pod",
        "shop-1",
        "/spec/containers/0/image",
        json!("lab.invalid/app:2"),
    )
    .await;
    app.release(3).await;
    app.ends(Reason::Superseded).await;
    app.at_gate("confirm-promotion").await;
    until_pods_run(&ns, [1, 1, 3]).await;
    traffic.assert_none_failed();
}
