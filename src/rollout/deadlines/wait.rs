//! Everything that a Canary can wait for: its limit, its words, and the reason when it expires.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumDiscriminants, VariantArray};

use crate::api::Reason;
use crate::plan::{HookKind, Plan};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, EnumDiscriminants)]
#[strum_discriminants(name(WaitKind), derive(VariantArray))]
#[serde(rename_all = "camelCase")]
pub enum Wait {
    Gate(HookKind, String),
    Initialization,
    CanaryPods,
    CanaryStop,
    Route,
    Data(String),
    MetricsBackend,
    /// It waits for a hook that could not be called, or had nothing to judge the release by.
    HookCall,
    PrimaryPods,
    Restore,
    Capacity,
    Finalizer,
    /// It waits for `minRequests`.
    Traffic,
    /// It waits for a look of the guard that has requests of both sides.
    Comparison,
    /// It waits for the guard's suspicion to become a verdict or to pass. The step goes on when this expires.
    Evidence,
    /// It waits likewise while the guard has lowered the weight, which stays low until it has seen enough.
    Brake,
    /// It waits for its policies to let it start.
    Policy,
    /// It waits for the other members of its group. One budget lasts for the whole rollout.
    Group,
    /// It waits for them to finish, once that budget is gone. The rollout succeeds when this expires.
    GroupFinish,
}

/// A time that is meant to run out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pause {
    Interval,
    Drain,
    /// A step lasts its `duration`, while its checks run every interval.
    Step,
    /// A canary keeps its pods after its weight has fallen.
    Shrink,
    /// The scheduler gets time to try a pod again.
    Scheduler,
    /// All the releases that a policy has just let go get time to join the line for a cap.
    LineUp,
    /// A tool that has changed the config gets time to change the template too.
    Gather,
}

impl Pause {
    pub fn length(self, plan: &Plan) -> Duration {
        match self {
            Self::Interval | Self::Step => plan.interval,
            Self::Drain | Self::Shrink => plan.drain,
            Self::Scheduler => Duration::from_secs(5),
            Self::LineUp => Duration::from_secs(3),
            Self::Gather => Duration::from_secs(2),
        }
    }
}

impl Wait {
    /// `None` if the plan no longer has the gate, the metric or the guard.
    pub fn limit(&self, plan: &Plan) -> Option<Duration> {
        match self {
            Self::Gate(kind, name) => {
                let hook = plan
                    .hooks_and_approvals()
                    .find(|hook| hook.kind == *kind && hook.name == *name)?;
                hook.gate.map(|gate| gate.limit)
            }
            Self::Data(name) => {
                let metric = plan.metrics.iter().find(|metric| metric.name == *name)?;
                Some(metric.no_data_limit)
            }
            Self::Traffic | Self::Comparison => Some(plan.counters.as_ref()?.no_data_limit),
            Self::Evidence => Some(plan.enforcing_guard()?.longest_hold()),
            Self::Brake => Some(
                plan.enforcing_guard()?
                    .longest_hold()
                    .saturating_add(plan.interval),
            ),
            _ => Some(plan.progress_deadline),
        }
    }

    /// Whether a policy sets its limit, and not the plan.
    pub fn is_of_policy(&self) -> bool {
        matches!(self, Self::Policy | Self::Group)
    }

    /// The value of `status.waiting.for`.
    pub fn subject(&self) -> String {
        match self {
            Self::Gate(kind, name) => return format!("{kind}/{name}"),
            Self::Data(name) => return format!("metric/{name}"),
            Self::Initialization => "initialization",
            Self::CanaryPods => "canary-pods",
            Self::CanaryStop => "canary-scale-down",
            Self::Route => "route",
            Self::MetricsBackend => "metrics-backend",
            Self::HookCall => "hook-call",
            Self::PrimaryPods => "primary-pods",
            Self::Restore => "primary-restore",
            Self::Capacity => "primary-capacity",
            Self::Finalizer => "finalizer",
            Self::Traffic => "requests",
            Self::Comparison => "guard-data",
            Self::Evidence => "guard-evidence",
            Self::Brake => "guard-brake",
            Self::Policy => "policy",
            Self::Group => "group",
            Self::GroupFinish => "group-finish",
        }
        .into()
    }

    pub fn reason_while_waiting(&self) -> Reason {
        match self {
            Self::Gate(..) => Reason::WaitingForGate,
            Self::Initialization => Reason::Initializing,
            Self::CanaryPods
            | Self::CanaryStop
            | Self::PrimaryPods
            | Self::Restore
            | Self::Capacity => Reason::WaitingForPods,
            Self::Route => Reason::WaitingForRoute,
            Self::HookCall => Reason::WaitingForHook,
            Self::Data(_) | Self::MetricsBackend => Reason::WaitingForMetrics,
            Self::Finalizer => Reason::Terminating,
            Self::Traffic => Reason::WaitingForTraffic,
            Self::Comparison => Reason::WaitingForMetrics,
            Self::Evidence => Reason::WaitingForEvidence,
            Self::Brake => Reason::Braked,
            Self::Policy => Reason::HeldByPolicy,
            Self::Group | Self::GroupFinish => Reason::WaitingForGroup,
        }
    }

