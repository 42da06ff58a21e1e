//! `analysis.guard` during a rollout: when it looks, and what its evidence does to the step.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::finding::{Proof, Unknown};
use super::meter::Meter;
use super::{Analysis, Rounds, Setup};
use crate::api::{GuardFinding, GuardStatus, Reason};
use crate::guard::{Advice, Guard, Scores};
use crate::messages::Sample;
use crate::plan::{Provider, Routing};
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt, all};
use crate::time::Timestamp;

/// A look that lacks one side is made part of the next, as that side may not have been scraped in
/// it. This ends after twice the longest usual scrape interval.
const LONGEST_CARRIED: Duration = Duration::from_secs(120);
/// One evicted pod is not a dead primary. One that has been out for this long is.
const DEAD_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GuardState {
    pub meter: Meter,
    /// The scope of the look that runs now, or next.
    scope: Scope,
    next: Option<Timestamp>,
    scores: Scores,
    /// The highest weight that this step may have for now.
    brake: Option<u8>,
    /// A step brakes once, and can then only tighten that brake.
    has_braked: bool,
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
        (self.braked_for, self.since) = (None, None);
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

    /// What it saw before says nothing of the time in which it could not look.
    fn rest(&mut self) {
        (self.next, self.since) = (None, None);
        (self.has_compared, self.is_blind) = (false, true);
        self.meter.stop();
    }

    /// Gives a sample once a look is due and answered.
    fn look(&mut self, cx: &mut Context, guard: &Guard) -> Option<Sample> {
        let latest = cx.now + guard.look;
        let due = self.next.map_or(latest, |next| next.min(latest));
        if self.next.replace(due).is_none() {
            self.scope = cx.calls.fresh_scope();
        }
        self.meter.start(cx.now);
        self.since = Some(self.since.map_or(cx.now, |since| since.min(cx.now)));
        cx.wake_at(due);
        let answer = (due <= cx.now).then(|| self.meter.ask(cx, self.scope, true))??;
        let next = Some(due + guard.look)
            .filter(|next| *next > cx.now)
            .unwrap_or(latest);
        (self.next, self.scope) = (Some(next), cx.calls.fresh_scope());
        cx.wake_at(next);
        self.is_blind = true;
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
        let advice = self.scores.add_sample(guard, sample);
        if advice.is_some() || sample.until.since(sample.since) > LONGEST_CARRIED {
            self.meter.count(sample);
        }
        if advice.is_some() {
            // Counts lag, so the first look of a step can be wholly about the step before.
            self.has_compared |= self.since.is_some_and(|since| sample.until > since);
            (self.is_blind, self.finding) = (false, Some(self.scores.finding(guard)));
            let covered = sample.until.since(sample.since).min(guard.patience / 2);
            self.braked_for = self.braked_for.map(|time| time.saturating_add(covered));
        }
        advice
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
            self.report_only(
                cx,
                SkippedAction::Brake,
                &format!("lowered the weight to {to}%"),
                &evidence,
            );
        }
    }

    /// Whether the brake was released. Only what the guard has seen releases it, never time alone.
    fn hold_brake(&mut self, cx: &mut Context, guard: &Guard, is_clean: bool) -> bool {
        if self.brake.is_none() {
            return false;
        }
        let has_seen_enough = *self.braked_for.get_or_insert_default() >= guard.patience;
        let why = if is_clean {
            "The latest look was clean"
        } else if is_spent(cx, &Wait::Brake) && has_seen_enough && !self.is_blind {
            "The errors did not add up to a verdict"
        } else {
            return false;
        };
        cx.emit(
            Reason::BrakeReleased,
            format!("{why}, so the step begins again at its full weight."),
        );
        cx.clocks.forget(&Wait::Brake);
        (self.brake, self.braked_for) = (None, None);
        self.scores.forgive_errors();
        self.finding = Some(self.scores.finding(guard));
        true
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
            Some(proof) if !self.scores.looks_worse(guard) => Ok(proof),
            Some(_) if !is_spent(cx, &Wait::Evidence) => Err(Unknown {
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

    fn await_release(&self, cx: &mut Context, weight: u8, setup: Setup) -> Flow {
        let is_overdue = is_spent(cx, &Wait::Brake);
        let mut waits = vec![Err(Halt::Pending)];
        if !is_overdue {
            let answer = format!("the weight is lowered to {weight}%");
            waits.push(cx.wait(Wait::Brake, Some(answer)));
        }
        if setup.is_done && (is_overdue || self.meter.trouble.is_some()) {
            let Unknown { wait, answer } = self.lack();
            waits.push(cx.wait(wait, answer));
        }
        all(waits)
    }
}

fn is_spent(cx: &Context, wait: &Wait) -> bool {
    cx.clocks
        .budget(wait)
        .is_some_and(|clock| clock.left(cx.now).is_zero())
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
        let guard_state = self.guard_state.get_or_insert_default();
        guard_state.brake.take_if(|_| !guard.enforces);
        let out_since = guard_state
            .primary_out_since
            .map_or(cx.now, |since| since.min(cx.now));
        guard_state.primary_out_since = primary_is_out.then_some(out_since);
        let mut advice = None;
        if served.is_divided() && !primary_is_out {
            advice = guard_state
                .look(cx, guard)
                .and_then(|sample| guard_state.compare(guard, &sample));
        } else {
            guard_state.rest();
        }
        if let Some(Advice::Brake(to)) = advice {
            guard_state.brake(cx, guard, to, weight);
        }
        if advice.is_some() {
            guard_state.judge(cx, guard)?;
        }
        Ok(guard_state.hold_brake(cx, guard, advice == Some(Advice::Release)))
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
        rounds: Option<&Rounds>,
        setup: Setup,
    ) -> Flow {
        let Some((guard, guard_state)) = cx.plan.guard.as_ref().zip(self.guard_state.as_mut())
        else {
            return Ok(());
        };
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
        match guard_state.examine(cx, guard) {
            Ok(_) => Ok(()),
            Err(_) if rounds.has_judged() && guard_state.has_lost_primary(cx) => Ok(()),
            // The wait for the pods or the route has a deadline of its own.
            Err(_) if !setup.is_done => Err(Halt::Pending),
            Err(Unknown { wait, answer }) => cx.wait(wait, answer),
        }
    }
}
