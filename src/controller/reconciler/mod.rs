//! One task per Canary: observe, decide, store the status, and only then act.

mod admission;
mod deletion;
mod flagger;
mod old_quotes;
mod specs;
mod storing;
pub mod supervisor;

use std::ops::ControlFlow::Break;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, debug, error_span, warn};

use self::specs::{Planned, Specs};
use super::Shared;
use super::apply::{Writer, finalizer};
use super::cache::Key;
use super::cache::summary::{Body, CanaryBody, Summary};
use super::calls::Calls;
use super::calls::events::HookQueue;
use super::client::Result;
use super::client::backoff::Backoff;
use super::client::priority::with_urgency;
use super::clock::Reading;
use super::leader::Term;
use super::observe::{Reader, Subject, observe};
use super::records::Recording;
use super::task::{self, Task};
use crate::api::CanaryStatus;
use crate::object::Kind;
use crate::plan::SpecError;
use crate::rollout::{self, Action, Decision, Desired, Memory, NotManaged, Spec};
use crate::time::Timestamp;
use crate::workload::Owner;

/// For what no watch reports: a kind that is missing, or a read that failed.
const POLL_INTERVAL: Duration = Duration::from_secs(3);

/// The time until the next reconcile, or `None` if only a change calls for one.
type Sleep = Option<Duration>;

struct Reconciler {
    key: Key,
    uid: String,
    /// `None` on a standby, which only keeps the cache warm.
    term: Option<Term>,
    reader: Reader,
    specs: Specs,
    calls: Calls,
    event_hooks: HookQueue,
    recording: Recording,
    /// Keyed by the Canary's generation and all that a decision asks to have written.
    backoff: Backoff<(i64, Option<Desired>, Vec<Action>)>,
    /// Paces the writes of status that change only counts and wording.
    details: Backoff<()>,
    /// When such a change was first put off.
    details_since: Option<Instant>,
    write_error: Option<String>,
    last_event: Timestamp,
    /// The clock, as the stored status has taken it in.
    clock: Reading,
    /// This process has seen a status of Serin's.
    has_been_ours: bool,
    is_standing_back: bool,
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
    let reconciler = Box::new(Reconciler {
        key,
        uid: canary.uid().unwrap_or_default(),
        term: None,
        reader,
        specs: Specs::default(),
        calls: Calls::default(),
        event_hooks: HookQueue::default(),
        recording: Recording::default(),
        backoff: Backoff::default(),
        details: Backoff::default(),
        details_since: None,
        write_error: None,
        last_event: Timestamp::default(),
        clock: shared.clock.read(),
        has_been_ours: false,
        is_standing_back: false,
        has_clean_status: false,
    });
    task::spawn(reconciler.run())
}

impl Reconciler {
    async fn run(mut self: Box<Self>) {
        let mut failures = Backoff::default();
        loop {
            // Boxed, so that a Canary at rest does not hold their memory.
            let turn = task::survive("reconcile", Box::pin(self.take_turn())).await;
            let sleep =
                match turn.unwrap_or_else(|| Err("the reconcile panicked".to_owned().into())) {
                    Ok(sleep) => sleep,
                    Err(error) => {
                        let (namespace, canary) = (&self.key.namespace, &self.key.name);
                        if error.is_conflict() || error.is_not_found() {
                            debug!(namespace, canary, %error, "the Canary has changed");
                        } else {
                            // Version 0.1 gave the Canary as `name`.
                            warn!(namespace, canary, name = canary, %error, "retrying");
                        }
                        failures.tried((), !error.is_conflict(), Instant::now());
                        let pause = failures.pause(&(), Instant::now()).unwrap_or_default();
                        tokio::time::sleep(pause).await;
                        continue;
                    }
                };
            let poll = self.reader.must_poll.then_some(POLL_INTERVAL);
            match sleep.into_iter().chain(poll).min() {
                Some(sleep) => drop(timeout(sleep, self.reader.wake.notified()).await),
                None => self.reader.wake.notified().await,
            }
        }
    }

