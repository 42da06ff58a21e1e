//! `contour`: an HTTPProxy with weighted routes, which the user's root proxy includes.

use serde_json::{Value, json};

use super::Measured;
use super::desired::Backend;
use super::{
    Desired, Driver, Feature, Health, Inspection, Inspector, Kind, Progress, Rendered, Support,
    other_fields,
};
use crate::api::{Retries, RouteMatch, RouteReason, RouteStatus, ServiceSpec, non_empty};
use crate::plan::{Plan, SpecError, duration};
use crate::query::builtin::Series;
use crate::query::promql::Labels;
use crate::query::source::Source;
use crate::text::excerpt;

pub(super) const DRIVER: Driver = Driver {
    kinds: &[PROXY],
    source: None,
    check,
    render,
    inspector: Inspector {
        health,
        ..Inspector::BLIND
    },
    series,
};

const PROXY: Kind = Kind::new("projectcontour.io", "v1", "HTTPProxy", "httpproxies");

fn check(service: &ServiceSpec) -> Result<Support, SpecError> {
    timeout("spec.service.timeout", &service.timeout)?;
    if let Some(retries) = &service.retries {
        let field = "spec.service.retries.perTryTimeout";
        timeout(field, &retries.per_try_timeout)?;
    }
    let mut ignored = Vec::new();
    if let Some((first, others)) = service.matches.split_first() {
        let operators = other_fields(&first.uri, &["prefix"]);
        ignored.extend(operators.iter().map(|name| format!("match[0].uri.{name}")));
        let conditions = other_fields(first, &["uri"]);
        ignored.extend(conditions.iter().map(|name| format!("match[0].{name}")));
        ignored.extend((1..=others.len()).map(|index| format!("match[{index}]")));
    }
    Ok(Support {
        reads: &["match", "timeout", "retries"],
        ignored,
        features: &[
            Feature::Weights,
            Feature::HeaderMatch,
            Feature::WeightedMatch,
        ],
        ..Support::weights_only("a Contour HTTPProxy")
    })
}

fn timeout(field: &str, text: &Option<String>) -> Result<(), SpecError> {
    match non_empty(text) {
        Some("infinity" | "infinite") => Ok(()),
        _ => duration(field, text).map(drop),
    }
}

fn render(desired: &Desired) -> Rendered {
    let plan = desired.plan;
    let mut routes = Vec::new();
    for mut rule in desired.rules() {
        if let Some([_, canary]) = desired.sides().filter(|_| rule.backends.len() == 1) {
            rule.backends.push(Backend {
                weight: 0,
                ..canary
            });
        }
        if rule.matches.is_empty() {
            rule.matches.push(RouteMatch::default());
        }
        // A route's conditions must all hold, so each alternative is a route.
        routes.extend(
            rule.matches
                .iter()
                .map(|entry| route(plan, entry, &rule.backends)),
        );
    }
    let class = Some(&plan.router_options.ingress_class).filter(|class| !class.is_empty());
    let spec = json!({ "ingressClassName": class, "routes": routes });
    Rendered::of([desired.apex_object(PROXY, spec)])
}

fn route(plan: &Plan, entry: &RouteMatch, backends: &[Backend]) -> Value {
    let Plan {
        namespace, service, ..
    } = plan;
    let port = service.port;
    let services = backends.iter().map(|to| {
        // Makes a Linkerd proxy beside Envoy keep Contour's choice.
        let host = format!("{}.{namespace}.svc.cluster.local:{port}", to.service);
        json!({
            "name": to.service,
            "port": port,
            "weight": to.weight_if_any(),
            "requestHeadersPolicy": { "set": [{ "name": "l5d-dst-override", "value": host }] },
        })
    });
    let timeouts = |response| json!({ "response": response, "idle": "5m" });
    json!({
        "conditions": conditions(service, entry),
        "timeoutPolicy": non_empty(&service.timeout).map(timeouts),
        "retryPolicy": service.retries.as_ref().map(retry_policy),
        "services": services.collect::<Vec<_>>(),
    })
}

/// Contour allows one prefix among them.
fn conditions(service: &ServiceSpec, entry: &RouteMatch) -> Vec<Value> {
    let uri = service.matches.first().and_then(|entry| entry.uri.as_ref());
    let prefix = uri.and_then(|uri| non_empty(&uri.prefix)).unwrap_or("/");
    let mut headers = entry
        .headers
        .iter()
        .map(|(name, value)| json!({ "name": name, "exact": value.exact, "regex": value.regex }));
    let first = json!({ "prefix": prefix, "header": headers.next() });
    let others = headers.map(|header| json!({ "header": header }));
    [first].into_iter().chain(others).collect()
}

fn retry_policy(retries: &Retries) -> Value {
    let causes = non_empty(&retries.retry_on).map(|causes| {
        let causes = causes.split(',').map(str::trim);
        causes.filter(|cause| !cause.is_empty()).collect::<Vec<_>>()
    });
    json!({
        "count": retries.attempts.unwrap_or(0),
        "perTryTimeout": non_empty(&retries.per_try_timeout),
        "retryOn": causes,
    })
}

/// A proxy that no root includes is not valid either: its weights would move no traffic.
fn health(inspection: &Inspection) -> Health {
    let Progress::Written { generation, status } = inspection.progress else {
        return Health::Awaited(None);
    };
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let Some(valid) = conditions.find(|condition| condition["type"] == "Valid") else {
        // The first is the default in Contour's CRD.
        return if status["currentStatus"] == "NotReconciled" {
            Health::of(
                RouteReason::Pending,
                "no Contour has taken the HTTPProxy; check that one runs, and that --ingress-class is its class",
            )
        } else {
            Health::of(
                RouteReason::NotReported,
                "Serin cannot see whether requests arrive, because Contour reports nothing on the HTTPProxy",
            )
        };
    };
    let seen = valid["observedGeneration"].as_i64();
    if seen.is_some_and(|seen| seen < generation) {
        return Health::Awaited(Some("Contour has not seen the latest HTTPProxy yet".into()));
    }
    if valid["status"] == "True" {
        return Health::Known(RouteStatus::WORKING);
    }
    let report = valid["errors"][0]["message"]
        .as_str()
        .or(valid["message"].as_str());
    let report = excerpt(report.unwrap_or("it gives no reason"), 300);
    Health::of(
        RouteReason::Refused,
        format!("Contour has not accepted the HTTPProxy: {report}"),
    )
}

fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let (namespace, port) = (&plan.namespace, plan.service.port);
    let cluster = format!("{namespace}_{}_{port}", side.service);
    vec![Source::from(Series::envoy(
        Labels::default().equal("envoy_cluster_name", &cluster),
    ))]
}
