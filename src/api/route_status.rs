//! Whether the route works, as far as Serin can see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Word;
use crate::text::excerpt;

const MAX_MESSAGE_BYTES: usize = 500;

/// Whether requests are divided as the route says.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteStatus {
    /// Working, NotWorking, or Unknown where the router does not tell.
    pub state: RouteState,
    /// Why it does not work or is unknown, or what is wrong although it works, as one stable word.
    #[schemars(with = "Option<String>")]
    pub reason: Option<RouteReason>,
    /// The same as a sentence, with what to do.
    pub message: Option<String>,
}

/// Whether a route works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum RouteState {
    Working,
    NotWorking,
    Unknown,
    #[serde(untagged)]
    Other(Word),
}

/// Why a route is not known to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum RouteReason {
    // It does not work.
    MissingParent,
    Refused,
    UnresolvedReference,
    Outranked,
    // It is unknown.
    /// The gateway reports on its routes, and has yet to take this one.
    Pending,
    /// This kind of router should report, but this one does not, or Serin may not read its Gateway.
    NotReported,
    /// Serin reads no reports from this kind of router.
    NeverReported,
    /// A spec that was in use before Serin began to refuse it.
    Unsupported,
    // It works, but not for every request.
    Bypassed,
    #[serde(untagged)]
    Other(Word),
}

impl RouteStatus {
    /// A route that the gateway is seen to serve.
    pub const WORKING: Self = Self {
        state: RouteState::Working,
        reason: None,
        message: None,
    };

    /// `message` has no full stop, so that it can stand inside another sentence.
    pub fn new(reason: RouteReason, message: impl AsRef<str>) -> Self {
        use RouteReason::*;
        Self {
            state: match reason {
                MissingParent | Refused | UnresolvedReference | Outranked => RouteState::NotWorking,
                Pending | NotReported | NeverReported | Unsupported | Other(_) => {
                    RouteState::Unknown
                }
                Bypassed => RouteState::Working,
            },
            reason: Some(reason),
            message: Some(excerpt(message.as_ref(), MAX_MESSAGE_BYTES)),
        }
    }

    /// Why the route does not work, if it is known not to.
    pub fn fault(&self) -> Option<&str> {
        self.message
            .as_deref()
            .filter(|_| self.state == RouteState::NotWorking)
    }

    /// Whether the gateway has refused the route, or has not taken it.
    pub(crate) fn is_stuck(&self) -> bool {
        self.fault().is_some() || self.reason == Some(RouteReason::Pending)
    }

    /// What a person should know of a route on which rollouts go on all the same.
    pub fn warning(&self) -> Option<&str> {
        use RouteReason::{Bypassed, NotReported, Unsupported};
        self.message
            .as_deref()
            .filter(|_| matches!(self.reason, Some(NotReported | Unsupported | Bypassed)))
    }
}
