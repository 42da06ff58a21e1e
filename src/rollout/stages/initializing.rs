//! Adoption: the primary is made from the target, and takes its traffic once it is ready.

use crate::api::{Phase, Reason};
use crate::object::Kind;
use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::{Flow, Halt, Pass};
use crate::rollout::state::{Cause, Stage, Verdict};
use crate::rollout::{Live, Route, Seen};

pub fn run(pass: &mut Pass, overdue: &mut Option<Cause>) -> Option<Stage> {
    if pass.spec_error.is_some() {
        return None;
    }
    match adopt(pass) {
        Ok(()) => return Some(finish(pass)),
        Err(Halt::Pending) => *overdue = None,
        Err(Halt::Failed(mut cause)) => {
            if cause.reason != Reason::RouteNotAccepted {
                cause.reason = Reason::InitializationTimedOut;
            }
            if overdue.is_none() {
                pass.raise(&cause);
            }
            *overdue = Some(cause);
        }
    }
    None
}

fn adopt(pass: &mut Pass) -> Flow {
    let live = prerequisites(pass);
    if let Ok(live) = live {
        choose_revision(pass, live);
    }
    if pass.state.traffic.wanted.is_some() {
        pass.steer(0);
    }
    pass.require(Wait::Initialization, live)?;
    pass.await_primary(Wait::Initialization)?;
    pass.retire_canary(Wait::Initialization)
}

fn prerequisites<'a>(pass: &Pass<'a>) -> Result<&'a Live, String> {
    pass.target()?;
    if let Some(autoscaler) = &pass.plan.autoscaler {
        (pass.seen.scaler).require(Kind::from(autoscaler.kind).kind, &autoscaler.name)?;
    }
    match (&pass.seen.primary, &pass.seen.route) {
        (Seen::Unknown(why), _) | (_, Route::Unavailable(why)) => Err(why.clone()),
        _ => pass.live(),
    }
}

/// The primary follows the target until it is ready and has the traffic. One that served before
/// this Canary had a status, as after a backup is restored, keeps its revision: the target's may
/// be one that failed.
fn choose_revision(pass: &mut Pass, live: &Live) {
    let has_taken_over = pass.state.traffic.wanted.is_some() && pass.primary_readiness().is_ok();
    let (state, primary) = (&mut pass.state, &pass.seen.primary);
    if state.primary_revision.is_none() && primary.is_serving() {
        state.primary_revision = primary.found().and_then(|primary| primary.revision.clone());
        state.promoted.extend(state.primary_revision.clone());
    }
    if primary.is_down() {
        state.promoted.clear();
    }
    let follows = state.promoted.is_empty() && !has_taken_over;
    if follows && state.primary_revision.as_ref() != Some(&live.revision.id) {
        if state.primary_revision.is_some() {
            state.begin_step();
        }
        state.primary_revision = Some(live.revision.id.clone());
        state.primary_replicas = pass
            .seen
            .target
            .replicas()
            .unwrap_or(state.primary_replicas);
    }
    let is_adopted = state.primary_revision.as_ref() == Some(&live.revision.id);
    state.latest = is_adopted.then(|| live.revision.clone());
}

fn finish(pass: &mut Pass) -> Stage {
    pass.state.promoted = pass.state.primary_revision.iter().cloned().collect();
    pass.state.begin_step();
    let (primary, target) = (pass.plan.primary_name(), &pass.plan.target);
    let message = format!("{primary} serves all traffic. Change {target} to start a rollout.");
    let cause = Cause::new(Reason::Initialized, message);
    pass.proclaim(&cause);
    Stage::Resting(Verdict {
        phase: Phase::Initialized,
        cause,
    })
}
