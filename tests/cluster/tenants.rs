//! What one Canary's author can do to others, and the flags that limit it.

use futures::StreamExt;

use crate::support::*;

/// A Canary that needs no pods.
async fn on_a_service(ns: &Namespace, name: &str, analysis: Value) -> Value {
    let spec =
        json!({ "type": "ExternalName", "externalName": "v1.test", "ports": [{ "port": 80 }] });
    ns.create("Service", name, json!({ "spec": spec })).await;
    let target =
        json!({ "targetRef": { "apiVersion": "v1", "kind": "Service" }, "analysis": analysis });
    merged(routed_by("istio"), target)
}

async fn start<'a>(ns: &'a Namespace, name: &str, analysis: Value) -> App<'a> {
    let app = App::canary(ns, name, on_a_service(ns, name, analysis).await).await;
    app.initialized().await;
    app
}

async fn release(ns: &Namespace, name: &str) {
    ns.patch(
        "Service",
        name,
        json!({ "spec": { "externalName": "v2.test" } }),
    )
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_a_hundred_hanging_or_endless_hooks_delay_no_deadline() {
    let ns = Namespace::unmanaged().await;
    let _controller = Process::start(&ns, "");
    let mut hogs = Vec::new();
    for reply in [Reply::Hang, Reply::Trickle, Reply::Flood] {
        hogs.push(Endpoint::new(reply).await);
    }
    let hog = async |index: usize| {
        let hook = hogs[index % 3].hook_with("confirm-rollout", json!({ "timeout": "10m" }));
        let name = format!("hog-{index}");
        let spec = merged(
            canary_spec(&ns, &name),
            on_a_service(&ns, &name, json!({ "webhooks": [hook] })).await,
        );
        ns.create("Canary", &name, json!({ "spec": spec })).await;
        ns.until("Canary", &name, "/status/phase", json!("Initialized"))
            .await;
        release(&ns, &name).await;
    };
    futures::stream::iter(0..100)
        .for_each_concurrent(25, hog)
        .await;
    for hog in &hogs {
        hog.called(33).await;
    }
    let (closed, open) = (
        Endpoint::new(Reply::Refuse).await,
        Endpoint::new(Reply::Approve).await,
    );
    let gate = closed.hook_with("confirm-promotion", json!({ "deadline": "3s" }));
    let victim = start(
        &ns,
        "victim",
        json!({ "webhooks": [open.hook("rollout"), gate] }),
    )
    .await;
    release(&ns, "victim").await;
    victim.expires(Reason::GateTimedOut).await;
    assert_eq!(victim.status().failed_checks, 0);
}

#[tokio::test]
async fn a_hook_whose_secret_cannot_be_read_holds_the_weight_and_fails_no_check() {
    let (ns, proxy) = (Namespace::unmanaged().await, Proxy::new(1).await);
    let _controller = Process::start(&ns, &proxy.flag());
    ns.create("Secret", "login", json!({ "stringData": { "token": "a" } }))
        .await;
    let check = Endpoint::new(Reply::Approve).await;
    let hook = check.hook_with("rollout", json!({ "secretRef": { "name": "login" } }));
    let app = start(&ns, "shop", json!({ "threshold": 1, "webhooks": [hook] })).await;
    proxy.set(Fault::Failing("secrets/login"));
    release(&ns, "shop").await;
    says(&app, "cannot read Secret login").await;
    assert!(check.calls().is_empty());
    proxy.set(Fault::None);
    app.ends(Reason::Promoted).await;
    assert_eq!(app.status().failed_checks, 0);
}

#[tokio::test]
async fn a_hook_outside_the_allow_list_is_not_called() {
    let ns = Namespace::unmanaged().await;
    let _controller = Process::start(&ns, "--allowed-destinations=127.0.0.1,*.example.com");
    let check = Endpoint::new(Reply::Approve).await;
    let app = start(&ns, "shop", json!({ "webhooks": [check.hook("rollout")] })).await;
    release(&ns, "shop").await;
    assert_mentions(
        &app.ends(Reason::ChecksFailed).await.message,
        "--allowed-destinations",
    );
    assert!(check.calls().is_empty());
}

#[tokio::test]
async fn forbidding_other_namespaces_rolls_back_a_rollout_that_uses_one() {
    let ns = Namespace::unmanaged().await;
    let lenient = Process::start(&ns, "");
    let metric = json!({ "name": "a", "templateRef": { "name": "a", "namespace": "default" } });
    let app = start(&ns, "shop", json!({ "metrics": [metric] })).await;
    release(&ns, "shop").await;
    app.weight(50).await;
    drop(lenient);
    let _strict = Process::start(&ns, "-no-cross-namespace-refs");
    assert_mentions(
        &app.ends(Reason::InvalidSpec).await.message,
        "templateRef.namespace",
    );
    app.at_rest().await;
    assert_eq!(app.route_weights().await, [100, 0]);
}

#[tokio::test]
async fn flaggers_flags_and_variables_work() {
    let ns = Namespace::unmanaged().await;
    let (mesh, own) = (Proxy::new(1).await, Proxy::new(1).await);
    let (chat, events) = (
        Endpoint::new(Reply::Approve).await,
        Endpoint::new(Reply::Approve).await,
    );
    let mut command = std::process::Command::new(SERIN);
    command.env("SLACK_URL", format!("{}/variable", chat.url));
    let flags = format!(
        "-namespace {} -kubeconfig={} -kubeconfig-service-mesh={} -slack-url={}/flag -slack-channel=a \
         -event-webhook={} -cluster-name eu-1 -selector-labels=tier -include-label-prefix=team -threadiness=4",
        ns.name, own.kubeconfig, mesh.kubeconfig, chat.url, events.url
    );
    let controller = Process::of(command, &flags);
    let tier = json!({ "app": null, "tier": "web" });
    let labels = json!({
        "metadata": { "labels": { "team": "a", "other": "b" } },
        "spec": { "selector": { "matchLabels": tier }, "template": { "metadata": { "labels": tier } } },
    });
    const HPA: &str = "HorizontalPodAutoscaler";
    let annotations = json!({ "metadata": { "annotations": labels["metadata"]["labels"] } });
    ns.create(HPA, "shop", merged(autoscaler("shop", 1, 2), annotations))
        .await;
    let scaled =
        json!({ "autoscalerRef": { "apiVersion": "autoscaling/v2", "kind": HPA, "name": "shop" } });
    let app = App::start_from(&ns, merged(deployment("shop"), labels), scaled).await;
    let copied = ns.get(HPA, "shop-primary").await["metadata"]["annotations"].take();
    assert_eq!(json!([copied["team"], copied["other"]]), json!(["a", null]));

    let labels = app.primary().await["metadata"]["labels"].take();
    assert_eq!(
        json!([labels["tier"], labels["team"], labels["other"]]),
        json!(["web-primary", "a", null])
    );
    let alert = chat.called(1).await.remove(0);
    assert_eq!(
        (
            &*alert.kind,
            &alert.payload["attachments"][0]["fields"][0]["value"]
        ),
        ("variable", &json!("eu-1"))
    );
    assert_eq!(events.called(1).await[0].payload["name"], "shop");
    // Istio's DestinationRules bear on a route of Gateway API too.
    let is_route =
        |line: &String| line.contains("gateway.networking") || line.contains("networking.istio");
    let all = |proxy: &Proxy| proxy.requests(Timestamp::default());
    assert!(all(&mesh).iter().all(is_route) && !all(&own).iter().any(is_route));
    assert!(ns.get("HTTPRoute", "shop").await["metadata"]["ownerReferences"].is_null());
    assert_mentions(&controller.log(), "--threadiness is a flag of Flagger's");
}
