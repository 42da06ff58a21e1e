//! After a failure or a revert: restore the primary, withdraw the traffic, stop the canary.
//!
//! A wait that expires here changes no verdict. Both sides are left running, no timer is set, and
//! the work goes on when the cluster changes.

use super::{resting, retiring, starting};
use crate::api::{Outcome, Phase, Reason};
use crate::plan::Routing;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::rollout::stage::{Stage, Verdict};
use crate::rollout::state::State;
use crate::rollout::workloads::preemption;
use crate::workload::Revision;
use crate::workload::sides::Milestone;

pub fn begin(cx: &mut Context, state: &mut State, verdict: Verdict) -> Stage {
    state.begin_step(cx);
    state.workloads.stop_preparing_canary();
    state.workloads.capacity.restart_if_emptied();
    Stage::Unwinding {
        verdict,
        stuck: None,
    }
}

pub fn run(
    cx: &mut Context,
    state: &mut State,
    verdict: &mut Verdict,
    stuck: &mut Option<Cause>,
) -> Option<Stage> {
    match resting::unjudged_revision(cx, state, verdict) {
        Some(live) if state.workloads.revisions.is_promoted(live) => {
            *verdict = resting::revert(cx, state, live)
        }
        Some(live) => return Some(starting::begin(cx, state, live, true)),
        None => {}
    }
    match roll_back(cx, state) {
        Ok(()) => {
            state.begin_step(cx);
            cx.emit(Reason::RolledBack, cx.plan.describe(Milestone::RolledBack));
            return Some(Stage::Resting(verdict.clone()));
        }
        Err(Halt::Pending) => *stuck = None,
        Err(Halt::Failed(cause)) => {
            state.workloads.capacity.scale_back();
            if stuck.is_none() {
                let incomplete = Cause {
                    reason: Reason::CleanupIncomplete,
                    ..cause.clone()
                };
                state.announce_failure(cx, &incomplete);
            }
            *stuck = Some(cause);
        }
    }
    None
}

/// A held Deployment that is made again, or freed by hand, runs its template as it would without Serin.
pub fn accept_unchecked(
    cx: &mut Context,
    state: &mut State,
    stage: &Stage,
    revision: &Revision,
) -> Option<Stage> {
    let message = format!(
        "{} runs revision {} unchecked, because it was made again or its hold was removed. Serin \
         holds the next one.",
        cx.plan.target, revision.id
    );
    let cause = Cause::new(Reason::RunsUnchecked, message);
    if let Stage::Rolling(rollout) = stage {
        state.end_attempt(cx, rollout, Outcome::Superseded, &cause);
    }
    state.workloads.accept(cx, revision);
    state.announce_failure(cx, &cause);
    let verdict = Verdict {
        phase: Phase::Initialized,
        cause,
    };
    let goes_on = matches!(stage, Stage::Initializing { .. } | Stage::Terminating(_));
    (!goes_on).then(|| begin(cx, state, verdict))
}

pub fn roll_back(cx: &mut Context, state: &mut State) -> Flow {
    let restored = restore(cx, state);
    preemption::evict_canary(cx, &mut state.workloads);
    restored?;
    state.steer(cx, state.traffic.present());
    state.workloads.await_primary_capacity(cx)?;
    // Not before: the restore would wait for replicas whose room the canary still holds.
    state.workloads.capacity.scale_back();
    retiring::retire_canary(cx, state, Wait::PrimaryPods)?;
    state.workloads.capacity.await_full_size(cx)
}

fn restore(cx: &mut Context, state: &mut State) -> Flow {
    state.workloads.accept_irreversible_promotion(cx);
    if state.workloads.needs_restore() {
        if state.workloads.primary.is_written(cx)
            && state.workloads.rewrite_stops_primary(cx)
            && state.workloads.primary_serves(cx)
        {
            state.steer(cx, Routing::CANARY);
            state.traffic.let_canary_stand_in();
            let canary = cx.observed.target.is_serving().then_some(());
            cx.require(Wait::CanaryPods, canary.ok_or("none is ready".into()))?;
            state.traffic.await_drain(cx)?;
        }
        state.workloads.begin_restore();
    }
    if state.workloads.primary.is_restoring() {
        // The canary passed its analysis, so it serves until the primary is back.
        state.steer(cx, state.traffic.held(cx, &state.workloads.revisions));
    }
    state.workloads.await_restore(cx)
}
