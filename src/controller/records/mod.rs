//! Stores rollouts' records. Each running rollout has a task for that, to which its reconciler only
//! sends, so that no read or write of a record can delay a decision. A Canary at rest has none.

mod logs;
mod revisions;

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::{Instrument, warn};

use self::revisions::Revisions;
use super::cache::Key;
use super::client::Result;
use super::leader::Term;
use super::{Shared, task};
use crate::api::{CanaryStatus, RolloutRecord};
use crate::rollout::Decision;
use crate::rollout::recording::{Draft, Entry};
use crate::workload::{Owner, Snapshot, record_object};

/// More are dropped. The next status makes up for most of what they had.
const QUEUED_NOTES: usize = 64;
/// On a busy API server, a snapshot and its config copies may take some seconds to exist.
const COMPARISONS: u32 = 4;
/// How long a new record waits for the writes that begin its rollout.
const FIRST_WRITES: Duration = Duration::from_secs(20);

/// Boxed, since a channel keeps room for dozens.
enum Note {
    Entry(Box<Entry>),
    /// The reconciler has made its writes. A snapshot that it took need not be read back.
    Written(Option<Box<Snapshot>>),
}

/// The way to the task of the running rollout, with that rollout's number. When it is dropped, the
/// task stores what it has and ends.
#[derive(Default)]
pub struct Recording {
    running: Option<(u32, mpsc::Sender<Note>)>,
    awaits_writes: bool,
}

/// Whose records they are.
#[derive(Clone)]
pub struct Place {
    pub shared: Arc<Shared>,
    pub namespace: String,
    pub owner: Owner,
}

impl Recording {
    /// Call this once the decision's status is stored.
    pub fn follow(
        &mut self,
        before: &CanaryStatus,
        decision: &Decision,
        term: Term,
        place: impl Fn() -> Place,
    ) {
        let kept = self.running.as_ref().map(|(number, _)| *number);
        for entry in Entry::of(before, decision, |number| kept == Some(number)) {
            if kept != Some(entry.number) {
                self.running = Some((entry.number, start(place(), term)));
                self.awaits_writes = true;
            }
            self.send(Note::Entry(entry.into()));
        }
        if decision.status.rollout.is_none() {
            self.running = None;
        }
    }

    pub fn end_writes(&mut self, snapshot: Option<Box<Snapshot>>) {
        if std::mem::take(&mut self.awaits_writes) || snapshot.is_some() {
            self.send(Note::Written(snapshot));
        }
    }

    fn send(&self, note: Note) {
        if let Some((_, sender)) = &self.running
            && let Err(mpsc::error::TrySendError::Full(_)) = sender.try_send(note)
        {
            warn!("a rollout's record will lack a status, because the API server is slow");
        }
    }
}

fn start(place: Place, term: Term) -> mpsc::Sender<Note> {
    let (sender, notes) = mpsc::channel(QUEUED_NOTES);
    let leadership = Arc::clone(&place.shared.leadership);
    let work = async move {
        let keeping = leadership.during(term, Box::pin(keep(place, notes)));
        task::survive("record", keeping).await;
    };
    tokio::spawn(work.in_current_span());
    sender
}

async fn keep(place: Place, mut notes: mpsc::Receiver<Note>) -> Option<()> {
    let Note::Entry(first) = notes.recv().await? else {
        return None;
    };
    let stored = match first.before {
        Some(_) => place.load(first.number).await,
        None => None,
    };
    let draft = Draft::open(&first, stored)?;
    let mut keeper = Keeper {
        revisions: Revisions::new(place.clone(), draft.record(), &first),
        comparisons_left: COMPARISONS,
        place,
        draft,
    };
    keeper.take(Note::Entry(first)).await;
    if let Ok(Some(note)) = timeout(FIRST_WRITES, notes.recv()).await {
        keeper.take(note).await;
    }
    let clock = keeper.place.shared.clock.clone();
    while !keeper.draft.is_finished() {
        let pause = keeper.draft.due().map(|due| due.since(clock.now()));
        let has_ended = keeper.draft.record().end.is_some();
        let note = async {
            if has_ended {
                std::future::pending().await
            } else {
                notes.recv().await
            }
        };
        match timeout(pause.unwrap_or(Duration::MAX), note).await {
            Ok(Some(note)) => keeper.take(note).await,
            // The controller is shutting down, or the Canary is going.
            Ok(None) => {
                if keeper.draft.is_ahead_of_stored() {
                    keeper.store().await;
                }
                break;
            }
            Err(_) => keeper.store().await,
        }
    }
    Some(())
}

struct Keeper {
    place: Place,
    draft: Draft,
    revisions: Revisions,
    comparisons_left: u32,
}

impl Keeper {
    async fn take(&mut self, note: Note) {
        match note {
            Note::Entry(entry) => self.draft.update(&entry),
            Note::Written(Some(snapshot)) => self.revisions.learn(*snapshot),
            Note::Written(None) => {}
        }
        // At once, since a rollback removes the pods.
        while self.place.shared.records_crash_logs
            && let Some(crash) = self.draft.next_crash()
        {
            match logs::read(&self.place, &mut self.revisions, &crash).await {
                Ok((pod, log)) => self.draft.add_log(crash, pod, &log),
                Err(error) => self.draft.note_gap(&format!(
                    "The log of container {} is missing: {error}.",
                    crash.1
                )),
            }
        }
    }

    async fn store(&mut self) {
        let stored = self.write().await;
        let now = self.place.shared.clock.now();
        match stored {
            Ok(()) => {
                self.draft.was_stored(now);
                if self.comparisons_left > 0 && !self.draft.record().is_compared {
                    self.draft.try_again(now);
                }
            }
            Err(error) => {
                warn!(%error, "cannot store the rollout's record; the rollout is not affected");
                self.draft.was_not_stored(now);
            }
        }
    }

    async fn write(&mut self) -> Result {
        if self.comparisons_left > 0 && !self.draft.record().is_compared {
            let is_last = self.comparisons_left == 1 || self.draft.record().end.is_some();
            self.revisions.compare(&mut self.draft, is_last).await?;
            self.comparisons_left = if is_last {
                0
            } else {
                self.comparisons_left - 1
            };
        }
        let record = self.draft.for_storing();
        let object = record_object::of(&self.place.owner, record);
        let key = self.place.key_of(record.number);
        self.place.shared.kube.apply_unwatched(&key, &object).await
    }
}

impl Place {
    fn key_of(&self, number: u32) -> Key {
        let name = record_object::name(&self.owner.name, number);
        Key::new(record_object::KIND, &self.namespace, &name)
    }

    /// What an earlier controller stored. It asks for some minutes, so as not to write over that.
    async fn load(&self, number: u32) -> Option<RolloutRecord> {
        let key = self.key_of(number);
        let read = || self.shared.kube.get(&key);
        let pauses = ExponentialBuilder::new().with_max_times(8);
        record_object::record_in(&read.retry(pauses).await.ok()??)
    }
}
