//! A Deployment that is released in place, where Kubernetes' own behaviour is the point.

use crate::commands::manual_gate;
use crate::support::*;

fn in_place(changes: Value) -> Value {
    merged(
        merged(crate::own_routes::own("shop"), json!({ "inPlace": true })),
        changes,
    )
}

fn manifest(version: u32) -> Value {
    let mut manifest = merged(deployment("shop"), json!({ "spec": { "replicas": 2 } }));
    let variables = [
        ("VERSION", version.to_string()),
        ("IS_PRIMARY", "true".into()),
    ];
    container(&mut manifest)["env"] = variables
        .map(|(name, value)| json!({ "name": name, "value": value }))
        .into();
    manifest
}

async fn start(ns: &Namespace, manifest: Value, changes: Value) -> (App<'_>, Traffic) {
    let traffic = serving(ns, manifest).await;
    let app = App::canary(ns, "shop", in_place(changes)).await;
    app.initialized().await;
    (app, traffic)
}

async fn release(app: &App<'_>, version: u32) {
    app.release_with(version, &[("IS_PRIMARY", "true")]).await;
}

async fn rests_on(ns: &Namespace, app: &App<'_>, traffic: &Traffic, version: u32) {
    assert_eq!(app.at_rest().await.canary_weight, 0);
    ns.until_gone("Deployment", "shop-canary").await;
    let is_primarys =
        |it: &Answer| it.is_from(version) && !it.body.contains("-canary-") && !it.is_from_primary();
    traffic
        .until(&format!("version {version} alone"), is_primarys)
        .await;
}

