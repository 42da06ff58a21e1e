//! What an HTTPRoute cannot express.

use std::time::Duration;

use super::{
    PATH_PREFIX, REPLACE_PATH, REPLACE_PREFIX, as_of_v1beta1, exact_or_regex, matches_per_rule,
    path, replaces_prefix,
};
use crate::api::{RouteMatch, ServiceSpec, non_empty};
use crate::plan::{SpecError, Strategy, duration};
use crate::router::{Feature, Provider, Support, other_fields, rules};

const V1BETA1_FIELDS: &[&str] = &[
    "routeKind",
    "gatewayRefs",
    "hosts",
    "match",
    "headers",
    "rewrite",
    "mirror",
];
const FIELDS: &[&str] = &[
    "routeKind",
    "gatewayRefs",
    "hosts",
    "match",
    "timeout",
    "backendTimeout",
    "headers",
    "rewrite",
    "mirror",
    "corsPolicy",
];
/// Dropping `name` changes nothing, and dropping `ignoreUriCase` only narrows a match.
const CONDITIONS: &[&str] = &[
    "uri",
    "method",
    "headers",
    "queryParams",
    "name",
    "ignoreUriCase",
];

/// The CRDs from before v1 lack the first.
const FEATURES: &[Feature] = &[
    Feature::MirrorWeight,
    Feature::Weights,
    Feature::HeaderMatch,
    Feature::QueryMatch,
    Feature::WeightedMatch,
    Feature::Mirror,
    Feature::Affinity,
];
pub const MOST_RULES: usize = 16;
pub const MOST_MATCHES: usize = 128;

pub fn require_parent(service: &ServiceSpec) -> Result<(), SpecError> {
    if !service.gateway_refs.is_empty() {
        return Ok(());
    }
    let kind = service.route_kind.unwrap_or_default();
    let problem = format!(
        "the generated {kind} needs a parent; list at least one Gateway, or name your own route in spec.routeRefs"
    );
    Err(SpecError::new("spec.service.gatewayRefs", problem))
}

pub fn check(service: &ServiceSpec) -> Result<Support, SpecError> {
    require_parent(service)?;
    for (index, entry) in service.matches.iter().enumerate() {
        check_match(&format!("spec.service.match[{index}]"), entry)?;
    }
    check_timeouts(service)?;
    check_rewrite(service)?;
    let mut ignored = Vec::new();
    if service
        .matches
        .iter()
        .any(|entry| entry.ignore_uri_case == Some(true))
    {
        ignored.push("match[].ignoreUriCase".into());
    }
    let rewrite_type = service.rewrite.as_ref().and_then(|to| non_empty(&to.kind));
    if rewrite_type.is_some_and(|kind| ![REPLACE_PATH, REPLACE_PREFIX].contains(&kind)) {
        ignored.push("rewrite.type".into());
    }
    if let Some(cors) = &service.cors_policy {
        duration("spec.service.corsPolicy.maxAge", &cors.max_age)?;
        if !cors.allow_origins.is_empty() {
            ignored.push("corsPolicy.allowOrigins".into());
        }
    }
    Ok(Support {
        route: "a Gateway API route",
        reads: FIELDS,
        ignored,
        features: FEATURES,
        limits,
    })
}

pub fn check_v1beta1(service: &ServiceSpec) -> Result<Support, SpecError> {
    Ok(Support {
        route: "a Gateway API v1beta1 route",
        reads: V1BETA1_FIELDS,
        features: &FEATURES[1..],
        ..check(&as_of_v1beta1(service))?
    })
}

/// The route is largest in mid-rollout, which is too late for the API server to refuse it.
pub fn limits(
    provider: Provider,
    service: &ServiceSpec,
    strategy: &Strategy,
) -> Result<(), SpecError> {
    rules::check_overlaps(provider, service, strategy)?;
    let cookies = if strategy.affinity.is_some() { 2 } else { 0 };
    let wide = service.matches.len().max(1);
    // The number of matches in each of our rules. One with too many takes several of the route's.
    let mut widths = vec![wide * strategy.matches.len().max(1); 1 + cookies];
    widths.extend(strategy.matches.first().map(|_| wide));
    let rules = widths
        .iter()
        .map(|matches| matches.div_ceil(matches_per_rule(service)));
    let (rules, matches): (usize, usize) = (rules.sum(), widths.iter().sum());
    if rules <= MOST_RULES && matches <= MOST_MATCHES {
        return Ok(());
    }
    let part = if strategy.matches.is_empty() {
        "service"
    } else {
        "analysis"
    };
    let problem = format!(
        "{provider} would need {matches} matches in {rules} rules, and an HTTPRoute holds \
         {MOST_MATCHES} in {MOST_RULES}; list fewer entries"
    );
    Err(SpecError::new(format!("spec.{part}.match"), problem))
}

fn check_match(field: &str, entry: &RouteMatch) -> Result<(), SpecError> {
    let refuse = |condition: &str, remedy: &str| {
        let problem = format!(
            "an HTTPRoute cannot express this condition, and the route would take more requests \
             without it; {remedy}"
        );
        Err(SpecError::new(format!("{field}.{condition}"), problem))
    };
    if let Some(condition) = other_fields(entry, CONDITIONS).first() {
        return refuse(
            condition,
            "remove it, or use hosts, uri, method, headers or queryParams",
        );
    }
    if !other_fields(&entry.method, &["exact"]).is_empty() {
        return refuse("method", "use exact, with one entry for each method");
    }
    for (group, conditions) in [
        ("headers", &entry.headers),
        ("queryParams", &entry.query_params),
    ] {
        if let Some((name, _)) = conditions.iter().find(|(_, c)| exact_or_regex(c).is_none()) {
            return refuse(&format!("{group}.{name}"), "use exact or regex");
        }
    }
    Ok(())
}

fn check_timeouts(service: &ServiceSpec) -> Result<(), SpecError> {
    const BACKEND: &str = "spec.service.backendTimeout";
    let request = timeout("spec.service.timeout", &service.timeout)?;
    let backend = timeout(BACKEND, &service.backend_timeout)?;
    // A zero timeout means none.
    if request > Some(Duration::ZERO) && backend > request {
        return Err(SpecError::new(
            BACKEND,
            "is longer than timeout; shorten it",
        ));
    }
    Ok(())
}

/// Gateway API takes a subset of Go's durations.
fn timeout(field: &str, text: &Option<String>) -> Result<Option<Duration>, SpecError> {
    let parsed = duration(field, text)?;
    let is_unit = |c| matches!(c, 'h' | 'm' | 's');
    let is_short_number = |part: &str| part.len() <= 5 && part.chars().all(|c| c.is_ascii_digit());
    match non_empty(text) {
        Some(text) if !(text.ends_with(is_unit) && text.split(is_unit).all(is_short_number)) => {
            Err(SpecError::new(
                field,
                "is not a Gateway API duration; use whole numbers of up to five digits with h, m, \
                 s or ms, such as 1s500ms",
            ))
        }
        _ => Ok(parsed),
    }
}

fn check_rewrite(service: &ServiceSpec) -> Result<(), SpecError> {
    let one_prefix = service.matches.len() <= 1
        && service
            .matches
            .iter()
            .all(|entry| path(entry).0 == PATH_PREFIX);
    if replaces_prefix(service) && !one_prefix {
        return Err(SpecError::new(
            "spec.service.rewrite.type",
            "ReplacePrefixMatch needs a single prefix to replace; keep one match entry, with \
             uri.prefix",
        ));
    }
    Ok(())
}
