//! Argo CD, with the settings that `serin argocd` prints. Only one can run, because of a socket's name.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command};

use super::*;

/// Its controller, its repository server and their cache. They are killed when this is dropped.
pub struct ArgoCd {
    processes: Vec<Child>,
    ns: Namespace,
}

/// With an open schema, and with no subresource, since Argo CD writes its status with the rest.
fn define(kind: &str, plural: &str) -> Value {
    let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let version = json!({ "name": "v1alpha1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.argoproj.io") },
        "spec": {
            "group": "argoproj.io",
            "names": { "kind": kind, "plural": plural },
            "scope": "Namespaced",
            "versions": [version],
        },
    })
}

impl ArgoCd {
    pub async fn start() -> Self {
        let ns = Namespace::named("argocd").await;
        let folder = ns.folder();
        let kinds = [
            define("Application", "applications"),
            define("AppProject", "appprojects"),
        ];
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": kinds });
        std::fs::write(folder.join("crds.json"), list.to_string()).unwrap();
        let metadata = json!({ "labels": { "app.kubernetes.io/part-of": "argocd" } });
        // Tracking by label claims more than the default does, since copies of an object keep its labels.
        let data = json!({ "application.resourceTrackingMethod": "label" });
        ns.create(
            "ConfigMap",
            "argocd-cm",
            json!({ "metadata": metadata, "data": data }),
        )
        .await;
        let key = json!({ "server.secretkey": "lab" });
        ns.create(
            "Secret",
            "argocd-secret",
            json!({ "metadata": metadata, "stringData": key }),
        )
        .await;
        let script =
            "kubectl apply -f crds.json\nkubectl wait -f crds.json --for condition=Established\n"
                .to_owned()
                + &documented("pipelines.md", "Argo CD")
                + "kubectl get configmap argocd-cm -n argocd -o yaml > argocd-cm.yaml";
        ns.shell(&folder, &script).succeeds().await;
        let project =
            json!({ "sourceRepos": ["*"], "destinations": [{ "server": "*", "namespace": "*" }] });
        ns.create("AppProject", "default", json!({ "spec": project }))
            .await;

        let [cache, repos, metrics, own_metrics] = [(); 4].map(|()| unused_port());
        let start = |program: &str, name: &str, arguments: String| {
            let log = File::create(lab_file(&format!("log/{name}.log"))).unwrap();
            let mut command = Command::new(program);
            command.args(arguments.split(' ')).current_dir(&folder);
            command
                .env("ARGOCD_BINARY_NAME", name)
                .env("ARGOCD_FAKE_IN_CLUSTER", "true");
            command
                .env("ARGOCD_GPG_ENABLED", "false")
                .env("ARGOCD_PLUGINSOCKFILEPATH", &folder);
            // After this many seconds it trusts its cache, which can lag by more than the usual 2 on two cores.
            command.env("ARGOCD_SYNC_WAVE_DELAY", "5");
            command.env("TMPDIR", &folder).env("HOME", &folder);
            command
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap()
        };
        let redis = format!("--redis 127.0.0.1:{cache}");
        let processes = vec![
            start(
                "valkey-server",
                "valkey",
                format!("--bind 127.0.0.1 --port {cache}"),
            ),
            start(
                "argocd",
                "argocd-repo-server",
                format!(
                    "{redis} --address 127.0.0.1 --port {repos} --metrics-address 127.0.0.1 --metrics-port {metrics} --disable-tls"
                ),
            ),
            start(
                "argocd",
                "argocd-application-controller",
                format!(
                    "{redis} -n argocd --repo-server 127.0.0.1:{repos} --repo-server-plaintext --metrics-port {own_metrics}"
                ),
            ),
        ];
        Self { processes, ns }
    }

