//! `analysis.guard` during a rollout: what its evidence does to the step.

mod brake;
mod looks;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cadence::Cadence;
use super::finding::{Proof, Unknown};
use super::meter::Meter;
use super::symptom::Symptom;
use super::{Analysis, Rounds, Setup};
use crate::api::{GuardFinding, GuardStatus, Reason};
use crate::guard::{Advice, ErrorLimit, Guard, Scores};
use crate::messages::Sample;
use crate::plan::Routing;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, Wait};
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::time::Timestamp;

/// One evicted pod is not a dead primary. One that has been out for this long is.
const DEAD_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GuardState {
    pub meter: Meter,
    #[serde(flatten)]
    cadence: Cadence,
    scores: Scores,
    /// The highest weight that this step may have for now.
    brake: Option<u8>,
    /// A step brakes once, and can then only tighten that brake.
    has_braked: bool,
    withdrawal: Option<Withdrawal>,
    /// Since it braked, the primary has failed far more than usual too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    primary_was_sick: bool,
    /// Set while both sides fail far more than the primary did before the rollout, with the figures.
    shared_failure: Option<String>,
    /// How much of the time since it braked the looks have covered.
    braked_for: Option<Duration>,
    /// Since when it has been looking in this step, without a rest.
    since: Option<Timestamp>,
    /// A look since then had requests of both sides.
    has_compared: bool,
    /// The latest look lacked one side.
    is_blind: bool,
    primary_out_since: Option<Timestamp>,
    /// What the latest look with requests of both sides found.
    finding: Option<(GuardFinding, String)>,
    would_have: Option<(SkippedAction, String)>,
}

/// How far a step is with the one withdrawal of its traffic that overwhelming evidence causes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Withdrawal {
    Ongoing,
    /// The traffic is back at the braked weight, and has not been looked at.
    Returned,
}

/// What a guard that only reports did not do, from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum SkippedAction {
    Hold,
    Brake,
    Rollback,
}

impl GuardState {
    pub fn begin_step(&mut self) {
        (self.brake, self.has_braked, self.has_compared) = (None, false, false);
        (self.braked_for, self.since, self.withdrawal) = (None, None, None);
        self.meter.step_requests = 0;
        self.scores.begin_step();
    }

    /// Scrapes of the two sides differ in time, so the edges of an outage look like evidence.
    pub fn forget_outage(&mut self, cx: &mut Context) {
        self.release_brake(cx);
        (self.shared_failure, self.finding) = (None, None);
    }

    fn is_withdrawn(&self) -> bool {
        self.withdrawal == Some(Withdrawal::Ongoing)
    }

    pub fn status(&self) -> Option<GuardStatus> {
        let (finding, message) = self.finding.clone()?;
        let would_have = self.would_have.as_ref().map(|(_, told)| told.clone());
        Some(GuardStatus {
            finding,
            message,
            braked_to: self
                .brake
                .map(|to| if self.is_withdrawn() { 0 } else { to }),
            would_have,
        })
    }

    /// Reports what an enforcing guard would have done. Each action is reported once.
    fn report_only(
        &mut self,
        cx: &mut Context,
        skipped: SkippedAction,
        action: &str,
        evidence: &str,
    ) {
        if self
            .would_have
            .as_ref()
            .is_none_or(|(told, _)| *told < skipped)
        {
            let message = format!("The guard would have {action}: {evidence}");
            cx.emit_warning(Reason::GuardReport, &message);
            self.would_have = Some((skipped, message));
        }
    }

    fn judge(&mut self, cx: &mut Context, guard: &Guard) -> Flow {
        if !self.scores.is_worse(guard) {
            return Ok(());
        }
        let evidence = self.scores.worst_compared(guard);
        if !guard.enforces {
            self.report_only(cx, SkippedAction::Rollback, "rolled back", &evidence);
            return Ok(());
        }
        let message = format!("{evidence} Fix the cause, and push a new revision.");
        Err(Halt::Failed(Cause::new(Reason::WorseThanPrimary, message)))
    }

