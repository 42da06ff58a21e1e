//! Where a rollout's time has gone, and how much of its `rolloutDeadline` is left.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Clocks, Wait};
use crate::api::{Reason, TimeSpent};
use crate::plan::Plan;
use crate::rollout::flow::Cause;
use crate::time::{Timestamp, human};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Activity {
    /// The phase `Waiting`.
    Waiting,
    Paused,
    OldPods,
    FirstPods,
    PreRollout,
    Checks,
    /// The metrics' window still holds an earlier rollout's requests.
    Window,
    Gates,
    Group,
    Pods,
    Route,
    Evidence,
    Handover,
    /// From when the primary is written until it has the traffic.
    Promotion,
    Finish,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timesheet {
    activity: Activity,
    since: Timestamp,
    /// The microseconds of each activity, without the present stretch.
    #[serde(default)]
    spent: BTreeMap<Activity, u64>,
    /// The `rolloutDeadline` at the start or at the last edit, so that a changed flag moves nothing.
    limit: Option<Duration>,
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    extension: Duration,
}

impl Activity {
    /// What a step of the analysis is doing while it has this wait.
    pub fn of(wait: &Wait) -> Self {
        match wait {
            Wait::Gate(..) => Self::Gates,
            Wait::Route => Self::Route,
            Wait::Policy => Self::Waiting,
            Wait::Group | Wait::GroupFinish => Self::Group,
            Wait::Data(_)
            | Wait::MetricsBackend
            | Wait::HookCall
            | Wait::Traffic
            | Wait::Comparison
            | Wait::Evidence
            | Wait::Difference(_)
            | Wait::Signal
            | Wait::SignalData
            | Wait::Outage
            | Wait::Brake => Self::Evidence,
            Wait::Initialization
            | Wait::CanaryPods
            | Wait::CanaryStop
            | Wait::PrimaryPods
            | Wait::Restore
            | Wait::Capacity
            | Wait::Finalizer => Self::Pods,
        }
    }

    /// Completes "It spent 5m". `None` for time that the deadline does not count.
    fn counted_as(self) -> Option<&'static str> {
        match self {
            Self::Waiting | Self::Paused => None,
            Self::OldPods | Self::FirstPods | Self::Pods => Some("waiting for pods"),
            Self::PreRollout => Some("in pre-rollout hooks"),
            Self::Checks => Some("in intervals and checks"),
            Self::Window => Some("waiting for an earlier rollout to leave the metrics' window"),
            Self::Gates => Some("at gates"),
            Self::Group => Some("waiting for its group"),
            Self::Route => Some("waiting for the route"),
            Self::Evidence => Some("waiting for data"),
            Self::Handover | Self::Promotion | Self::Finish => Some("handing over the traffic"),
        }
    }
}

impl Timesheet {
    pub fn new(plan: &Plan, now: Timestamp) -> Self {
        Self {
            activity: Activity::Waiting,
            since: now,
            spent: BTreeMap::new(),
            limit: plan.rollout_deadline,
            extension: Duration::ZERO,
        }
    }

    pub fn turn_to(&mut self, activity: Activity, now: Timestamp) {
        if activity != self.activity {
            let micros =
                u64::try_from(self.total(self.activity, now).as_micros()).unwrap_or(u64::MAX);
            self.spent
                .extend((micros > 0).then_some((self.activity, micros)));
            (self.activity, self.since) = (activity, now);
        }
    }

    /// The present activity, and when it began.
    pub fn present(&self) -> (Activity, Timestamp) {
        (self.activity, self.since)
    }

    pub fn total(&self, activity: Activity, now: Timestamp) -> Duration {
        let earlier = Duration::from_micros(self.spent.get(&activity).copied().unwrap_or_default());
        earlier
            + if activity == self.activity {
                now.since(self.since)
            } else {
                Duration::ZERO
            }
    }

    pub fn summary(&self, now: Timestamp) -> TimeSpent {
        use Activity::*;
        let seconds = |activities: &[Activity]| {
            let totals = activities.iter().map(|it| self.total(*it, now));
            totals
                .fold(Duration::from_millis(500), Duration::saturating_add)
                .as_secs()
        };
        TimeSpent {
            held: seconds(&[Waiting, Group]),
            paused: seconds(&[Paused]),
            pods: seconds(&[OldPods, FirstPods, Pods, Route]),
            checks: seconds(&[PreRollout, Checks]),
            data: seconds(&[Window, Evidence]),
            gates: seconds(&[Gates]),
            promotion: seconds(&[Handover, Promotion, Finish]),
        }
    }

    pub fn adopt(&mut self, plan: &Plan) {
        self.limit = plan.rollout_deadline;
    }

    pub fn extend(&mut self, by: Duration) {
        self.extension = self.extension.saturating_add(by);
    }

    /// When the `rolloutDeadline` runs out, if it has one and its clock runs.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.activity.counted_as()?;
        Some(self.since + self.limit?.saturating_add(self.extension) - self.counted(self.since))
    }

    pub fn left(&self, now: Timestamp) -> Option<Duration> {
        match self.deadline() {
            Some(deadline) => Some(deadline.since(now)),
            None => Some(
                self.limit?
                    .saturating_add(self.extension)
                    .saturating_sub(self.counted(now)),
            ),
        }
    }

    fn counted(&self, now: Timestamp) -> Duration {
        self.shares(now)
            .into_values()
            .fold(Duration::ZERO, Duration::saturating_add)
    }

    fn shares(&self, now: Timestamp) -> BTreeMap<&'static str, Duration> {
        let earlier = self
            .spent
            .keys()
            .filter(|activity| **activity != self.activity);
        let mut shares = BTreeMap::<_, Duration>::new();
        for activity in earlier.chain([&self.activity]) {
            if let Some(words) = activity.counted_as() {
                *shares.entry(words).or_default() += self.total(*activity, now);
            }
        }
        shares
    }

    /// The cause of the failure, once no time is left.
    pub fn expiry(&self, clocks: &Clocks, plan: &Plan, now: Timestamp) -> Option<Cause> {
        self.left(now).filter(Duration::is_zero)?;
        let mut shares = Vec::from_iter(self.shares(now.min(self.deadline().unwrap_or(now))));
        shares.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        let seconds =
            |time: Duration| Duration::from_secs((time + Duration::from_millis(500)).as_secs());
        let shares = shares
            .into_iter()
            .filter(|(_, time)| !seconds(*time).is_zero());
        let shares =
            Vec::from_iter(shares.map(|(words, time)| format!("{} {words}", human(seconds(time)))));
        let limit = human(self.limit?.saturating_add(self.extension));
        let awaited = clocks
            .nearest()
            .map(|(clock, _)| format!(" It was waiting for {}.", clock.awaited(plan)));
        let message = format!(
            "The rollout had no verdict within its rolloutDeadline of {limit}. It spent {}.{} Remove the cause or raise the deadline, and run `serin retry`.",
            if shares.is_empty() {
                "all of it".into()
            } else {
                shares.join(", ")
            },
            awaited.unwrap_or_default()
        );
        Some(Cause::new(Reason::DeadlineExceeded, message))
    }
}
