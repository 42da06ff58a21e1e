//! Flagger has stopped, and Serin starts.

use futures::future::join_all;
use serin::api::CanaryStatus;

use crate::commands::manual_gate;
use crate::support::*;

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

async fn taken_over(app: &App<'_>) -> CanaryStatus {
    app.until("the takeover", |status| status.state.is_some())
        .await
}

/// Waits until Serin has seen all of the objects as they are now, and has nothing left to do.
async fn settled(ns: &Namespace, app: &App<'_>) -> CanaryStatus {
    taken_over(app).await;
    let annotations =
        json!({ "metadata": { "annotations": { "serin.flagger.app/refresh": "a" } } });
    ns.patch("Canary", &app.name, annotations).await;
    app.until("the refresh", |status| status.refresh.is_some())
        .await
}

fn is_flaggers(object: &Value) -> bool {
    let mut entries = object["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter();
    entries.any(|entry| entry["manager"] == "flagger")
}

#[tokio::test]
async fn at_rest_nothing_restarts_and_midway_the_rollout_goes_on() {
    let ns = Namespace::unmanaged().await;
    let gate = Endpoint::new(Reply::Approve).await;
    let note = json!({ "annotations": { "note": "a" } });
    let noted = json!({ "service": { "apex": note }, "revertOnDeletion": true });
    let gated = with_hooks(&[gate.hook_with("confirm-promotion", json!({ "timeout": "5m" }))]);
    let (resting, moving) = tokio::join!(
        Legacy::serving(&ns, "resting", noted).initialized(),
        Legacy::serving(&ns, "moving", gated).midway(),
    );
    let mut apex = resting.objects("initialized").remove(3);
    json_patch::merge(&mut apex["metadata"], &note);
    resting.write_as_flagger(apex).await;
    let (at_rest, in_flight) = (resting.app().await, moving.app().await);
    let traffic = [at_rest.traffic().await, in_flight.traffic().await];
    let pods = [resting.primary_pods().await, moving.primary_pods().await];

    let preview = ns.serin("check --cluster").succeeds().await;
    for expected in [
        "Nothing restarts, and no rollout starts",
        "goes on from 20% of the traffic",
        "webhooks[0].timeout: 5m will bound the whole wait",
    ] {
        assert_mentions(&preview, expected);
    }

    let _controller = Controller::confined(&ns, &[]);
    let status = settled(&ns, &at_rest).await;
    assert_eq!(
        (status.phase, status.attempt),
        (Some(Phase::Initialized), 0)
    );
    assert_eq!(status.last_applied_spec.unwrap(), "9d9db6988");
    assert_eq!(status.last_promoted_spec.unwrap(), "9d9db6988");
    assert_mentions(
        &ns.serin("wait resting").succeeds().await,
        "The primary runs",
    );

    let status = taken_over(&in_flight).await;
    assert_eq!(
        (status.phase, status.canary_weight),
        (Some(Phase::Progressing), 20)
    );
    assert!(status.ends_by.is_some());
    let next = in_flight.weight(40).await.last_transition_time.unwrap();
    assert!(next.since(status.rollout.unwrap().start) >= seconds(3));
    assert_eq!(
        [resting.primary_pods().await, moving.primary_pods().await],
        pods
    );
    in_flight.ends(Reason::Promoted).await;
    assert_eq!(in_flight.weights(), [20, 40, 60, 0]);
    assert_eq!(in_flight.status().last_promoted_spec.unwrap(), "75c5659545");
    traffic[1].until_primary_serves(2).await;

    at_rest.edit(json!({ "service": { "apex": null } })).await;
    let apex = async || ns.get("Service", "resting").await;
    eventually("Flagger's annotation to go", async || {
        apex().await.pointer("/metadata/annotations/note").is_none()
    })
    .await;
    assert!(!is_flaggers(&apex().await));
    let owners = apex().await["metadata"]["ownerReferences"].take();
    assert_eq!(
        [&owners[0]["kind"], &owners[1]["kind"]],
        ["Canary", "Deployment"]
    );
    assert_eq!(resting.primary_pods().await, pods[0]);

    ns.serin("undo moving").succeeds().await;
    in_flight.ends(Reason::Undone).await;
    traffic[1].until_primary_serves(1).await;
    traffic.iter().for_each(Traffic::assert_none_failed);
}

#[tokio::test]
#[ignore = "slow"]
async fn only_a_revision_that_flagger_has_not_seen_is_rolled_out() {
    let ns = Namespace::unmanaged().await;
    let skipping = || json!({ "skipAnalysis": true, "analysis": { "interval": "1s" } });
    let names = ["unseen", "edited", "failed", "mended", "new"];
    let [unseen, edited, failed, mended, new] =
        names.map(|name| Legacy::serving(&ns, name, skipping()));
    let [unseen, edited, failed, mended] =
        &join_all([unseen, edited, failed, mended].map(Legacy::initialized)).await[..]
    else {
        unreachable!()
    };
    edited.write_primary(None).await;
    edited.until_rolled_out("-primary").await;
    for (legacy, phase, time) in [
        (unseen, "Succeeded", Some(LONG_AGO)),
        (failed, "Failed", None),
        (mended, "Failed", Some(LONG_AGO)),
    ] {
        legacy.apply_as_user("release").await;
        let changes = json!({ "phase": phase, "canaryWeight": 0, "lastTransitionTime": time.map_or(Timestamp::now().to_string(), String::from) });
        legacy
            .set_status(merged(legacy.status_in("midway"), changes))
            .await;
    }
    new.apply_as_user("input").await;
    new.write_as_flagger(new.objects("initialized").remove(2))
        .await;
    new.set_status(json!({ "phase": "Initializing" })).await;
    new.until_rolled_out("-primary").await;
    let pods = async || join_all([edited, failed, &new].map(Legacy::primary_pods)).await;
    let before = pods().await;
    let apps = join_all([unseen, mended, edited, failed, &new].map(Legacy::app)).await;

    let _controller = Process::start(&ns, "");
    for app in &apps[..2] {
        app.ends(Reason::Promoted).await;
        app.traffic().await.until_primary_serves(2).await;
    }
    apps[4].initialized().await;
    apps[4].traffic().await.until_primary_serves(1).await;
    for (app, reason) in apps[2..].iter().zip([
        Reason::Initialized,
        Reason::FailedInFlagger,
        Reason::Initialized,
    ]) {
        let status = settled(&ns, app).await;
        assert_eq!(
            (status.reason, status.attempt),
            (Some(reason), 0),
            "{}",
            app.name
        );
    }
    assert_eq!(pods().await, before);
    ns.serin("wait failed").exits(3).await;
    apps[3].release(1).await;
    apps[3].reason(Reason::Reverted).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_gate_gains_a_deadline_and_a_promotion_is_finished() {
    let ns = Namespace::unmanaged().await;
    let closed = Endpoint::new(Reply::Refuse).await;
    let gate = |kind| with_hooks(&[closed.hook_with(kind, json!({ "timeout": "6s" }))]);
    let lay = async |name, changes, phase: &str, weight: u8| {
        let legacy = Legacy::serving(&ns, name, changes).midway().await;
        if phase == "Failed" {
            legacy
                .write_primary(Some(json!({ "name": "CRASH_IN", "value": "primary" })))
                .await;
        } else if ["Promoting", "Finalising"].contains(&phase) {
            legacy.write_primary(None).await;
            legacy.until_rolled_out("-primary").await;
        }
        legacy.set_weight(weight).await;
        let shown = if phase == "WaitingPromotion" {
            0
        } else {
            weight
        };
        let changes = json!({ "phase": phase, "canaryWeight": shown });
        legacy
            .set_status(merged(legacy.status_in("midway"), changes))
            .await;
        let app = legacy.app().await;
        (
            app.traffic().await,
            app,
            legacy.primary_pods().await,
            legacy,
        )
    };
    let all = join_all([
        lay("waiting", gate("confirm-rollout"), "Waiting", 0),
        lay("gated", gate("confirm-promotion"), "WaitingPromotion", 60),
        lay("promoting", json!({}), "Promoting", 60),
        lay("finalising", json!({}), "Finalising", 0),
        lay("stuck", json!({ "skipAnalysis": true }), "Failed", 100),
    ])
    .await;

    let _controller = Process::start(&ns, "");
    for ((_, app, ..), weight) in all[..2].iter().zip([0, 60]) {
        assert_eq!(taken_over(app).await.canary_weight, weight);
        app.expires(Reason::GateTimedOut).await;
    }
    for (_, app, ..) in &all[2..4] {
        app.ends(Reason::Promoted).await;
    }
    for (_, app, pods, legacy) in &all[..4] {
        assert_eq!(app.at_rest().await.canary_weight, 0);
        assert_eq!(legacy.primary_pods().await, *pods, "{}", app.name);
    }
    let (traffic, stuck, ..) = &all[4];
    assert_eq!(
        settled(&ns, stuck).await.reason,
        Some(Reason::FailedInFlagger)
    );
    assert_eq!(
        (stuck.route_weights().await, ns.replicas("stuck").await),
        (vec![0, 100], json!(1))
    );
    stuck.release(3).await;
    stuck.ends(Reason::Promoted).await;
    traffic.until_primary_serves(3).await;
    all.iter()
        .for_each(|(traffic, ..)| traffic.assert_none_failed());
}

#[tokio::test]
#[ignore = "slow"]
async fn stands_back_while_flagger_writes_and_goes_on_once_it_is_silent() {
    let ns = Namespace::unmanaged().await;
    let legacy = Legacy::serving(&ns, "shop", json!({ "analysis": { "interval": "5s" } }))
        .midway()
        .await;
    let app = legacy.app().await;
    let controller = Process::start(&ns, "");
    taken_over(&app).await;
    sleep_until(Timestamp::now() + seconds(1)).await;
    let progress = merged(legacy.status_in("midway"), json!({ "canaryWeight": 40 }));
    legacy.set_status(progress.clone()).await;
    assert_mentions(
        &app.reason(Reason::NotManaged).await.message.unwrap(),
        "Stop Flagger",
    );
    app.event(Reason::NotManaged).await;

    drop(controller);
    legacy.set_weight(40).await;
    legacy.set_status(progress).await;
    let last_write = Timestamp::now();
    let _controller = Process::start(&ns, "");
    let status = taken_over(&app).await;
    assert!(status.rollout.unwrap().start.since(last_write) >= seconds(28));
    assert_eq!(status.canary_weight, 40);
    app.ends(Reason::Promoted).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_it_stands_back_from_a_flagger_that_only_removes_its_marks_and_keeps_the_weight() {
    let ns = Namespace::unmanaged().await;
    // Its first step must outlast the takeover, which can take longer than this on a busy lab.
    let paced = json!({ "analysis": { "interval": "20s" } });
    let (resting, moving) = tokio::join!(
        Legacy::serving(&ns, "resting", json!({})).initialized(),
        Legacy::serving(&ns, "moving", paced).midway(),
    );
    let (at_rest, in_flight) = (resting.app().await, moving.app().await);
    let _controller = Process::start(&ns, "");
    let beside_flagger = async |legacy: &Legacy<'_>, app: &App<'_>| {
        let primary = format!("{}-primary", app.name);
        eventually("Serin's mark", async || {
            let service = ns.get("Service", &primary).await;
            service["metadata"]["annotations"]["serin.flagger.app/applied"].is_string()
        })
        .await;
        settled(&ns, app).await;
        let replaced = legacy.remove_marks().await;
        let status = app.reason(Reason::NotManaged).await;
        assert_mentions(&status.message.unwrap(), "Stop Flagger");
        legacy.remove_marks().await;
        sleep_until(Timestamp::now() + seconds(3)).await;
        assert_eq!(legacy.remove_marks().await, [""; 0]);
        replaced
    };
    let (_, replaced) = tokio::join!(
        beside_flagger(&resting, &at_rest),
        beside_flagger(&moving, &in_flight)
    );
    assert!(!replaced.contains(&"HTTPRoute"), "{replaced:?}");
    assert_eq!(in_flight.route_weights().await, [80, 20]);
    at_rest.reason(Reason::Initialized).await;
    in_flight.ends(Reason::Promoted).await;
    assert_eq!(in_flight.weights(), [20, 40, 60, 0]);
}

#[tokio::test]
#[ignore = "slow"]
async fn stands_back_from_a_flagger_that_rewrites_only_the_route() {
    let ns = Namespace::unmanaged().await;
    let legacy = Legacy::serving(&ns, "shop", json!({})).initialized().await;
    let (app, _controller) = (legacy.app().await, Process::start(&ns, ""));
    let route = async || ns.get("HTTPRoute", "shop").await;
    eventually("the route to be Serin's", async || {
        route().await["metadata"]["annotations"]["serin.flagger.app/applied"].is_string()
    })
    .await;
    sleep_until(Timestamp::now() + seconds(1)).await;
    legacy.set_weight(30).await;
    assert_mentions(
        &app.reason(Reason::NotManaged).await.message.unwrap(),
        "written to HTTPRoute shop",
    );
    assert_eq!(app.route_weights().await, [70, 30]);
    app.reason(Reason::Initialized).await;
    eventually("the weights", async || {
        app.route_weights().await == [100, 0]
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_canary_that_cannot_be_taken_over_is_released_at_its_deadline_and_its_primary_stays() {
    let ns = Namespace::unmanaged().await;
    let unsupported =
        json!({ "provider": "appmesh", "revertOnDeletion": true, "progressDeadlineSeconds": 5 });
    let legacy = Legacy::serving(&ns, "shop", unsupported)
        .initialized()
        .await;
    let finalizer = json!({ "metadata": { "finalizers": ["finalizer.flagger.app"] } });
    ns.patch("Canary", "shop", finalizer).await;
    let (app, _controller) = (legacy.app().await, Controller::confined(&ns, &[]));
    app.reason(Reason::InvalidSpec).await;
    let (traffic, pods) = (app.traffic().await, legacy.primary_pods().await);

    ns.delete("Canary", "shop").await;
    says(&app, "It is being deleted, and is released at").await;
    ns.until_gone("Canary", "shop").await;
    app.event(Reason::CleanupIncomplete).await;
    assert!(app.primary().await["metadata"]["ownerReferences"].is_null());
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();
    assert_eq!(legacy.primary_pods().await, pods);
}

#[tokio::test]
#[ignore = "slow"]
async fn check_names_what_the_switch_and_the_way_back_would_upset() {
    let ns = Namespace::unmanaged().await;
    let gated = merged(
        manual_gate(),
        json!({ "analysis": { "metrics": [success_rate()] } }),
    );
    let legacy = Legacy::serving(&ns, "shop", gated).initialized().await;
    let helm = json!({ "metadata": { "annotations": { "meta.helm.sh/release-name": "shop" } } });
    ns.patch("Canary", "shop", helm).await;
    let before = ns.serin("check --cluster").succeeds().await;
    assert_mentions(&before, "write it as prometheus.NAMESPACE");
    assert_mentions(&before, "--wait=legacy");

    let (app, _controller) = (legacy.app().await, Process::start(&ns, ""));
    settled(&ns, &app).await;
    assert!(
        !ns.serin("check --cluster")
            .succeeds()
            .await
            .contains("go back")
    );
    app.release(2).await;
    app.phase(Phase::Progressing).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    assert_mentions(
        &ns.serin("check --cluster").succeeds().await,
        "before you go back to Flagger",
    );
}

async fn assert_recordings_are_taken_over_unchanged(cases: &[&str], file: &str) {
    let mut namespaces = Vec::new();
    for case in cases {
        eventually("its namespace to go", async || {
            kubectl(&format!("get namespace {case}")).is_err()
        })
        .await;
        namespaces.push(Namespace::named(case).await);
    }
    let laid = namespaces
        .iter()
        .map(async |ns| match (Legacy::recorded(ns, &ns.name), file) {
            (legacy, "midway") => legacy.midway().await,
            (legacy, _) => legacy.initialized().await,
        });
    let legacies = join_all(laid).await;
    let specs = async |legacy: &Legacy| {
        let mut specs = Vec::new();
        for object in legacy.objects("initialized").iter().skip(1) {
            let mut live = legacy.live(object).await;
            let is_held = file == "midway"
                && ["HorizontalPodAutoscaler", "ScaledObject"]
                    .iter()
                    .any(|kind| live["kind"] == *kind);
            let mut spec = live["spec"].take();
            // Flagger loses the first, and orders the second by chance.
            spec.as_object_mut()
                .map(|spec| spec.remove("ingressClassName"));
            if let Some(Value::Array(ports)) = spec.get_mut("ports") {
                ports.sort_by_key(|port| port["port"].as_u64());
            }
            specs.extend((!is_held).then(|| (live["kind"].take(), live["data"].take(), spec)));
        }
        specs
    };
    let before = join_all(legacies.iter().map(specs)).await;
    let _controller = Process::unconfined("--selector=made-by=recording");
    for ((legacy, ns), before) in legacies.iter().zip(&namespaces).zip(before) {
        let (app, recorded) = (legacy.app().await, legacy.status_in(file));
        let status = json!(settled(ns, &app).await);
        for (field, value) in recorded.as_object().unwrap() {
            assert!(
                field == "conditions" || status[field] == *value,
                "{}: {field} in {status:#}",
                ns.name
            );
        }
        let mut services = legacy.objects("initialized");
        services
            .retain(|it| it["kind"] == "Service" && it["metadata"]["ownerReferences"].is_array());
        for service in services {
            eventually("its fields to be Serin's", async || {
                !is_flaggers(&legacy.live(&service).await)
            })
            .await;
        }
        for (after, before) in specs(legacy).await.iter().zip(&before) {
            assert_eq!(after, before, "{}", ns.name);
        }
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn config_copies_and_cookies_stay_as_flagger_made_them() {
    assert_recordings_are_taken_over_unchanged(
        &["kubernetes-blue-green", "istio-affinity"],
        "midway",
    )
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_every_recording_is_taken_over_unchanged() {
    let folders = std::fs::read_dir(RECORDINGS)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let mut cases: Vec<_> = folders.map(|name| name.into_string().unwrap()).collect();
    cases.retain(|case| !case.contains('.'));
    cases.sort();
    for file in ["initialized", "midway"] {
        for some in Vec::from_iter(cases.iter().map(String::as_str)).chunks(9) {
            assert_recordings_are_taken_over_unchanged(some, file).await;
        }
    }
    // It is cluster-scoped, so it outlives its namespace and would keep the name from other tests.
    kubectl("delete trafficroutes.kuma.io shop").unwrap();
}
