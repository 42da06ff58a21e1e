//! Workers and StatefulSets, where a weight is the canary's share of the pods.

use serde_json::{Value, json};
use serin::api::{Phase, Reason, Verb};
use serin::plan::HookKind;
use serin::sim::Role;
use serin::workload::{Hold, Strategy};

use crate::story::{Story, V1, V2, V3, autoscaler, hook, secs};
use crate::world::{Flaw, Reply};

fn start(kind: &str, replicas: u32, mut changes: Value) -> Story {
    let target = json!({ "apiVersion": "apps/v1", "kind": kind, "name": "shop" });
    let analysis = json!({ "stepWeights": [25, 30, 100] });
    json_patch::merge(
        &mut changes,
        &json!({ "provider": "replicas", "targetRef": target, "analysis": analysis }),
    );
    Story::new(&changes, replicas, Strategy::default()).settled()
}

/// The replicas asked of the canary and of the primary, after each change.
fn sizes(story: &Story) -> Vec<[u32; 2]> {
    story.course(|status| {
        [&status.canary, &status.primary].map(|side| side.as_ref().unwrap().desired)
    })
}

#[test]
fn a_workers_canary_grows_before_its_primary_shrinks_and_the_primary_keeps_a_pod() {
    for changes in [json!({}), json!({ "autoscalerRef": autoscaler() })] {
        let mut story = start("Deployment", 4, changes);
        story.push(V2);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(
            sizes(&story),
            [
                [0, 4],
                [1, 4],
                [1, 3],
                [2, 3],
                [2, 2],
                [4, 2],
                [4, 1],
                [4, 4],
                [0, 4]
            ]
        );
    }
}

#[test]
fn a_worker_that_is_pushed_with_its_replicas_runs_only_its_share_and_hands_them_on() {
    let mut story = start("Deployment", 4, json!({}));
    story.push(V2);
    story
        .sim
        .change()
        .deployment(Role::Canary)
        .unwrap()
        .scale(6);
    story.run_to_weight(25);
    assert_eq!(story.sim.cluster().target.as_ref().unwrap().replicas, 1);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(sizes(&story).last(), Some(&[0, 6]));
}

#[test]
fn a_workers_rollback_restores_the_primary_first() {
    let mut story = start("Deployment", 4, json!({}));
    story.push(V2);
    story.run_to_weight(30);
    story.command(Verb::Abort);
    story.run_until(|story| story.status().canary_weight == 0);
    assert_eq!(
        story
            .sim
            .cluster()
            .primary
            .as_ref()
            .unwrap()
            .ready_pods()
            .count(),
        4
    );
    story.ends(Phase::Failed, Reason::Aborted, V1);
}

#[test]
fn an_autoscaler_that_forbids_the_share_is_named() {
    let mut story = start("Deployment", 4, json!({ "autoscalerRef": autoscaler() }));
    story.sim.change().scaler.min = 3;
    story.push(V2);
    story.run_to_weight(25);
    assert!(
        story.message().contains("runs 3 pods where 25% takes 1"),
        "{}",
        story.message()
    );
}

#[test]
fn a_stateful_sets_canary_takes_all_ordinals_but_one() {
    let mut story = start("StatefulSet", 4, json!({}));
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(
        sizes(&story),
        [[0, 4], [1, 3], [2, 2], [3, 1], [3, 4], [0, 4]]
    );
    assert!(
        story
            .command(Verb::Undo)
            .message
            .contains("push that revision")
    );
}

#[test]
fn a_stateful_set_keeps_a_revision_that_every_pod_runs_when_the_route_fails() {
    let mut story = start("StatefulSet", 4, json!({}));
    story.push(V2);
    story.run_to(Phase::Promoting);
    story.sim.change().gateway.is_down = true;
    story.run_to(Phase::Failed);
    story.sim.change().gateway.is_down = false;
    story.ends(Phase::Failed, Reason::RouteNotAccepted, V2);
    assert!(story.told(Reason::CleanupIncomplete)[0].contains("so it stays"));
}

#[test]
fn a_stateful_set_goes_back_after_a_failed_promotion_and_after_a_push_during_one() {
    let mut failing = start("StatefulSet", 4, json!({}));
    failing.sim.world.flaws.insert((V2, Flaw::CrashesAsPrimary));
    failing.push(V2);
    failing.ends(Phase::Failed, Reason::PromotionFailed, V1);
    assert_eq!(sizes(&failing).last(), Some(&[0, 4]));

    let mut story = start("StatefulSet", 4, json!({}));
    story.sim.world.flaws.insert((V3, Flaw::Errors));
    story.push(V2);
    story.run_to(Phase::Promoting);
    story.push(V3);
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    assert_eq!(story.status().history[1].reason, Reason::Superseded);
}

