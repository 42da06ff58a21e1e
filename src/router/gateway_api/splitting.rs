//! Splits the references to the apex Service in a route of the user's, and joins them again.
//!
//! Joining reads only the split route, so it needs no record, and keeps what the user has edited:
//!
//! - A reference becomes two, the primary's and then the canary's. All weights of its rule are
//!   multiplied by 100, so the other backends keep their shares exactly. Of several Canaries that
//!   share a rule, the first multiplies and the last divides.
//! - A match or a cookie needs a narrower copy of the rule. Such a copy lists the canary first.

use serde_json::{Value, json};

use super::check::{MOST_MATCHES, MOST_RULES};
use super::{MOST_MATCHES_IN_A_RULE, named_conditions};
use crate::api::RouteMatch;
use crate::json::{self, items};
use crate::object::{Kind, PRIMARY_SUFFIX};
use crate::plan::Plan;
use crate::router::desired::Backend;
use crate::router::rules::{Rule, SET_COOKIE};

const SCALE: u64 = 100;
const MOST_WEIGHT: u64 = 1_000_000;
const MOST_BACKENDS: usize = 16;
const RESPONSE_FILTER: &str = "ResponseHeaderModifier";
const ADDED_HEADERS: &str = "/responseHeaderModifier/add";
/// The lists of a match that narrow it, in the order in which they rank it.
const CONDITIONS: [&str; 2] = ["headers", "queryParams"];

pub struct Splitter<'a> {
    plan: &'a Plan,
    kind: Kind,
    /// The canary Services of the other Canaries that have split the route.
    others: Vec<String>,
}

fn weight(backend: &Value) -> u64 {
    backend["weight"].as_u64().unwrap_or(1)
}

/// The name of the apex Service, if the rule is a copy that some Canary has added.
fn added_for(rule: &Value) -> Option<&str> {
    let mut rest = items(&rule["backendRefs"]);
    while let [first, second, ..] = rest {
        // Two pairs in a row also have a canary before a primary, so each pair is skipped whole.
        if let Some(apex) = apex_of(second, first) {
            return Some(apex);
        }
        rest = &rest[if apex_of(first, second).is_some() {
            2
        } else {
            1
        }..];
    }
    None
}

fn apex_of<'a>(primary: &'a Value, canary: &Value) -> Option<&'a str> {
    let apex = primary["name"].as_str()?.strip_suffix(PRIMARY_SUFFIX)?;
    (canary["name"].as_str()?.strip_suffix("-canary")? == apex).then_some(apex)
}

/// A rule without matches takes every request.
fn matches_of(rule: &Value) -> Vec<Value> {
    match items(&rule["matches"]) {
        [] => vec![json!({})],
        matches => matches.to_vec(),
    }
}

impl<'a> Splitter<'a> {
    pub fn new(plan: &'a Plan, kind: Kind, others: Vec<String>) -> Self {
        Self { plan, kind, others }
    }

    fn is_split_by_others(&self, backends: &[Value]) -> bool {
        let mut others = self.others.iter();
        others.any(|canary| backends.iter().any(|to| self.leads_to(to, canary)))
    }

    fn leads_to(&self, backend: &Value, service: &str) -> bool {
        let is =
            |field: &str, default: &str| backend[field].as_str().is_none_or(|text| text == default);
        backend["name"] == service
            && is("group", "")
            && is("kind", "Service")
            && is("namespace", &self.plan.namespace)
    }

    fn names_apex(&self, rule: &Value) -> bool {
        items(&rule["backendRefs"])
            .iter()
            .any(|to| self.leads_to(to, &self.plan.apex))
    }

    pub fn is_only_for_apex(&self, rule: &Value) -> bool {
        items(&rule["backendRefs"]).len() == 1 && self.names_apex(rule)
    }

    fn is_pair(&self, first: &Value, second: &Value) -> bool {
        self.leads_to(first, &self.plan.primary_service())
            && self.leads_to(second, &self.plan.canary_service())
    }

