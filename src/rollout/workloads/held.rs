//! A Deployment that is released in place: its hold, the canary beside it, and which pods its
//! Services select.
//!
//! The Services change first. They leave the canary out before it has a pod, and take in every pod
//! of the primary before Kubernetes replaces any.

use super::Workloads;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::workload::held::{self, Goal, Held, Selection, Step};
use crate::workload::{Revision, RevisionId, Side};

/// `is_analysed` says that a rollout wants the candidate to have pods, and has not promoted it.
pub fn maintain_canary(
    cx: &mut Context,
    workloads: &mut Workloads,
    is_analysed: bool,
    has_traffic: bool,
) {
    let (Some(held), Some(canary)) = (&cx.observed.held, cx.observed.target.found()) else {
        return;
    };
    let size = workloads
        .canary
        .pinned()
        .filter(|size| *size > 0 && is_analysed);
    let selection = match &held.canary {
        None if size.is_none() && !has_traffic => Selection::Alone,
        _ if size.is_none() && may_mix(held, canary, workloads.primary.revision()) => {
            Selection::Together
        }
        _ => match held.serving_hash(workloads.primary.revision()) {
            Some(hash) => Selection::Apart(hash.into()),
            None => workloads.selection.clone(),
        },
    };
    // The Services follow the selection that was stored before, which knows nothing of a canary
    // that an earlier Canary has left. They wait for the next decision.
    if workloads.selection.is_alone() && held.canary.is_some() && selection.hash().is_some() {
        cx.effects.desired = None;
    }
    let is_apart = held.is_apart && selection == workloads.selection;
    workloads.selection = selection;
    match size.zip(workloads.revisions.latest_id()) {
        Some((replicas, revision)) => {
            let is_running = held.canary.as_ref() == Some(revision) && canary.desired > 0;
            if !is_running && is_apart && cx.observed.snapshot(revision).is_some() {
                let revision = revision.clone();
                cx.act(Action::WriteCanary { revision, replicas });
            }
        }
        None if held.canary.is_some() && canary.is_stopped() => cx.act(Action::DropCanary),
        None => {}
    }
}

/// Whether the canary has no pod that the primary's clients must be kept from.
fn may_mix(held: &Held, canary: &Side, wanted: Option<&RevisionId>) -> bool {
    let Some(revision) = held.canary.as_ref().filter(|_| !canary.is_stopped()) else {
        return true;
    };
    let has_such_pods = held.set_of(revision).is_some_and(|set| set.replicas > 0);
    Some(revision) == wanted || held.running(wanted) == Some(revision) || has_such_pods
}

/// Asks for the next write that gives the primary its revision. Unless it `may_move`, it is kept as it runs.
pub(super) fn move_primary(
    cx: &mut Context,
    workloads: &Workloads,
    may_move: bool,
    must_surge: bool,
) {
    if let Some(step) = next_step(cx, workloads, may_move, must_surge) {
        cx.act(Action::Hold(step));
    }
}

fn next_step(
    cx: &Context,
    workloads: &Workloads,
    may_move: bool,
    must_surge: bool,
) -> Option<Step> {
    let (held, wanted) = (cx.observed.held.as_ref()?, workloads.primary.revision()?);
    let revision = match held.running(Some(wanted)) {
        Some(running) if !may_move && held.is_marked => running,
        None if !may_move => return None,
        _ => wanted,
    };
    let promoted = workloads.revisions.promoted();
    held.next_step(&Goal {
        revision,
        must_surge,
        is_promotion: promoted.is_some_and(|promoted| promoted != wanted),
        selected: workloads.selection.hash(),
    })
}

/// Whether a pause must end for Serin's writes, because the hold or the Services would let pods
/// serve that nobody has judged.
pub fn is_open(cx: &Context, workloads: &Workloads) -> bool {
    let is_exposed = |held: &Held| {
        workloads.selection.hash().is_some()
            && !held.is_apart
            && cx.observed.target.replicas().is_some()
    };
    let is_marked = cx.observed.held.iter().all(|held| held.is_marked);
    let step = next_step(cx, workloads, false, true);
    cx.observed.held.as_deref().is_some_and(is_exposed)
        || step.is_some_and(|step| !(is_marked && matches!(step, Step::Mark { paused: false, .. })))
}

impl Workloads {
    /// The revision that a Deployment runs unchecked, because it was made again or let go of.
    pub fn unchecked_revision(&self, cx: &Context) -> Option<Revision> {
        let (held, wanted) = (cx.observed.held.as_ref()?, self.primary.revision()?);
        // Its snapshot could not be taken, and that is what keeps the last valid spec.
        self.revisions
            .promoted()
            .filter(|_| cx.spec_error.is_none() || cx.observed.deleting)?;
        let running = held
            .running(Some(wanted))
            .filter(|running| *running != wanted)?;
        let template = held
            .set_of(running)
            .map_or(&held.deployment.template, |set| &set.template);
        (!held.is_marked && held.former_copy.is_none()).then(|| Revision {
            id: running.clone(),
            ..held::revision_of(template)
        })
    }

    /// Takes it as promoted, since going back would be a release that nobody has asked for either.
    pub fn accept(&mut self, cx: &mut Context, revision: &Revision) {
        self.turn_to(revision);
        self.primary.assign(revision.id.clone());
        self.primary.end_restore(cx);
        self.record_promotion(&revision.id);
    }

    /// Starts again with the target as the primary, at the size of its copy and with its template.
    pub fn leave_copy(&mut self) {
        let Some(revision) = self
            .revisions
            .latest()
            .map(|it| held::revision_of(&it.template))
        else {
            return;
        };
        let old = std::mem::take(self);
        (self.snapshots, self.scaler, self.ports) = (old.snapshots, old.scaler, old.ports);
        self.capacity.start_at(old.capacity.full());
        self.primary.assign(revision.id.clone());
        self.revisions.set_promoted(vec![revision.id.clone()]);
        self.revisions.set_latest(Some(revision));
    }

    /// Gives the target the replicas of its copy, once it cannot start a template that is not promoted.
    pub fn match_copy(&mut self, cx: &Context, replicas: u32) {
        if self.primary.is_written(cx) && cx.observed.primary.replicas() < Some(replicas.max(1)) {
            self.capacity.grow_to(replicas.max(1));
        }
    }
}
