//! Where the controller may read a kind that it can do without, such as Gateways.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Kube, Result, bounded};
use crate::controller::scope::Scope;
use crate::object::Kind;

/// How long a refusal stands. It is asked again only when a Canary has other work to do.
const REFUSAL_LASTS: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Cluster,
    /// The namespaces that the controller manages.
    Scope,
    Nowhere,
}

#[derive(Default)]
pub struct Access(Mutex<HashMap<Kind, (Reach, Instant)>>);

impl Access {
    /// Asks the API server, so that no request is refused and no watch fails for ever.
    pub async fn reach(&self, kube: &Kube, scope: &Scope, kind: Kind) -> Result<Reach> {
        let mut known = self.0.lock().await;
        match known.get(&kind) {
            Some((Reach::Nowhere, asked)) if asked.elapsed() > REFUSAL_LASTS => {}
            Some((reach, _)) => return Ok(*reach),
            None => {}
        }
        let mut reach = Reach::Cluster;
        if !may_watch(kube, kind, "").await? {
            let mut is_allowed = kind.is_namespaced && !scope.covers_all();
            for namespace in &scope.namespaces {
                is_allowed = is_allowed && may_watch(kube, kind, namespace).await?;
            }
            reach = if is_allowed {
                Reach::Scope
            } else {
                Reach::Nowhere
            };
        }
        known.insert(kind, (reach, Instant::now()));
        Ok(reach)
    }
}

/// An empty namespace is the whole cluster.
async fn may_watch(kube: &Kube, kind: Kind, namespace: &str) -> Result<bool> {
    let attributes = ResourceAttributes {
        group: Some(kind.group.into()),
        resource: Some(kind.plural.into()),
        namespace: Some(namespace.into()),
        verb: Some("watch".into()),
        ..Default::default()
    };
    let review = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        },
        ..Default::default()
    };
    let api = Api::<SelfSubjectAccessReview>::all(kube.client_for(kind).clone());
    let params = PostParams::default();
    let what = || format!("ask whether it may read {}", kind.plural);
    match bounded(what, api.create(&params, &review)).await {
        Err(error) if error.is_forbidden() => Ok(false),
        answer => Ok(answer?.status.is_some_and(|status| status.allowed)),
    }
}
