//! `onUnschedulable`: making room on a full cluster, and giving the primary its replicas back.
//!
//! Each move is stored as a goal and then asked for until it is seen, so a crash loses no loan.

use serde::{Deserialize, Serialize};

use super::Workloads;
use crate::api::{OnUnschedulable, ProblemReason, Reason};
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, Wait};
use crate::rollout::flow::Flow;
use crate::workload::diagnosis::Shortage;
use crate::workload::{RevisionId, Role, Side};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterCapacity {
    /// While there is one, `Primary::replicas` is the size to return to.
    loan: Option<Loan>,
    /// The primary's last pod was taken, so it may cost downtime to bring it back.
    emptied: bool,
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

    pub fn keep(&mut self, replicas: u32) {
        self.loan = Some(Loan::Keeping(replicas));
    }

    /// For replicas that something else has taken.
    pub fn owe(&mut self) {
        self.loan = Some(Loan::Due);
    }
}

impl Workloads {
    /// Begins to give the primary the replicas back that it has lent, if any.
    pub fn repay_loan(&mut self) {
        let capacity = &mut self.cluster_capacity;
        capacity.loan = capacity.loan.map(|_| Loan::Due);
        capacity.canary_yields = false;
    }

    pub fn is_repaying_loan(&self) -> bool {
        self.cluster_capacity.is_repaying()
    }

    /// Whether the canary stops before the promoted primary is ready, to free capacity for it.
    pub fn canary_yields(&self) -> bool {
        self.cluster_capacity.canary_yields
    }

    /// Lets a primary whose last pod was taken start one.
    pub fn restart_emptied_primary(&mut self) {
        if self.cluster_capacity.kept() == Some(0) {
            self.cluster_capacity.loan = Some(Loan::Keeping(1));
        }
    }

    /// Lets this revision take the place of every pod of the primary.
    pub fn force(&mut self, revision: RevisionId) {
        self.forced = Some(revision);
    }

    pub(super) fn take_in_repayment(&mut self, cx: &mut Context) {
        let (primary, full) = (&cx.observed.primary, self.primary.replicas);
        let capacity = &mut self.cluster_capacity;
        // A missing primary is rebuilt at its full size.
        let is_repaid =
            capacity.is_repaying() && (primary.replicas() >= Some(full) || primary.is_missing());
        capacity.loan.take_if(|_| is_repaid);
        capacity.emptied &= capacity.has_loan() || !primary.is_serving();
        if is_repaid {
            let message = format!("{} is scaled back to {full}.", cx.plan.primary_title());
            cx.emit(Reason::RoomReturned, message);
        }
    }

    /// The write that brings the primary to the size that a loan gives it.
    pub(super) fn loan_action(&self, cx: &Context) -> Option<Action> {
        let goal = match self.cluster_capacity.loan? {
            Loan::Keeping(replicas) => replicas,
            Loan::Due => self.primary.replicas,
        };
        (cx.observed.primary.found()?.desired != goal).then_some(Action::ScalePrimary(goal))
    }

    pub fn await_repayment(&mut self, cx: &mut Context) -> Flow {
        self.repay_loan();
        let repaid = (!self.cluster_capacity.has_loan()).then_some(());
        cx.require(
            Wait::PrimaryPods,
            repaid.ok_or("it is getting its replicas back".into()),
        )
    }

    pub(super) fn make_room_for_canary(&mut self, cx: &mut Context) {
        let Some((target, primary)) = cx.observed.target.found().zip(cx.observed.primary.found())
        else {
            return;
        };
        let Some(unplaced) = self.due_for_room(cx, Role::Canary) else {
            return;
        };
        let placed = target.updated.saturating_sub(unplaced);
        // Its autoscaler would undo anything smaller.
        let smallest = cx.observed.scaler.found().map_or(1, |range| range.min);
        if primary.desired > 1 {
            self.lend(cx, primary.desired - 1);
        } else if target.is_current() && (smallest..target.desired).contains(&placed) {
            self.shrink_canary(cx, placed);
        } else if primary.desired == 1 && self.may_have_downtime(cx) {
            self.lend(cx, 0);
        }
    }

    /// For a primary that has been given a revision. The moves come in the order of their harm.
    pub(super) fn make_room_for_primary(&mut self, cx: &mut Context) {
        if self.primary_is_written(cx) && cx.observed.primary.is_stopped() {
            self.restart_emptied_primary();
        }
        let Some(primary) = cx.observed.primary.found() else {
            return;
        };
        let Some(unplaced) = self.due_for_room(cx, Role::Primary) else {
            return;
        };
        let fewer = match primary.is_current() {
            // Only pods that have no node go.
            true => primary.desired.saturating_sub(unplaced).max(1),
            false => primary.desired.saturating_sub(1).max(1),
        };
        let keeps_a_pod = primary.is_current() || !primary.strategy.stops_all(fewer);
        match cx.observed.target.replicas() {
            _ if fewer < primary.desired && keeps_a_pod => self.lend(cx, fewer),
            Some(_) if self.primary_serves(cx) => {
                await_scheduler_anew(cx);
                self.cluster_capacity.canary_yields = true;
            }
            Some(canary @ 2..) => self.shrink_canary(cx, canary - 1),
            Some(_) => self.evict_canary(cx),
            None if !primary.is_current() && self.may_have_downtime(cx) => self.lend(cx, 0),
            None => {}
        }
    }

