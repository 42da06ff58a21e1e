//! How pods, hooks and metrics behave in each [`Scenario`].

use std::time::Duration;

use super::scenario::Scenario;
use super::world::{exit, passing_value};
use super::{Cluster, Healthy, Load, Release, Role, Symptoms, World, refusal};
use crate::api::{CanaryStatus, WatchOutcome};
use crate::messages::{Answer, Counting, Inquiry, Observation, Payload, Reading, Sample};
use crate::plan::{Bounds, Hook, HookKind, Metric, Plan};
use crate::query::builtin::Builtin;
use crate::time::Timestamp;
use crate::workload::diagnosis::Trouble;

pub const NEW_RELEASE: Release = Release {
    template: 2,
    config: 1,
};
const OUTAGE: Duration = Duration::from_mins(3);
const CALM_AFTER_PROMOTION: Duration = Duration::from_mins(1);
/// Of a side that fails.
const ERROR_RATE: f64 = 0.2;

impl Scenario {
    /// What the new pods show, if they never get ready.
    fn trouble(self, role: Role, exits: u32) -> Option<Trouble> {
        let held = |reason, said| Trouble::held_back("app", reason, said);
        match (self, role) {
            (Self::PodsCrash, _) | (Self::PrimaryCrashes, Role::Primary) => {
                Some(Trouble::crash(exit(1, exits)))
            }
            (Self::OutOfMemory, _) => Some(Trouble::out_of_memory(exit(137, exits), Some("64Mi"))),
            (Self::ImageMissing, _) => held("ErrImagePull", "app:2: not found"),
            (Self::ImageInvalid, _) => held("InvalidImageName", "invalid reference format"),
            (Self::ConfigMissing, _) => held(
                "CreateContainerConfigError",
                "couldn't find key url in ConfigMap settings",
            ),
            (Self::QuotaExceeded, _) => Some(Trouble::refusal("exceeded quota: pods")),
            _ => None,
        }
    }
}

/// What goes wrong.
enum Fault {
    /// One that the scenario alone describes.
    Plain(Scenario),
    Breach {
        metric: String,
        value: f64,
    },
    ClosedGate(HookKind, String),
}

impl Fault {
    /// `subject` names the metric or gate. By default it is the first metric, or the last gate.
    fn new(scenario: Scenario, plan: &Plan, subject: Option<&str>) -> Result<Self, String> {
        let is_chosen = |name: &str| subject.is_none_or(|subject| subject == name);
        let named = subject
            .map(|name| format!(" named {name:?}"))
            .unwrap_or_default();
        match scenario {
            Scenario::MetricBreach => {
                let mut metrics = plan.metrics.iter().filter(|metric| is_chosen(&metric.name));
                let breach = metrics.find_map(|metric| {
                    Some(Self::Breach {
                        metric: metric.name.clone(),
                        value: breaching_value(metric)?,
                    })
                });
                breach.ok_or(format!("no metric{named} with bounds runs; choose another --scenario, or add one to spec.analysis.metrics"))
            }
            Scenario::GateClosed => {
                let gates = plan
                    .hooks_and_approvals()
                    .filter(|hook| hook.gate.is_some() && is_chosen(&hook.name));
                let gate = gates.max_by_key(|hook| hook.kind);
                let gate = gate.ok_or(format!("no confirm-* hook or approval{named} runs; choose another --scenario, or add one to spec.analysis.webhooks"))?;
                Ok(Self::ClosedGate(gate.kind, gate.name.clone()))
            }
            Scenario::FailsAfterPromotion if plan.watch.is_none() => {
                Err("nothing runs after the promotion; choose another --scenario, or set spec.analysis.afterPromotion".into())
            }
            other => Ok(Self::Plain(other)),
        }
    }

    /// The traffic in which a built-in metric has the value that breaches.
    fn load(&self) -> Load {
        let mut load = Load::default();
        if let Self::Breach { metric, value } = self
            && Builtin::named(metric) == Some(Builtin::SuccessRate)
        {
            load.canary.error_rate = (1.0 - value / 100.0).clamp(0.0, 1.0);
        }
        load
    }

    fn keeps_closed(&self, hook: &Hook) -> bool {
        matches!(self, Self::ClosedGate(kind, name) if (*kind, name) == (hook.kind, &hook.name))
    }

    fn describe(&self) -> String {
        match self {
            Self::Plain(Scenario::PodsCrash) => "the new pods crash".into(),
            Self::Plain(scenario) => scenario.describe(),
            Self::Breach { metric, .. } => format!("the metric \"{metric}\" is out of bounds"),
            Self::ClosedGate(kind, name) => format!("the {kind} gate \"{name}\" never opens"),
        }
    }

    fn of_new_pods(&self, role: Role, exits: u32) -> Option<Trouble> {
        match self {
            Self::Plain(scenario) => scenario.trouble(role, exits),
            Self::Breach { .. } | Self::ClosedGate(..) => None,
        }
    }
}

fn breaching_value(metric: &Metric) -> Option<f64> {
    let compared = metric
        .comparison
        .map(|it| it.bounds(passing_value(metric.bounds)));
    let bounds = metric.bounds.and(compared.unwrap_or(Bounds::NONE));
    let above = bounds.max.map(|max| max + max.abs().max(1.0));
    bounds
        .min
        .map(|min| min - (min.abs() / 10.0).ceil().max(1.0))
        .or(above)
}

