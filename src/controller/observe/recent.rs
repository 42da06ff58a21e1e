//! Whole workloads and snapshots that a Canary has just read or written. The cache has only their
//! summaries, and writing the primary needs all of them, usually a moment after they were at hand.

use kube::api::DynamicObject;
use parking_lot::Mutex;

use crate::api::TargetKind;
use crate::controller::cache::{Cache, Key};
use crate::object::Kind;

/// They are kept as text, because thousands of Canaries may wait for their next turn at once.
#[derive(Default)]
pub struct Recent(Mutex<Vec<(Key, Box<str>)>>);

impl Recent {
    /// Ignores other kinds, so that no Secret is ever kept.
    pub fn keep(&self, key: &Key, object: &DynamicObject) {
        if key.kind != Kind::SNAPSHOT && TargetKind::copied_as(key.kind).is_none() {
            return;
        }
        let text = serde_json::to_string(object).unwrap_or_default();
        let mut objects = self.0.lock();
        objects.retain(|(known, _)| known != key);
        objects.push((key.clone(), text.into()));
    }

    /// `None` unless the cache knows of no later version.
    pub fn current(&self, key: &Key, cache: &Cache) -> Option<DynamicObject> {
        let objects = self.0.lock();
        let (_, text) = objects.iter().find(|(known, _)| known == key)?;
        let object = serde_json::from_str(text).ok()?;
        cache.has_version_of(key, &object).then_some(object)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(version: u32) -> DynamicObject {
        let metadata = json!({ "name": "a", "resourceVersion": version.to_string() });
        serde_json::from_value(json!({ "metadata": metadata })).unwrap()
    }

    fn kept(kind: Kind) -> (Recent, Cache, Key) {
        let (recent, cache, key) = (Recent::default(), Cache::default(), Key::of(kind, &at(5)));
        cache.subscribe(&key, None);
        cache.changed(&key, &at(5));
        recent.keep(&key, &at(5));
        (recent, cache, key)
    }

    #[test]
    fn an_object_is_used_again_until_it_changes_goes_or_is_in_doubt() {
        let endings: [fn(&Cache, &Key); 3] = [
            |cache, key| cache.changed(key, &at(6)),
            |cache, key| cache.deleted(key, &at(5)),
            |cache, key| cache.invalidate(key),
        ];
        for end in endings {
            let (recent, cache, key) = kept(Kind::DEPLOYMENT);
            assert_eq!(recent.current(&key, &cache), Some(at(5)));
            end(&cache, &key);
            assert_eq!(recent.current(&key, &cache), None);
        }
    }

    #[test]
    fn a_secret_is_not_kept() {
        let (recent, ..) = kept(Kind::SECRET);
        assert!(recent.0.lock().is_empty());
    }
}
