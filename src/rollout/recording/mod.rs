//! Keeps the record of each rollout, from the statuses that were stored. No decision reads it, so
//! a record that is late or lost cannot change a rollout.

mod following;

use crate::api::{CanaryStatus, RecordSource, RolloutRecord};

impl RolloutRecord {
    /// What `status` alone says of the rollout with this number, if it still lists that.
    pub fn from_status(status: &CanaryStatus, number: u32) -> Option<Self> {
        let mut record = Self {
            source: RecordSource::Status,
            ..Self::begun(status, number)?
        };
        record.catch_up(status);
        Some(record)
    }

    /// With only what was known at the start.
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
    pub fn is_same_rollout(&self, other: &Self) -> bool {
        (self.number, self.start) == (other.number, other.start)
    }
}
