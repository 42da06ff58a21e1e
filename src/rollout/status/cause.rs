//! `status.reason` and `status.message`: why the Canary is where it is.

use crate::api::{Phase, Reason, RouteReason, RouteStatus, StepId};
use crate::plan::SpecError;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, Wait};
use crate::rollout::decision::MAX_MESSAGE_BYTES;
use crate::rollout::flow::Cause;
use crate::rollout::stage::{Rollout, Stage, Substage, Termination};
use crate::rollout::stages::{resting, watching};
use crate::rollout::state::State;
use crate::rollout::{Observed, Route};
use crate::text::excerpt;
use crate::workload::Side;

pub fn invalid_spec(error: &SpecError) -> Cause {
    Cause::new(
        Reason::InvalidSpec,
        excerpt(&format!("{error}."), MAX_MESSAGE_BYTES),
    )
}

pub fn of(cx: &Context, state: &State, stage: &Stage) -> Cause {
    if let Some(since) = state.commands.suspended_since() {
        let share = state.traffic.in_effect();
        let (reason, remedy) = if cx.plan.suspend {
            (Reason::Suspended, "Unset spec.suspend")
        } else {
            (Reason::Paused, "Run `serin resume`")
        };
        let message = format!(
            "{reason} since {since}: no clock runs, nothing is checked, and the canary keeps \
             {share}. {remedy} to go on."
        );
        return Cause::new(reason, message);
    }
    if let Some(error) = cx.spec_error.filter(|_| stage.is_idle()) {
        return invalid_spec(error);
    }
    let noted = |cause: &Cause, note: String| Cause {
        message: format!("{} {note}", cause.message),
        ..cause.clone()
    };
    let route = super::route::last_seen(cx, state).unwrap_or(RouteStatus::WORKING);
    match stage {
        Stage::Initializing { .. } if let Some(obstacle) = state.adoption.obstacle() => obstacle,
        Stage::Initializing {
            overdue: Some(cause),
        } => cause.clone(),
        Stage::Initializing { .. } => Cause {
            reason: Reason::Initializing,
            ..wait_or_drain(cx)
        },
        Stage::Resting(_) if resting::is_gathering(cx, state) => Cause::new(
            Reason::WaitingForChanges,
            "The config has changed. Its rollout starts in a moment, in case the pod template changes too.",
        ),
        Stage::Resting(verdict) | Stage::Unwinding { verdict, .. }
            if verdict.phase != Phase::Failed
                && let Some(fault) = route.fault() =>
        {
            let message = format!(
                "The route does not work, so a new revision would not be promoted: {fault}."
            );
            Cause::new(Reason::RouteNotWorking, message)
        }
        Stage::Resting(verdict) => {
            let cause = watching::cause(cx, state, &verdict.cause).unwrap_or(verdict.cause.clone());
            let trouble =
                trouble_at_rest(cx, state, &route).map(|trouble| format!("Now {trouble}."));
            let note = trouble.or(route.warning().map(|warning| format!("{warning}.")));
            note.map_or(cause.clone(), |note| noted(&cause, note))
        }
        Stage::Unwinding {
            verdict,
            stuck: Some(stuck),
        } => {
            let note = format!("Both sides are left running. {}", stuck.message);
            noted(&verdict.cause, note).quoting(stuck)
        }
        Stage::Unwinding { verdict, .. } => verdict.cause.clone(),
        Stage::Rolling(rollout) => activity(cx, state, rollout),
        Stage::Terminating(Termination::Leaving(why)) => Cause {
            quoted_problems: why.quoted_problems.clone(),
            ..Cause::new(Reason::Terminating, &why.message)
        },
        Stage::Terminating(_) => Cause {
            reason: Reason::Terminating,
            ..wait_or_drain(cx)
        },
    }
}

fn trouble_at_rest(cx: &Context, state: &State, seen: &RouteStatus) -> Option<String> {
    let Observed {
        route, write_error, ..
    } = cx.observed;
    let route = match route {
        Route::Unavailable(why) => Some(why.clone()),
        // It is not known to work, and nothing waits for it that would say so.
        _ if seen.reason == Some(RouteReason::Pending) => seen.message.clone(),
        Route::Accepted(_) | Route::Pending(_) => seen.fault().map(String::from),
    };
    let primary = cx.primary().and_then(|primary| {
        let name = cx.plan.primary_title();
        (primary.is_serving() || primary.is_displaced)
            .then_some(())
            .ok_or(format!("{name} has no ready pod"))
    });
    write_error
        .clone()
        .or(route)
        .or(primary.err())
        .or(state.workloads.revisions.live(cx).err())
        .or_else(|| idle_pods(cx, state))
}

