//! An app gets its Canaries and goes through all that apps do, with no line of its manifests changed.

pub mod chart;

use self::chart::{Chart, Tool, version};
use crate::support::*;

const REFUSAL: &str = "Serin is promoting the last template";

async fn names(ns: &Namespace, kind: &str) -> Vec<String> {
    let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
    ns.list(kind, "").await.iter().map(name).collect()
}

/// All that is left is the user's, and all of its pods answer with this version.
async fn rests_on(chart: &Chart<'_>, traffic: &Traffic, version: u32) {
    let ns = chart.ns;
    let is_tidy = async || {
        names(ns, "Deployment").await == ["shop", "worker"]
            && names(ns, "Service").await == ["shop"]
    };
    eventually("Serin's Deployments and Services to go", is_tidy).await;
    let selector =
        json!({ "app.kubernetes.io/name": "shop", "app.kubernetes.io/instance": "shop" });
    ns.until("Service", "shop", "/spec/selector", selector)
        .await;
    traffic
        .until(&format!("version {version} alone"), |it| {
            it.is_from(version)
        })
        .await;
}

pub async fn promote(chart: &Chart<'_>, app: &App<'_>) {
    app.at_gate("confirm-promotion").await;
    chart.command("approve").await;
    app.ends(Reason::Promoted).await;
    app.at_rest().await;
}

/// No pipeline goes on before the verdict.
async fn good_release(chart: &Chart<'_>, app: &App<'_>, traffic: &Traffic) {
    let ns = chart.ns;
    let changes = merged(version(2, 200, 0), json!({ "workerTag": 2, "after": 2 }));
    let mut upgrade = chart.begin(changes, "--wait");
    app.phase(Phase::Progressing).await;
    let mut rollout_status = chart.run("kubectl rollout status -n $NAMESPACE deployment/shop");
    app.at_gate("confirm-promotion").await;
    traffic.assert_share(2, 50).await;
    assert!(rollout_status.goes_on());
    match chart.tool {
        Tool::Helm => assert!(upgrade.goes_on()),
        Tool::ArgoCd(_) => assert!(ns.get("ConfigMap", "after").await.is_null()),
    }
    chart.shows("OutOfSync Progressing Running").await;
    promote(chart, app).await;
    upgrade.succeeds().await;
    rollout_status.succeeds().await;
    ns.until("ConfigMap", "after", "/data/version", json!("2"))
        .await;
}

async fn bad_release(chart: &Chart<'_>, app: &App<'_>) {
    let upgrade = chart.begin(
        merged(version(3, 500, 0), json!({ "after": 3 })),
        "--wait --timeout 2m",
    );
    app.ends(Reason::ChecksFailed).await;
    app.at_rest().await;
    let status = chart.run("kubectl rollout status -n $NAMESPACE deployment/shop --timeout 1s");
    status.exits(1).await;
    match chart.tool {
        Tool::Helm => assert_mentions(&upgrade.exits(1).await, "shop"),
        Tool::ArgoCd(argo_cd) => {
            argo_cd.shows(chart.ns, "OutOfSync Degraded Failed").await;
            assert_eq!(
                chart.ns.get("ConfigMap", "after").await["data"]["version"],
                "2"
            );
            // The fix must not find a sync in its way.
            chart
                .begin(merged(version(2, 200, 0), json!({ "after": false })), "")
                .succeeds()
                .await;
            argo_cd.shows(chart.ns, "Synced Healthy Succeeded").await;
        }
    }
}

async fn push_in_mid_promotion(chart: &Chart<'_>, app: &App<'_>, traffic: &Traffic) {
    chart.deliver(version(4, 200, 8)).await;
    app.at_gate("confirm-promotion").await;
    chart.assert_weights_hold(traffic, 4).await;
    chart.command("approve").await;
    chart
        .ns
        .until("Deployment", "shop", "/status/updatedReplicas", json!(1))
        .await;
    let push = chart.begin(version(5, 200, 0), "");
    match chart.tool {
        _ if has_mutating_policy() => drop(push.succeeds().await),
        Tool::Helm => assert_mentions(&push.exits(1).await, REFUSAL),
        Tool::ArgoCd(argo_cd) => {
            let is_told = async || argo_cd.status(chart.ns).await.to_string().contains(REFUSAL);
            eventually("Argo CD to show the refusal", is_told).await;
        }
    }
    app.ends(Reason::Promoted).await;
    chart.deliver(json!({})).await;
    app.at_gate("confirm-promotion").await;
    let is_unchecked = |it: &Answer| it.is_from(5) && !it.body.contains("-canary-");
    assert!(!traffic.answers().iter().any(is_unchecked));
    promote(chart, app).await;
}

async fn restart(chart: &Chart<'_>, app: &App<'_>) {
    let restart = chart.run("kubectl rollout restart -n $NAMESPACE deployment/shop");
    if has_mutating_policy() {
        restart.succeeds().await;
        promote(chart, app).await;
    } else {
        assert_mentions(&restart.exits(1).await, "can't restart paused deployment");
    }
}

