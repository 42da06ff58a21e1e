//! `analysis.guard` during a rollout: when it looks, and what its evidence does to the step.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Analysis;
use super::meter::Meter;
use crate::api::{GuardFinding, GuardStatus, Reason};
use crate::guard::{Advice, Guard, Scores};
use crate::messages::Sample;
use crate::plan::{Provider, Routing};
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::time::Timestamp;

/// A look that lacks one side is made part of the next, as that side may not have been scraped in
/// it. This ends after twice the longest usual scrape interval.
const LONGEST_CARRIED: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watch {
    pub meter: Meter,
    /// Of the look that runs now, or next.
    scope: Scope,
    next: Option<Timestamp>,
    scores: Scores,
    /// The highest weight that this step may have for now.
    brake: Option<u8>,
    /// A step brakes once, and can then only tighten that brake.
    has_braked: bool,
    /// A look in this step had requests of both sides.
    has_compared: bool,
    /// Of the latest look that had.
    finding: Option<(GuardFinding, String)>,
    would_have: Option<(Restraint, String)>,
}

/// What a guard that only reports did not do, from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Restraint {
    Hold,
    Brake,
    Rollback,
}

impl Watch {
    pub fn begin_step(&mut self) {
        (self.brake, self.has_braked, self.has_compared) = (None, false, false);
        self.meter.step_requests = 0;
        self.scores.begin_step();
    }

    pub fn status(&self) -> Option<GuardStatus> {
        let (finding, message) = self.finding.clone()?;
        let would_have = self.would_have.as_ref().map(|(_, told)| told.clone());
        Some(GuardStatus {
            finding,
            message,
            braked_to: self.brake,
            would_have,
        })
    }

    /// Gives a sample once a look is due and answered.
    fn look(&mut self, cx: &mut Context, guard: &Guard) -> Option<Sample> {
        let latest = cx.now + guard.look;
        let due = self.next.map_or(latest, |next| next.min(latest));
        if self.next.replace(due).is_none() {
            self.scope = cx.calls.fresh_scope();
        }
        self.meter.start(cx.now);
        cx.wake_at(due);
        let answer = (due <= cx.now).then(|| self.meter.ask(cx, self.scope, true))??;
        let next = Some(due + guard.look)
            .filter(|next| *next > cx.now)
            .unwrap_or(latest);
        (self.next, self.scope) = (Some(next), cx.calls.fresh_scope());
        cx.wake_at(next);
        let was_working = self.meter.trouble.is_none();
        let sample = self.meter.take_answer(answer);
        if let Some(trouble) = self.meter.trouble.as_ref().filter(|_| was_working) {
            cx.emit_warning(
                Reason::GuardReport,
                format!("The guard sees nothing for now, because of an error in {trouble}."),
            );
        }
        sample
    }

    fn compare(&mut self, guard: &Guard, sample: &Sample) -> Option<Advice> {
        let advice = self.scores.take_in(guard, sample);
        if advice.is_some() || sample.until.since(sample.since) > LONGEST_CARRIED {
            self.meter.count(sample);
        }
        if advice.is_some() {
            (self.has_compared, self.finding) = (true, Some(self.scores.finding(guard)));
        }
        advice
    }

    /// For a guard that only reports. It tells of each thing once.
    fn refrain(&mut self, cx: &mut Context, restraint: Restraint, deed: &str, evidence: &str) {
        if self
            .would_have
            .as_ref()
            .is_none_or(|(told, _)| *told < restraint)
        {
            let message = format!("The guard would have {deed}: {evidence}");
            cx.emit_warning(Reason::GuardReport, &message);
            self.would_have = Some((restraint, message));
        }
    }

    fn judge(&mut self, cx: &mut Context, guard: &Guard) -> Flow {
        if !self.scores.is_worse(guard) {
            return Ok(());
        }
        let evidence = self.scores.worst_compared(guard);
        if !guard.enforces {
            self.refrain(cx, Restraint::Rollback, "rolled back", &evidence);
            return Ok(());
        }
        let message = format!("{evidence} Fix the cause, and push a new revision.");
        Err(Halt::Failed(Cause::new(Reason::WorseThanPrimary, message)))
    }

    fn brake(&mut self, cx: &mut Context, guard: &Guard, to: u8, weight: u8) {
        let is_allowed =
            cx.plan.provider != Provider::Replicas && (self.brake.is_some() || !self.has_braked);
        if !is_allowed || to >= self.brake.unwrap_or(weight) {
            return;
        }
        let evidence = self.scores.errors_compared(guard);
        if guard.enforces {
            (self.brake, self.has_braked) = (Some(to), true);
            cx.emit_warning(
                Reason::Braked,
                format!("Lowering the weight to {to}%: {evidence}"),
            );
        } else {
            self.refrain(
                cx,
                Restraint::Brake,
                &format!("lowered the weight to {to}%"),
                &evidence,
            );
        }
    }

