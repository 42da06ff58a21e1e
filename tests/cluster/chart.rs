//! Installing, upgrading and uninstalling. These tests replace CRDs, so they run one at a time.

mod packages;
mod values;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;

use crate::support::*;

const FLAGGER_CRDS: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/cluster/flagger-crds.yaml"
);

/// As part of a Helm release, which is what Flagger's `crd.create=true` does.
fn install_flaggers_crds(ns: &Namespace) {
    kubectl("delete crd canaries.flagger.app --ignore-not-found --timeout=2m").unwrap();
    let chart = lab_file("flagger-chart");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    let description = "{ apiVersion: v2, name: flagger, version: 1.44.0 }";
    std::fs::write(chart.join("Chart.yaml"), description).unwrap();
    std::fs::copy(FLAGGER_CRDS, chart.join("templates/crd.yaml")).unwrap();
    let chart = chart.to_str().unwrap();
    run("helm", &["-n", &ns.name, "install", "flagger", chart]).unwrap();
    kubectl("wait crd/canaries.flagger.app --for=condition=Established").unwrap();
}

#[track_caller]
fn assert_crds_are_current() {
    for crd in serde_saphyr::from_multiple::<Value>(&serin::api::crds_yaml()).unwrap() {
        let name = crd["metadata"]["name"].as_str().unwrap();
        let live = kubectl(&format!("get crd {name} -o json")).unwrap();
        let live: Value = serde_json::from_str(&live).unwrap();
        // The types make 1 and 1.0 the same number.
        let versions = |crd| {
            CustomResourceDefinition::deserialize(crd)
                .unwrap()
                .spec
                .versions
        };
        assert!(versions(&live) == versions(&crd), "{name} differs");
    }
}

fn minor_version() -> u32 {
    let version: Value = serde_json::from_str(&kubectl("get --raw /version").unwrap()).unwrap();
    version["minor"].as_str().unwrap().parse().unwrap()
}

fn rendered(values: &[&str]) -> Vec<Value> {
    let command = ["template", "serin", CHART, "--set=image.repository=serin"];
    serde_saphyr::from_multiple(&run("helm", &[&command, values].concat()).unwrap()).unwrap()
}

#[test]
fn needs_only_roles_for_a_list_of_namespaces() {
    for (scope, expected) in [("namespace=a", "a"), ("namespaces={a,b}", "a b default")] {
        let objects = rendered(&[&format!(
            "--set={scope},leaderElection.enabled=true,crd.apply=false"
        )]);
        let roles = objects.iter().filter(|object| object["rules"].is_array());
        let mut places: Vec<_> = roles
            .map(|role| role["metadata"]["namespace"].as_str().unwrap())
            .collect();
        places.sort_unstable();
        assert_eq!(places.join(" "), expected);
    }
}

#[test]
fn its_alert_rules_pass_promtool() {
    let objects = rendered(&["--set=prometheusRule.enabled=true,grafanaDashboard.enabled=true"]);
    let of = |kind| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    };
    let file = lab_file("rules.json");
    std::fs::write(&file, of("PrometheusRule")["spec"].to_string()).unwrap();
    run("promtool", &["check", "rules", file.to_str().unwrap()]).unwrap();
    run(
        "promtool",
        &["test", "rules", "tests/fixtures/rules-test.yaml"],
    )
    .unwrap();
    let dashboard: Value =
        serde_json::from_str(of("ConfigMap")["data"]["serin.json"].as_str().unwrap()).unwrap();
    assert_eq!(dashboard["title"], "Serin");
}

#[tokio::test]
async fn runs_restricted_and_uninstalls_all_but_the_crds_and_what_serves() {
    let ns = Namespace::unmanaged().await;
    let apps = Namespace::named("apps").await;
    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    kubectl(&format!("label namespace {} {restricted}", ns.name)).unwrap();
    let controller = Controller::install(&ns, &["--wait"]);
    let context = controller.pod().await["spec"]["containers"][0]["securityContext"].take();
    assert_eq!(context["readOnlyRootFilesystem"], true);
    let account = format!("--as=system:serviceaccount:{}:serin", ns.name);
    let may = |action| kubectl(&format!("auth can-i -n apps {account} {action}")).is_ok();
    assert!(may("create deployments"));
    for action in [
        "patch crds",
        "create pods",
        "create rolebindings",
        "create canaries",
        "get pods",
    ] {
        assert!(!may(action), "{action}");
    }

    let app = App::start(&apps, json!({})).await;
    let table = kubectl("get canaries -n apps").unwrap();
    let columns: Vec<_> = table.split_whitespace().take(5).collect();
    assert_eq!(columns, ["NAME", "STATUS", "WEIGHT", "REASON", "DEADLINE"]);
    let explained = kubectl("explain canaries.spec.analysis.webhooks.deadline").unwrap();
    assert_mentions(&explained, "confirm-");

    drop(controller);
    let kinds = "deployments,pods,jobs,serviceaccounts,clusterroles,clusterrolebindings";
    let left = kubectl(&format!(
        "get -n {} {kinds} -l app.kubernetes.io/instance=serin -o name",
        ns.name
    ));
    assert_eq!(left.unwrap(), "");
    assert_crds_are_current();
    assert!(apps.get("Canary", "shop").await.is_object());
    app.traffic().await.until_primary_serves(1).await;
}

