//! YAML as kubectl reads it, within limits.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy};

use super::ReadError;
use crate::text::excerpt;

const MAX_DEPTH: usize = 64;
const MAX_MILLIONS_OF_VALUES: usize = 5;

pub fn documents(text: &str) -> Result<Vec<Value>, ReadError> {
    let values = MAX_MILLIONS_OF_VALUES * 1_000_000;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: values,
            max_events: 2 * values,
            max_documents: values,
            max_aliases: values,
            max_anchors: values,
            max_merge_keys: values,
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
    let pasted = text
        .lines()
        .zip(1..)
        .find_map(invisible)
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
