//! The requests that the commands and the dashboard send to the API server on a person's behalf.
//! Each is bounded in time, and fails in one line.

mod canary;
mod delivery;
mod freeze;
mod identity;
mod list;
mod watch;

use std::time::Duration;

use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, Patch, PatchParams};
use kube::core::Status;
use serde_json::{Value, json};
use tokio::time::timeout;

pub use self::canary::Remote;
pub use self::delivery::{Delivery, Fate};
pub use self::freeze::Frozen;
pub use self::identity::{Permission, is_allowed, whoami};
pub use self::watch::Change;
use crate::json;
use crate::object::Kind;
use crate::text::excerpt;
use crate::time::human;

/// Flux takes over, and then removes, what managers named `kubectl*` have written.
const MANAGER: &str = "serin-cli";
const REQUEST_LIMIT: Duration = Duration::from_secs(10);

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
    #[error("someone else changed it at the same moment; try again")]
    Conflict,
    #[error("the Canary was replaced")]
    Replaced,
    #[error("the cluster refused the request: {0}")]
    Refused(String),
}

fn no_answer() -> Error {
    Error::Unreachable(format!("no answer in {}", human(REQUEST_LIMIT)))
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
        answer
            .map_err(|_| no_answer())?
            .map_err(|e| self.explain(e))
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

    pub fn not_found(&self, name: &str) -> Error {
        Error::NotFound {
            kind: self.kind.kind,
            namespace: self.namespace.clone().unwrap_or_default(),
            name: name.into(),
        }
    }
}
