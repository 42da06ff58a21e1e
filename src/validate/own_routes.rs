//! `routeRefs`: the user's own routes.

use super::values::at_most;
use crate::api::{CanarySpec, RouteRef};
use crate::plan::{Provider, SpecError};
use crate::router::own_routes::MAX_ROUTES;
use crate::text::quoted;

const FIELD: &str = "spec.routeRefs";

pub fn planned(spec: &CanarySpec, provider: Provider) -> Result<Vec<RouteRef>, SpecError> {
    let routes = &spec.route_refs;
    if routes.is_empty() {
        return Ok(Vec::new());
    }
    if !provider.is_gateway_api() {
        let problem =
            format!("{provider} cannot split a Gateway API route; set provider to gatewayapi:v1");
        return Err(SpecError::new(FIELD, problem));
    }
    if !spec.target_ref.resolved_kind().runs_pods() {
        let problem = "cannot be used with a Service target, because the route would show an edit of that \
                       Service to all clients at once; use spec.service.gatewayRefs";
        return Err(SpecError::new(FIELD, problem));
    }
    at_most(FIELD, routes.len(), MAX_ROUTES)?;
    for (index, route) in routes.iter().enumerate() {
        let is_plain =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
        let problem = if !(1..=253).contains(&route.name.len()) || !route.name.chars().all(is_plain)
        {
            "is not a name; use lower-case letters, digits, '-' and '.'"
        } else if routes[..index].contains(route) {
            "is listed twice; remove one entry"
        } else {
            continue;
        };
        return Err(SpecError::new(
            format!("{FIELD}[{index}].name"),
            format!("{} {problem}", quoted(&route.name)),
        ));
    }

    Ok(routes.clone())
}
