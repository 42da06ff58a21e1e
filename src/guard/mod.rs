//! The statistics that compare the canary with the primary. They stay valid however often they are
//! looked at. `docs/guard.md` has the method and its guarantees.

mod curve;
mod drift;
mod evidence;
mod growth;
pub(crate) mod lines;
mod recurrence;
mod scores;
#[cfg(test)]
mod tests;
mod words;

use std::time::Duration;

pub(crate) use self::drift::{Drift, ErrorLimit};
use self::evidence::{HARM, Look};
pub(crate) use self::growth::Growth;
pub(crate) use self::recurrence::{ErrorLines, FailingSlices};
pub(crate) use self::scores::{Advice, Scores};
use self::scores::{HOLD, ROLL_BACK};
use crate::api::GuardFinding;

/// The settings of `analysis.guard`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guard {
    /// False if it only reports.
    pub enforces: bool,
    pub(crate) look: Duration,
    /// The least time in which evidence can add up to a rollback.
    pub(crate) patience: Duration,
    pub(crate) errors: Tolerance,
    /// For the share of requests that are slower than each edge of the histogram.
    pub(crate) latency: Tolerance,
    pub(crate) enforces_latency: bool,
    pub(crate) advances_early: bool,
}

/// The canary's rate of bad responses may be `ratio` times the primary's, plus `margin`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub ratio: f64,
    pub margin: f64,
}

/// What a signal makes of the canary, with the same in sentences.
pub(crate) type Finding = (GuardFinding, String);

impl Default for Guard {
    fn default() -> Self {
        let tolerance = |margin| Tolerance { ratio: 1.5, margin };
        Self {
            enforces: true,
            look: Duration::from_secs(15),
            patience: Duration::from_secs(120),
            errors: tolerance(0.001),
            latency: tolerance(0.01),
            enforces_latency: false,
            advances_early: false,
        }
    }
}

impl Guard {
    /// How long a step may outlast its interval while the canary looks worse.
    pub(crate) fn longest_hold(&self) -> Duration {
        self.patience.saturating_mul(2)
    }

    /// The period over which it counts the primary's requests, to tell whether that is well now.
    pub(crate) fn probe(&self) -> Duration {
        self.look.saturating_mul(4).min(self.patience)
    }

    /// How long a canary has no traffic after overwhelming evidence. A burst is over by then.
    pub(crate) fn withdrawal(&self) -> Duration {
        self.patience / 2
    }

    /// The error rate at which the evidence that is to be expected holds one step, and then rolls it
    /// back. The first two arguments are requests a second. `None` if not even 100% would.
    pub(crate) fn detectable_error_rate(
        &self,
        canary: f64,
        primary: f64,
        primarys_rate: f64,
        interval: Duration,
    ) -> Option<f64> {
        let needed = (HOLD / interval.as_secs_f64())
            .max(ROLL_BACK / (interval + self.longest_hold()).as_secs_f64());
        let each_second = |rate: f64| {
            let look = Look {
                canary,
                canary_bad: rate * canary,
                primary,
                primary_bad: primarys_rate * primary,
            };
            look.evidence(HARM, self.errors)
        };
        // The evidence is linear in the rate.
        let rate = (needed - each_second(0.0)) / (each_second(1.0) - each_second(0.0));
        (0.0..=1.0).contains(&rate).then_some(rate)
    }
}
