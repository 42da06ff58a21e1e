//! The longest that a rollout can take, which becomes `status.endsBy`.
//!
//! At every instant of a rollout, a budget is being spent, or a pause or a round is under way.
//! Each of those is limited in length and number, so their sum is a bound.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use strum::VariantArray;

use super::wait::{Wait, WaitKind};
use crate::api::StepId;
use crate::plan::Hook;
use crate::plan::{Check, Checks, HookKind, Plan, Step};
use crate::rollout::METRIC_CALL_LIMIT;
use crate::rollout::analysis::MAX_OUTAGES;
use crate::rollout::context::Context;
use crate::rollout::stage::{Rollout, Substage};

/// The controller's own reads and writes get this long in each round and step.
const LATENCY: Duration = Duration::from_secs(2);

/// What time can go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Term {
    /// Waiting for gates to open.
    Gates,
    /// Waiting for pods to start or stop.
    Pods,
    /// Waiting for routes to be accepted.
    Route,
    /// Waiting for the metrics server.
    MetricsBackend,
    /// Waiting for a metric to have a value.
    NoData,
    /// The steps' lengths, and the intervals between checks.
    Intervals,
    /// Hooks and queries that are running.
    Calls,
    /// Waiting for an earlier rollout to leave the metrics' window.
    Window,
    /// Letting requests in flight finish.
    Drains,
    /// The controller's own reads and writes.
    Latency,
    /// Waiting for a hook to give a verdict.
    UncalledHooks,
    /// Waiting for enough requests.
    Requests,
    /// Waiting for the guard's evidence.
    Guard,
    /// Waiting for the primary to recover after both sides have failed, and repeating the step.
    Outages,
    /// The `rolloutDeadline`, where that is the tighter limit.
    RolloutDeadline,
}

/// A length of time, and what makes it up.
#[derive(Clone, Debug, Default)]
pub struct Bound(BTreeMap<Term, Duration>);

impl Bound {
    /// The longest time of a rollout that starts from rest.
    pub fn of(plan: &Plan) -> Self {
        Remaining::from_substage(plan, &Substage::Confirming, 0).bound_from_start(plan)
    }

    /// The longest time of a rollout that must first get rid of another's pods.
    pub fn after_another(plan: &Plan) -> Self {
        Remaining::from_substage(plan, &Substage::Clearing, 0).bound_from_start(plan)
    }

    /// The whole length.
    pub fn total(&self) -> Duration {
        self.0
            .values()
            .copied()
            .fold(Duration::ZERO, Duration::saturating_add)
    }

    /// Its parts that are not zero.
    pub fn terms(&self) -> impl Iterator<Item = (Term, Duration)> {
        let terms = self.0.iter().map(|(term, time)| (*term, *time));
        terms.filter(|(_, time)| !time.is_zero())
    }

    fn only_if(self, applies: bool) -> Self {
        self.times(applies.into())
    }

    fn times(mut self, count: u32) -> Self {
        self.0
            .values_mut()
            .for_each(|time| *time = time.saturating_mul(count));
        self
    }
}

impl Term {
    fn takes(self, time: Duration) -> Bound {
        Bound([(self, time)].into())
    }
}

/// The most time from now to the verdict. `policies` is the sum of the budgets that they give it.
pub fn remaining(
    cx: &Context,
    rollout: &Rollout,
    failed_checks: i64,
    is_restoring: bool,
    policies: Duration,
) -> Duration {
    let mut remaining = Remaining::from_substage(cx.plan, &rollout.substage, failed_checks);
    remaining.restores = remaining.clearings.min(is_restoring.into());
    let unspent = |budgets: Bound| {
        budgets
            .total()
            .saturating_add(policies)
            .saturating_add(cx.clocks.extensions())
            .saturating_sub(cx.clocks.spent(cx.now))
    };
    let whole = unspent(remaining.bound(cx.plan));
    let sheet = rollout
        .timesheet
        .as_ref()
        .filter(|_| !rollout.substage.is_written());
    let Some(left) = sheet.and_then(|sheet| sheet.left(cx.now)) else {
        return whole;
    };
    // The clocks that run now are those of the phase Waiting only while the rollout is in it.
    let waiting = if rollout.substage.is_waiting(cx.plan) {
        unspent(remaining.waiting(cx.plan))
    } else {
        remaining.waiting(cx.plan).total().saturating_add(policies)
    };
    whole.min(waiting.saturating_add(deadline_and_promotion(cx.plan, left).total()))
}

