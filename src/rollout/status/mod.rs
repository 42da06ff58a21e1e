//! The public status. Most of it is derived anew by each reconcile; [`History`] is the rest.

mod cause;
mod conditions;
mod harm;
mod outline;
mod problems;
pub mod progress;
mod report;
mod route;

use serde::{Deserialize, Serialize};

pub use self::cause::invalid_spec;
pub use self::outline::outline;
use self::problems::Emitted;
pub use self::report::{announce_invalid_spec, refuse, report};
pub use self::route::ready_message;
use super::flow::Cause;
use super::stage::Rollout;
use crate::api::{CanaryStatus, EvidenceStatus, Outcome, PastRollout};
use crate::text::excerpt;
use crate::time::Timestamp;

const MAX_HISTORY_MESSAGE_BYTES: usize = 500;

/// What has been reported so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    #[serde(rename = "told")]
    emitted: Vec<Emitted>,
    /// Stored as `status.attempt`.
    #[serde(skip)]
    attempt: u32,
    /// Stored as `status.history`.
    #[serde(skip)]
    history: Vec<PastRollout>,
}

impl History {
    pub fn read_from(&mut self, status: &CanaryStatus) {
        (self.attempt, self.history) = (status.attempt, status.history.clone());
    }

    pub fn write_to(&self, status: &mut CanaryStatus) {
        (status.attempt, status.history) = (self.attempt, self.history.clone());
    }

    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    pub fn begin_attempt(&mut self) {
        self.attempt = self.attempt.wrapping_add(1);
        self.emitted.clear();
    }

    /// For what becomes known of the last rollout after its end.
    pub fn amend_last(&mut self, amend: impl FnOnce(&mut PastRollout)) {
        if let Some(past) = self.history.first_mut() {
            amend(past);
            past.message = excerpt(&past.message, MAX_HISTORY_MESSAGE_BYTES);
        }
    }

    pub fn end_attempt(
        &mut self,
        now: Timestamp,
        rollout: &Rollout,
        outcome: Outcome,
        cause: &Cause,
        evidence: Option<EvidenceStatus>,
    ) {
        let past = PastRollout {
            revision: rollout.revision.to_string(),
            images: rollout.images.clone(),
            changes: rollout.changes.clone(),
            attempt: self.attempt,
            start: rollout.started,
            end: now,
            outcome,
            reason: cause.reason,
            message: excerpt(&cause.message, MAX_HISTORY_MESSAGE_BYTES),
            requests: evidence.as_ref().map(|it| it.canary.requests),
            guard: evidence.and_then(|it| it.guard?.would_have),
            harm: None,
            watch: None,
            seconds: rollout.timesheet.as_ref().map(|it| it.summary(now)),
        };
        self.history.insert(0, past);
        self.history.truncate(PastRollout::KEPT);
    }
}
