//! The chart's tester in a rollout of an app that has no users.

use serin::api::CanaryStatus;

use crate::support::*;

async fn post(url: &str, body: &Value) -> String {
    let client = reqwest::Client::builder()
        .tls_certs_only([])
        .timeout(seconds(30))
        .build()
        .unwrap();
    let response = client.post(url).json(body).send().await.unwrap();
    format!(
        "{} {}",
        response.status().as_u16(),
        response.text().await.unwrap()
    )
}

#[tokio::test]
async fn its_load_promotes_a_canary_through_the_hooks_of_flaggers_tutorials() {
    let ns = Namespace::unmanaged().await;
    let values = "--set=tester.enabled=true,tester.name=flagger-loadtester,tester.resources.requests.cpu=10m";
    let _controller = Controller::confined(&ns, &[values]);
    let url = format!("http://flagger-loadtester.{}", ns.name);
    let hook = |kind, path: &str, metadata| json!({ "name": kind, "type": kind, "url": format!("{url}{path}"), "metadata": metadata });
    let hey = format!(
        "hey -z 10m -q 10 -c 2 -host {} http://{NODE}/",
        host(&ns, "shop")
    );
    let webhooks = [
        hook(
            "pre-rollout",
            "/",
            json!({ "type": "bash", "cmd": "curl -sd 'test' http://shop-canary:80/token | grep shop" }),
        ),
        hook("rollout", "/", json!({ "cmd": hey })),
        hook("confirm-promotion", "/gate/check", json!({})),
    ];
    let metric = merged(success_rate(), json!({ "interval": "5s" }));
    let analysis = json!({ "interval": "2s", "threshold": 3, "webhooks": webhooks, "metrics": [metric], "minRequests": 30, "counters": { "lag": "2s" } });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;
    let load_ends = async || {
        let metrics = format!("{url}/metrics");
        eventually("the load to stop", async || {
            post(&metrics, &json!({}))
                .await
                .contains("serin_tester_tasks 0\n")
        })
        .await;
    };

    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    assert_mentions(
        &post(&format!("{url}/metrics"), &json!({})).await,
        "serin_tester_tasks 1\n",
    );
    let by_hand = json!({ "name": "shop", "namespace": ns.name });
    assert_eq!(post(&format!("{url}/gate/open"), &by_hand).await, "202 ");
    let promoted = app.ends(Reason::Promoted).await;
    assert!(promoted.requests >= Some(30), "{promoted:?}");
    load_ends().await;
    measured(&format!(
        "the load stopped {:?} after the verdict",
        Timestamp::now().since(promoted.end)
    ));

    app.release(3).await;
    let is_refused = |status: &CanaryStatus| {
        status
            .waiting
            .iter()
            .any(|it| it.last_answer.as_deref() == Some("HTTP 403: Forbidden"))
    };
    app.until("the gate to refuse the next revision", |status| {
        status.attempt == 2 && is_refused(status)
    })
    .await;
    assert_eq!(
        post(&format!("{url}/gate/check"), &by_hand).await,
        "403 Forbidden"
    );
    ns.serin("abort shop").succeeds().await;
    load_ends().await;
    app.rests_on(2).await;
    app.ends(Reason::Aborted).await;

    let load = |kind| hook(kind, "/", json!({ "type": "load", "rate": "20" }));
    let analysis = json!({ "webhooks": [load("pre-rollout"), load("rollout")], "metrics": null, "minRequests": null, "counters": null, "threshold": 1, "interval": "6s" });
    app.edit(json!({ "analysis": analysis })).await;
    app.release_with(4, &[("FAIL_EVERY", "5")]).await;
    assert_mentions(
        &app.ends(Reason::ChecksFailed).await.message,
        "The last got status 500",
    );
    load_ends().await;
}