#[test]
fn an_apply_with_replicas_does_not_put_a_rejected_worker_to_work() {
    let mut story = start("Deployment", 4, json!({}));
    story.push(V2);
    story.run_to(Phase::Progressing);
    story.command(Verb::Abort);
    story.ends(Phase::Failed, Reason::Aborted, V1);
    story
        .sim
        .change()
        .deployment(Role::Canary)
        .unwrap()
        .scale(4);
    story.settle();
    assert_eq!(story.sim.cluster().target.as_ref().unwrap().replicas, 0);
}

fn gated_at_25(kind: &str, replicas: u32, mut changes: Value) -> Story {
    let gate = hook(
        HookKind::ConfirmTrafficIncrease,
        json!({ "deadline": "1h" }),
    );
    changes["analysis"] = json!({ "webhooks": [gate] });
    let mut story = start(kind, replicas, changes);
    story.push(V2);
    story.run_to_weight(25);
    (story.sim.world.hooks).insert(HookKind::ConfirmTrafficIncrease, Reply::No);
    story.run_for(secs(20));
    story
}

fn replicas(story: &Story) -> [u32; 2] {
    let cluster = story.sim.cluster();
    [&cluster.target, &cluster.primary].map(|side| side.as_ref().unwrap().replicas)
}

#[test]
fn a_worker_keeps_its_share_and_ends_at_the_size_that_was_last_asked_for() {
    let (canary, primary) = (Role::Canary, Role::Primary);
    for (writes, during, after) in [
        (&[(canary, 4)][..], [1, 3], 4),
        (&[(primary, 8)], [2, 6], 8),
        (&[(canary, 6), (primary, 8)], [2, 6], 8),
        (&[(primary, 8), (canary, 6)], [2, 6], 6),
    ] {
        let mut story = gated_at_25("Deployment", 4, json!({}));
        for (role, size) in writes {
            story.scale(*role, *size);
            story.run_for(secs(10));
        }
        assert_eq!(replicas(&story), during);
        story.sim.world.hooks.clear();
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(replicas(&story), [0, after]);
    }
}

#[test]
fn a_workers_autoscaler_may_grow_it_at_a_gate_and_status_has_the_real_share() {
    let mut story = gated_at_25("Deployment", 4, json!({ "autoscalerRef": autoscaler() }));
    assert_eq!(story.sim.cluster().held_replicas, Some(Hold::From(3)));
    story.scale(Role::Primary, 9);
    story.run_for(secs(10));
    assert_eq!(replicas(&story), [1, 9]);
    assert!(
        story
            .message()
            .contains("1 of 10 ready pods, and so 10% of the work")
    );
    story.sim.world.hooks.clear();
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(replicas(&story), [0, 9]);
}

#[test]
fn an_eviction_gives_a_stateful_sets_canary_no_further_pod() {
    let mut story = start("StatefulSet", 2, json!({}));
    story.sim.world.startup = secs(25);
    story.push(V2);
    story.run_to_weight(25);
    story
        .sim
        .change()
        .deployment(Role::Primary)
        .unwrap()
        .evict_pod();
    story.run_for(secs(20));
    assert_eq!(replicas(&story), [1, 1]);
    story.command(Verb::Abort);
    story.ends(Phase::Failed, Reason::Aborted, V1);
}

#[test]
fn a_push_in_a_pause_takes_no_work() {
    for kind in ["Deployment", "StatefulSet"] {
        let mut story = gated_at_25(kind, 4, json!({}));
        story.command(Verb::Pause);
        story.push(V3);
        story.settle();
        assert_eq!(
            (story.status().reason, replicas(&story)),
            (Some(Reason::Paused), [0, 4])
        );
        story.sim.world.hooks.clear();
        story.command(Verb::Resume);
        story.ends(Phase::Succeeded, Reason::Promoted, V3);
    }
}

#[test]
fn status_shows_the_share_while_a_promotion_that_was_never_written_is_taken_back() {
    let mut story = start("Deployment", 2, json!({}));
    story.push(V2);
    story.run_to_weight(100);
    story.sim.change().refuses_writes = true;
    story.run_until(|story| story.status().phase == Some(Phase::Promoting));
    story.push(V3);
    story.run_until(|story| story.status().phase == Some(Phase::Progressing));
    assert!(
        story.message().contains("% of the work"),
        "{}",
        story.message()
    );
    story.sim.change().refuses_writes = false;
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
}
