//! The parts of status about one rollout, running or past.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reason, WatchOutcome, Word};
use crate::time::Timestamp;

/// The identity of a step of the analysis.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
pub struct StepId {
    /// The percentage of traffic that the step asks for.
    pub weight: u8,
    /// Counts the steps that no weight tells apart, from 1. It is 0 for all others.
    pub iteration: u32,
    /// Its place in the list from 1, in analysis.steps and where stepWeights repeats a weight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u8>,
}

impl StepId {
    /// The step before any traffic, in which the `pre-rollout` hooks run.
    pub const START: Self = Self::weighted(0);

    pub(crate) const fn weighted(weight: u8) -> Self {
        Self {
            weight,
            iteration: 0,
            number: None,
        }
    }
}

/// `25`, or with an iteration or a number, `0.3`.
impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number.map_or(self.iteration, u32::from) {
            0 => write!(f, "{}", self.weight),
            iteration => write!(f, "{}.{iteration}", self.weight),
        }
    }
}

/// The rollout that is running.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The revision that is rolled out, or that `undo` or `reconfigure` gives the primary.
    pub revision: String,
    /// Its container images.
    pub images: Vec<String>,
    /// How it differs from the promoted revision.
    #[serde(default, skip_serializing_if = "Changes::are_none")]
    pub changes: Changes,
    /// When it began.
    pub start: Timestamp,
    /// The weights of its analysis. Empty if that is skipped. Iterations and mirroring count as 0.
    pub steps: Vec<u8>,
    /// What each of those steps is called, where analysis.steps lists them.
    pub step_names: Vec<String>,
    /// The iterations of a blue/green or A/B rollout. `status.iterations` has the present one.
    pub iterations: Option<u32>,
    /// Set while the canary gets something other than a share of all requests: `Matching`, those
    /// that meet a match, `MatchingAndShare`, those and its weight of the others, or `Copies`.
    pub requests: Option<CanaryRequests>,
    /// How many of the steps it has reached.
    pub step: u32,
    /// Set once `serin promote` has skipped the rest: how many steps it had reached by then.
    pub steps_before_skip: Option<u32>,
    /// How long it should take once the present step is over.
    pub seconds_after_step: Option<u64>,
    /// The identity of the step under analysis, which gates and records name too.
    pub step_id: Option<StepId>,
    /// The failed checks that roll it back.
    pub threshold: u32,
    /// When the present interval or drain ends.
    pub next: Option<Timestamp>,
    /// Set every 15 seconds while a round of checks runs on past `next`, to show that the
    /// controller is still at work.
    pub heartbeat: Option<Timestamp>,
    /// When spec.rolloutDeadline rolls it back, while that clock runs.
    pub deadline: Option<Timestamp>,
    /// The gate that it stands at.
    pub gate: Option<GateStatus>,
    /// The policy that keeps it from starting.
    pub hold: Option<HoldStatus>,
    /// Set once the canary has looked bad while it had traffic.
    pub harm: Option<Harm>,
}

impl RolloutStatus {
    /// What the step under analysis is called, where `analysis.steps` lists it.
    pub fn step_name(&self) -> Option<&str> {
        let index = usize::from(self.step_id?.number?).checked_sub(1)?;
        self.step_names.get(index).map(String::as_str)
    }
}

/// Why a policy keeps a rollout from starting.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HoldStatus {
    /// Its kind and name. Unset while Serin cannot read the policies, or is taking a place.
    pub policy: Option<String>,
    /// Which of its rules holds the release: Window, Freeze, Cap, Group, Unusable or TakingPlace.
    /// `status.waiting.lastAnswer` says it in words.
    pub cause: HoldCause,
    /// Its place in line. From 5 on, it is rounded up to a power of two.
    pub position: Option<u32>,
    /// When it should start. In a line, this is an estimate.
    pub expected_start: Option<Timestamp>,
    /// Whether `serin start` may skip this hold.
    #[serde(default)]
    pub allows_override: bool,
}

/// The rule that holds a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum HoldCause {
    Window,
    Freeze,
    Cap,
    Group,
    Unusable,
    TakingPlace,
    #[serde(untagged)]
    Other(Word),
}

/// What a canary gets in place of a share of all requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum CanaryRequests {
    Matching,
    MatchingAndShare,
    Copies,
    #[serde(untagged)]
    Other(Word),
}

/// A confirm-* hook that has not opened.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GateStatus {
    /// Its type, name and step, such as confirm-promotion/approval@50. An approval names this.
    pub id: String,
    /// When it expires.
    pub deadline: Timestamp,
    /// What its endpoint last said.
    pub last_answer: Option<String>,
    /// How long the rollout should take once the gate opens.
    pub seconds_after: Option<u64>,
}

/// How a revision differs from the one that was promoted when its rollout began.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// The promoted revision's images, if they differ.
    pub previous_images: Vec<String>,
    /// Whether the pod template differs.
    #[serde(default)]
    pub template: bool,
    /// The ConfigMaps and Secrets that differ.
    pub configs: Vec<String>,
}

impl Changes {
    pub(crate) fn are_none(&self) -> bool {
        *self == Self::default()
    }
}

/// A rollout that has ended.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRollout {
    /// The revision that was rolled out.
    pub revision: String,
    /// Its container images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// How it differed from the promoted revision.
    #[serde(default, skip_serializing_if = "Changes::are_none")]
    pub changes: Changes,
    /// Its number, which `status.commands` refers to.
    #[serde(default)]
    pub attempt: u32,
    /// When the revision was noticed.
    pub start: Timestamp,
    /// When the verdict was reached.
    pub end: Timestamp,
    /// How it ended: Succeeded, Failed, Superseded or Reverted.
    pub outcome: Outcome,
    /// The cause, as one stable word.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The cause, as a sentence.
    pub message: String,
    /// The canary's requests that the verdict rested on, where they were counted.
    pub requests: Option<u64>,
    /// What a guard in mode report would have done.
    pub guard: Option<String>,
    /// Set if it failed, and the canary had looked bad while it had traffic.
    pub harm: Option<Harm>,
    /// Where its time went.
    pub seconds: Option<TimeSpent>,
    /// What became of the watch after its promotion: Running, Passed, NoData, Failed or Interrupted.
    pub watch: Option<WatchOutcome>,
}

impl PastRollout {
    /// How many a status keeps.
    pub(crate) const KEPT: usize = 10;
}

/// The time for which users reached a canary that was known to look bad.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Harm {
    /// When a check first failed, the guard first suspected it, or its pods first had a problem.
    pub since: Timestamp,
    /// When the last of its traffic was back on the primary.
    pub withdrawn: Option<Timestamp>,
}

/// The whole seconds that a rollout spent on each thing.
#[serde_with::apply(u64 => #[serde(default, skip_serializing_if = "is_zero")])]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimeSpent {
    /// Before its start, at a confirm-rollout gate or under a policy, or waiting for its group.
    pub held: u64,
    /// In a pause.
    pub paused: u64,
    /// Waiting for pods and for the route.
    pub pods: u64,
    /// In intervals, checks and hooks.
    pub checks: u64,
    /// Waiting for metrics, requests or the guard's evidence.
    pub data: u64,
    /// At gates and approvals after its start.
    pub gates: u64,
    /// Moving the primary to the revision, and draining.
    pub promotion: u64,
}

fn is_zero(seconds: &u64) -> bool {
    *seconds == 0
}

/// How a rollout ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum Outcome {
    Succeeded,
    Failed,
    Superseded,
    Reverted,
    #[serde(untagged)]
    Other(Word),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
