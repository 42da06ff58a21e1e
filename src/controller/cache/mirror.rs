//! All objects of a watch, as they were at one moment. A new list replaces them only once it is whole.

use std::collections::HashMap;

use kube::api::DynamicObject;
use kube::runtime::watcher::Event;

use super::Key;
use super::raw_object::RawObject;
use crate::object::Kind;

pub struct Mirror<T> {
    objects: HashMap<Key, T>,
    /// The key is the kind and the watched namespace.
    lists: HashMap<(Kind, String), HashMap<Key, T>>,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self {
            objects: HashMap::new(),
            lists: HashMap::new(),
        }
    }
}

impl<T> Mirror<T> {
    /// `watched` is the namespace of the watch, and is empty for all.
    pub fn take(
        &mut self,
        kind: Kind,
        watched: &str,
        event: Event<RawObject>,
        read: impl Fn(DynamicObject) -> T,
    ) {
        let list = (kind, watched.to_owned());
        let entry = |object: RawObject| Some((Key::of(kind, &object), read(object.whole()?)));
        match event {
            Event::Apply(object) => self.objects.extend(entry(object)),
            Event::Delete(object) => drop(self.objects.remove(&Key::of(kind, &object))),
            Event::Init => drop(self.lists.remove(&list)),
            Event::InitApply(object) => self.lists.entry(list).or_default().extend(entry(object)),
            Event::InitDone => {
                self.objects.retain(|key, _| {
                    key.kind != kind || !watched.is_empty() && key.namespace != watched
                });
                self.objects
                    .extend(self.lists.remove(&list).unwrap_or_default());
            }
        }
    }

    pub fn get(&self, key: &Key) -> Option<&T> {
        self.objects.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &T)> {
        self.objects.iter()
    }
}
