//! Requests to the API server. Each is bounded in time, and tells the cache what it learnt.

pub mod access;

pub mod enforcement;
pub mod ownership;
pub mod priority;
pub mod quotes;
pub mod sharing;

use std::sync::Arc;
use std::time::Duration;

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, LogParams, Patch, PatchParams, PostParams,
    Preconditions,
};
use kube::core::DynamicResourceScope;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use self::priority::{RequestKind, RequestQueue};
use self::quotes::Quotes;
use super::cache::{Cache, Key};
use crate::api::GATEWAY_GROUP;
use crate::json;
use crate::object::{Kind, decode};
use crate::router::Provider;
use crate::text::{excerpt, with_causes};
use crate::time::human;
use crate::workload::Conventions;

use crate::workload::redaction::Untrusted;

pub const MANAGER: &str = "serin";
/// Covers the client's own retries.
pub const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const WATCH_LIMIT: Duration = Duration::from_millis(100);
/// A budget refuses with 429, which the client takes for throttling and would repeat for minutes.
const EVICTION_LIMIT: Duration = Duration::from_secs(1);
const MAX_ERROR_BYTES: usize = 300;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: Option<u16>,
    message: String,
}

impl Error {
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    pub fn is_invalid(&self) -> bool {
        self.code == Some(422)
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self {
            code: None,
            message,
        }
    }
}

impl From<Error> for crate::reconcile::Error {
    fn from(error: Error) -> Self {
        match error.code {
            Some(409) => Self::Conflict(error.message),
            Some(404) => Self::NotFound(error.message),
            _ => Self::Failed(error.message),
        }
    }
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// A request that failed, with the server's words as they came.
pub struct Failure {
    /// `None` if there was no answer.
    pub code: Option<u16>,
    pub cause: String,
}

impl Failure {
    /// Whether the words may be a webhook's or a policy's, or may repeat a field's value.
    fn may_quote(&self) -> bool {
        let names_admission = ["dmission", "webhook", "denied"].map(|it| self.cause.contains(it));
        let is_stock = match self.code {
            None => return false,
            Some(403) => self.cause.contains("is forbidden: User \""),
            Some(code) => matches!(code, 401 | 404 | 409 | 410 | 429 | 502..),
        };
        !is_stock || names_admission.contains(&true)
    }

