//! Real pods that crash, run out of memory, cannot be pulled or are never made.

use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};

use crate::support::*;

fn variables(pairs: &[(&str, &str)]) -> Value {
    let entry = |(name, value): &_| json!({ "name": name, "value": value });
    json!({ "env": pairs.iter().map(entry).collect::<Value>() })
}

/// When a watch on the target's pods first shows a container that has ended.
async fn first_exit(ns: &Namespace) -> Timestamp {
    let config = watcher::Config::default().labels("app=shop");
    let mut pods = watcher(ns.api("Pod"), config).applied_objects().boxed();
    loop {
        let pod = pods.next().await.unwrap().unwrap();
        let end = &pod.data["status"]["containerStatuses"][0]["state"]["terminated"];
        if end["exitCode"] == 1 {
            return Timestamp::now();
        }
    }
}

#[tokio::test]
async fn a_crash_is_told_from_its_first_exit_and_is_the_cause_at_the_deadline() {
    let ns = Namespace::managed().await;
    let mut target = deployment("shop");
    target["spec"]["replicas"] = json!(3);
    let app = App::start_from(&ns, target, json!({})).await;
    app.edit(short_deadline()).await;
    let words = format!("no \u{1b}[31mdatabase\r\n{}", "x".repeat(3000));
    let release = [("CRASH_IN", "shop"), ("LAST_WORDS", &words)];
    let (exited, ()) = tokio::join!(first_exit(&ns), app.release_with(2, &release));

    let problem = app.problem(ProblemReason::CrashLoop).await;
    measured(&format!(
        "seen in status {:?} after the pod showed it",
        Timestamp::now().since(exited)
    ));
    assert_eq!(
        (problem.container.as_deref(), problem.exit_code),
        (Some("app"), Some(1))
    );
    assert_mentions(&problem.message, "database");
    assert!(problem.message.len() < 500 && !problem.message.contains(char::is_control));
    app.until(
        "one problem of three pods",
        |s| matches!(&s.canary.as_ref().unwrap().problems[..], [all] if all.pods == 3),
    )
    .await;

    assert_mentions(
        &app.expires(Reason::CanaryNotReady).await.message,
        "database",
    );
    // A busy kubelet may also see the probe fail before it sees the exit, which is another problem.
    let events = app.events(Reason::PodProblem).await;
    let is_crash = |event: &&Value| event["message"].as_str().unwrap().starts_with("CrashLoop");
    assert_eq!(events.iter().filter(is_crash).count(), 1);
}

#[tokio::test]
async fn what_keeps_a_container_from_running_is_named() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let limit = json!({ "resources": { "limits": { "memory": "32Mi" } } });
    let key = json!({ "configMapKeyRef": { "name": "settings", "key": "url" } });
    let probe = json!({ "readinessProbe": { "httpGet": { "port": 81 } } });
    ns.create("ConfigMap", "settings", json!({})).await;
    for (changes, reason, said) in [
        (
            merged(limit, variables(&[("MEGABYTES", "200")])),
            ProblemReason::OOMKilled,
            "32Mi",
        ),
        (
            json!({ "image": "lab.invalid/absent:1" }),
            ProblemReason::ImagePullFailed,
            "absent",
        ),
        (
            json!({ "env": [{ "name": "URL", "valueFrom": key }] }),
            ProblemReason::ConfigMissing,
            "key url",
        ),
        (
            json!({ "command": ["/absent"] }),
            ProblemReason::CannotStart,
            "/absent",
        ),
        (
            json!({ "envFrom": [{ "secretRef": { "name": "token" } }] }),
            ProblemReason::ConfigMissing,
            "token",
        ),
        (probe, ProblemReason::ProbeFailing, "connection refused"),
    ] {
        app.release_pod(json!({}), changes).await;
        assert_mentions(&app.problem(reason).await.message, said);
    }
    app.release_pod(json!({}), variables(&[("VERSION", "2")]))
        .await;
    app.phase(Phase::Succeeded).await;
}

