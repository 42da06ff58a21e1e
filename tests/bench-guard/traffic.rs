//! Random requests, and a Prometheus that scrapes each side every 15s at a phase of its own.

use std::f64::consts::SQRT_2;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Binomial, Distribution, Poisson};
use serin::messages::Reading;
use serin::plan::Metric;
use serin::sim::{Cluster, Counting, Counts, Durations, Sample, World};
use serin::time::Timestamp;

use crate::models::Model;

/// The step in time, the lag of a query, and the delay of a new weight.
pub const TICK_SECONDS: f64 = 5.0;
pub const USUAL_ERRORS: f64 = 0.0005;
const TICKS_PER_SCRAPE: usize = 3;
/// A window of a minute has its first and last sample this far apart.
const TICKS_IN_WINDOW: usize = 9;
const EDGES: [f64; 6] = [25.0, 50.0, 100.0, 250.0, 500.0, 1000.0];

/// What a model may go by.
pub struct Moment {
    /// Since the first weight.
    pub seconds: f64,
    pub weight: u8,
    pub canarys_requests: f64,
    /// For each of six pods: a number below 1 that holds for the whole rollout, and a state.
    pub luck: [f64; 6],
    pub bursting: [bool; 6],
    pub random: Xoshiro256PlusPlus,
}

pub struct Behaviour {
    pub errors: [f64; 2],
    /// The factor on a lognormal latency with a median of 40 ms.
    pub slowness: [f64; 2],
    /// The share of requests that take about 300 ms.
    pub tail: [f64; 2],
    /// The canary's requests count as harm.
    pub is_active: bool,
}

pub const HEALTHY: Behaviour = Behaviour {
    errors: [USUAL_ERRORS; 2],
    slowness: [1.0; 2],
    tail: [0.0; 2],
    is_active: true,
};

#[derive(Clone, Copy, Default)]
struct Counters {
    errors: u64,
    buckets: [u64; EDGES.len() + 1],
    millis: f64,
}

impl Counters {
    fn since(&self, earlier: &Self) -> Counts {
        let from = |bucket: usize| {
            self.buckets[bucket..].iter().sum::<u64>()
                - earlier.buckets[bucket..].iter().sum::<u64>()
        };
        let slower = EDGES
            .iter()
            .enumerate()
            .map(|(index, edge)| (*edge as u64 * 1000, from(index + 1)));
        Counts {
            requests: from(0),
            errors: self.errors - earlier.errors,
            durations: Some(Durations {
                count: from(0),
                total_millis: Some(self.millis - earlier.millis),
                slower_than: slower.collect(),
            }),
        }
    }
}

/// Of a lognormal latency: the bucket's share of the requests, and its part of their mean.
fn bucket(index: usize, median: f64, sigma: f64) -> [f64; 2] {
    let upper = EDGES.get(index).copied().unwrap_or(f64::INFINITY);
    let lower = index.checked_sub(1).map_or(0.0, |below| EDGES[below]);
    let below =
        |edge: f64, shift: f64| libm::erfc((shift - (edge / median).ln() / sigma) / SQRT_2) / 2.0;
    let between = |shift| below(upper, shift) - below(lower, shift);
    [
        between(0.0),
        median * (sigma * sigma / 2.0).exp() * between(sigma),
    ]
}

pub struct Traffic {
    model: Model,
    rate: f64,
    now: Moment,
    phases: [usize; 2],
    live: [Counters; 2],
    /// What Prometheus held at each tick from `origin` on.
    scraped: Vec<[Counters; 2]>,
    pub origin: Timestamp,
    /// The canary's requests while the fault was active.
    pub harm: u64,
}

impl Traffic {
    pub fn new(model: Model, rate: f64, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self {
            model,
            rate,
            phases: [(); 2].map(|()| random.random_range(0..TICKS_PER_SCRAPE)),
            now: Moment {
                seconds: 0.0,
                weight: 0,
                canarys_requests: 0.0,
                luck: random.random(),
                bursting: [false; 6],
                random,
            },
            live: Default::default(),
            scraped: vec![Default::default()],
            origin: Timestamp::default(),
            harm: 0,
        }
    }

    /// One tick.
    pub fn serve(&mut self, weight: u8) {
        (self.now.seconds, self.now.weight) = (self.now.seconds + TICK_SECONDS, weight);
        let (behaviour, mut scraped) = (self.model.1(&mut self.now), *self.scraped.last().unwrap());
        for (side, share) in [weight, 100 - weight].into_iter().enumerate() {
            let requests = self.answer(
                side,
                self.rate * TICK_SECONDS * f64::from(share) / 100.0,
                &behaviour,
            );
            if side == 0 {
                self.now.canarys_requests += requests as f64;
                self.harm += requests * u64::from(behaviour.is_active);
            }
            if (self.scraped.len() + self.phases[side]).is_multiple_of(TICKS_PER_SCRAPE) {
                scraped[side] = self.live[side];
            }
        }
        self.scraped.push(scraped);
    }

    fn answer(&mut self, side: usize, expected: f64, behaviour: &Behaviour) -> u64 {
        let (counters, random, tail) = (
            &mut self.live[side],
            &mut self.now.random,
            behaviour.tail[side],
        );
        let mut requests = 0;
        for (index, total) in counters.buckets.iter_mut().enumerate() {
            let (usual, slow) = (
                bucket(index, 40.0 * behaviour.slowness[side], 0.5),
                bucket(index, 300.0, 0.3),
            );
            let [share, millis] = [0, 1].map(|part| (1.0 - tail) * usual[part] + tail * slow[part]);
            let count =
                Poisson::new(expected * share).map_or(0.0, |arrivals| arrivals.sample(random));
            counters.millis += count * millis / share.max(f64::MIN_POSITIVE);
            *total += count as u64;
            requests += count as u64;
        }
        counters.errors += Binomial::new(requests, behaviour.errors[side])
            .unwrap()
            .sample(random);
        requests
    }
}

impl World for Traffic {
    fn counts(&self, counting: &Counting, _: &Cluster) -> (Duration, Result<Sample, String>) {
        let at = |time: Timestamp| {
            &self.scraped[(time.since(self.origin).as_secs_f64() / TICK_SECONDS) as usize]
        };
        let [canary, primary] =
            [0, 1].map(|side| at(counting.until)[side].since(&at(counting.since)[side]));
        (
            Duration::ZERO,
            Ok(Sample {
                source: Some(0),
                canary,
                primary,
                ..counting.empty_sample()
            }),
        )
    }

    fn metric(&self, metric: &Metric, _: &Cluster) -> (Duration, Reading) {
        let latest = self.scraped.len().saturating_sub(2);
        let counts =
            self.scraped[latest][0].since(&self.scraped[latest.saturating_sub(TICKS_IN_WINDOW)][0]);
        let percent = |count: u64| 100.0 * count as f64 / counts.requests as f64;
        let mut edges = counts.durations.iter().flat_map(|it| &it.slower_than);
        let value = match metric.name.as_str() {
            _ if counts.requests == 0 => return (Duration::ZERO, Reading::NoData),
            "request-success-rate" => 100.0 - percent(counts.errors),
            _ => edges
                .find(|(_, slower)| percent(*slower) <= 1.0)
                .map_or(2000.0, |(edge, _)| *edge as f64 / 1000.0),
        };
        (Duration::ZERO, Reading::Values(vec![value]))
    }
}
