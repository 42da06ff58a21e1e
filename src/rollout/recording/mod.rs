//! Keeps the record of each rollout, from the statuses that were stored. No decision reads it, so
//! a record that is late or lost cannot change a rollout.

mod draft;
mod following;
mod limit;

pub use self::draft::{Draft, LOG_LINES};
use self::following::StoredStatus;
use super::{Decision, Event, Memory, Subject};
use crate::api::{CanaryStatus, Reason, RecordSource, RolloutRecord};
use crate::time::Timestamp;
use crate::workload::Revision;

/// What one stored decision means for one rollout's record.
pub struct Entry {
    pub number: u32,
    pub subject: Option<Subject>,
    /// The revision last acted on. Only a rollout's first entry has it.
    pub latest: Option<Revision>,
    /// The status before, if the rollout had begun by then and nobody keeps its record. An earlier
    /// controller may have stored one.
    pub before: Option<CanaryStatus>,
    previous_revision: Option<String>,
    status: CanaryStatus,
    at: Timestamp,
    events: Vec<Event>,
    has_read_metrics: bool,
}

impl Entry {
    /// None at rest, and two if one rollout replaces another. `is_kept` says whether the rollout
    /// with a number has a [`Draft`] already.
    pub fn of(
        before: &CanaryStatus,
        decision: &Decision,
        is_kept: impl Fn(u32) -> bool,
    ) -> Vec<Self> {
        let status = &decision.status;
        let earlier = before.rollout.as_ref().map(|_| before.attempt);
        // A rollout that is taken over from Flagger may keep the number 0.
        let has_begun = status.attempt != before.attempt || status.rollout.is_some();
        let later = Some(status.attempt).filter(|number| has_begun && Some(*number) != earlier);
        if earlier.or(later).is_none() || status == before {
            return Vec::new();
        }
        let mut events = decision.events.iter();
        let start = events.rposition(|event| event.reason == Reason::RolloutStarted);
        let first_of_later = match earlier.and(later) {
            Some(_) => start.unwrap_or(0),
            None if later.is_some() => 0,
            None => decision.events.len(),
        };
        let (of_earlier, of_later) = decision.events.split_at(first_of_later);
        let public = |status: &CanaryStatus| CanaryStatus {
            state: None,
            ..status.clone()
        };
        let entry = |number, events: &[Event], then: &CanaryStatus, is_resumed: bool| Self {
            number,
            subject: Subject::stored_in(status),
            latest: (!is_kept(number)).then(|| latest_revision(then)).flatten(),
            before: is_resumed.then(|| public(before)),
            previous_revision: then.promoted_revision().map(String::from),
            status: public(status),
            at: status.last_transition_time.unwrap_or_default(),
            events: events.into(),
            has_read_metrics: decision.has_read_metrics,
        };
        let earlier = earlier.map(|number| entry(number, of_earlier, before, !is_kept(number)));
        let later = later.map(|number| entry(number, of_later, status, false));
        earlier.into_iter().chain(later).collect()
    }

    fn stored(&self) -> StoredStatus<'_> {
        StoredStatus {
            status: &self.status,
            at: self.at,
            events: &self.events,
            has_read_metrics: self.has_read_metrics,
        }
    }
}

fn latest_revision(status: &CanaryStatus) -> Option<Revision> {
    let memory = Memory::load(status.clone()).ok()?;
    memory.stored.state.workloads.revisions.latest().cloned()
}

impl RolloutRecord {
    /// What `status` alone says of the rollout with this number, if it still lists that.
    pub(crate) fn from_status(status: &CanaryStatus, number: u32) -> Option<Self> {
        let mut record = Self {
            source: RecordSource::Status,
            ..Self::begun(status, number)?
        };
        record.catch_up(status);
        Some(record)
    }

    /// Makes a record of only what was known at the start.
    fn begun(status: &CanaryStatus, number: u32) -> Option<Self> {
        let running = status.rollout.iter().filter(|_| status.attempt == number);
        let running = running.map(|it| (&it.revision, &it.images, &it.changes, it.start));
        let past = status.history.iter().filter(|past| past.attempt == number);
        let past = past.map(|it| (&it.revision, &it.images, &it.changes, it.start));
        let (revision, images, changes, start) = running.chain(past).next()?;
        Some(Self {
            version: Self::VERSION,
            number,
            revision: revision.clone(),
            images: images.clone(),
            changes: changes.clone(),
            start,
            updated: start,
            ..Self::default()
        })
    }

    /// Numbers begin again after a restore, so the start must agree too.
    pub(crate) fn is_same_rollout(&self, other: &Self) -> bool {
        (self.number, self.start) == (other.number, other.start)
    }
}
