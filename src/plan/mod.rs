//! Validates a Canary once and gives a [`Plan`]: defaults applied, durations parsed, steps listed.

mod affinity;
mod alerts;
mod confinement;
mod hooks;
mod matches;
mod metrics;
mod service;
mod source;
mod steps;
mod strategy;
mod templates;
mod values;
mod workload;

use std::time::Duration;

use serde_json::Value;

pub use self::affinity::Affinity;
pub use self::alerts::{Receiver, Subscription};
pub use self::hooks::{Gate, Hook, HookKind, LimitSource};
pub use self::metrics::{Bounds, Metric, MetricSource};
pub use self::source::{SourceField, SourceRef};
pub use self::steps::Step;
pub use self::strategy::{Mirror, Strategy};
pub(crate) use self::values::duration;
pub use self::values::parse_duration;
pub use self::workload::Autoscaler;
pub use crate::api::spec_error::SpecError;
use crate::api::{CanarySpec, OnUnschedulable, ServiceSpec, TargetKind, non_empty};
use crate::messages::Chat;
use crate::router::{self, Provider, Router};
use crate::text::excerpt;
use crate::workload::Conventions;
use crate::{digest, json};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_DEFAULT_DRAIN: Duration = Duration::from_secs(30);
const DEFAULT_PROGRESS_DEADLINE_SECONDS: i64 = 600;

/// Controller-wide flags that affect a plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub mesh_provider: String,
    pub metrics_server: String,
    /// The limit on a gate that holds live traffic and sets none of its own.
    pub gate_deadline: Duration,
    /// The same for `confirm-rollout`.
    pub start_gate_deadline: Duration,
    /// A gate's `timeout` bounds each request only, as in Flagger.
    pub gate_timeout_per_request: bool,
    pub routers: router::Options,
    pub workloads: Conventions,
    pub no_cross_namespace_refs: bool,
    /// Gets the alerts of Canaries that name no receiver.
    pub chat: Option<Chat>,
    /// Gets the Events of Canaries without an `event` hook.
    pub event_webhook: Option<url::Url>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mesh_provider: "istio".into(),
            metrics_server: "http://prometheus:9090".into(),
            gate_deadline: Duration::from_hours(1),
            start_gate_deadline: Duration::from_hours(168),
            gate_timeout_per_request: false,
            routers: router::Options::default(),
            workloads: Conventions::default(),
            no_cross_namespace_refs: false,
            chat: None,
            event_webhook: None,
        }
    }
}

/// A Canary that can run.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub name: String,
    pub namespace: String,
    pub target: String,
    pub target_kind: TargetKind,
    /// The name of the Service that clients call.
    pub apex: String,
    pub provider: Provider,
    pub router_options: router::Options,
    /// What follows the provider's name in `--mesh-provider`, as in `smi:v1alpha1:istio`.
    pub mesh: Option<String>,
    /// Its ports are in range; an empty name or protocol, or a zero `targetPort`, is `None`.
    pub service: ServiceSpec,
    /// The user's object that the route is built on.
    pub source: Option<SourceRef>,
    pub autoscaler: Option<Autoscaler>,
    pub progress_deadline: Duration,
    pub interval: Duration,
    pub drain: Duration,
    /// At least 1.
    pub threshold: u32,
    pub strategy: Strategy,
    /// In rising order. Empty with `skip_analysis`.
    pub steps: Vec<Step>,
    /// The weight that returns to the primary each interval; `None` for all at once.
    pub promotion_step: Option<u8>,
    pub primary_ready_percent: u8,
    pub canary_ready_percent: u8,
    /// When true, `hooks` and `metrics` hold only what still runs.
    pub skip_analysis: bool,
    pub fail_fast: bool,
    pub on_unschedulable: OnUnschedulable,
    pub suspend: bool,
    pub revert_on_deletion: bool,
    pub hooks: Vec<Hook>,
    pub metrics: Vec<Metric>,
    pub alerts: Vec<Subscription>,
    /// Settings that are valid but probably do not do what their author meant.
    pub warnings: Vec<String>,
    /// Changes with any edit of the spec but `suspend`.
    pub fingerprint: String,
}

