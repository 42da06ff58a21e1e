//! A StatefulSet as the target, released in place so that names and volumes stay.
//!
//! Kubernetes gives the ordinals at or above `partition` the present template, and all others the
//! revision that it calls current. At rest the partition is above every ordinal, so a new template
//! replaces nothing. Once all pods run it and are ready, Kubernetes makes it the current one, and
//! there is no way back. That is why the canary never gets the last pod of a primary that serves.

use std::convert::identity;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::in_place::{InPlace, Known, Pair, Parts, Split, Target};
use super::{
    Driver, LiveWorkload, Maker, Member, PodOrigin, Pods, controller, deployment, is_made_by,
};
use crate::api::{Loss, LossReason, TargetKind};
use crate::json;
use crate::object::{Kind, Object};
use crate::plan::{CANARY_MARK, Conventions};
use crate::workload::held::{ADVICE_ANNOTATION, HELD_LABEL, manifests};
use crate::workload::sides::Ordinals;
use crate::workload::{PodTemplate, Selector, Side, Workload};

const STATEFUL_SET: Kind = Kind::new("apps", "v1", "StatefulSet", "statefulsets");
const REVISION_LABEL: &str = "controller-revision-hash";
/// The partition at rest. It stays above every ordinal, however the set is scaled.
const CLOSED: u32 = 32_767;

pub const DRIVER: Driver = Driver {
    resource: STATEFUL_SET,
    sides: &Ordinals(&IN_PLACE),
    read,
    revision_field: "/f:spec/f:template",
    pods: Some(&Pods {
        strategy_field: "updateStrategy",
        // It replaces one pod at a time, which never stops them all.
        complete_strategy: |_| Default::default(),
        unscaled: identity,
        origin,
        history: Kind::SNAPSHOT,
        name_suffix: |_| CANARY_MARK,
        ..deployment::PODS
    }),
};

const IN_PLACE: InPlace = InPlace {
    present: |target| {
        Some(Set::new(target).update.to_owned())
            .filter(|name| target.is_observed() && !name.is_empty())
    },
    parts: |target| {
        if Set::new(target).is_at_rest() {
            Parts::None
        } else {
            Parts::Pods
        }
    },
    sides,
    follow,
    release: |object| {
        object.labels.remove(HELD_LABEL);
        object.annotations.remove(ADVICE_ANNOTATION);
        set_partition(object, 0);
    },
    is_settled: Target::is_observed,
    written_field: "/spec/updateStrategy/rollingUpdate/partition",
    objection,
};

fn origin(pod: &DynamicObject) -> Option<PodOrigin> {
    let (name, uid) = controller(pod, STATEFUL_SET)?;
    let mark = pod
        .labels()
        .get(REVISION_LABEL)
        .cloned()
        .unwrap_or_default();
    Some(PodOrigin {
        workload: name.into(),
        maker: is_made_by(pod, name).then(|| Maker::Workload {
            uid: uid.into(),
            mark,
        }),
    })
}

fn read(
    _: TargetKind,
    object: &DynamicObject,
    conventions: &Conventions,
) -> Result<LiveWorkload, String> {
    let spec = &object.data["spec"];
    Ok(LiveWorkload {
        template: PodTemplate::deserialize(&spec["template"]).map_err(|error| error.to_string())?,
        workload: whole(spec, conventions)?,
        is_verbatim: true,
    })
}

/// All its pods, without their counts. Its config has no copies, and is no part of a revision.
fn whole(spec: &Value, conventions: &Conventions) -> Result<Workload, String> {
    if spec["updateStrategy"]["type"] == "OnDelete" {
        return Err(
            "spec.updateStrategy.type: OnDelete has no partition; set RollingUpdate".into(),
        );
    }
    let template = PodTemplate::deserialize(&spec["template"]).unwrap_or_default();
    let all = LabelSelector::deserialize(&spec["selector"]).unwrap_or_default();

    Ok(Workload {
        side: Side {
            template: template.digest(),
            images: template.images(),
            ports: template.shown_ports(),
            ..Side::default()
        },
        selector: Selector::by_any(conventions, all)?,
        other_labels: template.labels().clone(),
        ports: template.ports(),
        configs: [].into(),
        pod_mark: String::new(),
        is_marked: false,
    })
}

