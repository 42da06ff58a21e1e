//! A Deployment that is released in place.
//!
//! `spec.paused` keeps Kubernetes from starting pods of a new template, and admission policies keep
//! that field set. Serin leaves the template alone, so that Git and the cluster agree on it. To run
//! any other revision, it arranges the Deployment's ReplicaSets.

pub(crate) mod manifests;
mod replica_set;
mod steps;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::replica_set::ReplicaSet;
pub(crate) use self::steps::Goal;
pub use self::steps::Step;
use super::{Revision, RevisionId, Side};

/// The admission policies apply to the workloads that have this label, and to no others.
pub(crate) const HELD_LABEL: &str = "serin.flagger.app/held";
/// Written with the label, because no controller is there to say it when it is needed.
pub(crate) const ADVICE_ANNOTATION: &str = "serin.flagger.app/if-serin-is-gone";

/// Why `spec.inPlace` is refused under [`Enforcement::Absent`].
pub(crate) const NO_POLICY: &str = "needs Serin's admission policies, which Kubernetes serves from 1.30 on; \
    install them with `serin crds --apply`, or remove the field to release a copy";

/// What the API server does about a write that would release a template unchecked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Enforcement {
    /// It holds the template in the same write.
    Mutating,
    /// It refuses the write.
    Validating,
    /// Nothing, because no policy is installed.
    Absent,
}

/// Which pods the primary's Services select. The canary's have all of the primary's labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Selection {
    /// There is no canary.
    #[default]
    Alone,
    /// Those of both sides, because the primary is moving to or from the canary's revision.
    Together,
    /// Those with this `pod-template-hash`.
    Apart(String),
}

impl Selection {
    pub(crate) fn is_alone(&self) -> bool {
        *self == Self::Alone
    }

    pub(crate) fn hash(&self) -> Option<&str> {
        match self {
            Self::Apart(hash) => Some(hash),
            Self::Alone | Self::Together => None,
        }
    }
}

/// Such a Deployment, with what is around it.
#[derive(Clone, Debug)]
pub struct Held {
    /// As its own spec and status tell it. Its `revision` is not set.
    pub deployment: Side,
    /// That of its template.
    pub revision: RevisionId,
    /// Whether it has the label that the policies look for.
    pub is_marked: bool,
    /// `None` while its own status shows that all its pods run its template.
    pub sets: Option<Vec<ReplicaSet>>,
    /// The revision of the canary's Deployment, if that exists.
    pub canary: Option<RevisionId>,
    /// The error is why the API server could not be asked.
    pub enforcement: Result<Enforcement, String>,
    /// The hashes that a Service of the primary selects, or is about to.
    pub selected_hashes: BTreeSet<String>,
    /// Whether the Services leave the canary's pods out, as the stored [`Selection`] asks.
    pub is_apart: bool,
    /// A digest of the config that its template uses, if that can be read.
    pub template_config: Option<String>,
    /// The same for its running pods.
    pub running_config: Option<String>,
    /// The replicas of the copy that was the primary until `inPlace` was set, while that exists.
    pub former_copy: Option<u32>,
}

/// Both sides read the same config, so only the template makes a revision.
pub(crate) fn revision_of(template: &str) -> Revision {
    Revision::new(template.into(), [].into())
}

impl Held {
    /// The ReplicaSets that the Deployment scales.
    fn controlled(&self) -> impl Iterator<Item = &ReplicaSet> {
        self.sets.iter().flatten().filter(|set| !set.is_aside)
    }

    /// Whether its status shows that all its pods run its template, and that they are to go on so.
    pub(crate) fn shows_all_in_status(&self, wanted: Option<&RevisionId>) -> bool {
        let Side {
            desired,
            total,
            updated,
            paused,
            ..
        } = self.deployment;
        let is_wanted = wanted == Some(&self.revision) || !self.is_marked && !paused;
        is_wanted && total <= updated && (updated > 0 || desired == 0) && self.canary.is_none()
    }

    /// The ReplicaSet of this revision.
    pub(crate) fn set_of(&self, revision: &RevisionId) -> Option<&ReplicaSet> {
        let sets = self.sets.iter().flatten();
        sets.filter(|set| set.revision == *revision)
            .max_by_key(|set| (!set.is_aside, set.replicas))
    }

