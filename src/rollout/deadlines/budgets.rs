//! Time budgets. A clock runs while decisions keep using it, and stops, without being refilled,
//! at the first decision that does not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Pause, Wait};
use crate::plan::Plan;
use crate::rollout::flow::{Cause, Halt};
use crate::text::excerpt;
use crate::time::{Timestamp, human};

const MAX_ANSWER_BYTES: usize = 400;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clocks {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    budgets: Vec<Clock<Wait>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pauses: Vec<Clock<Pause>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Clock<T> {
    #[serde(rename = "for")]
    pub subject: T,
    pub since: Timestamp,
    /// It includes `extension`.
    pub limit: Duration,
    /// What `extend` has added, which an edit of the spec keeps.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    extension: Duration,
    #[serde(flatten)]
    expiry: Expiry,
    pub last_answer: Option<String>,
    #[serde(skip)]
    used: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Expiry {
    Deadline(Timestamp),
    Left(Duration),
}

impl<T> Clock<T> {
    /// `None` while it is stopped.
    pub fn deadline(&self) -> Option<Timestamp> {
        match self.expiry {
            Expiry::Deadline(deadline) => Some(deadline),
            Expiry::Left(_) => None,
        }
    }

    pub fn left(&self, now: Timestamp) -> Duration {
        match self.expiry {
            Expiry::Deadline(deadline) => deadline.since(now),
            Expiry::Left(left) => left,
        }
    }

    fn spent(&self, now: Timestamp) -> Duration {
        self.limit.saturating_sub(self.left(now))
    }

    fn shift(&mut self, later: Duration, earlier: Duration) {
        self.expiry = match self.expiry {
            Expiry::Deadline(deadline) => Expiry::Deadline(deadline + later - earlier),
            Expiry::Left(left) => Expiry::Left(left.saturating_add(later).saturating_sub(earlier)),
        };
    }

    fn set_limit(&mut self, limit: Duration) {
        let limit = limit.saturating_add(self.extension);
        self.shift(limit, self.limit);
        self.limit = limit;
    }

    fn stop_unless_used(&mut self, now: Timestamp) {
        if !self.used {
            self.expiry = Expiry::Left(self.left(now));
        }
    }
}

fn run<T: PartialEq>(
    clocks: &mut Vec<Clock<T>>,
    subject: T,
    limit: Duration,
    now: Timestamp,
) -> &mut Clock<T> {
    let known = clocks.iter().position(|clock| clock.subject == subject);
    let clock = match known {
        Some(index) => &mut clocks[index],
        None => clocks.push_mut(Clock {
            subject,
            since: now,
            limit,
            extension: Duration::ZERO,
            expiry: Expiry::Left(limit),
            last_answer: None,
            used: false,
        }),
    };
    clock.used = true;
    clock.expiry = Expiry::Deadline(clock.deadline().unwrap_or(now + clock.left(now)));
    clock
}

impl Clock<Wait> {
    /// The cause of a failure for which this clock ran out.
    pub fn expiry(&self, plan: &Plan) -> Cause {
        self.gave_up(&self.awaited(plan), self.subject.remedy())
    }

    pub fn gave_up(&self, awaited: &str, advice: &str) -> Cause {
        let limit = human(self.limit);
        let message = format!("Gave up after {limit} waiting for {awaited}. {advice}");
        Cause::new(self.subject.reason_at_expiry(), message.trim_end())
    }

    /// Completes "waiting for", with the last answer.
    pub fn awaited(&self, plan: &Plan) -> String {
        let awaited = self.subject.awaited(plan);
        match &self.last_answer {
            Some(answer) => format!("{awaited} ({answer})"),
            None if matches!(self.subject, Wait::Gate(..)) => format!("{awaited} (no answer)"),
            None => awaited,
        }
    }
}

impl Clocks {
    /// Runs the clock of `wait`, and says whether that leaves the wait pending or has failed it.
    pub fn spend(
        &mut self,
        wait: Wait,
        answer: Option<String>,
        plan: &Plan,
        now: Timestamp,
    ) -> Halt {
        let limit = wait.limit(plan).unwrap_or_default();
        let clock = self.budget_in_use(wait, limit, now);
        if let Some(answer) = answer {
            clock.last_answer = Some(excerpt(&answer, MAX_ANSWER_BYTES));
        }
        if clock.left(now).is_zero() {
            Halt::Failed(clock.expiry(plan))
        } else {
            Halt::Pending
        }
    }

    /// Starts or continues the clock of `wait`, and gives its deadline.
    pub fn run(&mut self, wait: Wait, limit: Duration, now: Timestamp) -> Option<Timestamp> {
        self.budget_in_use(wait, limit, now).deadline()
    }

    /// A drain that this wait interrupts starts over, so its time is charged here. Otherwise a
    /// flapping side could drain without end.
    fn budget_in_use(&mut self, wait: Wait, limit: Duration, now: Timestamp) -> &mut Clock<Wait> {
        let wasted = self.pause(Pause::Drain).map(|drain| drain.spent(now));
        self.forget_pause(Pause::Drain);
        let clock = run(&mut self.budgets, wait, limit, now);
        clock.shift(Duration::ZERO, wasted.unwrap_or_default());
        clock
    }

    /// Whether the pause is over. `length` counts only if it has not begun.
    pub fn run_pause(&mut self, pause: Pause, length: Duration, now: Timestamp) -> bool {
        run(&mut self.pauses, pause, length, now)
            .left(now)
            .is_zero()
    }

    pub fn budget(&self, wait: &Wait) -> Option<&Clock<Wait>> {
        self.budgets.iter().find(|clock| clock.subject == *wait)
    }

    /// Whether this wait has had all its time.
    pub fn is_spent(&self, wait: &Wait, now: Timestamp) -> bool {
        self.budget(wait)
            .is_some_and(|clock| clock.left(now).is_zero())
    }

    pub fn pause(&self, pause: Pause) -> Option<&Clock<Pause>> {
        self.pauses.iter().find(|clock| clock.subject == pause)
    }

    pub fn forget(&mut self, wait: &Wait) {
        self.budgets.retain(|clock| clock.subject != *wait);
    }

    pub fn forget_answers(&mut self) {
        self.budgets
            .iter_mut()
            .for_each(|clock| clock.last_answer = None);
    }

    pub fn forget_pause(&mut self, pause: Pause) {
        self.pauses.retain(|clock| clock.subject != pause);
    }

    /// Budgets are per step. A restore outlasts steps and attempts, and so does its budget. That for
    /// a group outlasts steps.
    pub fn begin_step(&mut self) {
        self.budgets
            .retain(|clock| matches!(clock.subject, Wait::Restore | Wait::Group));
        self.pauses.clear();
    }

    /// Goes on with a budget that [`Self::begin_step`] has dropped.
    pub fn carry_over(&mut self, budget: Option<Clock<Wait>>) {
        self.budgets.extend(budget);
    }

    /// Takes the limits of an edited spec, counting the time already spent.
    pub fn adopt(&mut self, plan: &Plan) {
        self.budgets.retain_mut(|clock| {
            if clock.subject.is_of_policy() {
                return true;
            }
            let limit = clock.subject.limit(plan);
            limit.inspect(|limit| clock.set_limit(*limit)).is_some()
        });
        for clock in self
            .pauses
            .iter_mut()
            .filter(|clock| clock.subject != Pause::Step)
        {
            clock.set_limit(clock.subject.length(plan));
        }
    }

    /// The same for a pause whose length the plan alone does not tell.
    pub fn adopt_length(&mut self, pause: Pause, length: Duration) {
        let clocks = self
            .pauses
            .iter_mut()
            .filter(|clock| clock.subject == pause);
        clocks.for_each(|clock| clock.set_limit(length));
    }

    /// Gives the waits for a check's answer their whole budgets again.
    pub fn refill_checks(&mut self) {
        self.budgets.retain(|clock| {
            !matches!(
                clock.subject,
                Wait::Data(_) | Wait::Difference(_) | Wait::MetricsBackend | Wait::HookCall
            )
        });
    }

    /// Takes a limit that a policy sets, counting the time already spent.
    pub fn adopt_limit(&mut self, wait: &Wait, limit: Duration) {
        let clocks = self
            .budgets
            .iter_mut()
            .filter(|clock| clock.subject == *wait);
        clocks.for_each(|clock| clock.set_limit(limit));
    }

    /// A clock that was set back must not stretch a pause by as much.
    pub fn cap_pauses(&mut self, now: Timestamp) {
        for clock in &mut self.pauses {
            clock.shift(Duration::ZERO, clock.left(now).saturating_sub(clock.limit));
        }
    }

    /// Moves the end of each running clock whose expiry would let the rollout advance.
    pub fn outlast_step(&mut self, step: Duration, advances: impl Fn(&Wait) -> bool) {
        for clock in self.pauses.iter_mut().filter(|c| c.deadline().is_some()) {
            clock.shift(step, Duration::ZERO);
        }
        let running = self.budgets.iter_mut().filter(|c| c.deadline().is_some());
        for clock in running.filter(|clock| advances(&clock.subject)) {
            clock.shift(step, Duration::ZERO);
        }
    }

    pub fn stop_unused(&mut self, now: Timestamp) {
        self.budgets
            .iter_mut()
            .for_each(|clock| clock.stop_unless_used(now));
        self.pauses
            .iter_mut()
            .for_each(|clock| clock.stop_unless_used(now));
    }

    pub fn spent(&self, now: Timestamp) -> Duration {
        let spent = self.budgets.iter().map(|clock| clock.spent(now));
        spent.fold(Duration::ZERO, Duration::saturating_add)
    }

    pub fn extensions(&self) -> Duration {
        let extensions = self.budgets.iter().map(|clock| clock.extension);
        extensions.fold(Duration::ZERO, Duration::saturating_add)
    }

    pub fn extend(&mut self, wait: &Wait, by: Duration) {
        for clock in self
            .budgets
            .iter_mut()
            .filter(|clock| clock.subject == *wait)
        {
            let planned = clock.limit.saturating_sub(clock.extension);
            clock.extension = clock.extension.saturating_add(by);
            clock.set_limit(planned);
        }
    }

    /// The running budget that expires first.
    pub fn nearest(&self) -> Option<(&Clock<Wait>, Timestamp)> {
        self.running().min_by_key(|(_, deadline)| *deadline)
    }

    pub fn running(&self) -> impl Iterator<Item = (&Clock<Wait>, Timestamp)> {
        let budgets = self.budgets.iter();
        budgets.filter_map(|clock| Some((clock, clock.deadline()?)))
    }

    pub fn next_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        let pauses = self.pauses.iter().filter_map(Clock::deadline);
        let deadlines = self.running().map(|(_, deadline)| deadline).chain(pauses);
        deadlines.filter(|deadline| *deadline > now).min()
    }
}
