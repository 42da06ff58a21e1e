//! Which port a side's Service leads to. A release can move the port, and until it is promoted the
//! two sides listen on different ones.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plan::Plan;
use crate::query::probes::Probes;

/// What a pod template shows of where its pods listen, by number and by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ports {
    /// The numbers and names of its containers' ports.
    pub declared: Vec<IntOrString>,
    /// Declaring a port is optional, and a probe shows one all the same.
    pub probed: Vec<IntOrString>,
    /// The requests that the kubelet sends there.
    #[serde(default, skip_serializing_if = "Probes::is_empty")]
    pub probes: Probes,
}

impl Ports {
    pub(super) fn of(pod: &Value) -> Self {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let containers = [items(&pod["containers"]), items(&pod["initContainers"])].concat();
        let declared = containers
            .iter()
            .flat_map(|container| items(&container["ports"]))
            .flat_map(|port| {
                ["containerPort", "name"].map(|field| IntOrString::deserialize(&port[field]))
            });
        let probes = containers
            .iter()
            .flat_map(|it| ["readinessProbe", "livenessProbe"].map(|probe| &it[probe]));
        let probed = probes.flat_map(|probe| {
            ["httpGet", "tcpSocket", "grpc"]
                .map(|kind| IntOrString::deserialize(&probe[kind]["port"]))
        });
        Self {
            declared: declared.flatten().collect(),
            probed: probed.flatten().collect(),
            probes: Probes::of(pod),
        }
    }

    pub(crate) fn has(&self, port: &IntOrString) -> bool {
        self.declared.contains(port) || self.probed.contains(port)
    }

    /// The spec's port, unless these pods show only one that the spec had `earlier`.
    pub(crate) fn choose(&self, plan: &Plan, earlier: &[IntOrString]) -> IntOrString {
        let wanted = plan.target_port();
        let shown = [&wanted]
            .into_iter()
            .chain(earlier)
            .find(|port| self.has(port));
        shown.unwrap_or(&wanted).clone()
    }
}

impl Plan {
    pub(crate) fn target_port(&self) -> IntOrString {
        self.service
            .target_port
            .clone()
            .unwrap_or(IntOrString::Int(self.service.port))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_port_shows_by_number_by_name_or_in_a_probe() {
        let ports = Ports::of(&json!({
            "initContainers": [{ "ports": [{ "containerPort": 1, "name": "proxy" }] }],
            "containers": [{ "ports": [{ "containerPort": 2 }], "readinessProbe": { "tcpSocket": { "port": 3 } } }],
        }));
        assert_eq!(
            json!(ports),
            json!({ "declared": [2, 1, "proxy"], "probed": [3] })
        );
    }
}
