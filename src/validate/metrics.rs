//! `analysis.metrics`.

use std::cell::LazyCell;
use std::time::Duration;

use url::Url;

use super::Warning;
use super::values::{self, UniqueNames};
use crate::api::{CanarySpec, MetricCheck, MetricMode, OnDeadline, non_empty};
use crate::plan::{Asked, CANARY_MARK, Comparison, Hook, PRIMARY_MARK, Provider};
use crate::plan::{
    Bounds, LONGEST_DURATION, Metric, MetricSource, Plan, Settings, SourceField, SpecError,
    positive_duration,
};
use crate::query::builtin::Builtin;
use crate::query::graphite;
use crate::query::source::{Source, answer};
use crate::query::template::{self, Context};
use crate::router::{self, Measured};
use crate::workload::Role;
use crate::workload::kinds::has_own_pod_names;

const FIELD: &str = "spec.analysis.metrics";
const MAX_METRICS: usize = 50;
const DEFAULT_RATIO: f64 = 1.2;
const DEFAULT_WINDOW: Duration = Duration::from_secs(60);
/// Time for a new pod to be discovered and scraped, on top of the metric's window.
const SCRAPE_ALLOWANCE: Duration = Duration::from_secs(120);

impl Metric {
    pub(super) fn warning(&self) -> Option<Warning> {
        let Bounds { min, max } = self.bounds;
        let is_rate = Builtin::named(&self.name) == Some(Builtin::SuccessRate);
        let min = min.filter(|min| !is_rate || *min > 0.0);
        (min.or(max).is_none() && self.comparison.is_none()).then(|| {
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
    let mesh = &settings.mesh_provider;
    let series = router::sources(plan, mesh, &Measured::of(plan, Role::Canary));
    let primarys_series = LazyCell::new(|| router::sources_of_primary(plan, mesh));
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
        let sources_in = |context: Context, series: &[Source]| {
            sources(&field, check, (window, context), plan, series, || {
                server(spec, settings)
            })
        };
        let (bounds, comparison) = (bounds(&field, check)?, comparison(&field, check)?);
        let of_primary = primary_context(plan, context.clone());
        let of_promoted =
            (spec.analysis.after_promotion.is_some() && bounds != Bounds::NONE).then(|| Context {
                target: plan.primary_name(),
                ..of_primary.clone()
            });
        let own = sources_in(context, &series)?;
        // A template may fail for one side alone, and then says nothing of that side.
        let [mut of_primary, mut of_promoted] = [Some(of_primary), of_promoted].map(|context| {
            let sources = context.and_then(|context| sources_in(context, &primarys_series).ok());
            sources.into_iter().flatten()
        });
        for source in own {
            let primary_source = of_primary.next().filter(|other| *other != source);
            if comparison.is_some() && primary_source.is_none() {
                let problem = "needs a query that differs between the sides; write it with {{ side }} or {{ workload }}";
                return Err(SpecError::new(format!("{field}.compare"), problem));
            }
            let (name, mode) = (names.claim(&check.name), check.mode.unwrap_or_default());
            metrics.push(Metric {
                gate: (mode == MetricMode::Hold).then(|| {
                    Hook::approval(
                        format!("metric/{name}"),
                        index,
                        None,
                        OnDeadline::Rollback,
                        settings,
                    )
                }),
                name,
                source,
                window,
                bounds,
                on_no_data: check.on_no_data.unwrap_or_default(),
                no_data_limit,
                comparison,
                mode,
                subject: Asked::Canary,
                primary_source,
                promoted_source: of_promoted.next(),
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
        primary: None,
    }
}

/// The same for a query that is asked of the primary.
pub fn primary_context(plan: &Plan, context: Context) -> Context {
    Context {
        route: context.route.replace(CANARY_MARK, PRIMARY_MARK),
        primary: Some(plan.primary_name()),
        ..context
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
    let threshold = check.threshold.or(check.compare.is_none().then_some(0.0));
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

fn comparison(field: &str, check: &MetricCheck) -> Result<Option<Comparison>, SpecError> {
    let Some(given) = &check.compare else {
        return Ok(None);
    };
    let at_least = |name: &str, value: f64, least: f64| {
        let problem =
            format!("would fail a canary that is as good as the primary; set {least} or more");
        (value >= least && value.is_finite())
            .then_some(value)
            .ok_or_else(|| SpecError::new(format!("{field}.compare.{name}"), problem))
    };
    Ok(Some(Comparison {
        worse_if: given.worse_if.unwrap_or_default(),
        ratio: at_least("ratio", given.ratio.unwrap_or(DEFAULT_RATIO), 1.0)?,
        plus: at_least("plus", given.plus.unwrap_or(0.0), 0.0)?,
    }))
}
