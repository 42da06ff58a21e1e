//! KEDA's ScaledObjects. They stay JSON, so that fields newer than this program reach the copy.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::autoscaler::{Hold, Range, forget_recommendations};
use crate::object::{PRIMARY_SUFFIX, unclaimed};
use crate::plan::{Autoscaler, Plan};

/// KEDA scales to this number, and then leaves the workload alone.
pub(crate) const PAUSE_ANNOTATION: &str = "autoscaling.keda.sh/paused-replicas";
/// Of every annotation that pauses.
const PAUSE_PREFIX: &str = "autoscaling.keda.sh/paused";
pub(super) const MIN: &str = "minReplicaCount";
pub(super) const MAX: &str = "maxReplicaCount";
pub(super) const DEFAULT_MAX: u32 = 100;
const IDLE: &str = "idleReplicaCount";
const NAME_LABEL: &str = "scaledobject.keda.sh/name";

type Members = Map<String, Value>;

/// The pause that the target's ScaledObject needs while Serin wants the canary at `size`. One that
/// may scale to zero would do so before the canary has its first request.
pub(crate) fn pause(spec: &Value, size: Option<u32>) -> Option<u32> {
    let may_stop = spec[MIN].as_u64().unwrap_or(0) == 0 || spec[IDLE] == 0;
    size.filter(|size| *size == 0 || may_stop)
}

pub(super) fn annotations(
    source: &BTreeMap<String, String>,
    held: Option<Hold>,
) -> BTreeMap<String, String> {
    let mut annotations = unclaimed(source);
    annotations.retain(|key, _| !key.starts_with(PAUSE_PREFIX));
    if let Some(Hold::Exactly(replicas)) = held {
        annotations.insert(PAUSE_ANNOTATION.into(), replicas.to_string());
    }
    annotations
}

pub(super) fn retarget(spec: &mut Members, plan: &Plan, autoscaler: &Autoscaler) {
    if let Some(Value::Object(target)) = spec.get_mut("scaleTargetRef") {
        target.insert("name".into(), plan.primary_name().into());
    }
    let advanced = spec.get_mut("advanced");
    match advanced.and_then(|all| all.pointer_mut("/horizontalPodAutoscalerConfig/name")) {
        Some(Value::String(name)) if !name.is_empty() => name.push_str(PRIMARY_SUFFIX),
        _ => {}
    }
    let triggers = spec.get_mut("triggers").and_then(Value::as_array_mut);
    for trigger in triggers.into_iter().flatten() {
        let given = &autoscaler.primary_queries;
        let query = if given.is_empty() {
            let query = trigger["metadata"]["query"].as_str();
            query.map(|query| about_primary(query, &plan.target))
        } else {
            trigger["name"]
                .as_str()
                .and_then(|name| given.get(name).cloned())
        };
        if let Some((query, Value::Object(metadata))) = query.zip(trigger.get_mut("metadata")) {
            metadata.insert("query".into(), query.into());
        }
    }
}

/// The labels of the copy. KEDA keeps one of them equal to each object's own name.
pub(super) fn labels(source: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut labels = unclaimed(source);
    labels.remove(NAME_LABEL);
    labels
}

/// Puts the primary's name wherever a value in the query names the target. The names of metrics
/// and labels stay, and so does a namespace that is named like the target.
pub(crate) fn about_primary(query: &str, target: &str) -> String {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut rewritten, mut copied) = (String::new(), 0);
    for (start, _) in query.match_indices(target) {
        let (before, after) = (&query[..start], &query[start + target.len()..]);
        let side = ["-canary", PRIMARY_SUFFIX]
            .into_iter()
            .find(|side| after.starts_with(side));
        let side = side.unwrap_or_default();
        let is_whole =
            !before.ends_with(|c| is_name(c) || c == '-') && ends_name(&after[side.len()..]);
        let is_workload = label_of_value(before)
            .is_some_and(|label| !label.ends_with("namespace") && label != "__name__");
        if start >= copied && is_whole && is_workload {
            rewritten += &format!("{}{target}-primary", &query[copied..start]);
            copied = start + target.len() + side.len();
        }
    }
    rewritten + &query[copied..]
}

/// Whether the name ends where `rest` begins. A pattern for pod names may follow it.
fn ends_name(rest: &str) -> bool {
    let rest = rest.strip_prefix('-').unwrap_or(rest);
    !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
}

