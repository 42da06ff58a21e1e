//! One Canary on the virtual cluster, audited at every decision.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use serin::api::{
    CanaryStatus, Command, CommandAnswer, PastRollout, Phase, Reason, TargetKind, Verb,
};
use serin::messages::Payload;
use serin::plan::{self, HookKind, Plan, Settings, SpecError};
use serin::policy::Policy;
use serin::rollout::Request;
use serin::router::Routing;
use serin::sim::{Cluster, Release, Role, Simulation, Turn};
use serin::time::Timestamp;
use serin::workload::Strategy;

use crate::properties::Auditor;
use crate::world::{MAX_ERRORS, Reply, Script};
use serin::plan::Template;

pub const V1: Release = Release::FIRST;
pub const V2: Release = Release {
    template: 2,
    config: 1,
};
pub const V3: Release = Release {
    template: 3,
    config: 1,
};
const MAX_TURNS: usize = 30_000;

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Steps of 20% and 40% every 10s, a threshold of 2, one metric, and a progress deadline of 60s.
/// `changes` has members of the spec, and under `analysis`, of the analysis.
pub fn plan(changes: &Value) -> Result<Plan, SpecError> {
    plan_of("shop", changes)
}

pub fn plan_of(name: &str, changes: &Value) -> Result<Plan, SpecError> {
    Plan::new(
        "prod",
        name,
        &plan::decode_spec(&spec(changes))?,
        &Settings::default(),
    )
}

fn spec(changes: &Value) -> Value {
    let mut spec = json!({
        "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" },
        "service": { "port": 80 },
        "progressDeadlineSeconds": 60,
        "analysis": { "interval": "10s", "threshold": 2, "stepWeights": [20, 40], "metrics": [metric(json!({}))] },
    });
    for (name, value) in changes.as_object().unwrap() {
        match name.as_str() {
            "analysis" => extend(&mut spec[name], value),
            _ => spec[name] = value.clone(),
        }
    }
    if spec["analysis"]["steps"].is_array() {
        spec["analysis"]
            .as_object_mut()
            .unwrap()
            .remove("stepWeights");
    }
    spec
}

fn extend(object: &mut Value, more: &Value) {
    object
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
}

pub fn metric(more: Value) -> Value {
    let mut metric = json!({ "name": "errors", "query": "errors", "interval": "10s", "thresholdRange": { "max": MAX_ERRORS } });
    extend(&mut metric, &more);
    metric
}

/// Changes to [`metric`] with which it can be asked of the primary.
pub fn of_both_sides() -> Value {
    json!({ "query": "errors_of_{{ side }}" })
}

pub fn compared() -> Value {
    json!({ "query": "errors_of_{{ side }}", "compare": { "plus": 0.1 } })
}

pub fn hook(kind: HookKind, more: Value) -> Value {
    let mut hook = json!({ "name": "hook", "type": kind, "url": "http://hooks.invalid" });
    extend(&mut hook, &more);
    hook
}

pub fn with_hooks<const N: usize>(hooks: [Value; N]) -> Value {
    json!({ "analysis": { "webhooks": hooks[..] } })
}

