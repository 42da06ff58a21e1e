//! Reads objects through the cache, and subscribes a Canary to those that it has read.

use std::sync::Arc;
use std::time::Duration;

use kube::api::DynamicObject;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::recent::Recent;
use crate::controller::cache::packed::Packed;
use crate::controller::cache::related::{self, Relative};
use crate::controller::cache::summary::{Body, Summary};
use crate::controller::cache::{Key, Subscription};
use crate::controller::{Shared, client};
use crate::object::Kind;
use crate::rollout::{Seen, SidesNote};
use crate::time::Timestamp;
use crate::workload::Owner;
use crate::workload::kinds::Member;

/// How long a Canary with a deadline waits for a first list.
const LIST_WAIT: Duration = Duration::from_secs(1);

type PodList = Result<Arc<[Member]>, String>;

/// One Canary's view of the cache. A change to anything that it last read wakes it.
pub struct Reader {
    pub shared: Arc<Shared>,
    pub wake: Arc<Notify>,
    namespace: String,
    /// Each with whether the present reconcile has read it.
    subscribed: Vec<(Subscription, bool)>,
    /// What the present reconcile has unpacked.
    unpacked: Vec<(Packed, Arc<Summary>)>,
    /// The pods that it has listed, by workload.
    pub(super) listed_pods: Vec<(Key, PodList)>,
    /// Kept until the Canary has nothing more to do at once.
    pub recent: Recent,
    /// The one in status, for a target that has lost its own.
    pub sides_note: Option<SidesNote>,
    pub held: super::held::Tracking,
    /// No deadline is near, so a first list is worth waiting for.
    pub is_background: bool,
    /// Something could not be read, and no watch will tell when it can.
    pub must_poll: bool,
    /// The Canary's next, which waiting for a quote must not delay.
    pub(super) deadline: Option<Timestamp>,
    /// The Secrets did not come in time for the last quote, so the next does not wait for them.
    pub(super) has_withheld: bool,
}

impl Reader {
    pub fn new(shared: Arc<Shared>, namespace: String) -> Self {
        Self {
            shared,
            wake: Arc::default(),
            namespace,
            subscribed: Vec::new(),
            unpacked: Vec::new(),
            listed_pods: Vec::new(),
            recent: Recent::default(),
            sides_note: None,
            held: Default::default(),
            is_background: false,
            must_poll: false,
            deadline: None,
            has_withheld: false,
        }
    }

    pub fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.namespace, name)
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn subscribe(&mut self, key: &Key) {
        match self
            .subscribed
            .iter_mut()
            .find(|(known, _)| known.is_to(key))
        {
            Some((_, is_read)) => *is_read = true,
            None => {
                let subscription = self.shared.kube.cache.subscribe(key, Some(&self.wake));
                self.subscribed.push((subscription, true));
            }
        }
    }

    pub fn begin_reconcile(&mut self) {
        self.subscribed
            .iter_mut()
            .for_each(|(_, is_read)| *is_read = false);
        self.must_poll = false;
    }

    pub fn end_reconcile(&mut self) {
        self.unpacked = Vec::new();
        self.listed_pods = Vec::new();
    }

    pub fn drop_unread(&mut self) {
        for (unread, _) in self.subscribed.extract_if(.., |(_, is_read)| !*is_read) {
            self.shared.kube.cache.unsubscribe(unread, &self.wake);
        }
        self.subscribed.shrink_to_fit();
    }

    pub(super) fn unpack(&mut self, packed: Packed) -> Arc<Summary> {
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

    /// That of an object which is not being deleted, even if it is of no use otherwise.
    pub async fn lasting_uid(&mut self, kind: Kind, name: &str) -> Option<String> {
        self.read(kind, name).await;
        let packed = self.shared.kube.cache.lookup(&self.key(kind, name))??;
        let summary = self.unpack(packed);
        (!summary.deleting).then(|| summary.uid.clone())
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

    /// For a kind that the controller can do without. `None` if it may not read the object.
    pub async fn read_if_allowed(&mut self, key: Key) -> Option<Seen<Arc<Summary>>> {
        match Box::pin(self.shared.watches.may_read(key.kind, &key.namespace)).await {
            Ok(true) => Some(self.read_key(key).await),
            Ok(false) => None,
            Err(why) => {
                self.must_poll = true;
                Some(Seen::Unknown(why))
            }
        }
    }

    /// The objects of this kind that are kept under `topic`.
    pub async fn related(&mut self, kind: Kind, topic: &Key) -> Result<Vec<Arc<Relative>>, String> {
        self.subscribe(&related::bell(topic));
        self.require_list(kind).await?;
        Ok(self.shared.watches.related.under(topic))
    }

    /// Watches the kind, and fails unless its first list has come.
    pub async fn require_list(&mut self, kind: Kind) -> Result<(), String> {
        if self.shared.watches.is_listed(kind) {
            return Ok(());
        }
        let listed = Box::pin(self.await_list(kind)).await;
        self.must_poll |= listed.is_err();
        listed
    }

    /// Whether a kind that the controller can do without is there to be watched. A Canary with a
    /// deadline goes by the last answer, however old.
    pub async fn is_offered(&mut self, kind: Kind) -> Result<bool, String> {
        let watches = &self.shared.watches;
        if !self.is_background && watches.has_asked_for(kind) {
            return Ok(watches.is_watched(kind));
        }
        let offered = timeout(self.time_limit(), Box::pin(watches.offers(kind))).await;
        let offered = offered.unwrap_or_else(|_| {
            Err(format!(
                "the API server has not said whether it has {}",
                kind.plural
            ))
        });
        self.must_poll |= offered.is_err();
        offered
    }

    fn time_limit(&self) -> Duration {
        if self.is_background {
            Duration::MAX
        } else {
            LIST_WAIT
        }
    }

    async fn await_list(&self, kind: Kind) -> Result<(), String> {
        let watches = &self.shared.watches;
        watches.ensure(kind).await?;
        let _ = timeout(self.time_limit(), watches.await_list(kind)).await;
        watches
            .is_listed(kind)
            .then_some(())
            .ok_or(format!("{} are not listed yet", kind.plural))
    }

    async fn read_key(&mut self, key: Key) -> Seen<Arc<Summary>> {
        self.subscribe(&key);
        // Boxed, since a reconcile reads in many places and each would hold a request's worth of room.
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
            if self.is_background {
                self.shared.watches.await_list(key.kind).await;
            }
        }
        loop {
            if let Some(known) = kube.cache.lookup(key) {
                return Ok(known);
            }
            self.get_key(key).await.map_err(|error| error.to_string())?;
        }
    }

    /// The whole object, from the API server.
    pub async fn get(&self, kind: Kind, name: &str) -> client::Result<Option<DynamicObject>> {
        self.get_key(&self.key(kind, name)).await
    }

    /// The same, but with no request if it was just at hand and has not been seen to change.
    pub async fn get_recent(
        &self,
        kind: Kind,
        name: &str,
    ) -> client::Result<Option<DynamicObject>> {
        let key = self.key(kind, name);
        match self.recent.current(&key, &self.shared.kube.cache) {
            None => self.get_key(&key).await,
            current => Ok(current),
        }
    }

    async fn get_key(&self, key: &Key) -> client::Result<Option<DynamicObject>> {
        let object = self.shared.kube.get(key).await?;
        Ok(object.inspect(|object| self.recent.keep(key, object)))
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
        self.begin_reconcile();
        self.drop_unread();
    }
}
