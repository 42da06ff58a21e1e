//! Who the caller is, and what RBAC lets them do, as the API server sees it.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};

use super::{Error, Objects};
use crate::object::Kind;
use crate::text::excerpt;

const MAX_NAME_BYTES: usize = 200;

/// The caller's user name. Any authenticated user may ask for it.
pub async fn whoami(client: &kube::Client) -> Result<String, Error> {
    let (api, params) = (Api::all(client.clone()), PostParams::default());
    let question = SelfSubjectReview::default();
    let requests = Objects::new(client.clone(), Kind::CANARY, None);
    let review = requests.send(api.create(&params, &question)).await?;
    let name = review.status.and_then(|status| status.user_info?.username);
    name.map(|name| excerpt(&name, MAX_NAME_BYTES))
        .ok_or(Error::Unauthorized)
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
