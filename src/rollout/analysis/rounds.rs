//! When a round of checks runs, and what its result means for the step.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Analysis;
use super::checks::{Evidence, Round};
use super::finding::{Finding, Proof, Unknown};
use super::symptom::Symptom;
use crate::api::Reason;
use crate::plan::{Check, HookKind, Step};
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, bound};
use crate::rollout::flow::{Cause, Flow, Halt, all};
use crate::text::excerpt;
use crate::time::Timestamp;

/// Leaves room in the message for what status adds to it. `status.checks` has the whole query.
const MAX_VERDICT_BYTES: usize = 800;

/// The rounds of one step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rounds {
    /// The scope of the round that runs now, or next.
    #[serde(rename = "round")]
    scope: Scope,
    latest: Option<RoundResult>,
    /// What the latest round saw, if it passed.
    proof: Option<Proof>,
    /// When the next round is due that judges a canary whose step is not in place.
    interim: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum RoundResult {
    Passed,
    Failed,
    Unknown,
}

/// How far a step's pods and route are.
#[derive(Clone, Copy)]
pub struct Setup {
    /// It has its weight, or its pods if it has no weight. No round passes before that.
    pub is_done: bool,
    /// The canary has lost its pods, or Serin has withdrawn its traffic for a while.
    pub is_interrupted: bool,
    /// The primary serves, and the step leaves it a share of the requests.
    pub has_primary: bool,
    /// A route that was accepted leads to the canary.
    pub has_traffic: bool,
    /// The same, or a route that works only in part does.
    pub may_have_traffic: bool,
}

/// No round has ended yet, and the first has this scope.
impl From<Scope> for Rounds {
    fn from(scope: Scope) -> Self {
        Self {
            scope,
            ..Self::default()
        }
    }
}

impl Rounds {
    fn is_due(&mut self, cx: &mut Context, step: &Step, setup: Setup) -> bool {
        let interval = cx.clocks.pause(Pause::Interval);
        if step.checks.is_start {
            // Its hooks pass once, and only a failure makes them wait.
            match self.latest {
                Some(RoundResult::Passed) => return false,
                None if interval.is_none() => return true,
                _ => {}
            }
        }
        let is_over = interval.is_some_and(|interval| interval.left(cx.now).is_zero());
        // Only downtime makes a round this late, and what passed before it is no longer news.
        let latest_end = interval.and_then(|interval| interval.deadline());
        if latest_end.is_some_and(|due| cx.now > due + bound::longest_round(cx.plan, step.checks)) {
            self.latest.take_if(|latest| *latest == RoundResult::Passed);
        }
        !setup.is_interrupted
            && (is_over || setup.is_done)
            && cx
                .clocks
                .run_pause(Pause::Interval, step.length.min(cx.plan.interval), cx.now)
    }

    /// A canary that has traffic is judged every interval, also while its route holds the step up.
    fn is_interim_due(&mut self, cx: &mut Context) -> bool {
        let latest = cx.now + cx.plan.interval;
        let due = *self
            .interim
            .insert(self.interim.map_or(latest, |due| due.min(latest)));
        cx.wake_at(due);
        due <= cx.now
    }

    fn end_interim(&mut self, cx: &mut Context) {
        if self.interim.take().is_some_and(|due| due <= cx.now) {
            self.forget_running(cx);
        }
    }

    /// Answers that are still on their way no longer count.
    pub fn forget_running(&mut self, cx: &mut Context) {
        self.scope = cx.calls.fresh_scope();
    }

    pub fn has_failed(&self) -> bool {
        self.latest == Some(RoundResult::Failed)
    }

    /// Whether the latest round has passed on something that a bad release could have failed.
    pub(super) fn has_judged(&self) -> bool {
        self.proof.is_some_and(Proof::is_judgement)
    }

