//! Objects that Serin derives from a Canary, and the test for whether a live one still matches.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::AutoscalerKind;
use crate::json;

/// kubectl's copy of the whole manifest.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A kind of Kubernetes object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    /// The API group, which is empty for the core one.
    pub group: &'static str,
    /// The version within that group.
    pub version: &'static str,
    /// The name in a manifest's `kind`.
    pub kind: &'static str,
    /// The name in URLs and in RBAC.
    pub plural: &'static str,
    /// False for a cluster-scoped kind.
    pub is_namespaced: bool,
}

/// An object without namespace and owner references, which follow from the Canary.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// What it is.
    pub kind: Kind,
    /// Its name, in the Canary's namespace.
    pub name: String,
    /// Those of its metadata.
    pub labels: BTreeMap<String, String>,
    /// Those of its metadata.
    pub annotations: BTreeMap<String, String>,
    /// Spells out what the upstream schema would default and holds no nulls, so that "desired is
    /// a subset of live" is a sound test for drift.
    pub spec: Value,
    /// The one field beside `spec` that a route has: Kuma's.
    pub mesh: Option<String>,
}

impl From<Kind> for kube::api::ApiResource {
    fn from(kind: Kind) -> Self {
        Self {
            group: kind.group.into(),
            version: kind.version.into(),
            api_version: kind.api_version(),
            kind: kind.kind.into(),
            plural: kind.plural.into(),
        }
    }
}

impl Kind {
    /// Flagger's Canary.
    pub const CANARY: Self = Self::new("flagger.app", "v1beta1", "Canary", "canaries");
    pub(crate) const METRIC_TEMPLATE: Self = Self::new(
        "flagger.app",
        "v1beta1",
        "MetricTemplate",
        "metrictemplates",
    );
    pub(crate) const ALERT_PROVIDER: Self =
        Self::new("flagger.app", "v1beta1", "AlertProvider", "alertproviders");
    /// Serin's RolloutPolicy.
    pub const POLICY: Self = Self::new(
        "serin.flagger.app",
        "v1alpha1",
        "RolloutPolicy",
        "rolloutpolicies",
    );
    pub(crate) const ROLLOUT_TEMPLATE: Self = Self {
        kind: "RolloutTemplate",
        plural: "rollouttemplates",
        ..Self::POLICY
    };
    pub(crate) const CLUSTER_POLICY: Self = Self {
        kind: "ClusterRolloutPolicy",
        plural: "clusterrolloutpolicies",
        is_namespaced: false,
        ..Self::POLICY
    };
    pub(crate) const POLICIES: [Self; 2] = [Self::CLUSTER_POLICY, Self::POLICY];
    pub(crate) const LEASE: Self = Self::new("coordination.k8s.io", "v1", "Lease", "leases");
    pub(crate) const NAMESPACE: Self = Self {
        is_namespaced: false,
        ..Self::new("", "v1", "Namespace", "namespaces")
    };
    pub(crate) const DEPLOYMENT: Self = Self::new("apps", "v1", "Deployment", "deployments");
    pub(crate) const DAEMON_SET: Self = Self::new("apps", "v1", "DaemonSet", "daemonsets");
    pub(crate) const SCALED_OBJECT: Self =
        Self::new("keda.sh", "v1alpha1", "ScaledObject", "scaledobjects");
    pub(crate) const SNAPSHOT: Self =
        Self::new("apps", "v1", "ControllerRevision", "controllerrevisions");
    pub(crate) const SERVICE: Self = Self::new("", "v1", "Service", "services");
    pub(crate) const CONFIG_MAP: Self = Self::new("", "v1", "ConfigMap", "configmaps");
    pub(crate) const SECRET: Self = Self::new("", "v1", "Secret", "secrets");
    pub(crate) const POD: Self = Self::new("", "v1", "Pod", "pods");
    pub(crate) const REPLICA_SET: Self = Self::new("apps", "v1", "ReplicaSet", "replicasets");
    pub(crate) const CRON_JOB: Self = Self::new("batch", "v1", "CronJob", "cronjobs");
    pub(crate) const EVENT: Self = Self::new("", "v1", "Event", "events");
    pub(crate) const AUTOSCALER: Self = Self::new(
        "autoscaling",
        "v2",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
    );

    pub(crate) const fn new(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            group,
            version,
            kind,
            plural,
            is_namespaced: true,
        }
    }

    /// The `apiVersion` of its manifests.
    pub fn api_version(self) -> String {
        match self.group {
            "" => self.version.into(),
            group => format!("{group}/{}", self.version),
        }
    }
}

impl From<AutoscalerKind> for Kind {
    fn from(kind: AutoscalerKind) -> Self {
        match kind {
            AutoscalerKind::HorizontalPodAutoscaler => Self::AUTOSCALER,
            AutoscalerKind::ScaledObject => Self::SCALED_OBJECT,
        }
    }
}

