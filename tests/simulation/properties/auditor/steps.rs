//! A listed step is what its entry says, no edit skips an approval, and a rollout keeps its template.

use std::sync::Arc;

use serin::api::{OnDeadline, Reason, StepId};
use serin::plan::{HookKind, Template};
use serin::rollout::Route;
use serin::sim::{Cluster, Turn};
use serin::time::Timestamp;

use super::{Auditor, told};

/// What the running rollout has done with its steps.
#[derive(Default)]
pub struct Steps {
    present: Option<(StepId, Timestamp)>,
    had_its_route: bool,
}

impl Auditor {
    pub(super) fn a_step_is_what_it_says(&mut self, turn: &Turn) {
        let id = turn
            .decision
            .status
            .rollout
            .as_ref()
            .and_then(|it| it.step_id);
        let plan = self.steady_plan(turn);
        let present = self.attempt.steps.present;
        let step = plan
            .zip(present)
            .and_then(|(plan, (id, _))| plan.steps.iter().find(|step| step.id == id))
            .cloned();
        let may_be_early = plan.is_some_and(|plan| {
            plan.guard.is_some() && step.as_ref().is_some_and(|it| it.length == plan.interval)
        });
        let steps = &mut self.attempt.steps;
        steps.had_its_route |= step
            .as_ref()
            .is_some_and(|step| turn.observed.route == Route::Accepted(step.routing));
        if id == present.map(|(id, _)| id) {
            return;
        }
        if let Some((step, (_, since))) = step
            .zip(present)
            .filter(|_| id.is_some() || told(turn, Reason::Promoting))
        {
            promise!(
                3,
                may_be_early || turn.at.since(since) >= step.length,
                turn,
                "a step was cut short"
            );
            let is_excused = self.attempt.had_no_primary || !step.routing.reaches_canary();
            promise!(
                3,
                steps.had_its_route || is_excused,
                turn,
                "a step never had its route"
            );
        }
        *steps = Steps {
            present: id.map(|id| (id, turn.at)),
            had_its_route: false,
        };
    }

    pub(super) fn no_edit_skips_an_approval(&self, turn: &Turn, cluster: &Cluster) {
        let was_analysed = turn
            .before
            .rollout
            .as_ref()
            .is_some_and(|it| it.step_id.is_some());
        let is_promoted = was_analysed
            && told(turn, Reason::Promoting)
            && !self.attempt.is_hastened
            && !turn.is_stale;
        let Some(plan) = cluster.canary.spec.as_ref().ok().filter(|_| is_promoted) else {
            return;
        };
        let gates = plan.steps.iter().filter_map(|step| step.approval()?.gate);
        let needed = gates
            .filter(|gate| gate.on_deadline == OnDeadline::Rollback)
            .count();
        let passes = self.attempt.seen.hook_passes.iter();
        let given: usize = passes
            .filter(|((kind, _), _)| *kind == HookKind::Approval)
            .map(|(_, count)| count)
            .sum();
        promise!(
            3,
            given >= needed,
            turn,
            "promotes after {given} of {needed} approvals"
        );
    }

    pub(super) fn a_rollout_keeps_its_template(&mut self, turn: &Turn, cluster: &Cluster) {
        let used: Option<Arc<Template>> = cluster
            .canary
            .spec
            .as_ref()
            .ok()
            .and_then(|plan| plan.template.clone());
        let status = &turn.decision.status;
        if used.is_none()
            || turn.is_stale
            || matches!(status.reason, Some(Reason::Paused | Reason::Suspended))
        {
            return;
        }
        if told(turn, Reason::RolloutStarted) {
            promise!(
                3,
                used == cluster.template,
                turn,
                "a rollout starts under an outdated template"
            );
        } else if let Some(plan) = self.steady_plan(turn).filter(|_| status.rollout.is_some()) {
            promise!(
                3,
                used == plan.template,
                turn,
                "a rollout has changed its template"
            );
        }
    }
}
