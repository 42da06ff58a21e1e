//! One task for each Canary, which runs [`crate::reconcile`] whenever something wakes it.

mod admission;
mod flagger;
mod old_quotes;
mod shell;
mod specs;
pub mod supervisor;

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, debug, error_span, warn};

use self::shell::KubeShell;
use self::specs::Specs;
use super::Shared;
use super::cache::Key;
use super::cache::summary::{Body, CanaryBody};
use super::calls::Calls;
use super::calls::events::HookQueue;
use super::client::priority::with_urgency;
use super::leader::Term;
use super::observe::Reader;
use super::records::Recording;
use super::task::{self, Task};
use crate::api::CanaryStatus;
use crate::object::Kind;
use crate::reconcile::{self, Abandonment, Error, Reconciler, Requeue, Result};
use crate::rollout::{Memory, NotManaged};
use crate::time::Timestamp;

/// For what no watch reports: a kind that is missing, or a read that failed.
const POLL_INTERVAL: Duration = Duration::from_secs(3);

struct Worker {
    key: Key,
    uid: String,
    /// `None` on a standby, which only keeps the cache warm.
    term: Option<Term>,
    reader: Reader,
    specs: Specs,
    calls: Calls,
    event_hooks: HookQueue,
    recording: Recording,
    last_event: Timestamp,

    /// This process has seen a status of Serin's.
    has_been_ours: bool,
    mark: flagger::Mark,

    /// No quote that an older version stored is left in it.
    has_clean_status: bool,
}

fn start(shared: &Arc<Shared>, canary: &DynamicObject) -> Task {
    let key = Key::of(Kind::CANARY, canary);
    let mut reader = Reader::new(Arc::clone(shared), key.namespace.clone());
    reader.subscribe(&key);
    reader.is_background = canary.data["status"]["rollout"].is_null();
    let cache = &shared.kube.cache;
    cache.fetched(&key, cache.mark(&key), Some(canary));
    let worker = Box::new(Worker {
        key,
        uid: canary.uid().unwrap_or_default(),
        term: None,
        reader,
        specs: Specs::default(),
        calls: Calls::default(),
        event_hooks: HookQueue::default(),
        recording: Recording::default(),
        last_event: Timestamp::default(),

        has_been_ours: false,
        mark: flagger::Mark::default(),

        has_clean_status: false,
    });
    task::spawn(worker.run())
}

impl Worker {
    async fn run(mut self: Box<Self>) {
        let mut reconciler = Reconciler::new(self.reader.shared.clock.read());
        loop {
            // Boxed, so that a Canary at rest does not hold their memory.
            let turn = task::survive("reconcile", Box::pin(self.take_turn(&mut reconciler))).await;
            let requeue =
                match turn.unwrap_or_else(|| Err(Error::Failed("the reconcile panicked".into()))) {
                    Ok(requeue) => requeue,
                    Err(error) => {
                        let (namespace, canary) = (&self.key.namespace, &self.key.name);
                        match error {
                            Error::Conflict(_) | Error::NotFound(_) => {
                                debug!(namespace, canary, %error, "the Canary has changed")
                            }
                            Error::Failed(_) => warn!(namespace, canary, %error, "retrying"),
                        }
                        let pause = reconciler.pause_after(&error, self.reader.shared.clock.read());
                        tokio::time::sleep(pause).await;
                        continue;
                    }
                };
            let poll = self.reader.must_poll.then_some(POLL_INTERVAL);
            match requeue.into_iter().chain(poll).min() {
                Some(sleep) => drop(timeout(sleep, self.reader.wake.notified()).await),
                None => self.reader.wake.notified().await,
            }
        }
    }

    async fn take_turn(&mut self, reconciler: &mut Reconciler) -> Result<Requeue> {
        let shared = Arc::clone(&self.reader.shared);
        let mut _permit = None;
        if self.reader.is_background {
            shared.watches.await_lists().await;
            _permit = Some(shared.background_reconciles.take(&self.key.namespace).await);
        }
        self.enter(shared.leadership.term(), reconciler);
        self.reader.begin_reconcile();
        let span = error_span!(
            "canary",
            namespace = self.key.namespace,
            canary = self.key.name
        );
        let (term, began) = (self.term, Instant::now());
        let reconcile = Box::pin(with_urgency(false, self.reconcile(reconciler)).instrument(span));
        let result = match term {
            Some(term) => shared
                .leadership
                .during(term, reconcile)
                .await
                .unwrap_or(Ok(None)),
            None => reconcile.await,
        };
        self.reader.end_reconcile();
        if !matches!(result, Ok(Some(Duration::ZERO))) {
            self.reader.recent = Default::default();
        }
        term.inspect(|_| shared.telemetry.reconciled(began.elapsed()));
        result
    }

    /// Between two terms, another process may have led.
    fn enter(&mut self, term: Option<Term>, reconciler: &mut Reconciler) {
        if std::mem::replace(&mut self.term, term) == term {
            return;
        }
        let shared = &self.reader.shared;
        (self.calls, self.recording) = Default::default();
        *reconciler = Reconciler::new(shared.clock.read());
        shared.telemetry.forget(&self.uid);
        if !self.reader.is_background {
            shared.kube.cache.invalidate(&self.key);
        }
    }

    async fn reconcile(&mut self, reconciler: &mut Reconciler) -> Result<Requeue> {
        let summary = self.reader.read(Kind::CANARY, &self.key.name).await;
        let Some(summary) = summary.found().filter(|canary| canary.uid == self.uid) else {
            return Ok(None);
        };
        let Body::Canary(body) = &summary.body else {
            return Ok(None);
        };
        let deleted = body.deleted.filter(|_| body.has_finalizer());
        let canary = reconcile::Canary {
            memory: memory(body),
            generation: summary.generation,
            suspend: body.spec["suspend"] == true,
            requests: body.requests(),
            abandonment: deleted
                .map(|at| Abandonment::of(at, body.spec["progressDeadlineSeconds"].as_u64())),
        };
        if !matches!(canary.memory, Err(NotManaged::UnreadableState)) {
            self.reader.is_background = canary.memory.as_ref().is_ok_and(Memory::is_idle);
        }
        let result = reconciler
            .reconcile(&mut KubeShell::new(self, summary, body), &canary)
            .await;
        if self.term.is_none() {
            self.reader.drop_unread();
        }
        result
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let title = format!("{}/{}", self.key.namespace, self.key.name);
        self.reader
            .shared
            .watches
            .policies
            .note_mismatches(title, Vec::new());
        self.reader.shared.telemetry.forget(&self.uid);
    }
}

fn memory(canary: &CanaryBody) -> Result<Memory, NotManaged> {
    let status = Option::<CanaryStatus>::deserialize(&canary.status)
        .map_err(|_| NotManaged::UnreadableState)?;
    Memory::load(status.unwrap_or_default())
}
