//! `revertOnDeletion`: the target takes the traffic back before the primary goes.

use crate::api::Reason;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::rollout::stage::{LastWord, Stage, Termination};
use crate::rollout::state::State;
use crate::router::Routing;

pub fn begin(cx: &mut Context, state: &mut State) -> Stage {
    state.workloads.end_restore(cx);
    state.begin_step(cx);
    state.workloads.stop_preparing_canary();
    state.workloads.repay_loan();
    if state.traffic.wanted().is_some() {
        cx.emit(
            Reason::Terminating,
            format!("Handing the traffic back to {}.", cx.plan.target),
        );
        Stage::Terminating(Termination::HandingBack)
    } else if state.workloads.primary_revision().is_some()
        && state.workloads.revisions().promoted().is_none()
    {
        // The target never stopped serving.
        Stage::Terminating(Termination::Dismantling)
    } else {
        let why = Cause::new(Reason::CleanupIncomplete, "It was never initialized.");
        leave(cx, state, why)
    }
}

pub fn run(cx: &mut Context, state: &mut State, termination: &Termination) -> Option<Stage> {
    let progress = match termination {
        Termination::HandingBack => hand_back(cx, state),
        Termination::Dismantling => {
            cx.act(Action::Dismantle);
            cx.require(Wait::Finalizer, Err("the primary is being deleted".into()))
        }
        Termination::Leaving(_) => {
            cx.act(Action::RemoveFinalizer);
            return None;
        }
    };
    match progress {
        Ok(()) => {
            let (primary, target) = (cx.plan.primary_name(), &cx.plan.target);
            cx.needs_fresh_read = true;
            cx.emit(
                Reason::Terminated,
                match cx.plan.is_in_place {
                    true => format!("{target} releases its revisions by itself again."),
                    false => format!("{target} serves again; deleting {primary}."),
                },
            );
            Some(Stage::Terminating(Termination::Dismantling))
        }
        Err(Halt::Pending) => None,
        Err(Halt::Failed(cause)) => {
            // This is final, and the promoted revision may have been put back a moment ago.
            cx.needs_fresh_read = true;
            Some(leave(cx, state, cause))
        }
    }
}

fn hand_back(cx: &mut Context, state: &mut State) -> Flow {
    let (kind, target) = (cx.plan.target_kind, &cx.plan.target);
    let refuse = |why: String| Err(Halt::Failed(Cause::new(Reason::CleanupIncomplete, why)));
    if cx.seen.target.is_missing() {
        return refuse(format!("{kind} {target} is gone."));
    }
    let revisions = state.workloads.revisions();
    let is_adopting = revisions.promoted().is_none();
    if (revisions.live(cx)).is_ok_and(|live| !is_adopting && !revisions.is_promoted(live)) {
        return refuse(format!(
            "{kind} {target} does not hold the promoted revision."
        ));
    }
    if cx.plan.is_in_place {
        // The primary's pods are the target's own.
        state.traffic.route(cx, Routing::Released);
        cx.require(Wait::Finalizer, state.traffic.route_acceptance(cx))?;
        return state.traffic.await_drain(cx);
    }
    let is_released = state.traffic.wanted() == Some(Routing::Released);
    if !is_released || cx.seen.target.is_down() {
        state.steer(cx, Routing::PRIMARY);
    }
    cx.require(Wait::Finalizer, state.workloads.revisions().live(cx))?;
    if !is_released {
        state.workloads.match_primary_size(cx);
        state.workloads.release_size();
    }
    state.workloads.await_released_target(cx)?;
    state.traffic.route(cx, Routing::Released);
    cx.require(Wait::Finalizer, state.traffic.route_acceptance(cx))?;
    state.traffic.await_drain(cx)
}

fn leave(cx: &mut Context, state: &mut State, why: Cause) -> Stage {
    state.workloads.cancel_resize();
    state.begin_step(cx);
    let target_serves =
        state.traffic.wanted() == Some(Routing::Released) && cx.seen.target.is_serving();
    if state.traffic.wanted().is_some() && !target_serves {
        state.steer(cx, Routing::PRIMARY);
    }
    let primary = cx.plan.primary_name();
    let message = format!(
        "{} Releasing the Canary, and leaving {primary}, its Services and the route in place.",
        why.message
    );
    cx.emit_warning(Reason::CleanupIncomplete, &message);
    Stage::Terminating(Termination::Leaving(LastWord {
        message,
        quoted_problems: why.quoted_problems,
    }))
}
