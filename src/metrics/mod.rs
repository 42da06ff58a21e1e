//! Metric queries. Each provider is one file.

mod backend;
pub mod builtin;
mod datadog;
mod dynatrace;
pub mod external;
mod graphite;
mod influxdb;
mod new_relic;
mod period;
pub mod prometheus;
pub mod promql;
mod reply;
pub mod template;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::backend::Backend;
pub use self::period::Period;
use crate::api::MetricProviderType as Provider;
use crate::http::Client;

/// Bounds one query, body included.
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// What a backend said to one query.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// One value per series: at least one. NaN marks a series without data.
    Values(Vec<f64>),
    NoData,
    /// The query failed, or its answer was partial.
    Unavailable(String),
}

/// A value for each series, or why the answer cannot be trusted.
type Values = Result<Vec<f64>, String>;

impl From<Values> for Reading {
    fn from(values: Values) -> Self {
        match values {
            Ok(values) if values.is_empty() => Self::NoData,
            Ok(values) => Self::Values(values),
            Err(cause) => Self::Unavailable(cause),
        }
    }
}

/// Asks a backend that has an address.
pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Reading {
    Reading::from(match backend.kind {
        Provider::Prometheus => return prometheus::query(client, backend, query).await,
        Provider::Datadog => datadog::query(client, backend, query, period).await,
        Provider::Dynatrace => dynatrace::query(client, backend, query, period).await,
        Provider::ExternalMetrics => external::query(client, backend, query, period).await,
        Provider::Graphite => graphite::query(client, backend, query, period).await,
        Provider::InfluxDb => influxdb::query(client, backend, query, period).await,
        Provider::NewRelic => new_relic::query(client, backend, query, period).await,
        other => Err(backend::unsupported(other)),
    })
}

/// Finds a rendered query that its provider could never answer.
pub fn check_query(provider: Provider, query: &str) -> Result<(), String> {
    match provider {
        Provider::ExternalMetrics => external::path(query).map(drop),
        Provider::Graphite => graphite::parameters(query).map(drop),
        _ => Ok(()),
    }
}
