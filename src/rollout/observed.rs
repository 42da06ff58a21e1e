//! What the cluster looked like when a decision was made.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::api::{Loss, Requests, RouteReason, RouteStatus};
use crate::policy::{Place, Policy};
use crate::router::{Health, Routing};
use crate::workload::autoscaler::Range;
use crate::workload::config::{Checksums, ConfigRef};
use crate::workload::diagnosis::PodAge;
use crate::workload::held::Held;
use crate::workload::{Ports, RestorePoint, Revision, RevisionId, Side};

/// What the cluster looked like when a decision was made.
#[derive(Clone, Debug)]
pub struct Observed {
    /// The Canary's.
    pub generation: i64,
    /// Whether the Canary has been deleted.
    pub deleting: bool,
    /// Whether it has Serin's finalizer.
    pub has_finalizer: bool,
    /// Its command and refresh annotations.
    pub requests: Requests,
    /// The canary, with the template that the user's workload holds.
    pub target: Seen<Side>,
    /// The side that runs the promoted revision.
    pub primary: Seen<Side>,
    /// All that are not terminating, read afresh while [`super::Memory::needs_target_pods`].
    pub target_pods: Option<Result<Vec<PodAge>, String>>,
    /// A pod of a target that is released in place, which must be deleted to get its right revision.
    pub misplaced_pod: Option<PodAge>,
    /// What Serin has noted on such a target, if that is still there.
    pub sides_note: Option<SidesNote>,
    /// A Deployment that is released in place, if it can be read.
    pub held: Option<Box<Held>>,
    /// What the target holds now, or why that cannot be told.
    pub live: Result<Live, String>,
    /// Whether the route is as it was asked for.
    pub route: Route,
    /// Whether the route works. `None` while there is no news of its latest version.
    pub route_status: Option<RouteStatus>,
    /// For each of `spec.routeRefs`, the places of the rules that lead to this app alone.
    pub sole_rules: Vec<Vec<usize>>,
    /// What the Canary does to the objects around its app.
    pub survey: Survey,
    /// The target was created before the Canary.
    pub target_is_older: bool,
    /// The target's autoscaler.
    pub scaler: Seen<Range>,
    /// Whether the primary still has the copy named by [`super::Memory::former_scaler`].
    pub has_former_scaler: bool,
    /// What was read of each of [`super::Memory::snapshots`].
    pub snapshots: BTreeMap<RevisionId, Seen<StoredSnapshot>>,
    /// The one on the Canary.
    pub restore_point: Option<RestorePoint>,
    /// Its copy on the primary or its Service, for a Canary that came back from Git and not from a backup.
    pub restore_point_of_primary: Option<RestorePoint>,
    /// The policies that select the Canary, or why that cannot be told.
    pub policies: Result<Vec<Arc<Policy>>, String>,
    /// What the tickets of all Canaries mean for this one.
    pub place: Result<Place, String>,
    /// Why the last attempt to change the cluster failed.
    pub write_error: Option<String>,
}

impl Observed {
    /// Why the route does not work, if it is known not to.
    pub(super) fn route_fault(&self) -> Option<&str> {
        self.route_status.as_ref()?.fault()
    }

    pub(super) fn snapshot(&self, revision: &RevisionId) -> Option<&StoredSnapshot> {
        self.snapshots.get(revision).and_then(Seen::found)
    }
}

/// The annotation that says which of a target's own revisions is the primary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SidesNote {
    /// The target's, since the note says nothing of a later object with that name.
    pub uid: String,
    /// The annotation's value.
    pub text: String,
}

/// What the Canary does to the objects around its app.
#[derive(Clone, Debug, PartialEq)]
pub enum Survey {
    /// With the losses that the user has not accepted. Those that `block` do so for an app that runs.
    Done(Vec<Loss>),
    /// A rollout has no time for it, so the last one stands.
    Skipped,
    /// Why it cannot be told.
    Unknown(String),
}

