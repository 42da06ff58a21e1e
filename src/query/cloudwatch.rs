//! A CloudWatch query: a JSON list of `MetricDataQuery` objects.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;
use crate::text::excerpt;

const DEFAULT_PERIOD_SECONDS: u32 = 60;

pub struct Queries {
    pub list: Vec<Query>,
    /// The first that returns data. As in Flagger it alone is judged, since the others may be its terms.
    pub judged_id: String,
    pub bucket: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "PascalCase"))]
pub struct Query {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    expression: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<u32>,
    #[serde(
        rename(deserialize = "returndata"),
        skip_serializing_if = "Option::is_none"
    )]
    return_data: Option<bool>,
    #[serde(
        rename(deserialize = "accountid"),
        skip_serializing_if = "Option::is_none"
    )]
    account_id: Option<String>,
    #[serde(
        rename(deserialize = "metricstat"),
        skip_serializing_if = "Option::is_none"
    )]
    metric_stat: Option<Statistic>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "PascalCase"))]
struct Statistic {
    metric: Metric,
    period: u32,
    stat: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "PascalCase"))]
struct Metric {
    namespace: String,
    #[serde(rename(deserialize = "metricname"))]
    metric_name: String,
    #[serde(default)]
    dimensions: Vec<Dimension>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "PascalCase"))]
struct Dimension {
    name: String,
    value: String,
}

/// Flagger takes keys in any case. It also drops unknown ones, which would turn a misspelt
/// `Dimensions` into a query about another metric.
pub fn parse(query: &str) -> Result<Queries, String> {
    let problem = |cause: String| {
        format!(
            "is not a JSON list of MetricDataQuery objects ({}); correct it",
            excerpt(&cause, 200)
        )
    };
    let written = serde_json::from_str(query).map_err(|error| problem(error.to_string()))?;
    let list: Vec<Query> =
        json::decode(&with_lower_case_keys(written)).map_err(|error| problem(error.to_string()))?;
    let judged = list.iter().find(|query| query.return_data != Some(false));
    let judged = judged.ok_or("returns no data; give one of its queries ReturnData: true")?;
    let period = |query: &Query| {
        query
            .metric_stat
            .as_ref()
            .map(|it| it.period)
            .or(query.period)
    };
    let seconds = period(judged).or(list.iter().filter_map(period).max());
    Ok(Queries {
        judged_id: judged.id.clone(),
        bucket: Duration::from_secs(seconds.unwrap_or(DEFAULT_PERIOD_SECONDS).into()),
        list,
    })
}

fn with_lower_case_keys(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_lower_case_keys).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(key, value)| (key.to_lowercase(), with_lower_case_keys(value)))
            .collect(),
        other => other,
    }
}
