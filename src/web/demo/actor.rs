//! One Canary of the demo: its simulation, and the people who push its releases.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::story::{Stagecraft, Story};
use crate::api::{CanaryStatus, Command, CommandAnswer, RolloutPolicySpec, RolloutRecord, Verb};
use crate::object::Kind;
use crate::plan::{Plan, Settings, decode_spec, parse_duration};
use crate::policy::{Board, Policy};
use crate::rollout::{Action, Subject};
use crate::sim::{Cluster, Release, Simulation, Write};
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;
use crate::web::fleet::Key;
use crate::workload::Strategy;

const REPLICAS: u32 = 4;
const DAY: Duration = Duration::from_hours(24);
/// The weight at which a story's pause or outage comes.
const TURNING_POINT: i64 = 25;

/// An entry of `cast.yaml`.
#[derive(Deserialize)]
pub struct Part {
    title: String,
    story: Story,
    /// The stories of its three earlier releases.
    past: Option<[Story; 3]>,
    ago: String,
    policy: Option<Value>,
    spec: Option<Value>,
}

pub struct Actor {
    pub key: Key,
    sim: Simulation<Stagecraft>,
    next_push: Option<Timestamp>,
    /// Whether this release's pause or outage is still to come.
    has_twist: bool,
    told: Option<CanaryStatus>,
    /// Its own, beside any freeze of its namespace.
    policy: Option<Arc<Policy>>,
}

fn policy(namespace: &str, name: &str, spec: Value) -> serde_json::Result<Arc<Policy>> {
    let spec = crate::json::without(spec, Value::is_null);
    let object = json!({ "metadata": { "name": name, "namespace": namespace }, "spec": spec });
    Ok(Policy::read(Kind::POLICY, &serde_json::from_value(object)?).into())
}

impl Actor {
    /// It has a few releases behind it, and its next push is due.
    pub fn new(part: Part, usual: &Value, now: Timestamp) -> anyhow::Result<Self> {
        let (namespace, name) = part
            .title
            .split_once('/')
            .context("a title has no namespace")?;
        let mut spec = usual.clone();
        spec["targetRef"] = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": name });
        json_patch::merge(&mut spec, &part.spec.unwrap_or(json!({})));
        let plan = Plan::new(namespace, name, &decode_spec(&spec)?, &Settings::default())?;
        let push = now - parse_duration(&part.ago).map_err(|problem| anyhow!("{problem}"))?;
        let cluster = Cluster::new(plan, REPLICAS, Strategy::default());
        let past = part.past.unwrap_or([Story::Healthy; 3]);
        // Teams release at different paces.
        let pace = DAY * (2 + name.len() as u32 % 7) + Duration::from_hours(namespace.len() as u64);
        let policy = part
            .policy
            .map(|spec| policy(namespace, "releases", spec))
            .transpose()?;
        let mut actor = Self {
            key: Key {
                namespace: namespace.into(),
                name: name.into(),
            },
            sim: Simulation::new(cluster, Stagecraft::new(part.story, past), push - pace * 4),
            next_push: Some(push),
            has_twist: false,
            told: None,
            policy,
        };
        for releases_ago in [3, 2, 1] {
            actor.play_past(push - pace * releases_ago);
            actor.push();
        }
        actor.play_past(push);

        if part.story == Story::FindsNoRoom {
            actor.sim.change().room = REPLICAS;
        }
        actor.sim.change().policies = Ok(Vec::from_iter(actor.policy.clone()));
        Ok(actor)
    }

    pub fn set_freeze(&mut self, reason: Option<&str>, now: Timestamp) {
        self.play_until(now);
        let spec = reason.map(|it| json!(RolloutPolicySpec::freezing(Some(it.into()), None, true)));
        let freeze =
            spec.and_then(|spec| policy(&self.key.namespace, Policy::FREEZE_NAME, spec).ok());
        self.sim.change().policies = Ok(self.policy.clone().into_iter().chain(freeze).collect());
    }

    /// Someone approves every gate at once.
    fn play_past(&mut self, until: Timestamp) {
        while self.sim.next_turn(until).is_some() {
            if self
                .sim
                .status()
                .rollout
                .as_ref()
                .is_some_and(|rollout| rollout.gate.is_some())
            {
                self.act(Verb::Approve, "The numbers look good.");
            }
        }
    }

