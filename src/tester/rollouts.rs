//! Where a Canary stands, by its status.

use std::time::Duration;

use kube::api::{Api, DynamicObject};
use serde::Deserialize;
use tokio::time::timeout;

use super::call::{CanaryId, is_rolling};
use crate::api::CanaryStatus;
use crate::object::Kind;
use crate::text::{excerpt, with_causes};

const READ_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub enum RolloutState {
    Rolling {
        uid: Option<String>,
        revision: String,
        attempt: u32,
    },
    /// With the number of its last rollout.
    AtRest {
        uid: Option<String>,
        attempt: u32,
    },
    Gone,
    /// With the reason.
    Unknown(String),
}

pub struct Rollouts(pub Option<kube::Client>);

impl Rollouts {
    pub async fn rollout_state(&self, canary: &CanaryId) -> RolloutState {
        let is_named = !canary.name.is_empty() && !canary.namespace.is_empty();
        let Some(client) = self.0.clone().filter(|_| is_named) else {
            return RolloutState::Unknown("the tester has no cluster to ask".into());
        };
        let api =
            Api::<DynamicObject>::namespaced_with(client, &canary.namespace, &Kind::CANARY.into());
        let object = match timeout(READ_LIMIT, api.get_opt(&canary.name)).await {
            Ok(Ok(Some(object))) => object,
            Ok(Ok(None)) => return RolloutState::Gone,
            Ok(Err(error)) => return RolloutState::Unknown(excerpt(&with_causes(&error), 300)),
            Err(_) => return RolloutState::Unknown("the API server did not answer".into()),
        };
        let status = CanaryStatus::deserialize(&object.data["status"]).unwrap_or_default();
        let (uid, attempt) = (object.metadata.uid, status.attempt);
        match status
            .applied_revision()
            .filter(|_| status.phase.is_some_and(is_rolling))
        {
            // Flagger's status does not have the checksum that its hooks are sent.
            _ if status.state.is_none() => {
                RolloutState::Unknown("Serin does not manage this Canary".into())
            }
            Some(revision) => RolloutState::Rolling {
                uid,
                revision: revision.into(),
                attempt,
            },
            None => RolloutState::AtRest { uid, attempt },
        }
    }
}
