//! `serin run` as a process: its probes, logs, flags, shutdown and cost at rest.

use std::process::Stdio;

use crate::support::*;

#[tokio::test]
async fn answers_its_probes_logs_json_and_exits_cleanly_during_a_call() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let address = controller.pod().await["status"]["podIP"].take();
    for probe in ["healthz", "readyz"] {
        let url = format!("http://{}:8080/{probe}", address.as_str().unwrap());
        assert_eq!(http_client().get(url).send().await.unwrap().status(), 200);
    }

    let hook = Endpoint::new(Reply::Hang).await;
    let slow = hook.hook_with("pre-rollout", json!({ "timeout": "1h" }));
    let app = App::start(&ns, with_hooks(&[slow])).await;
    app.release(2).await;
    hook.called(1).await;
    let log = controller.log();
    let about = |line: &str| {
        serde_json::from_str::<Value>(line)
            .ok()
            .filter(|entry| entry["reason"] == "RolloutStarted")
    };
    let started = log.lines().find_map(about).unwrap();
    assert_eq!(
        [&started["namespace"], &started["canary"]],
        [ns.name.as_str(), "shop"]
    );
    for line in log.lines() {
        let entry: Value = serde_json::from_str(line).expect(line);
        assert!(entry["level"].is_string(), "{line}");
    }

    hook.reply(Reply::Approve);
    controller.signal("SIGTERM").await;
    assert_eq!(controller.first_exit().await["exitCode"], 0);
    app.ends(Reason::Promoted).await;
}

#[tokio::test]
async fn takes_its_scope_provider_and_gate_limits_from_the_chart() {
    let ns = Namespace::unmanaged().await;
    let elsewhere = Namespace::named("out-of-scope").await;
    let outsider = App::canary(&elsewhere, "shop", json!({})).await;
    let limits = "--set=gateDeadline=6s,startGateDeadline=2h,gateTimeoutPerRequest=true";
    let _controller = Controller::confined(&ns, &[limits, "--set=meshProvider=gatewayapi:v1"]);
    let start = Endpoint::new(Reply::Refuse).await;
    let promotion = Endpoint::new(Reply::Refuse).await;
    let hooks = with_hooks(&[
        start.hook("confirm-rollout"),
        promotion.hook_with("confirm-promotion", json!({ "timeout": "1s" })),
    ]);
    let app = App::start(&ns, merged(hooks, json!({ "provider": null }))).await;
    assert!(ns.get("HTTPRoute", "shop").await.is_object());

    app.release(2).await;
    let waiting = app.at_gate("confirm-rollout").await;
    assert_eq!(waiting.deadline, waiting.since + seconds(7200));
    start.reply(Reply::Approve);
    let waiting = app.at_gate("confirm-promotion").await;
    assert_eq!(waiting.deadline, waiting.since + seconds(6));
    app.expires(Reason::GateTimedOut).await;
    assert!(outsider.statuses().is_empty());

    let kuma = App::canary(&ns, "meshed", routed_by("kuma")).await;
    let refusal = kuma.reason(Reason::InvalidSpec).await.message.unwrap();
    assert_mentions(&refusal, "spec.provider: kuma writes a cluster-scoped");
}

#[tokio::test]
async fn makes_no_request_while_canaries_rest() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let (_initialized, succeeded, failed) = tokio::join!(
        App::start_from(&ns, deployment("initialized"), json!({})),
        App::start_from(&ns, deployment("succeeded"), json!({})),
        async {
            let check = Endpoint::new(Reply::Refuse).await.hook("rollout");
            App::start_from(&ns, deployment("failed"), with_hooks(&[check])).await
        },
    );
    succeeded.release(2).await;
    failed.release(2).await;
    succeeded.ends(Reason::Promoted).await;
    failed.ends(Reason::ChecksFailed).await;
    failed.at_rest().await;
    // Status follows the replica counts until the last pod has gone.
    let only_primaries = async || ns.list("Pod", "app").await.len() == 3;
    eventually("the other pods to end", only_primaries).await;

    // The API server ends each watch after some minutes, which is no request of Serin's.
    let requests = || {
        let mut requests = controller.requests();
        requests.retain(|request| !request.starts_with("watch "));
        requests
    };
    let before = requests().len();
    assert!(before > 0, "the audit log does not see the controller");
    sleep_until(Timestamp::now() + seconds(65)).await;
    let during = requests().split_off(before);
    measured(&format!(
        "{before} API requests at work, {} in 65s at rest",
        during.len()
    ));
    assert!(during.is_empty(), "{during:#?}");
}

#[tokio::test]
async fn runs_outside_the_cluster_with_a_kubeconfig() {
    let ns = Namespace::unmanaged().await;
    let serin = || {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_serin"));
        command.env_remove("KUBECONFIG").kill_on_drop(true);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    let kubeconfig = format!("--kubeconfig={}", lab_file("kubeconfig").display());
    let applied = serin()
        .args(["crds", "--apply", &kubeconfig])
        .status()
        .await;
    assert!(applied.unwrap().success());
    let run = ["run", &kubeconfig, "--namespace", &ns.name, "--port=18080"];
    let _controller = serin().args(run).spawn().unwrap();

    let app = App::start(&ns, json!({})).await;
    let ready = http_client()
        .get("http://127.0.0.1:18080/readyz")
        .send()
        .await;
    assert_eq!(ready.unwrap().status(), 200);
    app.release(2).await;
    app.ends(Reason::Promoted).await;
}
