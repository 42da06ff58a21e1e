//! The life of one step of the analysis.
//!
//! ```text
//! setting up ─► checking ─► at its gates ─► waiting for its group ─► sizing for the next step
//! ```
//!
//! Each decision goes through all of that again, because what was reached can be lost. The checks go
//! on behind a gate, and a canary that loses its pods loses its traffic until it is set up again.

use super::promoting;
use crate::api::{Reason, RouteStatus, StepId};
use crate::plan::{HookKind, Routing, Step};
use crate::policy::Progress;
use crate::rollout::analysis::Setup;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Pause;
use crate::rollout::flow::{Cause, Flow, Halt, all};
use crate::rollout::stage::Resize;
use crate::rollout::stage::{StepState, Substage};
use crate::rollout::state::State;
use crate::rollout::status::progress;
use crate::rollout::workloads::problems;
use crate::time::Timestamp;
use crate::workload::Role;

pub fn begin(cx: &mut Context, id: StepId) -> Substage {
    Substage::Analysing(state_of(cx, id))
}

fn state_of(cx: &mut Context, id: StepId) -> StepState {
    StepState {
        demands: cx.plan.demands_up_to(id),
        ..StepState::new(id, cx.calls.fresh_scope())
    }
}

/// Once `analysis.steps` is or was in use, an edit leads to the first step whose approval, checks
/// and routing have not been passed. If that is the present one, it goes on. Gives whether anything changed.
pub fn follow_edit(
    cx: &mut Context,
    state: &mut State,
    current: &mut StepState,
    is_edited: bool,
) -> bool {
    let is_listed = cx.plan.lists_steps() || !current.demands.is_empty();
    let is_in_place = !is_edited
        && current.demands == cx.plan.demands_up_to(current.id)
        && !current.demands.is_empty();
    if current.id == StepId::START || !is_listed || is_in_place {
        return false;
    }
    let (own, passed) = current.demands.split_last().unzip();
    let Some(step) = cx.plan.first_step_beyond(passed.unwrap_or_default()) else {
        return false;
    };
    if own.is_some() && own == step.listed.as_ref().map(|listed| &listed.demands) {
        (current.id, current.demands) = (step.id, cx.plan.demands_up_to(step.id));
        cx.clocks.adopt_length(Pause::Step, step.length);
    } else {
        state.begin_step(cx);
        *current = StepState {
            has_lost_pods: current.has_lost_pods,
            ..state_of(cx, step.id)
        };
        let message = format!(
            "The steps were edited. Going on from {}, the first that has not been passed.",
            progress::step_title(cx.plan, step)
        );
        cx.emit(Reason::StepsEdited, message);
    }
    state.policies.report_checks(false, true);
    current.is_sized_for_next = false;
    current.resize = resize(cx, state, step).or(Some(Resize::Grow));
    true
}

/// Asks for the pods of a step, unless that takes pods away which the present traffic may need.
fn resize(cx: &Context, state: &mut State, step: &Step) -> Option<Resize> {
    if step.listed.is_some()
        && !cx.plan.shares_pods()
        && state.workloads.exceeds_size(cx, step.size)
    {
        return Some(Resize::Shrink);
    }
    state.workloads.size_canary(cx, step.size);
    None
}

/// Gateways act on a route some time after they accept it, so the pods stay for a drain.
fn shrink(cx: &mut Context, state: &mut State, current: &mut StepState, step: &Step) {
    let has_fallen =
        state.traffic.in_effect() == step.routing && state.traffic.present() == step.routing;
    if current.resize == Some(Resize::Shrink)
        && has_fallen
        && !current.is_sized_for_next
        && cx.pause(Pause::Shrink).is_ok()
    {
        state.workloads.size_canary(cx, step.size);
        current.resize = None;
    }
}

/// `started` is when the rollout did.
pub fn run(
    cx: &mut Context,
    state: &mut State,
    current: &mut StepState,
    started: Timestamp,
) -> Flow<Substage> {
    let step = cx.plan.step(current.id);

    state.analysis.follow_primary(cx, started);
    let pods = follow_pods(cx, state, current)?;
    let others = follow_others_outage(cx, state, current);
    compare_sides(cx, state, current, &step)?;
    let routing = send_traffic(cx, state, current, &step, &pods);
    let route = state.traffic.await_route(cx);
    shrink(cx, state, current, &step);
    let setup = setup(cx, state, current, routing, [&pods, &route]);

    let checks = await_evidence(cx, state, current, (&step, routing), setup);
    let is_passing = checks.is_ok();
    if is_passing {
        current.gate.get_or_insert(HookKind::ConfirmTrafficIncrease);
    }
    let has_lapsed = current.gate.is_some() && (!is_passing || setup.is_interrupted);
    state
        .policies
        .report_checks(current.rounds.has_failed(), has_lapsed);
    state.policies.report_outage(state.analysis.has_outage());
    let gates = await_gates(cx, state, current, &step);

    let own = all([gates, checks, pods, route]);
    match others {
        Ok(()) => await_group(cx, state, &step, own)?,
        held => all([own, held])?,
    }
    match cx.plan.steps_after(step.id).first() {
        Some(next) => move_on(cx, state, current, next),
        None => promoting::begin(cx, state, routing),
    }
}

