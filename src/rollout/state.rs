//! A Canary's whole memory, as stored in `status.state`. Later versions must keep reading it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::NotManaged;
use super::calls::alerts::Alerts;
use super::calls::ledger::Scope;
use super::calls::post_rollout::FollowUp;
use super::deadlines::budgets::Clocks;
use super::status::problems::Told;
use super::takeover::Legacy;
use super::traffic::Traffic;
use super::workloads::cluster_capacity::ClusterCapacity;
use super::workloads::config_restart::ConfigRestart;
use super::workloads::old_pods::OldPods;
use super::workloads::sizing::Sizing;
use crate::api::{AutoscalerKind, CanaryStatus, Changes, Phase, Reason, TargetKind};
use crate::json;
use crate::plan::{self, HookKind, Plan, SpecError};
use crate::router::{Cookies, Provider, Routing};
use crate::time::Timestamp;
use crate::workload::{Revision, RevisionId, autoscaler};

const VERSION: u32 = 1;

/// A stored status, with its state decoded.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub(super) status: CanaryStatus,
    pub(super) state: State,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct State {
    pub stage: Stage,
    /// Of the last valid spec.
    pub fingerprint: String,
    pub subject: Option<Subject>,
    pub suspended_since: Option<Timestamp>,
    /// By command, beside `spec.suspend`.
    pub paused: bool,
    pub clocks: Clocks,
    pub traffic: Traffic,
    pub follow_ups: Vec<FollowUp>,

    /// The revision last acted on: the candidate during a rollout.
    pub latest: Option<Revision>,
    /// The promoted revisions, newest first.
    pub promoted: Vec<RevisionId>,
    /// Every snapshot that may exist. One is listed before it is made.
    pub snapshots: Vec<RevisionId>,

    /// What the primary is to run.
    pub primary_revision: Option<RevisionId>,
    /// What the primary is written or rebuilt with.
    pub primary_replicas: u32,
    /// The primary may have pods of the template before `primary_revision`.
    pub rewriting: bool,
    /// The primary is on its way back to the promoted revision.
    pub restoring: bool,
    /// No canary covers for the primary, so a rewrite must start new pods before it stops old ones.
    pub must_surge: bool,
    /// The revision for which `force` has allowed downtime.
    pub forced: Option<RevisionId>,
    /// The name of the primary's autoscaler.
    pub scaler: Option<String>,
    pub scaler_kind: AutoscalerKind,
    /// The primary had shrunk, and is getting the pods for its traffic's return.
    pub regrowing: bool,
    /// The primary's replicas when it last carried all traffic.
    pub baseline: u32,
    /// Its generation then, while only an autoscaler has cause to change that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline_generation: Option<i64>,
    #[serde(flatten)]
    pub sizing: Sizing,
    pub room: ClusterCapacity,

    /// The target has pods that an attempt has judged, or is judging.
    pub exposed: bool,
    /// When the last earlier attempt's pods were gone.
    pub exposed_until: Option<Timestamp>,
    pub leftovers: OldPods,
    pub renewal: Option<ConfigRestart>,
    pub told: Vec<Told>,

    /// The gates and `pre-rollout` hooks that this step has passed.
    pub passed: Vec<(HookKind, String)>,
    pub step_scope: Scope,
    scopes: u64,

    #[serde(skip_serializing_if = "Alerts::is_empty")]
    pub alerts: Alerts,
    /// Set by a takeover.
    pub flagger: Option<Legacy>,
}

