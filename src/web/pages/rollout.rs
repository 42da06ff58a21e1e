//! The parts of a page that show one rollout, whether it runs or has ended.

use std::cmp::Ordering;

use super::chart::Chart;
use super::{Badge, Look, Prose, prose};
use crate::api::{
    CanaryStatus, CheckOutcome, GuardFinding, GuardStatus, Outcome, RolloutRecord, Served,
    StepRecord,
};
use crate::text::grouped;
use crate::time::Timestamp;
use crate::view::report::step_name;
use crate::view::{self, changes, evidence, position};

/// More iterations than this are shown as one step.
const MAX_ITERATIONS_SHOWN: usize = 8;

pub struct Rollout {
    pub record: RolloutRecord,
    /// Why the record may be incomplete.
    pub caveats: Vec<String>,
    pub steps: Vec<TimelineItem>,
    pub charts: Vec<Chart>,
}

pub struct TimelineItem {
    pub name: String,
    pub look: Look,
    pub is_present: bool,
    /// What the look means, and how long the step took.
    pub note: String,
}

/// One row of the table that has the canary beside the primary.
pub struct Comparison {
    pub label: &'static str,
    pub canary: String,
    pub primary: String,
}

impl Rollout {
    pub fn new(
        record: RolloutRecord,
        caveat: Option<String>,
        status: &CanaryStatus,
        now: Timestamp,
    ) -> Self {
        let mut checks: Vec<_> = record.checks.iter().collect();
        checks.sort_by_key(|check| check.outcome == CheckOutcome::Passed);
        let caveat = caveat.or_else(|| view::report::caveat(&record).map(String::from));
        Self {
            steps: match record.end {
                None => steps_of_running(&record, status, now),
                Some(_) => steps_of_past(&record),
            },
            charts: checks
                .into_iter()
                .map(|check| Chart::new(check, &record))
                .collect(),
            caveats: caveat
                .into_iter()
                .chain(view::report::omissions(&record))
                .collect(),
            record,
        }
    }

    pub fn badge(&self) -> Badge {
        match &self.record.end {
            Some(end) => Badge::of_end(end.outcome, end.reason),
            None => Badge {
                look: Look::Active,
                text: "Running".into(),
            },
        }
    }

    pub fn changes(&self) -> Vec<String> {
        changes::describe(&self.record.images, &self.record.changes)
    }

    pub fn guard(&self) -> Option<(Look, &GuardStatus)> {
        let guard = self.record.evidence.as_ref()?.guard.as_ref()?;
        Some((look_of(guard.finding), guard))
    }

    /// Each with its title and its words.
    pub fn signals(&self) -> Vec<(Look, (&'static str, String))> {
        let signals = self.record.signals.iter();
        signals
            .map(|it| (look_of(it.finding), evidence::signal_words(it)))
            .collect()
    }

    pub fn requests(&self) -> Vec<Comparison> {
        let Some(counted) = &self.record.evidence else {
            return Vec::new();
        };
        let row = |label, cell: fn(&Served) -> Option<String>| {
            let cells = [Some(&counted.canary), counted.primary.as_ref()]
                .map(|served| served.and_then(cell));
            cells.iter().any(Option::is_some).then(|| {
                let [canary, primary] = cells.map(|cell| cell.unwrap_or("unknown".into()));
                Comparison {
                    label,
                    canary,
                    primary,
                }
            })
        };
        let rows = [
            row("Requests", |served| Some(grouped(served.requests))),
            row("Errors", evidence::errors),
            row("Time", evidence::mean),
        ];
        rows.into_iter().flatten().collect()
    }

    pub fn when(&self, at: &Timestamp) -> Prose {
        prose(format!(
            "{at} (+{})",
            view::brief(at.since(self.record.start))
        ))
    }
}

fn look_of(finding: GuardFinding) -> Look {
    match finding {
        GuardFinding::Cleared => Look::Good,
        GuardFinding::Undecided | GuardFinding::Other(_) => Look::Idle,
        GuardFinding::Suspect | GuardFinding::NoSource => Look::Warning,
        GuardFinding::Worse => Look::Bad,
    }
}

fn took(steps: &[&StepRecord], now: Timestamp) -> Option<String> {
    Some(view::brief(
        steps.last()?.end.unwrap_or(now).since(steps.first()?.start),
    ))
}

/// The plan in status, with the times that the record has.
fn steps_of_running(
    record: &RolloutRecord,
    status: &CanaryStatus,
    now: Timestamp,
) -> Vec<TimelineItem> {
    let timeline = status
        .rollout
        .iter()
        .flat_map(|rollout| position::timeline(status, rollout));
    let step = |entry: position::TimelineEntry| {
        let recorded: Vec<_> = record
            .steps
            .iter()
            .filter(|step| entry.includes(step))
            .collect();
        let took = took(&recorded, now);
        let (look, note) = match entry.position {
            _ if entry.is_skipped => (Look::Idle, "skipped".into()),
            Ordering::Less => (
                Look::Good,
                took.map_or("done".into(), |took| format!("took {took}")),
            ),
            Ordering::Equal => (
                Look::Active,
                took.map_or("now".into(), |took| format!("now, for {took}")),
            ),
            Ordering::Greater => (Look::Idle, "to come".into()),
        };
        TimelineItem {
            name: entry.name,
            look,
            is_present: entry.position.is_eq(),
            note,
        }
    };
    timeline.map(step).collect()
}

fn steps_of_past(record: &RolloutRecord) -> Vec<TimelineItem> {
    let steps: Vec<_> = record.steps.iter().collect();
    let has_many =
        steps.iter().filter(|step| step.iteration.is_some()).count() > MAX_ITERATIONS_SHOWN;
    let runs =
        steps.chunk_by(|one, next| has_many && one.iteration.is_some() && next.iteration.is_some());
    let step = |run: &[&StepRecord]| TimelineItem {
        name: match run {
            [step] => step_name(step),
            _ => format!("{} iterations", run.len()),
        },
        look: Look::Good,
        is_present: false,
        note: format!("took {}", took(run, record.updated).unwrap_or_default()),
    };
    let mut steps: Vec<_> = runs.map(step).collect();
    let cut_short = record
        .end
        .as_ref()
        .filter(|end| end.outcome != Outcome::Succeeded);
    if let Some((last, end)) = steps.last_mut().zip(cut_short) {
        last.look = Badge::of_end(end.outcome, end.reason).look;
        last.note = last.note.replace("took", "ended here, after");
    }
    steps
}
