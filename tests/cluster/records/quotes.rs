//! Plants values in Secrets, sends them in by each way that Serin quotes, and searches all that it
//! writes and sends.

use std::collections::BTreeSet;
use std::path::PathBuf;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::any;
use kube::api::Patch;
use serin::api::CanaryStatus;

use super::until_record_has_ended;
use crate::dashboard::Dashboard;
use crate::support::*;

/// Each planted value begins with this, so a search also finds one that was cut short.
const MARK: &str = "plant";
/// Looks like no credential, so only its Secret gives it away.
const VALUE: &str = "plantedwithoutanydigit";

/// A server whose every answer has [`VALUE`].
async fn talkative_server() -> String {
    let refusal = |who| any(async move || (StatusCode::FORBIDDEN, format!("{who} saw {VALUE}")));
    let warning = json!({ "status": "success", "warnings": [format!("backend saw {VALUE}")] });
    let router = Router::new()
        .route("/gate", refusal("gate"))
        .route("/event", refusal("listener"))
        .fallback(async move || warning.to_string());
    format!("http://{}", serve_in_background(NODE, router).await)
}

fn gate(server: &str) -> Value {
    json!({ "name": "ask", "type": "confirm-rollout", "url": format!("{server}/gate"), "deadline": "10m" })
}

async fn says(app: &App<'_>, words: &str) {
    let has_them = |status: &CanaryStatus| json!(status).to_string().contains(words);
    app.until(words, has_them).await;
}

async fn ends_by_abort(ns: &Namespace, app: &App<'_>) {
    ns.serin(&format!("abort {}", app.name)).succeeds().await;
    app.ends(Reason::Aborted).await;
}

fn script(text: &str, secret: &str) -> Value {
    json!({
        "image": "lab.invalid/busybox:1",
        "command": ["/bin/sh", "-c", text],
        "envFrom": [{ "secretRef": { "name": secret } }],
    })
}

/// Refuses the pods of version 2 of the app `edge`, and every edit of its HTTPProxy.
struct Policy(PathBuf);

impl Policy {
    fn install(ns: &Namespace) -> Self {
        let rule = |group, resource, operation| json!({ "apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": [operation] });
        let rules = [
            rule("", "pods", "CREATE"),
            rule("projectcontour.io", "httpproxies", "UPDATE"),
        ];
        let here = json!({ "matchLabels": { "kubernetes.io/metadata.name": ns.name } });
        let validations = json!([
            { "expression": "object.kind != 'HTTPProxy'", "message": format!("the route's policy saw {VALUE}") },
            {
                "expression": "object.kind != 'Pod' || !object.metadata.generateName.startsWith('edge') || object.spec.containers[0].image != 'lab.invalid/app:2'",
                "message": format!("the pods' policy saw {VALUE}"),
            },
        ]);
        let scope = json!({ "resourceRules": rules, "namespaceSelector": here });
        let object = |kind, spec| json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": ns.name }, "spec": spec });
        let items = [
            object(
                "ValidatingAdmissionPolicy",
                json!({ "matchConstraints": scope, "validations": validations }),
            ),
            object(
                "ValidatingAdmissionPolicyBinding",
                json!({ "policyName": ns.name, "validationActions": ["Deny"] }),
            ),
        ];
        let path = ns.folder().join("policy.json");
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": items });
        std::fs::write(&path, list.to_string()).unwrap();
        kubectl(&format!("apply --filename={}", path.display())).unwrap();
        Self(path)
    }
}

impl Drop for Policy {
    fn drop(&mut self) {
        let _ = kubectl(&format!("delete --filename={}", self.0.display()));
    }
}

/// A termination message, a crashed container's log and a probe.
async fn through_pods<'a>(ns: &'a Namespace, listening: Value) -> App<'a> {
    let changes = merged(listening, json!({ "failFast": true }));
    let app = App::start(ns, changes).await;
    let probe = json!({ "httpGet": null, "exec": { "command": ["/bin/sh", "-c", "echo probe saw $PLAIN; false"] }, "failureThreshold": 1 });
    let mut unready = script("trap exit TERM; sleep 300 & wait", "app");
    unready["readinessProbe"] = probe;
    app.release_pod(json!({}), unready).await;
    says(&app, "probe saw").await;
    ends_by_abort(ns, &app).await;

    // The last value lies across the place where a quote is cut.
    let words = r#"echo field $(echo $JSON | cut -d'"' -f6) at redis://:$(echo pla)nted@cache; printf '%0193d' 0; echo " $PLAIN"; exit 3"#;
    let policy = json!({ "terminationMessagePolicy": "FallbackToLogsOnError" });
    app.release_pod(json!({}), merged(script(words, "app"), policy))
        .await;
    app.ends(Reason::CanaryNotReady).await;
    app
}

