//! The public status, derived from the state.

use super::progress;
use crate::api::{
    CanaryStatus, CheckOutcome, Condition, ConditionStatus, ConditionType, Phase, Reason, Requests,
    SideStatus, Waiting,
};
use crate::plan::{HookKind, SpecError};
use crate::rollout::analysis::rounds::describe;
use crate::rollout::commands::requests;
use crate::rollout::deadlines::wait::{Pause, Wait};
use crate::rollout::pass::{MAX_MESSAGE_BYTES, Pass, awaited, notice};
use crate::rollout::state::{Analysis, Cause, Rollout, RoundResult, Stage, Step, Termination};
use crate::rollout::{Action, Decision, Memory, Observed, Route, Seen};
use crate::text::excerpt;
use crate::time::Timestamp;
use crate::workload::{RevisionId, Role, Side};

/// Why Serin leaves a Canary alone.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NotManaged {
    /// It is to be taken over, through [`super::Inheritance`].
    #[error("Flagger initialized this Canary, and Serin has yet to take it over.")]
    FlaggersStatus,
    #[error(
        "status.state was edited, or written by a newer version of Serin. Run that version, or \
         clear the status to have Serin adopt the running primary."
    )]
    UnreadableState,
}

/// During a rollout, its failure tells of this.
pub fn warn_of_invalid_spec(pass: &mut Pass) {
    if pass.spec_error.is_none() || !pass.state.stage.is_idle() {
        return;
    }
    let cause = cause(pass);
    let is_told =
        (pass.before.message.as_ref()).is_some_and(|told| told.starts_with(&cause.message));
    if cause.reason == Reason::InvalidSpec && !is_told {
        pass.raise(&cause);
    }
}

pub fn status(pass: &mut Pass) -> CanaryStatus {
    let phase = phase(pass);
    let mut cause = cause(pass);
    let notes = pass
        .loan_note()
        .into_iter()
        .chain(pass.untold_problems(&cause.message));
    let message = notes.fold(cause.message, |message, note| format!("{message} {note}"));
    cause.message = excerpt(&message, MAX_MESSAGE_BYTES);
    let is_news = pass.before.reason != Some(cause.reason);
    if cause.reason == Reason::Suspended && is_news {
        pass.warn(cause.reason, &cause.message);
    }
    let (state, seen) = (&pass.state, pass.seen);
    let is_running = state.suspended_since.is_none();
    let is_working = match &state.stage {
        Stage::Initializing { .. } => phase == Phase::Initializing,
        Stage::Resting(_) => false,
        Stage::Unwinding { stuck, .. } => stuck.is_none(),
        Stage::Rolling(_) | Stage::Terminating(_) => true,
    };
    let (plan, cookies) = (pass.plan, state.traffic.cookies);
    let latest = state.latest.as_ref();
    let (last_applied_spec, last_promoted_spec, revisions) = state.shown_revisions();
    let primary_revision = seen.primary.found().and_then(|side| side.revision.as_ref());
    let mut status = CanaryStatus {
        canary_weight: state.traffic.reported_weight(plan).into(),
        iterations: progress::iterations(pass),
        session_affinity_cookie: cookies.of_canary(plan).map(|c| c.to_string()),
        previous_session_affinity_cookie: cookies.expired(plan).map(|c| c.to_string()),
        primary_session_affinity_cookie: cookies.of_primary(plan).map(|c| c.to_string()),
        waiting: waiting(pass),
        ends_by: match &state.stage {
            Stage::Rolling(rollout) if is_running => Some(rollout.ends_by),
            _ => None,
        },
        rollout: match &state.stage {
            Stage::Rolling(rollout) => Some(progress::status(pass, rollout)),
            _ => None,
        },
        primary: side(pass, Role::Primary, primary_revision, &pass.before.primary),
        canary: side(
            pass,
            Role::Canary,
            pass.live().ok().map(|live| &live.revision.id),
            &pass.before.canary,
        ),
        last_applied_spec,
        last_promoted_spec,
        revisions,
        tracked_configs: latest.map(|latest| {
            let configs = latest.configs.iter();
            configs
                .map(|(config, sum)| (config.to_string(), sum.clone()))
                .collect()
        }),
        observed_generation: Some(seen.generation),
        state: Some(state.store()),
        ..std::mem::take(&mut pass.status)
    };
    conclude(
        &mut status,
        pass.before,
        phase,
        cause,
        is_working && is_running,
        pass.now,
    );
    status
}

