//! `gloo`: a RouteTable, which the user's VirtualService delegates to, and an Upstream for each side.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Measured;
use super::rules::Rule;
use super::{Desired, Driver, Feature, Inspector, Kind, Object, Rendered, Routing, Support};
use crate::api::RouteMatch;
use crate::plan::{Plan, SourceField};
use crate::query::builtin::Series;
use crate::query::promql::Labels;
use crate::query::source::Source;

pub(super) const DRIVER: Driver = Driver {
    kinds: &[UPSTREAM, ROUTE_TABLE],
    source: Some((SourceField::Upstream, UPSTREAM)),
    check: |_| {
        Ok(Support {
            features: &[
                Feature::Weights,
                Feature::HeaderMatch,
                Feature::WeightedMatch,
            ],
            ..Support::weights_only("a Gloo RouteTable")
        })
    },
    render,
    inspector: Inspector::BLIND,
    series,
};

const UPSTREAM: Kind = Kind::new("gloo.solo.io", "v1", "Upstream", "upstreams");
const ROUTE_TABLE: Kind = Kind::new("gateway.solo.io", "v1", "RouteTable", "routetables");

/// The fields that are copied from the user's Upstream.
const SETTINGS: [&str; 8] = [
    "circuitBreakers",
    "connectionConfig",
    "httpProxyHostname",
    "initialConnectionWindowSize",
    "initialStreamWindowSize",
    "loadBalancerConfig",
    "sslConfig",
    "useHttp2",
];

fn render(desired: &Desired) -> Rendered {
    let (plan, around) = (desired.plan, desired.surroundings);
    let routes = desired.rules().into_iter().map(|rule| route(plan, &rule));
    let table = desired.apex_object(ROUTE_TABLE, json!({ "routes": routes.collect::<Vec<_>>() }));
    // Without their settings, such as TLS, Upstreams are better left as they are.
    if let Some(fault) = desired.missing_source() {
        let withdraws = desired.routing == Routing::PRIMARY;
        return Rendered {
            fault: Some(fault),
            ..Rendered::of(withdraws.then_some(table))
        };
    }
    let upstreams = desired.backends().into_iter().map(|to| {
        let selector = if to.service == plan.primary_service() {
            &around.primary_selector
        } else {
            &around.canary_selector
        };
        upstream(desired, &to.service, selector)
    });
    Rendered::of(upstreams.chain([table]))
}

fn route(plan: &Plan, rule: &Rule) -> Value {
    let destinations = rule.backends.iter().map(|to| {
        let name = upstream_name(plan, &to.service);
        let upstream = json!({ "name": name, "namespace": plan.namespace });
        json!({ "destination": { "upstream": upstream }, "weight": to.weight_if_any() })
    });
    let matchers: Vec<_> = rule.matches.iter().map(matcher).collect();
    json!({
        "inheritablePathMatchers": true,
        "matchers": (!matchers.is_empty()).then_some(matchers),
        "routeAction": { "multi": { "destinations": destinations.collect::<Vec<_>>() } },
    })
}

fn matcher(entry: &RouteMatch) -> Value {
    let headers = entry.headers.iter().map(|(name, condition)| {
        let value = condition.regex.as_ref().or(condition.exact.as_ref());
        json!({ "name": name, "value": value, "regex": condition.regex.as_ref().map(|_| true) })
    });
    json!({ "headers": headers.collect::<Vec<_>>() })
}

fn upstream_name(plan: &Plan, service: &str) -> String {
    format!("{}-{service}upstream-{}", plan.namespace, plan.service.port)
}

fn upstream(desired: &Desired, service: &str, selector: &BTreeMap<String, String>) -> Object {
    let plan = desired.plan;
    let mut spec = json!({ "kube": {
        "serviceName": service,
        "serviceNamespace": plan.namespace,
        "servicePort": plan.service.port,
        "selector": (!selector.is_empty()).then_some(selector),
    } });
    if let Some(source) = &desired.surroundings.source {
        for setting in SETTINGS {
            spec[setting] = source.spec[setting].clone();
        }
    }
    Object::bare(UPSTREAM, upstream_name(plan, service), spec)
}

fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let upstream = upstream_name(plan, &side.service);
    let cluster = format!("{upstream}_{}", plan.namespace);
    vec![Source::from(Series::envoy(
        Labels::default().equal("envoy_cluster_name", &cluster),
    ))]
}
