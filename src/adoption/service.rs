//! A Service of the user's under one of Serin's names. It keeps its ports, and only its selector moves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::give_back;
use crate::api::{Loss, LossReason};
use crate::json::{self, items};
use crate::object::{Kind, Object, unclaimed};
use crate::plan::Plan;
use crate::workload::Workload;
use crate::workload::{OWNER_LABEL, TEMPLATE_HASH_LABEL};

/// What tells one port of a Service from another.
fn identity(port: &Value) -> String {
    format!(
        "{}/{}",
        port["port"],
        port["protocol"].as_str().unwrap_or("TCP")
    )
}

fn same_port<'a>(spec: &'a Value, port: &Value) -> Option<&'a Value> {
    items(&spec["ports"])
        .iter()
        .find(|other| identity(other) == identity(port))
}

/// The container port that a Service's port leads to: its number, if the pods declare it.
fn destination(port: &Value, pods: &Workload) -> Value {
    let target = Some(&port["targetPort"])
        .filter(|it| json::is_set(it))
        .unwrap_or(&port["port"]);
    let declared = pods.ports.iter().find(|declared| *target == declared.name);
    declared.map_or_else(|| target.clone(), |declared| declared.number.into())
}

pub fn selector(spec: &Value) -> BTreeMap<String, String> {
    BTreeMap::deserialize(&spec["selector"]).unwrap_or_default()
}

/// Whether a Service with this spec selects the workload's pods.
pub fn selects(spec: &Value, pods: &Workload) -> bool {
    let (selector, labels) = (selector(spec), pods.pod_labels());
    !selector.is_empty()
        && selector
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
}

/// The fields of a port that Serin may fill in. Where it leads is not among them: once a release
/// has moved that, the old number must not come back.
const FILLED_IN: [&str; 2] = ["name", "appProtocol"];

/// By [`identity`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PortChanges {
    added: Vec<String>,
    /// Each with a field that it did not have.
    filled: Vec<(String, String)>,
}

impl PortChanges {
    pub fn between(found: &Value, wanted: &Value) -> Self {
        let mut changes = Self::default();
        for port in items(&wanted["ports"]) {
            let Some(own) = same_port(found, port) else {
                changes.added.push(identity(port));
                continue;
            };
            let filled = FILLED_IN
                .iter()
                .filter(|field| own[**field] != port[**field]);
            changes
                .filled
                .extend(filled.map(|field| (identity(port), (*field).into())));
        }
        changes
    }

    pub fn undo(&self, spec: &mut Value) {
        let Some(ports) = spec.get_mut("ports").and_then(Value::as_array_mut) else {
            return;
        };
        ports.retain(|port| !self.added.contains(&identity(port)));
        // Of several ports, each needs a name.
        let needs_names = ports.len() > 1;
        for (filled, field) in self
            .filled
            .iter()
            .filter(|(_, field)| !needs_names || field != "name")
        {
            let port = ports.iter_mut().find(|port| identity(port) == *filled);
            port.into_iter()
                .for_each(|port| json::set(port, field, Value::Null));
        }
    }
}

/// The ports of the user's Service as they are, then those that only the Canary has.
fn merged_ports(found: &Value, wanted: &Value, pods: &Workload) -> Vec<Value> {
    let mut ports = items(&found["ports"]).to_vec();
    for port in &mut ports {
        let Some(planned) = same_port(wanted, port) else {
            continue;
        };
        if destination(port, pods) != destination(planned, pods) {
            json::set(port, "targetPort", planned["targetPort"].clone());
        }
        if port["appProtocol"].is_null() {
            json::set(port, "appProtocol", planned["appProtocol"].clone());
        }
    }
    let own = ports.len();
    ports.extend(
        items(&wanted["ports"])
            .iter()
            .filter(|port| same_port(found, port).is_none())
            .cloned(),
    );
    if ports.len() > 1 {
        name_apart(&mut ports, own, wanted);
    }
    ports
}

/// The first `own` ports are the user's, and keep the names that they have.
fn name_apart(ports: &mut [Value], own: usize, wanted: &Value) {
    let mut taken: Vec<_> = ports
        .iter()
        .take(own)
        .map(|port| port["name"].clone())
        .collect();
    for (index, port) in ports.iter_mut().enumerate() {
        if index < own && json::is_set(&port["name"]) {
            continue;
        }
        let planned = same_port(wanted, port).and_then(|planned| planned["name"].as_str());
        let mut name = planned.unwrap_or("port").to_owned();
        if taken.contains(&json!(name)) {
            name = format!("{name}-{}", port["port"]);
        }
        taken.push(json!(name));
        json::set(port, "name", name.into());
    }
}

/// Changes `wanted` so that the user's `live` Service of that name loses nothing by it.
pub fn keep(wanted: &mut Object, live: &Object, pods: &Workload) {
    let ports = merged_ports(&give_back(live).spec, &wanted.spec, pods);
    json::set(&mut wanted.spec, "ports", ports.into());
    // A selector that is right already is not rewritten, so a tool that applies it changes nothing.
    let names_side = selector(&live.spec).get(&pods.selector.key) == Some(&pods.selector.value);
    if names_side && selects(&live.spec, pods) {
        json::set(&mut wanted.spec, "selector", live.spec["selector"].clone());
    }
}

