//! A primary that has shrunk while the canary carried its load gets its pods before its traffic.
//!
//! Its autoscaler is held up meanwhile, so this is for a scale-down that beat the hold.

use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::{Flow, Halt, Pass};

impl Pass<'_> {
    /// Before the canary takes any of the primary's load.
    pub fn note_baseline(&mut self) {
        let scaled = (self.seen.primary.found()).filter(|_| self.plan.autoscaler.is_some());
        self.state.baseline = self.state.primary_replicas.max(1);
        self.state.baseline_generation = scaled.map(|primary| primary.generation);
    }

    pub fn take_in_capacity(&mut self) {
        let is_split = self.state.traffic.reaches_canary() && !self.seen.deleting;
        // Not ended by readiness: a Deployment counts a pod that it has just deleted for a moment.
        self.state.regrowing &= is_split;
        if self.state.rewriting {
            self.state.baseline_generation = None;
        }
        let scaler = self.seen.scaler.found().zip(self.plan.autoscaler.as_ref());
        let Some(((range, planned), primary)) = scaler.zip(self.seen.primary.found()) else {
            return;
        };
        let needed = self.state.baseline.min(range.of_primary(planned).max);
        if !is_split || self.state.room.has_loan() {
            return;
        }
        if primary.desired < needed {
            (self.state.primary_replicas, self.state.regrowing) = (needed, true);
            self.state.room.owe();
        }
        // The held autoscaler may have restored the count before it was seen to drop.
        let then = self.state.baseline_generation;
        let was_scaled = then.is_some_and(|then| then < primary.generation);
        self.state.regrowing |= was_scaled && (1..needed).contains(&primary.ready);
    }

    /// Keeps the traffic where it is until then. Running out of time only ends the wait.
    pub fn await_capacity(&mut self) -> Flow {
        if self.state.regrowing && self.seen.target.is_serving() {
            match self.await_primary(Wait::Capacity) {
                Err(Halt::Pending) => return Err(Halt::Pending),
                _ => self.state.regrowing = false,
            }
        }
        Ok(())
    }
}
