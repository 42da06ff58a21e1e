//! A Deployment of `tests/lab/app.rs` under a Canary, with every status that the Canary has had.

use std::cell::Cell;
use std::sync::Arc;

use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use serin::api::{CanaryStatus, ConditionStatus, PastRollout, Problem, SideStatus, Waiting};

use super::*;

/// A `progressDeadlineSeconds` to wait out, in which a pod still starts on a busy machine.
pub const SHORT_DEADLINE: u64 = 25;

pub fn short_deadline() -> Value {
    json!({ "progressDeadlineSeconds": SHORT_DEADLINE })
}

pub fn deployment(name: &str) -> Value {
    let probe = json!({ "path": "/ready", "port": "http" });
    let scraped = json!({ "prometheus.io/scrape": "true", "prometheus.io/port": "8080" });
    json!({
        "metadata": { "name": name },
        "spec": {
            "selector": { "matchLabels": { "app": name } },
            "template": {
                "metadata": { "labels": { "app": name }, "annotations": scraped },
                "spec": {
                    "automountServiceAccountToken": false,
                    "containers": [{
                        "name": "app",
                        "image": "lab.invalid/app:1",
                        "env": [{ "name": "VERSION", "value": "1" }],
                        "ports": [{ "name": "http", "containerPort": 8080 }],
                        "readinessProbe": { "httpGet": probe, "periodSeconds": 1, "timeoutSeconds": 5 },
                    }],
                },
            },
        },
    })
}

/// A Deployment that takes its variables from the object `settings`.
pub fn configured(name: &str, reference: &str) -> Value {
    let mut deployment = deployment(name);
    container(&mut deployment)["envFrom"] = json!([{ reference: { "name": "settings" } }]);
    deployment
}

pub fn container(deployment: &mut Value) -> &mut Value {
    &mut deployment["spec"]["template"]["spec"]["containers"][0]
}

/// One step of 50% through the lab's gateway, without checks.
pub fn canary_spec(namespace: &Namespace, name: &str) -> Value {
    json!({
        "provider": "gatewayapi:v1",
        "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": name },
        "service": {
            "port": 80,
            "targetPort": 8080,
            "hosts": [host(namespace, name)],
            "gatewayRefs": [{ "name": "gateway", "namespace": "default" }],
        },
        "analysis": { "interval": "1s", "threshold": 2, "stepWeight": 50, "maxWeight": 50 },
    })
}

pub fn host(namespace: &Namespace, name: &str) -> String {
    format!("{name}.{}.test", namespace.name)
}

/// Changes to [`canary_spec`] that add these webhooks.
pub fn with_hooks(hooks: &[Value]) -> Value {
    json!({ "analysis": { "webhooks": hooks } })
}

pub fn success_rate() -> Value {
    json!({ "name": "request-success-rate", "interval": "5s", "thresholdRange": { "min": 99 } })
}

pub fn is(status: &CanaryStatus, condition: ConditionType) -> bool {
    let mut conditions = status.conditions.iter();
    conditions.any(|found| found.kind == condition && found.status == ConditionStatus::True)
}

pub struct App<'a> {
    pub name: String,
    /// The target's.
    pub kind: &'static str,
    namespace: &'a Namespace,
    statuses: Arc<Mutex<Vec<CanaryStatus>>>,
    /// Waits follow each other: one starts at the status that ended the last.
    cursor: Cell<usize>,
    verdicts: Cell<usize>,
}

impl<'a> App<'a> {
    /// An initialized app named `shop`, with `changes` to [`canary_spec`].
    pub async fn start(namespace: &'a Namespace, changes: Value) -> Self {
        Self::start_from(namespace, deployment("shop"), changes).await
    }

    pub async fn start_from(namespace: &'a Namespace, deployment: Value, changes: Value) -> Self {
        let name = deployment["metadata"]["name"].as_str().unwrap().to_owned();
        namespace.create("Deployment", &name, deployment).await;
        let app = Self::canary(namespace, &name, changes).await;
        app.initialized().await;
        app
    }

