//! Keeps a rollout's times up to date: its timesheet, `endsBy` and `expectedEnd`.
//!
//! Each is set from times that are stored, so that a reconcile with no news changes none of them.

use std::time::Duration;

use crate::api::StepId;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Activity, Pace, Pause};
use crate::rollout::stage::{Mode, Rollout, Substage};
use crate::rollout::state::State;

/// What a step leaves unused of its budgets lapses with it.
pub fn enter(cx: &Context, state: &State, rollout: &Rollout, substage: Substage) -> Rollout {
    let is_promoting = |substage: &Substage| matches!(substage, Substage::Promoting { .. });
    let goes_on = is_promoting(&rollout.substage) && is_promoting(&substage);
    let mut next = Rollout {
        substage,
        ..rollout.clone()
    };
    next.ends_by = next
        .ends_by
        .min(cx.now + state.longest_remaining(cx, &next));
    if !goes_on {
        expect_afresh(cx, state, &mut next);
    }
    next
}

pub fn expect_afresh(cx: &Context, state: &State, rollout: &mut Rollout) {
    let during = state
        .pace
        .unwrap_or_default()
        .during(cx.plan, &rollout.substage);
    rollout.expected_end = Some(cx.now + during + after(cx, state, rollout));
}

/// The time that the steps after the present one should take.
pub fn after(cx: &Context, state: &State, rollout: &Rollout) -> Duration {
    let (pace, substage) = (state.pace.unwrap_or_default(), &rollout.substage);
    match rollout.mode {
        Mode::Planned => pace.after(cx.plan, substage),
        Mode::SkippingAnalysis
            if matches!(
                substage,
                Substage::Clearing
                    | Substage::Confirming
                    | Substage::Preparing
                    | Substage::Analysing(_)
            ) =>
        {
            pace.after_analysis(cx.plan)
        }
        Mode::SkippingAnalysis => pace.after(cx.plan, substage),
        // There is no canary to drain.
        Mode::Undo => Duration::ZERO,
    }
}

/// Call this once the reconcile has stopped the clocks that it did not use.
pub fn record(cx: &mut Context, state: &State, rollout: &mut Rollout) {
    let (activity, after) = (activity(cx, state, rollout), after(cx, state, rollout));
    let Some(sheet) = &mut rollout.timesheet else {
        return;
    };
    sheet.turn_to(activity, cx.now);
    let pause_end = |pause| cx.clocks.pause(pause)?.deadline();
    let longest_window = cx.plan.metrics.iter().map(|metric| metric.window).max();
    let window_end = state
        .analysis
        .exposure()
        .until()
        .zip(longest_window)
        .map(|(until, window)| until + window);
    let step_ends_after = match (activity, &rollout.substage) {
        // Checks go on behind a gate, and hold nothing up.
        (Activity::Gates | Activity::Group | Activity::Evidence, _) => None,
        (_, Substage::Analysing(step)) if step.id != StepId::START => pause_end(Pause::Interval)
            .max(pause_end(Pause::Step))
            .max(window_end),
        _ => pause_end(Pause::Interval).max(pause_end(Pause::Drain)),
    };
    let soonest = sheet.present().1.max(step_ends_after.unwrap_or_default()) + after;
    rollout.expected_end = rollout.expected_end.max(Some(soonest));
    if let Some(deadline) = rollout.deadline() {
        cx.wake_at(deadline);
    }
}

fn activity(cx: &Context, state: &State, rollout: &Rollout) -> Activity {
    let waits = || {
        cx.clocks
            .running()
            .map(|(clock, _)| Activity::of(&clock.subject))
    };
    match &rollout.substage {
        _ if state.commands.suspended_since().is_some() => Activity::Paused,
        substage if substage.is_waiting(cx.plan) => Activity::Waiting,
        _ if waits().any(|wait| wait == Activity::Group) => Activity::Group,
        Substage::Clearing | Substage::Confirming => Activity::OldPods,
        Substage::Preparing => Activity::FirstPods,
        Substage::Analysing(_) if waits().any(|wait| wait == Activity::Gates) => Activity::Gates,
        Substage::Analysing(step) if step.id == StepId::START && waits().next().is_none() => {
            Activity::PreRollout
        }
        Substage::Analysing(step) if state.analysis.settling(&step.rounds).is_some() => {
            Activity::Window
        }
        Substage::Analysing(_) => waits().min().unwrap_or(Activity::Checks),
        Substage::HandingOver => Activity::Handover,
        Substage::Promoting { .. } => Activity::Promotion,
        Substage::Finalising => Activity::Finish,
    }
}

/// Only a rollout that ran as planned from its start tells what the next will take.
pub fn learn_pace(cx: &Context, state: &mut State, rollout: &Rollout) {
    let is_typical = rollout.mode == Mode::Planned && state.analysis.failed_checks() == 0;
    let sheet = rollout.timesheet.as_ref().filter(|_| is_typical);
    if let Some(sheet) = sheet.filter(|sheet| !sheet.total(Activity::FirstPods, cx.now).is_zero()) {
        state.pace = Some(Pace::of(sheet, cx.plan, cx.now));
    }
}
