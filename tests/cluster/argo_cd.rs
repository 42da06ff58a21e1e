//! The real Argo CD, with self-heal and pruning.

use crate::support::*;
use crate::unedited::chart::{Chart, Tool, version};
use crate::unedited::{live_through_everything, promote};

async fn release_a_copy(ns: &Namespace, argo_cd: &ArgoCd) {
    let chart = Chart::install(ns, Tool::ArgoCd(argo_cd)).await;
    argo_cd
        .add_sync_option(ns, "RespectIgnoreDifferences=true")
        .await;
    let app = App::watch(ns, "shop").await;
    let traffic = app.traffic().await;
    chart.deliver(json!({ "isCopied": true })).await;
    chart.add_canaries("deployment/shop --copy").await;
    chart.deliver(json!({})).await;
    app.initialized().await;
    chart.shows("Synced Healthy Succeeded").await;
    let copies = async || {
        let mut uids = Vec::new();
        for kind in ["Deployment", "Service", "HorizontalPodAutoscaler"] {
            uids.push(
                ns.get(kind, "shop-primary").await["metadata"]["uid"]
                    .as_str()
                    .unwrap()
                    .to_owned(),
            );
        }
        uids
    };
    let first_copies = copies().await;
    // Flux would apply no edit to a Service that opts out.
    let annotations = ns.get("Service", "shop").await["metadata"]["annotations"].take();
    assert!(annotations["kustomize.toolkit.fluxcd.io/reconcile"].is_null());

    chart.deliver(version(2, 200, 0)).await;
    app.at_gate("confirm-promotion").await;
    chart.assert_weights_hold(&traffic, 2).await;
    chart.command("abort").await;
    app.ends(Reason::Aborted).await;
    app.at_rest().await;
    chart.shows("Synced Degraded Succeeded").await;

    chart.command("retry").await;
    promote(&chart, &app).await;
    chart.shows("Synced Healthy Succeeded").await;
    traffic.until_primary_serves(2).await;
    assert_eq!(copies().await, first_copies);
    traffic.assert_none_failed();
}

/// Beside other tests, one sync takes up to a minute.
#[tokio::test]
async fn alone_it_delivers_an_unedited_app_and_a_copied_one() {
    let in_place = Namespace::named("argo-cd-in-place").await.into_managed();
    let copied = Namespace::named("argo-cd-copied").await.into_managed();
    let argo_cd = ArgoCd::start().await;
    tokio::join!(
        Box::pin(live_through_everything(&in_place, Tool::ArgoCd(&argo_cd))),
        Box::pin(release_a_copy(&copied, &argo_cd)),
    );
}
