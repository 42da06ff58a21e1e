//! Metrics: where each value comes from, and which values pass.

use std::time::Duration;

use url::Url;

use crate::api::OnNoData;
use crate::query::builtin::Builtin;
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

/// A value that must stay within its bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    /// Safe to quote, and unique.
    pub name: String,
    /// Where the value comes from.
    pub source: MetricSource,
    /// How far back the query looks.
    pub window: Duration,
    /// The values that pass.
    pub bounds: Bounds,
    /// What a missing value does.
    pub on_no_data: OnNoData,
    /// How long a step may wait for a value.
    pub no_data_limit: Duration,
}

/// Where a metric's value comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum MetricSource {
    /// A built-in or inline query, already rendered.
    Query {
        /// The Prometheus to ask.
        server: Url,
        /// The PromQL to send.
        query: String,
    },
    /// A MetricTemplate, which can change or go missing apart from the Canary.
    Template {
        /// The MetricTemplate's namespace.
        namespace: String,
        /// Its name.
        name: String,
        /// The values that its query may use.
        context: Context,
    },
}

/// Both ends pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// The lowest value, if there is one.
    pub min: Option<f64>,
    /// The highest value, if there is one.
    pub max: Option<f64>,
}

impl Metric {
    /// What follows its values in a sentence. Only a built-in metric's unit is known.
    pub(crate) fn unit(&self) -> &'static str {
        match Builtin::named(&self.name).filter(|_| self.template().is_none()) {
            Some(Builtin::SuccessRate) => "%",
            Some(Builtin::Duration) => " ms",
            None => "",
        }
    }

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
    pub(crate) fn template(&self) -> Option<(&str, &str)> {
        match &self.source {
            MetricSource::Template {
                namespace, name, ..
            } => Some((namespace, name)),
            MetricSource::Query { .. } => None,
        }
    }
}
