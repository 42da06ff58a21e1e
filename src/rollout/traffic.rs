//! Moving traffic: choose a safe routing, wait until the route is accepted, drain.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Route;
use super::deadlines::wait::{Pause, Wait};
use super::pass::{Flow, Pass};
use crate::api::Reason;
use crate::plan::Plan;
use crate::router::{Cookies, Routing, Token};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Traffic {
    pub wanted: Option<Routing>,
    /// The canary's weight in the route last seen accepted.
    accepted: u8,
    /// That route, unless it divides all requests.
    selective: Option<Routing>,
    /// `wanted` has been in effect for a whole drain.
    drained: bool,
    pub cookies: Cookies,
}

impl Traffic {
    /// The route last seen accepted.
    pub fn in_effect(&self) -> Routing {
        let canary = self.accepted;
        self.selective.unwrap_or(Routing::Split { canary })
    }

    /// Starts from a route that another controller wrote, perhaps a moment ago.
    pub fn inherit(&mut self, routing: Routing, cookies: Cookies) {
        (self.wanted, self.cookies) = (Some(routing), cookies);
        self.accept(routing);
    }

    fn accept(&mut self, routing: Routing) {
        let is_selective = matches!(routing, Routing::Matched { .. } | Routing::Mirrored);
        self.accepted = routing.weight();
        self.selective = is_selective.then_some(routing);
    }

    /// What to ask for so that nothing moves.
    pub fn present(&self) -> Routing {
        match self.wanted {
            Some(Routing::Released) => Routing::CANARY,
            wanted => wanted.unwrap_or(Routing::PRIMARY),
        }
    }

    pub fn reaches_canary(&self) -> bool {
        self.present().reaches_canary() || self.in_effect().reaches_canary()
    }

    /// As in Flagger, an A/B test has none.
    pub fn reported_weight(&self, plan: &Plan) -> u8 {
        match self.in_effect() {
            Routing::Matched { canary: 100 } if plan.strategy.is_ab_test() => 0,
            routing => routing.weight(),
        }
    }
}

impl Pass<'_> {
    pub fn take_in_route(&mut self) {
        let Route::Accepted(routing) = self.seen.route else {
            return;
        };
        let traffic = &mut self.state.traffic;
        let before = traffic.in_effect();
        traffic.accept(routing);
        if traffic.in_effect() != before {
            let message = format!("{} now gets {routing}.", self.plan.target);
            self.tell(Reason::WeightChanged, message);
        }
    }

    /// Gives the canary `planned` percent of all requests, as far as [`Self::steer_to`] allows.
    pub fn steer(&mut self, planned: u8) {
        self.steer_to(Routing::Split { canary: planned });
    }

    /// Routes as `planned`, unless that would send traffic to a side that is down.
    pub fn steer_to(&mut self, planned: Routing) {
        let canary = &self.seen.target;
        let present = self.state.traffic.present();
        let routing = if canary.is_down() {
            Routing::PRIMARY
        } else if self.primary_is_out() && canary.is_serving() {
            Routing::CANARY
        } else if planned.exceeds(present) && !canary.is_serving()
            || present.exceeds(planned) && !self.primary_serves()
        {
            // The side that would gain is unreadable.
            present
        } else {
            planned
        };
        self.route(routing);
    }

    /// What the canary has now, unless its pods are those of a revision that was not analysed.
    pub fn held_routing(&self) -> Routing {
        if self.target_has_changed() {
            Routing::PRIMARY
        } else {
            self.state.traffic.present()
        }
    }

    pub fn route(&mut self, routing: Routing) {
        let traffic = &mut self.state.traffic;
        traffic.drained &= traffic.wanted == Some(routing);
        traffic.wanted = Some(routing);
        self.issue_cookies(routing);
    }

    /// The canary's cookie lasts while it has a weight, so none pins a client to a later revision.
    fn issue_cookies(&mut self, routing: Routing) {
        let (plan, cookies) = (self.plan, &mut self.state.traffic.cookies);
        let is_divided = routing.weight() > 0 && routing != Routing::Released;
        if plan.strategy.affinity.is_none() || !is_divided {
            cookies.previous = cookies.canary.take().or(cookies.previous);
            return;
        }
        let (now, previous) = (self.now, cookies.previous);
        let token = |side| Token::derived_from(&json!([plan.name, side, now, previous]));
        cookies.canary.get_or_insert_with(|| token("canary"));
        cookies.primary.get_or_insert_with(|| token("primary"));
    }

    pub fn route_acceptance(&self) -> Result<(), String> {
        match &self.seen.route {
            Route::Accepted(routing) if Some(*routing) == self.state.traffic.wanted => Ok(()),
            Route::Pending(Some(why)) | Route::Unavailable(why) => Err(why.clone()),
            Route::Accepted(_) | Route::Pending(None) => Err("it is not written yet".into()),
        }
    }

    pub fn await_route(&mut self) -> Flow {
        self.require(Wait::Route, self.route_acceptance())
    }

    /// Gateways act on a route some time after they accept it, and requests take time to finish.
    pub fn await_drain(&mut self) -> Flow {
        self.await_route()?;
        if !self.state.traffic.drained {
            self.pause(Pause::Drain)?;
            self.state.clocks.forget_pause(Pause::Drain);
            self.state.traffic.drained = true;
        }
        Ok(())
    }
}
