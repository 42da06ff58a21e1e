//! Reads a bounded sample of both sides' logs for `guard.logs`. Only cleaned examples leave this file.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::jiff;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams, LogParams};
use regex::Regex;
use serde::Deserialize;
use serde_json::json;

use crate::controller::cache::{Key, pods};
use crate::controller::client::{Kube, Result, quotes};
use crate::guard::lines;
use crate::json::items;
use crate::messages::{LineKind, LogInquiry, Observation, Pods};
use crate::object::Kind;
use crate::text::excerpt;
use crate::time::Timestamp;
use crate::workload::redaction::Untrusted;

const MAX_LISTED: u32 = 200;
/// Of each side, in each look.
const MAX_PODS: usize = 3;
/// Of each pod. A sidecar comes after the app's own.
const MAX_CONTAINERS: usize = 2;
const MAX_BYTES: i64 = 256 << 10;
/// The primary's lines are its last, whenever it wrote them.
const PRIMARYS_LINES: i64 = 1000;
const MAX_KINDS: usize = 12;
const MAX_EXAMPLE_BYTES: usize = 240;

/// How far back lines count for the rate of their kind.
const LATELY: Duration = Duration::from_mins(5);

#[derive(Debug, PartialEq)]
struct Lines {
    count: u64,
    /// In a second, lately.
    rate: f64,
    first: Untrusted,
}

/// By key.
type Kinds = BTreeMap<u32, Lines>;

pub async fn read(kube: &Kube, namespace: &str, inquiry: &LogInquiry) -> Result<Observation> {
    let period = LogParams {
        since_time: jiff::Timestamp::from_microsecond(inquiry.since.as_micros()).ok(),
        ..LogParams::default()
    };
    let side = Side {
        kube,
        namespace,
        kind: inquiry.kind.into(),
    };
    let Some(own) = side
        .kinds(&inquiry.canary, period, (inquiry.since, inquiry.until))
        .await?
    else {
        return Ok(Observation::NoSource(
            "the canary has no running pod".into(),
        ));
    };
    let is_written = |key: &u32| own.contains_key(key) || inquiry.excused.contains(key);
    let mut own = Vec::from_iter(own.iter().filter(|(key, _)| !inquiry.excused.contains(key)));
    own.sort_by_key(|(key, lines)| {
        (
            !inquiry.quoted.contains(key),
            std::cmp::Reverse(lines.count),
        )
    });
    own.truncate(MAX_KINDS);
    if own.is_empty() {
        return Ok(Observation::Logs {
            kinds: Vec::new(),
            primarys_own: 0.0,
        });
    }
    let last = LogParams {
        tail_lines: Some(PRIMARYS_LINES),
        ..LogParams::default()
    };
    let shared = side
        .kinds(
            &inquiry.primary,
            last,
            (Timestamp::default(), inquiry.until),
        )
        .await?
        .unwrap_or_default();
    let is_news = |key: &u32| !shared.contains_key(key) && !inquiry.quoted.contains(key);
    let (keys, examples): (Vec<_>, Vec<_>) = own
        .iter()
        .filter(|(key, _)| is_news(key))
        .map(|(key, lines)| (**key, lines.first.clone()))
        .unzip();
    let quotes = kube.quotes(namespace, &examples, quotes::TIME_LIMIT).await;
    let examples = BTreeMap::from_iter(keys.into_iter().zip(quotes));
    let kinds = own.iter().map(|(key, lines)| LineKind {
        key: **key,
        lines: lines.count,
        example: examples
            .get(key)
            .map(|quote| excerpt(quote.as_str(), MAX_EXAMPLE_BYTES)),
        is_shared: shared.contains_key(key),
    });
    let primarys_own = shared.iter().filter(|(key, _)| !is_written(key));
    Ok(Observation::Logs {
        kinds: kinds.collect(),
        primarys_own: primarys_own.map(|(_, lines)| lines.rate).sum(),
    })
}

struct Side<'a> {
    kube: &'a Kube,
    namespace: &'a str,
    kind: Kind,
}

