//! Several controllers: a leader and its standby, or shards.

use std::time::{Duration, Instant};

use crate::faults::Releases;
use crate::support::*;

const ELECTING: &str = "-enable-leader-election";

/// Each with a proxy of its own.
async fn leader_and_standby(ns: &Namespace) -> [(Process, Proxy); 2] {
    let start = async || {
        let proxy = Proxy::new(1).await;
        (
            Process::start(ns, &format!("{ELECTING} {}", proxy.flag()))
                .ready()
                .await,
            proxy,
        )
    };
    let leader = start().await;
    leader.0.until_it_leads().await;
    [leader, start().await]
}

async fn time_until_it_leads(standby: &Process, after: &str) -> Duration {
    let began = Instant::now();
    standby.until_it_leads().await;
    measured(&format!(
        "the standby led {:.1?} after {after}",
        began.elapsed()
    ));
    began.elapsed()
}

/// This and the next run alone, because on a busy lab a standby can miss a request for the Lease.
#[tokio::test]
async fn alone_a_warm_standby_takes_over_after_a_kill_and_hands_over_at_once() {
    let ns = Namespace::unmanaged().await;
    let [(leader, _), (standby, proxy)] = leader_and_standby(&ns).await;
    let releases = Releases::prepare(&ns).await;
    releases.push().await;
    releases.good.weight(25).await;
    assert!(!standby.leads().await && proxy.writes(Timestamp::default()).is_empty());
    let killed = Timestamp::now();
    leader.signal("KILL");
    assert!(time_until_it_leads(&standby, "a kill").await <= seconds(15));
    let next = Process::start(&ns, ELECTING).ready().await;
    releases.good.weight(50).await;
    let is_cold = |line: &String| {
        line.starts_with("GET") && (line.contains("limit=200") || line.contains("/services/"))
    };
    assert!(!proxy.requests(killed).iter().any(is_cold));

    standby.signal("TERM");
    // A Lease that is not handed on lasts ten seconds or more.
    assert!(time_until_it_leads(&next, "a shutdown").await <= seconds(8));
    releases.assert_usual_ends().await;
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_a_frozen_leader_does_nothing_when_it_thaws() {
    let ns = Namespace::unmanaged().await;
    let [(leader, proxy), (standby, _)] = leader_and_standby(&ns).await;
    let releases = Releases::prepare(&ns).await;
    releases.push().await;
    releases.good.weight(25).await;
    leader.signal("STOP");
    standby.until_it_leads().await;
    let thawed = Timestamp::now();
    leader.signal("CONT");
    releases.assert_usual_ends().await;
    assert_eq!(proxy.writes(thawed), [""; 0]);
    assert_eq!(releases.check.calls().len(), 3);
    assert!(!leader.leads().await);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_leader_that_is_cut_off_stops_calling_hooks_before_another_leads() {
    let ns = Namespace::unmanaged().await;
    let [(leader, proxy), (standby, _)] = leader_and_standby(&ns).await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let app = App::start(&ns, with_hooks(&[gate.hook("confirm-rollout")])).await;
    app.release(2).await;
    gate.called(3).await;
    proxy.set(Fault::Silence);
    let cut = Timestamp::now();
    standby.until_it_leads().await;
    let lease = ns.list("Lease", "").await.remove(0);
    let passed_on: Timestamp =
        serde_json::from_value(lease["spec"]["acquireTime"].clone()).unwrap();
    let calls = gate.calls().into_iter().map(|call| call.at);
    let last = calls.filter(|at| *at < passed_on).max().unwrap();
    assert!(
        last > cut && passed_on.since(last) >= seconds(2),
        "{last:?} {passed_on:?}"
    );
    assert!(!leader.leads().await);

    proxy.set(Fault::None);
    drop(standby);
    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn upgrading_the_highly_available_chart_in_mid_rollout_changes_nothing() {
    let ns = Namespace::unmanaged().await;
    let values = format!("--set=namespace={},leaderElection.enabled=true", ns.name);
    let controller = Controller::install(&ns, &[&values, "--wait"]);
    assert_eq!(ns.replicas("serin").await, 2);
    ns.kubectl("get poddisruptionbudget serin").unwrap();
    let releases = Releases::prepare(&ns).await;
    let holder = async || ns.list("Lease", "").await[0]["spec"]["holderIdentity"].take();
    let first = holder().await;
    releases.push().await;
    releases.good.weight(25).await;
    controller
        .upgrade(&[&values, "--set=logLevel=debug,crd.apply=false"])
        .await;
    releases.assert_usual_ends().await;
    eventually("a new pod to lead", async || holder().await != first).await;
}

#[tokio::test]
#[ignore = "needs SERIN_PREVIOUS, the path of an earlier release's binary"]
async fn an_earlier_release_hands_on_its_rollouts() {
    let ns = Namespace::unmanaged().await;
    let previous = std::env::var("SERIN_PREVIOUS")
        .expect("SERIN_PREVIOUS is not set; `make test-all` builds the release for it");
    let is_another = std::fs::read(&previous).unwrap() != std::fs::read(SERIN).unwrap();
    assert!(is_another, "SERIN_PREVIOUS is the program under test");
    let old = Process::of(
        std::process::Command::new(previous),
        &format!("--namespace={}", ns.name),
    );
    let resting = App::start_from(&ns, deployment("resting"), json!({})).await;
    let paused = App::start_from(&ns, deployment("paused"), json!({})).await;
    paused.edit(json!({ "suspend": true })).await;
    paused.reason(Reason::Suspended).await;
    let pods = async || {
        let pods = ns
            .list("Pod", "app in (resting-primary, paused-primary)")
            .await;
        Vec::from_iter(pods.iter().map(|pod| pod["metadata"]["uid"].clone()))
    };
    let before = pods().await;
    let releases = Releases::prepare(&ns).await;
    releases.push().await;
    releases.good.weight(25).await;
    drop(old);
    let new = Process::start(&ns, "");
    releases.assert_usual_ends().await;
    assert_eq!(pods().await, before);
    let status = resting.status();
    assert!(is(&status, ConditionType::Ready) && status.attempt == 0);

    // That release gave it no finalizer, and made it the only owner of what serves.
    let traffic = paused.traffic().await;
    let delete = "kubectl delete -n $NAMESPACE canary paused --cascade=foreground";
    ns.shell(&ns.folder(), delete).succeeds().await;
    traffic
        .until("the target to serve", |answer| !answer.is_from_primary())
        .await;
    traffic.assert_none_failed();
    resting.release(2).await;
    resting.ends(Reason::Promoted).await;
    assert!(!new.log().contains("a write failed"));
}

#[tokio::test]
async fn shards_have_a_lease_each_and_hand_a_relabelled_canary_on() {
    let (ns, second) = (
        Namespace::unmanaged().await,
        Namespace::named("second-of-a-shard").await,
    );
    let shard = |label| {
        let places = format!(
            "--namespaces={0},{1} --leader-election-namespace={0}",
            ns.name, second.name
        );
        Process::unconfined(&format!("{ELECTING} {places} --selector=shard={label}"))
    };
    let (a, b) = (shard("a"), shard("b"));
    let label = async |ns: &Namespace, shard| {
        ns.patch(
            "Canary",
            "shop",
            json!({ "metadata": { "labels": { "shard": shard } } }),
        )
        .await
    };
    let mut apps = Vec::new();
    for ns in [&ns, &second] {
        ns.create("Deployment", "shop", deployment("shop")).await;
        apps.push(App::canary(ns, "shop", json!({ "analysis": { "interval": "3s" } })).await);
        label(ns, "a").await;
    }
    for app in &apps {
        app.initialized().await;
    }
    let count = async |shard: &Process| {
        shard
            .get("metrics")
            .await
            .body
            .matches("\nserin_canary_phase{")
            .count()
    };
    assert_eq!((count(&a).await, count(&b).await), (2, 0));
    assert!(a.leads().await && b.leads().await);
    assert_eq!(ns.list("Lease", "").await.len(), 2);

    apps[1].release(2).await;
    apps[1].weight(50).await;
    label(&second, "b").await;
    apps[1].ends(Reason::Promoted).await;
    assert_eq!((count(&a).await, count(&b).await), (1, 1));
}
