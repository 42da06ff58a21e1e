//! A full cluster, under each `onUnschedulable`.

use serde_json::{Value, json};
use serin::api::{Phase, Reason, Verb};
use serin::sim::Release;
use serin::workload::Hold;
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, V3, autoscaler, secs};
use crate::world::Flaw;

/// A flaw of the new release, and how its rollout ends.
pub const OUTCOMES: [(Option<Flaw>, Phase, Reason, Release); 4] = [
    (None, Phase::Succeeded, Reason::Promoted, V2),
    (Some(Flaw::Errors), Phase::Failed, Reason::ChecksFailed, V1),
    (
        Some(Flaw::Crashes),
        Phase::Failed,
        Reason::CanaryNotReady,
        V1,
    ),
    (
        Some(Flaw::CrashesAsPrimary),
        Phase::Failed,
        Reason::PromotionFailed,
        V1,
    ),
];

/// The primary's pods take all the room there is.
fn full(spec: &Value, replicas: u32) -> Story {
    let mut story = Story::new(spec, replicas, Strategy::default()).settled();
    story.sim.change().room = replicas;
    story
}

fn policy(policy: &str) -> Value {
    json!({ "onUnschedulable": policy })
}

fn primary_sizes(story: &Story) -> Vec<u32> {
    story.course(|status| status.primary.as_ref().unwrap().desired)
}

fn had_downtime(story: &Story) -> bool {
    let mut seen = story.turns.iter().map(|turn| &turn.observed);
    seen.any(|seen| seen.primary.is_down() && seen.target.is_down())
}

#[test]
fn wait_names_the_shortage_and_the_choices_and_takes_nothing() {
    let mut story = full(&json!({}), 2);
    story.push(V2);
    story.ends(Phase::Failed, Reason::CanaryNotReady, V1);
    for part in ["cpu 1", "Insufficient cpu", "still serves", "borrow"] {
        assert!(story.message().contains(part), "{}", story.message());
    }
    assert_eq!(primary_sizes(&story), [2]);
}

#[test]
fn borrow_takes_one_replica_at_a_time_and_gives_all_back_whatever_the_outcome() {
    for crashes in [false, true] {
        for (flaw, phase, reason, release) in OUTCOMES {
            let mut story = full(&policy("borrow"), 4);
            story.sim.crash_after_every_write = crashes;
            story.sim.world.flaws.extend(flaw.map(|flaw| (V2, flaw)));
            story.push(V2);
            story.ends(phase, reason, release);
            let sizes = primary_sizes(&story);
            assert_eq!((&sizes[..2], sizes.last()), (&[4, 3][..], Some(&4)));
            assert!(!had_downtime(&story), "{flaw:?}");
        }
    }
}

#[test]
fn borrow_stops_taking_once_the_pods_show_that_room_will_not_mend_them() {
    let mut story = full(&policy("borrow"), 4);
    story.sim.world.flaws.insert((V2, Flaw::Crashes));
    story.push(V2);
    story.settle();
    assert_eq!(primary_sizes(&story), [4, 3, 4]);
}

#[test]
fn borrow_leaves_the_last_pod_and_force_takes_it_for_one_revision() {
    let mut story = full(&policy("borrow"), 1);
    story.push(V2);
    story.run_for(secs(20));
    assert_eq!(primary_sizes(&story), [1]);
    assert!(story.message().contains("serin force"));
    story.command(Verb::Force);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);

    story.push(V3);
    story.ends(Phase::Failed, Reason::CanaryNotReady, V2);
}

#[test]
fn replace_says_that_it_means_downtime_and_ends_with_a_primary_that_serves() {
    for (flaw, phase, reason, release) in OUTCOMES {
        let mut story = full(&policy("replace"), 1);
        story.sim.world.flaws.extend(flaw.map(|flaw| (V2, flaw)));
        story.push(V2);
        story.ends(phase, reason, release);
        assert!(story.told(Reason::RoomBorrowed)[0].contains("downtime"));
        assert_eq!(story.sim.cluster().primary.as_ref().unwrap().replicas, 1);
    }
}

#[test]
fn a_primary_without_room_at_promotion_borrows_from_the_canary() {
    let mut story = full(&policy("borrow"), 2);
    story.sim.change().room = 4;
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(primary_sizes(&story).last(), Some(&2));
    assert!(!had_downtime(&story));
}

#[test]
fn the_autoscaler_cannot_take_a_loan_back_early() {
    let spec = json!({ "onUnschedulable": "borrow", "autoscalerRef": autoscaler() });
    let mut story = full(&spec, 4);
    story.push(V2);
    story.run_to_weight(20);
    assert_eq!(story.sim.cluster().held_replicas, Some(Hold::Exactly(3)));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(primary_sizes(&story).last(), Some(&4));
}

#[test]
fn a_loan_outlasts_an_unreadable_primary_and_is_then_repaid() {
    let mut story = full(&policy("borrow"), 2);
    story.push(V2);
    story.run_to(Phase::Promoting);
    story.sim.change().primary_is_unreadable = true;
    story.settle();
    assert_eq!(story.status().reason, Some(Reason::PromotionFailed));
    assert_eq!(primary_sizes(&story).last(), Some(&1));
    story.sim.change().primary_is_unreadable = false;
    story.settle();
    assert_eq!(primary_sizes(&story).last(), Some(&2));
    // The restore's deadline has passed, so the canary keeps its room until there is more.
    assert!(story.message().contains("Add capacity"));
    story.sim.change().room = 4;
    story.ends(Phase::Failed, Reason::PromotionFailed, V1);
}

#[test]
fn a_quota_is_borrowed_from_as_fast_as_nodes_are() {
    for in_place in [false, true] {
        let [by_nodes, by_quota] = [false, true].map(|is_quota| {
            let spec = json!({ "onUnschedulable": "borrow", "inPlace": in_place, "progressDeadlineSeconds": 120 });
            let mut story = full(&spec, 10);
            story.sim.change().room_is_quota = is_quota;
            story.push(V2);
            story.ends(Phase::Succeeded, Reason::Promoted, V2);
            assert!(!had_downtime(&story));
            let past = &story.status().history[0];
            (primary_sizes(&story).into_iter().min(), past.end.since(past.start))
        });
        assert_eq!(by_quota.0, by_nodes.0, "it borrows no more");
        assert!(
            by_quota.1 <= by_nodes.1 + secs(30),
            "{by_quota:?} for {by_nodes:?}"
        );
    }
}

#[test]
fn a_quota_that_is_raised_late_in_the_wait_still_lets_the_release_through() {
    let mut story = full(&json!({ "progressDeadlineSeconds": 600 }), 2);
    story.sim.change().room_is_quota = true;
    story.push(V2);
    story.run_for(secs(500));
    assert!(
        story.message().contains("QuotaExceeded"),
        "{}",
        story.message()
    );
    story.sim.change().room = 6;
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}
