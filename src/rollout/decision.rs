//! What a decision asks of the shell.

use std::collections::BTreeSet;
use std::time::Duration;

use super::status::outline;
use super::{Call, CallKey};
use crate::api::{AutoscalerKind, CanaryStatus, Phase, Reason};
use crate::policy::Ticket;
use crate::router::{Cookies, Routing};
use crate::text::excerpt;
use crate::time::Timestamp;
use crate::workload::autoscaler::Hold;
use crate::workload::held::Step;
use crate::workload::{RestorePoint, Revision, RevisionId};

/// Below the limit on an Event's message.
pub const MAX_MESSAGE_BYTES: usize = 1000;

/// What a Canary does next.
#[derive(Clone, Debug)]
pub struct Decision {
    /// The status to store before anything else is done.
    pub status: CanaryStatus,
    /// `None` leaves the Services, the route and the primary's autoscaler as they are.
    pub desired: Option<Desired>,
    /// Each is asked for again until its effect is observed, so all are safe to repeat or lose.
    pub actions: Vec<Action>,
    /// The calls to start.
    pub calls: Vec<Call>,
    /// The calls that still matter. Any other is ended, and its result forgotten.
    pub awaited: BTreeSet<CallKey>,
    /// The Events to send.
    pub events: Vec<Event>,
    /// When to decide again, even if nothing changes.
    pub wake_at: Option<Timestamp>,
    /// How long the round of checks took, if it ends one.
    pub round_took: Option<Duration>,
    /// Whether `status.checks` are from queries that have just answered.
    pub has_read_metrics: bool,
    /// It promotes, stops pods or answers a request, which a lagging watch must not sway. Read both
    /// workloads and the config from the API server, decide again, and go by that decision.
    pub needs_fresh_read: bool,
}

impl Decision {
    /// Whether its status differs from `before` only in counts and wording. A thousand pods change
    /// those a thousand times, so storing it may be put off.
    pub(crate) fn changes_only_details(&self, before: &CanaryStatus) -> bool {
        self.events.is_empty() && outline(&self.status) == outline(before)
    }

    /// Whether it fails a rollout, hands on a place under a cap, or moves on because the deadline in
    /// `before` has come.
    pub(crate) fn is_urgent(&self, before: &CanaryStatus, now: Timestamp) -> bool {
        let has_failed = |status: &CanaryStatus| status.phase == Some(Phase::Failed);
        let is_due = before
            .waiting
            .as_ref()
            .is_some_and(|waiting| waiting.deadline <= now);
        let hands_on_place = self.actions.iter().any(|action| match action {
            Action::PostTicket(ticket) => ticket.as_ref().is_none_or(|it| !it.claim.is_empty()),
            _ => false,
        });
        hands_on_place
            || has_failed(&self.status) && !has_failed(before)
            || is_due && self.status.reason != before.reason
    }

    /// Whether it begins a rollout that is to be judged, which `undo` and `reconfigure` are not.
    pub(crate) fn starts_analysis(&self, before: &CanaryStatus) -> bool {
        self.status.attempt != before.attempt
            && self
                .events
                .iter()
                .any(|event| event.reason == Reason::RolloutStarted)
    }

    pub(crate) fn status_only(status: CanaryStatus) -> Self {
        Self {
            status,
            desired: None,
            actions: Vec::new(),
            calls: Vec::new(),
            awaited: BTreeSet::new(),
            events: Vec::new(),
            wake_at: None,
            round_took: None,
            has_read_metrics: false,
            needs_fresh_read: false,
        }
    }
}

/// The inputs, beside the plan, from which the generated objects are derived.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Desired {
    /// `None` until the primary can take over; the apex Service and the route are the user's till then.
    pub routing: Option<Routing>,
    /// The values of the affinity cookies.
    pub cookies: Cookies,
    /// The bounds within which the primary's autoscaler is held.
    pub held_replicas: Option<Hold>,
    /// What the target's ScaledObject must not undo.
    pub canary_size: Option<u32>,
}

