//! `analysis.afterPromotion`: the checks that go on against the promoted primary.
//!
//! No side is left to compare with, so they go by the [`Baseline`]. Missing data fails nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::cadence::Cadence;
use super::checks::metrics::ask;
use super::symptom::{Health, Symptom};
use super::{Analysis, judge, meter};
use crate::api::{Check, CheckOutcome, MetricMode};
use crate::guard::{Drift, ErrorLimit};
use crate::plan::Metric;
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Pause;
use crate::text::{excerpt, percent};
use crate::time::Timestamp;

const MAX_CAUSE_BYTES: usize = 400;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    began: Timestamp,
    rounds: Cadence,
    looks: Cadence,
    /// All requests before this are counted.
    counted_until: Timestamp,
    /// How many rounds in a row each metric has failed.
    failures: BTreeMap<String, u32>,
    /// The same for a primary whose pods have all turned unready by themselves.
    rounds_down: u32,
    drift: Drift,
    /// Some check has had data.
    has_seen: bool,
    suspicion: Option<String>,
}

/// Why a promoted revision has failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relapse {
    pub symptom: Symptom,
    /// Part of a sentence.
    pub cause: String,
}

/// After an undo, the revision that is back is asked whether it fails in the same way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aftermath {
    symptom: Symptom,
    scope: Scope,
}

impl Watch {
    pub fn has_seen(&self) -> bool {
        self.has_seen
    }

    pub fn suspicion(&self) -> Option<&str> {
        self.suspicion.as_deref()
    }

    /// Gives the rows of a round that has ended. A window must hold nothing from before the promotion.
    fn run_round(&mut self, cx: &mut Context, baseline: &Baseline) -> Option<Vec<Check>> {
        let scope = self.rounds.due(cx, cx.plan.interval)?;
        let asked_at = cx.now - cx.calls.time_in(scope, cx.now);
        let metrics = cx.plan.metrics.iter().filter_map(Metric::of_promoted);
        let metrics =
            Vec::from_iter(metrics.filter(|metric| self.began + metric.window <= asked_at));
        let rows = Vec::from_iter(metrics.iter().map(|metric| {
            let widened = Metric {
                bounds: baseline.bounds(metric),
                ..metric.clone()
            };
            Some(judge::with_trend(
                ask(cx, scope, &widened)?.1,
                &cx.old_status.checks,
            ))
        }));
        let mut rows = rows.into_iter().collect::<Option<Vec<_>>>()?;
        self.rounds.advance(cx, cx.plan.interval);
        for (row, metric) in rows.iter_mut().zip(&metrics) {
            let decides = metric.mode == MetricMode::Enforce && !baseline.was_failing(metric);
            self.has_seen |= decides && row.value.is_some();
            match row.outcome {
                CheckOutcome::Failed if decides => {
                    *self.failures.entry(row.name.clone()).or_default() += 1
                }
                CheckOutcome::Failed => row.outcome = CheckOutcome::Reported,
                CheckOutcome::Passed => drop(self.failures.remove(&row.name)),
                _ => {}
            }
        }
        let pods = cx
            .observed
            .primary
            .found()
            .and_then(|side| side.diagnosis.as_ref());
        let has_crashed =
            cx.observed.primary.is_down() && pods.is_some_and(|it| it.has_turned_unready);
        self.rounds_down = (self.rounds_down + 1) * u32::from(has_crashed && !baseline.was_down);
        Some(rows)
    }

    fn look(&mut self, cx: &mut Context, limit: ErrorLimit) -> Option<()> {
        let (guard, lag) = (cx.plan.enforcing_guard()?, cx.plan.counters.as_ref()?.lag);
        let scope = self.looks.due(cx, guard.look)?;
        let asked_at = cx.now - cx.calls.time_in(scope, cx.now);
        let period = (asked_at - lag)
            .since(self.counted_until)
            .min(guard.patience);
        let answer = meter::count_primary(cx, scope, period, asked_at)?;
        self.looks.advance(cx, guard.look);
        // A period without a scrape becomes part of the next.
        let counts = answer.ok().filter(|counts| counts.requests > 0)?;
        (self.counted_until, self.has_seen) = (asked_at - lag, true);
        self.drift.add(guard, limit, &counts, period);
        Some(())
    }
}

impl Analysis {
    pub fn watch(&self) -> Option<&Watch> {
        self.watch.as_ref()
    }

