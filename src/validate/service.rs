//! The part of `spec.service` that every router shares: names and ports.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Warning;
use super::values::{LONGEST_LABEL, is_label, label, within};
use crate::api::{CanarySpec, PortProtocol, ServicePort, ServiceSpec};
use crate::object::PRIMARY_SUFFIX;
use crate::plan::SpecError;
use crate::text::quoted;
use crate::workload::services::DEFAULT_PORT_NAME;

const LONGEST_APEX: usize = LONGEST_LABEL - PRIMARY_SUFFIX.len();
const LONGEST_CONTAINER_PORT_NAME: usize = 15;

pub fn validated(spec: &CanarySpec) -> Result<ServiceSpec, SpecError> {
    let Some(mut service) = spec.service.clone() else {
        return Err(SpecError::new(
            "spec.service",
            "is missing; set at least service.port",
        ));
    };
    for text in [
        &mut service.name,
        &mut service.port_name,
        &mut service.app_protocol,
    ] {
        text.take_if(|text| text.is_empty());
    }
    check_ports(&mut service)?;
    take_main_port(&mut service);
    if service.port == 0 {
        let problem = "is missing; set the TCP port that clients call, from 1 to 65535";
        return Err(SpecError::new("spec.service.port", problem));
    }
    within("spec.service.port", service.port.into(), 1..=u16::MAX)?;
    if let Some(name) = &service.port_name {
        label("spec.service.portName", name, LONGEST_LABEL)?;
    }
    service.target_port = target_port("spec.service.targetPort", service.target_port)?;
    let main_name = service.port_name.as_deref().unwrap_or(DEFAULT_PORT_NAME);
    if service
        .ports
        .iter()
        .any(|other| other.name.as_deref() == Some(main_name))
    {
        let problem = format!(
            "{main_name} is also the name of port {}; rename one of the two",
            service.port
        );
        return Err(SpecError::new("spec.service.ports", problem));
    }
    Ok(service)
}

/// Kubernetes refuses a whole Service that repeats a port's number or name.
fn check_ports(service: &mut ServiceSpec) -> Result<(), SpecError> {
    let mut checked: Vec<ServicePort> = Vec::new();
    for (index, mut port) in std::mem::take(&mut service.ports).into_iter().enumerate() {
        let field = |name: &str| format!("spec.service.ports[{index}].{name}");
        within(&field("port"), port.port.into(), 1..=u16::MAX)?;
        port.target_port = target_port(&field("targetPort"), port.target_port)?;
        port.protocol
            .take_if(|protocol| *protocol == PortProtocol::Tcp);
        port.app_protocol.take_if(|text| text.is_empty());
        port.name.take_if(|text| text.is_empty());
        if let Some(name) = &port.name {
            label(&field("name"), name, LONGEST_LABEL)?;
        }
        let repeated = checked.iter().find_map(|earlier| match earlier {
            _ if (earlier.port, earlier.protocol) == (port.port, port.protocol) => Some("port"),
            _ if port.name.is_some() && earlier.name == port.name => Some("name"),
            _ => None,
        });
        if let Some(part) = repeated {
            return Err(SpecError::new(
                field(part),
                "repeats an earlier entry; change or remove one of the two",
            ));
        }
        checked.push(port);
    }
    service.ports = checked;
    Ok(())
}

/// Moves the entry of `ports` that the route leads to into `port` and the fields beside it.
fn take_main_port(service: &mut ServiceSpec) {
    let is_main =
        |entry: &ServicePort| entry.protocol.is_none() && [0, entry.port].contains(&service.port);
    let Some(index) = service.ports.iter().position(is_main) else {
        return;
    };
    let main = service.ports.remove(index);
    service.port = main.port;
    service.port_name = service.port_name.take().or(main.name);
    service.target_port = service.target_port.take().or(main.target_port);
    service.app_protocol = service.app_protocol.take().or(main.app_protocol);
}

fn target_port(field: &str, port: Option<IntOrString>) -> Result<Option<IntOrString>, SpecError> {
    Ok(match port {
        None | Some(IntOrString::Int(0)) => None,
        Some(IntOrString::Int(number)) => {
            Some(IntOrString::Int(within(field, number.into(), 1..=65535)?))
        }
        Some(IntOrString::String(name)) if name.is_empty() || name == "0" => None,
        Some(IntOrString::String(name)) if name.chars().all(|c| c.is_ascii_digit()) => {
            return Err(SpecError::new(
                field,
                "is a number in quotes; remove the quotes",
            ));
        }
        Some(IntOrString::String(name)) => Some(IntOrString::String(label(
            field,
            &name,
            LONGEST_CONTAINER_PORT_NAME,
        )?)),
    })
}

pub fn apex(service: &ServiceSpec, target: &str) -> Result<String, SpecError> {
    const FIELD: &str = "spec.service.name";
    match &service.name {
        Some(name) => label(FIELD, name, LONGEST_APEX),
        None if is_label(target, LONGEST_APEX) => Ok(target.into()),
        None => Err(SpecError::new(
            FIELD,
            format!(
                "the target's name, {}, cannot name the Services; set a name of at most \
                 {LONGEST_APEX} characters, without dots",
                quoted(target)
            ),
        )),
    }
}

/// Whether such a name is valid depends on the cluster's version and feature gates.
pub fn name_warning(apex: &str) -> Option<Warning> {
    let problem = "most clusters refuse a Service name that starts with a digit; \
                   set one that starts with a letter";
    apex.starts_with(|c: char| c.is_ascii_digit())
        .then(|| Warning::new("spec.service.name", problem))
}
