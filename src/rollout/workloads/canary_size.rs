//! The canary's replicas.

use serde::{Deserialize, Serialize};

use super::{Capacity, Workloads};
use crate::plan::Size;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::time::Timestamp;
use crate::workload::Side;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CanarySize {
    /// A size that the target has yet to be seen at, or above. From then on its autoscaler decides.
    #[serde(rename = "resize")]
    at_least: Option<u32>,
    /// A size that it has yet to be seen at, or below.
    #[serde(rename = "shrink")]
    at_most: Option<u32>,
    #[serde(rename = "departure")]
    overridden: Option<Override>,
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
    /// The load in percent that it was sized for, where its pods are its share of the work.
    #[serde(rename = "shareOf", skip_serializing_if = "Option::is_none")]
    load: Option<u8>,
    /// The replicas that the step asks for in place of that share.
    #[serde(rename = "stepReplicas", skip_serializing_if = "Option::is_none")]
    fixed: Option<u32>,
    /// Its replicas, while they are older than a size that a person has given the primary.
    #[serde(rename = "outdatedReplicas", skip_serializing_if = "Option::is_none")]
    outdated: Option<u32>,
}

/// A size that Serin chose in place of the user's, and that promotion must not hand on to the primary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Override {
    from: u32,
    to: u32,
}

impl CanarySize {
    /// The size that the target has yet to be scaled to.
    pub fn pending_replicas(&self) -> Option<u32> {
        self.at_least.or(self.at_most)
    }

    /// What the target's own autoscaler must not undo.
    pub fn pinned(&self) -> Option<u32> {
        self.pinned
    }

    /// Whether the target has one replica that neither Serin nor anyone else is known to want.
    pub fn was_reset(&self, cx: &Context) -> bool {
        cx.plan.sides().has_replicas()
            && self.pinned != Some(1)
            && !self.scaled_to_one
            && cx
                .observed
                .target
                .found()
                .is_some_and(|side| side.replicas_were_reset)
    }

    /// The target's replicas as its user wants them, if any.
    pub(super) fn requested(&self, cx: &Context, capacity: &Capacity) -> Option<u32> {
        let is_reset = self.was_reset(cx) && capacity.full() > 1;
        let replicas = cx.observed.target.replicas().filter(|_| !is_reset);
        let requested = self.overridden.map(|size| size.from).or(replicas);
        requested.filter(|_| self.outdated.is_none())
    }

    pub fn cancel_scaling(&mut self) {
        (self.at_least, self.at_most, self.load, self.fixed) = Default::default();
    }

    /// At rest, the replicas that a target has are the size of its next release.
    pub(super) fn come_to_rest(&mut self) {
        self.outdated = None;
    }

    /// Leaves the target's size to its user again.
    pub fn unpin(&mut self) {
        self.pinned = None;
    }

    pub fn pin_at_zero(&mut self) {
        self.cancel_scaling();
        self.pinned = Some(0);
    }

    /// Asks for the canary to have no pods, and to stay that way.
    pub fn stop(&mut self, cx: &mut Context) {
        self.pin_at_zero();
        if cx.observed.target.replicas().is_some() {
            cx.act(Action::ScaleTarget(0));
        }
    }

    fn scale_up(&mut self, cx: &Context, capacity: &Capacity, replicas: u32) {
        if obstacle(cx, capacity).is_some() {
            return;
        }
        let wanted = Some(cx.plan.sides().canary_replicas(replicas));
        let present = cx.observed.target.replicas();
        self.pinned = wanted.max(present);
        (self.at_least, self.at_most) = (wanted.filter(|_| present < wanted), None);
    }

    /// Scales a running target up or down, and remembers the size that its user wants.
    pub(super) fn override_size(&mut self, cx: &Context, capacity: &Capacity, to: u32) {
        let from = self.requested(cx, capacity).max(self.at_least);
        self.scale_up(cx, capacity, to);
        self.at_most = Some(to).filter(|_| cx.observed.target.replicas() > Some(to));
        (self.overridden, self.pinned) = (from.map(|from| Override { from, to }), Some(to));
    }

