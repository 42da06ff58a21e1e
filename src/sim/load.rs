//! Even traffic without noise, from which the virtual metrics server counts requests.

use std::fmt;
use std::time::Duration;

use super::Cluster;
use crate::messages::{Counting, Counts, Durations, Reading, Sample};
use crate::plan::{Asked, Metric};
use crate::query::builtin::Builtin;
use crate::text::percent;
use crate::time::{Timestamp, human};

/// The usual buckets of Prometheus' client libraries, in milliseconds.
const EDGES: [u64; 11] = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000];
/// Of a log-logistic distribution, whose 99th percentile is then about three times its median.
const SHAPE: f64 = 4.0;
const MEAN_OVER_MEDIAN: f64 = 1.11;

/// Even traffic without noise, from which the metrics follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// Requests a second, for both sides together.
    pub rate: f64,
    /// How the canary answers.
    pub canary: Quality,
    /// How the primary answers.
    pub primary: Quality,
}

/// How one side answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quality {
    /// From 0 to 1.
    pub error_rate: f64,
    /// The time within which half of its requests are answered.
    pub median: Duration,
}

impl Default for Load {
    fn default() -> Self {
        let healthy = Quality {
            error_rate: 0.0005,
            median: Duration::from_millis(40),
        };
        Self {
            rate: 1000.0,
            canary: healthy,
            primary: healthy,
        }
    }
}

impl Quality {
    fn median_millis(self) -> f64 {
        self.median.as_secs_f64() * 1000.0
    }

    fn counts(self, rate: f64, counting: &Counting) -> Counts {
        // Rounding the totals, and not their difference, lets rare events add up.
        let total = |share: f64, at: Timestamp| {
            (rate * share * at.since(Timestamp::default()).as_secs_f64()) as u64
        };
        let count =
            |share| total(share, counting.until).saturating_sub(total(share, counting.since));
        let requests = count(1.0);
        let slower = |edge: u64| {
            count(1.0 / (1.0 + (edge as f64 / self.median_millis()).powf(SHAPE))).min(requests)
        };
        Counts {
            requests,
            errors: count(self.error_rate).min(requests),
            durations: (counting.compares && !counting.is_glance).then(|| Durations {
                count: requests,
                total_millis: Some(requests as f64 * self.median_millis() * MEAN_OVER_MEDIAN),
                slower_than: EDGES.map(|edge| (edge * 1000, slower(edge))).into(),
            }),
        }
    }
}

impl Load {
    /// Each side's requests a second. A canary without a weight is taken to get as many in tests.
    fn rates(&self, cluster: &Cluster) -> [f64; 2] {
        match cluster
            .gateway
            .effective
            .map_or(0, |routing| routing.weight())
        {
            0 => [self.rate; 2],
            weight => [weight, 100 - weight].map(|share| self.rate * f64::from(share) / 100.0),
        }
    }

    /// As if the present weight had held for the whole period.
    pub fn sample(&self, counting: &Counting, cluster: &Cluster) -> Sample {
        let [canary, primary] = self.rates(cluster);
        Sample {
            source: Some(0),
            canary: self.canary.counts(canary, counting),
            primary: self.primary.counts(primary, counting),
            ..counting.empty_sample()
        }
    }

    /// `None` for a metric that is not built in.
    pub(super) fn reading(&self, metric: &Metric, cluster: &Cluster) -> Option<Reading> {
        let ([canary, primary], is_canary) = (self.rates(cluster), metric.subject == Asked::Canary);
        let (side, rate) = if is_canary {
            (self.canary, canary)
        } else {
            (self.primary, primary)
        };
        let value = match Builtin::named(&metric.name)? {
            _ if rate * metric.window.as_secs_f64() < 1.0 => {
                return Some(Reading::NoData);
            }
            Builtin::SuccessRate => 100.0 - 100.0 * side.error_rate,
            Builtin::Duration => (side.median_millis() * 99_f64.powf(1.0 / SHAPE)).round(),
        };
        Some(Reading::Values(vec![value]))
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [canary, primary] = [self.canary, self.primary].map(|side| {
            format!(
                "fails {} and takes {}",
                percent(side.error_rate),
                human(side.median)
            )
        });
        write!(
            f,
            "Of {} requests a second, the canary {canary}; the primary {primary}.",
            self.rate
        )
    }
}
