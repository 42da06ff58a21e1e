//! Metrics: where each value comes from, and which values pass.

use std::time::Duration;

use url::Url;

use super::Hook;
use crate::api::{MetricMode, OnNoData, WorseIf};
use crate::query::builtin::Builtin;
use crate::query::probes::Probes;
use crate::query::template::Context;

/// Stands in a query for what tells the canary from the primary within one workload, which is known
/// only once the canary runs.
pub const CANARY_MARK: &str = "serin0canary0mark";
pub const PRIMARY_MARK: &str = "serin0primary0mark";
const RULES_MARK: &str = "serin0rules";

/// Stands for the places of the app's rules in the route with this place in `spec.routeRefs`. It is
/// one alternative of a pattern.
pub(crate) fn rules_mark(route: usize) -> String {
    format!("{RULES_MARK}{route}mark")
}

/// The query with a pattern for any value in place of each mark.
pub(crate) fn unmarked(query: &str) -> String {
    query
        .replace(CANARY_MARK, ".*")
        .replace(PRIMARY_MARK, ".*")
        .replace(RULES_MARK, "[0-9]+|route")
}

/// What a query takes from the pods that run, and from the routes.
pub(crate) struct Marks<'a> {
    pub canary: &'a str,
    pub primary: &'a str,
    pub probes: Probes,
    pub rules: &'a [Vec<usize>],
}

impl Marks<'_> {
    pub fn fill(&self, query: &str) -> String {
        let mut query = query
            .replace(CANARY_MARK, self.canary)
            .replace(PRIMARY_MARK, self.primary);
        for (route, places) in self.rules.iter().enumerate() {
            let places = Vec::from_iter(places.iter().map(usize::to_string));
            query = query.replace(&rules_mark(route), &places.join("|"));
        }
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
    /// How much worse than the primary the canary may be, if the two are compared.
    pub comparison: Option<Comparison>,
    /// What its failure does.
    pub mode: MetricMode,
    /// Which side `source` asks about.
    pub subject: Asked,
    /// The approval that its failure asks for, in mode `hold`.
    pub(crate) gate: Option<Hook>,
    /// `None` if its query cannot tell the sides apart.
    pub(crate) primary_source: Option<MetricSource>,
    /// Set if it is watched after a promotion.
    pub(crate) promoted_source: Option<MetricSource>,
}

/// What a metric's query is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Asked {
    /// The revision under analysis.
    Canary,
    /// The other side. A query that is the same for both has no answer for it.
    Primary,
    /// The primary in the canary's place, so that a query with `target` is about it too.
    Promoted,
}

/// The canary's value may be worse than the primary's by `ratio`, and then by `plus`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    /// Which values are the bad ones.
    pub worse_if: WorseIf,
    /// At least 1.
    pub ratio: f64,
    /// At least 0.
    pub plus: f64,
}

impl Comparison {
    /// The worst of several series.
    pub(crate) fn worst(self, values: impl Iterator<Item = f64>) -> Option<f64> {
        values.reduce(match self.worse_if {
            WorseIf::Higher => f64::max,
            WorseIf::Lower => f64::min,
        })
    }

    /// What the canary may have beside this value of the primary's.
    pub(crate) fn bounds(self, primary: f64) -> Bounds {
        let (min, max) = match self.worse_if {
            WorseIf::Higher => (
                None,
                Some(primary + primary.abs() * (self.ratio - 1.0) + self.plus),
            ),
            WorseIf::Lower => (
                Some(primary - primary.abs() * (1.0 - 1.0 / self.ratio) - self.plus),
                None,
            ),
        };
        Bounds { min, max }
    }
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

impl Bounds {
    pub(crate) const NONE: Self = Self {
        min: None,
        max: None,
    };

    /// The values that pass both.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            min: self.min.into_iter().chain(other.min).reduce(f64::max),
            max: self.max.into_iter().chain(other.max).reduce(f64::min),
        }
    }
}

impl Metric {
    /// The same metric, asked of the primary.
    pub(crate) fn of_primary(&self) -> Option<Self> {
        self.about(Asked::Primary, self.primary_source.as_ref()?)
    }

    /// The same as a watch asks it. Only a fixed limit can be watched.
    pub(crate) fn of_promoted(&self) -> Option<Self> {
        self.about(Asked::Promoted, self.promoted_source.as_ref()?)
    }

    fn about(&self, subject: Asked, source: &MetricSource) -> Option<Self> {
        Some(Self {
            subject,
            source: source.clone(),
            // The primary fails only on a value.
            on_no_data: OnNoData::Wait,
            ..self.clone()
        })
    }

    /// For how long it must stay worse than the primary to fail: three readings that share no window.
    pub(crate) fn persistence(&self, interval: Duration) -> Duration {
        self.window.max(interval).saturating_mul(2)
    }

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
