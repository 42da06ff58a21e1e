//! Rollouts that go as planned, and the settings that shape them.

use serde_json::json;
use serin::api::{Outcome, Phase, Reason};
use serin::plan::HookKind;
use serin::router::Routing;
use serin::workload::Hold;
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, autoscaler, hook, secs, with_hooks};
use crate::world::{Flaw, Reply};

#[test]
fn a_good_release_passes_every_phase() {
    let gates = [HookKind::ConfirmRollout, HookKind::ConfirmPromotion];
    let mut story = Story::initialized(with_hooks(gates.map(|kind| hook(kind, json!({})))));
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);

    use Phase::{Finalising, Progressing, Promoting, Succeeded, Waiting, WaitingPromotion};
    let phases = [
        Waiting,
        Progressing,
        WaitingPromotion,
        Promoting,
        Finalising,
        Succeeded,
    ];
    assert_eq!(story.course(|status| status.phase.unwrap()), phases);
    assert_eq!(story.weights(), [0, 20, 40, 0]);
    let rollout = story.last_rollout();
    // Pods for each side, two intervals and a drain.
    assert_eq!(
        rollout.end.since(rollout.start).as_secs(),
        3 + 10 + 10 + 3 + 10
    );
    assert_eq!(rollout.outcome, Outcome::Succeeded);
}

#[test]
fn a_breach_rolls_back_on_the_deciding_check() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.run_to_weight(20);
    let exposed = story.sim.now();
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    assert_eq!(story.last_rollout().end.since(exposed), secs(20));
    assert_eq!(story.status().failed_checks, 2);
    assert!(
        story
            .last_rollout()
            .message
            .contains("\"errors\": 50 is above the maximum of 1")
    );
}

#[test]
fn an_interval_counts_from_when_the_weight_took_effect() {
    let mut story = Story::initialized(json!({}));
    story.sim.change().gateway.delay = secs(7);
    story.push(V2);
    story.run_to_weight(20);
    let accepted = story.sim.now();
    story.run_until(|story| {
        story.sim.cluster().gateway.written == Some(Routing::Split { canary: 40 })
    });
    assert_eq!(story.sim.now().since(accepted), secs(10));
}

#[test]
fn traffic_returns_by_the_promotion_step() {
    let mut story = Story::initialized(json!({ "analysis": { "stepWeightPromotion": 15 } }));
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0, 20, 40, 25, 10, 0]);
}

#[test]
fn skip_analysis_promotes_without_traffic_or_checks() {
    let mut story = Story::initialized(json!({ "skipAnalysis": true }));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0]);
}

#[test]
fn a_recreated_primary_is_covered_by_the_canary() {
    let mut story = Story::new(&json!({}), 2, Strategy::RECREATE).settled();
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0, 20, 40, 100, 0]);
}

#[test]
fn the_canary_is_sized_before_each_step_and_the_primary_is_held() {
    let mut story = Story::new(
        &json!({ "autoscalerRef": autoscaler() }),
        10,
        Strategy::default(),
    )
    .settled();
    story.push(V2);
    for (weight, ready) in [(20, 2), (40, 4)] {
        story.run_to_weight(weight);
        let cluster = story.sim.cluster();
        assert_eq!(cluster.target.as_ref().unwrap().ready_pods().count(), ready);
        assert_eq!(cluster.held_replicas, Some(Hold::AtLeast(10)));
    }
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.sim.cluster().primary.as_ref().unwrap().replicas, 10);
}

#[test]
fn a_slow_pre_rollout_hook_runs_once_behind_a_closed_gate() {
    let mut story = Story::initialized(with_hooks([
        hook(HookKind::PreRollout, json!({ "timeout": "2m" })),
        hook(HookKind::ConfirmTrafficIncrease, json!({})),
    ]));
    story.sim.world.hooks = [
        (HookKind::PreRollout, Reply::SlowYes(100)),
        (HookKind::ConfirmTrafficIncrease, Reply::No),
    ]
    .into();
    story.push(V2);
    story.run_for(secs(200));
    story.crash(secs(1));
    story.sim.world.hooks.clear();
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.calls(HookKind::PreRollout).len(), 1);
}

#[test]
fn a_post_rollout_hook_survives_a_crash_and_is_tried_three_times() {
    let mut story = Story::initialized(with_hooks([hook(HookKind::PostRollout, json!({}))]));
    story
        .sim
        .world
        .hooks
        .insert(HookKind::PostRollout, Reply::Gone);
    story.push(V2);
    story.run_to(Phase::Succeeded);
    story.crash(secs(1));
    story.turns.clear();
    story.settle();
    let calls = story.calls(HookKind::PostRollout);
    assert_eq!(calls.len(), 3);
    let payload = &calls[0].1;
    assert_eq!(
        (payload.phase, payload.reason),
        (Phase::Succeeded, Some(Reason::Promoted))
    );
    assert_eq!(payload.checksum, V2.revision().id.to_string());
}

#[test]
fn a_rollback_hook_is_heard_in_every_phase_before_promotion() {
    for (phase, closed) in [
        (Phase::Waiting, HookKind::ConfirmRollout),
        (Phase::Progressing, HookKind::ConfirmTrafficIncrease),
        (Phase::WaitingPromotion, HookKind::ConfirmPromotion),
    ] {
        let mut story = Story::initialized(with_hooks([
            hook(closed, json!({})),
            hook(HookKind::Rollback, json!({})),
        ]));
        story.sim.world.hooks.insert(closed, Reply::No);
        story.push(V2);
        story.run_for(secs(65));
        assert_eq!(story.status().phase, Some(phase));
        story.sim.world.hooks.insert(HookKind::Rollback, Reply::Yes);
        let asked = story.sim.now();
        story.ends(Phase::Failed, Reason::RollbackRequested, V1);
        assert!(story.last_rollout().end.since(asked) <= secs(10));
    }
}

#[test]
fn a_primary_that_cannot_be_read_is_no_reason_to_give_the_canary_all_traffic() {
    for (outage, phase, reason, release) in [
        (15, Phase::Succeeded, Reason::Promoted, V2),
        (100, Phase::Failed, Reason::PromotionFailed, V1),
    ] {
        let mut story = Story::initialized(json!({}));
        story.push(V2);
        story.run_to_weight(40);
        story.sim.change().primary_is_unreadable = true;
        story.run_for(secs(outage));
        story.sim.change().primary_is_unreadable = false;
        story.ends(phase, reason, release);
        assert_eq!(story.weights(), [0, 20, 40, 0]);
    }
}
