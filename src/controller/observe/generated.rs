//! An object that Serin keeps in place, beside what the cluster has under its name.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::Reader;
use crate::adoption::{self, APPLIED_ANNOTATION};
use crate::controller::cache::summary::{PlainBody, Summary};
use crate::object::{Kind, Object};

use crate::digest;
use crate::rollout::Seen;
use crate::router::own_routes;
use crate::workload::Owner;
use crate::workload::TEMPLATE_HASH_LABEL;
use crate::workload::kinds::in_place::SIDES_ANNOTATION;

/// On a cluster-scoped object, whose owner label alone could mean a Canary in any namespace.
pub const NAMESPACE_ANNOTATION: &str = "serin.flagger.app/namespace";

pub struct Generated {
    pub object: Object,
    pub live: Seen<Arc<Summary>>,
    can_be_owned: bool,
    manner: Manner,
    /// It stays as Flagger wrote it for as long as it routes as wanted.
    pub is_spared: bool,
    /// One of its ports leads elsewhere than the spec says, until a release has moved the app.
    pub keeps_old_port: bool,
}

/// How an object is written.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    /// It is Serin's, and is written by server-side apply.
    Applied,
    /// It is the user's. It is patched, and keeps a record of what that replaces.
    TakenOver,
    /// It is the user's, and `object` is all that it is to be.
    Amended,
    /// The same for a target that is released in place, where the change holds a revision back.
    Held,
}

/// The user's own Service or route is adopted. Another Canary's is not, and neither is a
/// cluster-scoped object, which may route for any namespace.
pub async fn read_unclaimed(
    reader: &mut Reader,
    kind: Kind,
    name: &str,
    owner: &Owner,
) -> Seen<Arc<Summary>> {
    let live = reader.read(kind, name).await;
    live.and_then(|live| {
        let is_foreign = !kind.is_namespaced
            && annotation(&live, NAMESPACE_ANNOTATION) != Some(reader.namespace());
        let claim = match live.rival(owner) {
            _ if is_foreign => "is cluster-scoped, and was not made for this namespace".into(),
            Some(other) => format!("belongs to Canary {other}"),
            None => return Seen::Found(live),
        };
        let remedy = match kind.kind {
            "Ingress" => "give each Canary an Ingress of its own",
            _ => "choose another spec.service.name",
        };
        Seen::Unknown(format!("{} {name} {claim}; {remedy}", kind.kind))
    })
}

pub fn is_written_by_serin(live: &Summary) -> bool {
    annotation(live, APPLIED_ANNOTATION).is_some()
}

fn annotation<'a>(live: &'a Summary, key: &str) -> Option<&'a str> {
    live.plain()?.annotations.get(key).map(String::as_str)
}

impl Generated {
    pub fn new(reader: &Reader, object: Object, live: Seen<Arc<Summary>>) -> Self {
        Self {
            can_be_owned: reader.shared.kube.can_own(object.kind),
            object,
            live,
            manner: Manner::Applied,
            is_spared: false,
            keeps_old_port: false,
        }
    }

    /// For a Service or route, which may be the user's.
    pub fn adopting(reader: &Reader, object: Object, live: Seen<Arc<Summary>>) -> Self {
        let is_users = live.found().is_some_and(|live| live.is_users());
        Self {
            manner: if is_users {
                Manner::TakenOver
            } else {
                Manner::Applied
            },
            ..Self::new(reader, object, live)
        }
    }

    /// `object` must have been made from `live`.
    pub fn amending(object: Object, live: Arc<Summary>) -> Self {
        Self {
            object,
            live: Seen::Found(live),
            can_be_owned: false,
            manner: Manner::Amended,
            is_spared: false,
            keeps_old_port: false,
        }
    }

    pub fn holding(object: Object, live: Arc<Summary>) -> Self {
        Self {
            manner: Manner::Held,
            ..Self::amending(object, live)
        }
    }

    pub fn is_hold(&self) -> bool {
        self.manner == Manner::Held
    }

    /// Whether a tool that compares it with the user's manifest would find a change of Serin's.
    pub fn departs_from_manifest(&self) -> bool {
        self.manner == Manner::TakenOver
            || self.object.annotations.contains_key(SIDES_ANNOTATION)
            || self.keeps_old_port
            || own_routes::has_any_split(&self.object)
            || self.object.spec["selector"][TEMPLATE_HASH_LABEL].is_string()
    }

    pub fn live_object(&self) -> Option<Object> {
        self.live
            .found()?
            .object(self.object.kind, &self.object.name)
    }