/// The primary may be written at the last moment of the `rolloutDeadline`.
fn deadline_and_promotion(plan: &Plan, left: Duration) -> Bound {
    let written = Substage::Promoting {
        weight: 100,
        matched: false,
        returning: false,
    };
    sum([
        Term::RolloutDeadline.takes(left),
        Remaining::from_substage(plan, &written, 0).bound(plan),
    ])
}

pub fn longest_round(plan: &Plan, which: Checks) -> Duration {
    round(plan, which).total()
}

/// How often each part of a rollout can still come. The promotion always does, once.
#[derive(Default)]
struct Remaining {
    clearings: u32,
    restores: u32,
    start_gates: u32,
    /// One until the last step has been passed.
    analyses: u32,
    /// The present step and those after it. Steps that take alike are listed once, with their number.
    steps: Vec<(Step, u32)>,
    /// Rounds that are run again because a check failed.
    repeats: u32,
    handovers: u32,
    /// The intervals in which `stepWeightPromotion` returns traffic.
    returning_steps: u32,
}

impl Remaining {
    fn from_substage(plan: &Plan, substage: &Substage, failed_checks: i64) -> Self {
        let returning = |weight: u8| Self {
            returning_steps: plan
                .promotion_step
                .map_or(0, |step| weight.div_ceil(step).into()),
            ..Self::default()
        };
        // The primary may be down or stop for its rewrite, so the handover always counts.
        let from_handover = || Self {
            handovers: 1,
            ..returning(100)
        };
        let failed_checks = u32::try_from(failed_checks).unwrap_or(u32::MAX);
        let tolerated_failures = (plan.threshold - 1).saturating_sub(failed_checks);
        let from = |id| {
            let runs = plan
                .steps_after(id)
                .chunk_by(|one, next| one.listed.is_none() && one.length == next.length);
            let later =
                runs.map(|run| (run[0].clone(), u32::try_from(run.len()).unwrap_or(u32::MAX)));
            Self {
                analyses: 1,
                steps: [(plan.step(id), 1)].into_iter().chain(later).collect(),
                // A failure that was already counted still has its repeat ahead.
                repeats: tolerated_failures.saturating_add(failed_checks.min(1)),
                ..from_handover()
            }
        };
        let from_start_gates = || Self {
            start_gates: 1,
            ..from(StepId::START)
        };
        match substage {
            Substage::Clearing => Self {
                clearings: 1,
                ..from_start_gates()
            },
            Substage::Confirming => from_start_gates(),
            Substage::Preparing => from(StepId::START),
            Substage::Analysing(step) => from(step.id),
            Substage::HandingOver => from_handover(),
            Substage::Promoting { weight, .. } => returning(*weight),
            Substage::Finalising => returning(0),
        }
    }

    fn step_count(&self) -> u32 {
        self.steps.iter().map(|(_, count)| count).sum()
    }

    fn each_step(&self, bound: impl Fn(&Step) -> Bound) -> Bound {
        sum(self
            .steps
            .iter()
            .map(|(step, count)| bound(step).times(*count)))
    }

    /// How often all traffic moves to one side, and the other is drained.
    fn drained_moves(&self) -> u32 {
        self.clearings + self.handovers + 1
    }

    fn route_changes(&self) -> u32 {
        self.step_count()
            .saturating_add(self.drained_moves() + self.returning_steps)
    }

    fn bound(&self, plan: &Plan) -> Bound {
        let waits = WaitKind::VARIANTS
            .iter()
            .map(|kind| self.waits(plan, *kind));
        sum(waits.chain([self.pauses_and_calls(plan)]))
    }

