//! Reads what a decision needs, through the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use tokio::sync::Notify;

use super::cache::Key;
use super::summary::{Body, CanaryBody, Packed, Summary};
use super::{Shared, generated, kube_api, pod_ages};
use crate::object::Kind;
use crate::plan::Plan;
use crate::rollout::{Live, Memory, Observed, Seen, StoredSnapshot};
use crate::workload::autoscaler::Range;
use crate::workload::config::Checksums;
use crate::workload::{Owner, Revision, RevisionId, Snapshot, Workload};

/// One Canary's view of the cache. A change to anything that it last read wakes it.
pub struct Reader {
    pub shared: Arc<Shared>,
    pub wake: Arc<Notify>,
    namespace: String,
    /// Each with whether the present pass has read it.
    subscribed: Vec<(Key, bool)>,
    /// What the present pass has unpacked.
    unpacked: Vec<(Packed, Arc<Summary>)>,
    /// No deadline is near, so a first list is worth waiting for.
    pub is_patient: bool,
    /// Something could not be read, and no watch will tell when it can.
    pub must_poll: bool,
}

impl Reader {
    pub fn new(shared: Arc<Shared>, namespace: String) -> Self {
        Self {
            shared,
            wake: Arc::default(),
            namespace,
            subscribed: Vec::new(),
            unpacked: Vec::new(),
            is_patient: false,
            must_poll: false,
        }
    }

    pub fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.namespace, name)
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn subscribe(&mut self, key: &Key) {
        match self.subscribed.iter_mut().find(|(known, _)| known == key) {
            Some((_, is_read)) => *is_read = true,
            None => {
                self.shared.kube.cache.subscribe(key, Some(&self.wake));
                self.subscribed.push((key.clone(), true));
            }
        }
    }

    pub fn begin_pass(&mut self) {
        (self.subscribed.iter_mut()).for_each(|(_, is_read)| *is_read = false);
        self.must_poll = false;
    }

    pub fn end_pass(&mut self) {
        self.unpacked = Vec::new();
    }

    pub fn drop_unread(&mut self) {
        for (key, _) in self.subscribed.extract_if(.., |(_, is_read)| !*is_read) {
            self.shared.kube.cache.unsubscribe(&key, &self.wake);
        }
        self.subscribed.shrink_to_fit();
    }

    fn unpack(&mut self, packed: Packed) -> Arc<Summary> {
        if let Some((_, summary)) = self.unpacked.iter().find(|(known, _)| known.is(&packed)) {
            return Arc::clone(summary);
        }
        let summary = packed.unpack();
        self.unpacked.push((packed, Arc::clone(&summary)));
        summary
    }

    pub async fn read(&mut self, kind: Kind, name: &str) -> Seen<Arc<Summary>> {
        self.read_key(self.key(kind, name)).await
    }

    pub async fn read_in(&mut self, namespace: &str, kind: Kind, name: &str) -> Seen<Arc<Summary>> {
        if !self.shared.watches.scope.covers(namespace) {
            return Seen::Unknown(format!("namespace {namespace} is not watched"));
        }
        let namespace = namespace.into();
        self.read_key(Key {
            namespace,
            ..self.key(kind, name)
        })
        .await
    }

    async fn read_key(&mut self, key: Key) -> Seen<Arc<Summary>> {
        self.subscribe(&key);
        // Boxed, since a pass reads in many places and each would hold a request's worth of room.
        let fetched = match self.shared.kube.cache.lookup(&key) {
            Some(known) => Ok(known),
            None => Box::pin(self.fetch(&key)).await,
        };
        match fetched.map(|packed| packed.map(|packed| self.unpack(packed))) {
            Ok(Some(summary)) => match &summary.body {
                Body::Unusable(why) => Seen::Unknown(why.clone()),
                Body::Undecodable => Seen::Unknown(format!("{key} is nested too deeply")),
                _ => Seen::Found(summary),
            },
            Ok(None) => Seen::Missing,
            Err(why) => {
                self.must_poll = true;
                Seen::Unknown(why)
            }
        }
    }

    async fn fetch(&self, key: &Key) -> Result<Option<Packed>, String> {
        let kube = &self.shared.kube;
        if key.kind != Kind::CANARY {
            self.shared.watches.ensure(key.kind).await?;
            if self.is_patient {
                self.shared.watches.await_list(key.kind).await;
            }
        }
        loop {
            if let Some(known) = kube.cache.lookup(key) {
                return Ok(known);
            }
            kube.get(key).await.map_err(|error| error.to_string())?;
        }
    }

    /// The whole object, from the API server.
    pub async fn get(&self, kind: Kind, name: &str) -> kube_api::Result<Option<DynamicObject>> {
        self.shared.kube.get(&self.key(kind, name)).await
    }

    /// An object of that name that is not this Canary's is one that it must not touch.
    pub async fn read_own(&mut self, kind: Kind, name: &str, owner: &Owner) -> Seen<Arc<Summary>> {
        self.read(kind, name).await.and_then(|summary| {
            if summary.is_made_for(owner) {
                return Seen::Found(summary);
            }
            Seen::Unknown(format!(
                "{} {name} exists, and Serin did not make it for this Canary; delete it, or the \
                 Canary that it belongs to",
                kind.kind
            ))
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.begin_pass();
        self.drop_unread();
    }
}

/// The Canary that a pass is about.
pub struct Subject<'a> {
    pub canary: &'a Summary,
    pub body: &'a CanaryBody,
    pub plan: &'a Plan,
    pub owner: &'a Owner,
    pub memory: &'a Memory,
}

