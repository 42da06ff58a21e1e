//! InfluxDB's `POST /api/v2/query`: Flux in, annotated CSV out.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::DateTime;
use csv::{ReaderBuilder, StringRecord};
use reqwest::Method;
use serde_json::json;

use super::Values;
use super::reply::{failed, malformed, require_success};
use crate::outbound::http::{Client, Reply};
use crate::query::{Backend, Period};
use crate::time::Timestamp;

/// Flux is slow. This leaves time to read the template and its Secret.
const LIMIT: Duration = Duration::from_secs(13);
const NO_NUMBER: &str = "the query gives no number in _value; make it give one";

pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    let dialect = json!({ "annotations": ["datatype"], "header": true });
    let request = backend
        .request(client, Method::POST, "/api/v2/query")?
        .query(&[("org", &backend.account)])
        .json(&json!({ "query": query, "type": "flux", "dialect": dialect }));
    read(&backend.send(client, request, LIMIT).await?, period)
}

/// Each table is a series, of which the newest rows count.
pub fn read(reply: &Reply, period: Period) -> Values {
    require_success(reply)?;
    let mut format = ReaderBuilder::new();
    let rows = format
        .has_headers(false)
        .flexible(true)
        .from_reader(reply.body.as_slice());
    let (mut header, mut headers) = (StringRecord::new(), 0_usize);
    let mut tables = BTreeMap::<_, (Option<Timestamp>, Vec<f64>)>::new();
    for row in rows.into_records() {
        let row = row.map_err(|_| malformed("InfluxDB"))?;
        if row.get(0).is_some_and(|first| first.starts_with('#')) {
            continue;
        }
        if is_header(&row) {
            (header, headers) = (row, headers + 1);
            continue;
        }
        if row.len() != header.len() {
            return Err(malformed("InfluxDB"));
        }
        let cell = |name| row.get(header.iter().position(|column| column == name)?);
        // A failure in mid-answer comes as a table of its own, after status 200.
        let Some(table) = cell("table") else {
            return Err(failed(reply, cell("error").unwrap_or_default()));
        };
        let value: f64 = match cell("_value").ok_or(NO_NUMBER)? {
            "" => continue,
            text => text.parse().map_err(|_| NO_NUMBER)?,
        };
        let at = cell("_time").and_then(|text| DateTime::parse_from_rfc3339(text).ok());
        let at = at.map(|at| Timestamp::from_micros(at.timestamp_micros()));
        if at.is_some_and(|at| !period.has(at, Duration::ZERO)) {
            continue;
        }
        let key = (headers, cell("result").map(String::from), table.to_owned());
        let (newest, values) = tables.entry(key).or_default();
        if at > *newest {
            (*newest, *values) = (at, Vec::new());
        }
        values.extend((at == *newest).then_some(value));
    }
    Ok(tables
        .into_values()
        .flat_map(|(_, values)| values)
        .collect())
}

fn is_header(row: &StringRecord) -> bool {
    let mut names = row.iter().skip_while(|name| name.is_empty());
    matches!(
        (names.next(), names.next()),
        (Some("result"), Some("table")) | (Some("error"), Some("reference"))
    )
}
