//! A virtual cluster and clock around the controller's own reconcile loop, for `serin simulate` and tests.

mod canary;
mod cluster;
mod deployment;
mod gateway;
mod held;
mod load;
mod ordinals;
mod records;
pub mod scenario;
mod services;
mod shell;
mod situation;
mod symptoms;
pub mod timeline;
mod world;
mod writes;

use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

pub use self::canary::Canary;
pub use self::cluster::{Cluster, Release};
pub use self::deployment::{Deployment, Pod, Role};
pub use self::gateway::{Conduct, Gateway};
pub use self::held::{HeldDeployment, Set};
pub use self::load::{Load, Quality};
use self::records::Records;
pub use self::services::Services;
use self::shell::SimulatedShell;
pub use self::symptoms::Symptoms;
pub use self::world::{Healthy, World, refusal};
pub use self::writes::Write;
use crate::api::{CanaryStatus, RolloutRecord};

pub use crate::messages::{Counting, Counts, Durations, Sample};
use crate::plan::{Plan, SpecError, Template};
use crate::reconcile::{Reconciler, Time};
use crate::rollout::{Call, CallKey, CallResult, Decision, Ledger, Observed};
use crate::time::Timestamp;
use std::sync::Arc;

/// A controller, a cluster and a clock.
pub struct Simulation<W> {
    /// How pods, hooks and metrics behave.
    pub world: W,
    /// Kill the controller after each write, and start it again at once.
    pub crash_after_every_write: bool,
    now: Timestamp,
    cluster: Cluster,
    process: Process,
    /// The sum of all steps of the clock.
    clock_steps: Duration,
    down_until: Timestamp,
    /// When the controller first found the Canary deleted.
    deleted: Option<Timestamp>,
    records: Records,
}

type Version = (i64, Arc<Template>);

/// What a crash loses.
#[derive(Default)]
struct Process {
    reconciler: Option<Reconciler>,
    ledger: Ledger,
    running: BTreeMap<CallKey, (Timestamp, Call, CallResult)>,
    answers: Vec<(Call, CallResult)>,
    /// Nothing has changed since the last decision.
    is_idle: bool,
    wake_at: Option<Timestamp>,
    /// The cluster as stalled watches show it, and until when.
    stale: Option<(Cluster, Timestamp)>,
    /// The last plan that was made with a template, by generation and template.
    templated: Option<(Version, Result<Arc<Plan>, SpecError>)>,
}

/// One decision, and what came of it.
pub struct Turn {
    /// When it was made.
    pub at: Timestamp,
    /// What the controller saw.
    pub observed: Observed,
    /// Whether its watches lagged.
    pub is_stale: bool,
    /// The calls that ended since the last turn.
    pub answers: Vec<(Call, CallResult)>,
    /// The status that it began from.
    pub before: CanaryStatus,
    /// What it decided, with the status that is stored afterwards.
    pub decision: Decision,
    /// The writes that succeeded, in order.
    pub writes: Vec<Write>,
}

impl<W: World> Simulation<W> {
    /// Starts a controller on this cluster, at this time.
    pub fn new(cluster: Cluster, world: W, now: Timestamp) -> Self {
        Self {
            world,
            crash_after_every_write: false,
            now,
            cluster,
            process: Process::default(),
            clock_steps: Duration::ZERO,
            down_until: now,
            deleted: None,
            records: Records::default(),
        }
    }

    /// The virtual time.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The cluster as it is.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The Canary's stored status.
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

    /// Kills the controller, and starts it again after `downtime`.
    pub fn crash(&mut self, downtime: Duration) {
        self.process = Process::default();
        self.records.crash();
        self.down_until = self.down_until.max(self.now + downtime);
    }

    /// Makes a Canary that is gone again, with its last spec.
    pub fn create_canary(&mut self) {
        let canary = &mut self.cluster.canary;
        (canary.deleting, canary.status, canary.requests) = Default::default();
        canary.generation += 1;
        // The primary's Service has a copy of it, for as long as Serin's objects stay.
        (canary.restore_point).take_if(|_| self.cluster.snapshots.is_empty());
        (self.process, self.records, self.deleted) = Default::default();
    }

    /// Sets the controller's clock, and the cluster's with it, forward. No time passes for calls.
    pub fn step_clock(&mut self, step: Duration) {
        self.now = self.now + step;
        self.clock_steps += step;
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

    /// When something will next happen by itself.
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

    fn time(&self) -> Time {
        Time {
            now: self.now,
            uptime: self
                .now
                .since(Timestamp::default())
                .saturating_sub(self.clock_steps),
        }
    }

    /// Runs one reconcile. `None` if that has stored no decision.
    fn turn(&mut self) -> Option<Turn> {
        (self.process.is_idle, self.process.wake_at) = (true, None);
        let time = self.time();
        let mut reconciler = self
            .process
            .reconciler
            .take()
            .unwrap_or_else(|| Reconciler::new(time));
        let mut shell = SimulatedShell::new(self);
        let canary = shell.read_canary();
        // This shell never waits, so the first poll is the last.
        let polled = pin!(reconciler.reconcile(&mut shell, &canary))
            .poll(&mut Context::from_waker(Waker::noop()));
        let (turn, is_killed) = (shell.turn, shell.is_killed);
        match polled {
            Poll::Ready(Ok(requeue)) => {
                self.process.wake_at = requeue.map(|delay| self.now + delay)
            }
            Poll::Ready(Err(error)) if !is_killed => {
                self.process.is_idle = false;
                self.down_until = self.now + reconciler.pause_after(&error, time);
            }
            _ => {}
        }
        self.process.reconciler = Some(reconciler);
        if is_killed {
            self.crash(Duration::ZERO);
        }
        turn
    }
}
