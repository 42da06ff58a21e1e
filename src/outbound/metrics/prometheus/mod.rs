//! Instant queries to Prometheus, and to servers that speak its API.

pub(super) mod envelope;
#[cfg(test)]
mod tests;

use super::Values;
use crate::outbound::http::Client;
use crate::query::Backend;

/// Asks once, within [`super::QUERY_TIMEOUT`]. The query is sent as written, line breaks included.
pub async fn query(client: &Client, backend: &Backend, query: &str) -> Values {
    // Thanos would otherwise answer from whichever stores are up.
    let parameters = [("query", query), ("partial_response", "false")];
    envelope::read(&backend.get(client, "/api/v1/query", &parameters).await?)
}
