//! The table of `serin list`.

use textwrap::core::display_width;

use super::position::{self, Expectation};
use super::stored::StoredCanary;
use super::style::{brief, count, table};
use super::{Style, Tone, Urgency, silence};
use crate::time::Timestamp;

const HEADINGS: [&str; 7] = ["", "NAMESPACE", "NAME", "PHASE", "WEIGHT", "REASON", "TIME"];
/// In this order, columns make way for names, which are never cut.
const EXPENDABLE: [&str; 3] = ["PHASE", "TIME", "WEIGHT"];

/// `namespace` is `None` for all of them.
pub fn list(
    canaries: &[StoredCanary],
    namespace: Option<&str>,
    now: Timestamp,
    style: Style,
) -> String {
    if canaries.is_empty() {
        return match namespace {
            Some(namespace) => format!("No Canaries in namespace {namespace}. Try -A.\n"),
            None => "No Canaries.\n".into(),
        };
    }
    let headings = HEADINGS.map(|heading| style.paint(Tone::Faint, heading));
    let rows = canaries.iter().map(|canary| cells(canary, now, style));
    let rows: Vec<_> = [headings].into_iter().chain(rows).collect();
    let mut hidden = Vec::from_iter(namespace.map(|_| "NAMESPACE"));
    let mut expendable = EXPENDABLE.into_iter();
    loop {
        let shown = |row: &[String; 7]| {
            let cells = row.iter().zip(HEADINGS);
            let cells = cells.filter(|(_, heading)| !hidden.contains(heading));
            cells.map(|(cell, _)| cell.clone()).collect()
        };
        let lines = table(&rows.iter().map(shown).collect::<Vec<_>>());
        let is_too_wide = lines.iter().any(|line| display_width(line) > style.width);
        match expendable.next().filter(|_| is_too_wide) {
            Some(heading) => hidden.push(heading),
            None => return lines.join("\n") + "\n" + &warning(canaries, now, style),
        }
    }
}

/// Goes below the table while the controller is silent.
fn warning(canaries: &[StoredCanary], now: Timestamp, style: Style) -> String {
    let silent = canaries
        .iter()
        .filter_map(|it| Some((it, silence(it, now)?)));
    let (split, whole): (Vec<_>, Vec<_>) = silent.partition(|(_, silence)| silence.is_split);
    let told = match split.first() {
        Some((
            StoredCanary {
                name, namespace, ..
            },
            _,
        )) => format!(
            "The controller is silent, and the traffic of {} is split. To see how to return it by \
             hand, run `serin status {name} -n {namespace}`.",
            count(split.len(), "Canary", "Canaries")
        ),
        None if whole.is_empty() => return String::new(),
        None => "The controller is silent. Check that it runs.".into(),
    };
    format!("\n{}", style.hang("", &style.paint(Tone::Bad, told)))
}

/// The one time that says most: to the start, the end or a deadline, or since the last change.
pub fn timing(canary: &StoredCanary, now: Timestamp) -> String {
    let (status, urgency) = (&canary.status, Urgency::of(canary, now));
    let silence = silence(canary, now);
    let expected = match position::expectation(status, now) {
        Some(Expectation::End(end)) if urgency == Urgency::Working => Some(end),
        _ => None,
    };
    match (&status.waiting, &status.rollout) {
        _ if let Some(silence) = &silence => format!("{} overdue", brief(silence.lasted)),
        (_, Some(rollout)) if let Some(hold) = &rollout.hold => {
            match hold.expected_start.filter(|start| *start > now) {
                Some(start) => format!("starts in ~{}", brief(start.since(now))),
                None => format!("held for {}", brief(now.since(rollout.start))),
            }
        }
        _ if let Some(end) = expected => format!("ends in ~{}", brief(end.since(now))),
        (Some(waiting), _) => format!(
            "{} left",
            brief(
                status
                    .next_deadline()
                    .unwrap_or(waiting.deadline)
                    .since(now)
            )
        ),
        (None, Some(rollout)) => format!("{} so far", brief(now.since(rollout.start))),
        (None, None) => status
            .history
            .first()
            .map(|past| past.end)
            .or(status.last_transition_time)
            .map_or("-".into(), |at| format!("{} ago", brief(now.since(at)))),
    }
}

fn cells(canary: &StoredCanary, now: Timestamp, style: Style) -> [String; 7] {
    let (status, urgency) = (&canary.status, Urgency::of(canary, now));
    let mark = if urgency <= Urgency::Watch { "!" } else { "" };
    let reason = match silence(canary, now) {
        Some(_) => Some("ControllerSilent".into()),
        None => status.reason.map(|reason| reason.to_string()),
    };
    [
        style.paint(urgency.tone(), mark),
        canary.namespace.clone(),
        canary.name.clone(),
        status.phase.map_or("-".into(), |phase| phase.to_string()),
        format!("{}%", status.canary_weight),
        style.paint(urgency.tone(), reason.unwrap_or("NoController".into())),
        timing(canary, now),
    ]
}
