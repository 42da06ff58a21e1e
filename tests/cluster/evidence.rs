//! Verdicts on counts of real requests, from the lab's Prometheus.

mod disruptions;

use futures::future::join_all;

use crate::support::*;

/// The threshold lets one request in five fail.
pub fn guarded(analysis: Value) -> Value {
    let lenient = merged(
        success_rate(),
        json!({ "interval": "10s", "thresholdRange": { "min": 80 } }),
    );
    let guard = json!({ "look": "3s", "patience": "18s" });
    let usual = json!({ "interval": "60s", "drain": "1s", "metrics": [lenient], "guard": guard, "counters": { "lag": "2s" } });
    json!({ "metricsServer": PROMETHEUS, "analysis": merged(usual, analysis) })
}

fn failing_every(count: &str) -> Value {
    let mut target = deployment("shop");
    let variables = container(&mut target)["env"].as_array_mut().unwrap();
    variables.push(json!({ "name": "FAIL_EVERY", "value": count }));
    target
}

/// Prometheus does not scrape its pods, so only the gateway counts its requests.
fn unscraped(target: Value) -> Value {
    merged(
        target,
        json!({ "spec": { "template": { "metadata": { "annotations": null } } } }),
    )
}

async fn clients(app: &App<'_>) -> Vec<Traffic> {
    join_all((0..3).map(|_| app.traffic())).await
}

/// The answers of the canary's pods, and how many of them were errors.
fn of_canary(clients: &[Traffic]) -> [u64; 2] {
    let answers = clients.iter().flat_map(Traffic::answers);
    let own = Vec::from_iter(answers.filter(|it| it.is_from(2) && !it.is_from_primary()));
    [own.len(), own.iter().filter(|it| it.status == 500).count()].map(|count| count as u64)
}

#[tokio::test]
async fn a_release_that_is_a_few_points_worse_is_rolled_back_on_the_gateways_counters() {
    let ns = Namespace::managed().await;
    let app = App::start_from(&ns, unscraped(failing_every("200")), guarded(json!({}))).await;
    let clients = clients(&app).await;
    app.release_with(2, &[("FAIL_EVERY", "15")]).await;
    let verdict = app.ends(Reason::WorseThanPrimary).await;
    assert_mentions(
        &verdict.message,
        "The tolerance is 1.5 times the primary's rate",
    );
    app.rests_on(1).await;
    let (counted, [requests, errors]) =
        (app.status().evidence.unwrap().canary, of_canary(&clients));
    assert!(
        (requests / 2..=requests).contains(&counted.requests) && counted.errors <= Some(errors),
        "{counted:?} of {requests}, {errors}"
    );
    assert!(counted.mean_millis.is_some() && app.status().failed_checks == 0);
    assert_mentions(
        &ns.serin("status shop").succeeds().await,
        "The canary is worse than the primary",
    );
}

#[tokio::test]
async fn a_broken_release_is_braked_and_a_kill_counts_no_request_twice() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let app = App::start(&ns, guarded(json!({}))).await;
    let clients = clients(&app).await;
    app.release_with(2, &[("FAIL_EVERY", "3")]).await;
    app.reason(Reason::Braked).await;
    app.weight(0).await;
    let braked = app
        .until("a lower weight", |s| (1..50).contains(&s.canary_weight))
        .await;
    assert_eq!(braked.reason, Some(Reason::Braked));
    controller.signal("KILL");
    let _controller = Process::start(&ns, "");
    let verdict = app.ends(Reason::WorseThanPrimary).await;
    let since = braked.last_transition_time.unwrap() + seconds(3);
    let later = Vec::from_iter(
        clients
            .iter()
            .flat_map(Traffic::answers)
            .filter(|it| (since..verdict.end).contains(&it.sent)),
    );
    let failed = later.iter().filter(|it| it.status != 200).count();
    assert!(
        failed > 0 && 6 * failed < later.len(),
        "{failed} of {}",
        later.len()
    );
    app.rests_on(1).await;
    let (counted, [requests, _]) = (app.status().evidence.unwrap().canary, of_canary(&clients));
    assert!(
        (requests / 2..=requests).contains(&counted.requests),
        "{counted:?} of {requests}"
    );
    let percent = 100 * counted.errors.unwrap() / counted.requests;
    assert!((25..=42).contains(&percent), "{counted:?}");
}

