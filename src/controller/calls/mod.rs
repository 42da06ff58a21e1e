//! Runs a Canary's calls in the background. A result wakes it.

pub mod events;
pub mod jobs;
mod logs;
pub mod outbound_call;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use self::jobs::{JobRunner, Sweeper};
use self::outbound_call::Caller;
use super::leader::Term;
use super::observe::Reader;
use super::task::{self, Task};
use crate::messages::{OwnTrouble, Trace};
use crate::plan::{Hook, Plan};
use crate::rollout::{Call, CallKey, CallResult, Decision, Ledger, Request};

#[derive(Default)]
pub struct Calls {
    pub ledger: Arc<Mutex<Ledger>>,
    tasks: BTreeMap<CallKey, Task>,
    /// Only a Canary that has had a `jobRef` has one.
    sweeper: Option<Box<Sweeper>>,
}

impl Calls {
    pub fn retain(&mut self, awaited: &BTreeSet<CallKey>) {
        self.tasks.retain(|key, _| awaited.contains(key));
        self.ledger.lock().retain(awaited);
        if awaited.is_empty() {
            // An emptied map keeps its first node.
            (self.tasks, *self.ledger.lock()) = Default::default();
        }
    }

    /// Stops the Jobs that this decision no longer awaits, and removes old ones.
    pub fn sweep_jobs(
        &mut self,
        jobs: &JobRunner,
        term: Term,
        plan: Option<&Plan>,
        decision: &Decision,
    ) {
        let has_jobs = plan.is_some_and(|plan| plan.hooks.iter().any(|hook| hook.job.is_some()));
        if !has_jobs && self.sweeper.is_none() {
            return;
        }
        let starting = decision
            .calls
            .iter()
            .filter(|call| matches!(call.request, Request::Hook(Hook { job: Some(_), .. }, _)));
        let revision = decision
            .status
            .rollout
            .as_ref()
            .map(|it| it.revision.clone());
        let starting = starting.map(|call| call.key.clone()).collect();
        self.sweeper.get_or_insert_default().follow(
            jobs.clone(),
            term,
            &decision.awaited,
            starting,
            revision,
        );
    }

    pub fn start(
        &mut self,
        Call { key, request }: Call,
        reader: &Reader,
        term: Term,
        caller: Caller,
        jobs: JobRunner,
    ) {
        let (shared, wake) = (Arc::clone(&reader.shared), Arc::clone(&reader.wake));
        let (ledger, own_key) = (Arc::clone(&self.ledger), key.clone());
        ledger.lock().start(key.clone(), shared.clock.now());
        let task = task::spawn(async move {
            let mut trace = Trace::default();
            let call = task::survive("call", async {
                if let Request::Hook(hook, payload) = &request
                    && let Some(job) = &hook.job
                {
                    return Box::pin(jobs.call(&own_key, hook, job, payload))
                        .await
                        .map(CallResult::Hook);
                }
                shared.outbound.perform(&caller, request, &mut trace).await
            });
            if let Some(result) = shared.leadership.during(term, call).await {
                let result = result.unwrap_or_else(|| Err(OwnTrouble("the call panicked".into())));
                let mut ledger = ledger.lock();
                ledger.record(&own_key, result, shared.clock.now());
                ledger.trace(&own_key, trace);
                wake.notify_one();
            }
        });
        self.tasks.insert(key, task);
    }
}
