//! Taking a Canary over from Flagger. Its writes touch no pod, and can all be repeated.

mod survey;

use kube::api::{DynamicObject, Patch};
use serde_json::json;

use self::survey::survey;
use super::apply::snapshots;
use super::cache::summary::{Body, Summary};
use super::client::{Kube, Result};
use super::observe::generated::NAMESPACE_ANNOTATION;
use super::observe::{Reader, Subject, observe};
use crate::object::Kind;
use crate::plan::{Plan, Settings};
use crate::rollout::Decision;
use crate::workload::{OWNER_LABEL, REVISION_KEY, Snapshot};

/// Marks the primary and keeps its template. Gives the status to store, unless there is no primary.
pub async fn run(reader: &mut Reader, subject: &Subject<'_>) -> Result<Option<Decision>> {
    let (&Subject { plan, owner, .. }, kube) = (subject, reader.shared.kube.clone());
    let canary = (subject.body, subject.canary.flagger_wrote);
    let Some(found) = survey(&kube, plan, canary).await? else {
        return Ok(None);
    };
    let assessment = found.inheritance.assessment(plan);
    let snapshot = Snapshot {
        revision: assessment.primary.clone(),
        ..found.snapshot
    };
    let keeper = snapshots::create(reader, subject, &snapshot).await?;
    // They must outlive the Canary if the primary does.
    for copy in &found.copies {
        snapshots::add_owner(&kube, copy, &keeper).await?;
    }
    // Nothing else ties a cluster-scoped route to its Canary.
    if let Some(route) = found.route.filter(|route| !route.kind.is_namespaced) {
        let labels = json!({ OWNER_LABEL: owner.label_value() });
        let annotations = json!({ NAMESPACE_ANNOTATION: plan.namespace });
        let patch = json!({ "metadata": { "labels": labels, "annotations": annotations } });
        kube.patch(&route, &Patch::Merge(patch)).await?;
    }
    let labels = json!({ OWNER_LABEL: owner.label_value(), REVISION_KEY: assessment.primary.id });
    let primary = reader.key(plan.target_kind.into(), &plan.primary_name());
    let patch = Patch::Merge(json!({ "metadata": { "labels": labels } }));
    kube.patch(&primary, &patch).await?;
    let observed = observe(reader, subject, None).await;
    let now = reader.shared.clock.now();
    Ok(Some(found.inheritance.adopt(
        &assessment,
        plan,
        &observed,
        now,
    )))
}

/// What a takeover of this Canary would do now, as a sentence.
pub async fn preview(
    client: &kube::Client,
    settings: &Settings,
    plan: &Plan,
    canary: &DynamicObject,
) -> anyhow::Result<String> {
    let kube = Kube::new(client.clone(), None, settings.workloads.clone());
    let Body::Canary(body) = Summary::of(Kind::CANARY, canary, &settings.workloads).body else {
        anyhow::bail!("it is not a Canary");
    };
    Ok(match survey(&kube, plan, (&body, None)).await? {
        Some(found) => found
            .inheritance
            .consequence(&found.inheritance.assessment(plan), plan),
        None if plan.sides().is_in_place() => format!(
            "The latest revision of {} becomes the primary, once it has all traffic.",
            plan.target
        ),
        None => format!(
            "{} is made from what {} holds now.",
            plan.primary_name(),
            plan.target
        ),
    })
}