    /// Creates the Canary alone.
    pub async fn canary(namespace: &'a Namespace, name: &str, changes: Value) -> Self {
        let app = Self::watch(namespace, name).await;
        let canary = json!({ "spec": merged(canary_spec(namespace, name), changes) });
        namespace.create("Canary", name, canary).await;
        app
    }

    pub async fn watch(namespace: &'a Namespace, name: &str) -> Self {
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let mut events = watcher(namespace.api("Canary"), config)
            .default_backoff()
            .boxed();
        // Once the first list is under way, the watch misses nothing.
        events.next().await;
        let statuses = Arc::<Mutex<Vec<CanaryStatus>>>::default();
        let log = statuses.clone();
        tokio::spawn(events.applied_objects().for_each(move |canary| {
            let status = canary.ok().and_then(|c| c.data.get("status").cloned());
            log.lock()
                .extend(status.map(|s| serde_json::from_value(s).unwrap()));
            async {}
        }));
        let (cursor, verdicts) = Default::default();
        Self {
            name: name.to_owned(),
            kind: "Deployment",
            namespace,
            statuses,
            cursor,
            verdicts,
        }
    }

    pub async fn traffic(&self) -> Traffic {
        Traffic::through_gateway(&host(self.namespace, &self.name)).await
    }

    pub async fn release(&self, version: u32) {
        self.release_with(version, &[]).await;
    }

    /// Pushes an image, with the variables that `tests/lab/app.rs` describes.
    pub async fn release_with(&self, version: u32, variables: &[(&str, &str)]) {
        let (version, name) = (version.to_string(), &self.name);
        let variables = [&[("VERSION", version.as_str())], variables].concat();
        let entry = |(name, value): &_| json!({ "name": name, "value": value });
        let mut target = self.namespace.get(self.kind, name).await;
        let container = container(&mut target);
        container["image"] = json!(format!("lab.invalid/app:{version}"));
        container["env"] = variables.iter().map(entry).collect();
        let template = json!({ "spec": { "containers": [container] } });
        let changes = json!({ "spec": { "template": template } });
        self.skip_to_now();
        self.namespace.patch(self.kind, name, changes).await;
    }

    /// Gives the target the pod template of [`deployment`], with these changes to its pod and to
    /// its container.
    pub async fn release_pod(&self, pod: Value, changes: Value) {
        let mut target = deployment(&self.name);
        json_patch::merge(container(&mut target), &changes);
        json_patch::merge(&mut target["spec"]["template"]["spec"], &pod);
        let template = &target["spec"]["template"];
        let patch = json!([{ "op": "replace", "path": "/spec/template", "value": template }]);
        let (scope, patch) = (format!("-n={}", self.namespace.name), format!("-p={patch}"));
        self.skip_to_now();
        let command = ["patch", "deployment", &self.name, "--type=json"];
        run("kubectl", &[&command[..], &[&scope, &patch]].concat()).unwrap();
    }

    pub async fn edit(&self, changes: Value) {
        self.skip_to_now();
        let changes = json!({ "spec": changes });
        self.namespace.patch("Canary", &self.name, changes).await;
    }

    fn skip_to_now(&self) {
        self.cursor.set(self.statuses.lock().len());
    }

    pub fn statuses(&self) -> Vec<CanaryStatus> {
        self.statuses.lock().clone()
    }

    pub fn status(&self) -> CanaryStatus {
        self.statuses.lock().last().unwrap().clone()
    }

    /// Every weight so far, in order.
    pub fn weights(&self) -> Vec<i64> {
        let mut weights: Vec<_> = self.statuses().iter().map(|s| s.canary_weight).collect();
        weights.dedup();
        weights
    }

    /// The next status that is as `expected`, even if it has been replaced since.
    pub async fn until(
        &self,
        what: &str,
        expected: impl Fn(&CanaryStatus) -> bool,
    ) -> CanaryStatus {
        found(&format!("{}: {what}", self.name), async || {
            let statuses = self.statuses.lock();
            let index = (self.cursor.get()..statuses.len()).find(|&i| expected(&statuses[i]))?;
            self.cursor.set(index);
            Some(statuses[index].clone())
        })
        .await
    }