/// The decision for an invalid spec when no earlier valid one is known.
pub fn refuse(
    error: &SpecError,
    memory: &Memory,
    generation: i64,
    requests: &Requests,
    deleting: bool,
    now: Timestamp,
) -> Decision {
    let (before, cause) = (&memory.status, invalid_spec(error));
    let is_news = before.message.as_ref() != Some(&cause.message);
    let notices = is_news.then(|| notice(cause.reason, true, &cause.message));
    let phase = match &memory.state.stage {
        Stage::Resting(verdict) => verdict.phase,
        _ => Phase::Failed,
    };
    let mut status = CanaryStatus {
        waiting: None,
        ends_by: None,
        rollout: None,
        observed_generation: Some(generation),
        ..before.clone()
    };
    let refusal = requests::refuse(&mut status, requests, &cause.message, now);
    conclude(&mut status, before, phase, cause, false, now);
    Decision {
        actions: deleting
            .then_some(Action::RemoveFinalizer)
            .into_iter()
            .collect(),
        notices: notices.into_iter().chain(refusal).collect(),
        ..Decision::status_only(status)
    }
}

pub fn invalid_spec(error: &SpecError) -> Cause {
    Cause::new(
        Reason::InvalidSpec,
        excerpt(&format!("{error}."), MAX_MESSAGE_BYTES),
    )
}

fn conclude(
    status: &mut CanaryStatus,
    before: &CanaryStatus,
    phase: Phase,
    cause: Cause,
    is_working: bool,
    now: Timestamp,
) {
    let is_promoted = matches!(phase, Phase::Initialized | Phase::Succeeded);
    let is_stalled = phase == Phase::Failed || cause.reason == Reason::InvalidSpec;
    let promoted = match phase {
        Phase::Failed => ConditionStatus::False,
        _ if is_promoted => ConditionStatus::True,
        _ => ConditionStatus::Unknown,
    };
    let condition = |kind, status, reason: String| {
        let old = before
            .conditions
            .iter()
            .find(|old| old.kind == kind && old.status == status);
        let same = old.filter(|old| old.reason == reason);
        Condition {
            kind,
            status,
            last_update_time: same.map_or(Some(now), |old| old.last_update_time),
            last_transition_time: old.map_or(Some(now), |old| old.last_transition_time),
            reason,
            message: Some(cause.message.clone()),
        }
    };
    let kstatus = |kind, holds: bool| condition(kind, holds.into(), cause.reason.to_string());
    status.conditions = vec![
        condition(ConditionType::Promoted, promoted, phase.to_string()),
        kstatus(ConditionType::Ready, is_promoted && !is_stalled),
        kstatus(ConditionType::Reconciling, is_working),
        kstatus(ConditionType::Stalled, is_stalled),
    ];
    status.phase = Some(phase);
    status.reason = Some(cause.reason);
    status.message = Some(cause.message);
    if status != before {
        status.last_transition_time = Some(now);
    }
}

fn phase(pass: &Pass) -> Phase {
    let has_start_gate = pass
        .plan
        .hooks_of(HookKind::ConfirmRollout)
        .next()
        .is_some();
    match &pass.state.stage {
        Stage::Initializing { overdue: None } if pass.spec_error.is_none() => Phase::Initializing,
        Stage::Initializing { .. } => Phase::Failed,
        Stage::Resting(verdict) | Stage::Unwinding { verdict, .. } => verdict.phase,
        Stage::Terminating(_) => Phase::Terminating,
        Stage::Rolling(rollout) => match &rollout.step {
            Step::Clearing if has_start_gate => Phase::Waiting,
            Step::Confirming => Phase::Waiting,
            Step::Analysing(Analysis {
                gate: Some(HookKind::ConfirmPromotion),
                ..
            }) => Phase::WaitingPromotion,
            Step::Clearing | Step::Preparing | Step::Analysing(_) => Phase::Progressing,
            Step::HandingOver | Step::Promoting { .. } => Phase::Promoting,
            Step::Finalising => Phase::Finalising,
        },
    }
}

fn cause(pass: &Pass) -> Cause {
    let stage = &pass.state.stage;
    if let Some(since) = pass.state.suspended_since {
        let share = pass.state.traffic.in_effect();
        let (reason, remedy) = match pass.plan.suspend {
            true => (Reason::Suspended, "Unset spec.suspend"),
            false => (Reason::Paused, "Run `serin resume`"),
        };
        let message = format!(
            "{reason} since {since}: no clock runs, nothing is checked, and the canary keeps \
             {share}. {remedy} to go on."
        );
        return Cause::new(reason, message);
    }
    if let Some(error) = pass.spec_error.filter(|_| stage.is_idle()) {
        return invalid_spec(error);
    }
    let noted = |cause: &Cause, note: Option<String>| match note {
        Some(note) => Cause::new(cause.reason, format!("{} {note}", cause.message)),
        None => cause.clone(),
    };
    match stage {
        Stage::Initializing {
            overdue: Some(cause),
        } => cause.clone(),
        Stage::Initializing { .. } => Cause {
            reason: Reason::Initializing,
            ..wait_or_drain(pass)
        },
        Stage::Resting(verdict) => noted(
            &verdict.cause,
            trouble_at_rest(pass).map(|trouble| format!("Now {trouble}.")),
        ),
        Stage::Unwinding { verdict, stuck } => {
            let stuck = stuck.as_ref().map(|stuck| &stuck.message);
            noted(
                &verdict.cause,
                stuck.map(|stuck| format!("Both sides are left running. {stuck}")),
            )
        }
        Stage::Rolling(rollout) => activity(pass, rollout),
        Stage::Terminating(Termination::Leaving(why)) => Cause::new(Reason::Terminating, why),
        Stage::Terminating(_) => Cause {
            reason: Reason::Terminating,
            ..wait_or_drain(pass)
        },
    }
}

