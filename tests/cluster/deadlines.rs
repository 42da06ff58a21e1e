//! The waits that `progressDeadlineSeconds` bounds. Those for gates, metrics, a missing CRD, the
//! finalizer and the whole rollout are in `gates`, `metrics`, `chart`, `deletion` and `restart`.

use crate::support::*;

#[tokio::test]
async fn a_missing_target_times_out_and_is_adopted_when_it_appears() {
    let ns = Namespace::managed().await;
    let app = App::canary(&ns, "shop", json!({ "progressDeadlineSeconds": 3 })).await;
    let waiting = app
        .until("a deadline", |s| s.waiting.is_some())
        .await
        .waiting
        .unwrap();
    assert_eq!(waiting.deadline, waiting.since + seconds(3));

    let status = app.reason(Reason::InitializationTimedOut).await;
    assert!(is(&status, ConditionType::Stalled));
    assert!(status.last_transition_time.unwrap() >= waiting.deadline);
    assert_mentions(&status.message.unwrap(), "shop");
    ns.create("Deployment", "shop", deployment("shop")).await;
    app.initialized().await;
    app.rests_on(1).await;
}

#[tokio::test]
async fn a_first_primary_that_crashes_leaves_the_target_serving_until_it_is_fixed() {
    let ns = Namespace::managed().await;
    let mut target = deployment("shop");
    let env = container(&mut target)["env"].as_array_mut().unwrap();
    env.push(json!({ "name": "CRASH_IN", "value": "primary" }));
    let traffic = serving(&ns, target).await;
    let app = App::canary(&ns, "shop", json!({ "progressDeadlineSeconds": 8 })).await;

    app.reason(Reason::InitializationTimedOut).await;
    traffic
        .until("the target to serve", |answer| !answer.is_from_primary())
        .await;
    assert_eq!(ns.replicas("shop").await, 1);
    assert_eq!(
        ns.get("Service", "shop").await["spec"]["selector"]["app"],
        "shop"
    );

    app.release(2).await;
    app.initialized().await;
    traffic.until_primary_serves(2).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn pods_that_crash_are_canary_not_ready_and_get_no_traffic() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let traffic = app.traffic().await;
    app.edit(json!({ "progressDeadlineSeconds": 8 })).await;

    app.release_with(2, &[("CRASH_IN", "shop")]).await;
    app.expires(Reason::CanaryNotReady).await;
    app.rests_on(1).await;
    assert_eq!(app.weights(), [0]);
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_canary_that_loses_its_pods_loses_its_traffic_and_no_check() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let app = App::start(&ns, with_hooks(&[gate.hook("confirm-promotion")])).await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;

    let pod = ns
        .list("Pod", "app=shop")
        .await
        .into_iter()
        .find(|pod| pod["spec"]["containers"][0]["image"] == "lab.invalid/app:2");
    ns.create(
        "ResourceQuota",
        "full",
        json!({ "spec": { "hard": { "pods": 0 } } }),
    )
    .await;
    ns.until("ResourceQuota", "full", "/status/hard/pods", json!("0"))
        .await;
    ns.delete("Pod", pod.unwrap()["metadata"]["name"].as_str().unwrap())
        .await;
    assert_eq!(app.weight(0).await.failed_checks, 0);
    assert_eq!(app.route_weights().await, [100, 0]);
}

