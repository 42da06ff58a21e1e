//! Summaries of the objects that some Canary has asked about. All others cost a hash each.
//!
//! An entry is filled by a list or a GET, and kept current by watches and by our own writes. So a
//! Canary never sees an object as it was before its own last write.

mod known_names;
mod mirror;
pub mod packed;
pub mod pods;
pub mod policies;
pub mod raw_object;
pub mod related;
pub mod replica_sets;
pub mod summary;
pub mod target_owners;
pub mod tickets;
pub mod watch;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::known_names::KnownNames;
use self::packed::{Packed, Packer};
use self::summary::Summary;
use crate::object::Kind;
use crate::workload::Conventions;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    /// A cluster-scoped kind drops the namespace.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: if kind.is_namespaced { namespace } else { "" }.into(),
            name: name.into(),
        }
    }

    pub fn of(kind: Kind, object: &impl ResourceExt) -> Self {
        Self {
            kind,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
        }
    }

    /// Kubernetes does not check every name that refers to an object, and the client puts a name
    /// into the URL as it is.
    pub fn can_exist(&self) -> bool {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        self.name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && self.name.chars().all(is_plain)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.name)
    }
}

#[derive(Default)]
pub struct Cache {
    pub conventions: Conventions,
    entries: Mutex<HashMap<Arc<Kind>, Entries>>,
    packer: Packer,
    known_names: Mutex<KnownNames>,
}

/// Boxed, since a table is up to half empty.
type Entries = HashMap<Name, Box<Entry>>;

/// `namespace/name`
type Name = Arc<str>;

/// Names an entry in a fifth of the memory of a [`Key`], by sharing the cache's own kind and name.
pub struct Subscription(Arc<Kind>, Name);

impl Subscription {
    pub fn is_to(&self, key: &Key) -> bool {
        let namespace = self
            .1
            .strip_suffix(&key.name)
            .and_then(|rest| rest.strip_suffix('/'));
        namespace == Some(&key.namespace) && *self.0 == key.kind
    }
}

#[derive(Default)]
struct Entry {
    /// `None` if the object does not exist.
    summary: Option<Packed>,
    version: u128,
    trust: Trust,
    readers: Vec<Arc<Notify>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Trust {
    #[default]
    Unread,
    Trusted,
    /// Only a GET can tell, as after a write whose outcome is unknown.
    Doubted,
}

/// The version that an entry had when a GET began.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark(Option<u128>);

impl Entry {
    fn set(&mut self, summary: Option<Packed>, version: u128) {
        let changed = version != self.version || summary.is_some() != self.summary.is_some();
        (self.summary, self.version) = (summary, version);
        if self.trust == Trust::Unread {
            self.trust = Trust::Trusted;
        }
        if changed {
            self.wake_readers();
        }
    }

    fn wake_readers(&self) {
        self.readers.iter().for_each(|reader| reader.notify_one());
    }

