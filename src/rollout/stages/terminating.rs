//! A deleted Canary gives its app back, and stops no service on the way.
//!
//! ```text
//! HandingBack ─► Dismantling        the target serves, and the primary goes
//!      ▼
//! Withdrawing ─► Leaving            the target may not serve or cannot, so the primary stays
//!
//! any ─► Removing                   the target is gone too, so nothing stays
//! ```

use super::unwinding;
use crate::api::Reason;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::rollout::stage::{FinalMessage, Mode, Stage, Termination};
use crate::rollout::state::State;
use crate::router::Routing;
use crate::workload::sides::{HandBack, Milestone};

pub fn begin(cx: &mut Context, state: &mut State, interrupted: &Stage) -> Stage {
    keep_verdict(cx, state, interrupted);
    state.begin_step(cx);
    state.workloads.stop_preparing_canary();
    let is_new = state.workloads.revisions.promoted().is_none()
        && (state.workloads.primary.revision().is_some() || cx.observed.primary.is_missing());
    Stage::Terminating(if cx.observed.target.is_missing() {
        remove(cx, state)
    } else if state.traffic.wanted().is_some() {
        cx.emit(Reason::Terminating, first_words(cx, state));
        Termination::HandingBack
    } else if is_new {
        // The target never stopped serving.
        Termination::Dismantling
    } else {
        let why = Cause::new(Reason::CleanupIncomplete, "It was never initialized.");
        leave(cx, state, why.into())
    })
}

pub fn run(cx: &mut Context, state: &mut State, termination: &Termination) -> Option<Stage> {
    let next = match termination {
        Termination::Removing => {
            cx.act(Action::RemoveAll);
            match cx.require::<()>(Wait::Finalizer, Err("its objects are being deleted".into())) {
                // Garbage collection takes the rest, since both of their owners are gone.
                Err(Halt::Failed(_)) => cx.act(Action::RemoveFinalizer),
                Ok(()) | Err(Halt::Pending) => {}
            }
            return None;
        }
        _ if cx.observed.target.is_missing() => remove(cx, state),
        Termination::HandingBack => match hand_back(cx, state) {
            Ok(()) => dismantle(cx),
            Err(Halt::Pending) => return None,
            Err(Halt::Failed(why)) => {
                // The promoted revision may have been put back a moment ago.
                cx.needs_fresh_read = true;
                state.workloads.canary.cancel_scaling();
                state.begin_step(cx);
                Termination::Withdrawing(why.into())
            }
        },
        Termination::Dismantling if must_restore_template(cx, state) => Termination::HandingBack,
        Termination::Dismantling => {
            cx.act(Action::Dismantle);
            match cx.require::<()>(Wait::Finalizer, Err("the primary is being deleted".into())) {
                Err(Halt::Failed(why)) => leave(cx, state, why.into()),
                Ok(()) | Err(Halt::Pending) => return None,
            }
        }
        Termination::Withdrawing(why) => match withdraw(cx, state) {
            Ok(()) => leave(cx, state, why.clone()),
            Err(Halt::Pending) => return None,
            Err(Halt::Failed(stuck)) => {
                state.workloads.capacity.scale_back();
                let mut messages = vec![why.message.as_str(), &stuck.message];
                messages.dedup();
                let message = messages.join(" ");
                leave(cx, state, Cause { message, ..stuck }.into())
            }
        },
        Termination::Leaving(why) => {
            cx.act(Action::Leave(why.message.clone()));
            return None;
        }
    };
    Some(Stage::Terminating(next))
}

/// A revision that has passed its analysis counts as promoted, and one that was undone does not.
fn keep_verdict(cx: &Context, state: &mut State, interrupted: &Stage) {
    let Stage::Rolling(rollout) = interrupted else {
        return;
    };
    if state.workloads.reconfiguration.take().is_some() {
        // Its config was never judged, so the primary goes back to what was promoted.
    } else if rollout.mode == Mode::Undo {
        state.workloads.record_undo();
    } else if rollout.substage.is_written() && !state.workloads.revisions.target_has_changed(cx) {
        state.workloads.record_promotion(&rollout.revision);
    } else if state.workloads.needs_restore() && !state.workloads.primary.is_written(cx) {
        // The promotion is given up, so it must not be written after all.
        state.workloads.begin_restore();
    }
}

fn first_words(cx: &Context, state: &State) -> String {
    let target = &cx.plan.target;
    match state.workloads.revisions.promoted() {
        Some(promoted) if must_restore_template(cx, state) => format!(
            "{target} holds a revision that was not promoted. Serin writes the template of {promoted} \
             back before it lets {target} release by itself."
        ),
        _ => format!("Handing the traffic back to {target}."),
    }
}

/// Whether the target is known to hold a revision that failed, was undone or is yet to be judged.
fn holds_unpromoted_revision(cx: &Context, state: &State) -> bool {
    let revisions = &state.workloads.revisions;
    revisions.promoted().is_some()
        && revisions
            .live(cx)
            .is_ok_and(|live| !revisions.is_promoted(live))
}

