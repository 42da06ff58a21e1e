//! Filters, timeouts and some matches are optional in Gateway API. A gateway may accept a route with
//! one that it lacks, and then answer every request with 500. Its GatewayClass lists those that it has.

use super::items;
use super::parents::resolved_parents;
use crate::api::{RouteMatch, non_empty};
use crate::plan::{Plan, Provider, SpecError};
use crate::router::{Environment, Parent};

/// On a Canary: the features that its gateway has without listing them, separated by commas.
const ASSUMED_ANNOTATION: &str = "serin.flagger.app/assume-features";
const NGINX_GATEWAY_FABRIC: &str = "gateway.nginx.org/nginx-gateway-controller";
const LINKERD: &str = "linkerd.io/policy-controller";

pub fn refusal(plan: &Plan, environment: &Environment) -> Option<SpecError> {
    let assumed = environment.annotations.get(ASSUMED_ANNOTATION);
    let assumed = || {
        assumed
            .into_iter()
            .flat_map(|list| list.split(',').map(str::trim))
    };
    let mut parents = resolved_parents(plan).into_iter().zip(&environment.parents);
    parents.find_map(|(reference, parent)| {
        let Parent::Found { class_spec, class_status, .. } = parent else {
            return None;
        };
        if class_spec["controllerName"] == NGINX_GATEWAY_FABRIC && plan.strategy.affinity.is_some() {
            let problem = format!(
                "needs a filter on a backend, which the NGINX Gateway Fabric of {} refuses; remove it",
                reference.shown()
            );
            return Some(SpecError::new("spec.analysis.sessionAffinity", problem));
        }
        let listed = Some(items(&class_status["supportedFeatures"])).filter(|list| !list.is_empty())?;
        // Before Gateway API 1.2, the list held bare names.
        let has = |feature: &str| listed.iter().any(|entry| entry["name"] == feature || entry == feature) || assumed().any(|it| it == feature);
        let (field, feature) = needed(plan).find(|(_, feature)| !has(feature))?;
        let problem = format!(
            "needs {feature}, which the GatewayClass of {} does not list, so requests could fail; remove it, \
             or annotate the Canary with {ASSUMED_ANNOTATION}={feature} if the gateway has it all the same",
            reference.shown()
        );
        Some(SpecError::new(format!("spec.{field}"), problem))
    })
}

/// The field for which this controller drops a whole route, and goes on calling it accepted.
pub fn dropped_by(controller: &str, plan: &Plan) -> Option<&'static str> {
    if controller != LINKERD {
        return None;
    }
    let is_lacking = |feature: &str| {
        ["Mirror", "Rewrite", "CORS"]
            .iter()
            .any(|it| feature.contains(it))
    };
    let (field, _) = needed(plan).find(|(_, feature)| is_lacking(feature))?;
    Some(field)
}

