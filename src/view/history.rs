//! The text of `serin history`.

use super::stored::StoredCanary;
use super::style::{brief, pad};
use super::{Style, Tone, changes};
use crate::api::{CommandAnswer, Outcome, WatchOutcome};
use crate::text::grouped;
use crate::time::Timestamp;

const INDENT: &str = "     ";

/// Newest first, each rollout with the commands that it got.
pub fn history(canary: &StoredCanary, now: Timestamp, style: Style) -> String {
    let status = &canary.status;
    let commands = |wanted: &dyn Fn(u32) -> bool| -> String {
        let answers = status.commands.iter().rev();
        let answers = answers.filter(|answer| wanted(answer.attempt));
        answers.map(|answer| command(answer, style)).collect()
    };
    let entry = |attempt: u32, heading: String, lines: Vec<String>| {
        let number = pad(&format!("#{attempt} "), INDENT.len());
        let lines: String = lines.iter().map(|line| style.hang(INDENT, line)).collect();
        style.hang(&number, &heading) + &lines + &commands(&|of| of == attempt)
    };
    let running = status.rollout.iter().map(|rollout| {
        let (start, age) = (rollout.start, brief(now.since(rollout.start)));
        let heading = format!(
            "{} since {start}, {age} so far",
            style.paint(Tone::Active, "Running")
        );
        let lines = changes::describe(&rollout.images, &rollout.changes);
        entry(status.attempt, heading, lines)
    });
    let ended = status.history.iter().map(|past| {
        let tone = match past.outcome {
            Outcome::Succeeded => Tone::Good,
            Outcome::Failed => Tone::Bad,
            Outcome::Superseded | Outcome::Reverted | Outcome::Other(_) => Tone::Warning,
        };
        let (outcome, reason) = (past.outcome.to_string(), past.reason.to_string());
        let end = if outcome == reason {
            outcome
        } else {
            format!("{outcome} · {reason}")
        };
        let (end, took) = (style.paint(tone, end), brief(past.end.since(past.start)));
        let mut lines = changes::describe(&past.images, &past.changes);
        lines.push(past.message.clone());
        lines.extend(past.requests.map(|count| {
            format!(
                "Requests of the canary that this rests on: {}.",
                grouped(count)
            )
        }));
        lines.extend(past.guard.clone());
        lines.extend(past.watch.and_then(watch_words).map(String::from));
        entry(
            past.attempt,
            format!("{end} at {}, after {took}", past.end),
            lines,
        )
    });
    let mut entries: Vec<_> = running.chain(ended).collect();
    if entries.is_empty() {
        entries.push(format!("{} has had no rollout yet.\n", canary.title()));
    }
    let is_listed = |attempt| {
        status.rollout.is_some() && attempt == status.attempt
            || status.history.iter().any(|past| past.attempt == attempt)
    };
    let others = commands(&|attempt| !is_listed(attempt));
    if !others.is_empty() {
        entries.push(format!("Earlier commands\n{others}"));
    }
    if status.commands.iter().any(|answer| answer.author.is_some()) {
        entries.push("Each author is as stated by the client.\n".into());
    }
    entries.join("\n")
}

/// A failure is in the rollout's own message.
pub(super) fn watch_words(watch: WatchOutcome) -> Option<&'static str> {
    match watch {
        WatchOutcome::Running => Some("It is still watched."),
        WatchOutcome::Passed => Some("It passed the watch after its promotion."),
        WatchOutcome::NoData => Some("No check had data in the watch after its promotion."),
        WatchOutcome::Interrupted => Some("The watch after its promotion was cut short."),
        WatchOutcome::Failed | WatchOutcome::Other(_) => None,
    }
}

fn command(answer: &CommandAnswer, style: Style) -> String {
    let action = answer.action.map_or("?".into(), |verb| verb.to_string());
    let action = if answer.accepted {
        style.paint(Tone::Strong, action)
    } else {
        style.paint(Tone::Warning, format!("{action}, refused"))
    };
    let (at, message) = (answer.at, &answer.message);
    let author = answer.author.as_ref().map(|author| format!(" by {author}"));
    // The answer to `start` quotes its reason.
    let reason = answer.reason.as_ref().filter(|it| !message.ends_with(*it));
    let reason = reason.map(|reason| format!(" Reason: \"{reason}\"."));
    let [author, reason] = [author, reason].map(Option::unwrap_or_default);
    let line = format!("{at} {action}{author}: {message}{reason}");
    style.hang(&format!("{INDENT}> "), &line)
}
