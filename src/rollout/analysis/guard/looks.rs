//! When the guard looks and glances, and how a look is added to its scores.

use std::time::Duration;

use super::GuardState;
use crate::api::Reason;
use crate::guard::{Advice, Guard};
use crate::messages::Sample;
use crate::rollout::calls::Count;
use crate::rollout::context::Context;

/// A look that lacks one side is made part of the next, as that side may not have been scraped in
/// it. This ends after twice the longest usual scrape interval.
const LONGEST_CARRIED: Duration = Duration::from_secs(120);
/// A broken release shows as soon as it has traffic, so the guard then glances between its looks:
/// this often in each, and for this many of them.
const GLANCES_IN_LOOK: u32 = 5;
const GLANCING_LOOKS: u32 = 3;

impl GuardState {
    /// What it saw before says nothing of the time in which it could not look.
    pub(super) fn rest(&mut self) {
        self.cadence.stop();
        (self.since, self.shared_failure) = (None, None);
        (self.has_compared, self.is_blind) = (false, true);
        self.meter.stop();
    }

    /// Gives a sample once a look is due and answered.
    pub(super) fn look(&mut self, cx: &mut Context, guard: &Guard) -> Option<Sample> {
        self.meter.start(cx.now);
        self.since = Some(self.since.map_or(cx.now, |since| since.min(cx.now)));
        let Some(scope) = self.cadence.due(cx, guard.look) else {
            return self.glance(cx, guard);
        };
        let answer = self.meter.ask(cx, scope, true)?;
        self.cadence.advance(cx, guard.look);
        self.is_blind = true;
        let was_working = self.meter.trouble.is_none();
        let sample = self.meter.take_answer(answer);
        if let Some(trouble) = self.meter.trouble.as_ref().filter(|_| was_working) {
            cx.emit_warning(
                Reason::GuardReport,
                format!("The guard sees nothing for now, because of an error in {trouble}."),
            );
        }
        sample
    }

    /// Gives a sample only if it is overwhelming, and would change something.
    fn glance(&mut self, cx: &mut Context, guard: &Guard) -> Option<Sample> {
        let (since, period) = (
            self.since?,
            (guard.look / GLANCES_IN_LOOK).max(Duration::from_secs(1)),
        );
        let number = cx.now.since(since).div_duration_f64(period) as u32;
        if !guard.enforces
            || !cx.plan.can_withdraw_traffic()
            || number >= GLANCES_IN_LOOK * GLANCING_LOOKS
        {
            return None;
        }
        let (due, scope, purpose) = (
            since + period * number,
            self.cadence.scope(),
            Count::Glance(number),
        );
        cx.wake_at(due + period);
        // One that is late is left out, so that a restart takes no other glances than a steady run.
        if number == 0 || cx.now > due + period / 4 && !cx.calls.has_counted(scope, purpose) {
            return None;
        }
        let sample = self.meter.glance(cx, scope, purpose, due)?;
        let matters = match self.has_braked {
            true => self.is_broken(guard, &sample),
            false => guard.is_overwhelmed_by(&sample),
        };
        matters
            .then(|| self.meter.take_answer(Ok(sample)))
            .flatten()
    }

    pub(super) fn compare(&mut self, guard: &Guard, sample: &Sample) -> Option<Advice> {
        // Errors on both sides of a withdrawal have lasted through it.
        let gap = guard.withdrawal() * u32::from(self.withdrawal.is_some());
        let advice = self.scores.add_sample(
            guard,
            &Sample {
                since: sample.since - gap,
                ..sample.clone()
            },
        );
        self.withdrawal.take_if(|_| advice.is_some());
        if advice.is_some() || sample.until.since(sample.since) > LONGEST_CARRIED {
            self.meter.count(sample);
        }
        if advice.is_some() {
            // Counts lag, so the first look of a step can be wholly about the step before.
            self.has_compared |= self.since.is_some_and(|since| sample.until > since);
            (self.is_blind, self.finding) = (false, Some(self.scores.finding(guard)));
            let covered = sample.until.since(sample.since).min(guard.patience / 2);
            self.braked_for = self.braked_for.map(|time| time.saturating_add(covered));
        }
        advice
    }
}
