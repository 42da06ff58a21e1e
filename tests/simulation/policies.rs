//! Windows, freezes and caps.

use serde_json::{Value, json};
use serin::api::{Command, HoldCause, HoldStatus, Phase, Reason, Verb};
use serin::plan::HookKind;
use serin::sim::Role;

use crate::fleet::{Fleet, policy};
use crate::story::*;
use crate::world::{Flaw, Reply};

/// Stories begin on Friday, 2027-01-15, at 08:00 UTC.
fn under(spec: Value) -> Story {
    let mut story = Story::initialized(json!({}));
    story.set_policies(Ok(vec![policy("rules", spec)]));
    story
}

fn held(spec: Value) -> Story {
    let mut story = under(spec);
    story.push(V2);
    story.run_for(secs(1));
    assert_eq!(
        (story.status().phase, story.status().reason),
        (Some(Phase::Waiting), Some(Reason::HeldByPolicy))
    );
    story
}

fn hold(story: &Story) -> Option<&HoldStatus> {
    story.status().rollout.as_ref()?.hold.as_ref()
}

fn start(story: &mut Story) -> serin::api::CommandAnswer {
    story.send(&Command {
        reason: Some("fixes\nthe checkout".into()),
        ..Command::next(Verb::Start, story.status())
    })
}

