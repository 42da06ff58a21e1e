//! The groups in which many Canaries are shown, and the few words that sum one up.

use serde::{Deserialize, Serialize};

use super::rank::Risk;
use super::stored::StoredCanary;
use super::urgency::{is_down, problems};
use super::{Urgency, position, silence};
use crate::api::{CheckOutcome, ConditionType, HoldCause, Reason, RolloutStatus};
use crate::time::Timestamp;

/// In the order of showing.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Harm,
    Attention,
    Running,
    Queued,
    Frozen,
    Resting,
}

impl Category {
    pub(super) fn of(canary: &StoredCanary, risk: Option<Risk>, urgency: Urgency) -> Self {
        let rollout = canary.status.rollout.as_ref();
        match (urgency, rollout.and_then(|rollout| rollout.hold.as_ref())) {
            _ if risk.is_some() => Self::Harm,
            (Urgency::Broken | Urgency::Watch, _) => Self::Attention,
            (_, Some(hold)) if matches!(hold.cause, HoldCause::Window | HoldCause::Freeze) => {
                Self::Frozen
            }
            (_, Some(_)) => Self::Queued,
            (Urgency::Working, None) => Self::Running,
            (Urgency::Resting, None) => Self::Resting,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Harm => "Users at risk",
            Self::Attention => "Needs a person",
            Self::Running => "Running",
            Self::Queued => "Queued",
            Self::Frozen => "Frozen",
            Self::Resting => "At rest",
        }
    }
}

/// The reason in status, unless something graver is true.
pub fn headline(canary: &StoredCanary, now: Timestamp) -> String {
    match canary.status.reason {
        None => "No controller".into(),
        Some(_) if is_down(canary) => "Down".into(),
        Some(_) if silence(canary, now).is_some() => "Controller silent".into(),
        Some(reason) => spaced(&reason.to_string()),
    }
}

/// `WaitingForGate` becomes `Waiting for gate`.
pub fn spaced(word: &str) -> String {
    let mut text = String::new();
    for letter in word.chars() {
        if letter.is_ascii_uppercase() && !text.is_empty() {
            text.extend([' ', letter.to_ascii_lowercase()])
        } else {
            text.push(letter)
        }
    }
    text
}

/// Why a Canary is where it is, in a sentence or two. Unlike `status.message` it begins with the
/// cause, and leaves the times to a countdown.
pub fn summary(canary: &StoredCanary, now: Timestamp) -> String {
    let status = &canary.status;
    if let Some(silence) = silence(canary, now) {
        return format!("{} {}", silence.cause, silence.traffic);
    }
    let told = match (status.reason, &status.rollout) {
        (None, _) => Some("No Serin controller has seen this Canary.".into()),
        (Some(Reason::Paused), _) => pause(canary),
        (_, Some(rollout)) if !canary.is(ConditionType::Stalled) && !canary.is_held() => {
            progress(canary, rollout)
        }
        _ => None,
    };
    told.unwrap_or_else(|| canary.message().into())
}

fn pause(canary: &StoredCanary) -> Option<String> {
    let pause = canary.pause()?;
    let reason = pause
        .reason
        .as_ref()
        .map(|reason| format!(": \"{reason}\""));
    Some(format!(
        "Paused by {}{}. No deadline runs, and nothing is checked.",
        pause.author.as_ref()?,
        reason.unwrap_or_default()
    ))
}

fn progress(canary: &StoredCanary, rollout: &RolloutStatus) -> Option<String> {
    let status = &canary.status;
    if let Some((side, problem)) = problems(canary).next() {
        return Some(format!(
            "The {side}'s pods are not ready: {}.",
            problem.reason
        ));
    }
    let wait = position::waits(status).into_iter().next();
    let said = wait
        .as_ref()
        .and_then(|wait| wait.last_answer)
        .map(|said| said.trim_end_matches('.'));
    let failing = status
        .checks
        .iter()
        .find(|it| it.outcome == CheckOutcome::Failed);
    match wait {
        _ if let Some(check) = failing.filter(|_| position::next_check(status).is_some()) => {
            Some(format!(
                "The metric {} fails: {}. Checks: {}.",
                check.name,
                check.message.as_deref().unwrap_or("it is out of bounds"),
                position::tally(status, rollout)
            ))
        }
        Some(_) if rollout.hold.is_some() => Some(format!("It may not start yet: {}.", said?)),
        Some(gate) if gate.is_gate => {
            let said = said.map(|said| format!(": {said}")).unwrap_or_default();
            Some(format!("It waits at the gate {}{said}.", gate.subject))
        }
        _ if rollout.steps_before_skip.is_some() => Some(format!(
            "Its remaining gates and checks are skipped. {}",
            canary.message()
        )),
        _ if status.reason == Some(Reason::BothSidesFail) => Some(format!(
            "Both sides fail, so it waits for the primary to recover: {}.",
            said?
        )),
        _ if let Some(signal) = status.suspicion() => Some(signal.message.clone()),
        _ if status.looks_worse() => {
            Some(status.evidence.as_ref()?.guard.as_ref()?.message.clone())
        }
        None if status.reason == Some(Reason::Analysing) => {
            let (word, reached, all) = match rollout.iterations {
                Some(all) => ("Iteration", status.iterations, all as usize),
                None => ("Step", rollout.step.into(), rollout.steps.len()),
            };
            let name = rollout
                .step_name()
                .map(|name| format!(" ({name})"))
                .unwrap_or_default();
            Some(format!(
                "{word} {reached} of {all}{name}. Checks: {}.",
                position::tally(status, rollout)
            ))
        }
        _ => None,
    }
}
