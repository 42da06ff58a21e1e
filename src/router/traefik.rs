//! `traefik`: a weighted TraefikService, which the user's IngressRoute names.

use serde_json::json;

use super::Measured;
use super::{Desired, Driver, Inspector, Kind, Rendered, Support};
use crate::plan::Plan;
use crate::query::builtin::{Latency, Series};
use crate::query::promql::{Labels, literal};
use crate::query::source::Source;

pub(super) const DRIVER: Driver = Driver {
    kinds: &[SERVICE],
    source: None,
    check: |_| Ok(Support::weights_only("a TraefikService")),
    render,
    inspector: Inspector::BLIND,
    series,
};

const SERVICE: Kind = Kind::new(
    "traefik.io",
    "v1alpha1",
    "TraefikService",
    "traefikservices",
);

fn render(desired: &Desired) -> Rendered {
    let Plan {
        namespace, service, ..
    } = desired.plan;
    // Traefik drops the whole TraefikService if one that it lists has no endpoints.
    let serving = desired.backends().into_iter().filter(|to| to.weight > 0);
    let services = serving.map(|to| {
        json!({ "name": to.service, "namespace": namespace, "port": service.port, "weight": to.weight })
    });
    let spec = json!({ "weighted": { "services": services.collect::<Vec<_>>() } });
    Rendered::of([desired.apex_object(SERVICE, spec)])
}

fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let [namespace, apex, service] =
        [&plan.namespace, &plan.apex, &side.service].map(|name| literal(name));
    let port = plan.service.port;
    // The second is the name under `safeNaming`.
    vec![source(&format!(
        "({namespace}-{service}-{port}|{namespace}_{apex}_wrr_[0-9]+_{namespace}_{service}_{port})@kubernetescrd"
    ))]
}

/// A ServiceMonitor has a label `service` itself, so Traefik's then arrives as `exported_service`.
pub(super) fn source(service: &str) -> Source {
    const BUCKETS: &str = "traefik_service_request_duration_seconds_bucket";
    let under = |label| {
        let scope = Labels::default().matching(label, service);
        let series = |scope, failure| {
            let latency = Latency::BucketsSeconds(BUCKETS);
            Source::from(Series {
                failure,
                ..Series::by_status(scope, BUCKETS, "code", latency)
            })
        };
        // A gRPC call has its own status for a code, and 2 if Traefik did not see that: after most
        // successes, and also after a 502 or a caller who gave up.
        let calls = series(
            scope.clone().matching("protocol", "grpc.*"),
            "4|12|13|14|15",
        );
        let mut all = series(scope, "5..|499");
        all.errors.extend(calls.errors);
        Source {
            unjudged: calls.requests,
            ..all
        }
    };
    under("service").or(under("exported_service"))
}
