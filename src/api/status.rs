//! What a Canary reports. Everything but `state` is derived from `state` and from the cluster.

use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::spec_error::SpecError;
use super::{
    CanaryRequests, CommandAnswer, EvidenceStatus, Loss, PastRollout, Problem, Reason, Refresh,
    RolloutStatus, RouteStatus, SignalStatus, WatchStatus, Word,
};
use crate::time::Timestamp;

/// The progress and outcome of the Canary's rollouts.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CanaryStatus {
    /// Where the Canary is in its lifecycle: Initializing, Initialized, Waiting, Progressing,
    /// WaitingPromotion, Promoting, Finalising, Succeeded, Failed, Terminating or Terminated.
    pub phase: Option<Phase>,
    /// The cause of the present state, as one stable word.
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// The cause of the present state, and what to do about it.
    pub message: Option<String>,
    /// The field that is wrong, while the reason is InvalidSpec.
    pub spec_error: Option<SpecError>,
    /// The percentage of traffic that the accepted route sends to the canary.
    #[serde(default)]
    pub canary_weight: i64,
    /// Failed checks in the running rollout, or in the last one.
    #[serde(default)]
    pub failed_checks: i64,
    /// The iteration that a blue/green or A/B rollout has reached.
    #[serde(default)]
    pub iterations: i64,
    /// What the Canary is waiting for, and until when.
    pub waiting: Option<Waiting>,
    /// The time by which the running rollout has its verdict, whatever happens.
    pub ends_by: Option<Timestamp>,
    /// When the running rollout should succeed if all goes well and its gates open at once, judging
    /// by this Canary's last good rollout.
    pub expected_end: Option<Timestamp>,
    /// The number of the running rollout, or of the last one. A command names it.
    #[serde(default)]
    pub attempt: u32,
    /// The running rollout: its changes, steps and gate.
    pub rollout: Option<RolloutStatus>,
    /// The primary workload, which runs the promoted revision.
    pub primary: Option<SideStatus>,
    /// The target workload, which runs the revision under analysis.
    pub canary: Option<SideStatus>,
    /// What `serin undo` would put back, while it would be accepted.
    pub undo: Option<UndoTarget>,
    /// Whether the route works, as far as Serin can see.
    pub route: Option<RouteStatus>,
    /// Up to ten objects of the user's that this Canary would harm, or does.
    pub losses: Vec<Loss>,
    /// Between rollouts: up to ten ConfigMaps and Secrets that have changed since the primary got
    /// its copies of them. `serin reconfigure` renews those.
    pub stale_configs: Vec<String>,
    /// The latest result of each metric.
    pub checks: Vec<Check>,
    /// The requests that the running or last rollout rests on, where they are counted.
    pub evidence: Option<EvidenceStatus>,
    /// What guard.logs, guard.memory and guard.by have found in the running or last rollout.
    pub signals: Vec<SignalStatus>,
    /// Set while the promoted revision is watched, as analysis.afterPromotion asks.
    pub watch: Option<WatchStatus>,
    /// The last ten rollouts, newest first.
    pub history: Vec<PastRollout>,
    /// The answers to the last twenty commands, newest first.
    pub commands: Vec<CommandAnswer>,
    /// The highest serial of a command so far. The next needs a higher one.
    pub last_command_serial: Option<u64>,
    /// The answer to the last refresh request.
    pub refresh: Option<Refresh>,
    /// The revision last acted on.
    pub last_applied_spec: Option<String>,
    /// The revision last adopted or promoted.
    pub last_promoted_spec: Option<String>,
    /// Set while lastAppliedSpec or lastPromotedSpec still holds Flagger's hash, which lets Flagger
    /// return without a rollout: the revisions that the two stand for.
    pub revisions: Option<Revisions>,
    /// A checksum for each ConfigMap and Secret of the revision last acted on.
    pub tracked_configs: Option<BTreeMap<String, String>>,
    /// When this status last changed.
    pub last_transition_time: Option<Timestamp>,
    /// The cookie that pins clients to the canary.
    pub session_affinity_cookie: Option<String>,
    /// The canary cookie that is being expired.
    pub previous_session_affinity_cookie: Option<String>,
    /// The cookie that pins clients to the primary.
    pub primary_session_affinity_cookie: Option<String>,
    /// The generation of the Canary that this status describes.
    pub observed_generation: Option<i64>,
    /// The conditions Promoted, Ready, Reconciling and Stalled.
    pub conditions: Vec<Condition>,
    /// The controller's memory: its stage, every time budget and every stored approval. Do not
    /// edit it or depend on its layout.
    #[serde(default)]
    #[schemars(schema_with = "open_object")]
    pub state: Option<serde_json::Value>,
}

impl CanaryStatus {
    /// Sets `lastTransitionTime`, unless that would be the only change.
    pub(crate) fn stamp_if_changed(&mut self, before: &Self, now: Timestamp) {
        self.last_transition_time = before.last_transition_time;
        if self != before {
            self.last_transition_time = Some(now);
        }
    }

    /// The revision last acted on, as the rest of status names it.
    pub fn applied_revision(&self) -> Option<&str> {
        let own = self.revisions.as_ref().map(|own| &own.applied);
        own.unwrap_or(&self.last_applied_spec).as_deref()
    }

