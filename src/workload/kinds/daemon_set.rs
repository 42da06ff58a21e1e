//! A DaemonSet as the target. It has no replicas, so it is stopped by a node selector that no node
//! meets.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Counts, Driver, Maker, PodOrigin, Pods, controller, is_made_by, read_pod_set};
use crate::object::Kind;
use crate::workload::sides::{CopiedWorkload, Scaling};
use crate::workload::template::SCALE_TO_ZERO;
use crate::workload::{PodSet, PodTemplate, Strategy};

/// Counts a DaemonSet's templates. Its pods have the same number in [`POD_GENERATION_LABEL`].
const GENERATION_ANNOTATION: &str = "deprecated.daemonset.template.generation";
const POD_GENERATION_LABEL: &str = "pod-template-generation";

pub const DRIVER: Driver = Driver {
    resource: Kind::DAEMON_SET,
    sides: &CopiedWorkload(Scaling::Switch(switch)),
    read: read_pod_set,
    revision_field: "/f:spec/f:template",
    pods: Some(&Pods {
        strategy_field: "updateStrategy",
        complete_strategy: Strategy::by_node,
        unscaled: PodTemplate::started,
        counts,
        pod_mark,
        origin,
        history: Kind::SNAPSHOT,
        name_suffix: |_| "[0-9a-z]{5}",
    }),
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    desired_number_scheduled: u32,
    current_number_scheduled: u32,
    number_misscheduled: u32,
    updated_number_scheduled: u32,
    number_ready: u32,
    number_available: u32,
}

fn switch(runs: bool) -> Value {
    let selector = json!({ SCALE_TO_ZERO: (!runs).then_some("true") });
    json!({ "spec": { "template": { "spec": { "nodeSelector": selector } } } })
}

fn counts(set: &PodSet) -> Counts {
    let status = Status::deserialize(&set.status).unwrap_or_default();
    Counts {
        desired: match set.spec.template.is_stopped() {
            true => 0,
            // One that no node suits is not ready, which is not the same as stopped.
            false => status.desired_number_scheduled.max(1),
        },
        total: status
            .current_number_scheduled
            .saturating_add(status.number_misscheduled),
        updated: status.updated_number_scheduled,
        ready: status.number_ready,
        available: status.number_available,
    }
}

fn pod_mark(set: &PodSet) -> Option<String> {
    let annotations = set.metadata.annotations.as_ref()?;
    annotations.get(GENERATION_ANNOTATION).cloned()
}

fn origin(pod: &DynamicObject) -> Option<PodOrigin> {
    let (name, uid) = controller(pod, Kind::DAEMON_SET)?;
    let mark = pod.labels().get(POD_GENERATION_LABEL).cloned();
    Some(PodOrigin {
        workload: name.into(),
        maker: is_made_by(pod, name).then(|| Maker::Workload {
            uid: uid.into(),
            mark: mark.unwrap_or_default(),
        }),
    })
}
