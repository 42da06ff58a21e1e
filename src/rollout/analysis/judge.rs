//! What a metric's reading means for the rollout.

use std::time::Duration;

use crate::api::{Check, CheckOutcome, OnNoData, WorseIf};
use crate::messages::{Reading, Trace};
use crate::plan::{Bounds, Comparison, Metric, MetricSource};
use crate::text::excerpt;
use crate::time::{Timestamp, human};

const MAX_CAUSE_BYTES: usize = 300;
const MAX_QUERY_BYTES: usize = 4000;
const TREND_LENGTH: usize = 12;

/// Every series must be in bounds. A breach in one outweighs a gap in another.
pub fn reading(metric: &Metric, reading: &Reading) -> Check {
    let values = match reading {
        Reading::Values(values) => values.as_slice(),
        Reading::NoData => &[],
        Reading::Unavailable(why) => {
            return check(
                metric,
                CheckOutcome::Unavailable,
                Some(excerpt(why, MAX_CAUSE_BYTES)),
            );
        }
    };
    let numbers = values.iter().copied().filter(|value| !value.is_nan());
    let worst =
        numbers.min_by(|a, b| margin(metric.bounds, *a).total_cmp(&margin(metric.bounds, *b)));
    let has_gap = worst.is_none() || values.iter().any(|value| value.is_nan());
    let (outcome, message) =
        match worst.and_then(|value| breach(metric.bounds, metric.unit(), value)) {
            Some(breach) => (CheckOutcome::Failed, Some(breach)),
            None if has_gap => {
                let outcome = match metric.on_no_data {
                    OnNoData::Wait => CheckOutcome::NoData,
                    OnNoData::Pass => CheckOutcome::Passed,
                    OnNoData::Fail => CheckOutcome::Failed,
                };
                let answer = if values.is_empty() { "nothing" } else { "NaN" };
                (outcome, Some(format!("the query returned {answer}")))
            }
            None => (CheckOutcome::Passed, None),
        };
    Check {
        // JSON has no infinity.
        value: worst.filter(|value| value.is_finite()),
        ..check(metric, outcome, message)
    }
}

/// Holds a canary that is within its fixed limits against the primary's value. It is `Suspect` if it is worse.
pub fn compared(
    metric: &Metric,
    comparison: Comparison,
    canary: &Reading,
    primary: &Reading,
) -> Check {
    let worst = |reading: &Reading| match reading {
        Reading::Values(values) => {
            comparison.worst(values.iter().copied().filter(|it| it.is_finite()))
        }
        Reading::NoData | Reading::Unavailable(_) => None,
    };
    let Some(primarys) = worst(primary) else {
        let gap = match primary {
            Reading::Unavailable(_) => primary,
            _ => &Reading::NoData,
        };
        let check = reading(metric, gap);
        let message = check.message.map(|told| format!("for the primary, {told}"));
        return Check {
            message,
            value: worst(canary),
            ..check
        };
    };
    let bounds = metric.bounds.and(comparison.bounds(primarys));
    let mut check = reading(
        &Metric {
            bounds,
            ..metric.clone()
        },
        canary,
    );
    // The allowance is worked out, and has more digits than anyone wants to read.
    (check.min, check.max) = (bounds.min.map(significant), bounds.max.map(significant));
    check.primary = Some(primarys);
    if check.outcome == CheckOutcome::Failed {
        let [value, primarys, limit] = [
            check.value,
            check.primary,
            match comparison.worse_if {
                WorseIf::Higher => bounds.max,
                WorseIf::Lower => bounds.min,
            },
        ]
        .map(|it| format!("{}{}", it.map_or(f64::INFINITY, significant), metric.unit()));
        check.outcome = CheckOutcome::Suspect;
        check.message = Some(format!(
            "the canary has {value} and the primary {primarys}, which allows {limit}"
        ));
    }
    check
}

fn significant(number: f64) -> f64 {
    format!("{number:.5e}").parse().unwrap_or(number)
}

/// Adds what helps to find out why a query had no answer.
pub fn explained(mut check: Check, metric: &Metric, trace: Option<&Trace>) -> Check {
    if !matches!(
        check.outcome,
        CheckOutcome::NoData | CheckOutcome::Unavailable
    ) {
        return check;
    }
    let sent = match &metric.source {
        MetricSource::Query { query, .. } => Some(query),
        MetricSource::Template { .. } => trace.and_then(|trace| trace.query.as_ref()),
    };
    check.query = sent.map(|query| excerpt(query, MAX_QUERY_BYTES));
    if let Some(age) = trace.and_then(|trace| trace.staleness) {
        let age = human(Duration::from_secs(age.as_secs()));
        check.message = Some(format!(
            "its newest point is {age} old, which is more than provider.ingestionLag allows"
        ));
    }
    check
}

