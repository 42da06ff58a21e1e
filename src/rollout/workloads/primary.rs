//! Which revision the primary is to run, and writing that into it without stopping the service.

use serde::{Deserialize, Serialize};

use super::Workloads;
use crate::api::Reason;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::Flow;
use crate::rollout::{Action, Live};
use crate::workload::{RevisionId, Side};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Primary {
    /// What it is to run.
    #[serde(rename = "primaryRevision")]
    pub revision: Option<RevisionId>,
    /// What it is written or rebuilt with.
    #[serde(rename = "primaryReplicas")]
    pub replicas: u32,
    /// It may have pods of the template before `revision`.
    pub rewriting: bool,
    /// It is on its way back to the promoted revision.
    restoring: bool,
    /// No canary covers for it, so a rewrite must start new pods before it stops old ones.
    must_surge: bool,
}

impl Workloads {
    pub fn primary_revision(&self) -> Option<&RevisionId> {
        self.primary.revision.as_ref()
    }

    pub(super) fn take_in_primary_replicas(&mut self, cx: &Context) {
        let is_own_size = self.primary_is_written(cx) && !self.cluster_capacity.has_loan();
        let mut replicas = cx.observed.primary.replicas();
        if !self.primary_is_rewriting(cx) {
            replicas = cx
                .plan
                .sides()
                .full_size(replicas, cx.observed.target.replicas());
        }
        if let Some(replicas) = replicas.filter(|_| is_own_size) {
            self.primary.replicas = replicas;
        }
    }

    /// During initialization, the primary follows the target until it `has_taken_over`, unless a
    /// revision is known to have been promoted. Returns whether it leaves one revision for another.
    pub fn follow_target(&mut self, cx: &Context, live: &Live, has_taken_over: bool) -> bool {
        self.recognize_restoration(cx, live);
        let promoted = &mut self.revisions.promoted;
        if cx.observed.primary.is_down() && self.restoration.is_none() {
            promoted.clear();
        }
        let follows = promoted.is_empty() && !has_taken_over;
        let mut left = None;
        if follows && self.primary_revision() != Some(&live.revision.id) {
            left = self.primary.revision.replace(live.revision.id.clone());
            self.primary.replicas = self.asked_replicas(cx).unwrap_or(self.primary.replicas);
        }
        let is_adopted = self.primary_revision() == Some(&live.revision.id);
        self.revisions.latest = is_adopted.then(|| live.revision.clone());
        left.is_some()
    }

    /// Says whether a canary is there to serve while the primary is next rewritten.
    pub fn set_covered_by_canary(&mut self, is_covered: bool) {
        self.primary.must_surge = !is_covered;
    }

    /// The primary is to run the candidate, at the size that came with it.
    pub fn promote_latest(&mut self, cx: &Context) {
        self.primary.replicas = self.own_replicas(cx).unwrap_or(self.primary.replicas);
        self.primary.revision = self.revisions.latest_id().cloned();
    }

    /// For a takeover of a promotion that Flagger has written.
    pub fn inherit_rewrite(&mut self) {
        self.primary.rewriting = true;
    }

    /// The primary is to run this revision, with no canary beside it.
    pub fn promote_without_canary(&mut self, revision: &RevisionId) {
        self.primary.revision = Some(revision.clone());
        self.primary_capacity.baseline = self.primary.replicas.max(1);
        self.set_covered_by_canary(false);
        self.restart_emptied_primary();
    }

    /// Whether the primary was given a revision that was not promoted in the end.
    pub fn needs_restore(&self) -> bool {
        self.primary_revision() != self.revisions.promoted()
    }

    pub fn begin_restore(&mut self) {
        self.primary.revision = self.revisions.promoted().cloned();
        self.primary.replicas = self.primary_capacity.baseline;
        self.primary.restoring = true;
        self.reconfiguration = None;
        // The failed revision may have come with more replicas than the one that returns.
        if let Some(kept) = self.cluster_capacity.kept() {
            self.cluster_capacity
                .keep(kept.min(self.primary.replicas.max(1)));
        }
    }

    pub fn is_restoring(&self) -> bool {
        self.primary.restoring
    }

