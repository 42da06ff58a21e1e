//! The PromQL that counts each side's requests in a period.
//!
//! It subtracts a counter's last value at the start from its last value at the end. So successive
//! periods neither overlap nor extrapolate, as `increase` would, and a missed scrape is caught up.

use std::time::Duration;

use super::source::{Selector, Source};
use crate::messages::CountQuery;

/// Tells the rows of an answer apart. Its values are like `canary errors`.
pub const PART_LABEL: &str = "part";
/// A sample that is older is not taken for a counter's value at the start.
const MEMORY: Duration = Duration::from_mins(10);
/// Twice the longest usual scrape interval.
pub const TWO_SCRAPES: Duration = Duration::from_mins(2);
/// VictoriaMetrics refuses a query of over 16 KiB, and the marks have yet to be filled in.
const LONGEST_QUERY: usize = 12_000;

#[derive(Clone, Copy)]
pub struct Span {
    pub period: Duration,
    /// How long the counting has run before the period. Nothing earlier may be counted.
    pub earlier: Duration,
}

impl Span {
    /// A counter without a value at the start counts from its first sample, since the server may
    /// have lost or missed what came before. It counts from zero only if it was reset, or if its
    /// target has been scraped without it.
    pub(super) fn gain(self, series: &Selector) -> String {
        let period = self.period.as_millis();
        let memory = self.earlier.min(MEMORY).as_millis();
        let whole = period + memory;
        let recent = (self.period + self.earlier.min(TWO_SCRAPES)).as_millis();
        let before =
            |millis: u128| format!("last_over_time({series}[{millis}ms] offset {period}ms)");
        let scrapes = format!("max by (job, instance) (sum_over_time(up[{recent}ms]))");
        let new = format!(
            "count_over_time({series}[{recent}ms]) < on (job, instance) group_left () {scrapes} unless {}",
            before(MEMORY.as_millis())
        );
        let first = format!("0 * ({new}) or min_over_time({series}[{whole}ms])");
        let now = format!("last_over_time({series}[{whole}ms])");
        match memory {
            0 => format!("({now} - ({first}))"),
            _ => format!("({now} - ({} or {first}) >= 0 or {now})", before(memory)),
        }
    }
}

/// Adds the rows of `query` under this name, to the last text if that has room.
pub(super) fn add_part(texts: &mut Vec<String>, query: &str, name: &str) {
    let row = format!(r#"label_replace({query}, "{PART_LABEL}", "{name}", "", "")"#);
    match texts.last_mut() {
        Some(text) if text.len() + row.len() <= LONGEST_QUERY => *text += &format!(" or {row}"),
        _ => texts.push(row),
    }
}

/// One set of series, for each side.
#[derive(Clone, Debug, PartialEq)]
pub struct Sides {
    pub canary: Source,
    /// `None` if the series cannot tell it from the canary.
    pub primary: Option<Source>,
}

impl Sides {
    /// To be evaluated at the end of the period.
    pub fn query(&self, span: Span, compares: bool, has_durations: bool) -> CountQuery {
        let lately = span.period + TWO_SCRAPES;
        let mut texts = Vec::<String>::new();
        for (side, source) in [
            ("canary", Some(&self.canary)),
            ("primary", self.primary.as_ref()),
        ] {
            let Some(source) = source else { continue };
            let mut parts = vec![
                ("requests", "", source.requests.clone()),
                ("errors", "", source.errors.clone()),
            ];
            if has_durations {
                parts.push(("buckets", " by (le) ", source.histogram_part("bucket")));
                parts.push(("time", "", source.histogram_part("sum")));
            }
            for (part, grouping, selectors) in
                parts.iter().filter(|(.., selectors)| !selectors.is_empty())
            {
                let mut sum = format!(
                    "sum{grouping}({})",
                    source.union(selectors, |it| span.gain(it))
                );
                // Without this row, the rest of the answer is not read.
                if (side, *part) == ("canary", "requests") {
                    sum = source.unless_only_probed(sum, selectors, lately);
                    if compares {
                        sum = source.unless_unjudged(sum, lately);
                    }
                }
                add_part(&mut texts, &sum, &format!("{side} {part}"));
            }
        }
        CountQuery {
            texts,
            millis_per_unit: if self.canary.is_in_millis {
                1.0
            } else {
                1000.0
            },
        }
    }
}
