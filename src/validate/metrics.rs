//! `analysis.metrics`.

use std::time::Duration;

use url::Url;

use super::Warning;
use super::values::{self, UniqueNames};
use crate::api::{CanarySpec, MetricCheck, non_empty};
use crate::plan::{
    Bounds, LONGEST_DURATION, Metric, MetricSource, Plan, Settings, SourceField, SpecError,
    positive_duration,
};
use crate::plan::{CANARY_MARK, Provider};
use crate::query::builtin::Builtin;
use crate::query::graphite;
use crate::query::source::{Source, answer};
use crate::query::template::{self, Context};
use crate::router::{self, Measured};
use crate::workload::Role;
use crate::workload::kinds::has_own_pod_names;

const FIELD: &str = "spec.analysis.metrics";
const MAX_METRICS: usize = 50;
const DEFAULT_WINDOW: Duration = Duration::from_secs(60);
/// Time for a new pod to be discovered and scraped, on top of the metric's window.
const SCRAPE_ALLOWANCE: Duration = Duration::from_secs(120);

impl Metric {
    pub(super) fn warning(&self) -> Option<Warning> {
        let Bounds { min, max } = self.bounds;
        let is_rate = Builtin::named(&self.name) == Some(Builtin::SuccessRate);
        let min = min.filter(|min| !is_rate || *min > 0.0);
        min.or(max).is_none().then(|| {
            let name = &self.name;
            let problem = format!("any value of \"{name}\" passes; set thresholdRange.min or .max");
            Warning::new(FIELD, problem)
        })
    }
}

/// Why a built-in metric would count the primary's requests as the canary's, and so hide its errors.
pub fn mixed_sides(plan: &Plan, settings: &Settings) -> Option<SpecError> {
    let mut builtin = plan
        .metrics
        .iter()
        .filter(|metric| Builtin::named(&metric.name).is_some());
    if plan.sides().is_in_place() {
        let is_of_both = |metric: &&Metric| matches!(&metric.source, MetricSource::Query { query, .. } if !query.contains(CANARY_MARK) && !query.contains("canary"));
        let problem = format!(
            "{} counts the requests of all pods of the {}, so the primary's dilute the canary's; use a \
             MetricTemplate that selects Service {}",
            builtin.find(is_of_both)?.name,
            plan.target_kind,
            plan.canary_service()
        );
        return Some(SpecError::new(FIELD, problem));
    }
    let is_blind = builtin.next().is_some()
        && !has_own_pod_names(&plan.canary_workload())
        && router::tells_sides_by_pod_name(plan, &settings.mesh_provider);
    let problem = "is so long that Kubernetes gives the pods of both sides the same names, so the built-in metrics \
        count the primary's requests too; use a MetricTemplate that selects by label, or a name of at most 56 characters";
    is_blind.then(|| SpecError::new("spec.targetRef.name", problem))
}

/// Reads everything of `plan` but its metrics.
pub fn planned(
    plan: &Plan,
    spec: &CanarySpec,
    settings: &Settings,
) -> Result<Vec<Metric>, SpecError> {
    values::at_most(FIELD, spec.analysis.metrics.len(), MAX_METRICS)?;
    let shared_limit = given_no_data_limit(spec)?;
    let series = router::sources(
        plan,
        &settings.mesh_provider,
        &Measured::of(plan, Role::Canary),
    );
    let mut names = UniqueNames::default();
    let mut metrics = Vec::new();
    for (index, check) in spec.analysis.metrics.iter().enumerate() {
        let field = format!("{FIELD}[{index}]");
        let interval = check
            .interval
            .as_ref()
            .map(|text| graphite::in_go_syntax(text).unwrap_or(text.clone()));
        let window =
            positive_duration(&format!("{field}.interval"), &interval)?.unwrap_or(DEFAULT_WINDOW);
        let own_limit =
            positive_duration(&format!("{field}.noDataDeadline"), &check.no_data_deadline)?;
        let no_data_limit = own_limit
            .or(shared_limit)
            .unwrap_or(default_no_data_limit(plan, window));
        let context = context(plan, spec, check, window);
        for source in sources(&field, check, (window, context), plan, &series, || {
            server(spec, settings)
        })? {
            metrics.push(Metric {
                name: names.claim(&check.name),
                source,
                window,
                bounds: bounds(&field, check)?,
                on_no_data: check.on_no_data.unwrap_or_default(),
                no_data_limit,
            });
        }
    }
    values::at_most(FIELD, metrics.len(), MAX_METRICS)?;
    Ok(metrics)
}

fn given_no_data_limit(spec: &CanarySpec) -> Result<Option<Duration>, SpecError> {
    positive_duration(
        "spec.analysis.noDataDeadline",
        &spec.analysis.no_data_deadline,
    )
}

