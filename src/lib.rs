//! Progressive canary delivery for Kubernetes. `docs/architecture.md` maps the modules.

pub mod alerts;
pub mod api;
pub mod cli;
pub mod controller;
pub mod digest;
#[cfg(test)]
mod fuzz;
pub mod hooks;
pub mod http;
mod json;
pub mod metrics;
pub mod object;
pub mod plan;
pub mod rollout;
pub mod router;
pub mod sim;
mod slots;
pub mod text;
pub mod time;
pub mod workload;
