//! `linkerd`, `osm` and `smi:*`: a TrafficSplit, in the version that each mesh reads.

use serde_json::json;

use super::Measured;
use super::{Desired, Driver, Inspector, Kind, Object, Rendered, Routing, Support, istio};
use crate::api::ServiceSpec;
use crate::plan::{Plan, SpecError};
use crate::query::builtin::{Latency, Series};
use crate::query::promql::{Labels, literal};
use crate::query::source::Source;

pub(super) const V1ALPHA1: Driver = Driver {
    kinds: &[split("v1alpha1")],
    source: None,
    check,
    render,
    inspector: Inspector::BLIND,
    series: istio::series,
};
pub(super) const V1ALPHA2: Driver = Driver {
    kinds: &[split("v1alpha2")],
    ..V1ALPHA1
};
pub(super) const V1ALPHA3: Driver = Driver {
    kinds: &[split("v1alpha3")],
    ..V1ALPHA1
};
pub(super) const LINKERD: Driver = Driver {
    series: linkerd_series,
    ..V1ALPHA1
};
pub(super) const OSM: Driver = Driver {
    series: osm_series,
    ..V1ALPHA2
};

/// SMI's adapter for Istio binds its VirtualService to these.
const ISTIO_GATEWAYS: &str = "VirtualService.v1alpha3.networking.istio.io/spec.gateways";

const fn split(version: &'static str) -> Kind {
    Kind::new(
        "split.smi-spec.io",
        version,
        "TrafficSplit",
        "trafficsplits",
    )
}

fn check(service: &ServiceSpec) -> Result<Support, SpecError> {
    let further_hosts = 1..service.hosts.len();
    Ok(Support {
        reads: &["hosts"],
        ignored: further_hosts.map(|i| format!("hosts[{i}]")).collect(),
        ..Support::weights_only("a TrafficSplit")
    })
}

fn render(desired: &Desired) -> Rendered {
    let plan = desired.plan;
    let kind = plan.provider.kinds()[0];
    let root = plan.service.hosts.first().unwrap_or(&plan.apex);
    // SMI forbids a split that lists its own root Service.
    if desired.routing == Routing::Released && root.split('.').next() == Some(&plan.apex) {
        return Rendered::without(kind, plan.apex.clone());
    }
    let backends = desired.backends().into_iter().rev().map(|to| {
        let weight = match kind.version {
            "v1alpha1" => json!(to.weight.to_string()),
            _ => json!(to.weight),
        };
        json!({ "service": to.service, "weight": weight })
    });
    let spec = json!({ "service": root, "backends": backends.collect::<Vec<_>>() });
    let mut split = Object::bare(kind, plan.apex.clone(), spec);
    if plan.mesh.as_deref() == Some("istio") && !plan.service.gateways.is_empty() {
        let gateways = json!(plan.service.gateways).to_string();
        split.annotations.insert(ISTIO_GATEWAYS.into(), gateways);
    }
    Rendered::of([split])
}

pub(super) fn linkerd_series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let scope = Labels::default()
        .equal("namespace", &plan.namespace)
        .equal(&plan.target_kind.to_string().to_lowercase(), &side.workload)
        .equal("direction", "inbound")
        // Probes, and scrapes of the proxy itself, are no requests of users.
        .not_equal("target_port", "4191")
        .not_equal("route_name", "probe");
    let latency = Latency::BucketsMillis("response_latency_ms_bucket");
    let series = Series {
        failure: "failure",
        ..Series::by_status(scope, "response_total", "classification", latency)
    };
    vec![Source {
        has_grpc_status: true,
        ..series.into()
    }]
}

fn osm_series(plan: &Plan, side: &Measured) -> Vec<Source> {
    // Envoy's WebAssembly host writes the hyphens and dots of a label as underscores.
    let either = |name: &str| format!("{}|{}", literal(name), name.replace(['-', '.'], "_"));
    let scope = Labels::default()
        .matching("destination_namespace", &either(&plan.namespace))
        .equal("destination_kind", &plan.target_kind.to_string())
        .matching("destination_name", &either(&side.workload));
    let latency = Latency::BucketsMillis("osm_request_duration_ms_bucket");
    vec![Source::from(Series::by_status(
        scope,
        "osm_request_total",
        "response_code",
        latency,
    ))]
}