pub fn autoscaler() -> Value {
    json!({ "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "name": "shop" })
}

pub fn scaled_object() -> Value {
    json!({ "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "shop" })
}

pub struct Story {
    pub sim: Simulation<Script>,
    pub auditor: Auditor,
    pub turns: Vec<Turn>,
    /// Those of the last edit.
    pub changes: Value,
}

impl Story {
    /// Pods take 3s to start.
    pub fn new(changes: &Value, replicas: u32, strategy: Strategy) -> Self {
        let mut story = Self::on(Cluster::new(plan(changes).unwrap(), replicas, strategy));
        story.changes = changes.clone();
        story
    }

    pub fn on(cluster: Cluster) -> Self {
        let world = Script {
            startup: secs(3),
            ..Script::default()
        };
        Self {
            sim: Simulation::new(
                cluster,
                world,
                Timestamp::from_micros(1_800_000_000_000_000),
            ),
            auditor: Auditor::default(),
            turns: Vec::new(),
            changes: json!({}),
        }
    }

    pub fn initialized(changes: Value) -> Self {
        Self::new(&changes, 2, Strategy::default()).settled()
    }

    pub fn settled(mut self) -> Self {
        self.settle();
        assert_eq!(self.status().phase, Some(Phase::Initialized));
        self.turns.clear();
        self
    }

    /// Pushes `V2`, and runs until a `confirm-promotion` hook has refused it.
    pub fn at_closed_gate(mut self) -> Self {
        (self.sim.world.hooks).insert(HookKind::ConfirmPromotion, Reply::No);
        self.push(V2);
        self.run_to(Phase::WaitingPromotion);
        self
    }

    pub fn status(&self) -> &CanaryStatus {
        self.sim.status()
    }

    pub fn message(&self) -> &str {
        self.status().message.as_deref().unwrap()
    }

    /// The messages of the Events with this reason.
    pub fn told(&self, reason: Reason) -> Vec<&str> {
        let events = self.turns.iter().flat_map(|turn| &turn.decision.events);
        (events.filter(|event| event.reason == reason))
            .map(|event| event.message.as_str())
            .collect()
    }

    pub fn last_rollout(&self) -> &PastRollout {
        &self.status().history[0]
    }

    pub fn push(&mut self, release: Release) {
        if !self.sim.cluster().admits(release) {
            return;
        }
        self.auditor.pushed(release, self.sim.cluster());
        self.sim.change().push(release);
    }

    /// As a person, a tool or an autoscaler does.
    pub fn scale(&mut self, role: Role, replicas: u32) {
        self.auditor.scaled(role, replicas, self.sim.cluster());
        if let Some(side) = self.sim.change().deployment(role) {
            side.scale(replicas);
        }
    }

    pub fn edit(&mut self, changes: &Value) {
        self.changes = changes.clone();
        let canary = &mut self.sim.change().canary;
        canary.edit(plan(changes));
        canary.suspend = changes["suspend"] == true;
    }

    /// The same, but all of the analysis but its threshold is the template's.
    pub fn edit_with_template(&mut self, changes: &Value) {
        self.changes = changes.clone();
        self.edit_template(changes);
        let mut own = spec(changes);
        own["analysis"] = json!({ "templateRef": { "name": "standard" }, "threshold": own["analysis"]["threshold"] });
        self.sim.change().canary.edit_templated(own);
    }

    pub fn edit_template(&mut self, changes: &Value) {
        self.sim.change().template = Some(Template::new("prod", "standard", &spec(changes)).into());
    }

    pub fn set_policies(&mut self, policies: Result<Vec<Arc<Policy>>, String>) {
        self.auditor.policies_changed();
        self.sim.change().policies = policies;
    }

    pub fn command(&mut self, action: Verb) -> CommandAnswer {
        self.send(&Command::next(action, self.status()))
    }

    /// Runs until the command has its answer, which may be an earlier one.
    pub fn send(&mut self, command: &Command) -> CommandAnswer {
        let id = Command::id(&json!(command).to_string());
        let answer = |story: &Self| {
            let mut answers = story.status().commands.iter();
            answers.find(|answer| answer.id == id).cloned()
        };
        self.sim.change().canary.send(command);
        self.run_until(|story| answer(story).is_some());
        answer(self).unwrap()
    }

    /// Leaves the primary without a ready pod.
    pub fn kill_primary(&mut self) {
        let primary = self.sim.change().deployment(Role::Primary);
        primary.unwrap().break_pods(None);
    }

    pub fn crash(&mut self, downtime: Duration) {
        self.auditor.crashed();
        self.sim.crash(downtime);
    }

    /// Whether there was a decision to make by `until`.
    pub fn turn(&mut self, until: Timestamp) -> bool {
        let Some(turn) = self.sim.next_turn(until) else {
            return false;
        };
        crate::trace::write(&turn);
        self.auditor.check(&turn, &self.sim);
        self.turns.push(turn);
        assert!(
            self.turns.len() < MAX_TURNS,
            "never settles: {:#?}",
            self.status()
        );
        true
    }

    pub fn run_for(&mut self, duration: Duration) {
        let until = self.sim.now() + duration;
        while self.turn(until) {}
    }

    /// Runs until nothing more would happen.
    pub fn settle(&mut self) {
        self.run_until(|story| story.sim.is_quiet());
    }

    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        while !done(self) {
            let event = self.sim.next_event();
            self.turn(
                event.unwrap_or_else(|| panic!("came to rest instead: {:#?}", self.status())),
            );
        }
    }

    pub fn run_to(&mut self, phase: Phase) {
        self.run_until(|story| story.status().phase == Some(phase));
    }

    pub fn run_to_weight(&mut self, weight: i64) {
        self.run_until(|story| story.status().canary_weight == weight);
    }

    /// Settles, and checks that the primary has all traffic, runs `release`, and is alone.
    #[track_caller]
    pub fn ends(&mut self, phase: Phase, reason: Reason, release: Release) {
        self.settle();
        let (status, cluster) = (self.status(), self.sim.cluster());
        assert_eq!(
            (status.phase, status.reason),
            (Some(phase), Some(reason)),
            "{status:#?}"
        );
        assert_eq!(
            cluster.gateway.effective,
            Some(Routing::Split { canary: 0 }),
            "{status:#?}"
        );
        let target = cluster.target.as_ref().unwrap();
        let is_stopped = target.pods.is_empty()
            || matches!(
                target.kind,
                TargetKind::Service | TargetKind::KnativeService
            );
        assert!(is_stopped, "{status:#?}");
        let primary = cluster.primary.as_ref().unwrap();
        assert!(
            primary
                .pods
                .iter()
                .all(|pod| pod.ready && pod.release == release),
            "{primary:?}"
        );
        assert_eq!(
            status.last_promoted_spec,
            Some(release.revision().id.to_string())
        );
        assert_eq!(cluster.held_replicas, None);
    }

    /// The values that something in status has had, without repeats.
    pub fn course<T: PartialEq>(&self, of: impl Fn(&CanaryStatus) -> T) -> Vec<T> {
        let mut course: Vec<_> = self
            .turns
            .iter()
            .map(|turn| of(&turn.decision.status))
            .collect();
        course.dedup();
        course
    }

    pub fn weights(&self) -> Vec<i64> {
        self.course(|status| status.canary_weight)
    }

    pub fn calls(&self, kind: HookKind) -> Vec<(Timestamp, Payload)> {
        let calls = self
            .turns
            .iter()
            .flat_map(|turn| turn.decision.calls.iter().map(|call| (turn.at, call)));
        calls
            .filter_map(|(at, call)| match &call.request {
                Request::Hook(hook, payload) if hook.kind == kind => Some((at, payload.clone())),
                _ => None,
            })
            .collect()
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        println!("--- the last writes");
        let turns: Vec<_> = (self.turns.iter().filter(|turn| !turn.writes.is_empty())).collect();
        for turn in &turns[turns.len().saturating_sub(60)..] {
            let message = turn.decision.status.message.as_deref().unwrap_or_default();
            println!("{:?} {:?} {message:.200}", turn.at, turn.writes);
        }
    }
}
