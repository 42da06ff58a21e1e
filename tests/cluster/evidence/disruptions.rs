//! What others do to a rollout's pods, routes and templates gives no wrong verdict.

use crate::commands::manual_gate;
use crate::support::*;

/// Through the Eviction API, as a drain of its node does.
async fn evict_canary(ns: &Namespace) {
    let pods = ns.list("Pod", "app=shop").await;
    let is_canary = |pod: &&Value| pod["spec"]["containers"][0]["image"] == "lab.invalid/app:2";
    let name = pods.iter().find(is_canary).unwrap()["metadata"]["name"].as_str();
    let eviction =
        json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name } });
    (ns.api("Pod"))
        .create_subresource::<_, Value>("eviction", name.unwrap(), &Default::default(), &eviction)
        .await
        .unwrap();
}

#[tokio::test]
async fn an_evicted_canary_is_not_blamed_and_one_that_fails_its_probe_is() {
    let ns = Namespace::managed().await;
    let strict = json!({ "analysis": { "threshold": 1 } });
    let app = App::start(&ns, merged(manual_gate(), strict)).await;
    let health = Endpoint::new(Reply::Approve).await;
    let port: u16 = health.url.rsplit(':').next().unwrap().parse().unwrap();
    let probe = json!({ "httpGet": { "host": NODE, "port": port } });
    let container = json!({ "image": "lab.invalid/app:2", "readinessProbe": probe });
    app.release_pod(json!({}), container).await;
    app.at_gate("confirm-promotion").await;
    evict_canary(&ns).await;
    app.weight(0).await;
    assert_eq!(app.weight(50).await.failed_checks, 0);

    health.reply(Reply::Unavailable);
    assert_mentions(
        &app.ends(Reason::ChecksFailed).await.message,
        "lost all its ready pods",
    );
}

#[tokio::test]
async fn a_broken_template_holds_a_step_and_a_deleted_route_stops_no_check() {
    let ns = Namespace::managed().await;
    let template = |query: &str| {
        let provider = json!({ "type": "prometheus", "address": PROMETHEUS });
        json!({ "spec": { "provider": provider, "query": query } })
    };
    ns.create("MetricTemplate", "shared", template("vector(0)"))
        .await;
    ns.create("Deployment", "shop", deployment("shop")).await;
    let port = json!({ "name": "http", "port": 80, "targetPort": 8080 });
    let service = json!({ "spec": { "selector": { "app": "shop" }, "ports": [port] } });
    ns.create("Service", "shop", service).await;
    let names = ["first", "second"];
    for name in names {
        let route = json!({ "spec": {
            "parentRefs": [{ "name": "gateway", "namespace": "default" }],
            "hostnames": [host(&ns, name)],
            "rules": [{ "backendRefs": [{ "name": "shop", "port": 80 }] }],
        }});
        ns.create("HTTPRoute", name, route).await;
    }
    let metric = json!({ "name": "errors", "templateRef": { "name": "shared" }, "interval": "1s", "threshold": 1 });
    let changes = json!({
        "routeRefs": names.map(|name| json!({ "kind": "HTTPRoute", "name": name })),
        "service": { "hosts": null, "gatewayRefs": null },
        "analysis": { "metrics": [metric] },
    });
    let app = App::canary(&ns, "shop", merged(manual_gate(), changes)).await;
    app.initialized().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;

    let set_query = async |query| ns.patch("MetricTemplate", "shared", template(query)).await;
    let last_word = |status: &serin::api::CanaryStatus| status.checks[0].message.clone();
    set_query("vector({{ zero }})").await;
    let held = app
        .until("the fault", |s| {
            s.phase == Some(Phase::Failed) || last_word(s).is_some()
        })
        .await;
    assert_eq!(held.phase, Some(Phase::WaitingPromotion));
    assert_mentions(&last_word(&held).unwrap(), "shared: spec.query");
    set_query("vector(0)").await;
    app.until("a value", |s| last_word(s).is_none()).await;

    ns.delete("HTTPRoute", "second").await;
    app.until("the loss", |s| {
        json!(s).to_string().contains("second does not exist")
    })
    .await;
    // A round that was under way would end in any case, and count one of the two failures.
    set_query("vector(5)").await;
    app.ends(Reason::ChecksFailed).await;
    app.at_rest().await;
    let rules = ns.get("HTTPRoute", "first").await["spec"]["rules"].take();
    assert_eq!(rules[0]["backendRefs"][0]["name"], "shop");
}
