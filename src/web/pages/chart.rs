//! One metric's values against its bounds. Positions are percentages, so a chart fits any width.

use askama::Template;

use super::{Badge, Look};
use crate::api::{Check, CheckOutcome, RolloutRecord};
use crate::time::Timestamp;
use crate::view::checks::{bounds, exact, measured, outcome_word};
use crate::view::report::step_name;

const LEFT: f64 = 4.0;
const RIGHT: f64 = 96.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = 70.0;
const MAX_POINTS: usize = 120;
/// A step's name is left out if it would be nearer than this to the one before.
const LABEL_WIDTH: f64 = 9.0;
const LABEL_HEIGHT: f64 = 8.0;

#[derive(Template)]
#[template(path = "parts/chart.html", config = "src/web/askama.toml")]
pub struct Chart {
    check: Check,
    latest: Badge,
    bounds: String,
    limits: Vec<Limit>,
    /// The height and value of each end of the scale that is no bound.
    extremes: Vec<(f64, String)>,
    points: Vec<Point>,
    /// Where each step begins, and its name.
    steps: Vec<(f64, String)>,
}

impl askama::filters::HtmlSafe for Chart {}

struct Limit {
    y: f64,
    is_max: bool,
    label: String,
}

struct Point {
    x: f64,
    y: f64,
    has_failed: bool,
    /// The value in words, for those who point at it or cannot see it.
    label: String,
}

struct Reading {
    value: f64,
    has_failed: bool,
    /// With the name of its step. Status alone has neither.
    taken: Option<(Timestamp, String)>,
}

fn readings(check: &Check, record: &RolloutRecord) -> Vec<Reading> {
    let recorded = record.steps.iter().flat_map(|step| {
        let series = step
            .checks
            .iter()
            .filter(|series| series.name == check.name);
        series
            .flat_map(|series| &series.values)
            .filter_map(|taken| {
                Some(Reading {
                    value: taken.value?,
                    has_failed: taken.outcome.is_bad(),
                    taken: Some((taken.at, step_name(step))),
                })
            })
    });
    let mut readings: Vec<_> = recorded.collect();
    if readings.len() < check.trend.len() {
        let has_failed = |value| {
            check.min.is_some_and(|min| value < min) || check.max.is_some_and(|max| value > max)
        };
        let reading = |&value: &f64| Reading {
            value,
            has_failed: has_failed(value),
            taken: None,
        };
        readings = check.trend.iter().map(reading).collect();
    }
    readings.split_off(readings.len().saturating_sub(MAX_POINTS))
}

/// From `start` to `end` as `part` goes from 0 to `whole`. With no room to go, it is the middle.
fn between(start: f64, end: f64, part: f64, whole: f64) -> f64 {
    let share = Some(part / whole)
        .filter(|share| share.is_finite())
        .unwrap_or(0.5);
    ((start + (end - start) * share) * 10.0).round() / 10.0
}

impl Chart {
    /// The scale takes in the bounds, so that noise far from them looks flat.
    pub fn new(check: &Check, record: &RolloutRecord) -> Self {
        let readings = readings(check, record);
        let scale = || {
            readings
                .iter()
                .map(|reading| reading.value)
                .chain(check.min)
                .chain(check.max)
        };
        let low = scale().fold(f64::INFINITY, f64::min);
        let high = scale().fold(f64::NEG_INFINITY, f64::max);
        let y = |value: f64| between(BOTTOM, TOP, value - low, high - low);
        let x = |index: f64| between(LEFT, RIGHT, index, readings.len() as f64);

        let mut steps: Vec<(f64, String)> = Vec::new();
        let mut points = Vec::new();
        let mut last_step = None;
        for (index, reading) in readings.iter().enumerate() {
            let mut label = measured(reading.value, check);
            label.extend(reading.has_failed.then_some(", out of bounds"));
            if let Some((at, step)) = &reading.taken {
                label += &format!(", in step {step}, at {at}");
                let (start, name) = (x(index as f64), step.replace("iteration ", "#"));
                let has_room = steps
                    .last()
                    .is_none_or(|(last, _)| start - last >= LABEL_WIDTH);
                if last_step.replace(step) != Some(step) && has_room {
                    steps.push((start, name));
                }
            }
            points.push(Point {
                x: x(index as f64 + 0.5),
                y: y(reading.value),
                has_failed: reading.has_failed,
                label,
            });
        }
        let limits = [(check.min, false, "min"), (check.max, true, "max")].into_iter();
        let limits = limits.filter_map(|(bound, is_max, word)| {
            Some(Limit {
                y: y(bound?),
                is_max,
                label: format!("{word} {}", exact(bound?)),
            })
        });
        let is_apart = |value, bound: Option<f64>| {
            bound.is_none_or(|bound| (y(value) - y(bound)).abs() >= LABEL_HEIGHT)
        };
        let extremes = [(low, "lowest", check.min), (high, "highest", check.max)].into_iter();
        let extremes = extremes.filter(|&(value, _, bound)| {
            low < high && is_apart(value, bound) && ![check.min, check.max].contains(&Some(value))
        });
        Self {
            extremes: extremes
                .map(|(value, word, _)| (y(value), format!("{word} {}", measured(value, check))))
                .collect(),
            check: check.clone(),
            latest: latest(check),
            bounds: bounds(check.min, check.max),
            limits: limits.collect(),
            points,
            steps,
        }
    }
}

fn latest(check: &Check) -> Badge {
    let look = match check.outcome {
        CheckOutcome::Passed => Look::Good,
        CheckOutcome::Failed | CheckOutcome::Held => Look::Bad,
        CheckOutcome::Suspect | CheckOutcome::Reported => Look::Warning,
        CheckOutcome::NoData | CheckOutcome::Unavailable | CheckOutcome::Other(_) => Look::Warning,
        CheckOutcome::Settling => Look::Held,
    };
    let word = outcome_word(check.outcome);
    let text = check.value.map_or(word.into(), |value| {
        let primary = check
            .primary
            .map(|value| format!(", primary {}", measured(value, check)));
        format!(
            "{} {word}{}",
            measured(value, check),
            primary.unwrap_or_default()
        )
    });
    Badge { look, text }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heights(trend: &[f64], max: Option<f64>) -> Vec<(f64, bool)> {
        let check =
            serde_json::json!({ "name": "m", "outcome": "Passed", "trend": trend, "max": max });
        let chart = Chart::new(
            &serde_json::from_value(check).unwrap(),
            &RolloutRecord::default(),
        );
        chart
            .points
            .iter()
            .map(|point| (point.y, point.has_failed))
            .collect()
    }

    #[test]
    fn values_stay_inside_the_chart_whatever_their_range() {
        assert_eq!(
            heights(&[0.0, 500.0, 1000.0], Some(500.0)),
            [(BOTTOM, false), (44.0, false), (TOP, true)]
        );
        assert_eq!(heights(&[7.0, 7.0], None), [(44.0, false); 2]);
        assert!(
            heights(&[f64::MIN, f64::MAX], None)
                .iter()
                .all(|(y, _)| (TOP..=BOTTOM).contains(y))
        );
    }
}
