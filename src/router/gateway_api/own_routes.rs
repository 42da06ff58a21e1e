//! `routeRefs`: HTTPRoutes and GRPCRoutes of the user's. At rest Serin does not touch them, and they
//! reach the primary through the apex Service. `splitting` has what a rollout does to them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::splitting::Splitter;
use super::{V1, grpc, http_route};
use crate::api::{GatewayRef, RouteKind, RouteRef, RouteState, RouteStatus};
use crate::json::items;
use crate::object::{Kind, Object, canary_name};
use crate::plan::{Plan, Routing};
use crate::router::{
    Cookies, Desired, Driver, Environment, Feature, Health, Inspection, Inspector, Progress,
    Rendered, Support, Surroundings, Token, rules,
};

/// They are listed in one annotation.
pub const MAX_ROUTES: usize = 200;
const MARK_PREFIX: &str = "split.serin.flagger.app/";

pub(in crate::router) const OWN_ROUTES: Driver = Driver {
    check: |_| {
        Ok(Support {
            features: &[
                Feature::Weights,
                Feature::HeaderMatch,
                Feature::QueryMatch,
                Feature::WeightedMatch,
                Feature::Affinity,
            ],
            limits: rules::check_overlaps,
            ..Support::weights_only("the routes of spec.routeRefs")
        })
    },
    render: |_| Rendered::default(),
    inspector: Inspector {
        refusal: |_, _| None,
        ..V1.inspector
    },
    ..V1
};

impl From<RouteKind> for Kind {
    fn from(kind: RouteKind) -> Self {
        match kind {
            RouteKind::Http => http_route("v1"),
            RouteKind::Grpc => grpc::GRPC_ROUTE,
        }
    }
}

/// On a route while it is split. Several Canaries can share a route, so each has a key of its own.
fn mark(plan: &Plan) -> String {
    format!("{MARK_PREFIX}{}", plan.apex)
}

/// `route` must not have this Canary's own mark.
fn splitter<'a>(plan: &'a Plan, route: &Object) -> Splitter<'a> {
    let others = route
        .annotations
        .keys()
        .filter_map(|key| key.strip_prefix(MARK_PREFIX));
    Splitter::new(plan, route.kind, others.map(canary_name).collect())
}

/// By whichever Canary.
pub fn has_any_split(route: &Object) -> bool {
    route
        .annotations
        .keys()
        .any(|key| key.starts_with(MARK_PREFIX))
}

pub fn is_split(plan: &Plan, live: &Object) -> bool {
    live.annotations.contains_key(&mark(plan))
}

/// The route as its user has it, with any edit that was made while it was split.
pub fn whole(plan: &Plan, mut live: Object) -> Object {
    if live.annotations.remove(&mark(plan)).is_some() {
        splitter(plan, &live).join(&mut live.spec);
    }
    live
}

/// The places of the rules of a [`whole`] route whose only backend is the apex Service. A split, by any
/// Canary, moves neither these rules nor the sides in them.
pub fn sole_rules(plan: &Plan, whole: &Object) -> Vec<usize> {
    let (splitter, rules) = (splitter(plan, whole), items(&whole.spec["rules"]));
    let is_sole = |place: &usize| splitter.is_only_for_apex(&rules[*place]);
    (0..rules.len()).filter(is_sole).collect()
}

/// What a [`whole`] route becomes under this routing. The error says why it cannot be split.
pub fn render(
    plan: &Plan,
    routing: Routing,
    cookies: Cookies,
    whole: &Object,
) -> Result<Object, String> {
    let mut route = whole.clone();
    let surroundings = Surroundings {
        cookies,
        ..Surroundings::default()
    };
    let desired = Desired {
        plan,
        routing,
        surroundings: &surroundings,
    };
    if routing != Routing::Released
        && (desired.weight() > 0 || !desired.joined_matches().is_empty())
    {
        let split = splitter(plan, &route).split(&mut route.spec, &desired.rules());
        split.map_err(|problem| format!("{} {} {problem}", route.kind.kind, route.name))?;
        route.annotations.insert(mark(plan), "true".into());
    }
    Ok(route)
}

/// Why a rollout could not use this [`whole`] route. It is told before one begins.
pub fn fault(plan: &Plan, reference: &RouteRef, whole: Option<&Object>) -> Option<String> {
    let RouteRef { kind, name } = reference;
    let Some(route) = whole else {
        return Some(format!(
            "{kind} {name} does not exist; create it, or correct spec.routeRefs"
        ));
    };
    if items(&route.spec["parentRefs"]).is_empty() {
        return Some(format!(
            "{kind} {name} has no parentRefs; attach it to a Gateway"
        ));
    }
    let token = Some(Token::derived_from(&Value::Null));
    let cookies = Cookies {
        canary: token,
        primary: token,
        previous: None,
    };
    let largest = if plan.strategy.matches.is_empty() {
        Routing::Split { canary: 50 }
    } else {
        Routing::Matched { canary: 50 }
    };
    let joined = plan.steps.iter().filter(|step| !step.matches().is_empty());
    let of_steps = joined.filter_map(|step| {
        Some((
            step.name()?,
            render(plan, step.routing, cookies, route).err()?,
        ))
    });
    let mut of_steps = of_steps.map(|(name, fault)| format!("in step \"{name}\", {fault}"));
    render(plan, largest, cookies, route)
        .err()
        .or_else(|| of_steps.next())
}

/// The plan with this route's parents, for reading what is around the route.
pub fn through(plan: &Plan, route: &Object) -> Plan {
    let mut plan = plan.clone();
    let parents = items(&route.spec["parentRefs"]).iter();
    plan.service.gateway_refs = parents.flat_map(GatewayRef::deserialize).collect();
    plan.service.mirror.clear();
    plan
}

/// Whether one route works. `plan` is the one [`through`] it, and `status` is of its `generation`.
pub fn health(
    plan: &Plan,
    environment: &Environment,
    (route, generation, status): (&Object, i64, &Value),
    has_empty_side: bool,
) -> Health {
    let status = without_others_backends(plan, &route.spec, status);
    let progress = Progress::Written {
        generation,
        status: &status,
    };
    let named = |text: String| format!("{} {}: {text}", route.kind.kind, route.name);
    match (Inspection {
        plan,
        environment,
        progress,
        has_empty_side,
    })
    .health()
    {
        Health::Known(RouteStatus {
            reason: Some(reason),
            message: Some(message),
            state,
        }) if state != RouteState::Working => Health::of(reason, named(message)),
        Health::Awaited(why) => Health::Awaited(why.map(named)),
        health => health,
    }
}

/// Trouble with a backend of another app must not hold up this one's releases. Only the gateway's
/// message tells which backend it means.
fn without_others_backends(plan: &Plan, spec: &Value, status: &Value) -> Value {
    let own = plan.services();
    let backends = || {
        items(&spec["rules"])
            .iter()
            .flat_map(|rule| items(&rule["backendRefs"]))
    };
    let is_others = |condition: &Value| {
        let message = condition["message"].as_str().unwrap_or_default();
        let words = || message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let names_own = words().any(|word| own.iter().any(|name| name == word));
        condition["type"] == "ResolvedRefs"
            && !names_own
            && backends().any(|to| words().any(|word| to["name"] == word))
    };
    let parents = items(&status["parents"]).iter().map(|parent| {
        let conditions: Vec<_> = items(&parent["conditions"])
            .iter()
            .filter(|it| !is_others(it))
            .collect();
        json!({ "parentRef": parent["parentRef"], "conditions": conditions })
    });
    json!({ "parents": Vec::from_iter(parents) })
}
