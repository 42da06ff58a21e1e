//! The revisions that a Canary knows, and how the target's compares with them.

use serde::{Deserialize, Serialize};

use crate::api::{Reason, ReasonKind};
use crate::rollout::Live;
use crate::rollout::context::Context;
use crate::workload::config::{Checksums, ConfigRef};
use crate::workload::{Revision, RevisionId};

const KEPT_PROMOTIONS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Revisions {
    /// The revision last acted on: the candidate during a rollout.
    latest: Option<Revision>,

    declined: Option<Reason>,
    /// The config that the release came with, if `latest` is a later try with other config.
    #[serde(rename = "firstConfigs")]
    first_configs: Option<Checksums>,
    /// The promoted revisions, newest first.
    promoted: Vec<RevisionId>,
    /// Those of them that have been undone or left behind, or have failed, since their promotion.
    #[serde(rename = "turnedDown", skip_serializing_if = "Vec::is_empty")]
    turned_down: Vec<RevisionId>,
}

impl Revisions {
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

    /// Whether it was promoted before the present one, and nothing has spoken against it since.
    pub fn is_proven(&self, revision: &RevisionId) -> bool {
        self.promoted.iter().skip(1).any(|id| id == revision) && !self.is_turned_down(revision)
    }

    pub fn is_turned_down(&self, revision: &RevisionId) -> bool {
        self.turned_down.contains(revision)
    }

    pub fn turn_down(&mut self, revision: RevisionId) {
        if !self.is_turned_down(&revision) {
            self.turned_down.push(revision);
        }
    }

    /// A rollback to this revision undoes those that came after it.
    pub fn turn_down_newer_than(&mut self, revision: &RevisionId) {
        let newer = Vec::from_iter(
            self.promoted
                .iter()
                .take_while(|id| *id != revision)
                .cloned(),
        );
        newer.into_iter().for_each(|id| self.turn_down(id));
    }

    pub fn is_promoted(&self, live: &Live) -> bool {
        self.promoted() == Some(&live.revision.id)
    }

    /// Whether the release that was last acted on has had this content from its start.
    pub(super) fn came_with(&self, config: &ConfigRef, checksum: &String) -> bool {
        let first = self
            .first_configs
            .as_ref()
            .or(self.latest().map(|it| &it.configs));
        first.is_some_and(|configs| configs.get(config) == Some(checksum))
    }

    /// Every promoted revision that is kept, newest first.
    pub(super) fn all_promoted(&self) -> &[RevisionId] {
        &self.promoted
    }

    /// How a person has turned the latest revision down, if one has.
    pub fn declined(&self) -> Option<Reason> {
        self.declined
    }

    /// The revision last acted on, and the promoted one if that is another.
    pub fn current(&self) -> impl Iterator<Item = &RevisionId> {
        let promoted = self.promoted().filter(|id| Some(*id) != self.latest_id());
        self.latest_id().into_iter().chain(promoted)
    }

    /// What the target holds now. A config that has gone missing is an accident, not a release.
    pub fn live<'a>(&self, cx: &Context<'a>) -> Result<&'a Live, String> {
        let live = cx.observed.live.as_ref().map_err(String::clone)?;
        let same_template = self
            .latest()
            .is_none_or(|latest| latest.template == live.revision.template);
        match &live.missing_config {
            Some(config) if same_template => Err(format!("{config} does not exist")),
            _ => Ok(live),
        }
    }

    /// What the target holds, if that is due a rollout.
    pub fn newer<'a>(&self, cx: &Context<'a>) -> Option<&'a Live> {
        self.other(cx)
            .filter(|live| !self.would_bring_back(cx, live))
    }

    /// Whether the target holds another revision that waits for `retry`.
    pub fn is_held_back(&self, cx: &Context) -> bool {
        self.other(cx)
            .is_some_and(|live| self.would_bring_back(cx, live))
    }

    /// Whether only config has changed, and `live` still has something that a person turned down: the
    /// template, or the content of a config.
    fn would_bring_back(&self, cx: &Context, live: &Live) -> bool {
        let Some(declined) = self.latest().filter(|_| self.declined.is_some()) else {
            return false;
        };
        if live.revision.template != declined.template || self.is_promoted(live) {
            return false;
        }
        let lacks_declined = |kept: &Revision| {
            let mut configs = declined.configs.iter();
            kept.template != declined.template
                || configs.any(|(config, sum)| {
                    kept.configs.get(config) != Some(sum)
                        && live.revision.configs.get(config) == Some(sum)
                })
        };
        // During an undo, the revision that is put back does not count as promoted yet.
        let running = cx
            .observed
            .primary
            .found()
            .and_then(|side| side.revision.as_ref());
        let mut kept = self.promoted().into_iter().chain(running);
        kept.any(|id| {
            cx.observed
                .snapshot(id)
                .is_none_or(|it| lacks_declined(&it.revision))
        })
    }

    /// What the target holds, if that is not the revision last acted on.
    fn other<'a>(&self, cx: &Context<'a>) -> Option<&'a Live> {
        let live = self.live(cx).ok();
        live.filter(|live| Some(&live.revision.id) != self.latest_id())
    }

    /// Whether the target is known to have moved on, even if it cannot be told to what.
    pub fn target_has_changed(&self, cx: &Context) -> bool {
        let both = cx.observed.target.found().zip(self.latest());
        self.other(cx).is_some()
            || both.is_some_and(|(side, latest)| side.template != latest.template)
    }

    /// Makes this the latest revision, and gives the one before.
    pub(super) fn turn_to(&mut self, revision: &Revision) -> Option<Revision> {
        let first = self.first_configs.take();
        let tried = self
            .latest()
            .filter(|it| it.template == revision.template && Some(&it.id) != self.promoted());
        self.first_configs = tried.map(|tried| first.unwrap_or_else(|| tried.configs.clone()));
        self.declined = None;
        self.latest.replace(revision.clone())
    }

    /// Remembers a verdict that was a person's choice, since a later command may replace it.
    pub fn note_verdict(&mut self, reason: Reason) {
        if reason.is(ReasonKind::Declined) {
            self.declined = Some(reason);
        }
    }

    /// Sets the revision last acted on without a rollout, as an adoption or a takeover does.
    pub fn set_latest(&mut self, revision: Option<Revision>) {
        self.latest = revision;
    }

    pub(super) fn set_promoted(&mut self, newest_first: Vec<RevisionId>) {
        self.promoted = newest_first;
        self.promoted.truncate(KEPT_PROMOTIONS);
    }

    pub(super) fn add_promoted(&mut self, revision: &RevisionId) {
        self.promoted.insert(0, revision.clone());
        // A promotion that Flagger had begun has its revision listed already.
        self.promoted.dedup();
        self.promoted.truncate(KEPT_PROMOTIONS);
        self.turned_down
            .retain(|id| id != revision && self.promoted.contains(id));
    }

    /// An undone revision is forgotten, so that another `undo` goes further back.
    pub(super) fn remove_promoted(&mut self) {
        if !self.promoted.is_empty() {
            let undone = self.promoted.remove(0);
            self.turn_down(undone);
            self.turned_down.retain(|id| self.promoted.contains(id));
        }
    }
}
