//! A Deployment can report a pod ready a second before its Service lists it. A route written in
//! between sends requests to a Service without endpoints.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Client;
use kube::api::{Api, ListParams};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{Reader, Subject};
use crate::router::Routing;
use crate::text::with_causes;
use crate::workload::Workload;

/// After this the Deployment's word stands, so that a withdrawal is never held up for long.
const TIME_LIMIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Waits for the Service of a side that `routing` gives its first traffic.
pub async fn await_receiver(reader: &mut Reader, subject: &Subject<'_>, routing: Routing) {
    let &Subject {
        plan,
        owner,
        memory,
        ..
    } = subject;
    if routing == Routing::Released {
        return;
    }
    let status = memory.status();
    let primary_had_none = status.canary_weight == 100 || status.last_promoted_spec.is_none();
    let (service, workload) = if routing.reaches_canary() && status.canary_weight == 0 {
        (plan.canary_service(), reader.target(plan, owner).await)
    } else if routing != Routing::CANARY && primary_had_none {
        (plan.primary_service(), reader.primary(plan, owner).await)
    } else {
        return;
    };
    let has_pods = plan.target_kind.runs_pods();
    let Some(workload) = workload
        .found()
        .filter(|it| has_pods && it.side.is_serving())
    else {
        return;
    };
    let client = reader.shared.kube.client();
    let (namespace, canary) = (&plan.namespace, &plan.name);
    let waiting = ready_endpoint(client, namespace, &service, workload);
    match timeout(TIME_LIMIT, waiting).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => {
            let error = with_causes(&error);
            warn!(
                namespace,
                canary, service, error, "cannot list endpoints; routing anyway"
            )
        }
        Err(_) => warn!(
            namespace,
            canary, service, "no ready endpoint is listed; routing anyway"
        ),
    }
}

/// Waits until the endpoints of a Service, if it has any, have the port of this name.
pub async fn await_port(reader: &Reader, service: &str, port: &str) {
    let namespace = reader.namespace();
    let slices = Api::<EndpointSlice>::namespaced(reader.shared.kube.client().clone(), namespace);
    let lacks_port = |slice: &EndpointSlice| {
        let mut ports = slice.ports.iter().flatten();
        !slice.endpoints.is_empty() && ports.all(|it| it.name.as_deref() != Some(port))
    };
    let waiting = async {
        while slices
            .list(&of_service(service))
            .await?
            .iter()
            .any(lacks_port)
        {
            sleep(POLL_INTERVAL).await;
        }
        kube::Result::Ok(())
    };
    if !matches!(
        timeout(TIME_LIMIT, waiting).await,
        Ok(Ok::<_, kube::Error>(()))
    ) {
        warn!(
            namespace,
            service, port, "the new port is not listed; routing anyway"
        );
    }
}

/// From the API server's cache. In etcd, a selector reads the whole namespace.
fn cached() -> ListParams {
    ListParams::default().match_any()
}

fn of_service(service: &str) -> ListParams {
    cached().labels(&format!("kubernetes.io/service-name={service}"))
}

async fn ready_endpoint(
    client: &Client,
    namespace: &str,
    service: &str,
    workload: &Workload,
) -> kube::Result<()> {
    let slices = Api::<EndpointSlice>::namespaced(client.clone(), namespace);
    let mut of_workload =
        Some(cached().labels_from(&workload.selector.labels().into_iter().collect()));
    loop {
        let listed = slices.list(&of_service(service)).await?;
        let mut endpoints = listed.iter().flat_map(|slice| &slice.endpoints);
        if endpoints.any(|endpoint| {
            endpoint.conditions.as_ref().and_then(|state| state.ready) != Some(false)
        }) {
            return Ok(());
        }
        // Pods that do not exist will never be listed, whatever their workload says.
        if let Some(selector) = of_workload.take() {
            let pods = Api::<Pod>::namespaced(client.clone(), namespace);
            if pods.list_metadata(&selector).await?.items.is_empty() {
                return Ok(());
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}