/// A gate, an event hook, a Job's log and a metric's backend.
async fn through_calls<'a>(ns: &'a Namespace, server: &str, listening: Value) -> App<'a> {
    let words = "echo job saw $OWN with Bearer $(echo pla)ntedtoken; exit 1";
    let container = merged(script(words, "job"), json!({ "name": "test" }));
    let pod = json!({ "restartPolicy": "Never", "automountServiceAccountToken": false, "containers": [container] });
    let spec = json!({ "schedule": "@yearly", "suspend": true, "jobTemplate": { "spec": { "template": { "spec": pod } } } });
    ns.create("CronJob", "smoke", json!({ "spec": spec })).await;
    let hooks = [
        gate(server),
        json!({ "name": "smoke", "type": "pre-rollout", "jobRef": { "name": "smoke" } }),
        json!({ "name": "listener", "type": "event", "url": format!("{server}/event") }),
        listening["analysis"]["webhooks"][0].clone(),
    ];
    let changes = merged(
        with_hooks(&hooks),
        json!({ "analysis": { "threshold": 1 } }),
    );
    let app = App::start_from(ns, deployment("cart"), changes).await;
    app.release(2).await;
    says(&app, "gate saw").await;
    ns.serin("approve cart").succeeds().await;
    app.ends(Reason::ChecksFailed).await;

    let spec = json!({ "provider": { "type": "prometheus", "address": server }, "query": "up" });
    ns.create("MetricTemplate", "up", json!({ "spec": spec }))
        .await;
    let metric =
        json!({ "name": "up", "templateRef": { "name": "up" }, "thresholdRange": { "min": 1 } });
    let checks = json!({ "analysis": { "metrics": [metric], "threshold": 100 } });
    app.edit(merged(listening, checks)).await;
    app.release(3).await;
    says(&app, "backend saw").await;
    ends_by_abort(ns, &app).await;
    app
}

async fn report_as_contour(ns: &Namespace, is_valid: &str) {
    let condition = json!({
        "type": "Valid",
        "status": is_valid,
        "reason": "Checked",
        "message": format!("gateway saw {VALUE}"),
        "lastTransitionTime": Timestamp::now().to_string(),
    });
    let patch = Patch::Merge(json!({ "status": { "conditions": [condition] } }));
    let (proxies, options) = (ns.api("HTTPProxy"), Default::default());
    let report = async || proxies.patch_status("edge", &options, &patch).await.is_ok();
    eventually("the HTTPProxy", report).await;
}

/// Admission, of a pod and of a write of Serin's, and a gateway's condition.
async fn through_the_cluster<'a>(ns: &'a Namespace, listening: Value) -> App<'a> {
    let changes = merged(listening, routed_by("contour"));
    ns.create("Deployment", "edge", deployment("edge")).await;
    let app = App::canary(ns, "edge", changes).await;
    report_as_contour(ns, "True").await;
    app.initialized().await;
    let policy = Policy::install(ns);
    let probe = "label httpproxy edge probe=1 --dry-run=server";
    eventually("the policy", async || ns.kubectl(probe).is_err()).await;
    app.release(2).await;
    says(&app, "pods' policy saw").await;
    app.release(3).await;
    app.ends(Reason::Superseded).await;
    says(&app, "route's policy saw").await;
    drop(policy);
    app.ends(Reason::Promoted).await;
    app.at_rest().await;

    report_as_contour(ns, "False").await;
    says(&app, "gateway saw").await;
    app
}

#[tokio::test]
async fn no_secrets_value_is_in_anything_that_serin_writes_or_sends() {
    let ns = Namespace::unmanaged().await;
    let settings = r#"{"db":{"user":"plantedfield","pool":10}}"#;
    for (name, values) in [
        ("app", json!({ "PLAIN": "plantedinapod", "JSON": settings })),
        ("job", json!({ "OWN": "plantedinajob" })),
        ("unused", json!({ "value": VALUE })),
    ] {
        ns.create("Secret", name, json!({ "stringData": values }))
            .await;
    }
    let (server, sink) = (
        talkative_server().await,
        Endpoint::new(Reply::Approve).await,
    );
    let flags = format!(
        "--slack-url={}/chat --record-crash-logs --log-level=debug",
        sink.url
    );
    let controller = Process::start(&ns, &flags);
    let listening = || with_hooks(&[sink.hook("event")]);
    let apps = tokio::join!(
        through_pods(&ns, listening()),
        through_calls(&ns, &server, listening()),
        through_the_cluster(&ns, listening()),
    );

    let dashboard = Dashboard::start(SERIN, &format!("-n {}", ns.name)).await;
    let (mut statuses, mut pages) = (Vec::new(), String::new());
    for app in <[_; 3]>::from(apps) {
        let (name, path) = (&app.name, format!("/{}/{}", ns.name, app.name));
        pages += &dashboard.shows(&path, name).await;
        for number in [1, 2] {
            let records = format!("serin.flagger.app/record-of={name}");
            until_record_has_ended(&ns, &records, number).await;
            let path = format!("{path}/rollouts/{number}");
            pages += &dashboard.shows(&path, name).await;
        }
        statuses.extend(app.statuses());
    }
    let sent = |kind: &str| {
        let calls = sink.calls().into_iter().filter(|call| call.kind == kind);
        Value::from_iter(calls.map(|call| call.payload)).to_string()
    };
    let are_alerted = async || {
        ["job saw", "field "]
            .iter()
            .all(|it| sent("chat").contains(it))
    };
    eventually("the alerts", are_alerted).await;
    let mut events = ns.list("Event", "").await;
    events.retain(|event| event["involvedObject"]["kind"] == "Canary");
    let records = ns.list("ControllerRevision", "serin.flagger.app/record-of");
    let outputs = [
        ("status", json!(statuses).to_string()),
        ("Events", json!(events).to_string()),
        ("the log", controller.log()),
        ("alerts", sent("chat")),
        ("hooks", sent("event")),
        ("records", json!(records.await).to_string()),
        ("pages", pages),
        ("Jobs", json!(ns.list("Job", "").await).to_string()),
        ("metrics", controller.get("metrics").await.body),
    ];
    let leaks = outputs.iter().flat_map(|(place, text)| {
        let around = move |at: usize| text.get(at.saturating_sub(16)..at + MARK.len());
        let found = text
            .match_indices(MARK)
            .filter_map(move |(at, _)| around(at));
        found.map(move |it| format!("{place}: {it}"))
    });
    let leaks = BTreeSet::from_iter(leaks);
    assert!(leaks.is_empty(), "{leaks:#?}");

    let [(_, status), _, (_, log), ..] = &outputs;
    let ways = [
        "probe",
        "gate",
        "job",
        "backend",
        "pods' policy",
        "route's policy",
        "gateway",
    ];
    for way in ways {
        assert_mentions(status, &format!("{way} saw [hidden]"));
    }
    assert_mentions(log, "listener saw [hidden]");
    for (_, text) in &outputs[..7] {
        assert_mentions(text, "field [hidden] at redis://:[hidden]@");
        assert_mentions(text, "job saw [hidden] with Bearer [hidden]");
    }
}

