//! The public status, derived from the state.

use super::cause::{self, invalid_spec};
use super::conditions::{conclude, phase};
use super::{harm, progress, route};
use crate::api::{CanaryStatus, Phase, Reason, Requests, SideStatus, UndoTarget, Waiting};
use crate::plan::SpecError;
use crate::rollout::context::Context;
use crate::rollout::decision::MAX_MESSAGE_BYTES;
use crate::rollout::flow::Cause;
use crate::rollout::stage::Stage;
use crate::rollout::stages::{undoing, watching};
use crate::rollout::state::State;
use crate::rollout::takeover::{shown_checksums, shown_revisions};
use crate::rollout::workloads::problems;
use crate::rollout::{Decision, Event, Memory, Seen, commands};
use crate::text::excerpt;
use crate::time::Timestamp;
use crate::workload::{RevisionId, Role};

/// During a rollout, its failure reports an invalid spec. At rest, this does.
pub fn announce_invalid_spec(cx: &mut Context, state: &mut State, stage: &Stage) {
    let is_shown = stage.is_idle() && state.commands.suspended_since().is_none();
    if let Some(error) = cx
        .spec_error
        .filter(|it| is_shown && is_news(it, cx.old_status))
    {
        state.announce_failure(cx, &invalid_spec(error));
    }
}

/// A status that version 0.1 stored has no `specError`. Its error has had its Event.
fn is_news(error: &SpecError, before: &CanaryStatus) -> bool {
    before.reason != Some(Reason::InvalidSpec)
        || before
            .spec_error
            .as_ref()
            .is_some_and(|old| *old != error.for_status())
}

/// The error that the message is about. While a rollout unwinds, that is the one that ended it.
fn shown_spec_error(cx: &Context, stage: &Stage) -> Option<SpecError> {
    let present = cx.spec_error.map(SpecError::for_status);
    let earlier = cx.old_status.spec_error.clone();
    if stage.is_idle() {
        present.or(earlier)
    } else {
        earlier.or(present)
    }
}

/// All of the new status but `state` and `lastTransitionTime`.
pub fn report(cx: &mut Context, state: &State, stage: &Stage) -> CanaryStatus {
    let (phase, cause) = (phase(cx, state, stage), cause_with_notes(cx, state, stage));
    if cause.reason == Reason::Suspended && cx.old_status.reason != Some(cause.reason) {
        cx.emit_warning(cause.reason, &cause.message);
    }
    let route = route::last_seen(cx, state);
    route.iter().for_each(|seen| route::announce(cx, seen));
    let is_running = state.commands.suspended_since().is_none();
    let (is_working, rollout) = match stage {
        Stage::Initializing { .. } => (
            phase == Phase::Initializing && !state.adoption.is_blocked(),
            None,
        ),
        Stage::Resting(_) => (phase == Phase::Waiting, None),
        Stage::Unwinding { stuck, .. } => (stuck.is_none(), None),
        Stage::Rolling(rollout) => (true, Some(rollout)),
        Stage::Terminating(_) => (true, None),
    };
    let (plan, cookies, known) = (cx.plan, state.traffic.cookies(), &state.workloads.revisions);
    let (last_applied_spec, last_promoted_spec, revisions) =
        shown_revisions(state.flagger.as_ref(), known, stage.is_idle());
    let primary_revision = cx
        .observed
        .primary
        .found()
        .and_then(|side| side.revision.as_ref());
    let canary_revision = known.live(cx).ok().map(|live| &live.revision.id);
    let mut status = CanaryStatus {
        spec_error: shown_spec_error(cx, stage).filter(|_| cause.reason == Reason::InvalidSpec),
        canary_weight: state.traffic.reported_weight(plan).into(),
        iterations: rollout.map_or(0, |rollout| progress::iterations(cx, rollout)),
        session_affinity_cookie: cookies.of_canary(plan).map(|c| c.to_string()),
        previous_session_affinity_cookie: cookies.expired(plan).map(|c| c.to_string()),
        primary_session_affinity_cookie: cookies.of_primary(plan).map(|c| c.to_string()),
        waiting: waiting(cx),
        route,
        stale_configs: progress::shown(
            state
                .workloads
                .stale_configs
                .names()
                .filter(|_| has_verdict(stage)),
        ),
        evidence: state.analysis.evidence(plan),
        ends_by: rollout.filter(|_| is_running).map(|it| it.ends_by),
        expected_end: rollout
            .filter(|_| is_running)
            .and_then(|it| Some(it.expected_end?.min(it.ends_by))),
        rollout: rollout.map(|rollout| progress::status(cx, state, rollout)),
        primary: side(
            cx,
            state,
            Role::Primary,
            primary_revision,
            &cx.old_status.primary,
        ),
        canary: side(
            cx,
            state,
            Role::Canary,
            canary_revision,
            &cx.old_status.canary,
        ),
        undo: undo_target(cx, state, stage),
        watch: watching::status(cx, state),
        last_applied_spec,
        last_promoted_spec,
        revisions,
        tracked_configs: shown_checksums(state.flagger.as_ref(), known),
        observed_generation: Some(cx.observed.generation),
        ..CanaryStatus::default()
    };
    if let Some(rollout) = &mut status.rollout {
        progress::beat(cx, rollout);
    }
    state.write_public_fields(&mut status);
    harm::follow(
        cx.old_status,
        &mut status,
        state.traffic.reaches_canary(),
        cx.now,
    );
    conclude(
        &mut status,
        cx.old_status,
        phase,
        cause,
        is_working && is_running,
        cx.now,
    );
    status
}

