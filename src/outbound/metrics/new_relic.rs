//! New Relic's Insights query API.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::Values;
use super::reply::{decode, failed, malformed};
use crate::outbound::http::{Client, Reply};
use crate::query::{Backend, Period};

const NOT_ONE_NUMBER: &str = "the query does not give one number; select one function, such as \
                              percentage(), with no TIMESERIES or COMPARE WITH";

/// One for each function that is selected.
type Results = Vec<Map<String, Value>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    error: Option<String>,
    results: Option<Results>,
    facets: Option<Vec<Facet>>,
    metadata: Option<Metadata>,
    time_series: Option<IgnoredAny>,
    current: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Facet {
    results: Option<Results>,
}

#[derive(Deserialize)]
struct Metadata {
    /// The most facets that are returned.
    limit: Option<usize>,
}

pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    let path = format!("/v1/accounts/{}/query", backend.account);
    let nrql = with_window(query, period);
    read(&backend.get(client, &path, &[("nrql", &nrql)]).await?)
}

fn with_window(query: &str, period: Period) -> String {
    let mut unquoted = query.split('\'').step_by(2).flat_map(str::split_whitespace);
    if unquoted.any(|word| word.eq_ignore_ascii_case("since")) {
        query.into()
    } else {
        format!("{query} SINCE {} seconds ago", period.seconds())
    }
}

pub fn read(reply: &Reply) -> Values {
    let answer: Answer = decode(reply, "New Relic")?;
    if let Some(said) = answer.error {
        return Err(failed(reply, &said));
    }
    let limit = answer.metadata.and_then(|metadata| metadata.limit);
    let groups = match (answer.facets, answer.results) {
        (Some(facets), _) if Some(facets.len()) == limit => {
            return Err("partial answer: it has as many facets as its LIMIT; raise that".into());
        }
        (Some(facets), _) => facets.into_iter().map(|facet| facet.results).collect(),
        (None, None) if answer.time_series.or(answer.current).is_none() => {
            return Err(malformed("New Relic"));
        }
        (None, results) => vec![results],
    };
    let mut values = Vec::new();
    for results in groups {
        match results.as_deref() {
            Some([]) => {}
            Some([result]) => values.extend(number(result)?),
            _ => return Err(NOT_ONE_NUMBER.into()),
        }
    }
    Ok(values)
}

/// A result is named after its function: `result`, `count`, `average`, or a map of `percentiles`.
fn number(result: &Map<String, Value>) -> Result<Option<f64>, &'static str> {
    let only = result.values().next().filter(|_| result.len() == 1);
    match result.get("result").or(result.get("score")).or(only) {
        None if result.is_empty() => Ok(None),
        Some(Value::Null) => Ok(None),
        Some(Value::Number(number)) => Ok(number.as_f64()),
        Some(Value::Object(inner)) => number(inner),
        _ => Err(NOT_ONE_NUMBER),
    }
}
