//! The policies among the manifests and in the cluster, and what they mean for a Canary.

use std::collections::HashMap;
use std::sync::Arc;

use kube::ResourceExt;

use super::Lookup;
use super::review::Remark;
use crate::cli::manifests::Manifest;
use crate::object::Kind;
use crate::plan::Plan;
use crate::policy::{self, Policy};
use crate::remote::Error;
use crate::rollout::Memory;

/// By namespace, so that a thousand Canaries ask once.
#[derive(Default)]
pub struct Policies(HashMap<String, Vec<Arc<Policy>>>);

impl Policies {
    pub async fn selecting(
        &mut self,
        lookup: &mut Lookup<'_>,
        canary: &Manifest,
    ) -> Result<Vec<Arc<Policy>>, Error> {
        let namespace = &canary.namespace;
        if !self.0.contains_key(namespace) {
            self.0
                .insert(namespace.clone(), of_namespace(lookup, namespace).await?);
        }
        let all = self.0.get(namespace).into_iter().flatten();
        let labels = canary.metadata("labels");
        Ok(all
            .filter(|policy| policy.selects(namespace, &labels))
            .cloned()
            .collect())
    }
}

async fn of_namespace(lookup: &mut Lookup<'_>, namespace: &str) -> Result<Vec<Arc<Policy>>, Error> {
    let mut policies = Vec::new();
    for kind in Kind::POLICIES {
        let objects = if kind.is_namespaced {
            lookup.within(kind, namespace).await?
        } else {
            lookup.all(kind, namespace).await?.unwrap_or_default()
        };
        policies.extend(
            objects
                .iter()
                .map(|object| Arc::new(Policy::read(kind, object))),
        );
    }
    if policies
        .iter()
        .any(|policy| policy.needs_namespace_labels())
    {
        let found = match lookup.given_anywhere(Kind::NAMESPACE, namespace) {
            None => lookup.live(Kind::NAMESPACE, namespace, namespace).await?,
            given => given,
        };
        let mut labels = found.map(|it| it.labels().clone()).unwrap_or_default();
        labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
        policies.retain(|policy| policy.selects_namespace(&labels));
    }
    Ok(policies)
}

pub(super) fn remarks(policies: &[Arc<Policy>], plan: &Plan) -> Vec<Remark> {
    let mismatches =
        policy::mismatches(policies, Memory::default().expected_duration(plan)).into_iter();
    let mut problems = Vec::from_iter(mismatches.map(|it| format!("this Canary {}", it.problem)));
    problems.dedup();
    problems.extend(
        policies
            .iter()
            .filter(|policy| policy.rules.is_err())
            .map(|policy| policy.summary()),
    );
    problems
        .iter()
        .map(|problem| {
            Remark::error(
                "metadata.labels",
                format!("no rollout would start: {problem}"),
            )
        })
        .collect()
}
