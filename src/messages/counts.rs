//! A question for the requests that each side has served in a period, and its answer.

use url::Url;

use crate::time::Timestamp;

/// A request to count both sides' requests in one period.
#[derive(Clone, Debug, PartialEq)]
pub struct Counting {
    /// The Prometheus to ask.
    pub server: Url,
    /// One for each set of series that may have the requests, the best first.
    pub queries: Vec<CountQuery>,
    /// Prefer a set of series that has both sides.
    pub compares: bool,
    /// It comes between two looks of the guard, and has no durations. Only overwhelming errors count.
    pub is_glance: bool,
    /// Only the primary's requests are wanted. The queries have them where others have the canary's.
    pub is_of_primary: bool,
    /// The index of the query that has counted the canary's requests so far.
    pub source: Option<usize>,
    /// The start of the period.
    pub since: Timestamp,
    /// Its end.
    pub until: Timestamp,
}

/// The queries for one set of series.
#[derive(Clone, Debug, PartialEq)]
pub struct CountQuery {
    /// Their answers make one. The first has the canary's requests.
    pub texts: Vec<String>,
    /// Of its histogram.
    pub millis_per_unit: f64,
}

/// What both sides served in one period.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// The start of the period that was counted.
    pub since: Timestamp,
    /// Its end.
    pub until: Timestamp,
    /// The index of the query that answered. `None` if none has a series for the canary.
    pub source: Option<usize>,
    /// What the canary served.
    pub canary: Counts,
    /// What the primary served.
    pub primary: Counts,
}

/// What one side served in a period.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    /// All its requests, the failed ones included.
    pub requests: u64,
    /// At most `requests`.
    pub errors: u64,
    /// How long they took, if that was asked for and is known.
    pub durations: Option<Durations>,
}

/// A histogram of how long requests took.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Durations {
    /// The requests whose duration is known.
    pub count: u64,
    /// The sum of those durations, if the series have one.
    pub total_millis: Option<f64>,
    /// Each bucket's upper edge in microseconds, rising, with the requests that took longer.
    pub slower_than: Vec<(u64, u64)>,
}

impl Counts {
    /// The share of its requests that failed, which is 0 without any.
    pub(crate) fn error_rate(&self) -> f64 {
        self.errors as f64 / self.requests.max(1) as f64
    }
}

impl Durations {
    pub(crate) fn mean_millis(&self) -> Option<f64> {
        Some(self.total_millis? / self.count as f64).filter(|mean| mean.is_finite())
    }
}

impl Counting {
    /// The answer if no series exists.
    pub fn empty_sample(&self) -> Sample {
        Sample {
            since: self.since,
            until: self.until,
            ..Sample::default()
        }
    }
}
