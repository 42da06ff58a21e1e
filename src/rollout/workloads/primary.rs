//! Which revision the primary is to run, and writing that into it without stopping the service.

use serde::{Deserialize, Serialize};

use super::{Workloads, restoration};
use crate::api::Reason;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::Flow;
use crate::rollout::{Action, Live};
use crate::workload::{RevisionId, Side};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Primary {
    #[serde(rename = "primaryRevision")]
    revision: Option<RevisionId>,
    /// It may have pods of the template before `revision`.
    rewriting: bool,
    /// It is on its way back to the promoted revision.
    restoring: bool,
    /// No canary covers for it, so a rewrite must start new pods before it stops old ones.
    must_surge: bool,
}

impl Primary {
    /// The revision that it is to run.
    pub fn revision(&self) -> Option<&RevisionId> {
        self.revision.as_ref()
    }

    pub fn is_written(&self, cx: &Context) -> bool {
        cx.observed
            .primary
            .found()
            .is_some_and(|primary| primary.revision == self.revision)
    }

    /// A primary that is only being scaled is not current either, but keeps its pods.
    pub(super) fn is_rewriting(&self, cx: &Context) -> bool {
        let is_current = cx.observed.primary.found().is_some_and(Side::is_current);
        !self.is_written(cx) || self.rewriting && !is_current
    }

    /// Whether the last decision found it rewriting.
    pub fn was_rewriting(&self) -> bool {
        self.rewriting
    }

    pub fn is_restoring(&self) -> bool {
        self.restoring
    }

    pub(super) fn assign(&mut self, revision: RevisionId) {
        self.revision = Some(revision);
    }

    /// Records that Flagger has begun to rewrite it.
    pub fn inherit_rewrite(&mut self) {
        self.rewriting = true;
    }

    /// A canary is there to serve while it is next rewritten.
    pub fn rely_on_canary(&mut self) {
        self.must_surge = false;
    }

    /// It must go on serving by itself while it is next rewritten.
    pub fn require_surge(&mut self) {
        self.must_surge = true;
    }

    pub fn end_restore(&mut self, cx: &mut Context) {
        self.restoring = false;
        cx.clocks.forget(&Wait::Restore);
    }
}

impl Workloads {
    /// During initialization, the primary follows the target until it `has_taken_over`, unless a
    /// revision is known to have been promoted. Returns whether it leaves one revision for another.
    pub fn follow_target(&mut self, cx: &Context, live: &Live, has_taken_over: bool) -> bool {
        restoration::recognize(cx, self, live);
        if cx.observed.primary.is_down() && self.restoration.is_none() {
            self.revisions.set_promoted(Vec::new());
        }
        let follows = self.revisions.promoted().is_none() && !has_taken_over;
        let mut left = None;
        if follows && self.primary.revision() != Some(&live.revision.id) {
            left = self.primary.revision.replace(live.revision.id.clone());
            self.capacity
                .set_full(self.canary.requested(cx, &self.capacity));
        }
        let is_adopted = self.primary.revision() == Some(&live.revision.id);
        self.revisions
            .set_latest(is_adopted.then(|| live.revision.clone()));
        left.is_some()
    }

    /// The primary is to run the candidate, at the size that came with it.
    pub fn promote_latest(&mut self, cx: &Context) {
        self.capacity.set_full(self.own_replicas(cx));
        self.primary.revision = self.revisions.latest_id().cloned();
    }

    /// The primary is to run this revision, with no canary beside it.
    pub fn promote_without_canary(&mut self, revision: &RevisionId) {
        self.primary.assign(revision.clone());
        self.primary.require_surge();
        self.capacity.reset_baseline();
        self.capacity.restart_if_emptied();
    }

    /// Whether the primary was given a revision that was not promoted in the end.
    pub fn needs_restore(&self) -> bool {
        self.primary.revision() != self.revisions.promoted()
    }

    pub fn begin_restore(&mut self) {
        self.primary.revision = self.revisions.promoted().cloned();
        self.primary.restoring = true;
        self.reconfiguration = None;
        self.capacity.return_to_baseline();
    }

