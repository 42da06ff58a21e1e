//! Calls to hooks, metrics and chats.

pub mod alerts;
pub mod ledger;
pub mod post_rollout;