#[tokio::test]
async fn no_write_lifts_the_hold_and_the_annotation_frees_it_without_serin() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "").ready().await;
    let (app, traffic) = start(&ns, manifest(1), manual_gate()).await;
    drop(controller);
    let folder = ns.folder();
    let head = json!({ "apiVersion": "apps/v1", "kind": "Deployment" });
    std::fs::write(folder.join("3.json"), merged(manifest(3), head).to_string()).unwrap();

    release(&app, 2).await;
    for command in [
        "rollout resume deployment/shop",
        "replace -f 3.json",
        "label deployment/shop serin.flagger.app/held-",
    ] {
        let write = ns.shell(&folder, &format!("kubectl -n $NAMESPACE {command}"));
        match has_mutating_policy() {
            true => drop(write.succeeds().await),
            false => assert_mentions(
                &write.exits(1).await,
                "if-serin-is-gone says how to free shop",
            ),
        }
    }
    ns.kubectl("scale deployment/shop --replicas=3").unwrap();
    ns.until_ready("shop", 3).await;
    assert_eq!(ns.list("ReplicaSet", "").await.len(), 1);
    assert!(traffic.answers().iter().all(|it| it.is_from(1)));

    let held = ns.get("Deployment", "shop").await;
    let advice = held["metadata"]["annotations"]["serin.flagger.app/if-serin-is-gone"]
        .as_str()
        .unwrap();
    ns.shell(&folder, advice.split_once("unchecked: ").unwrap().1)
        .succeeds()
        .await;
    traffic
        .until("the held template", |it| !it.is_from(1))
        .await;
    release(&app, 4).await;
    traffic.until("the next one", |it| it.is_from(4)).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn an_undo_and_a_failed_promotion_go_back_and_leave_the_template_as_git_has_it() {
    let ns = Namespace::managed().await;
    let (app, traffic) = start(&ns, manifest(1), short_deadline()).await;
    release(&app, 2).await;
    app.ends(Reason::Promoted).await;
    rests_on(&ns, &app, &traffic, 2).await;

    ns.serin("undo shop").succeeds().await;
    app.reason(Reason::Undone).await;
    app.ends(Reason::Undone).await;
    rests_on(&ns, &app, &traffic, 1).await;
    assert_eq!(
        container(&mut ns.get("Deployment", "shop").await)["image"],
        "lab.invalid/app:2"
    );

    // From zero, Kubernetes would fill the ReplicaSet that matches the template.
    traffic.assert_none_failed();
    ns.kubectl("scale deployment/shop --replicas=0").unwrap();
    eventually("the pods to stop", async || {
        ns.list("Pod", "").await.is_empty()
    })
    .await;
    ns.kubectl("scale deployment/shop --replicas=2").unwrap();
    ns.until_ready("shop", 2).await;
    let traffic = app.traffic().await;
    rests_on(&ns, &app, &traffic, 1).await;

    app.release_with(3, &[("CRASH_OUTSIDE", "-canary-")]).await;
    app.ends(Reason::PromotionFailed).await;
    rests_on(&ns, &app, &traffic, 1).await;

    // A deletion writes the promoted template back, so that lifting the hold releases nothing.
    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    let mut freed = ns.get("Deployment", "shop").await;
    assert_eq!(container(&mut freed)["image"], "lab.invalid/app:1");
    assert!(freed["spec"]["paused"].is_null());
    traffic.until("version 1", |it| it.is_from(1)).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_copy_at_rest_gives_way_to_its_target() {
    let ns = Namespace::managed().await;
    let traffic = serving(&ns, manifest(1)).await;
    let app = App::canary(&ns, "shop", crate::own_routes::own("shop")).await;
    app.initialized().await;
    traffic.until_primary_serves(1).await;

    app.edit(json!({ "inPlace": true })).await;
    ns.until_gone("Deployment", "shop-primary").await;
    app.initialized().await;
    rests_on(&ns, &app, &traffic, 1).await;
    assert_eq!(ns.replicas("shop").await, 2);
    release(&app, 2).await;
    app.ends(Reason::Promoted).await;
    rests_on(&ns, &app, &traffic, 2).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_generated_route_and_services_serve_an_app_that_has_none() {
    let ns = Namespace::managed().await;
    let changes = merged(
        json!({ "inPlace": true, "analysis": { "metrics": [success_rate()] } }),
        manual_gate(),
    );
    let app = App::start_from(&ns, manifest(1), changes).await;
    let traffic = app.traffic().await;
    app.release_with(2, &[("STATUS", "500")]).await;
    app.ends(Reason::ChecksFailed).await;
    rests_on(&ns, &app, &traffic, 1).await;
    release(&app, 3).await;
    app.at_gate("confirm-promotion").await;
    traffic.assert_share(3, 50).await;
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    rests_on(&ns, &app, &traffic, 3).await;
    traffic.assert_none_failed_but(2);
}

#[tokio::test]
async fn without_a_router_the_users_service_takes_in_the_canarys_pods() {
    let ns = Namespace::managed().await;
    let changes = json!({ "provider": "replicas", "routeRefs": null, "analysis": { "stepWeight": 80, "maxWeight": 80 } });
    let (app, traffic) = start(&ns, manifest(1), merged(changes, manual_gate())).await;
    release(&app, 2).await;
    app.at_gate("confirm-promotion").await;
    assert_eq!(
        [ns.replicas("shop").await, ns.replicas("shop-canary").await],
        [2, 2]
    );
    assert_mentions(&app.status().message.unwrap(), "50%");
    traffic.assert_share(2, 50).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    rests_on(&ns, &app, &traffic, 1).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_mended_config_map_restarts_a_primary_that_is_down() {
    let ns = Namespace::managed().await;
    ns.create(
        "ConfigMap",
        "settings",
        json!({ "data": { "START_SECONDS": "0" } }),
    )
    .await;
    let (app, _) = start(&ns, configured("shop", "configMapRef"), json!({})).await;
    let set = async |seconds: &str| {
        ns.patch(
            "ConfigMap",
            "settings",
            json!({ "data": { "START_SECONDS": seconds } }),
        )
        .await
    };
    set("3600").await;
    ns.kubectl("delete pods --all --wait=false").unwrap();
    let is_stuck = async || matches!(&ns.list("Pod", "").await[..], [pod] if pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null());
    eventually("a pod with the bad config", is_stuck).await;
    set("0").await;
    app.traffic()
        .await
        .until("an answer", |it| it.is_from(1))
        .await;
    assert_eq!(app.status().history, []);
}

#[tokio::test]
async fn a_full_quota_is_borrowed_from_the_users_replicas_and_paid_back() {
    let ns = Namespace::managed().await;
    let three = merged(
        manifest(1),
        json!({ "spec": { "replicas": 3, "strategy": { "rollingUpdate": { "maxSurge": 0, "maxUnavailable": 1 } } } }),
    );
    let (app, traffic) = start(&ns, three, json!({ "onUnschedulable": "borrow" })).await;
    ns.create(
        "ResourceQuota",
        "full",
        json!({ "spec": { "hard": { "pods": "3" } } }),
    )
    .await;
    ns.until("ResourceQuota", "full", "/status/used/pods", json!("3"))
        .await;
    release(&app, 2).await;
    app.event(Reason::RoomBorrowed).await;
    app.ends(Reason::Promoted).await;
    rests_on(&ns, &app, &traffic, 2).await;
    ns.until_ready("shop", 3).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_job_and_the_guard_judge_the_canary_alone_and_the_record_says_what_changed() {
    let ns = Namespace::managed().await;
    let asks_canary = r#"for try in 1 2 3 4 5; do wget -qO- "http://$SERIN_ADDRESS/" | grep ^2 && exit; sleep 1; done; exit 7"#;
    crate::jobs::script(&ns, asks_canary).await;
    let checks = merged(
        crate::jobs::job_hook("pre-rollout", json!({})),
        crate::evidence::guarded(json!({ "threshold": 2 })),
    );
    let (app, traffic) = start(&ns, manifest(1), checks).await;
    let _more = [app.traffic().await, app.traffic().await];
    app.release_with(2, &[("FAIL_EVERY", "12")]).await;
    app.ends(Reason::WorseThanPrimary).await;
    rests_on(&ns, &app, &traffic, 1).await;

    let primary = app.status().evidence.unwrap().primary.unwrap();
    assert!(
        primary.requests > 0 && primary.errors == Some(0),
        "{primary:?}"
    );
    let is_recorded = async || {
        ns.serin("report shop")
            .succeeds()
            .await
            .contains("FAIL_EVERY")
    };
    eventually("the record to have the change", is_recorded).await;
    assert_mentions(&ns.serin("reconfigure shop").exits(3).await, "config");
    traffic.assert_none_failed_but(2);
}

#[tokio::test]
async fn init_and_the_controller_go_by_what_the_cluster_can_hold() {
    let ns = Namespace::managed().await;
    serving(&ns, manifest(1)).await;
    let can_hold = kubectl("get validatingadmissionpolicy hold.serin.flagger.app").is_ok();
    let proposed = ns.serin("init shop").succeeds().await;
    assert_eq!(proposed.contains("inPlace: true"), can_hold, "{proposed}");

    let app = App::canary(&ns, "shop", in_place(json!({}))).await;
    if can_hold {
        app.initialized().await;
        ns.serin("check --cluster").succeeds().await;
    } else {
        let refused = app.reason(Reason::InvalidSpec).await;
        assert_mentions(&refused.message.unwrap(), "serin crds --apply");
    }
    let labels = ns.get("Deployment", "shop").await["metadata"]["labels"].take();
    assert_eq!(labels["serin.flagger.app/held"].is_string(), can_hold);
}
