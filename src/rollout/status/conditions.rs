//! The phase, and the conditions that follow from it.

use crate::api::{CanaryStatus, Condition, ConditionStatus, ConditionType, Phase, ReasonKind};
use crate::plan::HookKind;
use crate::rollout::context::Context;
use crate::rollout::flow::Cause;
use crate::rollout::stage::{Stage, StepState, Substage};
use crate::rollout::stages::resting;
use crate::rollout::state::State;
use crate::time::Timestamp;

pub fn phase(cx: &Context, state: &State, stage: &Stage) -> Phase {
    match stage {
        Stage::Initializing { overdue: None } if cx.spec_error.is_none() => Phase::Initializing,
        Stage::Initializing { .. } => Phase::Failed,
        Stage::Resting(_) if resting::is_gathering(cx, state) => Phase::Waiting,
        Stage::Resting(verdict) | Stage::Unwinding { verdict, .. } => verdict.phase,
        Stage::Terminating(_) => Phase::Terminating,
        Stage::Rolling(rollout) => match &rollout.substage {
            step if step.is_waiting(cx.plan) => Phase::Waiting,
            Substage::Analysing(StepState {
                gate: Some(HookKind::ConfirmPromotion),
                ..
            }) => Phase::WaitingPromotion,
            Substage::Clearing
            | Substage::Confirming
            | Substage::Preparing
            | Substage::Analysing(_) => Phase::Progressing,
            Substage::HandingOver | Substage::Promoting { .. } => Phase::Promoting,
            Substage::Finalising => Phase::Finalising,
        },
    }
}

pub fn conclude(
    status: &mut CanaryStatus,
    before: &CanaryStatus,
    phase: Phase,
    cause: Cause,
    is_working: bool,
    now: Timestamp,
) {
    let is_promoted = matches!(phase, Phase::Initialized | Phase::Succeeded);
    let is_stalled = phase == Phase::Failed || cause.reason.is(ReasonKind::Blocked);
    let promoted = match phase {
        Phase::Failed => ConditionStatus::False,
        _ if is_promoted => ConditionStatus::True,
        _ => ConditionStatus::Unknown,
    };
    let condition = |kind, status, reason: String| {
        let old = before
            .conditions
            .iter()
            .find(|old| old.kind == kind && old.status == status);
        let same = old.filter(|old| old.reason == reason);
        Condition {
            kind,
            status,
            last_update_time: same.map_or(Some(now), |old| old.last_update_time),
            last_transition_time: old.map_or(Some(now), |old| old.last_transition_time),
            reason,
            message: Some(cause.message.clone()),
        }
    };
    let kstatus = |kind, holds: bool| condition(kind, holds.into(), cause.reason.to_string());
    status.conditions = vec![
        condition(ConditionType::Promoted, promoted, phase.to_string()),
        kstatus(ConditionType::Ready, is_promoted && !is_stalled),
        kstatus(ConditionType::Reconciling, is_working),
        kstatus(ConditionType::Stalled, is_stalled),
    ];
    status.phase = Some(phase);
    status.reason = Some(cause.reason);
    status.message = Some(cause.message);
}
