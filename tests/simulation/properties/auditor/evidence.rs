//! No step passes without evidence from that step, and no canary has traffic unwatched.

use serin::api::{CanaryStatus, MetricMode, Phase, Reason, SignalName};
use serin::plan::{HookKind, Plan};
use serin::rollout::Route;
use serin::sim::Turn;

use super::{Auditor, told};
use serin::router::Routing;

/// Rises with each step of the analysis.
fn place(status: &CanaryStatus) -> Option<(u32, i64)> {
    let is_analysed = matches!(
        status.phase,
        Some(Phase::Progressing | Phase::WaitingPromotion)
    );
    let rollout = status.rollout.as_ref().filter(|_| is_analysed)?;
    Some((rollout.step, status.iterations))
}

impl Auditor {
    /// The plan of an attempt that goes on as it began.
    pub(super) fn steady_plan(&self, turn: &Turn) -> Option<&Plan> {
        let is_steady =
            !self.attempt.is_hastened && turn.decision.status.attempt == turn.before.attempt;
        self.attempt.plan.as_deref().filter(|_| is_steady)
    }

    pub(super) fn no_step_passes_without_evidence(&mut self, turn: &Turn) {
        let before = place(&turn.before);
        if place(&turn.decision.status) <= before && !told(turn, Reason::Promoting) {
            return;
        }
        let then = std::mem::replace(&mut self.attempt.before_step, self.attempt.seen.clone());
        let (Some(plan), Some((step @ 1.., _))) = (self.steady_plan(turn), before) else {
            return;
        };
        let (now, step) = (&self.attempt.seen, &plan.steps[step as usize - 1]);
        for hook in plan.hooks_in(step.checks, HookKind::Rollout) {
            let key = (hook.kind, hook.name.clone());
            let has_passed = now.hook_passes.get(&key) > then.hook_passes.get(&key);
            promise!(4, has_passed, turn, "a step without its hook's answer");
        }
        for metric in plan
            .metrics_in(step.checks)
            .filter(|it| it.mode == MetricMode::Enforce)
        {
            let passes = |seen: &super::Seen| seen.metric_passes.get(&metric.name).copied();
            let has_passed = passes(now).unwrap_or(0) > passes(&then).unwrap_or(0);
            promise!(4, has_passed, turn, "a step without {}", metric.name);
        }
        let mut signals = turn.decision.status.signals.iter();
        let needs_signal = signals.any(|it| !it.only_reports && it.name != SignalName::By);
        promise!(
            4,
            !needs_signal || now.signals > then.signals,
            turn,
            "a step without a look of its signals"
        );
        let least = plan.counters.as_ref().and_then(|it| it.min_requests);
        let has_enough = Some(now.requests - then.requests) >= least;
        promise!(4, has_enough, turn, "a step on too few requests");

        if plan.guard.is_some_and(|guard| guard.enforces)
            && matches!(step.routing, Routing::Split { canary: 1..100 })
        {
            let has_others = plan.metrics_in(step.checks).next().is_some()
                || plan
                    .hooks_in(step.checks, HookKind::Rollout)
                    .chain(plan.hooks_in(step.checks, HookKind::PreRollout))
                    .next()
                    .is_some();
            let has_compared = now.comparisons > then.comparisons;
            promise!(
                4,
                has_compared || has_others && self.attempt.had_no_primary,
                turn,
                "a step without a look of the guard"
            );
        }
    }

    pub(super) fn only_a_look_releases_a_brake(&self, turn: &Turn) {
        promise!(
            4,
            !told(turn, Reason::BrakeReleased) || self.attempt.guard_sees,
            turn,
            "a brake was released unseen"
        );
    }

    pub(super) fn a_canary_with_traffic_is_judged(&self, turn: &Turn) {
        let (seen, decision) = (&turn.observed, &turn.decision);
        let Some(plan) = self.steady_plan(turn).filter(|it| {
            it.steps
                .iter()
                .all(|step| it.metrics_in(step.checks).next().is_some())
        }) else {
            return;
        };
        let waits_for_route = decision.status.reason == Some(Reason::WaitingForRoute)
            && !matches!(seen.route, Route::Accepted(_));
        // The handover comes after the last step, and gives the canary all traffic.
        let routing = decision.desired.and_then(|desired| desired.routing);
        let has_traffic = routing.is_some_and(|routing| (1..100).contains(&routing.weight()))
            && decision.status.canary_weight > 0
            && place(&decision.status).is_some_and(|(step, _)| step > 0)
            && (seen.target.found()).is_some_and(|side| side.readiness(100).is_ok())
            && seen.live.is_ok();
        let has_round = !decision.awaited.is_empty()
            || (decision.wake_at).is_some_and(|at| at <= turn.at + plan.interval);
        promise!(
            4,
            !(waits_for_route && has_traffic) || has_round,
            turn,
            "a canary has traffic, and no check is due"
        );
    }
}
