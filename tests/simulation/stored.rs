//! Statuses as released versions stored them. Add a file when the format changes; never edit one.

mod life;

use kube::api::DynamicObject;
use serde_json::{Value, json};
use serin::api::{CanaryStatus, Phase, Reason, RolloutRecord, Verb};
use serin::internals::StoredCanary;
use serin::plan::HookKind;
use serin::rollout::{Action, Memory, NotManaged};
use serin::sim::{Turn, Write};
use serin::time::Timestamp;

use crate::story::{Story, V1, V3, hook, secs, with_hooks};

#[test]
fn a_status_of_format_1_goes_on_to_its_stored_deadline() {
    let mut story = Story::initialized(with_hooks([hook(
        HookKind::ConfirmPromotion,
        json!({ "timeout": "2m" }),
    )]))
    .at_closed_gate();
    story.run_for(secs(1));

    let stored: CanaryStatus =
        serde_json::from_str(include_str!("../fixtures/status-1.json")).unwrap();
    story.sim.change().canary.status = stored.clone();
    story.crash(secs(1));
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
    assert_eq!(story.last_rollout().end, stored.waiting.unwrap().deadline);
    assert_eq!(story.status().history.len(), 1);
}

/// A status that d346f08 stored while its simulator played [`life`].
#[derive(serde::Deserialize)]
struct Pinned {
    case: Value,
    at: Timestamp,
    /// How the rollouts of that life ended, newest first.
    ends: Vec<Reason>,
    status: CanaryStatus,
}

#[test]
fn every_phase_of_every_kind_and_strategy_goes_on_from_what_d346f08_stored() {
    for line in include_str!("../fixtures/statuses-d346f08.jsonl").lines() {
        let Pinned {
            case,
            at,
            ends,
            status,
        } = serde_json::from_str(line).unwrap();
        let which = format!("{case} in {:?} at {at}", status.phase);
        let mut sim = life::begin(&case);
        life::play(&mut sim, at, drop);
        sim.change().canary.status = status.clone();
        sim.crash(secs(0));

        life::play(
            &mut sim,
            at,
            |Turn {
                 decision, writes, ..
             }| {
                let place =
                    |it: &CanaryStatus| (it.phase, it.attempt, it.canary_weight, it.ends_by);
                assert_eq!(place(&decision.status), place(&status), "{which}");
                let restarts = |write: &Write| {
                    matches!(
                        write,
                        Write::Action(Action::WritePrimary { .. } | Action::DeletePod { .. })
                    )
                };
                assert!(!writes.iter().any(restarts), "{which}: {writes:?}");
            },
        );

        life::play(&mut sim, at + secs(3000), drop);
        let history: Vec<_> = sim.status().history.iter().map(|it| it.reason).collect();
        assert_eq!(history, ends, "{which}");
        assert!(sim.cluster().canary.is_gone(), "{which}");
    }
}

#[test]
fn an_invalid_spec_that_the_first_release_reported_is_not_announced_again() {
    let mut story = Story::initialized(json!({}));
    story.edit(&json!({ "analysis": { "interval": "5min" } }));
    story.settle();
    let error = story.sim.change().canary.status.spec_error.take().unwrap();
    assert_eq!(error.field, "spec.analysis.interval");
    story.crash(secs(1));
    story.settle();
    assert_eq!(story.told(Reason::InvalidSpec).len(), 1);
    assert_eq!(story.status().spec_error, Some(error));

    story.edit(&json!({ "analysis": { "drain": "5min" } }));
    story.settle();
    assert_eq!(story.told(Reason::InvalidSpec).len(), 2);
    story.edit(&json!({}));
    story.settle();
    assert_eq!(story.status().spec_error, None);
}

#[test]
fn a_status_that_another_program_wrote_is_told_apart() {
    let load = |status| Memory::load(serde_json::from_value(status).unwrap()).err();
    assert_eq!(
        load(json!({ "phase": "Initialized", "lastAppliedSpec": "9d9db6988" })),
        Some(NotManaged::FlaggersStatus)
    );
    assert_eq!(
        load(json!({ "state": { "version": 2 } })),
        Some(NotManaged::UnreadableState)
    );
    assert_eq!(
        load(json!({ "state": { "version": 1, "stage": 7 } })),
        Some(NotManaged::UnreadableState)
    );
}

/// Has the controller start again on a status that a newer version has changed.
fn go_back(story: &mut Story, changes: &[(&str, &str)]) {
    let mut status = json!(story.status());
    for (path, word) in changes {
        *status.pointer_mut(path).expect(path) = json!(word);
    }
    story.sim.change().canary.status = serde_json::from_value(status).unwrap();
    story.crash(secs(1));
}

