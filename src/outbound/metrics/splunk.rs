//! Splunk Observability's SignalFlow, over HTTP. Its answer is a stream of server-sent events.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;

use super::Values;
use super::reply::{Number, failed, latest_values, malformed, partial, require_success};
use crate::outbound::http::{Client, Reply};
use crate::query::period::{Point, from_millis};
use crate::query::{Backend, Period};

/// A program is a job that takes seconds to start.
const TIMEOUT: Duration = Duration::from_secs(13);
/// Splunk sizes its buckets by the range. Flagger's range keeps thresholds on counts valid.
const WINDOWS_ASKED_FOR: u32 = 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Batch {
    logical_timestamp_ms: f64,
    data: Vec<Datum>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Datum {
    ts_id: String,
    value: Option<Number>,
}

pub async fn query(client: &Client, backend: &Backend, program: &str, period: Period) -> Values {
    let range = period.window.saturating_mul(WINDOWS_ASKED_FOR);
    let ends = [(period.now - range).min(period.start()), period.now];
    let [start, stop] = ends.map(|at| (at.as_micros() / 1000).to_string());
    let request = backend
        .request(client, Method::POST, "/v2/signalflow/execute")?
        .query(&[
            ("start", start.as_str()),
            ("stop", &stop),
            ("immediate", "true"),
        ])
        .header(CONTENT_TYPE, "text/plain")
        .body(program.to_owned());
    read(&backend.send(client, request, TIMEOUT).await?, period)
}

pub fn read(reply: &Reply, period: Period) -> Values {
    require_success(reply)?;
    let mut series = BTreeMap::<String, Vec<Point>>::new();
    for (name, data) in events(&String::from_utf8_lossy(&reply.body)) {
        let data: Value = serde_json::from_str(&data).map_err(|_| malformed("SignalFlow"))?;
        match (name, data["event"].as_str()) {
            ("data", _) => {
                let batch = Batch::deserialize(data).map_err(|_| malformed("SignalFlow"))?;
                for Datum { ts_id, value } in batch.data {
                    let at = from_millis(batch.logical_timestamp_ms);
                    let value = value.map(|it| it.0);
                    series.entry(ts_id).or_default().push(Point { at, value });
                }
            }
            ("error", _) => {
                return Err(failed(
                    reply,
                    &data.get("errors").unwrap_or(&data).to_string(),
                ));
            }
            ("message", _) if data["message"]["messageCode"] == "FIND_LIMITED_RESULT_SET" => {
                return Err(partial(
                    reply,
                    "it matches more series than one program may read; add a filter",
                ));
            }
            ("control-message", Some("CHANNEL_ABORT")) => {
                return Err(failed(reply, "Splunk aborted the program"));
            }
            ("control-message", Some("END_OF_CHANNEL")) => {
                return latest_values(series.into_values(), Duration::ZERO, period);
            }
            _ => {}
        }
    }
    Err(partial(
        reply,
        "it is not a SignalFlow stream that ran to its end; check the address",
    ))
}

/// The name and the data of each event that has data.
fn events(stream: &str) -> Vec<(&str, String)> {
    let lines: Vec<_> = stream.lines().collect();
    let events = lines.split(|line| line.is_empty()).map(|lines| {
        let field = |name| lines.iter().filter_map(move |line| line.strip_prefix(name));
        (
            field("event:").next().unwrap_or_default().trim(),
            String::from_iter(field("data:")),
        )
    });
    events.filter(|(_, data)| !data.is_empty()).collect()
}
