//! A virtual cluster and clock around the real [`decide`], for `serin simulate` and for tests.
//!
//! [`Simulation`] plays the controller's part as `crate::controller` does: it observes, decides,
//! stores the status and then writes, one write at a time, so that it can be killed after any.

mod cluster;
mod deployment;
mod gateway;
mod load;
mod ordinals;
mod records;
pub mod scenario;
mod services;
pub mod timeline;
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

pub use self::cluster::{Canary, Cluster, Release, Write};
pub use self::deployment::{Deployment, Pod, Role};
pub use self::gateway::{Conduct, Gateway};
pub use self::load::{Load, Quality};
use self::records::Records;
pub use self::services::Services;
pub use self::world::{Healthy, World, refusal};
use crate::api::{CanaryStatus, RolloutRecord};
use crate::messages::OwnTrouble;
pub use crate::messages::{CountQuery, Counting, Counts, Durations, Sample};
use crate::rollout::{
    self, Abandonment, Action, Call, CallKey, CallResult, Decision, Ledger, Memory, Observed,
    Request, Spec, decide,
};
use crate::time::Timestamp;

/// The controller's pause before it repeats a write that failed.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct Simulation<W> {
    pub world: W,
    /// Kill the controller after each write, and start it again at once.
    pub crash_after_every_write: bool,
    now: Timestamp,
    cluster: Cluster,
    process: Process,
    down_until: Timestamp,
    /// When the controller first found a Canary deleted that it does not manage.
    deleted: Option<Timestamp>,
    records: Records,
}

/// What a crash loses.
#[derive(Default)]
struct Process {
    ledger: Ledger,
    running: BTreeMap<CallKey, (Timestamp, Call, CallResult)>,
    answers: Vec<(Call, CallResult)>,
    /// Nothing has changed since the last decision.
    is_idle: bool,
    wake_at: Option<Timestamp>,
    write_error: Option<String>,
    /// What the next decision has to take in.
    clock_step: Duration,
    /// The cluster as stalled watches show it, and until when.
    stale: Option<(Cluster, Timestamp)>,
}

/// One decision, and what came of it.
pub struct Turn {
    pub at: Timestamp,
    pub observed: Observed,
    pub is_stale: bool,
    /// The calls that ended since the last turn.
    pub answers: Vec<(Call, CallResult)>,
    pub before: CanaryStatus,
    pub decision: Decision,
    pub writes: Vec<Write>,
}

