//! The I/O of one reconcile, on the virtual cluster. The controller can be killed after any write.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::{Cluster, Simulation, Turn, World, Write};
use crate::api::CanaryStatus;
use crate::messages::OwnTrouble;
use crate::plan::{Asked, Plan, SpecError};
use crate::plan::{Settings, Template};
use crate::reconcile::TemplateSource;
use crate::reconcile::{self, Abandonment, Claim, Error, Result, Shell, Time, Unmanaged, Written};
use crate::rollout::{
    Action, Call, CallResult, Decision, Event, Ledger, METRIC_CALL_LIMIT, Memory, NotManaged,
    Observed, Request,
};

pub struct SimulatedShell<'a, W> {
    sim: &'a mut Simulation<W>,
    observed: Option<Observed>,
    pub turn: Option<Turn>,
    pub is_killed: bool,
}

impl<'a, W: World> SimulatedShell<'a, W> {
    pub fn new(sim: &'a mut Simulation<W>) -> Self {
        Self {
            sim,
            observed: None,
            turn: None,
            is_killed: false,
        }
    }

    /// The cluster as the controller's watches show it.
    fn cache(&self) -> &Cluster {
        self.sim
            .process
            .stale
            .as_ref()
            .map_or(&self.sim.cluster, |(cache, _)| cache)
    }

    pub fn read_canary(&mut self) -> reconcile::Canary {
        let is_deleted = self.cache().canary.deleting && self.cache().canary.has_finalizer;
        self.sim.deleted = is_deleted.then(|| self.sim.deleted.unwrap_or(self.sim.now));
        let canary = &self.cache().canary;
        let limit = canary
            .spec
            .as_ref()
            .ok()
            .map(|plan| plan.progress_deadline.as_secs());
        reconcile::Canary {
            memory: Memory::load(canary.status.clone()),
            generation: canary.generation,
            suspend: canary.suspend,
            requests: canary.requests.clone(),
            abandonment: self.sim.deleted.map(|at| Abandonment::of(at, limit)),
        }
    }

    fn store_status(&mut self, status: &CanaryStatus) -> Result {
        let canary = &mut self.sim.cluster.canary;
        if let Some((cache, _)) = &mut self.sim.process.stale
            && cache.canary.version() != canary.version()
        {
            cache.canary = canary.clone();
            return Err(Error::Conflict("the Canary has changed".into()));
        }
        // It goes through JSON, as on a cluster, so that nothing unstored is remembered.
        canary.status = CanaryStatus::deserialize(json!(status))
            .map_err(|error| Error::Failed(error.to_string()))?;
        Ok(())
    }

    fn apply(&mut self, write: Write) -> Result {
        self.sim
            .cluster
            .write(&write, self.sim.now)
            .map_err(Error::Failed)?;
        if let Some((cache, _)) = &mut self.sim.process.stale {
            cache.catch_up(&self.sim.cluster, &write);
        }
        self.turn
            .iter_mut()
            .for_each(|turn| turn.writes.push(write.clone()));
        self.sim.process.is_idle = false;
        self.is_killed = self.sim.crash_after_every_write;
        Ok(())
    }

    fn start(&mut self, call: &Call) {
        let Simulation {
            world,
            cluster,
            process,
            now,
            ..
        } = self.sim;
        process.ledger.start(call.key.clone(), *now);
        let (latency, result) = match &call.request {
            Request::Hook(hook, _) if let Some(why) = world.own_trouble(hook) => {
                process.is_idle = false;
                return process.ledger.record(&call.key, Err(OwnTrouble(why)), *now);
            }
            Request::Hook(hook, payload) => {
                let (latency, answer) = world.hook(hook, payload, cluster);
                (latency.min(hook.longest_call()), CallResult::Hook(answer))
            }
            Request::Alert(_, message) => {
                let (latency, answer) = world.alert(message);
                (latency, CallResult::Hook(answer))
            }
            Request::Counts(counting) => {
                let (latency, sample) = world.counts(counting, cluster);
                (latency.min(METRIC_CALL_LIMIT), CallResult::Counts(sample))
            }
            Request::Signal(inquiry) => {
                let (latency, observation) = world.signal(inquiry, cluster, *now);
                (
                    latency.min(METRIC_CALL_LIMIT),
                    CallResult::Signal(observation),
                )
            }
            Request::Metric(metric) => {
                let (latency, reading) = match metric.subject {
                    Asked::Canary => world.metric(metric, cluster),
                    Asked::Primary | Asked::Promoted => world.primary_metric(metric, cluster),
                };
                (latency.min(METRIC_CALL_LIMIT), CallResult::Metric(reading))
            }
        };
        process
            .running
            .insert(call.key.clone(), (*now + latency, call.clone(), result));
    }
}

