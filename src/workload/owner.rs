//! How an object says which Canary made it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::digest;
use crate::object::Kind;
use crate::plan::Plan;

pub const OWNER_LABEL: &str = "serin.flagger.app/canary";
pub(super) const LONGEST_LABEL_VALUE: usize = 63;

/// A Canary, as the maker of objects.
#[derive(Clone, Debug)]
pub struct Owner {
    pub name: String,
    pub uid: String,
    /// False with `revertOnDeletion`, so that garbage collection cannot take what still serves.
    pub collects_garbage: bool,
}

impl Owner {
    pub fn of(plan: &Plan, uid: &str) -> Self {
        Self {
            name: plan.name.clone(),
            uid: uid.into(),
            collects_garbage: !plan.revert_on_deletion,
        }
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
        (metadata.labels.get_or_insert_default()).insert(OWNER_LABEL.into(), self.label_value());
        let owners = metadata.owner_references.get_or_insert_default();
        owners.retain(|owner| owner.uid != self.uid);
        owners.extend(self.collects_garbage.then(|| self.reference()));
    }

    /// The metadata of an object that this Canary creates.
    pub fn metadata(&self, name: String) -> ObjectMeta {
        ObjectMeta {
            name: Some(name),
            labels: Some([(OWNER_LABEL.into(), self.label_value())].into()),
            owner_references: self.collects_garbage.then(|| vec![self.reference()]),
            ..ObjectMeta::default()
        }
    }
}
