//! Adoption: the primary is made from the target, and takes its traffic once it is ready.

use super::{retiring, starting};
use crate::api::{Phase, Reason};
use crate::object::Kind;
use crate::plan::Routing;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::rollout::stage::{Stage, Verdict};
use crate::rollout::state::State;
use crate::rollout::status::ready_message;
use crate::rollout::workloads::restoration;
use crate::rollout::{Live, Route, Seen, Survey};
use crate::workload::Rejection;

pub fn run(cx: &mut Context, state: &mut State, overdue: &mut Option<Cause>) -> Option<Stage> {
    if cx.spec_error.is_some() {
        return None;
    }
    if state.adoption.is_blocked() {
        // Like an invalid spec, this waits for a person, and nothing is at stake meanwhile.
        *overdue = None;
        return None;
    }
    if let Ok(live) = state.workloads.revisions.live(cx)
        && restoration::has_fix_for_primary(cx, &state.workloads, live)
    {
        restoration::end_adoption(cx, &mut state.workloads);
        return Some(starting::begin(cx, state, live, true));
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
    if let Some(replicas) = cx.observed.held.as_ref().and_then(|held| held.former_copy) {
        return super::moving::run(cx, state, replicas);
    }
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
    let live = cx.require(Wait::Initialization, live)?;
    cx.require(
        Wait::Initialization,
        restoration::require_promoted_revision(cx, &state.workloads, live),
    )?;
    state.workloads.await_primary(cx, Wait::Initialization)?;
    retiring::retire_canary(cx, state, Wait::Initialization)
}

fn prerequisites<'a>(cx: &Context<'a>, state: &State) -> Result<&'a Live, String> {
    cx.target()?;
    if let Some(autoscaler) = &cx.plan.autoscaler {
        cx.observed
            .scaler
            .require(Kind::from(autoscaler.kind).kind, &autoscaler.name)?;
    }
    if let Some(held) = cx.observed.held.as_ref().filter(|held| !held.is_marked) {
        held.enforcement.clone()?;
    }
    if let Survey::Unknown(why) = &cx.observed.survey
        && state.traffic.wanted().is_none()
    {
        return Err(why.clone());
    }
    match (&cx.observed.primary, &cx.observed.route) {
        (Seen::Unknown(why), _) | (_, Route::Unavailable(why)) => Err(why.clone()),
        _ => state.workloads.revisions.live(cx),
    }
}

fn finish(cx: &mut Context, state: &mut State) -> Stage {
    let rejection = restoration::end_adoption(cx, &mut state.workloads);
    state.begin_step(cx);
    if let Some(rejection) = rejection {
        return Stage::Resting(verdict_before_restore(cx, rejection));
    }
    let cause = Cause::new(Reason::Initialized, ready_message(cx));
    state.announce_milestone(cx, &cause);
    Stage::Resting(Verdict {
        phase: Phase::Initialized,
        cause,
    })
}

fn verdict_before_restore(cx: &mut Context, Rejection { revision, reason }: Rejection) -> Verdict {
    let message = format!(
        "{} holds revision {revision}, which ended with {reason} before the Canary was restored, so it is \
         not rolled out again. Push a new revision, or run `serin retry`.",
        cx.plan.target
    );
    cx.emit(Reason::Initialized, &message);
    Verdict {
        phase: if reason == Reason::Undone {
            Phase::Succeeded
        } else {
            Phase::Failed
        },
        cause: Cause::new(reason, message),
    }
}
