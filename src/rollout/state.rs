//! The parts of a Canary's state. Each folder keeps the fields of its part private, so the others
//! can change it only through its methods. What spans several parts is done here and in `stages`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::adoption::Adoption;
use super::analysis::Analysis;
use super::calls::Notifications;
use super::commands::Commands;
use super::context::Context;
use super::deadlines::{Pace, bound};
use super::flow::{Cause, Flow};
use super::policies::Policies;
use super::spec::LastValidSpec;
use super::stage::Rollout;
use super::status::History;
use super::takeover::Legacy;
use super::traffic::Traffic;
use super::workloads::Workloads;
use crate::api::{CanaryStatus, Outcome, Reason, Severity};
use crate::plan::{Hook, Routing};
use crate::rollout::workloads::problems;
use crate::workload::redaction::stored::CleanQuotes;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    #[serde(flatten)]
    pub spec: LastValidSpec,
    #[serde(flatten)]
    pub adoption: Adoption,
    #[serde(flatten)]
    pub workloads: Workloads,
    pub traffic: Traffic,
    #[serde(flatten)]
    pub analysis: Analysis,
    #[serde(flatten)]
    pub notifications: Notifications,
    #[serde(flatten)]
    pub commands: Commands,
    #[serde(flatten)]
    pub history: History,
    pub pace: Option<Pace>,
    #[serde(skip_serializing_if = "Policies::are_unused")]
    pub policies: Policies,
    /// Set by a takeover.
    pub flagger: Option<Legacy>,
    /// The controller reads and sets it. No decision does.
    #[serde(
        rename = "hasCleanQuotes",
        default = "CleanQuotes::unknown",
        skip_serializing_if = "CleanQuotes::is_unknown"
    )]
    pub clean_quotes: CleanQuotes,
}

impl State {
    /// What users read, such as the history, is stored in status itself and not in `status.state`.
    pub fn read_public_fields(&mut self, status: &CanaryStatus) {
        self.adoption.read_from(status);
        self.analysis.read_from(status);
        self.commands.read_from(status);
        self.history.read_from(status);
    }

    pub fn write_public_fields(&self, status: &mut CanaryStatus) {
        self.adoption.write_to(status);
        self.analysis.write_to(status);
        self.commands.write_to(status);
        self.history.write_to(status);
    }

    pub fn observe(&mut self, cx: &mut Context) {
        cx.clocks.cap_pauses(cx.now);
        self.analysis.cap_times(cx.now);
        self.policies.begin_reconcile();
        self.traffic.observe_route(cx);
        let has_begun = self.workloads.primary.revision().is_some();
        self.adoption
            .observe_survey(cx, has_begun, self.traffic.wanted().is_some());
        self.workloads.observe(cx, self.traffic.reaches_canary());
    }

    pub fn adopt_spec(&mut self, cx: &mut Context) {
        self.spec.adopt(cx.plan, self.traffic.wanted().is_some());
        cx.clocks.adopt(cx.plan);
    }

    /// Budgets, approvals and gate alerts belong to one step.
    pub fn begin_step(&mut self, cx: &mut Context) {
        cx.clocks.begin_step();
        self.notifications.leave_gate();
        self.analysis.begin_step(cx);
    }

    /// Puts the rollout into the history.
    pub fn end_attempt(
        &mut self,
        cx: &Context,
        rollout: &Rollout,
        outcome: Outcome,
        cause: &Cause,
    ) {
        self.policies.end_attempt(cx, outcome, cause.reason);
        let evidence = self.analysis.evidence(cx.plan);
        self.history
            .end_attempt(cx.now, rollout, outcome, cause, evidence);
    }

    /// The most time from now to the verdict.
    pub fn longest_remaining(&self, cx: &Context, rollout: &Rollout) -> Duration {
        let failed_checks = self.analysis.failed_checks();
        bound::remaining(
            cx,
            rollout,
            failed_checks,
            self.workloads.primary.is_restoring(),
            self.policies.allowance(cx.plan, &rollout.substage),
        )
    }

    /// Asks for this routing, as far as both sides can serve it.
    pub fn steer(&mut self, cx: &Context, planned: Routing) {
        self.traffic.steer(cx, &self.workloads, planned);
    }

    /// Passes these gates in order, and alerts people to the one that stays shut.
    pub fn await_gates<'a>(
        &mut self,
        cx: &mut Context,
        gates: impl Iterator<Item = &'a Hook>,
    ) -> Flow {
        let revision = self.workloads.revisions.latest_id();
        self.analysis
            .await_gates(cx, gates, &mut self.notifications, revision)
    }

    /// Emits a warning Event, and queues an alert.
    pub fn announce_failure(&mut self, cx: &mut Context, cause: &Cause) {
        cx.emit_warning(cause.reason, &cause.message);
        let mut message = vec![cause.message.clone()];
        message.extend(problems::unquoted(cx, &self.workloads, cause));
        self.alert(
            cx,
            Severity::Error,
            Cause::new(cause.reason, message.join(" ")),
        );
    }

    /// Emits a warning Event, and queues an alert of something that ends no rollout.
    pub fn announce_warning(&mut self, cx: &mut Context, cause: &Cause) {
        cx.emit_warning(cause.reason, &cause.message);
        self.alert(cx, Severity::Warn, cause.clone());
    }

    /// Emits an Event, and queues an alert.
    pub fn announce_milestone(&mut self, cx: &mut Context, cause: &Cause) {
        cx.emit(cause.reason, &cause.message);
        self.alert(cx, Severity::Info, cause.clone());
    }

    fn alert(&mut self, cx: &mut Context, severity: Severity, cause: Cause) {
        let revisions = &self.workloads.revisions;
        let revision = match cause.reason {
            Reason::Undone | Reason::Reconfigured => revisions.promoted(),
            _ => revisions.latest_id(),
        };
        self.notifications
            .queue_alert(cx, severity, cause, revision, None);
    }
}