/// Gives one side's Service every port of the user's `apex`, so that a route can use any of them.
pub fn share_ports(side: &mut Object, apex: &Object, plan: &Plan, pods: &Workload) {
    let mut ports = merged_ports(&give_back(apex).spec, &side.spec, pods);
    let names: Vec<_> = ports.iter().map(|port| port["name"].clone()).collect();
    for port in &mut ports {
        json::set(port, "nodePort", Value::Null);
        let Some(planned) = same_port(&side.spec, port) else {
            continue;
        };
        // Meshes read the protocol from these two, so on its own Services the Canary has the say.
        let is_named = plan.service.port_name.is_some() || !json::is_set(&port["name"]);
        if is_named && planned["port"] == plan.service.port && !names.contains(&planned["name"]) {
            json::set(port, "name", planned["name"].clone());
        }
        if !planned["appProtocol"].is_null() {
            json::set(port, "appProtocol", planned["appProtocol"].clone());
        }
    }
    json::set(&mut side.spec, "ports", ports.into());
}

/// What it takes to make the user's apex Service again. The primary's Service keeps it.
#[derive(Serialize, Deserialize)]
pub struct Remembered {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    spec: Value,
}

impl Remembered {
    const ANNOTATION: &str = "serin.flagger.app/apex";

    pub fn of(apex: &Object) -> Self {
        let Object {
            labels,
            annotations,
            mut spec,
            ..
        } = give_back(apex);
        // Another Service may get its address meanwhile.
        if spec["clusterIP"] != "None" {
            json::set(&mut spec, "clusterIP", Value::Null);
        }
        for field in ["clusterIPs", "selector"] {
            json::set(&mut spec, field, Value::Null);
        }
        Self {
            labels: unclaimed(&labels),
            annotations: unclaimed(&annotations),
            spec,
        }
    }

    pub fn store_on(&self, primary: &mut Object) {
        primary
            .annotations
            .insert(Self::ANNOTATION.into(), json!(self).to_string());
    }

    pub fn among(annotations: &BTreeMap<String, String>, name: &str) -> Option<Object> {
        let Self {
            labels,
            annotations,
            spec,
        } = serde_json::from_str(annotations.get(Self::ANNOTATION)?).ok()?;
        Some(Object {
            labels,
            annotations,
            ..Object::bare(Kind::SERVICE, name.into(), spec)
        })
    }
}

/// Gives `wanted` the type, the ports and all else of the user's Service that it replaces.
pub fn make_again(wanted: &mut Object, found: &Object, pods: &Workload) {
    let ports = merged_ports(&found.spec, &wanted.spec, pods);
    let mut spec = found.spec.clone();
    json_patch::merge(&mut spec, &wanted.spec);
    json::set(&mut spec, "ports", ports.into());
    wanted.spec = spec;
    for (own, found) in [
        (&mut wanted.labels, &found.labels),
        (&mut wanted.annotations, &found.annotations),
    ] {
        *own = found
            .clone()
            .into_iter()
            .chain(std::mem::take(own))
            .collect();
    }
}

/// The apex as it was found, unless that selector would not reach the target's pods today.
pub fn hand_back(apex: &Object, target: &Workload) -> Object {
    let mut found = give_back(apex);
    if !selects(&found.spec, target) && selects(&apex.spec, target) {
        json::set(&mut found.spec, "selector", apex.spec["selector"].clone());
    }
    found
}

/// The user's own Service beside a held Deployment. Its selector gains what singles out these pods,
/// and nothing is recorded, since taking that out again gives the Service back.
pub fn narrowed(live: &Object, pods: &Workload) -> Object {
    let mut object = hand_back(live, pods);
    let (mut labels, own) = (selector(&object.spec), pods.selector.labels());
    for key in [TEMPLATE_HASH_LABEL, OWNER_LABEL] {
        labels.remove(key);
    }
    // A copy that was the primary may have left its label there.
    if labels.get(&pods.selector.key) == pods.as_primary().selector.labels().get(&pods.selector.key)
    {
        labels.insert(pods.selector.key.clone(), pods.selector.value.clone());
    }
    if !labels.is_empty() {
        labels.extend(
            own.into_iter()
                .filter(|(key, _)| [TEMPLATE_HASH_LABEL, OWNER_LABEL].contains(&&**key)),
        );
        json::set(&mut object.spec, "selector", json!(labels));
    }
    object
}

/// Makes the ports that `planned` has too lead where those do, as they must while a release moves one.
pub fn follow_ports(service: &mut Object, planned: &Object, pods: &Workload) {
    let ports = service.spec.get_mut("ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten() {
        if let Some(planned) = same_port(&planned.spec, port)
            && destination(port, pods) != destination(planned, pods)
        {
            json::set(port, "targetPort", planned["targetPort"].clone());
        }
    }
}

/// What the user's `live` Service would lose although [`keep`] is applied. `planned` is the Service
/// that the Canary alone would give.
pub fn loss(live: &Object, planned: &Object, target: &Workload) -> Option<Loss> {
    let (name, spec) = (&live.name, &live.spec);
    let lost = |message: String| {
        Some(Loss::new(
            "Service",
            name,
            LossReason::Overwritten,
            &message,
        ))
    };
    if !selects(spec, target) && !selects(spec, &target.as_primary()) {
        return lost(format!(
            "Service {name} does not select the target's pods, so its clients would be sent to another \
             app; set spec.service.name to a name that is free"
        ));
    }
    items(&spec["ports"]).iter().find_map(|port| {
        let (present, planned) = (destination(port, target), destination(same_port(&planned.spec, port)?, target));
        (present != planned).then_some(())?;
        lost(format!(
            "Service {name} sends port {} to {present}, and the Canary would send it to {planned}; set \
             that port's targetPort in spec.service to {present}",
            port["port"]
        ))
    })
}
