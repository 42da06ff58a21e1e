//! `onUnschedulable`: making room on a full cluster, and giving the primary its replicas back.
//!
//! Each move is stored as a goal and then asked for until it is seen, so a crash loses no loan.

use serde::{Deserialize, Serialize};

use crate::api::{OnUnschedulable, ProblemReason, Reason};
use crate::rollout::Action;
use crate::rollout::deadlines::wait::{Pause, Wait};
use crate::rollout::pass::{Flow, Pass};
use crate::workload::diagnosis::Shortage;
use crate::workload::{Role, Side};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterCapacity {
    /// While there is one, `State::primary_replicas` is the size to return to.
    loan: Option<Loan>,
    /// The primary's last pod was taken, so it may cost downtime to bring it back.
    pub emptied: bool,
    /// The canary stops before the promoted primary is ready, not after.
    pub canary_yields: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Loan {
    /// The primary keeps this many replicas.
    Keeping(u32),
    Due,
}

impl ClusterCapacity {
    pub fn kept(&self) -> Option<u32> {
        match self.loan? {
            Loan::Keeping(replicas) => Some(replicas),
            Loan::Due => None,
        }
    }

    pub fn has_loan(&self) -> bool {
        self.loan.is_some()
    }

    pub fn is_repaying(&self) -> bool {
        matches!(self.loan, Some(Loan::Due))
    }

    pub fn repay(&mut self) {
        self.loan = self.loan.map(|_| Loan::Due);
        self.canary_yields = false;
    }

    /// For replicas that something else has taken.
    pub fn owe(&mut self) {
        self.loan = Some(Loan::Due);
    }

    /// Lets a primary whose last pod was taken start one.
    pub fn restart_primary(&mut self) {
        if self.kept() == Some(0) {
            self.loan = Some(Loan::Keeping(1));
        }
    }
}

impl Pass<'_> {
    pub fn take_in_room(&mut self) {
        let (primary, full) = (&self.seen.primary, self.state.primary_replicas);
        let room = &mut self.state.room;
        // A missing primary is rebuilt at its full size.
        let is_repaid =
            room.is_repaying() && (primary.replicas() >= Some(full) || primary.is_missing());
        room.loan.take_if(|_| is_repaid);
        room.emptied &= room.has_loan() || !primary.is_serving();
        if is_repaid {
            let message = format!("{} is scaled back to {full}.", self.plan.primary_name());
            self.tell(Reason::RoomReturned, message);
        }
    }

    /// The write that brings the primary to the size that a loan gives it.
    pub fn loan_action(&self) -> Option<Action> {
        let goal = match self.state.room.loan? {
            Loan::Keeping(replicas) => replicas,
            Loan::Due => self.state.primary_replicas,
        };
        (self.seen.primary.found()?.desired != goal).then_some(Action::ScalePrimary(goal))
    }

    pub fn await_repayment(&mut self) -> Flow {
        self.state.room.repay();
        let repaid = (!self.state.room.has_loan()).then_some(());
        self.require(
            Wait::PrimaryPods,
            repaid.ok_or("it is getting its replicas back".into()),
        )
    }

    pub fn make_room_for_canary(&mut self) {
        let Some((target, primary)) = self.seen.target.found().zip(self.seen.primary.found())
        else {
            return;
        };
        let Some(unplaced) = self.due_for_room(Role::Canary) else {
            return;
        };
        let placed = target.updated.saturating_sub(unplaced);
        // Its autoscaler would undo anything smaller.
        let smallest = self.seen.scaler.found().map_or(1, |range| range.min);
        if primary.desired > 1 {
            self.lend(primary.desired - 1);
        } else if target.is_current() && (smallest..target.desired).contains(&placed) {
            self.shrink_canary(placed);
        } else if primary.desired == 1 && self.may_have_downtime() {
            self.lend(0);
        }
    }

    /// For a primary that has been given a revision. The moves come in the order of their harm.
    pub fn make_room_for_primary(&mut self) {
        if self.primary_is_written() && self.seen.primary.is_stopped() {
            self.state.room.restart_primary();
        }
        let Some(primary) = self.seen.primary.found() else {
            return;
        };
        let Some(unplaced) = self.due_for_room(Role::Primary) else {
            return;
        };
        let fewer = match primary.is_current() {
            // Only pods that have no node go.
            true => primary.desired.saturating_sub(unplaced).max(1),
            false => primary.desired.saturating_sub(1).max(1),
        };
        let keeps_a_pod = primary.is_current() || !primary.strategy.stops_all(fewer);
        match self.seen.target.replicas() {
            _ if fewer < primary.desired && keeps_a_pod => self.lend(fewer),
            Some(_) if self.primary_serves() => {
                self.await_scheduler_anew();
                self.state.room.canary_yields = true;
            }
            Some(canary @ 2..) => self.shrink_canary(canary - 1),
            Some(_) => self.evict_canary(),
            None if !primary.is_current() && self.may_have_downtime() => self.lend(0),
            None => {}
        }
    }

    /// Stops a canary that holds the room without which the primary cannot serve at all.
    pub fn evict_canary(&mut self) {
        let target = &self.seen.target;
        let is_in_the_way = target.replicas().is_some()
            && self.primary_is_written()
            && self.seen.primary.is_down()
            && self.unplaced(Role::Primary).is_some();
        if is_in_the_way && (target.is_down() || self.may_have_downtime()) {
            self.state.sizing.stop();
            self.act(Action::ScaleTarget(0));
        }
    }

    /// Whether a primary whose last pod was taken is on its way back.
    pub fn primary_is_returning(&self) -> bool {
        self.state.room.emptied && !self.primary_serves() && !self.has_other_trouble(Role::Primary)
    }

    fn policy(&self) -> OnUnschedulable {
        let state = &self.state;
        let mut current = state.latest_id().into_iter().chain(&state.primary_revision);
        match current.any(|id| Some(id) == state.forced.as_ref()) {
            true => OnUnschedulable::Replace,
            false => self.plan.on_unschedulable,
        }
    }

    pub fn may_have_downtime(&self) -> bool {
        self.state.room.emptied || self.policy() == OnUnschedulable::Replace
    }

    fn has_other_trouble(&self, role: Role) -> bool {
        let mut troubles = self
            .diagnosis(role)
            .into_iter()
            .flat_map(|found| &found.troubles);
        troubles.any(|(trouble, _)| {
            trouble.shortage.is_none() && trouble.reason != ProblemReason::ProbeFailing
        })
    }

    /// The pods that lack nothing but room that this Canary can free.
    fn unplaced(&self, role: Role) -> Option<u32> {
        let (pods, shortage) = self.diagnosis(role)?.shortage()?;
        (self.can_ease(role, shortage) && !self.has_other_trouble(role)).then_some(pods)
    }

    fn can_ease(&self, role: Role, shortage: &Shortage) -> bool {
        let both = self.seen.primary.found().zip(self.side(role).found());
        both.filter(|_| self.plan.is_scalable())
            .is_some_and(|(primary, side)| {
                shortage.is_eased_by(&primary.resources, &side.resources)
            })
    }

    /// The pods without room, once the scheduler has had its turn since room was last freed.
    fn due_for_room(&mut self, role: Role) -> Option<u32> {
        let may_move = self.policy() != OnUnschedulable::Wait || self.state.room.emptied;
        let unplaced = self.unplaced(role).filter(|_| may_move);
        if unplaced.is_none() || !self.nothing_moves() {
            self.await_scheduler_anew();
            return None;
        }
        self.pause(Pause::Scheduler).ok().and(unplaced)
    }

    fn await_scheduler_anew(&mut self) {
        self.state.clocks.forget_pause(Pause::Scheduler);
    }

    fn nothing_moves(&mut self) -> bool {
        let sides: Vec<&Side> = [&self.seen.target, &self.seen.primary]
            .iter()
            .filter_map(|side| side.found())
            .collect();
        let vacated = sides
            .iter()
            .filter_map(|side| side.diagnosis.as_ref()?.vacating_until)
            .max();
        vacated.inspect(|at| self.wake_at(*at));
        vacated <= Some(self.now)
            && sides.iter().all(|side| side.observed)
            && self.loan_action().is_none()
            && self.state.sizing.goal().is_none()
    }

    fn lend(&mut self, kept: u32) {
        self.await_scheduler_anew();
        self.state.room.loan = Some(Loan::Keeping(kept));
        self.state.room.emptied |= kept == 0;
        let (primary, full) = (self.plan.primary_name(), self.state.primary_replicas);
        let message = match kept {
            0 => format!(
                "Stopping the last pod of {primary} to make room. This means downtime until a new pod is ready."
            ),
            _ => format!("Scaling {primary} to {kept} of its {full} replicas to make room."),
        };
        self.warn(Reason::RoomBorrowed, message);
    }

    fn shrink_canary(&mut self, replicas: u32) {
        self.await_scheduler_anew();
        self.depart_from_size(replicas);
        let message = format!(
            "Scaling {} to {replicas}, for lack of room.",
            self.plan.target
        );
        self.warn(Reason::RoomBorrowed, message);
    }

    /// What status says while the primary has lent replicas.
    pub fn loan_note(&self) -> Option<String> {
        let (primary, full) = (self.plan.primary_name(), self.state.primary_replicas);
        if self.state.room.emptied && self.seen.primary.is_down() && self.seen.target.is_down() {
            return Some(format!(
                "Downtime: {primary} gave up its last pod, and no new one is ready."
            ));
        }
        let kept = self.state.room.kept().filter(|kept| *kept < full)?;
        Some(format!(
            "{primary} runs {kept} of its {full} replicas, to make room."
        ))
    }

    /// What a person can do about a shortage, beside changing the cluster or the pod.
    pub fn room_choices(&self, role: Role, shortage: &Shortage) -> Option<&'static str> {
        let is_adopted = !self.state.promoted.is_empty();
        match self.policy() {
            _ if !is_adopted || !self.can_ease(role, shortage) => None,
            OnUnschedulable::Wait => Some(
                "Or set spec.onUnschedulable to borrow, which takes replicas from the primary, or to \
                 replace, which may take its last and means downtime (`serin force` does so once).",
            ),
            OnUnschedulable::Borrow => Some(
                "Borrowing leaves the primary its last pod; `serin force` takes that too, which means downtime.",
            ),
            OnUnschedulable::Replace => None,
        }
    }
}
