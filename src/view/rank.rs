//! The order of a list: by the harm to users now, and then by how much a person is needed.

use std::cmp::Reverse;

use super::stored::StoredCanary;
use super::urgency::is_down;
use super::{Category, Urgency, silence};
use crate::api::{CheckOutcome, Phase, Reason, SideStatus};
use crate::time::Timestamp;

/// What users suffer, or may be suffering unseen. The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// No pod is ready, or the route does not work.
    Outage,
    /// The primary fails its checks: beside the canary, or after a promotion that still stands.
    BadPrimary,
    /// They reach a canary that looks bad, or that has failed.
    BadCanary,
    /// They reach a canary, and no controller would roll it back.
    NoController,
    /// Some of the primary's pods cannot serve.
    WeakPrimary,
}

impl Risk {
    pub fn of(canary: &StoredCanary, now: Timestamp) -> Option<Self> {
        let status = &canary.status;
        let is_troubled = |side: &Option<SideStatus>| side.iter().any(|it| !it.problems.is_empty());
        let is_wanted = status.primary.as_ref().is_none_or(|side| side.desired > 0);
        let is_unrouted = status.route.iter().any(|route| route.fault().is_some());
        let looks_bad = status.looks_worse()
            || status.phase == Some(Phase::Failed)
            || status
                .checks
                .iter()
                .any(|it| matches!(it.outcome, CheckOutcome::Failed | CheckOutcome::Held))
            || is_troubled(&status.canary);
        if is_down(canary) && is_wanted || is_unrouted && status.last_promoted_spec.is_some() {
            Some(Self::Outage)
        } else if status.reason == Some(Reason::BothSidesFail)
            || status.reason == Some(Reason::FailedAfterPromotion)
                && status.applied_revision() == status.promoted_revision()
            || status.watch.iter().any(|watch| watch.suspicion.is_some())
        {
            Some(Self::BadPrimary)
        } else if status.is_split() && looks_bad {
            Some(Self::BadCanary)
        } else if status.is_split() && silence(canary, now).is_some() {
            Some(Self::NoController)
        } else {
            is_troubled(&status.primary).then_some(Self::WeakPrimary)
        }
    }
}

/// What a list sorts by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub category: Category,
    risk: Option<Risk>,
    /// Its rollout has failed, and the primary has all traffic again.
    is_rolled_back: bool,
    pub urgency: Urgency,
    /// The canary's weight, where it is in trouble. Other rows keep their place as they step.
    exposure: Reverse<i64>,
}

impl Rank {
    pub fn of(canary: &StoredCanary, now: Timestamp) -> Self {
        let status = &canary.status;
        let (risk, urgency) = (Risk::of(canary, now), Urgency::of(canary, now));
        let last = status.history.first().filter(|_| status.rollout.is_none());
        Self {
            category: Category::of(canary, risk, urgency),
            is_rolled_back: status.phase == Some(Phase::Failed)
                && last.is_some_and(|past| Some(past.reason) == status.reason),
            exposure: Reverse(if urgency <= Urgency::Watch {
                status.canary_weight
            } else {
                0
            }),
            risk,
            urgency,
        }
    }
}
