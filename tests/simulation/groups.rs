//! Canaries that ship together.

use serde_json::{Value, json};
use serin::api::{Command, Phase, Reason, Verb};
use serin::plan::HookKind;
use serin::sim::Role;

use crate::fleet::{Fleet, policy};
use crate::story::*;
use crate::world::{Flaw, Reply};

/// The second is slower, has a step more, and arrives 20s later.
fn pair(together: Value) -> Fleet {
    let rules = vec![policy(
        "rules",
        json!({ "together": together, "maxConcurrent": 1 }),
    )];
    let gate = hook(HookKind::ConfirmPromotion, json!({ "deadline": "1h" }));
    let slow = json!({ "analysis": { "interval": "30s", "stepWeights": [5, 10, 15], "webhooks": [gate] } });
    let mut fleet = Fleet::new([(json!({}), rules.clone()), (slow, rules)]);
    fleet[0].push(V2);
    fleet.run_for(secs(20));
    fleet[1].push(V2);
    fleet
}

fn at_the_gate(together: Value) -> Fleet {
    let mut fleet = pair(together);
    fleet[1]
        .sim
        .world
        .hooks
        .insert(HookKind::ConfirmPromotion, Reply::No);
    fleet.run_for(secs(300));
    assert_eq!(fleet[0].status().reason, Some(Reason::WaitingForGroup));
    assert!(
        fleet[0]
            .message()
            .contains("prod/app-1 has not passed all its checks and gates")
    );
    fleet
}

fn ends(mut fleet: Fleet, reasons: [Reason; 2]) -> Fleet {
    fleet.run_for(secs(1800));
    for (index, reason) in reasons.into_iter().enumerate() {
        match reason {
            Reason::Promoted => fleet[index].ends(Phase::Succeeded, reason, V2),
            _ => fleet[index].ends(Phase::Failed, reason, V1),
        }
    }
    assert!(!fleet.has_tickets());
    fleet
}

#[test]
fn members_step_in_unison_and_count_once_against_a_cap() {
    let fleet = ends(pair(json!({})), [Reason::Promoted; 2]);
    let first = |index: usize, phase, weight| {
        let mut turns = fleet[index].turns.iter();
        turns
            .find(|turn| {
                (
                    turn.decision.status.phase,
                    turn.decision.status.canary_weight,
                ) == (Some(phase), weight)
            })
            .unwrap()
            .at
    };
    assert_eq!(
        first(0, Phase::Progressing, 0),
        first(1, Phase::Progressing, 0)
    );
    assert_eq!(
        first(0, Phase::Progressing, 40),
        first(1, Phase::Progressing, 10)
    );
    assert_eq!(
        first(0, Phase::Promoting, 40),
        first(1, Phase::Promoting, 15)
    );
    assert_eq!(fleet[0].last_rollout().end, fleet[1].last_rollout().end);
}

#[test]
fn one_failure_rolls_all_back_and_a_failed_promotion_restores_the_others() {
    for (flaw, reason) in [
        (Flaw::Errors, Reason::ChecksFailed),
        (Flaw::CrashesAsPrimary, Reason::PromotionFailed),
    ] {
        let mut fleet = pair(json!({}));
        fleet[1].sim.world.flaws.insert((V2, flaw));
        let fleet = ends(fleet, [Reason::GroupFailed, reason]);
        assert!(fleet[0].message().starts_with(&format!(
            "prod/app-1 ships with this Canary, and was not promoted ({reason})"
        )));
        assert_eq!(
            fleet[0].told(Reason::Promoting).is_empty(),
            flaw == Flaw::Errors
        );
    }
}

#[test]
fn promote_skips_checks_but_not_the_group_whose_wait_has_a_deadline() {
    let mut fleet = at_the_gate(json!({ "maxWait": "10m" }));
    let promote = Command::next(Verb::Promote, fleet[0].status());
    fleet[0].sim.change().canary.send(&promote);
    let fleet = ends(fleet, [Reason::GroupTimedOut, Reason::GroupFailed]);
    assert!(fleet[0].status().commands[0].accepted);
}

#[test]
fn a_deleted_member_fails_the_rest() {
    let mut fleet = at_the_gate(json!({}));
    fleet.delete(1);
    fleet.run_for(secs(600));
    fleet[0].ends(Phase::Failed, Reason::GroupFailed, V1);
    assert!(!fleet.has_tickets());
}

