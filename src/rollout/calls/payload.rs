//! What a hook is sent.

use super::{Call, CallKey, Request};
use crate::api::RolloutStatus;
use crate::api::{CanaryStatus, Phase, WebhookType};
use crate::messages::Payload;
use crate::plan::{Hook, HookKind, Plan};
use crate::rollout::Event;
use crate::time::Timestamp;

/// A hook call whose payload is completed once the decision's status is known.
pub struct HookCall {
    pub key: CallKey,
    pub hook: Hook,
    /// A gate's own. Other hooks are told the rollout's bound.
    pub deadline: Option<Timestamp>,
    /// The verdict that a `post-rollout` hook is about, which status may have moved on from.
    pub about: Option<CanaryStatus>,
}

impl HookCall {
    pub fn complete(self, plan: &Plan, status: &CanaryStatus) -> Call {
        let mut payload = payload(plan, &self.hook, self.about.as_ref().unwrap_or(status));
        let whole = status.rollout.as_ref().and_then(|rollout| rollout.deadline);
        let own = self
            .deadline
            .map(|own| whole.map_or(own, |whole| whole.min(own)));
        payload.deadline = own.or(payload.deadline);
        payload.images = images(status, &payload.checksum);
        if self.about.is_some() {
            payload.attempt = ended_attempt(status, &payload);
        }
        // Flagger's hooks see WaitingPromotion only if they are `rollback` hooks.
        if payload.phase == Phase::WaitingPromotion && self.hook.kind != HookKind::Rollback {
            payload.phase = Phase::Progressing;
        }
        Call {
            key: self.key,
            request: Request::Hook(self.hook, payload),
        }
    }
}

fn payload(plan: &Plan, hook: &Hook, status: &CanaryStatus) -> Payload {
    let checksum = status.applied_revision().unwrap_or_default();
    let address = || {
        format!(
            "{}.{}.svc:{}",
            plan.canary_service(),
            plan.namespace,
            plan.service.port
        )
    };
    Payload {
        name: plan.name.clone(),
        namespace: plan.namespace.clone(),
        phase: status.phase.unwrap_or(Phase::Unset),
        checksum: checksum.into(),
        metadata: hook.metadata.clone(),
        weight: u8::try_from(status.canary_weight).unwrap_or_default(),
        step: status
            .rollout
            .as_ref()
            .and_then(RolloutStatus::step_name)
            .map(String::from),
        reason: status.reason,
        deadline: status.ends_by,
        images: images(status, checksum),
        address: plan.has_service.then(address),
        attempt: (status.attempt > 0).then_some(status.attempt),
        kind: match hook.kind {
            HookKind::ConfirmRollout => WebhookType::ConfirmRollout,
            HookKind::PreRollout => WebhookType::PreRollout,
            HookKind::Rollout => WebhookType::Rollout,
            HookKind::ConfirmTrafficIncrease | HookKind::Approval => {
                WebhookType::ConfirmTrafficIncrease
            }
            HookKind::ConfirmPromotion => WebhookType::ConfirmPromotion,
            HookKind::PostRollout => WebhookType::PostRollout,
            HookKind::Rollback => WebhookType::Rollback,
            HookKind::Event => WebhookType::Event,
        },
        interval: plan.interval,
    }
}

/// The latest rollout with this verdict. Another may be running by now.
fn ended_attempt(status: &CanaryStatus, verdict: &Payload) -> Option<u32> {
    let mut history = status.history.iter();
    let ended =
        history.find(|it| it.revision == verdict.checksum && Some(it.reason) == verdict.reason);
    ended.map(|it| it.attempt)
}

fn images(status: &CanaryStatus, revision: &str) -> Vec<String> {
    let running = status
        .rollout
        .iter()
        .map(|it| (Some(&it.revision), &it.images));
    let past = status
        .history
        .iter()
        .map(|it| (Some(&it.revision), &it.images));
    let promoted = status
        .primary
        .iter()
        .map(|it| (it.revision.as_ref(), &it.images));
    let found = running
        .chain(past)
        .chain(promoted)
        .find(|(known, _)| known.is_some_and(|known| known == revision));
    found.map(|(_, images)| images.clone()).unwrap_or_default()
}

impl Event {
    pub(crate) fn event_type(&self) -> &'static str {
        if self.is_warning { "Warning" } else { "Normal" }
    }

    /// What an `event` hook is sent for this Event.
    pub fn payload(
        &self,
        plan: &Plan,
        hook: &Hook,
        status: &CanaryStatus,
        at: Timestamp,
    ) -> Payload {
        let mut payload = payload(plan, hook, status);
        payload.reason = Some(self.reason);
        payload.metadata.extend([
            ("eventMessage".into(), self.message.clone()),
            ("eventType".into(), self.event_type().into()),
            ("timestamp".into(), (at.as_micros() / 1000).to_string()),
        ]);
        payload
    }
}
