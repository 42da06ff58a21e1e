//! The stages of a Canary's life, a file each.
//!
//! ```text
//! Initializing ─► Resting ─► Rolling ─► Resting (Succeeded, and perhaps watched)
//!                    ▲          ▼
//!                    └──── Unwinding (Failed, Reverted)        any ─► Terminating
//! ```

pub mod analysing;
mod initializing;
pub mod maintaining;
pub mod moving;
pub mod pausing;
mod promoting;
pub mod reconfiguring;
pub mod resting;
mod retiring;
pub mod rolling;
pub mod starting;
mod terminating;
pub mod timing;
pub mod undoing;
mod unwinding;
pub mod watching;

use super::context::Context;
use super::stage::Stage;
use super::state::State;

/// Moves through stages until one has to wait.
pub fn advance(cx: &mut Context, state: &mut State, stage: &mut Stage) {
    while let Some(next) = run(cx, state, stage) {
        *stage = next;
        cx.leave_stage();
    }
    if !matches!(stage, Stage::Resting(_)) {
        watching::interrupt(cx, state);
    }
    if matches!(stage, Stage::Resting(_) | Stage::Unwinding { .. })
        && !resting::is_gathering(cx, state)
    {
        resting::watch_config(cx, state);
    }
}

/// Gives the next stage, or `None` to stay.
fn run(cx: &mut Context, state: &mut State, stage: &mut Stage) -> Option<Stage> {
    if let Stage::Resting(verdict) | Stage::Unwinding { verdict, .. } = stage {
        state.workloads.revisions.note_verdict(verdict.cause.reason);
    }
    if let Some(revision) = state.workloads.unchecked_revision(cx) {
        let next = unwinding::accept_unchecked(cx, state, stage, &revision);
        if next.is_some() {
            return next;
        }
    }
    match stage {
        Stage::Terminating(termination) => terminating::run(cx, state, termination),
        _ if cx.observed.deleting => Some(terminating::begin(cx, state, stage)),
        Stage::Initializing { overdue } => initializing::run(cx, state, overdue),
        Stage::Resting(verdict) => resting::run(cx, state, verdict),
        Stage::Rolling(rollout) => rolling::run(cx, state, rollout),
        Stage::Unwinding { verdict, stuck } => unwinding::run(cx, state, verdict, stuck),
    }
}
