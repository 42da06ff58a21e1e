//! The evidence so far. It is stored, and does not grow with the number of looks.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::evidence::{HARM, Look, SAFETY};
use super::{Guard, Tolerance};
use crate::messages::{Durations, Sample};

/// Evidence of harm that rolls back, and that holds a step.
pub(super) const ROLL_BACK: f64 = 6.0;
pub(super) const HOLD: f64 = 1.0;
/// Evidence of harm in a single look that lowers the weight.
const BRAKE: f64 = 5.0;
/// The same for a second try that mostly fails, which takes three errors at a low weight.
const CONFIRM: f64 = 2.5;
/// Evidence of safety that gives 95% confidence.
const CLEAR: f64 = 3.0;
/// A braked canary gets the weight at which it gives about this many errors in a look.
const BRAKED_ERRORS: f64 = 4.0;
/// Strong evidence is overwhelming if the canary's error rate is this far beyond the tolerance.
const OVERWHELMING_EXCESS: f64 = 0.05;
/// Up to this ratio of mean latencies, the canary may lie one bucket above the primary. Otherwise a
/// tiny shift across an edge would look huge.
const SIMILAR_MEANS: f64 = 1.25;
const MAX_EDGES: usize = 24;
/// JSON holds every whole number up to this exactly.
const LARGEST_STORED: f64 = 9e15;

/// Stored in millionths, because an API server need not give a fraction back as it was written.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Score(i64);

impl Score {
    pub fn new(value: f64) -> Self {
        Self((value * 1e6).round().clamp(-LARGEST_STORED, LARGEST_STORED) as i64)
    }

    pub fn get(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl Add<f64> for Score {
    type Output = Self;

    fn add(self, more: f64) -> Self {
        Self::new(self.get() + more)
    }
}

/// One kind of bad response: an error, or one that is slower than an edge.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Signal {
    /// The evidence of the whole rollout that the canary is worse. It never falls below zero.
    pub harm: Score,
    /// Of this step, with all that was staked for it.
    pub safety: Score,
    pub stake: Score,
    /// The canary's and the primary's requests and bad responses, since `harm` was last zero.
    pub counts: [[u64; 2]; 2],
}

impl Signal {
    /// `share` is the part of `patience` that the look covers. It caps what the look can add, so
    /// that no burst decides. Gives the look's evidence of harm without that cap.
    fn add_sample(
        &mut self,
        counts: [[u64; 2]; 2],
        excusing: u64,
        tolerance: Tolerance,
        share: f64,
    ) -> f64 {
        let [[canary, canary_bad], [primary, _]] =
            counts.map(|side| side.map(|count| count as f64));
        let look = Look {
            canary,
            canary_bad,
            primary,
            primary_bad: excusing as f64,
        };
        let harm = look.evidence(HARM, tolerance);
        self.harm = Score::new((self.harm.get() + harm.min(ROLL_BACK * share)).max(0.0));
        self.safety = self.safety + look.evidence(SAFETY, tolerance).min(4.0 * CLEAR * share);
        self.stake = self.stake + look.bet(SAFETY, tolerance).abs() * canary;
        let is_suspect = self.harm.get() > 0.0;
        for (sum, count) in self.counts.iter_mut().flatten().zip(counts.as_flattened()) {
            *sum = if is_suspect {
                sum.saturating_add(*count).min(LARGEST_STORED as u64)
            } else {
                0
            };
        }
        harm
    }

    pub fn is_cleared(&self) -> bool {
        self.safety.get() >= CLEAR
    }

