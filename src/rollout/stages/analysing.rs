//! One step of the analysis: hold a routing, check it, pass the gates, and size for the next.

use super::promoting;
use crate::api::{Reason, RouteStatus};
use crate::plan::{self, HookKind};
use crate::policy::Progress;
use crate::rollout::analysis::StepProgress;
use crate::rollout::context::Context;
use crate::rollout::flow::{Cause, Flow, Halt, all};
use crate::rollout::stage::{AnalysisStep, Course, Step};
use crate::rollout::state::State;
use crate::router::Routing;
use crate::workload::Role;

pub fn step(cx: &mut Context, place: plan::Step) -> Step {
    Step::Analysing(AnalysisStep::new(place, cx.calls.fresh_scope()))
}

pub fn run(
    cx: &mut Context,
    state: &mut State,
    analysis: &mut AnalysisStep,
    course: Course,
) -> Flow<Step> {
    let (plan, place) = (cx.plan, analysis.place());
    if course == Course::Planned
        && !analysis.is_start()
        && state
            .analysis
            .watch(cx, state.traffic.in_effect(), place.weight)?
    {
        analysis.rounds.begin_again(cx);
    }
    let routing = state.analysis.braked(plan.strategy.routing(place));
    // Blue/green checks the canary without giving it traffic.
    let is_without_traffic = !analysis.is_start() && !routing.reaches_canary();
    if has_just_lost_pods(cx, state)
        || is_without_traffic && !analysis.lost && cx.seen.target.is_down()
    {
        analysis.lost = true;
        let why = lost_pods(cx, state);
        (state.analysis).fail_round(cx, &mut analysis.rounds, &why)?;
    }
    let pods = state.workloads.await_canary(cx);
    analysis.lost &= pods.is_err();
    let is_withdrawn = analysis.lost || state.workloads.revisions().target_has_changed(cx);
    let planned = match is_withdrawn {
        true => Routing::PRIMARY,
        false => routing,
    };
    state.steer(cx, planned);
    if is_withdrawn {
        state.workloads.take_pods_back();
    } else if pods.is_ok() {
        state.workloads.give_way(cx, planned.weight());
    }
    if course == Course::SkippingAnalysis {
        analysis.gate = None;
        // While the route is being written, the gateway's last word on it stands.
        let was_faulty = cx
            .before
            .route
            .as_ref()
            .and_then(RouteStatus::fault)
            .is_some();
        if was_faulty || cx.seen.route_fault().is_some() {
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
    };
    let checks = (state.analysis).await_checks(cx, &mut analysis.rounds, progress);
    let next = plan.steps_after(place).first().copied();
    let guard = state.analysis.await_guard(cx, checks.is_ok());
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

/// The canary is down, and the route is yet to be told.
pub fn has_just_lost_pods(cx: &Context, state: &State) -> bool {
    cx.seen.target.is_down() && state.traffic.present().reaches_canary()
}

pub fn lost_pods(cx: &Context, state: &State) -> Cause {
    const LOST: &str = "the canary lost all its ready pods";
    let Some(problem) = state.workloads.first_problem(cx, Role::Canary) else {
        return Cause::new(Reason::CheckFailed, LOST);
    };
    let message = format!("{LOST}. {}", problem.message.trim_end_matches('.'));
    Cause::new(Reason::CheckFailed, message).quoting(&problem)
}

/// `decides` marks the last step before the revision gets all traffic.
fn await_gates(
    cx: &mut Context,
    state: &mut State,
    analysis: &mut AnalysisStep,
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
