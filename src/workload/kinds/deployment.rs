//! A Deployment as the target.

use std::convert::identity;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::{Counts, Driver, Maker, PodOrigin, Pods, controller, is_made_by, read_pod_set};
use crate::object::Kind;
use crate::workload::sides::{CopiedWorkload, Scaling};
use crate::workload::{PodSet, TEMPLATE_HASH_LABEL};

pub const DRIVER: Driver = Driver {
    resource: Kind::DEPLOYMENT,
    sides: &CopiedWorkload(Scaling::Replicas),
    read: read_pod_set,
    revision_field: "/f:spec/f:template",
    pods: Some(&PODS),
};

pub const PODS: Pods = Pods {
    strategy_field: "strategy",
    complete_strategy: identity,
    unscaled: identity,
    counts,
    pod_mark: |_| None,
    origin,
    history: Kind::REPLICA_SET,
    name_suffix,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    replicas: u32,
    updated_replicas: u32,
    ready_replicas: u32,
    available_replicas: u32,
}

fn counts(set: &PodSet) -> Counts {
    let status = Status::deserialize(&set.status).unwrap_or_default();
    Counts {
        desired: set.spec.replicas.unwrap_or(1),
        total: status.replicas,
        updated: status.updated_replicas,
        ready: status.ready_replicas,
        available: status.available_replicas,
    }
}

/// A ReplicaSet is named `<deployment>-<template hash>`.
fn origin(pod: &DynamicObject) -> Option<PodOrigin> {
    let (set, uid) = controller(pod, Kind::REPLICA_SET)?;
    let deployment = set.strip_suffix(pod.labels().get(TEMPLATE_HASH_LABEL)?)?;
    Some(PodOrigin {
        workload: deployment.strip_suffix('-')?.into(),
        maker: is_made_by(pod, set).then(|| Maker::ReplicaSet(uid.into())),
    })
}

/// The template's hash, and five random characters. Kubernetes writes the hash, a 32-bit number,
/// with ten characters that spell neither `primary` nor a likely suffix of another workload's name.
fn name_suffix(deployment: &str) -> &'static str {
    /// What is before the random characters is cut to 58 bytes, which can take part of the hash.
    const LONGEST_UNCUT_NAME: usize = 58 - "-0123456789-".len();
    if deployment.len() <= LONGEST_UNCUT_NAME {
        "[4-9bcdf]{5,10}-[0-9a-z]{5}"
    } else {
        "[4-9bcdf]{1,10}-?[0-9a-z]{5}"
    }
}
