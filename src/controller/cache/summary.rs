//! What is kept in memory of an object. A Secret's values never are.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::adoption;
use crate::api::{FINALIZER, Requests, TargetKind};
use crate::controller::client::sharing::Managers;
use crate::controller::client::{MANAGER, ownership};
use crate::object::{Kind, LAST_APPLIED, Object, decode};
use crate::time::Timestamp;
use crate::workload::PodSet;
use crate::workload::config::Config;
use crate::workload::{
    Conventions, LEFT_ANNOTATION, OWNER_LABEL, Owner, Ports, REVISION_KEY, RestorePoint, Revision,
    RevisionId, SPEC_FINGERPRINT_ANNOTATION, Snapshot, Workload, service_target,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub uid: String,
    pub version: String,
    pub generation: i64,
    pub deleting: bool,
    /// Kept only of Canaries and workloads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
    /// The value of [`OWNER_LABEL`].
    pub made_for: Option<String>,
    pub owner_uids: Vec<String>,
    /// The Canary among its owners, which is all that marks an object of Flagger's.
    pub owning_canary: Option<String>,
    /// When Flagger last wrote a Canary's status, or a field of another object that it still owns.
    pub flagger_wrote: Option<Timestamp>,
    pub serin_wrote: Option<Timestamp>,
    /// Kept only of the user's objects.
    #[serde(default, skip_serializing_if = "Managers::is_empty")]
    pub managers: Managers,
    /// What an earlier Canary has left on a primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_behind: Option<Box<RestorePoint>>,
    pub body: Body,
}

#[derive(Default, Serialize, Deserialize)]
pub enum Body {
    Canary(CanaryBody),
    Workload(Box<Workload>),
    /// The checksum, if it is tracked.
    Config(Option<String>),
    Snapshot {
        revision: Revision,
        images: Vec<String>,
        ports: Ports,
        spec_fingerprint: String,
        inherited: bool,
        /// Of a Service target, whose primary is written from it again and again.
        service_spec: Option<Value>,
    },
    /// A Service, an autoscaler, a route object or a MetricTemplate.
    Plain(PlainBody),
    /// Why the object is of no use.
    Unusable(String),
    #[default]
    Undecodable,
}

#[derive(Serialize, Deserialize)]
pub struct CanaryBody {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub spec: Value,
    pub status: Value,
    pub finalizers: Vec<String>,
    pub deleted: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct PlainBody {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub spec: Value,
    pub status: Value,
}

impl CanaryBody {
    pub fn requests(&self) -> Requests {
        Requests::of(&self.annotations)
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == FINALIZER)
    }
}

impl PlainBody {
    /// The revision that a copy of a Service target was written from.
    pub fn revision(&self) -> Option<RevisionId> {
        self.labels.get(REVISION_KEY).cloned().map(Into::into)
    }
}

impl Summary {
    pub fn of(kind: Kind, object: &DynamicObject, conventions: &Conventions) -> Self {
        let part = (kind == Kind::CANARY).then_some("status");
        let wrote = |manager: &str| {
            ownership::last_write(object, |entry| {
                entry.manager.as_deref() == Some(manager) && entry.subresource.as_deref() == part
            })
        };
        let mut owners = object.owner_references().iter();
        let is_canary = |owner: &&OwnerReference| {
            owner.kind == Kind::CANARY.kind && owner.api_version.starts_with(Kind::CANARY.group)
        };
        let unusable = |problem| format!("{} {}: {problem}", kind.kind, object.name_any());
        let is_users = kind != Kind::CANARY && !object.labels().contains_key(OWNER_LABEL);
        let is_left = object.annotations().contains_key(LEFT_ANNOTATION);
        Self {
            managers: if is_users {
                Managers::of(object)
            } else {
                Managers::default()
            },
            left_behind: is_left.then(|| {
                RestorePoint::among(object.annotations())
                    .unwrap_or_default()
                    .into()
            }),
            uid: object.uid().unwrap_or_default(),
            version: object.resource_version().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
            deleting: object.metadata.deletion_timestamp.is_some(),
            created: object
                .metadata
                .creation_timestamp
                .as_ref()
                .map(Timestamp::from)
                .filter(|_| kind == Kind::CANARY || TargetKind::copied_as(kind).is_some()),
            made_for: object.labels().get(OWNER_LABEL).cloned(),
            owner_uids: object
                .owner_references()
                .iter()
                .map(|owner| owner.uid.clone())
                .collect(),
            owning_canary: owners.find(is_canary).map(|owner| owner.name.clone()),
            flagger_wrote: wrote(ownership::FLAGGER),
            serin_wrote: wrote(MANAGER),
            body: body(kind, object, conventions)
                .unwrap_or_else(|problem| Body::Unusable(unusable(problem))),
        }
    }

