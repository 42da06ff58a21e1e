//! The requests that a round rests on, and `minRequests` as a check.

use serde::{Deserialize, Serialize};

use super::{Finding, Proof, Unknown};
use crate::plan::Plan;
use crate::rollout::analysis::meter::Meter;
use crate::rollout::deadlines::Wait;
use crate::text::grouped;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tally(pub Meter);

impl Tally {
    /// With `minRequests`, a step gets no credit for the end of the one before.
    pub fn begin_step(&mut self, plan: &Plan) {
        self.0.step_requests = 0;
        if plan.min_requests().is_some() {
            self.0.stop();
        }
    }

    pub(super) fn examine(&self, plan: &Plan) -> Finding {
        if plan.min_requests().is_none() {
            return Finding::Waived;
        }
        let proof = Proof::of_requests(self.0.step_requests).filter(|_| self.lack(plan).is_none());
        proof.map_or(Finding::Unknown, Finding::Passed)
    }

    /// Whether the canary is known to have had no request in this step.
    pub(super) fn is_quiet(&self) -> bool {
        self.0.has_series() && self.0.trouble.is_none() && self.0.step_requests == 0
    }

    /// `None` if the step has had the requests that it needs.
    pub(super) fn lack(&self, plan: &Plan) -> Option<Unknown> {
        let Self(meter) = self;
        let needed = plan
            .min_requests()
            .filter(|needed| meter.step_requests < *needed)?;
        if meter.trouble.is_some() {
            return Some(Unknown {
                wait: Wait::MetricsBackend,
                answer: meter.trouble.clone(),
            });
        }
        let mut answer = format!(
            "it has served {} of {}",
            grouped(meter.step_requests),
            grouped(needed)
        );
        if !meter.has_series() {
            answer += ", and no counter has a series for it";
        }
        Some(Unknown {
            wait: Wait::Traffic,
            answer: Some(answer),
        })
    }
}
