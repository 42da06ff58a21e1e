//! Who the caller is, and what RBAC lets them do, as the API server sees it.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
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
