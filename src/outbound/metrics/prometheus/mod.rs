//! Instant queries to Prometheus, and to servers that speak its API.

pub(super) mod envelope;
#[cfg(test)]
mod tests;

use crate::messages::Reading;
use crate::outbound::http::Client;
use crate::query::Backend;

/// Asks once, within [`super::QUERY_TIMEOUT`]. The query is sent as written, line breaks included.
pub async fn query(client: &Client, backend: &Backend, query: &str) -> Reading {
    // Thanos would otherwise answer from whichever stores are up.
    let parameters = [("query", query), ("partial_response", "false")];
    let reply = backend.get(client, "/api/v1/query", &parameters).await;
    reply.and_then(|reply| envelope::read(&reply)).into()
}