fn count(value: &Value) -> Option<u32> {
    u32::deserialize(value).ok()
}

fn partition(spec: &Value) -> u32 {
    count(&spec["updateStrategy"]["rollingUpdate"]["partition"]).unwrap_or(0)
}

fn set_partition(object: &mut Object, partition: u32) {
    let mut strategy = json!({ "type": "RollingUpdate", "rollingUpdate": {} });
    if let Some(rolling) =
        Some(&object.spec["updateStrategy"]["rollingUpdate"]).filter(|it| it.is_object())
    {
        json::set(&mut strategy, "rollingUpdate", rolling.clone());
    }
    json::set(
        &mut strategy["rollingUpdate"],
        "partition",
        partition.into(),
    );
    json::set(&mut object.spec, "updateStrategy", strategy);
}

struct Set<'a> {
    target: &'a Target,
    replicas: u32,
    /// Kubernetes' names for the revision below the partition, and for that of the template.
    current: &'a str,
    update: &'a str,
}

impl<'a> Set<'a> {
    fn new(target: &'a Target) -> Self {
        let name = |field: &str| target.status[field].as_str().unwrap_or_default();
        Self {
            target,
            replicas: count(&target.object.spec["replicas"]).unwrap_or(1),
            current: name("currentRevision"),
            update: name("updateRevision"),
        }
    }

    /// Whether every pod is to get the template, because it is the primary's revision now.
    fn is_promoting(&self) -> bool {
        let primary = self.target.notes.of_primary();
        primary.is_some_and(|it| it.name != self.current && it.id == self.target.revision_id())
    }

    /// A promotion cannot finish once its template is gone. The revision before it then is the primary again.
    fn primary(&self) -> Option<&'a Known> {
        let notes = &self.target.notes;
        let primary = notes.of_primary()?;
        let is_cut_short = primary.name != self.current && !self.is_promoting();
        let former = notes
            .known(notes.former.as_ref())
            .filter(|former| is_cut_short && former.name == self.current);
        Some(former.unwrap_or(primary))
    }

    fn holds_primarys_template(&self) -> bool {
        self.primary()
            .is_none_or(|primary| primary.id == self.target.revision_id())
    }

    /// How many ordinals the canary has.
    fn canary_size(&self) -> u32 {
        let is_candidate = self
            .target
            .notes
            .candidate
            .iter()
            .all(|it| *it == self.target.revision_id());
        let is_kept = is_candidate
            && self.primary() == self.target.notes.of_primary()
            && (self.is_promoting() || !self.holds_primarys_template());
        // A set that is scaled down in mid-rollout still leaves the primary a pod.
        let spared = u32::from(!self.is_promoting() && self.primary_serves());
        if is_kept {
            self.target
                .notes
                .canary
                .min(self.replicas.saturating_sub(spared))
        } else {
            0
        }
    }

    /// Whether all its pods run the primary's revision, so that its status tells all.
    fn is_at_rest(&self) -> bool {
        let pods = |field: &str| count(&self.target.status[field]).unwrap_or(0);
        let is_primarys = self
            .primary()
            .is_none_or(|primary| primary.name == self.current);
        is_primarys && self.target.notes.canary == 0 && pods("currentReplicas") == pods("replicas")
    }

    fn partition(&self) -> u32 {
        match self.canary_size() {
            _ if self.is_promoting() && !self.is_served_by_revision() => 0,
            0 => CLOSED,
            size if self.is_promoting() => (self.replicas - size).max(1),
            size => self.replicas - size,
        }
    }

    /// Kubernetes goes on replacing pods while the controller is down. So the partition opens only once
    /// no Service would lose its last pod by that.
    fn is_served_by_revision(&self) -> bool {
        self.target
            .service_selectors
            .iter()
            .any(|selector| selector[REVISION_LABEL] == self.current)
    }

    fn primary_serves(&self) -> bool {
        match (&self.target.pods, self.primary()) {
            (Some(pods), Some(primary)) => pods
                .iter()
                .any(|pod| serves(pod) && revision(pod) == primary.name),
            _ => true,
        }
    }

    /// Its place among the pods, as the partition counts.
    fn ordinal(&self, pod: &Member) -> u32 {
        let number = pod
            .name
            .rsplit('-')
            .next()
            .and_then(|number| number.parse::<u32>().ok());
        let start = count(&self.target.object.spec["ordinals"]["start"]).unwrap_or(0);
        number.unwrap_or(0).saturating_sub(start)
    }

    /// Kubernetes brings no pod back to the current revision, and under `OrderedReady` it replaces
    /// no pod that is not ready. Those that serve are evicted one at a time, from the top.
    fn misplaced(&self) -> Option<&'a Member> {
        let (pods, partition) = (self.target.pods.as_ref()?, self.partition());
        if !self.target.is_observed() || self::partition(&self.target.object.spec) != partition {
            return None;
        }
        let is_wrong = |pod: &&Member| {
            if self.ordinal(pod) < partition {
                revision(pod) != self.current
            } else {
                revision(pod) != self.update && !pod.is_ready
            }
        };
        let wrong = pods
            .iter()
            .filter(|pod| !pod.is_terminating)
            .filter(is_wrong);
        let next = wrong.max_by_key(|pod| (!pod.is_ready, self.ordinal(pod)))?;
        let serving = || {
            pods.iter()
                .filter(|pod| serves(pod))
                .map(|pod| self.ordinal(pod))
        };
        let ordinal = self.ordinal(next);
        let above_serve =
            (ordinal.saturating_add(1)..self.replicas).all(|above| serving().any(|it| it == above));
        // Those that are ready have been so for `minReadySeconds`.
        let are_available = count(&self.target.status["availableReplicas"])
            >= count(&self.target.status["readyReplicas"]);
        let others_serve = self.primary_serves() && serving().count() > 1;
        (!next.is_ready || above_serve && are_available && others_serve).then_some(next)
    }
}