    fn into_error(self, what: &str) -> Error {
        Error {
            code: self.code,
            message: format!("cannot {what}: {}", excerpt(&self.cause, MAX_ERROR_BYTES)),
        }
    }
}

pub async fn attempt<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> std::result::Result<T, Failure> {
    let (code, cause) = match timeout(REQUEST_LIMIT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => (Some(status.code), status.message),
        Ok(Err(error)) => (None, with_causes(&error)),
        Err(_) => (
            None,
            format!("no answer from the API server in {}", human(REQUEST_LIMIT)),
        ),
    };
    Err(Failure { code, cause })
}

/// `what` completes "cannot". The error is not cleaned, so a write of anything that belongs to a
/// Canary goes through [`Kube::send`] instead.
pub async fn bounded<T>(
    what: impl Fn() -> String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T> {
    let answer = attempt(request).await;
    answer.map_err(|failure| failure.into_error(&what()))
}

#[derive(Clone)]
pub struct Kube {
    client: kube::Client,
    pub cache: Arc<Cache>,
    /// The cluster that has the routes, if that is another.
    mesh: Option<kube::Client>,
    queue: Arc<RequestQueue>,
    quotes: Arc<Quotes>,
}

impl Kube {
    pub fn new(client: kube::Client, mesh: Option<kube::Client>, conventions: Conventions) -> Self {
        Self {
            client,
            mesh,
            cache: Cache::new(conventions).into(),
            queue: Arc::default(),
            quotes: Arc::default(),
        }
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// As in Flagger, an Ingress stays with its workload.
    pub fn is_remote(&self, kind: Kind) -> bool {
        let is_routed = |provider: &Provider| provider.kinds().contains(&kind);
        let is_routers = || kind.group == GATEWAY_GROUP || Provider::ALL.iter().any(is_routed);
        self.mesh.is_some() && !["Ingress", "Service"].contains(&kind.kind) && is_routers()
    }

    /// Kubernetes lets no namespaced object own a cluster-scoped one, and would collect one whose
    /// owner is in another cluster.
    pub fn can_own(&self, kind: Kind) -> bool {
        kind.is_namespaced && !self.is_remote(kind)
    }

    pub fn client_for(&self, kind: Kind) -> &kube::Client {
        let mesh = self.mesh.as_ref().filter(|_| self.is_remote(kind));
        mesh.unwrap_or(&self.client)
    }

    pub fn api<K>(&self, kind: Kind, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let (client, resource) = (self.client_for(kind).clone(), ApiResource::from(kind));
        match namespace.filter(|_| kind.is_namespaced) {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        }
    }

    pub async fn get(&self, key: &Key) -> Result<Option<DynamicObject>> {
        let (api, mark) = (self.api_of(key), self.cache.mark(key));
        let mut object = None;
        if key.can_exist() {
            object = self.send("read", key, api.get_opt(&key.name)).await?;
        }
        self.cache.fetched(key, mark, object.as_ref());
        Ok(object)
    }

    pub async fn get_as<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        Ok(self.get(key).await?.as_ref().map(decode).transpose()?)
    }

    pub async fn create(&self, key: &Key, object: &impl Serialize) -> Result<DynamicObject> {
        let body = json::as_go_writes(&typed(key, object)?).into_bytes();
        let request = async {
            let collection = kube::core::Request::new(self.api_of(key).resource_url());
            let request = collection.create(&post_params(), body);
            let request = request.map_err(kube::Error::BuildRequest)?;
            self.client_for(key.kind).request(request).await
        };
        self.write("create", key, request).await
    }

    pub async fn replace(&self, key: &Key, object: &impl Serialize) -> Result<DynamicObject> {
        let object = serde_json::from_value(typed(key, object)?);
        let (api, object) = (self.api_of(key), object.map_err(unencodable(key))?);
        self.write(
            "update",
            key,
            api.replace(&key.name, &post_params(), &object),
        )
        .await
    }

    /// Server-side apply, taking over the fields from any other manager.
    pub async fn apply(
        &self,
        key: &Key,
        manager: &str,
        object: &impl Serialize,
    ) -> Result<DynamicObject> {
        let (api, params) = (self.api_of(key), PatchParams::apply(manager).force());
        let body = RawValue::from_string(json::safe_as_yaml(&typed(key, object)?));
        let patch = Patch::Apply(body.map_err(unencodable(key))?);
        self.write("write", key, api.patch(&key.name, &params, &patch))
            .await
    }

    /// The same for an object that no watch reports, and that the cache must therefore not hear of.
    pub async fn apply_unwatched(&self, key: &Key, object: &impl Serialize) -> Result {
        let (api, params) = (self.api_of(key), PatchParams::apply(MANAGER).force());
        let body = RawValue::from_string(json::safe_as_yaml(&typed(key, object)?));
        let patch = Patch::Apply(body.map_err(unencodable(key))?);
        let request = api.patch(&key.name, &params, &patch);
        self.send("write", key, request).await.map(drop)
    }

    pub async fn patch(&self, key: &Key, patch: &Patch<Value>) -> Result<DynamicObject> {
        self.patch_as(MANAGER, key, patch).await
    }

    pub async fn patch_as(
        &self,
        manager: &str,
        key: &Key,
        patch: &Patch<Value>,
    ) -> Result<DynamicObject> {
        let params = PatchParams {
            field_manager: Some(manager.into()),
            ..PatchParams::default()
        };
        let api = self.api_of(key);
        self.write("update", key, api.patch(&key.name, &params, patch))
            .await
    }

    /// Patches an object's metadata. `edit` must make the same change, for a snapshot that version 0.1
    /// stored with characters that Go escapes: the API server refuses every patch of those, but takes
    /// an update that repeats their data as it is.
    pub async fn patch_metadata(
        &self,
        key: &Key,
        patch: &Patch<Value>,
        edit: impl FnOnce(&mut ObjectMeta),
    ) -> Result {
        match self.patch(key, patch).await {
            Err(refusal) if refusal.is_invalid() && key.kind == Kind::SNAPSHOT => {
                let mut object = self.get(key).await?.ok_or(refusal)?;
                edit(&mut object.metadata);
                self.replace(key, &object).await.map(drop)
            }
            patched => patched.map(drop),
        }
    }

    pub async fn patch_status(&self, key: &Key, patch: &Patch<Value>) -> Result<DynamicObject> {
        let (api, params) = (self.api_of(key), patch_params());
        let request = api.patch_status(&key.name, &params, patch);
        let written = self
            .send_as(RequestKind::Status, "update the status of", key, request)
            .await;
        self.note(key, written)
    }

    /// Reads the part of a pod's log that `params` asks for, up to its `limit_bytes`.
    pub async fn log(&self, pod: &Key, params: &LogParams) -> Result<Untrusted> {
        self.read_log(pod, params, Untrusted::log).await
    }

    /// `digest` must let no text out but as [`Untrusted`].
    pub async fn read_log<T: Send + 'static>(
        &self,
        pod: &Key,
        params: &LogParams,
        digest: impl FnOnce(&str) -> T + Send + 'static,
    ) -> Result<T> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace);
        let limit = params.limit_bytes.unwrap_or(0).unsigned_abs();
        let read = async {
            let (stream, mut log) = (api.log_stream(&pod.name, params).await?, Vec::new());
            let read = Box::pin(stream.take(limit)).read_to_end(&mut log).await;
            read.map(|_| log).map_err(kube::Error::ReadEvents)
        };
        let log = self.send("read the log of", pod, read).await?;
        quotes::computed(move || digest(&String::from_utf8_lossy(&log))).await
    }

    pub async fn scale(&self, key: &Key, replicas: u32) -> Result {
        let (api, params) = (self.api_of(key), patch_params());
        let patch = Patch::Merge(json!({ "spec": { "replicas": replicas } }));
        let scaled = self
            .send("scale", key, api.patch_scale(&key.name, &params, &patch))
            .await;
        // The answer is not the workload, but the watch is about to bring that.
        let seen = async { self.cache.caught_up_with(key, scaled.as_ref().ok()?).await };
        if timeout(WATCH_LIMIT, seen).await.ok().flatten().is_none() {
            self.cache.invalidate(key);
        }
        scaled.map(drop)
    }

    /// Deletes the object with this `uid`, and not one that has since taken its name.
    pub async fn delete(&self, key: &Key, uid: &str) -> Result {
        self.delete_by(DeleteParams::background(), key, uid).await
    }

    /// The same, but what the object owns stays. This also changes a deletion that is under way.
    /// A role that forbids it must not keep that deletion from ending.
    pub async fn orphan(&self, key: &Key, uid: &str) -> Result {
        match self.delete_by(DeleteParams::orphan(), key, uid).await {
            Err(error) if error.is_forbidden() => Ok(()),
            result => result,
        }
    }

    /// Fails while a PodDisruptionBudget protects the pod.
    pub async fn evict(&self, pod: &Key, uid: &str) -> Result {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "name": pod.name },
            "deleteOptions": { "preconditions": { "uid": uid } },
        });
        let (api, params) = (self.api_of(pod), post_params());
        let request = api.create_subresource::<_, Value>("eviction", &pod.name, &params, &eviction);
        let request = async { timeout(EVICTION_LIMIT, request).await.ok().transpose() };
        match self.send("evict", pod, request).await {
            Ok(None) => Err(format!(
                "cannot evict {pod} yet; a disruption budget may protect it, so see `kubectl get pdb`"
            )
            .into()),
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Deletes the object only if it has not changed since this version.
    pub async fn delete_version(&self, key: &Key, version: &str) -> Result {
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: None,
            resource_version: Some(version.into()),
        });
        match self
            .send("delete", key, self.api_of(key).delete(&key.name, &params))
            .await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    async fn delete_by(&self, params: DeleteParams, key: &Key, uid: &str) -> Result {
        let params = params.preconditions(Preconditions {
            uid: Some(uid.into()),
            resource_version: None,
        });
        let deleted = self
            .send("delete", key, self.api_of(key).delete(&key.name, &params))
            .await;
        self.cache.invalidate(key);
        match deleted {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    fn api_of(&self, key: &Key) -> Api<DynamicObject> {
        self.api(key.kind, Some(&key.namespace))
    }

    async fn write(
        &self,
        verb: &str,
        key: &Key,
        request: impl Future<Output = kube::Result<DynamicObject>>,
    ) -> Result<DynamicObject> {
        self.note(key, self.send(verb, key, request).await)
    }

    fn note(&self, key: &Key, written: Result<DynamicObject>) -> Result<DynamicObject> {
        match &written {
            Ok(object) => self.cache.changed(key, object),
            // It may have taken effect, or been refused because the cache is behind.
            Err(_) => self.cache.invalidate(key),
        }
        written
    }

    /// A request whose answer the cache does not need.
    pub async fn send<T>(
        &self,
        verb: &str,
        key: &Key,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        self.send_as(RequestKind::Other, verb, key, request).await
    }

    async fn send_as<T>(
        &self,
        kind: RequestKind,
        verb: &str,
        key: &Key,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        let request = Box::pin(attempt(request));
        match self.queue.run(kind, &key.namespace, request).await {
            Ok(answer) => Ok(answer),
            Err(failure) => Err(Box::pin(self.cleaned(failure, verb, key)).await),
        }
    }

    async fn cleaned(&self, mut failure: Failure, verb: &str, key: &Key) -> Error {
        if failure.may_quote() {
            let said = Untrusted::new(&failure.cause);
            failure.cause = self.quote(&key.namespace, said).await.as_str().into();
        }
        failure.into_error(&format!("{verb} {key}"))
    }
}

/// A JSON patch that sets each path to its value.
pub fn setting<'a>(values: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Patch<Value>> {
    let add = |(path, value)| json!({ "op": "add", "path": path, "value": value });
    let operations = serde_json::from_value(values.into_iter().map(add).collect());
    Ok(Patch::Json(operations.map_err(|error| error.to_string())?))
}

fn typed(key: &Key, object: &impl Serialize) -> Result<Value> {
    let mut value = serde_json::to_value(object).map_err(unencodable(key))?;
    if let Some(members) = value.as_object_mut() {
        members.insert("apiVersion".into(), key.kind.api_version().into());
        members.insert("kind".into(), key.kind.kind.into());
    }
    Ok(value)
}

fn unencodable(key: &Key) -> impl Fn(serde_json::Error) -> Error {
    move |error| format!("cannot encode {key}: {error}").into()
}

pub fn post_params() -> PostParams {
    PostParams {
        field_manager: Some(MANAGER.into()),
        ..PostParams::default()
    }
}

fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    }
}
