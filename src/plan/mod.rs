//! A [`Plan`] is a valid Canary as plain data: defaults applied, durations parsed, steps listed.
//! [`Plan::new`] makes one.

mod alerts;
mod autoscaler;
pub(crate) mod checks;
pub(crate) mod conventions;
mod counters;
mod durations;
mod hooks;
mod metrics;
pub(crate) mod provider;
pub(crate) mod routing;
pub(crate) mod settings;
mod signals;
mod source;
pub(crate) mod steps;
mod strategy;
pub(crate) mod template;

use std::time::Duration;

use serde_json::Value;

pub use self::alerts::{Receiver, Subscription};
pub use self::autoscaler::Autoscaler;
pub(crate) use self::checks::Check;
pub use self::checks::Checks;
pub(crate) use self::conventions::Conventions;
pub use self::counters::Counters;
pub(crate) use self::counters::GrpcStatus;
pub use self::durations::parse_duration;
pub(crate) use self::durations::{
    DEFAULT_PROGRESS_DEADLINE, LONGEST_DURATION, duration, positive_duration,
};
pub(crate) use self::hooks::webhook_field;
pub use self::hooks::{Gate, Hook, HookKind, LimitSource};
pub use self::metrics::{Asked, Bounds, Comparison, Metric, MetricSource};
pub(crate) use self::metrics::{CANARY_MARK, Marks, PRIMARY_MARK, rules_mark, unmarked};
pub(crate) use self::provider::Provider;
pub(crate) use self::routing::{MatchId, Routing};
use self::settings::RouterOptions;
pub use self::settings::Settings;
pub(crate) use self::signals::{Signal, SignalSource};
pub use self::signals::{Signals, Watch};
pub use self::source::{SourceField, SourceRef};
pub use self::steps::Step;
pub(crate) use self::steps::{Demands, Size};
pub use self::strategy::{Affinity, Mirror, Strategy};
pub(crate) use self::template::Merged;
pub use self::template::Template;
pub use crate::api::spec_error::SpecError;
use crate::api::{CanarySpec, OnUnschedulable, RouteRef, ServiceSpec, TargetKind};
pub use crate::guard::Guard;
use crate::json;
use crate::object::{canary_name, primary_name};
pub use crate::query::template::Context as QueryContext;
use crate::text::excerpt;
use std::sync::Arc;

