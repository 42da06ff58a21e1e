//! The paths under which version 0.1 exported what now lives in `messages`, `query` and `outbound`.
//! Nothing in this crate imports them.

/// Chat alerts.
pub mod alerts {
    pub use crate::messages::{Chat, Message, web_url};
}

/// Webhook calls.
pub mod hooks {
    pub use crate::messages::{Answer, Endpoint, Payload, SECRET_READ_LIMIT};
    pub use crate::outbound::hooks::{Credentials, call, call_with};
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
    pub use crate::outbound::metrics::{QUERY_TIMEOUT, query};
    pub use crate::query::{Backend, Period, builtin, check_query, promql, template};

    /// Kubernetes' External Metrics API.
    pub mod external {
        pub use crate::outbound::metrics::external::{cluster_reading, cluster_request};
        pub use crate::query::external::path;
    }

    /// Prometheus, and servers that speak its API.
    pub mod prometheus {
        pub use crate::outbound::metrics::prometheus::query;
        pub use crate::query::Backend;
    }
}
