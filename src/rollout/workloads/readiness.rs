//! Waiting for the pods of either side to be ready.

use super::{Workloads, canary_size, last_pod, preemption, problems};
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Flow, Halt, ignore_expiry};
use crate::workload::Role;

/// The error says what is missing.
type Readiness = Result<(), String>;

fn at_size(pending_replicas: Option<u32>) -> Readiness {
    pending_replicas.map_or(Ok(()), |replicas| {
        Err(format!("it is being scaled to {replicas}"))
    })
}

impl Workloads {
    /// Waits until the canary runs the candidate at the size asked for, and that can be promoted.
    pub fn await_canary(&mut self, cx: &mut Context) -> Flow {
        self.restore_share(cx);
        let readiness = self.canary_readiness(cx);
        if readiness.is_err() {
            last_pod::take_if_broken(cx, self);
        }
        self.await_candidate(cx, Role::Canary, readiness)
    }

    /// Waits for a primary that a promotion has written.
    pub fn await_promoted_primary(&mut self, cx: &mut Context) -> Flow {
        let readiness = self
            .primary_readiness(cx)
            .and(self.crashes.probation(cx, Role::Primary));
        self.await_candidate(cx, Role::Primary, readiness)
    }

    /// Pods of the candidate may fail fast, and may have room made for them.
    pub(super) fn await_candidate(
        &mut self,
        cx: &mut Context,
        role: Role,
        readiness: Readiness,
    ) -> Flow {
        let wait = match role {
            Role::Canary => Wait::CanaryPods,
            Role::Primary => Wait::PrimaryPods,
        };
        let halted = problems::require_pods(cx, self, wait.clone(), role, readiness);
        if matches!(halted, Err(Halt::Pending)) {
            problems::fail_fast(cx, self, &wait, role)?;
            match role {
                Role::Canary => preemption::for_canary(cx, self),
                Role::Primary => preemption::for_primary(cx, self),
            }
        }
        halted
    }

    /// Waits for a target that takes its traffic back as the Canary is deleted.
    pub fn await_released_target(&self, cx: &mut Context) -> Flow {
        let readiness = at_size(self.canary.pending_replicas())
            .and_then(|()| cx.target()?.readiness(cx.plan.canary_ready_percent));
        problems::require_pods(cx, self, Wait::Finalizer, Role::Canary, readiness)
    }

    pub fn await_primary(&self, cx: &mut Context, wait: Wait) -> Flow {
        problems::require_pods(cx, self, wait, Role::Primary, self.primary_readiness(cx))
    }

    /// A primary that KEDA has scaled to zero is not dead, so the canary must not start first and be
    /// given all traffic. Its ScaledObject is held at one replica meanwhile.
    pub fn await_idle_primary(&self, cx: &mut Context) -> Flow {
        if self.primary_is_idle(cx) {
            ignore_expiry(self.await_primary(cx, Wait::Capacity))?;
        }
        Ok(())
    }

    /// A primary that has shrunk while the canary carried its load gets its pods before its traffic.
    pub fn await_primary_capacity(&mut self, cx: &mut Context) -> Flow {
        self.capacity.end_sharing();
        if self.capacity.awaits_pods() && cx.observed.target.is_serving() {
            ignore_expiry(self.await_primary(cx, Wait::Capacity))?;
            self.capacity.stop_awaiting_pods();
        }
        Ok(())
    }

    pub fn primary_is_dead(&self, cx: &Context) -> bool {
        cx.observed.primary.is_down() && !self.primary_is_idle(cx)
    }

    fn primary_is_idle(&self, cx: &Context) -> bool {
        cx.plan.has_keda()
            && cx
                .observed
                .primary
                .found()
                .is_some_and(|primary| !primary.is_serving())
            && problems::of(cx, self, Role::Primary).is_empty()
    }

    pub fn primary_readiness(&self, cx: &Context) -> Readiness {
        let primary = cx.primary()?;
        if !self.primary.is_written(cx) {
            return Err("its template is not written yet".into());
        }
        at_size(self.capacity.pending_replicas(cx))?;
        primary.readiness(cx.plan.primary_ready_percent)
    }

    fn canary_readiness(&self, cx: &Context) -> Readiness {
        let (target, live) = (cx.target()?, self.revisions.live(cx)?);
        if let Some(config) = &live.missing_config {
            return Err(format!("{config} does not exist"));
        }
        if let Some(why) = canary_size::obstacle(cx, &self.capacity) {
            return Err(why.into());
        }
        at_size(self.canary.pending_replicas())?;
        self.ports.canary_listens(cx)?;
        target.readiness(cx.plan.canary_ready_percent)?;
        self.crashes.probation(cx, Role::Canary)?;
        match cx.observed.snapshot(&live.revision.id) {
            Some(snapshot) if snapshot.complete => Ok(()),
            _ => Err("its snapshot is not stored yet".into()),
        }
    }
}
