//! Who is alerted of what, and when.

use serde_json::{Value, json};
use serin::api::{Command, Phase, Reason, Severity, Verb};
use serin::messages::Message;
use serin::plan::{HookKind, Receiver};
use serin::rollout::Request;
use serin::time::Timestamp;

use crate::story::{Story, V1, V2, hook, secs};
use crate::world::{Flaw, Reply};

/// Each receiver is named after its severity.
fn alerting(hooks: &[Value]) -> Story {
    let entry = |name| json!({ "name": name, "severity": name, "providerRef": { "name": name } });
    let alerts = ["info", "warn", "error"].map(entry);
    Story::initialized(json!({ "analysis": { "alerts": alerts, "webhooks": hooks } }))
}

fn posted(story: &Story, to: &str) -> Vec<(Timestamp, Message)> {
    let calls = story
        .turns
        .iter()
        .flat_map(|turn| turn.decision.calls.iter().map(|call| (turn.at, call)));
    calls
        .filter_map(|(at, call)| match &call.request {
            Request::Alert(Receiver::Provider { name, .. }, message) if name == to => {
                Some((at, message.clone()))
            }
            _ => None,
        })
        .collect()
}

fn field<'a>(message: &'a Message, name: &str) -> &'a str {
    &message
        .fields
        .iter()
        .find(|(key, _)| *key == name)
        .unwrap()
        .1
}

fn reasons(story: &Story, to: &str) -> Vec<String> {
    let posted = posted(story, to);
    posted
        .iter()
        .map(|(_, message)| field(message, "Reason").into())
        .collect()
}

#[test]
fn a_good_release_with_an_open_gate_tells_only_those_who_want_everything() {
    let mut story = alerting(&[hook(HookKind::ConfirmTrafficIncrease, json!({}))]);
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(reasons(&story, "info"), ["RolloutStarted", "Promoted"]);
    let (_, started) = &posted(&story, "info")[0];
    assert_eq!(
        field(started, "Traffic routing"),
        "Weight steps: 20,40 max: 40"
    );
    assert!(posted(&story, "warn").is_empty());
    assert!(
        story
            .status()
            .state
            .as_ref()
            .unwrap()
            .get("alerts")
            .is_none()
    );
}

#[test]
fn every_failure_alerts_with_its_cause() {
    let flawed = |flaw| move |story: &mut Story| assert!(story.sim.world.flaws.insert((V2, flaw)));
    let answering =
        |kind, reply| move |story: &mut Story| _ = story.sim.world.hooks.insert(kind, reply);
    type Spoil<'a> = &'a dyn Fn(&mut Story);
    let rows: [(Spoil, _, _); 5] = [
        (
            &flawed(Flaw::Errors),
            Reason::ChecksFailed,
            "metric \"errors\": 50 is above",
        ),
        (
            &flawed(Flaw::Crashes),
            Reason::CanaryNotReady,
            "CrashLoop in shop:",
        ),
        (
            &flawed(Flaw::CrashesAsPrimary),
            Reason::PromotionFailed,
            "CrashLoop in shop-primary:",
        ),
        (
            &answering(HookKind::Rollout, Reply::No),
            Reason::ChecksFailed,
            "hook \"hook\": HTTP 403",
        ),
        (
            &answering(HookKind::Rollback, Reply::Yes),
            Reason::RollbackRequested,
            "rollback hook",
        ),
    ];
    for (spoil, reason, cause) in rows {
        let mut story =
            alerting(&[HookKind::Rollout, HookKind::Rollback].map(|kind| hook(kind, json!({}))));
        spoil(&mut story);
        story.push(V2);
        story.ends(Phase::Failed, reason, V1);
        let [(at, alert)] = &posted(&story, "error")[..] else {
            panic!("{:?}", posted(&story, "error"));
        };
        assert_eq!(alert.severity, Severity::Error);
        assert!(*at <= story.last_rollout().end + secs(5));
        assert!(alert.text.contains(cause), "{}", alert.text);
    }
}

fn at_closed_gate(settings: Value) -> Story {
    alerting(&[hook(HookKind::ConfirmPromotion, settings)]).at_closed_gate()
}

