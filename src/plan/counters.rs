//! Where each side's requests are counted, and how many a step needs.

use std::time::Duration;

use url::Url;

use super::{Guard, Marks, Plan};
use crate::messages::Counting;
use crate::query::counting::{Sides, Span};
use crate::time::Timestamp;

/// Where each side's requests are counted.
#[derive(Clone, Debug, PartialEq)]
pub struct Counters {
    pub(crate) server: Url,
    /// The best first.
    pub(crate) sources: Vec<Sides>,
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
        // Prometheus keeps times to the millisecond.
        let cut = |at: Timestamp| Timestamp::from_micros(at.as_micros() / 1000 * 1000);
        let (since, until) = (cut(since), cut(since.max(now - self.lag)));
        let span = Span {
            period: until.since(since),
            earlier: since.since(began),
        };
        let queries = self.sources.iter().map(|sides| {
            let mut query = sides.query(span, compares);
            for text in &mut query.texts {
                *text = marks.fill(text);
            }
            query
        });
        Counting {
            server: self.server.clone(),
            queries: queries.collect(),
            compares,
            source,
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
