//! Asks Prometheus for the requests that each side has served.

use std::collections::BTreeMap;

use super::prometheus::{self, Row};
use crate::messages::{CountQuery, Counting, Counts, Durations, Sample};
use crate::outbound::CallError;
use crate::outbound::http::Client;
use crate::query::Backend;
use crate::query::counting::PART_LABEL;

/// Far above any real count, and small enough for sums of them to stay exact.
const LARGEST_COUNT: f64 = 1e12;

/// From the best set of series that has the sides that are wanted.
pub async fn count(client: &Client, counting: &Counting) -> Result<Sample, CallError> {
    let mut best = counting.empty_sample();
    if counting.until.since(counting.since).as_millis() == 0 {
        return Ok(best);
    }
    for (index, query) in counting.queries.iter().enumerate() {
        let rows = ask(client, counting, query).await?;
        let [Some(canary), primary] =
            ["canary", "primary"].map(|side| counts(&rows, side, query.millis_per_unit))
        else {
            continue;
        };
        let is_last = counting.compares && primary.is_some();
        if is_last || is_better(counting, index, &canary, &best) {
            (best.source, best.canary, best.primary) =
                (Some(index), canary, primary.unwrap_or_default());
        }
        if is_last {
            break;
        }
    }
    if counting.is_of_primary {
        best.primary = std::mem::take(&mut best.canary);
    }
    Ok(best)
}

/// A gateway misses the load that goes straight to the canary's Service, so a later set of series
/// that has far more takes over. It then stays, because each change costs a period.
fn is_better(counting: &Counting, index: usize, canary: &Counts, best: &Sample) -> bool {
    let has_more = canary.requests > 2 * best.canary.requests;
    best.source.is_none() || !counting.compares && (has_more || counting.source == Some(index))
}

async fn ask(
    client: &Client,
    counting: &Counting,
    query: &CountQuery,
) -> Result<Vec<Row>, CallError> {
    let (backend, mut rows) = (Backend::at(counting.server.clone()), Vec::new());
    for text in &query.texts {
        rows.extend(prometheus::rows(client, &backend, text, Some(counting.until)).await?);
        if counts(&rows, "canary", query.millis_per_unit).is_none() {
            break;
        }
    }
    Ok(rows)
}

/// The cast takes NaN for zero.
pub(super) fn whole(value: f64) -> u64 {
    value.round().clamp(0.0, LARGEST_COUNT) as u64
}

/// `None` if the side has no series.
fn counts(rows: &[Row], side: &str, millis_per_unit: f64) -> Option<Counts> {
    let part = |name: &str| {
        let wanted = format!("{side} {name}");
        rows.iter()
            .filter(move |row| row.labels.get(PART_LABEL) == Some(&wanted))
    };
    let value = |name| part(name).next().map(|row| row.value);
    let requests = whole(value("requests")?);
    // Pods may spell one edge in two ways, such as 1 and 1.0.
    let mut within = BTreeMap::<u64, u64>::new();
    for row in part("buckets") {
        if let Some(edge) = row
            .labels
            .get("le")
            .and_then(|edge| edge.parse::<f64>().ok())
        {
            let micros = if edge == f64::INFINITY {
                u64::MAX
            } else {
                whole(edge * millis_per_unit * 1000.0)
            };
            *within.entry(micros).or_default() += whole(row.value);
        }
    }
    let durations = within.remove(&u64::MAX).map(|count| Durations {
        count,
        total_millis: value("time").map(|time| time * millis_per_unit),
        slower_than: within
            .iter()
            .map(|(edge, within)| (*edge, count.saturating_sub(*within)))
            .collect(),
    });
    Some(Counts {
        requests,
        errors: value("errors").map_or(0, whole).min(requests),
        durations,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_that_have_far_more_requests_take_over_for_good_except_in_a_comparison() {
        let takes_over = |compares, source, [first, later]: [u64; 2]| {
            let counting = Counting {
                server: "http://prometheus".parse().unwrap(),
                queries: Vec::new(),
                compares,
                is_glance: false,
                is_of_primary: false,
                source,
                since: Default::default(),
                until: Default::default(),
            };
            let [canary, later] = [first, later].map(|requests| Counts {
                requests,
                ..Counts::default()
            });
            let best = Sample {
                source: Some(0),
                canary,
                ..Sample::default()
            };
            is_better(&counting, 1, &later, &best)
        };
        assert!(takes_over(false, None, [0, 1]) && takes_over(false, Some(0), [10, 21]));
        assert!(takes_over(false, Some(1), [10, 0]));
        assert!(!takes_over(false, None, [10, 20]) && !takes_over(true, Some(1), [0, 50]));
    }

    #[test]
    fn counts_are_whole_and_consistent_whatever_the_server_says() {
        let row = |part: &str, edge: &str, value| Row {
            labels: [
                (PART_LABEL.into(), format!("canary {part}")),
                ("le".into(), edge.into()),
            ]
            .into(),
            value,
        };
        let rows = [
            row("requests", "", 9.6),
            row("errors", "", 1e300),
            row("time", "", 2.0),
            row("buckets", "+Inf", 10.0),
            row("buckets", "1", 3.0),
            row("buckets", "1.0", 4.0),
            row("buckets", "0.025", f64::NAN),
            row("buckets", "5", 11.0),
        ];
        let durations = Durations {
            count: 10,
            total_millis: Some(2000.0),
            slower_than: vec![(25_000, 10), (1_000_000, 3), (5_000_000, 0)],
        };
        assert_eq!(
            counts(&rows, "canary", 1000.0),
            Some(Counts {
                requests: 10,
                errors: 10,
                durations: Some(durations)
            })
        );
        assert_eq!(counts(&rows, "primary", 1000.0), None);
    }
}
