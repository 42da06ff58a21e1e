//! Every reason, with what kind of thing it says.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Word;

/// What a [`Reason`] says of a Canary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ReasonKind {
    /// A rollout has given the primary something new.
    Promotion,
    /// A person or a watch has turned a revision down, so a change of config alone must not bring it back.
    Declined,
    /// A rollout has ended in any other way.
    End,
    /// No release can pass until a person corrects something.
    Blocked,
    /// No clock runs.
    Hold,
    /// Something has begun, and its alert lists the Canary's settings.
    Start,
    Activity,
    /// An Event that repeats an entry of `status.commands`.
    Answer,
    /// It appears only in Events.
    Event,
}

macro_rules! reasons {
    ($($name:ident: $kind:ident, $meaning:literal;)*) => {
        /// The stable words of `status.reason` and of Events.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Reason {
            $(#[doc = $meaning] $name,)*
            /// A word of a newer version.
            #[serde(untagged)]
            Other(Word),
        }

        impl Reason {
            pub(crate) fn is(self, kind: ReasonKind) -> bool {
                match self {
                    $(Self::$name => kind == ReasonKind::$kind,)*
                    Self::Other(_) => false,
                }
            }
        }
    };
}

reasons! {
    Promoted: Promotion, "The revision passed, and the primary runs it.";
    Reconfigured: Promotion, "The primary was given the live config.";
    Aborted: Declined, "A person aborted the rollout.";
    RollbackRequested: Declined, "A `rollback` hook asked for it.";
    Undone: Declined, "A person put an earlier revision back.";
    FailedAfterPromotion: Declined, "The promoted revision went bad while it was watched.";
    ChecksFailed: End, "Metrics or hooks failed `threshold` times.";
    WorseThanPrimary: End, "The guard found the canary beyond its tolerance.";
    Inconclusive: End, "Both sides failed, and the primary did not recover in time.";
    GateTimedOut: End, "Nobody opened the gate.";
    InitializationTimedOut: End, "The first primary did not take over.";
    CanaryNotReady: End, "The canary's pods did not get ready, or crashed.";
    RouteNotAccepted: End, "The route does not work, or could not be written.";
    NoData: End, "A metric or the guard's counters stayed empty.";
    NotEnoughTraffic: End, "A step did not get its `minRequests`.";
    MetricsUnavailable: End, "The metrics server gave no usable answer.";
    HookNotCalled: End, "A hook gave no verdict.";
    PromotionFailed: End, "The primary's pods did not get ready, or crashed.";
    DeadlineExceeded: End, "The `rolloutDeadline` or `endsBy` has passed.";
    PolicyTimedOut: End, "A policy held the rollout for its `maxWait`.";
    GroupFailed: End, "Another member of its group failed.";
    GroupTimedOut: End, "Another member of its group did not go on.";
    Superseded: End, "A newer revision replaced this one.";
    Reverted: End, "The target is back at the promoted revision.";
    RunsUnchecked: End, "A held Deployment was made again or freed, and runs its template.";
    FailedInFlagger: End, "Flagger had failed this revision before the takeover.";
    InvalidSpec: Blocked, "The spec cannot run.";
    RouteNotWorking: Blocked, "The gateway does not serve the route.";
    AdoptionBlocked: Blocked, "Adoption would harm one of the user's objects.";
    Suspended: Hold, "`spec.suspend` is set.";
    Paused: Hold, "A person has paused the Canary.";
    Initialized: Start, "The primary has taken over.";
    RolloutStarted: Start, "A rollout has begun.";
    Initializing: Activity, "The first primary is being made.";
    WaitingForChanges: Activity, "The config has changed, and the pod template may be about to.";
    WaitingForGate: Activity, "The rollout is at a gate.";
    WaitingForHook: Activity, "A hook has yet to give a verdict.";
    WaitingForPods: Activity, "A side's pods are not ready, or not gone.";
    WaitingForRoute: Activity, "The route is not accepted yet.";
    WaitingForMetrics: Activity, "A metric has no usable value yet.";
    WaitingForTraffic: Activity, "The step has not had its `minRequests`.";
    WaitingForEvidence: Activity, "The canary looks worse than the primary so far.";
    WaitingForGroup: Activity, "Another member of its group is behind.";
    HeldByPolicy: Activity, "A policy keeps the rollout from starting.";
    Analysing: Activity, "A step's interval or checks are running.";
    Braked: Activity, "The guard has lowered the weight, or withdrawn the traffic.";
    BothSidesFail: Activity, "The primary fails too, so the canary has no traffic for now.";
    Watching: Activity, "The revision is promoted, and its checks go on.";
    Promoting: Activity, "The primary is taking the revision.";
    Draining: Activity, "Requests in flight are finishing.";
    Terminating: Activity, "The Canary is handing its app back.";
    NotManaged: Activity, "Serin leaves the Canary alone.";
    CommandAccepted: Answer, "A command was carried out.";
    CommandRefused: Answer, "A command was not carried out.";
    WeightChanged: Event, "The gateway has accepted another routing.";
    CheckFailed: Event, "A check has failed.";
    GateOpened: Event, "A gate has opened.";
    HookPassed: Event, "A hook has passed.";
    HookFailed: Event, "A `post-rollout` hook has failed.";
    JobNotStarted: Event, "A hook's Job could not be started.";
    Resumed: Event, "A pause has ended.";
    StepsEdited: Event, "An edit of the steps has moved the rollout to another.";
    RolledBack: Event, "The primary has all traffic again.";
    CleanupIncomplete: Event, "A rollback or a deletion could not finish.";
    Terminated: Event, "A deleted Canary is released.";
    SpecWarning: Event, "A setting probably does not do what was meant.";
    PodProblem: Event, "A pod has a new problem.";
    RoomBorrowed: Event, "A side is scaled down to make room.";
    RoomReturned: Event, "The primary has its replicas back.";
    DriftRepaired: Event, "Another client changed a Service or route.";
    AlertFailed: Event, "An alert was not delivered.";
    TakenOver: Event, "Serin has taken over from Flagger.";
    RouteWarning: Event, "The route may not work as meant.";
    SelectorKept: Event, "The primary cannot follow a changed selector.";
    LosesPods: Event, "An object does not select the primary's pods.";
    BrakeReleased: Event, "The guard has restored the weight.";
    GuardReport: Event, "The guard has something to report.";
    StaleConfig: Event, "The primary has an earlier ConfigMap or Secret.";
    PrimaryRecovered: Event, "Both sides had failed, and the step begins again.";
    MetricReport: Event, "A metric in mode `report` fails.";
    FastRollback: Event, "A revision that was promoted lately skips its analysis.";
    WatchEnded: Event, "The watch after a promotion is over.";
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
