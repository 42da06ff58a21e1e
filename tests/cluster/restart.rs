//! A controller that is killed, or down for a while, reaches the same ends by the same deadlines.

use crate::gates::Blocked;
use crate::room::{filling, primary_sizes};
use crate::support::*;

async fn times_out_despite_a_kill(kind: &str) {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let releases = Blocked::in_each_way(&ns, kind, 40).await;

    controller.signal("SIGKILL").await;
    assert_eq!(controller.first_exit().await["exitCode"], 137);
    for blocked in &releases {
        assert!(
            Timestamp::now() < blocked.waiting.deadline,
            "killed too late"
        );
    }
    for blocked in releases {
        blocked.times_out().await;
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn confirm_rollout_keeps_its_deadline() {
    times_out_despite_a_kill("confirm-rollout").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn confirm_traffic_increase_keeps_its_deadline() {
    times_out_despite_a_kill("confirm-traffic-increase").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn confirm_promotion_keeps_its_deadline() {
    times_out_despite_a_kill("confirm-promotion").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_release_goes_on_without_repeating_a_pass_or_failing_a_request() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let hooks = Endpoint::new(Reply::Approve).await;
    let webhooks = [hooks.hook("confirm-rollout"), hooks.hook("pre-rollout")];
    let analysis = json!({ "interval": "3s", "stepWeight": 25, "webhooks": webhooks });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;
    let traffic = app.traffic().await;

    app.release(2).await;
    app.weight(25).await;
    controller.signal("SIGKILL").await;
    app.ends(Reason::Promoted).await;
    assert_eq!(controller.first_exit().await["exitCode"], 137);
    assert_eq!(app.weights(), [0, 25, 50, 0]);
    assert_eq!(hooks.calls().len(), 2);
    traffic.until_primary_serves(2).await;
    traffic.assert_none_failed();
}

#[tokio::test]
#[ignore = "slow"]
async fn a_gate_that_expired_during_downtime_fails_although_it_is_open() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let gate = Endpoint::new(Reply::Refuse).await;
    let hook = gate.hook_with("confirm-promotion", json!({ "timeout": "15s" }));
    let app = App::start(&ns, with_hooks(&[hook])).await;
    app.release(2).await;
    let waiting = app.at_gate("confirm-promotion").await;

    controller.stop().await;
    gate.reply(Reply::Approve);
    sleep_until(waiting.deadline).await;
    controller.start().await;
    app.ends(Reason::GateTimedOut).await;
    app.rests_on(1).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn pods_found_ready_after_downtime_beat_their_expired_deadline() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let app = App::start(&ns, json!({})).await;
    app.edit(json!({ "progressDeadlineSeconds": SHORT_DEADLINE }))
        .await;
    app.release_with(2, &[("START_SECONDS", "8")]).await;
    let waiting = app.reason(Reason::WaitingForPods).await.waiting.unwrap();
    ns.until("Deployment", "shop", "/spec/replicas", json!(1))
        .await;

    controller.stop().await;
    assert_eq!(app.weights(), [0]);
    ns.until("Deployment", "shop", "/status/availableReplicas", json!(1))
        .await;
    sleep_until(waiting.deadline).await;
    controller.start().await;
    app.weight(50).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_downtime_past_ends_by_is_deadline_exceeded() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let app = App::start(&ns, json!({})).await;
    app.edit(json!({ "progressDeadlineSeconds": 8 })).await;
    app.until("the edit", |s| s.observed_generation == Some(2))
        .await;
    app.release_with(2, &[("START_SECONDS", "5")]).await;
    let ends_by = app.reason(Reason::WaitingForPods).await.ends_by.unwrap();
    ns.until("Deployment", "shop", "/spec/replicas", json!(1))
        .await;

    controller.stop().await;
    ns.until("Deployment", "shop", "/status/availableReplicas", json!(1))
        .await;
    sleep_until(ends_by).await;
    controller.start().await;
    app.ends(Reason::DeadlineExceeded).await;
    app.rests_on(1).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_borrowed_replica_is_given_back() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let app = filling(&ns, 2, json!({ "onUnschedulable": "borrow" })).await;
    app.release(2).await;
    app.event(Reason::RoomBorrowed).await;
    controller.signal("SIGKILL").await;
    assert_eq!(controller.first_exit().await["exitCode"], 137);
    app.ends(Reason::Promoted).await;
    assert_eq!(primary_sizes(&app).await, [2, 1, 2]);
}
