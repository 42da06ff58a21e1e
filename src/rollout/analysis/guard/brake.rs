//! The guard lowers or withdraws a suspect canary's traffic, and gives it a second try.

use super::{GuardState, SkippedAction, Withdrawal};
use crate::api::{GuardFinding, Reason};
use crate::guard::Guard;
use crate::messages::Sample;
use crate::plan::Provider;
use crate::rollout::analysis::Setup;
use crate::rollout::analysis::finding::Unknown;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt, all};
use crate::time::human;

impl GuardState {
    pub(super) fn is_broken(&self, guard: &Guard, sample: &Sample) -> bool {
        self.has_braked && !self.primary_was_sick && guard.is_confirmed_by(sample)
    }

    pub(super) fn judge_second_try(&mut self, guard: &Guard, sample: &Sample) -> Flow {
        if !self.is_broken(guard, sample) {
            return Ok(());
        }
        let message = format!(
            "The canary was given a second try, and failed {} of its requests, against {} of the primary's. Fix the cause, and push a new revision.",
            sample.canary.failures(),
            sample.primary.failures()
        );
        self.finding = Some((GuardFinding::Worse, message.clone()));
        Err(Halt::Failed(Cause::new(Reason::WorseThanPrimary, message)))
    }

    /// Lowers the weight of a step that has `weight`, and on overwhelming evidence withdraws it first.
    pub(super) fn brake(
        &mut self,
        cx: &mut Context,
        guard: &Guard,
        (to, weight): (u8, u8),
        sample: &Sample,
    ) {
        let (evidence, is_overwhelmed) = (
            self.scores.errors_compared(guard),
            guard.is_overwhelmed_by(sample),
        );
        // Where the weight is a share of the pods, it cannot be lowered by degrees.
        let to = if cx.plan.provider == Provider::Replicas {
            weight
        } else {
            to.min(weight)
        };
        let withdraws = is_overwhelmed && !self.has_braked && cx.plan.can_withdraw_traffic();
        let tightens =
            (self.brake.is_some() || !self.has_braked) && to < self.brake.unwrap_or(weight);
        let (doing, done) = match withdraws {
            true => {
                let rest = format!(
                    "the canary's traffic for {}, and then trying {to}%",
                    human(guard.withdrawal())
                );
                (
                    format!("Withdrawing {rest}"),
                    "withdrawn the traffic".into(),
                )
            }
            false if tightens => (
                format!("Lowering the weight to {to}%"),
                format!("lowered the weight to {to}%"),
            ),
            false => return,
        };
        if guard.enforces {
            (self.brake, self.has_braked) = (Some(to), true);
            self.withdrawal = withdraws.then_some(Withdrawal::Ongoing);
            cx.emit_warning(Reason::Braked, format!("{doing}: {evidence}"));
            // One short look adds too little to the sum for a finding of its own.
            let message = format!("The canary looks worse than the primary: {evidence}");
            self.finding = Some((GuardFinding::Suspect, message));
        } else {
            self.report_only(cx, SkippedAction::Brake, &done, &evidence);
        }
    }

    /// Whether the brake was released. Only what the guard has seen releases it, never time alone.
    pub(super) fn hold_brake(&mut self, cx: &mut Context, guard: &Guard, is_clean: bool) -> bool {
        if self.brake.is_none() {
            return false;
        }
        let has_seen_enough = *self.braked_for.get_or_insert_default() >= guard.patience;
        let why = if is_clean {
            "The latest look was clean"
        } else if cx.clocks.is_spent(&Wait::Brake, cx.now) && has_seen_enough && !self.is_blind {
            "The errors did not add up to a verdict"
        } else {
            return false;
        };
        cx.emit(
            Reason::BrakeReleased,
            format!("{why}, so the step begins again at its full weight."),
        );
        self.release_brake(cx);
        self.finding = Some(self.scores.finding(guard));
        true
    }

    pub(super) fn release_brake(&mut self, cx: &mut Context) {
        cx.clocks.forget(&Wait::Brake);
        (self.brake, self.braked_for, self.withdrawal) = (None, None, None);
        self.scores.forgive_errors();
    }

    pub(super) fn await_release(&self, cx: &mut Context, weight: u8, setup: Setup) -> Flow {
        let is_overdue = cx.clocks.is_spent(&Wait::Brake, cx.now);
        let mut waits = vec![Err(Halt::Pending)];
        if !is_overdue {
            let answer = match self.is_withdrawn() {
                true => format!("the traffic is withdrawn, and comes back at {weight}%"),
                false => format!("the weight is lowered to {weight}%"),
            };
            waits.push(cx.wait(Wait::Brake, Some(answer)));
        }
        if setup.is_done && (is_overdue || self.meter.trouble.is_some()) {
            let Unknown { wait, answer } = self.lack();
            waits.push(cx.wait(wait, answer));
        }
        all(waits)
    }
}
