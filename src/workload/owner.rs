//! How an object says which Canary made it.
//!
//! It has two owners, the Canary and the target. Kubernetes collects an object only once all its
//! owners are gone, so deleting either one stops nothing, and deleting both leaves nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::digest;
use crate::object::Kind;
use crate::plan::Plan;

pub const OWNER_LABEL: &str = "serin.flagger.app/canary";
/// On a primary that has outlived its Canary: why it still serves, and what to do.
pub const LEFT_ANNOTATION: &str = "serin.flagger.app/left-serving";
pub(super) const LONGEST_LABEL_VALUE: usize = 63;

/// A Canary, as the maker of objects.
#[derive(Clone, Debug)]
pub struct Owner {
    pub name: String,
    pub uid: String,
    /// The second owner, while it exists and is not being deleted.
    pub target: Option<OwnerReference>,
}

impl Owner {
    pub fn of(plan: &Plan, uid: &str) -> Self {
        Self {
            name: plan.name.clone(),
            uid: uid.into(),
            target: None,
        }
    }

    pub(crate) fn with_target(self, plan: &Plan, uid: Option<String>) -> Self {
        let kind = Kind::from(plan.target_kind);
        let target = uid.map(|uid| OwnerReference {
            api_version: kind.api_version(),
            kind: kind.kind.into(),
            name: plan.target.clone(),
            uid,
            ..OwnerReference::default()
        });
        Self { target, ..self }
    }

    /// Whether an object with these owners has yet to get the target as one.
    pub(crate) fn target_is_missing_from(&self, uids: &[String]) -> bool {
        self.target.iter().any(|target| !uids.contains(&target.uid))
    }

    pub fn label_value(&self) -> String {
        Self::label_value_of(&self.name)
    }

    pub(super) fn label_value_of(canary: &str) -> String {
        if canary.len() > LONGEST_LABEL_VALUE {
            digest::of_bytes(canary.as_bytes())
        } else {
            canary.into()
        }
    }

    pub fn reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: Kind::CANARY.api_version(),
            kind: Kind::CANARY.kind.into(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    /// Gives an existing object the marks of [`Self::metadata`].
    pub(crate) fn mark(&self, metadata: &mut ObjectMeta) {
        metadata
            .labels
            .get_or_insert_default()
            .insert(OWNER_LABEL.into(), self.label_value());
        let owners = metadata.owner_references.get_or_insert_default();
        for wanted in self.references() {
            // This also drops an earlier owner of the same name.
            owners.retain(|owner| (&owner.kind, &owner.name) != (&wanted.kind, &wanted.name));
            owners.push(wanted);
        }
    }

    fn references(&self) -> impl Iterator<Item = OwnerReference> {
        [self.reference()].into_iter().chain(self.target.clone())
    }

    /// The metadata of an object that this Canary creates.
    pub fn metadata(&self, name: String) -> ObjectMeta {
        ObjectMeta {
            name: Some(name),
            labels: Some([(OWNER_LABEL.into(), self.label_value())].into()),
            owner_references: Some(self.references().collect()),
            ..ObjectMeta::default()
        }
    }
}
