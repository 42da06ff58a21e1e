//! What holds in every step of a rollout, and how one ends.

use super::{
    analysing, promoting, reconfiguring, resting, starting, timing, undoing, unwinding, watching,
};
use crate::api::{Outcome, Phase, Reason};
use crate::rollout::Live;
use crate::rollout::analysis::{expired_gate, poll_rollback_hooks};
use crate::rollout::context::Context;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::rollout::stage::{Mode, Rollout, Stage, Substage, Verdict};
use crate::rollout::state::State;
use crate::rollout::status::invalid_spec;
use crate::rollout::workloads::crashes;

pub fn run(cx: &mut Context, state: &mut State, rollout: &mut Rollout) -> Option<Stage> {
    // A promotion that needs the target's template cannot finish once that is replaced.
    let is_cut_short = !cx.plan.sides().runs_snapshots()
        && rollout.substage.is_written()
        && !state.workloads.primary.is_written(cx);
    let can_be_replaced =
        (!rollout.substage.is_written() || is_cut_short) && cx.spec_error.is_none();
    if let Some(live) = state
        .workloads
        .revisions
        .newer(cx)
        .filter(|_| can_be_replaced)
    {
        if is_cut_short {
            state.workloads.begin_restore();
        }
        return Some(replace(cx, state, rollout, live));
    }
    if let Some(error) = cx
        .spec_error
        .filter(|_| is_cut_short && state.workloads.revisions.target_has_changed(cx))
    {
        return Some(fail(cx, state, rollout, invalid_spec(error)));
    }
    let allowance = state.policies.allowance(cx.plan, &rollout.substage);
    state
        .policies
        .observe(cx, rollout, state.workloads.primary_is_dead(cx));
    let next = check_limits(cx, rollout)
        .and_then(|()| state.policies.follow_group(cx))
        .and_then(|()| run_substage(cx, state, rollout));
    // A new or edited policy moves the end, as an edit of the spec does.
    rollout.ends_by = rollout.ends_by
        + state
            .policies
            .allowance(cx.plan, &rollout.substage)
            .saturating_sub(allowance);
    match next {
        Ok(Some(next)) => Some(Stage::Rolling(timing::enter(cx, state, rollout, next))),
        Ok(None) => Some(succeed(cx, state, rollout)),
        Err(Halt::Pending) => None,
        Err(Halt::Failed(cause)) => Some(fail(cx, state, rollout, cause)),
    }
}

/// The ends that can come in any step before the primary is written.
fn check_limits(cx: &mut Context, rollout: &Rollout) -> Flow {
    if rollout.substage.is_written() {
        return Ok(());
    }
    if let Some(error) = cx.spec_error {
        return Err(Halt::Failed(invalid_spec(error)));
    }
    let sheet = rollout.timesheet.as_ref();
    if let Some(overdue) = sheet.and_then(|sheet| sheet.expiry(&cx.clocks, cx.plan, cx.now)) {
        return Err(Halt::Failed(expired_gate(cx).unwrap_or(overdue)));
    }
    if cx.now >= rollout.ends_by {
        let message = format!(
            "The rollout had not ended by {}, because the controller was down or could not reach \
             Kubernetes. Run `serin retry` to try again.",
            rollout.ends_by
        );
        let overdue = Cause::new(Reason::DeadlineExceeded, message);
        return Err(Halt::Failed(expired_gate(cx).unwrap_or(overdue)));
    }
    cx.wake_at(rollout.ends_by);
    match rollout.substage {
        Substage::HandingOver => Ok(()),
        _ => poll_rollback_hooks(cx, rollout.scope),
    }
}