    /// A canary that does well while the primary does not is its fix.
    fn follow_primary(
        &mut self,
        Sample {
            canary, primary, ..
        }: &Sample,
        limit: ErrorLimit,
    ) {
        let is_sick = limit.is_clearly_passed_by(primary);
        self.primary_was_sick = self.has_braked && (self.primary_was_sick || is_sick);
        self.shared_failure = (is_sick && limit.is_passed_by(canary)).then(|| {
            format!(
                "the canary fails {} of its requests, and the primary {}",
                canary.failures(),
                primary.failures()
            )
        });
        if let Some(figures) = &self.shared_failure {
            let message = format!(
                "The guard clears nothing while both sides fail far more than usual: {figures}."
            );
            let is_milder = |(finding, _): &(GuardFinding, _)| !finding.looks_worse();
            self.finding
                .iter_mut()
                .filter(|it| is_milder(it))
                .for_each(|it| *it = (GuardFinding::Undecided, message.clone()));
        }
    }

    /// Why it has no news of the canary.
    fn lack(&self) -> Unknown {
        let answer = if self.meter.trouble.is_some() {
            return Unknown {
                wait: Wait::MetricsBackend,
                answer: self.meter.trouble.clone(),
            };
        } else if self.primary_out_since.is_some() {
            "the primary has no ready pod; if this release is its fix, run `serin promote`"
        } else if !self.meter.has_series() {
            "no counter has a series for the canary yet"
        } else if self.has_compared {
            "it needs more looks to clear a canary that looked worse"
        } else {
            "no look in this step has found any of both"
        };
        Unknown {
            wait: Wait::Comparison,
            answer: Some(answer.into()),
        }
    }

    /// Judges a step whose other checks have passed.
    fn examine(&self, cx: &Context, guard: &Guard) -> Result<Proof, Unknown> {
        let is_current = self.has_compared && self.meter.trouble.is_none();
        let proof = Proof::of_comparison(self.meter.step_requests).filter(|_| is_current);
        match proof {
            Some(proof) if !self.scores.looks_worse(guard) && !self.scores.mostly_fails() => {
                Ok(proof)
            }
            Some(_) if !cx.clocks.is_spent(&Wait::Evidence, cx.now) => Err(Unknown {
                wait: Wait::Evidence,
                answer: Some("it looks worse than the primary so far".into()),
            }),
            Some(proof) if !self.is_blind => Ok(proof),
            _ => Err(self.lack()),
        }
    }

    /// A dead primary leaves nothing to compare with, and must not block its fix.
    fn has_lost_primary(&self, cx: &mut Context) -> bool {
        let limit = Wait::Comparison.limit(cx.plan).unwrap_or_default();
        let dead = self
            .primary_out_since
            .map(|since| since + DEAD_AFTER.min(limit));
        dead.inspect(|at| cx.wake_at(*at))
            .is_some_and(|at| at <= cx.now)
    }
}

