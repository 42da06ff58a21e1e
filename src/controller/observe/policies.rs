//! The policies that select a Canary, and its place among the tickets.

use std::sync::Arc;

use super::{Reader, Subject};
use crate::object::Kind;
use crate::policy::{self, Place, Policy};

pub async fn read(
    reader: &mut Reader,
    subject: &Subject<'_>,
) -> (Result<Vec<Arc<Policy>>, String>, Result<Place, String>) {
    let title = format!("{}/{}", subject.plan.namespace, subject.plan.name);
    let policies = selecting(reader, subject).await;
    let known = policies.as_deref().unwrap_or_default();
    let place = place(reader, subject, known, &title).await;
    if policies.is_ok() {
        let found = policy::mismatches(known, subject.memory.expected_duration(subject.plan));
        reader.shared.watches.policies.note_mismatches(title, found);
    }
    (policies, place)
}

async fn selecting(reader: &mut Reader, subject: &Subject<'_>) -> Result<Vec<Arc<Policy>>, String> {
    for kind in Kind::POLICIES {
        if reader.is_offered(kind).await? {
            reader.require_list(kind).await?;
        }
    }
    let namespace = &subject.plan.namespace;
    let mut policies = reader
        .shared
        .watches
        .policies
        .selecting(namespace, &subject.body.labels);
    if let Some(policy) = policies
        .iter()
        .find(|policy| policy.needs_namespace_labels())
    {
        let read = reader
            .read_if_allowed(reader.key(Kind::NAMESPACE, namespace))
            .await;
        let read = read.ok_or_else(|| format!("{} has a namespaceSelector, and Serin may not watch namespaces; allow that in its ClusterRole", policy.title))?;
        let labels = read
            .require("Namespace", namespace)?
            .plain()
            .map(|body| body.labels.clone())
            .unwrap_or_default();
        policies.retain(|policy| policy.selects_namespace(&labels));
    }
    Ok(policies)
}

async fn place(
    reader: &mut Reader,
    subject: &Subject<'_>,
    policies: &[Arc<Policy>],
    title: &str,
) -> Result<Place, String> {
    let shared = Arc::clone(&reader.shared);
    let watches = &shared.watches;
    let mut sharing = policies
        .iter()
        .filter(|policy| policy.cap().is_some() || policy.grouping().is_some());
    if sharing.clone().next().is_some() || subject.memory.has_ticket() {
        let may_read = watches.may_read(Kind::LEASE, reader.namespace()).await;
        reader.must_poll |= may_read.is_err();
        let sees_all = || watches.parts(Kind::LEASE).iter().any(String::is_empty);
        if !may_read? || sharing.any(|policy| policy.is_of_cluster()) && !sees_all() {
            return Err("it may not watch the Leases in every namespace that they cover; allow that in its roles, and restart it".into());
        }
        reader.require_list(Kind::LEASE).await?;
    }
    watches
        .tickets
        .refresh(shared.clock.now(), &shared.kube.cache);
    Ok(watches.tickets.place(title))
}
