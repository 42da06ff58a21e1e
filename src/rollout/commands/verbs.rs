//! What each command does. Both the answer and the refusal are sentences for the person who asked.

use super::signature::Signature;
use crate::api::{Command, HoldCause, Outcome, Reason, Verb};
use crate::plan::parse_duration;
use crate::rollout::Live;
use crate::rollout::analysis::expired_gate;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::Cause;
use crate::rollout::stage::{Mode, Rollout, Stage, Verdict};
use crate::rollout::stages::{reconfiguring, rolling, starting, timing, undoing};
use crate::rollout::state::State;
use crate::rollout::status::{invalid_spec, progress};
use crate::rollout::workloads::{Reconfiguration, StaleConfigs};
use crate::text::excerpt;
use crate::time::human;

type Answer = Result<String, String>;

pub fn execute(
    cx: &mut Context,
    state: &mut State,
    stage: &mut Stage,
    command: &Command,
) -> Answer {
    if cx.observed.deleting {
        return Err("The Canary is being deleted.".into());
    }
    match command.action {
        Verb::Other(word) => Err(format!(
            "This version of the controller has no command `{word}`; check its spelling, or upgrade the controller."
        )),
        Verb::Pause => pause(state),
        Verb::Resume => resume(cx, state),
        _ if cx.plan.suspend => Err("The Canary is suspended; unset spec.suspend first.".into()),
        Verb::Abort => abort(cx, state, stage, &Signature::of(command)),
        _ if state.commands.paused => Err("The Canary is paused; resume it first.".into()),
        Verb::Approve => approve(cx, state, stage, command.gate.as_deref()),
        Verb::Extend => extend(cx, stage, command.by.as_deref()),
        Verb::Promote => promote(cx, state, stage),
        Verb::Force => force(cx, state, stage),
        Verb::Retry => retry(cx, state, stage),
        Verb::Undo => undo(cx, state, stage),
        Verb::Reconfigure => reconfigure(cx, state, stage, &command.only),
        Verb::Start => start(cx, state, stage, command.reason.as_deref()),
    }
}

fn pause(state: &mut State) -> Answer {
    if std::mem::replace(&mut state.commands.paused, true) {
        return Err("The Canary is paused already.".into());
    }
    let share = state.traffic.in_effect();
    Ok(format!(
        "No clock runs and nothing is checked. The canary keeps {share}."
    ))
}

fn resume(cx: &Context, state: &mut State) -> Answer {
    match (std::mem::take(&mut state.commands.paused), cx.plan.suspend) {
        (true, false) => Ok("The clocks run again.".into()),
        (true, true) => Ok("The pause is over, but spec.suspend still holds the Canary.".into()),
        (false, true) => Err("It is held by spec.suspend, not by a pause; unset that.".into()),
        (false, false) => Err("The Canary is not paused.".into()),
    }
}

fn running(stage: &mut Stage) -> Result<&mut Rollout, String> {
    match stage {
        Stage::Rolling(rollout) => Ok(rollout),
        _ => Err("No rollout is running.".into()),
    }
}

/// Refuses to help on a revision that is about to end.
fn require_current_revision(cx: &Context, state: &State) -> Result<(), String> {
    if let Some(error) = cx.spec_error {
        return Err(invalid_spec(error).message);
    }
    let revisions = &state.workloads.revisions;
    if revisions.target_has_changed(cx) && !revisions.is_held_back(cx) {
        return Err(format!("{} holds a newer revision.", cx.plan.target));
    }
    Ok(())
}

fn abort(cx: &mut Context, state: &mut State, stage: &mut Stage, by: &Signature) -> Answer {
    let rollout = running(stage)?;
    if state.policies.has_finished() {
        return Err("It is promoted, and has told its group so; run `serin undo` once the group has finished.".into());
    }
    let answer = format!("Rolling back revision {}.", rollout.revision);
    let signed = by.sentences();
    let message = match rollout.mode {
        _ if state.workloads.reconfiguration.is_some() => {
            format!("The change of config was aborted by command.{signed}")
        }
        Mode::Undo => format!("The undo was aborted by command.{signed}"),
        _ => format!("Aborted by command.{signed} Push a new revision, or run `serin retry`."),
    };
    *stage = rolling::fail(cx, state, rollout, Cause::new(Reason::Aborted, message));
    Ok(if std::mem::take(&mut state.commands.paused) {
        format!("{answer} That ends the pause.")
    } else {
        answer
    })
}

