//! Metric queries. Each provider is one file.

#[cfg(test)]
mod cloud_tests;
mod cloudwatch;
pub mod counts;
mod datadog;
mod dynatrace;
pub mod external;
mod graphite;
mod influxdb;
mod new_relic;
pub mod prometheus;
mod reply;
mod request;
pub(crate) mod signals;
mod splunk;
mod stackdriver;
#[cfg(test)]
mod tests;
mod web;

use std::time::Duration;

use super::CallError;
use super::http::Client;
use crate::api::MetricProviderType as Provider;
use crate::messages::{OwnTrouble, Reading};
use crate::query::{Backend, Period, backend};

/// Bounds one query, body included.
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// A value for each series, or why the answer cannot be trusted.
type Values = Result<Vec<f64>, CallError>;

pub fn reading(values: Values) -> Result<Reading, OwnTrouble> {
    match values {
        Ok(values) if values.is_empty() => Ok(Reading::NoData),
        Ok(values) => Ok(Reading::Values(values)),
        Err(error) => error.into_reading(),
    }
}

/// Asks a backend that has an address.
pub async fn query(
    client: &Client,
    backend: &Backend,
    query: &str,
    period: Period,
) -> Result<Reading, OwnTrouble> {
    reading(values(client, backend, query, period).await)
}

pub async fn values(client: &Client, backend: &Backend, query: &str, period: Period) -> Values {
    match backend.kind {
        Provider::Prometheus => prometheus::query(client, backend, query).await,
        Provider::Datadog => datadog::query(client, backend, query, period).await,
        Provider::Dynatrace => dynatrace::query(client, backend, query, period).await,
        Provider::ExternalMetrics => external::query(client, backend, query, period).await,
        Provider::Graphite => graphite::query(client, backend, query, period).await,
        Provider::InfluxDb => influxdb::query(client, backend, query, period).await,
        Provider::NewRelic => new_relic::query(client, backend, query, period).await,
        Provider::CloudWatch => cloudwatch::query(client, backend, query, period).await,
        Provider::Stackdriver => stackdriver::query(client, backend, query, period).await,
        Provider::Splunk => splunk::query(client, backend, query, period).await,
        Provider::Web => {
            web::query(
                client,
                backend,
                backend.web.as_ref().ok_or("it has no jsonPath")?,
                query,
            )
            .await
        }
        Provider::Keptn => Err(backend::keptn_is_refused().to_string().into()),
    }
}
