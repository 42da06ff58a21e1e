//! Datadog's `GET /api/v1/query`.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;

use super::Values;
use super::reply::{decode, failed, fresh_values, malformed, require_success};
use crate::outbound::http::{Client, Reply};
use crate::query::period::{Point, from_millis};
use crate::query::{Backend, Period};
use crate::time::human;

/// Datadog sizes its buckets by the range. Flagger's range keeps thresholds on counts valid.
const WINDOWS_ASKED_FOR: u32 = 10;

#[derive(Deserialize)]
struct Answer {
    /// A query that does not parse is answered with status 200 and `error` here.
    status: Option<String>,
    error: Option<String>,
    series: Option<Vec<Series>>,
}

#[derive(Deserialize)]
struct Series {
    /// Of one bucket, in seconds.
    interval: Option<u64>,
    /// Milliseconds and a value.
    pointlist: Option<Vec<(f64, Option<f64>)>>,
}

pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    let range = period.window.saturating_mul(WINDOWS_ASKED_FOR);
    let ends = [(period.now - range).min(period.start()), period.now];
    let [from, to] = ends.map(|at| (at.as_micros() / 1_000_000).to_string());
    let parameters = [("query", query.trim()), ("from", &from), ("to", &to)];
    let reply = backend.get(client, "/api/v1/query", &parameters).await?;
    read(&reply, period)
}

pub fn read(reply: &Reply, period: Period) -> Values {
    require_success(reply).map_err(|why| match rate_limit_reset(reply) {
        Some(reset) => format!("{why}; Datadog resets the limit in {}", human(reset)),
        None => why,
    })?;
    let answer: Answer = decode(reply, "Datadog")?;
    if let Some(said) = answer.error.filter(|said| !said.is_empty()) {
        return Err(failed(reply, &said));
    }
    match (answer.status.as_deref(), &answer.series) {
        (Some("ok"), _) | (None, Some(_)) => {}
        _ => return Err(malformed("Datadog")),
    }
    let points = |series: Series| {
        let points = series
            .pointlist
            .into_iter()
            .flatten()
            .map(|(at, value)| Point {
                at: from_millis(at),
                value,
            });
        (
            points.collect(),
            Duration::from_secs(series.interval.unwrap_or(0)),
        )
    };
    let series: Vec<_> = answer.series.into_iter().flatten().map(points).collect();
    // A bucket may be as short as two seconds, so one alone does not stand for the window.
    fresh_values(&series, period, |points, bucket| {
        period.mean(points, bucket)
    })
}

fn rate_limit_reset(reply: &Reply) -> Option<Duration> {
    let seconds = reply.headers.get("x-ratelimit-reset")?.to_str().ok()?;
    let reset = Duration::from_secs(seconds.parse::<u32>().ok()?.into());
    (reply.status == StatusCode::TOO_MANY_REQUESTS).then_some(reset)
}
