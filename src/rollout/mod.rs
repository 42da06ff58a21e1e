//! The state machine: no I/O, no clock, no async. `docs/architecture.md` explains the shape.
//!
//! Each stage is a list of conditions that reads from top to bottom. A condition that does not
//! hold yet halts the list through [`pass::Pass::wait`], which is also what sets its deadline.

mod analysis;
mod calls;
mod commands;
mod deadlines;
mod decision;
mod observed;
mod pass;
mod stages;
mod state;
mod status;
mod takeover;
mod traffic;
mod workloads;

pub use self::calls::ledger::{Call, CallKey, CallResult, Ledger, METRIC_CALL_LIMIT, Request};
use self::calls::post_rollout;
use self::commands::requests;
use self::deadlines::bound;
pub use self::deadlines::bound::{Bound, Term};
pub use self::decision::{Action, Decision, Desired, Notice};
pub use self::observed::{Live, Observed, Route, Seen, StoredSnapshot};
use self::pass::Pass;
pub use self::state::Memory;
use self::state::Stage;
use self::status::report;
pub use self::status::report::{NotManaged, refuse};
pub use self::takeover::{Finding, Inheritance, Situation, flagger_runs_until};
use self::workloads::maintain;
use crate::api::Reason;
use crate::plan::{Plan, SpecError};
use crate::time::Timestamp;

/// The plan to work by.
#[derive(Clone, Copy)]
pub struct Spec<'a> {
    pub plan: &'a Plan,
    /// Why the Canary's present spec cannot be used. `plan` is then the last valid one.
    pub error: Option<&'a SpecError>,
}

/// Decides what a Canary does next.
///
/// The caller stores `Decision::status` first, on condition that the Canary has not changed, and
/// acts on the rest only if that succeeds. It decides again after any write, when anything
/// observed changes, when a call ends, and at `Decision::wake_at`.
pub fn decide(
    spec: Spec,
    memory: &Memory,
    observed: &Observed,
    ledger: &Ledger,
    now: Timestamp,
) -> Decision {
    if observed.deleting && !observed.has_finalizer {
        // Garbage collection is at work, and must not find its objects coming back.
        return Decision::status_only(memory.status.clone());
    }
    let mut pass = Pass::new(spec, memory, observed, ledger, now);
    let mut stage = std::mem::take(&mut pass.state.stage);
    pass.take_in_observations();
    requests::answer(&mut pass, &mut stage);
    if (spec.plan.suspend || pass.state.paused) && !observed.deleting {
        pass.state.suspended_since.get_or_insert(now);
    } else {
        take_in_spec(&mut pass, &mut stage);
        stages::advance(&mut pass, &mut stage);
        post_rollout::run(&mut pass);
        if may_write(&pass, &stage) {
            maintain::run(&mut pass, &stage);
        }
    }
    pass.state.stage = stage;
    report::warn_of_invalid_spec(&mut pass);
    pass.deliver_alerts();
    pass.finish()
}

/// An invalid spec must not change what serves. Only the very spec that made it may keep it up.
fn may_write(pass: &Pass, stage: &Stage) -> bool {
    match stage {
        _ if pass.spec_error.is_none() => true,
        Stage::Initializing { .. } => false,
        Stage::Resting(_) => pass.plan.fingerprint == pass.state.fingerprint,
        Stage::Rolling(_) | Stage::Unwinding { .. } | Stage::Terminating(_) => true,
    }
}

/// Resuming and a valid edit are what may move a rollout's deadlines.
fn take_in_spec(pass: &mut Pass, stage: &mut Stage) {
    let (plan, now) = (pass.plan, pass.now);
    let suspended_since = pass.state.suspended_since.take();
    if suspended_since.is_some() {
        pass.tell(Reason::Resumed, "Resumed; the clocks run again.");
    }
    let edited = pass.spec_error.is_none() && pass.state.fingerprint != plan.fingerprint;
    if edited {
        pass.state.adopt(plan);
        for warning in &plan.warnings {
            pass.warn(Reason::SpecWarning, warning);
        }
    }
    let Stage::Rolling(rollout) = stage else {
        return;
    };
    if edited || suspended_since.is_some() {
        pass.state.step_scope = pass.state.fresh_scope();
        if let state::Step::Analysing(analysis) = &mut rollout.step {
            analysis.discard_checks(pass.state.fresh_scope());
        }
        let suspension = suspended_since.map(|since| now.since(since));
        let shifted = rollout.ends_by + suspension.unwrap_or_default();
        rollout.ends_by = shifted.max(now + bound::remaining(pass, &rollout.step));
    }
}
