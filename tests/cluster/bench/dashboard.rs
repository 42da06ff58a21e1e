//! The dashboard of a large fleet, with fifty pages open.

use std::time::Instant;

use futures::future::join_all;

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

/// `ns` has the Canaries `app-1` to `app-10`, at rest.
pub async fn measure(ns: &Namespace) {
    let began = Instant::now();
    let dashboard = Dashboard::start(&benched(), "").await;
    let list = dashboard.shows("/", "<b>10,000</b>").await;
    let (start, _) = list.split_once("</b> <span>Needs a person").unwrap();
    let before: usize = start.rsplit('>').next().unwrap().parse().unwrap();
    row(
        "Dashboard of 10,000: time to its first list",
        format!("{:.1} s", began.elapsed().as_secs_f64()),
    );

    let mut pages = join_all((0..OPEN_PAGES).map(|_| dashboard.follow("/-/live"))).await;
    let mut shown = Vec::new();
    for index in 1..=CHANGES {
        let (name, began) = (format!("app-{index}"), Instant::now());
        ns.patch("Canary", &name, json!({ "spec": { "suspend": true } }))
            .await;
        // Suspending a Canary moves it among those that need a person.
        let count = format!("<b>{}</b> <span>Needs a person", before + index);
        join_all(pages.iter_mut().map(|page| page.until(&count))).await;
        shown.push(began.elapsed());
    }
    row(
        "Dashboard of 10,000: from an edit until 50 open pages show it",
        spread(shown),
    );

    for (what, path) in [("the list", "/"), ("a search", "/?q=app-99")] {
        let mut times = Vec::new();
        for _ in 0..REQUESTS {
            let began = Instant::now();
            dashboard.shows(path, "app-").await;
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
