//! What became of one revision, read from the statuses that follow a refresh.

mod images;

use serde::Serialize;

pub use self::images::AwaitedImages;
use super::stored::StoredCanary;
use crate::api::{ConditionType, Outcome, PastRollout, Phase, Reason, ReasonKind, WatchOutcome};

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
    /// What happened in place of a rollout, if there was none to wait for.
    #[serde(skip)]
    pub instead: Option<&'static str>,
}

impl Verdict {
    /// The same, once the watch over a promoted revision has ended too.
    pub fn watched(mut self, canary: &StoredCanary) -> Option<Self> {
        let mut history = canary.status.history.iter();
        let past = history.find(|past| Some(&past.revision) == self.revision.as_ref());
        let Some(watch) = past
            .and_then(|past| past.watch)
            .filter(|_| self.outcome == Fate::Promoted)
        else {
            return Some(self);
        };
        match watch {
            WatchOutcome::Running => return None,
            WatchOutcome::Interrupted => self.outcome = Fate::Superseded,
            _ => {}
        }
        self.message
            .extend(super::history::watch_words(watch).map(|words| format!(" {words}")));
        Some(self)
    }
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
        let is_running = status
            .rollout
            .as_ref()
            .is_some_and(|r| r.revision == revision);
        Self {
            first_attempt: status.attempt.saturating_add((!is_running).into()),
            revision,
        }
    }

    fn of_attempt(revision: String, first_attempt: u32) -> Self {
        Self {
            revision,
            first_attempt,
        }
    }

    /// For a refresh that could read no revision. A release that lacks a ConfigMap or Secret is
    /// rolled out all the same, and fails.
    pub fn without_revision(canary: &StoredCanary) -> Option<Self> {
        let status = &canary.status;
        let has_release = status.rollout.is_some() || status.phase == Some(Phase::Failed);
        let revision = status.applied_revision().filter(|_| has_release)?;
        Some(Self::new(revision.into(), canary))
    }

    /// `None` while the revision has its verdict ahead.
    pub fn verdict(&self, canary: &StoredCanary) -> Option<Verdict> {
        let status = &canary.status;
        let is_awaited = |revision: Option<&str>| revision == Some(&self.revision);
        let is_ours = |past: &&PastRollout| past.revision == self.revision;
        let mut ours = status.history.iter().filter(is_ours);
        // `undo` may take the place of a held revert, and put the same revision there.
        let goes_on = |past: &PastRollout| {
            let running = status
                .rollout
                .iter()
                .map(|it| (status.attempt, &it.revision));
            let mut all = running.chain(status.history.iter().map(|it| (it.attempt, &it.revision)));
            past.outcome == Outcome::Reverted
                && all.any(|it| it == (past.attempt.wrapping_add(1), &past.revision))
        };
        if let Some(past) = ours.rfind(|past| past.attempt >= self.first_attempt && !goes_on(past))
        {
            return self.unless_down(self.ended(past), canary);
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
            reason => reason.is_some_and(|it| it.is(ReasonKind::Blocked)),
        };
        if is_blocked || never_started && !canary.is_held() {
            Some(as_it_stands(Fate::Failed))
        } else if status.phase == Some(Phase::Initializing) {
            None
        } else if !is_taken_up {
            let has_turn_ahead = canary.is_held() || canary.is(ConditionType::Reconciling);
            let held = status.canary.as_ref().and_then(|it| it.revision.as_deref());
            let is_rejected =
                status.phase == Some(Phase::Failed) || status.reason == Some(Reason::Undone);
            match is_awaited(held) && is_rejected {
                _ if has_turn_ahead => None,
                true => Some(as_it_stands(Fate::Failed)),
                false => Some(self.replaced()),
            }
        } else if is_awaited(status.promoted_revision()) {
            // A StatefulSet may be left on a revision whose promotion has failed.
            let last = status.history.first().filter(is_ours);
            match last.filter(|past| {
                matches!(
                    past.reason,
                    Reason::PromotionFailed | Reason::FailedAfterPromotion
                )
            }) {
                Some(past) => Some(self.ended(past)),
                None => self.promoted(canary),
            }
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

    fn promoted(&self, canary: &StoredCanary) -> Option<Verdict> {
        let (status, revision) = (&canary.status, &self.revision);
        let put_there =
            |past: &&PastRollout| past.revision == *revision && past.outcome == Outcome::Succeeded;
        let message = match status.history.iter().find(put_there) {
            Some(past) => format!(
                "The primary runs revision {revision}, since rollout #{} ended at {}.",
                past.attempt, past.end
            ),
            None => format!("The primary runs revision {revision}."),
        };
        let verdict = Verdict {
            instead: Some(if status.attempt == 0 {
                "is adopted, with no rollout"
            } else {
                "has no new release"
            }),
            ..self.fate(Fate::Promoted, Some(Reason::Promoted), &message)
        };
        self.unless_down(verdict, canary)
    }

    /// A release that does not serve is no success. A primary that is scaled to zero is not down.
    fn unless_down(&self, verdict: Verdict, canary: &StoredCanary) -> Option<Verdict> {
        let (status, primary) = (&canary.status, canary.status.primary.as_ref());
        let is_down = primary.is_none_or(|side| side.ready == 0 && side.desired > 0);
        if verdict.outcome != Fate::Promoted || !is_down {
            return Some(verdict);
        }
        let mut message = format!(
            "Revision {} was promoted, but the primary has no ready pod.",
            self.revision
        );
        let problems = primary.iter().flat_map(|side| &side.problems);
        message.extend(problems.map(|it| format!(" {}: {}", it.reason, it.message)));
        // The next rollout may be replacing the primary's pods.
        let is_passing = matches!(status.phase, Some(Phase::Promoting | Phase::Finalising));
        (!is_passing).then(|| self.fate(Fate::Failed, Some(Reason::WaitingForPods), &message))
    }

    fn ended(&self, past: &PastRollout) -> Verdict {
        let outcome = match past.outcome {
            Outcome::Succeeded => Fate::Promoted,
            // A pipeline must not go on after an end that is not known to be good.
            Outcome::Failed | Outcome::Other(_) => Fate::Failed,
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
            instead: None,
        }
    }
}
