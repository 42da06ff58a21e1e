//! A Canary's whole memory, as stored in `status.state`. Later versions must keep reading it.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SidesNote;
use super::analysis::proceeds_at_deadline;
use super::calls::Scopes;
use super::deadlines::Clocks;
use super::stage::{Stage, Substage};
use super::state::State;
use crate::api::{AutoscalerKind, CanaryStatus};
use crate::json;
use crate::plan::Template;
use crate::plan::{Plan, Routing, SpecError};
use crate::router::{self, Cookies};
use crate::time::Timestamp;
use crate::workload::held::Selection;
use crate::workload::{Ports, RevisionId};
use std::sync::Arc;

const VERSION: u32 = 1;

/// A stored status, with its state decoded.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub(super) status: CanaryStatus,
    pub(super) stored: Stored,
}

/// The layout of `status.state`. The parts are flattened, so moving a field between them changes
/// no stored key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Stored {
    pub stage: Stage,
    pub clocks: Clocks,
    pub scopes: Scopes,
    #[serde(flatten)]
    pub state: State,
}

/// Why Serin leaves a Canary alone.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NotManaged {
    /// It is to be taken over, through [`super::Inheritance`].
    #[error("Flagger initialized this Canary, and Serin has yet to take it over.")]
    FlaggersStatus,
    /// Its `status.state` is of no format that this version knows.
    #[error(
        "status.state was edited, or written by a newer version of Serin. Run that version, or \
         clear the status to have Serin adopt the running primary."
    )]
    UnreadableState,
}

impl Stored {
    /// Leaves out nulls and zero fractions, which an API server would not give back.
    pub fn encode(&self) -> Value {
        let mut stored = json::without(serde_json::json!(self), Value::is_null);
        if let Some(members) = stored.as_object_mut() {
            members.insert("version".into(), VERSION.into());
        }
        json::drop_zero_fractions(&mut stored);
        stored
    }
}

impl Memory {
    /// Decodes a stored status. An empty one is that of a new Canary.
    pub fn load(status: CanaryStatus) -> Result<Self, NotManaged> {
        let is_new = status
            .last_applied_spec
            .as_deref()
            .is_none_or(str::is_empty);
        let stored = match &status.state {
            Some(stored) if stored["version"] == VERSION => {
                Stored::deserialize(stored).map_err(|_| NotManaged::UnreadableState)?
            }
            Some(_) => return Err(NotManaged::UnreadableState),
            None if is_new => Stored::default(),
            None => return Err(NotManaged::FlaggersStatus),
        };
        Ok(Self::of(status, stored))
    }

    pub(super) fn of(status: CanaryStatus, mut stored: Stored) -> Self {
        stored.state.read_public_fields(&status);
        Self { status, stored }
    }

    /// The status that it was loaded from.
    pub fn status(&self) -> &CanaryStatus {
        &self.status
    }

    /// The routing that was last asked for. `None` until the primary can take over.
    pub fn routing(&self) -> Option<Routing> {
        self.stored.state.traffic.wanted()
    }

    /// The values of the affinity cookies.
    pub fn cookies(&self) -> Cookies {
        self.stored.state.traffic.cookies()
    }

    /// Every snapshot that may exist.
    pub fn snapshots(&self) -> &[RevisionId] {
        self.stored.state.workloads.snapshots.listed()
    }

    /// Whether [`super::Observed::target_pods`] is wanted.
    pub fn needs_target_pods(&self) -> bool {
        let workloads = &self.stored.state.workloads;
        workloads.config_restart.needs_target_pods() || workloads.held_config.needs_pods()
    }

    /// The snapshots that keep the last valid spec, the likelier one first.
    pub(crate) fn spec_keepers(&self) -> impl Iterator<Item = &RevisionId> {
        self.stored.state.workloads.revisions.current()
    }

    /// The primary's autoscaler, if the plan no longer has it.
    pub fn former_scaler(&self, plan: &Plan) -> Option<(AutoscalerKind, &str)> {
        self.stored.state.workloads.scaler.former(plan)
    }

    /// The revision that the primary is to run.
    pub(crate) fn primary_revision(&self) -> Option<&RevisionId> {
        self.stored.state.workloads.primary.revision()
    }

    /// What was last seen noted on a target that is released in place.
    pub(crate) fn sides_note(&self) -> Option<&SidesNote> {
        self.stored.state.workloads.hold.note()
    }

    /// Which pods the Services of a held Deployment are to select.
    pub(crate) fn selection(&self) -> &Selection {
        &self.stored.state.workloads.selection
    }

