//! A Deployment that is released in place runs only what was promoted, and its Services keep the
//! canary apart without losing the primary.

use std::collections::BTreeSet;

use serin::api::{Phase, Reason};
use serin::rollout::Action;
use serin::sim::{Cluster, Turn, Write};
use serin::workload::held::Step;

use super::{Auditor, told};

#[derive(Default)]
pub struct Hold {
    /// The revisions that have passed, or that ran when the Deployment was adopted.
    passed: BTreeSet<String>,
    /// A tool has widened the Services, and Serin has yet to see that.
    is_widened: bool,
    /// The promises do not cover a deletion of the Deployment itself.
    pub(super) was_recreated: bool,
    /// It has not been held since, as far as the last turn showed.
    was_free: bool,
}

impl Auditor {
    pub fn held_was_recreated(&mut self) {
        self.hold.was_free = true;
        (
            self.hold.was_recreated,
            self.may_start,
            self.aborted_template,
        ) = (true, true, None);
    }

    pub fn selector_was_reset(&mut self) {
        self.hold.is_widened = true;
        self.has_had_to_act = true;
    }

    pub fn config_changed(&mut self) {
        self.may_start = true;
    }
}

impl Hold {
    pub(super) fn follow(&mut self, turn: &Turn, cluster: &Cluster) {
        let (Some(held), Some(canary), Some(primary)) =
            (&cluster.held, &cluster.target, &cluster.primary)
        else {
            return;
        };
        let status = &turn.decision.status;
        let id = |release: serin::sim::Release| release.revision().id.to_string();
        let was_free = std::mem::replace(&mut self.was_free, !held.is_marked);
        if was_free || !held.is_marked || status.last_promoted_spec.is_none() {
            self.passed.extend(
                held.sets
                    .iter()
                    .map(|set| id(set.release))
                    .chain([id(canary.release)]),
            );
        }
        if matches!(status.phase, Some(Phase::Promoting | Phase::Finalising)) {
            self.passed
                .extend(status.rollout.as_ref().map(|it| it.revision.clone()));
        }
        promise!(
            3,
            !told(turn, Reason::RunsUnchecked) || self.was_recreated,
            turn,
            "the hold gave way"
        );
        for pod in &primary.pods {
            promise!(
                3,
                self.passed.contains(&id(pod.release)),
                turn,
                "{:?} runs unchecked",
                pod.release
            );
        }
        let wrote = |is_it: fn(&Write) -> bool| turn.writes.iter().any(is_it);
        if wrote(|it| matches!(it, Write::Selector(_))) && !turn.is_stale {
            self.is_widened = false;
        }
        let starts_canary = wrote(|it| matches!(it, Write::Action(Action::WriteCanary { .. })));
        promise!(
            3,
            !starts_canary || held.selected_hash.is_some() || self.is_widened,
            turn,
            "the canary starts behind the primary's Services"
        );
        let widens = wrote(|it| *it == Write::Selector(None));
        // Where the primary is down, those pods have all requests already.
        let is_unjudged = !turn.observed.primary.is_down()
            && canary
                .ready_pods()
                .any(|pod| !self.passed.contains(&id(pod.release)));
        promise!(
            3,
            !(widens && is_unjudged)
                || cluster.canary.deleting
                || canary.replicas == 0
                || self.was_recreated,
            turn,
            "the Services take in pods that were not judged"
        );
        // Kubernetes replaces the pods of an open Deployment whether or not Serin is there.
        let opens = wrote(|it| {
            matches!(
                it,
                Write::Action(Action::Hold(Step::Mark { paused: false, .. }))
            )
        });
        let loses_pods = held
            .selected_hash
            .iter()
            .any(|hash| *hash != canary.release.template.to_string());
        promise!(
            2,
            !(opens && !held.paused && loses_pods) || turn.is_stale || self.was_recreated,
            turn,
            "the Services select only pods that are being replaced"
        );
        for write in &turn.writes {
            if let Write::Action(Action::Hold(Step::Shrink(set, kept))) = write {
                let is_selected = held.selected_hash.as_ref() == Some(&set.hash);
                promise!(
                    2,
                    !is_selected
                        || *kept >= set.ready.min(set.replicas).min(primary.replicas)
                        || turn.is_stale,
                    turn,
                    "pods that serve were stopped"
                );
            }
        }
    }
}
