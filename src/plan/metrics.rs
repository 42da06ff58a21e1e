//! Metrics: where each value comes from, and which values pass.

use std::time::Duration;

use url::Url;

use crate::api::OnNoData;
use crate::query::template::Context;

#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    /// Safe to quote, and unique.
    pub name: String,
    pub source: MetricSource,
    pub window: Duration,
    pub bounds: Bounds,
    pub on_no_data: OnNoData,
    pub no_data_limit: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MetricSource {
    /// A built-in or inline query, already rendered.
    Query { server: Url, query: String },
    /// A MetricTemplate, which can change or go missing apart from the Canary.
    Template {
        namespace: String,
        name: String,
        context: Context,
    },
}

/// Both ends pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Metric {
    /// The namespace and name of its MetricTemplate.
    pub fn template(&self) -> Option<(&str, &str)> {
        match &self.source {
            MetricSource::Template {
                namespace, name, ..
            } => Some((namespace, name)),
            MetricSource::Query { .. } => None,
        }
    }
}