    fn bound_from_start(&self, plan: &Plan) -> Bound {
        let cut = plan
            .rollout_deadline
            .map(|limit| sum([self.waiting(plan), deadline_and_promotion(plan, limit)]));
        let bounds = [self.bound(plan)].into_iter().chain(cut);
        bounds.min_by_key(Bound::total).unwrap_or_default()
    }

    /// The phase `Waiting`, which a `rolloutDeadline` does not count.
    fn waiting(&self, plan: &Plan) -> Bound {
        let start = Self {
            start_gates: self.start_gates,
            ..Self::default()
        };
        if self.clearings > 0 && Substage::Clearing.is_waiting(plan) {
            Self {
                clearings: self.clearings,
                restores: self.restores,
                ..start
            }
            .bound(plan)
        } else {
            sum([WaitKind::Gate, WaitKind::Capacity].map(|kind| start.waits(plan, kind)))
        }
    }

    /// All the budgets of one kind of wait. There is no default, so that a new kind of wait does
    /// not compile without its term.
    fn waits(&self, plan: &Plan, kind: WaitKind) -> Bound {
        let budgets = |term: Term, count| term.takes(plan.progress_deadline).times(count);
        let has_minimum = plan.min_requests().is_some();
        let has_guard = plan.enforcing_guard().is_some();
        let has_metrics = !plan.metrics.is_empty() || has_minimum || has_guard;
        let with_metrics =
            |bound: Bound| self.each_step(|step| bound.clone().only_if(!step.checks.is_start));
        let in_each_step = |term: Term, wait: Wait, applies: bool| {
            with_metrics(
                term.takes(wait.limit(plan).unwrap_or_default())
                    .only_if(applies),
            )
        };
        match kind {
            WaitKind::Gate => sum([
                gates(plan.hooks_of(HookKind::ConfirmRollout)).times(self.start_gates),
                self.each_step(|step| {
                    gates(
                        plan.hooks_in(step.checks, HookKind::ConfirmTrafficIncrease)
                            .chain(step.approval())
                            .chain(plan.metrics_in(step.checks).flat_map(|it| &it.gate)),
                    )
                }),
                gates(plan.hooks_of(HookKind::ConfirmPromotion)).times(self.analyses),
            ]),
            WaitKind::CanaryPods => {
                budgets(Term::Pods, self.step_count().saturating_add(self.handovers))
            }
            WaitKind::CanaryStop => budgets(Term::Pods, self.clearings + 1),
            WaitKind::PrimaryPods => budgets(Term::Pods, 1),
            WaitKind::Restore => budgets(Term::Pods, self.restores),
            WaitKind::Capacity => {
                let regrowths =
                    self.clearings * u32::from(plan.autoscaler.is_some() || plan.trades_replicas());
                budgets(
                    Term::Pods,
                    regrowths + self.start_gates * u32::from(plan.has_keda()),
                )
            }
            WaitKind::Route => budgets(Term::Route, self.route_changes()),
            WaitKind::Data => self.each_step(|step| no_data(plan, step.checks)),
            WaitKind::MetricsBackend => {
                in_each_step(Term::MetricsBackend, Wait::MetricsBackend, has_metrics)
            }
            WaitKind::HookCall => self.each_step(|step| {
                let has_hook = plan
                    .checks(step.checks)
                    .iter()
                    .any(|check| matches!(check, Check::Hook(_)));
                budgets(Term::UncalledHooks, has_hook.into())
            }),
            WaitKind::Traffic => in_each_step(Term::Requests, Wait::Traffic, has_minimum),
            WaitKind::Comparison => in_each_step(Term::Requests, Wait::Comparison, has_guard),
            WaitKind::Evidence => in_each_step(Term::Guard, Wait::Evidence, has_guard),
            WaitKind::Brake => in_each_step(Term::Guard, Wait::Brake, has_guard),
            WaitKind::Signal => in_each_step(Term::Guard, Wait::Signal, true),
            WaitKind::SignalData => in_each_step(Term::NoData, Wait::SignalData, true),
            WaitKind::Difference => self.each_step(|step| {
                let limits = plan
                    .metrics_in(step.checks)
                    .filter_map(|it| Wait::Difference(it.name.clone()).limit(plan));
                sum(limits.map(|limit| Term::Guard.takes(limit)))
            }),
            WaitKind::Outage => {
                let longest_step = self
                    .steps
                    .iter()
                    .map(|(step, _)| pass(plan, step).total())
                    .max();
                let each = Wait::Outage
                    .limit(plan)
                    .unwrap_or_default()
                    .saturating_add(longest_step.unwrap_or_default());
                Term::Outages
                    .takes(each)
                    .times(MAX_OUTAGES * self.analyses)
                    .only_if(plan.can_share_failure())
            }
            // The plan does not tell these, so `remaining` adds them.
            WaitKind::Policy | WaitKind::Group | WaitKind::GroupFinish => Bound::default(),
            // These come before and after all rollouts.
            WaitKind::Initialization | WaitKind::Finalizer => Bound::default(),
        }
    }

