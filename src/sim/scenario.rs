//! The situations that `serin simulate` can play a Canary through.

use std::sync::Arc;
use std::time::Duration;

use super::situation::{NEW_RELEASE, Situation};
use super::timeline::Timeline;
use super::{Cluster, Load, Simulation};
use crate::api::{Phase, Reason, Verb};
use crate::plan::{Hook, Plan, steps};
use crate::policy::Policy;
use crate::time::Timestamp;
use crate::workload::Strategy;

const REPLICAS: u32 = 2;
/// A week at the guard's default pace.
const MAX_LOOKS: f64 = 40_320.0;
const GLANCES: f64 = 15.0;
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
    /// Something that both sides depend on fails for three minutes
    Outage,
    /// Both sides fail whenever the new revision has traffic
    HarmsBoth,
    /// The new pods keep logging an exception
    NewException,
    /// The new pods leak memory
    MemoryLeak,
    /// The new revision fails every request to a rare endpoint
    RareErrors,
    /// The new revision begins to fail a minute after its promotion
    FailsAfterPromotion,
}

impl Scenario {
    /// Its help text, to go on a sentence.
    pub(super) fn describe(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        let help = value.as_ref().and_then(|value| value.get_help());
        let mut text = help.map(ToString::to_string).unwrap_or_default();
        text.get_mut(..1)
            .into_iter()
            .for_each(str::make_ascii_lowercase);
        text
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
    if gate.is_some_and(|gate| !gate.is_called() && !simulation.world.keeps_closed(gate)) {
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
    let situation = Situation::new(scenario, plan, subject, load)?;
    let mut title = format!("Canary {}/{}: a new revision", plan.namespace, plan.name);
    if load.is_none() || scenario != Scenario::Healthy {
        title += &format!(", and {}", situation.describe());
    }
    title += &load.map_or(".".into(), |load| format!(".\n{load}"));
    let cluster = Cluster::new(plan.clone(), REPLICAS, strategy);
    let mut simulation = Simulation::new(cluster, situation, now);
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
    // Each look, glance and round of a watch takes two decisions more, however long the steps are.
    let watch = plan.watch.map(|watch| watch.duration).unwrap_or_default();
    let length = steps::total(&plan.steps, |step| step.length).saturating_add(watch);
    let look = plan
        .guard
        .map(|it| it.look)
        .or(plan.signals.as_ref().map(|it| it.look));
    let looks = look.map_or(0.0, |look| {
        length.div_duration_f64(look) + GLANCES * plan.steps.len() as f64
    });
    let most =
        MAX_DECISIONS + 2 * (looks + watch.div_duration_f64(plan.interval)).min(MAX_LOOKS) as usize;
    for _ in 0..most {
        let (now, status) = (
            simulation.next_event().unwrap_or(simulation.now()),
            simulation.status().clone(),
        );
        simulation.world.follow(now, &status);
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
            .as_ref()
            .filter(|_| is_uneventful && !is_held)
        {
            let skipped = (waiting.deadline - played).since(turn.at);
            // Deadlines are stored, so a controller that sleeps through the middle ends the same.
            let is_still = simulation.cluster().next_change(turn.at).is_none();
            // The guard and minRequests go by what is counted in the middle.
            let counts = (look.is_some()
                || plan.min_requests().is_some()
                || turn.decision.status.reason == Some(Reason::BothSidesFail))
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
