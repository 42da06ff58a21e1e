//! The record of a rollout, `serin report`, a silent controller, and `serin wait --image`.

mod quotes;

use serin::api::{CanaryStatus, GateOutcome, RecordSource, RecordedEvent, RolloutRecord, StepKind};

use crate::commands::manual_gate;
use crate::support::*;

const RECORDS: &str = "serin.flagger.app/record-of=shop";

/// With its lines as they were printed.
fn printed(ns: &Namespace, arguments: &str) -> String {
    let arguments = Vec::from_iter(arguments.split(' ').chain(["-n", &ns.name]));
    run(SERIN, &arguments).unwrap()
}

/// Waits until the stored record of this rollout has its verdict.
pub async fn until_record_has_ended(ns: &Namespace, selector: &str, number: u32) {
    let is_ended = |object: &Value| {
        let text = object["metadata"]["annotations"]["serin.flagger.app/record"].as_str();
        let record: RolloutRecord = serde_json::from_str(text.unwrap()).unwrap();
        record.number == number && record.end.is_some()
    };
    let is_stored = async || (ns.list("ControllerRevision", selector).await.iter()).any(is_ended);
    eventually("the record's end", is_stored).await;
}

async fn ended_record(ns: &Namespace, number: u32) -> RolloutRecord {
    until_record_has_ended(ns, RECORDS, number).await;
    serde_json::from_str(&printed(ns, &format!("report shop {number} -o json"))).unwrap()
}

fn fields(record: &RolloutRecord) -> Value {
    let fields = record.diff.iter();
    fields
        .map(|it| json!([it.path, it.before, it.after]))
        .collect()
}

