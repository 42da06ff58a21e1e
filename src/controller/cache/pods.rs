//! What is kept of pods, ReplicaSets and their Events: only of those that are not well.
//!
//! Keeping these for every workload means that a Canary never has to list its pods, while a
//! healthy cluster costs no memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::raw_object::RawObject;
use super::{Cache, Key};
use crate::api::ProblemReason;
use crate::object::Kind;
use crate::time::Timestamp;
use crate::workload::PodTemplate;
use crate::workload::diagnosis::{
    Diagnosis, Pod, RETRIED_ANNOTATION, RefusedSet, Trouble, Warnings,
};
use crate::workload::kinds::{self, Maker, controller};

/// Past this many entries, only those of workloads that a Canary reads are added.
const MAX_UNREAD: usize = 2_000;
const MAX_ENTRIES: usize = 100_000;
const MAX_WARNED_PODS: u64 = 5_000;
/// A pod that outstays its grace period by this much is stuck, and is not waited for.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// Each kind with the field selector of its watch.
pub const WATCHED: [(Kind, &str); 3] = [
    (Kind::POD, "status.phase!=Succeeded,status.phase!=Failed"),
    (Kind::REPLICA_SET, ""),
    (Kind::EVENT, "type=Warning,involvedObject.kind=Pod"),
];

#[derive(Default)]
pub struct Pods(Mutex<Index>);

#[derive(Default)]
struct Index {
    /// The keys are the workload, and then the uid.
    entries: HashMap<Key, HashMap<String, Entry>>,
    workloads: HashMap<String, Key>,
    /// By the pod's uid, with the number of the last Event. These may come before the pod is unready.
    warnings: HashMap<String, (u64, Warnings)>,
    events: u64,
    /// By kind and watched namespace, what a list under way has yet to show.
    unlisted: HashMap<(Kind, String), HashSet<String>>,
}

#[derive(PartialEq)]
enum Entry {
    /// A ReplicaSet that is short of ready pods.
    Set {
        deployment_uid: String,
        template: String,
        refusal: Option<(Arc<Trouble>, u32)>,
        over_quota: Option<RefusedSet>,
    },
    Unready {
        maker: Maker,
        pod: Box<Pod>,
        troubles: Vec<Arc<Trouble>>,
    },
    /// It should be gone by this time.
    Terminating(Timestamp),
}

impl Pods {
    /// `watched` is the namespace of the watch, and is empty for all.
    pub fn take(&self, kind: Kind, watched: &str, event: Event<RawObject>, cache: &Cache) {
        let watch = (kind, watched.to_owned());
        let whole = match &event {
            Event::Apply(object) | Event::InitApply(object) => object.whole(),
            _ => None,
        };
        let mut index = self.0.lock();
        let changed = match event {
            _ if kind == Kind::EVENT => whole.and_then(|event| index.warn(&event.data)),
            Event::Apply(_) | Event::InitApply(_) => {
                whole.and_then(|object| index.update(&watch, &object, cache))
            }
            Event::Delete(object) => {
                let uid = object.uid().unwrap_or_default();
                index.warnings.remove(&uid);
                index.remove(&uid)
            }
            Event::Init => {
                let workloads = index.entries.iter();
                let in_scope =
                    workloads.filter(|(key, _)| watched.is_empty() || key.namespace == watched);
                let entries = in_scope.flat_map(|(_, entries)| entries);
                let of_kind = entries.filter(|(_, entry)| entry.kind() == kind);
                let known = of_kind.map(|(uid, _)| uid.clone()).collect();
                index.unlisted.insert(watch, known);
                None
            }
            Event::InitDone => {
                for uid in index.unlisted.remove(&watch).unwrap_or_default() {
                    index.remove(&uid).inspect(|key| cache.wake(key));
                }
                None
            }
        };
        changed.inspect(|key| cache.wake(key));
    }

    /// Of the pods that this very workload made from the template with this `mark`.
    pub fn diagnosis(&self, workload: &Key, uid: &str, mark: &str) -> Diagnosis {
        let (index, mut found) = (self.0.lock(), Diagnosis::default());
        let Some(entries) = index.entries.get(workload) else {
            return found;
        };
        let is_current = |entry: Option<&Entry>| {
            matches!(entry, Some(Entry::Set { deployment_uid, template, .. })
                if deployment_uid == uid && template == mark)
        };
        let made_current = |maker: &Maker| match maker {
            Maker::ReplicaSet(set) => is_current(entries.get(set)),
            Maker::Workload {
                uid: maker,
                mark: then,
            } => maker == uid && then == mark,
        };
        for entry in entries.values() {
            match entry {
                Entry::Set {
                    refusal,
                    over_quota,
                    ..
                } if is_current(Some(entry)) => {
                    found.refused_set.clone_from(over_quota);
                    found.troubles.extend(refusal.clone());
                }
                Entry::Unready {
                    maker,
                    pod,
                    troubles,
                } if made_current(maker) => {
                    found.has_turned_unready |= pod.has_turned_unready();
                    found
                        .troubles
                        .extend(troubles.iter().map(|trouble| (Arc::clone(trouble), 1)));
                }
                Entry::Terminating(until) => {
                    found.vacating_until = found.vacating_until.max(Some(*until))
                }
                Entry::Set { .. } | Entry::Unready { .. } => {}
            }
        }
        found
    }
}

