//! Metrics: where each value comes from, and which values pass.

use std::time::Duration;

use url::Url;

use crate::api::OnNoData;
use crate::query::probes::Probes;
use crate::query::template::Context;

/// Stands in a query for what tells the canary from the primary within one workload, which is known
/// only once the canary runs.
pub const CANARY_MARK: &str = "serin0canary0mark";
pub const PRIMARY_MARK: &str = "serin0primary0mark";

/// What a query takes from the pods that run.
pub(crate) struct Marks<'a> {
    pub canary: &'a str,
    pub primary: &'a str,
    pub probes: Probes,
}

impl Marks<'_> {
    pub fn fill(&self, query: &str) -> String {
        let query = query
            .replace(CANARY_MARK, self.canary)
            .replace(PRIMARY_MARK, self.primary);
        self.probes.fill(&query)
    }
}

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
    pub(crate) fn marked(&self, marks: &Marks) -> Self {
        let mut metric = self.clone();
        let (MetricSource::Query { query: text, .. }
        | MetricSource::Template {
            context: Context { route: text, .. },
            ..
        }) = &mut metric.source;
        *text = marks.fill(text);
        metric
    }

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
