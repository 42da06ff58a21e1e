//! Following Canaries with one watch.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::time::{sleep, timeout};

use super::{Error, Objects, REQUEST_LIMIT};
use crate::view::stored::StoredCanary;

/// It is short, so that a connection that died in silence is soon replaced.
const WATCH_SECONDS: u32 = 20;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// A refusal is likely to last, and each new try lists everything again.
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);

pub enum Change {
    /// These are all that there are, so nothing has been missed.
    Listed(Vec<StoredCanary>),
    Put(Box<StoredCanary>),
    Deleted(Box<StoredCanary>),
    Lost(Error),
}

type Events = BoxStream<'static, watcher::Result<Event<DynamicObject>>>;

impl Objects {
    /// Every change to these Canaries, or to the one with this name. It goes on after an error.
    pub fn changes(&self, name: Option<&str>) -> impl Stream<Item = Change> + use<> {
        let mut config = watcher::Config::default().timeout(WATCH_SECONDS);
        config.field_selector = name.map(|name| format!("metadata.name={name}"));
        let objects = self.clone();
        let start = move |pause| {
            let (objects, config) = (objects.clone(), config.clone());
            (objects.clone(), watcher(objects.api, config).boxed(), pause)
        };
        stream::unfold(
            start(Duration::ZERO),
            move |(objects, mut events, pause)| {
                let start = start.clone();
                async move {
                    sleep(pause).await;
                    Some(match objects.next_change(&mut events).await {
                        Ok(change) => (change, (objects, events, Duration::ZERO)),
                        Err(error @ Error::Unreachable(_)) => {
                            (Change::Lost(error), start(RECONNECT_PAUSE))
                        }
                        Err(error) => (Change::Lost(error), start(REFUSAL_PAUSE)),
                    })
                }
            },
        )
    }

    async fn next_change(&self, events: &mut Events) -> Result<Change, Error> {
        let (mut listed, mut limit) = (Vec::new(), Duration::from_secs(WATCH_SECONDS.into()));
        loop {
            match timeout(limit, events.next()).await {
                Ok(Some(Ok(Event::Init))) => limit = REQUEST_LIMIT,
                Ok(Some(Ok(Event::InitApply(canary)))) => listed.push(canary.into()),
                Ok(Some(Ok(Event::InitDone))) => return Ok(Change::Listed(listed)),
                Ok(Some(Ok(Event::Apply(canary)))) => {
                    return Ok(Change::Put(Box::new(canary.into())));
                }
                Ok(Some(Ok(Event::Delete(canary)))) => {
                    return Ok(Change::Deleted(Box::new(canary.into())));
                }
                Ok(Some(Err(error))) => return Err(self.explain_watch(error)),
                Ok(None) => return Err(Error::Unreachable("the watch ended".into())),
                Err(_) if limit == REQUEST_LIMIT => return Err(super::no_answer()),
                // The watcher does not tell a quiet cluster from one that has gone silent.
                Err(_) => drop(
                    self.send(self.api.clone().into_client().apiserver_version())
                        .await?,
                ),
            }
        }
    }

    fn explain_watch(&self, error: watcher::Error) -> Error {
        use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
                self.explain(error)
            }
            WatchError(status) => self.refusal(*status),
            other => Error::Refused(other.to_string()),
        }
    }
}
