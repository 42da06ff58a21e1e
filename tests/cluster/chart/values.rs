//! What the chart makes of its values, and of those that were written for Flagger's chart.

use super::rendered;
use crate::support::*;

const EVERY_FLAGGER_VALUE: &str = "--values=tests/fixtures/flagger/every-value.yaml";
const DIGEST: &str = "sha256:00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
const SPREAD: &str = r#"--set-json=topologySpreadConstraints=[{"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"DoNotSchedule"}]"#;

/// The objects as the API server would store them. Helm's own dry run does not have them validated.
fn accepted(values: &[&str]) -> Vec<Value> {
    let file = lab_file("rendered.json");
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": rendered(values) });
    std::fs::write(&file, list.to_string()).unwrap();
    let create = format!("create --dry-run=server -o yaml -f {}", file.display());
    serde_saphyr::from_multiple(&kubectl(&create).unwrap()).unwrap()
}

fn named<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let is_it = |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == name;
    objects.iter().find(is_it).unwrap()
}

/// The specs of the controller's pod, the CRD Job's and the tester's.
fn pods(objects: &[Value]) -> [&Value; 3] {
    [
        ("Deployment", "serin"),
        ("Job", "serin-crds"),
        ("Deployment", "serin-tester"),
    ]
    .map(|(kind, name)| &named(objects, kind, name)["spec"]["template"]["spec"])
}

#[test]
#[rustfmt::skip]
fn refuses_values_that_cannot_work() {
    let image = "--set=image.repository=serin";
    for (values, expected) in [
        (&["--set=logLevel=info"][..], "image.repository is required"),
        (&[EVERY_FLAGGER_VALUE], "which is Flagger's image"),
        (&[image, "--set=gateDeadline=5min"], "gateDeadline"),
        (&[image, "--set=meshProvider=envoy"], "meshProvider"),
        (&[image, "--set=metricServer=http://typo"], "metricServer"),
        (&[image, "--set=metricsServer=prometheus:9090"], "metricsServer"),
        (&[image, "--set=image.digest=0011"], "digest"),
        (&[image, "--set=podAnnotations.a.b=c"], "podAnnotations"),
        (&[image, "--set=additionalVolumes.name=a"], "additionalVolumes"),
        (&[image, "--set=extraArgs={-log-level=debug}"], "the flag log-level"),
        (&[image, "--set=extraArgs={--namespace,a}"], "the flag namespace"),
        (&[image, "--set=extraArgs={-l,shard=a}"], "the flag l,"),
        (&[image, "--kube-version=1.28.9"], ">=1.29"),
    ] {
        let refusal = run("helm", &[&["template", CHART], values].concat());
        assert_mentions(&refusal.unwrap_err(), expected);
    }
    assert!(!rendered(&["--kube-version=1.29.0-eks-1"]).is_empty());
}

#[test]
fn takes_flaggers_values_and_keeps_their_urls_in_a_secret() {
    let values = concat!(
        "--values=",
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/flagger/values.yaml"
    );
    let objects = rendered(&[values]);
    let of = |kind| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    };
    let pod = &of("Deployment")["spec"]["template"]["spec"];
    for flag in [
        "--selector-labels=app,tier",
        "--include-label-prefix=team",
        "--enable-config-tracking=false",
        "--no-cross-namespace-refs",
        "--slack-channel=releases",
        "--cluster-name=eu-1",
        "--enable-leader-election",
        "--kubeconfig-service-mesh=/etc/serin/mesh/kubeconfig",
    ] {
        assert_mentions(&pod["containers"][0]["args"].to_string(), flag);
    }
    assert!(!json!(objects).to_string().contains("T0KEN"));
    assert!(of("Secret")["data"]["SLACK_URL"].is_string());
    assert_eq!(
        of("ServiceMonitor")["spec"]["endpoints"][0]["honorLabels"],
        true
    );
    assert_eq!(of("PodDisruptionBudget")["spec"]["minAvailable"], 1);
    let image = "--set=image.repository=serin";
    let notes = run(
        "helm",
        &["install", "serin", CHART, image, values, "--dry-run=client"],
    )
    .unwrap();
    for value in ["threadiness", "prometheus.install", "crd.create"] {
        assert_mentions(&notes, &format!("WARNING: {value} "));
    }
}

