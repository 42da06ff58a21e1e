//! The dashboard of a large fleet, with fifty pages open.

use std::time::Instant;

use futures::future::join_all;

use super::stored::{StoredFleet, set_status};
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

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn ten_thousand_canaries_on_fifty_pages() {
    let fleet = StoredFleet::empty();
    fleet.grow_to(10_000).await;
    let ns = &fleet.namespaces[0];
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
    let memory = resident_mib_of(dashboard.child.id().unwrap(), "VmHWM");
    row(
        "Dashboard of 10,000: peak resident memory",
        format!("{memory:.0} MiB"),
    );
}
