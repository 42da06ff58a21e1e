//! Waiting for the pods of either side to be ready.

use super::Workloads;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Flow, Halt};
use crate::workload::Role;

impl Workloads {
    /// The canary runs the candidate, at the size asked for, and the candidate can be promoted.
    pub fn await_canary(&mut self, cx: &mut Context) -> Flow {
        let readiness = || {
            let (target, live) = (cx.target()?, self.revisions.live(cx)?);
            if let Some(config) = &live.missing_config {
                return Err(format!("{config} does not exist"));
            }
            if self.has_no_pod_to_spare(cx) {
                return Err(
                    "the primary keeps its one pod to roll back to; scale it to two replicas"
                        .into(),
                );
            }
            if let Some(replicas) = self.sizing.goal() {
                return Err(format!("it is being scaled to {replicas}"));
            }
            self.canary_listens(cx)?;
            target.readiness(cx.plan.canary_ready_percent)?;
            self.crashes.probation(cx, Role::Canary)?;
            let stored = cx.observed.snapshot(&live.revision.id);
            (stored.is_some_and(|snapshot| snapshot.complete))
                .then_some(())
                .ok_or("its snapshot is not stored yet".into())
        };
        self.require_canary(cx, readiness())
    }

    pub(super) fn require_canary(
        &mut self,
        cx: &mut Context,
        readiness: Result<(), String>,
    ) -> Flow {
        let halted = self.require_pods(cx, Wait::CanaryPods, Role::Canary, readiness);
        if matches!(halted, Err(Halt::Pending)) {
            self.fail_fast(cx, &Wait::CanaryPods, Role::Canary)?;
            self.make_room_for_canary(cx);
        }
        halted
    }

    /// The same for a target that takes its traffic back as the Canary is deleted.
    pub fn await_released_target(&self, cx: &mut Context) -> Flow {
        let readiness = match self.sizing.goal() {
            Some(replicas) => Err(format!("it is being scaled to {replicas}")),
            None => (cx.target()).and_then(|target| target.readiness(cx.plan.canary_ready_percent)),
        };
        self.require_pods(cx, Wait::Finalizer, Role::Canary, readiness)
    }

    /// For a primary that a promotion has written.
    pub fn await_promoted_primary(&mut self, cx: &mut Context) -> Flow {
        let readiness = self
            .primary_readiness(cx)
            .and(self.crashes.probation(cx, Role::Primary));
        let halted = self.require_pods(cx, Wait::PrimaryPods, Role::Primary, readiness);
        if matches!(halted, Err(Halt::Pending)) {
            self.fail_fast(cx, &Wait::PrimaryPods, Role::Primary)?;
            self.make_room_for_primary(cx);
        }
        halted
    }

    /// The primary runs what it is meant to, and is ready.
    pub fn primary_readiness(&self, cx: &Context) -> Result<(), String> {
        let primary = cx.primary()?;
        if !self.primary_is_written(cx) {
            return Err("its template is not written yet".into());
        }
        if let Some(Action::ScalePrimary(replicas)) = self.loan_action(cx) {
            return Err(format!("it is being scaled to {replicas}"));
        }
        primary.readiness(cx.plan.primary_ready_percent)
    }

    pub fn await_primary(&self, cx: &mut Context, wait: Wait) -> Flow {
        self.require_pods(cx, wait, Role::Primary, self.primary_readiness(cx))
    }
}
