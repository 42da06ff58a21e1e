//! Objects that bear on a Canary although it does not name them: routes that compete with its own,
//! autoscalers of its workloads, and whatever selects their pods or names their Services. Each is
//! kept under the keys by which a Canary asks for it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;

use super::raw_object::RawObject;
use super::{Cache, Key};
use crate::adoption::attachments::{self, Attachment};
use crate::adoption::selectors::{self, Selecting};
use crate::adoption::workload::Scaler;
use crate::api::{AutoscalerKind, TargetKind};
use crate::object::Kind;
use crate::plan::Conventions;
use crate::router::Neighbour;

#[derive(Default)]
pub struct Related(Mutex<Index>);

#[derive(PartialEq)]
pub enum Relative {
    Route(Arc<Neighbour>),
    Selecting(Selecting),
    Attachment(Attachment),
    Autoscaler(Scaler),
}

impl Relative {
    pub fn route(&self) -> Option<Arc<Neighbour>> {
        match self {
            Self::Route(route) => Some(Arc::clone(route)),
            _ => None,
        }
    }

    pub fn selecting(&self) -> Option<&Selecting> {
        match self {
            Self::Selecting(object) => Some(object),
            _ => None,
        }
    }

    pub fn attachment(&self) -> Option<&Attachment> {
        match self {
            Self::Attachment(object) => Some(object),
            _ => None,
        }
    }

    pub fn scaler(&self) -> Option<&Scaler> {
        match self {
            Self::Autoscaler(scaler) => Some(scaler),
            _ => None,
        }
    }

    fn place(&self) -> Option<(&str, &str)> {
        match self {
            Self::Route(route) => Some((&route.namespace, &route.name)),
            Self::Selecting(object) => Some((&object.namespace, &object.name)),
            Self::Attachment(object) => Some((&object.namespace, &object.name)),
            Self::Autoscaler(_) => None,
        }
    }
}

#[derive(Default)]
struct Index {
    /// Keys are boxed, since a table is up to half empty.
    entries: HashMap<Box<Key>, Entry>,
    /// The objects under each topic.
    topics: HashMap<Arc<Key>, Vec<Arc<Relative>>>,
    /// By kind and watched namespace, what a list under way has yet to show.
    unlisted: HashMap<(Kind, String), HashSet<Key>>,
}

#[derive(PartialEq)]
struct Entry {
    /// Sorted, and each once.
    topics: Box<[Arc<Key>]>,
    object: Arc<Relative>,
}

/// A router's topic. An autoscaler's is the key of the workload that it scales.
pub fn topic(kind: Kind, words: String) -> Key {
    Key {
        kind,
        namespace: String::new(),
        name: words,
    }
}

fn bears_on_adoption(kind: Kind) -> bool {
    selectors::kinds()
        .chain(attachments::kinds())
        .any(|known| known == kind)
}

/// What to subscribe to for a topic. All kinds that select pods or name Services share one, which
/// saves each Canary a subscription for each of them.
pub fn bell(topic: &Key) -> Key {
    let is_shared = bears_on_adoption(topic.kind);
    Key {
        kind: if is_shared { Kind::SERVICE } else { topic.kind },
        ..topic.clone()
    }
}

impl Related {
    pub fn under(&self, topic: &Key) -> Vec<Arc<Relative>> {
        self.0.lock().topics.get(topic).cloned().unwrap_or_default()
    }

    /// `watched` is the namespace of the watch, and is empty for all.
    pub fn take(&self, kind: Kind, watched: &str, event: &Event<RawObject>, cache: &Cache) {
        let selects = bears_on_adoption(kind);
        if kind != Kind::AUTOSCALER && !selects && !Neighbour::can_be(kind) {
            return;
        }
        let watch = (kind, watched.to_owned());
        let changed = match event {
            Event::Apply(object) | Event::InitApply(object) => {
                let is_generated_service = selects && object.has_owner_label;
                let whole = (!is_generated_service).then(|| object.whole()).flatten();
                let key = Key::of(kind, object);
                let entry = whole.and_then(|whole| entry(kind, &whole, &cache.conventions));
                let mut index = self.0.lock();
                index.unlisted.get_mut(&watch).map(|keys| keys.remove(&key));
                index.set(key, entry)
            }
            Event::Delete(object) => self.0.lock().set(Key::of(kind, object), None),
            Event::Init => {
                let mut index = self.0.lock();
                let is_watched = |key: &&Key| {
                    key.kind == kind && (watched.is_empty() || key.namespace == watched)
                };
                let known = index
                    .entries
                    .keys()
                    .map(|key| &**key)
                    .filter(is_watched)
                    .cloned()
                    .collect();
                index.unlisted.insert(watch, known);
                Vec::new()
            }
            Event::InitDone => {
                let mut index = self.0.lock();
                let gone = index.unlisted.remove(&watch).unwrap_or_default();
                gone.into_iter()
                    .flat_map(|key| index.set(key, None))
                    .collect()
            }
        };
        changed.iter().for_each(|topic| cache.wake(&bell(topic)));
    }
}

impl Index {
    /// Gives the topics that have changed.
    fn set(&mut self, key: Key, entry: Option<Entry>) -> Vec<Arc<Key>> {
        if self.entries.get(&key) == entry.as_ref() {
            return Vec::new();
        }
        let mut changed = Vec::new();
        if let Some(old) = self.entries.remove(&key) {
            for topic in old.topics {
                let objects = self.topics.entry(topic.clone()).or_default();
                objects.retain(|object| !Arc::ptr_eq(object, &old.object));
                if objects.is_empty() {
                    self.topics.remove(&topic);
                }
                changed.push(topic);
            }
        }
        if let Some(new) = entry {
            for topic in &new.topics {
                let objects = self.topics.entry(topic.clone()).or_default();
                objects.reserve_exact(1);
                objects.push(Arc::clone(&new.object));
                // So that a restart names the same rival.
                objects.sort_by(|a, b| a.place().cmp(&b.place()));
                changed.push(topic.clone());
            }
            self.entries.insert(key.into(), new);
        }
        changed
    }
}

fn entry(kind: Kind, object: &DynamicObject, conventions: &Conventions) -> Option<Entry> {
    if kind != Kind::AUTOSCALER {
        let route =
            || Neighbour::of(kind, object).map(|(topics, it)| (topics, Relative::Route(it.into())));
        let selecting = || {
            Selecting::of(kind, object, conventions)
                .map(|(topics, it)| (topics, Relative::Selecting(it)))
        };
        let attachment =
            || Attachment::of(kind, object).map(|(topics, it)| (topics, Relative::Attachment(it)));
        let (topics, relative) = route().or_else(selecting).or_else(attachment)?;
        return Some(Entry {
            topics: BTreeSet::from_iter(topics)
                .into_iter()
                .map(|words| topic(kind, words).into())
                .collect(),
            object: relative.into(),
        });
    }
    let (scaled, namespace) = (&object.data["spec"]["scaleTargetRef"], object.namespace()?);
    let workload = TargetKind::all_that_run_pods()
        .map(Kind::from)
        .find(|kind| scaled["kind"] == kind.kind)?;
    Some(Entry {
        topics: [Key::new(workload, &namespace, scaled["name"].as_str()?).into()].into(),
        object: Arc::new(Relative::Autoscaler(Scaler::of(
            AutoscalerKind::HorizontalPodAutoscaler,
            object,
        ))),
    })
}
