//! `kuma`: a TrafficRoute, which belongs to no namespace.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use super::Measured;
use super::{Desired, Driver, Environment, Inspector, Kind, Object, Rendered, Support};
use crate::plan::{Plan, SpecError};
use crate::query::builtin::Series;
use crate::query::promql::{Labels, literal};
use crate::query::source::Source;
use crate::text::excerpt;

pub(super) const DRIVER: Driver = Driver {
    kinds: &[ROUTE],
    source: None,
    check: |_| Ok(Support::weights_only("a Kuma TrafficRoute")),
    render,
    inspector: Inspector {
        refusal,
        topics: |plan, environment| {
            vec![
                catch_all_topic(mesh(&environment.annotations)),
                name_topic(&plan.apex),
            ]
        },
        topics_of: Some(|route| (topics_of(route), Vec::new())),
        ..Inspector::BLIND
    },
    series,
};

const ROUTE: Kind = Kind {
    is_namespaced: false,
    ..Kind::new("kuma.io", "v1alpha1", "TrafficRoute", "trafficroutes")
};
const SERVICE_TAG: &str = "kuma.io/service";
const DEFAULT_MESH: &str = "default";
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

    Rendered::of([Object {
        mesh: Some(mesh(&desired.surroundings.annotations).into()),
        ..desired.apex_object(ROUTE, spec)
    }])
}

fn mesh(annotations: &BTreeMap<String, String>) -> &str {
    let mesh = annotations
        .get(MESH_ANNOTATION)
        .filter(|mesh| !mesh.is_empty());
    mesh.map_or(DEFAULT_MESH, String::as_str)
}

fn catch_all_topic(mesh: &str) -> String {
    format!("mesh:{mesh}")
}

fn name_topic(name: &str) -> String {
    format!("name:{name}")
}

fn topics_of(route: &DynamicObject) -> Vec<String> {
    let takes_all = |side: &str| {
        let mut selectors = route.data["spec"][side].as_array().into_iter().flatten();
        selectors.any(|selector| selector["match"] == json!({ SERVICE_TAG: "*" }))
    };
    let mesh = route.data["mesh"].as_str().unwrap_or(DEFAULT_MESH);
    let catch_all =
        (takes_all("sources") && takes_all("destinations")).then(|| catch_all_topic(mesh));
    catch_all
        .into_iter()
        .chain([name_topic(&route.name_any())])
        .collect()
}

/// Since Kuma 2.6, a mesh's first TrafficRoute leaves all calls that no TrafficRoute matches without
/// a route. Where the Canary's own exists already, writing it changes nothing about that.
fn refusal(_: &Plan, environment: &Environment) -> Option<SpecError> {
    let (mesh, found) = (mesh(&environment.annotations), &environment.neighbours);
    (!found.is_empty() && found.values().all(Vec::is_empty)).then(|| {
        let problem = format!(
            "mesh {} has no TrafficRoute from * to *, so one for this Canary would cut the calls between \
             other services; create that route, or use gatewayapi:v1 with the Service as the parent",
            excerpt(mesh, 100)
        );
        SpecError::new("spec.provider", problem)
    })
}

/// A sidecar is labelled with the first of its inbound ports, which need not be `service.port`.
fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let service = literal(&format!("{}_{}_svc_", side.service, plan.namespace));
    vec![Source::from(Series::envoy(
        Labels::default().matching("service", &format!("{service}[0-9]+")),
    ))]
}
