//! A Canary without status, whose objects show that it had one: after a restore from a backup. The
//! target may hold a revision that failed, so the primary must not simply be made from it.

use serde::{Deserialize, Serialize};

use super::Workloads;

use crate::api::Reason;
use crate::rollout::context::Context;
use crate::rollout::{Action, Live};
use crate::workload::{RESTORE_POINT_ANNOTATION, Rejection, RestorePoint, RevisionId};

/// Kept until the Canary is initialized.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restoration {
    /// What the target held when it came back.
    held: RevisionId,
    rejected: Option<Rejection>,
    #[serde(rename = "declinedTemplate")]
    declined_template: Option<String>,
}

/// Learns what was promoted from whichever object is back first.
pub(super) fn recognize(cx: &Context, workloads: &mut Workloads, live: &Live) {
    let point = cx
        .observed
        .restore_point
        .as_ref()
        .or(cx.observed.restore_point_of_primary.as_ref());
    if point.is_none() && cx.observed.primary.is_missing() {
        // They were an earlier Canary's and have been collected, or a person has given up on them.
        workloads.restoration = None;
    }
    if workloads.primary.revision().is_some() {
        return;
    }
    let RestorePoint {
        mut promoted,
        rejected,
        declined_template,
        replicas,
        target_ports,
    } = point.cloned().unwrap_or_default();
    // The backup may have caught a promotion under way, or one that had just failed.
    let running = cx
        .observed
        .primary
        .found()
        .and_then(|side| side.revision.clone());
    if let Some(running) = running.filter(|id| rejected.iter().all(|it| it.revision != *id)) {
        promoted.retain(|id| *id != running);
        promoted.insert(0, running);
    }

    let Some(revision) = promoted.first().cloned() else {
        return;
    };
    workloads.revisions.set_promoted(promoted);
    workloads.primary.assign(revision);
    workloads.primary.require_surge();
    workloads
        .capacity
        .start_at(cx.observed.primary.replicas().unwrap_or(replicas).max(1));
    workloads.ports.add_earlier(target_ports);
    workloads.restoration = Some(Restoration {
        held: live.revision.id.clone(),
        rejected,
        declined_template,
    });
}

/// The error says what a restored Canary waits for, if nothing is there to make the primary from.
pub fn require_promoted_revision(
    cx: &Context,
    workloads: &Workloads,
    live: &Live,
) -> Result<(), String> {
    let is_lost = |id: &&RevisionId| {
        cx.observed.primary.is_missing()
            && cx.observed.snapshot(id).is_none()
            && **id != live.revision.id
    };
    match workloads
        .restoration
        .as_ref()
        .and(workloads.revisions.promoted())
        .filter(is_lost)
    {
        None => Ok(()),
        Some(id) => Err(format!(
            "revision {id} was promoted, and the target holds another; restore the primary or its \
                 snapshot, push a new revision, or remove the annotation {RESTORE_POINT_ANNOTATION} from \
                 the Canary and from Service {} to adopt the target as it is",
            cx.plan.primary_service()
        )),
    }
}

/// Whether a revision was pushed since the restore. A primary that is down must not block it.
pub fn has_fix_for_primary(cx: &Context, workloads: &Workloads, live: &Live) -> bool {
    let is_pushed = workloads
        .restoration
        .iter()
        .any(|it| it.held != live.revision.id);
    is_pushed && cx.observed.primary.is_down() && !workloads.revisions.is_promoted(live)
}

/// Ends the initialization. Gives the reason, if the target's revision was rejected before the restore.
pub fn end_adoption(cx: &Context, workloads: &mut Workloads) -> Option<Rejection> {
    let Some(restoration) = workloads.restoration.take() else {
        let adopted = workloads.primary.revision().cloned();
        workloads
            .revisions
            .set_promoted(adopted.into_iter().collect());
        return None;
    };
    let live = workloads.revisions.live(cx).ok()?;
    let is_declined = restoration.declined_template.as_ref() == Some(&live.revision.template);
    let is_held = |it: &Rejection| {
        (is_declined || it.revision == live.revision.id) && !workloads.revisions.is_promoted(live)
    };
    let rejection = restoration.rejected.filter(is_held)?;
    workloads.revisions.set_latest(Some(live.revision.clone()));
    Some(rejection)
}

/// `verdict` is the reason for which the last rollout ended, unless one is running.
pub fn maintain_restore_point(cx: &mut Context, workloads: &Workloads, verdict: Option<Reason>) {
    let unpromoted = workloads
        .revisions
        .latest_id()
        .filter(|id| Some(*id) != workloads.revisions.promoted());
    let declined = workloads.revisions.declined();
    let verdict = declined
        .or(verdict)
        .or(workloads.reconfiguration.as_ref().map(|it| it.reason));
    // A revision that an invalid spec ended was never judged.
    let rejected = unpromoted.zip(verdict.filter(|reason| *reason != Reason::InvalidSpec));
    let stored = cx.observed.restore_point.as_ref();
    let point = RestorePoint {
        promoted: workloads.revisions.all_promoted().to_vec(),
        rejected: rejected.map(|(id, reason)| Rejection {
            revision: id.clone(),
            reason,
        }),
        declined_template: rejected
            .and(declined)
            .and(workloads.revisions.latest())
            .map(|latest| latest.template.clone()),
        // An autoscaler must not cause a write at rest.
        replicas: stored.map_or(0, |stored| stored.replicas),
        target_ports: workloads.ports.known().to_vec(),
    };
    if stored != Some(&point) {
        cx.act(Action::KeepRestorePoint(RestorePoint {
            replicas: workloads.capacity.full(),
            ..point
        }));
    }
}