#[tokio::test]
async fn a_report_says_what_changed_what_was_measured_and_who_aborted_it_across_a_kill() {
    let ns = Namespace::unmanaged().await;
    let chat = Endpoint::new(Reply::Approve).await;
    let flags = format!(
        "--metrics-server={PROMETHEUS} --slack-url={} --dashboard-url=https://serin.test",
        chat.url
    );
    let controller = Process::start(&ns, &flags);
    let settings = json!({ "stringData": { "CONFIG": "first-value", "OLD": "old-value" } });
    ns.create("Secret", "settings", settings).await;
    let metric = json!({ "name": "half", "query": "vector(0.5)", "thresholdRange": { "max": 1 } });
    let changes = merged(
        manual_gate(),
        json!({ "analysis": { "metrics": [metric] } }),
    );
    let app = App::start_from(&ns, configured("shop", "secretRef"), changes).await;
    assert_mentions(&ns.serin("report shop").exits(1).await, "no rollout yet");
    assert!(ns.list("ControllerRevision", RECORDS).await.is_empty());

    // So that the Secret and the template are one revision.
    ns.serin("pause shop").succeeds().await;
    let settings = json!({ "data": { "OLD": null }, "stringData": { "CONFIG": "second-value" } });
    ns.patch("Secret", "settings", settings).await;
    let variables = [
        ("POOL", "50"),
        ("COPIED", "second-value"),
        ("DB_PASSWORD", "inline-value"),
    ];
    app.release_with(2, &variables).await;
    ns.serin("resume shop").succeeds().await;
    app.at_gate("confirm-promotion").await;
    let has_diff = async || printed(&ns, "report shop").contains("env[POOL].value");
    eventually("the running rollout's diff", has_diff).await;
    assert_mentions(&printed(&ns, "report shop"), "Running");

    controller.signal("KILL");
    let _controller = Process::start(&ns, &flags);
    let rounds = |s: &CanaryStatus| s.checks.first().map_or(0, |it| it.trend.len());
    app.until("more checks", |s| rounds(s) >= 6).await;
    ns.grant("ann", "get,list,watch,patch");
    let abort = "abort shop --as ann --reason checkout-is-down";
    ns.serin(abort).succeeds().await;

    let record = ended_record(&ns, 1).await;
    let variable = |name| format!("spec.containers[app].env[{name}].value");
    let expected = json!([
        [variable("VERSION"), "1", "2"],
        [variable("POOL"), null, "50"],
        [variable("COPIED"), null, "[hidden]"],
        [variable("DB_PASSWORD"), null, "[hidden]"],
        [
            "spec.containers[app].image",
            "lab.invalid/app:1",
            "lab.invalid/app:2"
        ],
    ]);
    assert_eq!(fields(&record), expected);
    let keys = json!([{ "name": "secret/settings", "added": [], "changed": ["CONFIG"], "removed": ["OLD"] }]);
    assert_eq!(json!(record.configs), keys);
    let steps = Vec::from_iter(record.steps.iter().map(|it| (it.kind, it.weight)));
    assert_eq!(steps, [(StepKind::Start, 0), (StepKind::Analysis, 50)]);
    let series = &record.steps[1].checks[0];
    assert!(series.values.len() > 1 && series.values.iter().all(|it| it.value == Some(0.5)));
    assert_eq!(record.gates[0].outcome, GateOutcome::Abandoned);
    let stored = json!(ns.list("ControllerRevision", RECORDS).await).to_string();
    assert!(!stored.contains("-value"), "{stored}");
    let report = printed(&ns, "report shop");
    println!("{report}");
    assert_mentions(&report, "Failed (Aborted)");
    assert_mentions(&report, "| abort | ann | checkout-is-down |");
    let link = &chat.called(1).await[0].payload["attachments"][0]["title_link"];
    assert_eq!(*link, format!("https://serin.test/{}/shop", ns.name));

    let outline = ns.serin("report shop --as ann").succeeds().await;
    for part in [
        "has only what the Canary's status says",
        "not permitted",
        "checkout-is-down",
    ] {
        assert_mentions(&outline, part);
    }
    ns.kubectl("create rolebinding view --clusterrole=view --user=ann")
        .unwrap();
    let is_whole = async || printed(&ns, "report shop --as ann") == report;
    eventually("a viewer to get the whole report", is_whole).await;
    assert_mentions(&ns.serin("report shop 7").exits(1).await, "choose one of 1");

    ns.delete("Canary", "shop").await;
    let are_gone = async || ns.list("ControllerRevision", RECORDS).await.is_empty();
    eventually("the records to be collected", are_gone).await;
}

/// Releases a container that prints its Secret and exits, and gives the record.
async fn record_of_a_crash(ns: &Namespace) -> RolloutRecord {
    let settings = json!({ "stringData": { "CONFIG": "the-secret-value" } });
    ns.create("Secret", "settings", settings).await;
    let changes = json!({ "failFast": true });
    let app = App::start_from(ns, configured("shop", "secretRef"), changes).await;
    let script = "echo connecting with $CONFIG; echo '  at main.go:7'; echo no $CONFIG >/dev/termination-log; exit 3";
    let crashing = json!({
        "image": "lab.invalid/busybox:1",
        "command": ["/bin/sh", "-c", script],
        "envFrom": [{ "secretRef": { "name": "settings" } }],
    });
    app.release_pod(json!({}), crashing).await;
    app.ends(Reason::CanaryNotReady).await;
    let record = ended_record(ns, 1).await;
    assert_eq!(record.problems.last().unwrap().problem.exit_code, Some(3));
    let stored = json!(ns.list("ControllerRevision", RECORDS).await).to_string();
    assert_mentions(&stored, "no [hidden]");
    assert!(!stored.contains("the-secret"), "{stored}");
    record
}

#[tokio::test]
async fn a_crash_has_its_last_lines_where_the_operator_opts_in() {
    let ns = Namespace::unmanaged().await;
    let _controller = Controller::confined(&ns, &["--set=records.crashLogs=true"]);
    let record = record_of_a_crash(&ns).await;
    let lines = Vec::from_iter(record.logs.iter().flat_map(|log| &log.lines));
    let expected = ["connecting with [hidden]", "  at main.go:7"];
    assert_eq!(lines, expected, "{record:#?}");
}

