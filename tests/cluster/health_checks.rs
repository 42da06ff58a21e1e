//! The health checks for GitOps tools, on live Canaries. Argo CD's runs in Lua 5.1, and Flux's
//! in the API server's CEL, which is the library that Flux uses.

use mlua::{Lua, LuaSerdeExt};
use serin::api::REFRESH_ANNOTATION;

use crate::commands::manual_gate;
use crate::support::*;

/// Flux takes the first of these that holds.
const EXPRESSIONS: [&str; 3] = ["inProgress", "failed", "current"];

fn documented_yaml(heading: &str) -> Value {
    serde_saphyr::from_str(&documented("pipelines.md", heading)).unwrap()
}

/// The health that `serin argocd` gives an object of this group and kind.
fn argo_cds_verdict(kind: &str, object: &Value) -> String {
    let config: Value = serde_saphyr::from_str(&run(SERIN, &["argocd"]).unwrap()).unwrap();
    let (script, lua) = (
        &config["data"][format!("resource.customizations.health.{kind}")],
        Lua::new(),
    );
    lua.globals()
        .set("obj", lua.to_value(object).unwrap())
        .unwrap();
    let health: mlua::Table = lua.load(script.as_str().unwrap()).eval().unwrap();
    health.get("status").unwrap()
}

async fn argo_cd(ns: &Namespace) -> String {
    argo_cds_verdict("flagger.app_Canary", &ns.get("Canary", "shop").await)
}

/// An admission policy that refuses the label `probe`, and names the expression that holds.
fn install_flux_expressions(ns: &Namespace) {
    let check = documented_yaml("Flux")["spec"]["healthCheckExprs"][0].take();
    let validations = EXPRESSIONS.map(|name| {
        let holds = check[name].as_str().unwrap();
        let expression = format!(
            "[oldObject.status].all(status, [oldObject.metadata].all(metadata, !({holds})))"
        );
        json!({ "expression": expression, "message": name })
    });
    let rule = json!({ "apiGroups": ["flagger.app"], "apiVersions": ["*"], "resources": ["canaries"], "operations": ["UPDATE"] });
    let scope = json!({ "resourceRules": [rule], "objectSelector": { "matchLabels": { "probe": "flux" } } });
    let object = |kind, spec| json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": "flux" }, "spec": spec });
    let items = [
        object(
            "ValidatingAdmissionPolicy",
            json!({ "matchConstraints": scope, "validations": validations }),
        ),
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({ "policyName": "flux", "validationActions": ["Deny"] }),
        ),
    ];
    let path = ns.folder().join("policy.json");
    std::fs::write(
        &path,
        json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string(),
    )
    .unwrap();
    kubectl(&format!("apply --filename={}", path.display())).unwrap();
}

fn flux(ns: &Namespace) -> Option<String> {
    let refusal = ns
        .kubectl("label canary shop probe=flux --dry-run=server")
        .err()?;
    Some(
        refusal
            .rsplit_once("denied request: ")
            .unwrap()
            .1
            .trim()
            .into(),
    )
}

#[tokio::test]
async fn both_follow_a_canary_and_never_give_the_last_releases_verdict() {
    let ns = Namespace::managed().await;
    install_flux_expressions(&ns);
    let app = App::start(&ns, manual_gate()).await;
    eventually("the policy", async || flux(&ns).is_some()).await;
    let health = async || format!("{} {}", argo_cd(&ns).await, flux(&ns).unwrap());
    assert_eq!(health().await, "Healthy current");

    app.release(2).await;
    let request = json!({ "metadata": { "annotations": { REFRESH_ANNOTATION: "commit-2" } } });
    ns.patch("Canary", "shop", request).await;
    assert_eq!(health().await, "Progressing inProgress");
    app.at_gate("confirm-promotion").await;
    assert_eq!(health().await, "Progressing inProgress");
    ns.serin("pause shop").succeeds().await;
    assert_eq!(health().await, "Suspended inProgress");
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;
    assert_eq!(health().await, "Degraded failed");
    ns.serin("retry shop").succeeds().await;
    ns.serin("promote shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    assert_eq!(health().await, "Healthy current");
}

#[test]
fn only_a_pause_that_is_not_serins_is_a_suspension() {
    let conditions = ["Ready", "Paused"].map(|kind| json!({ "type": kind, "status": "True" }));
    for (manager, expected) in [("serin", "Healthy"), ("kubectl-annotate", "Suspended")] {
        let scaler = json!({ "metadata": { "managedFields": [{ "manager": manager }] }, "status": { "conditions": conditions } });
        assert_eq!(argo_cds_verdict("keda.sh_ScaledObject", &scaler), expected);
    }
    let held = json!({ "labels": { "serin.flagger.app/held": "true" } });
    let late = json!([{ "reason": "ProgressDeadlineExceeded" }]);
    for (changes, expected) in [
        (json!({}), "Healthy"),
        (json!({ "metadata": { "generation": 2 } }), "Progressing"),
        (json!({ "status": { "replicas": 3 } }), "Progressing"),
        (
            json!({ "status": { "availableReplicas": 1 } }),
            "Progressing",
        ),
        (json!({ "status": { "conditions": late } }), "Degraded"),
        (json!({ "spec": { "paused": true } }), "Suspended"),
        (
            json!({ "metadata": held, "spec": { "paused": true }, "status": { "updatedReplicas": null } }),
            "Healthy",
        ),
    ] {
        let status = json!({ "observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2 });
        let healthy =
            json!({ "metadata": { "generation": 1 }, "spec": { "replicas": 2 }, "status": status });
        let deployment = merged(healthy, changes);
        assert_eq!(
            argo_cds_verdict("apps_Deployment", &deployment),
            expected,
            "{deployment}"
        );
    }
}
