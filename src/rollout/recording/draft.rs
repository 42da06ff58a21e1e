//! A record while it is being kept: what it still needs, and when it is worth a write.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Entry, limit};
use crate::api::{ConfigChange, CrashLog, FieldChange, PodSide, ProblemReason, RolloutRecord};
use crate::text::{excerpt, line};
use crate::time::Timestamp;
use crate::workload::redaction::Quote;

/// By then the new revision's snapshot exists, and the first write can have the diff.
const FIRST_WRITE_AFTER: Duration = Duration::from_secs(1);
const PAUSE_BEFORE_WARNING: Duration = Duration::from_secs(5);
/// Between these, the pause before other news is written is a tenth of the rollout's age.
const PAUSES: [Duration; 2] = [Duration::from_secs(30), Duration::from_mins(5)];
/// Of a rollout that has ended. Status still has its verdict.
const MAX_LAST_TRIES: u32 = 5;
const MAX_GAPS: usize = 6;
const MAX_GAP_BYTES: usize = 400;
const MAX_LOGS: usize = 4;
pub const LOG_LINES: usize = 40;
/// A field's value or a line of a log is cut to this.
const MAX_RAW_BYTES: usize = 400;

pub struct Draft {
    record: RolloutRecord,
    /// When it was last stored, or that was tried.
    written: Option<Timestamp>,
    due: Option<Timestamp>,
    /// `updated` of the stored record.
    stored_up_to: Option<Timestamp>,
    failures: u32,
    /// The containers whose log has been asked for.
    asked: BTreeSet<(PodSide, String)>,
}

impl Draft {
    /// `stored` is what the cluster has in this rollout's place, if the entry is not its first.
    pub fn open(entry: &Entry, stored: Option<RolloutRecord>) -> Option<Self> {
        let mut begun = RolloutRecord::begun(&entry.status, entry.number)?;
        begun.previous_revision.clone_from(&entry.previous_revision);
        let stored = stored.filter(|stored| stored.is_same_rollout(&begun));
        let mut draft = Self {
            stored_up_to: stored.as_ref().map(|stored| stored.updated),
            record: stored.unwrap_or(begun),
            written: None,
            due: Some(entry.at + FIRST_WRITE_AFTER),
            failures: 0,
            asked: BTreeSet::new(),
        };
        let logs = draft.record.logs.iter();
        draft.asked = logs.map(|it| (it.side, it.container.clone())).collect();
        if let Some(missed) = &entry.before {
            let (from, until) = (draft.record.updated, missed.last_transition_time);
            if let Some(until) = until.filter(|until| *until > from) {
                draft.note_gap(&format!(
                    "The controller was restarted, so checks and events from {from} to {until} \
                     may be missing, and times in between may be late."
                ));
            }
            draft.record.catch_up(missed);
        }
        Some(draft)
    }

    pub fn record(&self) -> &RolloutRecord {
        &self.record
    }

    pub fn update(&mut self, entry: &Entry) {
        let before = self.record.clone();
        self.record.update(entry.stored());
        let is_news = self.record
            != RolloutRecord {
                updated: self.record.updated,
                ..before
            };
        let (at, [shortest, longest]) = (entry.at, PAUSES);
        let pause = if entry.events.iter().any(|event| event.is_warning) {
            PAUSE_BEFORE_WARNING
        } else {
            (at.since(self.record.start) / 10).clamp(shortest, longest)
        };
        let due = match self.written {
            _ if self.record.end.is_some() => Some(at),
            Some(written) if is_news => Some(at.max(written + pause)),
            _ => None,
        };
        self.due = self.due.into_iter().chain(due).min();
    }

    /// When to store it next.
    pub fn due(&self) -> Option<Timestamp> {
        self.due
    }

    /// Whether the next controller would miss something, or could not tell that it does not.
    pub fn is_ahead_of_stored(&self) -> bool {
        self.due.is_some() || self.stored_up_to != Some(self.record.updated)
    }

    pub fn is_finished(&self) -> bool {
        self.record.end.is_some() && self.due.is_none()
    }

    pub fn note_gap(&mut self, sentence: &str) {
        let (gaps, sentence) = (&mut self.record.gaps, excerpt(sentence, MAX_GAP_BYTES));
        if gaps.len() < MAX_GAPS && !gaps.contains(&sentence) {
            gaps.push(sentence);
        }
    }

    /// The values in `diff` must have been cleaned.
    pub fn set_comparison(&mut self, mut diff: Vec<FieldChange>, configs: Vec<ConfigChange>) {
        for value in diff
            .iter_mut()
            .flat_map(|it| it.before.iter_mut().chain(&mut it.after))
        {
            *value = line(value, MAX_RAW_BYTES);
        }
        let record = &mut self.record;
        (record.diff, record.configs, record.is_compared) = (diff, configs, true);
    }

    /// A container that has crashed, and whose log has not been asked for. Each is given once.
    pub fn next_crash(&mut self) -> Option<(PodSide, String)> {
        use ProblemReason::{CrashLoop, InitContainerFailed, OOMKilled, ProbeFailing};
        let crashes = self.record.problems.iter().filter_map(|seen| {
            let problem = &seen.problem;
            let has_run = [CrashLoop, InitContainerFailed, OOMKilled, ProbeFailing];
            let has_crashed = problem.exit_code.is_some() && has_run.contains(&problem.reason);
            Some((seen.side, problem.container.clone()?)).filter(|_| has_crashed)
        });
        let mut crashes = crashes.filter(|_| self.asked.len() < MAX_LOGS);
        let crash = crashes.find(|crash| !self.asked.contains(crash))?;
        self.asked.insert(crash.clone());
        Some(crash)
    }

    pub fn add_log(&mut self, (side, container): (PodSide, String), pod: String, log: &Quote) {
        let lines: Vec<_> = log.as_str().lines().collect();
        let lines = lines[lines.len().saturating_sub(LOG_LINES)..].iter();
        let lines = lines.map(|it| line(it, MAX_RAW_BYTES));
        self.record.logs.push(CrashLog {
            side,
            pod,
            container,
            lines: lines.collect(),
        });
        self.due = self.due.or(Some(self.record.updated));
    }

    /// Within its size.
    pub fn for_storing(&mut self) -> &RolloutRecord {
        limit::fit(&mut self.record);
        &self.record
    }

    pub fn was_stored(&mut self, now: Timestamp) {
        (self.written, self.due, self.failures) = (Some(now), None, 0);
        self.stored_up_to = Some(self.record.updated);
    }

    /// For a record that was stored before all its parts could be read.
    pub fn try_again(&mut self, now: Timestamp) {
        self.due = Some(now + PAUSE_BEFORE_WARNING);
    }

    pub fn was_not_stored(&mut self, now: Timestamp) {
        limit::fit(&mut self.record);
        let pause = PAUSE_BEFORE_WARNING * 2_u32.pow(self.failures.min(6));
        self.failures = self.failures.saturating_add(1);
        let gives_up = self.record.end.is_some() && self.failures >= MAX_LAST_TRIES;
        (self.written, self.due) = (Some(now), (!gives_up).then_some(now + pause));
    }
}