#[test]
fn a_release_sleeps_until_its_window_opens_and_starts_on_the_second() {
    let mut story = held(
        json!({ "windows": [{ "days": ["Mon"], "from": "09:00", "to": "17:00", "timeZone": "Europe/Berlin" }] }),
    );
    let opens = hold(&story).unwrap().expected_start.unwrap();
    assert_eq!(opens.to_string(), "2027-01-18T08:00:00Z");
    assert!(
        story.message().contains(
            "RolloutPolicy prod/rules allows rollouts only Mon 09:00 to 17:00 Europe/Berlin"
        ),
        "{}",
        story.message()
    );
    assert!(story.status().expected_end > Some(opens));
    let turns = story.turns.len();
    story.run_to(Phase::Progressing);
    assert_eq!((story.sim.now(), story.turns.len()), (opens, turns + 1));
    assert!(story.status().ends_by.unwrap() < opens + secs(3600));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn an_approval_after_the_window_has_closed_starts_nothing() {
    let mut story = Story::initialized(with_hooks([hook(
        HookKind::ConfirmRollout,
        json!({ "deadline": "1h" }),
    )]));
    story.set_policies(Ok(vec![policy(
        "rules",
        json!({ "windows": [{ "from": "08:00", "to": "08:10" }] }),
    )]));
    story
        .sim
        .world
        .hooks
        .insert(HookKind::ConfirmRollout, Reply::No);
    story.push(V2);
    story.run_for(secs(590));
    story.command(Verb::Approve);
    assert_eq!(
        hold(&story).unwrap().expected_start.unwrap().to_string(),
        "2027-01-16T08:00:00Z"
    );
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_hold_ends_at_its_deadline_across_a_restart_and_can_be_extended() {
    let mut story = held(json!({ "freezes": [{ "reason": "audit" }], "maxWait": "1h" }));
    let deadline = story.status().waiting.as_ref().unwrap().deadline;
    story.crash(secs(600));
    story.send(&Command {
        by: Some("30m".into()),
        ..Command::next(Verb::Extend, story.status())
    });
    story.edit(&json!({ "progressDeadlineSeconds": 90 }));
    story.ends(Phase::Failed, Reason::PolicyTimedOut, V1);
    assert_eq!(story.last_rollout().end, deadline + secs(1800));
    assert!(
        story
            .message()
            .contains("frozen until further notice (audit)")
    );
    assert_eq!(story.weights(), [0]);
}

#[test]
fn pods_that_come_with_a_held_revision_are_stopped_and_their_number_is_kept() {
    let mut story = under(json!({ "freezes": [{ "to": "2027-01-15T09:00:00Z" }] }));
    story.push(V2);
    story
        .sim
        .change()
        .deployment(Role::Canary)
        .unwrap()
        .scale(5);
    story.run_for(secs(60));
    assert!(story.sim.cluster().target.as_ref().unwrap().pods.is_empty());
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.sim.cluster().primary.as_ref().unwrap().replicas, 5);
}

#[test]
fn every_kind_of_target_gives_its_place_back() {
    let target = |version, kind| json!({ "targetRef": { "apiVersion": version, "kind": kind, "name": "shop" } });
    let knative = json!({ "provider": "knative", "targetRef": target("serving.knative.dev/v1", "Service")["targetRef"] });
    let kinds = [
        target("apps/v1", "StatefulSet"),
        target("apps/v1", "DaemonSet"),
        target("v1", "Service"),
        knative,
        json!({ "provider": "replicas" }),
        json!({ "autoscalerRef": scaled_object() }),
    ];
    for rules in [
        json!({ "maxConcurrent": 1 }),
        json!({ "maxConcurrent": 1, "together": {} }),
    ] {
        let mut fleet = Fleet::new(
            kinds
                .clone()
                .map(|kind| (kind, vec![policy("rules", rules.clone())])),
        );
        fleet
            .members
            .iter_mut()
            .for_each(|member| member.story.push(V2));
        fleet.run_for(secs(3600));
        assert!(!fleet.has_tickets());
        for member in &fleet.members {
            assert_eq!(
                member.story.status().reason,
                Some(Reason::Promoted),
                "{:#?}",
                member.story.status()
            );
        }
    }
}

#[test]
fn start_skips_only_what_allows_it_and_only_once() {
    let mut story = held(json!({ "freezes": [{}] }));
    assert!(
        start(&mut story)
            .message
            .contains("does not have allowOverride")
    );
    story.set_policies(Ok(vec![policy(
        "rules",
        json!({ "freezes": [{}], "allowOverride": true }),
    )]));
    story.run_for(secs(1));
    assert!(!story.command(Verb::Start).accepted);
    assert!(
        start(&mut story)
            .message
            .ends_with("skips RolloutPolicy prod/rules, for this reason: fixes the checkout")
    );
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    story.push(V3);
    story.run_for(secs(60));
    assert!(story.command(Verb::Promote).accepted);
    assert_eq!(hold(&story).unwrap().cause, HoldCause::Freeze);
}

#[test]
fn no_policy_delays_a_running_rollout_its_rollback_or_an_undo() {
    let broken = policy("rules", json!({ "windows": [{ "from": "9", "to": "5" }] }));
    for policies in [
        Ok(vec![policy(
            "rules",
            json!({ "freezes": [{}], "together": {} }),
        )]),
        Ok(vec![broken]),
        Err("no answer".into()),
    ] {
        let mut stories = [Story::initialized(json!({})), Story::initialized(json!({}))];
        for (story, is_ruled) in stories.iter_mut().zip([false, true]) {
            story.sim.world.flaws.insert((V3, Flaw::Errors));
            for release in [V2, V3] {
                story.set_policies(Ok(Vec::new()));
                story.push(release);
                story.run_to_weight(20);
                story.set_policies(if is_ruled {
                    policies.clone()
                } else {
                    Ok(Vec::new())
                });
                story.settle();
            }
            story.command(Verb::Undo);
            story.ends(Phase::Succeeded, Reason::Undone, V1);
        }
        assert_eq!(stories[0].status().history, stories[1].status().history);
    }
}

#[test]
fn policies_that_cannot_be_read_or_met_hold_the_start_and_say_why() {
    let together = |name| policy(name, json!({ "together": {} }));
    let minute = policy(
        "rules",
        json!({ "windows": [{ "from": "08:00", "to": "08:01" }] }),
    );
    for (policies, words) in [
        (
            Err("no answer".into()),
            "cannot tell what its policies allow: no answer",
        ),
        (Ok(vec![together("a"), together("b")]), "is in two groups"),
        (
            Ok(vec![minute]),
            "the longest window of RolloutPolicy prod/rules is 1m",
        ),
    ] {
        let mut story = Story::initialized(json!({ "analysis": { "interval": "1m" } }));
        story.set_policies(policies);
        story.push(V2);
        story.run_for(secs(30));
        assert!(story.message().contains(words), "{}", story.message());
        story.set_policies(Ok(Vec::new()));
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
    }
}

#[test]
fn the_fix_for_a_dead_primary_is_not_held() {
    let kill = |story: &mut Story| {
        story
            .sim
            .change()
            .deployment(Role::Primary)
            .unwrap()
            .break_pods(None)
    };
    let rules = json!({ "freezes": [{}], "together": {}, "maxConcurrent": 1 });
    let mut story = under(rules.clone());
    kill(&mut story);
    story.push(V2);
    story.run_for(secs(0));
    assert_eq!(story.status().phase, Some(Phase::Progressing));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);

    // One that was there first starts only once the outage has lasted.
    let mut story = held(rules);
    kill(&mut story);
    story.run_for(secs(59));
    assert!(hold(&story).is_some());
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_cap_serves_in_the_order_of_arrival_also_after_a_window() {
    let mut fleet = Fleet::alike(
        7,
        json!({ "maxConcurrent": 1, "windows": [{ "from": "09:00", "to": "17:00" }] }),
    );
    let arrivals = [3, 0, 6, 2, 5, 1, 4];
    for index in arrivals {
        fleet[index].push(V2);
        fleet.run_for(secs(1));
    }
    fleet.run_for(secs(3600));
    assert_eq!(
        arrivals.map(|index| hold(&fleet[index]).and_then(|hold| hold.position)),
        [None, Some(1), Some(2), Some(3), Some(4), Some(8), Some(8)]
    );
    assert!(
        fleet[6]
            .message()
            .contains("allows 1 at once, and this rollout is number 2 in line")
    );
    fleet.run_for(secs(3600));
    assert!(arrivals.is_sorted_by_key(|index| fleet[*index].last_rollout().end));
    assert!(!fleet.has_tickets());
}

#[test]
fn the_order_of_arrival_outlasts_a_freeze_that_is_lifted() {
    let mut fleet = Fleet::alike(3, json!({ "maxConcurrent": 1, "freezes": [{}] }));
    for index in [2, 1, 0] {
        fleet[index].push(V2);
        fleet.run_for(secs(1));
    }
    for index in 0..3 {
        fleet[index].set_policies(Ok(vec![policy("rules", json!({ "maxConcurrent": 1 }))]));
        fleet.run_for(secs(1));
    }
    fleet.run_for(secs(600));
    assert!([2, 1, 0].is_sorted_by_key(|index| fleet[*index].last_rollout().end));
}

#[test]
fn a_place_is_held_until_the_pods_are_gone_and_a_pause_in_line_holds_up_nobody() {
    let mut fleet = Fleet::alike(3, json!({ "maxConcurrent": 1 }));
    fleet[0].sim.world.flaws.insert((V2, Flaw::Errors));
    for index in 0..3 {
        fleet[index].push(V2);
        fleet.run_for(secs(1));
    }
    let pause = Command::next(Verb::Pause, fleet[1].status());
    fleet[1].sim.change().canary.send(&pause);
    fleet.watch_for(secs(600), &mut |fleet, _, _| {
        assert!(!(fleet.has_canary_pods(0) && fleet.has_canary_pods(2)))
    });
    assert_eq!(
        [0, 1, 2].map(|index| fleet[index].status().reason.unwrap()),
        [Reason::ChecksFailed, Reason::Paused, Reason::Promoted]
    );
}

#[test]
fn a_rollout_that_skips_the_cap_or_is_older_than_it_still_counts() {
    let mut fleet = Fleet::new(vec![(json!({}), Vec::new()); 3]);
    fleet[0].push(V2);
    fleet.run_for(secs(1));
    for index in 0..3 {
        fleet[index].set_policies(Ok(vec![policy(
            "rules",
            json!({ "maxConcurrent": 1, "allowOverride": true }),
        )]));
        fleet[index].push(V2);
        fleet.run_for(secs(5));
    }
    let start = Command {
        reason: Some("urgent".into()),
        ..Command::next(Verb::Start, fleet[2].status())
    };
    fleet[2].sim.change().canary.send(&start);
    fleet.run_for(secs(1));
    assert_eq!(
        [0, 1, 2].map(|index| fleet.has_canary_pods(index)),
        [true, false, true]
    );
    fleet.watch_for(secs(600), &mut |fleet, _, _| {
        assert!(!(fleet.has_canary_pods(1) && fleet.has_canary_pods(2)))
    });
    assert_eq!(fleet[1].status().reason, Some(Reason::Promoted));
}
