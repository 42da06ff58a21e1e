//! Where a Canary is in its life. Only `stages`, `commands` and `takeover` are given it to change.

use serde::{Deserialize, Serialize};

use super::analysis::{Relapse, Rounds};
use super::calls::Scope;
use super::deadlines::Timesheet;
use super::flow::Cause;
use crate::api::{Changes, Phase, ProblemReason, StepId};
use crate::plan::Demands;
use crate::plan::{self, HookKind};
use crate::time::Timestamp;
use crate::workload::{RevisionId, Role};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Initializing {
        overdue: Option<Cause>,
    },
    Resting(Verdict),
    Rolling(Rollout),
    /// Cleaning up after a verdict. `stuck` is the wait that expired on the way.
    Unwinding {
        verdict: Verdict,
        stuck: Option<Cause>,
    },
    Terminating(Termination),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub phase: Phase,
    pub cause: Cause,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub revision: RevisionId,
    pub images: Vec<String>,
    #[serde(default)]
    pub changes: Changes,
    #[serde(default, rename = "course")]
    pub mode: Mode,
    /// The steps that it had reached when `promote` skipped the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps_before_skip: Option<u32>,
    /// It returns to a revision that was promoted lately, and so skips its policies too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fast_rollback: bool,
    /// Why a watch has begun this undo.
    pub relapse: Option<Relapse>,
    pub started: Timestamp,
    pub ends_by: Timestamp,
    /// This and `timesheet` are missing from a rollout that version 0.1 began.
    pub expected_end: Option<Timestamp>,
    pub timesheet: Option<Timesheet>,
    pub scope: Scope,
    /// The replicas that came with the revision, before Serin scaled the target.
    pub replicas: Option<u32>,
    #[serde(rename = "step")]
    pub substage: Substage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Planned,
    /// `promote` or a fast rollback has turned off the remaining gates and checks.
    #[serde(rename = "hastened")]
    SkippingAnalysis,
    /// Straight to the primary, with no canary: `undo` and `reconfigure`.
    Undo,
}

/// The part of a rollout that is under way.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Substage {
    /// Getting rid of the pods of an earlier revision.
    Clearing,
    /// At the `confirm-rollout` gates.
    Confirming,
    /// Starting the canary's pods.
    Preparing,
    Analysing(StepState),
    /// Giving the canary all traffic, before a rewrite that stops the primary.
    HandingOver,
    /// The primary is written. Once it is ready, traffic is `returning` from `weight`.
    Promoting {
        weight: u8,
        /// The weight is of the requests that meet `analysis.match`.
        #[serde(default)]
        matched: bool,
        returning: bool,
    },
    Finalising,
}

/// The progress within one [`plan::Step`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StepState {
    #[serde(flatten)]
    pub id: StepId,
    #[serde(flatten)]
    pub rounds: Rounds,
    /// The gates that the step has reached.
    pub gate: Option<HookKind>,
    /// The canary lost its pods, and gets no traffic until it is ready again.
    #[serde(rename = "lost")]
    pub has_lost_pods: bool,
    /// Another member of its group has an outage.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_held_by_group: bool,
    /// The canary has been sized for the next step.
    #[serde(rename = "sized")]
    pub is_sized_for_next: bool,
    /// Those of the listed steps that it has passed, and last its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub demands: Vec<Demands>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resize: Option<Resize>,
}

/// What the canary's size still lacks in a step that has begun.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Resize {
    /// An edit has led here, so the traffic waits for the pods.
    Grow,
    /// It has more pods than the step asks for, until its traffic has fallen.
    Shrink,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Termination {
    HandingBack,
    Dismantling,
    /// Returning the traffic to the primary, because the target does not take over for this reason.
    Withdrawing(FinalMessage),
    /// Releasing the finalizer with the primary in place, for this reason.
    Leaving(FinalMessage),
    /// Deleting all that Serin made, because the target is gone too.
    Removing,
}

/// A [`Cause`] of which only the message is stored, since the Canary is about to go.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FinalMessage {
    pub message: String,
    #[serde(skip)]
    pub quoted_problems: Vec<(Role, ProblemReason)>,
}

impl From<Cause> for FinalMessage {
    fn from(cause: Cause) -> Self {
        Self {
            message: cause.message,
            quoted_problems: cause.quoted_problems,
        }
    }
}

impl Default for Stage {
    fn default() -> Self {
        Self::Initializing { overdue: None }
    }
}

impl Stage {
    pub fn forget_wording(&mut self) {
        let (first, second) = match self {
            Self::Initializing { overdue } => (overdue.as_mut(), None),
            Self::Resting(verdict) => (Some(&mut verdict.cause), None),
            Self::Unwinding { verdict, stuck } => (Some(&mut verdict.cause), stuck.as_mut()),
            Self::Rolling(_) | Self::Terminating(_) => (None, None),
        };
        first
            .into_iter()
            .chain(second)
            .for_each(Cause::forget_wording);
    }

    /// Whether no rollout's traffic is in Serin's hands.
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Initializing { .. } | Self::Resting(_))
    }
}

impl Rollout {
    /// When its `rolloutDeadline` ends it, while that clock runs.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.timesheet
            .as_ref()?
            .deadline()
            .filter(|_| !self.substage.is_written())
    }
}

impl Substage {
    /// The step under analysis, or else the start.
    pub fn step_id(&self) -> StepId {
        match self {
            Self::Analysing(state) => state.id,
            _ => StepId::START,
        }
    }

    /// Whether its phase is `Waiting`.
    pub fn is_waiting(&self, plan: &plan::Plan) -> bool {
        let has_start_gate = || plan.has_hook(HookKind::ConfirmRollout);
        matches!(self, Self::Confirming) || matches!(self, Self::Clearing) && has_start_gate()
    }

    pub fn has_started(&self) -> bool {
        !matches!(self, Self::Clearing | Self::Confirming)
    }

    pub fn has_passed_analysis(&self) -> bool {
        self.is_written() || matches!(self, Self::HandingOver)
    }

    /// Once the primary is written, only its own trouble stops the promotion.
    pub fn is_written(&self) -> bool {
        matches!(self, Self::Promoting { .. } | Self::Finalising)
    }
}

impl StepState {
    pub fn new(id: StepId, first_round: Scope) -> Self {
        Self {
            id,
            rounds: Rounds::from(first_round),
            ..Self::default()
        }
    }
}
