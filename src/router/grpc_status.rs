//! A gRPC call that fails has the HTTP status 200, so only series with its own status can judge it.

use super::{Environment, Parent};
use crate::api::RouteKind;
use crate::plan::{GrpcStatus, MetricSource, Plan, SpecError};
use crate::query::builtin::Builtin;

/// Unknown, DeadlineExceeded, Unimplemented, Internal, Unavailable and DataLoss.
pub(super) const SERVER_ERRORS: &str = "2|4|12|13|14|15";
const ISTIOS_CONTROLLERS: &str = "istio.io/";

impl Plan {
    /// Whether its spec says that the app serves gRPC.
    pub(crate) fn serves_grpc(&self) -> bool {
        let service = &self.service;
        let names = [&service.app_protocol, &service.port_name]
            .into_iter()
            .flatten();
        let mut kinds = self
            .own_routes
            .iter()
            .map(|route| route.kind)
            .chain(service.route_kind);
        kinds.any(|kind| kind == RouteKind::Grpc)
            || names
                .map(|name| name.to_lowercase())
                .any(|name| name.split('-').next() == Some("grpc"))
    }
}

/// Refuses a check that could never tell a failed call from a good one.
pub(super) fn refusal(plan: &Plan, environment: &Environment) -> Option<SpecError> {
    let counters = plan.counters.as_ref().filter(|_| plan.serves_grpc())?;
    let reporter = match counters.grpc_status {
        GrpcStatus::Known => return None,
        GrpcStatus::Missing => format!("provider {}", plan.provider),
        GrpcStatus::UpToGateway => environment.parents.iter().find_map(|parent| {
            let Parent::Found { class_spec, .. } = parent else {
                return None;
            };
            let controller = class_spec["controllerName"].as_str()?;
            (!controller.starts_with(ISTIOS_CONTROLLERS)).then(|| controller.to_owned())
        })?,
    };
    let has_rate = plan.metrics.iter().any(|metric| {
        Builtin::named(&metric.name) == Some(Builtin::SuccessRate)
            && matches!(metric.source, MetricSource::Query { .. })
    });
    let (field, check, remedy) = if has_rate {
        (
            "metrics",
            "request-success-rate",
            "replace it with a MetricTemplate",
        )
    } else if plan.guard.is_some() && !counters.counts_errors_of_all() {
        ("guard", "the guard", "set analysis.counters")
    } else {
        return None;
    };
    let problem = format!(
        "{check} cannot judge gRPC calls, because the series for {reporter} do not tell a failed call \
         from a good one; {remedy} over the app's own, such as grpc_server_handled_total"
    );
    Some(SpecError::new(format!("spec.analysis.{field}"), problem))
}
