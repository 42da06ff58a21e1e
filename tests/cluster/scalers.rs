//! Others that set replicas: KEDA, an autoscaler that acts, and a GitOps tool. The lab runs none of
//! them, so the tests write what they would.

use crate::commands::manual_gate;
use crate::support::*;

const KEDA: &str = "ScaledObject";
const PAUSE: &str = "/metadata/annotations/autoscaling.keda.sh~1paused-replicas";

#[tokio::test]
async fn the_primarys_scaled_object_follows_the_users_and_is_never_paused() {
    let ns = Namespace::managed().await;
    let trigger = |query| json!({ "type": "prometheus", "useCachedMetrics": true, "metadata": { "query": query } });
    let spec = json!({ "scaleTargetRef": { "name": "shop" }, "minReplicaCount": 1, "triggers": [trigger("load{app='shop'}")] });
    ns.create(KEDA, "load", json!({ "spec": spec })).await;
    let reference = json!({ "apiVersion": "keda.sh/v1alpha1", "kind": KEDA, "name": "load" });
    let app = App::start(
        &ns,
        merged(manual_gate(), json!({ "autoscalerRef": reference })),
    )
    .await;
    let pause = async |name| ns.get(KEDA, name).await.pointer(PAUSE).cloned();
    assert_eq!(pause("load").await, Some(json!("0")));
    let copy = json!({ "scaleTargetRef": { "name": "shop-primary" }, "triggers": [trigger("load{app='shop-primary'}")] });
    let copy = merged(spec, copy);
    ns.until(KEDA, "load-primary", "/spec", copy.clone()).await;

    ns.delete(KEDA, "load-primary").await;
    ns.until(KEDA, "load-primary", "/spec", copy).await;
    assert_eq!(pause("load-primary").await, None);
    ns.patch(KEDA, "load", json!({ "spec": { "maxReplicaCount": 7 } }))
        .await;
    ns.until(KEDA, "load-primary", "/spec/maxReplicaCount", json!(7))
        .await;

    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    assert_eq!(pause("load").await, None);
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    app.rests_on(2).await;
    assert_eq!(
        (pause("load").await, pause("load-primary").await),
        (Some(json!("0")), None)
    );
    app.edit(json!({ "autoscalerRef": null })).await;
    ns.until_gone(KEDA, "load-primary").await;
}

#[tokio::test]
async fn a_primary_that_was_shrunk_regrows_before_a_rollback_gives_it_the_traffic() {
    const HPA: &str = "HorizontalPodAutoscaler";
    let ns = Namespace::managed().await;
    ns.create(HPA, "shop", autoscaler("shop", 1, 4)).await;
    let reference = json!({ "apiVersion": "autoscaling/v2", "kind": HPA, "name": "shop" });
    let mut target = deployment("shop");
    target["spec"]["replicas"] = json!(2);
    container(&mut target)["env"] = json!([{ "name": "START_SECONDS", "value": "5" }]);
    let changes = merged(manual_gate(), json!({ "autoscalerRef": reference }));
    let app = App::start_from(&ns, target, changes).await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;

    ns.kubectl("scale deployment shop-primary --replicas=1")
        .unwrap();
    app.until("the loss of a pod", |s| {
        s.primary.as_ref().is_some_and(|side| side.ready == 1)
    })
    .await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    assert_eq!(app.weight(0).await.primary.unwrap().ready, 2);
}

#[tokio::test]
async fn taking_replicas_out_of_a_manifest_does_not_shrink_the_app() {
    let ns = Namespace::managed().await;
    let file = ns.folder().join("shop.json");
    let apply = |replicas: Value| {
        let changes = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "spec": { "replicas": replicas } });
        std::fs::write(&file, merged(deployment("shop"), changes).to_string()).unwrap();
        ns.kubectl(&format!("apply -f {}", file.display())).unwrap();
    };
    apply(json!(2));
    let app = App::canary(&ns, "shop", json!({})).await;
    app.initialized().await;

    apply(json!(1));
    says(
        &app,
        "the next release shrinks the primary from 2 pods to 1",
    )
    .await;
    ns.kubectl("scale deployment/shop --replicas=0").unwrap();
    apply(Value::Null);
    says(&app, "reset it to 1; scale shop to zero").await;
    app.release(2).await;
    assert_eq!(app.ends(Reason::Promoted).await.outcome, Outcome::Succeeded);
    assert_eq!(ns.replicas("shop-primary").await, 2);
}

#[tokio::test]
async fn replicas_that_git_applies_again_start_no_rollout_and_no_fight() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let apply = r#"patch deployment shop --field-manager=kustomize-controller --patch={"spec":{"replicas":1}}"#;
    ns.kubectl(apply).unwrap();
    says(
        &app,
        "kustomize-controller set its spec.replicas; leave that field out",
    )
    .await;
    app.until("the pod", |s| {
        s.canary
            .as_ref()
            .is_some_and(|side| side.available == 1 && side.problems.is_empty())
    })
    .await;
    let versions = async || {
        let objects = [
            ns.get("Deployment", "shop").await,
            ns.get("Canary", "shop").await,
        ];
        objects.map(|mut object| object["metadata"]["resourceVersion"].take())
    };
    let before = versions().await;
    ns.kubectl(apply).unwrap();
    sleep_until(Timestamp::now() + seconds(3)).await;
    assert_eq!(versions().await, before);
    assert!(app.status().history.is_empty());
}

#[tokio::test]
async fn a_promotion_does_not_shrink_a_primary_that_has_an_autoscaler_of_the_users() {
    const HPA: &str = "HorizontalPodAutoscaler";
    let ns = Namespace::managed().await;
    ns.create(HPA, "for-primary", autoscaler("shop-primary", 2, 4))
        .await;
    let target = merged(deployment("shop"), json!({ "spec": { "replicas": 2 } }));
    let app = App::start_from(&ns, target, manual_gate()).await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    ns.kubectl("scale deployment shop --replicas=1").unwrap();
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    let sizes = app
        .statuses()
        .into_iter()
        .filter_map(|status| Some(status.primary?.desired));
    assert_eq!(sizes.min(), Some(2));
}
