//! Deleting a Canary that Serin does not manage, or cannot work on. The state machine hands nothing
//! back for it, and its finalizer must go all the same.

use std::time::Duration;

use crate::api::Reason;
use crate::plan::{DEFAULT_PROGRESS_DEADLINE, LONGEST_DURATION};
use crate::rollout::Event;
use crate::time::Timestamp;

#[derive(Clone, Copy)]
pub struct Abandonment {
    /// Until then, Flagger or a corrected spec can still hand the traffic back.
    pub due: Timestamp,
}

impl Abandonment {
    /// `progress_deadline` is in seconds, as the spec has it, whatever else is wrong with that.
    pub fn of(deleted: Timestamp, progress_deadline: Option<u64>) -> Self {
        let limit = progress_deadline.map_or(DEFAULT_PROGRESS_DEADLINE, Duration::from_secs);
        Self {
            due: deleted + limit.min(LONGEST_DURATION),
        }
    }

    pub fn deadline_note(&self) -> String {
        format!(
            "It is being deleted, and is released at {} with whatever serves left running.",
            self.due
        )
    }

    pub fn event(&self) -> Event {
        let message = "Serin could not hand the traffic back by the deadline. Releasing the Canary, and \
            leaving the primary, its Services and the route in place.";
        Event::warning(Reason::CleanupIncomplete, message)
    }
}
