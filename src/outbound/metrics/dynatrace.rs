//! Dynatrace's `GET /api/v2/metrics/query`.

use serde::Deserialize;

use super::Values;
use super::reply::{MAX_PAGES, Number, decode, failed};
use crate::outbound::CallError;
use crate::outbound::http::{Client, Reply};
use crate::query::{Backend, Period};

const PATH: &str = "/api/v2/metrics/query";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    result: Vec<Metric>,
    next_page_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metric {
    data: Option<Vec<Series>>,
    /// What was asked for, over what one query may read. Above 1, the rest was left out.
    data_point_count_ratio: Option<Number>,
    dimension_count_ratio: Option<Number>,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Series {
    values: Vec<Option<f64>>,
}

pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    let [from, to] = [period.start(), period.now].map(|at| (at.as_micros() / 1000).to_string());
    let first = [
        ("metricSelector", query.trim()),
        ("resolution", "Inf"),
        ("from", &from),
        ("to", &to),
    ];
    let (mut values, mut next) = (Vec::new(), None::<String>);
    for _ in 0..MAX_PAGES {
        let reply = match &next {
            None => backend.get(client, PATH, &first).await?,
            Some(key) => backend.get(client, PATH, &[("nextPageKey", key)]).await?,
        };
        next = read(&reply, &mut values)?;
        if next.is_none() {
            return Ok(values);
        }
    }
    Err(
        format!("partial answer: it has over {MAX_PAGES} pages; merge its series with splitBy()")
            .into(),
    )
}

/// Gives the key of the next page.
pub fn read(reply: &Reply, values: &mut Vec<f64>) -> Result<Option<String>, CallError> {
    let page: Page = decode(reply, "Dynatrace")?;
    for metric in page.result {
        let ratios = [metric.data_point_count_ratio, metric.dimension_count_ratio];
        if ratios.into_iter().flatten().any(|ratio| ratio.0 > 1.0) {
            return Err("partial answer: it reads more than one query may; add a filter".into());
        }
        let series = metric.data.unwrap_or_default();
        // This is how a filter on a dimension that does not exist is answered.
        if let Some(warning) = metric.warnings.iter().flatten().next()
            && series.is_empty()
        {
            return Err(failed(reply, warning));
        }
        let latest = |series: Series| series.values.into_iter().flatten().next_back();
        values.extend(series.into_iter().filter_map(latest));
    }
    Ok(page.next_page_key.filter(|key| !key.is_empty()))
}