    fn invalidate_and_wake(&mut self) {
        self.trust = Trust::Doubted;
        self.wake_readers();
    }
}

/// Kubernetes guarantees that the versions of one resource type are rising integers.
fn version(object: &impl ResourceExt) -> u128 {
    let text = object.meta().resource_version.as_deref();
    text.and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn name(key: &Key) -> String {
    [&key.namespace, "/", &key.name].concat()
}

impl Cache {
    pub fn new(conventions: Conventions) -> Self {
        Self {
            conventions,
            ..Self::default()
        }
    }

    fn with_entry<T>(&self, key: &Key, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let name = name(key);
        Some(work(
            self.entries
                .lock()
                .get_mut(&key.kind)?
                .get_mut(name.as_str())?,
        ))
    }

    fn pack(&self, kind: Kind, object: &DynamicObject) -> Packed {
        self.packer
            .pack(kind, Summary::of(kind, object, &self.conventions))
    }

    /// Without a reader, the entry stays until [`Self::drop_unread`].
    pub fn subscribe(&self, key: &Key, reader: Option<&Arc<Notify>>) -> Subscription {
        let mut entries = self.entries.lock();
        let of_kind = entries.entry(key.kind.into());
        let kind = Arc::clone(of_kind.key());
        let entry = of_kind.or_default().entry(name(key).into());
        let subscription = Subscription(kind, Arc::clone(entry.key()));
        let readers = &mut entry.or_default().readers;
        match readers.is_empty() {
            // Most entries have one reader, and a growing vector would make room for four.
            true => *readers = reader.cloned().map_or_else(Vec::new, |reader| vec![reader]),
            false => readers.extend(reader.cloned()),
        }
        subscription
    }

    pub fn unsubscribe(&self, Subscription(kind, name): Subscription, reader: &Arc<Notify>) {
        let mut entries = self.entries.lock();
        let of_kind = entries.entry(kind).or_default();
        if let Some(entry) = of_kind.get_mut(&name) {
            entry.readers.retain(|other| !Arc::ptr_eq(other, reader));
            if entry.readers.is_empty() {
                of_kind.remove(&name);
            }
        }
    }

    pub fn drop_unread(&self, kind: Kind) {
        let mut entries = self.entries.lock();
        entries
            .entry(kind.into())
            .or_default()
            .retain(|_, entry| !entry.readers.is_empty());
    }

    /// `None` if only a GET can tell.
    pub fn lookup(&self, key: &Key) -> Option<Option<Packed>> {
        match self.with_entry(key, |entry| (entry.trust, entry.summary.clone()))? {
            (Trust::Trusted, summary) => Some(summary),
            // The watch on Canaries may have a selector.
            (Trust::Unread, _) if key.kind != Kind::CANARY => {
                self.known_names.lock().lacks(key).then_some(None)
            }
            _ => None,
        }
    }

    /// Whether `object` is the very version that [`Self::lookup`] would give the summary of.
    pub fn has_version_of(&self, key: &Key, object: &DynamicObject) -> bool {
        let is_same = |entry: &mut Entry| {
            entry.trust == Trust::Trusted
                && entry.summary.is_some()
                && entry.version == version(object)
        };
        self.with_entry(key, is_same) == Some(true)
    }

    pub fn mark(&self, key: &Key) -> Mark {
        Mark(self.with_entry(key, |entry| entry.version))
    }

    /// Takes the answer to a GET. If a watch overtook it, the newer of the two stands.
    pub fn fetched(&self, key: &Key, mark: Mark, object: Option<&DynamicObject>) {
        if !self.is_wanted(key) {
            return;
        }
        let summary = object.map(|object| self.pack(key.kind, object));
        self.with_entry(key, |entry| {
            let fetched = object.map(version);
            if mark == Mark(Some(entry.version)) || fetched > Some(entry.version) {
                entry.set(summary, fetched.unwrap_or(entry.version));
            }
            entry.trust = Trust::Trusted;
        });
    }

    /// Takes the answer to a write.
    pub fn changed(&self, key: &Key, object: &DynamicObject) {
        self.seen(key, object, || Some(object));
    }

    /// Takes an object from a watch. `whole` is called only if it is news to a reader.
    pub fn seen<T: Borrow<DynamicObject>>(
        &self,
        key: &Key,
        head: &impl ResourceExt,
        whole: impl FnOnce() -> Option<T>,
    ) {
        self.known_names.lock().note(key, true);
        let is_news = |entry: &mut Entry| version(head) > entry.version;
        if self.with_entry(key, is_news) != Some(true) {
            return;
        }
        let summary = whole().map(|object| self.pack(key.kind, object.borrow()));
        self.with_entry(key, |entry| match summary {
            Some(summary) if is_news(entry) => entry.set(Some(summary), version(head)),
            Some(_) => {}
            None => entry.invalidate_and_wake(),
        });
    }

    pub fn deleted(&self, key: &Key, object: &impl ResourceExt) {
        self.known_names.lock().note(key, false);
        self.with_entry(key, |entry| {
            if version(object) >= entry.version {
                entry.set(None, version(object));
            }
        });
    }

    /// `namespace` is the watch's, and is empty for all.
    pub fn list_began(&self, kind: Kind, namespace: &str) {
        self.known_names.lock().list_began(kind, namespace);
    }

    /// For an object from a list. An older version than ours can mean that etcd was restored.
    pub fn invalidate_if_newer(&self, key: &Key, listed: &impl ResourceExt) {
        self.with_entry(key, |entry| {
            if version(listed) < entry.version {
                entry.invalidate_and_wake();
            }
        });
    }

    /// Invalidates the objects that the list did not have: their deletion may have been missed.
    pub fn list_ended(&self, kind: Kind, watched: &str) {
        let mut known_names = self.known_names.lock();
        known_names.list_ended(kind, watched);
        for (name, entry) in self.entries.lock().entry(kind.into()).or_default() {
            let (namespace, name) = name.split_once('/').unwrap_or_default();
            let key = Key::new(kind, namespace, name);
            let is_watched = watched.is_empty() || watched == namespace;
            if is_watched && entry.summary.is_some() && known_names.lacks(&key) {
                entry.invalidate_and_wake();
            }
        }
    }

    /// Waits until the entry is as new as `written`. `None` if there is no entry.
    pub async fn caught_up_with(&self, key: &Key, written: &impl ResourceExt) -> Option<()> {
        const POLL_INTERVAL: Duration = Duration::from_millis(5);
        while self.with_entry(key, |entry| entry.version < version(written))? {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Some(())
    }

    /// Wakes the object's readers for a change that is kept elsewhere.
    pub fn wake(&self, key: &Key) {
        self.with_entry(key, |entry| entry.wake_readers());
    }

    pub fn wake_all(&self, kind: Kind) {
        let mut entries = self.entries.lock();
        entries
            .entry(kind.into())
            .or_default()
            .values()
            .for_each(|entry| entry.wake_readers());
    }

    pub fn is_wanted(&self, key: &Key) -> bool {
        self.with_entry(key, |_| ()).is_some()
    }

    pub fn invalidate(&self, key: &Key) {
        self.with_entry(key, |entry| entry.trust = Trust::Doubted);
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

    fn subscribed() -> (Cache, Key, Arc<Notify>) {
        let cache = Cache::default();
        let key = Key::of(Kind::SERVICE, &at(0));
        let reader = Arc::default();
        cache.subscribe(&key, Some(&reader));
        (cache, key, reader)
    }

    fn seen(cache: &Cache, key: &Key) -> Option<String> {
        cache
            .lookup(key)
            .unwrap()
            .map(|summary| summary.unpack().version.clone())
    }

    #[test]
    fn a_late_watch_does_not_undo_our_own_write() {
        let (cache, key, _) = subscribed();
        cache.fetched(&key, cache.mark(&key), None);
        cache.changed(&key, &at(10));
        cache.changed(&key, &at(8));
        cache.deleted(&key, &at(9));
        assert_eq!(seen(&cache, &key).as_deref(), Some("10"));
    }

    #[test]
    fn a_slow_get_does_not_undo_a_watch() {
        let (cache, key, _) = subscribed();
        let mark = cache.mark(&key);
        cache.changed(&key, &at(5));
        cache.fetched(&key, mark, None);
        assert_eq!(seen(&cache, &key).as_deref(), Some("5"));
    }

    #[test]
    fn what_a_list_lacks_is_read_again() {
        let (cache, key, _) = subscribed();
        cache.fetched(&key, cache.mark(&key), Some(&at(5)));
        for (watched, is_trusted) in [("elsewhere", true), ("", false)] {
            cache.list_began(Kind::SERVICE, watched);
            cache.list_ended(Kind::SERVICE, watched);
            assert_eq!(cache.lookup(&key).is_some(), is_trusted);
        }
    }

    #[test]
    fn a_finished_list_tells_what_is_missing_unless_we_have_made_it_since() {
        let (cache, key, reader) = subscribed();
        cache.list_began(Kind::SERVICE, "");
        assert!(cache.lookup(&key).is_none());
        cache.list_ended(Kind::SERVICE, "");
        assert_eq!(seen(&cache, &key), None);
        cache.unsubscribe(cache.subscribe(&key, None), &reader);
        cache.changed(&key, &at(5));
        cache.subscribe(&key, Some(&reader));
        assert!(cache.lookup(&key).is_none());
    }

    #[test]
    fn a_name_that_would_change_the_url_names_nothing() {
        let can_exist = |name: &str| {
            Key {
                name: name.into(),
                ..Key::of(Kind::SECRET, &at(0))
            }
            .can_exist()
        };
        assert!(can_exist("tls.shop-1"));
        for name in ["", "..", "a/../b", "a?watch=1", "a%2Fb", "a b"] {
            assert!(!can_exist(name), "{name}");
        }
    }

    #[test]
    fn keeps_nothing_that_nobody_reads() {
        let (cache, key, reader) = subscribed();
        cache.unsubscribe(cache.subscribe(&key, None), &reader);
        cache.changed(&key, &at(5));
        assert!(!cache.is_wanted(&key));
    }
}