/// A write that a decision asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Keep the Canary until its app is handed back.
    AddFinalizer,
    /// Let a deleted Canary go.
    RemoveFinalizer,
    /// Freeze the target and its config, provided that they still are this revision.
    TakeSnapshot(RevisionId),
    /// Freeze the template of the snapshot `from` with the config of `revision`.
    DeriveSnapshot {
        /// The snapshot that has the template.
        from: RevisionId,
        /// The revision to freeze.
        revision: Revision,
    },
    /// Make this snapshot again from the primary if it is missing, and its copies from the target's
    /// config where that has not changed.
    MendSnapshot(RevisionId),
    /// Keep the present spec with this snapshot.
    RecordSpec(RevisionId),
    /// Delete this snapshot, and so its config copies.
    DropSnapshot(RevisionId),
    /// Annotate the Canary with this.
    KeepRestorePoint(RestorePoint),
    /// Delete the primary's autoscaler of this name, and let go of the target's.
    DropScaler(AutoscalerKind, String),
    /// Create or rewrite the primary from a snapshot. Without `replicas` it keeps its own. With
    /// `surge` it keeps its pods until new ones are ready, whatever the target's strategy.
    WritePrimary {
        /// The snapshot to write.
        revision: RevisionId,
        /// The size to give it.
        replicas: Option<u32>,
        /// Whether it must start new pods before it stops old ones.
        surge: bool,
    },
    /// Create or rewrite the canary's own Deployment, beside a target that is held.
    WriteCanary {
        /// The snapshot to write.
        revision: RevisionId,
        /// The size to give it.
        replicas: u32,
    },
    /// Delete that Deployment.
    DropCanary,
    /// Change the hold on the target, or one of its ReplicaSets.
    Hold(Step),
    /// Delete the copy that was the primary until `inPlace` was set.
    DropCopy,
    /// Give the canary this many replicas.
    ScaleTarget(u32),
    /// Give the primary this many replicas.
    ScalePrimary(u32),
    /// Have this ReplicaSet try again to create its pods, and note the time on it.
    RetryPods(String, Timestamp),
    /// One of the target's.
    DeletePod {
        /// The pod's name.
        name: String,
        /// Its uid, so that no later pod of that name is deleted.
        uid: String,
    },
    /// The same, once the pod's disruption budget allows it.
    EvictPod {
        /// The pod's name.
        name: String,
        /// Its uid.
        uid: String,
    },
    /// Make this the Canary's ticket, or remove it, on condition that it is as last seen.
    PostTicket(Option<Box<Ticket>>),
    /// Write this snapshot's template into a target that is released in place.
    RestoreTemplate(RevisionId),
    /// Delete all that Serin made but the apex Service and the route, then remove the finalizer.
    Dismantle,
    /// Delete all that Serin made, give the user's objects back, then remove the finalizer.
    RemoveAll,
    /// Put this note on the primary, see that it outlives the Canary, then remove the finalizer.
    Leave(String),
}

impl Action {
    pub(super) fn may_stop_pods(&self) -> bool {
        matches!(
            self,
            Self::ScaleTarget(0)
                | Self::ScalePrimary(_)
                | Self::WritePrimary { .. }
                | Self::DropCopy
                | Self::Hold(Step::SetAside(_) | Step::Shrink(..) | Step::Create(_))
        )
    }
}

/// An Event. It also goes to the log and to `event` hooks.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Its stable word.
    pub reason: Reason,
    /// Whether its type is `Warning`.
    pub is_warning: bool,
    /// Its text.
    pub message: String,
}

impl Event {
    pub(crate) fn normal(reason: Reason, message: &str) -> Self {
        Self {
            reason,
            is_warning: false,
            message: excerpt(message, MAX_MESSAGE_BYTES),
        }
    }

    pub(crate) fn warning(reason: Reason, message: &str) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(reason, message)
        }
    }
}
