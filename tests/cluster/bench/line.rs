//! Five hundred Canaries that one ConfigMap wakes, under a cap of ten, on a lab without pods.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};

use super::*;

const CANARIES: usize = 500;
const CAP: usize = 10;
/// The line is then still over half as long as it was.
const HANDOVERS: usize = 200;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn a_freed_place_is_passed_on() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    install_crds();
    tokio::spawn(kubelets::run(Client::try_default().await.unwrap()));
    // It goes with the lab.
    let ns = &*Box::leak(Box::new(Namespace::named("line").await));
    ns.create(
        "ConfigMap",
        "settings",
        json!({ "data": { "version": "1" } }),
    )
    .await;
    ns.create(
        "RolloutPolicy",
        "cap",
        json!({ "spec": { "maxConcurrent": CAP } }),
    )
    .await;
    let create = async |index| {
        let name = format!("app-{index}");
        ns.create("Deployment", &name, configured(&name, "configMapRef"))
            .await;
        // Rollouts of different lengths, as real ones are.
        let changes =
            json!({ "analysis": { "interval": format!("{}ms", 3000 + 400 * (index % 10)) } });
        ns.create(
            "Canary",
            &name,
            json!({ "spec": merged(canary_spec(ns, &name), changes) }),
        )
        .await;
    };
    stream::iter(0..CANARIES)
        .for_each_concurrent(16, create)
        .await;
    let controller = start_controller();
    fleet::until_at_rest(&controller, CANARIES).await;
    tokio::time::sleep(seconds(10)).await;

    let mut targets = watcher(ns.api("Deployment"), watcher::Config::default())
        .default_backoff()
        .boxed();
    while !matches!(targets.next().await, Some(Ok(watcher::Event::InitDone))) {}
    let mut targets = targets.applied_objects().boxed();
    let profile = Profile::from_now(&controller);
    ns.patch(
        "ConfigMap",
        "settings",
        json!({ "data": { "version": "2" } }),
    )
    .await;
    let (mut running, mut freed, mut delays) = (
        BTreeSet::new(),
        std::collections::VecDeque::new(),
        Vec::new(),
    );
    while delays.len() < HANDOVERS {
        let target = tokio::time::timeout(seconds(120), targets.next())
            .await
            .unwrap()
            .unwrap()
            .unwrap();
        let has_pods = target.data["spec"]["replicas"] != 0
            || target.data["status"]["replicas"].as_u64() > Some(0);
        match target.name_any() {
            name if name.ends_with("-primary") => {}
            name if has_pods && running.insert(name.clone()) => delays.extend(
                freed
                    .pop_front()
                    .map(|at| Timestamp::now().since(at).as_secs_f64()),
            ),
            name if !has_pods && running.remove(&name) => freed.push_back(Timestamp::now()),
            _ => {}
        }
        assert!(running.len() <= CAP, "{running:?}");
    }
    println!("{delays:.2?}");
    delays.sort_by(f64::total_cmp);
    let [median, p99, worst] = [50, 99, 100].map(|percent| delays[HANDOVERS * percent / 100 - 1]);
    row(
        "500 releases under a cap of 10: from one canary's last pod going to the next being scaled up",
        format!("median {median:.2} s, 99th percentile {p99:.2} s, worst {worst:.2} s"),
    );
    row("The first 200 of those", profile.finish());
}
