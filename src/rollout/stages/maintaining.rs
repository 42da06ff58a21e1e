//! What follows from the state in every stage: the route, the finalizer, snapshots, the primary and
//! the sizes of both sides.

use crate::plan::Routing;
use crate::rollout::context::Context;
use crate::rollout::stage::{Stage, Termination};
use crate::rollout::state::State;
use crate::rollout::workloads::held;
use crate::rollout::workloads::restoration;
use crate::rollout::workloads::snapshots;
use crate::rollout::{Action, Desired, Survey};
use crate::workload::diagnosis::PodAge;

pub fn run(cx: &mut Context, state: &mut State, stage: &Stage) {
    if !may_write(cx, state, stage) {
        return;
    }
    let State {
        traffic, workloads, ..
    } = state;
    let is_terminating = matches!(stage, Stage::Terminating(_));
    let is_resting = matches!(stage, Stage::Resting(_));
    let is_split = traffic.reaches_canary() && !is_terminating;
    cx.effects.desired = Some(Desired {
        routing: traffic.wanted(),
        cookies: traffic.cookies(),
        held_replicas: workloads
            .capacity
            .autoscaler_hold(cx.plan, is_split, is_resting),
        canary_size: workloads.canary.pinned(),
    });
    if is_resting {
        workloads.ports.end_move();
    }
    if !is_terminating {
        snapshots::take_needed(cx, workloads, is_resting);
    }
    let is_analysed = matches!(
        stage,
        Stage::Rolling(rollout) if rollout.substage.has_started() && !rollout.substage.is_written()
    );
    // First, so that a new canary does not take the room that the primary's pods leave.
    workloads.held_config.restart_primary(cx);
    held::maintain_canary(cx, workloads, is_analysed, is_split);
    if traffic.wanted() != Some(Routing::Released) {
        workloads.maintain_primary(cx, traffic.in_effect() == Routing::CANARY);
    }
    if !is_terminating {
        snapshots::drop_unneeded(cx, workloads, is_resting);
        workloads.scaler.drop_former(cx);
    }
    match stage {
        Stage::Resting(verdict) | Stage::Unwinding { verdict, .. } => {
            restoration::maintain_restore_point(cx, workloads, Some(verdict.cause.reason))
        }
        Stage::Rolling(_) => restoration::maintain_restore_point(cx, workloads, None),
        Stage::Initializing { .. } | Stage::Terminating(_) => {}
    }
    workloads.maintain_sizes(cx);
    if let Some(PodAge {
        name, uid, ready, ..
    }) = cx.observed.misplaced_pod.clone()
    {
        cx.needs_fresh_read = true;
        // A disruption budget may also protect a pod that is not ready, and that one must go.
        cx.act(if ready {
            Action::EvictPod { name, uid }
        } else {
            Action::DeletePod { name, uid }
        });
    }
    // No write can be relied on once the Canary is gone.
    cx.effects
        .actions
        .sort_by_key(|action| matches!(action, Action::Leave(_)));
}

/// An invalid spec must not change what serves. Only the very spec that made it may keep it up.
fn may_write(cx: &Context, state: &State, stage: &Stage) -> bool {
    let is_unsurveyed =
        state.traffic.wanted().is_none() && matches!(cx.observed.survey, Survey::Unknown(_));
    match stage {
        Stage::Terminating(Termination::Dismantling | Termination::Removing) => false,
        Stage::Initializing { .. } if state.adoption.is_blocked() => false,
        Stage::Initializing { .. } if is_unsurveyed => false,
        _ if cx.spec_error.is_none() => true,
        Stage::Initializing { .. } => false,
        Stage::Resting(_) => state.spec.is_that_of(cx.plan),
        Stage::Rolling(_) | Stage::Unwinding { .. } | Stage::Terminating(_) => true,
    }
}

/// From Serin's first write on. A pause or an invalid spec does not make a deletion any safer.
pub fn keep_finalizer(cx: &mut Context, state: &State) {
    let has_begun = cx.effects.desired.is_some() || state.workloads.primary.revision().is_some();
    if has_begun && !cx.observed.has_finalizer {
        cx.effects.actions.insert(0, Action::AddFinalizer);
    }
}
