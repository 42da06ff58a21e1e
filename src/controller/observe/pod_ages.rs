//! Lists a target's pods, for the rare rollout that must renew them one by one.

use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams};
use serde::Deserialize;

use super::Reader;
use crate::controller::cache::pods;
use crate::controller::client::bounded;
use crate::object::Kind;
use crate::plan::Plan;
use crate::time::Timestamp;
use crate::workload::Workload;
use crate::workload::diagnosis::{Pod, PodAge};

pub async fn list(
    reader: &mut Reader,
    plan: &Plan,
    target: &Workload,
) -> Result<Vec<PodAge>, String> {
    const MAX_PODS: u32 = 2000;
    let selector = kube::core::Selector::try_from(target.selector.whole.clone());
    let selector = selector.map_err(|error| error.to_string())?;
    let params = ListParams::default().labels_from(&selector).limit(MAX_PODS);
    let api: Api<DynamicObject> = reader.shared.kube.api(Kind::POD, Some(&plan.namespace));
    let listed = bounded(
        || format!("list the pods of {}", plan.target),
        api.list(&params),
    )
    .await;
    reader.must_poll |= listed.is_err();
    let listed = listed.map_err(|error| error.to_string())?;
    if listed
        .metadata
        .continue_
        .as_ref()
        .is_some_and(|token| !token.is_empty())
    {
        return Err(format!(
            "it has over {MAX_PODS} pods; run `kubectl rollout restart` on it"
        ));
    }
    let key = reader.key(plan.target_kind.into(), &plan.target);
    let age = |pod: &DynamicObject| {
        let is_own = pods::workload_of(pod)?.0 == key && pod.metadata.deletion_timestamp.is_none();
        let has_ended = ["Failed", "Succeeded"]
            .iter()
            .any(|phase| pod.data["status"]["phase"] == *phase);
        (is_own && !has_ended).then_some(PodAge {
            name: pod.name_any(),
            uid: pod.uid()?,
            created: Timestamp::from(&pod.creation_timestamp()?),
            ready: Pod::deserialize(&pod.data).is_ok_and(|pod| pod.is_ready()),
        })
    };
    Ok(listed.iter().filter_map(age).collect())
}
