//! An app that Helm 4 applies, with no flag beyond `--wait`.

use std::path::PathBuf;

use crate::commands::manual_gate;
use crate::deletion::until_nothing_is_left;
use crate::support::*;

/// The two edits that the manual asks for.
const EDITS: &str = r#"
sed -i '/^  replicas:/d' shop/templates/deployment.yaml
sed -i 's|^    {{- include "shop.selectorLabels".*|    app.kubernetes.io/name: shop-primary\n    app.kubernetes.io/instance: shop|' shop/templates/service.yaml
"#;

/// One from `helm create`, with its HTTPRoute and a Canary.
struct Chart<'a> {
    ns: &'a Namespace,
    folder: PathBuf,
}

impl<'a> Chart<'a> {
    async fn create(ns: &'a Namespace, edits: &str) -> Self {
        let folder = ns.folder();
        let script = format!("helm create shop\n{edits}");
        ns.shell(&folder, &script).succeeds().await;
        let own = json!({ "service": { "port": 8080, "targetPort": "http" } });
        let changes = merged(merged(crate::own_routes::own("shop"), own), manual_gate());
        let canary = json!({
            "apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": { "name": "shop" },
            "spec": merged(canary_spec(ns, "shop"), changes),
        });
        let values = json!({
            "image": { "repository": "lab.invalid/app" },
            "service": { "port": 8080 },
            "livenessProbe": null,
            "readinessProbe": { "httpGet": { "path": "/ready" }, "periodSeconds": 1, "timeoutSeconds": 5 },
            "httpRoute": {
                "enabled": true,
                "parentRefs": [{ "name": "gateway", "namespace": "default" }],
                "hostnames": [host(ns, "shop")],
                "rules": [{ "matches": [{ "path": { "type": "PathPrefix", "value": "/" } }] }],
            },
        });
        let write = |name, value: Value| std::fs::write(folder.join(name), value.to_string());
        write("shop/templates/canary.yaml", canary).unwrap();
        write("values.json", values).unwrap();
        Self { ns, folder }
    }

    async fn run(&self, script: &str) {
        let script = format!("export HELM_NAMESPACE=$NAMESPACE\n{script}");
        self.ns.shell(&self.folder, &script).succeeds().await;
    }

    async fn deploy(&self, version: u32) {
        let values = format!("-f values.json --set image.tag={version}");
        self.run(&format!("helm upgrade --install shop ./shop {values}"))
            .await;
    }

    /// The chart sets no variable, so only the pod's name tells an answer's version.
    async fn until_served_by(&self, traffic: &Traffic, side: &str, version: u32) {
        let (label, image) = (
            format!("app.kubernetes.io/name={side}"),
            format!("lab.invalid/app:{version}"),
        );
        let what = format!("a pod of {side} with {image}");
        let name = found(&what, async || {
            let pods = self.ns.list("Pod", &label).await;
            let runs = |pod: &&Value| {
                pod["spec"]["containers"][0]["image"] == image
                    && pod["metadata"]["deletionTimestamp"].is_null()
            };
            Some(
                pods.iter().find(runs)?["metadata"]["name"]
                    .as_str()?
                    .to_owned(),
            )
        });
        let name = name.await;
        traffic.until(&name, |it| it.body.contains(&name)).await;
    }

    async fn until_serin_owns_no_field(&self) {
        for kind in ["Deployment", "Service", "HTTPRoute"] {
            let owns_none = async || {
                let object = self.ns.get(kind, "shop").await;
                let entries = object["metadata"]["managedFields"].as_array().unwrap();
                entries.iter().all(|entry| entry["manager"] != "serin")
            };
            eventually(&format!("Serin to own nothing of the {kind}"), owns_none).await;
        }
    }
}

async fn promote(ns: &Namespace, app: &App<'_>) {
    app.at_gate("confirm-promotion").await;
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    app.at_rest().await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_created_chart_is_upgraded_rolled_back_and_uninstalled() {
    let ns = Namespace::managed().await;
    let chart = Chart::create(&ns, EDITS).await;
    let app = App::watch(&ns, "shop").await;
    chart.deploy(1).await;
    app.initialized().await;
    let traffic = app.traffic().await;

    chart.deploy(2).await;
    promote(&ns, &app).await;
    chart.until_served_by(&traffic, "shop-primary", 2).await;

    chart.deploy(3).await;
    app.at_gate("confirm-promotion").await;
    chart.until_serin_owns_no_field().await;
    chart.deploy(4).await;
    app.ends(Reason::Superseded).await;
    promote(&ns, &app).await;
    chart.until_served_by(&traffic, "shop-primary", 4).await;

    chart.run("helm rollback shop 2").await;
    app.at_gate("confirm-promotion").await;
    // An upgrade that changes nothing puts the whole route back, and Serin splits it again.
    chart.deploy(2).await;
    let weight = "/spec/rules/0/backendRefs/1/name";
    ns.until("HTTPRoute", "shop", weight, json!("shop-canary"))
        .await;
    promote(&ns, &app).await;
    chart.until_served_by(&traffic, "shop-primary", 2).await;
    chart.until_serin_owns_no_field().await;
    traffic.assert_none_failed();

    chart.run("helm uninstall shop --wait").await;
    until_nothing_is_left(&ns).await;
    chart.deploy(1).await;
}

/// This chart contradicts Serin in `replicas` and in the Service's selector.
#[tokio::test]
#[ignore = "slow"]
async fn an_unedited_chart_meets_no_conflict_and_can_drop_its_canary() {
    let ns = Namespace::managed().await;
    let chart = Chart::create(&ns, "").await;
    let app = App::watch(&ns, "shop").await;
    chart.deploy(1).await;
    app.initialized().await;
    chart.until_serin_owns_no_field().await;
    chart.deploy(2).await;
    promote(&ns, &app).await;
    chart.until_serin_owns_no_field().await;

    chart.run("rm shop/templates/canary.yaml").await;
    chart.deploy(2).await;
    let traffic = app.traffic().await;
    ns.until_gone("Canary", "shop").await;
    ns.until_gone("Deployment", "shop-primary").await;
    chart.until_served_by(&traffic, "shop", 2).await;
    chart.until_serin_owns_no_field().await;
    chart.deploy(3).await;
    chart.until_served_by(&traffic, "shop", 3).await;
}
