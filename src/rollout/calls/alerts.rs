//! Alerts. Each stays in status until every receiver has it, or has had its tries.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Notifications, Scope};
use crate::api::RolloutStatus;
use crate::api::{OnDeadline, Reason, ReasonKind, Severity};
use crate::messages::{Answer, Message};
use crate::plan::Step;
use crate::plan::{Hook, Plan, Routing};
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::decision::MAX_MESSAGE_BYTES;
use crate::rollout::flow::Cause;
use crate::rollout::status::progress;
use crate::text::excerpt;
use crate::time::{Timestamp, human};
use crate::workload::RevisionId;

const MAX_PENDING: usize = 8;
const MAX_TRIES: u32 = 5;
/// A post that a rate limit put off is no try, but it is not repeated for ever either.
const MAX_POSTPONEMENTS: u32 = 60;
const POSTPONEMENT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
/// A gate that opens within this time was never shut.
const FIRST_ANSWER_WAIT: Duration = Duration::from_secs(2);
/// An alert of a failure waits this long for the traffic to be back, so that it can say so.
const WITHDRAWAL_WAIT: Duration = Duration::from_secs(5);
/// The reminder comes when this part of a gate's limit is left.
const REMINDER_DIVISOR: u32 = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerts {
    /// Oldest first.
    #[serde(rename = "owed", skip_serializing_if = "Vec::is_empty")]
    pending: Vec<PendingAlert>,
    gate: Option<AlertedGate>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PendingAlert {
    severity: Severity,
    cause: Cause,
    revision: Option<RevisionId>,
    /// When the gate expires, if the alert is about one.
    deadline: Option<Timestamp>,
    deliveries: Vec<Delivery>,
    /// The name of the step that it is about.
    step: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<String>,
    /// Until then, it waits for the canary's traffic to be withdrawn.
    #[serde(rename = "heldUntil", skip_serializing_if = "Option::is_none")]
    held_until: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    /// The name of a subscription.
    to: String,
    failed_tries: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    postponements: Option<u32>,
    not_before: Option<Timestamp>,
    scope: Scope,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct AlertedGate {
    /// Tells one arrival at a gate from the next.
    since: Timestamp,
    reminded: bool,
}

/// Where a Canary stands when an alert is posted.
pub struct Situation {
    /// `None` while Serin does not route the app's traffic.
    pub routing: Option<Routing>,
    /// A rollback has yet to take the canary's traffic away.
    pub is_withdrawing: bool,
    /// When the running rollout should end, as words.
    pub expected_end: Option<String>,
}

impl Alerts {
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty() && self.gate.is_none()
    }
}

impl Notifications {
    pub fn leave_gate(&mut self) {
        self.alerts.gate = None;
    }

    /// Alerts people to a gate that holds the rollout in this decision.
    pub fn alert_of_gate(
        &mut self,
        cx: &mut Context,
        hook: &Hook,
        wait: &Wait,
        revision: Option<&RevisionId>,
    ) {
        let is_heard = cx.plan.alerts.iter().any(|to| to.takes(Severity::Warn));
        let clock = cx.clocks.budget(wait);
        let Some((clock, gate)) = clock.zip(hook.gate) else {
            return;
        };
        let Some(deadline) = clock.deadline().filter(|_| is_heard && !gate.mutes_alerts) else {
            return;
        };
        let (since, awaited) = (clock.since, clock.awaited(cx.plan));
        let remind_at = deadline - gate.limit / REMINDER_DIVISOR;
        let shut_at = match clock.last_answer {
            Some(_) => since,
            // A Job takes its time, and no person is needed for that.
            None if hook.job.is_some() => remind_at,
            None => since + FIRST_ANSWER_WAIT.min(gate.limit / 2),
        };
        let is_late = cx.now >= remind_at;
        let alerted = self.alerts.gate.take();
        let alerted = alerted.filter(|alerted| alerted.since == since);
        cx.wake_at(remind_at);
        if alerted.is_none() && cx.now < shut_at {
            return cx.wake_at(shut_at);
        }
        // After `extend`, the new deadline gets a reminder of its own.
        self.alerts.gate = Some(AlertedGate {
            since,
            reminded: is_late,
        });
        let opening = match alerted {
            None => "Waiting",
            Some(alerted) if is_late && !alerted.reminded => "Still waiting",
            Some(_) => return,
        };
        let end = match gate.on_deadline {
            OnDeadline::Rollback => "is rolled back",
            OnDeadline::Proceed => "goes on",
        };
        let left = human(Duration::from_secs(deadline.since(cx.now).as_secs()));
        let message = format!("{opening} for {awaited}. In {left}, the rollout {end}.");
        let cause = Cause::new(Reason::WaitingForGate, message);
        self.queue_alert(cx, Severity::Warn, cause, revision, Some(deadline));
    }

    pub fn queue_alert(
        &mut self,
        cx: &mut Context,
        severity: Severity,
        cause: Cause,
        revision: Option<&RevisionId>,
        deadline: Option<Timestamp>,
    ) {
        let receivers = cx.plan.alerts.iter().filter(|to| to.takes(severity));
        let deliveries: Vec<_> = receivers
            .map(|to| Delivery {
                to: to.name.clone(),
                failed_tries: 0,
                postponements: None,
                not_before: None,
                scope: cx.calls.fresh_scope(),
            })
            .collect();
        if deliveries.is_empty() {
            return;
        }
        let pending = &mut self.alerts.pending;
        pending.push(PendingAlert {
            severity,
            cause: Cause::new(cause.reason, excerpt(&cause.message, MAX_MESSAGE_BYTES)),
            revision: revision.cloned(),
            images: revision.map_or_else(Vec::new, |revision| images_of(cx, revision)),
            held_until: (severity == Severity::Error).then(|| cx.now + WITHDRAWAL_WAIT),
            deadline,
            step: cx
                .old_status
                .rollout
                .as_ref()
                .and_then(RolloutStatus::step_name)
                .filter(|_| !cause.reason.is(ReasonKind::Start))
                .map(String::from),
            deliveries,
        });
        let least = (0..pending.len()).min_by_key(|index| pending[*index].severity);
        if let Some(index) = least.filter(|_| pending.len() > MAX_PENDING) {
            let reason = pending.remove(index).cause.reason;
            let message = format!("Dropped the alert of {reason}: too many are waiting.");
            cx.emit_warning(Reason::AlertFailed, message);
        }
    }

    pub fn has_alerts(&self) -> bool {
        !self.alerts.pending.is_empty()
    }

    /// Each receiver gets its alerts in order, and waits for no other.
    pub fn deliver_alerts(&mut self, cx: &mut Context, situation: &Situation) {
        let mut busy = Vec::new();
        for alert in &mut self.alerts.pending {
            alert
                .held_until
                .take_if(|until| *until <= cx.now || !situation.is_withdrawing);
            if let Some(until) = alert.held_until {
                cx.wake_at(until);
                break;
            }
            let message = alert.message(cx.plan, situation);
            alert.deliveries.retain_mut(|delivery| {
                let is_pending = busy.contains(&delivery.to) || !delivery.is_done(cx, &message);
                busy.extend(is_pending.then(|| delivery.to.clone()));
                is_pending
            });
        }
        self.alerts
            .pending
            .retain(|alert| !alert.deliveries.is_empty());
    }
}

impl Delivery {
    fn is_done(&mut self, cx: &mut Context, message: &Message) -> bool {
        let Some(subscription) = cx.plan.alerts.iter().find(|to| to.name == self.to) else {
            return true;
        };
        if let Some(due) = self.not_before.filter(|due| cx.now < *due) {
            cx.wake_at(due);
            return false;
        }
        let Some(result) = cx.calls.post(self.scope, subscription, message) else {
            return false;
        };
        let is_put_off = matches!(result, Err(_) | Ok(Answer::Refused { status: 429, .. }));
        let pause = match result.unwrap_or_else(Answer::from) {
            Answer::Passed => return true,
            _ if is_put_off && self.postponements < Some(MAX_POSTPONEMENTS) => {
                *self.postponements.get_or_insert(0) += 1;
                POSTPONEMENT
            }
            answer if answer.is_transient() && self.failed_tries + 1 < MAX_TRIES => {
                self.failed_tries += 1;
                FIRST_PAUSE * (1 << (self.failed_tries - 1))
            }
            answer => {
                let message = format!("Gave up an alert to \"{}\": {answer}.", self.to);
                cx.emit_warning(Reason::AlertFailed, message);
                return true;
            }
        };
        (self.not_before, self.scope) = (Some(cx.now + pause), cx.calls.fresh_scope());
        cx.wake_at(cx.now + pause);
        false
    }
}

impl PendingAlert {
    fn message(&self, plan: &Plan, situation: &Situation) -> Message {
        let (name, namespace) = (&plan.name, &plan.namespace);
        let mut fields = Vec::new();
        fields.extend((!self.images.is_empty()).then(|| ("Image", self.images.join(", "))));
        fields.extend(situation.traffic().map(|words| ("Traffic", words)));
        // An alert of the rollout before says nothing of this one's end.
        let is_of_running = self.cause.reason == Reason::RolloutStarted || self.deadline.is_some();
        let expected_end = situation.expected_end.clone().filter(|_| is_of_running);
        fields.extend(expected_end.map(|words| ("Expected end", words)));
        if self.cause.reason.is(ReasonKind::Start) {
            let target = format!("{}/{}.{namespace}", plan.target_kind, plan.target);
            let deadline = format!("{}s", plan.progress_deadline.as_secs());
            fields.extend([
                ("Target", target),
                ("Failed checks threshold", plan.threshold.to_string()),
                ("Progress deadline", deadline),
                ("Traffic routing", traffic_routing(plan)),
            ]);
        }
        fields.push(("Reason", self.cause.reason.to_string()));
        fields.extend(self.revision.iter().map(|id| ("Revision", id.to_string())));
        fields.extend(self.step.iter().map(|name| ("Step", name.clone())));
        if let Some(deadline) = self.deadline {
            let command = format!("serin approve {name} -n {namespace}");
            fields.extend([("Deadline", deadline.to_string()), ("Approve", command)]);
        }
        if self.cause.reason == Reason::StaleConfig {
            let command = format!("serin reconfigure {name} -n {namespace}");
            fields.push(("Remedy", command));
        }
        Message {
            subject: format!("{name}.{namespace}"),
            severity: self.severity,
            text: self.cause.message.clone(),
            fields,
        }
    }
}

impl Situation {
    fn traffic(&self) -> Option<String> {
        Some(match self.routing? {
            routing if !routing.reaches_canary() => "The primary has all of it.".into(),
            routing if self.is_withdrawing => format!("The canary still has {routing}."),
            routing => format!("The canary has {routing}."),
        })
    }
}

fn images_of(cx: &Context, revision: &RevisionId) -> Vec<String> {
    let live = cx.observed.live.as_ref().ok();
    let live = live
        .filter(|live| live.revision.id == *revision)
        .map(|live| &live.images);
    let images = live.or(cx.observed.snapshot(revision).map(|it| &it.images));
    progress::shown(images.into_iter().flatten())
}

fn traffic_routing(plan: &Plan) -> String {
    let weights = plan.steps.iter().filter(|step| step.id.weight > 0);
    let weights: Vec<_> = weights.map(|step| step.id.weight.to_string()).collect();
    match weights.last() {
        _ if plan.skip_analysis => "No analysis".into(),
        _ if plan.lists_steps() => format!(
            "Steps: {}",
            excerpt(
                &Vec::from_iter(plan.steps.iter().filter_map(Step::name)).join(", "),
                500
            )
        ),
        _ if plan.strategy.is_ab_test() => "A/B Testing".into(),
        Some(max) if plan.strategy.iterations == 0 => {
            format!("Weight steps: {} max: {max}", weights.join(","))
        }
        _ => "Blue/Green".into(),
    }
}
