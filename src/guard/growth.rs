//! `guard.memory`: tells a leak from a cache that fills, and from a heap that is collected.
//!
//! A cache grows ever more slowly, and a leak does not. So growth fails a release only once the
//! readings rule out that it slows down. Growth up to what the primary uses is a warm-up.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Finding;
use super::curve::Curve;
use crate::api::GuardFinding;
use crate::messages::MemoryUse;
use crate::text::rounded;
use crate::time::{Timestamp, human};

const MAX_CONTAINERS: usize = 4;
/// The most that are kept of each `patience`.
const READINGS: u32 = 5;
/// In `patience`, back from now. The short span leaves a warm-up behind, and the long one sees through noise.
const SPANS: [f64; 3] = [1.5, 3.0, 6.0];
const MIB: f64 = 1024.0 * 1024.0;
/// Slower growth is left to the next release: it takes longer than this to reach the limit, or to
/// triple where there is none.
const HORIZON: Duration = Duration::from_hours(6);
/// In bytes a second. An allocator's own noise is as large.
const LEAST_PACE: f64 = MIB / 60.0;
const ABOVE_PRIMARY: f64 = 1.1;
const TIMES_PRIMARYS_PACE: f64 = 3.0;
/// In `patience`: the time in which the slowest cache that is told from a leak fills by two thirds.
const SLOWEST_CACHE: f64 = 8.0;

/// When, and the bytes of the canary and the primary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Reading(Timestamp, u64, u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    readings: Vec<Reading>,
    suspect_since: Option<Timestamp>,
}

/// By the container's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Growth(BTreeMap<String, Container>);

/// The canary's growth in one span, where it stands out and has not been seen to slow down.
struct Rise {
    /// In bytes a second.
    pace: f64,
    /// The readings rule out that it slows down as a cache does.
    is_steady: bool,
}

impl Rise {
    fn of(readings: &[Reading], room: f64, patience: Duration) -> Option<Self> {
        let (&Reading(began, ..), &Reading(now, used, _)) =
            readings.first().zip(readings.last())?;
        let primarys = readings.iter().map(|it| it.2).max()?;
        if now.since(began) < patience / 2 || used as f64 <= ABOVE_PRIMARY * primarys as f64 {
            return None;
        }
        let curve = |side: fn(&Reading) -> u64| {
            let point = |it: &Reading| (it.0.since(began).as_secs_f64(), side(it) as f64);
            Curve::through(&Vec::from_iter(readings.iter().map(point)))
        };
        let (Curve { pace, slowing }, primary) = (curve(|it| it.1)?, curve(|it| it.2)?);
        let stands_out = pace.least() >= LEAST_PACE.max(room / HORIZON.as_secs_f64())
            && pace.value >= TIMES_PRIMARYS_PACE * primary.pace.value;
        let allowed = pace.value / (SLOWEST_CACHE * patience.as_secs_f64());
        (stands_out && slowing.is_none_or(|it| it.least() <= allowed)).then(|| Self {
            pace: pace.value,
            is_steady: slowing.is_some_and(|it| it.most() <= allowed),
        })
    }
}

impl Container {
    fn add(&mut self, used: &MemoryUse, now: Timestamp, patience: Duration) {
        self.readings.retain(|reading| {
            reading.0 < now
                && now.since(reading.0).as_secs_f64() <= SPANS[2] * patience.as_secs_f64()
        });
        // The kubelet measures less often than it is asked.
        let repeats = |last: &Reading| last.1 == used.canary && now.since(last.0) < patience / 2;
        if self.readings.last().is_some_and(repeats) {
            return;
        }
        // The newest is always kept, and replaces one that had come too soon.
        if let [.., before, last] = self.readings[..]
            && last.0.since(before.0) < patience / READINGS
        {
            self.readings.pop();
        }
        self.readings.push(Reading(now, used.canary, used.primary));
    }