    /// The live object, if it is the user's and Serin is to take it over.
    pub fn users(&self) -> Option<Object> {
        self.live_object()
            .filter(|_| self.manner == Manner::TakenOver)
    }

    /// The user's object as it is, and as it is to be. `None` for one that is applied.
    pub fn amendment(&self, owner: &Owner) -> Option<[Object; 2]> {
        let live = (self.manner != Manner::Applied).then(|| self.live_object())??;
        let mut wanted = self.object.clone();
        if self.manner == Manner::TakenOver {
            wanted.annotations = self.metadata(owner).annotations.unwrap_or_default();
            wanted = adoption::take_over(&live, &wanted);
        }
        Some([live, wanted])
    }

    pub fn has_flaggers_fields(&self) -> bool {
        self.live
            .found()
            .is_some_and(|live| live.flagger_wrote.is_some())
    }

    /// Whether Serin made it, or is about to. An adopted object outlives the Canary.
    pub fn is_ours(&self, owner: &Owner) -> bool {
        self.live.found().is_none_or(|live| live.is_made_for(owner))
    }

    /// A route's metadata counts, as an Ingress has its weights there. A Service's does not.
    pub fn is_written(&self, owner: &Owner) -> bool {
        let Some(body) = self.live.found().and_then(|live| live.plain()) else {
            return false;
        };
        self.object.kind == Kind::SERVICE && self.object.is_met_by(&body.spec)
            || !self.needs_writing(owner)
    }

    pub fn metadata(&self, owner: &Owner) -> ObjectMeta {
        let Object {
            name,
            labels,
            annotations,
            spec,
            mesh,
            ..
        } = &self.object;
        let mut metadata = owner.metadata(name.clone());
        // The digest leaves the target out, so that a failed read of it changes nothing.
        let references = metadata.owner_references.replace(vec![owner.reference()]);
        if !self.is_ours(owner) {
            (metadata.labels, metadata.owner_references) = (None, None);
        }
        metadata.owner_references.take_if(|_| !self.can_be_owned);
        let mut all_labels = labels.clone();
        all_labels.extend(metadata.labels.take().unwrap_or_default());
        metadata.labels = Some(all_labels);
        metadata.annotations = Some(annotations.clone());
        let applied = digest::of_json(&json!([metadata, spec, mesh]));
        metadata
            .annotations
            .get_or_insert_default()
            .insert(APPLIED_ANNOTATION.into(), applied);
        metadata.owner_references = metadata.owner_references.and(references);
        metadata
    }

    fn matches(&self, metadata: &ObjectMeta, live: &PlainBody) -> bool {
        let has_all = |live: &BTreeMap<String, String>,
                       wanted: &Option<BTreeMap<String, String>>| {
            wanted
                .iter()
                .flatten()
                .all(|(key, value)| live.get(key) == Some(value))
        };
        has_all(&live.labels, &metadata.labels)
            && has_all(&live.annotations, &metadata.annotations)
            && self.object.is_met_by(&live.spec)
    }

    /// Serin has written this very object before, and its spec no longer says so.
    pub fn has_drifted(&self, owner: &Owner) -> bool {
        let wanted = self.metadata(owner).annotations.unwrap_or_default();
        let live = self.live.found().and_then(|live| live.plain());
        live.is_some_and(|live| {
            live.annotations.get(APPLIED_ANNOTATION) == wanted.get(APPLIED_ANNOTATION)
                && !self.object.is_met_by(&live.spec)
        })
    }

    pub fn needs_writing(&self, owner: &Owner) -> bool {
        if let Some([live, wanted]) = self.amendment(owner) {
            let has_metadata =
                (&live.labels, &live.annotations) == (&wanted.labels, &wanted.annotations);
            return !has_metadata || !wanted.is_met_by(&live.spec);
        }
        match &self.live {
            Seen::Found(live) if self.has_flaggers_fields() => {
                let unmarked = ObjectMeta {
                    annotations: Some(self.object.annotations.clone()),
                    ..ObjectMeta::default()
                };
                let spared = live.plain().filter(|_| self.is_spared);
                !spared.is_some_and(|live| self.matches(&unmarked, live))
            }
            Seen::Found(live)
                if self.can_be_owned
                    && live.is_made_for(owner)
                    && owner.target_is_missing_from(&live.owner_uids) =>
            {
                true
            }
            Seen::Found(live) => !live
                .plain()
                .is_some_and(|live| self.matches(&self.metadata(owner), live)),
            Seen::Missing => true,
            Seen::Unknown(_) => false,
        }
    }
}
