//! The commands' requests to the API server. Each is bounded in time, and fails in one line.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, WatchEvent,
    WatchParams,
};
use kube::core::Status;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Connection;
use crate::json;
use crate::object::Kind;
use crate::text::excerpt;
use crate::time::human;
use crate::view::stored::StoredCanary;

/// Flux takes over, and then removes, what managers named `kubectl*` have written.
const MANAGER: &str = "serin-cli";
const REQUEST_LIMIT: Duration = Duration::from_secs(10);
/// Short, so that a connection that died in silence is soon noticed.
const WATCH_SECONDS: u32 = 20;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
const PAGE_SIZE: u32 = 500;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the cluster: {0}")]
    Unreachable(String),
    #[error("the cluster does not accept your credentials; log in again")]
    Unauthorized,
    #[error("not permitted: {0}")]
    Forbidden(String),
    #[error("the cluster has no CRD for {}; {}", .0.kind, crd_remedy(.0))]
    NoCrd(Kind),
    #[error("there is no {kind} {name} in namespace {namespace}")]
    NotFound {
        kind: &'static str,
        namespace: String,
        name: String,
    },
    #[error("the Canary keeps changing; try again")]
    Conflict,
    #[error("the cluster refused the request: {0}")]
    Refused(String),
}

fn crd_remedy(kind: &Kind) -> String {
    match kind.group {
        group if group == Kind::CANARY.group => {
            "install Serin there, or choose another --context".into()
        }
        group if group == Kind::POLICY.group => {
            "upgrade Serin's chart, or run `serin crds --apply` and restart the controller".into()
        }
        _ => format!("install {}", kind.api_version()),
    }
}

/// The objects of one kind, in one namespace or in all.
#[derive(Clone)]
pub struct Objects {
    api: Api<DynamicObject>,
    kind: Kind,
    pub namespace: Option<String>,
}

impl Objects {
    pub fn new(client: kube::Client, kind: Kind, namespace: Option<&str>) -> Self {
        let resource = ApiResource::from(kind);
        Self {
            api: match namespace.filter(|_| kind.is_namespaced) {
                Some(namespace) => Api::namespaced_with(client, namespace, &resource),
                None => Api::all_with(client, &resource),
            },
            kind,
            namespace: namespace.map(String::from),
        }
    }

    pub async fn get(&self, name: &str) -> Result<DynamicObject, Error> {
        self.send(self.api.get(name)).await
    }

    /// Reads only the metadata, so no Secret's values.
    pub async fn probe(&self, name: &str) -> Result<(), Error> {
        self.send(self.api.get_metadata(name)).await.map(drop)
    }

    pub async fn list(&self, labels: Option<&str>) -> Result<Vec<DynamicObject>, Error> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        params.label_selector = labels.map(String::from);
        let mut objects = Vec::new();
        loop {
            let page = self.send(self.api.list(&params)).await?;
            objects.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }

    /// Creates the object with this spec, or gives it this spec.
    pub async fn apply(&self, name: &str, spec: Value) -> Result<DynamicObject, Error> {
        let spec = json::without(spec, Value::is_null);
        let object = json!({ "apiVersion": self.kind.api_version(), "kind": self.kind.kind, "metadata": { "name": name }, "spec": spec });
        self.send(self.api.patch(
            name,
            &PatchParams::apply(MANAGER).force(),
            &Patch::Apply(object),
        ))
        .await
    }

    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        self.send(self.api.delete(name, &DeleteParams::default()))
            .await
            .map(drop)
    }

    async fn send<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        let answer = timeout(REQUEST_LIMIT, request).await;
        let silence = |_| Error::Unreachable(format!("no answer in {}", human(REQUEST_LIMIT)));
        answer.map_err(silence)?.map_err(|e| self.explain(e))
    }

    fn explain(&self, error: kube::Error) -> Error {
        if let kube::Error::Api(status) = error {
            return self.refusal(*status);
        }
        let error = anyhow::Error::from(error);
        Error::Unreachable(excerpt(&error.root_cause().to_string(), 300))
    }

    fn refusal(&self, status: Status) -> Error {
        let message = excerpt(&status.message, 400);
        let name = status.details.map(|details| details.name);
        match (status.code, name.filter(|name| !name.is_empty())) {
            (401, _) => Error::Unauthorized,
            (403, _) => Error::Forbidden(message),
            (404, None) => Error::NoCrd(self.kind),
            (404, Some(name)) => self.not_found(&name),
            (409, _) => Error::Conflict,
            (410 | 429 | 500.., _) => Error::Unreachable(message),
            _ => Error::Refused(message),
        }
    }

    fn not_found(&self, name: &str) -> Error {
        Error::NotFound {
            kind: self.kind.kind,
            namespace: self.namespace.clone().unwrap_or_default(),
            name: name.into(),
        }
    }
}

/// One Canary in the cluster.
#[derive(Clone)]
pub struct Remote {
    canaries: Objects,
    name: String,
}

pub type Updates = BoxStream<'static, Result<StoredCanary, Error>>;

impl Remote {
    pub async fn connect(connection: &Connection, name: &str) -> anyhow::Result<Self> {
        let client = connection.client().await?;
        let namespace = client.default_namespace().to_owned();
        Ok(Self::new(client, &namespace, name))
    }

    pub fn new(client: kube::Client, namespace: &str, name: &str) -> Self {
        Self {
            canaries: Objects::new(client, Kind::CANARY, Some(namespace)),
            name: name.into(),
        }
    }

    pub async fn get(&self) -> Result<StoredCanary, Error> {
        self.canaries.get(&self.name).await.map(Into::into)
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
        let limit = Duration::from_secs(WATCH_SECONDS.into()) + REQUEST_LIMIT;
        let updates = stream::once(opened).try_flatten();
        // After an error the connection is of no more use.
        let until_error = stream::unfold(Some(updates.boxed()), |updates| async {
            let mut updates = updates?;
            let update = updates.next().await?;
            let rest = update.is_ok().then_some(updates);
            Some((update, rest))
        });
        until_error.take_until(sleep(limit)).boxed()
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
