//! Where each side's requests are counted, and how many a step needs.

use std::time::Duration;

use url::Url;

use super::{Guard, Marks, Plan};
use crate::messages::Counting;
use crate::query::counting::{Sides, Span, TWO_SCRAPES};
use crate::time::Timestamp;

/// Where each side's requests are counted.
#[derive(Clone, Debug, PartialEq)]
pub struct Counters {
    pub(crate) server: Url,
    /// The best first.
    pub(crate) sources: Vec<Sides>,
    /// The primary's series, also while it has all traffic, each in the canary's place.
    pub(crate) of_primary: Vec<Sides>,
    /// A period is counted only this long after its end.
    pub(crate) lag: Duration,
    /// The requests that the canary must serve in each step.
    pub min_requests: Option<u64>,
    /// How long a step may wait for requests.
    pub(crate) no_data_limit: Duration,
    pub(crate) grpc_status: GrpcStatus,
}

/// Whether the provider's series have the status of a gRPC call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GrpcStatus {
    Known,
    Missing,
    UpToGateway,
}

impl Counters {
    /// Asks for the period from `since`, and reads no sample from before `began`.
    pub(crate) fn counting(
        &self,
        [began, since, now]: [Timestamp; 3],
        marks: &Marks,
        compares: bool,
        source: Option<usize>,
    ) -> Counting {
        Counting {
            source,
            ..self.count(
                &self.sources,
                [began, since, now - self.lag],
                marks,
                [compares; 2],
            )
        }
    }

    /// Asks for all that has been stored by `now`. It may miss samples, so it suits no running total.
    pub(crate) fn glance(&self, times: [Timestamp; 3], marks: &Marks) -> Counting {
        Counting {
            is_glance: true,
            ..self.count(&self.sources, times, marks, [true, false])
        }
    }

    /// Asks for the primary's requests in the `period` that can be counted by `now`.
    pub(crate) fn counting_primary(
        &self,
        period: Duration,
        now: Timestamp,
        marks: &Marks,
    ) -> Counting {
        let until = now - self.lag;
        let times = [until - period - TWO_SCRAPES, until - period, until];
        Counting {
            is_of_primary: true,
            ..self.count(&self.of_primary, times, marks, [false; 2])
        }
    }

    fn count(
        &self,
        sources: &[Sides],
        [began, since, until]: [Timestamp; 3],
        marks: &Marks,
        [compares, has_durations]: [bool; 2],
    ) -> Counting {
        // Prometheus keeps times to the millisecond.
        let cut = |at: Timestamp| Timestamp::from_micros(at.as_micros() / 1000 * 1000);
        let (since, until) = (cut(since), cut(since.max(until)));
        let span = Span {
            period: until.since(since),
            earlier: since.since(began),
        };
        let queries = sources.iter().map(|sides| {
            let mut query = sides.query(span, compares, has_durations);
            for text in &mut query.texts {
                *text = marks.fill(text);
            }
            query
        });
        Counting {
            server: self.server.clone(),
            queries: queries.collect(),
            compares,
            is_glance: false,
            is_of_primary: false,
            source: None,
            since,
            until,
        }
    }

    pub(crate) fn counts_errors(&self) -> bool {
        self.sources
            .iter()
            .all(|sides| !sides.canary.errors.is_empty())
    }

    pub(crate) fn counts_errors_of_all(&self) -> bool {
        self.sources
            .iter()
            .all(|sides| sides.canary.unjudged.is_empty())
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
