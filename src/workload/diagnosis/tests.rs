use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::api::ProblemReason as Reason;

const EARLY: &str = "2027-01-01T10:00:00Z";
const LATE: &str = "2027-01-01T11:00:00Z";

fn troubles(mut container: Value, unready_since: &str, warnings: &Warnings) -> Vec<Trouble> {
    container["name"] = json!("app");
    let probe = json!({ "failureThreshold": 3 });
    let variables = json!([{ "name": "DB_PASSWORD", "value": "written-out" }]);
    let pod = json!({
        "spec": { "containers": [{ "name": "app", "readinessProbe": probe, "env": variables }] },
        "status": {
            "conditions": [{ "type": "Ready", "status": "False", "lastTransitionTime": unready_since }],
            "containerStatuses": [container],
        },
    });
    Pod::deserialize(pod).unwrap().troubles(warnings)
}

#[test]
fn only_a_container_that_was_ready_turns_a_pod_unready_by_itself() {
    let running = |at| json!({ "running": { "startedAt": at } });
    let ended = |why| json!({ "terminated": { "reason": why, "startedAt": EARLY } });
    for (case, state, (are_ready, since), is_evicted, expected) in [
        ("a probe", running(EARLY), ("False", LATE), "False", true),
        ("an exit", ended("Error"), ("False", LATE), "False", true),
        ("a start", running(LATE), ("False", EARLY), "False", false),
        ("no node", running(EARLY), ("True", LATE), "False", false),
        ("reboot", ended("Unknown"), ("False", LATE), "False", false),
        ("eviction", ended("Error"), ("False", LATE), "True", false),
    ] {
        let conditions = json!([
            { "type": "Ready", "status": "False", "lastTransitionTime": LATE },
            { "type": "ContainersReady", "status": are_ready, "lastTransitionTime": since },
            { "type": "DisruptionTarget", "status": is_evicted },
        ]);
        let status = json!({ "conditions": conditions, "containerStatuses": [{ "state": state }] });
        let pod = Pod::deserialize(json!({ "status": status })).unwrap();
        assert_eq!(pod.has_turned_unready(), expected, "{case}");
    }
}

fn crash(message: &str) -> Arc<Trouble> {
    let exit = Exit {
        container: "app",
        code: 1,
        message,
        count: 1,
    };
    Arc::new(Trouble::crash(exit).quoted_without_secrets())
}

#[test]
fn a_finding_quotes_nothing_until_it_is_cleaned() {
    let ended = json!({ "terminated": { "exitCode": 1, "message": "no written-out" } });
    let found = troubles(json!({ "state": ended }), EARLY, &Warnings::default()).remove(0);
    assert_eq!(found.finding, "Container app exited with code 1.");
    assert!(!format!("{found:?}").contains("no "));
    assert_eq!(
        found.quoted_without_secrets().finding,
        "Container app exited with code 1: \"no [hidden]\"."
    );
}

#[test]
fn every_state_of_a_crash_loop_is_one_problem_that_lasts_from_the_third_exit() {
    let ended = json!({ "terminated": { "exitCode": 1, "message": "no\u{1b}[2J db" } });
    let backing_off = json!({ "waiting": { "reason": "CrashLoopBackOff" } });
    let running = json!({ "running": { "startedAt": LATE } });
    for (state, restarts, is_lasting) in [
        (&ended, 0, false),
        (&running, 2, false),
        (&backing_off, 2, true),
    ] {
        let status = json!({ "state": state, "lastState": ended, "restartCount": restarts });
        let found = troubles(status, EARLY, &Warnings::default()).remove(0);
        let found = found.quoted_without_secrets();
        assert_eq!(
            found.finding,
            "Container app exited with code 1: \"no [2J db\"."
        );
        assert_eq!(
            (found.reason, found.is_lasting),
            (Reason::CrashLoop, is_lasting)
        );
    }
}

