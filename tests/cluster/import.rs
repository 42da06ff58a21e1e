//! The manual's switch from Argo Rollouts. A ReplicaSet and two Services stand in for what its controller leaves.

use crate::support::*;

const HASH: &str = "rollouts-pod-template-hash";

fn define_rollouts() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    let version = json!({ "name": "v1alpha1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } } });
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "rollouts.argoproj.io" },
        "spec": { "group": "argoproj.io", "scope": "Namespaced", "names": { "kind": "Rollout", "plural": "rollouts" }, "versions": [version] },
    });
    ONCE.call_once(|| {
        let file = lab_file("rollouts.json");
        std::fs::write(&file, definition.to_string()).unwrap();
        kubectl(&format!("apply -f {}", file.display())).unwrap();
    });
}

/// Gives the Rollout's manifest, with this strategy.
async fn left_by_argo(ns: &Namespace, strategy: Value) -> Value {
    let mut manifest = merged(deployment("shop"), json!({ "spec": { "replicas": 2 } }));
    container(&mut manifest)["env"] =
        json!([{ "name": "VERSION", "value": "1" }, { "name": "IS_PRIMARY", "value": "true" }]);
    let labels = json!({ "app": "shop", HASH: "abc" });
    let hashed = json!({ "metadata": { "name": "shop-abc", "labels": labels }, "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels } } } });
    let rollout = merged(
        manifest.clone(),
        json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "spec": { "strategy": strategy } }),
    );
    define_rollouts();
    eventually("the kind to be served", async || {
        ns.try_create("Rollout", "shop", rollout.clone())
            .await
            .is_ok()
    })
    .await;
    let uid = ns.get("Rollout", "shop").await["metadata"]["uid"].take();
    let owner = json!({ "apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": "shop", "uid": uid, "controller": true, "blockOwnerDeletion": true });
    let hashed = merged(
        hashed,
        json!({ "metadata": { "ownerReferences": [owner] } }),
    );
    ns.create("ReplicaSet", "shop-abc", merged(manifest, hashed))
        .await;
    for name in ["shop", "shop-canary"] {
        let spec = json!({ "selector": labels, "ports": [{ "name": "http", "port": 80, "targetPort": 8080 }] });
        ns.create("Service", name, json!({ "spec": spec })).await;
    }
    rollout
}

async fn switch<'a>(ns: &'a Namespace, mut manifests: Vec<Value>) -> App<'a> {
    let (folder, app) = (ns.folder(), App::watch(ns, "shop").await);
    manifests.push(merged(
        ns.get("Service", "shop").await,
        json!({ "apiVersion": "v1", "kind": "Service" }),
    ));
    std::fs::create_dir_all(folder.join("k8s")).unwrap();
    std::fs::write(
        folder.join("k8s/all.json"),
        json!({ "items": manifests }).to_string(),
    )
    .unwrap();
    let commands = documented("argo-rollouts.md", "Switch");
    let in_namespace = commands
        .replace("kubectl ", "kubectl -n $NAMESPACE ")
        .replace("serin wait", "serin -n $NAMESPACE wait");
    ns.shell(
        &folder,
        &format!(
            "{}{in_namespace}",
            documented("argo-rollouts.md", "Convert")
        ),
    )
    .succeeds()
    .await;
    assert_eq!(ns.list("Pod", HASH).await, [Value::Null; 0]);
    app
}

#[tokio::test]
#[ignore = "slow"]
async fn a_canary_behind_a_gateway_moves_over_and_is_released_without_a_failed_request() {
    let ns = Namespace::managed().await;
    let strategy = json!({ "canary": {
        "stableService": "shop",
        "canaryService": "shop-canary",
        "scaleDownDelaySeconds": 2,
        "trafficRouting": { "plugins": { "argoproj-labs/gatewayAPI": { "httpRoute": "shop" } } },
        "steps": [{ "setWeight": 20 }, { "pause": {} }, { "setWeight": 50 }, { "analysis": { "templates": [{ "templateName": "up" }], "args": [{ "name": "hash", "valueFrom": { "podTemplateHashValue": "Latest" } }] } }],
    }});
    let rollout = left_by_argo(&ns, strategy).await;
    let query = format!(
        r#"min(up{{kubernetes_namespace="{}", kubernetes_pod_name=~"shop-{{{{args.hash}}}}-.*"}})"#,
        ns.name
    );
    let metric = json!({ "name": "up", "interval": "1s", "count": 2, "failureLimit": 1, "successCondition": "result[0] == 1", "provider": { "prometheus": { "address": PROMETHEUS, "query": query } } });
    let template = json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "AnalysisTemplate", "metadata": { "name": "up" }, "spec": { "args": [{ "name": "hash" }], "metrics": [metric] } });
    let backends = [("shop", 100), ("shop-canary", 0)]
        .map(|(name, weight)| json!({ "name": name, "port": 80, "weight": weight }));
    let route = json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "HTTPRoute",
        "metadata": { "name": "shop" },
        "spec": { "parentRefs": [{ "name": "gateway", "namespace": "default" }], "hostnames": [host(&ns, "shop")], "rules": [{ "backendRefs": backends }] },
    });
    ns.create("HTTPRoute", "shop", route.clone()).await;
    let traffic = Traffic::through_gateway(&host(&ns, "shop")).await;

    let app = switch(&ns, vec![rollout, template, route]).await;
    app.release_with(2, &[("IS_PRIMARY", "true")]).await;
    app.at_gate("approval").await;
    traffic.assert_share(2, 20).await;
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    assert_eq!(app.status().checks[0].value, Some(1.0));
    traffic.until("version 2", |it| it.is_from(2)).await;
    traffic.assert_none_failed();
}

#[tokio::test]
#[ignore = "slow"]
async fn blue_green_moves_over_and_keeps_its_clients_from_the_preview() {
    let ns = Namespace::managed().await;
    let strategy = json!({ "blueGreen": { "activeService": "shop", "previewService": "shop-canary", "previewReplicaCount": 1, "autoPromotionEnabled": false, "scaleDownDelaySeconds": 8 } });
    let rollout = left_by_argo(&ns, strategy).await;
    let traffic = Traffic::through_service(&ns, "shop").await;

    let app = switch(&ns, vec![rollout]).await;
    app.edit(json!({ "analysis": { "drain": "2s" } })).await;
    app.release_with(2, &[("IS_PRIMARY", "true")]).await;
    app.at_gate("approval").await;
    let preview = Traffic::through_service(&ns, "shop-canary").await;
    preview.until("the preview", |it| it.is_from(2)).await;
    assert!(traffic.answers().iter().all(|it| it.is_from(1)));
    ns.serin("approve shop").succeeds().await;
    traffic
        .until("the canary alone", |it| it.body.contains("-canary-"))
        .await;
    app.ends(Reason::Promoted).await;
    traffic
        .until("the primary", |it| {
            it.is_from(2) && !it.body.contains("-canary-")
        })
        .await;
    traffic.assert_none_failed();
}
