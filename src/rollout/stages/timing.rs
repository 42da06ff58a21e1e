//! Keeps a rollout's times up to date: its timesheet, `endsBy` and `expectedEnd`.
//!
//! Each is set from times that are stored, so that a reconcile with no news changes none of them.

use std::time::Duration;

use crate::rollout::context::Context;
use crate::rollout::deadlines::{Activity, Pace, Pause};
use crate::rollout::stage::{Course, Rollout, Step};
use crate::rollout::state::State;

/// What a step leaves unused of its budgets lapses with it.
pub fn enter(cx: &Context, state: &State, rollout: &Rollout, step: Step) -> Rollout {
    let is_promoting = |step: &Step| matches!(step, Step::Promoting { .. });
    let goes_on = is_promoting(&rollout.step) && is_promoting(&step);
    let mut next = Rollout {
        step,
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
        .during(cx.plan, &rollout.step);
    rollout.expected_end = Some(cx.now + during + after(cx, state, rollout));
}

/// The time that the steps after the present one should take.
pub fn after(cx: &Context, state: &State, rollout: &Rollout) -> Duration {
    let (pace, step) = (state.pace.unwrap_or_default(), &rollout.step);
    match rollout.course {
        Course::Planned => pace.after(cx.plan, step),
        Course::SkippingAnalysis
            if matches!(
                step,
                Step::Clearing | Step::Confirming | Step::Preparing | Step::Analysing(_)
            ) =>
        {
            pace.after_analysis(cx.plan)
        }
        Course::SkippingAnalysis => pace.after(cx.plan, step),
        // There is no canary to drain.
        Course::Undo => Duration::ZERO,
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
    let window_end = (state.analysis.exposure().until().zip(longest_window))
        .map(|(until, window)| until + window);
    let step_ends_after = match (activity, &rollout.step) {
        // Checks go on behind a gate, and hold nothing up.
        (Activity::Gates | Activity::Group | Activity::Evidence, _) => None,
        (_, Step::Analysing(step)) if !step.is_start() => {
            pause_end(Pause::Interval).max(window_end)
        }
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
    match &rollout.step {
        _ if state.commands.suspended_since().is_some() => Activity::Paused,
        step if step.is_waiting(cx.plan) => Activity::Waiting,
        _ if waits().any(|wait| wait == Activity::Group) => Activity::Group,
        Step::Clearing | Step::Confirming => Activity::OldPods,
        Step::Preparing => Activity::FirstPods,
        Step::Analysing(_) if waits().any(|wait| wait == Activity::Gates) => Activity::Gates,
        Step::Analysing(step) if step.is_start() && waits().next().is_none() => {
            Activity::PreRollout
        }
        Step::Analysing(step) if state.analysis.settling(&step.rounds).is_some() => {
            Activity::Window
        }
        Step::Analysing(_) => waits().min().unwrap_or(Activity::Checks),
        Step::HandingOver => Activity::Handover,
        Step::Promoting { .. } => Activity::Promotion,
        Step::Finalising => Activity::Finish,
    }
}

/// Only a rollout that ran as planned from its start tells what the next will take.
pub fn learn_pace(cx: &Context, state: &mut State, rollout: &Rollout) {
    let is_typical = rollout.course == Course::Planned && state.analysis.failed_checks() == 0;
    let sheet = rollout.timesheet.as_ref().filter(|_| is_typical);
    if let Some(sheet) = sheet.filter(|sheet| !sheet.total(Activity::FirstPods, cx.now).is_zero()) {
        state.pace = Some(Pace::of(sheet, cx.plan, cx.now));
    }
}
