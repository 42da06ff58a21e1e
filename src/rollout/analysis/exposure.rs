//! When an earlier attempt last had pods, so that a fix is not judged on its predecessor's errors.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Analysis;
use crate::plan::Metric;
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exposure {
    /// The target has pods that an attempt has judged, or is judging.
    exposed: bool,
    /// When the last earlier attempt's pods were gone.
    exposed_until: Option<Timestamp>,
}

impl Exposure {
    pub fn is_ongoing(&self) -> bool {
        self.exposed
    }

    pub fn until(&self) -> Option<Timestamp> {
        self.exposed_until
    }

    /// When the metric's window will be free of an earlier attempt's traffic, unless it is now.
    pub(super) fn settles_at(&self, metric: &Metric, now: Timestamp) -> Option<Timestamp> {
        Some(self.exposed_until? + metric.window).filter(|at| *at > now)
    }
}

impl Analysis {
    pub fn exposure(&self) -> &Exposure {
        &self.exposure
    }

    /// The canary's pods are judged from now on.
    pub fn begin_exposure(&mut self, now: Timestamp) {
        // If the pods rolled in place, the earlier attempt's served until now.
        self.end_exposure(now);
        self.exposure.exposed = true;
    }

    /// The pods that were judged are gone.
    pub fn end_exposure(&mut self, now: Timestamp) {
        if std::mem::take(&mut self.exposure.exposed) {
            self.exposure.exposed_until = Some(now);
        }
    }

    /// A clock that was set back must not stretch the wait for a clean window by as much.
    pub fn cap_times(&mut self, now: Timestamp) {
        self.exposure.exposed_until = self.exposure.until().map(|until| until.min(now));
        self.disruption
            .iter_mut()
            .for_each(|disruption| disruption.cap_times(now));
    }

    /// A clock that jumped forward must not cut that wait short.
    pub fn outlast_clock_step(&mut self, step: Duration) {
        self.exposure.exposed_until = self.exposure.until().map(|until| until + step);
    }
}