    /// Whether the primary has fewer replicas than Serin is to give it.
    pub(crate) fn primary_is_short(&self) -> bool {
        self.stored.state.workloads.capacity.is_short()
    }

    /// Whether the last decision found the primary at rest on its revision, and alone.
    pub(crate) fn is_quiet(&self) -> bool {
        self.is_idle()
            && self.selection().is_alone()
            && !self.stored.state.workloads.primary.was_rewriting()
    }

    /// Whether any revision counts as promoted, which the adopted one does.
    pub(crate) fn has_promoted(&self) -> bool {
        self.stored.state.workloads.revisions.promoted().is_some()
    }

    /// The names that `spec.service.name` had before, whose objects are still there.
    pub(crate) fn former_apexes(&self, plan: &Plan) -> Vec<String> {
        self.stored.state.spec.former_apexes(plan)
    }

    /// The revision last acted on.
    pub(crate) fn latest_revision(&self) -> Option<&RevisionId> {
        self.stored.state.workloads.revisions.latest_id()
    }

    /// Whether the apex Service is to select the target's pods under this routing.
    pub(crate) fn apex_leads_to_target(&self, plan: &Plan, routing: Routing) -> bool {
        let stands_in = routing == Routing::CANARY && self.stored.state.traffic.canary_stands_in();
        stands_in || router::apex_leads_to_target(plan, routing)
    }

    /// Whether the apex Service is to select the canary's pods, alone or among others.
    pub(crate) fn apex_reaches_canary(&self, plan: &Plan, routing: Routing) -> bool {
        self.apex_leads_to_target(plan, routing) || plan.shares_pods() && routing.reaches_canary()
    }

    /// Where a Service reaches pods with these ports.
    pub(crate) fn target_port(&self, plan: &Plan, ports: &Ports) -> IntOrString {
        self.stored.state.workloads.ports.target_port(plan, ports)
    }

    pub(crate) fn canary_has_traffic(&self) -> bool {
        self.stored.state.traffic.reaches_canary()
    }

    /// When an earlier attempt's canary last served.
    pub(crate) fn exposed_until(&self) -> Option<Timestamp> {
        self.stored.state.analysis.exposure().until()
    }

    pub(crate) fn has_ticket(&self) -> bool {
        self.stored.state.policies.has_ticket()
    }

    /// How long its next rollout should take.
    pub(crate) fn expected_duration(&self, plan: &Plan) -> Duration {
        self.stored
            .state
            .pace
            .unwrap_or_default()
            .after(plan, &Substage::Confirming)
    }

    /// Whether no rollout's traffic is in Serin's hands.
    pub fn is_idle(&self) -> bool {
        self.stored.stage.is_idle()
    }

    pub(crate) fn is_unwinding(&self) -> bool {
        matches!(self.stored.stage, Stage::Unwinding { .. })
    }

    /// The RolloutTemplate as it was at the last rollout or edit.
    pub(crate) fn template(&self) -> Option<&Arc<Template>> {
        self.stored.state.spec.template.as_ref()
    }

    /// Whether this very spec carries the traffic already.
    pub(crate) fn runs(&self, plan: &Plan) -> bool {
        self.routing().is_some() && self.stored.state.spec.is_that_of(plan)
    }

    /// Refuses an edit that would abandon objects that carry traffic.
    pub(crate) fn admit(&self, plan: &Plan) -> Result<(), SpecError> {
        let (
            State {
                spec, workloads, ..
            },
            stage,
        ) = (&self.stored.state, &self.stored.stage);
        if workloads.primary.revision().is_some() {
            let is_promoted = workloads.revisions.latest_id() == workloads.revisions.promoted();
            spec.admit_hold(plan, is_promoted && matches!(stage, Stage::Resting(_)))?;
        }
        match self.routing() {
            Some(_) => spec.admit(plan, stage),
            None => Ok(()),
        }
    }

    /// Allows for a clock that has jumped forward. A deadline may then expire early, but no pause
    /// is cut short, and no gate proceeds sooner.
    pub(crate) fn after_clock_step(mut self, step: Duration, plan: &Plan) -> Self {
        self.stored
            .clocks
            .outlast_step(step, |wait| proceeds_at_deadline(plan, wait));
        self.stored.state.analysis.outlast_clock_step(step);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_of_version_1_is_read_and_stored_again() {
        let text = include_str!("../../tests/fixtures/state-1-every-key.json");
        let released: Value = serde_json::from_str(text).unwrap();
        assert_eq!(Stored::deserialize(&released).unwrap().encode(), released);
    }
}
