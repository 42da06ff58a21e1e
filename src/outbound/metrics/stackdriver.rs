//! Google Cloud Monitoring's `timeSeries:query`, which takes MQL.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{MAX_PAGES, Number, decode, latest_values, partial, too_many_pages};
use super::{QUERY_TIMEOUT, Values};
use crate::outbound::CallError;
use crate::outbound::http::{Client, Reply};
use crate::query::period::Point;
use crate::query::{Backend, Period};
use crate::time::Timestamp;

/// An answer without data is `{}`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    time_series_data: Vec<Series>,
    next_page_token: String,
    partial_errors: Vec<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    label_values: Value,
    point_data: Vec<Row>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    values: Vec<Cell>,
    time_interval: Interval,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cell {
    double_value: Option<Number>,
    int64_value: Option<Number>,
    bool_value: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interval {
    end_time: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    message: String,
}

/// By their labels, since a series may go on in the next page.
pub type Found = BTreeMap<String, Vec<Point>>;

pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    let path = format!("/v3/projects/{}/timeSeries:query", backend.account);
    let (mut body, mut found) = (json!({ "query": query }), Found::new());
    for _ in 0..MAX_PAGES {
        let request = backend.request(client, Method::POST, &path)?.json(&body);
        match read(
            &backend.send(client, request, QUERY_TIMEOUT).await?,
            &mut found,
        )? {
            Some(token) => body["pageToken"] = token.into(),
            None => return latest_values(found.into_values(), Duration::ZERO, period),
        }
    }
    Err(too_many_pages())
}

/// Gives the token of the next page.
pub fn read(reply: &Reply, found: &mut Found) -> Result<Option<String>, CallError> {
    let page: Page = decode(reply, "Cloud Monitoring")?;
    if let Some(error) = page.partial_errors.first() {
        return Err(partial(reply, &error.message));
    }
    for series in page.time_series_data {
        let points = found.entry(series.label_values.to_string()).or_default();
        for row in series.point_data {
            let value = row.values.into_iter().next().and_then(|cell| {
                let number = cell
                    .double_value
                    .or(cell.int64_value)
                    .map(|number| number.0);
                number.or(cell.bool_value.map(f64::from))
            });
            let value = value.ok_or("the first column of the result is not a number; reduce it to one, as with percentile_from")?;
            points.push(Point {
                at: row.time_interval.end_time,
                value: Some(value),
            });
        }
    }
    Ok(Some(page.next_page_token).filter(|token| !token.is_empty()))
}
