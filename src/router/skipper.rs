//! `skipper`: a copy of the user's Ingress with both sides as backends, which outranks it.

use std::collections::BTreeMap;

use serde_json::json;

use super::Measured;
use super::copy::{self, INGRESS};
use super::desired::Backend;
use super::{Desired, Driver, Inspector, Rendered, Support};
use crate::plan::{Plan, SourceField};
use crate::query::builtin::{Latency, Series};
use crate::query::promql::Labels;
use crate::query::source::Source;

pub(super) const DRIVER: Driver = Driver {
    kinds: &[INGRESS],
    source: Some((SourceField::Ingress, INGRESS)),
    check: |_| Ok(Support::weights_only("a Skipper Ingress")),
    render,
    inspector: Inspector::BLIND,
    series,
};

const WEIGHTS: &str = "zalando.org/backend-weights";
const PREDICATE: &str = "zalando.org/skipper-predicate";
/// Ranks the copy's routes above the same routes of the user's Ingress.
const PRECEDENCE: &str = "Weight(100)";

fn render(desired: &Desired) -> Rendered {
    let apex = &desired.plan.apex;
    copy::render(desired, "canary", |ingress, sides| {
        let annotations = &mut ingress.annotations;
        let predicate = match annotations.get(PREDICATE).map(|own| own.trim()) {
            None | Some("") => PRECEDENCE.into(),
            Some(own) => format!("{PRECEDENCE} && {own}"),
        };
        annotations.insert(PREDICATE.into(), predicate);
        let weights = weights(annotations.get(WEIGHTS), apex, &sides)?;
        annotations.insert(WEIGHTS.into(), weights);
        copy::redirect_paths(ingress, apex, &[&sides[0].service, &sides[1].service])
    })
}

/// The sides divide the share that the user's own weights give the apex Service.
fn weights(own: Option<&String>, apex: &str, sides: &[Backend]) -> Result<String, String> {
    let mut weights: BTreeMap<String, f64> = own
        .map_or_else(|| Ok(BTreeMap::new()), |own| serde_json::from_str(own))
        .map_err(|_| format!("has an unreadable {WEIGHTS}; write a JSON object of numbers"))?;
    let share = weights.remove(apex).unwrap_or(100.0);
    for side in sides {
        weights.insert(side.service.clone(), share * f64::from(side.weight) / 100.0);
    }
    // Rust prints a whole number without the fraction that serde would add.
    let entry = |(name, weight): (_, f64)| format!("{}:{weight}", json!(name));
    let entries: Vec<_> = weights.into_iter().map(entry).collect();
    Ok(format!("{{{}}}", entries.join(",")))
}

/// A route's id is `kube_<namespace>__<ingress>__<host>__<path>__<service>`, in word characters.
/// Errors that Skipper makes itself reach only its `serve` series, which need `-serve-route-metrics`.
fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let [namespace, ingress, service] = [&plan.namespace, plan.source_name(), &side.service]
        .map(|name| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let id = format!("kube(ew)?_{namespace}__{ingress}_canary__.*__{service}(_[0-9]+)?");
    let counted_by = |requests| {
        let latency = Latency::MeanSeconds("skipper_serve_route_duration_seconds");
        Source::from(Series::by_status(
            Labels::default().matching("route", &id),
            requests,
            "code",
            latency,
        ))
    };
    [
        "skipper_serve_route_duration_seconds_count",
        "skipper_response_duration_seconds_bucket",
    ]
    .map(counted_by)
    .into()
}
