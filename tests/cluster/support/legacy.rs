//! What Flagger leaves behind, laid out from a recording, with the field owners that it would have.

use super::*;

pub const RECORDINGS: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/flagger/recorded"
);

pub struct Legacy<'a> {
    namespace: &'a Namespace,
    case: String,
    /// Applied to the text of each recording.
    replacements: Vec<(String, String)>,
    /// Merged into the Canary's spec.
    changes: Value,
    /// Set if the case is made to serve through the lab's gateway.
    host: Option<String>,
}

impl<'a> Legacy<'a> {
    pub fn recorded(namespace: &'a Namespace, case: &str) -> Self {
        install_crds();
        Self {
            namespace,
            case: case.into(),
            replacements: Vec::new(),
            changes: json!({}),
            host: None,
        }
    }

    /// The plain Gateway API case, under this name and with the lab's app and gateway.
    pub fn serving(namespace: &'a Namespace, name: &str, changes: Value) -> Self {
        let pairs = [
            ("shop", name),
            ("lab.invalid/busybox:1", "lab.invalid/app:1"),
            ("RELEASE", "VERSION"),
            ("name: public", "name: gateway"),
            ("namespace: edge", "namespace: default"),
            (
                "terminationGracePeriodSeconds: 1",
                "terminationGracePeriodSeconds: 5",
            ),
        ];
        let host = host(namespace, name);
        let own = json!({ "service": { "hosts": [host] }, "analysis": { "interval": "3s", "webhooks": null } });
        Self {
            replacements: pairs.map(|(from, to)| (from.into(), to.into())).into(),
            changes: merged(own, changes),
            host: Some(host),
            ..Self::recorded(namespace, "gatewayapi-plain")
        }
    }

    pub fn objects(&self, file: &str) -> Vec<Value> {
        let mut text =
            std::fs::read_to_string(format!("{RECORDINGS}/{}/{file}.yaml", self.case)).unwrap();
        for (from, to) in &self.replacements {
            text = text.replace(from, to);
        }
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        for object in &mut objects {
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .remove("namespace");
            match (object["kind"].as_str().unwrap(), &self.host) {
                ("Canary", _) if file == "input" => {
                    json_patch::merge(&mut object["spec"], &self.changes);
                    let maker = if self.host.is_some() {
                        "test"
                    } else {
                        "recording"
                    };
                    object["metadata"]["labels"]["made-by"] = json!(maker);
                }
                ("HTTPRoute", Some(host)) => object["spec"]["hostnames"] = json!([host]),
                ("Deployment", Some(_)) => {
                    let probe = container(&mut deployment(""))["readinessProbe"].take();
                    container(object)["readinessProbe"] = probe;
                }
                _ => {}
            }
            self.namespace.label_for_its_controller(object);
        }
        objects
    }

    pub fn canary(&self) -> Value {
        self.objects("input")
            .into_iter()
            .find(|it| it["kind"] == "Canary")
            .unwrap()
    }

    pub fn name(&self) -> String {
        self.canary()["metadata"]["name"].as_str().unwrap().into()
    }

    async fn kubectl(&self, arguments: &str, object: &Value) -> Result<Value, String> {
        let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
        let file =
            lab_file(&format!("{}-{kind}-{name}.json", self.namespace.name).replace('"', ""));
        std::fs::write(&file, object.to_string()).unwrap();
        let arguments = arguments.replace("FILE", file.to_str().unwrap());
        let line = format!(
            "-n {} {arguments} -o json --show-managed-fields",
            self.namespace.name
        );
        let output = tokio::task::spawn_blocking(move || kubectl(&line))
            .await
            .unwrap()?;
        Ok(serde_json::from_str(&output).unwrap())
    }

    pub async fn live(&self, object: &Value) -> Value {
        self.kubectl("get -f FILE", object).await.unwrap()
    }

    pub async fn apply_as_user(&self, file: &str) {
        for object in self.objects(file) {
            self.kubectl("apply --server-side --force-conflicts -f FILE", &object)
                .await
                .unwrap();
        }
    }

