//! The next write that brings a held Deployment's pods to a revision.
//!
//! If the template is that revision, lifting the pause is enough. Otherwise the Deployment stays
//! paused. It then keeps its only ReplicaSet with pods at full size, or else fills the one that
//! matches its template, or else the newest. So every other is deleted if it is empty, and taken out
//! of its control and shrunk if it is not.

use super::{Enforcement, Held, ReplicaSet};
use crate::workload::RevisionId;

/// What the Deployment is to run, and what must be kept up on the way.
pub struct Goal<'a> {
    pub revision: &'a RevisionId,
    /// No pod may stop before another is ready, whatever the Deployment's strategy.
    pub must_surge: bool,
    /// It has a deadline, so a policy may refuse new templates until it ends.
    pub is_promotion: bool,
    /// The one ReplicaSet that the Services are to select, by its hash.
    pub selected: Option<&'a str>,
}

/// A write to a held Deployment, or to one of its ReplicaSets.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Mark the Deployment as held, and pause it or not.
    Mark {
        /// The value of `spec.paused`.
        paused: bool,
        /// The generation that it must still have, if the write would be wrong for a later one.
        generation: Option<i64>,
    },
    /// Make a ReplicaSet from this snapshot.
    Create(RevisionId),
    /// Make the Canary its controller.
    SetAside(Box<ReplicaSet>),
    /// Make the Deployment its controller again.
    Return(Box<ReplicaSet>),
    /// Scale it down to so many replicas, and delete it at zero.
    Shrink(Box<ReplicaSet>, u32),
}

impl Held {
    pub(crate) fn next_step(&self, goal: &Goal) -> Option<Step> {
        let (deployment, is_settled) = (&self.deployment, self.runs_only(goal.revision));
        let mark = |paused: bool| Step::Mark {
            paused,
            generation: (!paused || !self.is_marked).then_some(deployment.generation),
        };
        let is_mutating = self.enforcement == Ok(Enforcement::Mutating);
        if !self.is_marked {
            // A copied target has no pods, and any template that it holds is yet to be judged.
            let is_empty = self.former_copy.is_some() && deployment.total == 0;
            let is_enforced = is_mutating || self.enforcement == Ok(Enforcement::Validating);
            let is_due = is_enforced && deployment.observed && (is_settled || is_empty);
            return is_due.then(|| mark(!is_mutating || self.revision != *goal.revision));
        }
        let is_wanted = self.revision == *goal.revision;
        if is_wanted && self.sets.is_none() && !deployment.observed {
            return None;
        }
        let may_roll = !goal.must_surge
            && goal.selected.is_none()
            && self.set_of(goal.revision).is_none_or(|set| !set.is_aside);
        let stays_open = is_wanted
            && match is_settled {
                // Kubernetes makes the ReplicaSet only if it sees the Deployment open, even for no pods.
                true => {
                    is_mutating
                        || !deployment.paused
                            && (self.enforcement.is_err()
                                || !deployment.observed && self.set_of(goal.revision).is_none())
                }
                false => may_roll && (is_mutating || goal.is_promotion),
            };
        match (stays_open, deployment.paused) {
            (false, false) => Some(mark(true)),
            (true, true) => {
                let own = self.set_of(goal.revision);
                let stays = |hash: &String| is_settled && own.is_none_or(|set| set.hash == *hash);
                self.selected_hashes.iter().all(stays).then(|| mark(false))
            }
            _ if !deployment.observed || self.sets.is_none() => None,
            (true, false) => self.shrinkage(goal),
            (false, true) => self.arrangement(goal).or_else(|| self.shrinkage(goal)),
        }
    }

    /// Leaves the Deployment no ReplicaSet to scale but the goal's.
    fn arrangement(&self, goal: &Goal) -> Option<Step> {
        let own = self.set_of(goal.revision);
        let keeper = own.filter(|set| !set.is_aside);
        let others = || self.controlled().filter(move |set| Some(*set) != keeper);
        let would_be_filled = |set: &&ReplicaSet| {
            set.replicas == 0
                && keeper.is_none_or(|keeper| {
                    keeper.revision != self.revision
                        && (set.revision == self.revision || set.created >= keeper.created)
                })
        };
        if let Some(empty) = others().find(would_be_filled) {
            return Some(Step::Shrink(empty.clone().into(), 0));
        }
        if let Some(active) = others().find(|set| set.replicas > 0) {
            return Some(Step::SetAside(active.clone().into()));
        }
        match own {
            Some(set) => set.is_aside.then(|| Step::Return(set.clone().into())),
            None => (self.running(Some(goal.revision)) != Some(goal.revision))
                .then(|| Step::Create(goal.revision.clone())),
        }
    }

    /// Stops the pods that were set aside as those of the goal get ready, as a rolling update would.
    fn shrinkage(&self, goal: &Goal) -> Option<Step> {
        let (desired, strategy) = (self.deployment.desired, &self.deployment.strategy);
        let spare = if goal.must_surge {
            0
        } else {
            strategy.unavailable(desired)
        };
        let ready = self.set_of(goal.revision).filter(|set| !set.is_aside);
        let ready = ready.map_or(0, |set| set.available);
        let mut needed = desired.saturating_sub(spare).saturating_sub(ready);
        let aside = self.sets.iter().flatten().filter(|set| set.is_aside);
        aside.into_iter().find_map(|set| {
            let is_selected =
                goal.selected == Some(&set.hash) || self.selected_hashes.contains(&set.hash);
            let serving = set.replicas.min(set.ready);
            let kept = if is_selected && desired > 0 {
                serving
            } else {
                serving.min(needed)
            };
            needed = needed.saturating_sub(kept);
            (kept < set.replicas || kept == 0).then(|| Step::Shrink(set.clone().into(), kept))
        })
    }
}
