//! YAML as kubectl reads it, within limits.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy};

use super::ReadError;
use crate::text::excerpt;

const MAX_DEPTH: usize = 64;
const MAX_MILLIONS_OF_VALUES: usize = 5;
pub const LEAST_BYTES_TO_DIVIDE: usize = 1 << 20;
/// Not the number of cores, so that every machine reads a file alike.
const MAX_PARTS: usize = 4;

/// Divides a large text between documents, and gives nothing for a small one. Each part begins with
/// an empty line for each line before it, so that its lines keep their numbers.
pub fn parts(text: &str) -> Vec<String> {
    if text.len() < LEAST_BYTES_TO_DIVIDE {
        return Vec::new();
    }
    // In YAML, such a line begins a document wherever it stands.
    let markers = text.match_indices("\n---").map(|(at, _)| at + 1);
    let markers = markers.filter(|at| text[at + 3..].starts_with([' ', '\r', '\n']));
    let (mut parts, mut start, mut lines) = (Vec::new(), 0, 0);
    for end in markers.chain([text.len()]) {
        if end - start > text.len() / MAX_PARTS || end == text.len() {
            let part = &text[start..end];
            parts.push("\n".repeat(lines) + part);
            lines += part.matches('\n').count() + part.matches('\r').count();
            lines -= part.matches("\r\n").count();
            start = end;
        }
    }
    parts
}

/// `text` is one of this many `parts`, which share the limits on size.
pub fn documents(text: &str, parts: usize) -> Result<Vec<Value>, ReadError> {
    let values = MAX_MILLIONS_OF_VALUES * 1_000_000 / parts;
    let usual = serde_saphyr::Budget::default();
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: values,
            max_events: 2 * values,
            max_documents: values,
            max_aliases: values,
            max_anchors: values,
            max_merge_keys: values,
            max_total_scalar_bytes: usual.max_total_scalar_bytes / parts,
            max_recorded_anchor_events: usual.max_recorded_anchor_events / parts,
            max_recorded_anchor_bytes: usual.max_recorded_anchor_bytes / parts,
            enforce_alias_anchor_ratio: false,
        },
        // Charts often repeat a label. The outline finds the repeats in Serin's own kinds.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| ReadError {
        line: error.location().map(|at| at.line()),
        problem: explain(&error, text),
    })
}

fn explain(error: &Error, text: &str) -> String {
    match error {
        Error::AliasError { error, .. } => explain(error, text),
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => format!("it nests deeper than {MAX_DEPTH} levels, which no manifest needs"),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
            "it has over {MAX_MILLIONS_OF_VALUES} million values, or its aliases expand too far; \
             split it"
        ),
        _ => {
            let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let hint = hint(text).unwrap_or_default();
            format!("it is not valid YAML: {}{hint}", excerpt(&cause, 300))
        }
    }
}

/// These fail far from their cause, or with one that nobody can see.
fn hint(text: &str) -> Option<String> {
    let first = |is_cause: fn(&str) -> bool| text.lines().position(is_cause).map(|index| index + 1);
    let invisible =
        |(line, number): (&str, usize)| Some((number, line.chars().find_map(invisible_name)?));
    let pasted = (text.lines().zip(1..).find_map(invisible))
        .map(|(line, name)| format!("; line {line} has a {name}, so retype it"));
    let template = first(|line| line.contains("{{") && line.contains(".Values"))
        .map(|line| format!("; line {line} is a Helm template, so pipe in `helm template`"));
    pasted.or(template)
}

/// For the characters that web pages and word processors put where a space was typed.
pub fn invisible_name(c: char) -> Option<String> {
    match c {
        '\u{a0}' => Some("no-break space".into()),
        '\u{200b}' | '\u{2060}' => Some("zero-width space".into()),
        _ if c.is_whitespace() && !c.is_ascii() => {
            Some(format!("Unicode space (U+{:04X})", u32::from(c)))
        }
        _ => None,
    }
}
