//! Everything about a metric query that needs no network: its text, its time range, and the server
//! and credentials that it is for. `outbound::metrics` sends it.

pub mod backend;
pub mod builtin;
pub mod cloud;
pub mod cloudwatch;
pub mod counting;
pub mod external;
pub mod graphite;
pub mod period;
pub mod probes;
pub mod promql;
pub(crate) mod signals;
pub(crate) mod source;
pub mod template;
pub mod web;

pub use self::backend::Backend;
pub use self::period::Period;
use crate::api::MetricProviderType as Provider;

/// Finds a rendered query that its provider could never answer.
pub fn check_query(provider: Provider, query: &str) -> Result<(), String> {
    match provider {
        Provider::ExternalMetrics => external::path(query).map(drop),
        Provider::Graphite => graphite::parameters(query).map(drop),
        Provider::CloudWatch => cloudwatch::parse(query).map(drop),
        _ => Ok(()),
    }
}
