//! Webhooks, and the limit on each gate.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::api::OnDeadline;
use crate::messages::{Endpoint, JobCall};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookKind {
    ConfirmRollout,
    PreRollout,
    Rollout,
    ConfirmTrafficIncrease,
    ConfirmPromotion,
    PostRollout,
    Rollback,
    Event,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub kind: HookKind,
    /// Safe to quote, and unique within its kind.
    pub name: String,
    /// `None` for a Job, and for a gate that only a command opens.
    pub endpoint: Option<Endpoint>,
    pub job: Option<JobCall>,
    pub metadata: BTreeMap<String, String>,
    /// Set for exactly the three `confirm-*` kinds.
    pub gate: Option<Gate>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gate {
    /// Bounds the whole wait.
    pub limit: Duration,
    pub limit_from: LimitSource,
    pub on_deadline: OnDeadline,
    pub mutes_alerts: bool,
    /// Its place among the spec's webhooks.
    pub(crate) index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LimitSource {
    Deadline,
    Timeout,
    Default,
}

impl Gate {
    /// The path of its webhook in the Canary.
    pub fn field(&self) -> String {
        webhook_field(self.index)
    }
}

impl Hook {
    pub fn longest_call(&self) -> Duration {
        let endpoint = self.endpoint.as_ref();
        let job = self.job.as_ref().map(JobCall::longest_call);
        endpoint
            .map(Endpoint::longest_call)
            .or(job)
            .unwrap_or_default()
    }

    /// False for a gate that only a command opens.
    pub fn is_called(&self) -> bool {
        self.endpoint.is_some() || self.job.is_some()
    }
}

impl HookKind {
    /// `None` for a kind that is no gate.
    pub fn default_limit(self, settings: &Settings) -> Option<Duration> {
        match self {
            Self::ConfirmRollout => Some(settings.start_gate_deadline),
            Self::ConfirmTrafficIncrease | Self::ConfirmPromotion => Some(settings.gate_deadline),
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
