//! The resource types: Flagger's, and Serin's own policies. `crds/` is generated from them.
//!
//! Field comments become the text of `kubectl explain`. The types accept whatever Flagger stores;
//! `plan` decides what can run.

mod alert_provider;
mod analysis;
mod canary;
mod command;
mod crd;
pub(crate) mod duration;
mod evidence;
mod finalizer;
mod loss;
mod metric_template;
mod policy;
mod problem;
mod progress;
mod reason;
mod record;
mod rollout_template;
mod route_status;
mod service;
pub(crate) mod spec_error;
mod status;
mod step;
mod traffic_policy;
mod watch;
mod word;

pub use alert_provider::*;
pub use analysis::*;
pub use canary::*;
pub use command::*;
pub(crate) use crd::{EMPTY_STEP, TEMPLATE_IN_TEMPLATE};
pub use crd::{crds, crds_yaml};
pub use evidence::*;
pub(crate) use finalizer::*;
pub use loss::*;
pub use metric_template::*;
pub use policy::*;
pub use problem::*;
pub use progress::*;
pub use reason::*;
pub use record::*;
pub use rollout_template::*;
pub use route_status::*;
pub use service::*;
pub use status::*;
pub use step::*;
pub use traffic_policy::*;
pub use watch::*;
pub use word::Word;

/// As in Go, an empty text counts as unset.
pub(crate) fn non_empty(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
