//! How the primary did before the release, which the guard and the watch go by. It holds no step up.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, serde_as};

use super::checks::metrics::ask;
use super::{Analysis, meter};
use crate::api::CheckOutcome;
use crate::messages::Counts;
use crate::plan::{Bounds, Metric};
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::time::Timestamp;

const PERIOD: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Baseline {
    /// The scope of the step in which it was last asked.
    asked_in: Option<Scope>,
    /// Its requests and errors in the minutes before the rollout.
    counts: Option<[u64; 2]>,
    /// For a watch: each metric at the beginning of the steps.
    metrics: BTreeMap<String, Values>,
    /// It had no ready pod when it was first asked.
    pub was_down: bool,
}

/// Stored as text, because an API server need not give a fraction back as it was written.
#[serde_as]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Values {
    #[serde_as(as = "DisplayFromStr")]
    lowest: f64,
    #[serde_as(as = "DisplayFromStr")]
    highest: f64,
    /// The first of them was out of bounds.
    was_failing: bool,
}

impl Baseline {
    pub fn error_rate(&self) -> Option<f64> {
        let [requests, errors] = self.counts.filter(|[requests, _]| *requests > 0)?;
        Some(
            Counts {
                requests,
                errors,
                durations: None,
            }
            .error_rate(),
        )
    }

    pub fn was_failing(&self, metric: &Metric) -> bool {
        self.metrics
            .get(&metric.name)
            .is_some_and(|it| it.was_failing)
    }

    /// The metric's bounds, widened to whatever the primary has shown.
    pub fn bounds(&self, metric: &Metric) -> Bounds {
        let Bounds { min, max } = metric.bounds;
        self.metrics
            .get(&metric.name)
            .map_or(metric.bounds, |shown| Bounds {
                min: min.map(|min| min.min(shown.lowest)),
                max: max.map(|max| max.max(shown.highest)),
            })
    }
}

impl Analysis {
    /// Asks the primary once in each step. `started` is when the rollout did.
    pub fn follow_primary(&mut self, cx: &mut Context, started: Timestamp) {
        if cx.plan.guard.is_none() && cx.plan.watch.is_none() {
            return;
        }
        let (scope, baseline) = (self.step_scope, self.baseline.get_or_insert_default());
        let metrics = Vec::from_iter(cx.plan.metrics.iter().filter_map(Metric::of_promoted));
        let lacks_counts = cx.plan.guard.is_some() && baseline.counts.is_none();
        if baseline.asked_in == Some(scope)
            || baseline.asked_in.is_some() && metrics.is_empty() && !lacks_counts
        {
            return;
        }
        let counts = lacks_counts.then(|| meter::count_primary(cx, scope, PERIOD, started));
        let rows = Vec::from_iter(metrics.iter().map(|metric| ask(cx, scope, metric)));
        if matches!(counts, Some(None)) || rows.iter().any(Option::is_none) {
            return;
        }
        baseline.was_down |=
            baseline.asked_in.replace(scope).is_none() && cx.observed.primary.is_down();
        if let Some(Some(Ok(counts))) = counts {
            baseline.counts = Some([counts.requests, counts.errors]);
        }
        for (_, row) in rows.into_iter().flatten() {
            let Some(value) = row.value else { continue };
            let first = Values {
                lowest: value,
                highest: value,
                was_failing: row.outcome == CheckOutcome::Failed,
            };
            let shown = baseline.metrics.entry(row.name).or_insert(first);
            (shown.lowest, shown.highest) = (shown.lowest.min(value), shown.highest.max(value));
        }
    }
}
