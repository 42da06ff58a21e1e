//! Webhooks, and the limit on each gate.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::api::OnDeadline;
use crate::messages::{Endpoint, JobCall};

/// When a hook is called, named as its `type` is. A step's `approval` is a gate that is never called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum HookKind {
    ConfirmRollout,
    PreRollout,
    Rollout,
    ConfirmTrafficIncrease,
    Approval,
    ConfirmPromotion,
    PostRollout,
    Rollback,
    Event,
}

/// A webhook, or a Job that stands for one.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    /// When it is called.
    pub kind: HookKind,
    /// Safe to quote, and unique within its kind.
    pub name: String,
    /// `None` for a Job, and for a gate that only a command opens.
    pub endpoint: Option<Endpoint>,
    /// The Job to run in place of a request.
    pub job: Option<JobCall>,
    /// What its payload carries for the endpoint.
    pub metadata: BTreeMap<String, String>,
    /// Set for exactly the three `confirm-*` kinds and approvals.
    pub gate: Option<Gate>,
}

/// What bounds the wait for a `confirm-*` hook.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gate {
    /// Bounds the whole wait.
    pub limit: Duration,
    /// The setting that the limit came from.
    pub limit_from: LimitSource,
    /// What happens when the limit runs out.
    pub on_deadline: OnDeadline,
    /// Whether waiting here sends no alert.
    pub mutes_alerts: bool,
    /// Its place among the spec's webhooks, or that of its step.
    pub(crate) index: usize,
}

/// The field that gave a gate its limit, if any did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum LimitSource {
    Deadline,
    Timeout,
    Default,
}

impl Gate {
    /// The path of its webhook in the Canary.
    pub(crate) fn field(&self) -> String {
        webhook_field(self.index)
    }
}

impl Hook {
    /// A gate that only a command opens. `index` is the place of its step or metric.
    pub(crate) fn approval(
        name: String,
        index: usize,
        deadline: Option<Duration>,
        on_deadline: OnDeadline,
        settings: &Settings,
    ) -> Self {
        let gate = Gate {
            limit: deadline.unwrap_or(settings.gate_deadline),
            limit_from: deadline.map_or(LimitSource::Default, |_| LimitSource::Deadline),
            on_deadline,
            mutes_alerts: false,
            index,
        };
        Self {
            kind: HookKind::Approval,
            name,
            endpoint: None,
            job: None,
            metadata: BTreeMap::new(),
            gate: Some(gate),
        }
    }

    pub(crate) fn longest_call(&self) -> Duration {
        let endpoint = self.endpoint.as_ref();
        let job = self.job.as_ref().map(JobCall::longest_call);
        endpoint
            .map(Endpoint::longest_call)
            .or(job)
            .unwrap_or_default()
    }

    /// False for a gate that only a command opens.
    pub(crate) fn is_called(&self) -> bool {
        self.endpoint.is_some() || self.job.is_some()
    }
}

impl HookKind {
    /// `None` for a kind that is no gate.
    pub(crate) fn default_limit(self, settings: &Settings) -> Option<Duration> {
        match self {
            Self::ConfirmRollout => Some(settings.start_gate_deadline),
            Self::ConfirmTrafficIncrease | Self::Approval | Self::ConfirmPromotion => {
                Some(settings.gate_deadline)
            }
            _ => None,
        }
    }
}

impl fmt::Display for HookKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub(crate) fn webhook_field(index: usize) -> String {
    format!("spec.analysis.webhooks[{index}]")
}
