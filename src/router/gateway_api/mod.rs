//! `gatewayapi:v1` and `gatewayapi:v1beta1`: an HTTPRoute.

mod check;
mod features;
mod grpc;
pub mod own_routes;
mod parents;
mod precedence;
mod reports;
mod series;
mod splitting;
#[cfg(test)]
mod splitting_tests;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub(super) use self::grpc::GRPC;
pub(super) use self::own_routes::OWN_ROUTES;
pub use self::parents::{LISTENER_SET, gateway_kinds, gateway_of_listeners, resolved_parents};
pub use self::series::tell_backends_apart;
use super::desired::Backend;
use super::rules::{self, Rule, SET_COOKIE};
use super::{Desired, Driver, Health, Inspection, Inspector, Kind, Progress, Rendered};
use crate::api::{
    BackendRef, CorsPolicy, GATEWAY_GROUP, GatewayRef, HeaderOperations, Rewrite, RouteMatch,
    RouteState, ServiceSpec, StringMatch, non_empty,
};
use crate::json::{items, without};
use crate::plan::{Plan, parse_duration};

pub(super) const V1: Driver = Driver {
    kinds: &[http_route("v1")],
    source: None,
    check: check::check,
    render: |desired| render(desired, &desired.plan.service),
    inspector: Inspector {
        health,
        refusal: features::refusal,
        topics: |plan, _| precedence::topics(plan),
        topics_of: Some(precedence::topics_of),
    },
    series: series::series,
};
pub(super) const V1BETA1: Driver = Driver {
    kinds: &[http_route("v1beta1")],
    check: check::check_v1beta1,
    render: |desired| render(desired, &as_of_v1beta1(&desired.plan.service)),
    ..V1
};

const fn http_route(version: &'static str) -> Kind {
    Kind::new(GATEWAY_GROUP, version, "HTTPRoute", "httproutes")
}

const PATH_PREFIX: &str = "PathPrefix";
const REPLACE_PATH: &str = "ReplaceFullPath";
const REPLACE_PREFIX: &str = "ReplacePrefixMatch";
const MOST_MATCHES_IN_A_RULE: usize = 64;
/// The HTTPRoute schema's default.
const DEFAULT_CORS_MAX_AGE_SECONDS: u64 = 5;

/// The CRDs from before v1 have neither timeouts nor CORS.
fn as_of_v1beta1(service: &ServiceSpec) -> ServiceSpec {
    ServiceSpec {
        timeout: None,
        backend_timeout: None,
        cors_policy: None,
        ..service.clone()
    }
}

/// What is wrong around the route comes first, because no gateway reports that.
fn health(inspection: &Inspection) -> Health {
    let rivalry = precedence::rivalry(inspection.plan, inspection.environment);
    let outranked = rivalry
        .clone()
        .filter(|status| status.state == RouteState::NotWorking);
    if let Some(obstacle) = parents::obstacle(inspection).or(outranked) {
        return Health::Known(obstacle);
    }
    let reported = match inspection.progress {
        Progress::Written { generation, status } => reports::judge(inspection, generation, status),
        Progress::Planned | Progress::Writing => Health::Awaited(None),
    };
    match (reported, rivalry) {
        (Health::Known(status), Some(bypassed)) if status.reason.is_none() => {
            Health::Known(bypassed)
        }
        (Health::Awaited(_), Some(bypassed))
            if matches!(inspection.progress, Progress::Planned) =>
        {
            Health::Known(bypassed)
        }
        (reported, _) => reported,
    }
}

fn render(desired: &Desired, service: &ServiceSpec) -> Rendered {
    let rules = desired.rules();
    let rules = rules
        .iter()
        .flat_map(|rule| http_rules(desired.plan, service, rule));
    route_with(desired, rules.collect())
}

fn route_with(desired: &Desired, rules: Vec<Value>) -> Rendered {
    let service = &desired.plan.service;
    let parents: Vec<_> = service.gateway_refs.iter().map(with_defaults).collect();
    let spec = json!({ "parentRefs": parents, "hostnames": service.hosts, "rules": rules });
    let spec = without(spec, |value| value.as_array().is_some_and(Vec::is_empty));
    Rendered::of([desired.apex_object(desired.plan.route_kinds()[0], spec)])
}

fn with_defaults(parent: &GatewayRef) -> GatewayRef {
    let mut parent = parent.clone();
    parent.group.get_or_insert_with(|| GATEWAY_GROUP.into());
    parent.kind.get_or_insert_with(|| "Gateway".into());
    parent
}

fn replaces_prefix(service: &ServiceSpec) -> bool {
    service.rewrite.as_ref().is_some_and(|rewrite| {
        non_empty(&rewrite.uri).is_some() && rewrite.kind.as_deref() == Some(REPLACE_PREFIX)
    })
}

fn matches_per_rule(service: &ServiceSpec) -> usize {
    if replaces_prefix(service) {
        1
    } else {
        MOST_MATCHES_IN_A_RULE
    }
}

/// The matches of a rule that has these further conditions.
fn entries(service: &ServiceSpec, further: &[RouteMatch]) -> Vec<RouteMatch> {
    let mut entries = rules::narrowed(&service.matches, further);
    if entries.is_empty() {
        entries.push(RouteMatch::default());
    }
    entries
}

