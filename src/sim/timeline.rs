//! A simulated rollout, written out for a person.

use std::fmt;
use std::time::Duration;

use super::{Turn, Write};
use crate::api::StepId;
use crate::api::{
    CanaryStatus, Check, CheckOutcome, GuardFinding, GuardStatus, Phase, Reason, SignalStatus,
};
use crate::rollout::Action;
use crate::time::{Timestamp, human};

const WIDTH: usize = 100;

/// A simulated rollout. Print it to read what happened.
pub struct Timeline {
    title: String,
    warnings: Vec<String>,
    start: Timestamp,
    rows: Vec<Row>,
    /// The weight and step at which passing checks were last shown. Behind a gate they only
    /// repeat.
    checked_at: Option<(i64, Option<StepId>)>,
    ends_by: Option<Timestamp>,
    /// The status at its end.
    pub status: CanaryStatus,
}

struct Row {
    at: Timestamp,
    phase: Phase,
    weight: i64,
    text: String,
}

impl Timeline {
    pub(super) fn new(title: String, warnings: Vec<String>, start: Timestamp) -> Self {
        Self {
            title,
            warnings,
            start,
            rows: Vec::new(),
            checked_at: None,
            ends_by: None,
            status: CanaryStatus::default(),
        }
    }

    pub(super) fn add(&mut self, turn: &Turn) {
        let status = &turn.decision.status;
        let mut texts = Vec::new();
        let was_queried = turn.decision.has_read_metrics;
        let passed = status
            .checks
            .iter()
            .all(|check| check.outcome == CheckOutcome::Passed);
        let place = (
            status.canary_weight,
            turn.before.rollout.as_ref().and_then(|it| it.step_id),
        );
        if was_queried && passed && self.checked_at.replace(place) != Some(place) {
            let values: Vec<_> = status.checks.iter().map(value).collect();
            texts.push(format!("Checks pass: {}.", values.join(", ")));
        }
        let [before, guard] =
            [&turn.before, status].map(|status| status.evidence.as_ref()?.guard.as_ref());
        let is_news = |guard: &&GuardStatus| {
            before.is_none_or(|before| before.finding != guard.finding)
                && turn.decision.events.is_empty()
        };
        texts.extend(guard.filter(is_news).map(|guard| guard.message.clone()));
        let is_known = |signal: &SignalStatus| {
            turn.before
                .signals
                .iter()
                .any(|it| (it.name, it.finding) == (signal.name, signal.finding))
        };
        let suspects = status
            .signals
            .iter()
            .filter(|it| it.finding == GuardFinding::Suspect && !is_known(it));
        texts.extend(suspects.map(|signal| signal.message.clone()));
        texts.extend(
            turn.decision
                .events
                .iter()
                .map(|event| event.message.clone()),
        );
        let [was, is] = [&turn.before, status].map(|status| {
            status
                .rollout
                .as_ref()
                .filter(|it| it.step_name().is_some())
        });
        if let Some(rollout) = is.filter(|is| was.map(|was| was.step_id) != Some(is.step_id)) {
            let (step, all) = (rollout.step, rollout.steps.len());
            texts.extend(
                rollout
                    .step_name()
                    .map(|name| format!("Step {step} of {all} begins: {name}.")),
            );
        }
        texts.extend(turn.writes.iter().filter_map(|write| match write {
            Write::Action(Action::ScaleTarget(0)) => {
                Some("Drained; stopping the canary's pods.".into())
            }
            Write::Action(Action::ScaleTarget(replicas)) => {
                Some(format!("Scaling the canary to {replicas}."))
            }
            _ => None,
        }));
        self.rows.extend(texts.into_iter().map(|text| Row {
            at: turn.at,
            phase: status.phase.unwrap_or(Phase::Unset),
            weight: status.canary_weight,
            text,
        }));
        self.ends_by = status.ends_by.max(self.ends_by);
        self.status = status.clone();
    }

    fn elapsed(&self, at: Timestamp) -> String {
        human(Duration::from_secs(at.since(self.start).as_secs()))
    }
}

fn value(check: &Check) -> String {
    format!("{} is {}", check.name, check.value.unwrap_or_default())
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", textwrap::fill(&self.title, WIDTH))?;
        for warning in &self.warnings {
            writeln!(
                f,
                "{}",
                textwrap::fill(&format!("Warning: {warning}."), WIDTH)
            )?;
        }
        writeln!(f, "\n{:>9}  {:<16}  CANARY", "TIME", "PHASE")?;
        for row in &self.rows {
            let columns = format!(
                "{:>9}  {:<16}  {:>5}%  ",
                self.elapsed(row.at),
                row.phase.to_string(),
                row.weight
            );
            let indent = " ".repeat(columns.len());
            let layout = textwrap::Options::new(WIDTH)
                .initial_indent(&columns)
                .subsequent_indent(&indent);
            let layout = layout.word_splitter(textwrap::WordSplitter::NoHyphenation);
            writeln!(f, "{}", textwrap::fill(&row.text, layout))?;
        }
        let Some((rollout, phase)) = self.status.history.first().zip(self.status.phase) else {
            return Ok(());
        };
        write!(
            f,
            "\n{phase} ({}) after {}.",
            self.status
                .reason
                .filter(|it| *it == Reason::FailedAfterPromotion)
                .unwrap_or(rollout.reason),
            self.elapsed(rollout.end)
        )?;
        // A watch comes after that.
        if let Some(ends_by) = self
            .ends_by
            .filter(|_| self.status.reason != Some(Reason::FailedAfterPromotion))
        {
            write!(
                f,
                " Whatever had happened, it would have ended within {}.",
                self.elapsed(ends_by)
            )?;
        }
        writeln!(f)
    }
}
