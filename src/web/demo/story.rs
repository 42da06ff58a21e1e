//! What happens to a Canary of the demo, and how its pods and metrics behave.

use std::cell::Cell;
use std::time::Duration;

use serde::Deserialize;

use crate::messages::{Counting, Reading, Sample};
use crate::plan::Metric;
use crate::query::builtin::Builtin;
use crate::sim::{Cluster, Load, Quality, Release, Role, World};
use crate::workload::diagnosis::{Exit, Trouble};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Story {
    Healthy,
    /// Its last release is promoted, and no other follows.
    Rests,
    /// The canary gets slower as its weight grows.
    SlowsDown,
    /// The canary stays within its thresholds, but fails more requests than the primary.
    FailsMore,
    Crashes,
    Paused,
    LosesController,
    FindsNoRoom,
}

pub struct Stagecraft {
    pub story: Story,
    /// Counts the readings, so that they wobble as real ones do.
    readings: Cell<u32>,
    /// Of the pod templates that follow the first. All later ones have `story`.
    past: [Story; 3],
}

impl Stagecraft {
    pub fn new(story: Story, past: [Story; 3]) -> Self {
        Self {
            story,
            readings: Cell::new(0),
            past,
        }
    }

    fn story_of(&self, release: Release) -> Story {
        match release.template.checked_sub(2) {
            Some(index) => *self.past.get(index as usize).unwrap_or(&self.story),
            None => Story::Healthy,
        }
    }

    fn load(&self, cluster: &Cluster) -> Load {
        let usual = Load::default();
        let weight = cluster.canary.status.canary_weight.unsigned_abs();
        let canary = match cluster
            .target
            .as_ref()
            .map(|target| self.story_of(target.release))
        {
            Some(Story::SlowsDown) => Quality {
                median: Duration::from_millis(45 + 3 * weight),
                ..usual.canary
            },
            Some(Story::FailsMore) => Quality {
                error_rate: 0.007,
                ..usual.canary
            },
            _ => usual.canary,
        };
        Load {
            canary,
            rate: 400.0,
            ..usual
        }
    }
}

impl World for Stagecraft {
    fn startup(&self, _: Role, release: Release) -> Option<Duration> {
        (self.story_of(release) != Story::Crashes).then_some(Duration::from_secs(4))
    }

    fn trouble(&self, _: Role, _: Release, count: u32) -> Trouble {
        let message = "cannot load <model.bin>: no such file";
        Trouble::crash(Exit {
            container: "app",
            code: 1,
            message,
            count,
        })
    }

    fn crash_log(&self, _: Release) -> Option<String> {
        Some(
            "starting\nloading /models/model.bin\nfatal: cannot load <model.bin>: no such file\n"
                .into(),
        )
    }

    fn counts(&self, counting: &Counting, cluster: &Cluster) -> (Duration, Result<Sample, String>) {
        (
            Duration::ZERO,
            Ok(self.load(cluster).sample(counting, cluster)),
        )
    }

    fn metric(&self, metric: &Metric, cluster: &Cluster) -> (Duration, Reading) {
        self.readings.set(self.readings.get().wrapping_add(1));
        let wobble = f64::from(self.readings.get()).powi(2).sin();
        let canary = self.load(cluster).canary;
        let value = match Builtin::named(&metric.name) {
            Some(Builtin::SuccessRate) => 100.0 - 100.0 * canary.error_rate * (1.0 + 0.2 * wobble),
            _ => canary.median.as_secs_f64() * (3150.0 + 350.0 * wobble),
        };
        (
            Duration::ZERO,
            Reading::Values(vec![(value * 100.0).round() / 100.0]),
        )
    }
}
