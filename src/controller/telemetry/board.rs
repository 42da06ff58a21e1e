//! The series of each Canary. They are made from one row when they are scraped, and go with it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;

use super::{Labels, SHORT_BUCKETS};
use crate::api::{CanaryRequests, Check, Outcome, PastRollout, Phase, Reason};
use crate::controller::Clock;
use crate::controller::cache::Key;
use crate::object::primary_name;
use crate::plan::Plan;
use crate::query::builtin::Builtin;
use crate::rollout::Decision;
use crate::time::Timestamp;

pub struct Board {
    clock: Clock,
    /// The key is the uid. Rows are shared, so that a scrape holds the lock only for a moment.
    rows: Mutex<HashMap<String, Arc<Row>>>,
}

#[derive(Clone, Default)]
struct Row {
    namespace: String,
    name: String,
    /// Flagger's series go by this name. `None` for a Canary that has never had a usable spec.
    target: Option<String>,
    phase: Option<Phase>,
    reason: Option<Reason>,
    weight: i64,
    waiting: Option<(String, Timestamp)>,
    ends_by: Option<Timestamp>,
    values: Vec<(String, f64)>,
    rounds: Option<Histogram>,
    /// Counts the rollouts of each outcome, strategy and `analysis_status`.
    ends: Vec<((Outcome, &'static str, &'static str), u64)>,
}

impl Board {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            rows: Mutex::default(),
        }
    }

    pub fn update(
        &self,
        (key, uid): (&Key, &str),
        plan: Option<&Plan>,
        decision: &Decision,
        ended: &[&PastRollout],
    ) {
        let (status, mut rows) = (&decision.status, self.rows.lock());
        let row = Arc::make_mut(rows.entry(uid.into()).or_default());
        (row.namespace, row.name) = (key.namespace.clone(), key.name.clone());
        (row.phase, row.reason, row.ends_by) = (status.phase, status.reason, status.ends_by);
        row.waiting = status
            .waiting
            .as_ref()
            .map(|it| (it.subject.clone(), it.deadline));
        let requests = status.rollout.as_ref().and_then(|rollout| rollout.requests);
        row.weight = match (status.canary_weight, requests) {
            // An A/B test has no weight in status, and 100 here.
            (0, Some(CanaryRequests::Matching)) => 100,
            (weight, _) => weight,
        };
        if !status.checks.is_empty() {
            row.values = status.checks.iter().filter_map(last_value).collect();
        }
        if let Some(took) = decision.round_took {
            let rounds = row
                .rounds
                .get_or_insert_with(|| Histogram::new(SHORT_BUCKETS));
            rounds.observe(took.as_secs_f64());
        }
        let is_refused =
            status.reason == Some(Reason::InvalidSpec) && status.last_promoted_spec.is_none();
        let Some(plan) = plan.filter(|_| !is_refused) else {
            return;
        };
        row.target = Some(plan.target.clone());
        // From zero, so that `increase` sees the first of each.
        for outcome in [Outcome::Succeeded, Outcome::Failed] {
            let is_skipped = plan.skip_analysis && outcome == Outcome::Succeeded;
            let kind = (
                outcome,
                strategy(plan),
                if is_skipped { "skipped" } else { "completed" },
            );
            let count = ended.iter().filter(|past| past.outcome == outcome).count() as u64;
            match row.ends.iter_mut().find(|(known, _)| *known == kind) {
                Some((_, so_far)) => *so_far += count,
                None => row.ends.push((kind, count)),
            }
        }
    }

    pub fn remove(&self, uid: &str) {
        self.rows.lock().remove(uid);
    }
}

/// Flagger gives this one in seconds.
fn last_value(check: &Check) -> Option<(String, f64)> {
    let value = check.value.or(check.trend.last().copied())?;
    let is_duration = Builtin::named(&check.name).is_some_and(|it| it != Builtin::SuccessRate);
    Some((
        check.name.clone(),
        if is_duration { value / 1000.0 } else { value },
    ))
}

fn strategy(plan: &Plan) -> &'static str {
    match plan.strategy.iterations {
        0 => "canary",
        _ if plan.strategy.is_ab_test() => "ab-testing",
        _ => "blue-green",
    }
}

impl fmt::Debug for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Board").finish_non_exhaustive()
    }
}

impl Collector for Board {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let rows: Vec<_> = self.rows.lock().values().cloned().collect();
        encode_flaggers(&mut encoder, &rows)?;
        encode_own(&mut encoder, &rows, self.clock.now())
    }
}

fn family<M: EncodeMetric + TypedMetric>(
    encoder: &mut DescriptorEncoder,
    (name, help): (&str, &str),
    series: impl Iterator<Item = (Labels, M)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, M::TYPE)?;
    for (labels, metric) in series {
        metric.encode(family.encode_family(&labels)?)?;
    }
    Ok(())
}

