//! What people ask of a Canary: commands, a refresh, and `spec.suspend`.

mod requests;
mod signature;
mod verbs;

use serde::{Deserialize, Serialize};

use self::requests::Answers;
pub use self::requests::{answer, refuse};
use super::context::Context;
use crate::api::CanaryStatus;
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Commands {
    suspended_since: Option<Timestamp>,
    /// A command has paused it, whatever `spec.suspend` says.
    paused: bool,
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

    /// Gives the start of the suspension that this ends, if there was one.
    pub fn end_suspension(&mut self) -> Option<Timestamp> {
        self.suspended_since.take()
    }
}
