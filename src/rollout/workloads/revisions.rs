//! The revisions that a Canary knows, and how the target's compares with them.

use serde::{Deserialize, Serialize};

use super::Workloads;
use crate::rollout::Live;
use crate::rollout::context::Context;
use crate::workload::{Revision, RevisionId};

pub(super) const KEPT_PROMOTIONS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Revisions {
    /// The revision last acted on: the candidate during a rollout.
    pub(super) latest: Option<Revision>,
    /// The promoted revisions, newest first.
    pub(super) promoted: Vec<RevisionId>,
    /// Every snapshot that may exist. One is listed before it is made.
    pub(super) snapshots: Vec<RevisionId>,
}

impl Revisions {
    pub(super) fn inherited(revision: &Revision) -> Self {
        Self {
            latest: Some(revision.clone()),
            promoted: vec![revision.id.clone()],
            snapshots: vec![revision.id.clone()],
        }
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.latest.as_ref()
    }

    pub fn latest_id(&self) -> Option<&RevisionId> {
        self.latest().map(|latest| &latest.id)
    }

    /// `None` until the Canary is initialized.
    pub fn promoted(&self) -> Option<&RevisionId> {
        self.promoted.first()
    }

    /// The revision that `undo` goes back to.
    pub fn promoted_before(&self) -> Option<&RevisionId> {
        self.promoted.get(1)
    }

    pub fn is_promoted(&self, live: &Live) -> bool {
        self.promoted() == Some(&live.revision.id)
    }

    pub fn snapshots(&self) -> &[RevisionId] {
        &self.snapshots
    }

    /// The revision last acted on, and the promoted one if that is another.
    pub fn current(&self) -> impl Iterator<Item = &RevisionId> {
        let promoted = self.promoted().filter(|id| Some(*id) != self.latest_id());
        self.latest_id().into_iter().chain(promoted)
    }

    /// What the target holds now. A config that has gone missing is an accident, not a release.
    pub fn live<'a>(&self, cx: &Context<'a>) -> Result<&'a Live, String> {
        let live = cx.seen.live.as_ref().map_err(String::clone)?;
        let same_template =
            (self.latest()).is_none_or(|latest| latest.template == live.revision.template);
        match &live.missing_config {
            Some(config) if same_template => Err(format!("{config} does not exist")),
            _ => Ok(live),
        }
    }

    /// What the target holds, if that is not the revision last acted on.
    pub fn newer<'a>(&self, cx: &Context<'a>) -> Option<&'a Live> {
        let live = self.live(cx).ok();
        live.filter(|live| Some(&live.revision.id) != self.latest_id())
    }

    /// Whether the target is known to have moved on, even if it cannot be told to what.
    pub fn target_has_changed(&self, cx: &Context) -> bool {
        let both = cx.seen.target.found().zip(self.latest());
        self.newer(cx).is_some()
            || both.is_some_and(|(side, latest)| side.template != latest.template)
    }
}

impl Workloads {
    /// Acts on this revision from now on. The target may still have pods of the one before.
    pub fn take_up(&mut self, revision: &Revision) {
        if let Some(previous) = self.revisions.latest.replace(revision.clone()) {
            self.old_pods.add(&previous);
        }
    }

    /// For a takeover: the revision that Flagger last acted on, if that is known.
    pub fn inherit_latest(&mut self, revision: Option<Revision>) {
        self.revisions.latest = revision;
    }

    pub fn record_promotion(&mut self, revision: &RevisionId) {
        let promoted = &mut self.revisions.promoted;
        promoted.insert(0, revision.clone());
        // A promotion that Flagger had begun has its revision listed already.
        promoted.dedup();
        promoted.truncate(KEPT_PROMOTIONS);
        self.forced = None;
    }

    /// The undone revision is forgotten, so that another `undo` goes further back.
    pub fn record_undo(&mut self) {
        let promoted = &mut self.revisions.promoted;
        promoted.drain(..promoted.len().min(1));
        self.forced = None;
    }
}
