//! Kubernetes' External Metrics API.

use std::time::Duration;

use serde::Deserialize;

use super::reply::{decode, malformed};
use super::{Values, reading};
use crate::messages::Reading;
use crate::outbound::http::{Client, Reply};
use crate::query::external::path;
use crate::query::{Backend, Period};
use crate::time::Timestamp;

const NAME: &str = "the External Metrics API";

#[derive(Deserialize)]
struct List {
    /// Go writes an empty list as null.
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<Item>>,
    metadata: Option<kube::core::ListMeta>,
}

#[derive(Deserialize)]
struct Item {
    timestamp: Option<Timestamp>,
    value: String,
}

pub(super) async fn query(
    client: &Client,
    backend: &Backend,
    query: &str,
    period: Period,
) -> Values {
    read(&backend.get(client, &path(query)?, &[]).await?, period)
}

/// The request to the cluster's own API server. It has an Authorization header if the template has
/// a token. Other headers are left out, as they could impersonate someone.
pub fn cluster_request(backend: &Backend, query: &str) -> Result<http::Request<Vec<u8>>, String> {
    let mut request = http::Request::get(path(query)?);
    if let Some(token) = backend.headers.get(http::header::AUTHORIZATION) {
        request = request.header(http::header::AUTHORIZATION, token);
    }
    request.body(Vec::new()).map_err(|error| error.to_string())
}

/// Reads the body of the answer to [`cluster_request`].
pub fn cluster_reading(body: Vec<u8>, period: Period) -> Reading {
    reading(read(&Reply::of(body), period)).unwrap_or_else(Reading::from)
}

pub(super) fn read(reply: &Reply, period: Period) -> Values {
    let list: List = decode(reply, NAME)?;
    let more = list.metadata.and_then(|metadata| metadata.continue_);
    if more.is_some_and(|token| !token.is_empty()) {
        return Err("partial answer: it has more pages; narrow its labelSelector".into());
    }
    let is_fresh = |item: &Item| {
        item.timestamp
            .is_none_or(|at| period.has(at, Duration::ZERO))
    };
    let fresh = list.items.into_iter().flatten().filter(is_fresh);
    fresh
        .map(|item| crate::text::quantity(&item.value).ok_or_else(|| malformed(NAME)))
        .collect()
}
