//! What `serin wait` and the acting commands say.

use super::stored::StoredCanary;
use super::style::{brief, count};
use super::urgency::problems;
use super::verdict::{Fate, Verdict};
use super::{Style, Tone, changes};
use crate::api::{CheckOutcome, CommandAnswer, Phase, Reason};
use crate::time::Timestamp;

/// A log of a rollout, with a line for each change that a person would care about.
pub struct Progress {
    started: Timestamp,
    told: Option<Milestone>,
}

#[derive(PartialEq)]
struct Milestone {
    phase: Option<Phase>,
    reason: Option<Reason>,
    weight: i64,
    failed_checks: i64,
    waiting: Option<(String, Timestamp)>,
    troubles: Vec<String>,
}

impl Progress {
    pub fn new(started: Timestamp) -> Self {
        Self {
            started,
            told: None,
        }
    }

    /// Empty if there is none.
    pub fn news(
        &mut self,
        canary: &StoredCanary,
        revision: &str,
        now: Timestamp,
        style: Style,
    ) -> String {
        let status = &canary.status;
        let failing = status
            .checks
            .iter()
            .filter(|check| check.outcome == CheckOutcome::Failed);
        let failing = failing.map(|check| {
            let why = check.message.as_deref().unwrap_or("failed");
            format!("{}: {why}", check.name)
        });
        let problems =
            problems(canary).map(|(side, problem)| format!("{side}: {}", problem.reason));
        let milestone = Milestone {
            phase: status.phase,
            reason: status.reason,
            weight: status.canary_weight,
            failed_checks: status.failed_checks,
            waiting: status
                .waiting
                .as_ref()
                .map(|wait| (wait.subject.clone(), wait.deadline)),
            troubles: failing.chain(problems).collect(),
        };
        let mut text = String::new();
        if self.told.is_none() {
            text += &style.hang("", &opening(canary, revision));
        }
        if self.told.as_ref() != Some(&milestone) {
            let elapsed = brief(now.since(self.started));
            let lead = format!("{elapsed:>6} {:>4}%  ", milestone.weight);
            text += &style.hang(&lead, canary.message());
            for trouble in &milestone.troubles {
                let trouble = style.paint(Tone::Warning, trouble);
                text += &style.hang(&" ".repeat(lead.len()), &trouble);
            }
        }
        self.told = Some(milestone);
        text
    }
}

fn opening(canary: &StoredCanary, revision: &str) -> String {
    let mut text = format!("Waiting for revision {revision} of {}", canary.title());
    let status = &canary.status;
    if let Some(rollout) = status.rollout.as_ref().filter(|r| r.revision == revision) {
        let changes = changes::describe(&rollout.images, &rollout.changes);
        text += &format!(" ({})", changes.join("; "));
        text.extend(status.ends_by.map(|end| format!(". It ends by {end}")));
    }
    text + "."
}

pub fn verdict(title: &str, verdict: &Verdict, style: Style) -> String {
    let reason = verdict.reason.map(|reason| format!(" ({reason})"));
    let outcome = match verdict.outcome {
        Fate::Promoted => style.paint(Tone::Good, verdict.instead.unwrap_or("promoted")),
        Fate::Failed => style.paint(Tone::Bad, format!("failed{}", reason.unwrap_or_default())),
        Fate::Superseded => style.paint(Tone::Warning, "superseded"),
        Fate::TimedOut => style.paint(Tone::Bad, "timed out"),
    };
    style.hang("", &format!("{title} {outcome}: {}", verdict.message))
}

pub fn accepted(title: &str, answer: &CommandAnswer, style: Style) -> String {
    let title = style.paint(Tone::Strong, title);
    style.hang("", &format!("{title}: {}", answer.message))
}

/// The question that `serin force` asks.
pub fn downtime(canary: &StoredCanary, style: Style) -> String {
    style.hang("", &downtime_warning(canary)) + "Accept the downtime? [y/N] "
}

pub(super) fn downtime_warning(canary: &StoredCanary) -> String {
    let status = &canary.status;
    let images = status
        .canary
        .as_ref()
        .map(|side| changes::listed(&side.images));
    let serving = status.primary.as_ref().map_or(0, |side| side.ready);
    format!(
        "If the cluster has no room for {}, every pod of the primary ({} now) may be stopped \
         to make some. {} is then DOWN until a new pod is ready, or until the rollout fails and \
         the old pods are back.",
        images.unwrap_or("the new revision".into()),
        count(serving as usize, "ready pod", "ready pods"),
        canary.title(),
    )
}
