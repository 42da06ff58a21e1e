//! What an object of the user's loses when a Canary takes its app over.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Word;
use crate::text::excerpt;

/// On a Canary: the objects whose loss its user accepts, such as `Service/shop-admin,NetworkPolicy/shop`.
pub const ACCEPT_LOSS_ANNOTATION: &str = "serin.flagger.app/accept-loss";
const MAX_MESSAGE_BYTES: usize = 600;

/// An object that the Canary would harm, or does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    /// Its kind and name, such as Service/shop-admin.
    pub object: String,
    /// LosesPods, MissesSides, Overwritten, SharesVolume or Unusable.
    #[schemars(with = "String")]
    pub reason: LossReason,
    /// What is lost, and what to do about it.
    pub message: String,
    /// True if Serin does not take the app over until this is mended or accepted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocks: bool,
}

/// How a Canary would harm an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum LossReason {
    /// It selects the target's pods, and not the primary's.
    LosesPods,
    /// It names the apex Service, and not the Services of the two sides.
    MissesSides,
    /// Serin has to write it, and cannot keep all that it has.
    Overwritten,
    /// Both sides would write it, and the workload has it to itself.
    SharesVolume,
    /// The Canary needs it, and cannot work with it as it is. This cannot be accepted.
    Unusable,
    #[serde(untagged)]
    Other(Word),
}

impl Loss {
    /// One that blocks. `message` has no full stop, so that it can stand inside another sentence.
    pub fn new(kind: &str, name: &str, reason: LossReason, message: &str) -> Self {
        Self {
            object: excerpt(&format!("{kind}/{name}"), 300),
            reason,
            message: excerpt(message, MAX_MESSAGE_BYTES),
            blocks: true,
        }
    }

    /// The message, and how to accept the loss where that can be done.
    pub fn advice(&self) -> String {
        let Self {
            object, message, ..
        } = self;
        match self.reason {
            LossReason::Unusable => message.clone(),
            _ => format!(
                "{message}. To accept this, list {object} in the Canary's annotation {ACCEPT_LOSS_ANNOTATION}"
            ),
        }
    }
}