/// For the waits that belong to no single metric.
pub fn shared_no_data_limit(plan: &Plan, spec: &CanarySpec) -> Result<Duration, SpecError> {
    Ok(given_no_data_limit(spec)?.unwrap_or(default_no_data_limit(plan, DEFAULT_WINDOW)))
}

fn default_no_data_limit(plan: &Plan, window: Duration) -> Duration {
    let until_threshold = plan.interval.saturating_mul(plan.threshold);
    until_threshold
        .max(window + SCRAPE_ALLOWANCE)
        .min(LONGEST_DURATION)
}

pub fn context(plan: &Plan, spec: &CanarySpec, check: &MetricCheck, window: Duration) -> Context {
    let source = |field: SourceField| field.name_in(spec).unwrap_or(&plan.target).to_owned();
    Context {
        name: plan.name.clone(),
        namespace: plan.namespace.clone(),
        target: plan.canary_workload(),
        service: plan.apex.clone(),
        ingress: source(SourceField::Ingress),
        route: match plan.provider {
            Provider::Knative => CANARY_MARK.into(),
            _ => source(SourceField::Route),
        },
        interval: window_text(non_empty(&check.interval).unwrap_or("1m"), window),
        variables: check.template_variables.clone(),
    }
}

/// The user's own text where PromQL takes it: whole numbers, with each unit once, longest first.
fn window_text(text: &str, window: Duration) -> String {
    let mut allowed = ["h", "m", "s", "ms"].into_iter();
    let mut units = text
        .split(|c: char| c.is_ascii_digit())
        .filter(|unit| !unit.is_empty());
    if units.all(|unit| allowed.any(|next| next == unit)) {
        text.into()
    } else if window.subsec_millis() == 0 {
        format!("{}s", window.as_secs())
    } else {
        format!("{}ms", window.as_millis())
    }
}

/// The sources are not exclusive: as in Flagger, an entry runs each one that it has.
fn sources(
    field: &str,
    check: &MetricCheck,
    (window, context): (Duration, Context),
    plan: &Plan,
    series: &[Source],
    server: impl Fn() -> Result<Url, SpecError>,
) -> Result<Vec<MetricSource>, SpecError> {
    let builtin = Builtin::named(&check.name)
        .map(|builtin| answer(series, builtin, (window, &context.interval)));
    let inline = non_empty(&check.query)
        .map(|query| template::render(query, &context))
        .transpose()
        .map_err(|error| SpecError::new(format!("{field}.query"), error.to_string()))?;
    let mut sources = Vec::new();
    for query in builtin.into_iter().chain(inline) {
        if query.trim().is_empty() {
            return Err(SpecError::new(
                format!("{field}.query"),
                "renders to nothing; write a PromQL query",
            ));
        }
        sources.push(MetricSource::Query {
            server: server()?,
            query,
        });
    }
    if let Some(reference) = &check.template_ref {
        let field = format!("{field}.templateRef");
        let (namespace, name) = values::reference(&field, reference, &plan.namespace)?;
        // Graphite needs its own spelling of the window, and has no use for PromQL's.
        let as_written = check
            .interval
            .clone()
            .filter(|text| graphite::in_go_syntax(text).is_some());
        let context = Context {
            interval: as_written.unwrap_or(context.interval),
            ..context
        };
        sources.push(MetricSource::Template {
            namespace,
            name,
            context,
        });
    }
    if sources.is_empty() {
        return Err(SpecError::new(
            field,
            "has no query; set templateRef, or name it request-success-rate or request-duration",
        ));
    }
    Ok(sources)
}

pub fn server(spec: &CanarySpec, settings: &Settings) -> Result<Url, SpecError> {
    const FIELD: &str = "spec.metricsServer";
    match non_empty(&spec.metrics_server) {
        Some(address) => values::http_url(FIELD, address),
        None => values::http_url(FIELD, &settings.metrics_server).map_err(|error| {
            SpecError::new(
                FIELD,
                format!("is unset, and --metrics-server {}", error.problem),
            )
        }),
    }
}

fn bounds(field: &str, check: &MetricCheck) -> Result<Bounds, SpecError> {
    let threshold = Some(check.threshold.unwrap_or(0.0));
    let (min, max) = match (&check.threshold_range, Builtin::named(&check.name)) {
        (Some(range), _) => (range.min, range.max),
        (None, Some(Builtin::SuccessRate)) => (threshold, None),
        (None, _) => (None, threshold),
    };
    if max.is_some() && min > max {
        let field = format!("{field}.thresholdRange");
        return Err(SpecError::new(
            field,
            "min is above max, so no value passes; swap them",
        ));
    }
    Ok(Bounds { min, max })
}
