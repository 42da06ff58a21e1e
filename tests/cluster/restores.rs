//! A namespace that comes back from a backup, as Velero brings it: without status, UIDs or owners.

use crate::commands::manual_gate;
use crate::support::*;

const VELEROS_ORDER: [&str; 6] = [
    "ConfigMap",
    "Service",
    "Canary",
    "ControllerRevision",
    "Deployment",
    "HTTPRoute",
];

/// Version 1 with red is promoted, and version 2 with blue is at the gate.
async fn at_gate(ns: &Namespace) -> App<'_> {
    ns.create(
        "ConfigMap",
        "settings",
        json!({ "data": { "CONFIG": "red" } }),
    )
    .await;
    let app = App::start_from(ns, configured("shop", "configMapRef"), manual_gate()).await;
    ns.patch(
        "ConfigMap",
        "settings",
        json!({ "data": { "CONFIG": "blue" } }),
    )
    .await;
    app.release(2).await;
    app.until("version 2 at the gate", |s| {
        s.rollout
            .iter()
            .any(|it| it.gate.is_some() && it.images[0].ends_with('2'))
    })
    .await;
    app
}

/// Takes a backup, and deletes all that is in it.
async fn lose_everything(ns: &Namespace) -> Vec<(&'static str, Value)> {
    let mut backup = Vec::new();
    for kind in VELEROS_ORDER {
        for mut object in ns.list(kind, "").await {
            let [name, labels, annotations] =
                ["name", "labels", "annotations"].map(|it| object["metadata"][it].take());
            object["metadata"] =
                json!({ "name": name, "labels": labels, "annotations": annotations });
            let spec = (kind == "Service")
                .then(|| json!({ "spec": { "clusterIP": null, "clusterIPs": null } }));
            let object = merged(
                merged(object, json!({ "status": null })),
                spec.unwrap_or(json!({})),
            );
            backup.extend((name != "kube-root-ca.crt").then_some((kind, object)));
        }
    }
    ns.kubectl("delete canary,deployment --all --cascade=foreground")
        .unwrap();
    ns.kubectl("delete configmap settings").unwrap();
    for (kind, object) in &backup {
        ns.until_gone(kind, object["metadata"]["name"].as_str().unwrap())
            .await;
    }
    backup
}

/// Slowly enough for Serin to act in between. An object that exists by then stays as it is.
async fn restore(ns: &Namespace, backup: Vec<(&str, Value)>) {
    for (kind, object) in backup {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        if let Err(refusal) = ns.try_create(kind, &name, object).await {
            assert_mentions(&refusal, "already exists");
        }
        sleep_until(Timestamp::now() + seconds(1) / 2).await;
    }
}

async fn assert_primary_never_ran_version_2(ns: &Namespace, app: &App<'_>) {
    for set in ns.list("ReplicaSet", "app=shop-primary").await {
        assert_eq!(container(&mut set.clone())["image"], "lab.invalid/app:1");
    }
    let is_old = |answer: &Answer| {
        !answer.is_from_primary() || answer.is_from(1) && answer.body.ends_with("red")
    };
    app.traffic()
        .await
        .until("the promoted revision", is_old)
        .await;
}

#[tokio::test]
async fn an_aborted_revision_stays_out_of_the_primary_when_the_canary_comes_back_first() {
    let ns = Namespace::managed().await;
    let before = at_gate(&ns).await;
    ns.serin("abort shop").succeeds().await;
    says(&before, "Aborted by command").await;
    before.rests_on(1).await;
    // The original, the cluster's certificate, and the copy of the promoted revision.
    eventually("the aborted revision's copy to be collected", async || {
        ns.list("ConfigMap", "").await.len() == 3
    })
    .await;
    let mut backup = lose_everything(&ns).await;
    backup.sort_by_key(
        |(kind, object)| match (*kind, object["metadata"]["name"].as_str()) {
            ("Canary", _) => 0,
            ("Deployment" | "ConfigMap", Some("shop" | "settings")) => 1,
            _ => 2,
        },
    );

    let app = App::watch(&ns, "shop").await;
    restore(&ns, backup).await;
    says(&app, "ended with Aborted before the Canary was restored").await;
    app.rests_on(1).await;
    assert_primary_never_ran_version_2(&ns, &app).await;
    let is_owned = |copy: &Value| {
        !copy["metadata"]["name"].to_string().contains("primary")
            || copy["metadata"]["ownerReferences"].is_array()
    };
    eventually("the copies to have owners", async || {
        ns.list("ConfigMap", "").await.iter().all(is_owned)
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_revision_at_a_gate_returns_to_it_when_the_canary_comes_from_git() {
    let ns = Namespace::managed().await;
    at_gate(&ns).await;
    let mut backup = lose_everything(&ns).await;
    for (_, canary) in backup.iter_mut().filter(|(kind, _)| *kind == "Canary") {
        canary["metadata"]["annotations"] = Value::Null;
    }
    backup.sort_by_key(|(kind, _)| *kind == "ControllerRevision");
    let app = App::watch(&ns, "shop").await;
    restore(&ns, backup).await;
    app.at_gate("confirm-promotion").await;
    assert_primary_never_ran_version_2(&ns, &app).await;
}