fn http_rules(plan: &Plan, service: &ServiceSpec, rule: &Rule) -> Vec<Value> {
    let entries = entries(service, &rule.matches);
    let mut filters = filters(service, rule);
    filters.extend(rule.mirrors.then(|| canary_mirror(plan)));
    let backends: Vec<_> = rule
        .backends
        .iter()
        .map(|to| backend(service, to))
        .collect();
    let request = non_empty(&service.timeout);
    let backend = non_empty(&service.backend_timeout);
    let rule = |entries: &[RouteMatch]| {
        json!({
            "matches": entries.iter().map(route_match).collect::<Vec<_>>(),
            "filters": filters,
            "backendRefs": backends,
            "timeouts": request.or(backend).map(|_| json!({ "request": request, "backendRequest": backend })),
        })
    };
    entries
        .chunks(matches_per_rule(service))
        .map(rule)
        .collect()
}

fn backend(service: &ServiceSpec, to: &Backend) -> Value {
    json!({
        "group": "",
        "kind": "Service",
        "name": to.service,
        "port": service.port,
        "weight": to.weight,
        "filters": response_filter(None, &to.set_cookie).map(|filter| [filter]),
    })
}

fn route_match(entry: &RouteMatch) -> Value {
    let (kind, value) = path(entry);
    json!({
        "path": { "type": kind, "value": value },
        "method": entry.method.as_ref().and_then(|method| non_empty(&method.exact)),
        "headers": named_conditions(&entry.headers),
        "queryParams": named_conditions(&entry.query_params),
    })
}

fn path(entry: &RouteMatch) -> (&'static str, &str) {
    let condition = entry.uri.as_ref().and_then(|uri| {
        exact_or_regex(uri).or(non_empty(&uri.prefix).map(|prefix| (PATH_PREFIX, prefix)))
    });
    condition.unwrap_or((PATH_PREFIX, "/"))
}

fn exact_or_regex(condition: &StringMatch) -> Option<(&'static str, &str)> {
    let regex = non_empty(&condition.regex).map(|regex| ("RegularExpression", regex));
    regex.or(non_empty(&condition.exact).map(|exact| ("Exact", exact)))
}

/// `check` has refused the conditions that have no form here.
fn named_conditions(conditions: &BTreeMap<String, StringMatch>) -> Vec<Value> {
    let render = |(name, condition): (&String, _)| {
        let (kind, value) = exact_or_regex(condition)?;
        Some(json!({ "name": name, "type": kind, "value": value }))
    };
    conditions.iter().filter_map(render).collect()
}

fn filters(service: &ServiceSpec, rule: &Rule) -> Vec<Value> {
    let edits = service.headers.clone().unwrap_or_default();
    let request = edits.request.iter().map(|edits| {
        json!({ "type": "RequestHeaderModifier", "requestHeaderModifier": header_modifier(edits) })
    });
    let mirrors = service.mirror.iter().flat_map(|mirror| &mirror.backend_ref);
    request
        .chain(response_filter(edits.response, &rule.set_cookie))
        .chain(service.rewrite.iter().map(rewrite_filter))
        .chain(mirrors.map(mirror_filter))
        .chain(service.cors_policy.iter().map(cors_filter))
        .collect()
}

/// A rule may have only one, so the cookie joins the user's edits.
fn response_filter(mut edits: Option<HeaderOperations>, cookie: &Option<String>) -> Option<Value> {
    if let Some(cookie) = cookie {
        let added = &mut edits.get_or_insert_default().add;
        added.insert(SET_COOKIE.into(), cookie.clone());
    }
    let modifier = header_modifier(&edits?);
    Some(json!({ "type": "ResponseHeaderModifier", "responseHeaderModifier": modifier }))
}

fn header_modifier(edits: &HeaderOperations) -> Value {
    let pairs = |headers: &BTreeMap<String, String>| -> Vec<Value> {
        headers
            .iter()
            .map(|(name, value)| json!({ "name": name, "value": value }))
            .collect()
    };
    json!({ "add": pairs(&edits.add), "set": pairs(&edits.set), "remove": edits.remove })
}

fn rewrite_filter(rewrite: &Rewrite) -> Value {
    let path = non_empty(&rewrite.uri).map(|uri| match rewrite.kind.as_deref() {
        Some(REPLACE_PREFIX) => json!({ "type": REPLACE_PREFIX, "replacePrefixMatch": uri }),
        _ => json!({ "type": REPLACE_PATH, "replaceFullPath": uri }),
    });
    json!({ "type": "URLRewrite", "urlRewrite": { "hostname": non_empty(&rewrite.authority), "path": path } })
}

fn mirror_filter(backend: &BackendRef) -> Value {
    let mut backend = backend.clone();
    backend.group.get_or_insert_default();
    backend.kind.get_or_insert_with(|| "Service".into());
    json!({ "type": "RequestMirror", "requestMirror": { "backendRef": backend } })
}

fn canary_mirror(plan: &Plan) -> Value {
    let mut filter = mirror_filter(&BackendRef {
        name: plan.canary_service(),
        port: Some(plan.service.port),
        ..BackendRef::default()
    });
    let percent = plan.strategy.mirror.and_then(|mirror| mirror.percent);
    filter["requestMirror"]["percent"] = json!(percent.filter(|percent| *percent < 100));
    filter
}

fn cors_filter(cors: &CorsPolicy) -> Value {
    let max_age = non_empty(&cors.max_age).and_then(|age| parse_duration(age).ok());
    let seconds = max_age
        .map(|age| age.as_secs())
        .filter(|seconds| *seconds > 0);
    json!({
        "type": "CORS",
        "cors": {
            "allowOrigins": cors.allow_origin,
            "allowMethods": cors.allow_methods,
            "allowHeaders": cors.allow_headers,
            "exposeHeaders": cors.expose_headers,
            "allowCredentials": cors.allow_credentials.filter(|allowed| *allowed),
            "maxAge": seconds.unwrap_or(DEFAULT_CORS_MAX_AGE_SECONDS),
        },
    })
}
