//! Deleting a Canary stops no service, and deleting it with its target leaves nothing.

use crate::commands::manual_gate;
use crate::support::*;

const HPA: &str = "HorizontalPodAutoscaler";
const LEFT: &str = "serin.flagger.app/left-serving";

async fn refused() -> Value {
    with_hooks(&[Endpoint::new(Reply::Refuse).await.hook("pre-rollout")])
}

async fn delete(ns: &Namespace, what: &str, cascade: &str) {
    let script = format!("kubectl delete -n $NAMESPACE {what} --cascade={cascade}");
    ns.shell(&ns.folder(), &script).succeeds().await;
}

/// Waits until the namespace has only what Kubernetes puts into each.
pub async fn until_nothing_is_left(ns: &Namespace) {
    let kinds =
        "Canary Deployment StatefulSet Pod Service HTTPRoute ControllerRevision Secret Lease";
    for kind in kinds.split(' ').chain([HPA, "ConfigMap"]) {
        let is_empty = async || {
            let objects = ns.list(kind, "").await;
            (objects.iter()).all(|it| it["metadata"]["name"] == "kube-root-ca.crt")
        };
        eventually(&format!("every {kind} to go"), is_empty).await;
    }
}

/// An app with every kind of object that Serin makes.
async fn complete_app(ns: &Namespace) -> App<'_> {
    let settings = json!({ "stringData": { "CONFIG": "blue" } });
    ns.create("Secret", "settings", settings).await;
    ns.create(HPA, "shop", autoscaler("shop", 1, 2)).await;
    let scaler = json!({ "apiVersion": "autoscaling/v2", "kind": HPA, "name": "shop" });
    let changes = merged(manual_gate(), json!({ "autoscalerRef": scaler }));
    App::start_from(ns, configured("shop", "secretRef"), changes).await
}

/// Deletes the Canary, which must leave version 1 on the primary and say so.
async fn leaves_the_primary_serving(ns: &Namespace, app: &App<'_>, cascade: &str) {
    let traffic = app.traffic().await;
    delete(ns, "canary/shop", cascade).await;
    let event = app.event(Reason::CleanupIncomplete).await;
    assert_mentions(event["message"].as_str().unwrap(), "shop-primary");
    let note = app.primary().await["metadata"]["annotations"][LEFT].take();
    assert_mentions(note.as_str().unwrap(), "apply the Canary again");
    for (kind, name) in [
        ("Deployment", "shop-primary"),
        ("Service", "shop-primary"),
        ("Service", "shop"),
        ("HTTPRoute", "shop"),
    ] {
        // Garbage collection has then dealt with the Canary's reference.
        ns.until(
            kind,
            name,
            "/metadata/ownerReferences/0/kind",
            json!("Deployment"),
        )
        .await;
    }
    assert_eq!(ns.replicas("shop").await, 0);
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();
}

#[tokio::test]
#[ignore = "slow"]
async fn hands_traffic_back_to_a_slow_target_in_every_mode_without_a_failed_request() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let traffic = app.traffic().await;
    app.release_with(2, &[("START_SECONDS", "4")]).await;
    app.ends(Reason::Promoted).await;

    for cascade in ["foreground", "orphan", "background"] {
        delete(&ns, "canary/shop", cascade).await;
        for kind in ["Deployment", "Service"] {
            ns.until_gone(kind, "shop-primary").await;
        }
        ns.until_gone("Service", "shop-canary").await;
        let is_clean = async || {
            ns.list("Pod", "app=shop-primary").await.is_empty()
                && ns.list("ControllerRevision", "").await.is_empty()
        };
        eventually("the primary's pods and the records to go", is_clean).await;
        let is_targets = |answer: &Answer| answer.is_from(2) && !answer.is_from_primary();
        traffic.until("the target to serve", is_targets).await;
        if cascade != "background" {
            App::canary(&ns, "shop", json!({}))
                .await
                .initialized()
                .await;
        }
    }
    traffic.assert_none_failed();
    delete(&ns, "deployment/shop", "background").await;
    until_nothing_is_left(&ns).await;
}

