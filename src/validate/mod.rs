//! Turns a Canary's spec into a [`Plan`], or into a [`SpecError`] that names the field and the
//! remedy. It asks the router and the kind of workload what they support.

mod affinity;
mod alerts;
mod confinement;
mod evidence;
mod hooks;
mod listed_steps;
mod matches;
mod metrics;
mod own_routes;
mod rollout_template;
mod service;
mod signals;
mod source;
mod steps;
mod strategy;
mod templates;
mod values;
mod workload;

use std::time::Duration;

pub(crate) use self::rollout_template::Planned;
use crate::api::{CanarySpec, MetricMode, ServiceSpec, TargetKind, non_empty};
use crate::plan::{
    DEFAULT_PROGRESS_DEADLINE, Hook, HookKind, LONGEST_DURATION, Metric, Plan, Provider, Settings,
    SpecError, duration, positive_duration,
};
use crate::router::{Environment, Router};
use crate::text::quoted;
use crate::time::human;
use crate::{digest, json};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_DEFAULT_DRAIN: Duration = Duration::from_secs(30);

/// A setting that is valid, but probably does not do what its author meant.
pub type Warning = SpecError;

impl Plan {
    /// Validates a Canary's spec. The error names the field and the remedy.
    pub fn new(
        namespace: &str,
        name: &str,
        spec: &CanarySpec,
        settings: &Settings,
    ) -> Result<Self, SpecError> {
        let (plan, _) = Self::tolerated(namespace, name, spec, settings)?;
        Environment::default().refusal(&plan).map_or(Ok(plan), Err)
    }

    /// Also gives [`Self::warnings`], each with its field, and leaves out [`Environment::refusal`].
    fn tolerated(
        namespace: &str,
        name: &str,
        spec: &CanarySpec,
        settings: &Settings,
    ) -> Result<(Self, Vec<Warning>), SpecError> {
        if spec.analysis.template_ref.is_some() {
            let problem = "names a RolloutTemplate, which is not at hand; give its manifest too, or use --cluster";
            return Err(SpecError::new(crate::plan::template::FIELD, problem));
        }
        let kind = spec.target_ref.resolved_kind();
        let (provider, mesh) = provider(spec, settings)?;
        let provider = workload::fitted_provider(spec, provider)?;
        if settings.no_cross_namespace_refs {
            confinement::check(namespace, spec)?;
        }
        let analysis = &spec.analysis;
        let target = values::copied_name("spec.targetRef.name", &spec.target_ref.name)?;
        let has_service = match provider {
            Provider::Knative => false,
            Provider::Replicas => spec.service.is_some(),
            _ => true,
        };
        let service = if has_service {
            service::validated(spec)?
        } else {
            ServiceSpec::default()
        };
        let own_routes = own_routes::planned(spec, provider)?;
        let router = Router::new(provider, &service, &own_routes)?;
        let (strategy, strategy_warnings) = match strategy::planned(spec, &service, &router) {
            // Skipping the analysis midway must not widen a match, so a valid one stays.
            planned if spec.skip_analysis => (planned.unwrap_or_default().0, Vec::new()),
            planned => planned?,
        };
        let interval = interval(spec)?;
        let drain = duration("spec.analysis.drain", &analysis.drain)?;
        let threshold = analysis.threshold.unwrap_or(1).max(1);
        let mut warnings = Vec::from_iter(router.warning(&service));
        let step_ids = steps::of_shorthand(spec, &strategy, &router)?;
        let mut plan = Self {
            name: name.into(),
            namespace: namespace.into(),
            apex: if has_service && kind.runs_pods() {
                service::apex(&service, &target)?
            } else {
                target.clone()
            },
            target,
            target_kind: kind,
            is_held: spec.in_place,

            provider,
            router_options: settings.routers.clone(),
            mesh: mesh.map(str::to_owned),
            warnings: Vec::new(),
            service,
            has_service,
            source: source::planned(namespace, spec, provider)?,
            autoscaler: workload::planned_autoscaler(spec)?,
            progress_deadline: progress_deadline(spec)?,
            rollout_deadline: None,
            interval,
            drain: drain.unwrap_or(interval.min(LONGEST_DEFAULT_DRAIN)),
            threshold: u32::try_from(threshold).unwrap_or(u32::MAX),
            steps: Vec::new(),
            promotion_step: steps::promotion_step(spec)?,
            strategy,
            primary_ready_percent: values::percent(
                "spec.analysis.primaryReadyThreshold",
                analysis.primary_ready_threshold,
            )?,
            canary_ready_percent: values::percent(
                "spec.analysis.canaryReadyThreshold",
                analysis.canary_ready_threshold,
            )?,
            skip_analysis: spec.skip_analysis,
            fail_fast: spec.fail_fast,
            on_unschedulable: spec.on_unschedulable.unwrap_or_default(),
            suspend: spec.suspend,
            own_routes,
            hooks: hooks::planned(spec, settings)?,
            metrics: Vec::new(),
            counters: None,
            mixed_sides: None,
            guard: None,
            signals: None,
            watch: None,
            fast_rollback: analysis.fast_rollback == Some(true),
            alerts: alerts::planned(namespace, spec, settings)?,
            template: None,
            fingerprint: fingerprint(spec),
        };
        plan.list_steps(&step_ids);
        if !plan.skip_analysis {
            plan.metrics = metrics::planned(&plan, spec, settings)?;
            if let Some(listed) = &analysis.steps {
                plan.steps = listed_steps::planned(&plan, spec, listed, &router, settings)?;
            }
            (plan.guard, plan.signals) = signals::guard(&plan, spec, settings)?;
            plan.counters = evidence::counters(&plan, spec, settings)?;
            plan.watch = signals::watch(&plan, spec)?;
            warnings.extend(signals::warning(&plan));
            warnings.extend(strategy_warnings);
            let unused = steps::drop_unused(&mut plan, &router);
            warnings.extend(unused);
            warnings.extend(plan.analysis_warnings());
            warnings.extend(evidence::warnings(&plan));
            plan.mixed_sides = metrics::mixed_sides(&plan, settings).map(Box::new);
            warnings.extend(plan.mixed_sides.as_deref().cloned());
        }
        plan.rollout_deadline = rollout_deadline(&plan, spec, settings)?;
        warnings.extend(service::name_warning(&plan.apex).filter(|_| has_service));
        warnings.extend(source::warnings(spec, provider));
        warnings.extend(workload::warnings(&plan, spec));
        warnings.extend(alerts::warnings(&plan.alerts));
        plan.warnings = warnings.iter().map(Warning::to_string).collect();
        Ok((plan, warnings))
    }

