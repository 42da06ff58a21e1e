//! Every wait and every rollout ends on time, and rest costs nothing.

use serin::api::{CanaryStatus, ConditionStatus, ConditionType, Phase, Reason, Verb};
use serin::rollout::{Action, Request};
use serin::sim::{Turn, Write};
use serin::workload::held::{Enforcement, Held};

use super::{Auditor, is_rolling, obeyed};

impl Auditor {
    pub(super) fn every_wait_has_a_deadline(&mut self, turn: &Turn) {
        let (status, wake_at) = (&turn.decision.status, turn.decision.wake_at);
        if matches!(status.reason, Some(Reason::Suspended | Reason::Paused)) {
            let (seen, mut calls) = (&turn.observed, turn.decision.calls.iter());
            let is_newer = seen
                .live
                .as_ref()
                .ok()
                .map(|live| live.revision.id.to_string())
                != status.last_applied_spec;
            let is_rewritten = seen.primary.found().is_some_and(|side| {
                side.readiness(0).is_err()
                    || side.revision.as_ref().map(ToString::to_string) != status.last_promoted_spec
            });

            let is_calm =
                seen.target.is_serving() && seen.primary.is_serving() && !is_newer && !is_rewritten;
            // A hold must not stay open for as long as a pause lasts.
            let is_open = |held: &Held| {
                !held.is_marked
                    || !held.deployment.paused && held.enforcement == Ok(Enforcement::Validating)
            };
            self.has_had_to_act |= !is_calm || seen.held.as_deref().is_some_and(is_open);
            let is_frozen = (wake_at.is_none() || owes_alerts(status))
                && calls.all(|call| matches!(call.request, Request::Alert(..)))
                // It leaves the line for a cap, so as not to hold up others.
                && (self.has_had_to_act || turn.writes.iter().all(|write| {
                    use Action::{AddFinalizer, PostTicket};
                    matches!(write, Write::Status | Write::Action(PostTicket(_) | AddFinalizer))
                }));
            promise!(1, is_frozen, turn, "a suspended Canary moves");
            return;
        }
        self.has_had_to_act = false;
        let is_releasing = (turn.decision.actions.iter())
            .any(|action| matches!(action, Action::RemoveFinalizer | Action::Leave(_)));
        promise!(
            1,
            wake_at.is_some() || !is_reconciling(status) || is_releasing,
            turn,
            "work without a timer"
        );
        promise!(
            1,
            status.ends_by.is_some() == is_rolling(status),
            turn,
            "endsBy is set for a rollout, and only then"
        );
        promise!(
            1,
            status.reason != Some(Reason::WaitingForChanges)
                || wake_at.is_some_and(|at| at.since(turn.at).as_millis() <= 2000),
            turn,
            "a change of config waits for more than a moment"
        );
        let needs_deadline = matches!(
            status.reason,
            Some(
                Reason::WaitingForGate
                    | Reason::WaitingForPods
                    | Reason::WaitingForRoute
                    | Reason::WaitingForTraffic
                    | Reason::WaitingForEvidence
                    | Reason::Braked
                    | Reason::BothSidesFail
                    | Reason::HeldByPolicy
                    | Reason::WaitingForGroup
            )
        );
        promise!(
            1,
            status.waiting.is_some() || !needs_deadline,
            turn,
            "a wait without a deadline ahead"
        );
        let Some(waiting) = &status.waiting else {
            return;
        };
        promise!(
            1,
            wake_at.is_some_and(|at| at <= waiting.deadline),
            turn,
            "no timer for the deadline"
        );
        let left = waiting.deadline.since(turn.at);
        // Steps that begin and end in one instant share a `since`.
        let earlier = self
            .attempt
            .budgets
            .insert((waiting.subject.clone(), waiting.since), left);
        promise!(
            1,
            earlier.is_none_or(|earlier| left <= earlier) || waiting.since == turn.at,
            turn,
            "a budget was refilled"
        );

        let before = turn
            .before
            .waiting
            .as_ref()
            .filter(|_| self.attempt.plan.is_some() && obeyed(turn) != Some(Verb::Extend));
        if let Some(before) = before.filter(|before| {
            before.subject.starts_with("confirm-") || before.subject.starts_with("approval/")
        }) {
            let is_same_wait = (&before.subject, before.since) == (&waiting.subject, waiting.since);
            promise!(
                5,
                !is_same_wait || before.deadline == waiting.deadline,
                turn,
                "a gate's deadline moved"
            );
        }
    }

    pub(super) fn ends_by_its_bound(&self, turn: &Turn, was_edited: bool) {
        let status = &turn.decision.status;
        let Some(ends_by) = turn.before.ends_by.filter(|_| !was_edited) else {
            return;
        };
        promise!(
            1,
            turn.at < ends_by || self.attempt.had_downtime,
            turn,
            "still running at endsBy"
        );
        if is_rolling(status) && status.attempt == turn.before.attempt {
            promise!(
                5,
                status.ends_by <= Some(ends_by),
                turn,
                "endsBy moved later"
            );
            let is_written = matches!(status.phase, Some(Phase::Promoting | Phase::Finalising));
            promise!(
                1,
                turn.at < ends_by || is_written,
                turn,
                "a decision after endsBy did not end the rollout"
            );
        }
    }

    pub(super) fn keeps_its_rollout_deadline(&self, turn: &Turn, was_edited: bool) {
        let status = &turn.decision.status;
        let deadline = |status: &CanaryStatus| status.rollout.as_ref()?.deadline;
        promise!(
            1,
            status.expected_end <= status.ends_by,
            turn,
            "it is expected to end after endsBy"
        );
        let Some(now_due) = deadline(status) else {
            return;
        };
        let has_timer = turn.decision.wake_at.is_some_and(|at| at <= now_due);
        promise!(
            1,
            turn.at < now_due && has_timer,
            turn,
            "it runs past its rolloutDeadline"
        );
        let before =
            deadline(&turn.before).filter(|_| !was_edited && status.attempt == turn.before.attempt);
        promise!(
            5,
            before.is_none_or(|before| before == now_due),
            turn,
            "the rolloutDeadline moved"
        );
    }

    pub(super) fn idle_is_free(&self, turn: &Turn) {
        let decision = &turn.decision;
        let status = &decision.status;
        // After an undo, the revision that is back is asked once.
        let is_watched =
            status.watch.is_some() || status.state.iter().any(|it| it["aftermath"].is_object());
        let is_at_rest = !is_reconciling(status)
            && !is_watched
            && !self.has_post_rollout_hooks
            && !owes_alerts(status);
        promise!(
            6,
            !is_at_rest || decision.wake_at.is_none() && decision.calls.is_empty(),
            turn,
            "a timer or a call at rest"
        );
    }
}

fn owes_alerts(status: &CanaryStatus) -> bool {
    (status.state.iter()).any(|state| state["alerts"]["owed"].is_array())
}

fn is_reconciling(status: &CanaryStatus) -> bool {
    let mut conditions = status.conditions.iter();
    conditions.any(|found| {
        found.kind == ConditionType::Reconciling && found.status == ConditionStatus::True
    })
}
