//! Conditions on the two workloads.

use crate::api::TargetKind;
use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::{Flow, Halt, Pass};
use crate::rollout::{Action, Live, Seen, StoredSnapshot};
use crate::workload::{RevisionId, Role, Side};

impl<'a> Pass<'a> {
    pub fn take_in_primary_replicas(&mut self) {
        let is_own_size = self.primary_is_written() && !self.state.room.has_loan();
        if let Some(replicas) = self.seen.primary.replicas().filter(|_| is_own_size) {
            self.state.primary_replicas = replicas;
        }
    }

    /// What the target holds now. A config that has gone missing is an accident, not a release.
    pub fn live(&self) -> Result<&'a Live, String> {
        let live = self.seen.live.as_ref().map_err(String::clone)?;
        let latest = self.state.latest.as_ref();
        let same_template = latest.is_none_or(|latest| latest.template == live.revision.template);
        match &live.missing_config {
            Some(config) if same_template => Err(format!("{config} does not exist")),
            _ => Ok(live),
        }
    }

    /// What the target holds, if that is not the revision last acted on.
    pub fn newer_revision(&self) -> Option<&'a Live> {
        let live = self.live().ok();
        live.filter(|live| Some(&live.revision.id) != self.state.latest_id())
    }

    /// Whether the target is known to have moved on, even if it cannot be told to what.
    pub fn target_has_changed(&self) -> bool {
        let both = self.seen.target.found().zip(self.state.latest.as_ref());
        self.newer_revision().is_some()
            || both.is_some_and(|(side, latest)| side.template != latest.template)
    }

    pub fn target(&self) -> Result<&'a Side, String> {
        self.seen
            .target
            .require(self.plan.target_kind, &self.plan.target)
    }

    pub fn primary(&self) -> Result<&'a Side, String> {
        self.seen
            .primary
            .require(self.plan.target_kind, &self.plan.primary_name())
    }

    pub fn snapshot(&self, revision: &RevisionId) -> Option<&'a StoredSnapshot> {
        self.seen.snapshots.get(revision).and_then(Seen::found)
    }

    pub fn has_snapshot(&self, revision: &RevisionId) -> bool {
        self.snapshot(revision)
            .is_some_and(|snapshot| snapshot.complete)
    }

    /// The canary runs the candidate, at the size asked for, and the candidate can be promoted.
    pub fn await_canary(&mut self) -> Flow {
        let readiness = || {
            let (target, live) = (self.target()?, self.live()?);
            if let Some(config) = &live.missing_config {
                return Err(format!("{config} does not exist"));
            }
            if let Some(replicas) = self.state.sizing.goal() {
                return Err(format!("it is being scaled to {replicas}"));
            }
            target.readiness(self.plan.canary_ready_percent)?;
            let stored = self.has_snapshot(&live.revision.id);
            stored
                .then_some(())
                .ok_or("its snapshot is not stored yet".into())
        };
        self.require_canary(readiness())
    }

    pub fn require_canary(&mut self, readiness: Result<(), String>) -> Flow {
        let halted = self.require_pods(Wait::CanaryPods, Role::Canary, readiness);
        if matches!(halted, Err(Halt::Pending)) {
            self.fail_fast(&Wait::CanaryPods, Role::Canary)?;
            self.make_room_for_canary();
        }
        halted
    }

    /// For a primary that a promotion has written.
    pub fn await_promoted_primary(&mut self) -> Flow {
        let halted = self.await_primary(Wait::PrimaryPods);
        if matches!(halted, Err(Halt::Pending)) {
            self.fail_fast(&Wait::PrimaryPods, Role::Primary)?;
            self.make_room_for_primary();
        }
        halted
    }

    /// The primary runs what it is meant to, and is ready.
    pub fn primary_readiness(&self) -> Result<(), String> {
        let primary = self.primary()?;
        if !self.primary_is_written() {
            return Err("its template is not written yet".into());
        }
        if let Some(Action::ScalePrimary(replicas)) = self.loan_action() {
            return Err(format!("it is being scaled to {replicas}"));
        }
        primary.readiness(self.plan.primary_ready_percent)
    }

    pub fn await_primary(&mut self, wait: Wait) -> Flow {
        self.require_pods(wait, Role::Primary, self.primary_readiness())
    }

    pub fn primary_is_written(&self) -> bool {
        let primary = self.seen.primary.found();
        primary.is_some_and(|primary| primary.revision == self.state.primary_revision)
    }

    /// Whether writing a template into the primary may stop all its pods.
    pub fn rewrite_stops_primary(&self) -> bool {
        !self.state.must_surge && self.strategy_stops_primary()
    }

    pub fn strategy_stops_primary(&self) -> bool {
        let Some(primary) = self.seen.primary.found() else {
            return false;
        };
        // The rewrite brings the target's strategy, and may bring its replicas.
        let target = self.seen.target.found().unwrap_or(primary);
        let asked = self.asked_replicas().unwrap_or(0);
        let kept = self.state.room.kept().map_or(0, |kept| kept.max(1));
        let counts = [primary.desired, self.state.primary_replicas, asked, kept];
        (counts.into_iter()).any(|replicas| replicas > 0 && target.strategy.stops_all(replicas))
    }

    /// Down, or about to be: the pods that are ready are those that a rewrite is stopping.
    pub fn primary_is_out(&self) -> bool {
        self.seen.primary.is_down() || self.primary_is_rewriting() && self.rewrite_stops_primary()
    }

    /// A primary that is only being scaled is not current either, but keeps its pods.
    pub fn primary_is_rewriting(&self) -> bool {
        let is_current = self.seen.primary.found().is_some_and(Side::is_current);
        !self.primary_is_written() || self.state.rewriting && !is_current
    }

    pub fn primary_serves(&self) -> bool {
        self.seen.primary.is_serving() && !self.primary_is_out()
    }

    /// Withdraws the canary's traffic, drains it and stops its pods. While the primary cannot
    /// serve, the canary is left running and `without_primary` is spent.
    pub fn retire_canary(&mut self, without_primary: Wait) -> Flow {
        self.steer(0);
        if !self.seen.target.is_stopped() && !self.primary_serves() {
            let primary = self.plan.primary_name();
            let missing = Err(format!("{primary} has no ready pod"));
            return self.require_pods(without_primary, Role::Primary, missing);
        }
        self.stop_canary()
    }

    /// For a canary whose traffic is withdrawn.
    pub fn stop_canary(&mut self) -> Flow {
        self.state.sizing.drop_goal();
        if self.seen.target.is_stopped() {
            self.state.sizing.stop();
            self.await_route()?;
        } else if self.plan.target_kind == TargetKind::Service {
            self.await_drain()?;
        } else {
            self.await_drain()?;
            self.state.sizing.stop();
            let left = self.target().map(|target| target.total);
            if self.seen.target.replicas().is_some() {
                self.act(Action::ScaleTarget(0));
            }
            let left = left.and_then(|pods| Err(format!("{pods} left")));
            return self.require(Wait::CanaryStop, left);
        }
        self.state.leftovers.clear();
        if std::mem::take(&mut self.state.exposed) {
            self.state.exposed_until = Some(self.now);
        }
        Ok(())
    }
}