impl Analysis {
    /// Keeps the guard's looks going while `served` gives both sides requests. The step has
    /// `weight`. Gives true if a brake was released, after which the step's checks begin again.
    pub fn run_guard(
        &mut self,
        cx: &mut Context,
        served: Routing,
        weight: u8,
        primary_is_out: bool,
    ) -> Flow<bool> {
        let Some(guard) = &cx.plan.guard else {
            self.guard_state = None;
            return Ok(false);
        };
        let limit = self.outage_limit();
        let guard_state = self.guard_state.get_or_insert_default();
        if !guard.enforces {
            (guard_state.brake, guard_state.withdrawal) = (None, None);
        }
        if guard_state.is_withdrawn() && cx.pause(Pause::Withdrawal).is_ok() {
            guard_state.withdrawal = Some(Withdrawal::Returned);
            cx.clocks.forget_pause(Pause::Withdrawal);
        }
        let out_since = guard_state
            .primary_out_since
            .map_or(cx.now, |since| since.min(cx.now));
        guard_state.primary_out_since = primary_is_out.then_some(out_since);
        let mut sample = None;
        if served.is_divided() && !primary_is_out && !guard_state.is_withdrawn() {
            sample = guard_state.look(cx, guard);
        } else {
            guard_state.rest();
        }
        let advice = sample
            .as_ref()
            .and_then(|sample| guard_state.compare(guard, sample));
        if let Some(sample) = sample.filter(|_| advice.is_some()) {
            guard_state.follow_primary(&sample, limit);
            guard_state.judge_second_try(guard, &sample)?;
            if let Some(Advice::Brake(to)) = advice {
                guard_state.brake(cx, guard, (to, weight), &sample);
            }
            guard_state.judge(cx, guard)?;
        }
        if guard_state.is_withdrawn() {
            cx.clocks
                .run_pause(Pause::Withdrawal, guard.withdrawal(), cx.now);
        }
        Ok(guard_state.hold_brake(cx, guard, advice == Some(Advice::Release)))
    }

    fn outage_limit(&self) -> ErrorLimit {
        ErrorLimit::of_outage(self.baseline.as_ref().and_then(|it| it.error_rate()))
    }

    /// Whether the guard or an outage has taken all traffic from the canary.
    pub fn has_withdrawn(&self) -> bool {
        self.has_outage() || self.guard_state.iter().any(GuardState::is_withdrawn)
    }

    /// The step's routing, as far as the guard allows it.
    pub fn braked(&self, routing: Routing) -> Routing {
        match (
            routing,
            self.guard_state
                .as_ref()
                .and_then(|guard_state| guard_state.brake),
        ) {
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
            .zip(self.guard_state.as_ref())
            .is_some_and(|(guard, guard_state)| {
                guard_state.brake.is_none()
                    && guard_state.shared_failure.is_none()
                    && guard_state.scores.is_cleared(guard)
                    && Some(guard_state.meter.step_requests) >= cx.plan.min_requests()
            })
    }

    /// Holds a step that is braked, and one whose `rounds` have passed but whose evidence is missing
    /// or bad. `planned` is the step's routing.
    pub fn await_guard(
        &mut self,
        cx: &mut Context,
        planned: Routing,
        rounds: Option<&mut Rounds>,
        setup: Setup,
    ) -> Flow {
        let Some((guard, guard_state)) = cx.plan.guard.as_ref().zip(self.guard_state.as_mut())
        else {
            return Ok(());
        };
        if self.outage.is_some() {
            return Err(Halt::Pending);
        }
        if let Some(weight) = guard_state.brake {
            return guard_state.await_release(cx, weight, setup);
        }
        let Some(rounds) = rounds.filter(|_| planned.is_divided()) else {
            return Ok(());
        };
        if !guard.enforces {
            if guard_state.meter.is_running() && guard_state.scores.looks_worse(guard) {
                let evidence = guard_state.scores.worst_compared(guard);
                guard_state.report_only(cx, SkippedAction::Hold, "held a step", &evidence);
            }
            return Ok(());
        }
        if let Some(figures) = guard_state.shared_failure.clone() {
            self.begin_outage(cx, rounds, Symptom::Errors(self.outage_limit()), &figures)?;
            return Err(Halt::Pending);
        }
        match guard_state.examine(cx, guard) {
            Ok(_) if guard_state.scores.mostly_fails() => {
                let message = format!(
                    "{} Fix the cause, and push a new revision.",
                    guard_state.scores.step_failures()
                );
                Err(Halt::Failed(Cause::new(Reason::WorseThanPrimary, message)))
            }
            Ok(_) => Ok(()),
            Err(_) if rounds.has_judged() && guard_state.has_lost_primary(cx) => Ok(()),
            // The wait for the pods or the route has a deadline of its own.
            Err(_) if !setup.is_done => Err(Halt::Pending),
            Err(Unknown { wait, answer }) => cx.wait(wait, answer),
        }
    }
}
