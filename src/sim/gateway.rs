//! A gateway, which acts on a route some time after it is written, or not at all.

use std::time::Duration;

use crate::api::{RouteReason, RouteStatus};
use crate::rollout::Route;
use crate::router::{Health, Routing};
use crate::time::Timestamp;

/// Acts on a route some time after it is written, or not at all.
#[derive(Clone, Debug, Default)]
pub struct Gateway {
    /// The route as it is stored.
    pub written: Option<Routing>,
    /// Where requests go. Before any route, to the target.
    pub effective: Option<Routing>,
    /// When that took effect.
    pub effective_since: Timestamp,
    /// How long a route takes to have effect.
    pub delay: Duration,
    /// While this is set, no new route has effect.
    pub is_down: bool,
    /// Why the route can be neither read nor written, as when its CRD is not installed.
    pub unavailable: Option<String>,
    /// One of several `routeRefs` is deleted. The others are still written, and still work.
    pub lacks_a_route: bool,
    /// What it makes of the route.
    pub conduct: Conduct,
    written_at: Timestamp,
}

/// What a gateway makes of the route.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Conduct {
    /// It acts on the route, and says so in its status.
    #[default]
    Reports,
    /// It acts on the route, and writes no status.
    Silent,
    /// It reports on its other routes, and never takes this one.
    Ignores,
    /// It rejects the route.
    Refuses,
    /// It accepts the route, and gives every request to an older one.
    Outranked,
}

impl Gateway {
    /// Stores another route.
    pub fn write(&mut self, routing: Routing, now: Timestamp) {
        (self.written, self.written_at) = (Some(routing), now);
    }

    /// Whether requests go where [`Self::effective`] says.
    pub fn follows_route(&self) -> bool {
        matches!(self.conduct, Conduct::Reports | Conduct::Silent)
    }

    pub(super) fn observe(&self, wanted: Option<Routing>) -> (Route, Option<RouteStatus>) {
        if let Some(why) = &self.unavailable {
            return (Route::Unavailable(why.clone()), None);
        }
        // Nothing about a route keeps Serin from withdrawing the canary's traffic.
        if self.lacks_a_route && !matches!(wanted, Some(Routing::PRIMARY | Routing::Released)) {
            let why = "HTTPRoute second does not exist".into();
            return (Route::Unavailable(why), None);
        }
        let known = |reason, message| Health::Known(RouteStatus::new(reason, message));
        let health = match self.conduct {
            Conduct::Outranked => {
                known(RouteReason::Outranked, "an older route takes the requests")
            }
            _ if wanted.is_none() || self.written != wanted => Health::Awaited(None),
            Conduct::Ignores => known(
                RouteReason::Pending,
                "the gateway has not taken the route yet",
            ),
            Conduct::Refuses => known(
                RouteReason::Refused,
                "the gateway has not accepted the route",
            ),
            _ if self.effective != wanted => {
                Health::Awaited(Some("the gateway has not seen the latest route yet".into()))
            }
            Conduct::Silent => known(
                RouteReason::NotReported,
                "Serin cannot see whether requests arrive",
            ),
            Conduct::Reports => Health::Known(RouteStatus::WORKING),
        };
        Route::of(wanted, health)
    }

    pub(super) fn needs_write(&self, routing: Routing) -> bool {
        self.unavailable.is_none() && self.written != Some(routing)
    }

    pub(super) fn accepts_at(&self) -> Option<Timestamp> {
        let is_due = !self.is_down && self.follows_route() && self.written != self.effective;
        is_due.then(|| self.written_at + self.delay)
    }
}
