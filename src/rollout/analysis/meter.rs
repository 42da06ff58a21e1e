//! Counts both sides' requests, one period after the other. The end of the last period is stored in
//! the same write as its counts, so a crash neither loses nor repeats a request.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Served;
use crate::messages::{Counts, Sample};
use crate::plan::{Counters, Marks};
use crate::rollout::calls::{Count, Scope};
use crate::rollout::context::Context;
use crate::text::excerpt;
use crate::time::Timestamp;

const MAX_TROUBLE_BYTES: usize = 300;
/// JSON holds every whole number up to this exactly.
const LARGEST_TOTAL: u64 = 1 << 53;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meter {
    /// All before this is counted. `None` while nothing is to be.
    cursor: Option<Timestamp>,
    /// Where the cursor started.
    #[serde(skip_serializing_if = "Option::is_none")]
    began: Option<Timestamp>,
    /// The set of series that last had requests of the canary, or else any series of it.
    source: Option<usize>,
    /// The canary's.
    pub step_requests: u64,
    canary: Total,
    primary: Total,
    /// Why the latest query failed.
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Total {
    requests: u64,
    errors: u64,
    /// The requests whose duration is known, and its sum.
    timed: u64,
    micros: u64,
}

fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more).min(LARGEST_TOTAL);
}

impl Total {
    fn add(&mut self, counts: &Counts) {
        add(&mut self.requests, counts.requests);
        add(&mut self.errors, counts.errors);
        let timed = counts
            .durations
            .as_ref()
            .and_then(|it| Some((it.count, it.total_millis?)));
        if let Some((count, millis)) = timed {
            add(&mut self.timed, count);
            add(&mut self.micros, (millis * 1000.0) as u64);
        }
    }

    fn served(self, counters: &Counters) -> Served {
        Served {
            requests: self.requests,
            errors: counters.counts_errors().then_some(self.errors),
            mean_millis: self
                .micros
                .checked_div(self.timed)
                .map(|micros| micros as f64 / 1000.0),
        }
    }
}

pub(super) fn marks<'a>(cx: &Context<'a>) -> Marks<'a> {
    let sides = [&cx.observed.target, &cx.observed.primary].map(|side| side.found());
    let [canary, primary] = sides.map(|side| side.map_or("", |side| &side.mark));
    let [own, others] = sides.map(|side| {
        side.map(|side| side.ports.probes.clone())
            .unwrap_or_default()
    });
    Marks {
        canary,
        primary,
        probes: own.with_paths_of(&others),
        rules: &cx.observed.sole_rules,
    }
}

impl Meter {
    /// Counts from now on, unless it does already. A clock that was set back moves that time too.
    pub fn start(&mut self, now: Timestamp) {
        let cursor = self.cursor.map_or(now, |cursor| cursor.min(now));
        self.began = Some(self.began.map_or(cursor, |began| began.min(cursor)));
        self.cursor = Some(cursor);
    }

    pub fn stop(&mut self) {
        (self.cursor, self.began, self.trouble) = (None, None, None);
    }

    pub fn is_running(&self) -> bool {
        self.cursor.is_some()
    }

    pub fn has_series(&self) -> bool {
        self.source.is_some()
    }

    /// Asks once in this scope for all since the last count. `None` until the backend has answered.
    pub fn ask(
        &self,
        cx: &mut Context,
        scope: Scope,
        compares: bool,
    ) -> Option<Result<Sample, String>> {
        let counters = cx.plan.counters.as_ref()?;
        let since = self.cursor.unwrap_or(cx.now);
        let now = cx.now;
        let (began, marks) = (self.began.unwrap_or(since), marks(cx));
        let source = self.source.filter(|_| self.canary.requests > 0);
        let purpose = if compares { Count::Look } else { Count::Round };
        cx.calls.count(scope, purpose, || {
            counters.counting([began, since, now], &marks, compares, source)
        })
    }

    /// The same up to `until`, without waiting for samples that are stored late.
    pub fn glance(
        &self,
        cx: &mut Context,
        scope: Scope,
        purpose: Count,
        until: Timestamp,
    ) -> Option<Sample> {
        let (counters, marks) = (cx.plan.counters.as_ref()?, marks(cx));
        let times = [self.began?, self.cursor?, until];
        cx.calls
            .count(scope, purpose, || counters.glance(times, &marks))?
            .ok()
    }

    /// The share of the primary's requests that failed, if it has had any.
    pub fn primarys_error_rate(&self) -> Option<f64> {
        (self.primary.requests > 0)
            .then(|| self.primary.errors as f64 / self.primary.requests as f64)
    }

    /// Gives the sample, unless the query failed. Its period is then part of the next one.
    pub fn take_answer(&mut self, answer: Result<Sample, String>) -> Option<Sample> {
        self.trouble = answer
            .as_ref()
            .err()
            .map(|why| excerpt(&format!("counting requests: {why}"), MAX_TROUBLE_BYTES));
        let mut sample = answer.ok()?;
        let has_counted = self.canary.requests > 0;
        if has_counted && sample.source != self.source && sample.canary.requests > 0 {
            // The other series have counted some of these.
            (self.source, self.cursor) = (sample.source, Some(sample.until));
            (sample.since, sample.canary, sample.primary) =
                (sample.until, Counts::default(), Counts::default());
        } else if !has_counted {
            self.source = sample.source.or(self.source);
        }
        Some(sample)
    }

    /// Adds the sample to the totals, and moves the cursor past its period.
    pub fn count(&mut self, sample: &Sample) {
        self.cursor = self.cursor.map(|_| sample.until);
        add(&mut self.step_requests, sample.canary.requests);
        self.canary.add(&sample.canary);
        self.primary.add(&sample.primary);
    }

    /// The canary's, and the primary's if any were counted.
    pub fn served(&self, counters: &Counters) -> (Served, Option<Served>) {
        (
            self.canary.served(counters),
            (self.primary.requests > 0).then(|| self.primary.served(counters)),
        )
    }
}

/// Asks once in this scope for the primary's requests in a period that ends by `until`. `None`
/// until the backend has answered.
pub(super) fn count_primary(
    cx: &mut Context,
    scope: Scope,
    period: Duration,
    until: Timestamp,
) -> Option<Result<Counts, String>> {
    let Some(counters) = cx
        .plan
        .counters
        .as_ref()
        .filter(|_| cx.plan.guard.is_some())
    else {
        return Some(Err("the guard has been removed".into()));
    };
    let marks = marks(cx);
    let answer = cx.calls.count(scope, Count::Primary, || {
        counters.counting_primary(period, until, &marks)
    })?;
    Some(answer.map(|sample| sample.primary))
}
