//! Thousands of Canaries, a hundred to a namespace, on a lab without pods.

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, stream};
use kube::api::{Api, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use serin::api::CanaryStatus;

use super::*;

const PER_NAMESPACE: usize = 100;
const UNRELATED: usize = 20_000;
const AT_ONCE: usize = 500;
/// Long enough for all the rollouts to be under way together.
const GATE_DEADLINE: &str = "60s";

struct Fleet {
    client: Client,
    namespaces: Vec<Namespace>,
    size: usize,
}

/// Each status of the watched Canaries, with the time at which the watch delivered it.
type Sightings = Arc<Mutex<Vec<(Timestamp, String, CanaryStatus)>>>;

fn name(index: usize) -> String {
    format!("app-{index}")
}

impl Fleet {
    fn namespace(&self, index: usize) -> &Namespace {
        &self.namespaces[index / PER_NAMESPACE % self.namespaces.len()]
    }

    async fn each(
        &self,
        indices: impl Iterator<Item = usize>,
        work: impl AsyncFn(&Namespace, usize),
    ) {
        stream::iter(indices)
            .for_each_concurrent(16, |index| work(self.namespace(index), index))
            .await;
    }

    /// Every twentieth is labelled, to be released and watched.
    async fn grow_to(&mut self, size: usize) {
        while self.namespaces.len() * PER_NAMESPACE < size {
            self.namespaces
                .push(Namespace::named(&format!("fleet-{}", self.namespaces.len())).await);
        }
        let gate =
            json!({ "name": "approval", "type": "confirm-promotion", "deadline": GATE_DEADLINE });
        // The API server's time to allocate a cluster IP grows with the number of Services.
        let changes = json!({
            "service": { "headless": size > 1000 },
            "analysis": { "interval": "10s", "webhooks": [gate] },
        });
        self.each(self.size..size, async |ns, index| {
            let (name, labels) = (
                name(index),
                json!({ "watched": (index % 20 == 0).to_string() }),
            );
            ns.create("Deployment", &name, deployment(&name)).await;
            let spec = merged(canary_spec(ns, &name), changes.clone());
            ns.create(
                "Canary",
                &name,
                json!({ "metadata": { "labels": labels }, "spec": spec }),
            )
            .await;
        })
        .await;
        self.size = size;
    }

    async fn watch(&self) -> Sightings {
        let canaries = Api::<DynamicObject>::all_with(self.client.clone(), &resource("Canary"));
        let mut events = watcher(canaries, watcher::Config::default().labels("watched=true"))
            .default_backoff()
            .boxed();
        while !matches!(events.next().await, Some(Ok(watcher::Event::InitDone))) {}
        let sightings = Sightings::default();
        let (log, wanted) = (sightings.clone(), Arc::downgrade(&sightings));
        // The watch ends once the caller drops the sightings, so that it burdens no later measurement.
        let events = events.take_while(move |_| ready(wanted.strong_count() > 1));
        tokio::spawn(events.applied_objects().for_each(move |canary| {
            let at = Timestamp::now();
            let seen = |mut it: DynamicObject| {
                (
                    at,
                    it.name_any(),
                    serde_json::from_value(it.data["status"].take()).unwrap_or_default(),
                )
            };
            log.lock().extend(canary.ok().map(seen));
            async {}
        }));
        sightings
    }

    async fn release(&self, twentieths: Range<usize>, version: &str) {
        let template = json!({ "spec": { "template": { "metadata": { "annotations": { "version": version } } } } });
        let push = async |ns: &Namespace, index| {
            ns.patch("Deployment", &name(index), template.clone()).await
        };
        self.each(twentieths.map(|index| index * 20), push).await;
    }

    async fn add_unrelated(&self) {
        let data = json!({ "settings": "x".repeat(1000) });
        let pod = json!({ "schedulerName": "none", "automountServiceAccountToken": false, "containers": [{ "name": "a", "image": "a" }] });
        let kinds = [
            ("Pod", json!({ "spec": pod })),
            ("Secret", json!({ "stringData": data })),
            ("ConfigMap", json!({ "data": data })),
        ];
        self.each(0..UNRELATED, async |ns, index| {
            let (kind, body) = &kinds[index % 3];
            ns.create(kind, &format!("unrelated-{index}"), body.clone())
                .await;
        })
        .await;
    }
}

pub async fn until_at_rest(controller: &Process, size: usize) {
    let is_resting = |line: &&str| {
        line.starts_with("serin_canary_phase")
            && (line.contains("Initialized") || line.contains("Failed"))
    };
    let began = std::time::Instant::now();
    while controller
        .get("metrics")
        .await
        .body
        .lines()
        .filter(is_resting)
        .count()
        < size
    {
        assert!(
            began.elapsed() < seconds(3600),
            "the Canaries never came to rest"
        );
        tokio::time::sleep(Duration::from_millis(size as u64 / 2)).await;
    }
}

async fn rest(length: u64) {
    tokio::time::sleep(seconds(length)).await;
}

async fn measure_idling(controller: &Process, count: &str) -> f64 {
    rest(15).await;
    let (audit, before) = (Audit::from_now(), cpu_time(controller.id()));
    rest(60).await;
    let millis = (cpu_time(controller.id()) - before).as_secs_f64() / 60.0 * 1000.0;
    let (requests, memory) = (audit.requests().len(), resident_mib(controller, "VmRSS"));
    row(
        &format!("{count} idle: API requests a minute; CPU; resident memory"),
        format!("{requests}; {millis:.1} mCPU; {memory:.1} MiB"),
    );
    memory
}

async fn measure_noticing(fleet: &Fleet) {
    let (sightings, pushed) = (fleet.watch().await, Timestamp::now());
    fleet.release(0..5, "2").await;
    let fifth = async || {
        let mut first = BTreeMap::new();
        for (at, name, _) in sightings
            .lock()
            .iter()
            .filter(|(.., status)| status.rollout.is_some())
        {
            first.entry(name.clone()).or_insert(*at);
        }
        first.values().max().copied().filter(|_| first.len() == 5)
    };
    let took = found("five rollouts", fifth)
        .await
        .since(pushed)
        .as_secs_f64();
    row(
        "1,000 idle: time to notice five releases",
        format!("{took:.2} s"),
    );
}

async fn measure_lateness(fleet: &Fleet, controller: &Process, version: &str) {
    let (sightings, profile) = (fleet.watch().await, Profile::from_now(controller));
    fleet.release(0..AT_ONCE, version).await;
    let verdicts = async || {
        let (mut deadlines, mut verdicts, mut most_at_once) = (BTreeMap::new(), Vec::new(), 0);
        for (at, name, status) in sightings.lock().iter() {
            if let Some(rollout) = &status.rollout {
                deadlines.insert(
                    name.clone(),
                    rollout.gate.as_ref().map(|gate| gate.deadline),
                );
                most_at_once = most_at_once.max(deadlines.len());
            } else if let Some(deadline) = deadlines.remove(name) {
                assert_eq!(status.reason, Some(Reason::GateTimedOut));
                verdicts.push((deadline.unwrap(), *at));
            }
        }
        (verdicts.len() == AT_ONCE).then_some((verdicts, most_at_once))
    };
    rest(60).await;
    let (verdicts, most_at_once) = found("every verdict", verdicts).await;
    let due_within_a_second_of = |start: Timestamp| {
        let second = start..start + seconds(1);
        (verdicts.iter().filter(|(due, _)| second.contains(due))).count()
    };
    let densest = (verdicts.iter().map(|(due, _)| due_within_a_second_of(*due))).max();
    let mut late = Vec::from_iter(
        verdicts
            .iter()
            .map(|(due, at)| at.since(*due).as_secs_f64()),
    );
    late.sort_by(f64::total_cmp);
    let [median, p99, worst] = [50, 99, 100].map(|percent| late[AT_ONCE * percent / 100 - 1]);
    row(
        &format!("{most_at_once} rollouts at once: from a deadline until a watch has the verdict"),
        format!("median {median:.2} s, 99th percentile {p99:.2} s, worst {worst:.2} s"),
    );
    row(
        "The most of those deadlines in one second",
        densest.unwrap().to_string(),
    );
    row(
        "Those rollouts, first push to last verdict",
        profile.finish(),
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn a_thousand_and_then_ten_thousand() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    install_crds();
    let client = Client::try_default().await.unwrap();
    tokio::spawn(kubelets::run(client.clone()));
    // Their namespaces go with the lab.
    let fleet = Box::leak(Box::new(Fleet {
        client,
        namespaces: Vec::new(),
        size: 0,
    }));
    fleet.grow_to(1000).await;
    rest(5).await;

    let (audit, controller) = (Audit::from_now(), start_controller());
    let profile = Profile::from_now(&controller);
    until_at_rest(&controller, fleet.size).await;
    let took = profile.finish();
    // The last Events and restore points follow the status.
    rest(15).await;
    row(
        "Initialize 1,000 Canaries",
        format!("{took}, {} requests", audit.requests().len()),
    );
    let alone = measure_idling(&controller, "1,000").await;
    fleet.add_unrelated().await;
    rest(20).await;
    let memory = resident_mib(&controller, "VmRSS");
    let growth = (memory / alone - 1.0) * 100.0;
    row(
        "With 20,000 unrelated pods, Secrets and ConfigMaps",
        format!("{memory:.1} MiB, {growth:+.1}%"),
    );
    measure_noticing(fleet).await;

    let profile = Profile::from_now(&controller);
    for size in [4000, 7000, 10_000] {
        fleet.grow_to(size).await;
        until_at_rest(&controller, fleet.size).await;
        row(
            &format!("Resident memory on reaching {size} Canaries"),
            format!("{:.1} MiB", resident_mib(&controller, "VmRSS")),
        );
    }
    row("Create and initialize those 9,000", profile.finish());
    measure_idling(&controller, "10,000").await;

    drop(controller);
    let (audit, controller) = (Audit::from_now(), start_controller());
    let profile = Profile::from_now(&controller);
    until_at_rest(&controller, fleet.size).await;
    let took = profile.finish();
    rest(15).await;
    let requests = audit.requests();
    let writes = requests
        .iter()
        .filter(|line| !line.starts_with("get ") && !line.starts_with("list "))
        .count();
    let [now, peak] = ["VmRSS", "VmHWM"].map(|field| resident_mib(&controller, field));
    row(
        "A restart with 10,000 at rest",
        format!(
            "{writes} writes, {} reads, {now:.0} MiB (peak {peak:.0}), {took}",
            requests.len() - writes
        ),
    );
    // The result differs much from one round to the next.
    for version in ["3", "4", "5"] {
        measure_lateness(fleet, &controller, version).await;
        rest(45).await;
    }
}
