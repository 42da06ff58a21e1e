//! Promotion: the primary takes the candidate's snapshot, and then the traffic.

use super::analysing::{begin_disruption, blame_for_lost_pods};
use super::retiring;
use crate::api::Reason;
use crate::plan::Size;
use crate::policy::Progress;
use crate::rollout::Seen;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, Wait};
use crate::rollout::flow::{Flow, Halt};
use crate::rollout::stage::Substage;
use crate::rollout::state::State;
use crate::router::Routing;

pub fn begin(cx: &mut Context, state: &mut State, analysed: Routing) -> Flow<Substage> {
    // A primary that cannot be read is not down, so it is no reason to give the canary all traffic.
    if let Seen::Unknown(why) = &cx.observed.primary {
        return cx.wait_because(Wait::PrimaryPods, why);
    }
    state.workloads.capacity.end_sharing();
    state.workloads.primary.rely_on_canary();
    state.workloads.ports.begin_promotion(cx);
    if state.workloads.rewrite_stops_primary(cx) || !state.workloads.primary_serves(cx) {
        begin_substage(cx, state);
        state.workloads.size_canary(cx, Size::FULL);
        Ok(Substage::HandingOver)
    } else {
        Ok(write_primary(cx, state, analysed))
    }
}

/// The whole promotion has one budget for the primary's pods.
fn begin_substage(cx: &mut Context, state: &mut State) {
    let budget = cx.clocks.budget(&Wait::PrimaryPods).cloned();
    state.begin_step(cx);
    cx.clocks.carry_over(budget);
}

pub fn hand_over(cx: &mut Context, state: &mut State) -> Flow<Substage> {
    if cx.observed.target.is_down() && state.traffic.present().reaches_canary() {
        begin_disruption(cx, state);
    }
    if let Some(why) = blame_for_lost_pods(cx, state) {
        state.analysis.fail_check(cx, &why)?;
    }
    let pods = state.workloads.await_canary(cx);
    if pods.is_ok() {
        state.analysis.end_disruption(cx.now);
    }
    state.steer(
        cx,
        if pods.is_ok() {
            Routing::CANARY
        } else {
            state.traffic.held(cx, &state.workloads.revisions)
        },
    );
    state.traffic.let_canary_stand_in();
    pods?;
    state.traffic.await_drain(cx)?;
    Ok(write_primary(cx, state, Routing::CANARY))
}

fn write_primary(cx: &mut Context, state: &mut State, from: Routing) -> Substage {
    cx.needs_fresh_read = true;
    begin_substage(cx, state);
    state.workloads.promote_latest(cx);
    let message = format!("Writing the revision to {}.", cx.plan.primary_title());
    cx.emit(Reason::Promoting, message);
    Substage::Promoting {
        weight: from.weight(),
        matched: matches!(from, Routing::Matched { .. }),
        returning: false,
    }
}

pub fn run(
    cx: &mut Context,
    state: &mut State,
    weight: u8,
    matched: bool,
    returning: bool,
) -> Flow<Substage> {
    // The pods of a newer revision are not analysed, so they lose what is left at once.
    let is_over =
        state.workloads.revisions.target_has_changed(cx) || cx.observed.target.is_stopped();
    let weight = if is_over { 0 } else { weight };
    state.steer(
        cx,
        match weight {
            canary @ 1.. if matched => Routing::Matched { canary },
            canary => Routing::Split { canary },
        },
    );
    let primary = state.workloads.await_promoted_primary(cx);
    if state.workloads.capacity.stops_canary_first() {
        return Ok(Substage::Finalising);
    }
    primary?;
    // The canary still runs, and can serve while a failure of the group is undone.
    state.policies.reach(cx, Progress::PrimaryReady)?;
    if returning && weight > 0 {
        state.traffic.await_route(cx)?;
        cx.pause(Pause::Interval)?;
    }
    cx.clocks.forget(&Wait::Route);
    cx.clocks.forget_pause(Pause::Interval);
    Ok(
        match weight.saturating_sub(cx.plan.promotion_step.unwrap_or(100)) {
            0 => Substage::Finalising,
            weight => Substage::Promoting {
                weight,
                matched,
                returning: true,
            },
        },
    )
}

pub fn finalise(cx: &mut Context, state: &mut State) -> Flow {
    state.steer(cx, Routing::PRIMARY);
    let yields = state.workloads.capacity.stops_canary_first();
    if yields && state.workloads.primary_serves(cx) {
        retiring::stop_canary(cx, state)?;
    }
    let has_canary = cx
        .observed
        .target
        .found()
        .is_none_or(|target| target.desired > 0);
    if (yields || has_canary) && !state.workloads.capacity.is_scaling_back() {
        state.workloads.await_promoted_primary(cx)?;
    }
    if state.workloads.revisions.newer(cx).is_some() && cx.spec_error.is_none() {
        // The next rollout begins by retiring the canary, and scales the primary back.
        return Ok(());
    }
    retire_promoted_canary(cx, state)?;
    state.workloads.capacity.await_full_size(cx)
}

fn retire_promoted_canary(cx: &mut Context, state: &mut State) -> Flow {
    match retiring::stop_canary(cx, state) {
        // The primary has the revision and the traffic. Pods that linger do not undo that.
        Err(Halt::Failed(cause)) if cause.reason == Wait::CanaryStop.reason_at_expiry() => {
            cx.emit_warning(Reason::CleanupIncomplete, cause.message);
            Ok(())
        }
        other => other,
    }
}
