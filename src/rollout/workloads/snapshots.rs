//! Which snapshots a Canary needs, and taking, mending and dropping them.

use serde::{Deserialize, Serialize};

use super::Workloads;
use crate::rollout::context::Context;
use crate::rollout::{Action, Seen};
use crate::workload::{RevisionId, Side};

/// Beyond this many, snapshots are dropped even if the primary may still have pods that use them.
const MAX_SNAPSHOTS: usize = 16;

/// Every snapshot that may exist. One is listed before it is made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshots(Vec<RevisionId>);

impl Snapshots {
    pub fn listed(&self) -> &[RevisionId] {
        &self.0
    }

    pub(super) fn add(&mut self, revision: &RevisionId) {
        if !self.0.contains(revision) {
            self.0.push(revision.clone());
        }
    }
}

fn needed(workloads: &Workloads, is_resting: bool) -> Vec<RevisionId> {
    // A failed revision's snapshot goes once its rollout is cleaned up.
    let latest = workloads.revisions.latest_id().filter(|_| !is_resting);
    let promoted = workloads.revisions.all_promoted().iter();
    let mut needed: Vec<_> = promoted
        .chain(workloads.primary.revision())
        .chain(latest)
        .cloned()
        .collect();
    needed.sort();
    needed.dedup();
    needed
}

pub fn take_needed(cx: &mut Context, workloads: &mut Workloads, is_resting: bool) {
    let live = workloads
        .revisions
        .live(cx)
        .ok()
        .map(|live| &live.revision.id);
    for revision in needed(workloads, is_resting) {
        workloads.snapshots.add(&revision);
        if cx.spec_error.is_some() {
            continue;
        }
        let is_current = workloads.revisions.current().any(|id| *id == revision);
        let stored = cx
            .observed
            .snapshots
            .get(&revision)
            .unwrap_or(&Seen::Missing);
        let lacks_parts =
            stored.is_missing() || stored.found().is_some_and(|found| !found.complete);
        let lacks_spec = stored
            .found()
            .is_some_and(|found| found.spec_fingerprint != cx.plan.fingerprint);
        let primary = cx.observed.primary.found();
        let is_running = primary.is_some_and(|side| side.revision.as_ref() == Some(&revision));
        let is_mendable = stored.found().is_some_and(|found| found.mendable);
        let derived = workloads
            .reconfiguration
            .as_ref()
            .filter(|it| it.revision.id == revision && cx.observed.snapshot(&it.from).is_some());
        if lacks_parts && live == Some(&revision) {
            cx.act(Action::TakeSnapshot(revision));
        } else if let Some(derived) = derived.filter(|_| lacks_parts) {
            cx.act(Action::DeriveSnapshot {
                from: derived.from.clone(),
                revision: derived.revision.clone(),
            });
        } else if is_mendable || stored.is_missing() && is_running {
            cx.act(Action::MendSnapshot(revision));
        } else if lacks_spec && is_current {
            cx.act(Action::RecordSpec(revision));
        }
    }
}

/// A snapshot owns its config copies, so it stays while a pod of the primary may use them.
pub fn drop_unneeded(cx: &mut Context, workloads: &mut Workloads, is_resting: bool) {
    let (needed, seen) = (needed(workloads, is_resting), cx.observed);
    let is_gone =
        |revision: &RevisionId| seen.snapshots.get(revision).is_some_and(Seen::is_missing);
    workloads
        .snapshots
        .0
        .retain(|revision| needed.contains(revision) || !is_gone(revision));

    let listed = &workloads.snapshots.0;
    let primary_is_current = workloads.primary.is_written(cx)
        && seen.primary.found().is_some_and(Side::is_current)
        && seen.held.iter().all(|held| held.former_copy.is_none());
    let droppable = if primary_is_current {
        usize::MAX
    } else {
        listed.len().saturating_sub(MAX_SNAPSHOTS)
    };
    let unneeded = listed.iter().filter(|revision| !needed.contains(revision));
    for revision in unneeded
        .take(droppable)
        .filter(|id| seen.snapshot(id).is_some())
    {
        cx.act(Action::DropSnapshot(revision.clone()));
    }
}