/// A Canary that can run.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The Canary's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The name of the user's workload.
    pub target: String,
    /// Its kind.
    pub target_kind: TargetKind,
    /// Whether the target is a Deployment that stays the primary, as `spec.inPlace` asks.
    pub is_held: bool,

    /// The name of the Service that clients call.
    pub apex: String,
    /// The router that divides the traffic.
    pub provider: Provider,
    /// The controller's flags for that router.
    pub router_options: RouterOptions,
    /// What follows the provider's name in `--mesh-provider`, as in `smi:v1alpha1:istio`.
    pub mesh: Option<String>,
    /// Its ports are in range; an empty name or protocol, or a zero `targetPort`, is `None`.
    pub service: ServiceSpec,
    /// False for a workload that takes no requests. `service` is then empty.
    pub has_service: bool,
    /// The user's object that the route is built on.
    pub source: Option<SourceRef>,
    /// The user's routes that are split in place of a generated one.
    pub own_routes: Vec<RouteRef>,
    /// The target's autoscaler, if the spec names one.
    pub autoscaler: Option<Autoscaler>,
    /// The limit of each wait that has none of its own.
    pub progress_deadline: Duration,
    /// The limit of a whole rollout, if it has one.
    pub rollout_deadline: Option<Duration>,
    /// The time between two rounds of checks.
    pub interval: Duration,
    /// How long a side keeps its pods after it has lost its traffic.
    pub drain: Duration,
    /// At least 1.
    pub threshold: u32,
    /// Which requests the canary gets.
    pub strategy: Strategy,
    /// The steps of the analysis, in order. There are none with `skip_analysis`.
    pub steps: Vec<Step>,
    /// The weight that returns to the primary each interval; `None` for all at once.
    pub promotion_step: Option<u8>,
    /// How many of the primary's pods must be available.
    pub primary_ready_percent: u8,
    /// How many of the canary's pods must be available.
    pub canary_ready_percent: u8,
    /// When true, `hooks` and `metrics` hold only what still runs.
    pub skip_analysis: bool,
    /// Whether a pod problem that waiting cannot mend ends the rollout at once.
    pub fail_fast: bool,
    /// Whether room is freed for pods that fit no node.
    pub on_unschedulable: OnUnschedulable,
    /// Whether the Canary is frozen.
    pub suspend: bool,
    /// The webhooks, in the spec's order.
    pub hooks: Vec<Hook>,
    /// The metrics, in the spec's order.
    pub metrics: Vec<Metric>,
    /// Set if the requests are counted, which `guard` and `minRequests` need.
    pub counters: Option<Counters>,
    /// Why a built-in metric cannot tell the two sides apart. A new spec is refused for that.
    pub mixed_sides: Option<Box<SpecError>>,
    /// The comparison of the canary with the primary, if it is on.
    pub guard: Option<Guard>,
    /// The guard's other signals, if any is on.
    pub signals: Option<Signals>,
    /// The watch after a promotion, if there is one.
    pub watch: Option<Watch>,
    /// Whether a return to a revision that was promoted lately skips its analysis.
    pub fast_rollback: bool,
    /// Who is alerted.
    pub alerts: Vec<Subscription>,
    /// Settings that are valid but probably do not do what their author meant.
    pub warnings: Vec<String>,
    /// The RolloutTemplate that it was made with.
    pub template: Option<Arc<Template>>,
    /// Changes with any edit of the spec but `suspend` and `refresh`, and with another template.
    pub fingerprint: String,
}

impl Plan {
    /// The hooks of one kind, in the order in which they are called.
    pub fn hooks_of(&self, kind: HookKind) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().filter(move |hook| hook.kind == kind)
    }

    pub(crate) fn has_hook(&self, kind: HookKind) -> bool {
        self.hooks_of(kind).next().is_some()
    }

    /// The name of the Service that selects the primary's pods.
    pub fn primary_service(&self) -> String {
        primary_name(&self.apex)
    }

    /// The name of the Service that selects the canary's pods.
    pub fn canary_service(&self) -> String {
        canary_name(&self.apex)
    }

    /// The names of the Services that Serin keeps in place.
    pub(crate) fn services(&self) -> Vec<String> {
        let names = [
            self.canary_service(),
            self.primary_service(),
            self.apex.clone(),
        ];
        names.into_iter().filter(|_| self.has_service).collect()
    }

    /// The canary's weight when its promotion begins.
    pub(crate) fn last_weight(&self) -> u8 {
        self.steps.last().map_or(0, |step| step.id.weight)
    }

    /// A canary that gets no traffic has none to drain.
    pub(crate) fn last_drain(&self) -> Duration {
        self.drain * u32::from(self.last_weight() > 0)
    }

    /// How long `stepWeightPromotion` takes to return this weight to the primary.
    pub(crate) fn return_time(&self, weight: u8) -> Duration {
        let steps = self
            .promotion_step
            .map_or(0, |step| weight.div_ceil(step).saturating_sub(1));
        self.interval.saturating_mul(steps.into())
    }

    /// Of a rollout whose pods, gates and checks take no time at all.
    pub(crate) fn best_case(&self) -> Duration {
        let early = self.enforcing_guard().filter(|guard| guard.advances_early);
        steps::total(&self.steps, |step| {
            early
                .filter(|_| !step.is_timed())
                .map_or(step.length, |guard| guard.look.min(step.length))
        })
        .saturating_add(self.return_time(self.last_weight()))
        .saturating_add(self.last_drain())
    }

    /// Empty without a source.
    pub(crate) fn source_name(&self) -> &str {
        self.source.as_ref().map_or("", |source| &source.name)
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