    /// Forgets what has passed, and begins the step's time again.
    pub fn begin_again(&mut self, cx: &mut Context) {
        *self = cx.calls.fresh_scope().into();
        cx.clocks.forget_pause(Pause::Step);
        cx.clocks.forget_pause(Pause::Interval);
    }

    /// The next round starts after `pause`. Without one, there is no next round.
    fn end(&mut self, cx: &mut Context, result: RoundResult, pause: Option<Duration>) {
        cx.round_took = Some(cx.calls.time_in(self.scope, cx.now));
        (self.latest, self.scope) = (Some(result), cx.calls.fresh_scope());
        self.proof = None;
        cx.clocks.forget_pause(Pause::Interval);
        if let Some(length) = pause {
            cx.clocks.run_pause(Pause::Interval, length, cx.now);
        }
    }
}

/// Of a step's `duration`, whose clock runs while the step is in place.
fn time_left(cx: &mut Context, step: &Step, setup: Setup) -> Duration {
    if !step.is_timed() {
        return Duration::ZERO;
    }
    if setup.is_done && !setup.is_interrupted {
        cx.clocks.run_pause(Pause::Step, step.length, cx.now);
    }
    cx.clocks
        .pause(Pause::Step)
        .map_or(step.length, |clock| clock.left(cx.now))
}

impl Analysis {
    /// Keeps the step's checks going, and holds unless the latest have passed.
    pub fn await_checks(
        &mut self,
        cx: &mut Context,
        step: &Step,
        rounds: &mut Rounds,
        setup: Setup,
    ) -> Flow {
        let (repeats, left) = (!step.checks.is_start, time_left(cx, step, setup));
        if repeats {
            self.evidence.keep_counting(cx, setup.is_done);
        }
        if rounds.latest.is_none()
            && !step.is_timed()
            && cx.clocks.pause(Pause::Interval).is_some()
            && self.is_cleared_early(cx)
        {
            cx.clocks.forget_pause(Pause::Interval);
            cx.clocks.run_pause(Pause::Interval, Duration::ZERO, cx.now);
        }
        let is_due = rounds.is_due(cx, step, setup);
        if repeats && setup.may_have_traffic && !(is_due || setup.is_done || setup.is_interrupted) {
            self.run_interim(cx, step, rounds, setup)?;
        } else {
            rounds.end_interim(cx);
        }
        if is_due {
            let interval = repeats.then_some(cx.plan.interval);
            let mut checks = cx.plan.checks(step.checks);
            // The step has all its time to get its requests.
            checks.retain(|check| left.is_zero() || !matches!(check, Check::Requests));
            match self.run_round(cx, checks, rounds.scope, setup) {
                Finding::Running => {}
                // Only a round at its end passes a step.
                Finding::Passed(_) | Finding::Waived if !left.is_zero() => {
                    rounds.end(cx, RoundResult::Passed, Some(left.min(cx.plan.interval)));
                    rounds.latest = None;
                    cx.clocks.refill_checks();
                }
                Finding::Passed(proof) => {
                    rounds.end(cx, RoundResult::Passed, interval);
                    rounds.proof = Some(proof);
                }
                Finding::Waived => rounds.end(cx, RoundResult::Passed, interval),
                Finding::Unknown => {
                    rounds.end(cx, RoundResult::Unknown, Some(self.retry_pause(cx, step)))
                }
                Finding::Failed(why) => {
                    self.fail_round(cx, rounds, &Cause::new(Reason::CheckFailed, why))?
                }
                Finding::Shared(names, why) => {
                    self.begin_outage(cx, rounds, Symptom::Metrics(names), &why)?
                }
            }
        }
        match rounds.latest {
            Some(RoundResult::Passed) => Ok(()),
            // No round runs in an interruption, which has a deadline of its own.
            Some(RoundResult::Unknown) if !setup.is_interrupted => {
                self.await_unknowns(cx, left.is_zero())
            }
            Some(RoundResult::Unknown | RoundResult::Failed) | None => Err(Halt::Pending),
        }
    }

