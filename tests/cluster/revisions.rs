//! A target that changes again before, or after, its rollout has ended.

use crate::support::*;

#[tokio::test]
async fn a_newer_one_supersedes_and_starts_from_the_first_gate() {
    let ns = Namespace::managed().await;
    let start = Endpoint::new(Reply::Approve).await;
    let promotion = Endpoint::new(Reply::Refuse).await;
    let hooks = [
        start.hook("confirm-rollout"),
        promotion.hook("confirm-promotion"),
    ];
    let app = App::start(&ns, with_hooks(&hooks)).await;
    let traffic = app.traffic().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;

    start.reply(Reply::Refuse);
    app.release(3).await;
    let second = app.ends(Reason::Superseded).await;
    assert_eq!(second.outcome, Outcome::Superseded);
    promotion.reply(Reply::Approve);
    app.at_gate("confirm-rollout").await;
    assert_eq!(app.route_weights().await, [100, 0]);
    // A pod that is being deleted can never be ready again, so the next attempt need not wait for it.
    for pod in ns.list("Pod", "app=shop").await {
        assert!(pod["metadata"]["deletionTimestamp"].is_string(), "{pod}");
    }

    start.reply(Reply::Approve);
    let third = app.ends(Reason::Promoted).await;
    assert_ne!(third.revision, second.revision);
    assert_eq!(app.weights(), [0, 50, 0, 50, 0]);
    app.rests_on(3).await;
    traffic.until_primary_serves(3).await;
    traffic.assert_none_failed();
    let promoted_second = |answer: &Answer| answer.is_from(2) && answer.is_from_primary();
    assert!(!traffic.answers().iter().any(promoted_second));
}

#[tokio::test]
async fn a_newer_one_during_promotion_waits_for_it_and_is_analysed() {
    let ns = Namespace::managed().await;
    let start = Endpoint::new(Reply::Approve).await;
    let app = App::start(&ns, with_hooks(&[start.hook("confirm-rollout")])).await;
    app.release_with(2, &[("START_SECONDS", "5")]).await;
    app.phase(Phase::Promoting).await;

    start.reply(Reply::Refuse);
    app.release(3).await;
    assert_eq!(
        app.ends(Reason::Promoted).await.images,
        ["lab.invalid/app:2"]
    );
    app.at_gate("confirm-rollout").await;
    app.traffic().await.until_primary_serves(2).await;
    start.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    app.rests_on(3).await;
}

#[tokio::test]
async fn a_revert_in_mid_rollout_returns_to_initialized() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let app = App::start(&ns, with_hooks(&[gate.hook("confirm-promotion")])).await;
    let generation = app.primary().await["metadata"]["generation"].take();
    app.release(2).await;
    app.at_gate("confirm-promotion").await;

    app.release(1).await;
    assert_eq!(app.ends(Reason::Reverted).await.outcome, Outcome::Reverted);
    assert!(is(&app.initialized().await, ConditionType::Ready));
    app.rests_on(1).await;
    assert_eq!(app.primary().await["metadata"]["generation"], generation);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_revert_after_a_failure_is_ready_again_without_a_rollout() {
    let ns = Namespace::managed().await;
    let check = Endpoint::new(Reply::Refuse).await;
    let app = App::start(&ns, with_hooks(&[check.hook("pre-rollout")])).await;
    app.release(2).await;
    app.ends(Reason::ChecksFailed).await;
    assert!(!is(&app.at_rest().await, ConditionType::Ready));

    app.release(1).await;
    let status = app.initialized().await;
    assert_eq!(status.reason, Some(Reason::Reverted));
    assert!(is(&status, ConditionType::Ready));
    app.rests_on(1).await;
    assert_eq!(check.calls().len(), 2);
}

#[tokio::test]
async fn a_dead_primary_does_not_block_its_fix() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let app = App::start(&ns, with_hooks(&[gate.hook("confirm-promotion")])).await;
    let traffic = app.traffic().await;
    // Pods can be given another image in place, and this one never answers the probe.
    let pod = ns.list("Pod", "app=shop-primary").await.remove(0);
    let name = pod["metadata"]["name"].as_str().unwrap();
    kubectl(&format!(
        "set image -n {} pod/{name} app=lab.invalid/busybox:1",
        ns.name
    ))
    .unwrap();
    app.until("a dead primary", |s| {
        s.primary.as_ref().is_some_and(|p| p.ready == 0)
    })
    .await;

    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    assert_eq!(app.route_weights().await, [0, 100]);
    traffic
        .until("the fix to serve", |answer| answer.is_from(2))
        .await;
    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    traffic.until_primary_serves(2).await;
}