#[tokio::test]
async fn unread_secrets_mean_no_quote_and_what_an_older_version_stored_is_cleaned_once() {
    let ns = Namespace::unmanaged().await;
    let secret = json!({ "stringData": { "value": VALUE } });
    ns.create("Secret", "unused", secret).await;
    let (server, proxy) = (talkative_server().await, Proxy::new(1).await);
    let controller = Process::start(&ns, &proxy.flag());
    let app = App::start(&ns, with_hooks(&[gate(&server)])).await;
    let lists_of_secrets = |since| {
        let requests = proxy.requests(since).into_iter();
        let is_for_quotes = |it: &String| it.contains("/secrets?") && it.contains("helm.sh");
        requests.filter(is_for_quotes).count()
    };
    assert_eq!(lists_of_secrets(Timestamp::default()), 0);

    proxy.set(Fault::Failing("/secrets"));
    // Any other change would be quoted in the record, which reads the Secrets in its own time.
    app.release_pod(json!({}), json!({ "image": "lab.invalid/app:2" }))
        .await;
    says(&app, "HTTP 403: [not quoted, because the Secrets").await;
    assert!(!json!(app.statuses()).to_string().contains("gate saw"));
    proxy.set(Fault::None);
    says(&app, "HTTP 403: gate saw [hidden]").await;
    let known = Timestamp::now();
    sleep_until(known + seconds(4)).await;
    assert_eq!(
        lists_of_secrets(known),
        0,
        "the same answer is cleaned once"
    );
    ends_by_abort(&ns, &app).await;
    app.at_rest().await;
    until_record_has_ended(&ns, super::RECORDS, 1).await;
    // This write follows the last status, and must not be left for a later start.
    let has_verdict = async || {
        ns.get("Service", "shop-primary")
            .await
            .to_string()
            .contains("Aborted")
    };
    eventually("the restore point to be copied", has_verdict).await;

    drop(controller);
    let old = format!("Container app exited with code 1: \"saw {VALUE} and Bearer plantedtoken\".");
    let mut history = ns.get("Canary", "shop").await["status"]["history"].take();
    history[0]["message"] = json!(old);
    let status = json!({ "history": history, "state": { "hasCleanQuotes": null } });
    let (patch, options) = (
        Patch::Merge(json!({ "status": status })),
        Default::default(),
    );
    let canaries = ns.api("Canary");
    canaries
        .patch_status("shop", &options, &patch)
        .await
        .unwrap();
    let record = async || ns.get("ControllerRevision", "shop-record-1").await["metadata"].take();
    let annotations = record().await["annotations"].to_string();
    let annotations: Value = serde_json::from_str(&annotations.replace("[hidden]", VALUE)).unwrap();
    let changes = json!({ "metadata": { "annotations": annotations } });
    ns.patch("ControllerRevision", "shop-record-1", changes)
        .await;

    let controller = Process::start(&ns, &proxy.flag());
    says(&app, "saw [hidden] and Bearer [hidden]").await;
    assert!(!json!(app.status()).to_string().contains(MARK));
    let record = record().await["annotations"].to_string();
    assert_mentions(&record, "gate saw [hidden]");

    drop(controller);
    let restarted = Timestamp::now();
    let _controller = Process::start(&ns, &proxy.flag()).ready().await;
    sleep_until(Timestamp::now() + seconds(2)).await;
    assert_eq!(lists_of_secrets(restarted), 0);
    assert_eq!(proxy.writes(restarted), [""; 0]);
}
