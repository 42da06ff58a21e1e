//! Reading, following and annotating one Canary.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::sleep;

use super::identity::Caller;
use super::{Change, Error, MANAGER, Objects, whoami};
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
            let stored: Vec<_> = listed.iter().filter_map(records::decode).collect();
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

    pub(super) async fn caller(&self) -> Result<Caller, Error> {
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
        let missing = self.canaries.not_found(&self.name);
        let update = move |change| match change {
            Change::Listed(mut canaries) => canaries.pop().ok_or_else(|| missing.clone()),
            Change::Put(canary) => Ok(*canary),
            Change::Deleted(_) => Err(missing.clone()),
            Change::Lost(error) => Err(error),
        };
        self.canaries.changes(Some(&self.name)).map(update).boxed()
    }
}
