//! The dashboard of a large fleet, with fifty pages open.

use std::time::Instant;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::*;
use crate::dashboard::Dashboard;

const OPEN_PAGES: usize = 50;
const REQUESTS: usize = 100;
const CHANGES: usize = 10;

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let [median, worst] = [times.len() / 2, times.len() - 1].map(|rank| times[rank].as_millis());
    format!("median {median} ms, worst {worst} ms")
}

async fn set_status(ns: &Namespace, name: &str, status: &Value) {
    let patch = kube::api::Patch::Merge(json!({ "status": status }));
    let (api, params) = (ns.api("Canary"), Default::default());
    api.patch_status(name, &params, &patch).await.unwrap();
}

/// A hundred in each of a hundred namespaces, all with a recorded status and ten past rollouts. No controller runs.
async fn create_fleet() -> Vec<Namespace> {
    install_crds();
    let mut status: Value =
        serde_json::from_str(include_str!("../../fixtures/status-1.json")).unwrap();
    let past = |days: u32| {
        let end = Timestamp::now() - seconds(86_400) * days;
        let (outcome, reason) = if days == 3 {
            ("Failed", "ChecksFailed")
        } else {
            ("Succeeded", "Promoted")
        };
        json!({ "revision": "v1-0123456789abcdef", "images": ["app:1"], "attempt": 11 - days, "start": end - seconds(300), "end": end,
            "outcome": outcome, "reason": reason, "message": "It has ended.", "seconds": { "pods": 20, "checks": 240, "promotion": 40 } })
    };
    status["history"] = (1..=10).map(past).collect();
    let mut namespaces = Vec::new();
    for index in 0..100 {
        namespaces.push(Namespace::named(&format!("fleet-{index}")).await);
    }
    let create = async |index: usize| {
        let (ns, name) = (&namespaces[index / 100], format!("app-{index}"));
        ns.create("Canary", &name, json!({ "spec": canary_spec(ns, &name) }))
            .await;
        set_status(ns, &name, &status).await;
    };
    stream::iter(0..10_000)
        .for_each_concurrent(16, create)
        .await;
    namespaces
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn ten_thousand_canaries_on_fifty_pages() {
    // Their namespaces go with the lab.
    let ns = &create_fleet().await.leak()[0];
    let began = Instant::now();
    let dashboard = Dashboard::start(&benched(), "").await;
    dashboard.shows("/", "<b>10,000</b>").await;
    row(
        "Dashboard of 10,000: time to its first list",
        format!("{:.1} s", began.elapsed().as_secs_f64()),
    );

    let mut pages = join_all((0..OPEN_PAGES).map(|_| dashboard.follow("/-/live"))).await;
    let mut shown = Vec::new();
    for index in 1..=CHANGES {
        let (name, began) = (format!("app-{index}"), Instant::now());
        let weight = 80 + index;
        set_status(ns, &name, &json!({ "canaryWeight": weight })).await;
        let share = format!("<span>{weight}%");
        join_all(pages.iter_mut().map(|page| page.until(&share))).await;
        shown.push(began.elapsed());
    }
    row(
        "Dashboard of 10,000: from a write of status until 50 open pages show it",
        spread(shown),
    );

    for (what, path) in [
        ("the list", "/"),
        ("a search", "/?q=app-99"),
        ("one Canary", "/fleet-0/app-0"),
        ("what is held", "/-/holds"),
        ("the view over time", "/-/stats"),
    ] {
        let mut times = Vec::new();
        for _ in 0..REQUESTS {
            let began = Instant::now();
            dashboard.shows(path, "</html>").await;
            times.push(began.elapsed());
        }
        row(&format!("Dashboard of 10,000: {what}"), spread(times));
    }
    for (count, scope) in [("100", "-n fleet-0"), ("10,000", "-A")] {
        let began = Instant::now();
        let arguments = Vec::from_iter(["stats"].into_iter().chain(scope.split(' ')));
        assert_mentions(&run(&benched(), &arguments).unwrap(), "ChecksFailed");
        row(
            &format!("`serin stats` of {count}"),
            format!("{:.2} s", began.elapsed().as_secs_f64()),
        );
    }
    let memory = resident_mib_of(dashboard.child.id().unwrap(), "VmHWM");
    row(
        "Dashboard of 10,000: peak resident memory",
        format!("{memory:.0} MiB"),
    );
}
