//! Stands in for the Deployment controller and the kubelets, which a lab without pods lacks.

use futures::StreamExt;
use kube::api::{Api, DynamicObject, Patch};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};

use crate::support::*;

/// Reports each Deployment's pods ready at once.
pub async fn run(client: Client) {
    let kind = resource("Deployment");
    let all = Api::<DynamicObject>::all_with(client.clone(), &kind);
    let changed = watcher(all, watcher::Config::default())
        .default_backoff()
        .applied_objects();
    let report = async |deployment: watcher::Result<DynamicObject>| {
        let Ok(deployment) = deployment else { return };
        let (generation, pods) = (
            deployment.metadata.generation,
            &deployment.data["spec"]["replicas"],
        );
        if deployment.data["status"]["observedGeneration"].as_i64() == generation {
            return;
        }
        let status = json!({ "observedGeneration": generation, "replicas": pods, "updatedReplicas": pods, "readyReplicas": pods, "availableReplicas": pods });
        let patch = Patch::Merge(
            json!({ "metadata": { "resourceVersion": deployment.resource_version() }, "status": status }),
        );
        let api = Api::<DynamicObject>::namespaced_with(
            client.clone(),
            &deployment.namespace().unwrap(),
            &kind,
        );
        // A conflict means that a newer version is on its way here.
        let _ = api
            .patch_status(&deployment.name_any(), &Default::default(), &patch)
            .await;
    };
    changed.for_each_concurrent(32, report).await;
}