pub async fn live_through_everything(ns: &Namespace, tool: Tool<'_>) {
    let chart = Chart::install(ns, tool).await;
    let (app, worker) = (App::watch(ns, "shop").await, App::watch(ns, "worker").await);
    let (traffic, pods) = (app.traffic().await, names(ns, "Pod").await);
    let settles_on = async |version| {
        rests_on(&chart, &traffic, version).await;
        chart.shows("Synced Healthy Succeeded").await;
    };

    chart.add_canaries("--all").await;
    chart.deliver(json!({})).await;
    app.initialized().await;
    worker.initialized().await;
    settles_on(1).await;
    assert_eq!(names(ns, "Pod").await, pods);

    good_release(&chart, &app, &traffic).await;
    worker.ends(Reason::Promoted).await;
    settles_on(2).await;
    let good = chart.deliver(json!({})).await;

    bad_release(&chart, &app).await;
    rests_on(&chart, &traffic, 2).await;
    push_in_mid_promotion(&chart, &app, &traffic).await;
    settles_on(5).await;
    restart(&chart, &app).await;
    settles_on(5).await;

    let rollouts = app.status().history.len();
    chart
        .deliver(json!({ "workers": 3, "autoscaling": { "minReplicas": 3 } }))
        .await;
    ns.until_ready("shop", 3).await;
    ns.until_ready("worker", 3).await;
    settles_on(5).await;
    assert_eq!(app.status().history.len(), rollouts);

    match tool {
        Tool::Helm => drop(
            chart
                .run(&format!("helm rollback shop {good}"))
                .succeeds()
                .await,
        ),
        Tool::ArgoCd(_) => drop(chart.deliver(version(2, 200, 0)).await),
    }
    promote(&chart, &app).await;
    settles_on(2).await;

    // Serin has written the route's rules, and that must not keep a tool from doing so.
    let rules = json!([{ "matches": [{ "path": { "type": "PathPrefix", "value": "/" } }, { "path": { "type": "Exact", "value": "/cart" } }] }]);
    chart
        .deliver(merged(
            version(2, 200, 0),
            json!({ "httpRoute": { "rules": rules } }),
        ))
        .await;
    ns.until(
        "HTTPRoute",
        "shop",
        "/spec/rules/0/matches/1/path/value",
        json!("/cart"),
    )
    .await;

    chart
        .run("rm shop/templates/canaries.yaml")
        .succeeds()
        .await;
    chart.deliver(json!({})).await;
    for name in ["shop", "worker"] {
        ns.until_gone("Canary", name).await;
        let deployment = ns.get("Deployment", name).await;
        assert!(!deployment.to_string().contains("serin"), "{deployment}");
    }
    chart.deliver(version(6, 200, 0)).await;
    settles_on(6).await;
    traffic.assert_none_failed_but(3);
}

#[tokio::test]
async fn by_helm() {
    let ns = Namespace::managed().await;
    live_through_everything(&ns, Tool::Helm).await;
    run("helm", &["uninstall", "shop", "--wait", "-n", &ns.name]).unwrap();
}

#[tokio::test]
#[ignore = "slow"]
async fn with_steps_from_a_template_in_the_chart() {
    let ns = Namespace::managed().await;
    let chart = Chart::install(&ns, Tool::Helm).await;
    let app = App::watch(&ns, "shop").await;
    let traffic = app.traffic().await;
    chart.write(
        "shop/templates/steps.yaml",
        include_str!("unedited/steps.yaml"),
    );
    chart
        .add_canaries_with("deployment/shop", |spec| {
            spec["analysis"] = json!({ "templateRef": { "name": "standard" } })
        })
        .await;
    chart.deliver(json!({})).await;
    app.initialized().await;
    let sign_off = async |version, weight| {
        crate::steps::at_end_of(&app, "sign-off").await;
        traffic.settles_at_share(version, weight).await;
        chart.command("approve").await;
        app.ends(Reason::Promoted).await;
        rests_on(&chart, &traffic, version).await;
    };

    let good = chart.deliver(version(2, 200, 0)).await;
    sign_off(2, 50).await;
    chart.deliver(version(3, 500, 0)).await;
    app.ends(Reason::ChecksFailed).await;
    rests_on(&chart, &traffic, 2).await;
    chart.deliver(version(4, 200, 0)).await;
    sign_off(4, 50).await;
    chart
        .run(&format!("helm rollback shop {good}"))
        .succeeds()
        .await;
    sign_off(2, 50).await;
    traffic.assert_none_failed_but(3);

    chart.run("helm uninstall shop --wait").succeeds().await;
    for kind in ["Canary", "Deployment", "Service", "ControllerRevision"] {
        eventually(&format!("each {kind} to go"), async || {
            names(&ns, kind).await.is_empty()
        })
        .await;
    }
}