/// Holds until the checks, the guard and its signals have passed, and while both sides fail.
fn await_evidence(
    cx: &mut Context,
    state: &mut State,
    current: &mut StepState,
    (step, routing): (&Step, Routing),
    setup: Setup,
) -> Flow {
    let had_outage = state.analysis.has_outage();
    let analysis = &mut state.analysis;
    let checks = analysis.await_checks(cx, step, &mut current.rounds, setup);
    let passed = checks.is_ok().then_some(&mut current.rounds);
    let guard = analysis.await_guard(cx, routing, passed, setup);
    // Signals that are not looking leave the wait to whatever keeps them from it.
    let signals = match checks.is_ok() && step.id != StepId::START && setup.is_done {
        true => analysis.await_signals(cx, routing),
        false => Ok(()),
    };
    if let Some(news) = analysis.outage_news(cx).filter(|_| !had_outage) {
        state.announce_warning(cx, &news);
    }
    let is_withdrawn =
        had_outage && !(cx.plan.can_withdraw_traffic() && state.traffic.reaches_canary());
    all([
        checks,
        guard,
        signals,
        state.analysis.await_recovery(cx, is_withdrawn),
    ])
}

/// One outage holds all members of a group, since any of them may be its cause.
fn follow_others_outage(cx: &mut Context, state: &mut State, current: &mut StepState) -> Flow {
    let others = state.policies.await_others_outage(cx);
    if others.is_err() && !current.is_held_by_group {
        current.rounds.forget_running(cx);
        state.analysis.excuse_until(cx.now);
    }
    current.is_held_by_group = others.is_err();
    others
}

/// After `promote`, the step only waits for its pods, and for a route that is known not to work.
pub fn skip(cx: &mut Context, state: &mut State, current: &mut StepState) -> Flow<Substage> {
    let step = cx.plan.step(current.id);
    let pods = follow_pods(cx, state, current)?;
    let routing = send_traffic(cx, state, current, &step, &pods);
    // A canary whose traffic was withdrawn does not get it back for the promotion.
    let routing = if is_set_aside(cx, state, current) {
        Routing::PRIMARY
    } else {
        routing
    };
    current.gate = None;
    state.policies.report_outage(false);
    state.policies.report_checks(false, current.has_lost_pods);
    // While the route is being written, the gateway's last word on it stands.
    let last_fault = cx.old_status.route.as_ref().and_then(RouteStatus::fault);
    if last_fault.or(cx.observed.route_fault()).is_some() {
        state.traffic.await_route(cx)?;
    }
    pods?;
    state.policies.reach(cx, Progress::Passed)?;
    promoting::begin(cx, state, routing)
}

/// Gives the wait for the canary's pods. It fails by itself if their loss was the deciding failed check.
fn follow_pods(cx: &mut Context, state: &mut State, current: &mut StepState) -> Flow<Flow> {
    if !current.has_lost_pods && cx.observed.target.is_down() {
        current.has_lost_pods = true;
        current.rounds.forget_running(cx);
        begin_disruption(cx, state);
    }
    if let Some(why) = blame_for_lost_pods(cx, state) {
        state.analysis.fail_round(cx, &mut current.rounds, &why)?;
    }
    let pods = state.workloads.await_canary(cx);
    if pods.is_ok() {
        current.has_lost_pods = false;
        current.resize.take_if(|resize| *resize == Resize::Grow);
        state.analysis.end_disruption(cx.now);
    }
    Ok(pods)
}

/// Lets the guard look at the requests so far. It may brake, or fail the rollout.
fn compare_sides(
    cx: &mut Context,
    state: &mut State,
    current: &mut StepState,
    step: &Step,
) -> Flow {
    if step.id == StepId::START {
        return Ok(());
    }
    let is_interrupted = is_interrupted(state, current);
    let served = if is_interrupted {
        Routing::PRIMARY
    } else {
        state.traffic.served(cx)
    };
    let primary_is_out = state.workloads.primary_is_out(cx);
    let has_released_brake =
        state
            .analysis
            .run_guard(cx, served, step.id.weight, primary_is_out)?;
    if has_released_brake {
        current.rounds.begin_again(cx);
    }
    let has_routing =
        !is_interrupted && (served.reaches_canary() || !step.routing.reaches_canary());
    state
        .analysis
        .run_signals(cx, has_routing.then_some(step.routing))
}

