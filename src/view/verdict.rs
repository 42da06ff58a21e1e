//! What became of one revision, read from the statuses that follow a refresh.

use serde::Serialize;

use super::stored::StoredCanary;
use crate::api::{ConditionType, Outcome, PastRollout, Phase, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Fate {
    Promoted,
    Failed,
    Superseded,
    TimedOut,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub outcome: Fate,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub message: String,
}

/// The revision that the target held at a refresh.
#[derive(Clone, Debug)]
pub struct Awaited {
    pub revision: String,
    /// Earlier attempts of the same revision are earlier releases.
    first_attempt: u32,
}

impl Awaited {
    /// `canary` must have the status that answered the refresh, or a later one.
    pub fn new(revision: String, canary: &StoredCanary) -> Self {
        let status = &canary.status;
        let is_running = (status.rollout.as_ref()).is_some_and(|r| r.revision == revision);
        Self {
            first_attempt: status.attempt.saturating_add((!is_running).into()),
            revision,
        }
    }

    /// `None` while the revision has its verdict ahead.
    pub fn verdict(&self, canary: &StoredCanary) -> Option<Verdict> {
        let status = &canary.status;
        let is_awaited = |revision: Option<&str>| revision == Some(&self.revision);
        let is_ours = |past: &&PastRollout| past.revision == self.revision;
        let mut ours = status.history.iter().filter(is_ours);
        if let Some(past) = ours.rfind(|past| past.attempt >= self.first_attempt) {
            return Some(self.ended(past));
        }
        let is_taken_up = is_awaited(status.applied_revision());
        if let Some(rollout) = &status.rollout {
            // A promotion that began before the refresh finishes first, and is no rival.
            let is_rival = status.attempt >= self.first_attempt
                && rollout.revision != self.revision
                && !is_taken_up;
            return is_rival.then(|| self.replaced());
        }
        let never_started = status.phase == Some(Phase::Failed) && status.attempt == 0;
        let as_it_stands = |outcome| self.fate(outcome, status.reason, canary.message());
        let is_blocked = match status.reason {
            Some(Reason::RouteNotWorking) => is_taken_up,
            reason => matches!(reason, Some(Reason::InvalidSpec | Reason::AdoptionBlocked)),
        };
        if is_blocked || never_started && !canary.is_held() {
            Some(as_it_stands(Fate::Failed))
        } else if status.phase == Some(Phase::Initializing) {
            None
        } else if !is_taken_up {
            let has_turn_ahead = canary.is_held() || canary.is(ConditionType::Reconciling);
            (!has_turn_ahead).then(|| self.replaced())
        } else if is_awaited(status.promoted_revision()) {
            let message = format!("The primary runs revision {}.", self.revision);
            Some(self.fate(Fate::Promoted, Some(Reason::Promoted), &message))
        } else {
            let latest = status.history.iter().find(is_ours);
            Some(
                match latest.filter(|past| past.outcome == Outcome::Failed) {
                    Some(past) => self.ended(past),
                    // It was undone.
                    None => as_it_stands(Fate::Failed),
                },
            )
        }
    }

    fn ended(&self, past: &PastRollout) -> Verdict {
        let outcome = match past.outcome {
            Outcome::Succeeded => Fate::Promoted,
            Outcome::Failed => Fate::Failed,
            Outcome::Superseded | Outcome::Reverted => Fate::Superseded,
        };
        self.fate(outcome, Some(past.reason), &past.message)
    }

    fn replaced(&self) -> Verdict {
        let message = format!("The target no longer holds revision {}.", self.revision);
        self.fate(Fate::Superseded, Some(Reason::Superseded), &message)
    }

    fn fate(&self, outcome: Fate, reason: Option<Reason>, message: &str) -> Verdict {
        Verdict {
            outcome,
            revision: Some(self.revision.clone()),
            reason,
            message: message.into(),
        }
    }
}
