//! Between rollouts: nothing to do until the target holds another revision.

use super::{starting, unwinding, watching};
use crate::api::{Phase, Reason, Severity};
use crate::rollout::Live;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Pause;
use crate::rollout::flow::Cause;
use crate::rollout::stage::{Stage, Verdict};
use crate::rollout::state::State;
use crate::rollout::workloads::Workloads;
use crate::workload::config::ConfigRef;

pub fn run(cx: &mut Context, state: &mut State, verdict: &Verdict) -> Option<Stage> {
    let is_in_use = cx.observed.target.replicas().is_some() || state.traffic.reaches_canary();
    if verdict.cause.reason == Reason::FailedInFlagger && is_in_use {
        // Flagger leaves the canary serving after a failed promotion. It does while it can.
        state.steer(cx, state.traffic.present());
    }
    let live = unjudged_revision(cx, state, verdict);
    // It has had its moment while the spec or the template was of no use.
    let is_retried =
        [Some(verdict.cause.reason), cx.old_status.reason].contains(&Some(Reason::InvalidSpec));
    if !is_retried && live.is_some_and(|live| may_lack_its_template(cx, state, live)) {
        cx.pause(Pause::Gather).ok()?;
    }
    cx.clocks.forget_pause(Pause::Gather);
    let Some(live) = live else {
        stop_rejected_worker(cx, state);
        return watching::run(cx, state, verdict);
    };
    Some(
        if state.workloads.revisions.is_promoted(live) && state.traffic.reaches_canary() {
            let verdict = revert(cx, state, live);
            unwinding::begin(cx, state, verdict)
        } else if state.workloads.revisions.is_promoted(live) {
            Stage::Resting(revert(cx, state, live))
        } else {
            starting::begin(cx, state, live, false)
        },
    )
}

/// Helm, Argo CD and Flux apply config before workloads, and a Canary and its refresh after both.
fn may_lack_its_template(cx: &Context, state: &State, live: &Live) -> bool {
    let revisions = &state.workloads.revisions;
    let is_config_alone = revisions
        .latest()
        .is_some_and(|it| it.template == live.revision.template);
    let has_ended = state.commands.has_new_refresh(cx)
        || cx.old_status.observed_generation != Some(cx.observed.generation);
    // A promotion that it has overtaken leaves the cleaning up to its rollout.
    let was_at_rest = cx.old_status.rollout.is_none();
    is_config_alone && was_at_rest && !has_ended && !revisions.is_promoted(live)
}

/// Whether a change of config waits a moment before it becomes a rollout.
pub fn is_gathering(cx: &Context, state: &State) -> bool {
    cx.clocks.pause(Pause::Gather).is_some() && state.commands.suspended_since().is_none()
}

/// Tells people once of each change of config that does not reach the primary.
pub fn watch_config(cx: &mut Context, state: &mut State) {
    let workloads = &mut state.workloads;
    let is_news = workloads.stale_configs.observe(cx, &workloads.revisions);
    let Some(note) = workloads.stale_configs.note(cx).filter(|_| is_news) else {
        return;
    };
    // An old certificate or password stops working by itself.
    let is_secret = |config: &ConfigRef| matches!(config, ConfigRef::Secret(_));
    let severity = if workloads.stale_configs.names().any(is_secret) {
        Severity::Error
    } else {
        Severity::Warn
    };
    cx.emit_warning(Reason::StaleConfig, &note);
    let cause = Cause::new(Reason::StaleConfig, note);
    let promoted = workloads.revisions.promoted();
    state
        .notifications
        .queue_alert(cx, severity, cause, promoted, None);
}

/// A worker's pods need no route to take work, so an apply that sets `replicas` would release them.
fn stop_rejected_worker(cx: &mut Context, state: &mut State) {
    let revisions = &state.workloads.revisions;
    let is_rejected = revisions
        .live(cx)
        .is_ok_and(|live| !revisions.is_promoted(live));
    if (is_rejected && cx.plan.trades_replicas() || cx.plan.is_held)
        && !state.traffic.reaches_canary()
        && state.workloads.primary_serves(cx)
    {
        state.workloads.canary.stop(cx);
    }
}

/// A revision that an invalid spec ended was never judged, so it runs again once that is fixed.
pub fn unjudged_revision<'a>(
    cx: &Context<'a>,
    state: &State,
    verdict: &Verdict,
) -> Option<&'a Live> {
    match (cx.spec_error, verdict.cause.reason) {
        (Some(_), _) => None,
        (None, Reason::InvalidSpec) => state.workloads.revisions.live(cx).ok(),
        (None, _) => state
            .workloads
            .revisions
            .newer(cx)
            .or_else(|| with_new_config(cx, state, verdict)),
    }
}

/// A held template that failed may have lacked nothing but the config that it has now.
fn with_new_config<'a>(cx: &Context<'a>, state: &State, verdict: &Verdict) -> Option<&'a Live> {
    let Workloads {
        revisions,
        held_config,
        ..
    } = &state.workloads;
    let has_failed = verdict.phase == Phase::Failed && revisions.declined().is_none();
    let live = revisions
        .live(cx)
        .ok()
        .filter(|live| !revisions.is_promoted(live));
    live.filter(|_| has_failed && held_config.has_changed_since_attempt(cx))
}

pub fn revert(cx: &mut Context, state: &mut State, live: &Live) -> Verdict {
    state.workloads.turn_to(&live.revision);
    let (target, revision) = (&cx.plan.target, &live.revision.id);
    let message = format!("{target} is back at the promoted revision, {revision}.");
    cx.emit(Reason::Reverted, &message);
    Verdict {
        phase: Phase::Initialized,
        cause: Cause::new(Reason::Reverted, message),
    }
}
