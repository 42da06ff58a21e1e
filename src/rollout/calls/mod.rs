//! Calls to hooks, metrics and chats. [`Calls`] starts them and finds their results, and
//! [`Notifications`] remembers those that have yet to be delivered.

mod alerts;
mod ledger;
mod payload;
mod post_rollout;
mod requests;

use serde::{Deserialize, Serialize};

use self::alerts::Alerts;
pub use self::alerts::Situation;
pub(crate) use self::ledger::METRIC_CALL_LIMIT;
pub use self::ledger::{Call, CallKey, CallResult, Count, Ledger, Request, Scope, Scopes};
use self::post_rollout::PostRollout;
pub use self::requests::Calls;

/// The `post-rollout` hooks and alerts that have yet to be delivered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notifications {
    #[serde(rename = "followUps")]
    post_rollout: Vec<PostRollout>,
    #[serde(skip_serializing_if = "Alerts::is_empty")]
    alerts: Alerts,
}