    /// The revision that Kubernetes would start a pod of. Of several, it is `wanted` if that is one.
    pub(crate) fn running<'a>(&'a self, wanted: Option<&'a RevisionId>) -> Option<&'a RevisionId> {
        if !self.deployment.paused || self.sets.is_none() {
            return Some(&self.revision);
        }
        let rank = |set: &&ReplicaSet| {
            let is_active = set.replicas > 0;
            let preferred = if is_active {
                wanted
            } else {
                Some(&self.revision)
            };
            (is_active, Some(&set.revision) == preferred, set.created)
        };
        let chosen = self.controlled().max_by_key(rank);
        // Kubernetes may prune an empty ReplicaSet, so one is made only once pods are wanted.
        let unneeded = wanted.filter(|it| self.deployment.desired == 0 && **it != self.revision);
        chosen.map(|set| &set.revision).or(unneeded)
    }

    /// Whether it runs this revision, and has no pod of another.
    pub(crate) fn runs_only(&self, revision: &RevisionId) -> bool {
        let Some(sets) = &self.sets else {
            return self.revision == *revision && self.deployment.is_current();
        };
        let keeper = self.set_of(revision).filter(|set| !set.is_aside);
        self.running(Some(revision)) == Some(revision)
            && (keeper.is_some() || self.deployment.desired == 0)
            && sets.iter().all(|set| Some(set) == keeper || set.is_empty())
    }

    /// The hash of the ReplicaSet that is best able to serve.
    pub(crate) fn serving_hash(&self, wanted: Option<&RevisionId>) -> Option<&str> {
        let running = self.running(wanted);
        let sets = self.sets.as_ref()?.iter();
        let best = sets.max_by_key(|set| (set.ready, Some(&set.revision) == running, set.replicas));
        // No pod has an empty one.
        Some(best.map_or("", |set| &set.hash))
    }

    /// The Deployment as the primary. `is_shrunk` says that a lack of replicas is Serin's doing.
    pub(crate) fn primary(&self, wanted: Option<&RevisionId>, is_shrunk: bool) -> Side {
        let running = self.running(wanted);
        let mut side = Side {
            revision: running.filter(|_| self.is_marked).cloned(),
            paused: self.deployment.paused && !self.is_marked,
            is_idle: self.deployment.desired == 0 && !is_shrunk && self.former_copy.is_none(),
            ..self.deployment.clone()
        };
        let Some(sets) = &self.sets else {
            return side;
        };
        let keeper = running.and_then(|revision| self.set_of(revision));
        let sum =
            |count: fn(&ReplicaSet) -> u32| sets.iter().map(count).fold(0, u32::saturating_add);
        let others = sets.iter().filter(|set| Some(*set) != keeper);
        let others = others.map(|set| set.pods.max(set.replicas));
        side.updated = keeper.map_or(0, |set| set.pods);
        side.total = others.fold(side.updated, u32::saturating_add);
        (side.ready, side.available) = (sum(|set| set.ready), sum(|set| set.available));
        // Without pods there is nothing to catch up with, whenever the hold was last written.
        side.observed |= side.is_idle && side.total == 0 && keeper.is_some();
        if let Some(set) = keeper {
            (side.template, side.images, side.ports) =
                (set.template.clone(), set.images.clone(), set.ports.clone());
        }
        side
    }

    /// The canary, from its `own` Deployment if there is one. Its template is the one that is held.
    pub(crate) fn canary(&self, own: Option<&Side>) -> Side {
        let held = &self.deployment;
        let absent = Side {
            observed: true,
            ports: held.ports.clone(),
            diagnosis: Some(Default::default()),
            ..Side::default()
        };
        let own = own.cloned().unwrap_or(absent);
        let is_current = self.canary.as_ref() == Some(&self.revision);
        Side {
            template: held.template.clone(),
            revision: None,
            images: held.images.clone(),
            sole_claim: held.sole_claim.clone(),
            resources: held.resources.clone(),
            strategy: held.strategy.clone(),
            replicas_writer: None,
            replicas_were_reset: false,
            updated: if is_current { own.updated } else { 0 },
            ..own
        }
    }
}
