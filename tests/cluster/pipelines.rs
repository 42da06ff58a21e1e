//! `serin wait` and `serin check --cluster`.

use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::commands::manual_gate;
use crate::support::*;

#[tokio::test]
async fn wait_reports_the_revision_just_applied_and_needs_no_access_to_secrets() {
    let ns = Namespace::managed().await;
    let settings = |value| json!({ "stringData": { "CONFIG": value } });
    ns.create("Secret", "settings", settings("a")).await;
    let check = Endpoint::new(Reply::Approve).await;
    let hooks = with_hooks(&[check.hook("rollout")]);
    let app = App::start_from(&ns, configured("shop", "secretRef"), hooks).await;
    ns.grant("ci", "get,list,watch,patch");
    let wait = || ns.serin("wait shop --as ci");

    app.release(2).await;
    let progress = wait().succeeds().await;
    assert_mentions(&progress, "app:1 → 2");
    assert!(!progress.contains("retrying"), "{progress}");
    app.ends(Reason::Promoted).await;
    assert_mentions(&wait().succeeds().await, "The primary runs");

    check.reply(Reply::Refuse);
    ns.patch("Secret", "settings", settings("b")).await;
    assert_mentions(&wait().exits(3).await, "changed: secret/settings");
    assert_mentions(&wait().exits(3).await, "failed (ChecksFailed)");

    check.reply(Reply::Approve);
    ns.patch("Secret", "settings", settings("c")).await;
    wait().succeeds().await;
    serves(&app, "c").await;
}

/// A kubeconfig that leads to the lab through a proxy, whose connections the `Notify` cuts.
async fn through_proxy(ns: &Namespace) -> (String, Arc<Notify>) {
    let config = kubectl("config view --flatten --minify --output=json").unwrap();
    let mut config: Value = serde_json::from_str(&config).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cluster = &mut config["clusters"][0]["cluster"];
    let server = cluster["server"].as_str().unwrap().replace("https://", "");
    cluster["server"] = json!(format!("https://{}", listener.local_addr().unwrap()));
    let path = ns.folder().join("kubeconfig");
    std::fs::write(&path, config.to_string()).unwrap();
    let cut = Arc::new(Notify::new());
    let signal = cut.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (mut upstream, cut) = (TcpStream::connect(&server).await.unwrap(), signal.clone());
            tokio::spawn(async move {
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut client, &mut upstream) => {}
                    () = cut.notified() => {}
                }
            });
        }
    });
    (path.display().to_string(), cut)
}

#[tokio::test]
async fn wait_times_out_survives_a_dropped_watch_and_tells_when_it_is_superseded() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, manual_gate()).await;
    let (kubeconfig, cut) = through_proxy(&ns).await;
    app.release(2).await;
    let mut first = ns.serin(&format!("wait shop --kubeconfig {kubeconfig}"));
    first.prints("confirm-promotion").await;
    assert_mentions(
        &ns.serin("wait shop --timeout 2s").exits(5).await,
        "timed out",
    );

    cut.notify_waiters();
    app.release(3).await;
    assert_mentions(&first.exits(4).await, "superseded");
}

#[tokio::test]
async fn the_documented_job_checks_applies_and_waits() {
    let ns = Namespace::managed().await;
    let folder = ns.folder();
    std::fs::create_dir(folder.join("k8s")).unwrap();
    let job = |version: u32, changes: Value| {
        let mut target = deployment("shop");
        container(&mut target)["image"] = json!(format!("lab.invalid/app:{version}"));
        let target = merged(
            target,
            json!({ "apiVersion": "apps/v1", "kind": "Deployment" }),
        );
        let spec = merged(canary_spec(&ns, "shop"), changes);
        let canary = json!({ "apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": { "name": "shop" }, "spec": spec });
        std::fs::write(folder.join("k8s/shop.json"), format!("{canary}\n")).unwrap();
        std::fs::write(folder.join("k8s/target.json"), format!("{target}\n")).unwrap();
        ns.shell(&folder, &documented("pipelines.md", "A CI job"))
    };
    let misspelt = job(1, json!({ "skipAnalyis": true })).exits(1).await;
    assert_mentions(&misspelt, "did you mean skipAnalysis");
    assert!(ns.get("Canary", "shop").await.is_null());
    job(1, json!({})).succeeds().await;
    assert_mentions(&job(2, json!({})).succeeds().await, "Promoted revision");
}

#[tokio::test]
async fn check_names_what_a_live_canary_refers_to_in_vain() {
    let ns = Namespace::managed().await;
    let metric = json!({ "name": "errors", "templateRef": { "name": "errors" }, "thresholdRange": { "max": 1 } });
    App::canary(&ns, "shop", json!({ "analysis": { "metrics": [metric] } })).await;
    let report = ns.serin("check --cluster").exits(1).await;
    assert_mentions(&report, "spec.targetRef.name: there is no Deployment shop");
    assert_mentions(&report, "there is no MetricTemplate errors");

    ns.create("Deployment", "shop", deployment("shop")).await;
    let provider =
        json!({ "type": "prometheus", "address": PROMETHEUS, "secretRef": { "name": "login" } });
    let template = json!({ "spec": { "provider": provider, "query": "vector(0)" } });
    ns.create("MetricTemplate", "errors", template).await;
    assert_mentions(
        &ns.serin("check --cluster").exits(1).await,
        "there is no Secret login",
    );
    ns.create("Secret", "login", json!({ "stringData": { "token": "t" } }))
        .await;
    ns.serin("check --cluster --strict").succeeds().await;
}

#[tokio::test]
async fn check_finds_the_one_missing_target_among_many_canaries() {
    let ns = Namespace::unmanaged().await;
    for name in (10..30).map(|number| format!("app{number}")) {
        if name != "app25" {
            let target = merged(deployment(&name), json!({ "spec": { "replicas": 0 } }));
            ns.create("Deployment", &name, target).await;
        }
        let canary = json!({ "spec": canary_spec(&ns, &name) });
        ns.create("Canary", &name, canary).await;
    }
    let report = ns.serin("check --cluster").exits(1).await;
    assert_mentions(&report, "there is no Deployment app25");
    assert_eq!(report.matches("there is no").count(), 1, "{report}");
}