/// Each field of the spec that becomes something optional, with its feature.
fn needed(plan: &Plan) -> impl Iterator<Item = (&'static str, &'static str)> {
    let (service, mirror) = (&plan.service, plan.strategy.mirror);
    let mirrors = service.mirror.iter().flat_map(|to| &to.backend_ref).count();
    let is_v1 = plan.provider == Provider::GatewayApiV1;
    let has_cors = is_v1 && service.cors_policy.is_some();
    let is_sampled = mirror
        .and_then(|to| to.percent)
        .is_some_and(|percent| percent < 100);
    let rewrite = service.rewrite.clone().unwrap_or_default();
    let edits_response = service
        .headers
        .as_ref()
        .is_some_and(|edits| edits.response.is_some());
    let has_queries = |matches: &[RouteMatch]| matches.iter().any(|it| !it.query_params.is_empty());
    [
        (
            is_v1 && non_empty(&service.timeout).is_some(),
            "service.timeout",
            "HTTPRouteRequestTimeout",
        ),
        (
            is_v1 && non_empty(&service.backend_timeout).is_some(),
            "service.backendTimeout",
            "HTTPRouteBackendTimeout",
        ),
        (
            service.matches.iter().any(|it| it.method.is_some()),
            "service.match",
            "HTTPRouteMethodMatching",
        ),
        (
            has_queries(&service.matches),
            "service.match",
            "HTTPRouteQueryParamMatching",
        ),
        (
            plan.all_matches().any(|(_, matches)| has_queries(matches)),
            if plan.lists_steps() {
                "analysis.steps"
            } else {
                "analysis.match"
            },
            "HTTPRouteQueryParamMatching",
        ),
        (has_cors, "service.corsPolicy", "HTTPRouteCORS"),
        (mirrors > 0, "service.mirror", "HTTPRouteRequestMirror"),
        (
            mirror.is_some(),
            if plan.lists_steps() {
                "analysis.steps"
            } else {
                "analysis.mirror"
            },
            "HTTPRouteRequestMirror",
        ),
        (
            mirrors + mirror.iter().count() > 1,
            "service.mirror",
            "HTTPRouteRequestMultipleMirrors",
        ),
        (
            is_sampled,
            "analysis.mirrorWeight",
            "HTTPRouteRequestPercentageMirror",
        ),
        (
            non_empty(&rewrite.uri).is_some(),
            "service.rewrite.uri",
            "HTTPRoutePathRewrite",
        ),
        (
            non_empty(&rewrite.authority).is_some(),
            "service.rewrite.authority",
            "HTTPRouteHostRewrite",
        ),
        (
            edits_response,
            "service.headers.response",
            "HTTPRouteResponseHeaderModification",
        ),
    ]
    .into_iter()
    .filter_map(|(is_needed, field, feature)| is_needed.then_some((field, feature)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::plan::Settings;

    fn refused(changes: Value, controller: &str, features: &[&str]) -> Option<String> {
        let mut spec = json!({
            "provider": "gatewayapi:v1",
            "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" },
            "service": { "port": 80, "gatewayRefs": [{ "name": "edge" }] }, "analysis": { "stepWeight": 5 },
        });
        json_patch::merge(&mut spec, &changes);
        let spec = serde_json::from_value(spec).unwrap();
        let plan = Plan::new("prod", "shop", &spec, &Settings::default()).unwrap();
        let features = Value::from_iter(features.iter().map(|name| json!({ "name": name })));
        let environment = Environment {
            parents: vec![Parent::Found {
                spec: Value::Null,
                status: Value::Null,
                class_spec: json!({ "controllerName": controller }),
                class_status: json!({ "supportedFeatures": features }),
            }],
            ..Environment::default()
        };
        refusal(&plan, &environment).map(|error| error.to_string())
    }

    #[test]
    fn timeouts_and_matches_need_a_gateway_that_lists_them() {
        let by_query = json!({ "match": [{ "queryParams": { "beta": { "exact": "yes" } } }] });
        for (service, feature) in [
            (json!({ "timeout": "5s" }), "HTTPRouteRequestTimeout"),
            (json!({ "backendTimeout": "5s" }), "HTTPRouteBackendTimeout"),
            (
                json!({ "match": [{ "method": { "exact": "GET" } }] }),
                "HTTPRouteMethodMatching",
            ),
            (by_query, "HTTPRouteQueryParamMatching"),
        ] {
            let among = |features: &[&str]| refused(json!({ "service": service }), "any", features);
            assert!(among(&["HTTPRoute"]).unwrap().contains(feature));
            let both = ["HTTPRoute", feature];
            assert_eq!(among(&both), None);
            assert_eq!(among(&[]), None);
        }
    }

    #[test]
    fn nginx_gateway_fabric_cannot_pin_a_session_whatever_it_lists() {
        let pinning = json!({ "analysis": { "sessionAffinity": { "cookieName": "next" } } });
        let listed = ["HTTPRouteResponseHeaderModification"];
        let error = refused(pinning.clone(), NGINX_GATEWAY_FABRIC, &listed).unwrap();
        assert!(
            error.starts_with("spec.analysis.sessionAffinity"),
            "{error}"
        );
        assert_eq!(refused(pinning, "another", &listed), None);
    }
}
