//! The steps that a rollout walks. Each strategy is another list of them.

use std::fmt;

use super::Plan;

/// A place in the analysis, which is left after one passed round of checks. Status stores this and
/// no index, so that it keeps its meaning when the list is edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub weight: u8,
    /// Counts the steps that no weight tells apart.
    pub iteration: u32,
}

impl Step {
    /// Before the first of the list. The `pre-rollout` hooks are its only checks.
    pub const START: Self = Self::weighted(0);

    pub const fn weighted(weight: u8) -> Self {
        Self {
            weight,
            iteration: 0,
        }
    }

    /// The end of a blue/green rollout, where the approved revision takes all traffic.
    pub fn is_switch(self) -> bool {
        self.weight > 0 && self.iteration > 0
    }
}

/// `25`, or with an iteration, `0.3`.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.iteration {
            0 => write!(f, "{}", self.weight),
            iteration => write!(f, "{}.{iteration}", self.weight),
        }
    }
}

impl Plan {
    pub fn steps_after(&self, step: Step) -> &[Step] {
        // After an edit from weights to iterations, all of those are still to come.
        if self.strategy.iterations > 0 && step.iteration == 0 {
            return &self.steps;
        }
        &self.steps[self.steps.partition_point(|other| *other <= step)..]
    }
}
