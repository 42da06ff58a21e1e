//! The metrics as a check: each must be within its bounds.

use super::{Finding, Proof, Round, Unknown};
use crate::api::{self, CheckOutcome, OnNoData};
use crate::plan::Metric;
use crate::query::builtin::Builtin;
use crate::rollout::analysis::judge;
use crate::rollout::analysis::meter;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;

const MAX_QUERIES_SHOWN: usize = 5;

/// The latest result of each metric.
#[derive(Clone, Debug, Default)]
pub struct Readings(Vec<api::Check>);

impl From<Vec<api::Check>> for Readings {
    fn from(rows: Vec<api::Check>) -> Self {
        Self(rows)
    }
}

impl Readings {
    pub fn rows(&self) -> &[api::Check] {
        &self.0
    }

    /// Names a metric whose window still holds an earlier attempt's traffic.
    pub fn settling(&self) -> Option<String> {
        self.first_with(CheckOutcome::Settling).map(describe)
    }

    fn first_with(&self, outcome: CheckOutcome) -> Option<&api::Check> {
        self.0.iter().find(|row| row.outcome == outcome)
    }

    /// `rows` are those that [`read`] gave. `is_quiet` says that this step has had no request.
    pub(super) fn examine(
        &mut self,
        cx: &mut Context,
        metrics: &[&Metric],
        mut rows: Vec<api::Check>,
        round: Round,
        is_quiet: bool,
    ) -> Finding {
        for (row, metric) in rows.iter_mut().zip(metrics) {
            if let Some(doubt) = doubt(cx, metric, row, round, is_quiet) {
                (row.outcome, row.message) = (CheckOutcome::NoData, Some(doubt.into()));
            }
        }
        (self.0, cx.has_read_metrics) = (rows, true);
        let explained = self.0.iter_mut().filter(|row| row.query.is_some());
        explained
            .skip(MAX_QUERIES_SHOWN)
            .for_each(|row| row.query = None);
        match self.first_with(CheckOutcome::Failed) {
            Some(row) => Finding::Failed(describe(row)),
            None if self.0.iter().all(|row| row.outcome == CheckOutcome::Passed) => {
                // A row that `onNoData` has passed has a message, which says so.
                let values = self.0.iter().filter(|row| row.message.is_none()).count();
                Proof::of_values(values as u64).map_or(Finding::Waived, Finding::Passed)
            }
            None => Finding::Unknown,
        }
    }

    /// The query that this wait is for.
    pub fn query_behind(&self, wait: &Wait) -> Option<&str> {
        let row = match wait {
            Wait::Data(name) => self.0.iter().find(|row| row.name == *name),
            Wait::MetricsBackend => self.first_with(CheckOutcome::Unavailable),
            _ => None,
        };
        row?.query.as_deref()
    }

    pub(super) fn unknowns(&self) -> Vec<Unknown> {
        let unknown = |row: &api::Check| {
            let (wait, answer) = match row.outcome {
                CheckOutcome::NoData => (Wait::Data(row.name.clone()), row.message.clone()),
                CheckOutcome::Unavailable => (Wait::MetricsBackend, Some(describe(row))),
                _ => return None,
            };
            Some(Unknown { wait, answer })
        };
        self.0.iter().filter_map(unknown).collect()
    }
}

/// Why this result is not about the release in this step.
fn doubt(
    cx: &Context,
    metric: &Metric,
    row: &api::Check,
    round: Round,
    is_quiet: bool,
) -> Option<&'static str> {
    let is_of_earlier_steps = is_quiet
        && metric.window > cx.plan.interval
        && metric.on_no_data != OnNoData::Pass
        && Builtin::named(&metric.name).is_some();
    match row.outcome {
        CheckOutcome::Failed if round.is_disrupted(cx, metric.window) => {
            Some("it is out of bounds, but the canary's pods were disrupted within its window")
        }
        CheckOutcome::Failed if !round.in_place && row.value.is_none() => {
            Some("it has no value, but the step's route is not in place")
        }
        CheckOutcome::Passed if is_of_earlier_steps => {
            Some("no request of the canary has been counted in this step")
        }
        _ => None,
    }
}

/// A row for each metric. `None` until all have answered.
pub(super) fn read(cx: &mut Context, metrics: &[&Metric], round: Round) -> Option<Vec<api::Check>> {
    // Collected first, so that all queries start together.
    let rows: Vec<_> = metrics
        .iter()
        .map(|metric| read_one(cx, metric, round))
        .collect();
    rows.into_iter().collect()
}

fn read_one(cx: &mut Context, metric: &Metric, round: Round) -> Option<api::Check> {
    let row = match round.exposure.settles_at(metric, cx.now) {
        Some(until) => judge::settling(metric, until),
        None => {
            let metric = &metric.marked(&meter::marks(cx));
            let row = judge::reading(metric, &cx.calls.query(round.scope, metric)?);
            judge::explained(row, metric, cx.calls.trace(round.scope, metric))
        }
    };
    Some(judge::with_trend(row, &cx.old_status.checks))
}

fn describe(row: &api::Check) -> String {
    let message = row.message.as_deref().unwrap_or_default();
    format!("metric \"{}\": {message}", row.name)
}
