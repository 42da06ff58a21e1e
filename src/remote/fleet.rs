//! Following all Canaries of a cluster or a namespace with one watch.

use std::convert::Infallible;
use std::pin::pin;

use futures::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use tokio::time::{sleep, timeout};

use super::{Error, Objects, RECONNECT_PAUSE, WATCH_LIMIT, WATCH_SECONDS};
use crate::view::stored::StoredCanary;

/// The status of a watch whose starting point the API server no longer has.
const GONE: u16 = 410;

pub enum Change {
    /// These are all that there are.
    Listed(Vec<StoredCanary>),
    Put(Box<StoredCanary>),
    Deleted(Box<StoredCanary>),
    /// The watch is open, so nothing is being missed.
    Connected,
    Lost(Error),
}

impl Objects {
    /// Tells of every change to these Canaries. It goes on after an error.
    pub async fn follow(&self, mut tell: impl FnMut(Change)) -> Infallible {
        let mut version = None;
        loop {
            if let Err(error) = self.follow_from(&mut version, &mut tell).await {
                tell(Change::Lost(error));
                sleep(RECONNECT_PAUSE).await;
            }
        }
    }

    /// One watch, after a list if there is no `version` to go on from.
    async fn follow_from(
        &self,
        version: &mut Option<String>,
        tell: &mut impl FnMut(Change),
    ) -> Result<(), Error> {
        let start = match version {
            Some(version) => version.clone(),
            None => {
                let (canaries, listed_at) = self.list_as(None).await?;
                tell(Change::Listed(canaries));
                version.insert(listed_at).clone()
            }
        };
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let mut events = pin!(self.send(self.api.watch(&params, &start)).await?);
        tell(Change::Connected);
        let silence = |_| Error::Unreachable("the watch has gone silent".into());
        while let Some(event) = timeout(WATCH_LIMIT, events.next()).await.map_err(silence)? {
            match event.map_err(|error| self.explain(error))? {
                WatchEvent::Added(canary) | WatchEvent::Modified(canary) => {
                    version.clone_from(&canary.metadata.resource_version);
                    tell(Change::Put(Box::new(canary.into())));
                }
                WatchEvent::Deleted(canary) => {
                    version.clone_from(&canary.metadata.resource_version);
                    tell(Change::Deleted(Box::new(canary.into())));
                }
                WatchEvent::Bookmark(mark) => *version = Some(mark.metadata.resource_version),
                WatchEvent::Error(status) => {
                    *version = None;
                    return match status.code {
                        GONE => Ok(()),
                        _ => Err(self.refusal(*status)),
                    };
                }
            }
        }
        Ok(())
    }
}