    /// Whether the brake was released.
    fn hold_brake(&mut self, cx: &mut Context, guard: &Guard, is_clean: bool) -> bool {
        let Some(weight) = self.brake else {
            return false;
        };
        let why = match cx.wait::<()>(
            Wait::Brake,
            Some(format!("the weight is lowered to {weight}%")),
        ) {
            _ if is_clean => "The latest look was clean",
            Err(Halt::Pending) => return false,
            _ => "The errors did not add up to a verdict",
        };
        cx.emit(
            Reason::BrakeReleased,
            format!("{why}, so the step begins again at its full weight."),
        );
        cx.clocks.forget(&Wait::Brake);
        self.brake = None;
        self.scores.forgive_errors();
        self.finding = Some(self.scores.finding(guard));
        true
    }

    /// For a step whose checks have passed.
    fn await_evidence(&mut self, cx: &mut Context, guard: &Guard) -> Flow {
        let looks_worse = self.scores.looks_worse(guard);
        if !guard.enforces {
            if looks_worse {
                self.refrain(
                    cx,
                    Restraint::Hold,
                    "held a step",
                    &self.scores.worst_compared(guard),
                );
            }
            return Ok(());
        }
        let has_held = cx
            .clocks
            .budget(&Wait::Evidence)
            .is_some_and(|clock| clock.left(cx.now).is_zero());
        if self.meter.trouble.is_some() {
            cx.wait(Wait::MetricsBackend, self.meter.trouble.clone())
        } else if !self.has_compared {
            let answer = match self.meter.has_series() {
                true => "no look in this step has found any of both",
                false => "no counter has a series for the canary yet",
            };
            cx.wait(Wait::Comparison, Some(answer.into()))
        } else if looks_worse && !has_held {
            cx.wait(
                Wait::Evidence,
                Some("it looks worse than the primary so far".into()),
            )
        } else {
            Ok(())
        }
    }
}

impl Analysis {
    /// Keeps the guard's looks going while `in_effect` gives both sides requests. The step has
    /// `weight`. Gives true if a brake was released, after which the step's checks begin again.
    pub fn watch(&mut self, cx: &mut Context, in_effect: Routing, weight: u8) -> Flow<bool> {
        let Some(guard) = &cx.plan.guard else {
            self.watch = None;
            return Ok(false);
        };
        let watch = self.watch.get_or_insert_default();
        watch.brake.take_if(|_| !guard.enforces);
        let mut advice = None;
        if let Routing::Split { canary: 1..=99 } = in_effect {
            advice = watch
                .look(cx, guard)
                .and_then(|sample| watch.compare(guard, &sample));
        } else {
            watch.next = None;
            watch.meter.stop();
        }
        if let Some(Advice::Brake(to)) = advice {
            watch.brake(cx, guard, to, weight);
        }
        if advice.is_some() {
            watch.judge(cx, guard)?;
        }
        Ok(watch.hold_brake(cx, guard, advice == Some(Advice::Release)))
    }

    /// The step's routing, as far as the guard allows it.
    pub fn braked(&self, routing: Routing) -> Routing {
        match (routing, self.watch.as_ref().and_then(|watch| watch.brake)) {
            (Routing::Split { canary }, Some(most)) => Routing::Split {
                canary: canary.min(most),
            },
            _ => routing,
        }
    }

    /// Whether `advanceEarly` lets the step's checks run now.
    pub fn is_cleared_early(&self, cx: &Context) -> bool {
        let guard = cx
            .plan
            .enforcing_guard()
            .filter(|guard| guard.advances_early);
        guard
            .zip(self.watch.as_ref())
            .is_some_and(|(guard, watch)| {
                watch.brake.is_none()
                    && watch.scores.is_cleared(guard)
                    && Some(watch.meter.step_requests) >= cx.plan.min_requests()
            })
    }

    /// Holds a step that is braked, and one whose `checks_passed` but whose evidence is missing or bad.
    pub fn await_guard(&mut self, cx: &mut Context, checks_passed: bool) -> Flow {
        match cx.plan.guard.as_ref().zip(self.watch.as_mut()) {
            Some((_, watch)) if watch.brake.is_some() => Err(Halt::Pending),
            Some((guard, watch)) if checks_passed && watch.meter.is_running() => {
                watch.await_evidence(cx, guard)
            }
            _ => Ok(()),
        }
    }
}