#[test]
fn the_others_wait_for_a_newer_revision_of_a_member() {
    let mut fleet = at_the_gate(json!({}));
    fleet[1].push(V3);
    fleet[1].sim.world.hooks.clear();
    fleet.run_for(secs(1800));
    fleet[0].ends(Phase::Succeeded, Reason::Promoted, V2);
    fleet[1].ends(Phase::Succeeded, Reason::Promoted, V3);
    assert_eq!(fleet[0].last_rollout().end, fleet[1].last_rollout().end);
}

#[test]
fn a_member_whose_primary_stays_dead_leaves_the_group_and_is_promoted() {
    let mut fleet = at_the_gate(json!({}));
    fleet.run_for(secs(3000));
    fleet[0]
        .sim
        .change()
        .deployment(Role::Primary)
        .unwrap()
        .break_pods(None);
    fleet.run_for(secs(200));
    fleet[0].ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(fleet[1].status().phase, Some(Phase::WaitingPromotion));
}

#[test]
fn a_member_that_has_finished_outwaits_a_silent_one_and_stays_promoted() {
    let mut fleet = pair(json!({ "maxWait": "10m" }));
    while fleet[1].status().phase != Some(Phase::Finalising) {
        fleet.run_for(secs(1));
    }
    fleet[1].crash(secs(1000));
    fleet.run_for(secs(60));
    let abort = Command::next(Verb::Abort, fleet[0].status());
    fleet[0].sim.change().canary.send(&abort);
    let fleet = ends(fleet, [Reason::Promoted; 2]);
    assert!(!fleet[0].status().commands[0].accepted);
    assert!(fleet[0].told(Reason::GroupTimedOut)[0].ends_with("This Canary stays promoted."));
}

#[test]
fn a_release_does_not_start_while_a_member_drains_the_one_before() {
    let rules = vec![policy(
        "rules",
        json!({ "together": { "gatherFor": "1s" }, "maxConcurrent": 1 }),
    )];
    let mut fleet = Fleet::new(vec![(json!({}), rules); 2]);
    fleet[0].push(V2);
    while fleet[0].status().phase != Some(Phase::Promoting) {
        fleet.run_for(secs(1));
    }
    fleet[0].push(V3);
    while fleet[0].status().history.is_empty() {
        fleet.run_for(secs(1));
    }
    fleet[1].push(V3);
    fleet.run_for(secs(5));
    assert!(fleet.has_canary_pods(0) && !fleet.has_canary_pods(1));
    fleet.run_for(secs(600));
    assert_eq!(fleet[0].last_rollout().end, fleet[1].last_rollout().end);
}

#[test]
fn a_revision_that_arrives_after_the_gathering_is_another_release() {
    let mut fleet = pair(json!({ "gatherFor": "10s" }));
    fleet[1].sim.world.flaws.insert((V2, Flaw::Errors));
    ends(fleet, [Reason::Promoted, Reason::ChecksFailed]);
}

#[test]
fn downtime_does_not_count_as_gathering() {
    let rules = vec![policy(
        "rules",
        json!({ "together": { "gatherFor": "10s" } }),
    )];
    let mut fleet = Fleet::new(vec![(json!({}), rules); 2]);
    fleet[0].push(V2);
    fleet.run_for(secs(2));
    (0..2).for_each(|index| fleet[index].crash(secs(30)));
    fleet[1].sim.world.flaws.insert((V2, Flaw::Errors));
    fleet[1].push(V2);
    ends(fleet, [Reason::GroupFailed, Reason::ChecksFailed]);
}

#[test]
fn a_member_that_has_passed_and_begins_to_fail_holds_the_others() {
    let mut fleet = at_the_gate(json!({}));
    fleet[0].sim.world.flaws.insert((V2, Flaw::Errors));
    while fleet[0].status().failed_checks == 0 {
        fleet.run_for(secs(1));
    }
    let approve = Command::next(Verb::Approve, fleet[1].status());
    fleet[1].sim.change().canary.send(&approve);
    let fleet = ends(fleet, [Reason::ChecksFailed, Reason::GroupFailed]);
    assert_eq!(fleet[1].told(Reason::Promoting), [""; 0]);
}

#[test]
fn every_member_that_was_failing_is_named() {
    let rules = vec![policy("rules", json!({ "together": {} }))];
    let patient = json!({ "analysis": { "threshold": 5 } });
    let mut fleet = Fleet::new([(json!({}), rules.clone()), (patient, rules)]);
    for index in 0..2 {
        fleet[index].sim.world.flaws.insert((V2, Flaw::Errors));
        fleet[index].push(V2);
    }
    let fleet = ends(fleet, [Reason::ChecksFailed, Reason::GroupFailed]);
    for index in 0..2 {
        let message = fleet[index].message();
        assert!(
            message.contains("The checks of prod/app-1 were failing too"),
            "{message}"
        );
    }
}
