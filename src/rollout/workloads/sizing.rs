//! The canary's replicas.

use serde::{Deserialize, Serialize};

use super::Workloads;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::time::Timestamp;
use crate::workload::Side;
use crate::workload::sides::Share;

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
    pinned: Option<u32>,
    /// [`Side::replicas_unowned_since`], when the target was last seen at another size than one.
    #[serde(rename = "unownedSince")]
    unowned_since: Option<Timestamp>,
    /// Its one replica was set through `/scale`.
    #[serde(rename = "scaledToOne", skip_serializing_if = "std::ops::Not::not")]
    scaled_to_one: bool,
}

/// A size that Serin chose for its own ends, and that promotion must not hand on to the primary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Departure {
    from: u32,
    to: u32,
}

impl Sizing {
    /// `/scale` gives no owner to a field that has none, and an apply that removes the field leaves
    /// none either. Only whether there was an apply in between tells the two apart.
    fn take_in_scale(&mut self, target: &Side) {
        let (unowned, is_one) = (target.replicas_unowned_since, target.desired == 1);
        self.scaled_to_one =
            is_one && unowned.is_some() && (self.scaled_to_one || unowned == self.unowned_since);
        self.unowned_since = unowned.filter(|_| !is_one);
    }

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

impl Workloads {
    /// What the target's own autoscaler must not undo.
    pub fn pinned_canary_size(&self) -> Option<u32> {
        self.sizing.pinned
    }

    /// Scales the canary up for its first step. `requested` came with its revision.
    pub fn start_canary(&mut self, cx: &Context, requested: Option<u32>) {
        self.note_baseline(cx);
        let first_load = (cx.plan.steps.first()).map_or(0, |step| cx.plan.strategy.load(*step));
        let requested = self.asked_replicas(cx).or(requested);
        if cx.plan.trades_replicas() {
            return self.size_to_share(cx, first_load, requested);
        }
        let size = self.scaled_size(cx, first_load).or(requested);
        self.resize(cx, size.unwrap_or(self.primary_capacity.baseline));
    }

    /// Scales the target up to the primary's size.
    pub fn match_primary_size(&mut self, cx: &Context) {
        self.resize(cx, self.primary.replicas);
    }

    /// The target's size is its user's to choose again.
    pub fn release_size(&mut self) {
        self.sizing.pinned = None;
    }

    /// Stops scaling the canary up.
    pub fn cancel_resize(&mut self) {
        self.sizing.drop_goal();
    }

    /// Asks for the canary to have no pods, and to stay that way.
    pub fn stop_canary(&mut self, cx: &mut Context) {
        self.sizing.stop();
        if cx.observed.target.replicas().is_some() {
            cx.act(Action::ScaleTarget(0));
        }
    }

    pub(super) fn take_in_size(&mut self, cx: &Context) {
        if let Some(target) = cx
            .observed
            .target
            .found()
            .filter(|_| cx.plan.sides().has_replicas())
        {
            self.sizing.take_in_scale(target);
        }
        let is_in_step = (cx.old_status.rollout.as_ref()).is_some_and(|rollout| rollout.step > 0);
        if is_in_step && self.target_was_reset(cx) && self.sizing.goal().is_none() {
            // One pod must not be left with the load of several.
            self.sizing.resize = self.sizing.pinned.filter(|_| !cx.observed.deleting);
        }
        let (Some(target), sizing) = (cx.observed.target.found(), &mut self.sizing) else {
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

    /// Whether the target has one replica that neither Serin nor anyone else is known to want.
    pub fn target_was_reset(&self, cx: &Context) -> bool {
        cx.plan.sides().has_replicas()
            && self.sizing.pinned != Some(1)
            && !self.sizing.scaled_to_one
            && (cx.observed.target.found()).is_some_and(|side| side.replicas_were_reset)
    }

    /// The target's replicas as its user wants them, if any.
    pub(super) fn asked_replicas(&self, cx: &Context) -> Option<u32> {
        let departure = self.sizing.departure.map(|departure| departure.from);
        let is_reset = self.target_was_reset(cx) && self.primary.replicas > 1;
        departure.or(cx.observed.target.replicas().filter(|_| !is_reset))
    }

    /// The same, unless they are an autoscaler's or a share of the primary's.
    pub fn own_replicas(&self, cx: &Context) -> Option<u32> {
        let is_own = cx.plan.autoscaler.is_none() && !self.sizing.is_share;
        // An autoscaler that the Canary does not name sizes the target for its share of the load.
        let is_autoscaled = (cx.observed.target.found()).is_some_and(|side| side.is_autoscaled);
        let least = if is_autoscaled {
            self.primary.replicas
        } else {
            0
        };
        (self.asked_replicas(cx).filter(|_| is_own)).map(|replicas| replicas.max(least))
    }

    /// Asks for the replicas that `weight` percent of the load takes. Without an autoscaler the
    /// canary has its full size from the start.
    pub fn size_canary(&mut self, cx: &Context, weight: u8) {
        if cx.plan.trades_replicas() {
            self.size_to_share(cx, weight, None);
        } else if let Some(replicas) = self.scaled_size(cx, weight) {
            self.resize(cx, replicas);
        }
    }

    /// Also scales down a target that came with all its replicas. The primary gets those at the promotion.
    fn size_to_share(&mut self, cx: &Context, weight: u8, requested: Option<u32>) {
        let from = requested
            .or(self.asked_replicas(cx))
            .unwrap_or(self.primary_capacity.baseline);
        let weight = if self.primary_is_out(cx) { 100 } else { weight };
        let to = self
            .scaled_size(cx, weight)
            .unwrap_or(self.share(weight))
            .max(1);
        self.depart_from_size(cx, to);
        self.sizing.departure = Some(Departure { from, to });
    }

    pub(super) fn scaled_size(&mut self, cx: &Context, weight: u8) -> Option<u32> {
        let share = if self.primary_is_out(cx) && !self.ports.moves_port {
            Share::All
        } else {
            Share::Pods(self.share(weight))
        };
        if let Some(part) = cx
            .plan
            .sides()
            .canary_part(self.primary_capacity.baseline, share)
        {
            self.sizing.is_share = true;
            return Some(part);
        }
        let Some(range) = cx.observed.scaler.found() else {
            let is_unscaled = self.sizing.is_share && cx.plan.autoscaler.is_none();
            return is_unscaled.then_some(self.primary_capacity.baseline);
        };
        self.sizing.is_share = true;
        let weight = if self.primary_is_out(cx) { 100 } else { weight };
        Some(range.fit(self.share(weight)))
    }

    /// Scales the target up to `replicas`, never down.
    pub(super) fn resize(&mut self, cx: &Context, replicas: u32) {
        let replicas = cx.plan.sides().canary_replicas(replicas);
        if self.has_no_pod_to_spare(cx) {
            return;
        }
        let sizing = &mut self.sizing;
        sizing.drop_goal();
        sizing.pinned = Some(replicas).max(cx.observed.target.replicas());
        sizing.resize = Some(replicas).filter(|_| cx.observed.target.replicas() < Some(replicas));
    }

    /// Scales a running target up or down, and remembers the size that its user wants.
    pub(super) fn depart_from_size(&mut self, cx: &Context, to: u32) {
        let from = self.asked_replicas(cx).max(self.sizing.resize);
        let departure = from.map(|from| Departure { from, to });
        self.resize(cx, to);
        let sizing = &mut self.sizing;
        sizing.shrink = Some(to).filter(|_| cx.observed.target.replicas() > Some(to));
        (sizing.departure, sizing.pinned) = (departure, Some(to));
    }
}