    /// A primary with no way back keeps the revision that was written. That revision has passed its
    /// analysis, so it counts as promoted.
    pub fn accept_irreversible_promotion(&mut self, cx: &mut Context) {
        let primary = cx
            .observed
            .primary
            .found()
            .filter(|side| side.has_no_way_back);
        let running = primary.and_then(|side| side.revision.as_ref());
        let Some(revision) = running.filter(|it| Some(*it) != self.revisions.promoted()) else {
            return;
        };
        self.primary.assign(revision.clone());
        self.record_promotion(revision);
        let message = format!(
            "Every pod of {} runs revision {revision} already. It passed its analysis, so it stays.",
            cx.plan.target
        );
        cx.emit_warning(Reason::CleanupIncomplete, message);
    }

    pub fn await_restore(&mut self, cx: &mut Context) -> Flow {
        self.accept_irreversible_promotion(cx);
        if self.primary.restoring {
            self.await_primary(cx, Wait::Restore)?;
            self.primary.end_restore(cx);
        }
        Ok(())
    }

    /// Asks for the write that gives the primary its revision, once that is safe.
    pub fn maintain_primary(&mut self, cx: &mut Context, canary_has_all_traffic: bool) {
        let Some(revision) = self.primary.revision.clone() else {
            return;
        };
        self.primary.rewriting = self.primary.is_rewriting(cx);
        let primary = &cx.observed.primary;
        let differs =
            primary.is_missing() || primary.found().is_some() && !self.primary.is_written(cx);
        // The canary may have died since the rewrite was decided on.
        let is_covered = self.revisions.promoted().is_none()
            || canary_has_all_traffic && cx.observed.target.is_serving();
        let is_safe = is_covered || !primary.is_serving() || !self.rewrite_stops_primary(cx);
        let may_move = is_safe && self.can_write(cx, &revision);
        if cx.plan.is_held {
            let must_surge = (self.primary.must_surge || !is_covered)
                && primary.is_serving()
                && self.strategy_stops_primary(cx);
            super::held::move_primary(cx, self, may_move, must_surge);
        } else if differs && may_move {
            let has_scaler = cx.plan.autoscaler.is_some()
                || primary.found().is_some_and(|side| side.is_autoscaled);
            let is_autoscaled = has_scaler && primary.replicas().is_some();
            let own = (!is_autoscaled).then_some(self.capacity.full().max(1));
            cx.act(Action::WritePrimary {
                revision,
                replicas: self.capacity.reduced_to().or(own),
                surge: self.primary.must_surge && self.strategy_stops_primary(cx),
            });
        }
    }

    /// Whether all is there that the primary needs to run this revision.
    fn can_write(&self, cx: &Context, revision: &RevisionId) -> bool {
        let is_promoted = self.revisions.promoted() == Some(revision);
        // If config of the promoted revision is lost for good, its pods may still run, or will say so.
        let is_stored = cx
            .observed
            .snapshot(revision)
            .is_some_and(|stored| stored.complete || is_promoted && !stored.mendable);
        let is_in_target = cx
            .observed
            .live
            .iter()
            .any(|live| live.revision.id == *revision);
        let is_restore = is_promoted && !cx.observed.primary.is_missing();
        if let Some(held) = &cx.observed.held {
            return is_stored || is_in_target || held.set_of(revision).is_some();
        }
        is_stored && (cx.plan.sides().runs_snapshots() || is_in_target || is_restore)
    }

    /// Whether writing a template into the primary may leave it no pod that its Service reaches.
    pub fn rewrite_stops_primary(&self, cx: &Context) -> bool {
        !self.primary.must_surge && (self.ports.is_moving() || self.strategy_stops_primary(cx))
    }

    fn strategy_stops_primary(&self, cx: &Context) -> bool {
        let Some(primary) = cx.observed.primary.found().filter(|it| !it.is_idle) else {
            return false;
        };
        // The rewrite brings the target's strategy, and may bring its replicas.
        let target = cx.observed.target.found().unwrap_or(primary);
        let requested = self.canary.requested(cx, &self.capacity).unwrap_or(0);
        let reduced = self.capacity.reduced_to().map_or(0, |kept| kept.max(1));
        let sizes = [primary.desired, self.capacity.full(), requested, reduced];
        sizes
            .into_iter()
            .any(|size| size > 0 && target.strategy.stops_all(size))
    }

    /// Whether it is down, or its ready pods are those that a rewrite is stopping.
    pub fn primary_is_out(&self, cx: &Context) -> bool {
        cx.observed.primary.is_down()
            || self.primary.is_rewriting(cx) && self.rewrite_stops_primary(cx)
    }

    pub fn primary_serves(&self, cx: &Context) -> bool {
        cx.observed.primary.is_serving() && !self.primary_is_out(cx)
    }
}
