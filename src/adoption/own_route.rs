//! A route that `routeRefs` names.

use super::{give_back, is_recorded};
use crate::api::RouteRef;
use crate::object::Object;
use crate::plan::Plan;
use crate::router::own_routes;
use crate::workload::OWNER_LABEL;

/// The route as its user has it, whether Serin has split it or, under an earlier spec, taken it over.
pub fn users_route(plan: &Plan, live: Object) -> Object {
    if is_recorded(&live.annotations) {
        give_back(&live)
    } else {
        own_routes::whole(plan, live)
    }
}

/// Why the Canary cannot work with the route. `users` is its [`users_route`], if it exists.
pub fn own_route_fault(
    plan: &Plan,
    reference: &RouteRef,
    users: Option<&Object>,
) -> Option<String> {
    let RouteRef { kind, name } = reference;
    match users.and_then(|route| route.labels.get(OWNER_LABEL)) {
        Some(canary) => Some(format!(
            "{kind} {name} was generated for Canary {canary}; give your own route another name"
        )),
        None => own_routes::fault(plan, reference, users),
    }
}
