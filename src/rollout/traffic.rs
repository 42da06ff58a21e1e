//! Moving traffic: choose a safe routing, wait until the route is accepted, drain.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Route;
use super::context::Context;
use super::deadlines::{Pause, Wait};
use super::flow::Flow;
use super::workloads::{Revisions, Workloads};
use crate::api::Reason;
use crate::api::RouteStatus;
use crate::plan::Plan;
use crate::router::{Cookies, Routing, Token};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Traffic {
    wanted: Option<Routing>,
    /// The canary's weight in the route last seen accepted.
    accepted: u8,
    /// The same route, if it sends the canary only matching requests or copies.
    selective: Option<Routing>,
    /// `wanted` has been in effect for a whole drain.
    drained: bool,
    cookies: Cookies,
    /// The canary has all traffic because the primary cannot serve, so the apex Service leads to it too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    canary_stands_in: bool,
    /// That began in this reconcile, so the route that was observed is not the one wanted.
    #[serde(skip)]
    is_unobserved: bool,
}

impl Traffic {
    /// `None` until the primary can take over.
    pub fn wanted(&self) -> Option<Routing> {
        self.wanted
    }

    pub fn cookies(&self) -> Cookies {
        self.cookies
    }

    /// The route last seen accepted.
    pub fn in_effect(&self) -> Routing {
        let canary = self.accepted;
        self.selective.unwrap_or(Routing::Split { canary })
    }

    /// The route that requests follow. Where the canary's first one is stuck, that is the one wanted.  Of several routes,
    /// the others still work.
    pub fn served(&self, cx: &Context) -> Routing {
        let is_stuck = match cx.observed.route {
            Route::Accepted(_) => false,
            // While a route is being written, the gateway's last word stands.
            Route::Pending(_) => {
                cx.observed.route_status.is_some()
                    || cx
                        .old_status
                        .route
                        .as_ref()
                        .is_some_and(RouteStatus::is_stuck)
            }
            Route::Unavailable(_) => true,
        };
        match self.in_effect() {
            routing if is_stuck && !routing.reaches_canary() => self.present(),
            routing => routing,
        }
    }

    /// Starts from a route that another controller wrote, perhaps a moment ago.
    pub fn inherit(&mut self, routing: Routing, cookies: Cookies) {
        (self.wanted, self.cookies) = (Some(routing), cookies);
        self.accept(routing);
    }

    fn accept(&mut self, routing: Routing) {
        let is_selective = matches!(
            routing,
            Routing::Matched { .. } | Routing::Joined { .. } | Routing::Mirrored
        );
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

    /// The weight in status. As in Flagger, an A/B test has none.
    pub fn reported_weight(&self, plan: &Plan) -> u8 {
        match self.in_effect() {
            Routing::Matched { canary: 100 } if plan.strategy.is_ab_test() => 0,
            routing => routing.weight(),
        }
    }

    pub fn observe_route(&mut self, cx: &mut Context) {
        let Route::Accepted(routing) = cx.observed.route else {
            return;
        };
        let before = self.in_effect();
        self.accept(routing);
        if self.in_effect() != before {
            let message = format!("{} now gets {routing}.", cx.plan.canary_workload());
            cx.emit(Reason::WeightChanged, message);
        }
    }

    /// Routes as `planned`, unless that would send traffic to a side that is down.
    pub fn steer(&mut self, cx: &Context, workloads: &Workloads, planned: Routing) {
        let canary = &cx.observed.target;
        let present = self.present();
        let routing = if canary.is_down() {
            Routing::PRIMARY
        } else if workloads.primary_is_out(cx) && canary.is_serving() {
            Routing::CANARY
        } else if planned.exceeds(present) && !canary.is_serving()
            || present.exceeds(planned) && !workloads.primary_serves(cx)
        {
            // The side that would gain is unreadable.
            present
        } else {
            planned
        };
        self.route(cx, routing);
        if workloads.primary_is_out(cx) {
            self.let_canary_stand_in();
        }
    }

    /// If the canary is to have all traffic, that includes the requests to the apex Service.
    pub fn let_canary_stand_in(&mut self) {
        if self.wanted == Some(Routing::CANARY) && !self.canary_stands_in {
            (self.canary_stands_in, self.is_unobserved, self.drained) = (true, true, false);
        }
    }

    pub fn canary_stands_in(&self) -> bool {
        self.canary_stands_in
    }

    /// What the canary has now, unless its pods are those of a revision that was not analysed.
    pub fn held(&self, cx: &Context, revisions: &Revisions) -> Routing {
        if revisions.target_has_changed(cx) {
            Routing::PRIMARY
        } else {
            self.present()
        }
    }

    pub fn route(&mut self, cx: &Context, routing: Routing) {
        self.drained &= self.wanted == Some(routing);
        self.canary_stands_in &= routing == Routing::CANARY;
        self.wanted = Some(routing);
        self.issue_cookies(cx, routing);
    }

    /// The canary's cookie lasts while it has a weight, so none pins a client to a later revision.
    fn issue_cookies(&mut self, cx: &Context, routing: Routing) {
        let (plan, cookies) = (cx.plan, &mut self.cookies);
        let is_divided = routing.weight() > 0 && routing != Routing::Released;
        if plan.strategy.affinity.is_none() || !is_divided {
            cookies.previous = cookies.canary.take().or(cookies.previous);
            return;
        }
        let (now, previous) = (cx.now, cookies.previous);
        let token = |side| Token::derived_from(&json!([plan.name, side, now, previous]));
        cookies.canary.get_or_insert_with(|| token("canary"));
        cookies.primary.get_or_insert_with(|| token("primary"));
    }

    pub fn route_acceptance(&self, cx: &Context) -> Result<(), String> {
        match &cx.observed.route {
            Route::Accepted(routing) if Some(*routing) == self.wanted && !self.is_unobserved => {
                Ok(())
            }
            Route::Pending(Some(why)) | Route::Unavailable(why) => Err(why.clone()),
            Route::Accepted(_) | Route::Pending(None) => Err("it is not written yet".into()),
        }
    }

    pub fn await_route(&mut self, cx: &mut Context) -> Flow {
        cx.require(Wait::Route, self.route_acceptance(cx))
    }

    /// Gateways act on a route some time after they accept it, and requests take time to finish.
    pub fn await_drain(&mut self, cx: &mut Context) -> Flow {
        self.await_route(cx)?;
        if !self.drained {
            cx.pause(Pause::Drain)?;
            cx.clocks.forget_pause(Pause::Drain);
            self.drained = true;
        }
        Ok(())
    }
}