fn approve(cx: &mut Context, state: &mut State, stage: &mut Stage, named: Option<&str>) -> Answer {
    let rollout = running(stage)?;
    require_current_revision(cx, state)?;
    let (wait, gate) = progress::gate(cx, rollout).ok_or("The rollout is not at a gate.")?;
    if named != Some(&gate.id) {
        let named = named.map_or("no gate".into(), |named| excerpt(named, 100));
        return Err(format!(
            "It names {named}, but the rollout is at {}.",
            gate.id
        ));
    }
    if gate.deadline <= cx.now {
        return Err(format!("The gate expired at {}.", gate.deadline));
    }
    cx.clocks.forget(&wait);
    let subject = wait.subject();
    if let Wait::Gate(kind, name) = wait {
        state.analysis.approve(kind, &name);
    }
    Ok(format!("Opened the gate {subject}."))
}

fn extend(cx: &mut Context, stage: &mut Stage, by: Option<&str>) -> Answer {
    let by = by.ok_or("It has no duration; set `by`, such as 30m.")?;
    let by = parse_duration(by).map_err(|problem| format!("`by`: {problem}."))?;
    if by.is_zero() {
        return Err("`by` must be longer than zero.".into());
    }
    let wait = cx
        .clocks
        .nearest()
        .map(|(clock, deadline)| (clock.subject.clone(), deadline));
    let whole = running(stage).ok().and_then(|rollout| rollout.deadline());
    let first = wait
        .iter()
        .map(|(_, deadline)| *deadline)
        .chain(whole)
        .min();
    let first = first.ok_or("No deadline is running.")?;
    if first <= cx.now {
        return Err(format!("The deadline passed at {first}."));
    }
    let (by_text, mut moved) = (human(by), Vec::new());
    if let Some((wait, deadline)) = wait {
        cx.clocks.extend(&wait, by);
        moved.push(format!(
            "the deadline of {} by {by_text}, to {}",
            wait.subject(),
            deadline + by
        ));
    }
    if let Stage::Rolling(rollout) = stage {
        rollout.ends_by = rollout.ends_by + by;
        // More time for a wait would be of no use if the whole rollout ran out of it first.
        if let Some((sheet, deadline)) = rollout.timesheet.as_mut().zip(whole) {
            sheet.extend(by);
            moved.push(format!(
                "the rolloutDeadline by {by_text}, to {}",
                deadline + by
            ));
        }
    }
    Ok(format!("Moved {}.", moved.join(", and ")))
}

fn promote(cx: &Context, state: &State, stage: &mut Stage) -> Answer {
    let rollout = running(stage)?;
    let is_promoting = rollout.substage.has_passed_analysis();
    if is_promoting || rollout.mode != Mode::Planned {
        return Err("The analysis is over already.".into());
    }
    require_current_revision(cx, state)?;
    if let Some(expiry) = expired_gate(cx) {
        return Err(expiry.message);
    }
    rollout.mode = Mode::SkippingAnalysis;
    rollout.steps_before_skip = cx.old_status.rollout.as_ref().map(|shown| shown.step);
    timing::expect_afresh(cx, state, rollout);
    Ok(format!(
        "Skipping the remaining gates and checks. Revision {} is promoted once its pods are ready.",
        rollout.revision
    ))
}

fn force(cx: &Context, state: &mut State, stage: &mut Stage) -> Answer {
    require_current_revision(cx, state)?;
    let (revision, opening) = match running(stage) {
        Ok(rollout) => (rollout.revision.clone(), "Revision"),
        Err(_) => (
            unpromoted(cx, state, stage)?.revision.id.clone(),
            "Once it is retried, revision",
        ),
    };
    let answer = format!(
        "{opening} {revision} may take the room of every pod of {}, which means downtime.",
        cx.plan.primary_title()
    );
    state.workloads.capacity.force(revision);
    Ok(answer)
}

