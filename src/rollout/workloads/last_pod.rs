//! Sides that divide one set of pods: when the canary may have the primary's last.
//!
//! Kubernetes then promotes it by itself, so one evicted pod must not be enough. But it starts no pod
//! above one that is not ready, so a primary that is broken for good would block its own fix.

use super::{Workloads, problems};
use crate::api::ProblemReason::{Unschedulable, VolumeNotMounted, VolumeUnbound};
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::workload::Role;

/// Call this while the canary is not ready.
pub fn take_if_broken(cx: &mut Context, workloads: &Workloads) {
    let all = workloads.capacity.full();
    let is_blocked = cx.plan.sides().divides_ordinals()
        && cx.observed.primary.is_down()
        && cx.observed.target.replicas() < Some(all);
    let is_candidate =
        workloads.revisions.live(cx).is_ok() && !workloads.revisions.target_has_changed(cx);
    if is_blocked && is_candidate && is_broken(cx, workloads) {
        cx.act(Action::ScaleTarget(all));
    }
}

/// A problem that may pass by itself counts once it has cost the canary half of its time.
fn is_broken(cx: &mut Context, workloads: &Workloads) -> bool {
    if cx
        .observed
        .primary
        .found()
        .is_some_and(|side| side.is_displaced)
    {
        return true;
    }
    let troubles = problems::troubles(cx, workloads, Role::Primary);
    // No revision mends these.
    let own = troubles
        .filter(|it| ![Unschedulable, VolumeNotMounted, VolumeUnbound].contains(&it.reason));
    let Some(is_lasting) = own.map(|it| it.is_lasting).max() else {
        return false;
    };
    let limit = cx.plan.progress_deadline;
    let left = cx
        .clocks
        .budget(&Wait::CanaryPods)
        .map_or(limit, |it| it.left(cx.now));
    let patience = left.saturating_sub(limit / 2);
    cx.wake_at(cx.now + patience);
    is_lasting || patience.is_zero()
}
