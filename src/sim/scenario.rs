//! The situations that `serin simulate` can play a Canary through.

use std::sync::Arc;
use std::time::Duration;

use super::timeline::Timeline;
use super::world::exit;
use super::{Cluster, Healthy, Load, Release, Role, Simulation, World, refusal};
use crate::api::{Phase, Reason, Verb};
use crate::messages::{Answer, Counting, Payload, Reading, Sample};
use crate::plan::steps;
use crate::plan::{Bounds, Hook, HookKind, Metric, Plan};
use crate::policy::Policy;
use crate::query::builtin::Builtin;
use crate::time::Timestamp;
use crate::workload::Strategy;
use crate::workload::diagnosis::Trouble;

const NEW_RELEASE: Release = Release {
    template: 2,
    config: 1,
};
const REPLICAS: u32 = 2;
/// A week at the guard's default pace.
const MAX_LOOKS: f64 = 40_320.0;
const MAX_DECISIONS: usize = 10_000;
/// A wait is played for this many intervals at its start and at its end. The rest is all alike.
const PLAYED_INTERVALS: u32 = 5;

/// What happens to the new revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Scenario {
    /// All goes well
    #[default]
    Healthy,
    /// A metric is out of bounds
    MetricBreach,
    /// A gate never opens
    GateClosed,
    /// The new pods crash, and never get ready
    PodsCrash,
    /// The new pods have no readiness probe, and crash after five seconds
    PodsCrashLater,
    /// The new pods are killed at their memory limit
    OutOfMemory,
    /// The new image cannot be pulled
    ImageMissing,
    /// The new image's name is invalid
    ImageInvalid,
    /// The new pods need a key that their ConfigMap lacks
    ConfigMissing,
    /// A quota refuses the new pods
    QuotaExceeded,
    /// The old pods take all the room in the cluster
    ClusterFull,
    /// The new revision passes as the canary, and crashes as the primary
    PrimaryCrashes,
    /// The primary is dead, and the new revision is its fix
    PrimaryDead,
}

impl Scenario {
    /// Its help text, to go on a sentence.
    fn describe(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        let help = value.as_ref().and_then(|value| value.get_help());
        let mut text = help.map(ToString::to_string).unwrap_or_default();
        text.get_mut(..1)
            .into_iter()
            .for_each(str::make_ascii_lowercase);
        text
    }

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
                        value: breaching_value(metric.bounds)?,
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

fn breaching_value(bounds: Bounds) -> Option<f64> {
    let above = bounds.max.map(|max| max + max.abs().max(1.0));
    bounds
        .min
        .map(|min| min - (min.abs() / 10.0).ceil().max(1.0))
        .or(above)
}

/// A fault, and the traffic if the user has described it.
struct Situation {
    fault: Fault,
    load: Option<Load>,
}

impl World for Situation {
    fn uptime(&self, release: Release) -> Option<Duration> {
        let crashes =
            release == NEW_RELEASE && matches!(self.fault, Fault::Plain(Scenario::PodsCrashLater));
        crashes.then_some(Duration::from_secs(5))
    }

