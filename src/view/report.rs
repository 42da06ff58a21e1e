//! A rollout's record as Markdown, for an incident review or a pull request.

use super::changes;
use super::markdown::{code, fenced, table, text};
use super::stored::StoredCanary;
use super::style::{brief, count};
use crate::api::{
    CheckOutcome, CheckSeries, CommandAnswer, GateOutcome, PodSide, RecordSource, RolloutRecord,
    Served, StepKind, StepRecord,
};
use crate::text::{grouped, percent, rounded};
use crate::time::Timestamp;

/// Of one metric in one step. The JSON has them all.
const MAX_VALUES_SHOWN: usize = 12;

pub fn report(canary: &StoredCanary, record: &RolloutRecord) -> String {
    let sections = [
        ("What changed", what_changed(record)),
        ("Steps", steps(record)),
        ("Checks", checks(record)),
        ("Requests", requests(canary, record)),
        ("Signals", signals(record)),
        ("Gates", gates(record)),
        ("Pod problems", problems(record)),
        ("Commands", commands(record)),
        ("Events", events(record)),
        ("What this report lacks", lacks(record)),
    ];
    let mut blocks = summary(canary, record);
    for (heading, mut body) in sections {
        body.retain(|block| !block.is_empty());
        blocks.extend((!body.is_empty()).then(|| format!("## {heading}")));
        blocks.extend(body);
    }
    blocks.join("\n\n") + "\n"
}

fn summary(canary: &StoredCanary, record: &RolloutRecord) -> Vec<String> {
    let (state, message) = match &record.end {
        Some(end) => {
            let (outcome, reason) = (end.outcome.to_string(), end.reason.to_string());
            let reason = (reason != outcome).then(|| format!(" ({reason})"));
            (outcome + &reason.unwrap_or_default(), end.message.as_str())
        }
        None => ("Running".into(), canary.message()),
    };
    let mut facts = vec![format!("- Revision: {}", code(&record.revision))];
    let previous = record.previous_revision.iter();
    facts.extend(previous.map(|it| format!("- Promoted before it: {}", code(it))));
    facts.extend(
        record
            .images
            .iter()
            .map(|image| format!("- Image: {}", code(image))),
    );
    facts.push(format!("- Started: {}", record.start));
    facts.push(match &record.end {
        Some(end) => format!("- Ended: {}, after {}", end.at, since_start(record, end.at)),
        None => format!("- As of: {}", record.updated),
    });
    let (title, number) = (text(&canary.title()), record.number);
    let heading = format!("# Rollout {number} of {title}: {state}");
    let blocks = [heading, text(message), facts.join("\n")];
    blocks
        .into_iter()
        .chain(caveat(record).map(String::from))
        .collect()
}

pub fn caveat(record: &RolloutRecord) -> Option<&'static str> {
    (record.source == RecordSource::Status).then_some(
        "No stored record of this rollout could be read, so this report has only what the Canary's \
         status says.",
    )
}

fn since_start(record: &RolloutRecord, at: Timestamp) -> String {
    brief(at.since(record.start))
}

/// The time of day, and the time into the rollout.
pub fn when(record: &RolloutRecord, at: Timestamp) -> String {
    let (full, start) = (at.to_string(), record.start.to_string());
    let day = start.split_inclusive('T').next().unwrap_or_default();
    let shown = full.strip_prefix(day).unwrap_or(&full);
    format!("{shown} (+{})", since_start(record, at))
}