    /// Stops a canary that holds the room without which the primary cannot serve at all.
    pub fn evict_canary(&mut self, cx: &mut Context) {
        let target = &cx.observed.target;
        let is_in_the_way = target.replicas().is_some()
            && self.primary_is_written(cx)
            && cx.observed.primary.is_down()
            && self.unplaced(cx, Role::Primary).is_some();
        if is_in_the_way && (target.is_down() || self.may_have_downtime(cx)) {
            self.stop_canary(cx);
        }
    }

    /// Whether a primary whose last pod was taken is on its way back.
    pub fn primary_is_returning(&self, cx: &Context) -> bool {
        self.cluster_capacity.emptied
            && !self.primary_serves(cx)
            && !self.has_other_trouble(cx, Role::Primary)
    }

    fn policy(&self, cx: &Context) -> OnUnschedulable {
        let mut current = self
            .revisions
            .latest_id()
            .into_iter()
            .chain(self.primary_revision());
        match current.any(|id| Some(id) == self.forced.as_ref()) {
            true => OnUnschedulable::Replace,
            false => cx.plan.on_unschedulable,
        }
    }

    pub(super) fn may_have_downtime(&self, cx: &Context) -> bool {
        self.cluster_capacity.emptied || self.policy(cx) == OnUnschedulable::Replace
    }

    fn has_other_trouble(&self, cx: &Context, role: Role) -> bool {
        let mut troubles = self
            .diagnosis(cx, role)
            .into_iter()
            .flat_map(|found| &found.troubles);
        troubles.any(|(trouble, _)| {
            trouble.shortage.is_none() && trouble.reason != ProblemReason::ProbeFailing
        })
    }

    /// The pods that lack nothing but room that this Canary can free.
    fn unplaced(&self, cx: &Context, role: Role) -> Option<u32> {
        let (pods, shortage) = self.diagnosis(cx, role)?.shortage()?;
        (self.can_ease(cx, role, shortage) && !self.has_other_trouble(cx, role)).then_some(pods)
    }

    fn can_ease(&self, cx: &Context, role: Role, shortage: &Shortage) -> bool {
        let both = cx.observed.primary.found().zip(cx.side(role).found());
        both.filter(|_| cx.plan.sides().has_replicas())
            .is_some_and(|(primary, side)| {
                shortage.is_eased_by(&primary.resources, &side.resources)
            })
    }

    /// The pods without room, once the scheduler has had its turn since room was last freed.
    fn due_for_room(&self, cx: &mut Context, role: Role) -> Option<u32> {
        let may_move = self.policy(cx) != OnUnschedulable::Wait || self.cluster_capacity.emptied;
        let unplaced = self.unplaced(cx, role).filter(|_| may_move);
        if unplaced.is_none() || !self.nothing_moves(cx) {
            await_scheduler_anew(cx);
            return None;
        }
        cx.pause(Pause::Scheduler).ok().and(unplaced)
    }

    fn nothing_moves(&self, cx: &mut Context) -> bool {
        let sides: Vec<&Side> = [&cx.observed.target, &cx.observed.primary]
            .iter()
            .filter_map(|side| side.found())
            .collect();
        let vacated = sides
            .iter()
            .filter_map(|side| side.diagnosis.as_ref()?.vacating_until)
            .max();
        vacated.inspect(|at| cx.wake_at(*at));
        vacated <= Some(cx.now)
            && sides.iter().all(|side| side.observed)
            && self.loan_action(cx).is_none()
            && self.sizing.goal().is_none()
    }

    fn lend(&mut self, cx: &mut Context, kept: u32) {
        await_scheduler_anew(cx);
        self.cluster_capacity.loan = Some(Loan::Keeping(kept));
        self.cluster_capacity.emptied |= kept == 0;
        let (primary, full) = (cx.plan.primary_title(), self.primary.replicas);
        let message = match kept {
            0 => format!(
                "Stopping the last pod of {primary} to make room. This means downtime until a new pod is ready."
            ),
            _ => format!("Scaling {primary} to {kept} of its {full} replicas to make room."),
        };
        cx.emit_warning(Reason::RoomBorrowed, message);
    }

    fn shrink_canary(&mut self, cx: &mut Context, replicas: u32) {
        await_scheduler_anew(cx);
        self.depart_from_size(cx, replicas);
        let message = format!(
            "Scaling {} to {replicas}, for lack of room.",
            cx.plan.target
        );
        cx.emit_warning(Reason::RoomBorrowed, message);
    }

    /// What status says while the primary has lent replicas.
    pub fn loan_note(&self, cx: &Context) -> Option<String> {
        let (primary, full) = (cx.plan.primary_title(), self.primary.replicas);
        if self.cluster_capacity.emptied
            && cx.observed.primary.is_down()
            && cx.observed.target.is_down()
        {
            return Some(format!(
                "Downtime: {primary} gave up its last pod, and no new one is ready."
            ));
        }
        let kept = self.cluster_capacity.kept().filter(|kept| *kept < full)?;
        let purpose = match self.primary_capacity.gave_way {
            true => "beside the canary's",
            false => "to make room",
        };
        Some(format!(
            "{primary} runs {kept} of its {full} replicas, {purpose}."
        ))
    }

    /// What a person can do about a shortage, beside changing the cluster or the pod. `None` if
    /// `serin force` would not help.
    pub(super) fn capacity_choices(
        &self,
        cx: &Context,
        role: Role,
        shortage: &Shortage,
    ) -> Option<&'static str> {
        let is_adopted = !self.revisions.promoted.is_empty();
        match self.policy(cx) {
            _ if !is_adopted || !self.can_ease(cx, role, shortage) => None,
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

/// The scheduler gets another turn before more capacity is freed.
fn await_scheduler_anew(cx: &mut Context) {
    cx.clocks.forget_pause(Pause::Scheduler);
}