/// Scaling the target down again would only start a fight with whoever applies it.
fn idle_pods(cx: &Context, state: &State) -> Option<String> {
    let is_idle = |side: &&Side| side.desired > 0 && !state.traffic.reaches_canary();
    let target = cx.observed.target.found().filter(is_idle)?;
    let name = &cx.plan.target;
    let writer = target
        .replicas_writer
        .as_ref()
        .map(|writer| excerpt(writer, 100));
    if state.workloads.canary.was_reset(cx) {
        let cause = writer.map_or("removing spec.replicas from its manifest".into(), |writer| {
            format!("{writer} set its spec.replicas; leave that field out of its manifest. If it is out, removing it")
        });
        let size = (cx.observed.primary.replicas() > Some(1)).then(|| {
            format!(
                ". No release shrinks the app for that; to do so, scale {}",
                cx.plan.primary_title()
            )
        });
        return Some(format!(
            "{name} has a pod that gets no traffic, because {cause} reset it to 1; scale {name} to zero{}",
            size.unwrap_or_default()
        ));
    }
    let writer = writer?;
    let asked = state.workloads.own_replicas(cx);
    let shrinkage = asked
        .zip(cx.observed.primary.replicas())
        .filter(|(asked, now)| asked < now);
    let shrinkage = shrinkage.map(|(asked, now)| {
        format!(", and scale it to zero, or the next release shrinks the primary from {now} pods to {asked}")
    });
    Some(format!(
        "{name} has pods that get no traffic, because {writer} set its spec.replicas; leave that field \
         out of its manifest{}",
        shrinkage.unwrap_or_default()
    ))
}

fn activity(cx: &Context, state: &State, rollout: &Rollout) -> Cause {
    let next = cx
        .clocks
        .pause(Pause::Interval)
        .and_then(|clock| clock.deadline());
    let next = next.map(|at| format!(" Next at {at}.")).unwrap_or_default();
    let (share, failed) = (state.traffic.in_effect(), state.analysis.failed_checks());

    match &rollout.substage {
        _ if cx.clocks.running().next().is_some() => wait_or_drain(cx),
        Substage::Analysing(analysis) => {
            let tally = format!(
                "{failed} of {} checks have failed.{next}",
                cx.plan.threshold
            );
            match state.analysis.settling(&analysis.rounds) {
                Some(metric) => Cause::new(
                    Reason::WaitingForMetrics,
                    format!("Holding at {share} for {metric}."),
                ),
                None if analysis.id == StepId::START => Cause::new(
                    Reason::WaitingForHook,
                    format!("Running the pre-rollout hooks; {tally}"),
                ),
                None if cx.plan.lists_steps() => {
                    let step = cx.plan.step(analysis.id);
                    let end = cx
                        .clocks
                        .pause(Pause::Step)
                        .and_then(|clock| clock.deadline())
                        .filter(|end| *end > cx.now);
                    let until = end.map(|end| format!(" until {end}")).unwrap_or_default();
                    let guard = match cx.plan.guard.is_some() && !step.is_fair() {
                        true => {
                            " The guard does not compare here, because the sides do not get the same kind of requests."
                        }
                        false => "",
                    };
                    let title = super::progress::step_title(cx.plan, &step);
                    Cause::new(
                        Reason::Analysing,
                        format!("Analysing {title} with {share}{until}; {tally}{guard}"),
                    )
                }
                None => {
                    let (reached, planned) = (analysis.id.iteration, cx.plan.strategy.iterations);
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
        Substage::Promoting { .. } => Cause::new(
            Reason::Promoting,
            format!(
                "Returning the canary's {}% to the primary in steps.{next}",
                share.weight()
            ),
        ),
        _ => wait_or_drain(cx),
    }
}

fn wait_or_drain(cx: &Context) -> Cause {
    let clocks = &cx.clocks;
    if let Some((clock, deadline)) = clocks.nearest() {
        let message = format!("Waiting until {deadline} for {}.", clock.awaited(cx.plan));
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
