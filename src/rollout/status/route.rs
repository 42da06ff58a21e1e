//! `status.route`, and the Events that tell when it changes.

use crate::api::{Reason, RouteState, RouteStatus};
use crate::rollout::Route;
use crate::rollout::context::Context;
use crate::rollout::state::State;

/// What was last seen. Before Serin has taken the traffic over, nothing older is of use.
pub fn last_seen(cx: &Context, state: &State) -> Option<RouteStatus> {
    if !cx.plan.has_service && cx.plan.route_kinds().is_empty() {
        return None;
    }
    let is_readable = !matches!(cx.observed.route, Route::Unavailable(_));
    let earlier = cx
        .old_status
        .route
        .clone()
        .filter(|_| is_readable && state.traffic.wanted().is_some());
    cx.observed.route_status.clone().or(earlier)
}

pub fn announce(cx: &mut Context, route: &RouteStatus) {
    if cx.old_status.route.as_ref().map(|before| before.reason) == Some(route.reason) {
        return;
    }
    if let Some(fault) = route.fault() {
        cx.emit_warning(
            Reason::RouteNotWorking,
            format!("The route does not work: {fault}."),
        );
    } else if let Some(warning) = route.warning() {
        cx.emit_warning(Reason::RouteWarning, format!("{warning}."));
    }
}

/// The message of a Canary that has taken over. It says "serves" only of a route seen to work.
pub fn ready_message(cx: &Context) -> String {
    let (primary, target) = (cx.plan.primary_title(), &cx.plan.target);
    let news = match cx.observed.route_status.as_ref().map(|route| route.state) {
        Some(RouteState::Working) => "serves all traffic",
        _ if !cx.plan.has_service => "is ready, and does all the work",
        _ => "is ready, and all traffic is routed to it",
    };
    format!("{primary} {news}. Change {target} to start a rollout.")
}