pub async fn observe(
    reader: &mut Reader,
    subject: &Subject<'_>,
    write_error: Option<String>,
) -> Observed {
    let &Subject {
        plan,
        owner,
        memory,
        ..
    } = subject;
    let target = reader.target(plan).await;
    let live = match target.require(plan.target_kind, &plan.target) {
        Ok(target) => live(reader, target).await,
        Err(why) => Err(why),
    };
    let scaler = match &plan.autoscaler {
        Some(source) => (reader.read(source.kind.into(), &source.name).await).and_then(|scaler| {
            let range = scaler
                .plain()
                .map(|body| Range::of(source.kind, &body.spec));
            range.map_or(Seen::Missing, Seen::Found)
        }),
        None => Seen::Missing,
    };
    let former_scaler = match memory.former_scaler(plan) {
        Some((kind, name)) => reader.read(kind.into(), name).await,
        None => Seen::Missing,
    };
    let mut snapshots = BTreeMap::new();
    for revision in memory.snapshots() {
        snapshots.insert(
            revision.clone(),
            snapshot(reader, owner, revision, live.as_ref().ok()).await,
        );
    }
    let target_pods = match target.found().filter(|_| memory.needs_target_pods()) {
        Some(target) => Some(pod_ages::list(reader, plan, target).await),
        None => None,
    };
    let primary = reader.primary(plan, owner).await;
    Observed {
        generation: subject.canary.generation,
        deleting: subject.canary.deleting,
        has_finalizer: subject.body.has_finalizer(),
        requests: subject.body.requests(),
        target: target.and_then(|target| reader.diagnosed(plan, &plan.target, target)),
        primary: primary.and_then(|primary| reader.diagnosed(plan, &plan.primary_name(), primary)),
        target_pods,
        live,
        route: generated::route(reader, subject).await,
        scaler,
        has_former_scaler: match former_scaler {
            Seen::Found(scaler) => scaler.is_made_for(owner),
            Seen::Missing => false,
            Seen::Unknown(_) => true,
        },
        snapshots,
        write_error,
    }
}

async fn live(reader: &mut Reader, target: &Workload) -> Result<Live, String> {
    let (mut checksums, mut missing_config) = (Checksums::new(), None);
    for (config, is_needed) in &target.configs {
        match reader.read(config.kind(), config.name()).await {
            Seen::Found(summary) => {
                if let Body::Config(Some(checksum)) = &summary.body {
                    checksums.insert(config.clone(), checksum.clone());
                }
            }
            Seen::Missing if *is_needed => missing_config = Some(config.clone()),
            Seen::Missing => {}
            Seen::Unknown(why) => return Err(why),
        }
    }
    Ok(Live {
        revision: Revision::new(target.side.template.clone(), checksums),
        images: target.side.images.clone(),
        missing_config,
    })
}

async fn snapshot(
    reader: &mut Reader,
    owner: &Owner,
    id: &RevisionId,
    live: Option<&Live>,
) -> Seen<StoredSnapshot> {
    let stored = match reader
        .read_own(Kind::SNAPSHOT, &Snapshot::name(&owner.name, id), owner)
        .await
    {
        Seen::Found(stored) => stored,
        Seen::Missing => return Seen::Missing,
        Seen::Unknown(why) => return Seen::Unknown(why),
    };
    let Body::Snapshot {
        revision,
        images,
        spec_fingerprint,
        inherited,
        ..
    } = &stored.body
    else {
        return Seen::Missing;
    };
    let (mut complete, mut mendable) = (true, false);
    let copies = (!inherited).then(|| Snapshot::copies(&owner.name, revision));
    for (config, name) in copies.into_iter().flatten() {
        let copy = reader.read(config.kind(), &name).await;
        let is_there = (copy.found()).is_some_and(|copy| copy.owner_uids.contains(&stored.uid));
        let source = live.and_then(|live| live.revision.configs.get(&config));
        complete &= is_there;
        mendable |= !is_there && source == revision.configs.get(&config);
    }
    Seen::Found(StoredSnapshot {
        revision: revision.clone(),
        images: images.clone(),
        complete,
        mendable,
        spec_fingerprint: spec_fingerprint.clone(),
    })
}
