//! Instant queries to Prometheus, and to servers that speak its API.

pub(super) mod envelope;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use reqwest::{Method, Request, Response};

pub use self::envelope::read_rows;
use super::{QUERY_TIMEOUT, Values};
use crate::outbound::CallError;
use crate::outbound::http::{Client, Failure, Reply};
use crate::query::Backend;
use crate::time::Timestamp;

/// Proxies commonly refuse a URL of over 8 KiB, and escaping can double a query's length.
const LONGEST_IN_URL: usize = 4000;

/// One series of an answer.
pub struct Row {
    pub labels: HashMap<String, String>,
    pub value: f64,
}

/// Asks once, within [`QUERY_TIMEOUT`]. The query is sent as written, line breaks included.
pub async fn query(client: &Client, backend: &Backend, query: &str) -> Values {
    envelope::read(&ask(client, backend, query, None).await?)
}

/// The same with the labels, and as of an earlier time if one is given.
pub async fn rows(
    client: &Client,
    backend: &Backend,
    query: &str,
    at: Option<Timestamp>,
) -> Result<Vec<Row>, CallError> {
    read_rows(&ask(client, backend, query, at).await?)
}

async fn ask(
    client: &Client,
    backend: &Backend,
    query: &str,
    at: Option<Timestamp>,
) -> Result<Reply, CallError> {
    const PATH: &str = "/api/v1/query";
    let base = backend.url("")?;
    let time = at.map(|at| (at.as_micros() as f64 / 1e6).to_string());
    if backend.login.is_none() && (base.path() != "/" || base.query().is_none()) {
        let server = backend.request(client, Method::GET, "")?;
        let terms = backend.terms(QUERY_TIMEOUT);
        let send = |http, server| send(http, server, query, time.clone());
        return Ok(client.exchange_through(send, server, terms).await?);
    }
    // The library would drop the parameters of such an address, and they may name a tenant. Nor does
    // it show a request for signing. A signed query goes in the body, whose bytes nobody spells anew.
    let parameters = Vec::from_iter(
        [("query", query)]
            .into_iter()
            .chain(time.as_deref().map(|time| ("time", time))),
    );
    if query.len() <= LONGEST_IN_URL && backend.login.is_none() {
        return backend.get(client, PATH, &parameters).await;
    }
    let request = backend
        .request(client, Method::POST, PATH)?
        .form(&parameters);
    backend.send(client, request, QUERY_TIMEOUT).await
}

/// `server` has the address and the headers. The answer is taken raw, because the library would
/// read a body of any size, and drop the warnings that mark a partial answer.
async fn send(
    http: reqwest::Client,
    server: Request,
    query: &str,
    time: Option<String>,
) -> Result<Response, Failure> {
    let failure = |error| Failure::of(&error);
    let prometheus = prometheus_http_query::Client::from(http, server.url().as_str());
    let mut request = prometheus.map_err(failure)?.query(query);
    if let Some(time) = time {
        request = request.query("time", time);
    }
    for (name, value) in server.headers() {
        request = request.header(name, value.clone());
    }
    if query.len() <= LONGEST_IN_URL {
        request.get_raw().await.map_err(failure)
    } else {
        request.post_raw().await.map_err(failure)
    }
}
