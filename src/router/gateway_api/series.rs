//! Where Prometheus has the requests of a Gateway API route. The API defines no metrics, so these are
//! those of each gateway that Serin knows, and then the app's own, which lack what it never answered.

use serde_json::json;

use crate::api::RouteKind;
use crate::plan::Plan;
use crate::query::builtin::Series;
use crate::query::promql::{Labels, literal};
use crate::query::source::Source;
use crate::router::{Measured, Rendered, application, istio, smi, traefik};
use crate::workload::Role;
use crate::workload::kinds::has_own_pod_names;

const ENVOY_GATEWAY: &str = "gateway.envoyproxy.io/gatewayclass-controller";

pub fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let service = literal(&format!("{}-{}", plan.namespace, side.service));
    // Traefik's versions put the route before the Service, or the protocol before or after the port.
    let traefiks = format!("(.+-svc-)?{service}-(https?-|h2c-)?[0-9]+(-grpc)?@kubernetesgateway");
    let is_in_mesh = plan.has_service_parent();
    let istios = Labels::default()
        .matching(
            "reporter",
            if is_in_mesh {
                "source|waypoint"
            } else {
                "source"
            },
        )
        .equal("destination_service_namespace", &plan.namespace)
        .equal("destination_service_name", &side.service);
    let envoys = Labels::default().matching("envoy_cluster_name", &envoy_clusters(plan, side));
    let mut sources = vec![
        traefik::source(&traefiks),
        istio::source(istios),
        Series::envoy(envoys).into(),
    ];
    // Linkerd names the workload, so it cannot tell two sides apart within one.
    if is_in_mesh && !plan.sides().is_in_place() {
        sources.extend(smi::linkerd_series(plan, side));
    }
    // Otherwise the pods of both sides have the same names, and only the gateway tells them apart.
    if has_own_pod_names(&plan.canary_workload()) || plan.sides().is_in_place() {
        sources.push(application::source(plan, side));
    }
    sources
}

/// A pattern for the names that gateways built on Envoy give to the side's clusters.
fn envoy_clusters(plan: &Plan, side: &Measured) -> String {
    let (namespace, service) = (literal(&plan.namespace), literal(&side.service));
    let names = [
        // Contour, and kgateway with its prefix.
        Some(format!("(kube_)?{namespace}_{service}_[0-9]+")),
        // Cilium, which may put the name of its own resource first.
        Some(format!("(.+/)?{namespace}[/_]{service}_[0-9]+")),
        envoy_gateway(plan, side),
    ];
    Vec::from_iter(names.into_iter().flatten()).join("|")
}

/// It names a backend by its place in the rule, which Serin knows only for a route that it generates.
fn envoy_gateway(plan: &Plan, side: &Measured) -> Option<String> {
    let kind = plan
        .service
        .route_kind
        .unwrap_or(RouteKind::Http)
        .to_string()
        .to_lowercase();
    let route = literal(&format!("{kind}/{}/{}", plan.namespace, plan.apex));
    let backend = match side.role {
        // The mirrors of `service.mirror` have the same names as the canary's.
        Role::Canary if plan.service.mirror.is_empty() => "(/backend/1|-mirror-[0-9]+)",
        Role::Canary => "/backend/1",
        // A rule that is not split has one cluster.
        Role::Primary => "(/backend/0)?",
    };
    plan.own_routes
        .is_empty()
        .then(|| format!("{route}/rule/[0-9]+{backend}"))
}

/// Envoy Gateway counts the backends of a rule apart only if one of them has a filter. So the canary
/// gets one that changes no request.
pub fn tell_backends_apart(plan: &Plan, controllers: &[String], rendered: &mut Rendered) {
    if !controllers.iter().any(|name| name == ENVOY_GATEWAY) || plan.counters.is_none() {
        return;
    }
    let rules = rendered
        .objects
        .iter_mut()
        .filter_map(|route| route.spec.get_mut("rules")?.as_array_mut());
    let canaries = rules
        .flatten()
        .filter_map(|rule| rule.pointer_mut("/backendRefs/1"));
    for canary in canaries.filter(|it| it["weight"] != 0 && it["filters"].is_null()) {
        let filter = json!({ "type": "RequestHeaderModifier", "requestHeaderModifier": { "remove": ["x-serin-unused"] } });
        crate::json::set(canary, "filters", json!([filter]));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::plan::{Routing, Settings, decode_spec};
    use crate::router::{Surroundings, render};

    #[test]
    fn only_envoy_gateway_gets_the_filter_and_only_while_requests_are_counted() {
        let filter = |controller: &str, guard: Value, canary| {
            let spec = json!({
                "provider": "gatewayapi:v1", "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" },
                "service": { "port": 80, "gatewayRefs": [{ "name": "edge" }] }, "analysis": { "stepWeight": 10, "guard": guard },
            });
            let plan = Plan::new(
                "prod",
                "shop",
                &decode_spec(&spec).unwrap(),
                &Settings::default(),
            )
            .unwrap();
            let mut rendered = render(&plan, Routing::Split { canary }, &Surroundings::default());
            tell_backends_apart(&plan, &[controller.into()], &mut rendered);
            rendered.objects[0].spec["rules"][0]["backendRefs"][1]["filters"][0]["requestHeaderModifier"].clone()
        };
        assert_eq!(
            filter(ENVOY_GATEWAY, json!({}), 10),
            json!({ "remove": ["x-serin-unused"] })
        );
        let without = [
            filter(ENVOY_GATEWAY, json!({}), 0),
            filter(ENVOY_GATEWAY, Value::Null, 10),
            filter("traefik.io/gateway-controller", json!({}), 10),
        ];
        assert!(without.iter().all(Value::is_null));
    }
}