fn labels<const N: usize>(name: &str, row: &Row, more: [(&'static str, &str); N]) -> Labels {
    let all = [("name", name), ("namespace", &row.namespace)]
        .into_iter()
        .chain(more);
    all.map(|(label, value)| (label, value.into())).collect()
}

fn encode_flaggers(to: &mut DescriptorEncoder, rows: &[Arc<Row>]) -> fmt::Result {
    let (mut targets, mut counts) = (BTreeMap::new(), BTreeMap::<_, i64>::new());
    for row in rows {
        if let Some(target) = &row.target {
            // Targets of two kinds can share a name, and a series may come only once.
            targets.insert((&row.namespace, target.as_str()), &**row);
            *counts.entry(&row.namespace).or_default() += 1;
        }
    }
    let rows = || targets.iter().map(|((_, target), row)| (*target, *row));
    let totals = counts
        .into_iter()
        .map(|(at, n)| (vec![("namespace", at.clone())], ConstGauge::new(n)));
    family(
        to,
        ("flagger_canary_total", "The number of Canaries."),
        totals,
    )?;
    let statuses = rows().map(|(target, row)| {
        let code: i64 = match row.phase {
            Some(Phase::Progressing) => 0,
            Some(Phase::Failed) => 2,
            _ => 1,
        };
        (labels(target, row, []), ConstGauge::new(code))
    });
    family(
        to,
        (
            "flagger_canary_status",
            "0 if Progressing, 2 if Failed, else 1.",
        ),
        statuses,
    )?;
    let weights = rows().flat_map(|(target, row)| {
        let sides = [
            (primary_name(target), 100 - row.weight),
            (target.into(), row.weight),
        ];
        sides.map(|(workload, weight)| {
            let labels = vec![("workload", workload), ("namespace", row.namespace.clone())];
            (labels, ConstGauge::new(weight))
        })
    });
    family(
        to,
        ("flagger_canary_weight", "Each side's share of the traffic."),
        weights,
    )?;
    let rounds =
        rows().filter_map(|(target, row)| Some((labels(target, row, []), row.rounds.clone()?)));
    family(
        to,
        ("flagger_canary_duration_seconds", "One round of checks."),
        rounds,
    )?;
    let values = rows().flat_map(|(target, row)| {
        let values = row.values.iter();
        values.map(move |(name, value)| {
            (
                labels(target, row, [("metric", name)]),
                ConstGauge::new(*value),
            )
        })
    });
    family(
        to,
        ("flagger_canary_metric_analysis", "A metric's last value."),
        values,
    )?;
    for (outcome, descriptor) in [
        (
            Outcome::Succeeded,
            ("flagger_canary_successes", "Promotions."),
        ),
        (
            Outcome::Failed,
            (
                "flagger_canary_failures",
                "Rollbacks and failed promotions.",
            ),
        ),
    ] {
        let ends = rows().flat_map(|(target, row)| {
            let ends = row.ends.iter().filter(move |(kind, _)| kind.0 == outcome);
            ends.map(move |((_, strategy, analysis), count)| {
                let more = [
                    ("deployment_strategy", *strategy),
                    ("analysis_status", analysis),
                ];
                (labels(target, row, more), ConstCounter::new(*count))
            })
        });
        family(to, descriptor, ends)?;
    }
    Ok(())
}

fn encode_own(to: &mut DescriptorEncoder, rows: &[Arc<Row>], now: Timestamp) -> fmt::Result {
    let one = |row: &Row, label, value: String| {
        (
            labels(&row.name, row, [(label, &value)]),
            ConstGauge::new(1_i64),
        )
    };
    let phases = rows
        .iter()
        .filter_map(|row| Some(one(row, "phase", row.phase?.to_string())));
    family(
        to,
        ("serin_canary_phase", "1 for the present phase."),
        phases,
    )?;
    let reasons = rows
        .iter()
        .filter_map(|row| Some(one(row, "reason", row.reason?.to_string())));
    family(
        to,
        ("serin_canary_reason", "1 for the present reason."),
        reasons,
    )?;
    let until = |at: Timestamp| ConstGauge::new((at.as_micros() - now.as_micros()) as f64 / 1e6);
    let deadlines = rows.iter().filter_map(|row| {
        let (subject, deadline) = row.waiting.as_ref()?;
        Some((
            labels(&row.name, row, [("waiting_for", subject)]),
            until(*deadline),
        ))
    });
    let help = "Until the nearest deadline; negative once it is overdue.";
    family(to, ("serin_canary_seconds_to_deadline", help), deadlines)?;
    let ends = rows
        .iter()
        .filter_map(|row| Some((labels(&row.name, row, []), until(row.ends_by?))));
    family(
        to,
        ("serin_canary_seconds_to_end", "Until status.endsBy."),
        ends,
    )
}