    /// Creates the object, or else merges it into the one that exists.
    pub async fn write_as_flagger(&self, mut object: Value) {
        if object["kind"] == "Canary" {
            return self.set_status(object["status"].take()).await;
        }
        if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
            owner["uid"] =
                self.namespace.get("Canary", &self.name()).await["metadata"]["uid"].take();
        }
        if self
            .kubectl("create --field-manager=flagger -f FILE", &object)
            .await
            .is_err()
        {
            let patch = "patch --field-manager=flagger --type=merge -f FILE --patch-file FILE";
            self.kubectl(patch, &object).await.unwrap();
        }
    }

    /// What a running Flagger does at each tick: it replaces each of its objects that has a label or
    /// an annotation which it does not know. Returns the kinds that it has replaced.
    pub async fn remove_marks(&self) -> Vec<&'static str> {
        let (name, mut replaced) = (self.name(), Vec::new());
        let services = ["", "-primary", "-canary"].map(|suffix| ("Service", suffix));
        for (kind, suffix) in services.into_iter().chain([("HTTPRoute", "")]) {
            let live = self.namespace.get(kind, &format!("{name}{suffix}")).await;
            let mut bare = live.clone();
            for field in ["labels", "annotations"] {
                if let Some(entries) = bare["metadata"].get_mut(field) {
                    let entries = entries.as_object_mut().unwrap();
                    entries.retain(|key, _| !key.starts_with("serin.flagger.app/"));
                }
            }
            let replace = "replace --field-manager=flagger -f FILE";
            // After a conflict, the next tick tries again.
            if bare != live && self.kubectl(replace, &bare).await.is_ok() {
                replaced.push(kind);
            }
        }
        replaced
    }

    /// Replaces the whole status, as Flagger does, with the present time unless it has one.
    pub async fn set_status(&self, status: Value) {
        let status = merged(
            json!({ "lastTransitionTime": Timestamp::now().to_string() }),
            status,
        );
        let patch = json!([{ "op": "add", "path": "/status", "value": status }]);
        let patch = kube::api::Patch::<()>::Json(serde_json::from_value(patch).unwrap());
        let params = kube::api::PatchParams {
            field_manager: Some("flagger".into()),
            ..Default::default()
        };
        let canaries = self.namespace.api("Canary");
        canaries
            .patch_status(&self.name(), &params, &patch)
            .await
            .unwrap();
    }

    pub fn status_in(&self, file: &str) -> Value {
        self.objects(file)[0]["status"].take()
    }

    /// The status comes last, as it does from Flagger.
    async fn lay(&self, file: &str) {
        for object in self.objects(file).into_iter().rev() {
            self.write_as_flagger(object).await;
        }
    }

    pub async fn initialized(self) -> Self {
        self.apply_as_user("input").await;
        self.lay("initialized").await;
        self.until_rolled_out("-primary").await;
        self
    }

    /// The user's next revision, with running pods.
    pub async fn start_canary(&self) {
        self.apply_as_user("release").await;
        let least =
            (self.objects("input").iter()).find_map(|it| it["spec"]["minReplicas"].as_u64());
        let target = &self.canary()["spec"]["targetRef"];
        let spec = match target["kind"].as_str().unwrap() {
            "Deployment" => json!({ "replicas": least.unwrap_or(1) }),
            "DaemonSet" => {
                json!({ "template": { "spec": { "nodeSelector": { "flagger.app/scale-to-zero": null } } } })
            }
            _ => return,
        };
        let (kind, version) = (&target["kind"], &target["apiVersion"]);
        let patch = json!({ "apiVersion": version, "kind": kind, "metadata": { "name": target["name"] }, "spec": spec });
        self.write_as_flagger(patch).await;
        self.until_rolled_out("").await;
    }

    pub async fn midway(self) -> Self {
        let legacy = self.initialized().await;
        legacy.start_canary().await;
        legacy.lay("midway").await;
        legacy
    }

    pub async fn until_rolled_out(&self, suffix: &str) {
        let target = &self.canary()["spec"]["targetRef"];
        let [kind, name] = ["kind", "name"].map(|field| target[field].as_str().unwrap());
        let is_done = async || {
            let live = self.namespace.get(kind, &format!("{name}{suffix}")).await;
            let count = |fields: [&str; 2]| {
                fields
                    .iter()
                    .find_map(|field| live["status"][field].as_u64())
            };
            let ready = count(["readyReplicas", "numberReady"]).filter(|pods| *pods > 0);
            live["status"]["observedGeneration"] == live["metadata"]["generation"]
                && ready.is_some()
                && ready == count(["updatedReplicas", "updatedNumberScheduled"])
                && ready == count(["replicas", "desiredNumberScheduled"])
        };
        if kind != "Service" {
            eventually("its pods", is_done).await;
        }
    }

    pub async fn set_weight(&self, weight: u8) {
        let mut route = self.objects("midway").pop().unwrap();
        let backends = &mut route["spec"]["rules"][0]["backendRefs"];
        (backends[0]["weight"], backends[1]["weight"]) = (json!(100 - weight), json!(weight));
        self.write_as_flagger(route).await;
    }

    /// Writes the second version into the primary, with this variable beside it.
    pub async fn write_primary(&self, variable: Option<Value>) {
        let mut primary = self.objects("initialized").remove(2);
        let variables = [json!({ "name": "VERSION", "value": "2" })]
            .into_iter()
            .chain(variable);
        container(&mut primary)["env"] = variables.collect();
        self.write_as_flagger(primary).await;
    }

    pub async fn primary_pods(&self) -> Vec<Value> {
        let pods = self
            .namespace
            .list("Pod", &format!("app={}-primary", self.name()))
            .await;
        let staying = pods
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        staying.map(|pod| pod["metadata"]["uid"].clone()).collect()
    }

    pub async fn app(&self) -> App<'a> {
        App::watch(self.namespace, &self.name()).await
    }
}