/// No check runs meanwhile.
fn is_interrupted(state: &State, current: &StepState) -> bool {
    current.has_lost_pods || current.is_held_by_group || state.analysis.has_withdrawn()
}

/// Whether Serin keeps the traffic from a canary that could serve it.
fn is_set_aside(cx: &Context, state: &State, current: &StepState) -> bool {
    cx.plan.can_withdraw_traffic() && (current.is_held_by_group || state.analysis.has_withdrawn())
}

/// The canary gets nothing while it is set aside, or its pods are lost or are those of a newer revision.
fn is_withdrawn(cx: &Context, state: &State, current: &StepState) -> bool {
    current.has_lost_pods
        || is_set_aside(cx, state, current)
        || state.workloads.revisions.target_has_changed(cx)
}

/// Gives the step's routing, as far as the guard allows it, and asks for that unless it is withdrawn.
fn send_traffic(
    cx: &Context,
    state: &mut State,
    current: &StepState,
    step: &Step,
    pods: &Flow,
) -> Routing {
    let routing = state.analysis.braked(step.routing);
    if is_withdrawn(cx, state, current) {
        state.steer(cx, Routing::PRIMARY);
        state.workloads.capacity.end_sharing();
    } else if current.resize == Some(Resize::Grow) && routing.exceeds(state.traffic.present()) {
        state.steer(cx, state.traffic.present());
    } else {
        state.steer(cx, routing);
        if pods.is_ok() {
            state.workloads.share_pods(cx, routing.weight());
        }
    }
    routing
}

fn setup(
    cx: &Context,
    state: &State,
    current: &StepState,
    routing: Routing,
    [pods, route]: [&Flow; 2],
) -> Setup {
    let in_effect = state.traffic.in_effect();
    Setup {
        is_done: if current.resize == Some(Resize::Grow) {
            false
        } else if routing.reaches_canary() {
            route.is_ok() && !routing.exceeds(in_effect)
        } else {
            pods.is_ok()
        },
        is_interrupted: is_interrupted(state, current),
        has_primary: state.workloads.primary_serves(cx) && routing != Routing::CANARY,
        has_traffic: in_effect.reaches_canary(),
        may_have_traffic: !is_withdrawn(cx, state, current)
            && state.traffic.served(cx).reaches_canary(),
    }
}

/// Once they are reached, the gates are asked and their clocks run, whatever the checks say later.
fn await_gates(cx: &mut Context, state: &mut State, current: &mut StepState, step: &Step) -> Flow {
    let of_metrics = state.analysis.metric_gates(cx.plan);
    state.await_gates(cx, of_metrics.into_iter())?;
    current.gate.ok_or(Halt::Pending)?;
    current.gate = Some(HookKind::ConfirmTrafficIncrease);
    state.await_gates(
        cx,
        cx.plan
            .hooks_in(step.checks, HookKind::ConfirmTrafficIncrease)
            .chain(step.approval()),
    )?;
    if step.asks_promotion && cx.plan.has_hook(HookKind::ConfirmPromotion) {
        current.gate = Some(HookKind::ConfirmPromotion);
        state.await_gates(cx, cx.plan.hooks_of(HookKind::ConfirmPromotion))?;
    }
    Ok(())
}

/// `own` is the wait for all that this Canary needs by itself to pass the step.
fn await_group(cx: &mut Context, state: &mut State, step: &Step, own: Flow) -> Flow {
    let point = if step.asks_promotion || step.is_switch() {
        Progress::Passed
    } else {
        Progress::Step(cx.plan.steps.len() - cx.plan.steps_after(step.id).len())
    };
    if own.is_ok() {
        state.policies.report(point);
    }
    all([own, state.policies.await_group(cx, point)])
}

/// The canary gets the pods for the next step before it gets the traffic.
fn move_on(
    cx: &mut Context,
    state: &mut State,
    current: &mut StepState,
    next: &Step,
) -> Flow<Substage> {
    if !std::mem::replace(&mut current.is_sized_for_next, true) {
        current.resize = resize(cx, state, next);
        state.workloads.await_canary(cx)?;
    }
    state.begin_step(cx);
    Ok(Substage::Analysing(StepState {
        resize: current.resize,
        ..state_of(cx, next.id)
    }))
}

const LOST: &str = "lost all its ready pods";

pub fn begin_disruption(cx: &mut Context, state: &mut State) {
    state.analysis.begin_disruption();
    let message = format!("The canary has {LOST}, and gets no traffic until it is ready again.");
    cx.emit_warning(Reason::WaitingForPods, message);
}

/// Gives the failed check, once, of a canary that has lost its pods by its own fault.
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
