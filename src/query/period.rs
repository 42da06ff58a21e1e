//! Which points of a time series tell of the present rollout.

use std::time::Duration;

use super::Backend;
use crate::time::Timestamp;

/// The default of [`Period::lag`].
pub(crate) const INGESTION_LAG: Duration = Duration::from_secs(120);
/// Cloud Monitoring samples a load balancer each minute, and shows the point up to 210 s later.
pub(crate) const STACKDRIVER_LAG: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub now: Timestamp,
    /// The metric's `interval`.
    pub window: Duration,
    /// When an earlier rollout's canary last had traffic.
    pub not_before: Option<Timestamp>,
    /// How far behind the backend's newest point may be, beyond the window.
    pub lag: Duration,
}

/// The value of the bucket that begins `at`.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub at: Timestamp,
    pub value: Option<f64>,
}

impl Period {
    pub(crate) fn ending(now: Timestamp, window: Duration, backend: &Backend) -> Self {
        Self {
            now,
            window,
            not_before: None,
            lag: backend.ingestion_lag,
        }
    }

    /// Older points are stale.
    pub(crate) fn start(self) -> Timestamp {
        let start = self.now - self.window - self.lag;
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

    /// The mean of the full buckets in the window that ends with the newest of them. Without a full
    /// one, it is the latest value.
    pub(crate) fn mean(self, points: &[Point], bucket: Duration) -> Option<f64> {
        let is_full = |point: &&Point| point.value.is_some() && point.at + bucket <= self.now;
        let full = || {
            points
                .iter()
                .filter(is_full)
                .filter(|point| Some(point.at) >= self.not_before)
        };
        let Some(newest) = full()
            .map(|point| point.at)
            .max()
            .filter(|at| self.has(*at, bucket))
        else {
            return self.latest(points.iter().copied(), bucket);
        };
        let within = full().filter(|point| newest.since(point.at) < self.window);
        let values: Vec<_> = within.filter_map(|point| point.value).collect();
        Some(values.iter().sum::<f64>() / values.len() as f64)
    }

    /// The age of the newest value, unless that is of an earlier rollout.
    pub(crate) fn staleness(self, points: &[Point]) -> Option<Duration> {
        let newest = points
            .iter()
            .filter(|point| point.value.is_some())
            .map(|point| point.at)
            .max();
        newest
            .filter(|_| newest >= self.not_before)
            .map(|at| self.now.since(at))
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
