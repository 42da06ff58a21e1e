//! Each kind of [`Check`] is a file here, with the evidence that it stores.

mod hook;
mod metrics;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::hook::PassedHooks;
use self::metrics::Readings;
use super::exposure::Exposure;
use crate::plan::Check;
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;

/// What the checks of this attempt have found. A crash loses none of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    #[serde(rename = "passed")]
    pub hooks: PassedHooks,
    /// Why Serin could not call a hook, if that is what ended the latest round.
    #[serde(rename = "uncalledHook")]
    uncalled_hook: Option<String>,
    /// Stored as `status.checks`.
    #[serde(skip)]
    pub metrics: Readings,
}

/// What one check says in one round.
#[derive(PartialEq)]
pub enum Finding {
    Running,
    Passed,
    Failed(String),
    /// Neither good nor bad. [`Evidence::unknowns`] says what is missing.
    Unknown,
}

/// The round that a check runs in.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub scope: Scope,
    /// Whether the step's pods or weight are in place.
    pub in_place: bool,
    pub exposure: &'a Exposure,
}

/// Something that a check lacks, and the last word on it.
pub struct Unknown {
    pub wait: Wait,
    pub answer: Option<String>,
}

impl Evidence {
    /// Runs the checks in order, up to the first that does not pass.
    pub fn examine(&mut self, cx: &mut Context, checks: Vec<Check>, round: Round) -> Finding {
        let mut uncalled = None;
        let mut findings = checks.into_iter().map(|check| match check {
            Check::Hook(hook) => self.hooks.examine(cx, hook, round, &mut uncalled),
            Check::Metrics(metrics) => self.metrics.examine(cx, metrics, round),
        });
        let finding = findings.find(|finding| *finding != Finding::Passed);
        if finding != Some(Finding::Running) {
            self.uncalled_hook = uncalled;
        }
        finding.unwrap_or(Finding::Passed)
    }

    /// What the latest round lacked.
    pub fn unknowns(&self) -> Vec<Unknown> {
        match &self.uncalled_hook {
            // The round ended before it came to the metrics.
            Some(why) => vec![Unknown {
                wait: Wait::HookCall,
                answer: Some(why.clone()),
            }],
            None => self.metrics.unknowns(),
        }
    }

    /// How soon the check can say more by the passing of time alone.
    pub fn ready_in(cx: &Context, check: Check, exposure: &Exposure) -> Option<Duration> {
        match check {
            Check::Hook(_) => None,
            Check::Metrics(metrics) => (metrics.iter())
                .filter_map(|metric| Some(exposure.settles_at(metric, cx.now)?.since(cx.now)))
                .min(),
        }
    }
}
