//! Targets that are no Deployment.

use crate::commands::manual_gate;
use crate::support::*;

const STOPPED: &str = "/spec/template/spec/nodeSelector/flagger.app~1scale-to-zero";

async fn start<'a>(
    ns: &'a Namespace,
    kind: &'static str,
    target: Value,
    changes: Value,
) -> App<'a> {
    ns.create(kind, "shop", target).await;
    let reference = json!({ "targetRef": { "kind": kind } });
    let mut app = App::canary(ns, "shop", merged(changes, reference)).await;
    app.kind = kind;
    app.initialized().await;
    app
}

#[tokio::test]
async fn a_daemon_set_is_promoted_rolled_back_and_handed_back_without_a_failed_request() {
    let ns = Namespace::managed().await;
    let changes = manual_gate();
    let app = start(&ns, "DaemonSet", deployment("shop"), changes).await;
    ns.until("DaemonSet", "shop", STOPPED, json!("true")).await;
    let traffic = app.traffic().await;

    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    traffic.assert_share(2, 50).await;
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    traffic.until_primary_serves(2).await;
    // The node has no room for a second pod of the primary, so the canary stood in.
    assert_eq!(app.weights(), [0, 50, 100, 0]);
    assert_eq!(app.primary().await.pointer(STOPPED), None);

    app.release_with(3, &[("CRASH_IN", "shop")]).await;
    assert_eq!(
        app.problem(ProblemReason::CrashLoop).await.exit_code,
        Some(1)
    );
    app.release(2).await;
    app.ends(Reason::Reverted).await;
    app.at_rest().await;

    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    let from_target = |answer: &Answer| answer.is_from(2) && !answer.is_from_primary();
    traffic.until("the target to serve", from_target).await;
    traffic.assert_none_failed();
    assert!(app.primary().await.is_null());
}

#[tokio::test]
async fn a_services_selector_is_promoted_and_a_rejected_one_gets_no_more_requests() {
    let ns = Namespace::managed().await;
    for version in ["1", "2", "3"] {
        let name = format!("v{version}");
        let mut pods = deployment(&name);
        container(&mut pods)["env"][0]["value"] = version.into();
        ns.create("Deployment", &name, pods).await;
        ns.until_ready(&name, 1).await;
    }
    let port = json!({ "name": "http", "port": 80, "targetPort": 8080 });
    let selecting = |app| json!({ "spec": { "selector": { "app": app }, "ports": [port] } });
    let app = start(&ns, "Service", selecting("v1"), manual_gate()).await;
    let traffic = app.traffic().await;

    for (pods, version, command, end) in [
        ("v2", 2, "approve shop", Reason::Promoted),
        ("v3", 3, "abort shop", Reason::Aborted),
    ] {
        ns.patch("Service", "shop", selecting(pods)).await;
        app.weight(50).await;
        app.at_gate("confirm-promotion").await;
        let start = traffic.answers().len();
        let has_both = async || {
            let answers = &traffic.answers()[start..];
            [version - 1, version]
                .iter()
                .all(|side| answers.iter().any(|answer| answer.is_from(*side)))
        };
        eventually("answers from both sides", has_both).await;
        ns.serin(command).succeeds().await;
        app.ends(end).await;
        app.at_rest().await;
        traffic.until("version 2", |answer| answer.is_from(2)).await;
        assert_eq!(app.primary().await["spec"]["selector"]["app"], "v2");
    }
    traffic.assert_none_failed();
}

#[tokio::test]
async fn an_external_name_is_copied_to_each_side() {
    let ns = Namespace::managed().await;
    let leading_to = |host| json!({ "spec": { "type": "ExternalName", "externalName": host } });
    let changes = merged(routed_by("istio"), manual_gate());
    let app = start(&ns, "Service", leading_to("v1.invalid"), changes).await;
    let host = async |name| ns.get("Service", name).await["spec"]["externalName"].take();
    ns.patch("Service", "shop", leading_to("v2.invalid")).await;
    app.at_gate("confirm-promotion").await;
    assert_eq!(
        [host("shop-primary").await, host("shop-canary").await],
        ["v1.invalid", "v2.invalid"]
    );
    assert_eq!(app.route_weights().await, [50, 50]);
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    assert_eq!(host("shop-primary").await, "v2.invalid");
}
