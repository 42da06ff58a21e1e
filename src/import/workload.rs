//! A Rollout's pods as a Deployment, and what else pointed at the Rollout.

use serde_json::{Value, json};

use super::argo::RolloutSpec;
use super::findings::Findings;
use super::{ARGO_GROUP, Surroundings};
use crate::json;
use crate::object::Kind;
use crate::plan::Conventions;

/// The group and kind of each autoscaler, and the field that names what it scales.
const SCALERS: [(&str, &str, &str); 3] = [
    ("autoscaling", "HorizontalPodAutoscaler", "scaleTargetRef"),
    ("keda.sh", "ScaledObject", "scaleTargetRef"),
    ("autoscaling.k8s.io", "VerticalPodAutoscaler", "targetRef"),
];

pub struct Workload {
    pub name: String,
    /// `None` for a `workloadRef` that is not among the sources.
    pub deployment: Option<Value>,
}

impl Workload {
    pub fn new(around: Surroundings, spec: &RolloutSpec, findings: &mut Findings) -> Option<Self> {
        let place = around.place().at("spec");
        let (name, mut deployment) = match (&spec.workload_ref, &spec.template) {
            (Some(named), _) if named.kind == Kind::DEPLOYMENT.kind => {
                let Some((_, found)) =
                    around.find(Kind::DEPLOYMENT.group, &named.kind, &named.name)
                else {
                    findings.advice(&place.at("workloadRef"), format!("Deployment {} is not among the files; give it the Rollout's replicas yourself", named.name));
                    return Some(Self {
                        name: named.name.clone(),
                        deployment: None,
                    });
                };
                if lacks_app_label(found.object) {
                    findings.left_over(&place.at("workloadRef"), format!("Deployment {} selects its pods by none of the controller's --selector-labels; add its label to that flag", named.name));
                }
                (named.name.clone(), as_manifest(found.object))
            }
            (None, Some(template)) => {
                let mut deployment = as_manifest(around.rollout().object);
                let head = json!({ "apiVersion": Kind::DEPLOYMENT.api_version(), "kind": Kind::DEPLOYMENT.kind, "spec": null });
                json_patch::merge(&mut deployment, &head);
                json::set(
                    &mut deployment,
                    "spec",
                    json!({ "selector": spec.selector, "template": template }),
                );
                let name = around.rollout().name();
                if lacks_app_label(&deployment) {
                    let own = template["metadata"]["labels"]["app"].as_str();
                    let label = json!({ "app": own.unwrap_or(name) });
                    let more = json!({ "selector": { "matchLabels": label }, "template": { "metadata": { "labels": label } } });
                    json_patch::merge(&mut deployment, &json!({ "spec": more }));
                    findings.differs(
                        &place.at("selector"),
                        "it gains the label app, by which Serin names an app's pods",
                    );
                }
                (name.to_owned(), deployment)
            }
            _ => {
                findings.left_over(&place, "has no template, and no workloadRef to a Deployment; if it is a patch, render the files first");
                return None;
            }
        };
        let strategy = &spec.strategy;
        let (max_surge, max_unavailable) = match (&strategy.canary, &strategy.blue_green) {
            (Some(canary), _) => (&canary.max_surge, &canary.max_unavailable),
            (None, blue_green) => (
                &None,
                blue_green.as_ref().map_or(&None, |it| &it.max_unavailable),
            ),
        };
        let rolling = json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": max_surge, "maxUnavailable": max_unavailable } });
        let more = json!({
            "replicas": spec.replicas,
            "minReadySeconds": spec.min_ready_seconds,
            "revisionHistoryLimit": spec.revision_history_limit,
            "strategy": (max_surge.is_some() || max_unavailable.is_some()).then_some(rolling),
        });
        // A Deployment that a Rollout refers to usually has none.
        json_patch::merge(&mut deployment, &json!({ "spec": { "replicas": null } }));
        json_patch::merge(
            &mut deployment,
            &json!({ "spec": json::without(more, Value::is_null) }),
        );
        Some(Self {
            name,
            deployment: Some(json::without(deployment, Value::is_null)),
        })
    }

    pub fn template(&self) -> &Value {
        self.deployment
            .as_ref()
            .map_or(&Value::Null, |it| &it["spec"]["template"])
    }

    /// The autoscalers of the Rollout, pointed at the Deployment.
    pub fn scalers(&self, around: Surroundings) -> Vec<Value> {
        let target = json!({ "apiVersion": Kind::DEPLOYMENT.api_version(), "kind": Kind::DEPLOYMENT.kind, "name": self.name });
        let of_kind = |(group, kind, field): (&str, &str, &str)| {
            let all = around.all(group, kind).into_iter().map(|(_, it)| it.object);
            let own = all.filter(|it| {
                it["spec"][field]["kind"] == "Rollout"
                    && it["spec"][field]["name"] == around.rollout().name()
            });
            Vec::from_iter(own.map(|it| {
                let mut scaler = as_manifest(it);
                json_patch::merge(&mut scaler, &json!({ "spec": { field: target } }));
                scaler
            }))
        };
        SCALERS.into_iter().flat_map(of_kind).collect()
    }
}

fn lacks_app_label(deployment: &Value) -> bool {
    let labels = &deployment["spec"]["selector"]["matchLabels"];
    let keys = Conventions::default().selector_labels;
    keys.iter().all(|key| labels[key].is_null())
}

/// Without what the cluster or Argo Rollouts has added, for an object that `kubectl get` printed.
pub fn as_manifest(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let is_added = |key: &str| {
        key.contains(&format!("rollout.{ARGO_GROUP}/"))
            || key.ends_with("/last-applied-configuration")
            || key.ends_with("/revision")
    };
    let mut annotations = metadata["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.retain(|key, _| !is_added(key));
    let metadata = json!({
        "name": metadata["name"],
        "namespace": metadata["namespace"],
        "labels": metadata["labels"],
        "annotations": (!annotations.is_empty()).then_some(annotations),
    });
    let whole = json!({ "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"] });
    json::without(whole, Value::is_null)
}
