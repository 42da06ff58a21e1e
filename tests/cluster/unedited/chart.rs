//! A chart from `helm create` of which no line is changed, and the tools that deliver it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use crate::commands::manual_gate;
use crate::support::*;

/// What such a chart tends to gain. `after` is in a later sync wave.
const MORE_TEMPLATES: &str = include_str!("more.yaml");

#[derive(Clone, Copy)]
pub enum Tool<'a> {
    Helm,
    ArgoCd(&'a ArgoCd),
}

pub struct Chart<'a> {
    pub ns: &'a Namespace,
    pub tool: Tool<'a>,
    folder: PathBuf,
    values: RefCell<Value>,
    deliveries: Cell<u32>,
}

/// The values for a version that answers with this status, once it has taken so long to start.
pub fn version(number: u32, status: u16, start_seconds: u32) -> Value {
    let settings = [
        ("VERSION", number),
        ("STATUS", status.into()),
        ("START_SECONDS", start_seconds),
    ];
    let annotations: Value = settings
        .map(|(name, value)| (name, value.to_string()))
        .into_iter()
        .collect();
    json!({ "image": { "tag": number.min(4).to_string() }, "podAnnotations": annotations })
}

impl<'a> Chart<'a> {
    pub async fn install(ns: &'a Namespace, tool: Tool<'a>) -> Self {
        let file = |name| json!({ "path": name, "fieldRef": { "fieldPath": format!("metadata.annotations['{name}']") } });
        let files = [
            "VERSION",
            "STATUS",
            "START_SECONDS",
            "IS_PRIMARY",
            "LOG",
            "FAIL_AFTER",
        ]
        .map(file);
        let values = json!({
            "image": { "repository": "lab.invalid/app" },
            "service": { "port": 8080 },
            "podAnnotations": { "IS_PRIMARY": "true" },
            "volumes": [{ "name": "settings", "downwardAPI": { "items": files } }],
            "volumeMounts": [{ "name": "settings", "mountPath": "/settings" }],
            "livenessProbe": null,
            "readinessProbe": { "httpGet": { "path": "/ready" }, "periodSeconds": 1, "timeoutSeconds": 5 },
            "autoscaling": { "enabled": true, "minReplicas": 2, "maxReplicas": 4 },
            "workers": 2,
            "httpRoute": {
                "enabled": true,
                "parentRefs": [{ "name": "gateway", "namespace": "default" }],
                "hostnames": [host(ns, "shop")],
                "rules": [{ "matches": [{ "path": { "type": "PathPrefix", "value": "/" } }] }],
            },
        });
        let chart = Self {
            ns,
            tool,
            folder: ns.folder(),
            values: values.into(),
            deliveries: 0.into(),
        };
        chart
            .run("git init -q .\nhelm create shop")
            .succeeds()
            .await;
        chart.write("shop/templates/more.yaml", MORE_TEMPLATES);
        if let Tool::ArgoCd(argo_cd) = tool {
            argo_cd.follow(ns, &chart.folder).await;
        }
        chart.deliver(version(1, 200, 0)).await;
        ns.until_ready("shop", 2).await;
        ns.until_ready("worker", 2).await;
        chart
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.join(name), text).unwrap();
    }

    pub fn run(&self, script: &str) -> Running {
        self.ns.shell(
            &self.folder,
            &format!("export HELM_NAMESPACE=$NAMESPACE\n{script}"),
        )
    }

    /// Those that `serin init` proposes with these arguments, but with steps that a test can wait for.
    pub async fn add_canaries(&self, arguments: &str) {
        let shorten = |spec: &mut Value| {
            spec["analysis"] = json!({ "interval": "1s", "threshold": 2, "stepWeights": [50] });
            if spec["targetRef"]["name"] == "shop" {
                let metrics = json!({ "analysis": { "metrics": [success_rate()] } });
                json_patch::merge(spec, &merged(manual_gate(), metrics));
            }
        };
        self.add_canaries_with(arguments, shorten).await;
    }

    pub async fn add_canaries_with(&self, arguments: &str, edit: impl Fn(&mut Value)) {
        let script = format!("serin init {arguments} -n $NAMESPACE > proposed.yaml");
        self.run(&script).succeeds().await;
        let proposed = std::fs::read_to_string(self.folder.join("proposed.yaml")).unwrap();
        let line = documented("pipelines.md", "Helm");
        let refresh: Value = serde_saphyr::from_str(&line).unwrap();
        let mut text = String::new();
        for canary in serde_saphyr::from_multiple::<Value>(&proposed).unwrap() {
            let mut canary = merged(canary, refresh.clone());
            if !has_mutating_policy() {
                canary["spec"]["refresh"] =
                    canary["metadata"]["annotations"][serin::api::REFRESH_ANNOTATION].clone();
            }
            edit(&mut canary["spec"]);
            self.ns.label_for_its_controller(&mut canary);
            text += &format!("---\n{canary}\n");
        }
        self.write("shop/templates/canaries.yaml", &text);
    }

    /// Changes the values, and starts the tool on them. Helm gets these flags.
    pub fn begin(&self, changes: Value, flags: &str) -> Running {
        json_patch::merge(&mut self.values.borrow_mut(), &changes);
        self.write("values.json", &self.values.borrow().to_string());
        self.deliveries.set(self.deliveries.get() + 1);
        match self.tool {
            Tool::Helm => self.run(&format!("helm upgrade --install shop ./shop -f values.json {flags}")),
            Tool::ArgoCd(_) => self.run(
                "git add shop values.json
                git -c user.name=test -c user.email= commit -q --allow-empty -m Release
                kubectl annotate -n argocd application $NAMESPACE --overwrite argocd.argoproj.io/refresh=normal",
            ),
        }
    }

    /// The same, and waits until they are applied. Gives the number of Helm's revision.
    pub async fn deliver(&self, changes: Value) -> u32 {
        self.begin(changes, "").succeeds().await;
        if let Tool::ArgoCd(argo_cd) = self.tool {
            let commit = self.run("git rev-parse HEAD").succeeds().await;
            let is_applied = async || {
                let sync = argo_cd.status(self.ns).await["sync"].take();
                sync["revision"] == commit && sync["status"] == "Synced"
            };
            eventually("Argo CD to apply the commit", is_applied).await;
        }
        self.deliveries.get()
    }

    /// What Argo CD must come to show, if it is the tool.
    pub async fn shows(&self, expected: &str) {
        if let Tool::ArgoCd(argo_cd) = self.tool {
            argo_cd.shows(self.ns, expected).await;
        }
    }

    /// With the tool's button, if it has one.
    pub async fn command(&self, verb: &str) {
        match self.tool {
            Tool::Helm => drop(self.ns.serin(&format!("{verb} shop")).succeeds().await),
            Tool::ArgoCd(argo_cd) => argo_cd.press(self.ns, verb).await,
        }
    }

    /// At a gate, the tool leaves the split route and the Service as they are.
    pub async fn assert_weights_hold(&self, traffic: &Traffic, version: u32) {
        let versions = async || {
            let route = self.ns.get("HTTPRoute", "shop").await["metadata"]["generation"].take();
            (
                route,
                self.ns.get("Service", "shop").await["metadata"]["resourceVersion"].take(),
            )
        };
        let before = versions().await;
        if let Tool::ArgoCd(argo_cd) = self.tool {
            argo_cd.refresh(self.ns).await;
        }
        self.shows("Synced Progressing Succeeded").await;
        traffic.assert_share(version, 50).await;
        assert_eq!(versions().await, before);
    }
}
