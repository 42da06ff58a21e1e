//! `provider: replicas`: the primary gives up as many pods as the canary's share has. They are a loan,
//! like those that make room on a full cluster.

use super::Workloads;
use crate::rollout::context::Context;

impl Workloads {
    /// `weight` percent of the primary's full size, rounded up.
    pub(super) fn share(&self, weight: u8) -> u32 {
        let share = (u64::from(self.primary_capacity.baseline) * u64::from(weight)).div_ceil(100);
        u32::try_from(share).unwrap_or(u32::MAX)
    }

    /// The canary of a StatefulSet can only take an ordinal from the primary.
    pub(super) fn has_no_pod_to_spare(&self, cx: &Context) -> bool {
        cx.plan
            .sides()
            .canary_obstacle(self.primary.replicas)
            .is_some()
            && cx.observed.primary.is_serving()
    }

    /// For a canary that is ready at this weight. The primary keeps one pod, to roll back to.
    pub fn give_way(&mut self, cx: &Context, weight: u8) {
        if !cx.plan.trades_replicas() || weight == 0 || self.primary_is_out(cx) {
            return;
        }
        let kept = self
            .primary_capacity
            .baseline
            .saturating_sub(self.share(weight))
            .max(1);
        if kept
            < self
                .cluster_capacity
                .kept()
                .unwrap_or(self.primary_capacity.baseline)
        {
            self.cluster_capacity.keep(kept);
            self.primary_capacity.gave_way = true;
        }
    }

    /// Begins to scale the primary back up. A canary that serves stays until those pods are ready.
    pub fn take_pods_back(&mut self) {
        if std::mem::take(&mut self.primary_capacity.gave_way) {
            self.repay_loan();
            self.primary_capacity.regrowing = true;
        }
    }

    /// What status says while the canary has more pods than its weight asks for.
    pub fn share_note(&self, cx: &Context, weight: u8) -> Option<String> {
        let (pods, share, target) = (
            cx.observed.target.replicas()?,
            self.share(weight),
            &cx.plan.target,
        );
        let least = cx
            .observed
            .scaler
            .found()
            .filter(|_| cx.plan.trades_replicas() && weight > 0)?
            .min;
        (least > share).then(|| format!(
            "{target} runs {pods} pods where {weight}% takes {share}, because its autoscaler allows no fewer; \
             lower its minimum to 1, and set spec.autoscalerRef.primaryScalerReplicas.minReplicas to {least}."
        ))
    }
}
