//! The metrics as a check: each must be within its bounds.

use super::{Finding, Round, Unknown};
use crate::api::{self, CheckOutcome};
use crate::plan::Metric;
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

    /// It stores nothing until all queries have answered, and with them `is_counted`.
    pub(super) fn examine(
        &mut self,
        cx: &mut Context,
        metrics: &[Metric],
        round: Round,
        is_counted: bool,
    ) -> Finding {
        // Collected first, so that all queries start together.
        let rows: Vec<_> = metrics
            .iter()
            .map(|metric| read(cx, metric, round))
            .collect();
        let Some(rows) = rows
            .into_iter()
            .collect::<Option<_>>()
            .filter(|_| is_counted)
        else {
            return Finding::Running;
        };
        (self.0, cx.has_read_metrics) = (rows, true);
        let explained = self.0.iter_mut().filter(|row| row.query.is_some());
        explained
            .skip(MAX_QUERIES_SHOWN)
            .for_each(|row| row.query = None);
        match self.first_with(CheckOutcome::Failed) {
            Some(row) => Finding::Failed(describe(row)),
            None if self.0.iter().all(|row| row.outcome == CheckOutcome::Passed) => Finding::Passed,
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

/// `None` until the backend has answered.
fn read(cx: &mut Context, metric: &Metric, round: Round) -> Option<api::Check> {
    let row = match round.exposure.settles_at(metric, cx.now) {
        Some(until) => judge::settling(metric, until),
        None => {
            let metric = &metric.marked(&meter::marks(cx));
            let row = judge::reading(metric, &cx.calls.query(round.scope, metric)?);
            judge::explained(row, metric, cx.calls.trace(round.scope, metric))
        }
    };
    Some(judge::with_trend(row, &cx.before.checks))
}

fn describe(row: &api::Check) -> String {
    let message = row.message.as_deref().unwrap_or_default();
    format!("metric \"{}\": {message}", row.name)
}
