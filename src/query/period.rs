//! Which points of a time series tell of the present rollout.

use std::time::Duration;

use crate::time::Timestamp;

/// How far behind a backend's newest point may be, beyond the window.
const INGESTION_LAG: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub now: Timestamp,
    /// The metric's `interval`.
    pub window: Duration,
    /// When an earlier rollout's canary last had traffic.
    pub not_before: Option<Timestamp>,
}

/// The value of the bucket that begins `at`.
pub(crate) struct Point {
    pub at: Timestamp,
    pub value: Option<f64>,
}

impl Period {
    /// Older points are stale.
    pub(crate) fn start(self) -> Timestamp {
        let start = self.now - self.window - INGESTION_LAG;
        start.max(self.not_before.unwrap_or_default())
    }

    pub(crate) fn has(self, at: Timestamp, bucket: Duration) -> bool {
        at + bucket >= self.start() && Some(at) >= self.not_before
    }

    /// The newest value that is not stale. A bucket that is still filling counts too few, so a
    /// full one comes first.
    pub(crate) fn latest(
        self,
        points: impl IntoIterator<Item = Point>,
        bucket: Duration,
    ) -> Option<f64> {
        let fresh = points
            .into_iter()
            .filter(|point| self.has(point.at, bucket));
        let measured = fresh.filter(|point| point.value.is_some());
        measured
            .max_by_key(|point| (point.at + bucket <= self.now, point.at))?
            .value
    }

    /// In whole seconds, and at least one.
    pub(crate) fn seconds(self) -> u64 {
        self.window.as_secs().max(1)
    }
}

pub(crate) fn from_millis(since_epoch: f64) -> Timestamp {
    // The cast saturates.
    Timestamp::from_micros((since_epoch * 1000.0) as i64)
}
