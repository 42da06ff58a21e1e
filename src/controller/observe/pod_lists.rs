//! Lists a workload's pods, for the rollouts that deal with single pods. A Canary at rest never does.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams};
use serde::Deserialize;

use super::Reader;
use crate::controller::cache::{Key, pods};
use crate::controller::client::bounded;
use crate::object::Kind;
use crate::plan::Plan;
use crate::time::Timestamp;
use crate::workload::Workload;
use crate::workload::diagnosis::{Pod, PodAge};
use crate::workload::kinds::Member;

const MAX_PODS: u32 = 2000;

impl Reader {
    /// The pods of this workload that have not ended. One reconcile lists them once.
    pub async fn members(
        &mut self,
        workload: &Key,
        selector: &LabelSelector,
    ) -> Result<Arc<[Member]>, String> {
        if let Some((_, known)) = self.listed_pods.iter().find(|(key, _)| key == workload) {
            return known.clone();
        }
        let listed = Box::pin(list(self, workload, selector)).await;
        self.must_poll |= listed.is_err();
        self.listed_pods.push((workload.clone(), listed.clone()));
        listed
    }
}

async fn list(
    reader: &Reader,
    workload: &Key,
    selector: &LabelSelector,
) -> Result<Arc<[Member]>, String> {
    let selector =
        kube::core::Selector::try_from(selector.clone()).map_err(|error| error.to_string())?;
    let params = ListParams::default().labels_from(&selector).limit(MAX_PODS);
    let api: Api<DynamicObject> = reader.shared.kube.api(Kind::POD, Some(&workload.namespace));
    let listed = bounded(
        || format!("list the pods of {}", workload.name),
        api.list(&params),
    )
    .await;
    let listed = listed.map_err(|error| error.to_string())?;
    if listed
        .metadata
        .continue_
        .as_ref()
        .is_some_and(|token| !token.is_empty())
    {
        return Err(format!(
            "{workload} has over {MAX_PODS} pods, which is more than Serin handles one by one"
        ));
    }
    let member = |pod: &DynamicObject| {
        let has_ended = ["Failed", "Succeeded"]
            .iter()
            .any(|phase| pod.data["status"]["phase"] == *phase);
        (pods::workload_of(pod)?.0 == *workload && !has_ended).then_some(Member {
            name: pod.name_any(),
            uid: pod.uid()?,
            labels: pod.labels().clone(),
            created: Timestamp::from(&pod.creation_timestamp()?),
            is_ready: Pod::deserialize(&pod.data).is_ok_and(|pod| pod.is_ready()),
            is_terminating: pod.metadata.deletion_timestamp.is_some(),
        })
    };
    Ok(listed.iter().filter_map(member).collect())
}

/// Of the target's pods that are not terminating.
pub async fn ages(
    reader: &mut Reader,
    plan: &Plan,
    target: &Workload,
) -> Result<Vec<PodAge>, String> {
    let key = reader.key(plan.target_kind.into(), &plan.target);
    let members = reader.members(&key, &target.selector.whole).await?;

    Ok(members
        .iter()
        .filter(|pod| !pod.is_terminating)
        .map(PodAge::from)
        .collect())
}
