//! `serin plan --rps`: how large a regression each step could detect.

use serde::Serialize;

use super::style::table;
use super::{Style, Tone};
use crate::plan::Plan;
use crate::plan::Step;
use crate::text::{grouped, percent};
use std::time::Duration;

/// The primary's error rate that the forecast assumes.
const USUAL_ERROR_RATE: f64 = 0.0005;
/// With this many errors expected, 19 of 20 samples have at least one.
const ERRORS_TO_SHOW: f64 = 3.0;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sensitivity {
    requests_per_second: f64,
    #[serde(skip)]
    has_guard: bool,
    steps: Vec<WeightRow>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct WeightRow {
    weight: u8,
    /// The canary's.
    requests: u64,
    /// From 0 to 1. A lower rate may give no error at all.
    visible_error_rate: Option<f64>,
    /// From this rate on, the guard can be expected to roll the step back.
    guarded_error_rate: Option<f64>,
    /// `minRequests` is out of reach.
    lacks_traffic: bool,
}

impl Sensitivity {
    pub fn new(plan: &Plan, requests_per_second: f64) -> Self {
        // Nothing tells how many requests meet a step's match, so only its weight counts.
        let load = |step: &Step| {
            if step.matches().is_empty() {
                step.size.load
            } else {
                step.id.weight
            }
        };
        let mut weights = Vec::from_iter(
            plan.steps
                .iter()
                .map(|step| (load(step), step.length, step.is_fair())),
        );
        weights.dedup();
        let step = |(weight, length, is_fair): (u8, Duration, bool)| {
            let rate = requests_per_second * f64::from(weight) / 100.0;
            let longest = length
                + plan
                    .counters
                    .as_ref()
                    .map(|it| it.no_data_limit)
                    .unwrap_or_default();
            let usual = rate * length.as_secs_f64();
            let most = rate * longest.as_secs_f64();
            let needed = plan.min_requests().unwrap_or(0) as f64;
            let requests = usual.max(needed.min(most));
            let guard = plan.guard.filter(|_| is_fair);
            WeightRow {
                weight,
                requests: requests.round() as u64,
                visible_error_rate: Some(ERRORS_TO_SHOW / requests).filter(|rate| *rate <= 1.0),
                guarded_error_rate: guard.and_then(|it| {
                    it.detectable_error_rate(
                        rate,
                        requests_per_second - rate,
                        USUAL_ERROR_RATE,
                        length,
                    )
                }),
                lacks_traffic: most < needed,
            }
        };
        Self {
            requests_per_second,
            has_guard: plan.guard.is_some(),
            steps: weights.into_iter().map(step).collect(),
        }
    }

    pub fn text(&self, style: Style) -> String {
        let rate = |rate: Option<f64>| rate.map_or("none".into(), percent);
        let row = |step: &WeightRow| {
            let guarded = self.has_guard.then(|| rate(step.guarded_error_rate));
            let end = step.lacks_traffic.then(|| "ends NotEnoughTraffic".into());
            let cells = [
                format!("{}%", step.weight),
                grouped(step.requests),
                rate(step.visible_error_rate),
            ];
            cells.into_iter().chain(guarded).chain(end).collect()
        };
        let heads = ["CANARY", "REQUESTS", "VISIBLE"]
            .into_iter()
            .chain(self.has_guard.then_some("GUARD"));
        let mut rows = vec![heads.map(|head| style.paint(Tone::Faint, head)).collect()];
        rows.extend(self.steps.iter().map(row));
        let mut legend =
            "An error rate below VISIBLE may give no error at all in that step.".to_owned();
        if self.has_guard {
            legend += &format!(
                " From about GUARD on, the guard rolls that step back, if {} of the primary's requests fail.",
                percent(USUAL_ERROR_RATE)
            );
        }
        let lines: String = table(&rows)
            .iter()
            .map(|line| style.hang("", line))
            .collect();
        format!(
            "\nAt {} requests a second:\n{lines}{}",
            self.requests_per_second,
            style.hang("", &legend)
        )
    }
}