fn what_changed(record: &RolloutRecord) -> Vec<String> {
    if !record.is_compared {
        let lines = changes::describe(&record.images, &record.changes);
        return vec![bullets(lines.iter().map(|line| text(line)))];
    }
    let value = |value: &Option<String>| value.as_deref().map_or("not set".into(), code);
    let fields = record
        .diff
        .iter()
        .map(|field| [code(&field.path), value(&field.before), value(&field.after)]);
    let keys = |keys: &[String]| {
        keys.iter()
            .map(|key| code(key))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let configs = record.configs.iter().map(|config| {
        let [added, changed, removed] =
            [&config.added, &config.changed, &config.removed].map(|it| keys(it));
        [code(&config.name), added, changed, removed]
    });
    let headings = ["Config", "Keys added", "Keys changed", "Keys removed"];
    vec![
        table(["Field", "Before", "After"], fields),
        table(headings, configs),
    ]
}

pub fn step_name(step: &StepRecord) -> String {
    match (step.kind, step.iteration) {
        (StepKind::Start, _) => "start".into(),
        (StepKind::Promotion, _) => "promotion".into(),
        (StepKind::Other(word), _) => word.to_string(),
        (StepKind::Analysis, _) if let Some(name) = &step.name => name.clone(),
        (StepKind::Analysis, Some(iteration)) => format!("iteration {iteration}"),
        (StepKind::Analysis, None) if step.weight == 0 => "mirror".into(),
        (StepKind::Analysis, None) => format!("{}%", step.weight),
    }
}

fn steps(record: &RolloutRecord) -> Vec<String> {
    let rows = record.steps.iter().map(|step| {
        let took = step.end.map(|end| brief(end.since(step.start)));
        let took = took.unwrap_or("running".into());
        [text(&step_name(step)), when(record, step.start), took]
    });
    vec![table(["Step", "Began", "Took"], rows)]
}

fn bounds(min: Option<f64>, max: Option<f64>) -> String {
    match (min, max) {
        (Some(min), Some(max)) => format!("{min} to {max}"),
        (Some(min), None) => format!("at least {min}"),
        (None, Some(max)) => format!("at most {max}"),
        (None, None) => "none".into(),
    }
}

/// Rounded for reading, unless that would carry it across a bound.
fn number(value: f64, min: Option<f64>, max: Option<f64>) -> String {
    let passes = |value| min.is_none_or(|min| value >= min) && max.is_none_or(|max| value <= max);
    let short: f64 = format!("{value:.4e}").parse().unwrap_or(value);
    if passes(short) == passes(value) {
        short.to_string()
    } else {
        value.to_string()
    }
}

fn judged(value: Option<String>, outcome: CheckOutcome) -> String {
    match (outcome, value) {
        (CheckOutcome::Passed, Some(value)) => value,
        (CheckOutcome::Passed, None) => "passed without a value".into(),
        (CheckOutcome::Failed, Some(value)) => format!("**{value} (failed)**"),
        (CheckOutcome::Failed, None) => "**failed without a value**".into(),
        (CheckOutcome::NoData, _) => "no data".into(),
        (CheckOutcome::Unavailable, _) => "unavailable".into(),
        (CheckOutcome::Settling, _) => "settling".into(),
        (CheckOutcome::Suspect | CheckOutcome::Held | CheckOutcome::Reported, value) => {
            let value = value.unwrap_or("no value".into());
            format!("**{value} ({})**", super::checks::outcome_word(outcome))
        }
        (CheckOutcome::Other(word), _) => word.to_string(),
    }
}

/// The latest values, and every earlier one that failed.
fn values(series: &CheckSeries) -> String {
    let earlier = series.values.len().saturating_sub(MAX_VALUES_SHOWN);
    let shown = series.values.iter().enumerate();
    let shown = shown.filter(|(index, it)| *index >= earlier || it.outcome.is_bad());
    let shown = shown.map(|(_, it)| {
        let value = it.value.map(|it| number(it, series.min, series.max));
        judged(value, it.outcome)
    });
    let mut shown = Vec::from_iter(shown);
    let more = series.values.len() - shown.len();
    shown.extend((more > 0).then(|| format!("and {more} earlier")));
    shown.join(", ")
}

fn checks(record: &RolloutRecord) -> Vec<String> {
    let rows = record.steps.iter().flat_map(|step| {
        let row = |it: &CheckSeries| {
            let bounds = bounds(it.min, it.max);
            [text(&step_name(step)), text(&it.name), bounds, values(it)]
        };
        step.checks.iter().map(row)
    });
    let by_step = table(["Step", "Metric", "Bounds", "Values"], rows);
    if !by_step.is_empty() {
        return vec![by_step];
    }
    let rows = record.checks.iter().map(|it| {
        let number = |value: &f64| number(*value, it.min, it.max);
        let latest = judged(it.value.as_ref().map(number), it.outcome);
        let trend = it.trend.iter().map(number).collect::<Vec<_>>().join(", ");
        [text(&it.name), bounds(it.min, it.max), latest, trend]
    });
    vec![table(["Metric", "Bounds", "Result", "Last values"], rows)]
}

fn requests(canary: &StoredCanary, record: &RolloutRecord) -> Vec<String> {
    let Some(evidence) = &record.evidence else {
        let mut history = canary.status.history.iter();
        let past = history.find(|past| past.attempt == record.number);
        let served = past.and_then(|past| past.requests).map(grouped);
        let served = served.map(|served| format!("Requests that the canary served: {served}."));
        let guard = past.and_then(|past| past.guard.as_deref()).map(text);
        return served.into_iter().chain(guard).collect();
    };
    let row = |side: &str, served: &Served| {
        let errors = served.errors.filter(|_| served.requests > 0).map(|errors| {
            let share = percent(errors as f64 / served.requests as f64);
            format!("{} ({share})", grouped(errors))
        });
        let mean = served.mean_millis.map(|it| format!("{} ms", rounded(it)));
        let [errors, mean] = [errors, mean].map(|cell| cell.unwrap_or("unknown".into()));
        [side.into(), grouped(served.requests), errors, mean]
    };
    let primary = evidence.primary.iter().map(|it| row("primary", it));
    let rows = [row("canary", &evidence.canary)].into_iter().chain(primary);
    let mut blocks = vec![table(["Side", "Requests", "Failed", "Mean time"], rows)];
    if let Some(guard) = &evidence.guard {
        let (finding, message) = (guard.finding, text(&guard.message));
        blocks.push(format!("The guard's finding: {finding}. {message}"));
        blocks.extend(guard.would_have.as_deref().map(text));
    }
    blocks
}

fn signals(record: &RolloutRecord) -> Vec<String> {
    let rows = record.signals.iter().map(|signal| {
        let (title, words) = super::evidence::signal_words(signal);
        [title.into(), signal.finding.to_string(), text(&words)]
    });
    vec![table(["Signal", "Finding", "What it saw"], rows)]
}

pub fn gate_outcome(outcome: GateOutcome) -> &'static str {
    match outcome {
        GateOutcome::Waiting => "waiting",
        GateOutcome::Opened => "opened by its endpoint",
        GateOutcome::Approved => "approved by command",
        GateOutcome::Skipped => "skipped by command",
        GateOutcome::Expired => "expired",
        GateOutcome::Proceeded => "expired, and the rollout went on",
        GateOutcome::Passed => "passed",
        GateOutcome::Abandoned => "still shut when the rollout ended",
        GateOutcome::Other(_) => "unknown",
    }
}

