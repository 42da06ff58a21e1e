//! CloudWatch's `GetMetricData`, in its JSON protocol.

use std::collections::BTreeMap;

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;

use super::reply::{MAX_PAGES, Number, decode, latest_values, malformed, partial, too_many_pages};
use super::{QUERY_TIMEOUT, Values};
use crate::outbound::CallError;
use crate::outbound::http::{Client, Reply};
use crate::query::cloudwatch;
use crate::query::period::{Point, from_millis};
use crate::query::{Backend, Period};

/// Flagger's range, which an expression such as `SUM(m1)` depends on.
const WINDOWS_ASKED_FOR: u32 = 10;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    metric_data_results: Vec<Series>,
    next_token: Option<String>,
    /// These tell of limits that cut the answer short.
    messages: Option<Vec<Message>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Series {
    id: String,
    label: Option<String>,
    /// In seconds.
    #[serde(default)]
    timestamps: Vec<f64>,
    #[serde(default)]
    values: Vec<Number>,
    status_code: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Message {
    code: Option<String>,
    value: Option<String>,
}

/// By label, and by the place among the page's series of that label: a search may repeat one.
pub type Found = BTreeMap<(Option<String>, usize), Vec<Point>>;

pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    let queries = cloudwatch::parse(query)?;
    let range = period.window.saturating_mul(WINDOWS_ASKED_FOR);
    let ends = [
        (period.now - range).min(period.start() - queries.bucket),
        period.now,
    ];
    let [start, end] = ends.map(|at| at.as_micros() / 1_000_000);
    let mut body = json!({ "StartTime": start, "EndTime": end, "MetricDataQueries": queries.list });
    let mut found = Found::new();
    for _ in 0..MAX_PAGES {
        let request = backend
            .request(client, Method::POST, "/")?
            .header(CONTENT_TYPE, "application/x-amz-json-1.0")
            .header(
                "x-amz-target",
                "GraniteServiceVersion20100801.GetMetricData",
            )
            .body(body.to_string());
        let reply = backend.send(client, request, QUERY_TIMEOUT).await?;
        match read(&reply, &queries.judged_id, &mut found)? {
            Some(token) => body["NextToken"] = token.into(),
            None => return latest_values(found.into_values(), queries.bucket, period),
        }
    }
    Err(too_many_pages())
}

/// Gives the token of the next page.
pub fn read(
    reply: &Reply,
    judged_id: &str,
    found: &mut Found,
) -> Result<Option<String>, CallError> {
    let page: Page = decode(reply, "CloudWatch")?;
    if let Some(message) = page.messages.into_iter().flatten().next() {
        return Err(partial(
            reply,
            &message.value.or(message.code).unwrap_or_default(),
        ));
    }
    let next = page.next_token.filter(|token| !token.is_empty());
    let mut repeats = BTreeMap::<_, usize>::new();
    for series in page.metric_data_results {
        match series.status_code.as_str() {
            "Complete" => {}
            "PartialData" if next.is_some() => {}
            other => {
                return Err(partial(
                    reply,
                    &format!("the status of {} is {other}", series.id),
                ));
            }
        }
        if series.timestamps.len() != series.values.len() {
            return Err(malformed("CloudWatch"));
        }
        if series.id == judged_id {
            let place = repeats
                .entry(series.label.clone())
                .and_modify(|count| *count += 1)
                .or_default();
            let points = series.timestamps.into_iter().zip(series.values);
            let points = points.map(|(at, value)| Point {
                at: from_millis(1000.0 * at),
                value: Some(value.0),
            });
            found
                .entry((series.label, *place))
                .or_default()
                .extend(points);
        }
    }
    Ok(next)
}
