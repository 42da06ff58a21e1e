//! The target and the primary: which revision each runs, at what size, and whether it is ready.
//!
//! Each part is a file that keeps its fields private. [`Workloads`] does what changes several at once.

mod canary_size;
mod capacity;
pub mod config_restart;
pub mod crashes;
pub mod held;
pub mod held_config;
mod hold;
mod last_pod;
mod old_pods;
mod ports;
pub mod preemption;
mod primary;
pub mod problems;
mod readiness;
pub mod restoration;
mod revisions;
mod scaler;
pub mod snapshots;
mod stale_config;

use serde::{Deserialize, Serialize};

use self::canary_size::CanarySize;
use self::capacity::Capacity;
use self::config_restart::ConfigRestart;
use self::crashes::Crashes;
use self::hold::Hold;
use self::old_pods::OldPods;
use self::ports::TargetPorts;
use self::primary::Primary;
use self::restoration::Restoration;
pub use self::revisions::Revisions;
use self::scaler::PrimaryScaler;
use self::snapshots::Snapshots;
pub use self::stale_config::{Reconfiguration, StaleConfigs};
use super::context::Context;
use crate::workload::Side;
use crate::workload::held::{Held, Selection};
use crate::workload::{Revision, RevisionId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workloads {
    #[serde(flatten)]
    pub revisions: Revisions,
    pub snapshots: Snapshots,
    #[serde(flatten)]
    pub primary: Primary,
    #[serde(flatten)]
    pub capacity: Capacity,
    #[serde(flatten)]
    pub scaler: PrimaryScaler,
    #[serde(flatten)]
    pub canary: CanarySize,
    #[serde(rename = "leftovers")]
    pub old_pods: OldPods,
    #[serde(rename = "renewal")]
    pub config_restart: ConfigRestart,
    #[serde(flatten)]
    pub ports: TargetPorts,
    #[serde(
        rename = "staleConfigs",
        skip_serializing_if = "StaleConfigs::is_empty"
    )]
    pub stale_configs: StaleConfigs,
    pub reconfiguration: Option<Reconfiguration>,
    #[serde(flatten)]
    crashes: Crashes,
    restoration: Option<Restoration>,
    #[serde(flatten)]
    pub hold: Hold,
    #[serde(skip_serializing_if = "Selection::is_alone")]
    pub selection: Selection,
    #[serde(flatten)]
    pub held_config: held_config::HeldConfig,
}

impl Workloads {
    /// Starts from a primary that another controller wrote with this revision.
    pub fn inherited(cx: &Context, revision: &Revision) -> Self {
        let mut workloads = Self::default();
        workloads.revisions.set_latest(Some(revision.clone()));
        workloads.revisions.set_promoted(vec![revision.id.clone()]);
        workloads.snapshots.add(&revision.id);
        workloads.primary.assign(revision.id.clone());
        workloads
            .capacity
            .start_at(cx.observed.primary.replicas().unwrap_or(1));
        workloads
    }

    pub fn observe(&mut self, cx: &mut Context, canary_has_traffic: bool) {
        self.ports.observe(cx.plan, &self.revisions);
        self.canary.observe(cx);
        if self.capacity.follow_others(cx) {
            self.follow_primary_size(cx);
        }
        self.capacity.observe(cx, &self.primary, canary_has_traffic);
        self.hold.observe(cx);
    }

    /// Call this last in a decision.
    pub fn note_sizes(&mut self, cx: &Context, is_idle: bool) {
        self.capacity.note_replicas(cx, is_idle);
        if is_idle {
            self.canary.come_to_rest();
        }
    }

    /// Acts on this revision from now on. The target may still have pods of the one before.
    pub fn turn_to(&mut self, revision: &Revision) {
        if let Some(previous) = self.revisions.turn_to(revision) {
            self.old_pods.add(&previous);
        }
    }

    /// A new attempt inherits nothing from the one before, but a `force` of the same revision.
    pub fn begin_attempt(&mut self, revision: &RevisionId) {
        self.crashes = Crashes::default();
        self.reconfiguration = None;
        self.stop_preparing_canary();
        self.capacity.begin_attempt(revision);
    }

    /// Gives up scaling the canary and restarting its pods. It keeps those that it has.
    pub fn stop_preparing_canary(&mut self) {
        self.canary.cancel_scaling();
        self.config_restart = ConfigRestart::default();
    }

    pub fn record_promotion(&mut self, revision: &RevisionId) {
        self.revisions.add_promoted(revision);
        self.end_promotion();
    }

    pub fn record_undo(&mut self) {
        self.revisions.remove_promoted();
        self.end_promotion();
    }

    fn end_promotion(&mut self) {
        self.stale_configs = StaleConfigs::default();
        self.capacity.end_force();
    }

    /// Asks for the sizes that the two sides have yet to be seen at.
    pub fn maintain_sizes(&self, cx: &mut Context) {
        // It comes first, so that the finalizer is not removed while the primary lacks replicas.
        let scale_primary = self
            .capacity
            .pending_replicas(cx)
            .map(super::Action::ScalePrimary);
        cx.effects.actions.splice(..0, scale_primary);
        // Beside a held Deployment, the canary's first pods come with the candidate's template.
        let takes_size = |canary: &Side| {
            let runs_latest = |held: &Held| {
                held.canary.as_ref() == self.revisions.latest_id() && canary.desired > 0
            };
            cx.observed.held.as_deref().is_none_or(runs_latest)
        };
        if let Some(replicas) = self.canary.pending_replicas()
            && cx.observed.target.found().is_some_and(takes_size)
        {
            cx.act(super::Action::ScaleTarget(replicas));
        }
    }
}
