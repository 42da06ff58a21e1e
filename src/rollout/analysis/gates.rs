//! Hooks that are asked again and again: the `confirm-*` gates, and `rollback`.

use std::time::Duration;

use crate::api::{OnDeadline, Reason};
use crate::messages::Answer;
use crate::plan::{Hook, HookKind, Plan};
use crate::rollout::Memory;
use crate::rollout::calls::ledger::Scope;
use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::{Flow, Halt, Pass, expiry};
use crate::rollout::state::Cause;
use crate::time::human;

impl Pass<'_> {
    /// Passes the gates of one kind in order. Each has a budget of its own.
    pub fn await_gates(&mut self, kind: HookKind) -> Flow {
        for hook in self.plan.hooks_of(kind) {
            if !self.has_passed(hook) {
                self.await_gate(hook)?;
                self.state.passed.push((kind, hook.name.clone()));
                self.state.clocks.forget(&wait(hook));
                self.state.alerts.leave_gate();
            }
        }
        Ok(())
    }

    pub fn has_passed(&self, hook: &Hook) -> bool {
        let mut passed = self.state.passed.iter();
        passed.any(|(kind, name)| *kind == hook.kind && *name == hook.name)
    }

    fn await_gate(&mut self, hook: &Hook) -> Flow {
        let (scope, gate) = (
            self.state.step_scope,
            format!("{} gate \"{}\"", hook.kind, hook.name),
        );
        let limit = wait(hook).limit(self.plan).unwrap_or_default();
        let is_new = self.state.clocks.budget(&wait(hook)).is_none();
        let deadline = self
            .state
            .clocks
            .run(wait(hook), limit, self.now)
            .deadline();
        if is_new {
            let message = format!("Reached the {gate}, which has {} to open.", human(limit));
            self.tell(Reason::WaitingForGate, message);
        }
        let in_time = self
            .answer(scope, hook)
            .filter(|(at, _)| Some(*at) <= deadline);
        if let Some((_, Answer::Passed)) = in_time {
            self.tell(Reason::GateOpened, format!("The {gate} opened."));
            return Ok(());
        }
        let answer = match hook.endpoint {
            Some(_) => in_time.map(|(_, answer)| answer.to_string()),
            None => Some("only `serin approve` opens it".into()),
        };
        match self.wait(wait(hook), answer) {
            Err(Halt::Failed(_)) if proceeds(hook) => {
                let message = format!("The {gate} expired; going on, as its onDeadline asks.");
                self.warn(Reason::GateOpened, message);
                Ok(())
            }
            halted => {
                if hook.endpoint.is_some() {
                    self.poll(scope, hook, deadline);
                }
                if matches!(halted, Err(Halt::Pending)) {
                    self.alert_of_gate(hook, &wait(hook));
                }
                halted
            }
        }
    }

    /// The failure of a gate whose deadline went by while the controller was down.
    pub fn expired_gate(&self) -> Option<Cause> {
        let mut failing = self.plan.hooks.iter().filter(|hook| !proceeds(hook));
        failing.find_map(|hook| {
            let clock = self.state.clocks.budget(&wait(hook))?;
            clock
                .left(self.now)
                .is_zero()
                .then(|| expiry(clock, self.plan))
        })
    }

    /// Fails if a `rollback` hook has answered yes. Any other answer, or none, lets the rollout go on.
    pub fn heed_rollback_hooks(&mut self, scope: Scope) -> Flow {
        for hook in self.plan.hooks_of(HookKind::Rollback) {
            if let Some((_, Answer::Passed)) = self.answer(scope, hook) {
                let message = format!("The rollback hook \"{}\" asked to roll back.", hook.name);
                return Err(Halt::Failed(Cause::new(Reason::RollbackRequested, message)));
            }
            self.poll(scope, hook, None);
        }
        Ok(())
    }
}

impl Memory {
    /// Takes in that the clock has jumped forward. A deadline may then expire early, but no pause
    /// is cut short, and no gate proceeds sooner.
    pub fn after_clock_step(mut self, step: Duration, plan: &Plan) -> Self {
        let proceeding = || plan.hooks.iter().filter(|hook| proceeds(hook));
        let advances = |running: &Wait| proceeding().any(|hook| wait(hook) == *running);
        self.state.clocks.outlast_step(step, advances);
        self.state.exposed_until = self.state.exposed_until.map(|at| at + step);
        self
    }
}

fn wait(hook: &Hook) -> Wait {
    Wait::Gate(hook.kind, hook.name.clone())
}

fn proceeds(hook: &Hook) -> bool {
    hook.gate
        .is_some_and(|gate| gate.on_deadline == OnDeadline::Proceed)
}
