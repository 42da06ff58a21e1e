//! A test's namespace, and the objects in it.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client};

use super::*;

const KINDS: &[(&str, &str, &str)] = &[
    (
        "",
        "v1",
        "ConfigMap Event Namespace PersistentVolumeClaim Pod ResourceQuota Secret Service",
    ),
    (
        "apps",
        "v1",
        "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    ),
    ("argoproj.io", "v1alpha1", "Application AppProject Rollout"),
    ("apisix.apache.org", "v2", "ApisixRoute"),
    ("autoscaling", "v2", "HorizontalPodAutoscaler"),
    ("batch", "v1", "CronJob Job"),
    ("coordination.k8s.io", "v1", "Lease"),
    (
        "flagger.app",
        "v1beta1",
        "AlertProvider Canary MetricTemplate",
    ),
    (
        "gateway.networking.k8s.io",
        "v1",
        "BackendTLSPolicy Gateway GRPCRoute HTTPRoute",
    ),
    (
        "networking.istio.io",
        "v1",
        "DestinationRule VirtualService",
    ),
    ("gloo.solo.io", "v1", "Upstream"),
    ("keda.sh", "v1alpha1", "ScaledObject"),
    ("networking.k8s.io", "v1", "Ingress NetworkPolicy"),
    ("policy", "v1", "PodDisruptionBudget"),
    ("projectcontour.io", "v1", "HTTPProxy"),
    (
        "serin.flagger.app",
        "v1alpha1",
        "RolloutPolicy RolloutTemplate",
    ),
    ("traefik.io", "v1alpha1", "IngressRoute TraefikService"),
];

/// Deleted when dropped, after printing what is in it if the test has failed.
pub struct Namespace {
    pub name: String,
    client: Client,
    is_managed: bool,
}

impl Namespace {
    /// A namespace that the shared controller manages.
    pub async fn managed() -> Self {
        Self::unmanaged().await.into_managed()
    }

    pub fn into_managed(mut self) -> Self {
        install_shared_controller();
        self.is_managed = true;
        self
    }

    /// Keeps the shared controller away from a Canary that is for the test's own.
    pub fn label_for_its_controller(&self, object: &mut Value) {
        if object["kind"] == "Canary" && !self.is_managed {
            object["metadata"]["labels"][OWN_CONTROLLER_LABEL] = json!("true");
        }
    }

    /// A namespace for a test that brings its own [`Controller`].
    pub async fn unmanaged() -> Self {
        let name = test_name().replace("::", "-").replace('_', "-");
        Self::named(format!("{name:.50}").trim_end_matches('-')).await
    }

    pub async fn named(name: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = Client::try_default().await.unwrap();
        let metadata = json!({ "name": name, "labels": { "serin-test": "true" } });
        let object = serde_json::from_value(json!({ "metadata": metadata })).unwrap();
        let all = Api::<DynamicObject>::all_with(client.clone(), &resource("Namespace"));
        all.create(&Default::default(), &object).await.unwrap();
        let name = name.to_owned();
        Self {
            name,
            client,
            is_managed: false,
        }
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.name, &resource(kind))
    }

    /// Gives the API server's message if it refuses.
    pub async fn try_create(&self, kind: &str, name: &str, body: Value) -> Result<(), String> {
        let version = resource(kind).api_version;
        let head = json!({ "apiVersion": version, "kind": kind, "metadata": { "name": name } });
        let mut object = merged(body, head);
        self.label_for_its_controller(&mut object);
        let object = serde_json::from_value(object).unwrap();
        let created = self.api(kind).create(&Default::default(), &object).await;
        created.map(drop).map_err(|error| error.to_string())
    }

    pub async fn create(&self, kind: &str, name: &str, body: Value) {
        self.try_create(kind, name, body).await.unwrap();
    }

    /// As `kubectl replace`, but for its `resourceVersion`, which any write of status makes fail.
    pub async fn replace(&self, kind: &str, name: &str, body: Value) {
        self.try_replace(kind, name, body).await.unwrap();
    }

    /// Gives what the API server has stored, or its refusal.
    pub async fn try_replace(&self, kind: &str, name: &str, body: Value) -> Result<Value, String> {
        let head = json!({ "apiVersion": resource(kind).api_version, "kind": kind });
        let object = serde_json::from_value(merged(body, head)).unwrap();
        let options = kube::api::PostParams {
            field_manager: Some("kubectl-replace".into()),
            ..Default::default()
        };
        let api = self.api(kind);
        let stored = api.replace(name, &options, &object).await;
        stored
            .map(|it| json!(it))
            .map_err(|error| error.to_string())
    }

    pub async fn patch(&self, kind: &str, name: &str, changes: Value) {
        let (api, patch) = (self.api(kind), Patch::Merge(changes));
        let options = PatchParams::default().validation_strict();
        api.patch(name, &options, &patch).await.unwrap();
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        let api = self.api(kind);
        api.delete(name, &Default::default()).await.unwrap();
    }

    /// Null if there is no such object.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        json!(self.api(kind).get_opt(name).await.unwrap())
    }

    /// Like [`Self::get`], in the version and scope that a router writes.
    pub async fn get_as(&self, kind: serin::object::Kind, name: &str) -> Value {
        let gvk = GroupVersionKind::gvk(kind.group, kind.version, kind.kind);
        let (client, resource) = (self.client.clone(), ApiResource::from_gvk(&gvk));
        let api: Api<DynamicObject> = if kind.is_namespaced {
            Api::namespaced_with(client, &self.name, &resource)
        } else {
            Api::all_with(client, &resource)
        };
        json!(api.get_opt(name).await.unwrap())
    }

    pub async fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        let selector = ListParams::default().labels(labels);
        let objects = self.api(kind).list(&selector).await.unwrap();
        objects.iter().map(|object| json!(object)).collect()
    }

    /// Waits until the object's value at the JSON `pointer` is `expected`.
    pub async fn until(&self, kind: &str, name: &str, pointer: &str, expected: Value) {
        let what = format!("{kind} {name} to have {expected} at {pointer:?}");
        let holds = async || self.get(kind, name).await.pointer(pointer) == Some(&expected);
        eventually(&what, holds).await;
    }

    pub async fn until_ready(&self, deployment: &str, pods: u32) {
        self.until(
            "Deployment",
            deployment,
            "/status/readyReplicas",
            json!(pods),
        )
        .await;
    }

    pub async fn until_gone(&self, kind: &str, name: &str) {
        self.until(kind, name, "", Value::Null).await;
    }

    pub async fn replicas(&self, deployment: &str) -> Value {
        self.get("Deployment", deployment).await["spec"]["replicas"].take()
    }

    /// Runs kubectl here, with arguments that are separated by spaces.
    pub fn kubectl(&self, arguments: &str) -> Result<String, String> {
        kubectl(&format!("--namespace={} {arguments}", self.name))
    }

    fn report(&self) {
        let name = &self.name;
        let routes = "httproutes,virtualservices --output=jsonpath={.items[*]['spec','status']}";
        for command in [
            "get canaries --output=jsonpath-as-json={.items[*].status}",
            "get deployments,daemonsets,statefulsets,pods,services,hpa,configmaps",
            &format!("get {routes}"),
            "events",
        ] {
            let (Ok(text) | Err(text)) = self.kubectl(command);
            println!("--- kubectl {command}\n{text}");
        }
        let log = controller_log(SHARED_NAMESPACE);
        let own = log.lines().filter(|line| line.contains(name));
        own.for_each(|line| println!("{line}"));
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.report();
        }
        let _ = kubectl(&format!("delete namespace {} --wait=false", self.name));
        if !self.is_managed {
            // The test's controller is ending, so nothing else would let its Canaries go. Once they
            // are deleted, it cannot put their finalizers back.
            let _ = self.kubectl("delete canaries --all --wait=false");
            let release = r#"--type=merge -p={"metadata":{"finalizers":null}}"#;
            for canary in self
                .kubectl("get canaries -o name")
                .unwrap_or_default()
                .lines()
            {
                let _ = self.kubectl(&format!("patch {canary} {release}"));
            }
        }
    }
}

pub fn resource(kind: &str) -> ApiResource {
    let lists_it = |(.., kinds): &&(_, _, &str)| kinds.split(' ').any(|known| known == kind);
    let (group, version, _) = KINDS.iter().find(lists_it).expect("a kind in KINDS");
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}
