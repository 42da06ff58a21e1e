//! Everything that a Canary can wait for: its limit, its words, and the reason when it expires.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumDiscriminants, VariantArray};

use super::bound;
use crate::api::Reason;
use crate::plan::{Checks, HookKind, Plan};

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
    /// It waits for a metric that is worse than the primary's to stay so or to pass. The step goes on when this expires.
    Difference(String),
    /// It waits likewise for the suspicion of `guard.logs`, `guard.memory` or `guard.by`.
    Signal,
    /// It waits for one of those to have a source.
    SignalData,
    /// Both sides have failed, and it waits for the primary to recover without the canary.
    Outage,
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
    /// The guard has taken all traffic from the canary.
    Withdrawal,
    /// The primary's metrics get time to show a change, before they are asked again.
    Recovery,
    /// A promoted revision is watched.
    Watch,
}

impl Pause {
    pub fn length(self, plan: &Plan) -> Duration {
        match self {
            Self::Interval | Self::Step => plan.interval,
            Self::Drain | Self::Shrink => plan.drain,
            Self::Scheduler => Duration::from_secs(5),
            Self::LineUp => Duration::from_secs(3),
            Self::Gather => Duration::from_secs(2),
            Self::Withdrawal => plan.guard.map(|it| it.withdrawal()).unwrap_or_default(),
            Self::Recovery => {
                let counted = plan.guard.zip(plan.counters.as_ref());
                let counted = counted.map(|(guard, it)| guard.probe().saturating_add(it.lag));
                plan.drain
                    .saturating_add(plan.longest_window().max(counted.unwrap_or_default()))
            }
            Self::Watch => plan.watch.map(|it| it.duration).unwrap_or_default(),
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
            Self::Brake => {
                let guard = plan.enforcing_guard()?;
                Some(guard.longest_hold().saturating_add(plan.interval))
            }
            Self::Difference(name) => {
                let metric = plan.metrics.iter().find(|metric| metric.name == *name)?;
                metric.comparison?;
                let last_round =
                    bound::longest_round(plan, Checks::ALL).saturating_add(plan.interval);
                Some(
                    metric
                        .persistence(plan.interval)
                        .saturating_add(last_round.saturating_mul(2)),
                )
            }
            Self::Signal => Some(plan.enforcing_signals()?.patience.saturating_mul(2)),
            Self::SignalData => {
                let signals = plan.enforcing_signals()?;
                Some(signals.no_data_limit.saturating_add(signals.look))
            }
            // A worker's pods go on working meanwhile, so they get no longer than failed checks would give them.
            Self::Outage if !plan.can_withdraw_traffic() => {
                Some(plan.interval.saturating_mul(plan.threshold))
            }
            Self::Outage => Some(
                plan.progress_deadline
                    .saturating_add(Pause::Recovery.length(plan)),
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
            Self::Difference(name) => return format!("comparison/{name}"),
            Self::Signal => "guard-signal",
            Self::SignalData => "guard-signal-data",
            Self::Outage => "primary-recovery",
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
            Self::Comparison | Self::SignalData => Reason::WaitingForMetrics,
            Self::Evidence | Self::Difference(_) | Self::Signal => Reason::WaitingForEvidence,
            Self::Outage => Reason::BothSidesFail,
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
            Self::Data(_) | Self::Comparison | Self::SignalData => Reason::NoData,
            Self::Outage => Reason::Inconclusive,
            Self::Traffic => Reason::NotEnoughTraffic,
            Self::Evidence | Self::Brake | Self::Difference(_) | Self::Signal => {
                Reason::WorseThanPrimary
            }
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
            Self::Difference(name) => {
                format!("the metric \"{name}\" to show whether the canary stays worse")
            }
            Self::Signal => "the guard to tell a warm-up from a fault".into(),
            Self::SignalData => "a signal of the guard to have data".into(),
            Self::Outage => format!("{primary} to recover, since both sides have failed"),
            Self::Policy => "its policies to let it start".into(),
            Self::Group | Self::GroupFinish => "the rest of its group".into(),
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Gate(HookKind::Approval, name) if name.starts_with("metric/") => {
                "That metric had failed. Fix the cause, or run `serin retry` and approve it in time."
            }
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
            Self::Outage => {
                "This says nothing about the release. Once the primary is well again, run `serin retry`."
            }
            Self::SignalData => "Give it a source or set it to report, and run `serin retry`.",
            Self::Capacity
            | Self::Finalizer
            | Self::Evidence
            | Self::Brake
            | Self::Difference(_)
            | Self::Signal
            | Self::GroupFinish => "",
        }
    }
}
