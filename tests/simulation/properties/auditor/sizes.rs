//! The app has the size that its user last asked for, and status says how its pods are divided.

use serin::api::{Phase, TargetKind};
use serin::rollout::Action;
use serin::sim::{Cluster, Deployment, Role, Turn, Write};

use super::Auditor;

#[derive(Default)]
pub struct Sizes {
    /// What a person has given the primary, and no decision has seen yet.
    unseen: Option<u32>,
    asked: Option<u32>,
    /// Serin's own write may be on its way, and then hides one of the same size.
    is_resizing: bool,
    /// An autoscaler that it has overruled asks again by itself.
    has_overruled_scaler: bool,
}

impl Auditor {
    pub fn scaled(&mut self, role: Role, replicas: u32, cluster: &Cluster) {
        let primary = cluster.primary.as_ref();
        let is_plain = role == Role::Primary
            && replicas > 0
            && !self.sizes.is_resizing
            && primary
                .is_some_and(|it| it.kind == TargetKind::Deployment && it.replicas != replicas);
        let has_changed_back = self.sizes.unseen.is_some();
        self.sizes.unseen = (is_plain && !has_changed_back).then_some(replicas);
        self.sizes.is_resizing |= has_changed_back || !is_plain && role == Role::Primary;
        self.sizes.asked = None;
    }

    /// The size that the app must come to rest at, unless that is open to doubt.
    pub fn asked_size(&self) -> Option<u32> {
        self.sizes.asked
    }
}

impl Sizes {
    pub(super) fn follow(&mut self, turn: &Turn, cluster: &Cluster) {
        let (seen, plan) = (&turn.observed, cluster.canary.spec.as_ref());
        // At rest, a target that has replicas states the size of its next release.
        let is_stated = turn.before.rollout.is_none() && seen.target.replicas().is_some();
        let scales = turn
            .decision
            .actions
            .iter()
            .any(|it| matches!(it, Action::ScalePrimary(_)));
        self.has_overruled_scaler |= scales && cluster.primary.iter().any(|it| it.is_autoscaled);
        let is_persons = plan.is_ok_and(|plan| plan.autoscaler.is_none())
            && turn.before.last_promoted_spec.is_some()
            && !self.has_overruled_scaler
            && !is_stated
            && !turn.is_stale
            && seen.primary.found().is_some();
        let news = self
            .unseen
            .take()
            .filter(|size| seen.primary.replicas() == Some(*size));
        self.asked = news.or(self.asked).filter(|_| is_persons);
        if turn.decision.desired.is_some() {
            self.is_resizing = false;
        }
        let resizes = |action: &Action| {
            matches!(
                action,
                Action::ScalePrimary(_) | Action::WritePrimary { .. }
            )
        };
        self.is_resizing |= turn.decision.actions.iter().any(resizes)
            || turn.is_stale
            || seen.primary.found().is_none();
    }
}

/// Without a router, a weight is only what the ready pods make of it.
pub fn status_shows_the_share_of_pods(turn: &Turn, cluster: &Cluster) {
    let status = &turn.decision.status;
    let is_unrouted = cluster
        .canary
        .spec
        .iter()
        .any(|plan| plan.provider.to_string() == "replicas");
    let ready = |side: &Option<Deployment>| side.iter().flat_map(Deployment::ready_pods).count();
    // A change of counts alone is stored a moment later.
    let counts = [
        (&status.canary, &cluster.target),
        (&status.primary, &cluster.primary),
    ];
    let is_settled = !turn.is_stale
        && turn.writes == [Write::Status]
        && counts
            .iter()
            .all(|(shown, side)| shown.as_ref().map(|it| it.ready as usize) == Some(ready(side)));
    let is_in_step = matches!(
        status.phase,
        Some(Phase::Progressing | Phase::WaitingPromotion)
    ) && status.canary_weight > 0;
    let (canary, all) = (
        ready(&cluster.target),
        ready(&cluster.target) + ready(&cluster.primary),
    );
    let is_promoted = turn
        .observed
        .primary
        .found()
        .and_then(|it| it.revision.as_ref())
        .map(ToString::to_string)
        == status.last_promoted_spec;
    if is_unrouted && is_settled && is_in_step && is_promoted && canary > 0 {
        let share = i64::try_from(100 * canary / all).unwrap();
        let is_shown = share == status.canary_weight
            || status
                .message
                .iter()
                .any(|it| it.contains(&format!("{share}% of the work")));
        promise!(8, is_shown, turn, "the canary has {canary} of {all} pods");
    }
}
