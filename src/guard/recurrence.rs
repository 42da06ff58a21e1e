//! `guard.logs` and `guard.by`: errors of one kind that only the canary has, and that keep coming.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::evidence::{HARM, Look};
use super::{Finding, Tolerance};
use crate::api::GuardFinding;
use crate::messages::{Counts, LineKind, Slice};
use crate::text::grouped;
use crate::time::{Timestamp, human};

const MAX_KINDS: usize = 8;
const MAX_EXCUSED: usize = 100;
/// Two bursts that are `patience` apart are no steady fault.
const LEAST_LOOKS: u32 = 4;
const LEAST_LINES: u64 = 7;
/// A new kind may be an old one in other words, unless it comes this many times as often as all that
/// only the primary writes.
const TIMES_PRIMARYS_OWN: f64 = 3.0;
/// A value of the label is suspected, and found worse. The latter allows for many values being tried.
const SUSPECT_EVIDENCE: f64 = 1.5;
const CONCLUSIVE_EVIDENCE: f64 = 8.0;
/// A value must fail this many times as often as the canary's others. Errors that are spread
/// evenly are for the comparison of all requests, which knows a burst from a fault.
const STANDS_OUT: f64 = 3.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kind {
    key: u32,
    first: Timestamp,
    last: Timestamp,
    looks: u32,
    count: u64,
    is_conclusive: bool,
    words: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Kinds(Vec<Kind>);

impl Kinds {
    /// A kind that has stayed away for `patience` begins anew.
    fn forget_old(&mut self, now: Timestamp, patience: Duration) {
        self.0
            .retain(|kind| kind.first <= now && now.since(kind.last) <= patience);
    }

    /// The kind, which has come once more. Those that came only once make room.
    fn note(&mut self, key: u32, now: Timestamp) -> Option<&mut Kind> {
        if self.0.iter().all(|kind| kind.key != key) {
            if self.0.len() >= MAX_KINDS {
                let fleeting = self
                    .0
                    .iter()
                    .position(|kind| kind.looks == 1 && kind.last < now)?;
                self.0.remove(fleeting);
            }
            self.0.push(Kind {
                key,
                first: now,
                last: now,
                looks: 0,
                count: 0,
                is_conclusive: false,
                words: String::new(),
            });
        }
        let kind = self.0.iter_mut().find(|kind| kind.key == key)?;
        (kind.last, kind.looks) = (now, kind.looks.saturating_add(1));
        Some(kind)
    }

    /// The gravest kind, and for how long it has been coming.
    fn worst(
        &self,
        now: Timestamp,
        patience: Duration,
        counts: impl Fn(&Kind) -> bool,
    ) -> Option<(GuardFinding, &Kind, String)> {
        let is_worse = |kind: &Kind| {
            kind.is_conclusive
                && kind.looks >= LEAST_LOOKS
                && kind.last.since(kind.first) >= patience
        };
        let current = self
            .0
            .iter()
            .filter(|kind| counts(kind) && now.since(kind.last) <= patience / 2);
        let kind = current.max_by_key(|kind| (is_worse(kind), kind.looks))?;
        let lasted = human(Duration::from_secs(kind.last.since(kind.first).as_secs()));
        Some(match is_worse(kind) {
            true => (
                GuardFinding::Worse,
                kind,
                format!("That has gone on for {lasted}."),
            ),
            false => (
                GuardFinding::Suspect,
                kind,
                format!("It counts once it has gone on for {}.", human(patience)),
            ),
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ErrorLines {
    kinds: Kinds,
    /// The keys of the kinds that the primary writes too, oldest first.
    excused: Vec<u32>,
    /// The most lines a second that the primary has had of kinds that the canary does not write.
    primarys_own: f64,
}

impl ErrorLines {
    pub fn excused(&self) -> &[u32] {
        &self.excused
    }

    /// The keys of the kinds whose example outlasts the next look.
    pub fn quoted(&self, now: Timestamp, patience: Duration) -> Vec<u32> {
        let lasting = self
            .kinds
            .0
            .iter()
            .filter(|kind| now.since(kind.last) <= patience / 2);
        lasting
            .filter(|kind| !kind.words.is_empty())
            .map(|kind| kind.key)
            .collect()
    }

    pub fn add(
        &mut self,
        (seen, primarys_own): (&[LineKind], f64),
        now: Timestamp,
        patience: Duration,
    ) -> Finding {
        self.kinds.forget_old(now, patience);
        // A kind that turns out to be shared was part of the earlier figures.
        if seen.iter().any(|lines| lines.is_shared) {
            self.primarys_own = 0.0;
        }
        self.primarys_own = self.primarys_own.max(primarys_own);
        for lines in seen {
            if lines.is_shared {
                self.kinds.0.retain(|kind| kind.key != lines.key);
                self.excused.push(lines.key);
            } else if let Some(kind) = self.kinds.note(lines.key, now) {
                kind.count = kind.count.saturating_add(lines.lines);
                kind.is_conclusive = kind.count >= LEAST_LINES;
                kind.words = lines
                    .example
                    .clone()
                    .unwrap_or(std::mem::take(&mut kind.words));
            }
        }
        self.excused
            .drain(..self.excused.len().saturating_sub(MAX_EXCUSED));
        let is_new = |kind: &Kind| {
            let lasted = kind.last.since(kind.first).as_secs_f64();
            kind.looks >= 2
                && kind.count as f64
                    > TIMES_PRIMARYS_OWN * self.primarys_own * lasted.max(patience.as_secs_f64())
        };
        match self.kinds.worst(now, patience, is_new) {
            Some((finding, kind, lasting)) => {
                let (count, example) = (grouped(kind.count), &kind.words);
                (
                    finding,
                    format!(
                        "The canary has logged {count} errors of a kind that the primary does not log, such as: \"{example}\". {lasting}"
                    ),
                )
            }
            None if self
                .kinds
                .0
                .iter()
                .any(|kind| kind.looks >= 2 && !is_new(kind)) =>
            {
                (
                    GuardFinding::Cleared,
                    "The canary logs other errors than the primary, but not far more of them."
                        .into(),
                )
            }
            None => (
                GuardFinding::Cleared,
                "No new kind of error recurs in the canary's log.".into(),
            ),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FailingSlices(Kinds);

impl FailingSlices {
    /// `total` is what the canary has served in the same time as the slices.
    pub fn add(
        &mut self,
        (label, slices, total): (&str, &[Slice], &Counts),
        tolerance: Tolerance,
        now: Timestamp,
        patience: Duration,
    ) -> Finding {
        self.0.forget_old(now, patience);
        for slice in slices {
            let evidence = evidence(slice, total, tolerance);
            if evidence < SUSPECT_EVIDENCE {
                self.0.0.retain(|kind| kind.key != slice.key);
            } else if let Some(kind) = (slice.new_errors > 0)
                .then(|| self.0.note(slice.key, now))
                .flatten()
            {
                kind.is_conclusive = evidence >= CONCLUSIVE_EVIDENCE;
                let primary = match slice.primary.requests {
                    0 => "The primary has had no such request".into(),
                    _ => format!("The primary fails {}", slice.primary.failures()),
                };
                kind.words = format!(
                    "With {label} \"{}\", the canary fails {} of its requests. {primary}.",
                    slice.value,
                    slice.canary.failures()
                );
            }
        }
        match self.0.worst(now, patience, |_| true) {
            Some((finding, kind, lasting)) => (finding, format!("{} {lasting}", kind.words)),
            None => (
                GuardFinding::Cleared,
                format!(
                    "No value of {label} stands out with errors that the primary does not have."
                ),
            ),
        }
    }
}

fn evidence(
    Slice {
        canary, primary, ..
    }: &Slice,
    total: &Counts,
    tolerance: Tolerance,
) -> f64 {
    let others = Counts {
        requests: total.requests.saturating_sub(canary.requests),
        errors: total.errors.saturating_sub(canary.errors),
        durations: None,
    };
    if others.requests == 0 || canary.error_rate() < STANDS_OUT * others.error_rate() {
        return 0.0;
    }
    // A value that only the canary serves is held against its others.
    let reference = if primary.requests > 0 {
        primary
    } else {
        &others
    };
    Look::of_errors(canary, reference).evidence(HARM, tolerance)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What ten minutes of a new kind of line end in, with these lines in each look of 15 s.
    fn finding(lines: u64, primarys_own: f64) -> GuardFinding {
        let mut known = ErrorLines::default();
        let kind = [LineKind {
            key: 1,
            lines,
            example: None,
            is_shared: false,
        }];
        let findings = (1..40).map(|look| {
            let now = Timestamp::default() + Duration::from_secs(15 * look);
            known
                .add((&kind, primarys_own / 15.0), now, Duration::from_mins(2))
                .0
        });
        findings
            .max_by_key(|it| (*it == GuardFinding::Worse, *it == GuardFinding::Suspect))
            .unwrap()
    }

    #[test]
    fn an_error_in_other_words_is_no_new_error_unless_it_comes_far_more_often() {
        assert_eq!(finding(5, 0.0), GuardFinding::Worse);
        assert_eq!(finding(5, 5.0), GuardFinding::Cleared);
        assert_eq!(finding(5, 2.5), GuardFinding::Cleared);
        assert_eq!(finding(50, 5.0), GuardFinding::Worse);
    }
}