fn must_restore_template(cx: &Context, state: &State) -> bool {
    cx.plan.sides().hand_back() == HandBack::RestoreTemplate && holds_unpromoted_revision(cx, state)
}

fn hand_back(cx: &mut Context, state: &mut State) -> Flow {
    match cx.plan.sides().hand_back() {
        HandBack::ScaleUp => scale_target_up(cx, state),
        HandBack::RestoreTemplate => restore_template(cx, state),
    }
}

fn scale_target_up(cx: &mut Context, state: &mut State) -> Flow {
    if holds_unpromoted_revision(cx, state) {
        let (kind, target) = (cx.plan.target_kind, &cx.plan.target);
        let why = format!("{kind} {target} does not hold the promoted revision.");
        return Err(Halt::Failed(Cause::new(Reason::CleanupIncomplete, why)));
    }
    state.workloads.primary.end_restore(cx);
    state.workloads.capacity.scale_back();
    let is_released = state.traffic.wanted() == Some(Routing::Released);
    if !is_released || cx.observed.target.is_down() {
        state.steer(cx, Routing::PRIMARY);
    }
    cx.require(Wait::Finalizer, state.workloads.revisions.live(cx))?;
    if !is_released {
        state.workloads.match_primary_size(cx);
        state.workloads.canary.unpin();
    }
    state.workloads.await_released_target(cx)?;
    release_route(cx, state)
}

fn restore_template(cx: &mut Context, state: &mut State) -> Flow {
    cx.require(Wait::Finalizer, state.workloads.revisions.live(cx))?;
    if state.workloads.revisions.promoted().is_some() {
        let is_split =
            state.traffic.reaches_canary() && state.traffic.wanted() != Some(Routing::Released);
        let has_canary = cx.plan.is_held && (is_split || !cx.observed.target.is_stopped());
        let is_whole = !state.workloads.needs_restore() && !state.workloads.capacity.is_short();
        if must_restore_template(cx, state) || !is_whole || has_canary {
            unwinding::roll_back(cx, state)?;
        } else if is_split && cx.observed.target.is_down() {
            state.steer(cx, Routing::PRIMARY);
        }
        await_written_primary(cx, state)?;
    }
    if let Some(promoted) = state.workloads.revisions.promoted()
        && must_restore_template(cx, state)
    {
        cx.needs_fresh_read = true;
        cx.act(Action::RestoreTemplate(promoted.clone()));
        return cx.require(
            Wait::Finalizer,
            Err("its template is being put back".into()),
        );
    }
    release_route(cx, state)
}

fn release_route(cx: &mut Context, state: &mut State) -> Flow {
    state.traffic.route(cx, Routing::Released);
    cx.require(Wait::Finalizer, state.traffic.route_acceptance(cx))?;
    state.traffic.await_drain(cx)
}

/// As after a failed rollout: the primary gets all traffic, and the canary's pods stop.
fn withdraw(cx: &mut Context, state: &mut State) -> Flow {
    if state.workloads.revisions.promoted().is_none() {
        // No revision has been judged, so the target may as well keep its pods.
        state.steer(cx, Routing::PRIMARY);
        return state.traffic.await_route(cx);
    }
    unwinding::roll_back(cx, state)?;
    await_written_primary(cx, state)
}

fn await_written_primary(cx: &mut Context, state: &State) -> Flow {
    let written = state.workloads.primary.is_written(cx).then_some(());
    let missing = "the primary is yet to be given the promoted revision";
    cx.require(Wait::Finalizer, written.ok_or(missing.into()))
}

fn dismantle(cx: &mut Context) -> Termination {
    cx.needs_fresh_read = true;
    cx.emit(Reason::Terminated, cx.plan.describe(Milestone::HandedBack));
    Termination::Dismantling
}

fn remove(cx: &mut Context, state: &mut State) -> Termination {
    let (kind, target) = (cx.plan.target_kind, &cx.plan.target);
    let message = format!("{kind} {target} is gone too; deleting all that Serin made for it.");
    state.begin_step(cx);
    cx.needs_fresh_read = true;
    cx.emit(Reason::Terminated, message);
    Termination::Removing
}

fn leave(cx: &mut Context, state: &mut State, why: FinalMessage) -> Termination {
    state.begin_step(cx);
    let target = &cx.plan.target;
    let has_pods = cx.plan.sides().can_stop_canary() && cx.observed.target.replicas().is_some();
    let left = if has_pods || state.traffic.reaches_canary() {
        format!("Both sides of {target} are left running, with their Services and the route.")
    } else {
        cx.plan.describe(Milestone::LeftServing)
    };
    // The advice comes first, so that a long cause cannot push it out of an Event.
    let message = format!(
        "{left} To hand the app back, apply the Canary again, give {target} a revision that is \
         promoted, and delete the Canary once more. Deleting {target} removes everything. {}",
        why.message
    );
    cx.needs_fresh_read = true;
    cx.emit_warning(Reason::CleanupIncomplete, &message);
    Termination::Leaving(FinalMessage { message, ..why })
}