#[tokio::test]
async fn a_release_as_faulty_as_its_primary_is_promoted_once_it_has_had_its_requests() {
    let ns = Namespace::managed().await;
    let own = r#"http_request_duration_seconds_count{kubernetes_namespace="{{ namespace }}",kubernetes_pod_name=~"{{ workload }}-[^-]+-[^-]+""#;
    let counters =
        json!({ "requests": format!("{own}}}"), "errors": format!(r#"{own},status="500"}}"#) });
    let analysis = json!({ "interval": "5s", "minRequests": 300, "counters": counters });
    let app = App::start_from(&ns, failing_every("20"), guarded(analysis)).await;
    let clients = clients(&app).await;
    app.release_with(2, &[("FAIL_EVERY", "20")]).await;
    assert_mentions(
        &app.reason(Reason::WaitingForTraffic).await.message.unwrap(),
        "of 300",
    );
    app.phase(Phase::Promoting).await;
    assert!(of_canary(&clients)[0] >= 300);
    app.ends(Reason::Promoted).await;
    assert_eq!(app.weights(), [0, 50, 0]);
    assert!(app.status().evidence.unwrap().primary.unwrap().errors > Some(0));
}

#[tokio::test]
async fn a_quiet_release_is_not_enough_traffic() {
    let ns = Namespace::managed().await;
    let analysis =
        json!({ "minRequests": 100, "noDataDeadline": "12s", "metrics": [success_rate()] });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;
    app.release(2).await;
    assert_mentions(
        &app.expires(Reason::NotEnoughTraffic).await.message,
        "it has served 0 of 100",
    );
    app.rests_on(1).await;
}

#[tokio::test]
async fn a_release_without_a_probe_that_crashes_is_not_promoted() {
    let ns = Namespace::managed().await;
    let mut target = deployment("shop");
    container(&mut target)["readinessProbe"] = Value::Null;
    let app = App::start_from(
        &ns,
        target,
        json!({ "analysis": { "interval": "60s", "drain": "1s", "threshold": 9 } }),
    )
    .await;
    app.release_with(2, &[("CRASH_AFTER", "6")]).await;
    assert_mentions(
        &app.ends(Reason::CanaryNotReady).await.message,
        "crashed after it was ready",
    );
    app.rests_on(1).await;
}

#[tokio::test]
async fn check_runs_each_query_against_the_primary_and_names_why_it_has_no_data() {
    let ns = Namespace::managed().await;
    // The API server's proxy leads only to pods, and this one has the address of the lab's Prometheus.
    let idle = json!({ "name": "app", "image": "lab.invalid/app:1", "env": [{ "name": "START_SECONDS", "value": "600" }] });
    let pod =
        json!({ "hostNetwork": true, "terminationGracePeriodSeconds": 0, "containers": [idle] });
    ns.create(
        "Pod",
        "prometheus",
        json!({ "metadata": { "labels": { "app": "prometheus" } }, "spec": pod }),
    )
    .await;
    ns.create(
        "Service",
        "prometheus",
        json!({ "spec": { "selector": { "app": "prometheus" }, "ports": [{ "port": 9090 }] } }),
    )
    .await;
    let own =
        r#"kubernetes_namespace="{{ namespace }}",kubernetes_pod_name=~"{{ target }}-[^-]+-[^-]+""#;
    let rate = |name: &str, series: &str, labels: &str, window: &str| json!({ "name": name, "query": format!("sum(rate({series}{{ {labels} }}[{window}]))"), "threshold": 1 });
    let count = "http_request_duration_seconds_count";
    let metrics = [
        success_rate(),
        json!({ "name": "request-duration", "interval": "10s", "threshold": 500 }),
        rate("good", count, own, "10s"),
        rate("typo", "http_requets_total", own, "10s"),
        rate(
            "label",
            count,
            r#"kubernetes_namespace="{{ namespace }}",pod="a""#,
            "10s",
        ),
        rate(
            "value",
            count,
            r#"kubernetes_namespace="{{ namespace }}",status="OK""#,
            "10s",
        ),
        rate("window", count, own, "500ms"),
    ];
    let server = format!("http://prometheus.{}:9090", ns.name);
    let app = App::start(
        &ns,
        json!({ "metricsServer": server, "analysis": { "metrics": metrics, "minRequests": 1 } }),
    )
    .await;
    let _traffic = app.traffic().await;
    let told = found("the primary's series", async || {
        let told = ns.serin("check --cluster").succeeds().await;
        (told.contains("4 warnings")
            && told.contains("fewer than two scrapes")
            && told.contains("no bucket"))
        .then_some(told)
    });
    let told = told.await;
    for cause in [
        r#""typo" has no data: the server has no metric http_requets_total"#,
        r#"pod="a" matches nothing"#,
        "its series have no label pod",
        r#"that label has values such as "200""#,
        "no bucket between 300 and 1200 ms",
    ] {
        assert_mentions(&told, cause);
    }

    app.edit(json!({ "metricsServer": "http://127.0.0.1:1" }))
        .await;
    assert_mentions(
        &ns.serin("check --cluster --strict").succeeds().await,
        "a query was not run from here",
    );
}
