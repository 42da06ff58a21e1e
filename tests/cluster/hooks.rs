//! Webhooks other than gates, what all hooks are sent, and Events.

use futures::future::join_all;

use crate::support::*;

#[tokio::test]
async fn all_eight_types_are_called_in_order_with_their_payload() {
    let ns = Namespace::managed().await;
    let hooks = Endpoint::new(Reply::Approve).await;
    let events = Endpoint::new(Reply::Approve).await;
    let rollback = Endpoint::new(Reply::Refuse).await;
    let metadata = json!({ "metadata": { "team": "a \"quoted\" {{ name }}" } });
    let kinds = [
        "post-rollout",
        "confirm-promotion",
        "confirm-traffic-increase",
        "rollout",
        "pre-rollout",
        "confirm-rollout",
    ];
    let mut webhooks = kinds
        .map(|kind| hooks.hook_with(kind, metadata.clone()))
        .to_vec();
    webhooks.extend([
        rollback.hook("rollback"),
        events.hook_with("event", metadata.clone()),
    ]);
    let analysis = json!({ "interval": "3s", "stepWeight": 25, "webhooks": webhooks });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;

    app.release(2).await;
    let revision = app.ends(Reason::Promoted).await.revision;
    let expected = [
        ("confirm-rollout", "Waiting", 0),
        ("pre-rollout", "Progressing", 0),
        ("confirm-traffic-increase", "Progressing", 0),
        ("rollout", "Progressing", 25),
        ("confirm-traffic-increase", "Progressing", 25),
        ("rollout", "Progressing", 50),
        ("confirm-traffic-increase", "Progressing", 50),
        ("confirm-promotion", "Progressing", 50),
        ("post-rollout", "Succeeded", 0),
    ];
    let calls = hooks.called(expected.len()).await;
    let brief = |call: &Call| json!([call.kind, call.payload["phase"], call.payload["weight"]]);
    assert_eq!(calls.iter().map(brief).collect::<Value>(), json!(expected));
    for Call {
        kind,
        payload,
        headers,
        ..
    } in &calls
    {
        assert_eq!(headers["content-type"], "application/json");
        assert_eq!(payload["name"], "shop");
        assert_eq!(payload["namespace"], ns.name);
        assert_eq!(payload["checksum"], revision);
        assert_eq!(payload["attempt"], 1, "{kind}");
        assert_eq!(payload["type"], json!(kind));
        assert_eq!(payload["images"], json!(["lab.invalid/app:2"]));
        assert_eq!(
            payload["address"],
            format!("shop-canary.{}.svc:80", ns.name)
        );
        assert_eq!(payload["metadata"], metadata["metadata"]);
        assert!(!kind.starts_with("confirm-") || payload["deadline"].is_string());
    }
    assert_eq!(calls.last().unwrap().payload["reason"], "Promoted");
    assert!(rollback.calls().len() >= 2);
    assert_eq!(rollback.calls()[0].payload.get("metadata"), None);

    let promoted = async || {
        events
            .calls()
            .into_iter()
            .find(|c| c.payload["reason"] == "Promoted")
    };
    let sent = found("the event hook", promoted).await.payload["metadata"].take();
    assert_eq!(
        sent["eventMessage"],
        app.event(Reason::Promoted).await["message"]
    );
    assert_eq!(sent["eventType"], "Normal");
    assert_eq!(sent["team"], metadata["metadata"]["team"]);
    assert!(sent["timestamp"].as_str().unwrap().parse::<u64>().is_ok());
}

