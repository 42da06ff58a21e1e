//! The Canary that `serin init` writes, against the releases that fixed limits miss.

use std::cell::Cell;
use std::collections::BTreeSet;

use futures::future::join_all;
use serin::api::{GuardFinding, WatchOutcome};

use crate::support::*;
use crate::unedited::chart::{Chart, Tool, version};

const USUAL: [(&str, &str); 2] = [("COUNT_PATHS", "true"), ("IS_PRIMARY", "true")];

/// An app with clients, under the Canary that `serin init` writes for it.
struct Shop<'a> {
    app: App<'a>,
    clients: Vec<Traffic>,
    variables: Vec<(&'a str, &'a str)>,
}

/// The same judgement in a quarter of the time.
fn quickly() -> Value {
    let rate = merged(success_rate(), json!({ "interval": "15s" }));
    json!({
        "interval": "15s", "drain": "2s", "minRequests": 20, "metrics": [rate], "counters": { "lag": "2s" },
        "guard": { "look": "4s", "patience": "30s" }, "afterPromotion": { "duration": "90s" },
    })
}

impl<'a> Shop<'a> {
    async fn start(
        ns: &'a Namespace,
        name: &str,
        more: &[(&'a str, &'a str)],
        analysis: Value,
    ) -> Self {
        let (mut target, variables) = (deployment(name), [&USUAL[..], more].concat());
        let entries = variables
            .iter()
            .map(|(name, value)| json!({ "name": name, "value": value }));
        container(&mut target)["env"]
            .as_array_mut()
            .unwrap()
            .extend(entries);
        container(&mut target)["resources"] =
            json!({ "requests": { "memory": "16Mi" }, "limits": { "memory": "512Mi" } });
        let host = create_with_route(ns, target).await;
        let clients = join_all((0..2).map(|_| Traffic::through_gateway(&host))).await;
        let all_signals = json!({ "logs": "enforce", "memory": "enforce", "by": "path" });
        let canary = found("`serin init` to find every signal's source", async || {
            tokio::time::sleep(seconds(2)).await;
            let proposed = run(SERIN, &["init", name, "-n", &ns.name]).unwrap();
            let canary: Value = serde_saphyr::from_str(&proposed).unwrap();
            (canary["spec"]["analysis"]["guard"] == all_signals).then_some(canary)
        });
        let spec = merged(canary.await["spec"].take(), json!({ "analysis": analysis }));
        let app = App::watch(ns, name).await;
        ns.create("Canary", name, json!({ "spec": spec })).await;
        app.initialized().await;
        Self {
            app,
            clients,
            variables,
        }
    }

    async fn release(&self, version: u32, faults: &[(&str, &str)]) {
        self.app
            .release_with(version, &[&self.variables[..], faults].concat())
            .await;
    }

    async fn until_all_get(&self, version: u32) {
        self.clients[0]
            .until("the version", |answer| answer.is_from(version))
            .await;
    }

    /// The release must be stopped by a signal alone.
    async fn is_stopped_for(&self, words: &str) {
        self.app
            .until("a suspicion", |it| {
                it.signals
                    .iter()
                    .any(|it| it.finding == GuardFinding::Suspect)
            })
            .await;
        assert_mentions(
            &self.app.ends(Reason::WorseThanPrimary).await.message,
            words,
        );
        assert_eq!(self.app.at_rest().await.failed_checks, 0);
        self.until_all_get(1).await;
        self.clients.iter().for_each(Traffic::assert_none_failed);
    }
}

fn reading_logs(ns: &Namespace) -> Controller<'_> {
    Controller::confined(ns, &["--set=guard.readLogs=true"])
}

