//! The I/O of one reconcile, on a real cluster.

use std::sync::Arc;
use std::time::Duration;

use kube::api::Patch;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;
use tracing::{info, warn};

use super::Worker;
use super::specs::{self, Specs};
use crate::api::CanaryStatus;
use crate::controller::apply::{Outcome, Writer, finalizer};
use crate::controller::cache::summary::{CanaryBody, Summary};
use crate::controller::calls::jobs::JobRunner;
use crate::controller::calls::outbound_call::Caller;
use crate::controller::client::{priority, setting};
use crate::controller::crds;
use crate::controller::observe::{Subject, observe};
use crate::controller::records::Place;
use crate::plan::{HookKind, Plan, SpecError};
use crate::reconcile::TemplateSource;
use crate::reconcile::{Claim, Error, Result, Shell, Time, Unmanaged, Write, Written};
use crate::rollout::{Decision, Event, Ledger, Memory, Observed};
use crate::workload::Owner;

pub struct KubeShell<'a> {
    worker: &'a mut Worker,
    canary: &'a Summary,
    body: &'a CanaryBody,
    /// It is worked out once, so that all writes of a reconcile name the same target.
    owner: Option<Owner>,
    outcome: Outcome,
}

impl<'a> KubeShell<'a> {
    pub(super) fn new(worker: &'a mut Worker, canary: &'a Summary, body: &'a CanaryBody) -> Self {
        Self {
            worker,
            canary,
            body,
            owner: None,
            outcome: Outcome::default(),
        }
    }

    async fn subject<'b>(
        &'b mut self,
        plan: &'b Plan,
        memory: &'b Memory,
    ) -> (Subject<'b>, &'b mut Worker, &'b mut Outcome) {
        let owner = match self.owner.take() {
            Some(owner) => owner,
            None => {
                let target = self
                    .worker
                    .reader
                    .lasting_uid(plan.target_kind.into(), &plan.target)
                    .await;
                Owner::of(plan, &self.worker.uid).with_target(plan, target)
            }
        };
        self.worker.reader.sides_note = memory.sides_note().cloned();
        if plan.is_held {
            self.worker.reader.held.follow(memory);
        }
        let subject = Subject {
            canary: self.canary,
            body: self.body,
            plan,
            owner: self.owner.insert(owner),
            memory,
        };
        (subject, self.worker, &mut self.outcome)
    }
}

impl Shell for KubeShell<'_> {
    fn time(&self) -> Time {
        self.worker.reader.shared.clock.read()
    }

    fn is_leader(&self) -> bool {
        self.worker.term.is_some()
    }

    async fn migrate(&mut self) -> Result<bool> {
        Ok(Box::pin(self.worker.clean_old_quotes(self.canary, self.body)).await?)
    }

    async fn present_plan(&mut self, template: TemplateSource<'_>) -> Result<Arc<Plan>, SpecError> {
        let Worker {
            specs, reader, key, ..
        } = self.worker;
        specs
            .present(
                reader,
                key,
                (self.canary.generation, &self.body.spec),
                template,
            )
            .await
    }

    async fn admit(&mut self, plan: &Plan, memory: &Memory) -> Result<(), SpecError> {
        let Worker {
            specs, reader, uid, ..
        } = self.worker;
        specs.admit(reader, plan, (uid, self.body), memory).await
    }

    async fn stored_plan(&mut self, memory: &Memory) -> Result<Option<Arc<Plan>>> {
        Ok(specs::recover(&self.worker.reader, &self.worker.key, memory).await?)
    }

    fn forget_plan(&mut self) {
        self.worker.specs = Specs::default();
    }

    async fn claim(&mut self, plan: &Plan, memory: &Memory, is_flaggers: bool) -> (Claim, Result) {
        let (subject, worker, _) = self.subject(plan, memory).await;
        Box::pin(worker.claim(&subject, is_flaggers)).await
    }

    async fn observe(
        &mut self,
        plan: &Plan,
        memory: &Memory,
        write_error: Option<String>,
    ) -> Observed {
        let (subject, worker, _) = self.subject(plan, memory).await;
        Box::pin(observe(&mut worker.reader, &subject, write_error)).await
    }

    async fn invalidate_workloads(&mut self, plan: &Plan) {
        let owner = Owner::of(plan, &self.worker.uid);
        self.worker.reader.invalidate_workloads(plan, &owner).await;
    }

    fn with_calls<T>(&self, decide: impl FnOnce(&Ledger) -> T) -> T {
        decide(&self.worker.calls.ledger.lock())
    }

    fn hurry(&mut self) {
        priority::hurry();
    }

    async fn store(&mut self, plan: Option<&Plan>, memory: &Memory, decision: &Decision) -> Result {
        if decision.status != *memory.status() {
            let version = ("/metadata/resourceVersion", json!(self.canary.version));
            let patch = setting([version, ("/status", json!(decision.status))])?;
            let stored = self
                .worker
                .reader
                .shared
                .kube
                .patch_status(&self.worker.key, &patch)
                .await?;
            // A CRD that was downgraded under us would otherwise have every reconcile start afresh.
            if stored.data["status"]["state"] != json!(decision.status.state) {
                return Err(Error::Failed(crds::OUTDATED.into()));
            }
        }
        self.worker.follow_stored(plan, memory, decision);
        Ok(())
    }

    async fn write(
        &mut self,
        plan: &Plan,
        memory: &Memory,
        write: Write<'_>,
        limit: Duration,
    ) -> Written {
        let (subject, worker, outcome) = self.subject(plan, memory).await;
        let writing = Writer::new(&mut worker.reader, &subject, outcome).write(write);
        match timeout(limit, Box::pin(writing)).await {
            Ok(Some(result)) => Written::Tried(result.map_err(Error::from)),
            Ok(None) => Written::Unneeded,
            Err(_) => Written::Interrupted,
        }
    }

    fn end_writes(&mut self, plan: &Plan, status: &CanaryStatus, new_error: Option<&str>) {
        let worker = &mut *self.worker;
        worker.emit(Some(plan), status, &self.outcome.events);
        worker.recording.end_writes(self.outcome.snapshot.take());
        if let Some(error) = new_error {
            let (namespace, canary) = (&worker.key.namespace, &worker.key.name);
            warn!(namespace, canary, error, "a write failed; retrying");
        }
        worker.reader.drop_unread();
    }

    async fn report_unmanaged(
        &mut self,
        Unmanaged {
            reason,
            message,
            spec_error,
            is_news,
        }: Unmanaged<'_>,
    ) -> Result {
        let worker = &mut *self.worker;
        let shared = Arc::clone(&worker.reader.shared);
        (worker.calls, worker.recording) = Default::default();
        worker.reader.drop_unread();
        if self.body.status["message"] != message {
            let spec_error = spec_error.map(SpecError::for_status);
            let status = json!({ "reason": reason, "message": message, "specError": spec_error });
            let patch =
                json!({ "metadata": { "resourceVersion": self.canary.version }, "status": status });
            shared
                .kube
                .patch_status(&worker.key, &Patch::Merge(patch))
                .await?;
            if is_news {
                worker.emit(
                    None,
                    &CanaryStatus::default(),
                    &[Event::warning(reason, &message)],
                );
            }
        }
        let decision = Decision::status_only(CanaryStatus {
            phase: Deserialize::deserialize(&self.body.status["phase"]).ok(),
            reason: Some(reason),
            ..CanaryStatus::default()
        });
        let (identity, before) = ((&worker.key, worker.uid.as_str()), CanaryStatus::default());
        shared
            .telemetry
            .stored(identity, None, &before, &decision, shared.clock.now());
        Ok(())
    }

    async fn orphan(&mut self, event: Event) -> Result {
        let worker = &mut *self.worker;
        worker
            .reader
            .shared
            .kube
            .orphan(&worker.key, &worker.uid)
            .await?;
        worker.emit(None, &CanaryStatus::default(), &[event]);
        Ok(())
    }

    async fn remove_finalizer(&mut self) -> Result {
        Ok(finalizer::remove(&mut self.worker.reader, &self.worker.key.name).await?)
    }
}

