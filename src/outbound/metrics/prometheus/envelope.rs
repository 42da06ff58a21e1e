//! Tells values from no data from an answer that cannot be trusted.

use prometheus_http_query::response::Data;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Row;
use crate::outbound::CallError;
use crate::outbound::http::Reply;
use crate::outbound::metrics::Values;
use crate::outbound::metrics::reply::{failed, require_success};

const MALFORMED: &str = "the answer is not a Prometheus query result; check the address";
const RANGE: &str = "the query gives a range; wrap it in a function such as avg_over_time";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    status: String,
    error: Option<String>,
    error_type: Option<String>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics' mark for an answer that lacks some storage nodes.
    is_partial: Option<bool>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

/// The valid results that [`Data`] cannot hold.
#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum OtherData {
    /// Go writes an empty list as null.
    Vector(Option<Vec<OtherSeries>>),
    Matrix(IgnoredAny),
    String(IgnoredAny),
}

#[derive(Deserialize)]
struct OtherSeries {
    histogram: Option<IgnoredAny>,
}

pub fn read(reply: &Reply) -> Values {
    Ok(read_rows(reply)?.iter().map(|row| row.value).collect())
}

pub fn read_rows(reply: &Reply) -> Result<Vec<Row>, CallError> {
    let data = complete_data(reply)?.get();
    match serde_json::from_str(data) {
        Ok(Data::Scalar(sample)) => Ok(vec![Row {
            labels: [].into(),
            value: sample.value(),
        }]),
        Ok(Data::Vector(series)) => {
            let parts = series.into_iter().map(|it| it.into_inner());
            Ok(parts
                .map(|(labels, sample)| Row {
                    labels,
                    value: sample.value(),
                })
                .collect())
        }
        Ok(Data::Matrix(_)) => Err(RANGE.into()),
        Err(_) => Ok(read_other(data)?),
    }
}

/// Only a successful and complete answer has any.
fn complete_data(reply: &Reply) -> Result<&RawValue, CallError> {
    let envelope = serde_json::from_slice::<Envelope>(&reply.body);
    let is_wrong = envelope
        .as_ref()
        .is_ok_and(|it| it.error_type.as_deref() == Some("bad_data"));
    require_success(reply).map_err(|refusal| {
        if is_wrong {
            format!("the query is wrong, so correct it: {refusal}")
        } else {
            refusal
        }
    })?;
    let envelope = envelope.map_err(|_| MALFORMED)?;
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
    Ok(envelope.data.ok_or(MALFORMED)?)
}

/// The engine labels its own remarks. Any other warning is from storage, and means missing data.
fn is_about_the_query(warning: &str) -> bool {
    warning.starts_with("PromQL info") || warning.starts_with("PromQL warning")
}

fn read_other(data: &str) -> Result<Vec<Row>, &'static str> {
    Err(match serde_json::from_str(data).map_err(|_| MALFORMED)? {
        OtherData::Vector(None) => return Ok(Vec::new()),
        OtherData::Vector(Some(series)) if series.iter().any(|it| it.histogram.is_some()) => {
            "the query gives a histogram; wrap it in histogram_quantile"
        }
        OtherData::Vector(Some(_)) => MALFORMED,
        OtherData::Matrix(_) => RANGE,
        OtherData::String(_) => "the query gives a string; make it give a number",
    })
}
