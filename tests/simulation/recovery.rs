//! Dead primaries, invalid specs and lost objects.

use serde_json::json;
use serin::api::{CanaryStatus, Phase, Reason};
use serin::router::Routing;
use serin::sim::{Release, Role};
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, V3, secs};
use crate::world::Flaw;

#[test]
fn a_dead_primary_does_not_block_its_fix() {
    for fix in [V2, Release { config: 2, ..V1 }] {
        let mut story = Story::initialized(json!({}));
        story.kill_primary();
        story.push(fix);
        story.ends(Phase::Succeeded, Reason::Promoted, fix);
        assert_eq!(story.weights(), [0, 100, 0]);
    }
}

#[test]
fn a_failed_canary_serves_while_the_primary_is_dead_and_its_fix_rolls_in_place() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.kill_primary();
    story.push(V2);
    story.settle();
    assert_eq!(
        (story.status().reason, story.status().canary_weight),
        (Some(Reason::ChecksFailed), 100)
    );
    story.turns.clear();
    story.push(V3);
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
    assert_eq!(story.weights(), [100, 0]);
}

#[test]
fn a_deleted_primary_is_rebuilt_from_the_promoted_revision() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story
        .sim
        .change()
        .deployment(Role::Primary)
        .unwrap()
        .scale(5);
    story.settle();
    story.sim.change().primary = None;
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    assert_eq!(story.sim.cluster().primary.as_ref().unwrap().replicas, 5);
}

#[test]
fn a_route_that_is_reset_is_put_back() {
    let mut story = Story::initialized(json!({ "analysis": { "stepWeightPromotion": 10 } }));
    story.push(V2);
    story.run_to_weight(30);
    let now = story.sim.now();
    story
        .sim
        .change()
        .gateway
        .write(Routing::Split { canary: 0 }, now);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0, 20, 40, 30, 20, 10, 0]);
}

#[test]
fn a_failed_read_is_not_a_change() {
    let mut story = Story::initialized(json!({}));
    story.sim.change().config_is_unreadable = true;
    story.settle();
    story.sim.change().config_is_unreadable = false;
    story.ends(Phase::Initialized, Reason::Initialized, V1);
    assert_eq!(story.status().history, []);
}

#[test]
fn an_invalid_edit_rolls_back_and_its_fix_tries_the_revision_again() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(20);
    story.edit(&json!({ "analysis": { "interval": "5min" } }));
    story.crash(secs(1));
    story.ends(Phase::Failed, Reason::InvalidSpec, V1);
    assert!(
        story
            .status()
            .message
            .as_ref()
            .unwrap()
            .starts_with("spec.analysis.interval: ")
    );
    story.edit(&json!({}));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn an_invalid_spec_at_rest_starts_nothing() {
    let another_target =
        json!({ "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "cart" } });
    for invalid in [
        json!({ "analysis": { "stepWeights": [50, 20] } }),
        another_target,
    ] {
        let mut story = Story::initialized(json!({}));
        story.edit(&invalid);
        story.push(V2);
        story.ends(Phase::Initialized, Reason::InvalidSpec, V1);
        story.edit(&json!({}));
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
    }
}

#[test]
fn a_canary_that_lost_its_status_does_not_adopt_a_failed_revision() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.settle();
    story.sim.change().canary.status = CanaryStatus::default();
    story.auditor.lost_status();
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
}

#[test]
fn a_change_of_config_renews_the_pods_of_a_canary_that_is_all_that_serves() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.kill_primary();
    story.push(V2);
    story.settle();
    story.turns.clear();
    let fix = Release { config: 2, ..V2 };
    story.push(fix);
    story.ends(Phase::Succeeded, Reason::Promoted, fix);
    assert_eq!(story.weights(), [100, 0]);
    assert_eq!(story.sim.cluster().primary.as_ref().unwrap().replicas, 2);
}

#[test]
fn the_next_release_is_promoted_after_a_failed_promotion() {
    let mut story = Story::new(&json!({}), 2, Strategy::RECREATE).settled();
    story.sim.world.flaws.insert((V2, Flaw::CrashesAsPrimary));
    story.push(V2);
    story.ends(Phase::Failed, Reason::PromotionFailed, V1);
    story.push(V3);
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
}

#[test]
fn a_late_router_is_drained_before_a_rollback_stops_the_canary() {
    let mut story = Story::initialized(json!({ "analysis": { "drain": "7s" } }));
    story.sim.change().gateway.delay = secs(5);
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.run_until(|story| !story.told(Reason::RolledBack).is_empty());
    assert!(story.sim.now().since(story.last_rollout().end) >= secs(5 + 7));
}

#[test]
fn a_deleted_snapshot_is_made_again_from_the_primary() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::CrashesAsPrimary));
    story.push(V2);
    story.run_to_weight(20);
    story.sim.change().snapshots.clear();
    story.ends(Phase::Failed, Reason::PromotionFailed, V1);
}
