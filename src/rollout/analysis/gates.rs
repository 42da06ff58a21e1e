//! Hooks that are asked again and again: the `confirm-*` gates, and `rollback`.

use super::Analysis;
use crate::api::{OnDeadline, Reason};
use crate::messages::Answer;
use crate::plan::{Hook, HookKind, Plan};
use crate::rollout::calls::{Notifications, Scope};
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::time::{Timestamp, human};
use crate::workload::RevisionId;

impl Analysis {
    /// Passes these gates in order. Each has a budget of its own.
    pub fn await_gates<'a>(
        &mut self,
        cx: &mut Context,
        gates: impl Iterator<Item = &'a Hook>,
        notifications: &mut Notifications,
        revision: Option<&RevisionId>,
    ) -> Flow {
        for hook in gates {
            if self.evidence.hooks.contains(hook) {
                continue;
            }
            let opened = await_gate(cx, hook, self.step_scope);
            if matches!(opened, Err(Halt::Pending)) {
                notifications.alert_of_gate(cx, hook, &wait(hook), revision);
            }
            opened?;
            self.approve(hook.kind, &hook.name);
            cx.clocks.forget(&wait(hook));
            notifications.leave_gate();
        }
        Ok(())
    }
}

fn await_gate(cx: &mut Context, hook: &Hook, scope: Scope) -> Flow {
    let gate = format!("{} gate \"{}\"", hook.kind, hook.name);
    let limit = wait(hook).limit(cx.plan).unwrap_or_default();
    let is_new = cx.clocks.budget(&wait(hook)).is_none();
    let deadline = cx.clocks.run(wait(hook), limit, cx.now);
    if is_new {
        let message = format!("Reached the {gate}, which has {} to open.", human(limit));
        cx.emit(Reason::WaitingForGate, message);
    }
    let in_time = cx
        .calls
        .answer(scope, hook)
        .filter(|(at, _)| Some(*at) <= deadline);
    if let Some((_, Answer::Passed)) = in_time {
        cx.emit(Reason::GateOpened, format!("The {gate} opened."));
        return Ok(());
    }
    let answer = if hook.is_called() {
        in_time.map(|(_, answer)| answer.to_string())
    } else {
        Some("it opens once a person approves it".into())
    };
    match cx.wait(wait(hook), answer) {
        Err(Halt::Failed(_)) if proceeds(hook) => {
            let message = format!("The {gate} expired; going on, as its onDeadline asks.");
            cx.emit_warning(Reason::GateOpened, message);
            Ok(())
        }
        halted => {
            if hook.is_called() {
                poll(cx, scope, hook, deadline);
            }
            halted
        }
    }
}

/// The failure of a gate whose deadline went by while the controller was down.
pub fn expired_gate(cx: &Context) -> Option<Cause> {
    let mut failing = cx.plan.hooks_and_approvals().filter(|hook| !proceeds(hook));
    failing.find_map(|hook| {
        let clock = cx.clocks.budget(&wait(hook))?;
        clock.left(cx.now).is_zero().then(|| clock.expiry(cx.plan))
    })
}

/// Fails if a `rollback` hook has answered yes. Any other answer, or none, lets the rollout go on.
pub fn poll_rollback_hooks(cx: &mut Context, scope: Scope) -> Flow {
    for hook in cx.plan.hooks_of(HookKind::Rollback) {
        if let Some((_, Answer::Passed)) = cx.calls.answer(scope, hook) {
            let message = format!("The rollback hook \"{}\" asked to roll back.", hook.name);
            return Err(Halt::Failed(Cause::new(Reason::RollbackRequested, message)));
        }
        poll(cx, scope, hook, None);
    }
    Ok(())
}

/// Whether this wait lets the rollout go on when it expires.
pub fn proceeds_at_deadline(plan: &Plan, running: &Wait) -> bool {
    matches!(
        running,
        Wait::Evidence | Wait::Brake | Wait::Difference(_) | Wait::Signal | Wait::GroupFinish
    ) || plan
        .hooks_and_approvals()
        .any(|hook| proceeds(hook) && wait(hook) == *running)
}

fn poll(cx: &mut Context, scope: Scope, hook: &Hook, deadline: Option<Timestamp>) {
    if let Some(due) = cx
        .calls
        .poll(scope, hook, deadline, cx.plan.interval, cx.now)
    {
        cx.wake_at(due);
    }
}

fn wait(hook: &Hook) -> Wait {
    Wait::Gate(hook.kind, hook.name.clone())
}

fn proceeds(hook: &Hook) -> bool {
    hook.gate
        .is_some_and(|gate| gate.on_deadline == OnDeadline::Proceed)
}
