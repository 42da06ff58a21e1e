//! Turning `inPlace` on: the target takes over from its copy, as part of a new initialization.

use crate::plan::Routing;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::Flow;
use crate::rollout::stage::Stage;
use crate::rollout::state::State;
use crate::rollout::traffic::Traffic;

pub fn begin(cx: &mut Context, state: &mut State, stage: &mut Stage) {
    state.workloads.leave_copy();
    state.adopt_spec(cx);
    state.begin_step(cx);
    // Without a routing, the Services stay as they are.
    (state.traffic, *stage) = (Traffic::default(), Stage::default());
    state.flagger = None;
}

/// Call this while the copy exists, with its replicas.
pub fn run(cx: &mut Context, state: &mut State, replicas: u32) -> Flow {
    if state.traffic.wanted().is_none() {
        state.workloads.match_copy(cx, replicas);
        state.workloads.await_primary(cx, Wait::Initialization)?;
    }
    state.traffic.route(cx, Routing::PRIMARY);
    state.traffic.await_drain(cx)?;
    cx.act(Action::DropCopy);
    cx.wait_because(Wait::Initialization, "its copy is being deleted")
}
