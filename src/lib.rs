//! Progressive canary delivery for Kubernetes. `docs/architecture.md` maps the modules.

pub mod api;
pub mod cli;
mod compat;
mod concurrency;
pub mod controller;
pub mod digest;
#[cfg(test)]
mod fuzz;
mod json;
mod messages;
pub mod object;
mod outbound;
pub mod plan;
mod query;
pub mod rollout;
pub mod router;
pub mod sim;
pub mod text;
pub mod time;
mod validate;
mod view;
pub mod workload;

pub use self::compat::{alerts, hooks, http, metrics};
