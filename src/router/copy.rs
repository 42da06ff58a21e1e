//! Routers that leave the user's own route as it is, and overrule it with a weighted copy.

use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressSpec};
use serde::Deserialize;
use serde_json::json;

use super::desired::Backend;
use super::{Desired, Rendered};
use crate::json::without;
use crate::object::{Kind, Object, unclaimed};

pub const INGRESS: Kind = Kind::new("networking.k8s.io", "v1", "Ingress", "ingresses");

/// A copy of the source, named with `suffix` and changed by `edit`, whose error completes a
/// sentence about the source.
///
/// The source leads to the apex Service. So where there can be no copy, its absence both withdraws
/// the canary's traffic and hands the traffic back on release.
pub fn render(
    desired: &Desired,
    suffix: &str,
    edit: impl FnOnce(&mut Object, [Backend; 2]) -> Result<(), String>,
) -> Rendered {
    let Some(named) = &desired.plan.source else {
        return Rendered::default();
    };
    let name = format!("{}-{suffix}", named.name);
    let no_copy = |fault| Rendered {
        fault,
        ..Rendered::without(named.kind, name.clone())
    };
    let Some(sides) = desired.sides() else {
        return no_copy(None);
    };
    let Some(source) = &desired.surroundings.source else {
        return no_copy(desired.missing_source());
    };
    let mut copy = Object {
        labels: unclaimed(&source.labels),
        annotations: unclaimed(&source.annotations),
        ..Object::bare(named.kind, name.clone(), source.spec.clone())
    };
    match edit(&mut copy, sides) {
        Ok(()) => Rendered::of([copy]),
        Err(problem) => no_copy(Some(named.fault(&problem))),
    }
}

/// Points each path of an Ingress that leads to `apex` at the first of `services`. For each further
/// one, a duplicate of the path follows the last of its rule.
pub fn redirect_paths(ingress: &mut Object, apex: &str, services: &[&str]) -> Result<(), String> {
    let mut spec = IngressSpec::deserialize(&ingress.spec)
        .map_err(|_| "has an unreadable spec; correct it".to_owned())?;
    let mut is_found = false;
    let rules = spec.rules.iter_mut().flatten();
    for http in rules.filter_map(|rule| rule.http.as_mut()) {
        let mut duplicates = Vec::new();
        for path in http.paths.iter_mut().filter(|path| leads_to(path, apex)) {
            is_found = true;
            let mut paths = services.iter().map(|service| redirected(path, service));
            let first = paths.next();
            duplicates.extend(paths);
            if let Some(first) = first {
                *path = first;
            }
        }
        http.paths.extend(duplicates);
    }
    if !is_found {
        return Err(format!("has no path to Service {apex}; add one"));
    }
    ingress.spec = without(json!(spec), serde_json::Value::is_null);
    Ok(())
}

fn leads_to(path: &HTTPIngressPath, service: &str) -> bool {
    path.backend
        .service
        .as_ref()
        .is_some_and(|backend| backend.name == service)
}

fn redirected(path: &HTTPIngressPath, service: &str) -> HTTPIngressPath {
    let mut path = path.clone();
    if let Some(backend) = &mut path.backend.service {
        backend.name = service.into();
    }
    path
}