/// The result of a read. One that failed says nothing about the object.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen<T> {
    /// The object exists.
    Found(T),
    /// It is known not to exist.
    Missing,
    /// It could not be read, for this reason.
    Unknown(String),
}

impl<T> Seen<T> {
    /// The object, if it is known to exist.
    pub fn found(&self) -> Option<&T> {
        match self {
            Self::Found(found) => Some(found),
            Self::Missing | Self::Unknown(_) => None,
        }
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self, Self::Missing)
    }

    /// Converts an object that was found.
    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Seen<U>) -> Seen<U> {
        match self {
            Self::Found(found) => convert(found),
            Self::Missing => Seen::Missing,
            Self::Unknown(why) => Seen::Unknown(why),
        }
    }

    /// The object, or a sentence on why there is none.
    pub(crate) fn require(&self, kind: impl Display, name: &str) -> Result<&T, String> {
        match self {
            Self::Found(found) => Ok(found),
            Self::Missing => Err(format!("{kind} {name} does not exist")),
            Self::Unknown(why) => Err(why.clone()),
        }
    }
}

impl Seen<Side> {
    /// Whether it is known to have a ready pod.
    pub fn is_serving(&self) -> bool {
        self.found().is_some_and(Side::is_serving)
    }

    /// Known not to serve. An unreadable side is neither serving nor down.
    pub fn is_down(&self) -> bool {
        self.is_missing() || self.found().is_some_and(|side| !side.is_serving())
    }

    /// Whether it is known to have no pod, and to want none.
    pub fn is_stopped(&self) -> bool {
        self.is_missing() || self.found().is_some_and(Side::is_stopped)
    }

    /// The replicas asked for, if any are.
    pub fn replicas(&self) -> Option<u32> {
        self.found().map(|side| side.desired).filter(|n| *n > 0)
    }
}

/// What the target holds now.
#[derive(Clone, Debug)]
pub struct Live {
    /// Its template and config.
    pub revision: Revision,
    /// Its container images.
    pub images: Vec<String>,
    /// A config that the pods need, and that does not exist.
    pub missing_config: Option<ConfigRef>,
}

/// The Services and route objects, compared with [`super::Memory::routing`].
#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    /// The gateway has accepted this routing.
    Accepted(Routing),
    /// Not written, or not accepted, with what the gateway says.
    Pending(Option<String>),
    /// They cannot be written: a kind is not installed, or an object is another Canary's.
    Unavailable(String),
}

impl Route {
    /// With [`Observed::route_status`]. Without a `routing`, Serin has yet to take the traffic over,
    /// and does not begin to on a route that is known not to work.
    pub(crate) fn of(routing: Option<Routing>, health: Health) -> (Self, Option<RouteStatus>) {
        let acceptance = health.acceptance();
        let status = match health {
            Health::Known(status) => Some(status),
            Health::Awaited(_) => None,
        };
        // A route that would be outranked is written all the same. It takes no request until the user
        // removes the older rule, and must be there at that moment.
        let obstacle = status
            .as_ref()
            .filter(|status| status.reason != Some(RouteReason::Outranked))
            .and_then(RouteStatus::fault);
        let route = match (routing, acceptance, obstacle) {
            (None, _, Some(fault)) => Self::Unavailable(fault.into()),
            (None, _, None) => Self::Pending(None),
            (Some(routing), Ok(()), _) => Self::Accepted(routing),
            (Some(_), Err(why), _) => Self::Pending(why),
        };
        (route, status)
    }
}

/// A revision that Serin has frozen.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredSnapshot {
    /// Its template and config.
    pub revision: Revision,
    /// Its container images.
    pub images: Vec<String>,
    /// The ports that its pods declare.
    pub ports: Ports,
    /// Whether every config copy that it names exists.
    pub complete: bool,
    /// Whether a copy has only lost its owner, or can be made again from the target's present config.
    pub mendable: bool,
    /// What the originals of its configs hold now. That is read only for the primary's revision.
    pub live_configs: Option<Checksums>,
    /// The fingerprint of the spec that it keeps.
    pub spec_fingerprint: String,
}
