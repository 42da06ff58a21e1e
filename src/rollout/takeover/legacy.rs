//! What is kept of Flagger after a takeover: its hashes, and when it last wrote.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Revisions;
use crate::rollout::{Memory, workloads};
use crate::time::Timestamp;
use crate::workload::RevisionId;

/// Flagger ticks no faster than this.
const FLAGGERS_SHORTEST_INTERVAL: Duration = Duration::from_secs(10);
const SILENT_INTERVALS: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Legacy {
    /// Flagger's hashes stay in status as long as their revisions do.
    pub(super) applied: Option<(RevisionId, String)>,
    pub(super) promoted: Option<(RevisionId, String)>,
    /// Flagger's checksums of one revision's config. They leave out `binaryData`, and it would take
    /// Serin's for a change.
    pub(super) checksums: Option<(RevisionId, BTreeMap<String, String>)>,
    /// Its last write before the takeover.
    pub(super) wrote: Option<Timestamp>,
    #[serde(rename = "takenOverAt", skip_serializing_if = "Option::is_none")]
    pub(super) taken_over_at: Option<Timestamp>,
}

impl Memory {
    /// Whether Flagger wrote this Canary's objects first.
    pub(crate) fn is_inherited(&self) -> bool {
        self.stored.state.flagger.is_some()
    }

    /// Whether the takeover is so recent that a Flagger which still runs may not have shown itself.
    pub(crate) fn is_newly_inherited(&self, interval: Duration, now: Timestamp) -> bool {
        let legacy = self.stored.state.flagger.as_ref();
        let since = legacy.and_then(|legacy| legacy.taken_over_at);
        since.is_some_and(|since| now < since + longest_silence(interval))
    }
}

fn longest_silence(interval: Duration) -> Duration {
    interval.max(FLAGGERS_SHORTEST_INTERVAL) * SILENT_INTERVALS
}

/// Until when a Canary is left alone, if Flagger `wrote` to it after Serin first did.
pub fn flagger_runs_until(
    memory: &Memory,
    wrote: Option<Timestamp>,
    interval: Duration,
) -> Option<Timestamp> {
    let known = memory
        .stored
        .state
        .flagger
        .as_ref()
        .and_then(|legacy| legacy.wrote);
    Some(wrote.filter(|wrote| Some(*wrote) > known)? + longest_silence(interval))
}

/// `lastAppliedSpec`, `lastPromotedSpec`, and the ids if those are Flagger's hashes.
pub fn shown_revisions(
    legacy: Option<&Legacy>,
    known: &workloads::Revisions,
    is_idle: bool,
) -> (Option<String>, Option<String>, Option<Revisions>) {
    let legacy = legacy.cloned().unwrap_or_default();
    let hash = |of: Option<&RevisionId>, kept: &Option<(RevisionId, String)>| {
        let kept = kept.as_ref().filter(|(id, _)| Some(id) == of);
        kept.map(|(_, hash)| hash.clone())
    };
    let (latest, promoted) = (known.latest_id(), known.promoted());
    let as_applied = hash(promoted, &legacy.applied).filter(|_| is_idle);
    let hashes = [
        hash(latest, &legacy.applied).or(hash(latest, &legacy.promoted)),
        as_applied.or(hash(promoted, &legacy.promoted)),
    ];
    let own = Revisions {
        applied: latest.map(RevisionId::to_string),
        promoted: promoted.map(RevisionId::to_string),
    };
    let is_aliased = hashes.iter().any(Option::is_some);
    let [applied, promoted] = hashes;
    (
        applied.or(own.applied.clone()),
        promoted.or(own.promoted.clone()),
        is_aliased.then_some(own),
    )
}

/// `trackedConfigs`.
pub fn shown_checksums(
    legacy: Option<&Legacy>,
    known: &workloads::Revisions,
) -> Option<BTreeMap<String, String>> {
    let latest = known.latest()?;
    let own = latest
        .configs
        .iter()
        .map(|(config, sum)| (config.to_string(), sum.clone()));
    Some(match legacy.and_then(|legacy| legacy.checksums.as_ref()) {
        Some((revision, flaggers)) if *revision == latest.id => flaggers.clone(),
        _ => own.collect(),
    })
}
