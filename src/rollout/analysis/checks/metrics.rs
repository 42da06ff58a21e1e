//! The metrics as a check: each must be within its bounds, and no worse than the primary if it is compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Finding, Proof, Round, Unknown};
use crate::api::{self, CheckOutcome, MetricMode, OnNoData, Reason};
use crate::messages::Reading;
use crate::plan::{Hook, Metric, Plan};
use crate::query::builtin::Builtin;
use crate::rollout::analysis::judge::{self, describe};
use crate::rollout::analysis::meter;
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::time::{Timestamp, human};

const MAX_QUERIES_SHOWN: usize = 5;
/// So that a pause between two bad readings does not make them a verdict.
const LEAST_WORSE_READINGS: u32 = 3;

/// The latest result of each metric, and what is left of earlier ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Readings {
    /// Stored as `status.checks`.
    #[serde(skip)]
    pub rows: Vec<api::Check>,
    /// Since when, and in how many readings, each has been worse than the primary.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    worse_metrics: BTreeMap<String, (Timestamp, u32)>,
    /// Those in mode `hold` that have failed in this step.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    held_metrics: BTreeSet<String>,
}

/// One metric's result in a round.
pub(super) struct Row {
    check: api::Check,
    /// Set if the primary is out of the same bounds.
    primarys_breach: Option<String>,
}

impl Readings {
    /// Names a metric whose window still holds an earlier attempt's traffic.
    pub fn settling(&self) -> Option<String> {
        self.first_with(CheckOutcome::Settling).map(describe)
    }

    fn first_with(&self, outcome: CheckOutcome) -> Option<&api::Check> {
        self.rows.iter().find(|row| row.outcome == outcome)
    }

    pub fn begin_step(&mut self) {
        self.held_metrics.clear();
    }

    /// What was read before an outage says nothing of the time after it.
    pub fn forget_differences(&mut self) {
        self.worse_metrics.clear();
    }

    /// The approvals that failed metrics have asked for in this step.
    pub fn gates<'a>(&self, plan: &'a Plan) -> Vec<&'a Hook> {
        let held = plan
            .metrics
            .iter()
            .filter(|it| self.held_metrics.contains(&it.name));
        held.flat_map(|metric| &metric.gate).collect()
    }

    /// `rows` are those that [`read`] gave. `is_quiet` says that this step has had no request.
    pub(super) fn examine(
        &mut self,
        cx: &mut Context,
        metrics: &[&Metric],
        mut rows: Vec<Row>,
        round: Round,
        is_quiet: bool,
    ) -> Finding {
        for (Row { check, .. }, metric) in rows.iter_mut().zip(metrics) {
            if let Some(doubt) = doubt(cx, metric, check, round, is_quiet) {
                (check.outcome, check.message) = (CheckOutcome::NoData, Some(doubt.into()));
            }
            self.follow_difference(cx, metric, check);
            self.apply_mode(cx, metric, check);
        }
        let failed = Vec::from_iter(
            rows.iter()
                .filter(|row| row.check.outcome == CheckOutcome::Failed),
        );
        let failure = match (
            failed.iter().find(|row| row.primarys_breach.is_none()),
            failed.first(),
        ) {
            (Some(own), _) => Some(Finding::Failed(describe(&own.check))),
            (
                None,
                Some(Row {
                    check,
                    primarys_breach,
                }),
            ) => {
                let primarys = primarys_breach.as_deref().unwrap_or_default();
                let names = failed.iter().map(|row| row.check.name.clone()).collect();
                Some(Finding::Shared(
                    names,
                    format!("{}, and for the primary {primarys}", describe(check)),
                ))
            }
            (None, None) => None,
        };
        self.rows = rows.into_iter().map(|row| row.check).collect();
        cx.has_read_metrics = true;
        let explained = self.rows.iter_mut().filter(|row| row.query.is_some());
        explained
            .skip(MAX_QUERIES_SHOWN)
            .for_each(|row| row.query = None);
        failure.unwrap_or_else(|| {
            let mut deciding = self.deciding(cx.plan);
            if deciding.clone().any(|row| holds_step(cx, row)) {
                return Finding::Unknown;
            }
            // A row that passed without a value has a message, which says so.
            let values = deciding
                .by_ref()
                .filter(|row| row.message.is_none())
                .count();
            Proof::of_values(values as u64).map_or(Finding::Waived, Finding::Passed)
        })
    }

    /// The rows of the metrics that do more than report.
    fn deciding<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a api::Check> + Clone {
        let only_reports = |row: &api::Check| {
            plan.metrics
                .iter()
                .any(|it| it.name == row.name && it.mode == MetricMode::Report)
        };
        self.rows.iter().filter(move |row| !only_reports(row))
    }

    /// Successive readings of a gauge are not independent, so only a difference that lasts is a failure.
    fn follow_difference(&mut self, cx: &Context, metric: &Metric, row: &mut api::Check) {
        if row.outcome == CheckOutcome::Passed {
            self.worse_metrics.remove(&metric.name);
        } else if row.outcome == CheckOutcome::Suspect {
            let (since, readings) = self
                .worse_metrics
                .entry(metric.name.clone())
                .or_insert((cx.now, 0));
            (*since, *readings) = (cx.now.min(*since), readings.saturating_add(1));
            let needed = metric.persistence(cx.plan.interval);
            if *readings >= LEAST_WORSE_READINGS && cx.now.since(*since) >= needed {
                row.outcome = CheckOutcome::Failed;
                let lasted = format!(", and it has been worse for {} or more", human(needed));
                row.message.iter_mut().for_each(|told| *told += &lasted);
            }
        }
    }

    fn apply_mode(&mut self, cx: &mut Context, metric: &Metric, row: &mut api::Check) {
        match (row.outcome, metric.mode) {
            (CheckOutcome::Failed, MetricMode::Hold) => {
                row.outcome = CheckOutcome::Held;
                if self.held_metrics.insert(metric.name.clone()) {
                    cx.emit_warning(
                        Reason::WaitingForGate,
                        format!("A person must decide on the {}.", describe(row)),
                    );
                }
            }
            (CheckOutcome::Failed, MetricMode::Report) => {
                row.outcome = CheckOutcome::Reported;
                if !self
                    .rows
                    .iter()
                    .any(|old| old.name == row.name && old.outcome == row.outcome)
                {
                    cx.emit_warning(
                        Reason::MetricReport,
                        format!("This would be a failed check: {}.", describe(row)),
                    );
                }
            }
            _ => {}
        }
    }

    /// The query that this wait is for.
    pub fn query_behind(&self, wait: &Wait) -> Option<&str> {
        let row = match wait {
            Wait::Data(name) => self.rows.iter().find(|row| row.name == *name),
            Wait::MetricsBackend => self.first_with(CheckOutcome::Unavailable),
            _ => None,
        };
        row?.query.as_deref()
    }

    pub(super) fn unknowns(&self, cx: &Context) -> Vec<Unknown> {
        let unknown = |row: &api::Check| {
            let (wait, answer) = match row.outcome {
                CheckOutcome::NoData => (Wait::Data(row.name.clone()), row.message.clone()),
                CheckOutcome::Unavailable => (Wait::MetricsBackend, Some(describe(row))),
                CheckOutcome::Suspect if holds_step(cx, row) => {
                    (Wait::Difference(row.name.clone()), row.message.clone())
                }
                _ => return None,
            };
            Some(Unknown { wait, answer })
        };
        self.deciding(cx.plan).filter_map(unknown).collect()
    }
}

