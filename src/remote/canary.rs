//! Reading, following and annotating one Canary.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, ListParams, Patch, PatchParams, WatchEvent, WatchParams};
use serde_json::json;
use tokio::time::sleep;

use super::{Error, MANAGER, Objects, RECONNECT_PAUSE, WATCH_LIMIT, WATCH_SECONDS, whoami};
use crate::api::RolloutRecord;
use crate::object::Kind;
use crate::time::Timestamp;
use crate::view::records;
use crate::view::stored::StoredCanary;

const RECORD_PAUSES: [Duration; 5] = [Duration::from_millis(400); 5];

/// One Canary in the cluster.
#[derive(Clone)]
pub struct Remote {
    canaries: Objects,
    name: String,
}

pub type Updates = BoxStream<'static, Result<StoredCanary, Error>>;

impl Remote {
    pub fn new(client: kube::Client, namespace: &str, name: &str) -> Self {
        Self {
            canaries: Objects::new(client, Kind::CANARY, Some(namespace)),
            name: name.into(),
        }
    }

    pub async fn get(&self) -> Result<StoredCanary, Error> {
        self.canaries.get(&self.name).await.map(Into::into)
    }

    /// The stored records of its rollouts. A record is written after status, so just after a verdict
    /// this waits a moment for it.
    pub async fn records(&self, canary: &StoredCanary) -> Result<Vec<RolloutRecord>, Error> {
        let objects = Objects::new(
            self.client(),
            records::KIND,
            self.canaries.namespace.as_deref(),
        );
        let (selector, mut pauses) = (records::selector(&self.name), RECORD_PAUSES.into_iter());
        loop {
            let listed = objects.list(Some(&selector)).await?;
            let stored = Vec::from_iter(listed.iter().filter_map(records::decode));
            match pauses.next() {
                Some(pause) if records::lack_last_write(canary, &stored, Timestamp::now()) => {
                    sleep(pause).await
                }
                _ => return Ok(stored),
            }
        }
    }

    fn client(&self) -> kube::Client {
        self.canaries.api.clone().into_client()
    }

    /// The user name that the API server gives whoever sends these requests.
    pub async fn caller(&self) -> Result<String, Error> {
        whoami(&self.client()).await
    }

    /// `None` removes the annotation. With `version`, only if the Canary has not changed since.
    pub async fn annotate(
        &self,
        key: &str,
        value: Option<&str>,
        version: Option<&str>,
    ) -> Result<StoredCanary, Error> {
        let mut metadata = json!({ "annotations": { key: value } });
        if let Some(version) = version {
            metadata["resourceVersion"] = version.into();
        }
        let patch = Patch::Merge(json!({ "metadata": metadata }));
        let params = PatchParams {
            field_manager: Some(MANAGER.into()),
            ..PatchParams::default()
        };
        let request = self.canaries.api.patch(&self.name, &params, &patch);
        self.canaries.send(request).await.map(Into::into)
    }

    /// The Canary as it is now, and after each change. It goes on after an error, and never ends.
    pub fn follow(&self) -> Updates {
        let remote = self.clone();
        let rounds = stream::iter(0_u64..).then(move |round| {
            let remote = remote.clone();
            async move {
                if round > 0 {
                    sleep(RECONNECT_PAUSE).await;
                }
                match remote.listed().await {
                    Ok((canary, version)) => {
                        let later = remote.watch(version);
                        stream::iter([Ok(canary)]).chain(later).boxed()
                    }
                    Err(error) => stream::iter([Err(error)]).boxed(),
                }
            }
        });
        rounds.flatten().boxed()
    }

    fn selector(&self) -> String {
        format!("metadata.name={}", self.name)
    }

    /// With the version of the list, since an idle Canary's own is soon too old to watch from.
    async fn listed(&self) -> Result<(StoredCanary, String), Error> {
        let params = ListParams::default().fields(&self.selector());
        let mut list = self.canaries.send(self.canaries.api.list(&params)).await?;
        let canary = (list.items.pop()).ok_or_else(|| self.canaries.not_found(&self.name))?;
        Ok((
            canary.into(),
            list.metadata.resource_version.unwrap_or_default(),
        ))
    }

    fn watch(self, version: String) -> Updates {
        let opened = async move {
            let params = WatchParams::default()
                .fields(&self.selector())
                .timeout(WATCH_SECONDS);
            let events = (self
                .canaries
                .send(self.canaries.api.watch(&params, &version)))
            .await?;
            let updates = events.filter_map(move |event| std::future::ready(self.update(event)));
            Ok::<_, Error>(updates)
        };
        let updates = stream::once(opened).try_flatten();
        // After an error the connection is of no more use.
        let until_error = stream::unfold(Some(updates.boxed()), |updates| async {
            let mut updates = updates?;
            let update = updates.next().await?;
            let rest = update.is_ok().then_some(updates);
            Some((update, rest))
        });
        until_error.take_until(sleep(WATCH_LIMIT)).boxed()
    }

    fn update(
        &self,
        event: kube::Result<WatchEvent<DynamicObject>>,
    ) -> Option<Result<StoredCanary, Error>> {
        Some(match event {
            Ok(WatchEvent::Added(canary) | WatchEvent::Modified(canary)) => Ok(canary.into()),
            Ok(WatchEvent::Deleted(_)) => Err(self.canaries.not_found(&self.name)),
            Ok(WatchEvent::Bookmark(_)) => return None,
            Ok(WatchEvent::Error(status)) => Err(self.canaries.refusal(*status)),
            Err(error) => Err(self.canaries.explain(error)),
        })
    }
}
