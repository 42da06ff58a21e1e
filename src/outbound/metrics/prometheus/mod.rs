//! Instant queries to Prometheus, and to servers that speak its API.

pub(super) mod envelope;
#[cfg(test)]
mod tests;

use reqwest::{Method, Request, Response};

use super::{QUERY_TIMEOUT, Values};
use crate::outbound::http::{Client, Failure};
use crate::query::Backend;

/// Thanos would otherwise answer from whichever stores are up.
const WHOLE_ANSWERS: (&str, &str) = ("partial_response", "false");

/// Asks once, within [`QUERY_TIMEOUT`]. The query is sent as written, line breaks included.
pub async fn query(client: &Client, backend: &Backend, query: &str) -> Values {
    let base = backend.url("")?;
    let reply = if base.path() == "/" && base.query().is_some() {
        // The library would drop the parameters of such an address, and they may name a tenant.
        let parameters = [("query", query), WHOLE_ANSWERS];
        backend.get(client, "/api/v1/query", &parameters).await?
    } else {
        let (server, terms) = (
            backend.request(client, Method::GET, "")?,
            backend.terms(QUERY_TIMEOUT),
        );
        let send = |http, server| send(http, server, query);
        client.exchange_through(send, server, terms).await?
    };
    envelope::read(&reply)
}

/// `server` has the address and the headers. The answer is taken raw, because the library would
/// read a body of any size, and drop the warnings that mark a partial answer.
async fn send(http: reqwest::Client, server: Request, query: &str) -> Result<Response, Failure> {
    let failure = |error| Failure::of(&error);
    let prometheus = prometheus_http_query::Client::from(http, server.url().as_str());
    let (name, value) = WHOLE_ANSWERS;
    let mut request = prometheus.map_err(failure)?.query(query).query(name, value);
    for (name, value) in server.headers() {
        request = request.header(name, value.clone());
    }
    request.get_raw().await.map_err(failure)
}
