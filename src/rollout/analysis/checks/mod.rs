//! Each kind of [`Check`] is a file here, with the evidence that it stores.

mod hook;
pub(super) mod metrics;
mod requests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::hook::PassedHooks;
use self::metrics::Readings;
use self::requests::Tally;
use super::disruption::Disruption;
use super::exposure::Exposure;
use super::finding::{Finding, Proof, Unknown};
use crate::plan::{Check, Metric};
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;

/// What the checks of this attempt have found. A crash loses none of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    #[serde(rename = "passed")]
    pub hooks: PassedHooks,
    /// Why a hook gave no verdict, if that is what ended the latest round.
    #[serde(rename = "uncalledHook")]
    uncalled_hook: Option<String>,
    #[serde(flatten)]
    pub metrics: Readings,
    pub tally: Option<Tally>,
}

/// The round that a check runs in.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub scope: Scope,
    /// Whether the step's pods or weight are in place.
    pub in_place: bool,
    /// Whether the primary serves, and has a share of the requests.
    pub has_primary: bool,
    pub exposure: &'a Exposure,
    pub disruption: Option<Disruption>,
}

impl Round<'_> {
    /// Whether a check that looks back over `window` may have failed because of a disruption.
    fn is_disrupted(&self, cx: &Context, window: Duration) -> bool {
        let began = cx.now - cx.calls.time_in(self.scope, cx.now);
        self.disruption
            .is_some_and(|disruption| disruption.is_within(window, began))
    }
}

impl Evidence {
    /// Runs the checks in order, up to the first that does not pass. A pass has what they all saw.
    pub fn examine(&mut self, cx: &mut Context, checks: Vec<Check>, round: Round) -> Finding {
        let (mut uncalled, mut seen) = (None, None::<Proof>);
        let halt = checks.into_iter().find_map(|check| {
            let finding = match check {
                Check::Hook(hook) => self.hooks.examine(cx, hook, round, &mut uncalled),
                Check::Metrics(metrics) => self.query(cx, &metrics, round),
                Check::Requests => self
                    .tally
                    .as_ref()
                    .map_or(Finding::Waived, |tally| tally.examine(cx.plan)),
            };
            match finding {
                Finding::Passed(proof) => seen = Some(seen.map_or(proof, |seen| seen.and(proof))),
                Finding::Waived => {}
                Finding::Running | Finding::Failed(_) | Finding::Shared(..) | Finding::Unknown => {
                    return Some(finding);
                }
            }
            None
        });
        if halt != Some(Finding::Running) {
            self.uncalled_hook = uncalled;
        }
        halt.or(seen.map(Finding::Passed))
            .unwrap_or(Finding::Waived)
    }

    /// Nothing is stored until all have answered. A count that fails holds nothing up, unless
    /// `minRequests` needs it.
    fn query(&mut self, cx: &mut Context, metrics: &[&Metric], round: Round) -> Finding {
        let answer = self
            .tally
            .as_ref()
            .map(|Tally(meter)| meter.ask(cx, round.scope, false));
        let (Some(rows), None | Some(Some(_))) = (metrics::read(cx, metrics, round), &answer)
        else {
            return Finding::Running;
        };
        if let Some((Tally(meter), answer)) = self.tally.as_mut().zip(answer.flatten())
            && let Some(sample) = meter.take_answer(answer)
        {
            meter.count(&sample);
        }
        let is_quiet = self.tally.as_ref().is_some_and(Tally::is_quiet);
        self.metrics.examine(cx, metrics, rows, round, is_quiet)
    }

    /// Counting begins with the first step that is `in_place`.
    pub fn keep_counting(&mut self, cx: &Context, in_place: bool) {
        if !cx.plan.counts_in_rounds() {
            self.tally = None;
            return;
        }
        let Tally(meter) = self.tally.get_or_insert_default();
        if in_place || meter.is_running() {
            meter.start(cx.now);
        }
    }

    /// What the latest round lacked. Requests are missed only once the step's time `is_over`.
    pub fn unknowns(&self, cx: &Context, is_over: bool) -> Vec<Unknown> {
        match &self.uncalled_hook {
            // The round ended before it came to the metrics.
            Some(why) => vec![Unknown {
                wait: Wait::HookCall,
                answer: Some(why.clone()),
            }],
            None => {
                let lack = self
                    .tally
                    .as_ref()
                    .and_then(|tally| tally.lack(cx.plan))
                    .filter(|_| is_over);
                let is_quiet = lack.as_ref().is_some_and(|lack| lack.wait == Wait::Traffic);
                let mut unknowns = self.metrics.unknowns(cx);
                // A metric of a quiet canary has no data, and that is not the cause to name.
                unknowns.retain(|unknown| !is_quiet || !matches!(unknown.wait, Wait::Data(_)));
                unknowns.extend(lack);
                unknowns
            }
        }
    }

    /// How soon the check can say more by the passing of time alone.
    pub fn ready_in(cx: &Context, check: Check, exposure: &Exposure) -> Option<Duration> {
        match check {
            Check::Hook(_) | Check::Requests => None,
            Check::Metrics(metrics) => metrics
                .iter()
                .filter_map(|metric| Some(exposure.settles_at(metric, cx.now)?.since(cx.now)))
                .min(),
        }
    }
}
