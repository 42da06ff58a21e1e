//! A route of the user's under the name of one that Serin generates. Serin replaces its spec, which is
//! safe only if the generated one says all that it did.

use serde_json::Value;

use crate::api::{GATEWAY_GROUP, Loss, LossReason};
use crate::json::{self, items};
use crate::object::Object;
use crate::plan::{Plan, Routing};
use crate::router::{self, Surroundings};
use crate::text::excerpt;

const MOST_NAMED: usize = 6;
/// Its record shares the 256 KiB that all annotations of an object may have.
const MAX_SPEC_BYTES: usize = 80_000;
/// Without one of these, a route takes more requests than with it.
const CONDITIONS: [&str; 3] = ["hostnames", "matches", "match"];

pub fn loss(live: &Object, plan: &Plan, surroundings: &Surroundings) -> Option<Loss> {
    let (kind, name) = (live.kind.kind, &live.name);
    if live.spec.to_string().len() > MAX_SPEC_BYTES {
        let message = format!("{kind} {name} is too large for Serin to record; rename it");
        return Some(Loss::new(kind, name, LossReason::Unusable, &message));
    }
    // The user's route leads to the apex Service, as a released one does, or was left by another tool.
    let generated = [Routing::Released, Routing::PRIMARY]
        .into_iter()
        .filter_map(|routing| {
            let mut objects = router::render(plan, routing, surroundings)
                .objects
                .into_iter();
            objects.find(|object| (object.kind, &object.name) == (live.kind, name))
        });
    let lost: Vec<_> = generated
        .map(|object| missing(plan, "spec", &live.spec, &object.spec))
        .collect();
    let lost = lost
        .first()
        .filter(|_| lost.iter().all(|parts| !parts.is_empty()))?;
    let mut named = lost
        .iter()
        .take(MOST_NAMED)
        .cloned()
        .collect::<Vec<_>>()
        .join(", ");
    if lost.len() > MOST_NAMED {
        named += &format!(" and {} more", lost.len() - MOST_NAMED);
    }
    let remedy = match live.kind.group {
        GATEWAY_GROUP => "name it in spec.routeRefs, and Serin splits it in place",
        _ => "put these into spec.service, or move them to a route of another name",
    };
    let message =
        format!("Serin would overwrite {kind} {name}, which would lose {named}; {remedy}");
    Some(Loss::new(kind, name, LossReason::Overwritten, &message))
}

/// The parts of `found` that `generated` lacks, each by its path.
fn missing(plan: &Plan, path: &str, found: &Value, generated: &Value) -> Vec<String> {
    match found {
        Value::Object(members) => {
            let kept = members
                .iter()
                .filter(|(key, value)| !says_nothing(plan, path, key, value));
            let lost = kept.flat_map(|(key, value)| {
                missing(plan, &format!("{path}.{key}"), value, &generated[key])
            });
            let narrowed = CONDITIONS
                .iter()
                .filter(|key| narrows(&found[**key], &generated[**key]));
            lost.chain(narrowed.map(|key| format!("the requests outside the Canary's {key}")))
                .collect()
        }
        Value::Array(elements) if generated.is_null() && !elements.is_empty() => vec![path.into()],
        Value::Array(elements) => {
            let nearest = |(index, element): (usize, &Value)| {
                let path = format!("{path}[{index}]");
                let each = items(generated)
                    .iter()
                    .map(|other| missing(plan, &path, element, other));
                each.min_by_key(Vec::len)
                    .unwrap_or_else(|| vec![path.clone()])
            };
            elements.iter().enumerate().flat_map(nearest).collect()
        }
        Value::Null => Vec::new(),
        _ if found == generated
            || short_host(plan, found).is_some_and(|host| generated == host) =>
        {
            Vec::new()
        }
        _ => vec![excerpt(&format!("{path} ({found})"), 120)],
    }
}

/// Whether a route means the same without this member.
fn says_nothing(plan: &Plan, path: &str, key: &str, value: &Value) -> bool {
    match key {
        // The backends are compared, and one that the Canary lacks is named.
        "weight" => true,
        "namespace" => *value == plan.namespace,
        "port" if path.ends_with(".destination") => value["number"] == plan.service.port,
        "match" | "matches" => takes_all(value),
        _ => false,
    }
}

fn takes_all(conditions: &Value) -> bool {
    let is_root = |entry: &Value| {
        let has_one = entry.as_object().is_some_and(|members| members.len() <= 1);
        let is_prefix = entry["path"]["type"]
            .as_str()
            .is_none_or(|kind| kind == "PathPrefix");
        !json::is_set(entry)
            || has_one
                && (is_prefix && entry["path"]["value"] == "/" || entry["uri"]["prefix"] == "/")
    };
    items(conditions).is_empty() || items(conditions).iter().any(is_root)
}

fn narrows(found: &Value, generated: &Value) -> bool {
    takes_all(found) && !takes_all(generated)
}

fn short_host<'a>(plan: &Plan, host: &'a Value) -> Option<&'a str> {
    host.as_str()?
        .strip_suffix(&format!(".{}.svc.cluster.local", plan.namespace))
}
