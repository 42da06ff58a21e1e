//! The groups in which many Canaries are shown, and the few words that sum one up.

use serde::{Deserialize, Serialize};

use super::stored::StoredCanary;
use super::urgency::is_down;
use super::{Urgency, silence};
use crate::api::HoldCause;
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
pub enum Standing {
    Attention,
    Running,
    Queued,
    Frozen,
    Resting,
}

impl Standing {
    pub fn of(canary: &StoredCanary, urgency: Urgency) -> Self {
        let rollout = canary.status.rollout.as_ref();
        match (urgency, rollout.and_then(|rollout| rollout.hold.as_ref())) {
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
        match letter.is_ascii_uppercase() && !text.is_empty() {
            true => text.extend([' ', letter.to_ascii_lowercase()]),
            false => text.push(letter),
        }
    }
    text
}

/// What matters most about a Canary, in a sentence or two.
pub fn summary(canary: &StoredCanary, now: Timestamp) -> String {
    match (canary.status.reason, silence(canary, now)) {
        (None, _) => "No Serin controller has seen this Canary.".into(),
        (_, Some(silence)) => format!("{} {}", silence.cause, silence.traffic),
        (_, None) => canary.message().into(),
    }
}