/// Flux would take an object with such a key for its own, and prune it.
pub(crate) fn is_flux_key(key: &str) -> bool {
    key.contains("toolkit.fluxcd.io")
}

/// Labels or annotations for a copy of the object that has them: without those by which a tool
/// claims it, or keeps its books on it.
pub(crate) fn unclaimed(entries: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    const TOOLS: [&str; 6] = [
        "argocd.argoproj.io/",
        "deployment.kubernetes.io/",
        "deprecated.daemonset.",
        "kubectl.kubernetes.io/",
        "meta.helm.sh/",
        "serin.flagger.app/",
    ];
    let mut entries = entries.clone();
    entries.retain(|key, _| !is_flux_key(key) && !TOOLS.iter().any(|tool| key.starts_with(tool)));
    entries
}

impl Object {
    pub(crate) fn of(kind: Kind, object: &DynamicObject) -> Self {
        let mut annotations = object.annotations().clone();
        annotations.remove(LAST_APPLIED);
        Self {
            labels: object.labels().clone(),
            annotations,
            ..Self::bare(kind, object.name_any(), object.data["spec"].clone())
        }
    }

    /// An object without labels or annotations.
    pub fn bare(kind: Kind, name: String, spec: Value) -> Self {
        Self {
            kind,
            name,
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            spec: json::without(spec, Value::is_null),
            mesh: None,
        }
    }

    /// Whether a live spec says all that this one does. It may say more, as servers add defaults.
    pub(crate) fn is_met_by(&self, live_spec: &Value) -> bool {
        // One more key in a selector would select other pods.
        contains(live_spec, &self.spec) && live_spec["selector"] == self.spec["selector"]
    }

    /// The parts of the spec, as JSON pointers with their values, that nobody else may add to.
    pub(crate) fn exclusive_parts(&self) -> Vec<(&'static str, &Value)> {
        if self.kind == Kind::SERVICE {
            vec![
                ("/spec/ports", &self.spec["ports"]),
                ("/spec/selector", &self.spec["selector"]),
            ]
        } else {
            vec![("/spec", &self.spec)]
        }
    }
}

fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(members)) => {
            // Some routes write a weight of zero by leaving it out.
            let gains_weight = !members.contains_key("weight") && json::is_set(&live["weight"]);
            let has = |(key, wanted): (&String, _)| contains(&live[key], wanted);
            !gains_weight && members.iter().all(has)
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(l, w)| contains(l, w))
        }
        (Value::Number(live), Value::Number(wanted)) => live.as_f64() == wanted.as_f64(),
        _ => live == wanted,
    }
}

/// Keeps Flux from reverting generated Services and routes.
pub(crate) const GITOPS_OPT_OUT: [(&str, &str); 2] = [
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ("helm.toolkit.fluxcd.io/driftDetection", "disabled"),
];

pub(crate) fn gitops_opt_out() -> [(String, String); 2] {
    GITOPS_OPT_OUT.map(|(key, value)| (key.into(), value.into()))
}

pub(crate) fn decode<T: DeserializeOwned>(object: &DynamicObject) -> Result<T, String> {
    // Through text, which is faster than through a second tree.
    let decoded = serde_json::to_vec(object).and_then(|text| serde_json::from_slice(&text));
    decoded.map_err(|error| error.to_string())
}

/// Ends the name of the primary's copy of anything, as in Flagger.
pub(crate) const PRIMARY_SUFFIX: &str = "-primary";

pub(crate) fn canary_name(apex: &str) -> String {
    format!("{apex}-canary")
}

pub(crate) fn primary_name(original: &str) -> String {
    format!("{original}{PRIMARY_SUFFIX}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tells_defaults_from_drift() {
        let service = Object {
            kind: Kind::SERVICE,
            name: "shop".into(),
            labels: [].into(),
            annotations: [].into(),
            spec: json!({ "selector": { "app": "a" }, "ports": [{ "port": 80 }] }),
            mesh: None,
        };
        let met = |selector, ports| {
            service.is_met_by(&json!({ "type": "NodePort", "selector": selector, "ports": ports }))
        };
        assert!(met(
            json!({ "app": "a" }),
            json!([{ "port": 80, "nodePort": 30000 }])
        ));
        assert!(!met(
            json!({ "app": "a", "tier": "b" }),
            json!([{ "port": 80 }])
        ));
        assert!(!met(
            json!({ "app": "a" }),
            json!([{ "port": 80 }, { "port": 81 }])
        ));
        assert!(!met(json!({ "app": "a" }), json!([{ "port": 81 }])));
    }

    #[test]
    fn a_weight_where_there_should_be_none_is_drift() {
        let spec = |canary| json!({ "services": [{ "weight": 100 }, canary] });
        let route = Object::bare(Kind::SERVICE, "shop".into(), spec(json!({})));
        assert!(route.is_met_by(&spec(json!({ "weight": 0 }))));
        assert!(!route.is_met_by(&spec(json!({ "weight": 50 }))));
    }
}
