//! Other routes that take the requests which the Canary's is meant to divide.
//!
//! Of two routes with the same parent, host and match, the older one gets every request, and no
//! gateway says so in either's status.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::parents::{resolved, resolved_parents};
use super::reports::Entry;
use super::{PATH_PREFIX, entries, grpc, items, route_match};
use crate::api::{GatewayRef, RouteKind, RouteReason, RouteStatus};
use crate::digest;
use crate::plan::Plan;
use crate::router::{Environment, Neighbour, Parent};
use crate::workload::OWNER_LABEL;

/// Bounds what one route costs in memory. A route's further claims go unnoticed.
const MAX_CLAIMS: usize = 256;

/// One parent, host and match of a route.
struct Claim<'a> {
    /// Its place among the route's parents.
    parent: usize,
    host: &'a str,
    topic: String,
}

fn claims<'a>(parents: &[GatewayRef], hosts: &'a [String], matches: &[Value]) -> Vec<Claim<'a>> {
    let hosts = || {
        hosts
            .iter()
            .map(String::as_str)
            .chain(hosts.is_empty().then_some(""))
    };
    let pairs = parents
        .iter()
        .enumerate()
        .flat_map(|parent| hosts().map(move |host| (parent, host)));
    let claims = pairs.flat_map(|((parent, reference), host)| {
        matches.iter().map(move |entry| Claim {
            parent,
            host,
            topic: digest::of_json(&json!([reference.whole(), host, normalized(entry)])),
        })
    });
    claims.take(MAX_CLAIMS).collect()
}

/// The same for all ways to write one match.
fn normalized(entry: &Value) -> Value {
    let text = |value: &Value, default: &str| value.as_str().unwrap_or(default).to_owned();
    let conditions = |list: &Value| {
        let condition = |it: &Value| {
            (
                text(&it["name"], "").to_lowercase(),
                text(&it["type"], "Exact"),
                text(&it["value"], ""),
            )
        };
        let mut conditions: Vec<_> = items(list).iter().map(condition).collect();
        conditions.sort();
        conditions
    };
    let kind = text(&entry["path"]["type"], PATH_PREFIX);
    let path = text(&entry["path"]["value"], "/");
    let path = if kind == PATH_PREFIX {
        path.trim_end_matches('/')
    } else {
        &path
    };
    json!([
        kind,
        path,
        entry["method"],
        conditions(&entry["headers"]),
        conditions(&entry["queryParams"])
    ])
}

/// Of the requests that are divided between the two sides.
fn own_claims(plan: &Plan) -> Vec<Claim<'_>> {
    if !plan.own_routes.is_empty() {
        // How the user's routes rank is the user's choice, and splitting them does not change it.
        return Vec::new();
    }
    let matches = entries(&plan.service, &plan.strategy.matches);
    let render = match plan.service.route_kind.unwrap_or_default() {
        RouteKind::Http => route_match,
        RouteKind::Grpc => grpc::route_match,
    };
    claims(
        &resolved_parents(plan),
        &plan.service.hosts,
        &matches.iter().map(render).collect::<Vec<_>>(),
    )
}

fn backend_topic(namespace: &str, service: &str, port: i64) -> String {
    format!("{namespace}:{service}:{port}")
}

fn apex_topic(plan: &Plan) -> String {
    backend_topic(&plan.namespace, &plan.apex, plan.service.port.into())
}

pub fn topics(plan: &Plan) -> Vec<String> {
    let claimed = own_claims(plan).into_iter().map(|claim| claim.topic);
    claimed.chain([apex_topic(plan)]).collect()
}

pub fn topics_of(route: &DynamicObject) -> (Vec<String>, Vec<GatewayRef>) {
    let (spec, namespace) = (&route.data["spec"], route.namespace().unwrap_or_default());
    let reports = Entry::all(&route.data["status"], &namespace).unwrap_or_default();
    let parents = items(&spec["parentRefs"])
        .iter()
        .flat_map(GatewayRef::deserialize);
    let mut parents = Vec::from_iter(parents.map(|parent| resolved(&parent, &namespace)));
    parents.retain(|parent| !reports.iter().any(|entry| entry.is_refusal_by(parent)));
    // The controller keeps these for every route of the cluster.
    parents.shrink_to_fit();

    let rules = items(&spec["rules"]);
    let matches = rules.iter().flat_map(|rule| match items(&rule["matches"]) {
        [] => vec![Value::Null],
        matches => matches.to_vec(),
    });
    let hosts = Vec::deserialize(&spec["hostnames"]).unwrap_or_default();
    let claims = claims(&parents, &hosts, &Vec::from_iter(matches));
    // A Canary's route leads to its two sides, so it bypasses nothing.
    let is_users = !route.labels().contains_key(OWNER_LABEL) && !parents.is_empty();
    let backends = rules.iter().flat_map(|rule| items(&rule["backendRefs"]));
    let backends = backends.filter(|_| is_users).filter_map(|to| {
        let namespace = to["namespace"].as_str().unwrap_or(&namespace);
        Some(backend_topic(
            namespace,
            to["name"].as_str()?,
            to["port"].as_i64()?,
        ))
    });
    let topics = claims
        .into_iter()
        .map(|claim| claim.topic)
        .chain(backends.take(MAX_CLAIMS));
    (topics.collect(), parents)
}

