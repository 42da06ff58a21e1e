//! Progressive canary delivery for Kubernetes. `docs/architecture.md` maps the modules.
//!
//! The library has four uses. What they take or return is exported with them, from [`messages`],
//! [`object`], [`policy`], [`time`] and [`workload`].
//!
//! # Read and write Serin's resources
//!
//! [`api`] has Canaries, MetricTemplates, AlertProviders and policies.
//!
//! ```
//! let canary: serin::api::Canary = serde_json::from_str(r#"{
//!     "metadata": { "name": "shop" },
//!     "spec": { "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" }, "analysis": {} }
//! }"#)?;
//! assert_eq!(canary.spec.target_ref.name, "shop");
//! # Ok::<_, serde_json::Error>(())
//! ```
//!
//! # Validate a Canary, and see what it will do
//!
//! [`plan::Plan::new`] validates it, [`rollout::Bound`] says how long a rollout can take, and
//! [`router::render`] gives the route of each step.
//!
//! ```
//! use serin::plan::{Plan, Settings, decode_spec};
//! use serin::{rollout::Bound, router};
//!
//! let spec = decode_spec(&serde_json::json!({
//!     "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" },
//!     "service": { "port": 80 },
//!     "analysis": { "stepWeights": [10, 50] },
//! }))?;
//! let plan = Plan::new("prod", "shop", &spec, &Settings::default())?;
//! assert!(Bound::of(&plan).total() > plan.steps[0].length + plan.steps[1].length);
//! let route = router::render(&plan, plan.steps[0].routing, &Default::default());
//! assert_eq!(route.objects.last().map(|it| it.kind.kind), Some("VirtualService"));
//! # Ok::<_, serin::plan::SpecError>(())
//! ```
//!
//! # Play a rollout on a virtual cluster
//!
//! [`sim`] has the cluster and its clock. To bring your own, call [`rollout::decide`].
//!
//! ```
//! use serin::sim::scenario::{Scenario, play};
//! # let target = serde_json::json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" });
//! # let spec = serde_json::json!({ "targetRef": target, "service": { "port": 80 }, "analysis": { "stepWeight": 50 } });
//! # let plan = serin::plan::Plan::new("prod", "shop", &serin::plan::decode_spec(&spec)?, &Default::default())?;
//!
//! let timeline = play(&plan, Default::default(), Scenario::PodsCrash, None)?;
//! assert_eq!(timeline.status.reason, Some(serin::api::Reason::CanaryNotReady));
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
//!
//! # Run Serin in your own program
//!
//! [`controller::run`] is the controller, and [`cli::main`] is the whole command line.
//!
//! ```no_run
//! # async fn run() -> anyhow::Result<()> {
//! let options = serin::controller::Options { namespace: None, port: 8080, settings: Default::default() };
//! serin::controller::run(kube::Client::try_default().await?, options, std::future::pending()).await
//! # }
//! ```

#![warn(missing_docs)]

mod adoption;
pub mod api;
pub mod cli;

mod concurrency;
pub mod controller;
mod digest;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod guard;
mod import;
#[doc(hidden)]
pub mod internals;
mod json;
pub mod messages;
pub mod object;
#[expect(missing_docs, reason = "only `internals` exports from it")]
mod outbound;
pub mod plan;
pub mod policy;
#[expect(missing_docs, reason = "only `internals` exports from it")]
mod query;
mod reconcile;
mod remote;
pub mod rollout;
pub mod router;
mod serving;
pub mod sim;
mod tester;
mod text;
pub mod time;
mod validate;
#[expect(missing_docs, reason = "only `internals` exports from it")]
mod view;
mod web;
pub mod workload;