    pub fn reason_at_expiry(&self) -> Reason {
        match self {
            Self::Gate(..) => Reason::GateTimedOut,
            Self::Initialization => Reason::InitializationTimedOut,
            Self::CanaryPods | Self::CanaryStop => Reason::CanaryNotReady,
            Self::Route => Reason::RouteNotAccepted,
            Self::Data(_) | Self::Comparison => Reason::NoData,
            Self::Traffic => Reason::NotEnoughTraffic,
            Self::Evidence | Self::Brake => Reason::WorseThanPrimary,
            Self::MetricsBackend => Reason::MetricsUnavailable,
            Self::HookCall => Reason::HookNotCalled,
            Self::PrimaryPods | Self::Restore | Self::Capacity => Reason::PromotionFailed,
            Self::Finalizer => Reason::CleanupIncomplete,
            Self::Policy => Reason::PolicyTimedOut,
            Self::Group | Self::GroupFinish => Reason::GroupTimedOut,
        }
    }

    /// Completes "waiting for".
    pub fn awaited(&self, plan: &Plan) -> String {
        let (target, primary) = (&plan.canary_workload(), plan.primary_title());
        match self {
            Self::Gate(kind, name) => format!("the {kind} gate \"{name}\" to open"),
            Self::Initialization if plan.is_held => format!("{primary} to be ready"),
            Self::Initialization => format!("{primary} to take over from {target}"),
            Self::CanaryPods => format!("the pods of {target} to be ready"),
            Self::CanaryStop => format!("the pods of {target} to stop"),
            Self::Route if !plan.own_routes.is_empty() => "its routes to be accepted".into(),
            Self::Route if plan.route_kinds().is_empty() => {
                if plan.has_service {
                    format!("the Service {} to lead to the right pods", plan.apex)
                } else {
                    "the new weight to take effect".into()
                }
            }
            Self::Route => format!("the route {} to be accepted", plan.apex),
            Self::Data(name) => format!("the metric \"{name}\" to have data"),
            Self::MetricsBackend => "the metrics backend to answer".into(),
            Self::HookCall => "a hook to give a verdict".into(),
            Self::PrimaryPods => format!("the pods of {primary} to be ready"),
            Self::Restore => format!("{primary} to run the promoted revision again"),
            Self::Capacity => format!("{primary} to have the pods for all the traffic again"),
            Self::Finalizer => format!("{} to take the traffic back", plan.target),
            Self::Traffic => format!("{target} to serve enough requests in this step"),
            Self::Comparison => "the guard to count requests of both sides".into(),
            Self::Evidence => "the guard to tell whether the canary is worse".into(),
            Self::Brake => "the guard to tell a burst of errors from a bad release".into(),
            Self::Policy => "its policies to let it start".into(),
            Self::Group | Self::GroupFinish => "the rest of its group".into(),
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Gate(HookKind::Approval, _) => {
                "Approve sooner, or give the approval a longer deadline."
            }
            Self::Gate(..) => "Approve sooner, or give the hook a longer deadline.",
            Self::Initialization => "Remove the cause; initialization then goes on by itself.",
            Self::CanaryPods | Self::CanaryStop | Self::PrimaryPods | Self::Restore => {
                "See `kubectl describe` of the pods, or raise progressDeadlineSeconds if they are only slow."
            }
            Self::Route => "See the route's status, and check spec.service.",
            Self::Data(_) => {
                "Check that the canary gets requests and that the window holds two scrapes, or set the metric's onNoData; `serin check --cluster` tries the query."
            }
            Self::MetricsBackend => "Mend what that answer names, and run `serin retry`.",
            Self::HookCall => {
                "This says nothing about the release. Mend the cause, and run `serin retry`."
            }
            Self::Traffic => {
                "This says nothing about the release. Send the canary more requests, or raise noDataDeadline or lower minRequests, and run `serin retry`."
            }
            Self::Comparison => {
                "Check that both sides get requests, and run `serin check --cluster`, which tries the counters."
            }
            Self::Policy => {
                "This says nothing about the release. Run `serin retry`, or raise the policy's maxWait."
            }
            Self::Group => {
                "See why that member did not go on, and run `serin retry` for all of them."
            }
            Self::Capacity | Self::Finalizer | Self::Evidence | Self::Brake | Self::GroupFinish => {
                ""
            }
        }
    }
}
