//! Nothing is promoted, failed or started without cause.

use serin::api::{MetricMode, OnDeadline, OnNoData, Phase, Reason, Verb};
use serin::plan::{Hook, HookKind, Metric, Plan};
use serin::rollout::Action;
use serin::sim::{Simulation, Turn, Write};

use super::{Auditor, obeyed, told};
use crate::world::{Flaw, Script};

impl Auditor {
    pub(super) fn promotes_only_what_was_analysed(&self, turn: &Turn, sim: &Simulation<Script>) {
        let status = &turn.decision.status;
        let is_adopted = status.last_promoted_spec.is_some();
        for write in &turn.writes {
            if let Write::Action(Action::WritePrimary { revision, .. }) = write {
                let id = Some(revision.to_string());
                let is_promoting =
                    matches!(status.phase, Some(Phase::Promoting | Phase::Finalising));
                let rolled_out = status.rollout.as_ref().map(|rollout| &rollout.revision);
                let had_promotion = status
                    .history
                    .iter()
                    .any(|past| Some(&past.revision) == id.as_ref());
                let is_due = id == status.last_promoted_spec
                    || is_promoting && id.as_ref() == rolled_out
                    || had_promotion;
                promise!(
                    3,
                    is_due || !is_adopted,
                    turn,
                    "the primary got a revision out of turn"
                );
            }
        }
        let Some(plan) = self
            .attempt
            .plan
            .as_ref()
            .filter(|_| told(turn, Reason::Promoting))
        else {
            return;
        };
        let release = sim.cluster().target.as_ref().unwrap().release;
        promise!(
            3,
            Some(release.revision().id.to_string()) == status.last_applied_spec,
            turn,
            "promotes a revision that the target has left"
        );
        if self.attempt.is_hastened {
            return;
        }
        let least = plan
            .counters
            .as_ref()
            .and_then(|it| it.min_requests)
            .unwrap_or(0)
            * plan.steps.len() as u64;
        promise!(
            4,
            self.attempt.seen.requests >= least,
            turn,
            "promotes on too few requests"
        );
        for hook in &plan.hooks {
            let passes = self
                .attempt
                .seen
                .hook_passes
                .get(&(hook.kind, hook.name.clone()))
                .copied()
                .unwrap_or(0);
            promise!(
                3,
                passes >= passes_needed(hook, plan),
                turn,
                "{} passed only {passes} times",
                hook.kind
            );
        }
        let is_sure = |metric: &Metric| {
            metric.on_no_data != OnNoData::Pass
                && !self.missed_a_push
                && !self.attempt.has_late_flaw
        };
        for metric in plan
            .metrics
            .iter()
            .filter(|it| it.mode == MetricMode::Hold && is_sure(it))
        {
            let approval = (HookKind::Approval, format!("metric/{}", metric.name));
            let is_approved = self.attempt.seen.hook_passes.contains_key(&approval);
            promise!(
                3,
                is_approved || !sim.world.has(release, Flaw::Errors),
                turn,
                "nobody has approved a breach"
            );
        }
        for metric in plan
            .metrics
            .iter()
            .filter(|it| it.mode == MetricMode::Enforce)
        {
            let passes = self
                .attempt
                .seen
                .metric_passes
                .get(&metric.name)
                .copied()
                .unwrap_or(0);
            promise!(
                4,
                passes
                    >= plan
                        .steps
                        .iter()
                        .filter(|step| plan.metrics_in(step.checks).any(|it| it == metric))
                        .count(),
                turn,
                "{} passed only {passes} times",
                metric.name
            );
            promise!(
                3,
                !is_sure(metric) || !sim.world.has(release, Flaw::Errors),
                turn,
                "promotes a release that breaches"
            );
        }
    }

    /// A person has then asked for that very template.
    fn undoes_to_aborted(&self, turn: &Turn) -> bool {
        let wanted = turn.decision.status.rollout.as_ref().map(|it| &it.revision);
        let mut snapshots = turn
            .observed
            .snapshots
            .iter()
            .filter(|(id, _)| Some(&id.to_string()) == wanted);
        snapshots.any(|(_, stored)| {
            stored.found().map(|it| &it.revision.template) == self.aborted_template.as_ref()
        })
    }

    pub(super) fn an_aborted_template_stays_out(&mut self, turn: &Turn) {
        let live = (turn.observed.live.as_ref().ok()).map(|live| &live.revision.template);
        if live.is_some() && live != self.aborted_template.as_ref()
            || obeyed(turn) == Some(Verb::Retry)
            || told(turn, Reason::Reverted)
            || obeyed(turn) == Some(Verb::Undo) && self.undoes_to_aborted(turn)
        {
            self.aborted_template = None;
        }
        let has_started = told(turn, Reason::RolloutStarted);
        promise!(
            3,
            self.aborted_template.is_none() || !has_started,
            turn,
            "config brings back a template that was aborted"
        );
        if obeyed(turn) == Some(Verb::Abort) && !has_started {
            let template = |id: &Option<String>| {
                let mut snapshots = turn.observed.snapshots.iter();
                let (_, stored) = snapshots.find(|(known, _)| Some(known.to_string()) == *id)?;
                Some(stored.found()?.revision.template.clone())
            };
            let promoted = template(&turn.before.last_promoted_spec);
            self.aborted_template = template(&turn.before.last_applied_spec)
                .filter(|aborted| promoted.is_some_and(|kept| kept != *aborted));
        }
    }

    pub(super) fn unknown_is_neither_good_nor_bad(&mut self, turn: &Turn) {
        if told(turn, Reason::CheckFailed) || told(turn, Reason::ChecksFailed) {
            promise!(
                4,
                self.attempt.has_bad_news,
                turn,
                "a failed check without a breach"
            );
            self.attempt.has_bad_news = false;
        }
        let is_judged = told(turn, Reason::WorseThanPrimary) || told(turn, Reason::Braked);
        promise!(
            4,
            !is_judged || self.attempt.was_worse,
            turn,
            "the guard acts without evidence"
        );
        let only_reports = self
            .attempt
            .plan
            .iter()
            .flat_map(|plan| plan.guard)
            .any(|guard| !guard.enforces);
        promise!(
            4,
            !is_judged || !only_reports,
            turn,
            "a guard that only reports has acted"
        );
        self.may_start |= told(turn, Reason::InvalidSpec);
        if told(turn, Reason::RolloutStarted) {
            promise!(4, self.may_start, turn, "a rollout without a change");
            self.may_start = turn.is_stale;
        }
    }
}

fn passes_needed(hook: &Hook, plan: &Plan) -> usize {
    let in_steps = plan
        .steps
        .iter()
        .filter(|step| plan.hooks_in(step.checks, hook.kind).any(|it| it == hook))
        .count();
    match hook.kind {
        _ if hook
            .gate
            .is_some_and(|gate| gate.on_deadline == OnDeadline::Proceed) =>
        {
            0
        }
        HookKind::ConfirmRollout | HookKind::PreRollout | HookKind::ConfirmPromotion => 1,
        HookKind::Rollout | HookKind::Approval => in_steps,
        // One that a step names is not asked at the start.
        HookKind::ConfirmTrafficIncrease => {
            in_steps + usize::from(plan.steps.iter().all(|step| step.name().is_none()))
        }
        HookKind::PostRollout | HookKind::Rollback | HookKind::Event => 0,
    }
}