fn holds_step(cx: &Context, row: &api::Check) -> bool {
    match row.outcome {
        // A held metric has a gate for that.
        CheckOutcome::Passed | CheckOutcome::Held | CheckOutcome::Reported => false,
        CheckOutcome::Suspect => !cx
            .clocks
            .is_spent(&Wait::Difference(row.name.clone()), cx.now),
        _ => true,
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
        CheckOutcome::Failed | CheckOutcome::Suspect if round.is_disrupted(cx, metric.window) => {
            Some("it is out of bounds, but the canary was disrupted within its window")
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
pub(super) fn read(cx: &mut Context, metrics: &[&Metric], round: Round) -> Option<Vec<Row>> {
    // Collected first, so that all queries start together.
    let rows = Vec::from_iter(metrics.iter().map(|metric| read_one(cx, metric, round)));
    rows.into_iter().collect()
}

/// The reading, and what it means by the metric's fixed limits. `None` until it has come.
pub(in crate::rollout::analysis) fn ask(
    cx: &mut Context,
    scope: Scope,
    metric: &Metric,
) -> Option<(Reading, api::Check)> {
    let metric = &metric.marked(&meter::marks(cx));
    let reading = cx.calls.query(scope, metric)?;
    let row = judge::explained(
        judge::reading(metric, &reading),
        metric,
        cx.calls.trace(scope, metric),
    );
    Some((reading, row))
}

fn read_one(cx: &mut Context, metric: &Metric, round: Round) -> Option<Row> {
    let mut row = match round.exposure.settles_at(metric, cx.now) {
        Some(until) => Row {
            check: judge::settling(metric, until),
            primarys_breach: None,
        },
        None => read_both(cx, metric, round)?,
    };
    row.check = judge::with_trend(row.check, &cx.old_status.checks);
    Some(row)
}

/// The primary is asked for a comparison, and before the canary is blamed.
fn read_both(cx: &mut Context, metric: &Metric, round: Round) -> Option<Row> {
    let own = ask(cx, round.scope, metric);
    let is_breached = |row: &api::Check| row.outcome == CheckOutcome::Failed && row.value.is_some();
    let is_blamed =
        metric.mode == MetricMode::Enforce && own.iter().any(|(_, row)| is_breached(row));
    let of_primary = (round.has_primary && (is_blamed || metric.comparison.is_some()))
        .then(|| metric.of_primary());
    let primary = match of_primary.flatten() {
        Some(of_primary) => Some(ask(cx, round.scope, &of_primary)?),
        None => None,
    };
    let ((reading, mut check), mut primarys_breach) = (own?, None);
    let is_within_limits = check.outcome == CheckOutcome::Passed && check.message.is_none();
    match (primary, metric.comparison.filter(|_| is_within_limits)) {
        (Some((primarys, _)), Some(comparison)) => {
            check = judge::compared(metric, comparison, &reading, &primarys)
        }
        (Some((_, primarys)), None) => {
            check.primary = primarys.value;
            primarys_breach = primarys
                .message
                .clone()
                .filter(|_| is_blamed && is_breached(&primarys));
        }
        (None, Some(_)) if metric.bounds == crate::plan::Bounds::NONE => {
            check.message = Some("it is not compared, because the primary has no requests".into())
        }
        (None, _) => {}
    }
    Some(Row {
        check,
        primarys_breach,
    })
}
