//! One step of the analysis: hold a routing, check it, pass the gates, and size for the next.

use super::promoting;
use crate::api::{Reason, RouteStatus};
use crate::plan::{self, HookKind};
use crate::policy::Progress;
use crate::rollout::analysis::StepProgress;
use crate::rollout::context::Context;
use crate::rollout::flow::{Cause, Flow, Halt, all};
use crate::rollout::stage::{Mode, StepState, Substage};
use crate::rollout::state::State;
use crate::rollout::workloads::problems;
use crate::router::Routing;
use crate::workload::Role;

pub fn step(cx: &mut Context, place: plan::Step) -> Substage {
    Substage::Analysing(StepState::new(place, cx.calls.fresh_scope()))
}

pub fn run(
    cx: &mut Context,
    state: &mut State,
    analysis: &mut StepState,
    mode: Mode,
) -> Flow<Substage> {
    let (plan, place) = (cx.plan, analysis.place());
    if !analysis.lost && cx.observed.target.is_down() {
        analysis.lost = true;
        analysis.rounds.forget_running(cx);
        begin_disruption(cx, state);
    }
    if let Some(why) = blame_for_lost_pods(cx, state) {
        (state.analysis).fail_round(cx, &mut analysis.rounds, &why)?;
    }
    let pods = state.workloads.await_canary(cx);
    if pods.is_ok() {
        analysis.lost = false;
        state.analysis.end_disruption(cx.now);
    }
    if mode == Mode::Planned && !analysis.is_start() {
        let served = match analysis.lost {
            true => Routing::PRIMARY,
            false => state.traffic.served(cx),
        };
        let primary_is_out = state.workloads.primary_is_out(cx);
        if (state.analysis).watch(cx, served, place.weight, primary_is_out)? {
            analysis.rounds.begin_again(cx);
        }
    }
    let routing = state.analysis.braked(plan.strategy.routing(place));
    let is_withdrawn = analysis.lost || state.workloads.revisions.target_has_changed(cx);
    let planned = match is_withdrawn {
        true => Routing::PRIMARY,
        false => routing,
    };
    state.steer(cx, planned);
    if is_withdrawn {
        state.workloads.capacity.end_sharing();
    } else if pods.is_ok() {
        state.workloads.share_pods(cx, planned.weight());
    }
    if mode == Mode::SkippingAnalysis {
        analysis.gate = None;
        // While the route is being written, the gateway's last word on it stands.
        let was_faulty = cx
            .old_status
            .route
            .as_ref()
            .and_then(RouteStatus::fault)
            .is_some();
        if was_faulty || cx.observed.route_fault().is_some() {
            state.traffic.await_route(cx)?;
        }
        pods?;
        state.policies.await_group(cx, Progress::Passed, true)?;
        return Ok(promoting::begin(cx, state, routing));
    }
    let route = state.traffic.await_route(cx);

    let in_place = if routing.reaches_canary() {
        route.is_ok() && !routing.exceeds(state.traffic.in_effect())
    } else {
        pods.is_ok()
    };
    let progress = StepProgress {
        is_start: analysis.is_start(),
        in_place,
        has_lost_pods: analysis.lost,
        has_traffic: state.traffic.in_effect().reaches_canary(),
        may_have_traffic: !is_withdrawn && state.traffic.served(cx).reaches_canary(),
    };
    let checks = (state.analysis).await_checks(cx, &mut analysis.rounds, progress);
    let next = plan.steps_after(place).first().copied();
    let passed = checks.is_ok().then_some(&analysis.rounds);
    let guard = state.analysis.await_guard(cx, routing, passed, progress);
    if checks.is_ok() && guard.is_ok() {
        analysis
            .gate
            .get_or_insert(HookKind::ConfirmTrafficIncrease);
    }
    // Once reached, a gate is asked and its clock runs whatever the checks say.
    let decides = !place.is_switch() && next.is_none_or(plan::Step::is_switch);
    let gates = await_gates(cx, state, analysis, decides);
    let own = all([gates, checks, guard, pods, route]);
    let reached = match decides || place.is_switch() {
        true => Progress::Passed,
        false => Progress::Step(plan.steps.len() - plan.steps_after(place).len()),
    };
    let group = state.policies.await_group(cx, reached, own.is_ok());
    all([own, group])?;

    let Some(next) = next else {
        return Ok(promoting::begin(cx, state, routing));
    };
    if !std::mem::replace(&mut analysis.sized, true) {
        state.workloads.size_canary(cx, plan.strategy.load(next));
        state.workloads.await_canary(cx)?;
    }
    state.begin_step(cx);
    Ok(step(cx, next))
}

const LOST: &str = "lost all its ready pods";

pub fn begin_disruption(cx: &mut Context, state: &mut State) {
    state.analysis.begin_disruption();
    let message = format!("The canary has {LOST}, and gets no traffic until it is ready again.");
    cx.emit_warning(Reason::WaitingForPods, message);
}

/// The failed check, once, of a canary that has lost its pods by its own fault.
pub fn blame_for_lost_pods(cx: &Context, state: &mut State) -> Option<Cause> {
    if !state.analysis.take_blame(cx) {
        return None;
    }
    let lost = format!("the canary {LOST}");
    let Some(problem) = problems::first(cx, &state.workloads, Role::Canary) else {
        return Some(Cause::new(Reason::CheckFailed, lost));
    };
    let message = format!("{lost}. {}", problem.message.trim_end_matches('.'));
    Some(Cause::new(Reason::CheckFailed, message).quoting(&problem))
}

/// `decides` marks the last step before the revision gets all traffic.
fn await_gates(
    cx: &mut Context,
    state: &mut State,
    analysis: &mut StepState,
    decides: bool,
) -> Flow {
    analysis.gate.ok_or(Halt::Pending)?;
    analysis.gate = Some(HookKind::ConfirmTrafficIncrease);
    state.await_gates(cx, HookKind::ConfirmTrafficIncrease)?;
    if decides
        && cx
            .plan
            .hooks_of(HookKind::ConfirmPromotion)
            .next()
            .is_some()
    {
        analysis.gate = Some(HookKind::ConfirmPromotion);
        state.await_gates(cx, HookKind::ConfirmPromotion)?;
    }
    Ok(())
}
