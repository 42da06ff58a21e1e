//! All the I/O of a reconcile, which the controller does on a cluster and the simulator in memory.

use std::sync::Arc;
use std::time::Duration;

use super::Abandonment;
use crate::api::{CanaryStatus, Reason, Requests};
use crate::plan::Template;
use crate::plan::{Plan, SpecError};
use crate::rollout::{Action, Decision, Desired, Event, Ledger, Memory, NotManaged, Observed};
use crate::time::Timestamp;

/// A Canary as it was read for one reconcile.
pub struct Canary {
    pub memory: Result<Memory, NotManaged>,
    pub generation: i64,
    /// This is `spec.suspend`, whatever else is wrong with the spec.
    pub suspend: bool,
    pub requests: Requests,
    /// Set while only Serin's finalizer keeps the Canary.
    pub abandonment: Option<Abandonment>,
}

#[derive(Clone, Copy)]
pub struct Time {
    pub now: Timestamp,
    /// Unlike `now`, this never jumps.
    pub uptime: Duration,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The object has changed since it was read, so the next reconcile will see more.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Failed(String),
}

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Which version of a RolloutTemplate to plan with.
#[derive(Clone, Copy)]
pub enum TemplateSource<'a> {
    /// This one, unless the spec names another.
    Kept(&'a Arc<Template>),
    Cache,
    /// It may have been applied a moment before the revision that it is to judge.
    ApiServer,
}

/// Whose Canary it is.
pub enum Claim {
    Ours,
    /// It is ours once this first status is stored.
    TakeOver(Box<Decision>),
    /// Serin leaves it alone for this reason, and looks again after `retry` or else on a change.
    Refused {
        why: String,
        retry: Option<Duration>,
    },
}

/// What status says of a Canary that is left alone. The rest of that status may not be Serin's.
pub struct Unmanaged<'a> {
    pub reason: Reason,
    pub message: String,
    pub spec_error: Option<&'a SpecError>,
    /// It was managed until now, so this is worth an Event.
    pub is_news: bool,
}

/// A part of what a decision asks to have written.
#[derive(Clone, Copy)]
pub enum Write<'a> {
    /// The Services, and then the route.
    Network(Desired),
    Autoscalers(Desired),
    /// The owner references of what Serin made, and the field managers of what it did not.
    Owners,
    Action(&'a Action, Option<Desired>),
}

pub enum Written {
    /// All was as it should be.
    Unneeded,
    Tried(Result),
    /// The reconcile must end here, as when a deadline has come.
    Interrupted,
}

pub trait Shell {
    fn time(&self) -> Time;

    /// A standby reads all that the leader does, and stops before the decision.
    fn is_leader(&self) -> bool {
        true
    }

    /// Updates what an earlier release has stored. Gives whether the Canary must be read again.
    async fn migrate(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// With the RolloutTemplate that the spec names, if it names one.
    async fn present_plan(&mut self, template: TemplateSource<'_>) -> Result<Arc<Plan>, SpecError>;

    /// Refuses a valid plan that cannot run here.
    async fn admit(&mut self, _plan: &Plan, _memory: &Memory) -> Result<(), SpecError> {
        Ok(())
    }

    /// The plan of the last valid spec that a snapshot keeps.
    async fn stored_plan(&mut self, memory: &Memory) -> Result<Option<Arc<Plan>>>;

    /// The Canary is at rest, so it need not keep its plan.
    fn forget_plan(&mut self) {}

    /// `is_flaggers` says that Flagger has initialized the Canary, and `memory` is then empty. An
    /// error beside the claim makes the reconcile fail once the claim is acted on.
    async fn claim(&mut self, plan: &Plan, memory: &Memory, is_flaggers: bool) -> (Claim, Result);

    async fn observe(
        &mut self,
        plan: &Plan,
        memory: &Memory,
        write_error: Option<String>,
    ) -> Observed;

    /// Makes the next observation read both workloads and the config past the cache.
    async fn invalidate_workloads(&mut self, plan: &Plan);

    /// No call may end while `decide` runs.
    fn with_calls<T>(&self, decide: impl FnOnce(&Ledger) -> T) -> T;

    /// Lets the rest of this reconcile's requests go ahead of other Canaries'.
    fn hurry(&mut self) {}

    /// Stores the status if it is new, on condition that the Canary is as it was read. Only then
    /// does it send the Events and start the calls.
    async fn store(&mut self, plan: Option<&Plan>, memory: &Memory, decision: &Decision) -> Result;

    async fn write(
        &mut self,
        plan: &Plan,
        memory: &Memory,
        write: Write<'_>,
        limit: Duration,
    ) -> Written;

    /// All of a decision's writes have had their turn. `new_error` is one that was not seen before.
    fn end_writes(&mut self, _plan: &Plan, _status: &CanaryStatus, _new_error: Option<&str>) {}

    async fn report_unmanaged(&mut self, report: Unmanaged<'_>) -> Result;

    /// Keeps what the Canary owns from being collected with it, and sends the Event.
    async fn orphan(&mut self, event: Event) -> Result;

    async fn remove_finalizer(&mut self) -> Result;
}
