//! An outage blames nobody, a watch acts on what it saw and ends on time, and only a revision that
//! has proved itself skips its analysis.

use std::collections::BTreeSet;

use serin::api::{Phase, Reason, WatchOutcome};
use serin::messages::Reading;
use serin::plan::Asked;
use serin::rollout::{CallResult, Request};
use serin::sim::{Cluster, Turn};

use super::told;
use crate::world::MAX_ERRORS;

#[derive(Default)]
pub struct Judgement {
    /// The revisions that have been promoted, and not undone since.
    proven: BTreeSet<String>,
    /// The primary has looked bad in the present watch.
    has_relapsed: bool,
}

impl Judgement {
    pub fn follow(&mut self, turn: &Turn, cluster: &Cluster) {
        self.only_a_proven_revision_skips_its_analysis(turn);
        self.a_watch_acts_on_what_it_saw(turn);
        an_outage_gives_the_canary_nothing(turn, cluster);
    }

    fn only_a_proven_revision_skips_its_analysis(&mut self, turn: &Turn) {
        let (before, status) = (&turn.before, &turn.decision.status);
        if told(turn, Reason::Undone) {
            self.proven
                .retain(|it| Some(it.as_str()) != before.promoted_revision());
        } else {
            self.proven
                .extend(status.promoted_revision().map(String::from));
        }
        if told(turn, Reason::FastRollback) {
            let is_proven = status
                .applied_revision()
                .is_some_and(|it| self.proven.contains(it));
            promise!(
                3,
                is_proven,
                turn,
                "a fast rollback to a revision that has not proved itself"
            );
        }
    }

    fn a_watch_acts_on_what_it_saw(&mut self, turn: &Turn) {
        let status = &turn.decision.status;
        let pods = turn
            .observed
            .primary
            .found()
            .and_then(|side| side.diagnosis.as_ref());
        self.has_relapsed |= pods.is_some_and(|pods| pods.has_turned_unready);
        self.has_relapsed |=
            turn.answers
                .iter()
                .any(|(call, result)| match (&call.request, result) {
                    (Request::Metric(metric), CallResult::Metric(Reading::Values(values))) => {
                        metric.subject == Asked::Promoted
                            && values.iter().any(|value| *value > MAX_ERRORS)
                    }
                    (_, CallResult::Counts(Ok(sample))) => {
                        100 * sample.primary.errors > sample.primary.requests
                    }
                    _ => false,
                });
        if turn.before.watch.is_some() && told(turn, Reason::FailedAfterPromotion) {
            promise!(
                4,
                self.has_relapsed,
                turn,
                "a watch fails a revision that never looked bad"
            );
        }
        self.has_relapsed &= turn.before.watch.is_some();

        let running = status
            .history
            .iter()
            .filter(|past| past.watch == Some(WatchOutcome::Running));
        promise!(
            8,
            running.count() == usize::from(status.watch.is_some()),
            turn,
            "the history disagrees with the watch"
        );
        if turn.before.watch.is_none() && status.watch.is_some() {
            promise!(
                3,
                told(turn, Reason::Promoted),
                turn,
                "a watch without a promotion"
            );
        }
        if let Some(until) = status.watch.as_ref().and_then(|watch| watch.until) {
            let has_timer = turn.decision.wake_at.is_some_and(|at| at <= until);
            promise!(
                1,
                turn.at < until && has_timer,
                turn,
                "a watch runs past its end"
            );
            promise!(
                8,
                status.phase == Some(Phase::Succeeded),
                turn,
                "a watch of a revision that has not succeeded"
            );
        }
    }
}

fn an_outage_gives_the_canary_nothing(turn: &Turn, cluster: &Cluster) {
    let status = &turn.decision.status;
    if told(turn, Reason::BothSidesFail) {
        promise!(
            4,
            !told(turn, Reason::CheckFailed),
            turn,
            "an outage counts as a failed check"
        );
    }
    let goes_on = [&turn.before, status]
        .iter()
        .all(|it| it.reason == Some(Reason::BothSidesFail));
    let can_withdraw = cluster.canary.spec.iter().any(|plan| plan.has_service)
        && turn.observed.primary.is_serving();
    let weight = turn
        .decision
        .desired
        .and_then(|desired| desired.routing)
        .map_or(0, |it| it.weight());
    // A primary that is being rewritten may leave all traffic to the canary.
    promise!(
        4,
        !goes_on || !can_withdraw || weight.is_multiple_of(100),
        turn,
        "the canary keeps its share in an outage"
    );
}