#[tokio::test]
#[ignore = "slow"]
async fn a_rare_endpoint_a_leak_and_a_new_exception_are_stopped() {
    let ns = Namespace::unmanaged().await;
    ns.create(
        "Secret",
        "db",
        json!({ "stringData": { "key": "opensesame" } }),
    )
    .await;
    let _controller = reading_logs(&ns);
    let rare = async {
        let shop = Shop::start(&ns, "rare", &[], merged(quickly(), json!({ "stepWeights": [50, 50], "metrics": [], "guard": { "tolerance": { "errorPoints": 10 } } }))).await;
        let refund = http_client()
            .get("http://127.0.0.1/refund")
            .header("host", host(&ns, "rare"));
        let _rarely = Traffic::repeating(move || {
            let refund = refund.try_clone().unwrap();
            async move {
                tokio::time::sleep(seconds(1)).await;
                send(&refund).await
            }
        });
        shop.release(2, &[("FAIL_PATH", "/refund")]).await;
        shop.is_stopped_for("With path \"/refund\", the canary fails 100%")
            .await;
    };
    let leak = async {
        // The kubelet measures memory every 10 to 15 seconds.
        let shop = Shop::start(
            &ns,
            "leak",
            &[],
            merged(quickly(), json!({ "guard": { "patience": "1m" } })),
        )
        .await;
        shop.release(2, &[("LEAK_KIB", "500")]).await;
        // It takes about three minutes of such readings to rule out a cache, and one wait is shorter.
        tokio::time::sleep(seconds(150)).await;
        shop.is_stopped_for("it reaches its limit of 512 MiB within")
            .await;
    };
    let exception = async {
        let shop = Shop::start(
            &ns,
            "exception",
            &[("LOG", "ERROR cache miss for order")],
            quickly(),
        )
        .await;
        shop.app
            .release_with(
                2,
                &[
                    USUAL[0],
                    USUAL[1],
                    (
                        "LOG",
                        "ERROR cache miss for order\nERROR cannot log in with opensesame",
                    ),
                ],
            )
            .await;
        shop.is_stopped_for("such as: \"ERROR cannot log in with [hidden] #")
            .await;
        assert_mentions(
            &ns.serin("status exception").succeeds().await,
            "Logs ✗ The canary has logged",
        );
        // The primary writes this line in other words.
        let reworded = ("LOG", "ERROR nothing is cached for order");
        shop.app
            .release_with(3, &[USUAL[0], USUAL[1], reworded])
            .await;
        shop.app.ends(Reason::Promoted).await;
    };
    tokio::join!(Box::pin(rare), Box::pin(leak), Box::pin(exception));
}

#[tokio::test]
#[ignore = "slow"]
async fn an_outage_is_sat_out_and_a_fault_after_the_promotion_is_undone() {
    let ns = Namespace::unmanaged().await;
    let _controller = reading_logs(&ns);
    let address = format!("{NODE}:{}", unused_port());
    let listen = || std::net::TcpListener::bind(&address).unwrap();
    let accept = |listener: std::net::TcpListener| {
        listener.set_nonblocking(true).unwrap();
        in_background(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while listener.accept().await.is_ok() {}
        })
    };
    let dependency = accept(listen());
    let outage = async {
        let shop = Shop::start(&ns, "outage", &[("DEPENDENCY", &address)], quickly()).await;
        shop.release(2, &[]).await;
        shop.app.weight(25).await;
        dependency.abort();
        shop.app.reason(Reason::BothSidesFail).await;
        shop.app.weight(0).await;
        tokio::time::sleep(seconds(25)).await;
        let _dependency = accept(listen());
        shop.app.weight(50).await;
        shop.app.ends(Reason::Promoted).await;
        shop.until_all_get(2).await;

        let rolled_back = Timestamp::now();
        shop.release(1, &[]).await;
        shop.until_all_get(1).await;
        measured(&format!(
            "a fast rollback served all clients after {:?}",
            Timestamp::now().since(rolled_back)
        ));
        let past = shop.app.ends(Reason::Promoted).await;
        assert_eq!(past.requests, None);
        assert_eq!(
            shop.app.status().history[1].watch,
            Some(WatchOutcome::Interrupted)
        );
    };
    let relapse = async {
        let shop = Shop::start(
            &ns,
            "relapse",
            &[],
            merged(quickly(), json!({ "stepWeights": [50] })),
        )
        .await;
        shop.release(2, &[("FAIL_AFTER", "35")]).await;
        let waiting = ns.serin("wait relapse --watched");
        shop.app.reason(Reason::Watching).await;
        assert_mentions(
            &waiting.exits(3).await,
            "The release failed after its promotion",
        );
        shop.app.reason(Reason::FailedAfterPromotion).await;
        shop.until_all_get(1).await;
        shop.clients
            .iter()
            .for_each(|client| client.assert_none_failed_but(2));
    };
    tokio::join!(Box::pin(outage), Box::pin(relapse));
}

