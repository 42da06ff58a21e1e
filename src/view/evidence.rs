//! Both sides' requests, side by side, and what the guard makes of them.

use super::style::table;
use super::{Style, Tone};
use crate::api::{EvidenceStatus, GuardFinding, Served};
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

pub fn guard(evidence: &EvidenceStatus, style: Style) -> Vec<String> {
    let Some(guard) = &evidence.guard else {
        return Vec::new();
    };
    let mark = match guard.finding {
        GuardFinding::Cleared => style.paint(Tone::Good, "✓"),
        GuardFinding::Undecided | GuardFinding::Other(_) => style.paint(Tone::Faint, "?"),
        GuardFinding::Suspect => style.paint(Tone::Warning, "!"),
        GuardFinding::Worse => style.paint(Tone::Bad, "✗"),
    };
    let lines = [format!("{mark} {}", guard.message)].into_iter();
    lines.chain(guard.would_have.clone()).collect()
}
