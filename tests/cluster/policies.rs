//! Caps, freezes and groups: across two shards that are killed, and under the chart's roles.

use futures::future::join_all;
use serin::api::{CanaryStatus, HoldCause};

use crate::support::*;

fn shard(ns: &Namespace, index: usize) -> Process {
    Process::start(ns, &format!("--selector=shard={index}"))
}

/// They alternate between the two shards.
async fn apps<'a>(ns: &'a Namespace, names: &[&str], changes: Value) -> Vec<App<'a>> {
    let start = async |(index, name): (usize, &&str)| {
        ns.create("Deployment", name, deployment(name)).await;
        let app = App::canary(ns, name, changes.clone()).await;
        ns.patch(
            "Canary",
            name,
            json!({ "metadata": { "labels": { "shard": (index % 2).to_string() } } }),
        )
        .await;
        app.initialized().await;
        app
    };
    join_all(names.iter().enumerate().map(start)).await
}

async fn set_policy(ns: &Namespace, spec: Value) {
    ns.create("RolloutPolicy", "rules", json!({ "spec": spec }))
        .await;
    ns.until(
        "RolloutPolicy",
        "rules",
        "/status/observedGeneration",
        json!(1),
    )
    .await;
}

async fn held(app: &App<'_>, cause: HoldCause) -> CanaryStatus {
    let is_held = |status: &CanaryStatus| {
        status
            .rollout
            .as_ref()
            .and_then(|it| it.hold.as_ref())
            .is_some_and(|hold| hold.cause == cause)
    };
    app.until("a hold", is_held).await
}