impl Plan {
    pub fn new(
        namespace: &str,
        name: &str,
        spec: &CanarySpec,
        settings: &Settings,
    ) -> Result<Self, SpecError> {
        let (provider, mesh) = provider(spec, settings)?;
        if settings.no_cross_namespace_refs {
            confinement::check(namespace, spec)?;
        }
        let analysis = &spec.analysis;
        let target = values::copied_name("spec.targetRef.name", &spec.target_ref.name)?;
        let service = service::validated(spec)?;
        let router = Router::new(provider, &service)?;
        let (strategy, strategy_warnings) = match strategy::planned(analysis, &service, &router) {
            // Skipping the analysis midway must not widen a match, so a valid one stays.
            planned if spec.skip_analysis => (planned.unwrap_or_default().0, Vec::new()),
            planned => planned?,
        };
        let interval = interval(spec)?;
        let drain = duration("spec.analysis.drain", &analysis.drain)?;
        let threshold = analysis.threshold.unwrap_or(1).max(1);
        let mut plan = Self {
            name: name.into(),
            namespace: namespace.into(),
            apex: match spec.target_ref.kind {
                TargetKind::Service => target.clone(),
                _ => service::apex(&service, &target)?,
            },
            target,
            target_kind: spec.target_ref.kind,
            provider,
            router_options: settings.routers.clone(),
            mesh: mesh.map(str::to_owned),
            warnings: Vec::from_iter(router.warning(&service)),
            service,
            source: source::planned(namespace, spec, provider)?,
            autoscaler: workload::planned_autoscaler(spec)?,
            progress_deadline: progress_deadline(spec)?,
            interval,
            drain: drain.unwrap_or(interval.min(LONGEST_DEFAULT_DRAIN)),
            threshold: u32::try_from(threshold).unwrap_or(u32::MAX),
            steps: steps::planned(spec, &strategy, &router)?,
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
            revert_on_deletion: spec.revert_on_deletion,
            hooks: hooks::planned(spec, settings)?,
            metrics: Vec::new(),
            alerts: alerts::planned(namespace, spec, settings)?,
            fingerprint: fingerprint(spec),
        };
        if !plan.skip_analysis {
            plan.metrics = metrics::planned(&plan, spec, settings)?;
            plan.warnings.extend(strategy_warnings);
            let unused = steps::drop_unused(&mut plan, &router);
            plan.warnings.extend(unused);
            plan.warnings.extend(plan.analysis_warnings());
        }
        plan.warnings.extend(service::name_warning(&plan.apex));
        plan.warnings.extend(source::warnings(spec, provider));
        plan.warnings.extend(workload::warnings(&plan, spec));
        plan.warnings.extend(alerts::warnings(&plan.alerts));
        Ok(plan)
    }

    pub fn hooks_of(&self, kind: HookKind) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().filter(move |hook| hook.kind == kind)
    }

    pub fn primary_name(&self) -> String {
        format!("{}-primary", self.target)
    }

    pub fn primary_service(&self) -> String {
        format!("{}-primary", self.apex)
    }

    pub fn canary_service(&self) -> String {
        format!("{}-canary", self.apex)
    }

    /// Empty without a source.
    pub fn source_name(&self) -> &str {
        self.source.as_ref().map_or("", |source| &source.name)
    }

    fn analysis_warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.metrics.iter().filter_map(Metric::warning).collect();
        let judges = |hook: &Hook| matches!(hook.kind, HookKind::PreRollout | HookKind::Rollout);
        if self.metrics.is_empty() && !self.hooks.iter().any(judges) {
            warnings.push(
                "spec.analysis: no checks are configured, so any revision whose pods get ready \
                 passes; add metrics or a rollout webhook"
                    .into(),
            );
        }
        warnings
    }
}

/// Decodes a raw spec, so that an undecodable one also names its field.
pub fn decode_spec(raw: &Value) -> Result<CanarySpec, SpecError> {
    json::decode(raw).map_err(|error| {
        let field = match error.path().iter().next() {
            Some(_) => format!("spec.{}", error.path()),
            None => "spec".into(),
        };
        let problem = excerpt(&error.inner().to_string(), 300);
        SpecError::new(
            field,
            format!("{problem}; see `kubectl explain canary.spec --recursive`"),
        )
    })
}

fn provider<'a>(
    spec: &'a CanarySpec,
    settings: &'a Settings,
) -> Result<(Provider, Option<&'a str>), SpecError> {
    let (name, origin) = match non_empty(&spec.provider) {
        Some(name) => (name, ""),
        None => (settings.mesh_provider.as_str(), " (from --mesh-provider)"),
    };
    Provider::qualified(name).ok_or_else(|| {
        let state = Provider::why_not(name);
        let choices: Vec<_> = Provider::ALL.iter().map(Provider::to_string).collect();
        let (name, choices) = (values::quoted(name), choices.join(", "));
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
    let seconds = spec
        .progress_deadline_seconds
        .unwrap_or(DEFAULT_PROGRESS_DEADLINE_SECONDS);
    let range = 1..=values::LONGEST_DURATION.as_secs();
    values::within("spec.progressDeadlineSeconds", seconds, range).map(Duration::from_secs)
}

/// Unset fields are left out, so that a field added to the API changes no fingerprint.
fn fingerprint(spec: &CanarySpec) -> String {
    let running = CanarySpec {
        suspend: false,
        ..spec.clone()
    };
    digest::of_json(&json::without(serde_json::json!(running), |value| {
        *value == false
    }))
}
