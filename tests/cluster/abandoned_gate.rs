//! The report behind Serin: a `confirm-promotion` hook with `timeout: 2m` that never approves.

use crate::support::*;

const NAME: &str = "sampleapp-sampleapp";
const QUERY: &str = r#"100
  * sum(rate(http_request_duration_seconds_count{kubernetes_namespace="{{ namespace }}",
      kubernetes_pod_name!~"{{ target }}-primary-.*", status=~"[23].."}[{{ interval }}]))
  / sum(rate(http_request_duration_seconds_count{kubernetes_namespace="{{ namespace }}",
      kubernetes_pod_name!~"{{ target }}-primary-.*"}[{{ interval }}]))"#;

#[tokio::test]
async fn the_reported_canary_fails_two_minutes_after_reaching_its_gate() {
    let ns = Namespace::named("testnamespace").await.into_managed();
    let approvals = Endpoint::new(Reply::Refuse).await;
    let load_tester = Endpoint::new(Reply::Approve).await;
    let canary = include_str!("../fixtures/stuck-promotion.yaml")
        .replace("http://approvals.testnamespace", &approvals.url)
        .replace("http://flagger-loadtester.flagger", &load_tester.url);

    let mut target = deployment(NAME);
    target["spec"]["template"]["metadata"]["annotations"]["prometheus.io/port"] = json!("80");
    container(&mut target)["ports"][0]["containerPort"] = json!(80);
    container(&mut target)["env"][0] = json!({ "name": "PORT", "value": "80" });
    let provider = json!({ "type": "prometheus", "address": PROMETHEUS });
    let template = json!({ "spec": { "provider": provider, "query": QUERY } });
    ns.create("Deployment", NAME, target).await;
    ns.create("HorizontalPodAutoscaler", NAME, autoscaler(NAME, 1, 2))
        .await;
    ns.create("MetricTemplate", "sampleapp", template).await;
    let app = App::watch(&ns, NAME).await;
    ns.create("Canary", NAME, serde_saphyr::from_str(&canary).unwrap())
        .await;
    app.initialized().await;

    app.release_with(2, &[("PORT", "80")]).await;
    app.weight(10).await;
    // The lab has no Istio to send the canary its share, so this stands in for the load test.
    let _load = Traffic::to(&format!("http://{NAME}-canary.testnamespace/"));
    for weight in [20, 30, 40] {
        app.weight(weight).await;
    }
    let gate = app.at_gate("confirm-promotion").await;
    assert_eq!(gate.deadline, gate.since + seconds(120));
    app.phase(Phase::WaitingPromotion).await;
    assert_eq!(app.route_weights().await, [60, 40]);

    let rollout = app.expires(Reason::GateTimedOut).await;
    assert_eq!(rollout.end.since(gate.since).as_secs(), 120);
    app.rests_on(1).await;
    assert_eq!(app.status().phase, Some(Phase::Failed));
    assert!(
        approvals.calls().len() >= 3,
        "asked on arrival, after 1m and before expiry"
    );
    assert!(load_tester.calls().len() >= 4, "called at each step");
}