#[test]
fn a_gate_alerts_when_it_is_reached_and_once_before_it_expires() {
    let mut story = at_closed_gate(json!({ "deadline": "10m" }));
    let waiting = story.status().waiting.clone().unwrap();
    story.run_for(secs(500));
    story.crash(secs(1));
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
    let posted = posted(&story, "warn");
    let times: Vec<_> = posted.iter().map(|(at, _)| *at).collect();
    assert_eq!(
        times,
        [
            waiting.since,
            waiting.deadline - secs(120),
            waiting.deadline
        ]
    );
    for (_, alert) in &posted[..2] {
        assert_eq!(field(alert, "Deadline"), waiting.deadline.to_string());
        assert_eq!(field(alert, "Approve"), "serin approve shop -n prod");
    }
}

#[test]
fn an_extended_gate_reminds_again_and_a_muted_one_never() {
    for (is_muted, count) in [(false, 4), (true, 1)] {
        let mut story = at_closed_gate(json!({ "deadline": "10m", "muteAlert": is_muted }));
        story.run_for(secs(500));
        let by = Some("1h".into());
        story.send(&Command {
            by,
            ..Command::next(Verb::Extend, story.status())
        });
        story.ends(Phase::Failed, Reason::GateTimedOut, V1);
        assert_eq!(posted(&story, "warn").len(), count);
    }
}

#[test]
fn a_dead_chat_delays_nothing_and_is_given_up() {
    let failing = |chat| {
        let mut story = alerting(&[]);
        story.sim.world.chat = chat;
        story.sim.world.flaws.insert((V2, Flaw::Errors));
        story.push(V2);
        story.ends(Phase::Failed, Reason::ChecksFailed, V1);
        story
    };
    for (chat, tries) in [(Reply::Hangs, 5), (Reply::No, 1)] {
        let story = failing(Some(chat));
        assert_eq!(story.last_rollout(), failing(None).last_rollout());
        assert_eq!(posted(&story, "error").len(), tries);
        assert_eq!(story.told(Reason::AlertFailed).len(), 4);
    }
}

#[test]
fn a_crash_at_the_verdict_loses_no_alert() {
    let mut story = alerting(&[]);
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.run_to(Phase::Failed);
    story.crash(secs(30));
    story.turns.clear();
    story.settle();
    assert_eq!(reasons(&story, "error"), ["ChecksFailed"]);
}

#[test]
fn a_pause_holds_back_no_alert_that_is_owed() {
    let mut story = alerting(&[]);
    story.sim.world.chat = Some(Reply::Hangs);
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.run_to(Phase::Failed);
    story.command(Verb::Pause);
    story.sim.world.chat = None;
    story.turns.clear();
    story.settle();
    assert_eq!(story.status().reason, Some(Reason::Paused));
    assert_eq!(reasons(&story, "error"), ["ChecksFailed"]);
    assert!(story.told(Reason::AlertFailed).is_empty());
}

#[test]
fn an_alert_says_what_runs_where_the_traffic_is_and_when_it_should_end() {
    for (gateway_delay, traffic) in [
        (2, "The primary has all of it."),
        (20, "The canary still has 20% of the traffic."),
    ] {
        let mut story = alerting(&[]);
        story.sim.change().gateway.delay = secs(gateway_delay);
        story.sim.world.flaws.insert((V2, Flaw::Errors));
        story.push(V2);
        story.ends(Phase::Failed, Reason::ChecksFailed, V1);
        let [(_, started), (at, failed)] = &posted(&story, "info")[..] else {
            panic!("{:?}", posted(&story, "info"));
        };
        assert!(field(started, "Expected end").starts_with("In about "));
        assert_eq!(
            (field(failed, "Image"), field(failed, "Traffic")),
            ("app:2", traffic)
        );
        assert_eq!(
            at.since(story.last_rollout().end),
            secs(gateway_delay.min(5))
        );
    }
}

#[test]
fn a_job_that_opens_its_gate_by_itself_warns_nobody() {
    let job =
        json!({ "url": null, "jobRef": { "name": "smoke" }, "deadline": "10m", "timeout": "2m" });
    let mut story = alerting(&[hook(HookKind::ConfirmPromotion, job)]);
    story
        .sim
        .world
        .hooks
        .insert(HookKind::ConfirmPromotion, Reply::SlowYes(40));
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert!(posted(&story, "warn").is_empty());
}