    /// With 95% confidence, the canary's rate in this step is at most the tolerated ratio of the
    /// primary's, plus this. `None` before a look.
    pub fn bound(&self, tolerance: Tolerance) -> Option<f64> {
        let bound = tolerance.margin + (CLEAR - self.safety.get()) / self.stake.get();
        bound.is_finite().then_some(bound.max(0.0))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scores {
    pub(super) errors: Signal,
    /// There is a signal for each bucket's edge, in microseconds.
    pub(super) latency: Vec<(u64, Signal)>,
    /// The canary's requests and errors in this step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) step: Option<[u64; 2]>,
}

/// What one look says of the weight.
#[derive(Debug, PartialEq)]
pub enum Advice {
    /// The evidence is strong; the canary should have at most this weight.
    Brake(u8),
    /// The look has no evidence of harm.
    Release,
    Keep,
}

impl Guard {
    /// Whether this sample alone is reason to take all traffic from the canary.
    pub(crate) fn is_overwhelmed_by(&self, sample: &Sample) -> bool {
        self.is_far_beyond(sample, BRAKE)
    }

    /// Whether it shows that a canary which was braked before is plainly broken.
    pub(crate) fn is_confirmed_by(&self, sample: &Sample) -> bool {
        sample.canary.errors > sample.canary.requests / 2 && self.is_far_beyond(sample, CONFIRM)
    }

    fn is_far_beyond(
        &self,
        Sample {
            canary, primary, ..
        }: &Sample,
        evidence: f64,
    ) -> bool {
        let tolerated = self.errors.ratio * primary.error_rate() + self.errors.margin;
        primary.requests > 0
            && canary.error_rate() >= tolerated + OVERWHELMING_EXCESS
            && Look::of_errors(canary, primary).evidence(HARM, self.errors) >= evidence
    }
}

impl Scores {
    /// `None`, and no change, unless both sides have requests in the sample.
    pub fn add_sample(&mut self, guard: &Guard, sample: &Sample) -> Option<Advice> {
        let Sample {
            canary, primary, ..
        } = sample;
        if canary.requests == 0 || primary.requests == 0 {
            return None;
        }
        // Even a look that follows a long gap must not decide alone.
        let share = sample
            .until
            .since(sample.since)
            .div_duration_f64(guard.patience)
            .min(0.5);
        let counts = [canary, primary].map(|side| [side.requests, side.errors]);
        for (sum, count) in self.step.get_or_insert_default().iter_mut().zip(counts[0]) {
            *sum = sum.saturating_add(count).min(LARGEST_STORED as u64);
        }
        let harm = self
            .errors
            .add_sample(counts, primary.errors, guard.errors, share);
        if let Some((canary, primary)) = canary.durations.as_ref().zip(primary.durations.as_ref()) {
            self.add_latency(guard.latency, [canary, primary], share);
        }
        let weight =
            100.0 * canary.requests as f64 / (canary.requests as f64 + primary.requests as f64);
        Some(match harm {
            BRAKE.. => Advice::Brake(
                (weight * BRAKED_ERRORS / canary.errors as f64)
                    .ceil()
                    .clamp(1.0, 100.0) as u8,
            ),
            ..=0.0 => Advice::Release,
            _ => Advice::Keep,
        })
    }

    fn add_latency(
        &mut self,
        tolerance: Tolerance,
        [canary, primary]: [&Durations; 2],
        share: f64,
    ) {
        if canary.count == 0 || primary.count == 0 {
            return;
        }
        let means = canary.mean_millis().zip(primary.mean_millis());
        let is_similar = means.is_none_or(|(canary, primary)| canary <= SIMILAR_MEANS * primary);
        let shared = canary.slower_than.iter().filter_map(|(edge, slow)| {
            let found = primary
                .slower_than
                .binary_search_by_key(edge, |(edge, _)| *edge);
            Some((*edge, *slow, primary.slower_than.get(found.ok()?)?.1))
        });
        let shared = Vec::from_iter(shared);
        let (earlier, mut one_lower) = (std::mem::take(&mut self.latency), primary.count);
        for (edge, slow, primarys) in shared
            .iter()
            .step_by(shared.len().div_ceil(MAX_EDGES).max(1))
        {
            let mut signal = earlier
                .iter()
                .find(|(known, _)| known == edge)
                .map_or_else(Signal::default, |(_, signal)| *signal);
            let counts = [[canary.count, *slow], [primary.count, *primarys]];
            signal.add_sample(
                counts,
                if is_similar { one_lower } else { *primarys },
                tolerance,
                share,
            );
            self.latency.push((*edge, signal));
            one_lower = *primarys;
        }
    }

    /// The edge with the most evidence of harm. Of equals, the highest tells a person the most.
    pub(super) fn slowest(&self) -> Option<&(u64, Signal)> {
        self.latency.iter().max_by_key(|(_, signal)| signal.harm.0)
    }

    /// The strongest evidence of harm among the signals that the guard acts on.
    fn harm(&self, guard: &Guard) -> f64 {
        let latency = self.slowest().filter(|_| guard.enforces_latency);
        latency
            .map_or(0.0, |(_, signal)| signal.harm.get())
            .max(self.errors.harm.get())
    }

    pub fn is_worse(&self, guard: &Guard) -> bool {
        self.harm(guard) >= ROLL_BACK
    }

    pub fn looks_worse(&self, guard: &Guard) -> bool {
        self.harm(guard) >= HOLD
    }

    /// Whether the canary has failed most of its requests in this step. No primary excuses that.
    pub fn mostly_fails(&self) -> bool {
        self.step
            .is_some_and(|[requests, errors]| errors > requests / 2)
    }

    /// Whether this step has shown errors and latency alike to be within the tolerance.
    pub fn is_cleared(&self, guard: &Guard) -> bool {
        !self.looks_worse(guard)
            && !self.mostly_fails()
            && self.errors.is_cleared()
            && self.latency.iter().all(|(_, signal)| signal.is_cleared())
    }

    pub fn begin_step(&mut self) {
        self.step = None;
        let latency = self.latency.iter_mut().map(|(_, signal)| signal);
        for signal in latency.chain([&mut self.errors]) {
            (signal.safety, signal.stake) = Default::default();
        }
    }

    /// After a brake, the errors that caused it were a burst, and the step begins again.
    pub fn forgive_errors(&mut self) {
        self.errors = Signal::default();
        self.begin_step();
    }
}
