//! `kuma`: a TrafficRoute, which belongs to no namespace.

use serde_json::json;

use super::{Desired, Driver, Kind, Object, Rendered, Support, once_written};
use crate::plan::Plan;
use crate::query::builtin::Series;
use crate::query::promql::{Labels, literal};

pub(super) const DRIVER: Driver = Driver {
    kinds: &[ROUTE],
    source: None,
    check: |_| Ok(Support::weights_only("a Kuma TrafficRoute")),
    render,
    acceptance: once_written,
    series,
};

const ROUTE: Kind = Kind {
    is_namespaced: false,
    ..Kind::new("kuma.io", "v1alpha1", "TrafficRoute", "trafficroutes")
};
const SERVICE_TAG: &str = "kuma.io/service";
const MESH_ANNOTATION: &str = "kuma.io/mesh";

fn render(desired: &Desired) -> Rendered {
    let plan = desired.plan;
    // Without a route, calls to the apex Service go to its own pods.
    let Some(sides) = desired.sides() else {
        return Rendered::without(ROUTE, plan.apex.clone());
    };
    let (namespace, port) = (&plan.namespace, plan.service.port);
    let tags = |service: &str| json!({ SERVICE_TAG: format!("{service}_{namespace}_svc_{port}") });
    let split = sides.map(|to| json!({ "weight": to.weight, "destination": tags(&to.service) }));
    let spec = json!({
        "sources": [{ "match": { SERVICE_TAG: "*" } }],
        "destinations": [{ "match": tags(&plan.apex) }],
        "conf": { "split": split },
    });
    let mesh = desired.surroundings.annotations.get(MESH_ANNOTATION);
    let mesh = mesh.filter(|mesh| !mesh.is_empty());
    Rendered::of([Object {
        mesh: Some(mesh.map_or("default", String::as_str).into()),
        ..desired.apex_object(ROUTE, spec)
    }])
}

/// A sidecar is labelled with the first of its inbound ports, which need not be `service.port`.
fn series(plan: &Plan) -> Series {
    let service = literal(&format!(
        "{}_{}_svc_",
        plan.canary_service(),
        plan.namespace
    ));
    Series::envoy(Labels::default().matching("service", &format!("{service}[0-9]+")))
}
