//! What the providers' replies have in common.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Values;
use crate::messages::describe_refusal;
use crate::outbound::CallError;
use crate::outbound::http::Reply;
use crate::query::period::{Period, Point};

/// Where Prometheus and New Relic, Dynatrace, Datadog, and InfluxDB and Kubernetes say what failed.
const ERROR_FIELDS: [&str; 4] = ["/error", "/error/message", "/errors/0", "/message"];
const MAX_ERROR_BYTES: usize = 64 << 10;
pub(super) const MAX_PAGES: usize = 10;

/// A number that may be written as text.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Number(pub f64);

impl TryFrom<Value> for Number {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        number.map(Self).ok_or("not a number")
    }
}

pub(super) fn require_success(reply: &Reply) -> Result<(), String> {
    if reply.status == StatusCode::OK {
        return Ok(());
    }
    let error = (reply.body.len() <= MAX_ERROR_BYTES && !reply.status.is_redirection())
        .then(|| serde_json::from_slice::<Value>(&reply.body).ok())
        .flatten()
        .unwrap_or_default();
    let said = ERROR_FIELDS
        .iter()
        .find_map(|at| error.pointer(at)?.as_str());
    let said = said.map_or_else(|| reply.quoted_body(), |said| reply.quote(said));
    let refusal = describe_refusal(reply.status.as_u16(), &said);
    Err(match reply.status {
        StatusCode::TOO_MANY_REQUESTS => format!("rate limited ({refusal})"),
        _ => refusal,
    })
}

pub(super) fn decode<T: DeserializeOwned>(reply: &Reply, provider: &str) -> Result<T, CallError> {
    require_success(reply)?;
    serde_json::from_slice(&reply.body).map_err(|_| malformed(provider))
}

/// The value of each series that has one. Each comes with the length of its buckets.
pub(super) fn fresh_values(
    series: &[(Vec<Point>, Duration)],
    period: Period,
    value: impl Fn(&[Point], Duration) -> Option<f64>,
) -> Values {
    let values: Vec<_> = series
        .iter()
        .filter_map(|(points, bucket)| value(points, *bucket))
        .collect();
    let staleness = series
        .iter()
        .filter_map(|(points, _)| period.staleness(points))
        .min();
    staleness
        .filter(|_| values.is_empty())
        .map_or(Ok(values), |age| Err(CallError::Stale(age)))
}

/// The newest value of each series that is not stale.
pub(super) fn latest_values(
    series: impl Iterator<Item = Vec<Point>>,
    bucket: Duration,
    period: Period,
) -> Values {
    let series = Vec::from_iter(series.map(|points| (points, bucket)));
    fresh_values(&series, period, |points, bucket| {
        period.latest(points.iter().copied(), bucket)
    })
}

pub(super) fn partial(reply: &Reply, said: &str) -> CallError {
    format!("partial answer: {}", reply.quote(said)).into()
}

pub(super) fn too_many_pages() -> CallError {
    format!("partial answer: it has over {MAX_PAGES} pages; ask for fewer series").into()
}

pub(super) fn malformed(provider: &str) -> CallError {
    format!("the answer is not a query result of {provider}; check the address").into()
}

pub(super) fn failed(reply: &Reply, said: &str) -> CallError {
    format!("the query failed: {}", reply.quote(said)).into()
}