fn serves(pod: &Member) -> bool {
    pod.is_ready && !pod.is_terminating
}

fn revision(pod: &Member) -> &str {
    pod.labels.get(REVISION_LABEL).map_or("", String::as_str)
}

/// One side: `whole` with the counts of these pods, of which those that run `revision` are updated.
fn side(whole: &Workload, desired: u32, pods: &[&Member], revision: &str) -> Workload {
    let number = |is_counted: &dyn Fn(&Member) -> bool| {
        u32::try_from(pods.iter().filter(|pod| is_counted(pod)).count()).unwrap_or(u32::MAX)
    };
    let is_updated = |pod: &Member| !pod.is_terminating && self::revision(pod) == revision;
    let mut workload = whole.clone();
    workload.pod_mark = revision.into();
    workload.side = Side {
        desired,
        total: number(&|_| true),
        updated: number(&is_updated),
        ready: number(&serves),
        available: number(&|pod| pod.is_ready && is_updated(pod)),
        ..workload.side
    };
    workload
}

/// As a regular expression.
fn ordinals(pods: &[&Member]) -> String {
    let numbers = pods.iter().filter_map(|pod| pod.name.rsplit('-').next());
    format!("({})", Vec::from_iter(numbers).join("|"))
}

fn select_revision(workload: &mut Workload, revision: &str) {
    let labels = workload.selector.whole.match_labels.get_or_insert_default();
    labels.insert(REVISION_LABEL.into(), revision.into());
}

