//! The controller's flags on how workloads are read and copied.

use std::collections::BTreeMap;

use crate::object::unclaimed;

/// How workloads are read and copied.
#[derive(Clone, Debug, PartialEq)]
pub struct Conventions {
    /// The first of these in a selector tells the primary's pods from the canary's.
    pub selector_labels: Vec<String>,
    /// The starts of the keys that copies take from their originals. `*` is all.
    pub copied_prefixes: Vec<String>,
    /// Whether a change of a ConfigMap or Secret is a new revision.
    pub tracks_config: bool,
}

impl Default for Conventions {
    fn default() -> Self {
        Self {
            selector_labels: ["app", "name", "app.kubernetes.io/name"]
                .map(String::from)
                .into(),
            copied_prefixes: Vec::new(),
            tracks_config: true,
        }
    }
}

impl Conventions {
    /// The labels or annotations that a copy takes.
    pub(crate) fn copied(
        &self,
        entries: &Option<BTreeMap<String, String>>,
    ) -> BTreeMap<String, String> {
        let mut entries = entries.as_ref().map(unclaimed).unwrap_or_default();
        let mut prefixes = self.copied_prefixes.iter();
        if !prefixes.any(|prefix| prefix == "*") {
            entries.retain(|key, _| self.copied_prefixes.iter().any(|p| key.starts_with(p)));
        }
        entries
    }

    /// Makes what `copy` has taken equal what `original` has now.
    pub(crate) fn follow(
        &self,
        copy: &mut Option<BTreeMap<String, String>>,
        original: &Option<BTreeMap<String, String>>,
    ) {
        let taken = self.copied(copy);
        let entries = copy.get_or_insert_default();
        entries.retain(|key, _| !taken.contains_key(key));
        entries.extend(self.copied(original));
    }
}