    pub(super) fn observe(&mut self, cx: &Context) {
        let Some(target) = cx.observed.target.found() else {
            return;
        };
        if cx.plan.sides().has_replicas() {
            self.observe_owner(target);
        }
        if self.outdated.is_some_and(|size| size != target.desired) {
            let is_unasked = target.desired == 0
                || self.pending_replicas() == Some(target.desired)
                || self.was_reset(cx);
            self.outdated = is_unasked.then_some(target.desired);
        }
        let is_in_step = cx
            .old_status
            .rollout
            .as_ref()
            .is_some_and(|rollout| rollout.step > 0);
        if is_in_step && self.was_reset(cx) && self.pending_replicas().is_none() {
            // One pod must not be left with the load of several.
            self.at_least = self.pinned.filter(|_| !cx.observed.deleting);
        }
        self.at_least.take_if(|goal| target.desired >= *goal);
        self.at_most.take_if(|goal| target.desired <= *goal);
        if self.pending_replicas().is_none() {
            self.is_share &= target.desired > 0;
            self.overridden.take_if(|size| size.to != target.desired);
        }
    }

    /// `/scale` gives no owner to a field that has none, and an apply that removes the field leaves
    /// none either. Only whether there was an apply in between tells the two apart.
    fn observe_owner(&mut self, target: &Side) {
        let (unowned, is_one) = (target.replicas_unowned_since, target.desired == 1);
        self.scaled_to_one =
            is_one && unowned.is_some() && (self.scaled_to_one || unowned == self.unowned_since);
        self.unowned_since = unowned.filter(|_| !is_one);
    }
}

/// Why the canary can have no pod.
pub(super) fn obstacle(cx: &Context, capacity: &Capacity) -> Option<&'static str> {
    let obstacle = cx.plan.sides().canary_obstacle(capacity.full());
    obstacle.filter(|_| cx.observed.primary.is_serving() || cx.observed.target.replicas().is_none())
}

impl Workloads {
    /// The replicas that a promotion hands on: those that the user wants, and no autoscaler's or share.
    pub fn own_replicas(&self, cx: &Context) -> Option<u32> {
        let requested = self.canary.requested(cx, &self.capacity)?;
        if cx.plan.autoscaler.is_some() || self.canary.is_share || cx.plan.is_held {
            None
        } else if cx
            .observed
            .target
            .found()
            .is_some_and(|side| side.is_autoscaled)
        {
            // An autoscaler that the Canary does not name sizes the target for its share of the load.
            Some(requested.max(self.capacity.full()))
        } else {
            Some(requested)
        }
    }

    /// Scales the canary up for its first step. `requested` came with its revision.
    pub fn start_canary(&mut self, cx: &Context, requested: Option<u32>) {
        self.capacity.begin_split(cx);
        let size = cx
            .plan
            .steps
            .first()
            .map_or(Size::for_load(0), |step| step.size);
        let requested = self.canary.requested(cx, &self.capacity).or(requested);
        if cx.plan.sizes_canary_by_load() {
            return self.size_to_share(cx, size, requested);
        }
        let size = self
            .replicas_for(cx, size.load)
            .or(requested)
            .unwrap_or(self.capacity.baseline());
        self.canary.scale_up(cx, &self.capacity, size);
    }

    /// Whether sizing the canary so would take pods from it.
    pub fn exceeds_size(&self, cx: &Context, size: Size) -> bool {
        let pods = size.replicas.unwrap_or(self.pods_for(cx, size.load)).max(1);
        cx.plan.sizes_canary_by_load() && self.canary.pinned > Some(pods)
    }