/// A fault, and the traffic if the user has described it.
pub struct Situation {
    fault: Fault,
    load: Option<Load>,
    /// When the analysis reached its first step.
    began: Option<Timestamp>,
    /// The time since then.
    lasted: Duration,
    /// Whether each of the canary and the primary fails now.
    failing: [bool; 2],
}

impl Situation {
    /// `subject` names the metric or gate.
    pub fn new(
        scenario: Scenario,
        plan: &Plan,
        subject: Option<&str>,
        load: Option<Load>,
    ) -> Result<Self, String> {
        let fault = Fault::new(scenario, plan, subject)?;
        Ok(Self {
            fault,
            load,
            began: None,
            lasted: Duration::ZERO,
            failing: [false; 2],
        })
    }

    pub fn describe(&self) -> String {
        self.fault.describe()
    }

    pub fn keeps_closed(&self, hook: &Hook) -> bool {
        self.fault.keeps_closed(hook)
    }

    /// Call this before each decision, with its time.
    pub fn follow(&mut self, now: Timestamp, status: &CanaryStatus) {
        let is_in_step = status.rollout.iter().any(|rollout| rollout.step > 0);
        self.began = self.began.or(is_in_step.then_some(now));
        self.lasted = self.began.map(|began| now.since(began)).unwrap_or_default();
        let last = status.history.first().filter(|_| status.rollout.is_none());
        self.failing = match self.fault {
            Fault::Plain(Scenario::Outage) => [is_in_step && self.lasted < OUTAGE; 2],
            Fault::Plain(Scenario::HarmsBoth) => [status.is_split(); 2],
            Fault::Plain(Scenario::FailsAfterPromotion) => [
                false,
                last.is_some_and(|past| {
                    past.watch == Some(WatchOutcome::Running)
                        && now > past.end + CALM_AFTER_PROMOTION
                }),
            ],
            _ => [false; 2],
        };
    }

    fn load(&self) -> Load {
        let mut load = self.load.unwrap_or_else(|| self.fault.load());
        for (side, fails) in [&mut load.canary, &mut load.primary]
            .into_iter()
            .zip(self.failing)
        {
            side.error_rate = if fails {
                ERROR_RATE.max(side.error_rate)
            } else {
                side.error_rate
            };
        }
        load
    }

    /// The value of a side that `fails`, or of one whose traffic the user has described.
    fn reading(&self, metric: &Metric, cluster: &Cluster, fails: bool) -> (Duration, Reading) {
        let is_hit = fails
            && metric.bounds != Bounds::NONE
            && Builtin::named(&metric.name) != Some(Builtin::Duration);
        let breach = breaching_value(metric)
            .filter(|_| is_hit)
            .map(|value| Reading::Values(vec![value]));
        let reading = breach.or(self.load.and_then(|_| self.load().reading(metric, cluster)));
        reading.map_or_else(
            || Healthy.metric(metric, cluster),
            |reading| (Duration::ZERO, reading),
        )
    }
}

impl World for Situation {
    fn uptime(&self, release: Release) -> Option<Duration> {
        let crashes =
            release == NEW_RELEASE && matches!(self.fault, Fault::Plain(Scenario::PodsCrashLater));
        crashes.then_some(Duration::from_secs(5))
    }

    fn counts(&self, counting: &Counting, cluster: &Cluster) -> (Duration, Result<Sample, String>) {
        // What is asked of the minutes before the rollout has none of its faults.
        let is_earlier = self.began.is_none_or(|began| counting.until < began);
        let load = if is_earlier && counting.is_of_primary {
            self.load.unwrap_or_default()
        } else {
            self.load()
        };
        (Duration::ZERO, Ok(load.sample(counting, cluster)))
    }

    fn startup(&self, role: Role, release: Release) -> Option<Duration> {
        let is_doomed = release == NEW_RELEASE && self.fault.of_new_pods(role, 1).is_some();
        // Quick, so that no progressDeadlineSeconds fails a release that is meant to go well.
        (!is_doomed).then_some(Duration::from_millis(500))
    }

    fn trouble(&self, role: Role, release: Release, exits: u32) -> Trouble {
        self.fault
            .of_new_pods(role, exits)
            .unwrap_or_else(|| Healthy.trouble(role, release, exits))
    }

    fn hook(&self, hook: &Hook, payload: &Payload, cluster: &Cluster) -> (Duration, Answer) {
        if self.fault.keeps_closed(hook) {
            return (Duration::ZERO, refusal());
        }
        Healthy.hook(hook, payload, cluster)
    }

    fn metric(&self, metric: &Metric, cluster: &Cluster) -> (Duration, Reading) {
        match &self.fault {
            Fault::Breach {
                metric: name,
                value,
            } if *name == metric.name => (Duration::ZERO, Reading::Values(vec![*value])),
            _ => self.reading(metric, cluster, self.failing[0]),
        }
    }

    fn primary_metric(&self, metric: &Metric, cluster: &Cluster) -> (Duration, Reading) {
        self.reading(metric, cluster, self.failing[1])
    }

    fn signal(
        &self,
        inquiry: &Inquiry,
        _: &Cluster,
        _: Timestamp,
    ) -> (Duration, Result<Observation, String>) {
        let during = |scenario| {
            matches!(self.fault, Fault::Plain(own) if own == scenario).then_some(self.lasted)
        };
        let symptoms = Symptoms {
            exception: during(Scenario::NewException),
            leak: during(Scenario::MemoryLeak),
            rare_errors: during(Scenario::RareErrors),
        };
        (Duration::ZERO, Ok(symptoms.observe(inquiry)))
    }
}
