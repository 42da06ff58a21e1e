//! A primary that has shrunk while the canary carried its load gets its pods before its traffic.
//!
//! Its autoscaler is held up meanwhile, so this is for a scale-down that beat the hold.

use serde::{Deserialize, Serialize};

use super::Workloads;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Flow, Halt};
use crate::workload::Role;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PrimaryCapacity {
    /// The primary had shrunk, and is getting the pods for its traffic's return.
    pub regrowing: bool,
    /// It has given pods up for the canary's share.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gave_way: bool,
    /// The primary's replicas when it last carried all traffic.
    pub baseline: u32,
    /// Its generation then, while only an autoscaler has cause to change that.
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline_generation: Option<i64>,
}

impl Workloads {
    /// Before the canary takes any of the primary's load.
    pub(super) fn note_baseline(&mut self, cx: &Context) {
        let scaled = (cx.observed.primary.found()).filter(|_| cx.plan.autoscaler.is_some());
        self.primary_capacity.baseline = self.primary.replicas.max(1);
        self.primary_capacity.baseline_generation = scaled.map(|primary| primary.generation);
    }

    pub(super) fn take_in_primary_capacity(&mut self, cx: &Context, canary_has_traffic: bool) {
        let is_split = canary_has_traffic && !cx.observed.deleting;
        // Not ended by readiness: a Deployment counts a pod that it has just deleted for a moment.
        self.primary_capacity.regrowing &= is_split;
        if self.primary.rewriting {
            self.primary_capacity.baseline_generation = None;
        }
        let scaler = cx.observed.scaler.found().zip(cx.plan.autoscaler.as_ref());
        let Some(((range, planned), primary)) = scaler.zip(cx.observed.primary.found()) else {
            return;
        };
        let needed = self
            .primary_capacity
            .baseline
            .min(range.of_primary(planned).max);
        if !is_split || self.cluster_capacity.has_loan() {
            return;
        }
        if primary.desired < needed {
            (self.primary.replicas, self.primary_capacity.regrowing) = (needed, true);
            self.cluster_capacity.owe();
        }
        // The held autoscaler may have restored the count before it was seen to drop.
        let then = self.primary_capacity.baseline_generation;
        let was_scaled = then.is_some_and(|then| then < primary.generation);
        self.primary_capacity.regrowing |= was_scaled && (1..needed).contains(&primary.ready);
    }

    /// A primary that KEDA has scaled to zero is not dead, so the canary must not start first and be
    /// given all traffic. Its ScaledObject is held at one replica meanwhile. Running out of time only
    /// ends the wait.
    pub fn await_idle_primary(&self, cx: &mut Context) -> Flow {
        match self
            .primary_is_idle(cx)
            .then(|| self.await_primary(cx, Wait::Capacity))
        {
            Some(Err(Halt::Pending)) => Err(Halt::Pending),
            _ => Ok(()),
        }
    }

    fn primary_is_idle(&self, cx: &Context) -> bool {
        cx.plan.has_keda()
            && cx
                .observed
                .primary
                .found()
                .is_some_and(|primary| !primary.is_serving())
            && self.problems(cx, Role::Primary).is_empty()
    }

    pub fn primary_is_dead(&self, cx: &Context) -> bool {
        cx.observed.primary.is_down() && !self.primary_is_idle(cx)
    }

    /// Keeps the traffic where it is until then. Running out of time only ends the wait.
    pub fn await_primary_capacity(&mut self, cx: &mut Context) -> Flow {
        self.take_pods_back();
        if self.primary_capacity.regrowing && cx.observed.target.is_serving() {
            match self.await_primary(cx, Wait::Capacity) {
                Err(Halt::Pending) => return Err(Halt::Pending),
                _ => self.primary_capacity.regrowing = false,
            }
        }
        Ok(())
    }
}
