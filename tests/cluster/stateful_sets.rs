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
async fn until_pods_run<const N: usize>(ns: &Namespace, versions: [u32; N]) {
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
#[ignore = "slow"]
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

/// An initialized set of `replicas` pods at its gate, with the version 2 on its last pod.
async fn at_gate(ns: &Namespace, replicas: u32) -> (App<'_>, Traffic) {
    let mut set = deployment("shop");
    container(&mut set)["env"] =
        json!([{ "name": "VERSION", "value": "1" }, { "name": "START_SECONDS", "value": "3" }]);
    create(
        ns,
        json!({ "replicas": replicas, "template": set["spec"]["template"] }),
    )
    .await;
    let app = canary(ns, manual_gate()).await;
    app.initialized().await;
    let traffic = app.traffic().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    (app, traffic)
}

fn image(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["image"]
}

#[tokio::test]
async fn a_replace_is_held_or_refused_also_in_a_pause() {
    let ns = Namespace::managed().await;
    create(&ns, json!({})).await;
    let app = canary(&ns, manual_gate()).await;
    app.initialized().await;
    let traffic = app.traffic().await;
    let replace = async |version: u32| {
        let mut set = merged(
            deployment("shop"),
            json!({ "spec": { "replicas": 3, "serviceName": "shop" } }),
        );
        json_patch::merge(
            container(&mut set),
            &json!({ "image": format!("lab.invalid/app:{version}"), "env": [{ "name": "VERSION", "value": version.to_string() }] }),
        );
        let replaced = ns.try_replace(KIND, "shop", set).await;
        if !has_mutating_policy() {
            assert_mentions(
                &replaced.unwrap_err(),
                "Use apply or patch in place of replace",
            );
            return app.release(version).await;
        }
        let strategy = &replaced.unwrap()["spec"]["updateStrategy"];
        assert_eq!(strategy["rollingUpdate"]["partition"], 32_767);
    };
    replace(2).await;
    app.at_gate("confirm-promotion").await;
    until_pods_run(&ns, [1, 1, 2]).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;

    ns.serin("pause shop").succeeds().await;
    replace(3).await;
    ns.until(
        KIND,
        "shop",
        "/spec/updateStrategy/rollingUpdate/partition",
        json!(32_767),
    )
    .await;
    until_pods_run(&ns, [1, 1, 1]).await;
    traffic.assert_none_failed();
    assert!(!traffic.answers().iter().any(|answer| answer.is_from(3)));
}

#[tokio::test]
#[ignore = "slow"]
async fn an_eviction_of_the_primarys_only_pod_promotes_nothing() {
    let ns = Namespace::managed().await;
    let (app, traffic) = at_gate(&ns, 2).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;
    ns.delete("Pod", "shop-0").await;
    ns.serin("retry shop").succeeds().await;
    app.at_gate("confirm-promotion").await;
    ns.delete("Pod", "shop-0").await;
    app.weight(100).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;
    until_pods_run(&ns, [1, 1]).await;
    traffic.until("version 1", |answer| answer.is_from(1)).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_push_in_a_pause_gets_no_pod_and_a_rollback_keeps_to_the_budget() {
    let ns = Namespace::managed().await;
    let (app, _) = at_gate(&ns, 3).await;
    let budget =
        json!({ "spec": { "minAvailable": 3, "selector": { "matchLabels": { "app": "shop" } } } });
    ns.create("PodDisruptionBudget", "shop", budget).await;
    ns.until(
        "PodDisruptionBudget",
        "shop",
        "/status/currentHealthy",
        json!(3),
    )
    .await;
    ns.serin("abort shop").succeeds().await;
    let is_shown = async || ns.serin("status shop").succeeds().await.contains("budget");
    eventually("status to name the budget", is_shown).await;
    assert_eq!(image(&ns.get("Pod", "shop-2").await), "lab.invalid/app:2");
    ns.delete("PodDisruptionBudget", "shop").await;
    until_pods_run(&ns, [1, 1, 1]).await;

    ns.serin("retry shop").succeeds().await;
    app.at_gate("confirm-promotion").await;
    ns.serin("pause shop").succeeds().await;
    app.release(3).await;
    app.weight(0).await;
    until_pods_run(&ns, [1, 1, 1]).await;
    let traffic = app.traffic().await;
    traffic.assert_share(1, 100).await;
    traffic.assert_none_failed();
}

#[tokio::test]
#[ignore = "slow"]
async fn a_revert_while_the_last_old_pod_is_replaced_fails_no_request() {
    let ns = Namespace::managed().await;
    let (app, traffic) = at_gate(&ns, 2).await;
    ns.serin("approve shop").succeeds().await;
    let is_going =
        async || ns.get("Pod", "shop-0").await["metadata"]["deletionTimestamp"].is_string();
    eventually("the last old pod to go", is_going).await;
    app.release_with(1, &[("START_SECONDS", "3")]).await;
    app.ends(Reason::Reverted).await;
    app.at_rest().await;
    traffic.until("version 1", |answer| answer.is_from(1)).await;
    traffic.assert_none_failed();
}

#[tokio::test]
#[ignore = "slow"]
async fn a_failed_release_that_a_scale_to_zero_lets_through_is_named_and_can_be_reverted() {
    let ns = Namespace::managed().await;
    let (app, _) = at_gate(&ns, 3).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;
    ns.kubectl("scale statefulset shop --replicas=0").unwrap();
    let update = ns.get(KIND, "shop").await["status"]["updateRevision"].take();
    ns.until(KIND, "shop", "/status/currentRevision", update)
        .await;
    ns.kubectl("scale statefulset shop --replicas=3").unwrap();
    until_pods_run(&ns, [2, 2, 2]).await;
    says(&app, "runs a revision unchecked").await;
    assert!(!app.status().message.unwrap().contains("no ready pod"));
    app.release_with(1, &[("START_SECONDS", "3")]).await;
    until_pods_run(&ns, [1, 1, 1]).await;
}