impl<W: World> Simulation<W> {
    pub fn new(cluster: Cluster, world: W, now: Timestamp) -> Self {
        Self {
            world,
            crash_after_every_write: false,
            now,
            cluster,
            process: Process::default(),
            down_until: now,
            deleted: None,
            records: Records::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn status(&self) -> &CanaryStatus {
        &self.cluster.canary.status
    }

    /// The records that the controller has stored, in no order.
    pub fn records(&self) -> &[RolloutRecord] {
        &self.records.stored
    }

    /// How often it has stored one.
    pub fn record_writes(&self) -> u32 {
        self.records.writes
    }

    /// For what users and other controllers do.
    pub fn change(&mut self) -> &mut Cluster {
        self.process.is_idle = false;
        &mut self.cluster
    }

    pub fn crash(&mut self, downtime: Duration) {
        self.process = Process::default();
        self.records.crash();
        self.down_until = self.down_until.max(self.now + downtime);
    }

    /// Sets the controller's clock, and the cluster's with it, forward. No time passes for calls.
    pub fn step_clock(&mut self, step: Duration) {
        self.now = self.now + step;
        self.process.clock_step += step;
        self.process.is_idle = false;
    }

    /// Hides all changes but the controller's own from it for a while.
    pub fn stall_watches(&mut self, lasting: Duration) {
        let until = self.now + lasting;
        self.process
            .stale
            .get_or_insert_with(|| (self.cluster.clone(), until));
    }

    /// Whether nothing will happen unless something is changed.
    pub fn is_quiet(&self) -> bool {
        self.next_event().is_none()
    }

    /// Moves the clock to the next decision and makes it. Without one by `until`, stops there.
    pub fn next_turn(&mut self, until: Timestamp) -> Option<Turn> {
        loop {
            self.catch_up();
            if self.wants_turn() && self.now >= self.down_until {
                match self.turn() {
                    Some(turn) => return Some(turn),
                    None => continue,
                }
            }
            let next = self.next_event().filter(|next| *next <= until);
            self.now = next.unwrap_or(until).max(self.now);
            self.records.store_due(&self.cluster, self.now);
            next?;
        }
    }

    fn wants_turn(&self) -> bool {
        !self.process.is_idle && !self.cluster.canary.is_gone()
    }

    pub fn next_event(&self) -> Option<Timestamp> {
        let process = &self.process;
        let events = [
            self.wants_turn().then_some(self.down_until.max(self.now)),
            process.wake_at,
            process.running.values().map(|(end, ..)| *end).min(),
            process.stale.as_ref().map(|(_, until)| *until),
            self.cluster.next_change(self.now),
        ];
        events.into_iter().flatten().min()
    }

    fn catch_up(&mut self) {
        let (now, process) = (self.now, &mut self.process);
        let mut changed = self.cluster.settle(&self.world, now);
        changed |= process.wake_at.take_if(|at| *at <= now).is_some();
        changed |= process.stale.take_if(|(_, until)| *until <= now).is_some();
        for (key, (end, call, result)) in process.running.extract_if(.., |_, (end, ..)| *end <= now)
        {
            process.ledger.end(&key, result.clone(), end);
            process.answers.push((call, result));
            changed = true;
        }
        process.is_idle &= !changed;
    }

    /// `None` if the decision came to nothing.
    fn turn(&mut self) -> Option<Turn> {
        self.process.is_idle = true;
        let view = self
            .process
            .stale
            .as_ref()
            .map_or(&self.cluster, |(view, _)| view);
        let before = view.canary.status.clone();
        let Ok(memory) = Memory::load(before.clone()) else {
            self.abandon();
            return None;
        };
        let mut observed = view.observe(&memory, self.process.write_error.clone(), self.now);
        // Pods are listed, not watched.
        observed.target_pods = (self.cluster.target.as_ref())
            .filter(|_| memory.needs_target_pods())
            .map(|target| Ok(target.ages()));
        let services = view.due_services(&memory);
        let decision = match view.plan(&memory) {
            Ok((plan, error)) => {
                let spec = Spec {
                    plan: &plan,
                    error: error.as_ref(),
                };
                let step = std::mem::take(&mut self.process.clock_step);
                let memory = memory.after_clock_step(step, &plan);
                decide(spec, &memory, &observed, &self.process.ledger, self.now)
            }
            Err(error) => {
                let is_held = observed.deleting && observed.has_finalizer;
                rollout::refuse(
                    &error,
                    &memory,
                    observed.generation,
                    &observed.requests,
                    is_held,
                    self.now,
                )
            }
        };
        let pending = view.pending_writes(&decision, services);
        let is_behind = view.target != self.cluster.target || view.primary != self.cluster.primary;
        if decision.needs_fresh_read && is_behind {
            let (view, _) = self.process.stale.as_mut()?;
            view.target.clone_from(&self.cluster.target);
            view.primary.clone_from(&self.cluster.primary);
            self.process.is_idle = false;
            return None;
        }
        if decision.status != before && view.canary.version() != self.cluster.canary.version() {
            // A conflict, after which the Canary is read again.
            self.process.stale.as_mut()?.0.canary = self.cluster.canary.clone();
            self.process.is_idle = false;
            return None;
        }
        let mut turn = Turn {
            at: self.now,
            observed,
            is_stale: self.process.stale.is_some(),
            answers: std::mem::take(&mut self.process.answers),
            before,
            decision,
            writes: Vec::new(),
        };
        if self.carry_out(&mut turn, pending).is_none() {
            self.crash(Duration::ZERO);
        }
        Some(turn)
    }

    /// All that is done for a Canary that is not managed.
    fn abandon(&mut self) {
        let canary = &mut self.cluster.canary;
        if !canary.deleting {
            return;
        }
        let limit = canary
            .spec
            .as_ref()
            .ok()
            .map(|plan| plan.progress_deadline.as_secs());
        let due = Abandonment::of(*self.deleted.get_or_insert(self.now), limit).due;
        canary.has_finalizer &= self.now < due;
        self.process.wake_at = canary.has_finalizer.then_some(due);
    }

    /// `None` if the controller is killed on the way.
    fn carry_out(&mut self, turn: &mut Turn, pending: Vec<Write>) -> Option<()> {
        let decision = &turn.decision;
        if decision.status != turn.before {
            // Through JSON, as on a cluster, so that nothing unstored is remembered.
            self.cluster.canary.status = CanaryStatus::deserialize(json!(decision.status)).ok()?;
            self.wrote(Write::Status, &mut turn.writes)?;
            (self.records).follow(&turn.before, decision, &self.cluster, &self.world);
            self.records.store_due(&self.cluster, self.now);
        }
        self.process.wake_at = decision.wake_at;
        self.process.ledger.retain(&decision.awaited);
        self.process
            .running
            .retain(|key, _| decision.awaited.contains(key));
        decision.calls.iter().for_each(|call| self.start(call));

        let mut error = None;
        for write in pending {
            match self.cluster.write(&write, self.now) {
                Ok(()) => self.wrote(write, &mut turn.writes)?,
                Err(why) => error = Some(why),
            }
        }
        if error.is_some() {
            let retry = self.now + RETRY_PAUSE;
            self.process.wake_at = Some(decision.wake_at.map_or(retry, |at| at.min(retry)));
        }
        self.process.is_idle &= self.process.write_error == error;
        self.process.write_error = error;
        Some(())
    }

    fn wrote(&mut self, write: Write, writes: &mut Vec<Write>) -> Option<()> {
        if let Some((view, _)) = &mut self.process.stale {
            let now = &self.cluster;
            // A write brings what it touched up to date.
            match &write {
                Write::Status
                | Write::Action(
                    Action::AddFinalizer | Action::RemoveFinalizer | Action::KeepRestorePoint(_),
                ) => {
                    view.canary = now.canary.clone();
                }
                Write::Route(_) => view.gateway = now.gateway.clone(),
                Write::Services(_) => view.services = now.services.clone(),
                Write::Hold(_) => view.held_replicas = now.held_replicas,
                Write::Action(Action::ScaleTarget(_)) if !now.divides_ordinals() => {
                    view.target.clone_from(&now.target)
                }
                Write::Action(Action::PostTicket(_)) => view.board = now.board.clone(),
                Write::Action(_) => *view = now.clone(),
            }
        }
        writes.push(write);
        self.process.is_idle = false;
        (!self.crash_after_every_write).then_some(())
    }

    fn start(&mut self, call: &Call) {
        self.process.ledger.start(call.key.clone(), self.now);
        if let Request::Hook(hook, _) = &call.request
            && let Some(why) = self.world.own_trouble(hook)
        {
            self.process
                .ledger
                .record(&call.key, Err(OwnTrouble(why)), self.now);
            self.process.is_idle = false;
            return;
        }
        let (latency, result) = match &call.request {
            Request::Hook(hook, payload) => {
                let (latency, answer) = self.world.hook(hook, payload, &self.cluster);
                (latency.min(hook.longest_call()), CallResult::Hook(answer))
            }
            Request::Alert(_, message) => {
                let (latency, answer) = self.world.alert(message);
                (latency, CallResult::Hook(answer))
            }
            Request::Counts(counting) => {
                let (latency, sample) = self.world.counts(counting, &self.cluster);
                (
                    latency.min(rollout::METRIC_CALL_LIMIT),
                    CallResult::Counts(sample),
                )
            }
            Request::Metric(metric) => {
                let (latency, reading) = self.world.metric(metric, &self.cluster);
                (
                    latency.min(rollout::METRIC_CALL_LIMIT),
                    CallResult::Metric(reading),
                )
            }
        };
        (self.process.running).insert(call.key.clone(), (self.now + latency, call.clone(), result));
    }
}