#[tokio::test]
async fn refuses_to_start_on_flaggers_crds_until_an_upgrade_replaces_them() {
    let ns = Namespace::unmanaged().await;
    install_flaggers_crds(&ns);
    let stored = |name, changes| json!({ "spec": merged(canary_spec(&ns, name), changes) });
    let fraction = json!({ "analysis": { "threshold": 1.5 } });
    let no_steps = json!({ "analysis": { "stepWeight": 0 } });
    ns.create("Canary", "fraction", stored("fraction", fraction))
        .await;
    ns.create("Canary", "no-steps", stored("no-steps", no_steps))
        .await;
    ns.create("Canary", "flaggers", stored("flaggers", json!({})))
        .await;
    ns.create("Canary", "shop", stored("shop", json!({}))).await;
    ns.create("Deployment", "shop", deployment("shop")).await;
    let status =
        r#"{"status":{"phase":"Succeeded","lastAppliedSpec":"5d8","lastPromotedSpec":"5d8"}}"#;
    kubectl(&format!(
        "patch -n {} canary flaggers --subresource=status --type=merge -p {status}",
        ns.name
    ))
    .unwrap();

    let controller = Controller::install(&ns, &["--set=crd.apply=false"]);
    let exit = controller.first_exit().await;
    assert_ne!(exit["exitCode"], 0);
    assert_mentions(exit["message"].as_str().unwrap(), "serin crds");
    assert_eq!(ns.get("Canary", "shop").await.get("status"), None);

    controller
        .upgrade(&["--set=crd.apply=true,logLevel=debug", "--wait"])
        .await;
    run("helm", &["-n", &ns.name, "uninstall", "flagger", "--wait"]).unwrap();
    assert_crds_are_current();
    App::watch(&ns, "shop").await.initialized().await;
    for (name, field) in [("fraction", "threshold"), ("no-steps", "stepWeight")] {
        let field = format!("spec.analysis.{field}");
        assert_mentions(&ns.serin("check --cluster").exits(1).await, &field);
        if name == "no-steps" && minor_version() < 33 {
            // An older API server refuses any status for an object that breaks a rule of its CRD.
            let is_logged = async || controller.log().contains(&field);
            eventually("the log to name the field", is_logged).await;
        } else {
            let app = App::watch(&ns, name).await;
            let status = app.reason(Reason::InvalidSpec).await;
            assert_mentions(&status.message.unwrap(), &field);
        }
    }
    let steps = json!({ "spec": { "analysis": { "stepWeight": 50 } } });
    ns.patch("Canary", "no-steps", steps).await;
    let corrected = App::watch(&ns, "no-steps").await;
    corrected.reason(Reason::Initializing).await;
    // Its target and its primary are missing, so there is nothing to take over.
    let flaggers = App::watch(&ns, "flaggers").await;
    flaggers.reason(Reason::Initializing).await;
}

/// Puts a deleted CRD back when dropped, for the tests that follow.
struct DeletedCrd(String);

impl DeletedCrd {
    fn new(name: &str) -> Self {
        let path = lab_file(name).display().to_string();
        std::fs::write(&path, kubectl(&format!("get crd {name} -o json")).unwrap()).unwrap();
        kubectl(&format!("delete crd {name} --timeout=2m")).unwrap();
        Self(path)
    }
}

impl Drop for DeletedCrd {
    fn drop(&mut self) {
        run("kubectl", &["create", "-f", &self.0]).unwrap();
    }
}

#[tokio::test]
async fn waits_for_a_routers_missing_crd_while_the_target_serves() {
    let ns = Namespace::unmanaged().await;
    let deleted = DeletedCrd::new("virtualservices.networking.istio.io");
    let _controller = Controller::install(&ns, &["--wait"]);
    let traffic = serving(&ns, deployment("shop")).await;
    let service = json!({ "gatewayRefs": null });
    let changes = json!({ "provider": "istio", "service": service, "progressDeadlineSeconds": 3 });
    let app = App::canary(&ns, "shop", changes).await;

    let status = app.reason(Reason::InitializationTimedOut).await;
    assert_mentions(&status.message.unwrap(), "VirtualService");
    assert_eq!(ns.replicas("shop").await, 1);
    drop(deleted);
    app.initialized().await;
    assert_eq!(
        ns.get("VirtualService", "shop").await["spec"]["http"][0]["route"][0]["weight"],
        100
    );
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();
}

#[test]
fn the_migration_guides_dry_run_keeps_gates_open_and_catches_a_value_that_cannot_work() {
    let folder = lab_file("files/migration");
    std::fs::create_dir_all(&folder).unwrap();
    let guide = documented("migrating.md", "Try the install").replace("charts/serin", CHART);
    let (_, dry_run) = guide.split_once("> values.yaml\n").unwrap();
    let try_with = |values: &str| {
        std::fs::write(folder.join("values.yaml"), values).unwrap();
        let script = format!(
            "cd {}\n{}",
            folder.display(),
            dry_run.replace("serin-system", "migration")
        );
        run("sh", &["-ec", &script])
    };
    let manifests = try_with("meshProvider: istio").unwrap();
    assert_mentions(&manifests, "--gate-timeout-per-request");
    assert_mentions(
        &manifests,
        "--metrics-server=http://prometheus.flagger-system:9090",
    );
    assert_mentions(
        &try_with("meshProvider: envoy").unwrap_err(),
        "meshProvider",
    );
}
