//! A hash of the name of every watched object. That is enough to know that an object does not
//! exist, without asking the API server.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::Key;
use crate::object::Kind;

#[derive(Default)]
pub struct KnownNames {
    hasher: RandomState,
    /// By the namespace of the watch, which is empty for all.
    watches: HashMap<Kind, HashMap<String, Names>>,
}

#[derive(Default)]
struct Names {
    /// `None` until the first list has ended.
    complete: Option<HashSet<u64>>,
    /// The names so far, while a list is under way.
    listing: Option<HashSet<u64>>,
}

impl KnownNames {
    pub fn list_began(&mut self, kind: Kind, namespace: &str) {
        self.watch(kind, namespace).listing = Some(HashSet::new());
    }

    pub fn list_ended(&mut self, kind: Kind, namespace: &str) {
        let names = self.watch(kind, namespace);
        names.complete = names.listing.take();
    }

    fn watch(&mut self, kind: Kind, namespace: &str) -> &mut Names {
        let of_kind = self.watches.entry(kind).or_default();
        of_kind.entry(namespace.into()).or_default()
    }

    pub fn note(&mut self, key: &Key, exists: bool) {
        let hash = self.hash(key);
        let Some(watches) = self.watches.get_mut(&key.kind) else {
            return;
        };
        let namespace = if watches.contains_key("") {
            ""
        } else {
            &key.namespace
        };
        let names = watches.get_mut(namespace).into_iter();
        for set in names.flat_map(|names| names.complete.iter_mut().chain(&mut names.listing)) {
            if exists {
                set.insert(hash)
            } else {
                set.remove(&hash)
            };
        }
    }

    pub fn lacks(&self, key: &Key) -> bool {
        let watches = self.watches.get(&key.kind);
        let names = watches.and_then(|all| all.get("").or(all.get(&key.namespace)));
        let complete = names.and_then(|names| names.complete.as_ref());
        complete.is_some_and(|names| !names.contains(&self.hash(key)))
    }

    fn hash(&self, key: &Key) -> u64 {
        self.hasher.hash_one((&key.namespace, &key.name))
    }
}
