//! `knative`: the target is its own route. `workload::kinds::knative` writes its `spec.traffic`.

use super::{Driver, Health, Inspection, Inspector, Progress, Rendered, Support};
use crate::api::{RouteReason, RouteStatus};

use crate::query::builtin::Series;
use crate::query::promql::Labels;
use crate::text::excerpt;
use crate::workload::kinds::knative::{SERVICE, condition};

pub(super) const DRIVER: Driver = Driver {
    kinds: &[SERVICE],
    source: None,
    check: |_| Ok(Support::weights_only("a Knative Service")),
    render: |_| Rendered::default(),
    inspector: Inspector {
        health,
        ..Inspector::BLIND
    },
    series: |plan, side| {
        let cluster = format!("{}/{}", plan.namespace, side.mark());
        vec![Series::envoy(Labels::default().equal("envoy_cluster_name", &cluster)).into()]
    },
};

fn health(inspection: &Inspection) -> Health {
    let Progress::Written { generation, status } = inspection.progress else {
        return Health::Awaited(None);
    };
    if status["observedGeneration"].as_i64() < Some(generation) {
        return Health::Awaited(Some("Knative has not seen the latest traffic yet".into()));
    }
    let routes = condition(status, "RoutesReady");
    let said = excerpt(
        routes["message"].as_str().unwrap_or("it gives no reason"),
        300,
    );
    let said = said.trim_end_matches('.');
    match routes["status"].as_str() {
        Some("True") => Health::Known(RouteStatus::WORKING),
        Some("False") => Health::of(
            RouteReason::Refused,
            format!("Knative refuses the traffic: {said}"),
        ),
        _ => Health::Awaited(Some(format!(
            "Knative has not moved the traffic yet: {said}"
        ))),
    }
}
