//! The paths under which version 0.1 exported what now lives in `messages`, `query` and `outbound`.
//! Its functions report Serin's own trouble as if it were the endpoint's. The controller uses none
//! of this.

/// Chat alerts.
pub mod alerts {
    pub use crate::messages::{Chat, Message, web_url};
}

/// Webhook calls.
pub mod hooks {
    pub use crate::messages::{Answer, Endpoint, JobCall, Payload, SECRET_READ_LIMIT};
    pub use crate::outbound::hooks::Credentials;
    use crate::outbound::{hooks, http::Client};

    /// Calls a hook, with its retries, within [`Endpoint::longest_call`]. Dropping it ends the call.
    pub async fn call(client: &Client, endpoint: &Endpoint, payload: &Payload) -> Answer {
        call_with(client, endpoint, payload, &Credentials::default()).await
    }

    /// The same, with what the Secret of [`Endpoint::secret`] holds.
    pub async fn call_with(
        client: &Client,
        endpoint: &Endpoint,
        payload: &Payload,
        credentials: &Credentials,
    ) -> Answer {
        let answer = hooks::call(client, endpoint, payload, credentials).await;
        answer.unwrap_or_else(Answer::from)
    }
}

/// The HTTP client that hooks, queries and alerts go through.
pub mod http {
    pub use crate::messages::SecretData;
    pub use crate::outbound::http::{
        Allowed, Client, Destinations, Error, Failure, MAX_BODY_BYTES,
    };
}

/// Metric queries.
pub mod metrics {
    pub use crate::messages::Reading;
    pub use crate::outbound::metrics::QUERY_TIMEOUT;
    use crate::outbound::{http::Client, metrics};
    use crate::query;
    pub use crate::query::{Backend, builtin, check_query, template};
    use crate::time::Timestamp;

    /// Which points of a time series tell of the present rollout.
    #[derive(Clone, Copy, Debug)]
    pub struct Period {
        pub now: Timestamp,
        /// The metric's `interval`.
        pub window: std::time::Duration,
        /// When an earlier rollout's canary last had traffic.
        pub not_before: Option<Timestamp>,
    }

    impl Period {
        fn with_lag(self, lag: std::time::Duration) -> query::Period {
            let Self {
                now,
                window,
                not_before,
            } = self;
            query::Period {
                now,
                window,
                not_before,
                lag,
            }
        }
    }

    impl From<Result<Vec<f64>, String>> for Reading {
        fn from(values: Result<Vec<f64>, String>) -> Self {
            metrics::reading(values.map_err(Into::into)).unwrap_or_else(Self::from)
        }
    }

    /// Asks a backend that has an address.
    pub async fn query(client: &Client, backend: &Backend, query: &str, period: Period) -> Reading {
        let reading = metrics::query(
            client,
            backend,
            query,
            period.with_lag(backend.ingestion_lag),
        )
        .await;
        reading.unwrap_or_else(Reading::from)
    }

    /// Kubernetes' External Metrics API.
    pub mod external {
        use crate::messages::Reading;
        use crate::outbound::metrics::external;
        pub use crate::outbound::metrics::external::cluster_request;
        pub use crate::query::external::path;
        use crate::query::period::INGESTION_LAG;

        /// Reads the API server's answer.
        pub fn cluster_reading(body: Vec<u8>, period: crate::compat::metrics::Period) -> Reading {
            external::cluster_reading(body, period.with_lag(INGESTION_LAG))
        }
    }

    /// Label selectors in which names stay text.
    pub mod promql {
        pub use crate::query::promql::{Labels, literal};
        pub use crate::workload::kinds::pod_pattern;
    }

    /// Prometheus, and servers that speak its API.
    pub mod prometheus {
        use crate::messages::Reading;
        use crate::outbound::http::Client;
        use crate::outbound::metrics::{prometheus, reading};
        pub use crate::query::Backend;

        /// Asks once, within [`super::QUERY_TIMEOUT`].
        pub async fn query(client: &Client, backend: &Backend, query: &str) -> Reading {
            reading(prometheus::query(client, backend, query).await).unwrap_or_else(Reading::from)
        }
    }
}
