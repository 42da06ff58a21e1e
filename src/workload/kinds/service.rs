//! A Service as the target. Its revision is where it sends requests, and each side is a copy of it.
//! The pods behind it are the user's, so a side is ready once its copy is written.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

use super::{Driver, LiveWorkload};
use crate::object::{Kind, Object, unclaimed};
use crate::workload::sides::CopiedService;
use crate::workload::{
    PodTemplate, REVISION_KEY, Revision, RevisionId, Selector, Side, Snapshot, Workload,
};

pub(super) const DRIVER: Driver = Driver {
    resource: Kind::SERVICE,
    sides: &CopiedService,
    read: |_, service, _| Ok(holding(&service.data["spec"])),
    revision_field: "/f:spec",
    pods: None,
};

/// What the cluster allots to one Service, and what exposes it. A copy is only reached from within.
const OWN_FIELDS: [&str; 11] = [
    "allocateLoadBalancerNodePorts",
    "clusterIP",
    "clusterIPs",
    "externalIPs",
    "externalTrafficPolicy",
    "healthCheckNodePort",
    "ipFamilies",
    "ipFamilyPolicy",
    "loadBalancerClass",
    "loadBalancerIP",
    "loadBalancerSourceRanges",
];

/// The revision that a Service with this spec holds.
pub fn snapshot(spec: &Value) -> Snapshot {
    let mut members = spec.as_object().cloned().unwrap_or_default();
    members.retain(|name, _| !OWN_FIELDS.contains(&name.as_str()));
    if spec["type"] != "ExternalName" {
        members.insert("type".into(), "ClusterIP".into());
    }
    let ports = members.get_mut("ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten().filter_map(Value::as_object_mut) {
        port.remove("nodePort");
    }
    let template = PodTemplate::of_spec(members.into());
    Snapshot {
        revision: Revision::new(template.digest(), BTreeMap::new()),
        selector: Selector {
            key: "app".into(),
            value: String::new(),
            whole: LabelSelector {
                match_labels: BTreeMap::deserialize(&spec["selector"]).ok(),
                match_expressions: None,
            },
        },
        template,
        verbatim: true,
        inherited: false,
    }
}

fn holding(spec: &Value) -> LiveWorkload {
    let held = snapshot(spec);
    LiveWorkload {
        workload: workload(spec, Some(held.revision.id), true),
        template: held.template,
        is_verbatim: held.verbatim,
    }
}

/// `None` for a snapshot of pods.
pub fn spec_of(snapshot: &Snapshot) -> Option<&Value> {
    Some(snapshot.template.spec()).filter(|spec| spec.get("type").is_some())
}

/// `is_copied` says that the side's Service has this spec.
pub fn workload(spec: &Value, revision: Option<RevisionId>, is_copied: bool) -> Workload {
    let held = snapshot(spec);
    Workload {
        side: Side {
            template: held.revision.template,
            revision,
            observed: true,
            desired: 1,
            total: 1,
            updated: is_copied.into(),
            ready: 1,
            available: 1,
            ..Side::default()
        },
        selector: held.selector,
        other_labels: BTreeMap::new(),
        ports: Vec::new(),
        configs: BTreeMap::new(),
        pod_mark: String::new(),
        is_marked: false,
    }
}

/// A side's Service, with the target's labels and annotations.
pub fn copy(
    name: String,
    revision: &RevisionId,
    spec: &Value,
    [labels, annotations]: [&BTreeMap<String, String>; 2],
) -> Object {
    let mut object = Object::bare(Kind::SERVICE, name, spec.clone());
    (object.labels, object.annotations) = (unclaimed(labels), unclaimed(annotations));
    object
        .labels
        .insert(REVISION_KEY.into(), revision.to_string());
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_has_no_address_of_the_original_and_holds_the_same_revision() {
        let original = snapshot(&json!({
            "type": "LoadBalancer", "clusterIP": "10.96.0.9", "clusterIPs": ["10.96.0.9"],
            "selector": { "version": "v1" }, "ports": [{ "port": 80, "nodePort": 30000 }],
        }));
        let copied = json!({ "type": "ClusterIP", "selector": { "version": "v1" }, "ports": [{ "port": 80 }] });
        assert_eq!(*original.template.spec(), copied);
        assert_eq!(snapshot(&copied).revision, original.revision);
    }
}