#[tokio::test]
async fn leaves_the_primary_at_a_gate_until_the_target_is_deleted_too() {
    let ns = Namespace::managed().await;
    let app = complete_app(&ns).await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    leaves_the_primary_serving(&ns, &app, "foreground").await;
    assert_eq!(ns.list("Secret", "").await.len(), 2);
    delete(
        &ns,
        "deployment/shop hpa/shop secret/settings",
        "background",
    )
    .await;
    until_nothing_is_left(&ns).await;
}

#[tokio::test]
async fn a_replaced_canary_keeps_a_failed_revision_out() {
    let ns = Namespace::managed().await;
    let worker = json!({ "provider": "replicas", "service": null });
    for (name, changes) in [("shop", json!({})), ("worker", worker)] {
        let app = App::start_from(&ns, deployment(name), merged(changes, refused().await)).await;
        let traffic = match name {
            "shop" => Some(app.traffic().await),
            _ => None,
        };
        app.release(2).await;
        app.ends(Reason::ChecksFailed).await;
        app.at_rest().await;
        // As Git has it, and with no check that would stop a second attempt.
        let stored = ns.get("Canary", name).await;
        let manifest = json!({
            "apiVersion": stored["apiVersion"], "kind": "Canary", "metadata": { "name": name },
            "spec": merged(stored["spec"].clone(), json!({ "analysis": { "webhooks": null } })),
        });
        let replace = format!("echo '{manifest}' | kubectl replace -n $NAMESPACE --force -f -");
        ns.shell(&ns.folder(), &replace).succeeds().await;

        let app = App::watch(&ns, name).await;
        says(&app, "is not rolled out again").await;
        let primary = format!("{name}-primary");
        let is_adopted = async || app.primary().await["metadata"]["annotations"][LEFT].is_null();
        eventually("the note to go", is_adopted).await;
        for mut set in ns.list("ReplicaSet", &format!("app={primary}")).await {
            assert_eq!(container(&mut set)["image"], "lab.invalid/app:1");
        }
        assert_eq!(ns.replicas(name).await, 0);
        if let Some(traffic) = traffic {
            traffic.until_primary_serves(1).await;
            traffic.assert_none_failed();
        }
    }
}

#[tokio::test]
async fn an_uninstall_in_mid_rollout_leaves_nothing_in_any_mode() {
    let modes = ["background", "foreground", "orphan"].map(async |cascade| {
        let ns = Namespace::named(&format!("deletion-uninstall-{cascade}")).await;
        let ns = ns.into_managed();
        let app = complete_app(&ns).await;
        app.release(2).await;
        app.at_gate("confirm-promotion").await;
        let all = "deployment/shop hpa/shop secret/settings canary/shop";
        delete(&ns, all, cascade).await;
        // These are the target's own, which that mode is meant to keep.
        delete(&ns, "replicaset -l app=shop", "background").await;
        until_nothing_is_left(&ns).await;
    });
    futures::future::join_all(modes).await;
}

#[tokio::test]
async fn without_a_controller_one_documented_command_ends_an_uninstall() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let app = complete_app(&ns).await;
    let traffic = app.traffic().await;
    drop(controller);
    ns.delete("Canary", "shop").await;
    let release = documented("install.md", "A deletion that hangs");
    let release = release
        .trim()
        .replace("-n prod", &format!("-n {}", ns.name));
    let annotations = ns.get("Canary", "shop").await["metadata"]["annotations"].take();
    let advice = annotations["serin.flagger.app/if-deletion-hangs"].as_str();
    assert_mentions(advice.unwrap(), &release);
    let is_told = async || (ns.serin("status shop").succeeds().await).contains(&release);
    eventually("`serin status` to give the command", is_told).await;

    ns.shell(&ns.folder(), &release).succeeds().await;
    let owner = "/metadata/ownerReferences/0/kind";
    ns.until("Deployment", "shop-primary", owner, json!("Deployment"))
        .await;
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();
    delete(
        &ns,
        "deployment/shop hpa/shop secret/settings",
        "background",
    )
    .await;
    until_nothing_is_left(&ns).await;
}

