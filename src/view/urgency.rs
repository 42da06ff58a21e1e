//! How much a Canary needs a person.

use std::time::Duration;

use super::stored::StoredCanary;
use super::{Tone, silence};
use crate::api::{CheckOutcome, ConditionType, HoldCause, Problem, Reason};
use crate::time::Timestamp;

/// For the controller's writes, and for this machine's clock.
const GRACE: Duration = Duration::from_secs(10);

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Failed, down, invalid, or without a controller.
    Broken,
    /// At a gate, paused, undone, or with pods or metrics in trouble.
    Watch,
    Working,
    Resting,
}

impl Urgency {
    pub fn of(canary: &StoredCanary, now: Timestamp) -> Self {
        let status = &canary.status;
        let is_unmanaged = matches!(status.reason, None | Some(Reason::NotManaged));
        let is_fine = |outcome| {
            matches!(
                outcome,
                CheckOutcome::Passed | CheckOutcome::Settling | CheckOutcome::Reported
            )
        };
        let is_troubled = status.rollout.as_ref().is_some_and(|rollout| {
            rollout.gate.is_some()
                || status.looks_worse()
                || rollout
                    .hold
                    .as_ref()
                    .is_some_and(|hold| hold.cause == HoldCause::Unusable)
                || status.checks.iter().any(|check| !is_fine(check.outcome))
        });
        if is_unmanaged
            || is_down(canary)
            || status.route.iter().any(|route| route.fault().is_some())
            || canary.is(ConditionType::Stalled)
            || silence(canary, now).is_some()
        {
            Self::Broken
        } else if is_troubled
            || canary.is_held()
            || status.route.iter().any(|route| route.warning().is_some())
            || !status.losses.is_empty()
            || !status.stale_configs.is_empty()
            || matches!(status.reason, Some(Reason::Undone | Reason::BothSidesFail))
            || status.watch.iter().any(|watch| watch.suspicion.is_some())
            || problems(canary).next().is_some()
        {
            Self::Watch
        } else if canary.is(ConditionType::Reconciling) || status.watch.is_some() {
            Self::Working
        } else {
            Self::Resting
        }
    }

    pub(super) fn tone(self) -> Tone {
        match self {
            Self::Broken => Tone::Bad,
            Self::Watch => Tone::Warning,
            Self::Working => Tone::Active,
            Self::Resting => Tone::Good,
        }
    }
}

/// Zero, unless a deadline has passed that a running controller would have acted on.
pub fn overdue(canary: &StoredCanary, now: Timestamp) -> Duration {
    let status = &canary.status;
    let deadline = status.next_deadline();
    let late = deadline
        .into_iter()
        .chain(status.ends_by)
        .chain(status.watch.as_ref().and_then(|watch| watch.until))
        .map(|due| now.since(due));
    late.filter(|late| *late > GRACE).max().unwrap_or_default()
}

/// Each with the name of its side.
pub fn problems(canary: &StoredCanary) -> impl Iterator<Item = (&str, &Problem)> {
    let status = &canary.status;
    let sides = [("primary", &status.primary), ("canary", &status.canary)];
    sides.into_iter().flat_map(|(name, side)| {
        let problems = side.iter().flat_map(|side| &side.problems);
        problems.map(move |problem| (name, problem))
    })
}

/// Before initialization is over, the user's own pods may serve, or none are expected to.
pub fn is_down(canary: &StoredCanary) -> bool {
    let status = &canary.status;
    let mut sides = status.primary.iter().chain(&status.canary);
    let is_adopted = status.observed_generation.is_some() && status.last_promoted_spec.is_some();
    is_adopted && sides.all(|side| side.ready == 0)
}
