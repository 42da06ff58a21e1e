//! The metrics as a check: each must be within its bounds.

use super::{Finding, Round, Unknown};
use crate::api::{self, CheckOutcome};
use crate::plan::Metric;
use crate::rollout::analysis::judge;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;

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

    pub(super) fn examine(
        &mut self,
        cx: &mut Context,
        metrics: &[Metric],
        round: Round,
    ) -> Finding {
        // Collected first, so that all queries start together.
        let rows: Vec<_> = metrics
            .iter()
            .map(|metric| read(cx, metric, round))
            .collect();
        let Some(rows) = rows.into_iter().collect() else {
            return Finding::Running;
        };
        self.0 = rows;
        match self.first_with(CheckOutcome::Failed) {
            Some(row) => Finding::Failed(describe(row)),
            None if self.0.iter().all(|row| row.outcome == CheckOutcome::Passed) => Finding::Passed,
            None => Finding::Unknown,
        }
    }

    pub(super) fn unknowns(&self) -> Vec<Unknown> {
        let unknown = |row: &api::Check| {
            let (wait, answer) = match row.outcome {
                CheckOutcome::NoData => (Wait::Data(row.name.clone()), row.message.clone()),
                CheckOutcome::Unavailable => (Wait::MetricsBackend, Some(describe(row))),
                CheckOutcome::Passed | CheckOutcome::Failed | CheckOutcome::Settling => {
                    return None;
                }
            };
            Some(Unknown { wait, answer })
        };
        self.0.iter().filter_map(unknown).collect()
    }
}

/// `None` until the backend has answered.
fn read(cx: &mut Context, metric: &Metric, round: Round) -> Option<api::Check> {
    let mark = cx.seen.target.found().map_or("", |side| &side.mark);
    let row = match round.exposure.settles_at(metric, cx.now) {
        Some(until) => judge::settling(metric, until),
        None => judge::reading(metric, &cx.calls.query(round.scope, &metric.marked(mark))?),
    };
    Some(judge::with_trend(row, &cx.before.checks))
}

fn describe(row: &api::Check) -> String {
    let message = row.message.as_deref().unwrap_or_default();
    format!("metric \"{}\": {message}", row.name)
}
