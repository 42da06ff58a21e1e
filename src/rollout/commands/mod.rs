//! What people ask of a Canary: commands, a refresh, and `spec.suspend`.

mod requests;
mod signature;
mod verbs;

use serde::{Deserialize, Serialize};

use self::requests::Answers;
pub use self::requests::{answer, refuse};
use super::context::Context;
use crate::api::CanaryStatus;
use crate::plan::Routing;
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Commands {
    suspended_since: Option<Timestamp>,
    /// A command has paused it, whatever `spec.suspend` says.
    paused: bool,
    /// Set once Serin has had to act in this pause: the routing to keep while both sides can serve it.
    held_routing: Option<Routing>,
    #[serde(skip)]
    answers: Answers,
}

impl Commands {
    pub fn read_from(&mut self, status: &CanaryStatus) {
        self.answers = Answers::of(status);
    }

    pub fn write_to(&self, status: &mut CanaryStatus) {
        self.answers.write_to(status);
    }

    pub fn has_new_refresh(&self, cx: &Context) -> bool {
        self.answers.refresh != cx.old_status.refresh
    }

    pub fn suspended_since(&self) -> Option<Timestamp> {
        self.suspended_since
    }

    /// Whether a pause or `spec.suspend` holds the Canary. Neither can hold up its deletion.
    pub fn hold(&mut self, cx: &Context) -> bool {
        let is_held = (cx.plan.suspend || self.paused) && !cx.observed.deleting;
        if is_held {
            self.suspended_since.get_or_insert(cx.now);
        }
        is_held
    }

    pub fn held_routing(&self) -> Option<Routing> {
        self.held_routing
    }

    /// From now on the pause no longer stops Serin's writes.
    pub fn intervene(&mut self, held: Routing) {
        self.held_routing = Some(held);
    }

    /// Gives the start of the suspension that this ends, if there was one.
    pub fn end_suspension(&mut self) -> Option<Timestamp> {
        self.held_routing = None;
        self.suspended_since.take()
    }
}
