//! Who the caller is, and what RBAC lets them do, as the API server sees it.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};

use super::{Error, Objects};
use crate::object::Kind;
use crate::text::excerpt;
use crate::time::Timestamp;

const MAX_NAME_BYTES: usize = 200;

pub struct Caller {
    pub name: String,
    /// By the API server's clock, since a workstation's may be minutes off.
    pub now: Timestamp,
}

/// Any authenticated user may ask.
pub async fn whoami(client: &kube::Client) -> Result<Caller, Error> {
    let (api, params) = (Api::all(client.clone()), PostParams::default());
    let question = SelfSubjectReview::default();
    let requests = Objects::new(client.clone(), Kind::CANARY, None);
    let review = requests.send(api.create(&params, &question)).await?;
    let name = review.status.and_then(|status| status.user_info?.username);
    // The server gives whole seconds.
    let second = review
        .metadata
        .creation_timestamp
        .as_ref()
        .map(Timestamp::from);
    let own = Timestamp::now();
    Ok(Caller {
        name: excerpt(&name.ok_or(Error::Unauthorized)?, MAX_NAME_BYTES),
        now: second.map_or(own, |at| own.clamp(at, at + Duration::from_secs(1))),
    })
}

/// Something that RBAC allows or refuses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Permission {
    pub verb: &'static str,
    pub kind: Kind,
    /// `None` asks about all namespaces.
    pub namespace: Option<String>,
    /// `None` asks about all names.
    pub name: Option<String>,
}

pub async fn is_allowed(client: &kube::Client, permission: &Permission) -> Result<bool, Error> {
    let attributes = ResourceAttributes {
        verb: Some(permission.verb.into()),
        group: Some(permission.kind.group.into()),
        resource: Some(permission.kind.plural.into()),
        namespace: permission.namespace.clone(),
        name: permission.name.clone(),
        ..ResourceAttributes::default()
    };
    let question = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..SelfSubjectAccessReviewSpec::default()
        },
        ..SelfSubjectAccessReview::default()
    };
    let (api, params) = (Api::all(client.clone()), PostParams::default());
    let requests = Objects::new(client.clone(), permission.kind, None);
    let review = requests.send(api.create(&params, &question)).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}
