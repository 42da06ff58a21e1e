//! `analysis.counters`, `analysis.minRequests` and `analysis.guard`.

use std::time::Duration;

use super::{Warning, metrics, values};
use crate::api::{CanarySpec, CountersSpec, GuardMode, GuardSpec, non_empty};
use crate::guard::{Guard, Tolerance};
use crate::plan::{
    Counters, GrpcStatus, Plan, Settings, SpecError, Step, duration, positive_duration,
};
use crate::query::builtin::Builtin;
use crate::query::counting::Sides;
use crate::query::source::{Selector, Source};
use crate::query::template;
use crate::router::{self, Measured};
use crate::time::human;
use crate::workload::Role;
use crate::workload::kinds::has_own_pod_names;

pub const GUARD: &str = "spec.analysis.guard";
const COUNTERS: &str = "spec.analysis.counters";
const DEFAULT_LAG: Duration = Duration::from_secs(5);
const MOST_MIN_REQUESTS: u64 = 1_000_000_000_000;

/// Refuses a guard whose two sides never get the same kind of requests.
pub fn check_fair(plan: &Plan) -> Result<(), SpecError> {
    let strategy = &plan.strategy;
    let unlike = [
        (!strategy.matches.is_empty(), "analysis.match"),
        (strategy.affinity.is_some(), "sessionAffinity"),
        (strategy.iterations > 0, "a blue/green rollout"),
    ];
    if let Some((_, name)) = unlike.iter().find(|(is_used, _)| *is_used) {
        let problem = format!(
            "cannot compare the two sides, because {name} gives them different requests; remove the guard, or release by weights alone"
        );
        return Err(SpecError::new(GUARD, problem));
    }
    if !plan.steps.iter().any(Step::is_fair) {
        return Err(SpecError::new(
            GUARD,
            "has no step in which a weight alone divides the requests; add one with a weight below 100",
        ));
    }
    Ok(())
}

pub fn guard(spec: &GuardSpec) -> Result<Guard, SpecError> {
    let usual = Guard::default();
    let look = duration(&format!("{GUARD}.look"), &spec.look)?.unwrap_or(usual.look);
    let patience =
        positive_duration(&format!("{GUARD}.patience"), &spec.patience)?.unwrap_or(usual.patience);
    if look < Duration::from_secs(1) {
        return Err(SpecError::new(
            format!("{GUARD}.look"),
            "is too short; set 1s or more",
        ));
    }
    if patience < 2 * look {
        let problem = format!(
            "{} would let a single look decide; set {} or more, or shorten look",
            human(patience),
            human(2 * look)
        );
        return Err(SpecError::new(format!("{GUARD}.patience"), problem));
    }
    let given = spec.tolerance.clone().unwrap_or_default();
    let number = |name: &str, value: Option<f64>, least: f64| match value {
        Some(value) if !(least..=100.0).contains(&value) => Err(SpecError::new(
            format!("{GUARD}.tolerance.{name}"),
            format!("is out of range; set a number from {least} to 100"),
        )),
        _ => Ok(value),
    };
    let ratio = number("ratio", given.ratio, 1.0)?.unwrap_or(usual.errors.ratio);
    let tolerance = |points: Option<f64>, usual: Tolerance| Tolerance {
        ratio,
        margin: points.map_or(usual.margin, |points| points / 100.0),
    };
    Ok(Guard {
        enforces: spec.mode != Some(GuardMode::Report),
        look,
        patience,
        errors: tolerance(
            number("errorPoints", given.error_points, 0.0)?,
            usual.errors,
        ),
        latency: tolerance(number("slowPoints", given.slow_points, 0.0)?, usual.latency),
        enforces_latency: spec.latency == Some(GuardMode::Enforce),
        advances_early: spec.advance_early,
    })
}

/// Reads the plan's metrics and its guard. `None` if nothing says where requests could be counted.
pub fn counters(
    plan: &Plan,
    spec: &CanarySpec,
    settings: &Settings,
) -> Result<Option<Counters>, SpecError> {
    let analysis = &spec.analysis;
    let min_requests = analysis
        .min_requests
        .map(|count| values::within("spec.analysis.minRequests", count, 0..=MOST_MIN_REQUESTS));
    let min_requests = min_requests.transpose()?.filter(|count| *count > 0);
    let has_builtin = analysis
        .metrics
        .iter()
        .any(|metric| Builtin::named(&metric.name).is_some());
    if !has_builtin && min_requests.is_none() && plan.guard.is_none() && analysis.counters.is_none()
    {
        return Ok(None);
    }
    let given = analysis.counters.clone().unwrap_or_default();
    let mesh = &settings.mesh_provider;
    let side = |role| {
        let usual = router::sources(plan, mesh, &Measured::of(plan, role));
        sources(plan, spec, usual, &given, role)
    };
    let are_pods_alike = non_empty(&given.requests).is_none()
        && !has_own_pod_names(&plan.canary_workload())
        && router::tells_sides_by_pod_name(plan, &settings.mesh_provider);
    let sides = side(Role::Canary)?
        .into_iter()
        .zip(side(Role::Primary)?)
        .map(|(canary, primary)| {
            let differ = |own: &[Selector], other: &[Selector]| {
                own.is_empty() || own != other || canary.filter != primary.filter
            };
            let is_apart = differ(&canary.requests, &primary.requests)
                && differ(&canary.errors, &primary.errors)
                && differ(&canary.durations, &primary.durations);
            Sides {
                canary,
                primary: (is_apart && !are_pods_alike).then_some(primary),
            }
        });
    let usual = router::sources(
        plan,
        &settings.mesh_provider,
        &Measured::of(plan, Role::Canary),
    );
    let of_primary = match plan.guard {
        Some(_) => sources(
            plan,
            spec,
            router::sources_of_primary(plan, mesh),
            &given,
            Role::Primary,
        )?,
        None => Vec::new(),
    };
    let counters = Counters {
        of_primary: Vec::from_iter(of_primary.into_iter().map(|canary| Sides {
            canary,
            primary: None,
        })),
        grpc_status: match usual.iter().filter(|it| it.has_grpc_status).count() {
            0 => GrpcStatus::Missing,
            count if count == usual.len() => GrpcStatus::Known,
            _ => GrpcStatus::UpToGateway,
        },
        server: metrics::server(spec, settings)?,
        sources: sides.collect(),
        lag: duration(&format!("{COUNTERS}.lag"), &given.lag)?.unwrap_or(DEFAULT_LAG),
        min_requests,
        no_data_limit: metrics::shared_no_data_limit(plan, spec)?,
    };
    plan.guard
        .iter()
        .try_for_each(|guard| check_comparable(guard, &counters))?;
    Ok(Some(counters))
}

