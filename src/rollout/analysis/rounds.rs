//! Rounds of checks: `pre-rollout` hooks before any traffic, then `rollout` hooks and metrics.

use std::time::Duration;

use super::judge;
use crate::api::{Check, CheckOutcome, Reason};
use crate::messages::Answer;
use crate::plan::{Hook, HookKind, Metric};
use crate::rollout::deadlines::bound;
use crate::rollout::deadlines::wait::{Pause, Wait};
use crate::rollout::pass::{Flow, Halt, Pass, all};
use crate::rollout::state::{Analysis, Cause, RoundResult};
use crate::time::Timestamp;

enum Round {
    Running,
    Passed,
    Failed(String),
    Unknown,
}

impl Pass<'_> {
    /// Keeps the step's checks going, and holds unless the latest have passed. No round starts
    /// until the step's pods or weight are `in_place`.
    pub fn await_checks(&mut self, analysis: &mut Analysis, in_place: bool) -> Flow {
        if self.round_is_due(analysis, in_place) {
            let round = if analysis.is_start() {
                self.pre_rollout_round(analysis, in_place)
            } else {
                self.round(analysis)
            };
            match round {
                Round::Running => {}
                Round::Passed => self.end_round(analysis, RoundResult::Passed),
                Round::Unknown => self.end_round(analysis, RoundResult::Unknown),
                Round::Failed(why) => self.fail_round(analysis, &why)?,
            }
        }
        match analysis.latest {
            Some(RoundResult::Passed) => Ok(()),
            Some(RoundResult::Unknown) => self.await_readings(),
            Some(RoundResult::Failed) | None => Err(Halt::Pending),
        }
    }

    pub fn fail_round(&mut self, analysis: &mut Analysis, why: &str) -> Flow {
        self.end_round(analysis, RoundResult::Failed);
        self.fail_check(why)
    }

    /// Counts a failed check, and fails on the deciding one.
    pub fn fail_check(&mut self, why: &str) -> Flow {
        self.status.failed_checks = self.status.failed_checks.saturating_add(1);
        let (failed, threshold) = (self.status.failed_checks, self.plan.threshold);
        let message = format!("Failed check {failed} of {threshold}: {why}.");
        if failed < threshold.into() {
            self.warn(Reason::CheckFailed, message);
            return Ok(());
        }
        let message = format!("{message} Fix the cause, and push a new revision.");
        Err(Halt::Failed(Cause::new(Reason::ChecksFailed, message)))
    }

    fn round_is_due(&mut self, analysis: &mut Analysis, in_place: bool) -> bool {
        let interval = self.state.clocks.pause(Pause::Interval);
        if analysis.is_start() {
            // Its hooks pass once, and only a failure makes them wait.
            match analysis.latest {
                Some(RoundResult::Passed) => return false,
                None if interval.is_none() => return true,
                _ => {}
            }
        }
        let is_over = interval.is_some_and(|interval| interval.left(self.now).is_zero());
        // Only downtime makes a round this late, and what passed before it is no longer news.
        let latest_end = interval.and_then(|interval| interval.deadline());
        if latest_end.is_some_and(|due| self.now > due + bound::longest_round(self.plan)) {
            analysis
                .latest
                .take_if(|latest| *latest == RoundResult::Passed);
        }
        !analysis.lost && (is_over || in_place) && self.pause(Pause::Interval).is_ok()
    }

    fn pre_rollout_round(&mut self, analysis: &Analysis, pods_ready: bool) -> Round {
        for hook in self.plan.hooks_of(HookKind::PreRollout) {
            if self.has_passed(hook) {
                continue;
            }
            if !pods_ready && !self.has_asked(analysis.round, hook) {
                return Round::Running;
            }
            match self.check_hook(analysis, hook) {
                Round::Passed => self.state.passed.push((hook.kind, hook.name.clone())),
                other => return other,
            }
            let message = format!("The pre-rollout hook \"{}\" passed.", hook.name);
            self.tell(Reason::HookPassed, message);
        }
        Round::Passed
    }

    fn round(&mut self, analysis: &Analysis) -> Round {
        for hook in self.plan.hooks_of(HookKind::Rollout) {
            match self.check_hook(analysis, hook) {
                Round::Passed => {}
                other => return other,
            }
        }
        // Collected first, so that all queries start together.
        let metrics = self.plan.metrics.iter();
        let checks: Vec<_> = metrics
            .map(|metric| {
                Some(judge::with_trend(
                    self.check_metric(analysis, metric)?,
                    &self.before.checks,
                ))
            })
            .collect();
        let Some(checks) = checks.into_iter().collect() else {
            return Round::Running;
        };
        self.status.checks = checks;
        let with = |outcome| {
            self.status
                .checks
                .iter()
                .filter(move |check| check.outcome == outcome)
        };
        if let Some(check) = with(CheckOutcome::Failed).next() {
            Round::Failed(describe(check))
        } else if with(CheckOutcome::Passed).count() == self.status.checks.len() {
            Round::Passed
        } else {
            Round::Unknown
        }
    }

    fn check_hook(&mut self, analysis: &Analysis, hook: &Hook) -> Round {
        match self.ask(analysis.round, hook, None) {
            None => Round::Running,
            Some(Answer::Passed) => Round::Passed,
            Some(answer) => {
                Round::Failed(format!("{} hook \"{}\": {answer}", hook.kind, hook.name))
            }
        }
    }

    fn check_metric(&mut self, analysis: &Analysis, metric: &Metric) -> Option<Check> {
        match self.settles_at(metric) {
            Some(until) => Some(judge::settling(metric, until)),
            None => Some(judge::reading(metric, self.query(analysis.round, metric)?)),
        }
    }

    /// When the metric's window will be free of an earlier attempt's traffic, unless it is now.
    fn settles_at(&self, metric: &Metric) -> Option<Timestamp> {
        Some(self.state.exposed_until? + metric.window).filter(|at| *at > self.now)
    }

    fn end_round(&mut self, analysis: &mut Analysis, result: RoundResult) {
        self.round_took = Some(self.time_in(analysis.round));
        analysis.latest = Some(result);
        analysis.round = self.state.fresh_scope();
        self.state.clocks.forget_pause(Pause::Interval);
        let length = match result {
            RoundResult::Passed if analysis.is_start() => return,
            RoundResult::Unknown => self.pause_before_retry(),
            RoundResult::Passed | RoundResult::Failed => self.plan.interval,
        };
        self.state
            .clocks
            .run_pause(Pause::Interval, length, self.now);
    }

    /// An interval, or less where a wait would otherwise expire without another try.
    fn pause_before_retry(&self) -> Duration {
        const TRIES: u32 = 3;
        const SHORTEST: Duration = Duration::from_millis(500);
        let limits = self
            .unknowns()
            .into_iter()
            .filter_map(|(wait, _)| wait.limit(self.plan));
        let settled = self
            .plan
            .metrics
            .iter()
            .filter_map(|metric| self.settles_at(metric));
        let pauses = limits
            .map(|limit| limit / TRIES)
            .chain(settled.map(|at| at.since(self.now)));
        pauses.fold(self.plan.interval, Duration::min).max(SHORTEST)
    }

    fn unknowns(&self) -> Vec<(Wait, Option<String>)> {
        let unknown = |check: &Check| match check.outcome {
            CheckOutcome::NoData => Some((Wait::Data(check.name.clone()), check.message.clone())),
            CheckOutcome::Unavailable => Some((Wait::MetricsBackend, Some(describe(check)))),
            CheckOutcome::Passed | CheckOutcome::Failed | CheckOutcome::Settling => None,
        };
        self.status.checks.iter().filter_map(unknown).collect()
    }

    fn await_readings(&mut self) -> Flow {
        let mut waits = vec![Err(Halt::Pending)];
        for (wait, answer) in self.unknowns() {
            if self.state.clocks.budget(&wait).is_none() {
                let (awaited, answer) = (
                    wait.awaited(self.plan),
                    answer.as_deref().unwrap_or_default(),
                );
                let message = format!("Holding the weight and waiting for {awaited} ({answer}).");
                self.warn(Reason::WaitingForMetrics, message);
            }
            waits.push(self.wait(wait, answer));
        }
        all(waits)
    }
}

pub fn describe(check: &Check) -> String {
    format!(
        "metric \"{}\": {}",
        check.name,
        check.message.as_deref().unwrap_or_default()
    )
}