fn gates(record: &RolloutRecord) -> Vec<String> {
    let rows = record.gates.iter().map(|gate| {
        let outcome = gate_outcome(gate.outcome);
        let waited = brief(gate.left.unwrap_or(record.updated).since(gate.reached));
        let answers = gate
            .answers
            .iter()
            .map(|it| text(&it.text))
            .collect::<Vec<_>>()
            .join("; ");
        let reached = when(record, gate.reached);
        [code(&gate.id), reached, waited, outcome.into(), answers]
    });
    let headings = ["Gate", "Reached", "Waited", "Outcome", "Answers while shut"];
    vec![table(headings, rows)]
}

pub fn side_name(side: PodSide) -> &'static str {
    match side {
        PodSide::Canary => "canary",
        PodSide::Primary => "primary",
        PodSide::Other(_) => "app",
    }
}

fn problems(record: &RolloutRecord) -> Vec<String> {
    let problems = record.problems.iter().map(|seen| {
        let (problem, side) = (&seen.problem, side_name(seen.side));
        let pods = count(problem.pods as usize, "pod", "pods");
        let mut facts = vec![format!("{pods} of the {side}")];
        facts.extend(
            problem
                .container
                .iter()
                .map(|name| format!("container {}", code(name))),
        );
        facts.extend(problem.exit_code.map(|it| format!("exit code {it}")));
        let is_timed = record.source == RecordSource::Recorded;
        facts.extend(is_timed.then(|| format!("from {}", when(record, seen.first_seen))));
        let (reason, message) = (problem.reason, text(&problem.message));
        format!("**{reason}**, {}: {message}", facts.join(", "))
    });
    let mut blocks = vec![bullets(problems)];
    for log in &record.logs {
        let (container, pod, side) = (code(&log.container), code(&log.pod), side_name(log.side));
        blocks.push(format!(
            "The last lines of container {container} in the {side}'s pod {pod}:"
        ));
        blocks.push(fenced(&log.lines));
    }
    blocks
}

fn commands(record: &RolloutRecord) -> Vec<String> {
    let row = |answer: &CommandAnswer| {
        let action = answer.action.map_or("?".into(), |verb| verb.to_string());
        [
            when(record, answer.at),
            action + if answer.accepted { "" } else { " (refused)" },
            answer.author.as_deref().map_or("not stated".into(), text),
            answer.reason.as_deref().map_or("none given".into(), text),
            text(&answer.message),
        ]
    };
    let headings = ["Time", "Command", "Author", "Reason", "Answer"];
    let has_author = record.commands.iter().any(|it| it.author.is_some());
    let caveat = has_author.then(|| {
        "Each author is as stated by the client. The API server's audit log can confirm it.".into()
    });
    let rows = table(headings, record.commands.iter().map(row));
    [rows].into_iter().chain(caveat).collect()
}

fn events(record: &RolloutRecord) -> Vec<String> {
    let rows = record.events.iter().map(|event| {
        let reason = if event.is_warning {
            format!("**{}**", event.reason)
        } else {
            event.reason.to_string()
        };
        [when(record, event.at), reason, text(&event.message)]
    });
    vec![table(["Time", "Reason", "Message"], rows)]
}

fn lacks(record: &RolloutRecord) -> Vec<String> {
    vec![bullets(omissions(record).iter().map(|it| text(it)))]
}

/// What the record lacks and why, as sentences.
pub fn omissions(record: &RolloutRecord) -> Vec<String> {
    let limit = RolloutRecord::MAX_BYTES / 1024;
    let omitted = record.omitted.iter().map(|(part, amount)| {
        let noun = part.noun();
        format!("To keep the record within {limit} KiB, {amount} of its {noun} were left out.")
    });
    record.gaps.iter().cloned().chain(omitted).collect()
}

fn bullets(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items.map(|item| format!("- {item}"))).join("\n")
}