    /// Either mark will do, so that one that was stripped is put back.
    pub fn is_made_for(&self, owner: &Owner) -> bool {
        self.made_for == Some(owner.label_value()) || self.owner_uids.contains(&owner.uid)
    }

    /// The name of the Canary that it belongs to, unless that is `owner`.
    pub fn rival(&self, owner: &Owner) -> Option<&String> {
        let named = self
            .owning_canary
            .as_ref()
            .filter(|name| **name != owner.name);
        named
            .or(self.made_for.as_ref())
            .filter(|_| !self.is_made_for(owner))
    }

    /// Whether it is the user's, and Serin must keep what it has.
    pub fn is_users(&self) -> bool {
        let is_generated =
            self.made_for.is_some() || self.owning_canary.is_some() || self.flagger_wrote.is_some();
        !is_generated
            && self
                .plain()
                .is_some_and(|body| adoption::is_adoptable(&body.annotations))
    }

    pub fn restore_point(&self) -> Option<RestorePoint> {
        match self.plain() {
            Some(body) => RestorePoint::among(&body.annotations),
            None => self
                .left_behind
                .as_deref()
                .cloned()
                .filter(|it| !it.promoted.is_empty()),
        }
    }

    pub fn object(&self, kind: Kind, name: &str) -> Option<Object> {
        let body = self.plain()?;
        Some(Object {
            kind,
            name: name.into(),
            labels: body.labels.clone(),
            annotations: body.annotations.clone(),
            spec: body.spec.clone(),
            mesh: None,
        })
    }

    pub fn plain(&self) -> Option<&PlainBody> {
        match &self.body {
            Body::Plain(plain) => Some(plain),
            _ => None,
        }
    }
}

fn body(kind: Kind, object: &DynamicObject, conventions: &Conventions) -> Result<Body, String> {
    let part = |name| object.data[name].clone();
    if let Some(kind) = TargetKind::copied_as(kind) {
        let workload = PodSet::decode(kind, object, conventions)?.uncopied_workload()?;
        return Ok(Body::Workload(workload.into()));
    }
    Ok(match kind {
        Kind::CANARY => Body::Canary(CanaryBody {
            labels: object.labels().clone(),
            annotations: annotations(object),
            spec: part("spec"),
            status: part("status"),
            finalizers: object.finalizers().to_vec(),
            deleted: object
                .metadata
                .deletion_timestamp
                .as_ref()
                .map(Timestamp::from),
        }),

        Kind::CONFIG_MAP | Kind::SECRET => Body::Config(decode::<Config>(object)?.checksum()),
        Kind::SNAPSHOT => {
            let snapshot = snapshot(object)?;
            let fingerprint = object.annotations().get(SPEC_FINGERPRINT_ANNOTATION);
            Body::Snapshot {
                images: snapshot.template.images(),
                ports: snapshot.template.shown_ports(),
                service_spec: service_target::spec_of(&snapshot).cloned(),
                inherited: snapshot.inherited,
                revision: snapshot.revision,
                spec_fingerprint: fingerprint.cloned().unwrap_or_default(),
            }
        }
        _ => Body::Plain(PlainBody {
            labels: object.labels().clone(),
            annotations: annotations(object),
            spec: part("spec"),
            status: part("status"),
        }),
    })
}

fn annotations(object: &DynamicObject) -> BTreeMap<String, String> {
    let mut annotations = object.annotations().clone();
    annotations.remove(LAST_APPLIED);
    annotations
}

pub fn snapshot(object: &DynamicObject) -> Result<Snapshot, String> {
    serde_json::from_value(object.data["data"].clone()).map_err(|error| error.to_string())
}
