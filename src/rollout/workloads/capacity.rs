//! How many replicas the primary has, and how many it is to get back.
//!
//! ```text
//! Full ─► Reduced ─► ScalingBack ─► Full
//!   └──────────────────▲  its autoscaler shrank it while the canary carried its load
//! ```
//!
//! It is reduced for the canary's share of the pods, or to make room on a full cluster. Each size is
//! stored first and then asked for until it is seen, so a crash loses no replica.

use serde::{Deserialize, Serialize};

use super::Primary;
use crate::api::Reason;
use crate::plan::{Plan, Provider};
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::Flow;
use crate::workload::RevisionId;
use crate::workload::autoscaler::Hold;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Capacity {
    /// The size that the primary is written with, and returns to.
    #[serde(rename = "primaryReplicas")]
    full: u32,
    /// Its size when it last carried all traffic.
    baseline: u32,
    /// Its generation at that time, as long as only an autoscaler has cause to change that.
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline_generation: Option<i64>,
    #[serde(rename = "room")]
    present: Present,
    /// It was reduced for the canary's share.
    #[serde(rename = "gaveWay", skip_serializing_if = "std::ops::Not::not")]
    is_sharing: bool,
    /// Its autoscaler has taken some of that back, so it gives up no more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_grown: bool,
    /// Its replicas at the last decision, unless that was at rest or could not read them.
    #[serde(skip_serializing_if = "Option::is_none")]
    primary_seen_at: Option<u32>,
    /// It has been short of pods, so its traffic returns only once they are ready.
    #[serde(rename = "regrowing")]
    awaits_pods: bool,
    /// The revision for which `force` has allowed downtime.
    forced: Option<RevisionId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Present {
    #[serde(rename = "loan", skip_serializing_if = "Size::is_full")]
    size: Size,
    /// The primary's last pod was stopped, so it may cost downtime to bring it back.
    emptied: bool,
    /// Some of what it lacks is room that others need.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    lends: bool,
    /// The canary stops before the promoted primary is ready, to make room for it.
    #[serde(rename = "canaryYields")]
    stops_canary_first: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Size {
    #[default]
    Full,
    #[serde(rename = "keeping")]
    Reduced(u32),
    #[serde(rename = "due")]
    ScalingBack,
}

impl Size {
    fn is_full(&self) -> bool {
        *self == Self::Full
    }
}

impl Capacity {
    pub fn full(&self) -> u32 {
        self.full
    }

    pub fn baseline(&self) -> u32 {
        self.baseline
    }

    /// `weight` percent of the baseline, rounded up.
    pub fn share(&self, weight: u8) -> u32 {
        let share = (u64::from(self.baseline) * u64::from(weight)).div_ceil(100);
        u32::try_from(share).unwrap_or(u32::MAX)
    }

    /// The pods to add to the baseline for `weight` percent of them all, up to as many again.
    pub fn beside(&self, weight: u8) -> u32 {
        let (weight, rest) = (u64::from(weight.min(50)), u64::from(100 - weight.min(50)));
        let pods = (u64::from(self.baseline) * weight + rest / 2) / rest;
        u32::try_from(pods).unwrap_or(u32::MAX)
    }

    /// Whether the primary has fewer replicas than it is to get.
    pub fn is_short(&self) -> bool {
        !self.present.size.is_full()
    }

    /// Gives a primary that has no replicas this many.
    pub(super) fn grow_to(&mut self, replicas: u32) {
        self.start_at(replicas);
        self.present.size = Size::ScalingBack;
    }

    pub fn reduced_to(&self) -> Option<u32> {
        match self.present.size {
            Size::Reduced(replicas) => Some(replicas),
            Size::Full | Size::ScalingBack => None,
        }
    }

    pub fn is_scaling_back(&self) -> bool {
        self.present.size == Size::ScalingBack
    }

    pub fn was_emptied(&self) -> bool {
        self.present.emptied
    }

    pub fn stops_canary_first(&self) -> bool {
        self.present.stops_canary_first
    }

    pub fn awaits_pods(&self) -> bool {
        self.awaits_pods
    }

    pub fn is_forced_for(&self, revision: &RevisionId) -> bool {
        self.forced.as_ref() == Some(revision)
    }

    /// The size that the primary has yet to be scaled to.
    pub fn pending_replicas(&self, cx: &Context) -> Option<u32> {
        let goal = match self.present.size {
            Size::Full => return None,
            Size::Reduced(replicas) => replicas,
            Size::ScalingBack => self.full,
        };
        (cx.observed.primary.found()?.desired != goal).then_some(goal)
    }

    /// The bounds within which its autoscaler must keep the primary, beside its own.
    pub fn autoscaler_hold(&self, plan: &Plan, is_split: bool, is_resting: bool) -> Option<Hold> {
        match self.reduced_to() {
            Some(replicas) if self.may_grow() => Some(Hold::From(replicas)),
            Some(replicas) => Some(Hold::Exactly(replicas)),
            None if is_split => Some(Hold::AtLeast(self.baseline)),
            // KEDA may scale an idle primary to zero, which would never be ready.
            None if plan.has_keda() && !is_resting => Some(Hold::AtLeast(1)),
            None => None,
        }
    }

    fn may_grow(&self) -> bool {
        self.is_sharing && !self.present.lends
    }

    pub(super) fn start_at(&mut self, replicas: u32) {
        (self.full, self.baseline) = (replicas, replicas);
    }

    pub(super) fn set_full(&mut self, replicas: Option<u32>) {
        self.full = replicas.unwrap_or(self.full);
        if let Size::Reduced(kept) = &mut self.present.size {
            *kept = self.full.max(1).min(*kept);
        }
    }

    pub(super) fn reset_baseline(&mut self) {
        self.baseline = self.full.max(1);
    }

    /// Call this before the canary takes any of the primary's load.
    pub(super) fn begin_split(&mut self, cx: &Context) {
        self.reset_baseline();
        let scaled = cx
            .observed
            .primary
            .found()
            .filter(|_| cx.plan.autoscaler.is_some());
        let own_writes = i64::from(self.pending_replicas(cx).is_some());
        self.baseline_generation =
            scaled.map(|primary| primary.generation.saturating_add(own_writes));
    }

    /// A revision that failed may have come with more replicas than the one that returns.
    pub(super) fn return_to_baseline(&mut self) {
        self.set_full(Some(self.baseline));
    }

    /// Takes as many replicas from the primary as the canary's share has, but leaves one to roll back to.
    pub(super) fn reduce_for_share(&mut self, weight: u8) {
        let kept = self.baseline.saturating_sub(self.share(weight)).max(1);
        if kept < self.reduced_to().unwrap_or(self.baseline) && !self.has_grown {
            (self.present.size, self.is_sharing) = (Size::Reduced(kept), true);
        }
    }

    /// Gives the primary the canary's share back. A canary that serves stays until those pods are ready.
    pub fn end_sharing(&mut self) {
        if std::mem::take(&mut self.is_sharing) {
            self.scale_back();
            self.awaits_pods = true;
        }
    }

    pub(super) fn reduce_for_room(&mut self, cx: &mut Context, kept: u32) {
        (self.present.size, self.present.lends) = (Size::Reduced(kept), true);
        self.present.emptied |= kept == 0;
        let (primary, full) = (cx.plan.primary_title(), self.full);
        let message = match kept {
            0 => format!(
                "Stopping the last pod of {primary} to make room. This means downtime until a new pod is ready."
            ),
            _ => format!("Scaling {primary} to {kept} of its {full} replicas to make room."),
        };
        cx.emit_warning(Reason::RoomBorrowed, message);
    }

    pub(super) fn stop_canary_first(&mut self) {
        self.present.stops_canary_first = true;
    }

    /// Lets a primary whose last pod was stopped start one.
    pub fn restart_if_emptied(&mut self) {
        if self.present.size == Size::Reduced(0) {
            self.present.size = Size::Reduced(1);
        }
    }

    /// Begins to give a reduced primary its replicas back.
    pub fn scale_back(&mut self) {
        if self.is_short() {
            self.present.size = Size::ScalingBack;
        }
        (
            self.present.stops_canary_first,
            self.present.lends,
            self.has_grown,
        ) = Default::default();
    }

    pub fn await_full_size(&mut self, cx: &mut Context) -> Flow {
        self.scale_back();
        if !self.is_short() {
            return Ok(());
        }
        cx.wait_because(Wait::PrimaryPods, "it is getting its replicas back")
    }

    pub(super) fn stop_awaiting_pods(&mut self) {
        self.awaits_pods = false;
    }

    /// Lets this revision take the place of every pod of the primary.
    pub fn force(&mut self, revision: RevisionId) {
        self.forced = Some(revision);
    }

    pub(super) fn end_force(&mut self) {
        self.forced = None;
    }

    pub(super) fn begin_attempt(&mut self, revision: &RevisionId) {
        self.present.stops_canary_first = false;
        self.forced.take_if(|forced| forced != revision);
    }

    /// Call this last in a decision, so that the next can tell what others have changed.
    pub(super) fn note_replicas(&mut self, cx: &Context, is_idle: bool) {
        let primary = cx
            .observed
            .primary
            .found()
            .filter(|_| !is_idle && cx.plan.sides().has_replicas());
        self.primary_seen_at = primary.map(|primary| primary.desired);
    }

    /// Takes over a size that someone else has given the primary. Returns whether that was a person.
    pub(super) fn follow_others(&mut self, cx: &Context) -> bool {
        let (Some(before), Some(primary)) = (self.primary_seen_at, cx.observed.primary.found())
        else {
            return false;
        };
        let (replicas, own) = (
            primary.desired,
            self.reduced_to().unwrap_or(self.full.max(1)),
        );
        if [0, before, own].contains(&replicas) {
            return false;
        }
        // The autoscaler of a held Deployment counts the canary's pods too, so it sizes the whole app.
        let is_whole = cx.plan.is_held && !self.is_short();
        if (cx.plan.autoscaler.is_some() || primary.is_autoscaled) && !is_whole {
            if self.may_grow() && self.reduced_to().is_some_and(|kept| kept < replicas) {
                (self.present.size, self.has_grown) = (Size::Reduced(replicas), true);
                (self.full, self.baseline) = (self.full.max(replicas), self.baseline.max(replicas));
            }
            return false;
        }
        self.start_at(replicas);
        if let Size::Reduced(kept) = self.present.size {
            // The canary's share is taken again from the new size.
            self.present.size = Size::Reduced(if self.may_grow() {
                replicas
            } else {
                kept.min(replicas)
            });
        }
        true
    }

    pub(super) fn observe(
        &mut self,
        cx: &mut Context,
        primary: &Primary,
        canary_has_traffic: bool,
    ) {
        if let Some(replicas) = cx
            .observed
            .primary
            .replicas()
            .filter(|_| cx.plan.is_held && self.full == 0)
        {
            // It was scaled up from zero, and must not be scaled back there.
            self.start_at(replicas);
        }
        self.finish_scaling_back(cx);
        if primary.was_rewriting() {
            self.baseline_generation = None;
        }
        if canary_has_traffic && !cx.observed.deleting {
            self.undo_autoscaling(cx);
        } else {
            // Readiness does not end this wait, as a Deployment counts a deleted pod for a moment.
            self.awaits_pods = false;
        }
        if primary.is_written(cx) && !self.is_short() {
            let canary = cx
                .observed
                .target
                .replicas()
                .filter(|_| !primary.is_rewriting(cx));
            self.set_full(
                cx.plan
                    .sides()
                    .full_size(cx.observed.primary.replicas(), canary),
            );
        }
    }

    fn finish_scaling_back(&mut self, cx: &mut Context) {
        let (primary, full) = (&cx.observed.primary, self.full);
        // A missing primary is rebuilt at its full size.
        if self.is_scaling_back() && (primary.replicas() >= Some(full) || primary.is_missing()) {
            self.present.size = Size::Full;
            let message = format!("{} is scaled back to {full}.", cx.plan.primary_title());
            cx.emit(Reason::RoomReturned, message);
        }
        self.present.emptied &= self.is_short() || !primary.is_serving();
    }

    /// The autoscaler is held up during a split, so this is for a scale-down that beat the hold.
    fn undo_autoscaling(&mut self, cx: &Context) {
        let (Size::Full, Some(planned), Some(range), Some(primary)) = (
            self.present.size,
            &cx.plan.autoscaler,
            cx.observed.scaler.found(),
            cx.observed.primary.found(),
        ) else {
            return;
        };
        let needed = self.baseline.min(range.of_primary(planned).max);
        if primary.desired < needed {
            (self.full, self.present.size, self.awaits_pods) = (needed, Size::ScalingBack, true);
        }
        // The held autoscaler may have restored the count before it was seen to drop.
        let was_scaled = self
            .baseline_generation
            .is_some_and(|then| then < primary.generation);
        self.awaits_pods |= was_scaled && (1..needed).contains(&primary.ready);
    }

    /// What status says while the primary is reduced.
    pub fn note(&self, cx: &Context) -> Option<String> {
        let (primary, full) = (cx.plan.primary_title(), self.full);
        if self.was_emptied() && cx.observed.primary.is_down() && cx.observed.target.is_down() {
            return Some(format!(
                "Downtime: {primary} gave up its last pod, and no new one is ready."
            ));
        }
        let kept = self.reduced_to().filter(|kept| *kept < full)?;
        let purpose = if self.is_sharing {
            "beside the canary's"
        } else {
            "to make room"
        };
        Some(format!(
            "{primary} runs {kept} of its {full} replicas, {purpose}."
        ))
    }

    /// What status says while the ready pods do not give the canary its weight.
    pub fn share_note(&self, cx: &Context, weight: u8) -> Option<String> {
        let sides = cx.observed.target.found().zip(cx.observed.primary.found());
        let (canary, primary) = sides.filter(|(canary, _)| weight > 0 && canary.ready > 0)?;
        let (target, pods, all) = (
            cx.plan.canary_workload(),
            canary.ready,
            canary.ready.saturating_add(primary.ready),
        );
        let share = 100 * u64::from(pods) / u64::from(all);
        (cx.plan.provider == Provider::Replicas && share != u64::from(weight)).then(|| {
            format!("{target} has {pods} of {all} ready pods, and so {share}% of the work.")
        })
    }

    /// What status says while the canary's autoscaler forbids its share.
    pub fn minimum_note(&self, cx: &Context, weight: u8) -> Option<String> {
        let pods = cx.observed.target.replicas()?;
        let least = cx.observed.scaler.found()?.min;
        let (share, target) = (self.share(weight), &cx.plan.target);
        (cx.plan.trades_replicas() && weight > 0 && least > share).then(|| format!(
            "{target} runs {pods} pods where {weight}% takes {share}, because its autoscaler allows no fewer; \
             lower its minimum to 1, and set spec.autoscalerRef.primaryScalerReplicas.minReplicas to {least}."
        ))
    }
}
