//! Kubernetes' External Metrics API.

use std::time::Duration;

use serde::Deserialize;
use url::form_urlencoded;

use super::reply::{decode, malformed};
use super::{Backend, Period, Reading, Values};
use crate::http::{Client, Reply};
use crate::time::Timestamp;

const NAME: &str = "the External Metrics API";
const FORM: &str = "write it as [namespace/]metric[?labelSelector=key%3Dvalue]";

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

/// The request for a query. The controller's own identity may send it, so it names only a metric.
pub fn path(query: &str) -> Result<String, String> {
    let query = query.trim();
    let (name, parameters) = query.split_once('?').unwrap_or((query, ""));
    let (namespace, metric) = name.split_once('/').unwrap_or(("default", name));
    let is_name = |name: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:@|".contains(c);
        name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_plain)
    };
    if !is_name(namespace) || !is_name(metric) {
        return Err(format!("does not name a metric; {FORM}"));
    }
    let mut selector = form_urlencoded::Serializer::new(String::new());
    for (name, value) in form_urlencoded::parse(parameters.as_bytes()) {
        if name != "labelSelector" {
            return Err(format!("has a parameter other than labelSelector; {FORM}"));
        }
        selector.append_pair(&name, &value);
    }
    let (metric, selector) = (metric.replace('|', "%7C"), selector.finish());
    let namespace = namespace.replace('|', "%7C");
    let path = format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{metric}");
    Ok(match selector.is_empty() {
        true => path,
        false => format!("{path}?{selector}"),
    })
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
    read(&Reply::of(body), period).into()
}

pub(super) fn read(reply: &Reply, period: Period) -> Values {
    let list: List = decode(reply, NAME)?;
    let more = list.metadata.and_then(|metadata| metadata.continue_);
    if more.is_some_and(|token| !token.is_empty()) {
        return Err("partial answer: it has more pages; narrow its labelSelector".into());
    }
    let is_fresh = |item: &Item| (item.timestamp).is_none_or(|at| period.has(at, Duration::ZERO));
    let fresh = list.items.into_iter().flatten().filter(is_fresh);
    fresh
        .map(|item| quantity(&item.value).ok_or_else(|| malformed(NAME)))
        .collect()
}

/// Such as `1500m`, `2Ki` or `1e3`.
fn quantity(text: &str) -> Option<f64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = |suffixes: &[&str]| i32::try_from(suffixes.iter().position(|s| *s == suffix)?).ok();
    match power(&DECIMAL) {
        Some(3) => number.parse().ok(),
        // As text, so that 990m is exactly the 0.99 of a threshold.
        Some(power) => format!("{number}e{}", 3 * (power - 3)).parse().ok(),
        None => Some(number.parse::<f64>().ok()? * 1024_f64.powi(power(&BINARY)? + 1)),
    }
}
