//! `revertOnDeletion`: the target takes the traffic back before the primary goes.

use super::{resting, unwinding};
use crate::api::Reason;
use crate::rollout::Action;
use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::{Flow, Halt, Pass};
use crate::rollout::state::{Cause, Stage, Termination};
use crate::router::Routing;
use crate::workload::Role;

pub fn begin(pass: &mut Pass) -> Stage {
    unwinding::end_restore(pass);
    pass.state.begin_step();
    pass.state.sizing.drop_goal();
    pass.state.renewal = None;
    pass.state.room.repay();
    let state = &pass.state;
    if state.traffic.wanted.is_some() {
        pass.tell(
            Reason::Terminating,
            format!("Handing the traffic back to {}.", pass.plan.target),
        );
        Stage::Terminating(Termination::HandingBack)
    } else if state.primary_revision.is_some() && state.promoted.is_empty() {
        // The target never stopped serving.
        Stage::Terminating(Termination::Dismantling)
    } else {
        leave(pass, "It was never initialized.")
    }
}

pub fn run(pass: &mut Pass, termination: &Termination) -> Option<Stage> {
    let progress = match termination {
        Termination::HandingBack => hand_back(pass),
        Termination::Dismantling => {
            pass.act(Action::Dismantle);
            pass.require(Wait::Finalizer, Err("the primary is being deleted".into()))
        }
        Termination::Leaving(_) => {
            pass.act(Action::RemoveFinalizer);
            return None;
        }
    };
    match progress {
        Ok(()) => {
            let (primary, target) = (pass.plan.primary_name(), &pass.plan.target);
            pass.needs_fresh_read = true;
            pass.tell(
                Reason::Terminated,
                format!("{target} serves again; deleting {primary}."),
            );
            Some(Stage::Terminating(Termination::Dismantling))
        }
        Err(Halt::Pending) => None,
        Err(Halt::Failed(cause)) => Some(leave(pass, &cause.message)),
    }
}

fn hand_back(pass: &mut Pass) -> Flow {
    let (kind, target) = (pass.plan.target_kind, &pass.plan.target);
    let refuse = |why: String| Err(Halt::Failed(Cause::new(Reason::CleanupIncomplete, why)));
    if pass.seen.target.is_missing() {
        return refuse(format!("{kind} {target} is gone."));
    }
    let is_adopting = pass.state.promoted.is_empty();
    if pass
        .live()
        .is_ok_and(|live| !is_adopting && !resting::is_promoted(pass, live))
    {
        return refuse(format!(
            "{kind} {target} does not hold the promoted revision."
        ));
    }
    let is_released = pass.state.traffic.wanted == Some(Routing::Released);
    if !is_released || pass.seen.target.is_down() {
        pass.steer(0);
    }
    pass.require(Wait::Finalizer, pass.live())?;
    if !is_released {
        pass.resize(pass.state.primary_replicas);
        pass.state.sizing.pinned = None;
    }
    let readiness = match pass.state.sizing.goal() {
        Some(replicas) => Err(format!("it is being scaled to {replicas}")),
        None => pass
            .target()
            .and_then(|target| target.readiness(pass.plan.canary_ready_percent)),
    };
    pass.require_pods(Wait::Finalizer, Role::Canary, readiness)?;
    pass.route(Routing::Released);
    pass.require(Wait::Finalizer, pass.route_acceptance())?;
    pass.await_drain()
}

fn leave(pass: &mut Pass, why: &str) -> Stage {
    pass.state.sizing.drop_goal();
    pass.state.begin_step();
    let target_serves =
        pass.state.traffic.wanted == Some(Routing::Released) && pass.seen.target.is_serving();
    if pass.state.traffic.wanted.is_some() && !target_serves {
        pass.steer(0);
    }
    let primary = pass.plan.primary_name();
    let message = format!(
        "{why} Releasing the Canary, and leaving {primary}, its Services and the route in place."
    );
    pass.warn(Reason::CleanupIncomplete, &message);
    Stage::Terminating(Termination::Leaving(message))
}
