//! The commands that read a cluster, beside kubectl, as the fleet grows.

use std::time::Instant;

use futures::{StreamExt, stream};

use super::stored::StoredFleet;
use super::*;

const CHECKED: usize = 1000;

/// Gives the median of three runs, each of which must print `part`.
fn time(program: &str, arguments: &str, part: &str) -> String {
    let mut times = [(); 3].map(|()| {
        let began = Instant::now();
        let output = run(program, &Vec::from_iter(arguments.split(' '))).unwrap();
        let elapsed = began.elapsed();
        assert_mentions(&output, part);
        elapsed
    });
    times.sort();
    format!("{:.2} s", times[1].as_secs_f64())
}

async fn measure_checking() {
    let ns = Box::leak(Box::new(Namespace::named("checked").await));
    let create = async |index: usize| {
        let name = format!("app-{index}");
        ns.create("Deployment", &name, deployment(&name)).await;
        let spec = canary_spec(ns, &name);
        ns.create("Canary", &name, json!({ "spec": spec })).await;
    };
    stream::iter(0..CHECKED)
        .for_each_concurrent(16, create)
        .await;
    row(
        "`serin check --cluster` of 1,000 in one namespace",
        time(&benched(), "check --cluster -n checked", "app-999"),
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn at_ten_a_thousand_and_ten_thousand() {
    let (fleet, serin) = (StoredFleet::empty(), benched());
    for size in [10, 1000, 10_000] {
        fleet.grow_to(size).await;
        for (program, arguments, part) in [
            ("kubectl", "get canaries -A", "app-9"),
            (&serin, "list -A", "app-9"),
            (&serin, "stats -A", "ChecksFailed"),
            (&serin, "status app-0 -n fleet-0", "app-0"),
            (&serin, "history app-0 -n fleet-0", "app-0"),
        ] {
            let name = program.rsplit('/').next().unwrap();
            row(
                &format!("`{name} {arguments}` among {size}"),
                time(program, arguments, part),
            );
        }
    }
    measure_checking().await;
}
