//! The answer to a metric query.

/// What a backend said to one query.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// One value per series: at least one. NaN marks a series without data.
    Values(Vec<f64>),
    /// The query was answered, and had no series.
    NoData,
    /// The query failed, or its answer was partial.
    Unavailable(String),
}

/// What only the sender of a query knows about it.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// With its template rendered.
    pub query: Option<String>,
    /// The age of the newest point, if the answer had only stale ones.
    pub staleness: Option<std::time::Duration>,
}