    pub async fn phase(&self, phase: Phase) -> CanaryStatus {
        let what = format!("phase {phase}");
        self.until(&what, |s| s.phase == Some(phase)).await
    }

    pub async fn reason(&self, reason: Reason) -> CanaryStatus {
        let what = format!("reason {reason}");
        self.until(&what, |s| s.reason == Some(reason)).await
    }

    pub async fn weight(&self, weight: i64) -> CanaryStatus {
        let what = format!("weight {weight}");
        self.until(&what, |s| s.canary_weight == weight).await
    }

    /// Waits until a side has this problem, which the message must then name too.
    pub async fn problem(&self, reason: ProblemReason) -> Problem {
        let find = |status: &CanaryStatus| {
            let sides = status.canary.iter().chain(&status.primary);
            let mut problems = sides.flat_map(|side: &SideStatus| &side.problems);
            problems.find(|found| found.reason == reason).cloned()
        };
        let what = format!("the problem {reason}");
        let status = self.until(&what, |s| find(s).is_some()).await;
        assert_mentions(status.message.as_ref().unwrap(), &reason.to_string());
        find(&status).unwrap()
    }

    /// Waits until `status.route` has this reason, and gives its message.
    pub async fn route(&self, reason: RouteReason) -> String {
        let has_it =
            |status: &CanaryStatus| status.route.iter().any(|it| it.reason == Some(reason));
        let status = self
            .until(&format!("the route to be {reason:?}"), has_it)
            .await;
        status.route.unwrap().message.unwrap()
    }

    /// Waits until nothing is left to do.
    pub async fn at_rest(&self) -> CanaryStatus {
        let resting = |s: &_| !is(s, ConditionType::Reconciling);
        self.until("the end of its work", resting).await
    }

    pub async fn initialized(&self) -> CanaryStatus {
        self.phase(Phase::Initialized).await;
        self.at_rest().await
    }

    /// Waits until the Canary stands at the gate of this type.
    pub async fn at_gate(&self, kind: &str) -> Waiting {
        let at_gate = |waiting: &Waiting| waiting.subject.starts_with(&format!("{kind}/"));
        let status = self.until(kind, |s| s.waiting.as_ref().is_some_and(at_gate));
        status.await.waiting.unwrap()
    }

    /// Waits for the next verdict, which must be for this `reason`.
    pub async fn ends(&self, reason: Reason) -> PastRollout {
        let earlier = self.verdicts.replace(self.verdicts.get() + 1);
        let status = self.until("a verdict", |s| s.history.len() > earlier).await;
        let rollout = status.history.iter().rev().nth(earlier).unwrap().clone();
        assert_eq!(rollout.reason, reason, "{}: {rollout:?}", self.name);
        rollout
    }

    /// Like [`Self::ends`], and the verdict must come at the stored deadline.
    pub async fn expires(&self, reason: Reason) -> PastRollout {
        let rollout = self.ends(reason).await;
        let statuses = self.statuses();
        let verdict = &statuses[self.cursor.get()];
        assert_eq!(verdict.phase, Some(Phase::Failed));
        assert_eq!(verdict.reason, Some(reason));
        let before = &statuses[self.cursor.get() - 1];
        let Waiting {
            subject, deadline, ..
        } = before.waiting.as_ref().unwrap();
        let late = rollout.end.since(*deadline);
        measured(&format!(
            "{reason} of {} at {subject}, {late:?} after the deadline",
            self.name
        ));
        let on_time = *deadline <= rollout.end && late <= allowed_lateness();
        assert!(on_time, "due at {deadline:?}: {rollout:?}");
        assert!(rollout.end <= before.ends_by.unwrap() + allowed_lateness());
        rollout
    }

