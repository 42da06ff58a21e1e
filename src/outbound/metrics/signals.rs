//! Asks Prometheus for what `guard.memory` and `guard.by` go by.

use serde_json::json;
use url::Url;

use super::counts::whole;
use super::prometheus::{self, Row};
use crate::digest;
use crate::messages::{Counts, MemoryUse, Observation, Slice, SliceInquiry};
use crate::outbound::CallError;
use crate::outbound::http::Client;
use crate::query::Backend;
use crate::query::counting::PART_LABEL;
use crate::query::signals::{MAX_SLICES, MEMORY_SERIES};
use crate::text::is_name;

/// The rows of one part, each as its value of `label` and its number.
fn part<'a>(
    rows: &'a [Row],
    name: &'a str,
    label: &'a str,
) -> impl Iterator<Item = (&'a str, u64)> {
    let own = rows
        .iter()
        .filter(move |row| row.labels.get(PART_LABEL).is_some_and(|it| it == name));
    own.map(move |row| {
        (
            row.labels.get(label).map_or("", String::as_str),
            whole(row.value),
        )
    })
}

fn number(rows: &[Row], name: &str, (label, value): (&str, &str)) -> u64 {
    part(rows, name, label)
        .find(|(own, _)| *own == value)
        .map_or(0, |(_, number)| number)
}

pub async fn memory(client: &Client, server: Url, query: &str) -> Result<Observation, CallError> {
    let rows = prometheus::rows(client, &Backend::at(server), query, None).await?;
    let containers = part(&rows, "canary", "container").filter(|(name, _)| is_name(name));
    let used = Vec::from_iter(containers.map(|(name, canary)| MemoryUse {
        container: name.into(),
        canary,
        primary: number(&rows, "primary", ("container", name)),
    }));
    Ok(match used.is_empty() {
        true => Observation::NoSource(format!(
            "the metrics server has no {MEMORY_SERIES} for the canary's pods; let it scrape the kubelets"
        )),
        false => Observation::Memory(used),
    })
}

/// From the best set of series that has the label. Its values are still to be cleaned.
pub async fn slices(client: &Client, inquiry: &SliceInquiry) -> Result<Observation, CallError> {
    let (backend, label) = (Backend::at(inquiry.server.clone()), inquiry.label.as_str());
    for texts in &inquiry.queries {
        let mut rows = Vec::new();
        for text in texts {
            rows.extend(prometheus::rows(client, &backend, text, Some(inquiry.until)).await?);
            if part(&rows, "label", label)
                .next()
                .and(part(&rows, "canary errors", label).next())
                .is_none()
            {
                break;
            }
        }
        if part(&rows, "label", label).next().is_none() {
            continue;
        }
        let counts = |side: &str, value| {
            let [requests, errors] = ["requests", "errors"]
                .map(|it| number(&rows, &format!("{side} {it}"), (label, value)));
            Counts {
                requests,
                errors: errors.min(requests),
                durations: None,
            }
        };
        let slices = part(&rows, "canary errors", label)
            .take(MAX_SLICES)
            .map(|(value, _)| Slice {
                key: digest::number_of(&json!(value)),
                value: value.into(),
                canary: counts("canary", value),
                primary: counts("primary", value),
                new_errors: number(&rows, "new errors", (label, value)),
            });
        return Ok(Observation::Slices {
            slices: slices.collect(),
            total: counts("total", ""),
        });
    }
    Ok(Observation::NoSource(format!(
        "no counter of the canary's requests has the label {label}"
    )))
}