    /// Has it keep the namespace as the chart `shop` in this Git repository says, with self-heal and pruning.
    pub async fn follow(&self, ns: &Namespace, repository: &Path) {
        let spec = json!({
            "project": "default",
            "source": {
                "repoURL": format!("file://{}", repository.display()),
                "path": "shop",
                "helm": { "releaseName": "shop", "valueFiles": ["../values.json"] },
            },
            "destination": { "server": "https://kubernetes.default.svc", "namespace": ns.name },
            // Its five retries of a failed sync would add up to minutes.
            "syncPolicy": { "automated": { "prune": true, "selfHeal": true }, "retry": { "limit": 1, "backoff": { "duration": "2s", "factor": 1 } } },
        });
        self.ns
            .create("Application", &ns.name, json!({ "spec": spec }))
            .await;
    }

    pub async fn add_sync_option(&self, ns: &Namespace, option: &str) {
        let spec = json!({ "syncPolicy": { "syncOptions": [option] } });
        self.ns
            .patch("Application", &ns.name, json!({ "spec": spec }))
            .await;
    }

    pub async fn status(&self, ns: &Namespace) -> Value {
        self.ns.get("Application", &ns.name).await["status"].take()
    }

    /// Has it compare Git with the cluster now, and waits until it has.
    pub async fn refresh(&self, ns: &Namespace) {
        const KEY: &str = "argocd.argoproj.io/refresh";
        let request = json!({ "metadata": { "annotations": { KEY: "normal" } } });
        self.ns.patch("Application", &ns.name, request).await;
        let is_done = async || {
            self.ns.get("Application", &ns.name).await["metadata"]["annotations"][KEY].is_null()
        };
        eventually("Argo CD to compare", is_done).await;
    }

    /// Waits for the sync status, the health and the phase of the last sync, as in `Synced Healthy Succeeded`.
    pub async fn shows(&self, ns: &Namespace, expected: &str) {
        let shown = async || {
            let status = self.status(ns).await;
            let words = [
                &status["sync"]["status"],
                &status["health"]["status"],
                &status["operationState"]["phase"],
            ];
            words.map(|word| word.as_str().unwrap_or("-")).join(" ") == expected
        };
        eventually(&format!("Argo CD to show {} as {expected}", ns.name), shown).await;
    }

    /// Runs the Canary's action as Argo CD's server would, which the lab lacks.
    pub async fn press(&self, ns: &Namespace, button: &str) {
        let (canary, settings) = (
            lab_file(&format!("files/{}.json", ns.name)),
            lab_file("files/argocd/argocd-cm.yaml"),
        );
        std::fs::write(&canary, ns.get("Canary", "shop").await.to_string()).unwrap();
        let ask = |verb: &str, action: &str| {
            let (canary, settings) = (canary.display(), settings.display());
            let line = format!(
                "admin settings resource-overrides {verb} {canary} {action} --argocd-cm-path {settings}"
            );
            run("argocd", &Vec::from_iter(line.split_whitespace())).unwrap()
        };
        let listed = ask("list-actions", "");
        let is_enabled = |line: &str| line.split_whitespace().eq([button, "false"]);
        assert!(
            listed.lines().any(is_enabled),
            "{button} is disabled: {listed}"
        );
        let diff = ask("run-action", button);
        let added: Vec<_> = diff
            .lines()
            .filter_map(|line| line.strip_prefix('>'))
            .collect();
        let added = added.join("\n");
        let (_, command) = added.split_once("serin.flagger.app/command:").expect(&diff);
        let command: String = serde_saphyr::from_str(command).unwrap();
        let expiry = serde_json::from_str::<serin::api::Command>(&command)
            .unwrap()
            .expires;
        let left = expiry.unwrap().since(Timestamp::now());
        assert!((1..=60).contains(&left.as_secs()), "{command}");
        let request =
            json!({ "metadata": { "annotations": { "serin.flagger.app/command": command } } });
        ns.patch("Canary", "shop", request).await;
    }
}

impl Drop for ArgoCd {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (Ok(text) | Err(text)) = self
                .ns
                .kubectl("get applications -o jsonpath={.items[*].status}");
            println!("--- Argo CD's applications\n{text}");
        }
        for process in &mut self.processes {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}