    /// `wanted` ends with the rule for all requests. The error completes a sentence about the route.
    pub fn split(&self, spec: &mut Value, wanted: &[Rule]) -> Result<(), String> {
        let (own, apex) = (items(&spec["rules"]), &self.plan.apex);
        let Some((widest, narrower)) = wanted.split_last() else {
            return Ok(());
        };
        if !own.iter().any(|rule| self.names_apex(rule)) {
            return Err(format!(
                "has no backendRef to Service {apex}; add one, or correct spec.routeRefs or spec.service.name"
            ));
        }
        let mut pairs = own
            .iter()
            .flat_map(|rule| items(&rule["backendRefs"]).windows(2));
        if pairs.any(|pair| self.is_pair(&pair[0], &pair[1]) || self.is_pair(&pair[1], &pair[0])) {
            return Err(format!(
                "divides requests between {apex}-primary and {apex}-canary itself; name Service {apex} there"
            ));
        }
        let (mut rules, mut added) = (own.to_vec(), Vec::new());
        for rule in rules.iter_mut().filter(|rule| self.names_apex(rule)) {
            for further in narrower.iter().filter(|_| added_for(rule).is_none()) {
                let mut copy = self.divided(rule, &further.backends, true)?;
                // Names must be unique.
                json::set(&mut copy, "name", Value::Null);
                json::set(
                    &mut copy,
                    "matches",
                    self.narrowed(rule, &further.matches, own)?.into(),
                );
                added.push(copy);
            }
            *rule = self.divided(rule, &widest.backends, false)?;
        }
        rules.extend(added);
        // The user's rules win a tie, and Canaries that share the route agree on one order.
        rules.sort_by_cached_key(|rule| added_for(rule).map(String::from));
        self.check_size(&rules)?;
        json::set(spec, "rules", rules.into());
        Ok(())
    }

    /// With the primary alone in `sides`, the rule stays as it is: the apex Service leads there.
    fn divided(&self, rule: &Value, sides: &[Backend], is_added: bool) -> Result<Value, String> {
        let ([primary, canary], mut rule) = (sides, rule.clone()) else {
            return Ok(rule.clone());
        };
        let own = items(&rule["backendRefs"]);
        let mut to_apex = own.iter().filter(|to| self.leads_to(to, &self.plan.apex));
        let is_scaled =
            self.is_split_by_others(own) && to_apex.all(|to| weight(to).is_multiple_of(SCALE));
        let scale = if is_scaled { 1 } else { SCALE };
        let mut backends = Vec::new();
        for backend in own {
            if weight(backend) > MOST_WEIGHT / scale {
                return Err(format!(
                    "has a weight over {}, which leaves no room to divide it; use smaller weights",
                    MOST_WEIGHT / SCALE
                ));
            }
            let share = |percent: u64| {
                let mut part = backend.clone();
                json::set(
                    &mut part,
                    "weight",
                    (weight(backend) * scale * percent / SCALE).into(),
                );
                part
            };
            if !self.leads_to(backend, &self.plan.apex) {
                backends.push(share(SCALE));
                continue;
            }
            for side in if is_added {
                [canary, primary]
            } else {
                [primary, canary]
            } {
                let mut part = share(side.weight.into());
                json::set(&mut part, "name", side.service.as_str().into());
                side.set_cookie
                    .iter()
                    .try_for_each(|cookie| set_cookie(&mut part, cookie))?;
                backends.push(part);
            }
        }
        json::set(&mut rule, "backendRefs", backends.into());
        Ok(rule)
    }

    /// The matches for a request that meets one of the rule's and one of `further`.
    fn narrowed(
        &self,
        rule: &Value,
        further: &[RouteMatch],
        all: &[Value],
    ) -> Result<Vec<Value>, String> {
        let rivals: Vec<_> = all
            .iter()
            .filter(|other| !self.names_apex(other) && added_for(other).is_none())
            .flat_map(matches_of)
            .collect();
        let mut matches = Vec::new();
        for wide in matches_of(rule) {
            for entry in further {
                let narrow = with_conditions(&wide, entry)?;
                if rivals
                    .iter()
                    .any(|rival| ranks_between(rival, &wide, &narrow))
                {
                    return Err("has a rule for another backend that the Canary's match or cookie would outrank; \
                                give that rule a longer path, or release by weights alone".into());
                }
                matches.push(narrow);
            }
        }
        Ok(matches)
    }

    fn check_size(&self, rules: &[Value]) -> Result<(), String> {
        let sizes = |list: &'static str| rules.iter().map(move |rule| items(&rule[list]).len());
        let limits = [
            ("rules", rules.len(), MOST_RULES),
            ("matches", sizes("matches").sum(), MOST_MATCHES),
            (
                "matches in one rule",
                sizes("matches").max().unwrap_or(0),
                MOST_MATCHES_IN_A_RULE,
            ),
            (
                "backends in one rule",
                sizes("backendRefs").max().unwrap_or(0),
                MOST_BACKENDS,
            ),
        ];
        match limits.into_iter().find(|(_, needed, most)| needed > most) {
            None => Ok(()),
            Some((what, needed, most)) => Err(format!(
                "would need {needed} {what} during a rollout, and one {} holds {most}; divide it into two routes",
                self.kind.kind
            )),
        }
    }