fn sides(target: &Target, conventions: &Conventions) -> Result<Pair, String> {
    let (set, mut whole) = (Set::new(target), whole(&target.object.spec, conventions)?);
    (whole.side.observed, whole.side.generation) = (target.is_observed(), target.generation);
    let pods: Vec<_> = target.pods.iter().flat_map(|pods| pods.iter()).collect();
    let size = set.canary_size();
    let primarys_name = set.primary().map_or(set.current, |primary| &primary.name);
    let (own, mut others): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| revision(pod) == primarys_name);
    let mut primary = side(&whole, set.replicas - size, &own, primarys_name);
    let primarys_ordinals = ordinals(&own);
    if set.is_promoting() {
        // The canary's pods are the first of the primary's.
        primary = side(&whole, set.replicas, &pods, primarys_name);
        others = own.into_iter().take(size as usize).collect();
    } else if target.pods.is_none() {
        let pods = |field: &str| count(&target.status[field]).unwrap_or(0);
        let counts = &mut primary.side;
        (counts.total, counts.updated) = (pods("replicas"), pods("replicas"));
        (counts.ready, counts.available) = (pods("readyReplicas"), pods("availableReplicas"));
    }
    // Otherwise Kubernetes is leaving that revision or has left it, and its Service takes every pod.
    if primarys_name == set.current {
        // Any pod that is ready is better than none.
        if set.primary_serves() || !pods.iter().any(|pod| serves(pod)) {
            select_revision(&mut primary, primarys_name);
        }
        primary.side.has_no_way_back = true;
    } else {
        primary.side.is_displaced = target.is_observed() && !set.is_promoting();
    }
    let mut canary = side(&whole, size, &others, set.update);
    select_revision(&mut canary, set.update);
    canary.side.mark = ordinals(&others);
    primary.side.mark = primarys_ordinals;
    let primary = set.primary().map(|known| {
        (
            primary.side.revision,
            primary.side.images,
            primary.side.ports,
        ) = (
            Some(known.id.clone()),
            known.images.clone(),
            known.ports.clone(),
        );
        primary
    });
    Ok(Pair {
        canary,
        primary,
        misplaced: set.misplaced().map(Into::into),
    })
}

fn follow(target: &mut Target, _: Option<Split>, object: &mut Object) {
    let set = Set::new(target);
    let (partition, size) = (set.partition(), set.canary_size());
    let primary = set.primary().map(|known| known.id.clone());
    if object.spec["updateStrategy"]["type"] != "OnDelete" {
        set_partition(object, partition);
    }
    // Until then, Kubernetes may yet report that the promotion had finished.
    if target.is_observed() && primary.is_some() && primary != target.notes.primary {
        (target.notes.primary, target.notes.former) = (primary, None);
    }
    // Or it would get more ordinals unasked, with the next template or once the primary's pod is evicted.
    target.notes.canary = size;
    target.notes.candidate.take_if(|_| size == 0);
    let [labels, annotations] =
        manifests::marks(TargetKind::StatefulSet, &target.namespace, &object.name);
    object.labels.extend(labels);
    object.annotations.extend(annotations);
}

fn objection(target: &Target) -> Option<Loss> {
    let (spec, name) = (&target.object.spec, &target.object.name);
    let problem = if spec["updateStrategy"]["type"] == "OnDelete" {
        "has the updateStrategy OnDelete, under which no partition holds a new template back; set RollingUpdate".into()
    } else if Set::new(target).replicas < 2 {
        "needs two replicas, because the primary keeps one pod to roll back to; scale it up".into()
    } else if partition(spec) > 0 && target.notes.primary.is_none() {
        format!(
            "has the partition {}, and Serin would finish that update unchecked; finish or revert it, and set the partition to 0",
            partition(spec)
        )
    } else {
        return None;
    };
    Some(Loss::new(
        STATEFUL_SET.kind,
        name,
        LossReason::Unusable,
        &format!("StatefulSet {name} {problem}"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_partition_opens_only_once_no_service_selects_the_old_revision() {
        for (selector, expected) in [
            (json!({ REVISION_LABEL: "old" }), 2),
            (json!({ "app": "shop" }), 0),
        ] {
            let object = Object {
                kind: STATEFUL_SET,
                name: "shop".into(),
                labels: [].into(),
                annotations: [].into(),
                spec: json!({ "replicas": 3, "template": {} }),
                mesh: None,
            };
            let status = json!({ "observedGeneration": 1, "currentRevision": "old", "updateRevision": "new" });
            let mut target = Target::new(object, "prod", 1, status);
            (target.notes.canary, target.service_selectors) = (1, vec![selector]);
            let (id, driver) = (target.revision_id(), IN_PLACE);
            let written = driver.amended(target, &[], None, |notes| notes.promote(&id));
            assert_eq!(partition(&written.spec), expected);
        }
    }
}
