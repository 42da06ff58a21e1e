//! Promotion: the primary takes the candidate's snapshot, and then the traffic.

use super::analysing::{has_just_lost_pods, lost_pods};
use crate::api::Reason;
use crate::rollout::deadlines::wait::{Pause, Wait};
use crate::rollout::pass::{Flow, Halt, Pass};
use crate::rollout::state::Step;
use crate::router::Routing;

pub fn begin(pass: &mut Pass, analysed: Routing) -> Step {
    pass.state.must_surge = false;
    if pass.rewrite_stops_primary() || !pass.primary_serves() {
        pass.state.begin_step();
        pass.size_canary(100);
        Step::HandingOver
    } else {
        write_primary(pass, analysed)
    }
}

pub fn hand_over(pass: &mut Pass) -> Flow<Step> {
    if has_just_lost_pods(pass) {
        pass.fail_check(&lost_pods(pass))?;
    }
    let pods = pass.await_canary();
    pass.steer_to(if pods.is_ok() {
        Routing::CANARY
    } else {
        pass.held_routing()
    });
    pods?;
    pass.await_drain()?;
    Ok(write_primary(pass, Routing::CANARY))
}

fn write_primary(pass: &mut Pass, from: Routing) -> Step {
    pass.needs_fresh_read = true;
    let asked = pass.own_replicas();
    let state = &mut pass.state;
    state.begin_step();
    state.primary_revision = state.latest_id().cloned();
    state.primary_replicas = asked.unwrap_or(state.primary_replicas);
    let message = format!("Writing the revision to {}.", pass.plan.primary_name());
    pass.tell(Reason::Promoting, message);
    Step::Promoting {
        weight: from.weight(),
        matched: matches!(from, Routing::Matched { .. }),
        returning: false,
    }
}

pub fn run(pass: &mut Pass, weight: u8, matched: bool, returning: bool) -> Flow<Step> {
    // The pods of a newer revision are not analysed, so they lose what is left at once.
    let is_over = pass.target_has_changed() || pass.seen.target.is_stopped();
    let weight = if is_over { 0 } else { weight };
    pass.steer_to(match weight {
        canary @ 1.. if matched => Routing::Matched { canary },
        canary => Routing::Split { canary },
    });
    let primary = pass.await_promoted_primary();
    if pass.state.room.canary_yields {
        return Ok(Step::Finalising);
    }
    primary?;
    if returning && weight > 0 {
        pass.await_route()?;
        pass.pause(Pause::Interval)?;
    }
    pass.state.clocks.forget(&Wait::Route);
    pass.state.clocks.forget_pause(Pause::Interval);
    Ok(
        match weight.saturating_sub(pass.plan.promotion_step.unwrap_or(100)) {
            0 => Step::Finalising,
            weight => Step::Promoting {
                weight,
                matched,
                returning: true,
            },
        },
    )
}

pub fn finalise(pass: &mut Pass) -> Flow {
    pass.steer(0);
    let yields = pass.state.room.canary_yields;
    if yields && pass.primary_serves() {
        pass.stop_canary()?;
    }
    let has_canary = pass
        .seen
        .target
        .found()
        .is_none_or(|target| target.desired > 0);
    if (yields || has_canary) && !pass.state.room.is_repaying() {
        pass.await_promoted_primary()?;
    }
    if pass.newer_revision().is_some() && pass.spec_error.is_none() {
        // The next rollout begins by retiring the canary, and repays a loan.
        return Ok(());
    }
    retire_promoted_canary(pass)?;
    pass.await_repayment()
}

fn retire_promoted_canary(pass: &mut Pass) -> Flow {
    match pass.stop_canary() {
        // The primary has the revision and the traffic. Pods that linger do not undo that.
        Err(Halt::Failed(cause)) if cause.reason == Wait::CanaryStop.reason_at_expiry() => {
            pass.warn(Reason::CleanupIncomplete, cause.message);
            Ok(())
        }
        other => other,
    }
}
