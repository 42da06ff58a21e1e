//! The target and the primary: which revision each runs, at what size, and whether it is ready.

mod cluster_capacity;
mod config_restart;
mod crashes;
mod old_pods;
mod pod_shares;
mod ports;
mod primary;
mod primary_capacity;
mod problems;
mod readiness;
mod restoration;
mod revisions;
mod scaler;
mod sizing;
mod snapshots;
mod stale_config;

use serde::{Deserialize, Serialize};

use self::cluster_capacity::ClusterCapacity;
use self::config_restart::ConfigRestart;
use self::crashes::Crashes;
use self::old_pods::OldPods;
use self::ports::TargetPorts;
use self::primary::Primary;
use self::primary_capacity::PrimaryCapacity;
pub use self::problems::{describe_problem, earlier_problems};
use self::restoration::Restoration;
pub use self::revisions::Revisions;
use self::scaler::PrimaryScaler;
use self::sizing::Sizing;
pub use self::stale_config::Reconfiguration;
use super::Action;
use super::context::Context;
use crate::workload::config::Checksums;
use crate::workload::{Revision, RevisionId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workloads {
    #[serde(flatten)]
    revisions: Revisions,
    #[serde(flatten)]
    primary: Primary,
    #[serde(flatten)]
    primary_capacity: PrimaryCapacity,
    #[serde(flatten)]
    scaler: PrimaryScaler,
    #[serde(flatten)]
    sizing: Sizing,
    #[serde(rename = "room")]
    cluster_capacity: ClusterCapacity,
    /// The revision for which `force` has allowed downtime.
    forced: Option<RevisionId>,
    #[serde(rename = "leftovers")]
    old_pods: OldPods,
    #[serde(rename = "renewal")]
    config_restart: Option<ConfigRestart>,
    #[serde(flatten)]
    ports: TargetPorts,
    #[serde(flatten)]
    crashes: Crashes,
    restoration: Option<Restoration>,
    /// The live checksums of the configs whose copies in the primary differ, as last announced.
    #[serde(rename = "staleConfigs", skip_serializing_if = "Checksums::is_empty")]
    stale_configs: Checksums,
    reconfiguration: Option<Reconfiguration>,
}

impl Workloads {
    /// Starts from a primary that another controller wrote with this revision.
    pub fn inherited(cx: &Context, revision: &Revision, target_runs: bool) -> Self {
        let mut workloads = Self {
            revisions: Revisions::inherited(revision),
            ..Self::default()
        };
        workloads.primary.revision = Some(revision.id.clone());
        workloads.primary.replicas = cx.observed.primary.replicas().unwrap_or(1);
        workloads.primary_capacity.baseline = workloads.primary.replicas;
        if !target_runs {
            workloads.sizing.stop();
        }
        workloads
    }

    pub fn revisions(&self) -> &Revisions {
        &self.revisions
    }

    pub fn observe(&mut self, cx: &mut Context, canary_has_traffic: bool) {
        self.take_in_port(cx.plan);
        self.take_in_size(cx);
        self.take_in_repayment(cx);
        self.take_in_primary_capacity(cx, canary_has_traffic);
        self.take_in_primary_replicas(cx);
    }

    /// A new attempt inherits nothing from the one before, but a `force` of the same revision.
    pub fn begin_attempt(&mut self, revision: &RevisionId) {
        self.crashes = Crashes::default();
        self.reconfiguration = None;
        self.stop_preparing_canary();
        self.cluster_capacity.canary_yields = false;
        self.forced.take_if(|forced| forced != revision);
    }

    /// Gives up scaling the canary and restarting its pods. It keeps those that it has.
    pub fn stop_preparing_canary(&mut self) {
        self.sizing.drop_goal();
        self.config_restart = None;
    }

    /// Asks for the sizes that the two sides have yet to be seen at.
    pub fn maintain_sizes(&self, cx: &mut Context) {
        // First, so that the finalizer is not released before a loan is repaid.
        let loan = self.loan_action(cx);
        cx.effects.actions.splice(..0, loan);
        if let Some(replicas) = cx.observed.target.found().and(self.sizing.goal()) {
            cx.act(Action::ScaleTarget(replicas));
        }
    }
}
