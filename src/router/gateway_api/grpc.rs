//! `routeKind: GRPCRoute`.

use serde_json::{Value, json};

use super::{
    MOST_MATCHES_IN_A_RULE, V1, backend, check, entries, exact_or_regex, filters, named_conditions,
    route_with,
};
use crate::api::{GATEWAY_GROUP, RouteMatch, ServiceSpec, StringMatch, non_empty};
use crate::object::Kind;
use crate::plan::SpecError;
use crate::router::{Desired, Driver, Feature, Rendered, Support, other_fields};

pub const GRPC_ROUTE: Kind = Kind::new(GATEWAY_GROUP, "v1", "GRPCRoute", "grpcroutes");

pub(in crate::router) const GRPC: Driver = Driver {
    kinds: &[GRPC_ROUTE],
    check,
    render,
    ..V1
};

fn check(service: &ServiceSpec) -> Result<Support, SpecError> {
    check::require_parent(service)?;
    for (index, entry) in service.matches.iter().enumerate() {
        let refuse = |condition: &str, remedy: &str| {
            let field = format!("spec.service.match[{index}].{condition}");
            Err(SpecError::new(
                field,
                format!("a GRPCRoute cannot express this condition; {remedy}"),
            ))
        };
        if let Some(condition) = other_fields(entry, &["uri", "headers", "name"]).first() {
            return refuse(condition, "remove it, or use hosts, uri or headers");
        }
        if entry.uri.as_ref().is_some_and(|uri| method(uri).is_none()) {
            return refuse(
                "uri",
                "use prefix: /package.Service, or exact: /package.Service/Method",
            );
        }
        if let Some((name, _)) = entry
            .headers
            .iter()
            .find(|(_, it)| exact_or_regex(it).is_none())
        {
            return refuse(&format!("headers.{name}"), "use exact or regex");
        }
    }
    Ok(Support {
        route: "a GRPCRoute",
        reads: &["routeKind", "gatewayRefs", "hosts", "match", "headers"],
        ignored: Vec::new(),
        features: &[
            Feature::Weights,
            Feature::HeaderMatch,
            Feature::WeightedMatch,
        ],
        limits: check::limits,
    })
}

/// A gRPC call's path is `/package.Service/Method`.
fn method(uri: &StringMatch) -> Option<Value> {
    let (service, method) = match (non_empty(&uri.prefix), non_empty(&uri.exact)) {
        (Some(prefix), _) => (prefix.strip_prefix('/')?.trim_end_matches('/'), None),
        (None, exact) => {
            let (service, method) = exact?.strip_prefix('/')?.split_once('/')?;
            (service, Some(method))
        }
    };
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    (service.split('.').all(is_name) && method.is_none_or(is_name))
        .then(|| json!({ "type": "Exact", "service": service, "method": method }))
}

pub fn route_match(entry: &RouteMatch) -> Value {
    let conditions = json!({ "method": entry.uri.as_ref().and_then(method), "headers": named_conditions(&entry.headers) });
    crate::json::without(conditions, Value::is_null)
}

fn render(desired: &Desired) -> Rendered {
    let service = &desired.plan.service;
    let header_edits = ServiceSpec {
        headers: service.headers.clone(),
        ..ServiceSpec::default()
    };
    let mut rules = Vec::new();
    for rule in desired.rules() {
        let backends: Vec<_> = rule
            .backends
            .iter()
            .map(|to| backend(service, to))
            .collect();
        for entries in entries(service, &rule.matches).chunks(MOST_MATCHES_IN_A_RULE) {
            // A rule without matches takes every call.
            let takes_all = entries
                .iter()
                .any(|it| it.uri.is_none() && it.headers.is_empty());
            let matches = (!takes_all).then(|| entries.iter().map(route_match).collect::<Vec<_>>());
            rules.push(json!({ "matches": matches, "filters": filters(&header_edits, &rule), "backendRefs": backends }));
        }
    }
    route_with(desired, rules)
}