impl Worker {
    /// Does all that goes with a status once it is stored: metrics, Events, the record and the calls.
    fn follow_stored(&mut self, plan: Option<&Plan>, memory: &Memory, decision: &Decision) {
        let shared = Arc::clone(&self.reader.shared);
        self.has_been_ours |= decision.status.state.is_some();
        self.reader.is_background &= decision.status.rollout.is_none();
        let (identity, now) = ((&self.key, self.uid.as_str()), shared.clock.now());
        shared
            .telemetry
            .stored(identity, plan, memory.status(), decision, now);
        self.emit(plan, &decision.status, &decision.events);
        self.calls.retain(&decision.awaited);
        let caller = Caller {
            namespace: self.key.namespace.clone(),
            canary: self.key.name.clone(),
            not_before: memory.exposed_until(),
        };
        let owner = Owner {
            name: self.key.name.clone(),
            uid: self.uid.clone(),
            target: None,
        };
        let term = self.term.unwrap_or_default();
        let place = || Place {
            shared: Arc::clone(&shared),
            namespace: self.key.namespace.clone(),
            owner: owner.clone(),
        };
        self.recording
            .follow(memory.status(), decision, term, place);
        let jobs = JobRunner {
            shared,
            canary: self.key.clone(),
            owner,
        };
        self.calls.sweep_jobs(&jobs, term, plan, decision);
        for call in decision.calls.iter().cloned() {
            self.calls
                .start(call, &self.reader, term, caller.clone(), jobs.clone());
        }
    }

    fn emit(&mut self, plan: Option<&Plan>, status: &CanaryStatus, events: &[Event]) {
        let shared = &self.reader.shared;
        for event in events {
            let (reason, message) = (event.reason, &event.message);
            let (namespace, canary) = (&self.key.namespace, &self.key.name);
            if event.is_warning {
                warn!(namespace, canary, %reason, "{message}");
            } else {
                info!(namespace, canary, %reason, "{message}");
            }
            // The time names the Event, so no two may share one.
            let at = shared
                .clock
                .now()
                .max(self.last_event + Duration::from_micros(1));
            self.last_event = at;
            shared.events.record(&self.key, &self.uid, event, at);
            let Some(plan) = plan else { continue };
            for hook in plan.hooks_of(HookKind::Event) {
                let payload = event.payload(plan, hook, status, at);
                self.event_hooks.send(shared, hook.clone(), payload);
            }
        }
    }
}
