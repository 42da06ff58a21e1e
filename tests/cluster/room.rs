//! A full cluster. Tests that run side by side each fill a resource of their own on the node.

use crate::support::*;

fn set_capacity(resource: &str, amount: u32) {
    let amounts = json!({ resource: amount.to_string() });
    let patch = json!({ "status": { "capacity": amounts, "allocatable": amounts } });
    kubectl(&format!(
        "patch node lab --subresource=status --type=merge -p {patch}"
    ))
    .unwrap();
}

/// An app whose primary takes all there is of a resource.
pub async fn filling<'a>(ns: &'a Namespace, replicas: u32, changes: Value) -> App<'a> {
    let resource = format!("lab.invalid/{}", ns.name);
    set_capacity(&resource, 2 * replicas);
    let mut target = deployment("shop");
    target["spec"]["replicas"] = json!(replicas);
    container(&mut target)["resources"] = json!({ "limits": { &resource: 1 } });
    let app = App::start_from(ns, target, changes).await;
    set_capacity(&resource, replicas);
    app
}

pub async fn primary_sizes(app: &App<'_>) -> Vec<u32> {
    // Counts reach status a moment after the write that changes them.
    let is_shown = async || {
        let shown = app.status().primary.map(|primary| primary.desired);
        app.primary().await["spec"]["replicas"] == json!(shown)
    };
    eventually("status to show the primary's size", is_shown).await;
    let primaries = app
        .statuses()
        .into_iter()
        .filter_map(|status| status.primary);
    let mut sizes: Vec<_> = primaries.map(|primary| primary.desired).collect();
    sizes.dedup();
    sizes
}

#[tokio::test]
#[ignore = "slow"]
async fn wait_says_what_is_short_and_replace_takes_the_last_pod() {
    let ns = Namespace::managed().await;
    let cores: u32 = kubectl("get node lab -o jsonpath={.status.allocatable.cpu}")
        .unwrap()
        .parse()
        .unwrap();
    let most = format!("{}m", cores * 500 + 1);
    let mut target = deployment("shop");
    target["spec"]["replicas"] = json!(0);
    container(&mut target)["resources"] = json!({ "requests": { "cpu": most } });
    let app = App::start_from(&ns, target, json!({})).await;
    app.edit(json!({ "progressDeadlineSeconds": 8 })).await;

    app.release(2).await;
    let message = app.expires(Reason::CanaryNotReady).await.message;
    for part in [&most, "Insufficient cpu", "still serves", "onUnschedulable"] {
        assert_mentions(&message, part);
    }
    app.rests_on(1).await;
    assert_eq!(primary_sizes(&app).await, [1]);

    app.edit(json!({ "progressDeadlineSeconds": null, "onUnschedulable": "replace" }))
        .await;
    app.release(3).await;
    let warning = app.event(Reason::RoomBorrowed).await;
    assert_mentions(warning["message"].as_str().unwrap(), "downtime");
    app.ends(Reason::Promoted).await;
    app.rests_on(3).await;
    app.traffic().await.until_primary_serves(3).await;
}

#[tokio::test]
async fn borrow_promotes_without_a_failed_request_but_takes_nothing_for_an_affinity() {
    let ns = Namespace::managed().await;
    let app = filling(&ns, 2, json!({ "onUnschedulable": "borrow" })).await;
    let traffic = app.traffic().await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    app.rests_on(2).await;
    ns.until_ready("shop-primary", 2).await;
    traffic.assert_none_failed();
    assert_eq!(primary_sizes(&app).await, [2, 1, 2]);

    app.edit(json!({ "progressDeadlineSeconds": 8 })).await;
    let elsewhere =
        json!({ "spec": { "template": { "spec": { "nodeSelector": { "zone": "none" } } } } });
    ns.patch("Deployment", "shop", elsewhere).await;
    let message = app.ends(Reason::CanaryNotReady).await.message;
    assert_mentions(&message, "Freeing room would not help");
    assert_eq!(primary_sizes(&app).await, [2, 1, 2]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_loan_holds_under_an_autoscaler_and_is_repaid_after_a_failure() {
    const HPA: &str = "HorizontalPodAutoscaler";
    let ns = Namespace::managed().await;
    ns.create(HPA, "shop", autoscaler("shop", 1, 4)).await;
    let scaler = json!({ "apiVersion": "autoscaling/v2", "kind": HPA, "name": "shop", "primaryScalerReplicas": { "minReplicas": 2 } });
    let check = Endpoint::new(Reply::Refuse).await;
    let spec = json!({ "onUnschedulable": "borrow", "autoscalerRef": scaler });
    let app = filling(&ns, 2, merged(spec, with_hooks(&[check.hook("rollout")]))).await;

    app.release(2).await;
    app.weight(50).await;
    app.ends(Reason::ChecksFailed).await;
    app.rests_on(1).await;
    ns.until_ready("shop-primary", 2).await;
    assert_eq!(primary_sizes(&app).await, [2, 1, 2]);
    let bounds = ns.get(HPA, "shop-primary").await["spec"].take();
    assert_eq!([&bounds["minReplicas"], &bounds["maxReplicas"]], [2, 4]);
}

#[tokio::test]
#[ignore = "slow"]
async fn borrow_makes_room_in_a_quota_that_holds_exactly_both_sides() {
    let ns = Namespace::managed().await;
    let target = merged(deployment("shop"), json!({ "spec": { "replicas": 2 } }));
    let app = App::start_from(&ns, target, short_deadline()).await;
    let traffic = app.traffic().await;
    ns.create(
        "ResourceQuota",
        "both",
        json!({ "spec": { "hard": { "pods": 4 } } }),
    )
    .await;
    // While Kubernetes still counts the pods of the adoption, it may let a fifth through.
    ns.until("ResourceQuota", "both", "/status/used/pods", json!("2"))
        .await;
    app.release(2).await;
    assert_mentions(&app.ends(Reason::PromotionFailed).await.message, "maxSurge");
    app.rests_on(1).await;

    app.edit(json!({ "onUnschedulable": "borrow", "progressDeadlineSeconds": null }))
        .await;
    app.release(3).await;
    app.ends(Reason::Promoted).await;
    app.rests_on(3).await;
    assert_eq!(ns.replicas("shop-primary").await, 2);
    traffic.assert_none_failed();
}
