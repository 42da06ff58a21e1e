//! Queries to the lab's Prometheus, and what follows when they have no answer.

use futures::future::join_all;
use serin::api::{CanaryStatus, CheckOutcome};

use crate::support::*;

fn with_metric(metric: Value) -> Value {
    json!({ "analysis": { "metrics": [metric] } })
}

fn inline(query: &str) -> Value {
    json!({ "name": "inline", "query": query, "thresholdRange": { "max": 1 } })
}

fn has(status: &CanaryStatus, outcome: CheckOutcome) -> bool {
    status.checks.iter().any(|check| check.outcome == outcome)
}

#[tokio::test]
async fn a_template_is_rendered_and_sent_with_its_headers_and_credentials() {
    let ns = Namespace::managed().await;
    let backend = Endpoint::new(Reply::Prometheus).await;
    let provider = json!({
        "type": "prometheus",
        "address": backend.url,
        "headers": { "X-Scope-OrgID": ["shop"] },
        "secretRef": { "name": "credentials" },
    });
    let query = r#"{{ variables.factor }} * count(up{kubernetes_namespace="{{ namespace }}",
        kubernetes_pod_name=~"{{ target }}-primary-.*"})"#;
    let template = json!({ "spec": { "provider": provider, "query": query } });
    ns.create("MetricTemplate", "pods", template).await;
    ns.create(
        "Secret",
        "credentials",
        json!({ "stringData": { "token": "for-tests" } }),
    )
    .await;
    let metric = json!({
        "name": "pods",
        "templateRef": { "name": "pods" },
        "templateVariables": { "factor": "7" },
        "thresholdRange": { "min": 1 },
    });
    let app = App::start(&ns, with_metric(metric)).await;

    app.release(2).await;
    assert_eq!(app.phase(Phase::Promoting).await.checks[0].value, Some(7.0));
    let headers = &backend.calls()[0].headers;
    assert_eq!(headers["authorization"], "Bearer for-tests");
    assert_eq!(headers["x-scope-orgid"], "shop");
}

#[tokio::test]
async fn one_series_out_of_bounds_fails_the_check() {
    let ns = Namespace::managed().await;
    let series = |value| format!(r#"label_replace(vector({value}), "n", "{value}", "", "")"#);
    let query = [0, 5, 1].map(series).join(" or ");
    let app = App::start(&ns, with_metric(inline(&query))).await;

    app.release(2).await;
    app.ends(Reason::ChecksFailed).await;
    assert_eq!(app.status().checks[0].value, Some(5.0));
}

#[tokio::test]
async fn a_canary_without_requests_is_no_data_at_its_deadline() {
    let ns = Namespace::managed().await;
    let analysis = json!({ "noDataDeadline": "12s", "metrics": [success_rate()] });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;

    app.release(2).await;
    let status = app.until("no data", |s| has(s, CheckOutcome::NoData)).await;
    let waiting = status.waiting.unwrap();
    assert_eq!(waiting.deadline, waiting.since + seconds(12));
    app.expires(Reason::NoData).await;
    assert_eq!(app.status().failed_checks, 0);
    app.rests_on(1).await;
}

#[tokio::test]
async fn probes_are_no_evidence_whether_or_not_a_label_names_their_path() {
    let ns = Namespace::managed().await;
    let cases = [
        ("named", "handler", None, Reason::NoData),
        ("plain", "", None, Reason::NoData),
        ("counted", "path", Some(3), Reason::NotEnoughTraffic),
    ];
    join_all(cases.map(async |(name, label, min_requests, reason)| {
        let metrics = Vec::from_iter(min_requests.is_none().then(success_rate));
        let analysis =
            json!({ "noDataDeadline": "15s", "minRequests": min_requests, "metrics": metrics });
        let app = App::start_from(&ns, deployment(name), json!({ "analysis": analysis })).await;
        app.release_with(2, &[("STATUS", "500"), ("COUNT_PROBES", label)])
            .await;
        app.ends(reason).await;
    }))
    .await;
}

#[tokio::test]
async fn a_release_that_hangs_until_its_callers_give_up_fails_its_checks() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, with_metric(success_rate())).await;
    let impatient = to_gateway(&host(&ns, "shop")).timeout(seconds(1) / 2);
    let _traffic = Traffic::once_answered(impatient).await;
    app.release_with(2, &[("HANG", "1"), ("COUNT_PROBES", "")])
        .await;
    app.ends(Reason::ChecksFailed).await;
    assert_eq!(app.status().checks[0].value, Some(0.0));
}

#[tokio::test]
async fn on_no_data_makes_nan_a_pass_or_a_failed_check() {
    let ns = Namespace::managed().await;
    let cases = [("pass", Reason::Promoted), ("fail", Reason::ChecksFailed)];
    join_all(cases.map(async |(choice, reason)| {
        let metric = merged(inline("vector(0) / 0"), json!({ "onNoData": choice }));
        let app = App::start_from(&ns, deployment(choice), with_metric(metric)).await;
        app.release(2).await;
        app.ends(reason).await;
    }))
    .await;
}

