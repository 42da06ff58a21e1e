//! Autoscalers that act on their own, and targets that are no Deployment.

use serde_json::json;
use serin::api::{Phase, Reason, Verb};
use serin::sim::Role;
use serin::workload::Hold;
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, V3, autoscaler, scaled_object, secs};
use crate::world::Flaw;

/// At 90%, the primary's autoscaler has taken seven of its eight pods.
fn with_shrunken_primary() -> Story {
    let spec = json!({ "autoscalerRef": autoscaler(), "analysis": { "stepWeights": [90] } });
    let mut story = Story::new(&spec, 8, Strategy::default()).settled();
    story.push(V2);
    story.run_to_weight(90);
    let primary = story.sim.change().deployment(Role::Primary).unwrap();
    primary.scale(1);
    primary.pods.truncate(1);
    story
}

fn primary_pods_when_traffic_returns(story: &mut Story) -> usize {
    story.run_until(|story| story.status().canary_weight < 90);
    let primary = story.sim.cluster().primary.as_ref().unwrap();
    primary.ready_pods().count()
}

#[test]
fn a_shrunken_primary_gets_its_pods_before_its_traffic() {
    let mut promoted = with_shrunken_primary();
    assert_eq!(primary_pods_when_traffic_returns(&mut promoted), 8);
    promoted.ends(Phase::Succeeded, Reason::Promoted, V2);

    let mut aborted = with_shrunken_primary();
    aborted.command(Verb::Abort);
    assert_eq!(primary_pods_when_traffic_returns(&mut aborted), 8);
    aborted.ends(Phase::Failed, Reason::Aborted, V1);

    let mut replaced = with_shrunken_primary();
    replaced.push(V3);
    assert_eq!(primary_pods_when_traffic_returns(&mut replaced), 8);
    replaced.ends(Phase::Succeeded, Reason::Promoted, V3);
}

#[test]
fn a_primary_whose_shrinking_was_undone_unseen_still_gets_its_pods_first() {
    let mut story = with_shrunken_primary();
    let primary = story.sim.change().deployment(Role::Primary).unwrap();
    primary.scale(8);
    story.command(Verb::Abort);
    assert_eq!(primary_pods_when_traffic_returns(&mut story), 8);
    story.ends(Phase::Failed, Reason::Aborted, V1);
}

#[test]
fn a_sick_pod_of_the_primary_does_not_delay_a_rollback() {
    let spec = json!({ "autoscalerRef": autoscaler() });
    let mut story = Story::new(&spec, 8, Strategy::default()).settled();
    story.push(V2);
    story.run_to_weight(20);
    story.sim.change().deployment(Role::Primary).unwrap().pods[0].ready = false;
    let aborted_at = story.sim.now();
    story.command(Verb::Abort);
    story.run_to_weight(0);
    assert_eq!(story.sim.now(), aborted_at);
}

#[test]
fn a_primary_that_cannot_regrow_gets_the_traffic_at_the_deadline() {
    let mut story = with_shrunken_primary();
    story.sim.change().room = 9;
    story.command(Verb::Abort);
    let waiting = story.status().waiting.clone().unwrap();
    assert_eq!(waiting.subject, "primary-capacity");
    assert_eq!(primary_pods_when_traffic_returns(&mut story), 1);
    assert_eq!(story.sim.now(), waiting.deadline);
    story.ends(Phase::Failed, Reason::Aborted, V1);
}

#[test]
fn keda_may_scale_the_target_only_while_it_is_the_canary() {
    let mut story = Story::initialized(json!({ "autoscalerRef": scaled_object() }));
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    let desired = story.turns.iter().filter_map(|turn| turn.decision.desired);
    let mut sizes: Vec<_> = desired.map(|desired| desired.canary_size).collect();
    sizes.dedup();
    assert_eq!(sizes, [Some(1), Some(0)]);
}

#[test]
fn a_daemon_set_and_a_service_are_promoted_and_rolled_back() {
    for kind in ["DaemonSet", "Service"] {
        let target = json!({ "apiVersion": "v1", "kind": kind, "name": "shop" });
        let mut story = Story::initialized(json!({ "targetRef": target }));
        story.push(V2);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        story.sim.world.flaws.insert((V3, Flaw::Errors));
        story.push(V3);
        story.ends(Phase::Failed, Reason::ChecksFailed, V2);
    }
}

#[test]
fn scaling_a_primary_that_recreates_its_pods_moves_no_traffic() {
    let mut story = Story::new(&json!({}), 2, Strategy::RECREATE).settled();
    story.push(V2);
    story.run_to_weight(20);
    story
        .sim
        .change()
        .deployment(Role::Primary)
        .unwrap()
        .scale(3);
    story.run_for(secs(5));
    assert_eq!(story.weights(), [0, 20]);
}

#[test]
fn removing_the_autoscaler_midway_does_not_give_the_primary_the_canarys_share() {
    let spec = json!({ "autoscalerRef": autoscaler() });
    let mut story = Story::new(&spec, 8, Strategy::default()).settled();
    story.push(V2);
    story.run_to_weight(40);
    story.edit(&json!({}));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.sim.cluster().primary.as_ref().unwrap().replicas, 8);
}

#[test]
fn a_promotion_does_not_shrink_the_primary_where_an_unnamed_autoscaler_has_either_side() {
    for scaled in [Role::Canary, Role::Primary] {
        let mut story = Story::new(&json!({}), 3, Strategy::default()).settled();
        story.sim.change().deployment(scaled).unwrap().is_autoscaled = true;
        story.push(V2);
        story.run_to_weight(20);
        story
            .sim
            .change()
            .deployment(Role::Canary)
            .unwrap()
            .scale(1);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(story.sim.cluster().primary.as_ref().unwrap().replicas, 3);
    }
}

#[test]
fn a_primary_that_keda_scaled_to_zero_starts_before_the_canary_does() {
    let mut story = Story::initialized(json!({ "autoscalerRef": scaled_object() }));
    story
        .sim
        .change()
        .deployment(Role::Primary)
        .unwrap()
        .scale(0);
    story.push(V2);
    story.run_for(secs(20));
    assert_eq!(story.sim.cluster().held_replicas, Some(Hold::AtLeast(1)));
    story
        .sim
        .change()
        .deployment(Role::Primary)
        .unwrap()
        .scale(1);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0, 20, 40, 0]);
}