#[test]
fn words_of_a_newer_version_stop_nothing_and_are_kept() {
    let hooks = with_hooks([hook(HookKind::ConfirmPromotion, json!({}))]);
    let mut story = Story::initialized(hooks).at_closed_gate();
    story.command(Verb::Abort);
    story.settle();
    let changes = [
        ("/history/0/reason", "FailedAfterPromotion"),
        ("/history/0/outcome", "Inconclusive"),
        ("/commands/0/action", "skip"),
        ("/state/stage/resting/cause/reason", "FailedAfterPromotion"),
    ];
    go_back(&mut story, &changes);
    story.settle();
    let status = json!(story.status());
    for (path, word) in changes {
        assert_eq!(status.pointer(path).unwrap(), word);
    }
    assert_eq!(status["reason"], "FailedAfterPromotion");

    story.push(V3);
    story.run_to(Phase::WaitingPromotion);
    assert!(story.command(Verb::Abort).accepted);
    story.ends(Phase::Failed, Reason::Aborted, V1);
    let status = json!(story.status());
    assert_eq!(status["history"][1]["reason"], "FailedAfterPromotion");
    assert_eq!(status["commands"][1]["action"], "skip");
}

#[test]
fn the_commands_read_any_word_in_a_status() {
    let at = "2027-01-15T08:00:00Z";
    let status = json!({
        "phase": "New", "reason": "New",
        "canaryWeight": 0, "failedChecks": 0, "iterations": 0, "attempt": 1,
        "rollout": {
            "revision": "r", "start": at, "step": 0, "threshold": 1, "requests": "New",
            "hold": { "cause": "New", "allowsOverride": false },
        },
        "canary": {
            "desired": 1, "updated": 1, "ready": 0, "available": 0,
            "problems": [{ "reason": "New", "message": "m", "pods": 1 }],
        },
        "route": { "state": "New", "reason": "New" },
        "losses": [{ "object": "Service/a", "reason": "New", "message": "m" }],
        "checks": [{ "name": "errors", "outcome": "New" }],
        "evidence": { "canary": { "requests": 1 }, "guard": { "finding": "New", "message": "m" } },
        "conditions": [{ "type": "New", "status": "New", "reason": "New" }],
    });
    let object = json!({ "metadata": { "name": "shop" }, "status": status });
    let canary = StoredCanary::from(serde_json::from_value::<DynamicObject>(object).unwrap());
    canary.require_managed().unwrap();
    let read: CanaryStatus = serde_json::from_value(status.clone()).unwrap();
    assert_eq!(canary.status, read);
    assert_eq!(words(&json!(read)), words(&status));
}

fn words(stored: &Value) -> usize {
    stored.to_string().matches("\"New\"").count()
}

#[test]
fn a_record_keeps_any_word() {
    let at = "2027-01-15T08:00:00Z";
    let series = json!({ "name": "errors", "values": [{ "at": at, "outcome": "New" }] });
    let stored = json!({
        "source": "New",
        "end": { "at": at, "outcome": "New", "reason": "New", "message": "m" },
        "steps": [{ "kind": "New", "weight": 0, "start": at, "checks": [series] }],
        "gates": [{ "id": "g", "reached": at, "outcome": "New" }],
        "problems": [{ "side": "New", "firstSeen": at, "reason": "New", "message": "m" }],
        "events": [{ "at": at, "reason": "New", "message": "m" }],
        "omitted": { "New": 1, "steps": 2 },
    });
    let record: RolloutRecord = serde_json::from_str(&stored.to_string()).unwrap();
    assert_eq!(words(&json!(record)), words(&stored));
    assert_eq!(json!(record)["omitted"], stored["omitted"]);
}

#[test]
fn a_text_that_is_no_word_is_made_short_and_safe_to_print() {
    let shown = |text: &str| {
        let reason: Reason = serde_json::from_value(json!(text)).unwrap();
        reason.to_string()
    };
    assert_eq!(shown("a\n\u{1b}[2J\0"), "a---2J-");
    assert_eq!(shown(&"a".repeat(1000)), "a".repeat(47));
    assert_eq!(shown("<é>"), "----");
}

#[test]
fn a_command_of_a_newer_version_is_refused_by_name() {
    let mut story = Story::initialized(json!({}));
    let answer = story.command(serde_json::from_value(json!("skip")).unwrap());
    assert!(!answer.accepted);
    assert!(answer.message.contains("no command `skip`"), "{answer:?}");
}

#[test]
fn the_schema_of_status_lists_no_values() {
    for crd in serin::api::crds() {
        for version in json!(crd)["spec"]["versions"].as_array().unwrap() {
            let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
            assert!(!status.to_string().contains("\"enum\":"), "{status:#}");
        }
    }
}
