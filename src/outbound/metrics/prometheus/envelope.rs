//! Tells values from no data from an answer that cannot be trusted.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::outbound::CallError;
use crate::outbound::http::Reply;
use crate::outbound::metrics::Values;
use crate::outbound::metrics::reply::{failed, require_success};

/// All but the result, whose shape depends on `data.resultType`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    status: String,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics' mark for an answer that lacks some storage nodes.
    is_partial: Option<bool>,
    data: Option<Shape>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    result_type: String,
}

/// A time and a value. The value is text because JSON has no NaN.
type Sample = (IgnoredAny, String);

#[derive(Deserialize)]
struct Series {
    /// Absent from a native histogram.
    value: Option<Sample>,
}

const MALFORMED: &str = "the answer is not a Prometheus query result; check the address";

pub fn read(reply: &Reply) -> Values {
    Ok(values(&result_type(reply)?, &reply.body)?)
}

/// Only a successful and complete answer has one.
fn result_type(reply: &Reply) -> Result<String, CallError> {
    require_success(reply)?;
    let envelope: Envelope = serde_json::from_slice(&reply.body).map_err(|_| MALFORMED)?;
    if envelope.status != "success" {
        return Err(failed(reply, &envelope.error.ok_or(MALFORMED)?));
    }
    if envelope.is_partial == Some(true) {
        return Err("partial answer: some storage nodes did not respond".into());
    }
    let mut warnings = envelope.warnings.iter().flatten();
    if let Some(warning) = warnings.find(|warning| !is_about_the_query(warning)) {
        return Err(format!("partial answer: {}", reply.quote(warning)).into());
    }
    Ok(envelope.data.ok_or(MALFORMED)?.result_type)
}

/// The engine labels its own remarks. Any other warning is from storage, and means missing data.
fn is_about_the_query(warning: &str) -> bool {
    warning.starts_with("PromQL info") || warning.starts_with("PromQL warning")
}

fn values(result_type: &str, body: &[u8]) -> Result<Vec<f64>, &'static str> {
    const HISTOGRAM: &str = "the query gives a histogram; wrap it in histogram_quantile";
    match result_type {
        "scalar" => Ok(vec![number(result(body)?)?]),
        // Go writes an empty list as null.
        "vector" => result::<Option<Vec<Series>>>(body)?
            .into_iter()
            .flatten()
            .map(|series| number(series.value.ok_or(HISTOGRAM)?))
            .collect(),
        "matrix" => Err("the query gives a range; wrap it in a function such as avg_over_time"),
        "string" => Err("the query gives a string; make it give a number"),
        _ => Err(MALFORMED),
    }
}

/// A second pass, which skips the labels. A tagged enum would first buffer the whole result.
fn result<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, &'static str> {
    #[derive(Deserialize)]
    struct Body<T> {
        data: Data<T>,
    }
    #[derive(Deserialize)]
    struct Data<T> {
        result: T,
    }
    let body: Body<T> = serde_json::from_slice(body).map_err(|_| MALFORMED)?;
    Ok(body.data.result)
}

fn number((_, text): Sample) -> Result<f64, &'static str> {
    text.parse().map_err(|_| MALFORMED)
}
