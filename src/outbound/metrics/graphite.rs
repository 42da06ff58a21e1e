//! Graphite's `GET /render`.

use serde::Deserialize;

use super::Values;
use super::reply::{Number, decode, fresh_values};
use crate::outbound::http::{Client, Reply};
use crate::query::graphite::parameters;
use crate::query::period::{Point, from_millis};
use crate::query::{Backend, Period};

#[derive(Deserialize)]
struct Series {
    /// A value and seconds.
    datapoints: Vec<(Option<Number>, f64)>,
}

pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    let parameters = parameters(query)?;
    let borrowed: Vec<_> = parameters.iter().map(|(n, v)| (&**n, &**v)).collect();
    read(&backend.get(client, "/render", &borrowed).await?, period)
}

pub fn read(reply: &Reply, period: Period) -> Values {
    let points = |series: Series| {
        let point = |(value, at): (Option<Number>, f64)| Point {
            at: from_millis(at * 1000.0),
            value: value.map(|number| number.0),
        };
        let points: Vec<_> = series.datapoints.into_iter().map(point).collect();
        let bucket = points
            .last_chunk()
            .map(|[before, last]| last.at.since(before.at));
        (points, bucket.unwrap_or_default())
    };
    let series: Vec<Series> = decode(reply, "Graphite")?;
    let series: Vec<_> = series.into_iter().map(points).collect();
    fresh_values(&series, period, |points, bucket| {
        period.latest(points.iter().copied(), bucket)
    })
}