#[test]
fn a_probe_is_blamed_from_its_threshold_on_and_an_old_crash_is_not() {
    let status = json!({
        "started": true,
        "state": { "running": { "startedAt": EARLY } },
        "lastState": { "terminated": { "exitCode": 1 } },
    });
    let mut warnings = Warnings::default();
    for (port, expected) in [(1, None), (2, None), (3, Some(Reason::ProbeFailing))] {
        warnings.add(
            "spec.containers{app}",
            &format!("Readiness probe failed: {port}"),
            1,
        );
        let found = troubles(status.clone(), LATE, &warnings);
        assert_eq!(found.first().map(|trouble| trouble.reason), expected);
    }
    warnings.outlive();
    assert_eq!(troubles(status, LATE, &warnings), []);
}

#[test]
fn a_pull_error_reads_the_same_while_the_kubelet_backs_off() {
    let cause = "failed to pull and unpack image \"shop:9\": not found";
    let pulling = format!("rpc error: code = NotFound desc = {cause}");
    let backing_off = format!("Back-off pulling image \"shop:9\": ErrImagePull: {pulling}");
    let found = Trouble::held_back("app", "ErrImagePull", &pulling);
    assert_eq!(
        found,
        Trouble::held_back("app", "ImagePullBackOff", &backing_off)
    );
    let found = found.unwrap().quoted_without_secrets();
    assert!(found.finding.ends_with("'shop:9': not found\"."));
}

#[test]
fn room_helps_only_where_a_node_is_short_of_something() {
    let (victims, hopeless) = ("No preemption victims found", "Preemption is not helpful");
    let shortage = |verdict, preemption| {
        let said = format!("0/3 nodes are available: {verdict}. preemption: 3 {preemption}.");
        Trouble::unschedulable(&said, "cpu 1").shortage
    };
    let names = |names: &[&str]| names.iter().map(|name| String::from(*name)).collect();
    let mixed = "1 Insufficient a.io/gpu, 1 node(s) had untolerated taint, 2 Insufficient cpu";
    assert_eq!(
        shortage(mixed, victims),
        Some(Shortage::Resources(names(&["a.io/gpu", "cpu"])))
    );
    assert_eq!(shortage("3 Too many pods", victims), Some(Shortage::Place));
    assert_eq!(shortage("3 Insufficient cpu", hopeless), None);
    assert_eq!(
        shortage("3 node(s) didn't match pod anti-affinity rules", victims),
        None
    );

    let gpu = Shortage::Resources(names(&["gpu"]));
    assert!(!gpu.is_eased_by(&names(&["cpu"]), &names(&["gpu"])));
    assert!(gpu.is_eased_by(&names(&["gpu"]), &names(&["gpu"])));
}

#[test]
fn a_thousand_wordings_are_one_short_problem_that_keeps_its_message() {
    let noise = "x".repeat(4096);
    let crashes = |pods: std::ops::Range<u32>| Diagnosis {
        troubles: pods
            .map(|pod| (crash(&format!("pod {pod} {noise}")), 1))
            .collect(),
        ..Diagnosis::default()
    };
    let finding = |trouble: &Trouble| trouble.finding.clone();
    let first = crashes(999..1000).problems(&[], |it| Advice {
        message: finding(it),
        force_helps: false,
    });
    let all = crashes(0..1000).problems(&first, |it| Advice {
        message: finding(it),
        force_helps: false,
    });
    assert_eq!(
        (all.len(), all[0].pods, &all[0].message),
        (1, 1000, &first[0].message)
    );
    assert!(all[0].message.len() < 300);
}

#[test]
fn only_a_failure_of_a_pod_that_was_ready_is_marked_so() {
    for (code, reason, unready_since, was_ready) in [
        (1, "Error", LATE, true),
        (137, "OOMKilled", LATE, true),
        (1, "Error", EARLY, false),
        (0, "Completed", LATE, false),
        (255, "Unknown", LATE, false),
    ] {
        let end = json!({ "exitCode": code, "reason": reason, "startedAt": EARLY });
        let found = troubles(
            json!({ "state": { "terminated": end } }),
            unready_since,
            &Warnings::default(),
        );
        assert_eq!(found[0].was_ready, was_ready, "{reason}");
    }
}
