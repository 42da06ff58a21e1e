//! Serin, installed by Helm.
//!
//! Most tests share one controller, which watches every namespace. A test that stops or configures
//! the controller installs its own, and a label keeps the shared one away from its Canaries.

use std::io::{Seek, SeekFrom};
use std::sync::LazyLock;

use super::*;

pub const SHARED_NAMESPACE: &str = "serin-system";
pub const OWN_CONTROLLER_LABEL: &str = "has-own-controller";
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/serin");

/// Together the controllers request less than half of two cores, because `room` needs the other half.
const BUSY: &str = "--set=resources.requests.cpu=300m";
const QUIET: &str = "--set=resources.requests.cpu=50m";

pub fn install_shared_controller() {
    static INSTALLED: LazyLock<Result<String, String>> = LazyLock::new(|| {
        let selector = format!("--set=selector=!{OWN_CONTROLLER_LABEL}");
        helm_upgrade(
            SHARED_NAMESPACE,
            &[
                &selector,
                BUSY,
                "--set=jobHooks.enabled=true",
                "--create-namespace",
                "--wait",
            ],
        )
    });
    INSTALLED.as_ref().unwrap();
}

/// Keeps the shared controller stopped until it is dropped. Only for a test that runs alone.
pub struct WithoutSharedController;

impl WithoutSharedController {
    pub fn begin() -> Self {
        install_shared_controller();
        end_controller_pods(SHARED_NAMESPACE).unwrap();
        Self
    }
}

impl Drop for WithoutSharedController {
    fn drop(&mut self) {
        for command in ["scale --replicas=1", "rollout status --timeout=2m"] {
            let _ = kubectl(&format!("-n {SHARED_NAMESPACE} {command} deployment/serin"));
        }
    }
}

fn end_controller_pods(namespace: &str) -> Result<String, String> {
    let pods = "pods -l app.kubernetes.io/name=serin";
    kubectl(&format!(
        "-n {namespace} scale deployment/serin --replicas=0"
    ))?;
    kubectl(&format!(
        "-n {namespace} wait --for=delete {pods} --timeout=2m"
    ))
}

/// Installs or upgrades the release `serin`.
fn helm_upgrade(namespace: &str, options: &[&str]) -> Result<String, String> {
    let metrics = format!("--set=metricsServer={PROMETHEUS}");
    let release = ["upgrade", "--install", "serin", CHART, "-n", namespace];
    let image = "--set=image.repository=lab.invalid/serin,image.tag=dev";
    let settings = [image, &metrics, QUIET, "--timeout=2m"];
    run("helm", &[&release, &settings[..], options].concat())
}

pub fn controller_log(namespace: &str) -> String {
    let logs = |options| kubectl(&format!("logs -n {namespace} deployment/serin{options}"));
    logs(" --previous").unwrap_or_default() + &logs("").unwrap_or_default()
}

/// A release of the chart in a test's namespace. Uninstalled when dropped.
pub struct Controller<'a> {
    namespace: &'a Namespace,
}

impl<'a> Controller<'a> {
    /// A controller that manages only the namespace it runs in.
    pub fn confined(namespace: &'a Namespace, options: &[&str]) -> Self {
        let scope = format!("--set=namespace={}", namespace.name);
        Self::install(namespace, &[&[&scope, "--wait"], options].concat())
    }

    pub fn install(namespace: &'a Namespace, options: &[&str]) -> Self {
        let controller = Self { namespace };
        helm_upgrade(&namespace.name, options).unwrap();
        controller
    }

    /// The test goes on recording statuses while Helm runs.
    pub async fn upgrade(&self, options: &[&str]) {
        let name = self.namespace.name.clone();
        let options = Vec::from_iter(options.iter().map(ToString::to_string));
        let upgrade =
            move || helm_upgrade(&name, &Vec::from_iter(options.iter().map(String::as_str)));
        tokio::task::spawn_blocking(upgrade).await.unwrap().unwrap();
    }

    pub fn log(&self) -> String {
        controller_log(&self.namespace.name)
    }

    /// Null while there is none.
    pub async fn pod(&self) -> Value {
        let pods = self.namespace.list("Pod", "app.kubernetes.io/name=serin");
        pods.await.pop().unwrap_or_default()
    }

    pub async fn container(&self) -> Value {
        self.pod().await["status"]["containerStatuses"][0].clone()
    }

    /// Waits until the kubelet has replaced the first container, and tells how that one ended.
    pub async fn first_exit(&self) -> Value {
        let exit = async || {
            self.container().await["lastState"]
                .get("terminated")
                .cloned()
        };
        found("the controller to exit", exit).await
    }

    /// Signals the process through containerd, since Kubernetes always sends SIGTERM first.
    pub async fn signal(&self, signal: &str) {
        let container = self.container().await;
        let id = container["containerID"].as_str().unwrap();
        let id = id.trim_start_matches("containerd://");
        let socket = format!("--address={}", lab_file("containerd.sock").display());
        let kill = [&socket, "-n", "k8s.io", "tasks", "kill", "-s", signal, id];
        run("ctr", &kill).unwrap();
    }

    /// Freezes the process first, since a busy kubelet can take seconds to act.
    pub async fn stop(&self) {
        self.signal("SIGSTOP").await;
        self.scale(0).await;
        let stopped = async || self.pod().await.is_null();
        eventually("the controller to stop", stopped).await;
    }

    pub async fn start(&self) {
        self.scale(1).await;
    }

    async fn scale(&self, replicas: u32) {
        let changes = json!({ "spec": { "replicas": replicas } });
        self.namespace.patch("Deployment", "serin", changes).await;
    }

    /// The verb and path of each request in the audit log. A watch is logged when it ends.
    pub fn requests(&self) -> Vec<String> {
        audited_requests(&self.namespace.name, 0)
    }
}

/// Those of the account `serin` in this namespace, from a byte of the audit log on.
pub fn audited_requests(namespace: &str, from: u64) -> Vec<String> {
    let user = format!("\"system:serviceaccount:{namespace}:serin\"");
    let mut log = std::fs::File::open(lab_file("log/audit.jsonl")).unwrap();
    log.seek(SeekFrom::Start(from)).unwrap();
    let log = std::io::read_to_string(log).unwrap();
    let whole_and_own =
        |line: &&str| line.starts_with('{') && line.ends_with('\n') && line.contains(&user);
    let entries = log.split_inclusive('\n').filter(whole_and_own);
    entries
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .map(|entry| format!("{} {}", entry["verb"], entry["requestURI"]).replace('"', ""))
        .collect()
}

impl Drop for Controller<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("--- the controller's log\n{}", self.log());
        }
        // Helm removes the role first, and a refused request would fail the whole run.
        let namespace = &self.namespace.name;
        let _ = end_controller_pods(namespace);
        let _ = run("helm", &["uninstall", "serin", "-n", namespace]);
    }
}

/// Whether the lab's API server holds a new template by itself. If not, it refuses what it cannot hold.
pub fn has_mutating_policy() -> bool {
    kubectl("get mutatingadmissionpolicies").is_ok()
}
