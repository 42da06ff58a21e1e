//! The kinds of workload that a Canary can release. Each is one file with a [`Driver`]. Other code
//! asks the driver, and never which kind it has.

mod daemon_set;
mod deployment;
pub mod in_place;
pub mod knative;
pub mod service;
mod stateful_set;

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;

use strum::VariantArray;

use super::diagnosis::PodAge;
use super::sides::Sides;
use super::{PodSet, PodTemplate, Strategy, Workload};
use crate::api::TargetKind;
use crate::object::Kind;
use crate::plan::Conventions;
use crate::query::promql::literal;
use crate::time::Timestamp;

/// Everything that is particular to one kind of workload.
pub struct Driver {
    pub resource: Kind,
    pub sides: &'static dyn Sides,
    /// Reads a target or a primary. The error names the field that rules it out, and the remedy.
    read: fn(TargetKind, &DynamicObject, &Conventions) -> Result<LiveWorkload, String>,
    /// The part of the object that makes a revision, as `managedFields` names it.
    pub revision_field: &'static str,
    /// `None` for a kind whose pods are not Serin's business. Unless it is released in place, the
    /// target then is the apex Service, and both sides are copies of it.
    pub pods: Option<&'static Pods>,
}

/// How a kind runs its pods.
pub struct Pods {
    /// The field of its spec that says how pods are replaced.
    pub strategy_field: &'static str,
    /// Adds the kind's defaults to what that field says.
    pub complete_strategy: fn(Strategy) -> Strategy,
    /// Takes out of a template what Serin has put there to scale the workload.
    pub unscaled: fn(PodTemplate) -> PodTemplate,
    pub counts: fn(&PodSet) -> Counts,
    /// What marks the pods of the present template, if that is not the template's digest.
    pub pod_mark: fn(&PodSet) -> Option<String>,
    /// `None` for a pod that no workload of this kind controls.
    pub origin: fn(&DynamicObject) -> Option<PodOrigin>,
    /// The kind of object in which Kubernetes records each of its templates.
    pub history: Kind,
    /// A pattern for what follows `<workload>-` in the names of this workload's pods.
    name_suffix: fn(workload: &str) -> &'static str,
}

/// A workload's pods, as [`super::Side`] counts them.
pub struct Counts {
    pub desired: u32,
    pub total: u32,
    pub updated: u32,
    pub ready: u32,
    pub available: u32,
}

/// What a target or a primary holds.
pub struct LiveWorkload {
    pub template: PodTemplate,
    pub workload: Workload,
    /// The primary takes this template as it is, with no labels or config of its own.
    pub is_verbatim: bool,
}

/// One of a workload's pods.
pub struct Member {
    pub name: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub created: Timestamp,
    pub is_ready: bool,
    pub is_terminating: bool,
}

impl From<&Member> for PodAge {
    fn from(pod: &Member) -> Self {
        Self {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            created: pod.created,
            ready: pod.is_ready,
        }
    }
}

pub struct PodOrigin {
    /// The name of the workload that the pod belongs to.
    pub workload: String,
    /// `None` for a pod that was only adopted, and so says nothing about any template.
    pub maker: Option<Maker>,
}

#[derive(PartialEq)]
pub enum Maker {
    /// The uid of a ReplicaSet, whose template says which revision the pod runs.
    ReplicaSet(String),
    /// The workload itself, with the [`Workload::pod_mark`] that it had then.
    Workload { uid: String, mark: String },
}

impl TargetKind {
    pub(crate) fn sides(self) -> &'static dyn Sides {
        self.driver().sides
    }

    pub(crate) fn driver(self) -> &'static Driver {
        match self {
            Self::DaemonSet => &daemon_set::DRIVER,
            Self::Deployment => &deployment::DRIVER,
            Self::Service => &service::DRIVER,
            Self::StatefulSet => &stateful_set::DRIVER,
            Self::KnativeService => &knative::DRIVER,
        }
    }

    pub(crate) fn read(
        self,
        object: &DynamicObject,
        conventions: &Conventions,
    ) -> Result<LiveWorkload, String> {
        (self.driver().read)(self, object, conventions)
    }

    /// The pods behind a kind that runs none are taken to be a Deployment's.
    pub(crate) fn pods(self) -> &'static Pods {
        self.driver().pods.unwrap_or(&deployment::PODS)
    }

    pub(crate) fn runs_pods(self) -> bool {
        self.driver().pods.is_some()
    }

    pub(crate) fn is_apex(self) -> bool {
        !self.runs_pods() && !self.sides().is_in_place()
    }

    pub(crate) fn all_that_run_pods() -> impl Iterator<Item = Self> {
        Self::VARIANTS
            .iter()
            .copied()
            .filter(|kind| kind.runs_pods())
    }

    pub(crate) fn all_copied() -> impl Iterator<Item = Self> {
        Self::all_that_run_pods().filter(|kind| kind.sides().copies_pods())
    }

    /// `None` unless objects of this kind can be a target with a copy as its primary.
    pub(crate) fn copied_as(resource: Kind) -> Option<Self> {
        Self::all_copied().find(|kind| kind.driver().resource == resource)
    }
}

impl From<TargetKind> for Kind {
    fn from(kind: TargetKind) -> Self {
        kind.driver().resource
    }
}

/// Kubernetes cuts the start of a pod's name to this, and adds five random characters.
const LONGEST_POD_PREFIX: usize = 58;

/// Whether the names of this workload's pods differ from those of its primary's.
pub fn has_own_pod_names(name: &str) -> bool {
    name.len() + "-".len() < LONGEST_POD_PREFIX
}

/// A regular expression that matches the names of this workload's pods. It matches no others,
/// unless the workload's name is too long for that.
pub fn pod_pattern(kind: TargetKind, name: &str) -> String {
    if has_own_pod_names(name) {
        return format!("{}-{}", literal(name), (kind.pods().name_suffix)(name));
    }
    let prefix = format!("{name}-");
    format!(
        "{}[0-9a-z]{{5}}",
        literal(&format!("{prefix:.LONGEST_POD_PREFIX$}"))
    )
}

/// The kind of workload that a pod belongs to, and which.
pub fn origin_of(pod: &DynamicObject) -> Option<(Kind, PodOrigin)> {
    TargetKind::all_that_run_pods().find_map(|kind| Some((kind.into(), (kind.pods().origin)(pod)?)))
}

/// The name and uid of the object's controller, if that is of this kind.
pub fn controller(object: &DynamicObject, kind: Kind) -> Option<(&str, &str)> {
    let mut owners = object.owner_references().iter();
    let owner = owners.find(|owner| owner.controller == Some(true) && owner.kind == kind.kind)?;
    Some((&owner.name, &owner.uid))
}

/// Whether the controller of this name created the pod, and did not just adopt it.
fn is_made_by(pod: &DynamicObject, controller: &str) -> bool {
    let prefix = pod.metadata.generate_name.as_ref();
    prefix.and_then(|prefix| prefix.strip_suffix('-')) == Some(controller)
}

fn read_pod_set(
    kind: TargetKind,
    object: &DynamicObject,
    conventions: &Conventions,
) -> Result<LiveWorkload, String> {
    let set = PodSet::decode(kind, object, conventions)?;
    Ok(LiveWorkload {
        workload: set.workload()?,
        template: set.template(),
        is_verbatim: false,
    })
}
