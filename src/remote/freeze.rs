//! The freeze that a person sets by command or button: a policy of one fixed name.

use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Error, MANAGER, Objects};
use crate::api::{Command, RolloutPolicySpec};
use crate::object::Kind;
use crate::policy::Policy;
use crate::time::Timestamp;

/// A freeze that is in force.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    /// `None` for the whole cluster.
    pub namespace: Option<String>,
    pub reason: Option<String>,
    /// With the reason, this tells it from a later freeze of the same place.
    pub uid: String,
}

impl Frozen {
    fn of(kind: Kind, object: &DynamicObject) -> Option<Self> {
        let reason = object.data["spec"]["freezes"][0]["reason"].as_str();
        Policy::read(kind, object)
            .is_frozen(Timestamp::now())
            .then(|| Self {
                namespace: object.namespace(),
                reason: reason.and_then(Command::kept_reason),
                uid: object.uid().unwrap_or_default(),
            })
    }

    pub fn kind(&self) -> Kind {
        self.namespace
            .as_ref()
            .map_or(Kind::CLUSTER_POLICY, |_| Kind::POLICY)
    }

    pub fn place(&self) -> String {
        self.namespace
            .as_ref()
            .map_or("the whole cluster".into(), |name| {
                format!("namespace {name}")
            })
    }
}

impl Objects {
    /// The freezes among these policies.
    pub async fn freezes(&self) -> Result<Vec<Frozen>, Error> {
        let params =
            ListParams::default().fields(&format!("metadata.name={}", Policy::FREEZE_NAME));
        let listed = self.send(self.api.list(&params)).await?;
        Ok(listed
            .items
            .iter()
            .filter_map(|it| Frozen::of(self.kind, it))
            .collect())
    }

    /// `start` may skip it, so that a fix gets through. A freeze that is in force stays, and is given.
    pub async fn freeze_once(&self, reason: &str) -> Result<Option<Frozen>, Error> {
        let spec = RolloutPolicySpec::freezing(Some(reason.into()), None, true);
        let params = PostParams {
            field_manager: Some(MANAGER.into()),
            dry_run: false,
        };
        match self.get(Policy::FREEZE_NAME).await {
            Ok(policy) if let Some(frozen) = Frozen::of(self.kind, &policy) => {
                return Ok(Some(frozen));
            }
            Ok(ended) => self.delete_unchanged(&ended).await?,
            Err(Error::NotFound { .. }) => {}
            Err(error) => return Err(error),
        }
        let spec = crate::json::without(json!(spec), serde_json::Value::is_null);
        let policy = DynamicObject::new(Policy::FREEZE_NAME, &self.kind.into())
            .data(json!({ "spec": spec }));
        self.send(self.api.create(&params, &policy))
            .await
            .map(|_| None)
    }

    /// Leaves any other freeze than `seen` as it is, and gives it.
    pub async fn thaw(&self, seen: &Frozen) -> Result<Option<Frozen>, Error> {
        let policy = match self.get(Policy::FREEZE_NAME).await {
            Err(Error::NotFound { .. }) => return Ok(None),
            read => read?,
        };
        match Frozen::of(self.kind, &policy).filter(|frozen| frozen != seen) {
            None => self.delete_unchanged(&policy).await.map(|()| None),
            other => Ok(other),
        }
    }

    async fn delete_unchanged(&self, object: &DynamicObject) -> Result<(), Error> {
        let params = DeleteParams::default().preconditions(Preconditions {
            resource_version: object.resource_version(),
            uid: object.uid(),
        });
        self.send(self.api.delete(&object.name_any(), &params))
            .await
            .map(drop)
    }
}
