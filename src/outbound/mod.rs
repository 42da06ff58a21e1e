//! Every call that leaves the controller for anything but the Kubernetes API: webhooks, metric
//! queries and alerts. All go through the one bounded client in `http`.

pub mod alerts;
pub mod cloud;
mod error;
pub mod hooks;
pub mod http;
pub mod metrics;

pub use self::error::CallError;
