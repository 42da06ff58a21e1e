//! After a failure or a revert: restore the primary, withdraw the traffic, stop the canary.
//!
//! A wait that expires here changes no verdict. Both sides are left running, no timer is set, and
//! the work goes on when the cluster changes.

use super::{resting, starting};
use crate::api::Reason;
use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::{Flow, Halt, Pass};
use crate::rollout::state::{Cause, Stage, Verdict};

pub fn begin(pass: &mut Pass, verdict: Verdict) -> Stage {
    pass.state.begin_step();
    pass.state.sizing.drop_goal();
    pass.state.renewal = None;
    pass.state.room.restart_primary();
    Stage::Unwinding {
        verdict,
        stuck: None,
    }
}

pub fn run(pass: &mut Pass, verdict: &mut Verdict, stuck: &mut Option<Cause>) -> Option<Stage> {
    match resting::unjudged_revision(pass, verdict) {
        Some(live) if resting::is_promoted(pass, live) => *verdict = resting::revert(pass, live),
        Some(live) => return Some(starting::begin(pass, live, true)),
        None => {}
    }
    match roll_back(pass) {
        Ok(()) => {
            pass.state.begin_step();
            let (primary, target) = (pass.plan.primary_name(), &pass.plan.target);
            let message = format!("{primary} has all traffic, and {target} is scaled to zero.");
            pass.tell(Reason::RolledBack, message);
            return Some(Stage::Resting(verdict.clone()));
        }
        Err(Halt::Pending) => *stuck = None,
        Err(Halt::Failed(cause)) => {
            pass.state.room.repay();
            if stuck.is_none() {
                pass.raise(&Cause::new(Reason::CleanupIncomplete, &cause.message));
            }
            *stuck = Some(cause);
        }
    }
    None
}

fn roll_back(pass: &mut Pass) -> Flow {
    let restored = restore(pass);
    pass.evict_canary();
    restored?;
    pass.await_capacity()?;
    // Not before: the restore would wait for replicas whose room the canary still holds.
    pass.state.room.repay();
    pass.retire_canary(Wait::PrimaryPods)?;
    pass.await_repayment()
}

fn restore(pass: &mut Pass) -> Flow {
    let promoted = pass.state.promoted.first().cloned();
    if pass.state.primary_revision != promoted {
        if pass.primary_is_written() && pass.rewrite_stops_primary() && pass.primary_serves() {
            pass.steer(100);
            let canary = pass.seen.target.is_serving().then_some(());
            pass.require(Wait::CanaryPods, canary.ok_or("none is ready".into()))?;
            pass.await_drain()?;
        }
        pass.state.primary_revision = promoted;
        pass.state.primary_replicas = pass.state.baseline;
        pass.state.restoring = true;
    }
    if pass.state.restoring {
        // The canary passed its analysis, so it serves until the primary is back.
        pass.steer_to(pass.held_routing());
    }
    await_restore(pass)
}

pub fn await_restore(pass: &mut Pass) -> Flow {
    if pass.state.restoring {
        pass.await_primary(Wait::Restore)?;
        end_restore(pass);
    }
    Ok(())
}

pub fn end_restore(pass: &mut Pass) {
    pass.state.restoring = false;
    pass.state.clocks.forget(&Wait::Restore);
}
