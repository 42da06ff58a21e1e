//! What the API server's record of a write tells of a target that is left with one replica.

use crate::support::*;

const SERVER_SIDE: &str = "apply --server-side --force-conflicts --field-manager=helm";
const ARGO_CD: &str = "apply --field-manager=argocd-controller";

fn write(ns: &Namespace, verb: &str, replicas: Option<u32>) {
    let file = ns.folder().join("shop.json");
    let changes =
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "spec": { "replicas": replicas } });
    std::fs::write(&file, merged(deployment("shop"), changes).to_string()).unwrap();
    ns.kubectl(&format!("{verb} -f {}", file.display()))
        .unwrap();
}

#[tokio::test]
async fn a_defaulted_one_is_told_from_a_stated_one() {
    let ns = Namespace::managed().await;
    write(&ns, SERVER_SIDE, Some(2));
    let app = App::canary(&ns, "shop", json!({})).await;
    app.initialized().await;

    for verb in [SERVER_SIDE, ARGO_CD] {
        write(&ns, verb, Some(1));
        says(&app, "shrinks the primary from 2 pods to 1").await;
        write(&ns, verb, Some(2));
        write(&ns, verb, None);
        says(&app, "No release shrinks the app").await;
        assert_eq!(ns.replicas("shop").await, 1);
        ns.kubectl("scale deployment/shop --replicas=0").unwrap();
    }

    // As from Helm 3 or a client library.
    ns.replace("Deployment", "shop", deployment("shop")).await;
    assert_eq!(ns.replicas("shop").await, 1);
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    assert_eq!(ns.replicas("shop-primary").await, 2);

    ns.kubectl("scale deployment/shop --replicas=1").unwrap();
    app.release(3).await;
    app.ends(Reason::Promoted).await;
    assert_eq!(ns.replicas("shop-primary").await, 1);
}
