//! Progressive canary delivery for Kubernetes. `docs/architecture.md` maps the modules.
//!
//! # What the library is for
//!
//! | To | Use |
//! |---|---|
//! | Read and write Canaries, MetricTemplates, AlertProviders and policies | [`api`] |
//! | Validate a Canary, and see what it will do | [`plan::Plan::new`], [`rollout::Bound`], [`router::render`] |
//! | Play a rollout on a virtual cluster | [`sim`], or [`rollout::decide`] itself |
//! | Run the controller, or the whole command line, in your own program | [`controller::run`], [`cli::main`] |
//!
//! Whatever these take or return is exported with them, from [`object`], [`policy`], [`time`] and [`workload`].
//!
//! Version 0.1 also exported its inner parts: [`alerts`], [`digest`], [`hooks`], [`http`],
//! [`metrics`], [`text`], and more of the modules above. Those keep their paths and signatures, but
//! do not grow. New code is private unless one of the four uses needs it.

mod adoption;
pub mod api;
pub mod cli;
mod compat;
mod concurrency;
pub mod controller;
pub mod digest;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod guard;
mod json;
mod messages;
pub mod object;
mod outbound;
pub mod plan;
pub mod policy;
mod query;
mod reconcile;
mod remote;
pub mod rollout;
pub mod router;
pub mod sim;
mod tester;
pub mod text;
pub mod time;
mod validate;
mod view;
mod web;
pub mod workload;

pub use self::compat::{alerts, hooks, http, metrics};
