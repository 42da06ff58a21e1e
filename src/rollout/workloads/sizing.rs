//! The canary's replicas.

use serde::{Deserialize, Serialize};

use crate::rollout::pass::Pass;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sizing {
    /// A size that the target has yet to be seen at, or above. Then its autoscaler has the say.
    resize: Option<u32>,
    /// The same, at or below.
    shrink: Option<u32>,
    departure: Option<Departure>,
    /// The target was sized for a weight. That outlasts an autoscaler that is removed.
    is_share: bool,
    /// The size that Serin chose last, unless the target is the user's to size.
    pub pinned: Option<u32>,
}

/// A size that Serin chose for its own ends, and that promotion must not hand on to the primary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Departure {
    from: u32,
    to: u32,
}

impl Sizing {
    pub fn goal(&self) -> Option<u32> {
        self.resize.or(self.shrink)
    }

    pub fn drop_goal(&mut self) {
        (self.resize, self.shrink) = (None, None);
    }

    pub fn stop(&mut self) {
        self.drop_goal();
        self.pinned = Some(0);
    }
}

impl Pass<'_> {
    pub fn take_in_size(&mut self) {
        let (Some(target), sizing) = (self.seen.target.found(), &mut self.state.sizing) else {
            return;
        };
        sizing.resize.take_if(|goal| target.desired >= *goal);
        sizing.shrink.take_if(|goal| target.desired <= *goal);
        if sizing.goal().is_none() {
            sizing.is_share &= target.desired > 0;
            sizing
                .departure
                .take_if(|departure| departure.to != target.desired);
        }
    }

    /// The target's replicas as its user wants them, if any.
    pub fn asked_replicas(&self) -> Option<u32> {
        let departure = self.state.sizing.departure;
        departure
            .map(|departure| departure.from)
            .or(self.seen.target.replicas())
    }

    /// The same, unless they are an autoscaler's or a share of the primary's.
    pub fn own_replicas(&self) -> Option<u32> {
        let is_own = self.plan.autoscaler.is_none() && !self.state.sizing.is_share;
        self.asked_replicas().filter(|_| is_own)
    }

    /// Asks for the replicas that `weight` percent of the load takes. Without an autoscaler the
    /// canary has its full size from the start.
    pub fn size_canary(&mut self, weight: u8) {
        if let Some(replicas) = self.scaled_size(weight) {
            self.resize(replicas);
        }
    }

    pub fn scaled_size(&mut self, weight: u8) -> Option<u32> {
        let Some(range) = self.seen.scaler.found() else {
            let is_unscaled = self.state.sizing.is_share && self.plan.autoscaler.is_none();
            return is_unscaled.then_some(self.state.baseline);
        };
        self.state.sizing.is_share = true;
        let weight = if self.primary_is_out() { 100 } else { weight };
        let share = (u64::from(self.state.baseline) * u64::from(weight)).div_ceil(100);
        Some(range.fit(u32::try_from(share).unwrap_or(u32::MAX)))
    }

    /// Scales the target up to `replicas`, never down.
    pub fn resize(&mut self, replicas: u32) {
        let replicas = if self.plan.is_scalable() {
            replicas.max(1)
        } else {
            1
        };
        let sizing = &mut self.state.sizing;
        sizing.drop_goal();
        sizing.pinned = Some(replicas).max(self.seen.target.replicas());
        sizing.resize = Some(replicas).filter(|_| self.seen.target.replicas() < Some(replicas));
    }

    /// Scales a running target up or down, and remembers the size that its user wants.
    pub fn depart_from_size(&mut self, to: u32) {
        let from = self.asked_replicas().max(self.state.sizing.resize);
        let departure = from.map(|from| Departure { from, to });
        self.resize(to);
        let sizing = &mut self.state.sizing;
        sizing.shrink = Some(to).filter(|_| self.seen.target.replicas() > Some(to));
        (sizing.departure, sizing.pinned) = (departure, Some(to));
    }
}
