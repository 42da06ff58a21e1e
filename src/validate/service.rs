//! The part of `spec.service` that every router shares: names and ports.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Warning;
use super::values::{LONGEST_LABEL, is_label, label, within};
use crate::api::{CanarySpec, ServiceSpec};
use crate::plan::SpecError;
use crate::text::quoted;

const LONGEST_APEX: usize = LONGEST_LABEL - "-primary".len();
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
    within("spec.service.port", service.port.into(), 1..=u16::MAX)?;
    if let Some(name) = &service.port_name {
        label("spec.service.portName", name, LONGEST_LABEL)?;
    }
    service.target_port = target_port(service.target_port)?;
    Ok(service)
}

fn target_port(port: Option<IntOrString>) -> Result<Option<IntOrString>, SpecError> {
    const FIELD: &str = "spec.service.targetPort";
    Ok(match port {
        None | Some(IntOrString::Int(0)) => None,
        Some(IntOrString::Int(number)) => {
            Some(IntOrString::Int(within(FIELD, number.into(), 1..=65535)?))
        }
        Some(IntOrString::String(name)) if name.is_empty() || name == "0" => None,
        Some(IntOrString::String(name)) if name.chars().all(|c| c.is_ascii_digit()) => {
            return Err(SpecError::new(
                FIELD,
                "is a number in quotes; remove the quotes",
            ));
        }
        Some(IntOrString::String(name)) => Some(IntOrString::String(label(
            FIELD,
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
    (apex.starts_with(|c: char| c.is_ascii_digit()))
        .then(|| Warning::new("spec.service.name", problem))
}