/// `Outranked` if other routes take every request that is to be divided, and `Bypassed` if they may
/// take some.
pub fn rivalry(plan: &Plan, environment: &Environment) -> Option<RouteStatus> {
    let kind = plan.service.route_kind.unwrap_or_default();
    let is_named = |name: &String| match plan.own_routes.as_slice() {
        [] => *name == plan.apex,
        routes => routes.iter().any(|route| route.name == *name),
    };
    let is_own = |route: &&Neighbour| route.namespace == plan.namespace && is_named(&route.name);
    let mut all = environment
        .neighbours
        .values()
        .flatten()
        .map(|route| &**route);
    let own_age = all.find(is_own).and_then(|own| own.created);
    let precedes = |route: &&Neighbour| match (route.created, own_age) {
        (_, None) => true,
        (None, Some(_)) => false,
        (Some(created), Some(own)) => {
            (created, &route.namespace, &route.name) < (own, &plan.namespace, &plan.apex)
        }
    };
    let (parents, claims) = (resolved_parents(plan), own_claims(plan));
    let rivals = |claim: &Claim| {
        let ours = parents.get(claim.parent);
        let gateway = environment.parents.get(claim.parent);
        let shares_listeners = move |route: &&Neighbour| {
            route
                .parents
                .iter()
                .any(|theirs| ours.is_some_and(|ours| covers(theirs, ours, gateway)))
        };
        Vec::from_iter(
            environment
                .under(&claim.topic)
                .filter(|route| !is_own(route))
                .filter(shares_listeners),
        )
    };
    let winner = |claim: &Claim| rivals(claim).into_iter().find(precedes);
    let contest = |claim: &Claim, route: &Neighbour, outcome: &str| {
        let host = if claim.host.is_empty() {
            "every host"
        } else {
            claim.host
        };
        format!(
            "{kind} {}/{} has the same match for {host} and {outcome}; name it in spec.routeRefs, remove that rule once {kind} {} exists, or give the Canary other hosts",
            route.namespace, route.name, plan.apex
        )
    };
    if let Some((claim, route)) = claims
        .iter()
        .find_map(|claim| Some((claim, winner(claim)?)))
    {
        // Without steps, no release is judged by what the weights do.
        let is_total = claims.iter().all(|claim| winner(claim).is_some()) && !plan.steps.is_empty();
        let reason = if is_total {
            RouteReason::Outranked
        } else {
            RouteReason::Bypassed
        };
        return Some(RouteStatus::new(
            reason,
            contest(claim, route, "is older, so it takes those requests"),
        ));
    }
    let newer = claims.iter().find_map(|claim| {
        Some(contest(
            claim,
            rivals(claim).first()?,
            "is newer, but not every gateway goes by age",
        ))
    });
    let remedy = if plan.own_routes.is_empty() {
        "move its hosts to spec.service.hosts"
    } else {
        "add it to spec.routeRefs"
    };
    let direct = environment.under(&apex_topic(plan)).find(|route| !is_own(route)).map(|route| {
        format!(
            "{kind} {}/{} leads straight to Service {}, so its requests never reach the canary; {remedy} if they should",
            route.namespace, route.name, plan.apex
        )
    });
    Some(RouteStatus::new(RouteReason::Bypassed, newer.or(direct)?))
}

/// Whether a route attached by `theirs` is on every listener that `ours` names.
fn covers(theirs: &GatewayRef, ours: &GatewayRef, gateway: Option<&Parent>) -> bool {
    let has_all = match gateway {
        Some(Parent::Found { spec, .. }) => ours
            .listeners(spec)
            .iter()
            .all(|one| theirs.listeners(spec).contains(one)),
        _ => theirs == ours || *theirs == theirs.whole(),
    };
    theirs.whole() == ours.whole() && has_all
}