    fn act(&mut self, verb: Verb, reason: &str) {
        let mut command = self.sim.cluster().canary.command(verb);
        (command.author, command.reason) = (Some("on-call".into()), Some(reason.into()));
        self.sim.change().canary.send(&command);
    }

    fn push(&mut self) {
        let cluster = self.sim.change();
        let last = cluster
            .target
            .as_ref()
            .map_or(Release::FIRST, |target| target.release);
        let template = last.template.saturating_add(1);
        let release = Release {
            template,
            // In place, config is no part of a release.
            config: if cluster.held.is_some() {
                1
            } else {
                template.div_ceil(2)
            },
        };
        cluster.push(release);
    }

    pub fn next_event(&self) -> Option<Timestamp> {
        self.sim
            .next_event()
            .into_iter()
            .chain(self.next_push)
            .min()
    }

    /// Gives the line for the cap, if this Canary has changed it.
    pub fn play_until(&mut self, until: Timestamp) -> Option<Board> {
        let mut has_posted = false;
        while let Some(turn) = self.sim.next_turn(until) {
            has_posted |= turn
                .writes
                .iter()
                .any(|write| matches!(write, Write::Action(Action::PostTicket(_))));
            self.direct();
        }
        if self.next_push.take_if(|at| *at <= until).is_some() {
            self.push();
            self.has_twist = true;
        }
        has_posted.then(|| self.sim.cluster().board.clone())
    }

    /// Does what the story has people do. A new release follows the last, so that it never ends.
    fn direct(&mut self) {
        let (status, story) = (self.sim.status(), self.sim.world.story);
        let rest = match story {
            Story::Rests => None,
            Story::Healthy => Some(Duration::from_mins(1)),
            _ => Some(Duration::from_mins(30)),
        };
        self.next_push = match (&status.rollout, self.next_push) {
            (Some(_), _) => None,
            (None, None) => rest.map(|rest| self.sim.now() + rest),
            (None, planned) => planned,
        };
        if status.canary_weight >= TURNING_POINT && std::mem::take(&mut self.has_twist) {
            match story {
                Story::Paused => self.act(Verb::Pause, "Waiting for the database migration"),
                Story::LosesController => self.sim.crash(DAY),
                _ => {}
            }
        }
    }

    pub fn see(&mut self, board: &Board, now: Timestamp) {
        self.play_until(now);
        self.sim.change().board = board.clone();
    }

    /// Gives the id that its answer will have.
    pub fn send(&mut self, mut command: Command, now: Timestamp) -> String {
        self.play_until(now);
        command.serial = self.sim.cluster().canary.command(command.action).serial;
        self.sim.change().canary.send(&command);
        Command::id(&json!(command).to_string())
    }

    pub fn answer(&self, id: &str) -> Option<CommandAnswer> {
        let answers = &self.sim.status().commands;
        answers
            .iter()
            .find(|answer| answer.id == id)
            .and_then(|answer| self.renamed(answer))
    }

    /// The Canary, if it has changed since the last call.
    pub fn news(&mut self) -> Option<StoredCanary> {
        let status = self.sim.status();
        if self.told.as_ref() == Some(status) {
            return None;
        }
        self.told = Some(status.clone());
        Some(StoredCanary {
            namespace: self.key.namespace.clone(),
            name: self.key.name.clone(),
            status: self.renamed(status)?,
            subject: Subject::stored_in(status),
            port: Some(80),
            ..StoredCanary::default()
        })
    }

    pub fn records(&self) -> Vec<RolloutRecord> {
        self.sim
            .records()
            .iter()
            .filter_map(|record| self.renamed(record))
            .collect()
    }

    /// The simulator calls every image `app:N`, and a dozen of those would be hard to tell apart.
    fn renamed<T: serde::Serialize + DeserializeOwned>(&self, value: &T) -> Option<T> {
        let mut text = json!(value).to_string();
        for digit in 1..=9 {
            text = text.replace(
                &format!("app:{digit}"),
                &format!("{}:2.{digit}", self.key.name),
            );
        }
        serde_json::from_str(&text).ok()
    }
}
