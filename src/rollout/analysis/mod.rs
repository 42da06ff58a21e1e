//! Judging a revision: rounds of checks, and the gates between steps.

mod baseline;
mod cadence;
mod checks;
mod disruption;
mod exposure;
mod finding;
mod gates;
mod guard;
mod judge;
mod meter;
mod outage;
mod rounds;
mod signals;
mod symptom;
mod watch;

use serde::{Deserialize, Serialize};

use self::baseline::Baseline;
use self::checks::Evidence;
use self::disruption::Disruption;
use self::exposure::Exposure;
pub use self::gates::{expired_gate, poll_rollback_hooks, proceeds_at_deadline};
use self::guard::GuardState;
pub use self::outage::MAX_OUTAGES;
use self::outage::{Outage, PastOutages};
pub use self::rounds::{Rounds, Setup};
use self::signals::SignalsState;
pub use self::watch::Relapse;
use self::watch::{Aftermath, Watch};
use super::calls::Scope;
use super::context::Context;
use super::flow::{Cause, Flow, Halt};
use crate::api::{CanaryStatus, EvidenceStatus, Reason, SignalStatus};
use crate::plan::{Hook, HookKind, Plan};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Analysis {
    #[serde(flatten)]
    evidence: Evidence,
    /// The scope of the calls to this step's gates.
    step_scope: Scope,
    #[serde(flatten)]
    exposure: Exposure,
    disruption: Option<Disruption>,
    #[serde(rename = "guard")]
    guard_state: Option<GuardState>,
    signals: Option<SignalsState>,
    /// Stored as `status.signals`.
    #[serde(skip)]
    findings: Vec<SignalStatus>,
    #[serde(rename = "primaryBefore")]
    baseline: Option<Baseline>,
    outage: Option<Outage>,
    #[serde(skip_serializing_if = "PastOutages::are_none")]
    past_outages: PastOutages,
    watch: Option<Watch>,
    aftermath: Option<Aftermath>,
    /// Stored as `status.failedChecks`.
    #[serde(skip)]
    failed_checks: i64,
}

impl Analysis {
    pub fn read_from(&mut self, status: &CanaryStatus) {
        self.failed_checks = status.failed_checks;
        self.evidence.metrics.rows.clone_from(&status.checks);
        self.findings.clone_from(&status.signals);
    }

    pub fn write_to(&self, status: &mut CanaryStatus) {
        status.failed_checks = self.failed_checks;
        status.checks.clone_from(&self.evidence.metrics.rows);
        status.signals.clone_from(&self.findings);
    }

    /// `None` until a counter has had a series. The guard counts more often, so its counts come first.
    pub fn evidence(&self, plan: &Plan) -> Option<EvidenceStatus> {
        let counters = plan.counters.as_ref()?;
        let tally = self.evidence.tally.as_ref().map(|tally| &tally.0);
        let guard = self.guard_state.as_ref().and_then(GuardState::status);
        let guarded = self
            .guard_state
            .as_ref()
            .map(|guard_state| &guard_state.meter)
            .filter(|_| guard.is_some());
        let (canary, primary) = guarded
            .or(tally)
            .filter(|meter| meter.has_series())?
            .served(counters);
        let step_requests = counters
            .min_requests
            .and(tally)
            .map(|meter| meter.step_requests);
        Some(EvidenceStatus {
            canary,
            primary,
            step_requests,
            min_requests: counters.min_requests,
            guard,
        })
    }

    pub fn failed_checks(&self) -> i64 {
        self.failed_checks
    }

    /// For a takeover: the checks that Flagger has seen fail.
    pub fn inherit_failed_checks(&mut self, count: i64) {
        self.failed_checks = count.max(0);
    }

    pub fn begin_attempt(&mut self) {
        *self = Self {
            step_scope: self.step_scope,
            exposure: self.exposure.clone(),
            ..Self::default()
        };
    }

    pub fn begin_step(&mut self, cx: &mut Context) {
        self.evidence.hooks.clear();
        self.evidence
            .tally
            .iter_mut()
            .for_each(|tally| tally.begin_step(cx.plan));
        self.evidence.metrics.begin_step();
        self.guard_state.iter_mut().for_each(GuardState::begin_step);
        self.signals.iter_mut().for_each(SignalsState::begin_step);
        self.forget_gate_answers(cx);
    }

    /// Answers that are still on their way no longer count. A stored approval does.
    pub fn forget_gate_answers(&mut self, cx: &mut Context) {
        self.step_scope = cx.calls.fresh_scope();
    }

    /// The approvals that metrics in mode `hold` have asked for in this step.
    pub fn metric_gates<'a>(&self, plan: &'a Plan) -> Vec<&'a Hook> {
        self.evidence.metrics.gates(plan)
    }

    /// Counts this gate as passed for the rest of the step, without asking its hook.
    pub fn approve(&mut self, kind: HookKind, name: &str) {
        self.evidence.hooks.add(kind, name);
    }

    /// Counts a failed check, and fails on the deciding one.
    pub fn fail_check(&mut self, cx: &mut Context, why: &Cause) -> Flow {
        self.failed_checks = self.failed_checks.saturating_add(1);
        let (failed, threshold) = (self.failed_checks, cx.plan.threshold);
        let message = format!("Failed check {failed} of {threshold}: {}.", why.message);
        if failed < threshold.into() {
            cx.emit_warning(Reason::CheckFailed, message);
            return Ok(());
        }
        let message = format!("{message} Fix the cause, and push a new revision.");
        Err(Halt::Failed(
            Cause::new(Reason::ChecksFailed, message).quoting(why),
        ))
    }
}