    /// Asks for the replicas that a step takes.
    pub fn size_canary(&mut self, cx: &Context, size: Size) {
        if cx.plan.sizes_canary_by_load() {
            self.size_to_share(cx, size, self.canary.requested(cx, &self.capacity));
        } else {
            let resized = self.canary.outdated.map(|_| self.capacity.baseline());
            if let Some(replicas) = self.replicas_for(cx, size.load).or(resized) {
                self.canary.scale_up(cx, &self.capacity, replicas);
            }
        }
    }

    /// A person has scaled the primary, which says more than the replicas that the target had by then.
    pub(super) fn follow_primary_size(&mut self, cx: &Context) {
        self.canary.outdated = Some(cx.observed.target.replicas().unwrap_or(0));
        self.canary.overridden = None;
        if let Some(load) = self
            .canary
            .load
            .filter(|_| cx.observed.target.replicas().is_some())
        {
            self.size_to_share(
                cx,
                Size {
                    load,
                    replicas: self.canary.fixed,
                },
                None,
            );
        }
    }

    /// Where pods need no route to take work, an apply of `replicas` must not change their share.
    pub(super) fn restore_share(&mut self, cx: &Context) {
        let (canary, target) = (&mut self.canary, cx.observed.target.found());
        let is_free = cx.plan.autoscaler.is_some() || target.is_some_and(|side| side.is_autoscaled);
        let (Some(_), Some(share), Some(replicas)) =
            (canary.load, canary.pinned, cx.observed.target.replicas())
        else {
            return;
        };
        if replicas != share
            && !is_free
            && canary.pending_replicas().is_none()
            && !canary.was_reset(cx)
        {
            canary.override_size(cx, &self.capacity, share);
        }
    }

    pub fn match_primary_size(&mut self, cx: &Context) {
        self.canary
            .scale_up(cx, &self.capacity, self.capacity.full());
    }

    /// Scales the primary down for a canary that is ready at this weight, if a weight is a share of pods.
    pub fn share_pods(&mut self, cx: &Context, weight: u8) {
        if cx.plan.trades_replicas() && weight > 0 && !self.primary_is_out(cx) {
            self.capacity.reduce_for_share(weight);
        }
    }

    /// Also scales down a target that came with all its replicas. The primary gets those at the promotion.
    fn size_to_share(
        &mut self,
        cx: &Context,
        Size { load, replicas }: Size,
        requested: Option<u32>,
    ) {
        let from = requested.unwrap_or(self.capacity.baseline());
        let share = self
            .replicas_for(cx, load)
            .unwrap_or(self.pods_for(cx, load))
            .max(1);
        let to = replicas
            .filter(|_| !self.primary_is_out(cx))
            .unwrap_or(share);
        self.canary.fixed = replicas;
        self.canary.override_size(cx, &self.capacity, to);
        (self.canary.overridden, self.canary.load) = (Some(Override { from, to }), Some(load));
    }

    /// The canary has all the load while the primary is out.
    fn pods_for(&self, cx: &Context, load: u8) -> u32 {
        match load {
            _ if self.primary_is_out(cx) => self.capacity.share(100),
            load if cx.plan.is_held && cx.plan.shares_pods() => self.capacity.beside(load),
            load => self.capacity.share(load),
        }
    }

    /// `None` for a canary that has its full size from the start.
    fn replicas_for(&mut self, cx: &Context, load: u8) -> Option<u32> {
        let baseline = self.capacity.baseline();
        let share = if self.ports.is_moving() {
            self.capacity.share(load)
        } else {
            self.pods_for(cx, load)
        };
        let scaled = || Some(cx.observed.scaler.found()?.fit(self.pods_for(cx, load)));
        let replicas = cx
            .plan
            .sides()
            .canary_part(self.capacity.full(), share)
            .or_else(scaled);
        self.canary.is_share |= replicas.is_some();
        let has_lost_scaler = self.canary.is_share && cx.plan.autoscaler.is_none();
        replicas.or(has_lost_scaler.then_some(baseline))
    }
}
