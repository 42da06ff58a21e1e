//! Where Prometheus has the requests of a Gateway API route. The API defines no metrics, so these are
//! those of each gateway that Serin knows, and then the app's own, which lack what it never answered.

use serde_json::json;

use crate::api::RouteKind;
use crate::object::Object;
use crate::plan::{Plan, rules_mark};
use crate::query::builtin::Series;
use crate::query::promql::{Labels, literal};
use crate::query::source::Source;
use crate::router::{Measured, application, istio, smi, traefik};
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
        format!("(kube_)?{namespace}_{service}_[0-9]+"),
        // Cilium, which may put the name of its own resource first.
        format!("(.+/)?{namespace}[/_]{service}_[0-9]+"),
        envoy_gateway(plan, side),
    ];
    names.join("|")
}

/// It names a backend by its route, and by its place there.
fn envoy_gateway(plan: &Plan, side: &Measured) -> String {
    let rules = |kind: RouteKind, name: &str, places: &str| {
        let kind = kind.to_string().to_lowercase();
        let route = literal(&format!("{kind}/{}/{name}", plan.namespace));
        format!("{route}/rule/{places}")
    };
    let is_generated = plan.own_routes.is_empty();
    let backend = match side.role {
        // The mirrors of `service.mirror` have the same names as the canary's.
        Role::Canary if is_generated && plan.service.mirror.is_empty() => {
            "(/backend/1|-mirror-[0-9]+)"
        }
        Role::Canary => "/backend/1",
        // A rule that is not split has one cluster.
        Role::Primary => "(/backend/0)?",
    };
    if is_generated {
        let kind = plan.service.route_kind.unwrap_or(RouteKind::Http);
        return rules(kind, &plan.apex, "[0-9]+") + backend;
    }
    let routes = plan.own_routes.iter().enumerate();
    let each = routes.map(|(at, it)| rules(it.kind, &it.name, &format!("({})", rules_mark(at))));
    format!("({}){backend}", Vec::from_iter(each).join("|"))
}

/// Envoy Gateway counts the backends of a rule apart only if one of them has a filter. So the canary
/// gets one that changes no request.
pub fn tell_backends_apart(plan: &Plan, controllers: &[String], routes: &mut [Object]) {
    if !controllers.iter().any(|name| name == ENVOY_GATEWAY) || plan.counters.is_none() {
        return;
    }
    let rules = routes
        .iter_mut()
        .filter_map(|route| route.spec.get_mut("rules")?.as_array_mut());
    let canaries = rules
        .flatten()
        .filter_map(|rule| rule.pointer_mut("/backendRefs/1"))
        .filter(|it| it["name"] == plan.canary_service());
    for canary in canaries.filter(|it| it["weight"] != 0 && it["filters"].is_null()) {
        let filter = json!({ "type": "RequestHeaderModifier", "requestHeaderModifier": { "remove": ["x-serin-unused"] } });
        crate::json::set(canary, "filters", json!([filter]));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::plan::{Marks, Routing, Settings, decode_spec};
    use crate::router::{Cookies, Surroundings, own_routes, render};

    #[test]
    fn in_a_route_of_the_users_envoy_gateway_counts_the_rules_that_lead_only_to_the_app() {
        let spec = json!({
            "provider": "gatewayapi:v1", "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" },
            "service": { "port": 80 }, "routeRefs": [{ "kind": "HTTPRoute", "name": "www" }],
            "analysis": { "stepWeight": 10, "guard": {} },
        });
        let spec = decode_spec(&spec).unwrap();
        let plan = Plan::new("prod", "shop", &spec, &Settings::default()).unwrap();
        let to = |names: &[&str]| {
            let backends = names
                .iter()
                .map(|name| json!({ "name": name, "weight": 1 }));
            json!({ "backendRefs": Vec::from_iter(backends) })
        };
        let rules = [
            to(&["cart"]),
            to(&["shop"]),
            to(&["cart", "shop"]),
            to(&["shop"]),
        ];
        let whole = Object {
            kind: RouteKind::Http.into(),
            name: "www".into(),
            labels: Default::default(),
            annotations: Default::default(),
            spec: json!({ "rules": rules }),
            mesh: None,
        };

        let routing = Routing::Split { canary: 10 };
        let mut split = [own_routes::render(&plan, routing, Cookies::default(), &whole).unwrap()];
        tell_backends_apart(&plan, &[ENVOY_GATEWAY.into()], &mut split);
        let [split] = split;
        assert!(split.spec["rules"][1]["backendRefs"][1]["filters"].is_array());
        assert_eq!(own_routes::whole(&plan, split).spec, whole.spec);

        let marks = Marks {
            canary: "",
            primary: "",
            probes: Default::default(),
            rules: &[own_routes::sole_rules(&plan, &whole)],
        };
        let counted = |role| {
            let pattern = marks.fill(&envoy_clusters(&plan, &Measured::of(&plan, role)));
            let pattern = regex::Regex::new(&format!("^({pattern})$")).unwrap();
            let ends = [
                "0",
                "1",
                "1/backend/0",
                "1/backend/1",
                "1-mirror-0",
                "2/backend/1",
                "3/backend/1",
                "13/backend/1",
            ];
            let is_counted =
                |end: &&str| pattern.is_match(&format!("httproute/prod/www/rule/{end}"));
            Vec::from_iter(ends.into_iter().filter(is_counted))
        };
        assert_eq!(counted(Role::Canary), ["1/backend/1", "3/backend/1"]);
        assert_eq!(counted(Role::Primary), ["1", "1/backend/0"]);
    }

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
            tell_backends_apart(&plan, &[controller.into()], &mut rendered.objects);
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
