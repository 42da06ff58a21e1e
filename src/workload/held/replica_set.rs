//! What is kept of one of a held Deployment's ReplicaSets.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::object::Kind;
use crate::time::Timestamp;
use crate::workload::{
    ConfigRef, ContainerPort, PodTemplate, Ports, RevisionId, TEMPLATE_HASH_LABEL,
};

/// One of a held Deployment's ReplicaSets.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplicaSet {
    /// Its name.
    pub name: String,
    /// Its resourceVersion. Each change is made on that condition.
    pub version: String,
    /// The `pod-template-hash` of its pods.
    pub hash: String,
    /// The revision that it runs.
    pub revision: RevisionId,
    /// The digest of the Deployment's template that it was made from.
    pub template: String,
    /// Its container images.
    pub images: Vec<String>,
    /// The ports that its pods show.
    pub ports: Ports,
    pub(crate) container_ports: Vec<ContainerPort>,
    pub(crate) configs: Vec<ConfigRef>,
    /// When it was made.
    pub created: Timestamp,
    /// The Canary controls it, so that the Deployment neither counts nor scales it.
    pub is_aside: bool,
    /// The pods that it asks for.
    pub replicas: u32,
    /// The pods that it has.
    pub pods: u32,
    /// Those that pass their readiness probes.
    pub ready: u32,
    /// Those that have been ready for `minReadySeconds`.
    pub available: u32,
}

impl ReplicaSet {
    /// With the uid of its Deployment. `None` if it has none, or is being deleted.
    pub(crate) fn read(object: &DynamicObject) -> Option<(&str, Self)> {
        let mut owners = object.owner_references().iter();
        let owner = owners.find(|owner| owner.kind == Kind::DEPLOYMENT.kind)?;
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let count = |value| u32::deserialize(value).unwrap_or(0);
        let template = PodTemplate::deserialize(&spec["template"]).ok()?;
        let digest = template.clone().digest_without_hash();
        let set = Self {
            name: object.name_any(),
            version: object.resource_version()?,
            hash: template.labels().get(TEMPLATE_HASH_LABEL)?.clone(),
            revision: super::revision_of(&digest).id,
            template: digest,
            images: template.images(),
            ports: template.shown_ports(),
            container_ports: template.ports(),
            configs: template.configs().into_keys().collect(),
            created: Timestamp::from(&object.creation_timestamp()?),
            is_aside: owner.controller != Some(true),
            replicas: count(&spec["replicas"]),
            pods: count(&status["replicas"]),
            ready: count(&status["readyReplicas"]),
            available: count(&status["availableReplicas"]),
        };
        let is_deleted = object.metadata.deletion_timestamp.is_some();
        (!is_deleted).then_some((&owner.uid, set))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.replicas == 0 && self.pods == 0
    }
}