fn start(cx: &Context, state: &mut State, stage: &mut Stage, reason: Option<&str>) -> Answer {
    let rollout = running(stage)?;
    require_current_revision(cx, state)?;
    let reason = reason
        .and_then(Command::kept_reason)
        .ok_or("It has no reason; set `reason`.")?;
    let hold = cx
        .old_status
        .rollout
        .as_ref()
        .and_then(|shown| shown.hold.as_ref());
    let hold = hold.ok_or("No policy holds the rollout.")?;
    let policy = hold.policy.as_deref().unwrap_or("its policy");
    if hold.cause == HoldCause::Group {
        return Err(format!(
            "It waits for its group under {policy}, and a group cannot be skipped."
        ));
    }
    if !hold.allows_override {
        return Err(format!(
            "It is held by {policy}, which does not have allowOverride: true."
        ));
    }
    state.policies.skip_overridable();
    Ok(format!(
        "Revision {} skips {policy}, for this reason: {reason}",
        rollout.revision
    ))
}

fn retry(cx: &mut Context, state: &mut State, stage: &mut Stage) -> Answer {
    require_current_revision(cx, state)?;
    let live = unpromoted(cx, state, stage)?;
    *stage = starting::begin(cx, state, live, matches!(stage, Stage::Unwinding { .. }));
    Ok(format!("Running revision {} again.", live.revision.id))
}

/// What the target holds, if its rollout has ended and the primary does not run it.
fn unpromoted<'a>(cx: &Context<'a>, state: &State, stage: &Stage) -> Result<&'a Live, String> {
    require_verdict(stage)?;
    let live = state
        .workloads
        .revisions
        .live(cx)
        .map_err(|why| format!("{why}."))?;
    if state.workloads.revisions.promoted() == Some(&live.revision.id) {
        return Err(format!("{} holds the promoted revision.", cx.plan.target));
    }
    Ok(live)
}

fn undo(cx: &mut Context, state: &mut State, stage: &mut Stage) -> Answer {
    if !undoing::applies_in(stage) {
        require_verdict(stage)?;
    }
    let snapshot = undoing::earlier(cx, state)?;
    let (revision, images) = (&snapshot.revision.id, snapshot.images.join(", "));
    if let Stage::Rolling(rollout) = stage {
        let message = format!("It had not started when `undo` put back revision {revision}.");
        state.end_attempt(
            cx,
            rollout,
            Outcome::Reverted,
            &Cause::new(Reason::Reverted, message),
        );
    }
    *stage = Stage::Rolling(undoing::begin(cx, state, snapshot));
    Ok(format!("Putting back revision {revision} ({images})."))
}

fn reconfigure(cx: &mut Context, state: &mut State, stage: &mut Stage, only: &[String]) -> Answer {
    let verdict = require_verdict(stage)?;
    require_current_revision(cx, state)?;
    if verdict.cause.reason == Reason::InvalidSpec {
        return Err("The target's revision is about to be rolled out again.".into());
    }
    let (from, revision) = StaleConfigs::with_live_config(cx, &state.workloads.revisions, only)?;
    let answer = format!(
        "Giving {} the live config with its present template, as revision {}.",
        cx.plan.primary_title(),
        revision.id
    );
    let wanted = Reconfiguration {
        from,
        revision,
        phase: verdict.phase,
        reason: verdict.cause.reason,
    };
    *stage = reconfiguring::begin(cx, state, wanted);
    Ok(answer)
}

fn require_verdict(stage: &Stage) -> Result<&Verdict, String> {
    match stage {
        Stage::Resting(verdict) | Stage::Unwinding { verdict, .. } => Ok(verdict),
        Stage::Rolling(_) => Err("A rollout is running; abort it first.".into()),
        Stage::Initializing { .. } | Stage::Terminating(_) => {
            Err("The Canary is not initialized; that goes on by itself once it can.".into())
        }
    }
}
