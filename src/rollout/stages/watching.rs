//! `analysis.afterPromotion`: a Canary at rest whose checks go on for a while, and what their failure does.

use super::undoing;
use crate::api::{Outcome, Phase, Reason, WatchOutcome, WatchStatus};
use crate::rollout::StoredSnapshot;
use crate::rollout::analysis::Relapse;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Pause;
use crate::rollout::flow::Cause;
use crate::rollout::stage::{Stage, Verdict};
use crate::rollout::state::State;
use crate::time::human;

/// Call this once the promotion is in the history.
pub fn begin(cx: &mut Context, state: &mut State) {
    if cx.plan.watch.is_some() {
        state.analysis.begin_watch(cx.now);
        state
            .history
            .amend_last(|past| past.watch = Some(WatchOutcome::Running));
    }
}

/// Ends a watch before its time, if one is running.
pub fn interrupt(cx: &mut Context, state: &mut State) {
    if state.analysis.end_watch(cx).is_some() {
        state
            .history
            .amend_last(|past| past.watch = Some(WatchOutcome::Interrupted));
    }
}

/// `verdict` is the one that the Canary rests on.
pub fn run(cx: &mut Context, state: &mut State, verdict: &Verdict) -> Option<Stage> {
    let noted = |note: String| {
        let message = format!("{} {note}", verdict.cause.message);
        Verdict {
            cause: Cause::new(verdict.cause.reason, message),
            ..verdict.clone()
        }
    };
    if let Some(why) = state.analysis.run_aftermath(cx) {
        let note = format!(
            "The revision that is back fails in the same way, so the release may not be at fault: {why}."
        );
        state.announce_warning(cx, &Cause::new(Reason::FailedAfterPromotion, &note));
        return Some(Stage::Resting(noted(note)));
    }
    let has_seen = state.analysis.watch()?.has_seen();
    let Some(watch) = cx.plan.watch else {
        interrupt(cx, state);
        return None;
    };
    if cx.pause(Pause::Watch).is_err() {
        let relapse = state.analysis.run_watch(cx)?;
        return Some(fail(cx, state, relapse));
    }
    let lasted = human(watch.duration);
    let (outcome, note) = match has_seen {
        true => (
            WatchOutcome::Passed,
            format!("No check failed it in the {lasted} after that."),
        ),
        false => (
            WatchOutcome::NoData,
            format!("It was watched for {lasted}, but no check had data."),
        ),
    };
    state.analysis.end_watch(cx);
    state.history.amend_last(|past| past.watch = Some(outcome));
    match has_seen {
        true => cx.emit(
            Reason::WatchEnded,
            format!("{} {note}", verdict.cause.message),
        ),
        false => state.announce_warning(
            cx,
            &Cause::new(
                Reason::WatchEnded,
                format!("{} {note}", verdict.cause.message),
            ),
        ),
    }
    Some(Stage::Resting(noted(note)))
}

pub fn failure(relapse: &Relapse) -> Cause {
    let message = format!("The release failed after its promotion: {}.", relapse.cause);
    Cause::new(Reason::FailedAfterPromotion, message)
}

/// What a failure would put back, or why it would not.
fn way_back<'a>(cx: &Context<'a>, state: &State) -> Result<&'a StoredSnapshot, String> {
    if cx.plan.watch.is_none_or(|watch| !watch.undoes) {
        return Err("It stays in place; `serin undo` puts the revision before back.".into());
    }
    let earlier =
        undoing::earlier(cx, state).map_err(|why| format!("It cannot be undone. {why}"))?;
    let revision = &earlier.revision.id;
    if !state.workloads.revisions.is_proven(revision) || state.analysis.was_primary_broken() {
        return Err(format!(
            "It stays in place, because revision {revision} had failed too; `serin undo` puts that back."
        ));
    }
    Ok(earlier)
}

fn fail(cx: &mut Context, state: &mut State, relapse: Relapse) -> Stage {
    let way_back = way_back(cx, state);
    let action = way_back.as_ref().map_or_else(String::clone, |earlier| {
        format!("Putting back revision {}.", earlier.revision.id)
    });
    let cause = failure(&relapse);
    let verdict = Verdict {
        phase: Phase::Failed,
        cause: Cause::new(cause.reason, format!("{} {action}", cause.message)),
    };
    state.analysis.end_watch(cx);
    state.history.amend_last(|past| {
        (past.outcome, past.reason, past.watch) =
            (Outcome::Failed, cause.reason, Some(WatchOutcome::Failed));
        past.message.clone_from(&verdict.cause.message);
    });
    state.announce_failure(cx, &verdict.cause);
    if let Some(revision) = state.workloads.revisions.promoted().cloned() {
        state
            .notifications
            .queue_post_rollout(cx, &revision, &verdict);
        state.workloads.revisions.turn_down(revision);
    }
    let Ok(earlier) = way_back else {
        return Stage::Resting(verdict);
    };
    let mut undo = undoing::begin(cx, state, earlier);
    undo.relapse = Some(relapse);
    Stage::Rolling(undo)
}

/// Gives the verdict to rest on, once the earlier revision is back.
pub fn finish_undo(
    cx: &mut Context,
    state: &mut State,
    relapse: &Relapse,
    undone: &Cause,
) -> Verdict {
    state.analysis.begin_aftermath(cx, relapse.symptom.clone());
    let cause = failure(relapse);
    let message = format!(
        "{} {} Fix the cause, and push a new revision.",
        cause.message, undone.message
    );
    Verdict {
        phase: Phase::Failed,
        cause: Cause::new(cause.reason, message),
    }
}

/// Says before a rollout that its watch will not be able to undo it.
pub fn warning_at_start(cx: &mut Context, state: &State) -> Option<String> {
    cx.plan.watch.filter(|watch| watch.undoes)?;
    let (workloads, target) = (&state.workloads, cx.observed.target.found());
    let why = if cx.plan.sides().undo_obstacle().is_some() {
        format!("Serin cannot undo a release of a {}", cx.plan.target_kind)
    } else if target.is_some_and(|side| workloads.ports.would_move(cx, &side.ports)) {
        "it listens on another port than the revision before".into()
    } else if workloads
        .revisions
        .promoted()
        .is_some_and(|id| workloads.revisions.is_turned_down(id))
    {
        "the revision before has failed after its own promotion".into()
    } else {
        return None;
    };
    let warning = format!("A failure after its promotion will only alert, because {why}.");
    cx.emit_warning(Reason::SpecWarning, &warning);
    Some(warning)
}

pub fn status(cx: &Context, state: &State) -> Option<WatchStatus> {
    let watch = state.analysis.watch()?;
    Some(WatchStatus {
        until: cx
            .clocks
            .pause(Pause::Watch)
            .and_then(|clock| clock.deadline()),
        undoes: way_back(cx, state).is_ok(),
        suspicion: watch.suspicion().map(String::from),
    })
}

/// `promoted` is the cause of the promotion that is watched.
pub fn cause(cx: &Context, state: &State, promoted: &Cause) -> Option<Cause> {
    let WatchStatus {
        until,
        undoes,
        suspicion,
    } = status(cx, state)?;
    let until = until.map(|end| format!(" until {end}")).unwrap_or_default();
    let action = if undoes { "is undone" } else { "only alerts" };
    let suspicion = suspicion
        .map(|told| format!(" It looks bad: {told}."))
        .unwrap_or_default();
    let message = format!(
        "{} Its checks go on{until}, and a failure {action}.{suspicion}",
        promoted.message
    );
    Some(Cause::new(Reason::Watching, message))
}
