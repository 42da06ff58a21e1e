//! `guard.memory`: tells a leak from a cache that fills, and from a heap that is collected.
//!
//! The readings are cut into thirds, and only the lowest of each counts. A leak lifts those at a
//! pace that does not fall. Growth up to what the primary uses is a warm-up.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Finding;
use crate::api::GuardFinding;
use crate::messages::MemoryUse;
use crate::text::rounded;
use crate::time::{Timestamp, human};

const MAX_CONTAINERS: usize = 4;
/// In `patience`. Twice as many are kept.
const READINGS: u32 = 8;
const MIB: f64 = 1024.0 * 1024.0;
/// Slower growth is left to the next release: it takes longer than this to reach the limit, or to
/// triple where there is none.
const HORIZON: Duration = Duration::from_hours(6);
/// In bytes a second. An allocator's own noise is as large.
const LEAST_PACE: f64 = MIB / 60.0;
const ABOVE_PRIMARY: f64 = 1.1;
const TIMES_PRIMARYS_PACE: f64 = 3.0;
/// The share of its earlier pace that growth must keep to be suspected or condemned, and to stay suspect.
const STEADY: f64 = 0.75;
const FADING: f64 = 0.4;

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

/// In bytes a second: from the first third to the second, from there to the last, and since.
fn paces(readings: &[Reading], side: fn(&Reading) -> u64) -> Option<[f64; 3]> {
    let floor = |third: usize| {
        let part = &readings[third * readings.len() / 3..(third + 1) * readings.len() / 3];
        part.iter().min_by_key(|reading| side(reading))
    };
    let pace = |from: &Reading, to: &Reading| {
        (side(to) as f64 - side(from) as f64) / to.0.since(from.0).as_secs_f64()
    };
    let (first, second, last) = (floor(0)?, floor(1)?, floor(2)?);
    Some([
        pace(first, second),
        pace(second, last),
        pace(last, readings.last()?),
    ])
}

impl Container {
    fn add(&mut self, used: &MemoryUse, now: Timestamp, patience: Duration) {
        self.readings.retain(|reading| {
            reading.0 < now && now.since(reading.0) <= patience.saturating_mul(2)
        });
        // The newest is always kept, and replaces one that had come too soon.
        if let [.., before, last] = self.readings[..]
            && last.0.since(before.0) < patience / (READINGS + 1)
        {
            self.readings.pop();
        }
        self.readings.push(Reading(now, used.canary, used.primary));
    }

    fn judge(&mut self, name: &str, limit: Option<u64>, patience: Duration) -> Option<Finding> {
        let suspect_since = self.suspect_since.take();
        let (&Reading(began, ..), &Reading(now, used, _)) =
            self.readings.first().zip(self.readings.last())?;
        let [earlier, pace, latest] =
            paces(&self.readings, |it| it.1).filter(|_| now.since(began) >= patience / 2)?;
        let [_, primarys_pace, _] = paces(&self.readings, |it| it.2)?;
        let primarys = self.readings.iter().map(|it| it.2).max()?;
        let room = limit.map_or(2 * used, |limit| limit.saturating_sub(used)) as f64;
        let grows = pace
            >= LEAST_PACE
                .max(room / HORIZON.as_secs_f64())
                .max(TIMES_PRIMARYS_PACE * primarys_pace);
        let is_steady = earlier > 0.0 && pace >= STEADY * earlier;
        let goes_on = suspect_since.is_some() && pace >= FADING * earlier;
        if !grows || !(is_steady || goes_on) || used as f64 <= ABOVE_PRIMARY * primarys as f64 {
            return None;
        }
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
        // With one reading in the last third, `latest` is not a number.
        let has_stopped = latest < FADING * pace;
        Some(
            match now.since(since) >= patience && is_steady && !has_stopped {
                true => (GuardFinding::Worse, words),
                false => (
                    GuardFinding::Suspect,
                    format!(
                        "{words} It counts once it has gone on for {}.",
                        human(patience)
                    ),
                ),
            },
        )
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
