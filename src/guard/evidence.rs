//! The evidence in one look: the logarithm of what a bet against the tolerance has gained. While the
//! bet's claim is false, it is expected to gain nothing, whatever the weight or a shared outage.

use super::Tolerance;
use crate::messages::Counts;

/// Odds that bet on a canary beyond the tolerance.
pub const HARM: f64 = 3.0;
/// Odds that bet on one within it.
pub const SAFETY: f64 = 0.5;

/// Each side's requests, and how many of them were bad. Both sides have some.
#[derive(Clone, Copy)]
pub struct Look {
    pub canary: f64,
    pub canary_bad: f64,
    pub primary: f64,
    pub primary_bad: f64,
}

impl Look {
    pub fn of_errors(canary: &Counts, primary: &Counts) -> Self {
        Self {
            canary: canary.requests as f64,
            canary_bad: canary.errors as f64,
            primary: primary.requests as f64,
            primary_bad: primary.errors as f64,
        }
    }

    /// How many bad responses of the canary one of the primary excuses.
    fn excused(&self, tolerance: Tolerance) -> f64 {
        tolerance.ratio * self.canary / self.primary
    }

    /// What is staked on each of the canary's requests.
    pub fn bet(&self, odds: f64, tolerance: Tolerance) -> f64 {
        (odds - 1.0) / (1.0 + odds * self.excused(tolerance))
    }

    pub fn evidence(&self, odds: f64, tolerance: Tolerance) -> f64 {
        let bet = self.bet(odds, tolerance);
        self.canary_bad * bet.ln_1p() + self.primary_bad * (-bet * self.excused(tolerance)).ln_1p()
            - bet * tolerance.margin * self.canary
    }
}
