//! The state machine: no I/O, no clock, no async. `docs/architecture.md` explains the shape.
//!
//! Each stage is a list of conditions that reads from top to bottom. A condition that does not
//! hold yet halts the list through `Context::wait`, which is also what sets its deadline.

mod adoption;
mod analysis;
mod calls;
mod commands;
mod context;
mod deadlines;
mod decision;
mod flow;
mod memory;
mod observed;
mod policies;
pub(crate) mod recording;
mod spec;
mod stage;
mod stages;
mod state;
mod status;
#[expect(missing_docs, reason = "only `internals` exports from it")]
pub(crate) mod takeover;
mod traffic;
mod workloads;

pub(crate) use self::calls::METRIC_CALL_LIMIT;
pub use self::calls::{Call, CallKey, CallResult, Ledger, Request};
use self::context::Context;
use self::deadlines::Timesheet;
pub use self::deadlines::bound::{Bound, Term};
pub use self::decision::{Action, Decision, Desired, Event};
pub use self::memory::{Memory, NotManaged};
pub use self::observed::{Live, Observed, Route, Seen, SidesNote, StoredSnapshot, Survey};
pub(crate) use self::spec::Subject;
use self::stage::{Stage, Substage};
use self::stages::timing;
use self::state::State;
pub(crate) use self::status::progress::HEARTBEAT;
pub(crate) use self::status::refuse;
pub(crate) use self::takeover::{Inheritance, flagger_runs_until};
use crate::api::Reason;
use crate::plan::{Plan, SpecError};
use crate::time::Timestamp;

/// The plan to work by.
#[derive(Clone, Copy)]
pub struct Spec<'a> {
    /// The plan of the present spec, or else of the last valid one.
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
    let (mut cx, mut state, mut stage) = Context::begin(spec, memory, observed, ledger, now);
    reconcile(&mut cx, &mut state, &mut stage);
    conclude(cx, state, stage)
}

fn reconcile(cx: &mut Context, state: &mut State, stage: &mut Stage) {
    // A tool that waits for this generation has applied the target before it.
    cx.needs_fresh_read |= cx.plan.is_held
        && cx
            .old_status
            .observed_generation
            .is_some_and(|it| it != cx.observed.generation);
    if state.spec.is_left_for_hold(cx.plan) {
        stages::moving::begin(cx, state, stage);
    }
    state.observe(cx);
    commands::answer(cx, state, stage);
    if state.commands.hold(cx) {
        stages::pausing::run(cx, state, stage);
    } else {
        apply_spec(cx, state, stage);
        stages::advance(cx, state, stage);
        state.notifications.call_post_rollout(cx);
        stages::maintaining::run(cx, state, stage);
    }
    state.workloads.note_sizes(cx, stage.is_idle());
    stages::maintaining::keep_finalizer(cx, state);
    state.policies.post_ticket(cx, stage);
    status::announce_invalid_spec(cx, state, stage);
    if state.notifications.has_alerts() {
        let situation = status::progress::situation(cx, state, stage);
        state.notifications.deliver_alerts(cx, &situation);
    }
}

fn conclude(mut cx: Context, mut state: State, mut stage: Stage) -> Decision {
    cx.settle_clocks();
    if let Stage::Rolling(rollout) = &mut stage {
        timing::record(&mut cx, &state, rollout);
    }
    state.history.emit_new_problems(&mut cx, &state.workloads);
    let status = status::report(&mut cx, &state, &stage);
    cx.finish(state, stage, status)
}

/// Resuming and a valid edit are what may move a rollout's deadlines.
fn apply_spec(cx: &mut Context, state: &mut State, stage: &mut Stage) {
    let suspended_since = state.commands.end_suspension();
    if suspended_since.is_some() {
        cx.emit(Reason::Resumed, "Resumed; the clocks run again.");
    }
    let edited = cx.spec_error.is_none() && !state.spec.is_that_of(cx.plan);
    if edited {
        state.adopt_spec(cx);
        for warning in &cx.plan.warnings {
            cx.emit_warning(Reason::SpecWarning, warning);
        }
    }
    let Stage::Rolling(rollout) = stage else {
        return;
    };
    let has_moved = match &mut rollout.substage {
        Substage::Analysing(step) if cx.spec_error.is_none() => {
            stages::analysing::follow_edit(cx, state, step, edited)
        }
        _ => false,
    };
    if edited || has_moved || suspended_since.is_some() {
        // The answers so far are too old, or were given under another spec.
        state.analysis.forget_gate_answers(cx);
        if let Substage::Analysing(step) = &mut rollout.substage {
            step.rounds = cx.calls.fresh_scope().into();
        }
        let suspension = suspended_since.map(|since| cx.now.since(since));
        let sheet = rollout
            .timesheet
            .get_or_insert_with(|| Timesheet::new(cx.plan, cx.now));
        if edited {
            sheet.adopt(cx.plan);
        }
        let shifted = rollout.ends_by + suspension.unwrap_or_default();
        rollout.ends_by = shifted.max(cx.now + state.longest_remaining(cx, rollout));
        timing::expect_afresh(cx, state, rollout);
    }
}