#[tokio::test]
async fn what_keeps_a_pod_from_starting_or_existing_is_named() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } });
    ns.create("PersistentVolumeClaim", "data", json!({ "spec": claim }))
        .await;
    let quota = json!({ "spec": { "hard": { "requests.lab.invalid/licence": 0 } } });
    ns.create("ResourceQuota", "licences", quota).await;

    let init =
        json!({ "name": "migrate", "image": "lab.invalid/busybox:1", "command": ["/bin/false"] });
    let volume = |source| json!({ "volumes": [merged(json!({ "name": "data" }), source)] });
    let mount = json!({ "volumeMounts": [{ "name": "data", "mountPath": "/data" }] });
    let licence = json!({ "resources": { "limits": { "lab.invalid/licence": 1 } } });
    for (pod, container, reason, said) in [
        (
            json!({ "initContainers": [init] }),
            json!({}),
            ProblemReason::InitContainerFailed,
            "migrate",
        ),
        (
            volume(json!({ "persistentVolumeClaim": { "claimName": "data" } })),
            json!({}),
            ProblemReason::VolumeUnbound,
            "unbound",
        ),
        (
            volume(json!({ "configMap": { "name": "colors" } })),
            mount,
            ProblemReason::ConfigMissing,
            "colors",
        ),
        (json!({}), licence, ProblemReason::QuotaExceeded, "licences"),
        (
            json!({ "serviceAccountName": "nobody" }),
            json!({}),
            ProblemReason::AdmissionDenied,
            "nobody",
        ),
    ] {
        app.release_pod(pod, container).await;
        assert_mentions(&app.problem(reason).await.message, said);
    }
}

#[tokio::test]
async fn fail_fast_does_not_wait_for_an_invalid_image_or_past_the_third_crash() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({ "failFast": true })).await;
    app.release_pod(json!({}), json!({ "image": "lab.invalid/App:2" }))
        .await;
    assert_mentions(
        &app.ends(Reason::CanaryNotReady).await.message,
        "InvalidImageName",
    );
    app.release_with(2, &[("CRASH_IN", "shop")]).await;
    assert_mentions(&app.ends(Reason::CanaryNotReady).await.message, "CrashLoop");
    app.rests_on(1).await;
}

#[tokio::test]
async fn counts_follow_the_workload_at_rest_and_other_pods_distort_nothing() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let primary_has = async |count: u32| {
        let counts = (count, count, count, count);
        let is_counted = |side: &serin::api::SideStatus| {
            (side.desired, side.updated, side.ready, side.available) == counts
        };
        app.until("the counts", |s| s.primary.as_ref().is_some_and(is_counted))
            .await
    };
    let scale = async |replicas: u32| {
        let changes = json!({ "spec": { "replicas": replicas } });
        ns.patch("Deployment", "shop-primary", changes).await;
    };
    let crashing = async |name: &str, labels: Value| {
        let container =
            json!({ "name": "app", "image": "lab.invalid/busybox:1", "command": ["/bin/false"] });
        let pod =
            json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
        ns.create("Pod", name, pod).await;
        let code = "/status/containerStatuses/0/lastState/terminated/exitCode";
        ns.until("Pod", name, code, json!(1)).await;
    };
    tokio::join!(
        crashing("stray", json!({ "app": "shop-primary" })),
        crashing("stray-canary", json!({ "app": "shop" })),
        crashing("foundling", json!({})),
    );
    scale(2).await;
    primary_has(2).await;

    // The ReplicaSet adopts a pod with its labels, and then deletes it as one too many.
    let labels =
        ns.list("ReplicaSet", "app=shop-primary").await[0]["spec"]["selector"]["matchLabels"]
            .take();
    ns.patch(
        "Pod",
        "foundling",
        json!({ "metadata": { "labels": labels } }),
    )
    .await;
    ns.until_gone("Pod", "foundling").await;
    scale(1).await;
    primary_has(1).await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    let mut sides = app
        .statuses()
        .into_iter()
        .flat_map(|s| s.primary.into_iter().chain(s.canary));
    assert!(sides.all(|side| {
        side.ready <= 2
            && !side
                .problems
                .iter()
                .any(|p| p.reason == ProblemReason::CrashLoop)
    }));
}