    /// Waits for the clean-up, which must leave all traffic and this version with the primary.
    pub async fn rests_on(&self, version: u32) {
        assert_eq!(self.at_rest().await.canary_weight, 0);
        assert_eq!(self.route_weights().await, [100, 0]);
        assert_eq!(self.namespace.replicas(&self.name).await, 0);
        let image = container(&mut self.primary().await)["image"].take();
        assert_eq!(image, format!("lab.invalid/app:{version}"));
    }

    pub async fn primary(&self) -> Value {
        let name = format!("{}-primary", self.name);
        self.namespace.get(self.kind, &name).await
    }

    /// The primary's and the canary's, in the HTTPRoute or else the VirtualService.
    pub async fn route_weights(&self) -> Vec<i64> {
        let route = self.namespace.get("HTTPRoute", &self.name).await;
        let mesh = self.namespace.get("VirtualService", &self.name).await;
        let lists = [
            &route["spec"]["rules"][0]["backendRefs"],
            &mesh["spec"]["http"][0]["route"],
            &mesh["spec"]["tcp"][0]["route"],
        ];
        let backends = lists.into_iter().filter_map(Value::as_array).flatten();
        backends.filter_map(|to| to["weight"].as_i64()).collect()
    }

    /// Waits for a Kubernetes Event on the Canary.
    pub async fn event(&self, reason: Reason) -> Value {
        let event = async || self.events(reason).await.into_iter().next();
        found(&format!("the Event {reason}"), event).await
    }

    pub async fn events(&self, reason: Reason) -> Vec<Value> {
        let wanted = |event: &Value| {
            let object = &event["involvedObject"];
            object["kind"] == "Canary"
                && object["name"] == self.name
                && event["reason"] == json!(reason)
        };
        let events = self.namespace.list("Event", "").await;
        events.into_iter().filter(wanted).collect()
    }
}

impl Drop for App<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("--- the statuses of {}", self.name);
            for status in self.statuses() {
                println!("{}", summary(&status));
            }
        }
    }
}

fn summary(status: &CanaryStatus) -> String {
    let phase = status.phase.unwrap_or(Phase::Unset).to_string();
    let reason = status.reason.map(|r| r.to_string()).unwrap_or_default();
    let message = status.message.as_deref().unwrap_or_default();
    let (at, weight) = (
        status.last_transition_time.unwrap_or_default(),
        status.canary_weight,
    );
    format!("{at:?}  {phase:<16} {weight:>3}%  {reason:<17} {message}")
}

/// An app that has its own Service and route, and clients, before any Canary exists.
pub async fn serving(namespace: &Namespace, deployment: Value) -> Traffic {
    Traffic::through_gateway(&create_with_route(namespace, deployment).await).await
}

/// Gives the route's host.
pub async fn create_with_route(namespace: &Namespace, deployment: Value) -> String {
    let name = deployment["metadata"]["name"].as_str().unwrap().to_owned();
    let host = host(namespace, &name);
    let port = json!({ "name": "http", "port": 80, "targetPort": 8080 });
    let service = json!({ "spec": { "selector": { "app": name }, "ports": [port] } });
    let group = "gateway.networking.k8s.io";
    let route = json!({ "spec": {
        "parentRefs": [{ "group": group, "kind": "Gateway", "name": "gateway", "namespace": "default" }],
        "hostnames": [host],
        "rules": [{
            "matches": [{ "path": { "type": "PathPrefix", "value": "/" } }],
            "backendRefs": [{ "group": "", "kind": "Service", "name": name, "port": 80, "weight": 1 }],
        }],
    }});
    namespace.create("Deployment", &name, deployment).await;
    namespace.create("Service", &name, service).await;
    namespace.create("HTTPRoute", &name, route).await;
    host
}

pub fn autoscaler(target: &str, min: u32, max: u32) -> Value {
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": target });
    json!({ "spec": { "scaleTargetRef": target, "minReplicas": min, "maxReplicas": max } })
}

/// Waits until the primary answers with this value of `CONFIG`.
pub async fn serves(app: &App<'_>, config: &str) {
    let expected = |answer: &Answer| answer.is_from_primary() && answer.body.ends_with(config);
    app.traffic().await.until(config, expected).await;
}