    /// A StatefulSet cannot be restored once all its pods run the revision that was written. That
    /// revision has passed its analysis, so it counts as promoted.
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
        self.primary.revision = Some(revision.clone());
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
            self.end_restore(cx);
        }
        Ok(())
    }

    pub fn end_restore(&mut self, cx: &mut Context) {
        self.primary.restoring = false;
        cx.clocks.forget(&Wait::Restore);
    }

    /// Asks for the write that gives the primary its revision, once that is safe.
    pub fn maintain_primary(&mut self, cx: &mut Context, canary_has_all_traffic: bool) {
        let Some(revision) = self.primary.revision.clone() else {
            return;
        };
        self.primary.rewriting = self.primary_is_rewriting(cx);
        let (primary, promoted) = (&cx.observed.primary, self.revisions.promoted());
        let differs =
            primary.is_missing() || primary.found().is_some() && !self.primary_is_written(cx);
        // The canary may have died since the rewrite was decided on.
        let is_covered =
            promoted.is_none() || canary_has_all_traffic && cx.observed.target.is_serving();
        let is_safe = is_covered || !primary.is_serving() || !self.rewrite_stops_primary(cx);
        // If config of the promoted revision is lost for good, its pods may still run, or will say so.
        let is_usable = (cx.observed.snapshot(&revision)).is_some_and(|stored| {
            stored.complete || promoted == Some(&revision) && !stored.mendable
        });
        // The pods of a StatefulSet can get no new revision but that of its template.
        let is_template = cx
            .observed
            .live
            .iter()
            .any(|live| live.revision.id == revision);
        let is_restore = promoted == Some(&revision) && !primary.is_missing();
        let is_gone = !cx.plan.sides().runs_snapshots() && !is_template && !is_restore;
        if differs && is_safe && is_usable && !is_gone {
            let has_scaler = cx.plan.autoscaler.is_some()
                || primary.found().is_some_and(|side| side.is_autoscaled);
            let is_autoscaled = has_scaler && primary.replicas().is_some();
            let own = (!is_autoscaled).then_some(self.primary.replicas.max(1));
            cx.act(Action::WritePrimary {
                revision,
                replicas: self.cluster_capacity.kept().or(own),
                surge: self.primary.must_surge && self.strategy_stops_primary(cx),
            });
        }
    }

    pub fn primary_is_written(&self, cx: &Context) -> bool {
        let primary = cx.observed.primary.found();
        primary.is_some_and(|primary| primary.revision == self.primary.revision)
    }

    /// Whether writing a template into the primary may leave it no pod that its Service reaches.
    pub fn rewrite_stops_primary(&self, cx: &Context) -> bool {
        !self.primary.must_surge && (self.ports.moves_port || self.strategy_stops_primary(cx))
    }

    pub(super) fn strategy_stops_primary(&self, cx: &Context) -> bool {
        let Some(primary) = cx.observed.primary.found() else {
            return false;
        };
        // The rewrite brings the target's strategy, and may bring its replicas.
        let target = cx.observed.target.found().unwrap_or(primary);
        let asked = self.asked_replicas(cx).unwrap_or(0);
        let kept = self.cluster_capacity.kept().map_or(0, |kept| kept.max(1));
        let counts = [primary.desired, self.primary.replicas, asked, kept];
        (counts.into_iter()).any(|replicas| replicas > 0 && target.strategy.stops_all(replicas))
    }

    /// Down, or about to be: the pods that are ready are those that a rewrite is stopping.
    pub fn primary_is_out(&self, cx: &Context) -> bool {
        cx.observed.primary.is_down()
            || self.primary_is_rewriting(cx) && self.rewrite_stops_primary(cx)
    }

    /// A primary that is only being scaled is not current either, but keeps its pods.
    pub(super) fn primary_is_rewriting(&self, cx: &Context) -> bool {
        let is_current = cx.observed.primary.found().is_some_and(Side::is_current);
        !self.primary_is_written(cx) || self.primary.rewriting && !is_current
    }

    pub fn primary_serves(&self, cx: &Context) -> bool {
        cx.observed.primary.is_serving() && !self.primary_is_out(cx)
    }
}
