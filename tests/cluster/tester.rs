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

fn install_tester<'a>(ns: &'a Namespace, more: &str) -> (Controller<'a>, String) {
    let values = "--set=tester.enabled=true,tester.name=tester,tester.resources.requests.cpu=10m";
    let controller = Controller::confined(ns, &[&format!("{values}{more}")]);
    (controller, format!("http://tester.{}", ns.name))
}

fn is_held_by(status: &CanaryStatus, answer: &str) -> bool {
    let mut answers = status.waiting.iter().flat_map(|it| &it.last_answer);
    status.reason == Some(Reason::WaitingForHook) && answers.any(|it| it.contains(answer))
}

#[tokio::test]
async fn a_tester_that_is_full_or_restarts_neither_blames_nor_passes_a_release() {
    let ns = Namespace::unmanaged().await;
    let (_controller, url) = install_tester(&ns, ",tester.maxTasks=1");
    let metadata = json!({ "type": "load", "rate": "20" });
    let load = json!({ "name": "load", "url": url, "metadata": metadata });
    let analysis = json!({ "interval": "2s", "threshold": 1, "webhooks": [load] });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;
    ns.until_ready("tester", 1).await;
    let hey = format!("hey -z 5m -q 1 -c 1 http://shop.{}/", ns.name);
    let others = json!({ "name": "cart", "namespace": ns.name, "metadata": { "cmd": hey } });
    let fill = http_client().post(&url).json(&others);
    eventually("another's task", async || send(&fill).await.status == 202).await;

    app.release_with(2, &[("FAIL_EVERY", "2")]).await;
    let weight = app
        .until("a hold", |it| is_held_by(it, "--max-tasks"))
        .await
        .canary_weight;
    ns.kubectl("scale deployment tester --replicas=0").unwrap();
    app.until("an outage", |it| {
        is_held_by(it, "the tester is not available")
    })
    .await;
    ns.kubectl("scale deployment tester --replicas=1").unwrap();

    let message = app.ends(Reason::ChecksFailed).await.message;
    assert_mentions(&message, "The last got status 500");
    assert!(
        app.statuses()
            .iter()
            .any(|it| is_held_by(it, "no responses to judge"))
    );
    assert_eq!(app.weights().into_iter().max(), Some(weight));
}

#[tokio::test]
async fn a_retry_inherits_no_switch_and_no_task_opens_one() {
    let ns = Namespace::unmanaged().await;
    let (_controller, url) = install_tester(&ns, "");
    let hook = |kind, path| json!({ "name": kind, "type": kind, "url": format!("{url}/{path}") });
    let webhooks = [
        hook("confirm-rollout", "gate/check"),
        hook("rollback", "rollback/check"),
        json!({ "name": "person", "type": "confirm-promotion" }),
    ];
    let app = App::start(&ns, with_hooks(&webhooks)).await;
    ns.until_ready("tester", 1).await;
    let by_hand = json!({ "name": "shop", "namespace": ns.name });
    let call = async |path: &str| post(&format!("{url}/{path}"), &by_hand).await;
    let is_refused_in = |attempt| {
        move |status: &CanaryStatus| {
            let mut answers = status.waiting.iter().flat_map(|it| &it.last_answer);
            status.attempt == attempt && answers.any(|it| it == "HTTP 403: Forbidden")
        }
    };

    app.release(2).await;
    app.until("a closed gate", is_refused_in(1)).await;
    let pod = ns.list("Pod", "app.kubernetes.io/name=serin-tester").await;
    let pod = format!("{}:8080", pod[0]["status"]["podIP"].as_str().unwrap());
    for address in ["localhost:8080", &pod] {
        let line = format!("curl -f -d '{by_hand}' {address}/gate/open");
        let task = json!({ "name": "cart", "namespace": "other", "metadata": { "type": "bash", "cmd": line } });
        assert_eq!(post(&url, &task).await, "500 curl failed: status 403");
    }
    assert_eq!(call("gate/check").await, "403 Forbidden");

    assert_eq!(call("gate/open").await, "202 ");
    app.at_gate("confirm-promotion").await;
    assert_eq!(call("rollback/open").await, "202 ");
    app.ends(Reason::RollbackRequested).await;
    app.rests_on(1).await;
    assert_mentions(&call("rollback/open").await, "409 no such rollout");

    ns.serin("retry shop").succeeds().await;
    app.until("the retry at a closed gate", is_refused_in(2))
        .await;
    assert_eq!(call("gate/open").await, "202 ");
    let is_at_the_end =
        |it: &CanaryStatus| it.attempt == 2 && it.phase == Some(Phase::WaitingPromotion);
    app.until("the retry's last gate", is_at_the_end).await;
    ns.serin("approve shop").succeeds().await;
    app.ends(Reason::Promoted).await;
}