#[tokio::test]
async fn by_default_a_crash_has_no_log() {
    let record = record_of_a_crash(&Namespace::managed().await).await;
    assert!(
        record.logs.is_empty() && record.gaps.is_empty(),
        "{record:#?}"
    );
}

#[tokio::test]
async fn a_good_release_reads_nothing_for_its_record_and_an_upgrade_loses_none_of_it() {
    let ns = Namespace::unmanaged().await;
    let controller = Controller::confined(&ns, &[]);
    let app = App::start(&ns, json!({})).await;
    let before = controller.requests().len();
    let mut target = ns.get("Deployment", "shop").await;
    container(&mut target)["image"] = json!("lab.invalid/app:2");
    let template = json!({ "spec": { "template": target["spec"]["template"] } });
    ns.patch("Deployment", "shop", template).await;
    let past = app.ends(Reason::Promoted).await;
    let record = ended_record(&ns, 1).await;
    let image = [
        "spec.containers[app].image",
        "lab.invalid/app:1",
        "lab.invalid/app:2",
    ];
    assert_eq!(fields(&record), json!([image]));
    let mut requests = controller.requests().split_off(before);
    requests.retain(|it| it.contains("controllerrevisions") && !it.starts_with("watch "));
    let writes = requests
        .iter()
        .filter(|it| it.contains("shop-record-1"))
        .count();
    let took = past.end.since(past.start);
    measured(&format!(
        "{writes} requests for the record of a release of {took:?}"
    ));
    assert!(writes as u64 <= 2 + took.as_secs() / 30, "{requests:#?}");
    // The promotion itself reads one snapshot.
    let reads = requests.iter().filter(|it| it.starts_with("get ")).count();
    assert_eq!(reads, 1, "{requests:#?}");

    app.edit(manual_gate()).await;
    app.release(3).await;
    app.at_gate("confirm-promotion").await;
    ns.kubectl("delete pods -l app.kubernetes.io/name=serin")
        .unwrap();
    ns.serin("approve shop --timeout 2m").succeeds().await;
    let record = ended_record(&ns, 2).await;
    let reached = |it: &RecordedEvent| it.reason == Reason::WaitingForGate;
    assert!(record.events.iter().any(reached), "{record:#?}");
    assert_eq!(record.gates[0].outcome, GateOutcome::Approved);
}

#[tokio::test]
async fn a_record_that_cannot_be_stored_does_not_hold_up_its_rollout() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let app = App::start(&ns, json!({})).await;
    // An object has at most one controller, so the API server refuses every write of the first record.
    let obstacle = json!({ "revision": 1, "data": { "taken": true } });
    ns.create("ControllerRevision", "shop-record-1", obstacle)
        .await;
    let patch = json!({ "metadata": { "ownerReferences": [{ "apiVersion": "apps/v1", "kind": "Deployment",
        "name": "shop", "uid": ns.get("Deployment", "shop").await["metadata"]["uid"], "controller": true }] } });
    ns.patch("ControllerRevision", "shop-record-1", patch).await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    app.rests_on(2).await;
    assert_mentions(&controller.log(), "cannot store the rollout's record");
    let record: RolloutRecord = serde_json::from_str(&printed(&ns, "report shop -o json")).unwrap();
    assert_eq!(record.source, RecordSource::Status);
    assert_eq!(record.end.unwrap().outcome, Outcome::Succeeded);
}