/// Each method gives the workload whose diagnosis may have changed.
impl Index {
    fn update(
        &mut self,
        watch: &(Kind, String),
        object: &DynamicObject,
        cache: &Cache,
    ) -> Option<Key> {
        let uid = object.uid()?;
        if let Some(unlisted) = self.unlisted.get_mut(watch) {
            unlisted.remove(&uid);
        }
        let entry = if watch.0 == Kind::POD {
            self.pod(&uid, object)
        } else {
            set(object)
        };
        let Some((key, entry)) = entry else {
            return self.remove(&uid);
        };
        if self.workloads.get(&uid) != Some(&key) {
            self.remove(&uid).inspect(|former| cache.wake(former));
            let limit = if cache.is_wanted(&key) {
                MAX_ENTRIES
            } else {
                MAX_UNREAD
            };
            if self.workloads.len() >= limit {
                return None;
            }
            self.workloads.insert(uid.clone(), key.clone());
        }
        let entries = self.entries.entry(key.clone()).or_default();
        let changed = entries.get(&uid) != Some(&entry);
        entries.insert(uid, entry);
        changed.then_some(key)
    }

    fn remove(&mut self, uid: &str) -> Option<Key> {
        let key = self.workloads.remove(uid)?;
        let entries = self.entries.get_mut(&key)?;
        entries.remove(uid);
        if entries.is_empty() {
            self.entries.remove(&key);
        }
        Some(key)
    }

    /// The workload and the entry, for a pod that is worth one.
    fn pod(&mut self, uid: &str, object: &DynamicObject) -> Option<(Key, Entry)> {
        let (workload, Some(maker)) = workload_of(object)? else {
            return None;
        };
        if let Some(deadline) = &object.metadata.deletion_timestamp {
            let deadline = Timestamp::from(deadline);
            return Some((workload, Entry::Terminating(deadline + EXIT_PATIENCE)));
        }
        let pod = Box::new(Pod::deserialize(&object.data).ok()?);
        let warnings = self.warnings.get_mut(uid).map(|(_, warnings)| warnings);
        if pod.is_ready() {
            warnings.into_iter().for_each(Warnings::outlive);
            return None;
        }
        let troubles = diagnose(&pod, warnings.map_or(&Warnings::default(), |known| known));
        Some((
            workload,
            Entry::Unready {
                maker,
                pod,
                troubles,
            },
        ))
    }

    fn warn(&mut self, event: &Value) -> Option<Key> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let about = &event["involvedObject"];
        if !Warnings::REASONS
            .iter()
            .any(|reason| event["reason"] == *reason)
        {
            return None;
        }
        self.events += 1;
        if self.warnings.len() as u64 >= MAX_WARNED_PODS {
            let oldest_kept = self.events.saturating_sub(MAX_WARNED_PODS / 2);
            self.warnings.retain(|_, (number, _)| *number > oldest_kept);
        }
        let uid = text(&about["uid"]);
        let (number, warnings) = self.warnings.entry(uid.clone()).or_default();
        *number = self.events;
        let count = u32::deserialize(&event["count"]).unwrap_or(1);
        warnings.add(&text(&about["fieldPath"]), &text(&event["message"]), count);

        let key = self.workloads.get(&uid)?;
        let Entry::Unready { pod, troubles, .. } = self.entries.get_mut(key)?.get_mut(&uid)? else {
            return None;
        };
        let before = std::mem::replace(troubles, diagnose(pod, warnings));
        (before != *troubles).then(|| key.clone())
    }
}

impl Entry {
    fn kind(&self) -> Kind {
        match self {
            Self::Set { .. } => Kind::REPLICA_SET,
            Self::Unready { .. } | Self::Terminating(_) => Kind::POD,
        }
    }
}

fn diagnose(pod: &Pod, warnings: &Warnings) -> Vec<Arc<Trouble>> {
    pod.troubles(warnings).into_iter().map(Arc::new).collect()
}

fn neighbour(object: &DynamicObject, kind: Kind, name: &str) -> Key {
    Key {
        name: name.into(),
        ..Key::of(kind, object)
    }
}

/// The workload that a pod belongs to, and what made it.
pub fn workload_of(pod: &DynamicObject) -> Option<(Key, Option<Maker>)> {
    let (kind, origin) = kinds::origin_of(pod)?;
    Some((neighbour(pod, kind, &origin.workload), origin.maker))
}

fn set(object: &DynamicObject) -> Option<(Key, Entry)> {
    let (deployment, deployment_uid) = controller(object, Kind::DEPLOYMENT)?;
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    let count = |value| u32::deserialize(value).unwrap_or(0);
    let wanted = count(&spec["replicas"]);
    if count(&status["readyReplicas"]) >= wanted {
        return None;
    }
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let failure =
        conditions.find(|found| found["reason"] == "FailedCreate" && found["status"] == "True");
    let missing = wanted.saturating_sub(count(&status["replicas"]));
    let said = failure
        .and_then(|failure| failure["message"].as_str())
        .filter(|_| missing > 0);
    let refusal = said.map(Trouble::refusal);
    let over_quota = refusal
        .iter()
        .find(|it| it.reason == ProblemReason::QuotaExceeded)
        .map(|_| RefusedSet {
            name: object.name_any(),
            retried_at: Timestamp::deserialize(json!(object.annotations().get(RETRIED_ANNOTATION)))
                .ok(),
        });
    let entry = Entry::Set {
        deployment_uid: deployment_uid.into(),
        template: PodTemplate::deserialize(&spec["template"])
            .ok()?
            .digest_without_hash(),
        refusal: refusal.map(|it| (Arc::new(it), missing)),
        over_quota,
    };
    Some((neighbour(object, Kind::DEPLOYMENT, deployment), entry))
}
