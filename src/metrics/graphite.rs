//! Graphite's `GET /render`.

use serde::Deserialize;

use super::period::{Point, from_millis};
use super::reply::{Number, decode};
use super::{Backend, Period, Values};
use crate::http::{Client, Reply};

/// These would change the form of the answer, or hide its gaps.
const OVERRIDDEN: [&str; 5] = ["format", "jsonp", "noNullPoints", "pickle", "rawData"];

#[derive(Deserialize)]
struct Series {
    /// A value and seconds.
    datapoints: Vec<(Option<Number>, f64)>,
}

/// The query is a URL's, and is often written with a parameter on each line.
pub fn parameters(query: &str) -> Result<Vec<(String, String)>, String> {
    let query = query.trim().trim_start_matches('?');
    let mut parameters: Vec<_> = url::form_urlencoded::parse(query.as_bytes())
        .map(|(name, value)| {
            let value: String = value.lines().map(str::trim).collect();
            (name.trim().to_owned(), value)
        })
        .filter(|(name, _)| !name.is_empty() && !OVERRIDDEN.contains(&name.as_str()))
        .collect();
    if !parameters
        .iter()
        .any(|(name, _)| name.starts_with("target"))
    {
        return Err("has no target; write it as target=sumSeries(a.*)&from=-5min".into());
    }
    parameters.push(("format".into(), "json".into()));
    Ok(parameters)
}

pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    let parameters = parameters(query)?;
    let borrowed: Vec<_> = parameters.iter().map(|(n, v)| (&**n, &**v)).collect();
    read(&backend.get(client, "/render", &borrowed).await?, period)
}

pub fn read(reply: &Reply, period: Period) -> Values {
    let latest = |series: Series| {
        let point = |(value, at): (Option<Number>, f64)| Point {
            at: from_millis(at * 1000.0),
            value: value.map(|number| number.0),
        };
        let points: Vec<_> = series.datapoints.into_iter().map(point).collect();
        let bucket = (points.last_chunk()).map(|[before, last]| last.at.since(before.at));
        period.latest(points, bucket.unwrap_or_default())
    };
    let series: Vec<Series> = decode(reply, "Graphite")?;
    Ok(series.into_iter().filter_map(latest).collect())
}
