//! An old failure never blocks its fix, even when the fix is a change of config alone.

use crate::support::*;

async fn configure(ns: &Namespace, config: &str, crash_in: &str) {
    let data = json!({ "data": { "CONFIG": config, "CRASH_IN": crash_in } });
    if ns
        .try_create("ConfigMap", "settings", data.clone())
        .await
        .is_err()
    {
        ns.patch("ConfigMap", "settings", data).await;
    }
}

/// Kubernetes gives up on it before Serin does.
fn impatient() -> Value {
    merged(
        configured("shop", "configMapRef"),
        json!({ "spec": { "progressDeadlineSeconds": 2 } }),
    )
}

async fn kubernetes_gives_up(ns: &Namespace, name: &str) {
    eventually("ProgressDeadlineExceeded", async || {
        let status = ns.get("Deployment", name).await["status"].to_string();
        status.contains("ProgressDeadlineExceeded")
    })
    .await;
}

#[tokio::test]
async fn config_fixes_an_app_that_was_broken_before_its_canary_and_a_failed_release() {
    let ns = Namespace::managed().await;
    configure(&ns, "broken", "shop").await;
    ns.create("Deployment", "shop", impatient()).await;
    let app = App::canary(&ns, "shop", json!({})).await;
    app.problem(ProblemReason::CrashLoop).await;
    kubernetes_gives_up(&ns, "shop").await;
    kubernetes_gives_up(&ns, "shop-primary").await;
    configure(&ns, "first", "none").await;
    app.initialized().await;
    serves(&app, "first").await;

    app.edit(json!({ "progressDeadlineSeconds": 8 })).await;
    configure(&ns, "broken", "shop").await;
    app.release(2).await;
    app.reason(Reason::CanaryNotReady).await;
    app.edit(json!({ "progressDeadlineSeconds": null, "failFast": true }))
        .await;
    configure(&ns, "second", "none").await;
    app.phase(Phase::Succeeded).await;
    serves(&app, "second").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn config_fixes_a_crashing_primary_also_after_a_fix_that_failed() {
    let ns = Namespace::managed().await;
    configure(&ns, "first", "none").await;
    let check = Endpoint::new(Reply::Refuse).await;
    let target = configured("shop", "configMapRef");
    let app = App::start_from(&ns, target, with_hooks(&[check.hook("rollout")])).await;
    let crash = "set env deployment/shop-primary CRASH_IN=primary";
    let recreate = json!({ "spec": { "strategy": { "type": "Recreate", "rollingUpdate": null } } });
    ns.patch("Deployment", "shop-primary", recreate).await;
    kubectl(&format!("-n {} {crash}", ns.name)).unwrap();
    app.problem(ProblemReason::CrashLoop).await;

    configure(&ns, "refused", "none").await;
    app.ends(Reason::ChecksFailed).await;
    let traffic = app.traffic().await;
    traffic
        .until("the canary to serve", |answer| {
            answer.body.ends_with("refused")
        })
        .await;

    check.reply(Reply::Approve);
    configure(&ns, "second", "none").await;
    app.ends(Reason::Promoted).await;
    serves(&app, "second").await;
    assert_eq!(ns.replicas("shop-primary").await, 1);
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_deleted_snapshot_and_config_copy_come_back_and_a_paused_target_is_named() {
    let ns = Namespace::managed().await;
    let settings = json!({ "data": { "CONFIG": "kept" }, "binaryData": { "logo": "AAEC" } });
    ns.create("ConfigMap", "settings", settings).await;
    let app = App::start_from(&ns, configured("shop", "configMapRef"), json!({})).await;
    let copy = container(&mut app.primary().await)["envFrom"][0]["configMapRef"]["name"].take();
    let copy = copy.as_str().unwrap();
    ns.delete("ConfigMap", copy).await;
    ns.until("ConfigMap", copy, "/binaryData/logo", json!("AAEC"))
        .await;

    app.edit(json!({ "progressDeadlineSeconds": 3 })).await;
    ns.patch("Deployment", "shop", json!({ "spec": { "paused": true } }))
        .await;
    app.release(2).await;
    assert_mentions(
        &app.ends(Reason::CanaryNotReady).await.message,
        "rollout resume",
    );
    app.rests_on(1).await;

    // The target no longer holds the promoted revision, so only the primary can tell it.
    let snapshot = format!("shop-{}", app.status().last_promoted_spec.unwrap());
    ns.delete("ControllerRevision", &snapshot).await;
    ns.until(
        "ControllerRevision",
        &snapshot,
        "/data/verbatim",
        json!(true),
    )
    .await;
    ns.delete("Deployment", "shop-primary").await;
    ns.until_ready("shop-primary", 1).await;
    serves(&app, "kept").await;
    app.rests_on(1).await;
}
