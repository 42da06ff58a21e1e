//! What the cluster does to a canary's pods is not the release's fault.

use serde_json::{Value, json};
use serin::api::{Phase, Reason};
use serin::plan::HookKind;
use serin::sim::{Deployment, Role};
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, hook, metric, secs};
use crate::world::{Backend, Flaw, Reply};

/// A canary of one pod, which its first failed check rolls back, five seconds into its first step.
fn strict(mut analysis: Value) -> Story {
    analysis["threshold"] = 1.into();
    let changes = json!({ "analysis": analysis, "progressDeadlineSeconds": 600 });
    let mut story = Story::new(&changes, 1, Strategy::default()).settled();
    story.push(V2);
    story.run_until(|story| story.status().rollout.iter().any(|it| it.step == 1));
    story.run_for(secs(5));
    story
}

fn canary(story: &mut Story) -> &mut Deployment {
    story.sim.change().deployment(Role::Canary).unwrap()
}

#[test]
fn an_evicted_canary_loses_its_traffic_until_its_pod_is_back_and_no_check() {
    for (analysis, weights) in [
        (json!({}), vec![0, 20, 0, 20, 40, 0]),
        (json!({ "guard": {} }), vec![0, 20, 0, 20, 40, 0]),
        (
            json!({ "iterations": 2, "stepWeights": null }),
            vec![0, 100, 0],
        ),
    ] {
        let mut story = strict(analysis);
        canary(&mut story).evict_pods();
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(story.weights(), weights);
        assert_eq!(story.told(Reason::WaitingForPods).len(), 1);
    }
}

#[test]
fn a_lost_node_is_a_disruption_and_a_failing_probe_is_not() {
    let mut story = strict(json!({}));
    let back = story.sim.now() + secs(40);
    canary(&mut story).lose_nodes(Some(back));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);

    let mut story = strict(json!({}));
    canary(&mut story).break_pods(Some(back));
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
}

#[test]
fn a_pod_that_does_not_come_back_ends_the_rollout_at_the_deadline_for_pods() {
    let mut story = strict(json!({}));
    // The shorter wait for data has begun, and must not go on without a pod to have any.
    story.sim.world.backend = Backend::Empty;
    story.run_for(secs(10));
    let lost = story.sim.now();
    canary(&mut story).lose_nodes(None);
    story.ends(Phase::Failed, Reason::CanaryNotReady, V1);
    assert_eq!(story.last_rollout().end.since(lost), secs(600));
    assert_eq!(story.status().failed_checks, 0);
}

#[test]
fn errors_from_a_disruption_fail_no_metric_but_those_that_outlast_its_window_do() {
    for (lasting, phase, reason, release) in [
        (55, Phase::Succeeded, Reason::Promoted, V2),
        (80, Phase::Failed, Reason::ChecksFailed, V1),
    ] {
        let mut story = strict(json!({ "metrics": [metric(json!({ "interval": "1m" }))] }));
        canary(&mut story).evict_pods();
        story.sim.world.flaws.insert((V2, Flaw::Errors));
        story.run_for(secs(50));
        assert!(story.message().contains("disrupted"), "{}", story.message());
        story.run_for(secs(lasting - 50));
        story.sim.world.flaws.clear();
        story.ends(phase, reason, release);
    }
}

#[test]
fn a_hook_fails_no_check_until_an_interval_after_a_disruption() {
    for (lasting, phase, reason, release) in [
        (12, Phase::Succeeded, Reason::Promoted, V2),
        (25, Phase::Failed, Reason::ChecksFailed, V1),
    ] {
        let mut story = strict(json!({ "webhooks": [hook(HookKind::Rollout, json!({}))] }));
        canary(&mut story).evict_pods();
        story.sim.world.hooks.insert(HookKind::Rollout, Reply::No);
        story.run_for(secs(lasting));
        story.sim.world.hooks.clear();
        story.ends(phase, reason, release);
    }
}

#[test]
fn a_pre_rollout_hook_that_an_eviction_interrupts_is_called_again() {
    let smoke = hook(HookKind::PreRollout, json!({ "timeout": "20s" }));
    let mut story =
        Story::initialized(json!({ "analysis": { "threshold": 1, "webhooks": [smoke] } }));
    (story.sim.world.hooks).insert(HookKind::PreRollout, Reply::Hangs);
    story.push(V2);
    story.run_for(secs(10));
    canary(&mut story).evict_pods();
    story.sim.world.hooks.clear();
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.calls(HookKind::PreRollout).len(), 2);
}

#[test]
fn an_eviction_during_the_handover_only_delays_the_promotion() {
    let changes = json!({ "analysis": { "threshold": 1 } });
    let mut story = Story::new(&changes, 1, Strategy::RECREATE).settled();
    story.push(V2);
    story.run_to_weight(100);
    canary(&mut story).evict_pods();
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0, 20, 40, 100, 0, 100, 0]);
}