#[tokio::test]
async fn the_eleventh_record_replaces_the_first_and_brief_rollouts_have_their_diff() {
    let ns = Namespace::managed().await;
    let gate = json!({ "name": "human", "type": "confirm-rollout", "deadline": "10m" });
    let app = App::start(&ns, with_hooks(&[gate])).await;
    for number in 1..=11 {
        app.release_with(2, &[("BUILD", &number.to_string())]).await;
        let has_begun = |s: &CanaryStatus| s.attempt == number && s.waiting.is_some();
        app.until("the next rollout", has_begun).await;
        // Status is stored first. A template that is replaced before Serin has read it is gone.
        let snapshot = format!("shop-{}", app.status().rollout.unwrap().revision);
        let is_read = async || !ns.get("ControllerRevision", &snapshot).await.is_null();
        eventually("its snapshot", is_read).await;
    }
    ns.serin("abort shop").succeeds().await;
    for number in 2..=11 {
        let record = ended_record(&ns, number).await;
        assert_mentions(&fields(&record).to_string(), &format!("null,\"{number}\""));
    }
    assert_eq!(ns.list("ControllerRevision", RECORDS).await.len(), 10);
    ns.serin("report shop 1").exits(1).await;
}

/// Kills the controller at the gate, and runs the commands that `serin status` then prints.
pub async fn return_traffic_by_hand(ns: &Namespace, app: &App<'_>, controller: Process) {
    app.at_gate("confirm-promotion").await;
    assert!(!printed(ns, "status shop").contains("is silent"));
    drop(controller);
    sleep_until(app.status().rollout.unwrap().next.unwrap() + seconds(30)).await;
    let screen = printed(ns, "status shop");
    println!("{screen}");
    assert_mentions(&screen, "The controller is silent");
    assert_mentions(&printed(ns, "list"), "ControllerSilent");
    let lines = screen.lines().map(str::trim);
    let commands = Vec::from_iter(lines.filter(|line| line.starts_with("kubectl ")));
    ns.shell(&ns.folder(), &commands.join("\n"))
        .succeeds()
        .await;
}

/// The controller must then roll back, and leave the primary with all traffic.
async fn serves_version_1_without_a_controller(
    ns: &Namespace,
    app: &App<'_>,
    controller: Process,
    traffic: Traffic,
) {
    let has_canary = async || traffic.answers().iter().any(|it| it.is_from(2));
    eventually("an answer of the canary", has_canary).await;
    return_traffic_by_hand(ns, app, controller).await;
    for _ in 0..3 {
        traffic.until("version 1", |it| it.is_from(1)).await;
    }
    let from = traffic.answers().len();
    traffic.until("version 1", |it| it.is_from(1)).await;
    assert!(traffic.answers()[from..].iter().all(|it| it.is_from(1)));
    let _controller = Process::start(ns, "");
    app.ends(Reason::Aborted).await;
    assert_eq!(app.at_rest().await.canary_weight, 0);
    traffic.until("version 1", |it| it.is_from(1)).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_silent_controller_shows_and_the_printed_commands_return_the_traffic() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let app = App::start(&ns, manual_gate()).await;
    let traffic = app.traffic().await;
    app.release(2).await;
    serves_version_1_without_a_controller(&ns, &app, controller, traffic).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn by_hand_with_replicas() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let two = merged(deployment("shop"), json!({ "spec": { "replicas": 2 } }));
    let app = App::start_from(&ns, two, merged(routed_by("replicas"), manual_gate())).await;
    let traffic = Traffic::through_service(&ns, "shop").await;
    app.release(2).await;
    serves_version_1_without_a_controller(&ns, &app, controller, traffic).await;
    assert_eq!(ns.replicas("shop-primary").await, 2);
}

async fn stateful_set(ns: &Namespace, changes: Value) -> App<'_> {
    let spec = json!({ "spec": { "replicas": 2, "serviceName": "shop" } });
    ns.create("StatefulSet", "shop", merged(deployment("shop"), spec))
        .await;
    let target = merged(
        manual_gate(),
        json!({ "targetRef": { "kind": "StatefulSet" } }),
    );
    let mut app = App::canary(ns, "shop", merged(changes, target)).await;
    app.kind = "StatefulSet";
    app.initialized().await;
    // By hand, its pod is deleted at full traffic, as a primary's is in a rolling update.
    app.release_with(2, &[("IS_PRIMARY", "true")]).await;
    app
}

