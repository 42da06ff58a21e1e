//! Judges one side's errors by the rate that the primary had at another time. Load changes over
//! time, so these limits are wider than the tolerance between two sides.

use std::f64::consts::LN_2;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Guard;
use super::scores::{HOLD, ROLL_BACK, Score};
use crate::messages::Counts;

/// The least that a watch adds to the earlier rate.
const WATCH_MARGIN: f64 = 0.01;
/// A rate that is this far beyond the limit takes `patience` to add up. Others take from a quarter
/// to twice that.
const USUAL_EXCESS: f64 = 0.2;
/// Fewer say nothing of a rate.
const LEAST_ERRORS: u64 = 3;

/// The highest share of requests that may fail.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ErrorLimit(Score);

impl ErrorLimit {
    /// Beyond this a side is far worse than `before`, or fails most of its requests.
    pub fn of_outage(before: Option<f64>) -> Self {
        Self(Score::new(
            before.map_or(0.5, |rate| (3.0 * rate + 0.02).min(0.5)),
        ))
    }

    pub fn of_watch(before: f64, guard: &Guard) -> Self {
        Self(Score::new(
            guard.errors.ratio * before + guard.errors.margin.max(WATCH_MARGIN),
        ))
    }

    pub fn share(self) -> f64 {
        self.0.get()
    }

    pub fn is_passed_by(self, counts: &Counts) -> bool {
        counts.error_rate() > self.share()
    }

    /// The same on enough errors to act on.
    pub fn is_clearly_passed_by(self, counts: &Counts) -> bool {
        self.is_passed_by(counts) && counts.errors >= LEAST_ERRORS
    }
}

/// The evidence that a promoted revision fails more than its limit allows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Drift {
    harm: Score,
    /// These two count from when `harm` was last zero.
    requests: u64,
    errors: u64,
}

impl Drift {
    pub fn add(&mut self, guard: &Guard, limit: ErrorLimit, counts: &Counts, period: Duration) {
        // The gain of a bet that the rate is twice the limit.
        let evidence = counts.errors as f64 * LN_2 - limit.share() * counts.requests as f64;
        let pace = ((counts.error_rate() - limit.share()) / USUAL_EXCESS).clamp(0.5, 4.0);
        let share = (pace * period.div_duration_f64(guard.patience)).min(0.5);
        let evidence = if limit.is_passed_by(counts) {
            evidence.max(0.0)
        } else {
            evidence
        };
        self.harm = Score::new((self.harm.get() + evidence.min(ROLL_BACK * share)).max(0.0));
        let total = |sum: u64, more| sum.saturating_add(more) * u64::from(self.harm.get() > 0.0);
        (self.requests, self.errors) = (
            total(self.requests, counts.requests),
            total(self.errors, counts.errors),
        );
    }

    pub fn looks_worse(&self) -> bool {
        self.harm.get() >= HOLD
    }

    pub fn is_worse(&self) -> bool {
        self.harm.get() >= ROLL_BACK
    }

    pub fn counts(&self) -> Counts {
        Counts {
            requests: self.requests,
            errors: self.errors,
            durations: None,
        }
    }
}