    async fn take_turn(&mut self) -> Result<Sleep> {
        let shared = Arc::clone(&self.reader.shared);
        let mut _permit = None;
        if self.reader.is_background {
            shared.watches.await_lists().await;
            _permit = Some(shared.background_reconciles.take(&self.key.namespace).await);
        }
        self.enter(shared.leadership.term());
        self.reader.begin_reconcile();
        let span = error_span!(
            "canary",
            namespace = self.key.namespace,
            canary = self.key.name
        );
        let (term, began) = (self.term, Instant::now());
        let reconcile = async {
            let reconciled = self.reconcile().await;
            match term {
                Some(_) => Box::pin(self.finish_deletion(reconciled)).await,
                None => reconciled,
            }
        };
        let reconcile = Box::pin(reconcile.instrument(span));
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
    fn enter(&mut self, term: Option<Term>) {
        if std::mem::replace(&mut self.term, term) == term {
            return;
        }
        let shared = &self.reader.shared;
        (self.calls, self.backoff, self.write_error) = Default::default();
        self.recording = Recording::default();
        self.clock = shared.clock.read();
        shared.telemetry.forget(&self.uid);
        if !self.reader.is_background {
            shared.kube.cache.invalidate(&self.key);
        }
    }

    async fn reconcile(&mut self) -> Result<Sleep> {
        let canary = self.reader.read(Kind::CANARY, &self.key.name).await;
        let Some(canary) = canary.found().filter(|canary| canary.uid == self.uid) else {
            return Ok(None);
        };
        let Body::Canary(body) = &canary.body else {
            return Ok(None);
        };
        let (memory, is_flaggers) = match memory(body) {
            Ok(memory) => (memory, false),
            Err(NotManaged::FlaggersStatus) => (Memory::default(), true),
            Err(why) => {
                return self.stand_back(canary, body, why.to_string(), None).await;
            }
        };
        self.reader.is_background = memory.is_idle() && !is_flaggers;
        if self.term.is_some() && Box::pin(self.clean_old_quotes(canary, body)).await? {
            return Ok(Some(Duration::ZERO));
        }
        let present = (self.uid.as_str(), canary.generation, body);
        let (plan, error) = match self
            .specs
            .plan(&mut self.reader, &self.key, present, &memory)
            .await?
        {
            Planned::Usable(_, Some(error)) | Planned::Unusable(error) if is_flaggers => {
                let message =
                    format!("{error}. Until then, Serin does not take over from Flagger.");
                return self.stand_back(canary, body, message, Some(&error)).await;
            }
            Planned::Usable(plan, error) => (plan, error),
            Planned::Unusable(error) => return self.refuse(canary, body, &memory, &error).await,
        };
        let target = (self
            .reader
            .lasting_uid(plan.target_kind.into(), &plan.target))
        .await;
        let owner = Owner::of(&plan, &self.uid).with_target(&plan, target);
        let subject = Subject {
            canary,
            body,
            plan: &plan,
            owner: &owner,
            memory: &memory,
        };
        if self.term.is_none() {
            observe(&mut self.reader, &subject, None).await;
            self.reader.drop_unread();
            return Ok(None);
        }
        if let Break(sleep) = Box::pin(self.deal_with_flagger(&subject, is_flaggers)).await? {
            return Ok(sleep);
        }
        let error = error.as_ref();
        let sleep = self
            .decide_and_follow(Spec { plan: &plan, error }, &subject)
            .await?;
        if sleep.is_none() && error.is_none() && memory.is_idle() && memory.runs(&plan) {
            // A plan with its queries takes several KiB, and a snapshot keeps the spec.
            self.specs = Specs::default();
        }
        Ok(sleep)
    }

    async fn refuse(
        &mut self,
        canary: &Summary,
        body: &CanaryBody,
        memory: &Memory,
        error: &SpecError,
    ) -> Result<Sleep> {
        if self.term.is_none() {
            return Ok(None);
        }
        let (is_held, now) = (
            canary.deleting && body.has_finalizer(),
            self.reader.shared.clock.now(),
        );
        let mut decision = rollout::refuse(
            error,
            memory,
            canary.generation,
            &body.requests(),
            is_held,
            now,
        );
        self.commit(canary, memory, None, &mut decision).await?;
        if decision.actions.contains(&Action::RemoveFinalizer) {
            finalizer::remove(&mut self.reader, &self.key.name).await?;
        }
        Ok(None)
    }

    async fn decide_and_follow(&mut self, spec: Spec<'_>, subject: &Subject<'_>) -> Result<Sleep> {
        let decided = self.decide(spec, subject).await;
        let is_urgent = (decided.0).is_urgent(subject.memory.status(), decided.1.now);
        with_urgency(is_urgent, Box::pin(self.follow(spec, subject, decided))).await
    }

    async fn follow(
        &mut self,
        spec: Spec<'_>,
        subject: &Subject<'_>,
        (mut decision, mut clock): (Decision, Reading),
    ) -> Result<Sleep> {
        let &Subject { canary, memory, .. } = subject;
        if decision.needs_fresh_read {
            self.reader.invalidate_workloads(spec.plan).await;
            (decision, clock) = self.decide(spec, subject).await;
        }
        let put_off = self.put_off_details(&mut decision, memory);
        self.commit(canary, memory, Some(spec.plan), &mut decision)
            .await?;
        self.clock = clock;
        self.reader.is_background &= decision.status.rollout.is_none();

        let wish = (canary.generation, decision.desired, decision.actions);
        let mut retry = self.backoff.pause(&wish, Instant::now());
        if retry.is_none() {
            // A write that hangs must not hold up a verdict.
            let deadline = decision.status.next_deadline();
            let limit =
                deadline.map_or(Duration::MAX, |at| at.since(self.reader.shared.clock.now()));
            let writing = Writer::new(&mut self.reader, subject).carry_out(wish.1, &wish.2);
            let Ok(outcome) = timeout(limit, Box::pin(writing)).await else {
                return Ok(Some(Duration::ZERO));
            };
            self.emit(Some(spec.plan), &decision.status, &outcome.events);
            if let Some(snapshot) = outcome.snapshot {
                self.recording.show(snapshot);
            }
            let failed = outcome.error.is_some();
            let error = outcome
                .error
                .filter(|error| !error.is_conflict())
                .map(|error| error.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != self.write_error) {
                let (namespace, canary) = (&self.key.namespace, &self.key.name);
                warn!(namespace, canary, error, "a write failed; retrying");
            }
            if outcome.tried || error != self.write_error {
                retry = Some(Duration::ZERO);
            }
            if outcome.tried {
                self.backoff.tried(wish, failed, Instant::now());
            }
            self.write_error = error;
            self.reader.drop_unread();
        }
        let timer = decision
            .wake_at
            .map(|at| at.since(self.reader.shared.clock.now()));
        Ok([timer, retry, put_off].into_iter().flatten().min())
    }

    async fn decide(&mut self, spec: Spec<'_>, subject: &Subject<'_>) -> (Decision, Reading) {
        let observed = observe(&mut self.reader, subject, self.write_error.clone()).await;
        let (ledger, clock) = (self.calls.ledger.lock(), self.reader.shared.clock.read());
        let step = clock.step_since(self.clock);
        let stepped = step.map(|step| subject.memory.clone().after_clock_step(step, spec.plan));
        let memory = stepped.as_ref().unwrap_or(subject.memory);
        (
            rollout::decide(spec, memory, &observed, &ledger, clock.now),
            clock,
        )
    }
}

impl Drop for Reconciler {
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

fn memory(canary: &CanaryBody) -> std::result::Result<Memory, NotManaged> {
    let status = Option::<CanaryStatus>::deserialize(&canary.status)
        .map_err(|_| NotManaged::UnreadableState)?;
    Memory::load(status.unwrap_or_default())
}
