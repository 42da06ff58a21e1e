//! The start of a rollout: old pods out, the start gates and the policies, new pods in.

use super::{analysing, retiring, timing, watching};
use crate::api::{Reason, StepId};
use crate::plan::{HookKind, Routing};
use crate::rollout::Live;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Timesheet, Wait};
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::rollout::stage::{Mode, Rollout, Stage, Substage};
use crate::rollout::state::State;
use crate::rollout::status::progress;
use crate::rollout::workloads::config_restart;
use crate::rollout::workloads::preemption;
use crate::time::human;
use crate::workload::Revision;

/// `interrupts` says that an earlier rollout may have left pods or traffic behind.
pub fn begin(cx: &mut Context, state: &mut State, live: &Live, interrupts: bool) -> Stage {
    state.workloads.turn_to(&live.revision);
    let has_old_pods = state.analysis.exposure().is_ongoing()
        || state
            .workloads
            .old_pods
            .may_have_other_config(&live.revision)
        || state.traffic.reaches_canary();
    let substage = if interrupts || has_old_pods {
        Substage::Clearing
    } else {
        Substage::Confirming
    };
    let is_fast = is_fast_rollback(cx, state, live);
    let mode = if is_fast {
        Mode::SkippingAnalysis
    } else {
        Mode::Planned
    };
    let rollout = attempt(cx, state, &live.revision, &live.images, (substage, mode));
    let (revision, images) = (&rollout.revision, rollout.images.join(", "));
    let bound = human(rollout.ends_by.since(cx.now));
    let mut message = format!(
        "Rolling out revision {revision} ({images}). It ends within {bound} at the latest."
    );
    let note = match is_fast {
        true => Some("It was promoted lately, so it skips the steps, gates and policies.".into()),
        false => watching::warning_at_start(cx, state),
    };
    message.extend(note.iter().map(|note| format!(" {note}")));
    state.announce_milestone(cx, &Cause::new(Reason::RolloutStarted, message));
    note.iter()
        .filter(|_| is_fast)
        .for_each(|note| cx.emit(Reason::FastRollback, note));
    Stage::Rolling(rollout)
}

pub fn is_fast_rollback(cx: &Context, state: &State, live: &Live) -> bool {
    cx.plan.fast_rollback && state.workloads.revisions.is_proven(&live.revision.id)
}

/// A new attempt, which inherits nothing from the one before.
pub fn attempt(
    cx: &mut Context,
    state: &mut State,
    revision: &Revision,
    images: &[String],
    (substage, mode): (Substage, Mode),
) -> Rollout {
    watching::interrupt(cx, state);
    state.begin_step(cx);
    state.workloads.begin_attempt(&revision.id);
    state.workloads.held_config.begin_attempt(cx);
    state.spec.begin_attempt(cx.plan);
    state.analysis.begin_attempt();
    state.history.begin_attempt();
    let mut rollout = Rollout {
        revision: revision.id.clone(),
        images: progress::shown(images),
        changes: progress::changes(cx, &state.workloads.revisions, revision, images),
        mode,
        steps_before_skip: None,
        is_fast_rollback: mode == Mode::SkippingAnalysis,
        relapse: None,
        started: cx.now,
        ends_by: cx.now,
        expected_end: None,
        timesheet: Some(Timesheet::new(cx.plan, cx.now)),
        scope: cx.calls.fresh_scope(),
        replicas: state.workloads.own_replicas(cx),
        substage,
    };
    state
        .policies
        .begin_attempt(cx, &rollout, state.workloads.primary_is_dead(cx));
    rollout.ends_by = cx.now + state.longest_remaining(cx, &rollout);
    timing::expect_afresh(cx, state, &mut rollout);
    rollout
}

pub fn clear(cx: &mut Context, state: &mut State) -> Flow<Substage> {
    // Traffic stays as it is during the first wait, unless a side goes down.
    state.steer(cx, state.traffic.present());
    state.workloads.await_primary_capacity(cx)?;
    state.steer(cx, Routing::PRIMARY);
    preemption::evict_canary(cx, &mut state.workloads);
    match state.workloads.await_restore(cx) {
        // A primary that does not come back must not block its fix.
        Err(Halt::Failed(_)) => state.workloads.primary.end_restore(cx),
        other => other?,
    }
    state.workloads.capacity.scale_back();
    let is_stale = state
        .workloads
        .old_pods
        .are_stale(&state.workloads.revisions);
    if state.workloads.primary_serves(cx)
        || cx.observed.target.is_stopped()
        || is_stale && cx.observed.target.is_down()
    {
        retiring::stop_canary(cx, state)?;
    } else if preemption::primary_is_returning(cx, &state.workloads) {
        // There is no room for the canary's pods to roll in place.
        retiring::retire_canary(cx, state, Wait::CanaryStop)?;
    } else if is_stale {
        state.workloads.config_restart.schedule();
    }
    // Otherwise the canary is the last side that can serve, and its pods roll in place.
    state.begin_step(cx);
    Ok(Substage::Confirming)
}

pub fn confirm(cx: &mut Context, state: &mut State, rollout: &mut Rollout) -> Flow<Substage> {
    state.steer(cx, Routing::PRIMARY);
    state.workloads.capacity.scale_back();
    if rollout.mode == Mode::Planned {
        state.await_gates(cx, cx.plan.hooks_of(HookKind::ConfirmRollout))?;
    }
    state.workloads.await_idle_primary(cx)?;
    let takes = timing::after(cx, state, rollout);
    let admitted = state.policies.await_start(cx, rollout, takes);
    if let Some(start) = state.policies.hold().and_then(|hold| hold.expected_start) {
        rollout.expected_end = Some(start + takes);
    }
    let is_idle = state.workloads.primary_serves(cx) && !state.traffic.reaches_canary();
    if is_idle && state.policies.must_stop_pods(cx) {
        rollout.replicas = state.workloads.own_replicas(cx).or(rollout.replicas);
        state.workloads.canary.stop(cx);
    }
    admitted?;
    state.begin_step(cx);
    state.workloads.start_canary(cx, rollout.replicas);
    Ok(Substage::Preparing)
}

pub fn prepare(cx: &mut Context, state: &mut State) -> Flow<Substage> {
    state.steer(cx, Routing::PRIMARY);
    config_restart::run(cx, &mut state.workloads)?;
    state.workloads.await_canary(cx)?;
    state.workloads.old_pods.clear();
    state.analysis.begin_exposure(cx.now);
    Ok(analysing::begin(cx, StepId::START))
}
