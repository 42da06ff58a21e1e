//! The evidence in sentences that a person can check against the counters.

use super::scores::{HOLD, Scores, Signal};
use super::{Finding, Guard, Tolerance};
use crate::api::GuardFinding;
use crate::messages::Counts;
use crate::text::{grouped, percent, rounded};

impl Counts {
    /// Such as `20.1% (642 of 3,200)`.
    pub(crate) fn failures(&self) -> String {
        format!(
            "{} ({} of {})",
            percent(self.error_rate()),
            grouped(self.errors),
            grouped(self.requests)
        )
    }
}

fn points(share: f64) -> String {
    format!("{} percentage points", rounded(100.0 * share))
}

/// `did` completes "of the canary's requests".
fn comparison(did: &str, signal: &Signal, Tolerance { ratio, margin }: Tolerance) -> String {
    let rate = |[all, bad]: [u64; 2]| bad as f64 / all.max(1) as f64;
    let [canary, primary] = signal.counts.map(|side| {
        (
            percent(rate(side)),
            format!("({} of {})", grouped(side[1]), grouped(side[0])),
        )
    });
    format!(
        "{} of the canary's requests {did} {}, against {} of the primary's {}. The tolerance is {ratio} times the primary's rate plus {}, which is {}.",
        canary.0,
        canary.1,
        primary.0,
        primary.1,
        points(margin),
        percent(ratio * rate(signal.counts[1]) + margin)
    )
}

impl Scores {
    pub fn errors_compared(&self, guard: &Guard) -> String {
        comparison("failed", &self.errors, guard.errors)
    }

    /// `None` unless the canary looks slower.
    fn latency_compared(&self, guard: &Guard) -> Option<(f64, String)> {
        let (edge, signal) = self
            .slowest()
            .filter(|(_, signal)| signal.harm.get() >= HOLD)?;
        let did = format!("took over {} ms", *edge as f64 / 1000.0);
        Some((signal.harm.get(), comparison(&did, signal, guard.latency)))
    }

    /// For a canary that looks worse: by whichever signal has the most evidence.
    pub fn worst_compared(&self, guard: &Guard) -> String {
        let latency = self
            .latency_compared(guard)
            .filter(|(harm, _)| guard.enforces_latency && *harm > self.errors.harm.get());
        latency.map_or_else(|| self.errors_compared(guard), |(_, told)| told)
    }

    /// For a canary that fails most of its requests.
    pub fn step_failures(&self) -> String {
        let [requests, errors] = self.step.unwrap_or_default();
        let counts = Counts {
            requests,
            errors,
            durations: None,
        };
        format!(
            "The canary fails most of its requests in this step: {}.",
            counts.failures()
        )
    }

    pub fn finding(&self, guard: &Guard) -> Finding {
        let bound = self.errors.bound(guard.errors).filter(|bound| *bound < 1.0).map(|bound| {
            format!(" With 95% confidence, its error rate is at most {} times the primary's plus {}.", guard.errors.ratio, points(bound))
        });
        let bound = bound.unwrap_or_default();
        let (finding, mut message) = if self.is_worse(guard) {
            (
                GuardFinding::Worse,
                format!(
                    "The canary is worse than the primary: {}",
                    self.worst_compared(guard)
                ),
            )
        } else if self.looks_worse(guard) {
            (
                GuardFinding::Suspect,
                format!(
                    "The canary looks worse than the primary: {}",
                    self.worst_compared(guard)
                ),
            )
        } else if self.mostly_fails() {
            (GuardFinding::Suspect, self.step_failures())
        } else if self.errors.is_cleared() {
            (
                GuardFinding::Cleared,
                format!("The canary's errors are within the tolerance.{bound}"),
            )
        } else {
            (
                GuardFinding::Undecided,
                format!("The canary has not had enough traffic in this step to tell.{bound}"),
            )
        };
        if let Some((_, told)) = self
            .latency_compared(guard)
            .filter(|_| !guard.enforces_latency)
        {
            message += &format!(" It looks slower, which is only reported: {told}");
        }
        (finding, message)
    }
}