#[tokio::test]
async fn an_outage_holds_the_weight_and_fails_no_check() {
    let ns = Namespace::managed().await;
    let backend = Endpoint::new(Reply::Unavailable).await;
    let analysis = json!({ "stepWeight": 25, "metrics": [inline("vector(1)")] });
    let app = App::start(
        &ns,
        json!({ "metricsServer": backend.url, "analysis": analysis }),
    )
    .await;

    app.release(2).await;
    backend.called(5).await;
    assert!(has(&app.status(), CheckOutcome::Unavailable));
    assert_eq!(app.weights(), [0, 25]);
    backend.reply(Reply::Prometheus);
    app.ends(Reason::Promoted).await;
    assert_eq!(app.status().failed_checks, 0);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_lasting_outage_or_missing_template_is_metrics_unavailable() {
    let ns = Namespace::managed().await;
    let backend = Endpoint::new(Reply::Unavailable).await;
    let missing = json!({ "name": "errors", "templateRef": { "name": "absent" }, "threshold": 1 });
    let cases = [
        ("outage", inline("vector(1)"), "503"),
        ("template", missing, "absent"),
    ];
    join_all(cases.map(async |(name, metric, cause)| {
        let app = App::start_from(&ns, deployment(name), with_metric(metric)).await;
        app.edit(
            json!({ "metricsServer": backend.url, "progressDeadlineSeconds": SHORT_DEADLINE }),
        )
        .await;
        app.release(2).await;
        assert_mentions(
            &app.expires(Reason::MetricsUnavailable).await.message,
            cause,
        );
        app.rests_on(1).await;
        assert_eq!(app.weights(), [0, 50, 0]);
    }))
    .await;
}

#[tokio::test]
async fn a_fix_is_not_judged_on_its_predecessors_errors() {
    let ns = Namespace::managed().await;
    let metric = merged(success_rate(), json!({ "interval": "25s" }));
    let app = App::start(
        &ns,
        json!({ "analysis": { "threshold": 1, "metrics": [metric] } }),
    )
    .await;
    let _traffic = app.traffic().await;

    app.release_with(2, &[("STATUS", "500")]).await;
    let failed = app.ends(Reason::ChecksFailed).await;
    app.release(3).await;
    let promoting = app
        .until("promotion", |s| {
            s.phase == Some(Phase::Promoting) || s.history.len() > 1
        })
        .await;
    app.ends(Reason::Promoted).await;
    assert!(promoting.last_transition_time.unwrap() >= failed.end + seconds(25));
}

/// The lab has no metrics adapter. A CRD in its API group gives the same replies.
#[tokio::test]
async fn an_external_metric_is_read_as_the_controller_or_with_the_templates_token() {
    let ns = Namespace::managed().await;
    let stand_in = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/cluster/external-metric.yaml"
    );
    let apply = async || ns.kubectl(&format!("apply -f {stand_in}")).is_ok();
    eventually("the stand-in to be served", apply).await;
    let query = "{{ namespace }}/depths?labelSelector=queue%3Dorders";
    let spec = json!({ "provider": { "type": "externalmetrics" }, "query": query });
    ns.create("MetricTemplate", "depth", json!({ "spec": spec }))
        .await;
    let metric = json!({ "name": "depth", "interval": "1s", "templateRef": { "name": "depth" }, "thresholdRange": { "max": 1 } });
    let app = App::start(&ns, with_metric(metric)).await;
    app.release(2).await;
    assert_mentions(
        &app.ends(Reason::ChecksFailed).await.message,
        "1.5 is above",
    );

    ns.create(
        "Secret",
        "login",
        json!({ "stringData": { "token": "wrong" } }),
    )
    .await;
    let login = json!({ "spec": { "provider": { "secretRef": { "name": "login" } } } });
    ns.patch("MetricTemplate", "depth", login).await;
    app.release(3).await;
    says(&app, "Unauthorized").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_builtin_has_data_for_a_name_that_kubernetes_cuts_and_a_wrong_query_is_called_so() {
    let ns = Namespace::managed().await;
    let changes = json!({ "service": { "name": "shop", "hosts": [host(&ns, "shop")] }, "analysis": { "metrics": [success_rate()] } });
    let app = App::start_from(&ns, deployment(&"a".repeat(57)), changes).await;
    let _traffic = Traffic::through_gateway(&host(&ns, "shop")).await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;

    let wrong = json!({ "name": "errors", "query": "sum(up", "interval": "1s", "threshold": 1 });
    app.edit(merged(
        short_deadline(),
        json!({ "analysis": { "metrics": [wrong] } }),
    ))
    .await;
    app.release(3).await;
    let message = app.ends(Reason::MetricsUnavailable).await.message;
    assert_mentions(&message, "the query is wrong");
    assert!(!message.contains("address"), "{message}");
}
