//! What the tests in `tests/` reach beside the four uses. None of it is promised to anyone.

use serde_json::Value;

pub use crate::digest::of_json as digest_of_json;
pub use crate::outbound::hooks::{Credentials, call as call_hook};
pub use crate::outbound::http::Client;
pub use crate::outbound::metrics::query as query_metric;
use crate::plan::Plan;
pub use crate::query::template::render as render_query;
pub use crate::query::{Backend, Period};
pub use crate::rollout::takeover::{Inheritance, Situation, flagger_runs_until};
pub use crate::router::recognition::{carrier, recognize};
use crate::router::{Environment, Inspection, Progress};
pub use crate::view::stored::StoredCanary;
pub use crate::workload::autoscaler::{Source as ScalerSource, for_primary as scaler_for_primary};
pub use crate::workload::kinds::pod_pattern;
pub use crate::workload::pod_set::PodSet;
pub use crate::workload::selector::Selector;
pub use crate::workload::snapshot::Snapshot;

pub mod view {
    pub use crate::view::verdict::{Awaited, AwaitedImages, Fate, Verdict};
    pub use crate::view::{
        Category, Invocation, Progress, Rank, Silence, Style, Urgency, accepted, consequence,
        downtime, history, list, offers, out_of_date, overdue, records, report, silence, stats,
        status, summary, verdict,
    };
}

/// Whether the gateway has accepted this generation of a route, by its status alone.
pub fn acceptance(plan: &Plan, generation: i64, status: &Value) -> Result<(), String> {
    let inspection = Inspection {
        plan,
        environment: &Environment::default(),
        progress: Progress::Written { generation, status },
        has_empty_side: true,
    };
    inspection
        .health()
        .acceptance()
        .map_err(Option::unwrap_or_default)
}
