//! Random requests, and a Prometheus that scrapes each side every 15s at a phase of its own.

use std::f64::consts::SQRT_2;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Binomial, Distribution, Poisson};
use serin::messages::{Inquiry, LineKind, MemoryUse, Observation, Reading, Slice};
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
    /// Since the promotion, once there has been one.
    pub promoted: Option<f64>,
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
    /// In MiB. The limit is 512.
    pub memory: [f64; 2],
    /// Error lines of one kind in a second.
    pub lines: [f64; 2],
    /// The canary's lines are of another kind than the primary's.
    pub rewords: bool,
    /// The error rate of an endpoint that gets one request in 500. The counters of all requests leave it out.
    pub rare_errors: [f64; 2],
}

pub const HEALTHY: Behaviour = Behaviour {
    errors: [USUAL_ERRORS; 2],
    slowness: [1.0; 2],
    tail: [0.0; 2],
    is_active: true,
    memory: [100.0; 2],
    lines: [0.0; 2],
    rewords: false,
    rare_errors: [USUAL_ERRORS; 2],
};

#[derive(Clone, Copy, Default)]
struct Counters {
    errors: u64,
    buckets: [u64; EDGES.len() + 1],
    millis: f64,
    mebibytes: f64,
    lines: u64,
    /// The rare endpoint's requests and errors.
    rare: [u64; 2],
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
    /// The last tick before the canary had traffic.
    before_weight: usize,
    rewords: bool,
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
                promoted: None,
                weight: 0,
                canarys_requests: 0.0,
                luck: random.random(),
                bursting: [false; 6],
                random,
            },
            live: Default::default(),
            scraped: vec![Default::default()],
            before_weight: 0,
            rewords: false,
            origin: Timestamp::default(),
            harm: 0,
        }
    }

    /// One tick.
    pub fn serve(&mut self, weight: u8, is_promoted: bool) {
        let now = &mut self.now;
        now.seconds += if weight > 0 || now.seconds > 0.0 {
            TICK_SECONDS
        } else {
            0.0
        };
        now.promoted = is_promoted.then(|| now.promoted.unwrap_or(0.0) + TICK_SECONDS);
        now.weight = weight;
        if now.seconds == 0.0 {
            self.before_weight = self.scraped.len();
        }
        let (behaviour, mut scraped) = (self.model.1(&mut self.now), *self.scraped.last().unwrap());
        self.rewords = behaviour.rewords;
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
        let mut arrivals = |mean| Poisson::new(mean).map_or(0, |it| it.sample(random) as u64);
        counters.lines += arrivals(behaviour.lines[side] * TICK_SECONDS);
        let errors = arrivals(expected / 500.0 * behaviour.rare_errors[side]);
        counters.rare[0] +=
            errors + arrivals(expected / 500.0 * (1.0 - behaviour.rare_errors[side]));
        counters.rare[1] += errors;
        counters.mebibytes = behaviour.memory[side];
        requests
    }

    /// Since the first weight.
    pub fn seconds(&self) -> f64 {
        self.now.seconds
    }

    fn at(&self, time: Timestamp) -> &[Counters; 2] {
        let tick = (time.since(self.origin).as_secs_f64() / TICK_SECONDS) as usize;
        &self.scraped[tick.min(self.scraped.len() - 1)]
    }

    fn reading(&self, metric: &Metric, side: usize) -> (Duration, Reading) {
        let latest = self.scraped.len().saturating_sub(2);
        let counts = self.scraped[latest][side]
            .since(&self.scraped[latest.saturating_sub(TICKS_IN_WINDOW)][side]);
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

    fn slices(&self, until: Timestamp) -> Observation {
        let (first, before, now) = (
            &self.scraped[self.before_weight],
            self.at(until - Duration::from_secs(15)),
            self.at(until),
        );
        let rare = |side: usize, from: &[Counters; 2]| {
            let [requests, errors] =
                [0, 1].map(|part| now[side].rare[part].saturating_sub(from[side].rare[part]));
            Counts {
                requests,
                errors,
                durations: None,
            }
        };
        let (canary, mut total) = (rare(0, first), now[0].since(&first[0]));
        (total.requests, total.errors) = (
            total.requests + canary.requests,
            total.errors + canary.errors,
        );
        let slice = Slice {
            key: 1,
            value: "/rare".into(),
            primary: rare(1, first),
            new_errors: rare(0, before).errors,
            canary,
        };
        Observation::Slices {
            slices: Vec::from_iter(Some(slice).filter(|it| it.canary.errors > 0)),
            total,
        }
    }
}

impl World for Traffic {
    fn counts(&self, counting: &Counting, _: &Cluster) -> (Duration, Result<Sample, String>) {
        let at = |time| self.at(time);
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
        self.reading(metric, 0)
    }

    fn primary_metric(&self, metric: &Metric, _: &Cluster) -> (Duration, Reading) {
        self.reading(metric, 1)
    }

    fn signal(
        &self,
        inquiry: &Inquiry,
        _: &Cluster,
        now: Timestamp,
    ) -> (Duration, Result<Observation, String>) {
        let observation = match inquiry {
            Inquiry::Slices(inquiry) => self.slices(inquiry.until),
            Inquiry::Memory { .. } => {
                // The kubelets are scraped every 30s.
                let [canary, primary] = self
                    .at(now - Duration::from_secs(now.since(self.origin).as_secs() % 30))
                    .map(|it| (it.mebibytes * 1024.0 * 1024.0) as u64);
                Observation::Memory(vec![MemoryUse {
                    container: "app".into(),
                    canary,
                    primary,
                }])
            }
            Inquiry::Logs(inquiry) => {
                let lines =
                    |side: usize, since| self.at(now)[side].lines - self.at(since)[side].lines;
                // The primary's last thousand lines cover half a minute.
                let primarys = lines(1, now - Duration::from_secs(30));
                let is_shared = primarys > 0 && !self.rewords;
                let kind = LineKind {
                    key: 1,
                    lines: lines(0, inquiry.since),
                    example: None,
                    is_shared,
                };
                Observation::Logs {
                    kinds: Vec::from_iter(
                        Some(kind).filter(|it| it.lines > 0 && inquiry.excused.is_empty()),
                    ),
                    primarys_own: if is_shared {
                        0.0
                    } else {
                        primarys as f64 / 30.0
                    },
                }
            }
        };
        (Duration::ZERO, Ok(observation))
    }
}
