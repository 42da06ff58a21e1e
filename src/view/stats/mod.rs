//! Many Canaries over time, from the rollouts that their statuses keep.

mod words;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

pub use self::words::{Figure, Share, text};
use super::stored::StoredCanary;
use crate::api::{Outcome, PastRollout, Reason, TimeSpent};
use crate::time::Timestamp;

pub const DEFAULT_DAYS: u16 = 30;
pub const MAX_DAYS: u16 = 366;
const DAY: Duration = Duration::from_hours(24);
/// A longer time is shown in weeks.
const MOST_PERIODS: u16 = 31;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub since: Timestamp,
    pub days: u16,
    pub canaries: usize,
    /// Those with more rollouts in this time than status may have kept.
    pub incomplete: usize,
    pub releases: Counts,
    /// These are no releases.
    pub undos: usize,
    /// The commonest first.
    pub failures: Vec<Failures>,
    /// Of the releases that were promoted or failed.
    pub push_to_verdict: Option<Spread>,
    /// Of the failed releases that had looked bad while they had traffic.
    pub harm_to_withdrawal: Option<Spread>,
    /// The sum over the releases that have it.
    pub seconds: TimeSpent,
    pub days_per_period: u16,
    /// The oldest first. Days are UTC's.
    pub periods: Vec<Period>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub promoted: usize,
    pub failed: usize,
    /// Superseded or reverted before their verdict.
    pub replaced: usize,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Failures {
    pub reason: Reason,
    pub count: usize,
}

#[derive(Debug, Serialize)]
pub struct Period {
    pub start: Timestamp,
    #[serde(flatten)]
    pub releases: Counts,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    pub count: usize,
    pub median_seconds: u64,
    pub p90_seconds: u64,
    pub longest_seconds: u64,
}

impl Stats {
    /// Of the rollouts that ended today, or in the days before that make up `days`.
    pub fn of<'a>(
        canaries: impl IntoIterator<Item = &'a StoredCanary>,
        days: u16,
        now: Timestamp,
    ) -> Self {
        let days = days.clamp(1, MAX_DAYS);
        let midnight = now
            - Duration::from_micros(now.as_micros().unsigned_abs() % (DAY.as_secs() * 1_000_000));
        let since = midnight - DAY * u32::from(days - 1);
        let days_per_period = if days > MOST_PERIODS { 7 } else { 1 };
        let length = DAY * days_per_period.into();
        let period = |index: u16| Period {
            start: since + length * index.into(),
            releases: Counts::default(),
        };
        let mut stats = Self {
            since,
            days,
            days_per_period,
            periods: (0..days.div_ceil(days_per_period)).map(period).collect(),
            ..Self::default()
        };
        let (mut verdicts, mut withdrawals, mut reasons) =
            (Vec::new(), Vec::new(), BTreeMap::new());
        for canary in canaries {
            let history = &canary.status.history;
            stats.canaries += 1;
            let is_cut = history.len() >= PastRollout::KEPT
                && history
                    .last()
                    .is_some_and(|it| it.end >= since && it.attempt > 1);
            stats.incomplete += usize::from(is_cut);
            for past in history.iter().filter(|past| past.end >= since) {
                if matches!(past.reason, Reason::Undone | Reason::Reconfigured) {
                    stats.undos += usize::from(past.reason == Reason::Undone);
                    continue;
                }
                stats.releases.add(past.outcome);
                let index = past.end.since(since).as_secs() / length.as_secs();
                // Another machine's clock may be in tomorrow already.
                if let Some(period) = stats
                    .periods
                    .iter_mut()
                    .take(index as usize + 1)
                    .next_back()
                {
                    period.releases.add(past.outcome);
                }
                if matches!(past.outcome, Outcome::Succeeded | Outcome::Failed) {
                    verdicts.push(past.end.since(past.start));
                }
                if past.outcome == Outcome::Failed {
                    *reasons.entry(past.reason).or_default() += 1;
                }
                withdrawals.extend(
                    past.harm
                        .map(|it| it.withdrawn.unwrap_or(now).since(it.since)),
                );
                stats.seconds = past
                    .seconds
                    .map_or(stats.seconds, |more| sum(stats.seconds, more));
            }
        }
        stats.failures = reasons
            .into_iter()
            .map(|(reason, count)| Failures { reason, count })
            .collect();
        stats.failures.sort_by_key(|it| Reverse(it.count));
        (stats.push_to_verdict, stats.harm_to_withdrawal) =
            (Spread::of(verdicts), Spread::of(withdrawals));
        stats
    }
}

impl Counts {
    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Succeeded => self.promoted += 1,
            Outcome::Failed => self.failed += 1,
            Outcome::Superseded | Outcome::Reverted | Outcome::Other(_) => self.replaced += 1,
        }
    }

    pub fn total(self) -> usize {
        self.promoted + self.failed + self.replaced
    }
}

impl Spread {
    fn of(mut times: Vec<Duration>) -> Option<Self> {
        times.sort_unstable();
        let at = |percent: usize| {
            Some(
                times
                    .get((times.len() * percent).div_ceil(100).checked_sub(1)?)?
                    .as_secs(),
            )
        };
        Some(Self {
            count: times.len(),
            median_seconds: at(50)?,
            p90_seconds: at(90)?,
            longest_seconds: at(100)?,
        })
    }
}

fn sum(one: TimeSpent, other: TimeSpent) -> TimeSpent {
    TimeSpent {
        held: one.held.saturating_add(other.held),
        paused: one.paused.saturating_add(other.paused),
        pods: one.pods.saturating_add(other.pods),
        checks: one.checks.saturating_add(other.checks),
        data: one.data.saturating_add(other.data),
        gates: one.gates.saturating_add(other.gates),
        promotion: one.promotion.saturating_add(other.promotion),
    }
}
