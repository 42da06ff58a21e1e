//! Taking the canary out of service, which initialization and every end of a rollout share.

use crate::plan::Routing;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::Flow;
use crate::rollout::state::State;
use crate::rollout::workloads::problems;
use crate::workload::Role;

/// Withdraws the canary's traffic, drains it and stops its pods. While the primary cannot serve,
/// the canary is left running and `without_primary` is spent.
pub fn retire_canary(cx: &mut Context, state: &mut State, without_primary: Wait) -> Flow {
    state.steer(cx, Routing::PRIMARY);
    if !cx.observed.target.is_stopped() && !state.workloads.primary_serves(cx) {
        let missing = Err(format!("{} has no ready pod", cx.plan.primary_title()));
        return problems::require_pods(
            cx,
            &state.workloads,
            without_primary,
            Role::Primary,
            missing,
        );
    }
    stop_canary(cx, state)
}

/// Drains and stops a canary whose traffic is withdrawn.
pub fn stop_canary(cx: &mut Context, state: &mut State) -> Flow {
    state.workloads.canary.cancel_scaling();
    if cx.observed.target.is_stopped() {
        state.workloads.canary.stop(cx);
        state.traffic.await_route(cx)?;
    } else if !cx.plan.sides().can_stop_canary() {
        state.traffic.await_drain(cx)?;
    } else {
        state.traffic.await_drain(cx)?;
        state.workloads.canary.stop(cx);
        let left = cx
            .target()
            .and_then(|target| Err(format!("{} left", target.total)));
        return cx.require(Wait::CanaryStop, left);
    }
    state.workloads.old_pods.clear();
    state.analysis.end_exposure(cx.now);
    Ok(())
}