#[tokio::test]
async fn three_canaries_that_share_a_route_leave_it_whole() {
    let ns = Namespace::managed().await;
    let names = ["cart", "search", "shop"];
    let rule = |name| {
        let path = json!({ "type": "PathPrefix", "value": format!("/{name}") });
        json!({ "matches": [{ "path": path }], "backendRefs": [{ "name": name, "port": 80 }] })
    };
    let parents = json!([{ "name": "gateway", "namespace": "default" }]);
    let route =
        json!({ "parentRefs": parents, "hostnames": [host(&ns, "all")], "rules": names.map(rule) });
    ns.create("HTTPRoute", "public", json!({ "spec": route }))
        .await;
    let before = ns.get("HTTPRoute", "public").await;
    let at_gate = names.map(async |name| {
        let changes = merged(crate::own_routes::own("public"), manual_gate());
        let app = App::start_from(&ns, deployment(name), changes).await;
        app.release(2).await;
        app.at_gate("confirm-promotion").await;
    });
    futures::future::join_all(at_gate).await;
    delete(&ns, "canaries --all", "background").await;
    let after = ns.get("HTTPRoute", "public").await;
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(after["metadata"]["annotations"], Value::Null);
    for name in names {
        assert_eq!(ns.replicas(name).await, 0);
    }
}

#[tokio::test]
async fn releases_the_finalizer_after_its_deadline_when_the_target_cannot_start() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    app.edit(json!({ "progressDeadlineSeconds": 8 })).await;
    ns.create(
        "ResourceQuota",
        "full",
        json!({ "spec": { "hard": { "pods": 0 } } }),
    )
    .await;
    ns.until("ResourceQuota", "full", "/status/hard/pods", json!("0"))
        .await;

    leaves_the_primary_serving(&ns, &app, "background").await;
    let waiting = app.until("the finalizer's wait", |s| {
        s.phase == Some(Phase::Terminating) && s.waiting.is_some()
    });
    let waiting = waiting.await.waiting.unwrap();
    assert_eq!(waiting.deadline, waiting.since + seconds(8));
    assert!(Timestamp::now() >= waiting.deadline);
}

#[tokio::test]
async fn does_not_hold_up_a_namespace() {
    let ns = Namespace::managed().await;
    let _app = App::start(&ns, json!({})).await;
    let finalizers = ns.get("Canary", "shop").await["metadata"]["finalizers"].take();
    assert_eq!(finalizers, json!(["finalizer.flagger.app"]));
    kubectl(&format!("delete namespace {} --wait=false", ns.name)).unwrap();
    ns.until_gone("Canary", "shop").await;
}

#[tokio::test]
async fn istios_route_stays_and_leads_to_the_apex() {
    let ns = Namespace::managed().await;
    ns.create(HPA, "shop", autoscaler("shop", 1, 2)).await;
    let scaler = json!({ "apiVersion": "autoscaling/v2", "kind": HPA, "name": "shop" });
    let changes =
        json!({ "provider": "istio", "service": { "gatewayRefs": null }, "autoscalerRef": scaler });
    let _app = App::start(&ns, changes).await;
    let traffic = Traffic::to(&format!("http://shop.{}/", ns.name));
    traffic.until_primary_serves(1).await;

    delete(&ns, "canary/shop", "background").await;
    for kind in ["Deployment", "DestinationRule", HPA] {
        ns.until_gone(kind, "shop-primary").await;
    }
    traffic
        .until("the target to serve", |answer| !answer.is_from_primary())
        .await;
    let route = ns.get("VirtualService", "shop").await["spec"]["http"][0]["route"].take();
    assert_eq!(
        route,
        json!([{ "destination": { "host": "shop" }, "weight": 100 }])
    );
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_deleting_the_crd_hands_the_app_back() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let traffic = app.traffic().await;
    delete(&ns, "crd/canaries.flagger.app", "background").await;
    // At once, because every later test needs it.
    run(SERIN, &["crds", "--apply"]).unwrap();
    let is_targets = |answer: &Answer| !answer.is_from_primary();
    ns.until_gone("Deployment", "shop-primary").await;
    traffic.until("the target to serve", is_targets).await;
    traffic.assert_none_failed();
}