async fn no_lease_is_left(ns: &Namespace) {
    eventually("the Leases to go", async || {
        ns.list("Lease", "serin.flagger.app/ticket")
            .await
            .is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_cap_holds_across_two_shards_that_are_killed() {
    let ns = Namespace::unmanaged().await;
    let mut shards = [0, 1].map(|index| shard(&ns, index));
    let apps = apps(&ns, &["a", "b", "c"], json!({})).await;
    set_policy(&ns, json!({ "maxConcurrent": 1 })).await;
    ns.serin("freeze").succeeds().await;
    for app in &apps {
        app.release(2).await;
        held(app, HoldCause::Freeze).await;
    }
    ns.serin("thaw").succeeds().await;
    let (mut dice, mut kills) = (Dice(7), 0);
    eventually("all three to be promoted", async || {
        let targets = ns.list("Deployment", "").await;
        let has_pods = |it: &&Value| {
            it["spec"]["replicas"] != 0 || it["status"]["replicas"].as_u64() > Some(0)
        };
        let is_target = |it: &&Value| {
            !it["metadata"]["name"]
                .as_str()
                .unwrap()
                .ends_with("-primary")
        };
        assert!(
            targets.iter().filter(is_target).filter(has_pods).count() <= 1,
            "{targets:?}"
        );
        if kills < 6 && dice.below(10) == 0 {
            shards[kills % 2].signal("KILL");
            shards[kills % 2] = shard(&ns, kills % 2);
            kills += 1;
        }
        apps.iter().all(|app| !app.status().history.is_empty())
    })
    .await;
    assert!(kills >= 2, "{kills}");
    for app in &apps {
        app.ends(Reason::Promoted).await;
        app.rests_on(2).await;
    }
    no_lease_is_left(&ns).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_group_across_two_shards_is_rolled_back_and_promoted_as_one() {
    let ns = Namespace::unmanaged().await;
    let [_first, second] = [0, 1].map(|index| shard(&ns, index));
    let apps = apps(&ns, &["web", "api"], json!({})).await;
    let (web, api) = (&apps[0], &apps[1]);
    api.edit(with_hooks(&[
        json!({ "name": "approval", "type": "confirm-promotion" }),
    ]))
    .await;
    set_policy(
        &ns,
        json!({ "together": { "gatherFor": "10s" }, "maxConcurrent": 1 }),
    )
    .await;
    let traffic = web.traffic().await;
    let release = async |version| {
        tokio::join!(web.release(version), api.release(version));
        api.at_gate("confirm-promotion").await;
        web.until("the wait for api", |status| {
            status
                .message
                .as_ref()
                .is_some_and(|text| text.contains("api has not passed all"))
        })
        .await;
    };
    release(2).await;
    drop(second);
    let second = shard(&ns, 1);
    ns.serin("abort api").succeeds().await;
    api.ends(Reason::Aborted).await;
    assert_mentions(
        &web.ends(Reason::GroupFailed).await.message,
        "/api ships with this Canary",
    );
    tokio::join!(web.rests_on(1), api.rests_on(1));

    release(3).await;
    ns.serin("approve api").succeeds().await;
    drop(second);
    let _second = shard(&ns, 1);
    assert_mentions(&ns.serin("wait web api").succeeds().await, "Promoted");
    tokio::join!(web.rests_on(3), api.rests_on(3));
    traffic.assert_none_failed();
    no_lease_is_left(&ns).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_held_release_makes_no_request_and_a_deleted_canary_leaks_no_place() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let apps = apps(
        &ns,
        &["a", "b"],
        with_hooks(&[json!({ "name": "approval", "type": "confirm-promotion" })]),
    )
    .await;
    set_policy(&ns, json!({ "maxConcurrent": 1 })).await;
    apps[0].release(2).await;
    apps[0].at_gate("confirm-promotion").await;
    ns.serin("pause a").succeeds().await;
    apps[1].release(2).await;
    held(&apps[1], HoldCause::Cap).await;
    assert_mentions(
        &ns.serin("status b").succeeds().await,
        "allows 1 at once, and this rollout is number 1 in line",
    );
    assert_mentions(
        &ns.serin("start b --reason=hurry").exits(3).await,
        "does not have allowOverride",
    );
    apps[1].event(Reason::CommandRefused).await;
    // Each rollout's record takes its last command in with one late write.
    for (record, command) in [("a-record-1", "pause"), ("b-record-1", "hurry")] {
        let stored = async || ns.get("ControllerRevision", record).await.to_string();
        eventually(record, async || stored().await.contains(command)).await;
    }
    tokio::time::sleep(seconds(3)).await;
    let requests = || {
        Vec::from_iter(
            controller
                .requests()
                .into_iter()
                .filter(|it| !it.starts_with("watch ")),
        )
    };
    let before = requests().len();
    tokio::time::sleep(seconds(10)).await;
    assert_eq!(requests()[before..], [""; 0]);
    ns.delete("Canary", "a").await;
    apps[1].at_gate("confirm-promotion").await;
}

#[tokio::test]
async fn alone_a_cluster_policy_names_its_mistake_and_start_skips_it_on_the_record() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let (name, file) = (&ns.name, ns.folder().join("policy.json"));
    let apply = |zone| {
        let spec = json!({
            "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": name } },
            "windows": [{ "from": "00:00", "to": "24:00", "timeZone": zone }],
            "freezes": [{ "reason": "sales week" }],
            "maxConcurrent": 1,
            "allowOverride": true,
        });
        let policy = json!({ "apiVersion": "serin.flagger.app/v1alpha1", "kind": "ClusterRolloutPolicy", "metadata": { "name": name }, "spec": spec });
        std::fs::write(&file, policy.to_string()).unwrap();
        kubectl(&format!("apply -f {}", file.display())).unwrap();
    };
    let problems = || {
        kubectl(&format!(
            "get clusterrolloutpolicy {name} -o jsonpath={{.status.problems}}"
        ))
        .unwrap()
    };
    apply("Europe/Berln");
    eventually("the mistake in status", async || {
        problems().contains("is no time zone")
    })
    .await;
    app.release(2).await;
    assert_mentions(
        &held(&app, HoldCause::Unusable).await.message.unwrap(),
        "spec.windows[0].timeZone",
    );
    assert_mentions(
        &ns.serin("check --cluster").exits(1).await,
        "is no time zone",
    );
    apply("Europe/Berlin");
    assert_mentions(
        &held(&app, HoldCause::Freeze).await.message.unwrap(),
        "sales week",
    );
    eventually("a clean status", async || problems().is_empty()).await;
    assert_mentions(
        &ns.serin("thaw").succeeds().await,
        &format!("ClusterRolloutPolicy {name} still freezes"),
    );
    ns.serin("start shop --reason=hotfix").succeeds().await;
    app.ends(Reason::Promoted).await;
    assert_mentions(
        &ns.serin("history shop").succeeds().await,
        "for this reason: hotfix",
    );
    no_lease_is_left(&ns).await;
    kubectl(&format!("delete clusterrolloutpolicy {name}")).unwrap();
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_a_confined_controller_obeys_only_the_policies_that_its_roles_let_it_read() {
    // It reads the policies of every namespace, and would confirm the freezes.
    let _alone = WithoutSharedController::begin();
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &["--set=policies.enabled=false"]);
    let app = App::start(&ns, json!({})).await;
    assert_mentions(
        &ns.serin("freeze --timeout=3s").exits(5).await,
        "no controller has confirmed it",
    );
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    ns.serin("thaw").succeeds().await;

    let scope = format!("--set=namespace={}", ns.name);
    controller
        .upgrade(&[&scope, "--set=policies.clusterWide=true", "--wait"])
        .await;
    // The freeze ends by itself, so a failure here does not hold the other tests for long.
    ns.serin("freeze -A --for=2m").succeeds().await;
    app.release(3).await;
    assert_mentions(
        &held(&app, HoldCause::Freeze).await.message.unwrap(),
        "ClusterRolloutPolicy serin-freeze",
    );
    ns.serin("thaw -A").succeeds().await;
    app.ends(Reason::Promoted).await;
    app.rests_on(3).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn each_shard_names_its_own_canaries_in_a_policy_that_does_not_fit_them() {
    let ns = Namespace::unmanaged().await;
    let _shards = [0, 1].map(|index| shard(&ns, index));
    apps(
        &ns,
        &["a", "b"],
        json!({ "analysis": { "interval": "2m" } }),
    )
    .await;
    let names = async |expected: &[&str]| {
        eventually(&format!("the problems {expected:?}"), async || {
            let policy = ns.get("RolloutPolicy", "rules").await;
            let problems = policy["status"]["problems"].as_array();
            let problems = problems.cloned().unwrap_or_default();
            let is_named = |words: &&str| problems.iter().any(|it| it.to_string().contains(words));
            problems.len() == expected.len() && expected.iter().all(is_named)
        })
        .await;
    };
    let (a_is_slow, b_is_slow) = ("/a takes about", "/b takes about");
    let windows = json!([{ "from": "09:00", "to": "09:01", "timeZone": "UTC" }]);
    set_policy(&ns, json!({ "windows": windows, "together": {} })).await;
    names(&[a_is_slow, b_is_slow]).await;

    let spec = json!({ "selector": { "matchLabels": { "shard": "1" } }, "together": {} });
    ns.create("RolloutPolicy", "other", json!({ "spec": spec }))
        .await;
    names(&[a_is_slow, b_is_slow, "/b is in two groups"]).await;

    ns.delete("RolloutPolicy", "other").await;
    ns.delete("Canary", "a").await;
    names(&[b_is_slow]).await;
}