#[test]
fn every_value_of_flaggers_gives_objects_that_the_api_server_accepts() {
    let objects = accepted(&[EVERY_FLAGGER_VALUE]);
    let deployment = named(&objects, "Deployment", "serin");
    let metadata = &deployment["metadata"];
    assert_eq!(metadata["annotations"]["example.com/reload"], "true");
    assert_eq!(metadata["labels"]["tier"], "1");
    let pod = &deployment["spec"]["template"];
    let annotations = &pod["metadata"]["annotations"];
    assert_eq!(annotations["sidecar.istio.io/inject"], "false");
    assert_eq!(annotations["example.com/budget"], "25000000");
    let avoided = &pod["spec"]["affinity"]["podAntiAffinity"];
    let term = &avoided["preferredDuringSchedulingIgnoredDuringExecution"][0]["podAffinityTerm"];
    assert_eq!(term["labelSelector"], deployment["spec"]["selector"]);
    let receivers = named(&objects, "Secret", "serin-receivers");
    assert!(receivers["data"]["MSTEAMS_PROXY_URL"].is_string());
}

#[test]
fn the_policy_for_linkerds_prometheus_names_the_controller_which_is_then_meshed() {
    let injection = |objects: &[Value]| {
        let pod = &named(objects, "Deployment", "serin")["spec"]["template"];
        pod["metadata"]["annotations"]["linkerd.io/inject"].clone()
    };
    assert!(injection(&rendered(&[])).is_null());
    let objects = rendered(&["--set=linkerdAuthPolicy.create=true", "--namespace=tools"]);
    assert_eq!(injection(&objects), "enabled");
    let policy = named(&objects, "AuthorizationPolicy", "serin.tools");
    assert_eq!(policy["metadata"]["namespace"], "linkerd-viz");
    assert_eq!(
        policy["spec"]["requiredAuthenticationRefs"],
        json!([{ "kind": "ServiceAccount", "name": "serin", "namespace": "tools" }])
    );
}

#[test]
fn the_digest_and_the_security_context_reach_every_pod() {
    let values = format!(
        "--set=tester.enabled=true,image.digest={DIGEST},podSecurityContext.fsGroup=7,nodeSelector.spot=false"
    );
    let objects = accepted(&[&values, SPREAD]);
    for pod in pods(&objects) {
        assert_eq!(pod["containers"][0]["image"], format!("serin@{DIGEST}"));
        assert_eq!(pod["securityContext"]["fsGroup"], 7);
        assert_eq!(pod["nodeSelector"]["spot"], "false");
    }
    let controller = &named(&objects, "Deployment", "serin")["spec"];
    let spread = &controller["template"]["spec"]["topologySpreadConstraints"][0];
    assert_eq!(spread["labelSelector"], controller["selector"]);

    let objects = rendered(&[&values, "--set=tester.image.repository=tools"]);
    let [.., tester] = pods(&objects);
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(tester["containers"][0]["image"], format!("tools:{version}"));
}

#[tokio::test]
async fn with_flaggers_values_it_promotes_and_asks_for_a_metrics_server_only_when_needed() {
    let ns = Namespace::unmanaged().await;
    let more = "--set=metricsServer=,extraArgs={-threadiness,3},podSecurityContext.fsGroup=7";
    let controller = Controller::confined(&ns, &[EVERY_FLAGGER_VALUE, SPREAD, more]);
    assert_mentions(&controller.log(), "--threadiness is a flag of Flagger's");
    let app = App::start(&ns, json!({})).await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;

    let measured = json!({ "spec": { "analysis": { "metrics": [success_rate()] } } });
    ns.patch("Canary", "shop", measured).await;
    let status = app.reason(Reason::InvalidSpec).await;
    assert_mentions(&status.message.unwrap(), "spec.metricsServer");
}
