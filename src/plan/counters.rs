//! Where each side's requests are counted, and how many a step needs.

use std::time::Duration;

use url::Url;

use super::{CANARY_MARK, Guard, PRIMARY_MARK, Plan};
use crate::messages::Counting;
use crate::query::counting::Sides;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct Counters {
    pub server: Url,
    /// The best first.
    pub(crate) sources: Vec<Sides>,
    /// A period is counted only this long after its end.
    pub lag: Duration,
    pub min_requests: Option<u64>,
    /// How long a step may wait for requests.
    pub no_data_limit: Duration,
}

impl Counters {
    /// `marks` fill in [`CANARY_MARK`] and [`PRIMARY_MARK`]. Only a comparison needs durations.
    pub(crate) fn counting(
        &self,
        since: Timestamp,
        now: Timestamp,
        marks: [&str; 2],
        compares: bool,
    ) -> Counting {
        // Prometheus keeps times to the millisecond.
        let cut = |at: Timestamp| Timestamp::from_micros(at.as_micros() / 1000 * 1000);
        let (since, until) = (cut(since), cut(since.max(now - self.lag)));
        let queries = self.sources.iter().map(|sides| {
            let mut query = sides.query(until.since(since), compares);
            query.text = query
                .text
                .replace(CANARY_MARK, marks[0])
                .replace(PRIMARY_MARK, marks[1]);
            query
        });
        Counting {
            server: self.server.clone(),
            queries: queries.collect(),
            compares,
            since,
            until,
        }
    }

    pub(crate) fn counts_errors(&self) -> bool {
        self.sources
            .iter()
            .all(|sides| !sides.canary.errors.is_empty())
    }
}

impl Plan {
    pub(crate) fn min_requests(&self) -> Option<u64> {
        self.counters.as_ref()?.min_requests
    }

    /// The guard, unless it only reports.
    pub(crate) fn enforcing_guard(&self) -> Option<&Guard> {
        self.guard.as_ref().filter(|guard| guard.enforces)
    }

    /// Whether each round of checks counts the requests. A guard counts them by itself.
    pub(crate) fn counts_in_rounds(&self) -> bool {
        self.counters.is_some() && (self.guard.is_none() || self.min_requests().is_some())
    }
}