    /// Whether the revision before had no ready pod, or failed most of its requests.
    pub fn was_primary_broken(&self) -> bool {
        self.baseline
            .iter()
            .any(|it| it.was_down || it.error_rate() > Some(0.5))
    }

    pub fn begin_watch(&mut self, now: Timestamp) {
        self.watch = Some(Watch {
            began: now,
            rounds: Cadence::default(),
            looks: Cadence::default(),
            counted_until: now,
            failures: BTreeMap::new(),
            rounds_down: 0,
            drift: Drift::default(),
            has_seen: false,
            suspicion: None,
        });
    }

    pub fn end_watch(&mut self, cx: &mut Context) -> Option<Watch> {
        cx.clocks.forget_pause(Pause::Watch);
        self.watch.take()
    }

    /// Keeps the watch's checks going, and tells when they have failed.
    pub fn run_watch(&mut self, cx: &mut Context) -> Option<Relapse> {
        let (watch, baseline) = (self.watch.as_mut()?, self.baseline.get_or_insert_default());
        (watch.began, watch.counted_until) =
            (watch.began.min(cx.now), watch.counted_until.min(cx.now));
        if let Some(rows) = watch
            .run_round(cx, baseline)
            .filter(|rows| !rows.is_empty())
        {
            self.evidence.metrics.rows = rows;
        }
        let during = self
            .guard_state
            .as_ref()
            .and_then(|it| it.meter.primarys_error_rate());
        let before = baseline
            .error_rate()
            .into_iter()
            .chain(during)
            .reduce(f64::max);
        let limit = before
            .zip(cx.plan.enforcing_guard())
            .map(|(before, guard)| (before, ErrorLimit::of_watch(before, guard)));
        if let Some((_, limit)) = limit {
            watch.look(cx, limit);
        }

        let needed = cx.plan.watch_threshold();
        let in_a_row = |rounds: u32| {
            format!("in {rounds} of the {needed} rounds in a row that fail a release")
        };
        let failing = self
            .evidence
            .metrics
            .rows
            .iter()
            .filter(|row| row.outcome == CheckOutcome::Failed);
        let metrics = failing.filter_map(|row| {
            let rounds = *watch.failures.get(&row.name)?;
            let cause = format!("{}, {}", judge::describe(row), in_a_row(rounds));
            Some((
                rounds >= needed,
                Symptom::Metrics(vec![row.name.clone()]),
                cause,
            ))
        });
        let errors = limit.filter(|_| watch.drift.looks_worse()).map(|(before, limit)| {
            let cause = format!(
                "the primary fails {} of its requests, against {} before the release and a limit of {}",
                watch.drift.counts().failures(),
                percent(before),
                percent(limit.share())
            );
            (watch.drift.is_worse(), Symptom::Errors(limit), cause)
        });
        let pods = (watch.rounds_down > 0).then(|| {
            let cause = format!(
                "the primary has no ready pod, {}",
                in_a_row(watch.rounds_down)
            );
            (watch.rounds_down >= needed, Symptom::Pods, cause)
        });
        let gravest = pods
            .into_iter()
            .chain(errors)
            .chain(metrics)
            .max_by_key(|(is_verdict, ..)| *is_verdict);
        watch.suspicion = gravest
            .as_ref()
            .map(|(.., cause)| excerpt(cause, MAX_CAUSE_BYTES));
        let (_, symptom, _) = gravest.filter(|(is_verdict, ..)| *is_verdict)?;
        Some(Relapse {
            symptom,
            cause: watch.suspicion.clone()?,
        })
    }

    pub fn begin_aftermath(&mut self, cx: &mut Context, symptom: Symptom) {
        self.aftermath = Some(Aftermath {
            symptom,
            scope: cx.calls.fresh_scope(),
        });
    }

    /// Asks once, when no window holds the undone revision's requests any more. Gives what is still wrong.
    pub fn run_aftermath(&mut self, cx: &mut Context) -> Option<String> {
        let Aftermath { symptom, scope } = self.aftermath.as_ref()?;
        cx.pause(Pause::Recovery).ok()?;
        let health = symptom.probe(cx, *scope, Metric::of_promoted)?;
        self.aftermath = None;
        cx.clocks.forget_pause(Pause::Recovery);
        match health {
            Health::Bad(why) => Some(excerpt(&why, MAX_CAUSE_BYTES)),
            Health::Good | Health::Unknown(_) => None,
        }
    }
}