    fn pauses_and_calls(&self, plan: &Plan) -> Bound {
        let rounds = self.steps.iter().map(|(step, _)| round(plan, step.checks));
        let longest_round = rounds
            .chain([round(plan, Checks::ALL)])
            .max_by_key(Bound::total);
        let cycle = sum([interval(plan), longest_round.unwrap_or_default()]);
        // A step begins again after its brake.
        let passes = 1 + u32::from(plan.enforcing_guard().is_some());
        let steps = self.each_step(|step| match step.checks.is_start {
            true => checks(plan, step.checks),
            false => pass(plan, step).times(passes),
        });
        let longest_window = plan.metrics.iter().map(|metric| metric.window).max();
        let settling =
            longest_window.map(|window| sum([Term::Window.takes(window), cycle.clone()]));
        sum([
            steps,
            cycle.times(self.repeats),
            settling.unwrap_or_default().times(self.analyses),
            interval(plan).times(self.returning_steps),
            // A drain that is interrupted is charged to a budget, but for the last.
            Term::Drains
                .takes(plan.drain)
                .times(2 * self.drained_moves()),
            latency().times(self.route_changes()),
        ])
    }
}

/// A step from its beginning to its last round.
fn pass(plan: &Plan, step: &Step) -> Bound {
    // A whole interval may have begun just before the end of a duration.
    let overrun = interval(plan).only_if(step.is_timed());
    sum([
        Term::Intervals.takes(step.length),
        overrun,
        round(plan, step.checks),
    ])
}

fn round(plan: &Plan, which: Checks) -> Bound {
    sum([checks(plan, which), latency()])
}

/// They run one after another.
fn checks(plan: &Plan, which: Checks) -> Bound {
    let longest = |check| match check {
        Check::Hook(hook) => hook.longest_call(),
        Check::Metrics(metrics) if metrics.is_empty() && !plan.counts_in_rounds() => Duration::ZERO,
        Check::Requests => Duration::ZERO,
        // The primary is asked once the canary has failed.
        Check::Metrics(metrics) if metrics.iter().any(|it| it.primary_source.is_some()) => {
            2 * METRIC_CALL_LIMIT
        }
        Check::Metrics(_) => METRIC_CALL_LIMIT,
    };
    sum(plan
        .checks(which)
        .into_iter()
        .map(|check| Term::Calls.takes(longest(check))))
}

/// Whatever its `onNoData`, a metric waits for a window that is free of a disruption.
fn no_data(plan: &Plan, which: Checks) -> Bound {
    sum(plan
        .metrics_in(which)
        .map(|metric| Term::NoData.takes(metric.no_data_limit)))
}

fn gates<'a>(hooks: impl Iterator<Item = &'a Hook>) -> Bound {
    let gates = hooks.filter_map(|hook| hook.gate);
    sum(gates.map(|gate| Term::Gates.takes(gate.limit)))
}

fn interval(plan: &Plan) -> Bound {
    Term::Intervals.takes(plan.interval)
}

fn latency() -> Bound {
    Term::Latency.takes(LATENCY)
}

fn sum(parts: impl IntoIterator<Item = Bound>) -> Bound {
    let mut sum = Bound::default();
    for (term, time) in parts.into_iter().flat_map(|part| part.0) {
        let so_far = sum.0.entry(term).or_default();
        *so_far = so_far.saturating_add(time);
    }
    sum
}
