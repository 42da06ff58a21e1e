//! The Canaries that one controller manages.

use std::collections::BTreeSet;

use serde_json::json;

use crate::digest;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Empty for all.
    pub namespaces: BTreeSet<String>,
    /// On the Canaries' labels.
    pub selector: Option<String>,
}

impl Scope {
    pub fn covers(&self, namespace: &str) -> bool {
        self.covers_all() || self.namespaces.contains(namespace)
    }

    pub fn covers_all(&self) -> bool {
        self.namespaces.is_empty()
    }

    /// What tells this scope's Lease from another's.
    pub fn shard(&self) -> Option<String> {
        let is_whole = self.covers_all() && self.selector.is_none();
        (!is_whole).then(|| digest::of_json(&json!([self.namespaces, self.selector])))
    }
}