/// The names under which a Canary's objects exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    target: String,
    #[serde(default)]
    kind: TargetKind,
    apex: String,
    provider: Provider,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Stage {
    Initializing {
        overdue: Option<Cause>,
    },
    Resting(Verdict),
    Rolling(Rollout),
    /// Cleaning up after a verdict. `stuck` is the wait that expired on the way.
    Unwinding {
        verdict: Verdict,
        stuck: Option<Cause>,
    },
    Terminating(Termination),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Cause {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub phase: Phase,
    pub cause: Cause,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollout {
    pub revision: RevisionId,
    pub images: Vec<String>,
    #[serde(default)]
    pub changes: Changes,
    #[serde(default)]
    pub course: Course,
    pub started: Timestamp,
    pub ends_by: Timestamp,
    pub scope: Scope,
    /// The replicas that came with the revision, before Serin scaled the target.
    pub replicas: Option<u32>,
    pub step: Step,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Course {
    #[default]
    Planned,
    /// After `promote`: no more gates or checks.
    Hastened,
    /// Back to an earlier promoted revision, with no canary.
    Undo,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Step {
    /// Getting rid of the pods of an earlier revision.
    Clearing,
    /// At the `confirm-rollout` gates.
    Confirming,
    /// Starting the canary's pods.
    Preparing,
    Analysing(Analysis),
    /// Giving the canary all traffic, before a rewrite that stops the primary.
    HandingOver,
    /// The primary is written. Once it is ready, traffic is `returning` from `weight`.
    Promoting {
        weight: u8,
        /// The weight is of the requests that meet `analysis.match`.
        #[serde(default)]
        matched: bool,
        returning: bool,
    },
    Finalising,
}

/// The progress within one [`plan::Step`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Analysis {
    pub weight: u8,
    pub iteration: u32,
    pub round: Scope,
    /// The result of this step's latest round of checks.
    pub latest: Option<RoundResult>,
    /// The gates that the step has reached.
    pub gate: Option<HookKind>,
    /// The canary lost its pods, and gets no traffic until it is ready again.
    pub lost: bool,
    /// The canary has been sized for the next step.
    pub sized: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum RoundResult {
    Passed,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Termination {
    HandingBack,
    Dismantling,
    /// Releasing the finalizer with the primary in place, for this reason.
    Leaving(String),
}

impl Memory {
    pub fn load(status: CanaryStatus) -> Result<Self, NotManaged> {
        let state = match &status.state {
            Some(stored) if stored["version"] == VERSION => {
                State::deserialize(stored).map_err(|_| NotManaged::UnreadableState)?
            }
            Some(_) => return Err(NotManaged::UnreadableState),
            None if status
                .last_applied_spec
                .as_deref()
                .is_none_or(str::is_empty) =>
            {
                State::default()
            }
            None => return Err(NotManaged::FlaggersStatus),
        };
        Ok(Self { status, state })
    }

    pub fn status(&self) -> &CanaryStatus {
        &self.status
    }

    pub fn routing(&self) -> Option<Routing> {
        self.state.traffic.wanted
    }

    pub fn cookies(&self) -> Cookies {
        self.state.traffic.cookies
    }

    pub fn snapshots(&self) -> &[RevisionId] {
        &self.state.snapshots
    }

    /// Whether [`super::Observed::target_pods`] is wanted.
    pub fn needs_target_pods(&self) -> bool {
        self.state
            .renewal
            .is_some_and(|renewal| renewal != ConfigRestart::Due)
    }

    /// The snapshots that keep the last valid spec, the likelier one first.
    pub fn spec_keepers(&self) -> impl Iterator<Item = &RevisionId> {
        self.state.current_revisions()
    }

    /// The primary's autoscaler, if the plan no longer has it.
    pub fn former_scaler(&self, plan: &Plan) -> Option<(AutoscalerKind, &str)> {
        let (kind, name) = (self.state.scaler_kind, self.state.scaler.as_ref()?);
        ((kind, Some(name.clone())) != planned_scaler(plan)).then_some((kind, name))
    }

    /// The revision that the primary is to run.
    pub fn primary_revision(&self) -> Option<&RevisionId> {
        self.state.primary_revision.as_ref()
    }

    pub fn canary_has_traffic(&self) -> bool {
        self.state.traffic.reaches_canary()
    }

    /// When an earlier attempt's canary last served.
    pub fn exposed_until(&self) -> Option<Timestamp> {
        self.state.exposed_until
    }

    pub fn is_idle(&self) -> bool {
        self.state.stage.is_idle()
    }

    /// Refuses an edit that would abandon objects that carry traffic.
    pub fn admit(&self, plan: &Plan) -> Result<(), SpecError> {
        let State { subject, stage, .. } = &self.state;
        let Some(old) = subject.as_ref().filter(|_| self.routing().is_some()) else {
            return Ok(());
        };
        for (field, old, new) in [
            ("name", old.target.clone(), plan.target.clone()),
            ("kind", old.kind.to_string(), plan.target_kind.to_string()),
        ] {
            if old != new {
                let remedy = format!("set it back to {old}, and create another Canary");
                let problem = format!("cannot change once the Canary is initialized; {remedy}");
                return Err(SpecError::new(format!("spec.targetRef.{field}"), problem));
            }
        }
        let can_move = stage.is_idle() || matches!(stage, Stage::Unwinding { stuck: Some(_), .. });
        let field = match (old.apex == plan.apex, old.provider == plan.provider) {
            (false, _) if !can_move => "spec.service.name",
            (_, false) if !can_move => "spec.provider",
            _ => return Ok(()),
        };
        let problem =
            "cannot change during a rollout; it takes effect once this one is rolled back";
        Err(SpecError::new(field, problem))
    }
}

pub(super) fn planned_scaler(plan: &Plan) -> (AutoscalerKind, Option<String>) {
    let source = plan.autoscaler.as_ref();
    let name = source.map(|source| autoscaler::primary_name(&source.name));
    (source.map(|source| source.kind).unwrap_or_default(), name)
}

impl State {
    /// Without nulls, which not every API server would give back.
    pub fn store(&self) -> Value {
        let mut stored = json::without(serde_json::json!(self), Value::is_null);
        if let Some(members) = stored.as_object_mut() {
            members.insert("version".into(), VERSION.into());
        }
        stored
    }

    pub fn adopt(&mut self, plan: &Plan) {
        self.fingerprint.clone_from(&plan.fingerprint);
        self.subject = Some(Subject {
            target: plan.target.clone(),
            kind: plan.target_kind,
            apex: plan.apex.clone(),
            provider: plan.provider,
        });
        self.clocks.adopt(plan);
    }

    pub fn fresh_scope(&mut self) -> Scope {
        self.scopes = self.scopes.wrapping_add(1);
        Scope(self.scopes)
    }

    pub fn begin_step(&mut self) {
        self.clocks.begin_step();
        self.passed.clear();
        self.alerts.leave_gate();
        self.step_scope = self.fresh_scope();
    }

    pub fn latest_id(&self) -> Option<&RevisionId> {
        self.latest.as_ref().map(|latest| &latest.id)
    }

    /// The revision last acted on, and the promoted one if that is another.
    pub fn current_revisions(&self) -> impl Iterator<Item = &RevisionId> {
        let promoted = self
            .promoted
            .first()
            .filter(|id| Some(*id) != self.latest_id());
        self.latest_id().into_iter().chain(promoted)
    }
}

impl Default for Stage {
    fn default() -> Self {
        Self::Initializing { overdue: None }
    }
}

impl Stage {
    /// Whether no rollout's traffic is in Serin's hands.
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Initializing { .. } | Self::Resting(_))
    }
}

impl Step {
    /// The place under analysis.
    pub fn place(&self) -> plan::Step {
        match self {
            Self::Analysing(analysis) => analysis.place(),
            _ => plan::Step::START,
        }
    }

    /// Once the primary is written, only its own trouble stops the promotion.
    pub fn is_written(&self) -> bool {
        matches!(self, Self::Promoting { .. } | Self::Finalising)
    }
}

impl Analysis {
    pub fn place(&self) -> plan::Step {
        plan::Step {
            weight: self.weight,
            iteration: self.iteration,
        }
    }

    pub fn is_start(&self) -> bool {
        self.place() == plan::Step::START
    }

    /// For when the checks so far are too old, or were made under another spec.
    pub fn discard_checks(&mut self, round: Scope) {
        self.latest = None;
        self.round = round;
    }
}

impl Cause {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}
