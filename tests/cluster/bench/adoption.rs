//! Apps that run already, each with its own Service and route, get Canaries with `inPlace`.

use futures::{StreamExt, stream};

use super::fleet::until_at_rest;
use super::*;

const APPS: usize = 1000;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn in_place() {
    install_crds();
    // They go with the lab.
    let namespaces = Box::leak(Box::new(Vec::new()));
    for index in 0..=APPS / 100 {
        namespaces.push(Namespace::named(&format!("adoption-{index}")).await);
    }
    tokio::spawn(kubelets::run(kube::Client::try_default().await.unwrap()));
    let platform = &namespaces[0];
    let analysis =
        json!({ "steps": [{ "weight": 10 }, { "weight": 50 }], "metrics": [success_rate()] });
    platform
        .create(
            "RolloutTemplate",
            "standard",
            json!({ "spec": { "analysis": analysis } }),
        )
        .await;
    let app = |index: usize| (&namespaces[index / 100], format!("app-{index}"));
    let create_app = async |index| {
        let (ns, name) = app(index);
        create_with_route(ns, deployment(&name)).await;
    };
    let create_canary = async |index| {
        let (ns, name) = app(index);
        let changes = merged(crate::own_routes::own(&name), json!({ "inPlace": true }));
        let mut spec = merged(canary_spec(ns, &name), changes);
        spec["analysis"] =
            json!({ "templateRef": { "name": "standard", "namespace": platform.name } });
        ns.create("Canary", &name, json!({ "spec": spec })).await;
    };
    stream::iter(0..APPS + 2)
        .for_each_concurrent(16, create_app)
        .await;
    let controller = start_controller().ready().await;
    // The first Canary also pays for the controller's first watches.
    create_canary(APPS).await;
    until_at_rest(&controller, 1).await;

    let mut adopted = 1;
    for (what, apps) in [("one app", APPS + 1..APPS + 2), ("1,000 apps", 0..APPS)] {
        sleep_until(Timestamp::now() + seconds(8)).await;
        let (audit, profile) = (Audit::from_now(), Profile::from_now(&controller));
        adopted += apps.len();
        stream::iter(apps)
            .for_each_concurrent(16, create_canary)
            .await;
        until_at_rest(&controller, adopted).await;
        let took = profile.finish();
        sleep_until(Timestamp::now() + seconds(8)).await;
        row(
            &format!("Adopt {what} in place"),
            format!("{took}, {} requests", audit.requests().len()),
        );
    }

    let audit = Audit::from_now();
    let edit = json!({ "spec": { "analysis": { "threshold": 3 } } });
    platform.patch("RolloutTemplate", "standard", edit).await;
    sleep_until(Timestamp::now() + seconds(30)).await;
    row(
        "Edit the template of those 1,000, and wait 30 s",
        format!("{} requests", audit.requests().len()),
    );
}