fn check_comparable(guard: &Guard, counters: &Counters) -> Result<(), SpecError> {
    let any = |lacks: fn(&Sides) -> bool| counters.sources.iter().any(lacks);
    if any(|sides| sides.primary.is_none()) {
        let problem = "select the same series for both sides, so the guard has nothing to compare; write each selector with {{ side }} or {{ workload }}";
        Err(SpecError::new(COUNTERS, problem))
    } else if !counters.counts_errors() {
        Err(SpecError::new(
            format!("{COUNTERS}.errors"),
            "is missing, and the guard compares errors; select the failed ones among the requests",
        ))
    } else if guard.enforces_latency && any(|sides| sides.canary.durations.is_empty()) {
        Err(SpecError::new(
            format!("{COUNTERS}.durations"),
            "is missing, and the guard enforces latency; select the buckets of a histogram",
        ))
    } else {
        Ok(())
    }
}

fn sources(
    plan: &Plan,
    spec: &CanarySpec,
    usual: Vec<Source>,
    given: &CountersSpec,
    role: Role,
) -> Result<Vec<Source>, SpecError> {
    let mut context = metrics::context(plan, spec, &Default::default(), plan.interval);
    if role == Role::Primary {
        context = metrics::primary_context(plan, context);
    }
    let selector = |name: &str, text: &Option<String>| {
        let parse = |text| {
            let rendered = template::render(text, &context);
            Selector::parse(&rendered.map_err(|error| error.to_string())?)
        };
        non_empty(text)
            .map(parse)
            .transpose()
            .map_err(|problem| SpecError::new(format!("{COUNTERS}.{name}"), problem))
    };
    let mut sources = match selector("requests", &given.requests)? {
        Some(requests) => vec![Source {
            requests: vec![requests],
            ..Source::default()
        }],
        None => usual,
    };
    let errors = selector("errors", &given.errors)?;
    let durations = selector("durations", &given.durations)?;
    for source in &mut sources {
        if let Some(errors) = &errors {
            (source.errors, source.unjudged) = (vec![errors.clone()], Vec::new());
        }
        if let Some(histogram) = durations.as_ref().map(Selector::histogram) {
            // The unit only shows in sentences, where Prometheus' own, the second, is the default.
            source.is_in_millis = ["_milliseconds", "_ms", "_rq_time"]
                .iter()
                .any(|unit| histogram.name.ends_with(unit));
            source.durations = vec![histogram];
        }
    }
    Ok(sources)
}

pub fn warnings(plan: &Plan) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let shortest = plan
        .steps
        .iter()
        .map(|step| step.length)
        .min()
        .unwrap_or_default();
    let shared = plan
        .metrics
        .iter()
        .filter(|metric| plan.steps.len() > 1 && metric.window > shortest.saturating_mul(2));
    if let Some(metric) = shared
        .max_by_key(|metric| metric.window)
        .filter(|_| plan.min_requests().is_none())
    {
        let problem = format!(
            "the window of \"{}\" is {} and a step lasts {}, so the same requests can pass several steps; shorten its interval, or set minRequests",
            metric.name,
            human(metric.window),
            human(shortest)
        );
        warnings.push(Warning::new("spec.analysis.metrics", problem));
    }
    if plan
        .guard
        .is_some_and(|guard| guard.advances_early && !guard.enforces)
    {
        warnings.push(Warning::new(
            format!("{GUARD}.advanceEarly"),
            "has no effect in mode report; remove it",
        ));
    }
    if let Some(counters) = plan
        .counters
        .as_ref()
        .filter(|it| it.min_requests.is_some() || plan.enforcing_guard().is_some())
    {
        let first_count = counters.lag
            + plan
                .enforcing_guard()
                .map_or(Duration::ZERO, |guard| guard.look);
        if first_count >= plan.interval + counters.no_data_limit {
            let problem = format!(
                "expires before the first count of a step, which takes {}; raise it",
                human(first_count)
            );
            warnings.push(Warning::new("spec.analysis.noDataDeadline", problem));
        }
    }
    warnings
}
