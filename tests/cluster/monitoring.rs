//! What people see of rollouts from outside: chat alerts, `/metrics` and the dashboard.

use crate::support::*;

async fn series(query: &str) -> Vec<Value> {
    let request = http_client()
        .get(format!("{PROMETHEUS}/api/v1/query"))
        .query(&[("query", query)]);
    let answer: Value = serde_json::from_str(&send(&request).await.body).unwrap();
    answer["data"]["result"].as_array().expect(query).clone()
}

#[tokio::test]
async fn a_failure_reaches_the_chat_with_its_cause_and_no_credential_leaks() {
    let ns = Namespace::managed().await;
    let (chat, check) = (
        Endpoint::new(Reply::Unavailable).await,
        Endpoint::new(Reply::Refuse).await,
    );
    let secret = json!({ "address": format!("{}/T0KEN-IN-URL", chat.url), "token": "T0KEN", "signingKey": "T0KEN-KEY" });
    ns.create("Secret", "keys", json!({ "stringData": secret }))
        .await;
    let keys = json!({ "secretRef": { "name": "keys" } });
    ns.create(
        "AlertProvider",
        "chat",
        json!({ "spec": merged(json!({ "type": "slack" }), keys.clone()) }),
    )
    .await;
    let alert = |name, provider| json!({ "name": name, "severity": "error", "providerRef": { "name": provider } });
    let analysis = json!({ "alerts": [alert("on-call", "chat"), alert("lost", "missing")], "webhooks": [check.hook_with("rollout", keys)] });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;

    app.release(2).await;
    app.ends(Reason::ChecksFailed).await;
    chat.called(1).await;
    chat.reply(Reply::Approve);
    let posted = chat.called(2).await.remove(1).payload;
    assert_mentions(
        posted["attachments"][0]["text"].as_str().unwrap(),
        "rollout hook \"test\": HTTP 403: not approved",
    );
    assert_mentions(
        &app.event(Reason::AlertFailed).await.to_string(),
        "missing: it does not exist",
    );
    let headers = &check.calls()[0].headers;
    assert_eq!(headers["authorization"], "Bearer T0KEN");
    assert!(headers.contains_key("x-serin-signature-256"));
    let told = json!([
        app.statuses(),
        ns.list("Event", "").await,
        controller_log(SHARED_NAMESPACE)
    ]);
    assert!(!told.to_string().contains("T0KEN"));
}

#[tokio::test]
async fn every_series_and_dashboard_query_has_data_and_a_canarys_series_go_with_it() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Approve).await;
    let metric = json!({ "name": "seven", "query": "vector(7)", "thresholdRange": { "min": 1 } });
    let analysis = json!({ "metrics": [merged(metric, json!({ "interval": "1s" }))], "webhooks": [gate.hook("confirm-promotion")] });
    ns.create("Deployment", "shop", deployment("shop")).await;
    let app = App::canary(
        &ns,
        "release",
        json!({ "targetRef": { "name": "shop" }, "analysis": analysis }),
    )
    .await;
    app.initialized().await;
    let target = App::watch(&ns, "shop").await;
    target.release(2).await;
    app.ends(Reason::Promoted).await;
    gate.reply(Reply::Refuse);
    target.release(3).await;
    app.at_gate("confirm-promotion").await;

    let own = format!("namespace=\"{}\"", ns.name);
    let counted = "name=\"shop\",deployment_strategy=\"canary\",analysis_status=\"completed\"";
    let mut queries = [
        "flagger_info{mesh_provider=\"istio\"} == 1".into(),
        format!("flagger_canary_total{{{own}}} == 1"),
        format!("flagger_canary_status{{{own},name=\"shop\"}} == 1"),
        format!("flagger_canary_weight{{{own},workload=\"shop-primary\"}} == 50"),
        format!("flagger_canary_duration_seconds_bucket{{{own},name=\"shop\",le=\"+Inf\"}} > 1"),
        format!("flagger_canary_metric_analysis{{{own},metric=\"seven\"}} == 7"),
        format!("flagger_canary_successes_total{{{own},{counted}}} == 1"),
        format!("flagger_canary_failures_total{{{own},{counted}}} == 0"),
        format!("3000 < serin_canary_seconds_to_deadline{{{own},name=\"release\"}} < 3600"),
    ]
    .to_vec();
    let dashboard: Value =
        serde_json::from_str(include_str!("../../charts/serin/files/dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        queries.push(
            query
                .replace("$namespace", &ns.name)
                .replace("$__rate_interval", "5m"),
        );
    }
    for query in queries {
        eventually(&query, async || !series(&query).await.is_empty()).await;
    }

    ns.delete("Canary", "release").await;
    let any = format!("{{__name__=~\"(flagger|serin)_.*\",{own}}}");
    eventually("its series to go", async || series(&any).await.is_empty()).await;
}