    pub fn join(&self, spec: &mut Value) {
        let Some(rules) = spec.get_mut("rules").and_then(Value::as_array_mut) else {
            return;
        };
        rules.retain(|rule| {
            let mut pairs = items(&rule["backendRefs"]).windows(2);
            added_for(rule) != Some(&self.plan.apex)
                || !pairs.any(|pair| self.is_pair(&pair[1], &pair[0]))
        });
        for rule in rules {
            if let Some(backends) = rule.get_mut("backendRefs").and_then(Value::as_array_mut) {
                self.join_backends(backends);
            }
        }
    }

    fn join_backends(&self, backends: &mut Vec<Value>) {
        let before = backends.len();
        backends.dedup_by(|canary, primary| {
            let is_pair = self.is_pair(primary, canary);
            if is_pair {
                json::set(
                    primary,
                    "weight",
                    weight(primary).saturating_add(weight(canary)).into(),
                );
                json::set(primary, "name", self.plan.apex.as_str().into());
                unset_cookie(primary, canary);
            }
            is_pair
        });
        let is_last = backends.len() < before && !self.is_split_by_others(backends);
        // Otherwise the user has set weights of their own, which stay.
        if is_last && backends.iter().all(|to| weight(to).is_multiple_of(SCALE)) {
            backends
                .iter_mut()
                .for_each(|to| json::set(to, "weight", (weight(to) / SCALE).into()));
        }
    }
}

/// A match has room for one condition on each header and parameter.
fn with_conditions(wide: &Value, further: &RouteMatch) -> Result<Value, String> {
    let mut narrow = wide.clone();
    for (list, conditions) in CONDITIONS
        .into_iter()
        .zip([&further.headers, &further.query_params])
    {
        let mut all = items(&wide[list]).to_vec();
        let is_taken = |name: &&String| {
            all.iter().any(|own| {
                own["name"]
                    .as_str()
                    .is_some_and(|own| own.eq_ignore_ascii_case(name))
            })
        };
        if let Some(name) = conditions.keys().find(is_taken) {
            return Err(format!(
                "matches on {name} itself, and the Canary's match or cookie needs it too; remove one of them"
            ));
        }
        all.extend(named_conditions(conditions));
        if !all.is_empty() {
            json::set(&mut narrow, list, all.into());
        }
    }
    Ok(narrow)
}

/// Whether `rival` takes requests from `wide` that it would lose to `narrow`.
fn ranks_between(rival: &Value, wide: &Value, narrow: &Value) -> bool {
    let rank = |entry: &Value| CONDITIONS.map(|list| items(&entry[list]).len());
    let is_tied = ["path", "method"]
        .iter()
        .all(|part| rival[part] == wide[part]);
    is_tied && rank(wide) < rank(rival) && rank(rival) < rank(narrow)
}

/// A backend may have only one such filter, so the cookie joins the user's edits.
fn set_cookie(backend: &mut Value, cookie: &str) -> Result<(), String> {
    let mut filters = items(&backend["filters"]).to_vec();
    if !filters
        .iter()
        .any(|filter| filter["type"] == RESPONSE_FILTER)
    {
        filters.push(json!({ "type": RESPONSE_FILTER, "responseHeaderModifier": {} }));
    }
    for edits in filters
        .iter_mut()
        .filter_map(|filter| filter.get_mut("responseHeaderModifier"))
    {
        let mut added = items(&edits["add"]).to_vec();
        if added.iter().any(|header| header["name"] == SET_COOKIE) {
            return Err(format!(
                "adds {SET_COOKIE} at a backend itself, and sessionAffinity needs that too; remove one of them"
            ));
        }
        added.push(json!({ "name": SET_COOKIE, "value": cookie }));
        json::set(edits, "add", added.into());
    }
    json::set(backend, "filters", filters.into());
    Ok(())
}

/// Serin's cookie is the one that the two sides do not have in common.
fn unset_cookie(primary: &mut Value, canary: &Value) {
    let canarys = items(&canary["filters"])
        .iter()
        .filter_map(|filter| filter.pointer(ADDED_HEADERS));
    let canarys: Vec<_> = canarys.flat_map(items).collect();
    let mut filters = items(&primary["filters"]).to_vec();
    filters.retain_mut(|filter| {
        let Some(edits) = filter.get_mut("responseHeaderModifier") else {
            return true;
        };
        let mut added = items(&edits["add"]).to_vec();
        added.retain(|header| header["name"] != SET_COOKIE || canarys.contains(&header));
        if added.len() == items(&edits["add"]).len() {
            return true;
        }
        json::set(edits, "add", json!((!added.is_empty()).then_some(added)));
        json::is_set(edits)
    });
    if filters != items(&primary["filters"]) {
        json::set(
            primary,
            "filters",
            json!((!filters.is_empty()).then_some(filters)),
        );
    }
}
