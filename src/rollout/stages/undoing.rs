//! `undo`: a promotion of the revision before, from its snapshot and with no canary.

use super::starting;
use crate::api::Reason;
use crate::rollout::StoredSnapshot;
use crate::rollout::context::Context;
use crate::rollout::flow::Cause;
use crate::rollout::stage::{Mode, Rollout, Stage, Substage};
use crate::rollout::state::State;
use crate::workload::Revision;

/// What `undo` would put back, or why there is no such revision.
pub fn earlier<'a>(cx: &Context<'a>, state: &State) -> Result<&'a StoredSnapshot, String> {
    if let Some(why) = cx.plan.sides().undo_obstacle() {
        return Err(why.into());
    }
    let earlier = state.workloads.revisions.promoted_before();
    let earlier = earlier.ok_or("No revision that was promoted before this one is kept.")?;
    let snapshot = cx.observed.snapshot(earlier).filter(|it| it.complete);
    let snapshot = snapshot.ok_or_else(|| {
        format!("The snapshot or config of revision {earlier} is gone; push that revision instead.")
    })?;
    if state.workloads.ports.would_move(cx, &snapshot.ports) {
        return Err(format!(
            "Revision {earlier} listens on another port, and without a canary that change would fail requests; push that revision instead."
        ));
    }
    Ok(snapshot)
}

/// Whether `undo` applies in this stage. A revert that a freeze holds must not keep the way back shut.
pub fn applies_in(stage: &Stage) -> bool {
    match stage {
        Stage::Resting(_) | Stage::Unwinding { .. } => true,
        Stage::Rolling(rollout) => matches!(rollout.substage, Substage::Confirming),
        Stage::Initializing { .. } | Stage::Terminating(_) => false,
    }
}

pub fn begin(cx: &mut Context, state: &mut State, earlier: &StoredSnapshot) -> Rollout {
    state.workloads.revisions.note_verdict(Reason::Undone);
    without_canary(cx, state, &earlier.revision, &earlier.images)
}

/// An attempt that begins by writing the primary.
pub fn without_canary(
    cx: &mut Context,
    state: &mut State,
    revision: &Revision,
    images: &[String],
) -> Rollout {
    state.workloads.primary.end_restore(cx);
    state.workloads.promote_without_canary(&revision.id);
    let substage = Substage::Promoting {
        weight: 0,
        matched: false,
        returning: false,
    };
    starting::attempt(cx, state, revision, images, (substage, Mode::Undo))
}

pub fn finish(cx: &Context, state: &mut State, rollout: &Rollout) -> Cause {
    state.workloads.record_undo();
    let mut message = format!("Put back revision {}.", rollout.revision);
    if let Some(held) = state
        .workloads
        .revisions
        .latest_id()
        .filter(|id| **id != rollout.revision)
    {
        let (target, primary) = (&cx.plan.target, cx.plan.primary_title());
        message += &match cx.plan.is_held {
            true => format!(
                " The template of {target} is still {held}, which stays held until the next revision."
            ),
            false => format!(
                " {primary} differs from {target}, which holds {held}, until the next revision."
            ),
        };
    }
    Cause::new(Reason::Undone, message)
}
