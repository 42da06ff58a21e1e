//! The three Services: the canary's, the primary's, and the apex that clients call.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::{ContainerPort, Selector, Workload};
use crate::api::ServiceSpec;
use crate::json;
use crate::object::{Kind, Object, gitops_opt_out};
use crate::plan::Plan;

pub(crate) const DEFAULT_PORT_NAME: &str = "http";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Apex,
    Primary,
    Canary,
}

impl Role {
    pub fn name(self, plan: &Plan) -> String {
        match self {
            Self::Apex => plan.apex.clone(),
            Self::Primary => plan.primary_service(),
            Self::Canary => plan.canary_service(),
        }
    }
}

/// The pods behind a Service.
pub struct Backing<'a> {
    pub selector: Selector,
    pub ports: &'a [ContainerPort],
}

impl<'a> From<&'a Workload> for Backing<'a> {
    fn from(workload: &'a Workload) -> Self {
        Self {
            selector: workload.selector.clone(),
            ports: &workload.ports,
        }
    }
}

/// How much of a Service is Serin's to decide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// It does not exist yet.
    New,
    Generated,
    /// The user made it, so it keeps the labels that others may select it by.
    Adopted,
}

pub fn service(plan: &Plan, role: Role, backing: &Backing, origin: Origin) -> Object {
    leading_to(&plan.target_port(), plan, role, backing, origin)
}

/// The same for pods that listen on `target`, which need not be the spec's port.
pub(crate) fn leading_to(
    target: &IntOrString,
    plan: &Plan,
    role: Role,
    backing: &Backing,
    origin: Origin,
) -> Object {
    let (spec, name) = (&plan.service, role.name(plan));
    let custom = match role {
        Role::Apex => &spec.apex,
        Role::Primary => &spec.primary,
        Role::Canary => &spec.canary,
    };
    let mut metadata = custom.clone().unwrap_or_default();
    if origin != Origin::Adopted {
        metadata
            .labels
            .insert(backing.selector.key.clone(), name.clone());
        metadata.annotations.extend(gitops_opt_out());
    }
    let unmanaged = spec.unmanaged_metadata.clone().unwrap_or_default();
    let managed = |mut map: BTreeMap<String, String>, unmanaged: Vec<String>| {
        map.retain(|key, _| !unmanaged.contains(key));
        map
    };
    let spec = json!({
        "selector": backing.selector.labels(),
        "ports": ports(spec, target, backing.ports),
        "trafficDistribution": spec.traffic_distribution,
        // Kubernetes lets this be chosen once, and keeps it when it is left out later.
        "clusterIP": (spec.headless && origin == Origin::New).then_some("None"),
    });
    Object {
        kind: Kind::SERVICE,
        name,
        labels: managed(metadata.labels, unmanaged.labels),
        annotations: managed(metadata.annotations, unmanaged.annotations),
        spec: json::without(spec, Value::is_null),
        mesh: None,
    }
}

/// If the first port gets another number, `wanted` keeps the `live` one too, for a route that still
/// names it. Endpoints go by a port's name, so the new port has another meanwhile. Gives that name.
pub(crate) fn keep_moved_port(wanted: &mut Object, live: &Object) -> Option<String> {
    let ports = wanted.spec.get_mut("ports")?.as_array_mut()?;
    let first = ports.first()?;
    let old = json::items(&live.spec["ports"])
        .iter()
        .find(|port| port["name"] == first["name"])?;
    if ports.iter().any(|port| port["port"] == old["port"]) {
        return None;
    }
    let name = format!("{}-{}", first["name"].as_str()?, first["port"]);
    json::set(ports.first_mut()?, "name", name.as_str().into());
    ports.insert(0, old.clone());
    Some(name)
}

fn ports(
    spec: &ServiceSpec,
    target: &IntOrString,
    container_ports: &[ContainerPort],
) -> Vec<Value> {
    let mut ports = vec![json!({
        "name": spec.port_name.as_deref().unwrap_or(DEFAULT_PORT_NAME),
        "protocol": "TCP",
        "port": spec.port,
        "targetPort": target,
        "appProtocol": spec.app_protocol,
    })];
    ports.extend(spec.ports.iter().map(|port| {
        let protocol = port.protocol.unwrap_or_default();
        let unnamed = || format!("{protocol:?}-{}", port.port).to_lowercase();
        json!({
            "name": port.name.clone().unwrap_or_else(unnamed),
            "protocol": protocol,
            "port": port.port,
            "targetPort": port.target_port.clone().unwrap_or(IntOrString::Int(port.port)),
            "appProtocol": port.app_protocol,
        })
    }));
    for port in container_ports.iter().filter(|_| spec.port_discovery) {
        let is_main = port.protocol == "TCP"
            && match target {
                IntOrString::Int(number) => *number == port.number,
                IntOrString::String(name) => *name == port.name,
            };
        // Kubernetes refuses a whole Service that repeats a number or a name.
        let number_taken = |p: &Value| p["port"] == port.number && p["protocol"] == port.protocol;
        if is_main || ports.iter().any(number_taken) {
            continue;
        }
        let mut name = port.name.clone();
        if ports.iter().any(|p| p["name"] == name) {
            name = format!("{name}-{}", port.number);
        }
        ports.push(json!({
            "name": name,
            "protocol": port.protocol,
            "port": port.number,
            "targetPort": port.number,
        }));
    }
    ports
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::workload::PodTemplate;

    #[test]
    fn discovers_ports_that_a_service_can_hold() {
        let spec = json!({ "port": 80, "targetPort": "web", "portDiscovery": true });
        let template = json!({ "spec": { "containers": [
            { "name": "app", "ports": [
                { "name": "web", "containerPort": 8080 },
                { "containerPort": 9090 },
                { "name": "plain", "containerPort": 80 },
                { "name": "http", "containerPort": 8081 },
                { "name": "dns", "containerPort": 53, "protocol": "UDP" },
            ] },
            { "name": "envoy", "ports": [{ "containerPort": 9901 }] },
        ] } });
        let container_ports = PodTemplate::deserialize(template).unwrap().ports();
        let found = ports(
            &ServiceSpec::deserialize(spec).unwrap(),
            &IntOrString::String("web".into()),
            &container_ports,
        );
        let found: Vec<_> = found
            .iter()
            .map(|p| json!([p["name"], p["port"], p["protocol"]]))
            .collect();
        let expected = json!([
            ["http", 80, "TCP"],
            ["tcp-app-1", 9090, "TCP"],
            ["http-8081", 8081, "TCP"],
            ["dns", 53, "UDP"],
        ]);
        assert_eq!(json!(found), expected);
    }
}