fn trouble_at_rest(pass: &Pass) -> Option<String> {
    let Observed {
        route, write_error, ..
    } = pass.seen;
    let route = match route {
        Route::Unavailable(why) => Some(why.clone()),
        Route::Accepted(_) | Route::Pending(_) => None,
    };
    let primary = pass.primary().and_then(|primary| {
        let name = pass.plan.primary_name();
        primary
            .is_serving()
            .then_some(())
            .ok_or(format!("{name} has no ready pod"))
    });
    write_error
        .clone()
        .or(route)
        .or(primary.err())
        .or(pass.live().err())
        .or_else(|| idle_pods(pass))
}

/// Scaling the target down again would only start a fight with whoever applies it.
fn idle_pods(pass: &Pass) -> Option<String> {
    let is_idle = |side: &&Side| side.desired > 0 && !pass.state.traffic.reaches_canary();
    let target = pass.seen.target.found().filter(is_idle)?;
    Some(format!(
        "{} has pods that get no traffic, because {} set its spec.replicas; leave that field out of \
         its manifest",
        pass.plan.target,
        excerpt(target.replicas_writer.as_ref()?, 100)
    ))
}

fn activity(pass: &Pass, rollout: &Rollout) -> Cause {
    let next = pass
        .state
        .clocks
        .pause(Pause::Interval)
        .and_then(|clock| clock.deadline());
    let next = next.map(|at| format!(" Next at {at}.")).unwrap_or_default();
    let (share, failed) = (pass.state.traffic.in_effect(), pass.status.failed_checks);
    let settling = pass
        .status
        .checks
        .iter()
        .find(|check| check.outcome == CheckOutcome::Settling);
    match &rollout.step {
        _ if pass.state.clocks.running().next().is_some() => wait_or_drain(pass),
        Step::Analysing(analysis) => {
            let tally = format!(
                "{failed} of {} checks have failed.{next}",
                pass.plan.threshold
            );
            match settling.filter(|_| analysis.latest == Some(RoundResult::Unknown)) {
                Some(check) => Cause::new(
                    Reason::WaitingForMetrics,
                    format!("Holding at {share} for {}.", describe(check)),
                ),
                None if analysis.is_start() => Cause::new(
                    Reason::WaitingForHook,
                    format!("Running the pre-rollout hooks; {tally}"),
                ),
                None => {
                    let (reached, planned) = (analysis.iteration, pass.plan.strategy.iterations);
                    let count = ((1..=planned).contains(&reached))
                        .then(|| format!(", iteration {reached} of {planned}"));
                    let count = count.unwrap_or_default();
                    Cause::new(
                        Reason::Analysing,
                        format!("Analysing with {share}{count}; {tally}"),
                    )
                }
            }
        }
        Step::Promoting { .. } => Cause::new(
            Reason::Promoting,
            format!(
                "Returning the canary's {}% to the primary in steps.{next}",
                share.weight()
            ),
        ),
        _ => wait_or_drain(pass),
    }
}

fn wait_or_drain(pass: &Pass) -> Cause {
    let clocks = &pass.state.clocks;
    if let Some((clock, deadline)) = clocks.nearest() {
        let message = format!(
            "Waiting until {deadline} for {}.",
            awaited(clock, pass.plan)
        );
        return Cause::new(Wait::reason_while_waiting(&clock.subject), message);
    }
    let end = clocks
        .pause(Pause::Drain)
        .and_then(|clock| clock.deadline());
    let end = end.map(|at| format!(" until {at}")).unwrap_or_default();
    Cause::new(
        Reason::Draining,
        format!("Letting requests in flight finish{end}."),
    )
}

fn waiting(pass: &Pass) -> Option<Waiting> {
    let ahead = pass
        .state
        .clocks
        .running()
        .filter(|(_, deadline)| *deadline > pass.now);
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
    pass: &Pass,
    role: Role,
    revision: Option<&RevisionId>,
    before: &Option<SideStatus>,
) -> Option<SideStatus> {
    let counted = match pass.side(role) {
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
        problems: pass.problems(role),
        ..counted
    })
}
