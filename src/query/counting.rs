//! The PromQL that counts each side's requests in a period.
//!
//! It subtracts a counter's last value at the start from its last value at the end. So successive
//! periods neither overlap nor extrapolate, as `increase` would, and a missed scrape is caught up.

use std::time::Duration;

use super::source::{Selector, Source};
use crate::messages::CountQuery;

/// Tells the rows of an answer apart. Its values are like `canary errors`.
pub const PART_LABEL: &str = "part";
/// A series that is silent for longer counts from zero again.
const MEMORY: &str = "10m";

/// One set of series, for each side.
#[derive(Clone, Debug, PartialEq)]
pub struct Sides {
    pub canary: Source,
    /// `None` if the series cannot tell it from the canary.
    pub primary: Option<Source>,
}

impl Sides {
    /// To be evaluated at the end of the period.
    pub fn query(&self, period: Duration, with_durations: bool) -> CountQuery {
        let millis = period.as_millis();
        // A series that is new, or was reset, counts from zero.
        let gain = |series: &Selector| {
            let now = format!("last_over_time({series}[{MEMORY}])");
            format!("({now} - last_over_time({series}[{MEMORY}] offset {millis}ms) >= 0 or {now})")
        };
        let mut rows = Vec::new();
        for (side, source) in [
            ("canary", Some(&self.canary)),
            ("primary", self.primary.as_ref()),
        ] {
            let Some(source) = source else { continue };
            let mut parts = vec![
                ("requests", "", source.requests.clone()),
                ("errors", "", source.errors.clone()),
            ];
            if with_durations {
                parts.push(("buckets", " by (le) ", source.histogram_part("bucket")));
                parts.push(("time", "", source.histogram_part("sum")));
            }
            for (part, grouping, selectors) in
                parts.iter().filter(|(.., selectors)| !selectors.is_empty())
            {
                let sum = format!("sum{grouping}({})", source.union(selectors, gain));
                rows.push(format!(
                    r#"label_replace({sum}, "{PART_LABEL}", "{side} {part}", "", "")"#
                ));
            }
        }
        CountQuery {
            text: rows.join(" or "),
            millis_per_unit: if self.canary.is_in_millis {
                1.0
            } else {
                1000.0
            },
        }
    }
}