    fn counts(&self, counting: &Counting, cluster: &Cluster) -> (Duration, Result<Sample, String>) {
        (
            Duration::ZERO,
            Ok(self
                .load
                .unwrap_or_else(|| self.fault.load())
                .sample(counting, cluster)),
        )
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
        match (
            &self.fault,
            self.load.and_then(|load| load.reading(metric, cluster)),
        ) {
            (
                Fault::Breach {
                    metric: name,
                    value,
                },
                _,
            ) if *name == metric.name => (Duration::ZERO, Reading::Values(vec![*value])),
            (_, Some(reading)) => (Duration::ZERO, reading),
            _ => Healthy.metric(metric, cluster),
        }
    }
}

/// Plays the person who opens a gate that has no URL.
fn approve_by_hand(simulation: &mut Simulation<Situation>, plan: &Plan) {
    let approval = simulation.cluster().canary.command(Verb::Approve);
    let is_reached = |hook: &&Hook| {
        let id = approval.gate.as_ref().and_then(|id| id.rsplit_once('@'));
        id.is_some_and(|(gate, _)| gate == format!("{}/{}", hook.kind, hook.name))
    };
    let gate = plan.hooks_and_approvals().find(is_reached);
    if gate.is_some_and(|gate| !gate.is_called() && !simulation.world.fault.keeps_closed(gate)) {
        simulation.change().canary.send(&approval);
    }
}

/// Adopts a running Deployment, pushes one new revision, and plays its rollout to the end.
pub fn play(
    plan: &Plan,
    strategy: Strategy,
    scenario: Scenario,
    subject: Option<&str>,
) -> Result<Timeline, String> {
    play_under(None, plan, strategy, scenario, subject)
}

/// The same under this traffic, which the built-in metrics and the counts of requests then show.
pub fn play_under(
    load: Option<Load>,
    plan: &Plan,
    strategy: Strategy,
    scenario: Scenario,
    subject: Option<&str>,
) -> Result<Timeline, String> {
    play_in(
        Setting {
            load,
            ..Setting::default()
        },
        plan,
        strategy,
        scenario,
        subject,
    )
}

/// What surrounds the Canary.
#[derive(Default)]
pub(crate) struct Setting {
    pub load: Option<Load>,
    pub policies: Vec<Arc<Policy>>,
    pub now: Timestamp,
}

pub(crate) fn play_in(
    Setting {
        load,
        policies,
        now,
    }: Setting,
    plan: &Plan,
    strategy: Strategy,
    scenario: Scenario,
    subject: Option<&str>,
) -> Result<Timeline, String> {
    if plan.suspend {
        return Err("spec.suspend: is true, so nothing would happen; unset it".into());
    }
    let fault = Fault::new(scenario, plan, subject)?;
    let mut title = format!("Canary {}/{}: a new revision", plan.namespace, plan.name);
    if load.is_none() || scenario != Scenario::Healthy {
        title += &format!(", and {}", fault.describe());
    }
    title += &load.map_or(".".into(), |load| format!(".\n{load}"));
    let cluster = Cluster::new(plan.clone(), REPLICAS, strategy);
    let mut simulation = Simulation::new(cluster, Situation { fault, load }, now);
    let for_ever = Timestamp::default() + Duration::MAX;
    while simulation.status().phase != Some(Phase::Initialized)
        && simulation.next_turn(for_ever).is_some()
    {}

    let cluster = simulation.change();
    match (scenario, &mut cluster.primary) {
        (Scenario::ClusterFull, _) => cluster.room = REPLICAS,
        (Scenario::PrimaryDead, Some(primary)) => primary.break_pods(None),
        _ => {}
    }
    cluster.policies = Ok(policies);
    cluster.push(NEW_RELEASE);
    let mut timeline = Timeline::new(title, plan.warnings.clone(), simulation.now());
    let played = plan.interval.saturating_mul(PLAYED_INTERVALS);
    // Each of the guard's looks takes two decisions more, however long the steps are.
    let length = steps::total(&plan.steps, |step| step.length).as_secs_f64();
    let looks = plan
        .guard
        .as_ref()
        .map_or(0.0, |guard| length / guard.look.as_secs_f64());
    let most = MAX_DECISIONS + 2 * looks.min(MAX_LOOKS) as usize;
    for _ in 0..most {
        let Some(turn) = simulation.next_turn(for_ever) else {
            return Ok(timeline);
        };
        timeline.add(&turn);
        approve_by_hand(&mut simulation, plan);
        let is_uneventful = turn.decision.status.failed_checks == 0 && turn.writes.is_empty();
        // A hold ends before its deadline, and takes no decisions meanwhile.
        let is_held = turn.decision.status.reason == Some(Reason::HeldByPolicy);
        if let Some(waiting) = turn
            .decision
            .status
            .waiting
            .filter(|_| is_uneventful && !is_held)
        {
            let skipped = (waiting.deadline - played).since(turn.at);
            // Deadlines are stored, so a controller that sleeps through the middle ends the same.
            let is_still = simulation.cluster().next_change(turn.at).is_none();
            // The guard and minRequests go by what is counted in the middle.
            let counts = (plan.guard.is_some() || plan.min_requests().is_some())
                && !waiting.subject.starts_with("confirm-")
                && !waiting.subject.starts_with("approval/");
            if !counts && turn.at > waiting.since + played && !skipped.is_zero() && is_still {
                simulation.crash(skipped);
            }
        }
    }
    Err(format!(
        "the rollout takes over {most} decisions to play; raise spec.analysis.interval or guard.look, or lower threshold, iterations or the durations"
    ))
}
