//! Kinds that run two revisions by themselves. Serin makes no copy, and never edits the template. It
//! notes in one annotation which of the kind's own revisions is the primary, and the rest of what it
//! writes follows from that. Status keeps a copy of the annotation. The state machine sees two sides, as
//! with any other kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Member;
use crate::api::Loss;
use crate::object::{Kind, Object};
use crate::plan::{Conventions, Routing};
use crate::workload::diagnosis::PodAge;
use crate::workload::{LEFT_ANNOTATION, PodTemplate, Ports, Revision, RevisionId, Workload};

pub const SIDES_ANNOTATION: &str = "serin.flagger.app/sides";
/// More than the promotions that can be undone, and the candidate.
const KEPT_REVISIONS: usize = 6;

/// What is particular to one such kind.
pub struct InPlace {
    /// The kind's own name for the revision of the present template, once it has given one.
    pub present: fn(&Target) -> Option<String>,
    /// What must be read beside the target to tell how its sides are.
    pub parts: fn(&Target) -> Parts,
    /// The canary, and the primary once there is one. The error rules the target out.
    pub sides: fn(&Target, &Conventions) -> Result<Pair, String>,
    /// Changes the object to follow its [`Notes`] and the routing.
    pub follow: fn(&mut Target, Option<Split>, &mut Object),
    /// Leaves the object to release its next template by itself.
    pub release: fn(&mut Object),
    /// Whether the kind has taken its template in, so that a release serves no earlier one.
    pub is_settled: fn(&Target) -> bool,
    /// The part of the target that Serin writes, as a JSON pointer.
    pub written_field: &'static str,
    /// What stands against putting a Canary on it.
    pub objection: fn(&Target) -> Option<Loss>,
}

pub enum Parts {
    None,
    Pods,
    /// Objects of this kind, by name.
    Named(Kind, Vec<String>),
}

pub struct Pair {
    pub canary: Workload,
    pub primary: Option<Workload>,
    /// A pod that runs the wrong revision, and that Kubernetes will not replace by itself.
    pub misplaced: Option<PodAge>,
}

/// Where requests are to go.
#[derive(Clone, Copy)]
pub struct Split<'a> {
    pub routing: Routing,
    pub candidate: Option<&'a RevisionId>,
}

/// What Serin has noted on the target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub primary: Option<RevisionId>,
    /// The primary before that one.
    pub former: Option<RevisionId>,
    /// How many pods the canary is to have.
    pub canary: u32,
    /// The revision that those are for. Another template gets none of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<RevisionId>,
    pub revisions: Vec<Known>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub id: RevisionId,
    /// The kind's own name for it.
    pub name: String,
    pub images: Vec<String>,
    pub ports: Ports,
}

impl Notes {
    pub fn read(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    pub fn known(&self, id: Option<&RevisionId>) -> Option<&Known> {
        self.revisions.iter().find(|known| Some(&known.id) == id)
    }

    pub fn of_primary(&self) -> Option<&Known> {
        self.known(self.primary.as_ref())
    }

    /// Does nothing for a revision whose name is not known yet.
    pub fn promote(&mut self, id: &RevisionId) {
        if self.known(Some(id)).is_some() && self.primary.as_ref() != Some(id) {
            self.former = self.primary.replace(id.clone());
        }
    }
}

/// A target as it is, with those of its [`Parts`] that were read.
pub struct Target {
    pub object: Object,
    pub generation: i64,
    pub namespace: String,
    pub status: Value,
    pub notes: Notes,
    pub pods: Option<Arc<[Member]>>,
    /// The status of each named part that exists.
    pub statuses: BTreeMap<String, Value>,
    /// Those of the primary's Service and the apex Service, as they are now.
    pub service_selectors: Vec<Value>,
}

impl Target {
    pub fn new(object: Object, namespace: &str, generation: i64, status: Value) -> Self {
        let notes = object.annotations.get(SIDES_ANNOTATION);
        Self {
            notes: notes.map(|text| Notes::read(text)).unwrap_or_default(),
            object,
            generation,
            namespace: namespace.into(),
            status,
            pods: None,
            statuses: BTreeMap::new(),
            service_selectors: Vec::new(),
        }
    }

    /// Whether its status is about its present spec.
    pub fn is_observed(&self) -> bool {
        self.status["observedGeneration"].as_i64() >= Some(self.generation)
    }

    pub fn template(&self) -> PodTemplate {
        PodTemplate::deserialize(&self.object.spec["template"]).unwrap_or_default()
    }

    /// Of the present template.
    pub fn revision_id(&self) -> RevisionId {
        Revision::new(self.template().digest(), BTreeMap::new()).id
    }
}

impl InPlace {
    /// The target after `change` to its notes. `kept` are the revisions that may be returned to.
    pub fn amended(
        &self,
        mut target: Target,
        kept: &[RevisionId],
        split: Option<Split>,
        change: impl FnOnce(&mut Notes),
    ) -> Object {
        self.learn_name(&mut target, kept);
        change(&mut target.notes);
        let mut object = target.object.clone();
        object.annotations.remove(LEFT_ANNOTATION);
        // Until then, Serin has no hand in it.
        if target.notes.primary.is_some() {
            (self.follow)(&mut target, split, &mut object);
            object
                .annotations
                .insert(SIDES_ANNOTATION.into(), json!(target.notes).to_string());
        }
        object
    }

    fn learn_name(&self, target: &mut Target, kept: &[RevisionId]) {
        let (id, template) = (target.revision_id(), target.template());
        let name = (self.present)(target);
        let Notes {
            primary,
            former,
            revisions,
            ..
        } = &mut target.notes;
        // A template that comes back may get a new name. The primary stays the one that was analysed.
        let is_settled =
            primary.as_ref() == Some(&id) && revisions.iter().any(|known| known.id == id);
        let Some(name) = name.filter(|_| !is_settled) else {
            return;
        };
        revisions.retain(|known| {
            let is_needed = kept.contains(&known.id)
                || [&*primary, &*former]
                    .iter()
                    .any(|it| it.as_ref() == Some(&known.id));
            known.id != id && is_needed
        });
        revisions.sort_by_key(|known| Some(&known.id) != primary.as_ref());
        revisions.insert(
            0,
            Known {
                id,
                name,
                images: template.images(),
                ports: template.shown_ports(),
            },
        );
        revisions.truncate(KEPT_REVISIONS);
    }

    /// The target without any trace of Serin.
    pub fn released(&self, mut object: Object) -> Object {
        if object.annotations.remove(SIDES_ANNOTATION).is_some() {
            (self.release)(&mut object);
        }
        object
    }
}