#[tokio::test]
async fn a_failure_reaches_events_and_the_post_rollout_hook() {
    let ns = Namespace::managed().await;
    let check = Endpoint::new(Reply::Refuse).await;
    let report = Endpoint::new(Reply::Unavailable).await;
    let app = App::start(
        &ns,
        with_hooks(&[check.hook("rollout"), report.hook("post-rollout")]),
    )
    .await;

    app.release(2).await;
    let rollout = app.ends(Reason::ChecksFailed).await;
    let payload = report.called(1).await.remove(0).payload;
    assert_eq!(
        [&payload["phase"], &payload["reason"]],
        ["Failed", "ChecksFailed"]
    );
    app.rests_on(1).await;
    assert_eq!(
        report.called(3).await.len(),
        3,
        "a transient answer is tried three times"
    );

    for reason in [
        Reason::Initialized,
        Reason::RolloutStarted,
        Reason::WeightChanged,
    ] {
        assert_eq!(app.event(reason).await["type"], "Normal");
    }
    let failed_check = app.event(Reason::CheckFailed).await;
    assert_mentions(failed_check["message"].as_str().unwrap(), "not approved");
    let verdict = app.event(Reason::ChecksFailed).await;
    assert_eq!(verdict["type"], "Warning");
    assert_eq!(verdict["message"], rollout.message);
}

async fn rollback_ends_it_within_an_interval(gate: &str, phase: Phase) {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await.hook(gate);
    let rollback = Endpoint::new(Reply::Refuse).await;
    let webhooks = [gate, rollback.hook("rollback")];
    let analysis = json!({ "interval": "4s", "drain": "1s", "webhooks": webhooks });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;
    app.release(2).await;
    app.reason(Reason::WaitingForGate).await;
    app.phase(phase).await;

    // Soon after a call is the worst time to ask; the second left is for the next call itself.
    let last = rollback
        .called(rollback.calls().len() + 1)
        .await
        .pop()
        .unwrap();
    sleep_until(last.at + seconds(1)).await;
    assert_eq!(app.status().phase, Some(phase));
    let asked = Timestamp::now();
    rollback.reply(Reply::Approve);
    let took = app.ends(Reason::RollbackRequested).await.end.since(asked);
    measured(&format!("ended after {took:?}, with an interval of 4s"));
    assert!(took <= seconds(4), "{took:?}");
    app.rests_on(1).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn rollback_ends_waiting_within_an_interval() {
    rollback_ends_it_within_an_interval("confirm-rollout", Phase::Waiting).await;
}

#[tokio::test]
async fn rollback_ends_progressing_within_an_interval() {
    rollback_ends_it_within_an_interval("confirm-traffic-increase", Phase::Progressing).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn rollback_ends_waiting_promotion_within_an_interval() {
    rollback_ends_it_within_an_interval("confirm-promotion", Phase::WaitingPromotion).await;
}

#[tokio::test]
async fn a_slow_pre_rollout_hook_is_called_once_and_does_not_delay_a_rollback() {
    let ns = Namespace::managed().await;
    let slow = Endpoint::new(Reply::Hang).await;
    let rollback = Endpoint::new(Reply::Refuse).await;
    let hooks = [
        slow.hook_with("pre-rollout", json!({ "timeout": "1h" })),
        rollback.hook("rollback"),
    ];
    let app = App::start(&ns, with_hooks(&hooks)).await;

    app.release(2).await;
    slow.called(1).await;
    rollback.called(rollback.calls().len() + 5).await;
    rollback.reply(Reply::Approve);
    app.ends(Reason::RollbackRequested).await;
    assert_eq!(slow.calls().len(), 1);
    assert_eq!(app.weights(), [0]);
}

#[tokio::test]
async fn timeout_and_retries_hold_against_a_server_that_hangs_or_trickles() {
    let ns = Namespace::managed().await;
    let cases = [("hang", Reply::Hang), ("trickle", Reply::Trickle)];
    join_all(cases.map(async |(name, reply)| {
        let check = Endpoint::new(reply).await;
        let hook = check.hook_with("rollout", json!({ "timeout": "2s", "retries": 1 }));
        let analysis = json!({ "threshold": 1, "webhooks": [hook] });
        let app = App::start_from(&ns, deployment(name), json!({ "analysis": analysis })).await;
        app.release(2).await;
        app.ends(Reason::ChecksFailed).await;
        assert_eq!(check.calls().len(), 2);
    }))
    .await;
}