/// Gives the next substage, or `None` after the last.
fn run_substage(
    cx: &mut Context,
    state: &mut State,
    rollout: &mut Rollout,
) -> Flow<Option<Substage>> {
    if state.policies.has_finished() {
        return state.policies.await_finish(cx).map(|()| None);
    }
    let is_untried = rollout.mode != Mode::Undo || state.workloads.reconfiguration.is_some();
    if is_untried && rollout.substage.has_started() {
        crashes::watch(cx, &mut state.workloads, &rollout.substage)?;
    }
    let next = match &mut rollout.substage {
        Substage::Clearing => starting::clear(cx, state)?,
        Substage::Confirming => starting::confirm(cx, state, rollout)?,
        Substage::Preparing => starting::prepare(cx, state)?,
        Substage::Analysing(step) if rollout.mode == Mode::SkippingAnalysis => {
            analysing::skip(cx, state, step)?
        }
        Substage::Analysing(step) => analysing::run(cx, state, step, rollout.started)?,
        Substage::HandingOver => promoting::hand_over(cx, state)?,
        Substage::Promoting {
            weight,
            matched,
            returning,
        } => promoting::run(cx, state, *weight, *matched, *returning)?,
        Substage::Finalising => {
            promoting::finalise(cx, state)?;
            return state.policies.await_finish(cx).map(|()| None);
        }
    };
    Ok(Some(next))
}

fn replace(cx: &mut Context, state: &mut State, rollout: &Rollout, live: &Live) -> Stage {
    if state.workloads.revisions.is_promoted(live) {
        let verdict = resting::revert(cx, state, live);
        state.end_attempt(cx, rollout, Outcome::Reverted, &verdict.cause);
        return unwinding::begin(cx, state, verdict);
    }
    let message = format!(
        "Revision {} replaced {}.",
        live.revision.id, rollout.revision
    );
    cx.emit(Reason::Superseded, &message);
    if starting::is_fast_rollback(cx, state, live) {
        // It leaves its group, whose release cannot go on without it.
        state.policies.fail_group(cx, Reason::Reverted);
    }
    state.end_attempt(
        cx,
        rollout,
        Outcome::Superseded,
        &Cause::new(Reason::Superseded, message),
    );
    starting::begin(
        cx,
        state,
        live,
        !matches!(rollout.substage, Substage::Confirming),
    )
}

fn succeed(cx: &mut Context, state: &mut State, rollout: &Rollout) -> Stage {
    let (cause, lasting_verdict) = if let Some(done) = state.workloads.reconfiguration.take() {
        reconfiguring::finish(cx, state, rollout, done)
    } else if rollout.mode == Mode::Undo {
        let undone = undoing::finish(cx, state, rollout);
        let relapse = rollout.relapse.as_ref();
        let verdict = relapse.map(|relapse| watching::finish_undo(cx, state, relapse, &undone));
        (undone, verdict)
    } else {
        if rollout.is_fast_rollback {
            state
                .workloads
                .revisions
                .turn_down_newer_than(&rollout.revision);
        }
        state.workloads.record_promotion(&rollout.revision);
        timing::learn_pace(cx, state, rollout);
        let message = format!("Promoted revision {}.", rollout.revision);
        (Cause::new(Reason::Promoted, message), None)
    };
    state.begin_step(cx);
    state.announce_milestone(cx, &cause);
    let verdict = Verdict {
        phase: Phase::Succeeded,
        cause,
    };
    state.end_attempt(cx, rollout, Outcome::Succeeded, &verdict.cause);
    state
        .notifications
        .queue_post_rollout(cx, &rollout.revision, &verdict);
    if verdict.cause.reason == Reason::Promoted && !rollout.is_fast_rollback {
        watching::begin(cx, state);
    }
    Stage::Resting(lasting_verdict.unwrap_or(verdict))
}

pub fn fail(cx: &mut Context, state: &mut State, rollout: &Rollout, cause: Cause) -> Stage {
    let mut cause = state.policies.name_failing_peers(cx, cause);
    if let Some(relapse) = &rollout.relapse {
        cause.message = format!(
            "{} The undo did not finish. {}",
            watching::failure(relapse).message,
            cause.message
        );
    }
    state.announce_failure(cx, &cause);
    if matches!(rollout.substage, Substage::Finalising) {
        // The canary may be gone by now, and cannot cover for the restore.
        state.workloads.primary.require_surge();
    }
    state.end_attempt(cx, rollout, Outcome::Failed, &cause);
    let verdict = Verdict {
        phase: Phase::Failed,
        cause,
    };
    state
        .notifications
        .queue_post_rollout(cx, &rollout.revision, &verdict);
    unwinding::begin(cx, state, verdict)
}
