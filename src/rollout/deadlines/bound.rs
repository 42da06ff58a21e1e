//! The longest that a rollout can take, which becomes `status.endsBy`.
//!
//! At every instant of a rollout, a budget is being spent, or a pause or a round is under way.
//! Each of those is limited in length and number, so their sum is a bound.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::api::OnNoData;
use crate::plan::{self, Hook, HookKind, Plan};
use crate::rollout::METRIC_CALL_LIMIT;
use crate::rollout::context::Context;
use crate::rollout::stage::Step;

/// For the controller's own reads and writes, in each round and step.
const LATENCY: Duration = Duration::from_secs(2);

/// What time can go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Term {
    Gates,
    Pods,
    Route,
    MetricsBackend,
    NoData,
    Intervals,
    Calls,
    Window,
    Drains,
    Latency,
}

/// A length of time, and what makes it up.
#[derive(Clone, Debug, Default)]
pub struct Bound(BTreeMap<Term, Duration>);

impl Bound {
    /// Of a rollout that starts from rest.
    pub fn of(plan: &Plan) -> Self {
        from_step(plan, &Step::Confirming, 0)
    }

    /// Of a rollout that must first get rid of another's pods.
    pub fn after_another(plan: &Plan) -> Self {
        from_step(plan, &Step::Clearing, 0)
    }

    pub fn total(&self) -> Duration {
        (self.0.values().copied()).fold(Duration::ZERO, Duration::saturating_add)
    }

    pub fn terms(&self) -> impl Iterator<Item = (Term, Duration)> {
        let terms = self.0.iter().map(|(term, time)| (*term, *time));
        terms.filter(|(_, time)| !time.is_zero())
    }

    fn times(mut self, count: u32) -> Self {
        (self.0.values_mut()).for_each(|time| *time = time.saturating_mul(count));
        self
    }
}

impl Term {
    fn takes(self, time: Duration) -> Bound {
        Bound([(self, time)].into())
    }
}

/// The most time from now, in `step`, to the verdict.
pub fn remaining(cx: &Context, step: &Step, failed_checks: i64, is_restoring: bool) -> Duration {
    let restores = is_restoring && matches!(step, Step::Clearing);
    let bound = sum([
        from_step(cx.plan, step, failed_checks),
        pods(cx.plan).times(restores.into()),
    ]);
    let extended = bound.total().saturating_add(cx.clocks.extensions());
    extended.saturating_sub(cx.clocks.spent(cx.now))
}

fn from_step(plan: &Plan, step: &Step, failed_checks: i64) -> Bound {
    let retiring = || sum([moving_traffic(plan), pods(plan)]);
    let promotion = |weight| sum([pods(plan), returning(plan, weight), retiring()]);
    // The primary may be down or stop for its rewrite, so the handover always counts.
    let from_handover = || sum([pods(plan), moving_traffic(plan), promotion(100)]);
    let from = |place| sum([analysis(plan, place, failed_checks), from_handover()]);
    let from_start = || from(plan::Step::START);
    let regrowing = || pods(plan).times(plan.autoscaler.is_some().into());
    let confirming = || gates(plan, HookKind::ConfirmRollout);
    match step {
        Step::Clearing => sum([regrowing(), retiring(), confirming(), from_start()]),
        Step::Confirming => sum([confirming(), from_start()]),
        Step::Preparing => from_start(),
        Step::Analysing(step) => from(step.place()),
        Step::HandingOver => from_handover(),
        Step::Promoting { weight, .. } => promotion(*weight),
        Step::Finalising => promotion(0),
    }
}

pub fn longest_round(plan: &Plan) -> Duration {
    round(plan).total()
}

/// `rollout` hooks run one after another, then all queries together.
fn round(plan: &Plan) -> Bound {
    let queries = plan.metrics.first().map(|_| METRIC_CALL_LIMIT);
    sum([
        calls(plan, HookKind::Rollout),
        Term::Calls.takes(queries.unwrap_or_default()),
        latency(),
    ])
}

/// The step at `place`, and all later ones.
fn analysis(plan: &Plan, place: plan::Step, failed_checks: i64) -> Bound {
    let any_step = || {
        let gates = gates(plan, HookKind::ConfirmTrafficIncrease);
        sum([pods(plan), route(plan), gates, latency()])
    };
    let cycle = || sum([interval(plan), round(plan)]);
    let pre_rollout = || calls(plan, HookKind::PreRollout);
    let checked_step = || sum([any_step(), cycle(), unknowns(plan)]);

    let present = if place == plan::Step::START {
        sum([any_step(), pre_rollout()])
    } else {
        checked_step()
    };
    let later = u32::try_from(plan.steps_after(place).len()).unwrap_or(u32::MAX);
    let failed_checks = u32::try_from(failed_checks).unwrap_or(u32::MAX);
    let tolerated_failures = (plan.threshold - 1).saturating_sub(failed_checks);
    // A failure that was already counted still has its repeat ahead.
    let repeats = tolerated_failures.saturating_add(failed_checks.min(1));
    let repeated_hooks = sum([interval(plan), pre_rollout(), latency()]);
    let repeat = std::cmp::max_by_key(repeated_hooks, cycle(), Bound::total);
    let longest_window = plan.metrics.iter().map(|metric| metric.window).max();
    let settling = longest_window.map(|window| sum([Term::Window.takes(window), cycle()]));
    sum([
        present,
        checked_step().times(later),
        repeat.times(repeats),
        settling.unwrap_or_default(),
        gates(plan, HookKind::ConfirmPromotion),
    ])
}

/// A step's waits for metrics that are neither good nor bad.
fn unknowns(plan: &Plan) -> Bound {
    let awaiting_data = (plan.metrics.iter())
        .filter(|metric| metric.on_no_data == OnNoData::Wait)
        .map(|metric| Term::NoData.takes(metric.no_data_limit));
    let outage = (plan.metrics.first()).map(|_| Term::MetricsBackend.takes(plan.progress_deadline));
    sum(awaiting_data.chain(outage))
}

fn returning(plan: &Plan, weight: u8) -> Bound {
    let steps = plan.promotion_step.map_or(0, |step| weight.div_ceil(step));
    sum([route(plan), interval(plan), latency()]).times(steps.into())
}

/// A route and its drain. A drain that is interrupted is charged to a budget, but for the last.
fn moving_traffic(plan: &Plan) -> Bound {
    let drains = Term::Drains.takes(plan.drain).times(2);
    sum([route(plan), drains, latency()])
}

fn gates(plan: &Plan, kind: HookKind) -> Bound {
    let gates = plan.hooks_of(kind).filter_map(|hook| hook.gate);
    sum(gates.map(|gate| Term::Gates.takes(gate.limit)))
}

fn calls(plan: &Plan, kind: HookKind) -> Bound {
    let calls = plan.hooks_of(kind).map(Hook::longest_call);
    sum(calls.map(|call| Term::Calls.takes(call)))
}

fn pods(plan: &Plan) -> Bound {
    Term::Pods.takes(plan.progress_deadline)
}

fn route(plan: &Plan) -> Bound {
    Term::Route.takes(plan.progress_deadline)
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
