//! Adoption: the primary is made from the target, and takes its traffic once it is ready.

use super::retiring;
use crate::api::{Phase, Reason};
use crate::object::Kind;
use crate::plan::Routing;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::rollout::stage::{Stage, Verdict};
use crate::rollout::state::State;
use crate::rollout::status::ready_message;
use crate::rollout::{Live, Route, Seen};

pub fn run(cx: &mut Context, state: &mut State, overdue: &mut Option<Cause>) -> Option<Stage> {
    if cx.spec_error.is_some() {
        return None;
    }
    match adopt(cx, state) {
        Ok(()) => return Some(finish(cx, state)),
        Err(Halt::Pending) => *overdue = None,
        Err(Halt::Failed(mut cause)) => {
            if cause.reason != Reason::RouteNotAccepted {
                cause.reason = Reason::InitializationTimedOut;
            }
            if overdue.is_none() {
                state.announce_failure(cx, &cause);
            }
            *overdue = Some(cause);
        }
    }
    None
}

fn adopt(cx: &mut Context, state: &mut State) -> Flow {
    let live = prerequisites(cx, state);
    if let Ok(live) = live {
        let has_taken_over =
            state.traffic.wanted().is_some() && state.workloads.primary_readiness(cx).is_ok();
        if state.workloads.follow_target(cx, live, has_taken_over) {
            state.begin_step(cx);
        }
    }
    if state.traffic.wanted().is_some() {
        state.steer(cx, Routing::PRIMARY);
    }
    cx.require(Wait::Initialization, live)?;
    state.workloads.await_primary(cx, Wait::Initialization)?;
    retiring::retire_canary(cx, state, Wait::Initialization)
}

fn prerequisites<'a>(cx: &Context<'a>, state: &State) -> Result<&'a Live, String> {
    cx.target()?;
    if let Some(autoscaler) = &cx.plan.autoscaler {
        (cx.seen.scaler).require(Kind::from(autoscaler.kind).kind, &autoscaler.name)?;
    }
    match (&cx.seen.primary, &cx.seen.route) {
        (Seen::Unknown(why), _) | (_, Route::Unavailable(why)) => Err(why.clone()),
        _ => state.workloads.revisions().live(cx),
    }
}

fn finish(cx: &mut Context, state: &mut State) -> Stage {
    state.workloads.record_adoption();
    state.begin_step(cx);
    let cause = Cause::new(Reason::Initialized, ready_message(cx));
    state.announce_milestone(cx, &cause);
    Stage::Resting(Verdict {
        phase: Phase::Initialized,
        cause,
    })
}