#[tokio::test]
async fn a_refused_route_fails_the_rollout_and_both_sides_run_until_it_is_accepted() {
    let ns = Namespace::managed().await;
    let gateway = |hostname: &str| {
        let routes = json!({ "namespaces": { "from": "Same" } });
        let listener = json!({
            "name": "web", "protocol": "HTTP", "port": 80,
            "hostname": hostname, "allowedRoutes": routes,
        });
        json!({ "spec": { "gatewayClassName": "traefik", "listeners": [listener] } })
    };
    ns.create("Gateway", "own", gateway(&host(&ns, "shop")))
        .await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let hooks = with_hooks(&[gate.hook("confirm-traffic-increase")]);
    let service = json!({ "service": { "gatewayRefs": [{ "name": "own" }] } });
    let app = App::start(&ns, merged(hooks, service)).await;
    app.release(2).await;
    app.at_gate("confirm-traffic-increase").await;

    ns.patch("Gateway", "own", gateway("other.test")).await;
    let accepted = "/status/parents/0/conditions/0/status";
    ns.until("HTTPRoute", "shop", accepted, json!("False"))
        .await;
    app.edit(json!({ "progressDeadlineSeconds": 8 })).await;
    gate.reply(Reply::Approve);
    let rollout = app.expires(Reason::RouteNotAccepted).await;
    assert_mentions(&rollout.message, "NoMatchingListenerHostname");

    app.event(Reason::CleanupIncomplete).await;
    assert_eq!(app.status().reason, Some(Reason::RouteNotAccepted));
    assert_eq!(ns.replicas("shop").await, 1);
    assert_eq!(ns.replicas("shop-primary").await, 1);

    ns.patch("Gateway", "own", gateway(&host(&ns, "shop")))
        .await;
    ns.until("Deployment", "shop", "/spec/replicas", json!(0))
        .await;
    app.traffic().await.until_primary_serves(1).await;
}

async fn a_failed_promotion_restores_the_primary(strategy: &str) {
    let ns = Namespace::managed().await;
    let mut target = deployment("shop");
    target["spec"]["strategy"] = json!({ "type": strategy });
    let app = App::start_from(&ns, target, json!({})).await;
    let traffic = app.traffic().await;
    app.edit(short_deadline()).await;

    app.release_with(2, &[("CRASH_IN", "primary")]).await;
    app.expires(Reason::PromotionFailed).await;
    app.rests_on(1).await;
    traffic.until_primary_serves(1).await;

    app.release(3).await;
    app.ends(Reason::Promoted).await;
    traffic.until_primary_serves(3).await;
    traffic.assert_none_failed();
}

#[tokio::test]
#[ignore = "slow"]
async fn a_rolling_primary_that_crashes_is_promotion_failed_and_restored() {
    a_failed_promotion_restores_the_primary("RollingUpdate").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_recreated_primary_that_crashes_is_promotion_failed_and_restored() {
    a_failed_promotion_restores_the_primary("Recreate").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_rollout_deadline_holds_across_a_kill_and_wait_reports_each_of_two_canaries() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "--rollout-deadline=50s");
    let gate = json!({ "name": "human", "type": "confirm-promotion" });
    let app = App::start(&ns, with_hooks(&[gate])).await;
    let other = App::start_from(&ns, deployment("cart"), json!({ "rolloutDeadline": "10m" })).await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    let rollout = app.status().rollout.unwrap();
    let deadline = rollout.deadline.unwrap();
    assert_eq!(deadline, rollout.start + seconds(50));
    controller.signal("KILL");
    let _controller = Process::start(&ns, "");
    other.release(2).await;

    let said = ns.serin("wait shop cart").exits(3).await;
    assert_mentions(&said, "/cart promoted");
    assert_mentions(&said, "/shop failed (DeadlineExceeded)");
    let verdict = app.ends(Reason::DeadlineExceeded).await;
    assert_mentions(&verdict.message, " at gates");
    assert!(verdict.end >= deadline);
    measured(&format!(
        "DeadlineExceeded came {:?} after the deadline",
        verdict.end.since(deadline)
    ));
    app.rests_on(1).await;
    let selected = ns
        .serin(&format!("wait -l {OWN_CONTROLLER_LABEL} -o json"))
        .exits(3)
        .await;
    assert_mentions(&selected, r#""name": "cart""#);
    assert_mentions(
        &ns.serin("wait shop carts").exits(1).await,
        "no Canary carts",
    );
    assert_mentions(
        &ns.serin("wait -l a=b").exits(1).await,
        "no Canary has these labels",
    );
}
