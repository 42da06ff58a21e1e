//! `apisix`: an ApisixRoute with one rule of the user's, at a priority that outranks it.

use serde_json::{Value, json};

use super::Measured;
use super::desired::Backend;
use super::{Desired, Driver, Inspector, Kind, Rendered, Support, copy};
use crate::plan::{Plan, SourceField};
use crate::query::builtin::{Latency, Series};
use crate::query::promql::{Labels, literal};
use crate::query::source::Source;
use crate::workload::Role;
use crate::workload::kinds::{has_own_pod_names, pod_pattern};

pub(super) const DRIVER: Driver = Driver {
    kinds: &[ROUTE],
    source: Some((SourceField::Route, ROUTE)),
    check: |_| Ok(Support::weights_only("an APISIX route")),
    render,
    inspector: Inspector::BLIND,
    series,
};

const ROUTE: Kind = Kind::new("apisix.apache.org", "v2", "ApisixRoute", "apisixroutes");
const PRIORITY: u32 = 10_000;

fn render(desired: &Desired) -> Rendered {
    let plan = desired.plan;
    copy::render(desired, &plan.canary_service(), |route, sides| {
        let rule = weighted_rule(&route.spec, &plan.apex, sides)?;
        // A rule was found, so the spec is an object.
        route.spec["http"] = json!([rule]);
        Ok(())
    })
}

fn weighted_rule(spec: &Value, apex: &str, sides: [Backend; 2]) -> Result<Value, String> {
    let leads_to_apex = |rule: &&Value| {
        let mut backends = items(&rule["backends"]).iter();
        backends.any(|backend| backend["serviceName"] == apex)
    };
    let Some(rule) = items(&spec["http"]).iter().find(leads_to_apex) else {
        return Err(format!("has no http rule for Service {apex}; add one"));
    };
    let [backend] = items(&rule["backends"]) else {
        return Err(format!(
            "has other backends in its first rule for Service {apex}; remove them"
        ));
    };
    let backends = sides.map(|side| {
        let mut backend = backend.clone();
        backend["serviceName"] = side.service.into();
        backend["weight"] = side.weight.into();
        backend
    });
    let mut rule = rule.clone();
    rule["backends"] = json!(backends);
    rule["priority"] = PRIORITY.into();
    rule["websocket"] = (rule["websocket"] == true).into();
    Ok(rule)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// APISIX counts both sides under one route, and tells them apart only by the address in `node`.
/// The primary's addresses come from kube-state-metrics; without it, both sides count.
fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let (source, canary) = (plan.source_name(), plan.canary_service());
    let route = literal(&format!("{}_{source}-{canary}_", plan.namespace));
    let scope = Labels::default().matching("route", &format!("{route}.+"));
    let nearby = || Labels::default().equal("namespace", &plan.namespace);
    // A pattern that also matched the canary's pods would leave nothing to count.
    let pattern = has_own_pod_names(&plan.canary_workload())
        .then(|| pod_pattern(plan.target_kind, &plan.primary_name()));
    let pods = nearby().matching("pod", &pattern.unwrap_or_default());
    let service = nearby().equal("service", &plan.primary_service());
    let addresses = |info: &str, labels: Labels, address: &str| {
        let labels = labels.matching(address, ".+");
        format!(r#"label_replace({info}{labels}, "node", "$1", "{address}", "(.+)")"#)
    };
    let primary = format!(
        "on (node) ({} or {})",
        addresses("kube_pod_info", pods, "pod_ip"),
        addresses("kube_service_info", service, "cluster_ip")
    );
    let latency = Latency::BucketsMillis("apisix_http_latency_bucket");
    let series = Series {
        latency_scope: scope.clone().equal("type", "request"),
        ..Series::by_status(scope, "apisix_http_status", "code", latency)
    };
    let operator = if side.role == Role::Canary {
        "unless"
    } else {
        "and"
    };
    // The primary's pods of a target that is released in place have no names of their own.
    let filter = (!plan.sides().is_in_place()).then(|| format!("{operator} {primary}"));
    vec![Source {
        filter,
        ..series.into()
    }]
}
