//! A pause stops the rollout, and others go on writing. Serin writes nothing in one, unless requests
//! would reach pods that cannot answer them, or a revision that nobody has judged.

use super::maintaining;
use crate::plan::Routing;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Pause;
use crate::rollout::stage::Stage;
use crate::rollout::state::State;
use crate::rollout::workloads::held;

pub fn run(cx: &mut Context, state: &mut State, stage: &Stage) {
    let Some(wanted) = state.traffic.wanted() else {
        return;
    };
    let is_newer = state.workloads.revisions.target_has_changed(cx);
    let is_lost = is_newer || cx.observed.target.is_down();
    let held = if is_lost {
        Routing::PRIMARY
    } else {
        state.commands.held_routing().unwrap_or(wanted)
    };
    if !stage.is_idle() {
        state.steer(cx, held);
    }
    let has_moved = state.traffic.wanted() != Some(wanted);
    if has_moved {
        cx.clocks.forget_pause(Pause::Drain);
    }
    // Such a move may also have been decided just before the pause, and not be written yet.
    let is_on_its_way = !stage.is_idle()
        && (is_lost || cx.observed.primary.is_down())
        && state.traffic.in_effect() != wanted;
    // These pods need no route to take work.
    let is_at_work = is_newer
        && !stage.is_idle()
        && cx.plan.shares_pods()
        && cx.observed.target.replicas().is_some();
    if has_moved
        || is_on_its_way
        || is_at_work
        || state.workloads.hold.is_lost(cx)
        || held::is_open(cx, &state.workloads)
        || state.commands.held_routing().is_some()
    {
        state.commands.intervene(held);
    } else {
        return;
    }
    if !state.traffic.present().reaches_canary() {
        state.workloads.capacity.end_sharing();
    }
    if is_at_work
        && !state.traffic.reaches_canary()
        && state.workloads.primary_readiness(cx).is_ok()
    {
        state.workloads.canary.stop(cx);
    }
    maintaining::run(cx, state, stage);
}