/// The label whose value is being written at the end of `start`, if one is. It takes `label="`,
/// as in PromQL and NRQL, and `label:`, as in Datadog's queries.
fn label_of_value(start: &str) -> Option<&str> {
    let mut open = None;
    for (at, c) in start
        .char_indices()
        .filter(|(at, _)| !start[..*at].ends_with('\\'))
    {
        open = match open {
            None if matches!(c, '"' | '\'' | '`') => Some((at, c)),
            Some((_, quote)) if quote == c => None,
            unchanged => unchanged,
        };
    }
    let head = match open {
        Some((at, _)) => start[..at].trim_end_matches([' ', '=', '~', '!']),
        None if start.rfind('{') > start.rfind('}') => start.strip_suffix(':')?,
        None => return None,
    };
    head.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .next()
}

/// A bound that nothing asks for stays unset, as KEDA's default minimum is zero.
pub(super) fn bound(spec: &mut Members, autoscaler: &Autoscaler, range: Range, held: Option<Hold>) {
    let number = |name| spec.get(name).and_then(Value::as_u64);
    let least = match held {
        Some(Hold::AtLeast(replicas)) => Some(range.fit(replicas)),
        Some(Hold::From(replicas)) => Some(replicas.min(range.max)),
        _ if autoscaler.primary_min.is_some() || number(MIN) > Some(range.max.into()) => {
            Some(range.min)
        }
        _ => None,
    };
    if number(MAX).unwrap_or(DEFAULT_MAX.into()) != u64::from(range.max) {
        spec.insert(MAX.into(), range.max.into());
    }
    spec.extend(least.map(|least| (MIN.into(), json!(least))));
    if held.is_some() {
        spec.remove(IDLE);
    }
    if let Some(Hold::From(_)) = held
        && let Some(advanced) = member(spec, "advanced")
        && let Some(autoscaler) = member(advanced, "horizontalPodAutoscalerConfig")
    {
        forget_recommendations(autoscaler);
    }
}

fn member<'a>(parent: &'a mut Members, name: &str) -> Option<&'a mut Members> {
    parent.entry(name).or_insert(json!({})).as_object_mut()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_names_the_primary_once() {
        assert_eq!(
            about_primary(
                r#"a{x="shop"} + b{x="shop-canary"} + c{x="shop-primary"}"#,
                "shop"
            ),
            r#"a{x="shop-primary"} + b{x="shop-primary"} + c{x="shop-primary"}"#
        );
    }

    #[test]
    fn only_values_that_name_the_workload_change() {
        for (query, expected) in [
            (
                r#"app_requests_total{namespace="apps",app="app"}"#,
                r#"app_requests_total{namespace="apps",app="app-primary"}"#,
            ),
            (
                r#"a{namespace = "app",exported_namespace=~'app',b='app'}"#,
                r#"a{namespace = "app",exported_namespace=~'app',b='app-primary'}"#,
            ),
            (
                r#"a{pod=~"app-[0-9a-z]+-.*",job="prod/app"}"#,
                r#"a{pod=~"app-primary-[0-9a-z]+-.*",job="prod/app-primary"}"#,
            ),
            (
                r#"a{b=~"app|app-canary",c="my-app",d="app-db"}"#,
                r#"a{b=~"app-primary|app-primary",c="my-app",d="app-db"}"#,
            ),
            ("sum by (app) (app:rate5m)", "sum by (app) (app:rate5m)"),
            (
                "sum:app.hits{kube_namespace:app,service:app}",
                "sum:app.hits{kube_namespace:app,service:app-primary}",
            ),
        ] {
            assert_eq!(about_primary(query, "app"), expected);
        }
    }

    #[test]
    fn only_a_scaler_that_could_stop_a_running_canary_is_pinned() {
        let floored = json!({ MIN: 1 });
        assert_eq!(pause(&floored, Some(0)), Some(0));
        assert_eq!(pause(&floored, Some(2)), None);
        assert_eq!(pause(&json!({}), Some(2)), Some(2));
        assert_eq!(pause(&json!({ MIN: 3, IDLE: 0 }), Some(3)), Some(3));
        assert_eq!(pause(&json!({}), None), None);
    }
}
