//! Both sides' requests, side by side, and what the guard makes of them.

use super::style::table;
use super::{Style, Tone};
use crate::api::{EvidenceStatus, GuardFinding, Served, SignalName, SignalStatus};
use crate::text::{grouped, percent, rounded};

pub fn requests(evidence: &EvidenceStatus, is_running: bool) -> Vec<String> {
    let row = |side: &str, served: &Served| {
        vec![
            side.into(),
            grouped(served.requests),
            errors(served).unwrap_or_default(),
            mean(served).unwrap_or_default(),
        ]
    };
    let mut rows = vec![row("canary", &evidence.canary)];
    rows.extend(evidence.primary.iter().map(|served| row("primary", served)));
    let step = evidence
        .step_requests
        .zip(evidence.min_requests)
        .filter(|_| is_running);
    let step = step.map(|(served, needed)| match served {
        // They are counted with the step's checks.
        0 => format!("each step needs {}", grouped(needed)),
        _ => format!(
            "this step has had {} and needs {}",
            grouped(served),
            grouped(needed)
        ),
    });
    table(&rows).into_iter().chain(step).collect()
}

pub fn errors(served: &Served) -> Option<String> {
    let errors = served.errors.filter(|_| served.requests > 0)?;
    let share = percent(errors as f64 / served.requests as f64);
    Some(format!("{} failed ({share})", grouped(errors)))
}

pub fn mean(served: &Served) -> Option<String> {
    Some(format!("{} ms on average", rounded(served.mean_millis?)))
}

fn marked(finding: GuardFinding, message: &str, style: Style) -> String {
    let mark = match finding {
        GuardFinding::Cleared => style.paint(Tone::Good, "✓"),
        GuardFinding::Undecided | GuardFinding::Other(_) => style.paint(Tone::Faint, "?"),
        GuardFinding::NoSource => style.paint(Tone::Warning, "?"),
        GuardFinding::Suspect => style.paint(Tone::Warning, "!"),
        GuardFinding::Worse => style.paint(Tone::Bad, "✗"),
    };
    format!("{mark} {message}")
}

pub fn guard(evidence: &EvidenceStatus, style: Style) -> Vec<String> {
    let Some(guard) = &evidence.guard else {
        return Vec::new();
    };
    let lines = [marked(guard.finding, &guard.message, style)].into_iter();
    lines.chain(guard.would_have.clone()).collect()
}

/// What the signal is called, and what it has found.
pub fn signal_words(signal: &SignalStatus) -> (&'static str, String) {
    let title = match signal.name {
        SignalName::Logs => "Logs",
        SignalName::Memory => "Memory",
        SignalName::By => "By label",
        SignalName::Other(_) => "Signal",
    };
    let is_idle = signal.only_reports && signal.finding.looks_worse();
    (
        title,
        signal.message.clone()
            + if is_idle {
                " That is only reported."
            } else {
                ""
            },
    )
}

pub fn signal(signal: &SignalStatus, style: Style) -> (&'static str, String) {
    let (title, words) = signal_words(signal);
    (title, marked(signal.finding, &words, style))
}