#[tokio::test]
#[ignore = "slow"]
async fn a_chart_from_helm_create_is_guarded_through_three_upgrades_and_a_rollback() {
    let ns = Namespace::unmanaged().await;
    let _controller = reading_logs(&ns);
    let chart = Chart::install(&ns, Tool::Helm).await;
    let app = App::watch(&ns, "shop").await;
    let clients = join_all((0..2).map(|_| app.traffic())).await;
    let all_get = async |number| {
        let is_it = |answer: &Answer| answer.is_from(number) && answer.status == 200;
        clients[0].until("the version", is_it).await
    };
    let is_guarded = Cell::new(false);
    eventually("`serin init` to find the logs and the memory", async || {
        tokio::time::sleep(seconds(2)).await;
        let shorten = |spec: &mut Value| {
            let guard = &spec["analysis"]["guard"];
            is_guarded.set(guard["logs"] == "enforce" && guard["memory"] == "enforce");
            let analysis = merged(quickly(), json!({ "stepWeights": [50] }));
            json_patch::merge(spec, &json!({ "analysis": analysis }));
        };
        chart.add_canaries_with("deployment/shop", shorten).await;
        is_guarded.get()
    })
    .await;
    let first = chart.deliver(json!({})).await;
    app.initialized().await;
    let with = |number, faults: Value| {
        merged(version(number, 200, 0), json!({ "podAnnotations": faults }))
    };

    chart.deliver(with(2, json!({}))).await;
    app.ends(Reason::Promoted).await;
    all_get(2).await;
    chart
        .deliver(with(3, json!({ "LOG": "ERROR no price for order" })))
        .await;
    assert_mentions(
        &app.ends(Reason::WorseThanPrimary).await.message,
        "no price for order",
    );
    all_get(2).await;
    chart
        .deliver(with(4, json!({ "LOG": "", "FAIL_AFTER": "35" })))
        .await;
    app.reason(Reason::Watching).await;
    app.reason(Reason::FailedAfterPromotion).await;
    all_get(2).await;

    let rolled_back = Timestamp::now();
    chart
        .run(&format!("helm rollback shop {first} --wait"))
        .succeeds()
        .await;
    all_get(1).await;
    let took = Timestamp::now().since(rolled_back);
    measured(&format!(
        "`helm rollback` served all clients after {took:?}"
    ));
    clients
        .iter()
        .for_each(|client| client.assert_none_failed_but(4));

    chart.run("helm uninstall shop --wait").succeeds().await;
    for kind in ["Canary", "Deployment", "Service", "ControllerRevision"] {
        let is_gone = async || {
            let left = ns.list(kind, "").await;
            !left
                .iter()
                .any(|it| it["metadata"]["name"].to_string().contains("shop"))
        };
        eventually(&format!("each {kind} to go"), is_gone).await;
    }
}

/// The time includes the gateway's reloads and Prometheus' scrapes, which other tests delay.
#[tokio::test]
#[ignore = "slow"]
async fn alone_clients_see_a_release_that_fails_every_request_for_at_most_15_seconds() {
    let ns = Namespace::unmanaged().await;
    let _controller = reading_logs(&ns);
    let shop = Shop::start(&ns, "shop", &[], json!({})).await;
    shop.release(2, &[("STATUS", "500")]).await;
    shop.app.reason(Reason::Braked).await;
    assert_mentions(
        &shop.app.ends(Reason::WorseThanPrimary).await.message,
        "a second try",
    );
    shop.until_all_get(1).await;
    let failed = Vec::from_iter(
        shop.clients
            .iter()
            .flat_map(Traffic::answers)
            .filter(|it| it.status != 200),
    );
    let seconds = BTreeSet::from_iter(failed.iter().map(|it| it.sent.as_micros() / 1_000_000));
    measured(&format!(
        "{} requests failed, in {} different seconds",
        failed.len(),
        seconds.len()
    ));
    assert!(seconds.len() <= 15, "{seconds:?}");
}

#[tokio::test]
async fn one_compared_metric_stops_a_stalled_worker_and_passes_a_good_one() {
    let ns = Namespace::managed().await;
    let query = r#"avg(rate(jobs_done_total{kubernetes_namespace="{{ namespace }}",kubernetes_pod_name=~"{{ workload }}-[^-]+-[^-]+"}[{{ interval }}]))"#;
    let template = json!({ "spec": { "provider": { "type": "prometheus", "address": PROMETHEUS }, "query": query } });
    ns.create("MetricTemplate", "jobs", template).await;
    let jobs = json!({ "name": "jobs", "interval": "5s", "templateRef": { "name": "jobs" }, "compare": { "worseIf": "lower", "ratio": 2 } });
    let worker = json!({ "provider": "replicas", "service": null, "analysis": { "interval": "5s", "threshold": 1, "metrics": [jobs] } });
    let target = merged(deployment("shop"), json!({ "spec": { "replicas": 2 } }));
    let app = App::start_from(&ns, target, worker).await;
    app.release_with(2, &[("STALL", "true")]).await;
    assert_mentions(
        &app.ends(Reason::ChecksFailed).await.message,
        "the canary has 0 and the primary",
    );
    app.release(3).await;
    app.ends(Reason::Promoted).await;
}