impl Side<'_> {
    /// Of the lines that were written within `period`. `None` if no pod runs.
    async fn kinds(
        &self,
        pods: &Pods,
        params: LogParams,
        period: (Timestamp, Timestamp),
    ) -> Result<Option<Kinds>> {
        let pods = self.running(pods).await?;
        let reads = pods.iter().flat_map(|pod| {
            let containers = items(&pod.data["spec"]["containers"])
                .iter()
                .take(MAX_CONTAINERS);
            containers.map(|container| {
                let params = LogParams {
                    container: container["name"].as_str().map(String::from),
                    timestamps: true,
                    limit_bytes: Some(MAX_BYTES),
                    ..params.clone()
                };
                let key = Key::of(Kind::POD, pod);
                async move {
                    self.kube
                        .read_log(&key, &params, move |log| kinds_in(log, period))
                        .await
                }
            })
        });
        let mut all = Kinds::new();
        for (key, lines) in try_join_all(Vec::from_iter(reads))
            .await?
            .into_iter()
            .flatten()
        {
            add(&mut all, key, lines);
        }
        Ok((!pods.is_empty()).then_some(all))
    }

    /// Another workload's pods may have the same labels, and their logs are not this Canary's.
    async fn running(&self, wanted: &Pods) -> Result<Vec<DynamicObject>> {
        let key = Key::new(self.kind, self.namespace, &wanted.workload);
        let Some(workload) = self.kube.get(&key).await? else {
            return Ok(Vec::new());
        };
        let selector = LabelSelector::deserialize(&workload.data["spec"]["selector"])
            .map_err(|it| it.to_string())?;
        let selector = kube::core::Selector::try_from(selector).map_err(|it| it.to_string())?;
        let params = ListParams::default()
            .labels_from(&selector)
            .fields("status.phase=Running")
            .limit(MAX_LISTED);
        let api: Api<DynamicObject> = self.kube.api(Kind::POD, Some(self.namespace));
        let listed = self
            .kube
            .send("list the pods of", &key, api.list(&params))
            .await?;
        let names =
            Regex::new(&format!("^(?:{})$", wanted.pattern)).map_err(|it| it.to_string())?;
        let is_own = |pod: &DynamicObject| {
            pod.metadata.deletion_timestamp.is_none()
                && names.is_match(&pod.name_any())
                && pods::workload_of(pod).is_some_and(|(of, _)| of == key)
        };
        Ok(listed.into_iter().filter(is_own).take(MAX_PODS).collect())
    }
}

fn add(kinds: &mut Kinds, key: u32, more: Lines) {
    let known = kinds.entry(key).and_modify(|known| {
        known.count += more.count;
        known.rate += more.rate;
    });
    known.or_insert(more);
}

/// Each line begins with its time. One that the limit has cut is left out, since it may end in half a secret.
fn kinds_in(log: &str, (since, until): (Timestamp, Timestamp)) -> Kinds {
    let mut kinds = Kinds::new();
    let whole = log
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n')?.split_once(' '));
    let time_of = |text| Timestamp::deserialize(json!(text)).ok();
    // The sample of a busy log covers little time.
    let began = whole.clone().find_map(|(time, _)| time_of(time));
    let covered = until
        .since(began.unwrap_or(until))
        .clamp(Duration::from_secs(1), LATELY);
    for (time, line) in whole {
        if let Some(key) = lines::kind_of(line)
            && let Some(at) = time_of(time).filter(|at| since < *at && *at <= until)
        {
            let rate = f64::from(until.since(at) <= covered) / covered.as_secs_f64();
            add(
                &mut kinds,
                key,
                Lines {
                    count: 1,
                    rate,
                    first: Untrusted::new(line),
                },
            );
        }
    }
    kinds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_of_the_period_count() {
        let log = "1970-01-01T00:00:01Z ERROR early\n1970-01-01T00:00:02.5Z ERROR order 1\n\
            1970-01-01T00:00:03Z ERROR order 2\n1970-01-01T00:00:03Z INFO fine\n\
            1970-01-01T00:00:04Z ERROR late\n1970-01-01T00:00:03Z ERROR password=hun";
        let kinds = kinds_in(
            log,
            (
                Timestamp::from_micros(1_000_000),
                Timestamp::from_micros(3_000_000),
            ),
        );
        assert_eq!(
            Vec::from_iter(kinds.into_values()),
            [Lines {
                count: 2,
                rate: 1.0,
                first: Untrusted::new("ERROR order 1")
            }]
        );
    }
}