    fn judge(&mut self, name: &str, limit: Option<u64>, patience: Duration) -> Option<Finding> {
        let suspect_since = self.suspect_since.take();
        let &Reading(now, used, _) = self.readings.last()?;
        let room = limit.map_or(used.saturating_mul(2), |limit| limit.saturating_sub(used)) as f64;
        let latest = |span: f64| {
            let is_older =
                |it: &Reading| now.since(it.0).as_secs_f64() > span * patience.as_secs_f64();
            &self.readings[self.readings.partition_point(is_older)..]
        };
        let rises = SPANS
            .into_iter()
            .filter_map(|span| Rise::of(latest(span), room, patience));
        let Rise { pace, is_steady } = rises.max_by_key(|rise| rise.is_steady)?;
        let primarys = latest(SPANS[0]).iter().map(|it| it.2).max()?;
        let since = *self
            .suspect_since
            .insert(suspect_since.map_or(now, |since| since.min(now)));
        let mib = |bytes: f64| format!("{} MiB", rounded(bytes / MIB));
        let end = limit.map_or("It has no limit.".into(), |limit| {
            let left = Duration::from_mins((room / pace / 60.0).ceil() as u64);
            format!(
                "At that pace it reaches its limit of {} within {}.",
                mib(limit as f64),
                human(left)
            )
        });
        let words = format!(
            "The memory of the canary's container {name} grows by {} a minute, and is at {}. The primary's is at most {}. {end}",
            mib(60.0 * pace),
            mib(used as f64),
            mib(primarys as f64)
        );
        Some(match now.since(since) >= patience && is_steady {
            true => (GuardFinding::Worse, words),
            false => (
                GuardFinding::Suspect,
                format!(
                    "{words} It counts once it has gone on for {}, and plainly does not slow down.",
                    human(patience)
                ),
            ),
        })
    }
}

impl Growth {
    pub fn add(
        &mut self,
        seen: &[MemoryUse],
        limits: &BTreeMap<String, u64>,
        now: Timestamp,
        patience: Duration,
    ) -> Finding {
        let mut largest = Vec::from_iter(seen);
        largest.sort_by_key(|used| std::cmp::Reverse(used.canary));
        largest.truncate(MAX_CONTAINERS);
        self.0
            .retain(|name, _| largest.iter().any(|used| used.container == *name));
        let mut findings = Vec::new();
        for used in largest {
            let container = self.0.entry(used.container.clone()).or_default();
            container.add(used, now, patience);
            findings.extend(container.judge(
                &used.container,
                limits.get(&used.container).copied(),
                patience,
            ));
        }
        let mut firsts = self.0.values().filter_map(|it| it.readings.first());
        let worst = findings
            .into_iter()
            .max_by_key(|(finding, _)| *finding == GuardFinding::Worse);
        worst.unwrap_or_else(
            || match firsts.any(|first| now.since(first.0) >= patience / 2) {
                true => (
                    GuardFinding::Cleared,
                    "The canary's memory does not keep growing beyond the primary's.".into(),
                ),
                false => (
                    GuardFinding::Undecided,
                    format!(
                        "It takes {} to tell whether the canary's memory grows.",
                        human(patience / 2)
                    ),
                ),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds until a verdict within half an hour. The kubelet measures every 10 to 15 s, it is
    /// scraped every 30 s, and the signal looks every 15 s.
    fn verdict(seed: u32, mebibytes: impl Fn(f64) -> f64) -> Option<u32> {
        let (mut growth, limits) = (Growth::default(), [("app".into(), 512 << 20)].into());
        (30..1800).step_by(15).find(|second| {
            let scrape = second - (second + seed) % 30;
            let age = crate::digest::number_of(&serde_json::json!([seed, scrape])) % 13;
            let used = MemoryUse {
                container: "app".into(),
                canary: (MIB * mebibytes(f64::from(scrape.saturating_sub(age)))) as u64,
                primary: 100 << 20,
            };
            let now = Timestamp::default() + Duration::from_secs((*second).into());
            growth.add(&[used], &limits, now, Duration::from_mins(2)).0 == GuardFinding::Worse
        })
    }

    fn cache(seconds: f64, full_after: f64) -> f64 {
        100.0 + 200.0 * (1.0 - (-3.0 * seconds / full_after).exp())
    }

    #[test]
    fn a_new_cache_that_fills_within_twenty_minutes_is_seldom_taken_for_a_leak() {
        let blamed =
            (0..200).filter_map(|seed| verdict(seed, |at| cache(at, 6.0 * f64::from(seed + 1))));
        let blamed = Vec::from_iter(blamed);
        assert!(blamed.len() <= 4, "{blamed:?}");
    }

    #[test]
    fn a_leak_is_found_when_slow_after_a_warm_up_and_in_a_heap_that_is_collected() {
        type Leak = fn(f64) -> f64;
        let leaks: [(Leak, u32); 4] = [
            (|at| 100.0 + at / 2.0, 600),
            (|at| 100.0 + at / 12.0, 600),
            (|at| cache(at, 60.0) + at / 12.0, 800),
            (|at| 100.0 + at / 2.0 + 60.0 * (at / 40.0).fract(), 1800),
        ];
        for (index, (leak, within)) in leaks.into_iter().enumerate() {
            let seconds = Vec::from_iter((0..50).map(|seed| verdict(seed, leak)));
            assert!(
                seconds.iter().all(|it| it.is_some_and(|it| it <= within)),
                "{index}: {seconds:?}"
            );
        }
    }

    #[test]
    fn growth_that_has_stopped_is_no_leak() {
        assert_eq!(verdict(0, |at| 100.0 + at.min(150.0)), None);
    }
}