#[tokio::test]
#[ignore = "slow"]
async fn by_hand_with_a_routed_stateful_set() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let app = stateful_set(&ns, json!({})).await;
    let traffic = app.traffic().await;
    serves_version_1_without_a_controller(&ns, &app, controller, traffic).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn by_hand_with_ordinals() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    let app = stateful_set(&ns, routed_by("replicas")).await;
    let traffic = Traffic::through_service(&ns, "shop").await;
    serves_version_1_without_a_controller(&ns, &app, controller, traffic).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn by_hand_with_a_service_as_the_target() {
    let ns = Namespace::unmanaged().await;
    let controller = Process::start(&ns, "");
    for version in ["1", "2"] {
        let name = format!("v{version}");
        let mut pods = deployment(&name);
        container(&mut pods)["env"][0]["value"] = version.into();
        ns.create("Deployment", &name, pods).await;
        ns.until_ready(&name, 1).await;
    }
    let port = json!({ "name": "http", "port": 80, "targetPort": 8080 });
    let selecting = |app| json!({ "spec": { "selector": { "app": app }, "ports": [port] } });
    ns.create("Service", "shop", selecting("v1")).await;
    let target = json!({ "targetRef": { "kind": "Service" } });
    let app = App::canary(&ns, "shop", merged(manual_gate(), target)).await;
    app.initialized().await;
    let traffic = app.traffic().await;
    ns.patch("Service", "shop", selecting("v2")).await;
    serves_version_1_without_a_controller(&ns, &app, controller, traffic).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn wait_follows_an_image_that_is_applied_later_and_gives_3_for_every_failure() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let wait = |rest: &str| ns.serin(format!("wait shop {rest}").trim_end());
    let never = wait("--image lab.invalid/app:9 --timeout 3s")
        .exits(5)
        .await;
    assert_mentions(&never, "It has lab.invalid/app:1");

    let mut early = wait("--image lab.invalid/app:3");
    early.prints("Waiting.").await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    app.release(3).await;
    let promoted = early.succeeds().await;
    assert_mentions(&promoted, "app:2 → 3");
    app.ends(Reason::Promoted).await;

    // Serin cannot name the revision of a template whose ConfigMap is missing.
    app.edit(short_deadline()).await;
    let mut early = wait("--image lab.invalid/app:4");
    early.prints("Waiting.").await;
    let lacking = json!({ "image": "lab.invalid/app:4", "envFrom": [{ "configMapRef": { "name": "none" } }] });
    app.release_pod(json!({}), lacking).await;
    app.until("the rollout", |s| s.rollout.is_some()).await;
    assert_mentions(&wait("").exits(3).await, "failed (");
    assert_mentions(&early.exits(3).await, "failed (");
    wait("").exits(3).await;
    wait("--image lab.invalid/app:4").exits(3).await;
    // Such a revision gets no snapshot either, and its record has the diff all the same.
    let added = fields(&ended_record(&ns, 3).await).to_string();
    assert_mentions(&added, r#"envFrom[0].configMapRef.name",null,"none""#);
}

#[tokio::test]
async fn wait_does_not_succeed_while_the_primary_is_down() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    ns.serin("wait shop").succeeds().await;
    let no_pods = json!({ "spec": { "hard": { "pods": "0" } } });
    ns.create("ResourceQuota", "none", no_pods).await;
    ns.kubectl("delete pods -l app=shop-primary --wait=false")
        .unwrap();
    let is_down = |s: &CanaryStatus| s.primary.as_ref().unwrap().ready == 0;
    app.until("the primary to be down", is_down).await;
    for command in ["wait shop", "wait shop --image lab.invalid/app:1"] {
        assert_mentions(&ns.serin(command).exits(3).await, "no ready pod");
    }
}