    /// Whether the guard finds or suspects that the canary is worse than the primary.
    pub(crate) fn looks_worse(&self) -> bool {
        let mut guard = self.evidence.iter().flat_map(|it| &it.guard);
        guard.any(|it| it.finding.looks_worse()) || self.suspicion().is_some()
    }

    /// The first signal that acts, and finds or suspects that the canary is worse.
    pub(crate) fn suspicion(&self) -> Option<&SignalStatus> {
        let mut signals = self.signals.iter();
        signals.find(|it| !it.only_reports && it.finding.looks_worse())
    }

    /// Whether the canary answers requests, or does a share of the work.
    pub(crate) fn is_split(&self) -> bool {
        let requests = self.rollout.as_ref().and_then(|it| it.requests);
        self.canary_weight > 0
            || matches!(
                requests,
                Some(CanaryRequests::Matching | CanaryRequests::MatchingAndShare)
            )
    }

    /// The nearest time at which a rollout fails or a wait is given up.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let wait = self.waiting.as_ref().map(|waiting| waiting.deadline);
        wait.into_iter()
            .chain(self.rollout.as_ref().and_then(|it| it.deadline))
            .min()
    }

    /// The revision last promoted, as the rest of status names it.
    pub fn promoted_revision(&self) -> Option<&str> {
        let own = self.revisions.as_ref().map(|own| &own.promoted);
        own.unwrap_or(&self.last_promoted_spec).as_deref()
    }
}

/// The revision that was promoted before the present one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UndoTarget {
    /// Its name.
    pub revision: String,
    /// Its container images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
}

/// Serin's own names for two revisions.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revisions {
    /// The revision last acted on.
    pub applied: Option<String>,
    /// The revision last adopted or promoted.
    pub promoted: Option<String>,
}

fn open_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

/// Where a Canary is in its life, with Flagger's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum Phase {
    #[serde(rename = "")]
    Unset,
    Initializing,
    Initialized,
    Waiting,
    Progressing,
    WaitingPromotion,
    Promoting,
    Finalising,
    Succeeded,
    Failed,
    Terminating,
    Terminated,
    #[serde(untagged)]
    Other(Word),
}

/// The wait with the nearest deadline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// What is awaited, such as `confirm-promotion/approval` or `canary-pods`.
    #[serde(rename = "for")]
    pub subject: String,
    /// When this wait first began.
    pub since: Timestamp,
    /// When this wait expires.
    pub deadline: Timestamp,
    /// What the gate, gateway, workload or metrics backend last said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_answer: Option<String>,
}

/// One workload's revision and replica counts, from its own status, and its pods' problems.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SideStatus {
    /// The revision that the workload holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Its container images.
    pub images: Vec<String>,
    /// Replicas asked for.
    pub desired: u32,
    /// Replicas that run the workload's present template.
    pub updated: u32,
    /// Replicas that pass their readiness probes.
    pub ready: u32,
    /// Replicas that have been ready for `minReadySeconds`.
    pub available: u32,
    /// Why pods of its present revision are not ready.
    pub problems: Vec<Problem>,
}

/// The latest result of one metric.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// The metric's name.
    pub name: String,
    /// What the result means for the rollout, such as Passed, Failed or NoData.
    pub outcome: CheckOutcome,
    /// The value; of several series, the one nearest to a bound or furthest past it.
    pub value: Option<f64>,
    /// The primary's value, if it was asked too.
    pub primary: Option<f64>,
    /// The last twelve values in this rollout, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trend: Vec<f64>,
    /// The lowest value that passes. With compare, it follows the primary's value.
    pub min: Option<f64>,
    /// The highest value that passes.
    pub max: Option<f64>,
    /// Why the metric did not simply pass.
    pub message: Option<String>,
    /// The query as it was sent, if it had no data or failed. At most five checks have it.
    pub query: Option<String>,
}

/// What a metric's result means for the rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum CheckOutcome {
    Passed,
    Failed,
    NoData,
    Unavailable,
    // The metric's window still holds an earlier rollout's traffic.
    Settling,
    // It is worse than the primary, and has not been so for long enough to fail.
    Suspect,
    // It fails, and its mode is `hold`.
    Held,
    // It fails, and that decides nothing.
    Reported,
    #[serde(untagged)]
    Other(Word),
}

impl CheckOutcome {
    /// Whether its value was a bad one, whatever follows from that.
    pub(crate) fn is_bad(self) -> bool {
        matches!(
            self,
            Self::Failed | Self::Suspect | Self::Held | Self::Reported
        )
    }
}

/// One aspect of the Canary's state.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Promoted, Ready, Reconciling or Stalled.
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub kind: ConditionType,
    /// Whether the condition holds: True, False or Unknown.
    pub status: ConditionStatus,
    /// The phase for Promoted; `status.reason` for the others.
    pub reason: String,
    /// The cause, as a sentence.
    pub message: Option<String>,
    /// When the status or the reason last changed.
    pub last_update_time: Option<Timestamp>,
    /// When the status last changed.
    pub last_transition_time: Option<Timestamp>,
}

/// The conditions in a Canary's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum ConditionType {
    Promoted,
    Ready,
    Reconciling,
    Stalled,
    #[serde(untagged)]
    Other(Word),
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
    #[serde(untagged)]
    Other(Word),
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