    fn analysis_warnings(&self) -> Vec<Warning> {
        let mut warnings: Vec<_> = self.metrics.iter().filter_map(Metric::warning).collect();
        let judges = |hook: &Hook| matches!(hook.kind, HookKind::PreRollout | HookKind::Rollout);
        if self.metrics.iter().all(|it| it.mode == MetricMode::Report)
            && self.enforcing_guard().is_none()
            && self.enforcing_signals().is_none()
            && !self.hooks.iter().any(judges)
        {
            warnings.push(Warning::new(
                "spec.analysis",
                "no checks are configured, so any revision whose pods get ready \
                 passes; add metrics or a rollout webhook",
            ));
        }
        warnings
    }
}

fn provider<'a>(
    spec: &'a CanarySpec,
    settings: &'a Settings,
) -> Result<(Provider, Option<&'a str>), SpecError> {
    let (name, origin) = match non_empty(&spec.provider) {
        Some(name) => (name, ""),
        None if spec.target_ref.resolved_kind() == TargetKind::KnativeService => {
            return Ok((Provider::Knative, None));
        }
        None if !spec.route_refs.is_empty() => return Ok((Provider::GatewayApiV1, None)),
        None => (settings.mesh_provider.as_str(), " (from --mesh-provider)"),
    };
    Provider::qualified(name).ok_or_else(|| {
        let state = Provider::why_not(name);
        let choices: Vec<_> = Provider::ALL.iter().map(Provider::to_string).collect();
        let (name, choices) = (quoted(name), choices.join(", "));
        SpecError::new(
            "spec.provider",
            format!("{name}{origin} {state}; set one of {choices}"),
        )
    })
}

fn interval(spec: &CanarySpec) -> Result<Duration, SpecError> {
    const FIELD: &str = "spec.analysis.interval";
    let interval = duration(FIELD, &spec.analysis.interval)?.unwrap_or(DEFAULT_INTERVAL);
    if interval < SHORTEST_INTERVAL {
        return Err(SpecError::new(FIELD, "is too short; set 1s or more"));
    }
    Ok(interval)
}

fn progress_deadline(spec: &CanarySpec) -> Result<Duration, SpecError> {
    let Some(seconds) = spec.progress_deadline_seconds else {
        return Ok(DEFAULT_PROGRESS_DEADLINE);
    };
    let range = 1..=LONGEST_DURATION.as_secs();
    values::within("spec.progressDeadlineSeconds", seconds, range).map(Duration::from_secs)
}

fn rollout_deadline(
    plan: &Plan,
    spec: &CanarySpec,
    settings: &Settings,
) -> Result<Option<Duration>, SpecError> {
    const FIELD: &str = "spec.rolloutDeadline";
    let own = positive_duration(FIELD, &spec.rollout_deadline)?;
    let origin = if own.is_some() {
        ""
    } else {
        " (from --rollout-deadline)"
    };
    match own.or(settings.rollout_deadline) {
        Some(limit) if limit < plan.best_case() => {
            let [limit, best] = [limit, plan.best_case()].map(human);
            let problem = format!(
                "{limit}{origin} is less than the {best} that the intervals and the drain take; set more, with time for pods to start"
            );
            Err(SpecError::new(FIELD, problem))
        }
        limit => Ok(limit),
    }
}

/// Unset fields are left out, so that a field added to the API changes no fingerprint.
fn fingerprint(spec: &CanarySpec) -> String {
    let running = CanarySpec {
        suspend: false,
        refresh: None,
        ..spec.clone()
    };
    digest::of_json(&json::without(serde_json::json!(running), |value| {
        *value == false
    }))
}