    /// Such a round can fail, and passes nothing.
    fn run_interim(
        &mut self,
        cx: &mut Context,
        step: &Step,
        rounds: &mut Rounds,
        setup: Setup,
    ) -> Flow {
        if !rounds.is_interim_due(cx) {
            return Ok(());
        }
        let mut checks = cx.plan.checks(step.checks);
        // On a route that has never worked, a hook would fail whatever the release.
        checks.retain(|check| !matches!(check, Check::Hook(hook) if !setup.has_traffic || hook.kind == HookKind::PreRollout));
        match self.run_round(cx, checks, rounds.scope, setup) {
            Finding::Running => return Ok(()),
            Finding::Failed(why) => {
                self.fail_round(cx, rounds, &Cause::new(Reason::CheckFailed, why))?
            }
            Finding::Shared(names, why) => {
                return self.begin_outage(cx, rounds, Symptom::Metrics(names), &why);
            }
            Finding::Passed(_) | Finding::Waived | Finding::Unknown => {}
        }
        rounds.end_interim(cx);
        rounds.is_interim_due(cx);
        Ok(())
    }

    pub fn fail_round(&mut self, cx: &mut Context, rounds: &mut Rounds, why: &Cause) -> Flow {
        rounds.end(cx, RoundResult::Failed, Some(cx.plan.interval));
        self.fail_check(cx, why)
    }

    /// Names the metric that holds the step until its window is free of an earlier attempt.
    pub fn settling(&self, rounds: &Rounds) -> Option<String> {
        let settling = self.evidence.metrics.settling();
        settling.filter(|_| rounds.latest == Some(RoundResult::Unknown))
    }

    fn run_round(
        &mut self,
        cx: &mut Context,
        checks: Vec<Check>,
        scope: Scope,
        setup: Setup,
    ) -> Finding {
        let round = Round {
            scope,
            in_place: setup.is_done,
            has_primary: setup.has_primary,
            exposure: &self.exposure,
            disruption: self.disruption,
        };
        self.evidence.examine(cx, checks, round)
    }

    /// An interval, or less where a wait would otherwise expire without another try.
    fn retry_pause(&self, cx: &Context, step: &Step) -> Duration {
        const TRIES: u32 = 3;
        const SHORTEST: Duration = Duration::from_millis(500);
        let unknowns = self.evidence.unknowns(cx, true).into_iter();
        let retries = unknowns.filter_map(|unknown| Some(unknown.wait.limit(cx.plan)? / TRIES));
        let checks = cx.plan.checks(step.checks).into_iter();
        let ready = checks.filter_map(|check| Evidence::ready_in(cx, check, &self.exposure));
        retries
            .chain(ready)
            .fold(cx.plan.interval, Duration::min)
            .max(SHORTEST)
    }

    fn await_unknowns(&self, cx: &mut Context, is_over: bool) -> Flow {
        let mut waits = vec![Err(Halt::Pending)];
        for Unknown { wait, answer } in self.evidence.unknowns(cx, is_over) {
            if cx.clocks.budget(&wait).is_none() {
                let (awaited, answer) =
                    (wait.awaited(cx.plan), answer.as_deref().unwrap_or_default());
                let message = format!("Holding the weight and waiting for {awaited} ({answer}).");
                cx.emit_warning(wait.reason_while_waiting(), message);
            }
            let query = self.evidence.metrics.query_behind(&wait);
            waits.push(match (cx.wait(wait, answer), query) {
                (Err(Halt::Failed(cause)), Some(query)) => {
                    let message = excerpt(
                        &format!("{} The query was: {query}", cause.message),
                        MAX_VERDICT_BYTES,
                    );
                    Err(Halt::Failed(Cause { message, ..cause }))
                }
                (halted, _) => halted,
            });
        }
        all(waits)
    }
}
