//! The flags that describe traffic to `serin simulate` and `serin plan`.

use std::time::Duration;

use clap::Args;

use crate::plan::parse_duration;
use crate::sim::{Load, Quality};

#[derive(Args)]
#[command(
    next_help_heading = "Traffic, which the built-in metrics, minRequests and the guard judge"
)]
pub struct LoadFlags {
    /// Requests a second, for both sides together [default: 1000]
    #[arg(long, value_name = "N", value_parser = rate)]
    rps: Option<f64>,
    /// The percentage of the canary's requests that fail [default: the primary's]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    canary_errors: Option<f64>,
    /// The same for the primary [default: 0.05]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    primary_errors: Option<f64>,
    /// The canary's median latency [default: the primary's]
    #[arg(long, value_name = "DURATION", value_parser = latency)]
    canary_latency: Option<Duration>,
    /// The same for the primary [default: 40ms]
    #[arg(long, value_name = "DURATION", value_parser = latency)]
    primary_latency: Option<Duration>,
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (0.0..=1e7).contains(rate));
    rate.ok_or("set a number from 0 to 10000000, such as 50 or 0.5")
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .map(|percent| percent / 100.0)
        .ok_or("set a percentage from 0 to 100, such as 0.5")
}

fn latency(text: &str) -> Result<Duration, &'static str> {
    let median = parse_duration(text).ok().filter(|median| !median.is_zero());
    median.ok_or("set a duration with its unit, such as 80ms")
}

impl LoadFlags {
    /// `None` if no flag is given.
    pub fn load(&self) -> Option<Load> {
        let usual = Load::default();
        let quality = |errors: Option<f64>, median: Option<Duration>, usual: Quality| Quality {
            error_rate: errors.unwrap_or(usual.error_rate),
            median: median.unwrap_or(usual.median),
        };
        let primary = quality(self.primary_errors, self.primary_latency, usual.primary);
        let is_given = self
            .rps
            .or(self.canary_errors)
            .or(self.primary_errors)
            .is_some()
            || self.canary_latency.or(self.primary_latency).is_some();
        is_given.then(|| Load {
            rate: self.rps.unwrap_or(usual.rate),
            canary: quality(self.canary_errors, self.canary_latency, primary),
            primary,
        })
    }
}