fn undo_target(cx: &Context, state: &State, stage: &Stage) -> Option<UndoTarget> {
    if !undoing::applies_in(stage) {
        return None;
    }
    let earlier = undoing::earlier(cx, state).ok()?;
    Some(UndoTarget {
        revision: earlier.revision.id.to_string(),
        images: progress::shown(&earlier.images),
    })
}

fn cause_with_notes(cx: &Context, state: &State, stage: &Stage) -> Cause {
    let cause = cause::of(cx, state, stage);
    let problems = problems::unquoted(cx, &state.workloads, &cause);
    let (capacity, weight) = (
        &state.workloads.capacity,
        state.traffic.in_effect().weight(),
    );
    // Once the primary is written, its pods are of both revisions.
    let primary = cx.observed.primary.found();
    let is_unwritten =
        primary.is_some_and(|it| it.revision.as_ref() == state.workloads.revisions.promoted());
    let share = capacity
        .share_note(cx, weight)
        .filter(|_| !state.workloads.needs_restore() || is_unwritten);
    let notes = [
        displacement(cx),
        share,
        capacity.note(cx),
        capacity.minimum_note(cx, weight),
    ]
    .into_iter()
    .flatten()
    .chain(problems)
    .chain(state.workloads.ports.note(cx))
    .chain(config_notes(cx, state).filter(|_| has_verdict(stage)));
    let message = notes.fold(cause.message, |message, note| format!("{message} {note}"));
    Cause::new(cause.reason, excerpt(&message, MAX_MESSAGE_BYTES))
}

fn displacement(cx: &Context) -> Option<String> {
    let primary = cx
        .observed
        .primary
        .found()
        .filter(|side| side.is_displaced)?;
    Some(format!(
        "{} runs a revision unchecked: Kubernetes gave it every pod while none was held, as after a \
         scale to zero. Put back the template with {}, or push a fix.",
        cx.plan.target,
        primary.images.join(", ")
    ))
}

fn has_verdict(stage: &Stage) -> bool {
    matches!(stage, Stage::Resting(_) | Stage::Unwinding { .. })
}

fn config_notes(cx: &Context, state: &State) -> impl Iterator<Item = String> {
    let held_back = state.workloads.revisions.is_held_back(cx).then(|| {
        format!(
            "The change of config starts no rollout, because that would bring back what was turned \
             down in {}; `serin retry` does.",
            cx.plan.target
        )
    });
    held_back
        .into_iter()
        .chain(state.workloads.stale_configs.note(cx))
}

/// The decision for an invalid spec when no earlier valid one is known.
pub fn refuse(
    error: &SpecError,
    memory: &Memory,
    generation: i64,
    requests: &Requests,

    now: Timestamp,
) -> Decision {
    let (before, cause) = (&memory.status, invalid_spec(error));
    let events = (before.message.as_ref() != Some(&cause.message))
        .then(|| Event::warning(cause.reason, &cause.message));
    let phase = match &memory.stored.stage {
        Stage::Resting(verdict) => verdict.phase,
        _ => Phase::Failed,
    };
    let mut status = CanaryStatus {
        spec_error: Some(error.for_status()),
        waiting: None,
        ends_by: None,
        expected_end: None,
        rollout: None,
        undo: None,
        watch: None,
        observed_generation: Some(generation),
        ..before.clone()
    };
    let refusal = commands::refuse(&mut status, requests, &cause.message, now);
    conclude(&mut status, before, phase, cause, false, now);
    status.stamp_if_changed(before, now);
    Decision {
        events: events.into_iter().chain(refusal).collect(),
        ..Decision::status_only(status)
    }
}

fn waiting(cx: &Context) -> Option<Waiting> {
    let ahead = cx
        .clocks
        .running()
        .filter(|(_, deadline)| *deadline > cx.now);
    let (clock, deadline) = ahead.min_by_key(|(_, deadline)| *deadline)?;
    Some(Waiting {
        subject: clock.subject.subject(),
        since: clock.since,
        deadline,
        last_answer: clock.last_answer.clone(),
    })
}

/// Counts that are unreadable, or are about an earlier spec, leave the last ones standing.
fn side(
    cx: &Context,
    state: &State,
    role: Role,
    revision: Option<&RevisionId>,
    before: &Option<SideStatus>,
) -> Option<SideStatus> {
    let counted = match cx.side(role) {
        Seen::Found(side) if side.observed => SideStatus {
            revision: revision.map(RevisionId::to_string),
            images: progress::shown(&side.images),
            desired: side.desired,
            updated: side.updated,
            ready: side.ready,
            available: side.available,
            problems: Vec::new(),
        },
        Seen::Found(_) | Seen::Unknown(_) => before.clone()?,
        Seen::Missing => return None,
    };
    Some(SideStatus {
        problems: problems::of(cx, &state.workloads, role),
        ..counted
    })
}
