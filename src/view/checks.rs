//! Each metric against its bounds, with its trend.

use super::style::table;
use super::{Style, Tone};
use crate::api::{Check, CheckOutcome};
use crate::text::excerpt;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_NAME_BYTES: usize = 28;
/// `-o yaml` has all of it.
const MAX_QUERY_BYTES: usize = 400;

/// Those that do not pass come first.
pub fn lines(checks: &[Check], style: Style) -> Vec<String> {
    let mut checks: Vec<_> = checks.iter().collect();
    checks.sort_by_key(|check| check.outcome == CheckOutcome::Passed);
    let rows: Vec<_> = checks.iter().map(|check| cells(check, style)).collect();
    let mut lines = Vec::new();
    for (check, row) in checks.iter().zip(table(&rows)) {
        lines.push(row);
        // The row says all there is about a value that is out of bounds.
        let is_plain = check.outcome == CheckOutcome::Failed && check.value.is_some();
        lines.extend(check.message.iter().filter(|_| !is_plain).cloned());
        lines.extend(check.query.iter().map(|query| {
            style.paint(
                Tone::Faint,
                format!("query: {}", excerpt(query, MAX_QUERY_BYTES)),
            )
        }));
    }
    lines
}

fn cells(check: &Check, style: Style) -> Vec<String> {
    let (mark, tone) = match check.outcome {
        CheckOutcome::Passed => ("✓", Tone::Good),
        CheckOutcome::Failed | CheckOutcome::Held => ("✗", Tone::Bad),
        CheckOutcome::Suspect | CheckOutcome::Reported => ("!", Tone::Warning),
        CheckOutcome::NoData | CheckOutcome::Unavailable | CheckOutcome::Other(_) => {
            ("?", Tone::Warning)
        }
        CheckOutcome::Settling => ("…", Tone::Faint),
    };
    let word = outcome_word(check.outcome);
    let name = excerpt(&check.name, MAX_NAME_BYTES);
    let value = check.value.map_or(word.into(), |v| measured(v, check));
    vec![
        format!("{} {name}", style.paint(tone, mark)),
        style.paint(tone, value),
        bounds(check.min, check.max),
        style.paint(tone, trend(check)),
    ]
    .into_iter()
    .chain(
        check
            .primary
            .map(|value| format!("primary {}", measured(value, check))),
    )
    .chain(
        matches!(
            check.outcome,
            CheckOutcome::Suspect | CheckOutcome::Held | CheckOutcome::Reported
        )
        .then(|| word.into()),
    )
    .collect()
}

pub fn outcome_word(outcome: CheckOutcome) -> &'static str {
    match outcome {
        CheckOutcome::Passed => "passed",
        CheckOutcome::Failed => "failed",
        CheckOutcome::NoData => "no data",
        CheckOutcome::Unavailable => "unavailable",
        CheckOutcome::Settling => "settling",
        CheckOutcome::Suspect => "suspect",
        CheckOutcome::Held => "held for approval",
        CheckOutcome::Reported => "only reported",
        CheckOutcome::Other(_) => "unknown",
    }
}

pub fn bounds(min: Option<f64>, max: Option<f64>) -> String {
    match (min.map(exact), max.map(exact)) {
        (Some(min), Some(max)) => format!("{min} to {max}"),
        (Some(min), None) => format!("min {min}"),
        (None, Some(max)) => format!("max {max}"),
        (None, None) => "any".into(),
    }
}

pub fn exact(number: f64) -> String {
    if number == 0.0 || (1e-5..1e12).contains(&number.abs()) {
        number.to_string()
    } else {
        format!("{number:e}")
    }
}

/// Four digits, or as many more as it takes to stay on its own side of the bounds.
pub fn measured(value: f64, check: &Check) -> String {
    let side = |value| [check.min, check.max].map(|bound| bound?.partial_cmp(&value));
    let rounded = (3..17).filter_map(|places| format!("{value:.places$e}").parse().ok());
    let mut faithful = rounded.filter(|rounded| side(*rounded) == side(value));
    exact(faithful.next().unwrap_or(value))
}

/// The scale takes in the bounds, so that noise far from them looks flat.
fn trend(check: &Check) -> String {
    let scale = || check.trend.iter().chain(&check.min).chain(&check.max);
    let low = scale().copied().fold(f64::INFINITY, f64::min);
    let high = scale().copied().fold(f64::NEG_INFINITY, f64::max);
    let bar = |value: &f64| {
        let level = ((value - low) / (high - low) * 7.0).round() as usize;
        BARS.get(level).unwrap_or(&'█')
    };
    check.trend.iter().map(bar).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_least_99(trend: &[f64]) -> Check {
        Check {
            name: "rate".into(),
            outcome: CheckOutcome::Passed,
            value: None,
            primary: None,
            trend: trend.into(),
            min: Some(99.0),
            max: None,
            message: None,
            query: None,
        }
    }

    #[test]
    fn rounding_never_hides_a_breach() {
        let shown = [99.123456, 98.999912, 99.0, 1e300].map(|v| measured(v, &at_least_99(&[])));
        assert_eq!(shown, ["99.12", "98.9999", "99", "1e300"]);
    }

    #[test]
    fn a_trend_is_scaled_to_the_bound() {
        assert_eq!(trend(&at_least_99(&[100.0, 99.99, 99.5, 99.0])), "██▅▁");
        assert_eq!(trend(&at_least_99(&[99.0, 99.0])), "▁▁");
    }
}
