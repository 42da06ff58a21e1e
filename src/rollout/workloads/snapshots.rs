//! Which snapshots a Canary needs, and taking, mending and dropping them.

use super::Workloads;
use crate::rollout::context::Context;
use crate::rollout::{Action, Seen};
use crate::workload::{RevisionId, Side};

/// Beyond this many, snapshots are dropped even if the primary may still have pods that use them.
const MAX_SNAPSHOTS: usize = 16;

impl Workloads {
    fn needed_snapshots(&self, is_resting: bool) -> Vec<RevisionId> {
        // A failed revision's snapshot goes once its rollout is cleaned up.
        let latest = self.revisions.latest_id().filter(|_| !is_resting);
        let promoted = self.revisions.promoted.iter();
        let mut needed: Vec<_> = promoted
            .chain(self.primary_revision())
            .chain(latest)
            .cloned()
            .collect();
        needed.sort();
        needed.dedup();
        needed
    }

    pub fn take_snapshots(&mut self, cx: &mut Context, is_resting: bool) {
        let live = self.revisions.live(cx).ok().map(|live| &live.revision.id);
        for revision in self.needed_snapshots(is_resting) {
            if !self.revisions.snapshots.contains(&revision) {
                self.revisions.snapshots.push(revision.clone());
            }
            if cx.spec_error.is_some() {
                continue;
            }
            let is_current = self.revisions.current().any(|id| *id == revision);
            let stored = cx
                .observed
                .snapshots
                .get(&revision)
                .unwrap_or(&Seen::Missing);
            let lacks_parts =
                stored.is_missing() || stored.found().is_some_and(|found| !found.complete);
            let lacks_spec =
                (stored.found()).is_some_and(|found| found.spec_fingerprint != cx.plan.fingerprint);
            let primary = cx.observed.primary.found();
            let is_running = primary.is_some_and(|side| side.revision.as_ref() == Some(&revision));
            let is_mendable = stored.found().is_some_and(|found| found.mendable);
            let derived = (self.reconfiguration()).filter(|it| it.revision.id == revision);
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
    pub fn drop_snapshots(&mut self, cx: &mut Context, is_resting: bool) {
        let (needed, seen) = (self.needed_snapshots(is_resting), cx.observed);
        let is_gone =
            |revision: &RevisionId| seen.snapshots.get(revision).is_some_and(Seen::is_missing);
        (self.revisions.snapshots)
            .retain(|revision| needed.contains(revision) || !is_gone(revision));

        let listed = &self.revisions.snapshots;
        let primary_is_current =
            self.primary_is_written(cx) && seen.primary.found().is_some_and(Side::is_current);
        let droppable = match primary_is_current {
            true => usize::MAX,
            false => listed.len().saturating_sub(MAX_SNAPSHOTS),
        };
        let unneeded = listed.iter().filter(|revision| !needed.contains(revision));
        for revision in unneeded
            .take(droppable)
            .filter(|id| seen.snapshot(id).is_some())
        {
            cx.act(Action::DropSnapshot(revision.clone()));
        }
    }
}