impl<W: World> Shell for SimulatedShell<'_, W> {
    fn time(&self) -> Time {
        self.sim.time()
    }

    async fn present_plan(&mut self, source: TemplateSource<'_>) -> Result<Arc<Plan>, SpecError> {
        let canary = &self.cache().canary;
        let Some(spec) = &canary.templated else {
            return canary.spec.clone();
        };
        let ((namespace, name), settings) = (
            canary.title.split_once('/').unwrap_or_default(),
            Settings::default(),
        );
        let named = Template::named_by(namespace, spec, &settings)?.unwrap_or_default();
        let template = match source {
            TemplateSource::Kept(kept) => Some(kept),
            TemplateSource::Cache => self.cache().template.as_ref(),
            TemplateSource::ApiServer => self.sim.cluster.template.as_ref(),
        };
        let template = Arc::clone(template.ok_or_else(|| Template::missing(&named))?);
        let version = (canary.generation, Arc::clone(&template));
        if let Some((_, plan)) = self
            .sim
            .process
            .templated
            .as_ref()
            .filter(|(known, _)| *known == version)
        {
            return plan.clone();
        }
        let plan =
            Plan::with_template(namespace, name, spec, Some(template), &settings).map(Arc::new);
        self.sim.process.templated = Some((version, plan.clone()));
        plan
    }

    async fn stored_plan(&mut self, memory: &Memory) -> Result<Option<Arc<Plan>>> {
        let kept = memory
            .spec_keepers()
            .find_map(|id| self.cache().snapshots.get(id));
        Ok(kept.map(|(_, plan)| Arc::clone(plan)))
    }

    async fn claim(&mut self, _: &Plan, _: &Memory, is_flaggers: bool) -> (Claim, Result) {
        let why = NotManaged::FlaggersStatus.to_string();
        (
            if is_flaggers {
                Claim::Refused { why, retry: None }
            } else {
                Claim::Ours
            },
            Ok(()),
        )
    }

    async fn observe(
        &mut self,
        plan: &Plan,
        memory: &Memory,
        write_error: Option<String>,
    ) -> Observed {
        let mut observed = self
            .cache()
            .observe(Some(plan), memory, write_error, self.sim.now);
        // Pods are listed, not watched.
        let target = self
            .sim
            .cluster
            .users_workload(plan)
            .filter(|_| memory.needs_target_pods());
        observed.target_pods = target.map(|target| Ok(target.ages()));
        self.observed.insert(observed).clone()
    }

    async fn invalidate_workloads(&mut self, _: &Plan) {
        if let Some((cache, _)) = &mut self.sim.process.stale {
            cache.target.clone_from(&self.sim.cluster.target);
            cache.primary.clone_from(&self.sim.cluster.primary);
            if let Some((cached, live)) = cache.held.as_mut().zip(self.sim.cluster.held.as_ref()) {
                let selected_hash = cached.selected_hash.take();
                *cached = live.clone();
                cached.selected_hash = selected_hash;
            }
        }
    }

    fn with_calls<T>(&self, decide: impl FnOnce(&Ledger) -> T) -> T {
        decide(&self.sim.process.ledger)
    }

    async fn store(&mut self, plan: Option<&Plan>, memory: &Memory, decision: &Decision) -> Result {
        let (before, now) = (memory.status(), self.sim.now);
        let observed = self
            .observed
            .take()
            .unwrap_or_else(|| self.cache().observe(None, memory, None, now));
        let is_new = decision.status != *before;
        if is_new {
            self.store_status(&decision.status)?;
        }
        if let Some(plan) = plan.filter(|_| self.sim.cluster.canary.templated.is_some()) {
            let error = decision.status.spec_error.clone();
            self.sim.cluster.canary.spec = error.map_or_else(|| Ok(plan.clone().into()), Err);
        }
        self.turn = Some(Turn {
            at: now,
            observed,
            is_stale: self.sim.process.stale.is_some(),
            answers: std::mem::take(&mut self.sim.process.answers),
            before: before.clone(),
            decision: decision.clone(),
            writes: Vec::new(),
        });
        if is_new {
            self.apply(Write::Status)?;
            if self.is_killed {
                return Err(Error::Conflict("the controller is killed".into()));
            }
            let sim = &mut *self.sim;
            sim.records
                .follow(before, decision, &sim.cluster, &sim.world);
            sim.records.store_due(&sim.cluster, now);
        }
        self.sim.process.ledger.retain(&decision.awaited);
        self.sim
            .process
            .running
            .retain(|key, _| decision.awaited.contains(key));
        decision.calls.iter().for_each(|call| self.start(call));
        Ok(())
    }

    async fn write(
        &mut self,
        plan: &Plan,
        memory: &Memory,
        write: reconcile::Write<'_>,
        _: Duration,
    ) -> Written {
        let mut outcome: Option<Result> = None;
        for write in self.cache().needed_writes(plan, memory, write) {
            outcome = Some(outcome.unwrap_or(Ok(())).and(self.apply(write)));
            if self.is_killed {
                return Written::Interrupted;
            }
        }
        outcome.map_or(Written::Unneeded, Written::Tried)
    }

    async fn report_unmanaged(&mut self, report: Unmanaged<'_>) -> Result {
        (self.sim.process.ledger, self.sim.process.running) = Default::default();
        self.store_status(&CanaryStatus {
            reason: Some(report.reason),
            message: Some(report.message),
            spec_error: report.spec_error.map(SpecError::for_status),
            ..self.cache().canary.status.clone()
        })
    }

    async fn orphan(&mut self, _: Event) -> Result {
        Ok(())
    }

    async fn remove_finalizer(&mut self) -> Result {
        self.apply(Write::Action(Action::RemoveFinalizer))
    }
}
