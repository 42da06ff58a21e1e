//! A record while it is being kept: what it still needs, and when it is worth a write.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Entry, limit};
use crate::api::{
    ConfigChange, CrashLog, FieldChange, Outcome, PodSide, ProblemReason, RolloutRecord,
};
use crate::text::{excerpt, line};
use crate::time::Timestamp;
use crate::workload::redaction::{SecretValues, without_credentials};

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
/// Of a field's value or a line of a log, before and after its credentials are hidden.
const MAX_UNVETTED_BYTES: usize = 4000;
const MAX_RAW_BYTES: usize = 400;

pub struct Draft {
    record: RolloutRecord,
    /// When it was last stored, or that was tried.
    written: Option<Timestamp>,
    due: Option<Timestamp>,
    /// `updated` of the stored record.
    stored_up_to: Option<Timestamp>,
    failures: u32,
    /// The quoted texts that have been searched for the values of Secrets.
    vetted: BTreeSet<String>,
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
            vetted: BTreeSet::new(),
            asked: BTreeSet::new(),
        };
        draft.vetted = texts_of(&mut draft.record);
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

    pub fn take_in(&mut self, entry: &Entry) {
        let before = self.record.clone();
        self.record.take_in(entry.moment());
        let is_news = self.record
            != RolloutRecord {
                updated: self.record.updated,
                ..before
            };
        let (at, [shortest, longest]) = (entry.at, PAUSES);
        let pause = match entry.events.iter().any(|event| event.is_warning) {
            true => PAUSE_BEFORE_WARNING,
            false => (at.since(self.record.start) / 10).clamp(shortest, longest),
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

    pub fn set_comparison(&mut self, diff: Vec<FieldChange>, configs: Vec<ConfigChange>) {
        let record = &mut self.record;
        (record.diff, record.configs, record.is_compared) = (diff, configs, true);
    }

    /// A container that has crashed, and whose log has not been asked for. Each is given once.
    pub fn next_crash(&mut self) -> Option<(PodSide, String)> {
        use ProblemReason::{CrashLoop, InitContainerFailed, OOMKilled, ProbeFailing};
        let crashes = self.record.problems.iter().filter_map(|seen| {
            let (problem, has_run) = (
                &seen.problem,
                [CrashLoop, InitContainerFailed, OOMKilled, ProbeFailing],
            );
            let has_crashed = problem.exit_code.is_some() && has_run.contains(&problem.reason);
            Some((seen.side, problem.container.clone()?)).filter(|_| has_crashed)
        });
        let mut crashes = crashes.filter(|_| self.asked.len() < MAX_LOGS);
        let crash = crashes.find(|crash| !self.asked.contains(crash))?;
        self.asked.insert(crash.clone());
        Some(crash)
    }

    pub fn add_log(&mut self, (side, container): (PodSide, String), pod: String, log: &str) {
        let lines = Vec::from_iter(log.lines());
        let lines = lines[lines.len().saturating_sub(LOG_LINES)..].iter();
        let lines = lines.map(|it| line(it, MAX_UNVETTED_BYTES));
        self.record.logs.push(CrashLog {
            side,
            pod,
            container,
            lines: lines.collect(),
        });
        self.due = self.due.or(Some(self.record.updated));
    }

    /// Whether [`Self::for_storing`] needs the Secrets. A good release of a new image does not.
    pub fn needs_secrets(&mut self) -> bool {
        quoted(&mut self.record).any(|(text, _)| !self.vetted.contains(text))
    }

    /// Without credentials, and within its size. Nothing else of a draft may be stored.
    pub fn for_storing(&mut self, secrets: &SecretValues) -> &RolloutRecord {
        let texts = quoted(&mut self.record).filter(|(text, _)| !self.vetted.contains(*text));
        for (text, quote) in texts {
            // First, because a Secret's value is found only while it is whole.
            *text = secrets.hide_in(text);
            if quote == Quote::Raw {
                *text = line(&without_credentials(text), MAX_RAW_BYTES);
            }
        }
        // An answer with a hidden part looks new each time that status repeats it.
        for gate in &mut self.record.gates {
            gate.answers
                .dedup_by(|later, earlier| later.text == earlier.text);
        }
        limit::fit(&mut self.record);
        self.vetted = texts_of(&mut self.record);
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

#[derive(Clone, Copy, PartialEq)]
enum Quote {
    /// A value of the pod template, or a line of a log.
    Raw,
    /// A sentence that status has too, and that may quote a container or a hook.
    Message,
}

/// Every text that may hold a credential.
fn quoted(record: &mut RolloutRecord) -> impl Iterator<Item = (&mut String, Quote)> {
    let fields = (record.diff.iter_mut()).filter(|field| !field.path.ends_with("].image"));
    let fields = fields.flat_map(|field| field.before.iter_mut().chain(&mut field.after));
    let lines = record.logs.iter_mut().flat_map(|log| &mut log.lines);
    let problems = record.problems.iter_mut().map(|it| &mut it.problem.message);
    let answers = record.gates.iter_mut().flat_map(|gate| &mut gate.answers);
    let warnings = record.events.iter_mut().filter(|event| event.is_warning);
    let failure = (record.end.iter_mut()).filter(|end| end.outcome == Outcome::Failed);
    let messages = (problems.chain(answers.map(|answer| &mut answer.text)))
        .chain(warnings.map(|event| &mut event.message))
        .chain(failure.map(|end| &mut end.message));
    let raw = fields.chain(lines).map(|text| (text, Quote::Raw));
    raw.chain(messages.map(|text| (text, Quote::Message)))
}

fn texts_of(record: &mut RolloutRecord) -> BTreeSet<String> {
    quoted(record).map(|(text, _)| text.clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_are_hidden_before_a_text_is_cut_and_only_new_text_needs_the_secrets() {
        let rollout =
            json!({ "revision": "a", "start": "2030-01-01T00:00:00Z", "step": 0, "threshold": 1 });
        let status = serde_json::from_value(json!({ "attempt": 1, "rollout": rollout })).unwrap();
        let decision = crate::rollout::Decision::status_only(status);
        let entry = Entry::of(&Default::default(), &decision, |_| false).remove(0);
        let mut draft = Draft::open(&entry, None).unwrap();
        let field = |path: &str, value: &str| FieldChange {
            path: format!("spec.containers[app].{path}"),
            before: None,
            after: Some(value.into()),
        };
        let image = field("image", "shop@sha256:0123456789abcdef0123456789abcdef");
        draft.set_comparison(vec![image.clone()], Vec::new());
        assert!(!draft.needs_secrets());

        draft.set_comparison(
            vec![image.clone(), field("args", "--token abc")],
            Vec::new(),
        );
        let long = format!("{} postgres://shop:open-sesame@db", "x".repeat(370));
        let log = format!("password=correct horse\n{long}");
        draft.add_log((PodSide::Canary, "app".into()), "pod".into(), &log);
        assert!(draft.needs_secrets());
        let stored = draft.for_storing(&SecretValues::of([&b"correct horse"[..]]));
        assert_eq!(stored.diff, [image, field("args", "--token [hidden]")]);
        assert_eq!(stored.logs[0].lines[0], "password=[hidden]");
        assert!(!stored.logs[0].lines[1].contains("open"));
        assert!(!draft.needs_secrets());
    }
}