/// Carries on the values of the same metric in `earlier`.
pub fn with_trend(mut check: Check, earlier: &[Check]) -> Check {
    let same = earlier.iter().filter(|other| other.name == check.name);
    check.trend = same
        .flat_map(|same| same.trend.clone())
        .chain(check.value)
        .collect();
    check
        .trend
        .drain(..check.trend.len().saturating_sub(TREND_LENGTH));
    check
}

/// Such as `metric "errors": 7 is above the maximum of 1`.
pub fn describe(row: &Check) -> String {
    let message = row.message.as_deref().unwrap_or_default();
    format!("metric \"{}\": {message}", row.name)
}

pub fn settling(metric: &Metric, until: Timestamp) -> Check {
    let message = format!("its window holds an earlier rollout's traffic until {until}");
    check(metric, CheckOutcome::Settling, Some(message))
}

fn check(metric: &Metric, outcome: CheckOutcome, message: Option<String>) -> Check {
    Check {
        name: metric.name.clone(),
        outcome,
        value: None,
        primary: None,
        trend: Vec::new(),
        min: metric.bounds.min,
        max: metric.bounds.max,
        message,
        query: None,
    }
}

/// The distance to the nearest bound; negative past it.
fn margin(bounds: Bounds, value: f64) -> f64 {
    let above_min = bounds.min.map_or(f64::INFINITY, |min| value - min);
    above_min.min(bounds.max.map_or(f64::INFINITY, |max| max - value))
}

fn breach(bounds: Bounds, unit: &str, value: f64) -> Option<String> {
    let (side, bound) = match (bounds.min, bounds.max) {
        (Some(min), _) if value < min => ("below the minimum", min),
        (_, Some(max)) if value > max => ("above the maximum", max),
        _ => return None,
    };
    // Round for reading, unless that would hide the breach.
    let rounded = (value * 1000.0).round() / 1000.0;
    let shown = if margin(bounds, rounded) < 0.0 {
        rounded
    } else {
        value
    };
    Some(excerpt(
        &format!("{shown}{unit} is {side} of {bound}{unit}"),
        MAX_CAUSE_BYTES,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(on_no_data: OnNoData, values: &[f64]) -> (CheckOutcome, Option<f64>) {
        let metric = Metric {
            name: "m".into(),
            source: MetricSource::Query {
                server: "http://prometheus".parse().unwrap(),
                query: "up".into(),
            },
            window: Duration::ZERO,
            bounds: Bounds {
                min: Some(1.0),
                max: Some(9.0),
            },
            on_no_data,
            no_data_limit: Duration::ZERO,
            comparison: None,
            mode: Default::default(),
            subject: crate::plan::Asked::Canary,
            gate: None,
            primary_source: None,
            promoted_source: None,
        };
        let check = reading(&metric, &Reading::Values(values.into()));
        (check.outcome, check.value)
    }

    #[test]
    fn every_series_must_be_in_bounds() {
        use CheckOutcome::{Failed, NoData, Passed};
        use OnNoData::{Fail, Pass, Wait};
        assert_eq!(judged(Wait, &[5.0, 9.0, 2.0]), (Passed, Some(9.0)));
        assert_eq!(judged(Wait, &[0.5, 5.0]), (Failed, Some(0.5)));
        assert_eq!(judged(Wait, &[5.0, f64::INFINITY]), (Failed, None));
        assert_eq!(judged(Wait, &[5.0, f64::NAN]), (NoData, Some(5.0)));
        assert_eq!(judged(Pass, &[f64::NAN]), (Passed, None));
        assert_eq!(judged(Pass, &[f64::NAN, 10.0]), (Failed, Some(10.0)));
        assert_eq!(judged(Fail, &[f64::NAN]), (Failed, None));
    }

    #[test]
    fn rounding_never_hides_a_breach() {
        let bounds = Bounds {
            min: Some(99.0),
            max: None,
        };
        assert_eq!(
            breach(bounds, "%", 87.123_456).unwrap(),
            "87.123% is below the minimum of 99%"
        );
        assert_eq!(
            breach(bounds, "", 98.9999).unwrap(),
            "98.9999 is below the minimum of 99"
        );
    }
}
