//! The recent responses of a load, and the verdict on them.
//!
//! A step lasts an interval before it is checked. So the responses of the last interval are the
//! step's own, and older ones may be from a lower weight or from a time without pods.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Outcome;
use crate::text::{grouped, percent};
use crate::time::human;

/// For a caller that names none.
const DEFAULT_INTERVAL: Duration = Duration::from_mins(1);
/// An interval is counted in this many parts, which bounds the memory.
const SLICES: u32 = 100;

#[derive(Default)]
pub struct Tally(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    interval: Duration,
    /// The oldest first.
    slices: VecDeque<Slice>,
    last_shortfall: String,
    /// The last call held its step for want of responses, so all since then are that step's.
    is_awaited: bool,
}

struct Slice {
    began: Instant,
    requests: u64,
    unexpected: u64,
}

impl Counts {
    fn forget_before(&mut self, now: Instant) {
        let interval = self.interval;
        let old = self
            .slices
            .partition_point(|slice| now - slice.began > interval);
        self.slices.drain(..old);
    }
}

impl Tally {
    /// `None` if there is nothing to judge. `holds` says that the caller's step then waits.
    pub fn verdict(
        &self,
        interval: Option<Duration>,
        max_error_percent: f64,
        holds: bool,
    ) -> Option<Outcome> {
        let mut counts = self.0.lock();
        counts.interval = interval.unwrap_or(DEFAULT_INTERVAL);
        if !counts.is_awaited {
            counts.forget_before(Instant::now());
        }
        counts.is_awaited = holds && counts.slices.is_empty();
        let span = counts.slices.front()?.began.elapsed();
        let requests: u64 = counts.slices.iter().map(|slice| slice.requests).sum();
        let unexpected: u64 = counts.slices.iter().map(|slice| slice.unexpected).sum();
        let share = unexpected as f64 / requests as f64;
        let summary = format!(
            "{} of {} requests in the last {} failed",
            grouped(unexpected),
            grouped(requests),
            human(Duration::from_secs(span.as_secs() + 1))
        );
        Some(if 100.0 * share > max_error_percent {
            Err(format!(
                "{summary}, which is {} and over the {max_error_percent}% allowed. The last got {}",
                percent(share),
                counts.last_shortfall
            ))
        } else {
            Ok(summary)
        })
    }

    pub(super) fn add(&self, shortfall: Option<String>) {
        let mut counts = self.0.lock();
        let (now, width) = (Instant::now(), counts.interval / SLICES);
        let unexpected = u64::from(shortfall.is_some());
        match counts.slices.back_mut() {
            Some(slice) if now - slice.began <= width => {
                slice.requests += 1;
                slice.unexpected += unexpected;
            }
            _ => {
                counts.forget_before(now);
                counts.slices.push_back(Slice {
                    began: now,
                    requests: 1,
                    unexpected,
                });
            }
        }
        if let Some(shortfall) = shortfall {
            counts.last_shortfall = shortfall;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten responses a second.
    async fn respond(tally: &Tally, seconds: u32, shortfall: Option<&str>) {
        for _ in 0..seconds * 10 {
            tally.add(shortfall.map(String::from));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn what_came_before_the_step_neither_dilutes_nor_blames() {
        let tally = Tally::default();
        let verdict = |holds| tally.verdict(Some(Duration::from_secs(10)), 5.0, holds);
        assert_eq!(verdict(false), None);
        respond(&tally, 600, None).await;
        respond(&tally, 1, Some("status 500")).await;
        assert!(
            verdict(true)
                .unwrap()
                .unwrap_err()
                .starts_with("10 of 100 ")
        );
        respond(&tally, 30, Some("no response")).await;
        respond(&tally, 10, None).await;
        assert!(verdict(true).unwrap().unwrap().starts_with("0 of 100 "));
        assert!(tally.0.lock().slices.len() <= SLICES as usize + 1);
    }
}
