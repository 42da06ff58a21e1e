//! The ways in which a primary and a canary can exist side by side, with a file for each.
//!
//! The state machine asks [`Sides`] what it may do, and never which kind of workload it has.

mod copied_service;
mod copied_workload;
mod held_deployment;
mod ordinals;
mod revisions;

use serde_json::Value;

pub use self::copied_service::CopiedService;
pub use self::copied_workload::CopiedWorkload;
use self::held_deployment::HeldDeployment;
pub use self::ordinals::Ordinals;
pub use self::revisions::Revisions;
use super::Conventions;
use super::held::manifests;
use super::kinds::LiveWorkload;
use super::kinds::in_place::InPlace;
use crate::object::{canary_name, primary_name};
use crate::plan::{Plan, Provider};
use kube::api::DynamicObject;

/// How the two sides of a rollout exist. The defaults are those of two separate objects.
pub trait Sides: Sync {
    fn scaling(&self) -> Scaling;

    /// How to read and write a target that holds both sides.
    fn in_place(&self) -> Option<&'static InPlace> {
        None
    }

    /// Whether the primary is another workload, whose pods have labels of their own.
    fn copies_pods(&self) -> bool {
        false
    }

    /// The size to ask of a canary that should have `wanted` replicas.
    fn canary_replicas(&self, _wanted: u32) -> u32 {
        1
    }

    /// How many of `all` pods the canary gets if it wants `share` of them, and the sides divide one set of pods.
    fn canary_part(&self, _all: u32, _share: u32) -> Option<u32> {
        None
    }

    /// Why no canary can start beside a primary of this size.
    fn canary_obstacle(&self, _replicas: u32) -> Option<&'static str> {
        None
    }

    /// The app's size, from the replicas of a primary and a canary that are both settled.
    fn full_size(&self, primary: Option<u32>, _canary: Option<u32>) -> Option<u32> {
        primary
    }

    /// Whether the primary can be given a revision that the target no longer holds.
    fn runs_snapshots(&self) -> bool {
        true
    }

    fn hand_back(&self) -> HandBack {
        match self.in_place() {
            Some(_) => HandBack::RestoreTemplate,
            None => HandBack::ScaleUp,
        }
    }

    /// Why the primary cannot go back to an earlier promoted revision.
    fn undo_obstacle(&self) -> Option<&'static str> {
        None
    }
}

/// How Serin changes the size of the canary.
#[derive(Clone, Copy)]
pub enum Scaling {
    /// To any number of replicas, through the `scale` subresource.
    Replicas,
    /// To all of its pods or to none, by the merge patch that this gives.
    Switch(fn(runs: bool) -> Value),
    /// The canary takes some of the primary's ordinals.
    Ordinals,
    /// Not at all.
    Fixed,
}

/// How the target gets its app back when the Canary is deleted.
#[derive(PartialEq)]
pub enum HandBack {
    /// It is scaled up, and then takes the traffic from its copy.
    ScaleUp,
    /// The primary's pods are its own, so it only needs the promoted template.
    RestoreTemplate,
}

impl dyn Sides {
    pub fn is_in_place(&self) -> bool {
        self.in_place().is_some()
    }

    /// Whether each side has a number of replicas that Serin can choose.
    pub fn has_replicas(&self) -> bool {
        matches!(self.scaling(), Scaling::Replicas)
    }

    pub fn divides_ordinals(&self) -> bool {
        matches!(self.scaling(), Scaling::Ordinals)
    }

    pub fn can_stop_canary(&self) -> bool {
        !matches!(self.scaling(), Scaling::Fixed)
    }
}

/// A state of the app that an Event reports, and whose words depend on where the primary is.
#[derive(Clone, Copy)]
pub enum Milestone {
    RolledBack,
    HandedBack,
    /// The Canary is deleted, and the target could not take over.
    LeftServing,
}

impl Plan {
    pub(crate) fn sides(&self) -> &'static dyn Sides {
        if self.is_held {
            &HeldDeployment
        } else {
            self.target_kind.sides()
        }
    }

    /// What the target holds. The error names the field that rules it out, and the remedy.
    pub(crate) fn read_target(
        &self,
        object: &DynamicObject,
        conventions: &Conventions,
    ) -> Result<LiveWorkload, String> {
        if self.is_held {
            manifests::read(object, conventions)
        } else {
            self.target_kind.read(object, conventions)
        }
    }

    /// The name of the workload that runs the canary's pods.
    pub fn canary_workload(&self) -> String {
        if self.is_held {
            canary_name(&self.target)
        } else {
            self.target.clone()
        }
    }

    /// The name of the primary, if it is an object of its own.
    pub(crate) fn primary_copy(&self) -> Option<String> {
        (self.sides().hand_back() == HandBack::ScaleUp).then(|| primary_name(&self.target))
    }

    /// The name of the object that holds the primary: a copy of the target, or else the target.
    pub fn primary_name(&self) -> String {
        self.primary_copy().unwrap_or_else(|| self.target.clone())
    }

    /// What messages call the primary.
    pub(crate) fn primary_title(&self) -> String {
        if self.sides().is_in_place() {
            format!("{} (primary)", self.target)
        } else {
            self.primary_name()
        }
    }

    pub(crate) fn describe(&self, milestone: Milestone) -> String {
        use Milestone::{HandedBack, LeftServing, RolledBack};
        let target = &self.target;
        match (milestone, self.primary_copy()) {
            (RolledBack, Some(copy)) => {
                format!("{copy} has all traffic, and {target} is scaled to zero.")
            }
            (RolledBack, None) => format!("{target} serves only the promoted revision again."),
            (HandedBack, Some(copy)) => format!("{target} serves again; deleting {copy}."),
            (HandedBack, None) => format!("{target} releases its revisions by itself again."),
            (LeftServing, Some(copy)) => {
                format!("{copy} goes on serving, with its Services and the route.")
            }
            (LeftServing, None) => {
                format!("{target} goes on serving, and a new template replaces none of its pods.")
            }
        }
    }

    /// Whether Serin has a route of its own, which refers to both sides even at rest.
    pub(crate) fn generates_route(&self) -> bool {
        !self.provider.kinds().is_empty() && self.own_routes.is_empty()
    }

    /// Whether a weight is the canary's share of the pods.
    pub(crate) fn shares_pods(&self) -> bool {
        self.provider == Provider::Replicas || self.sides().divides_ordinals()
    }

    /// Whether the canary gets just the pods that its load takes, whatever replicas came with it.
    pub(crate) fn sizes_canary_by_load(&self) -> bool {
        self.trades_replicas()
            || self.is_held
            || self.steps.iter().any(|step| step.size.replicas.is_some())
    }

    /// Whether Serin scales the primary down as the canary grows.
    pub(crate) fn trades_replicas(&self) -> bool {
        self.shares_pods() && self.sides().has_replicas() && !self.is_held
    }
}
