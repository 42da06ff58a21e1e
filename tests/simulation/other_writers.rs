//! People, tools and evictions that change a routed app in mid-rollout.

use serde_json::json;
use serin::api::{Phase, Reason, Verb};
use serin::plan::HookKind;
use serin::router::Routing;
use serin::sim::Role;

use crate::story::*;

fn at_gate() -> Story {
    let gate = hook(HookKind::ConfirmPromotion, json!({ "deadline": "1h" }));
    Story::initialized(with_hooks([gate])).at_closed_gate()
}

#[test]
fn a_promotion_keeps_the_size_that_was_last_asked_for() {
    let (canary, primary) = (Role::Canary, Role::Primary);
    for (writes, expected) in [
        (&[(primary, 5)][..], 5),
        (&[(primary, 1)], 1),
        (&[(canary, 4), (primary, 5)], 5),
        (&[(primary, 5), (canary, 4)], 4),
    ] {
        let mut story = at_gate();
        for (role, size) in writes {
            story.scale(*role, *size);
            story.run_for(secs(5));
        }
        story.command(Verb::Approve);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(
            story.sim.cluster().primary.as_ref().unwrap().replicas,
            expected
        );
    }
}

#[test]
fn a_pause_keeps_requests_from_a_side_that_is_down_and_from_a_newer_revision() {
    let weight = |story: &mut Story, after| {
        story.run_for(secs(after));
        assert_eq!(story.status().reason, Some(Reason::Paused));
        story
            .sim
            .cluster()
            .gateway
            .effective
            .map(Routing::weight)
            .unwrap()
    };
    let paused = || {
        let mut story = at_gate();
        story.command(Verb::Pause);
        story
    };
    for (role, weights) in [(Role::Primary, [100, 40]), (Role::Canary, [0, 0])] {
        let mut story = paused();
        story.sim.change().deployment(role).unwrap().evict_pods();
        assert_eq!([weight(&mut story, 1), weight(&mut story, 10)], weights);
        story.sim.world.hooks.clear();
        story.command(Verb::Resume);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
    }
    let mut story = paused();
    story.push(V3);
    assert_eq!(weight(&mut story, 10), 0);
}

#[test]
fn a_pause_does_not_stop_a_withdrawal_that_is_not_written_yet() {
    let mut story = at_gate();
    story.sim.change().refuses_writes = true;
    let canary = story.sim.change().deployment(Role::Canary).unwrap();
    canary.lose_nodes(None);
    story.run_for(secs(1));
    story.command(Verb::Pause);
    story.run_for(secs(1));
    story.sim.change().refuses_writes = false;
    story.run_for(secs(60));
    let routing = story.sim.cluster().gateway.effective;
    assert_eq!(routing, Some(Routing::PRIMARY));
}

#[test]
fn other_objects_cannot_take_the_weights_over_in_mid_rollout() {
    let gateway = json!({ "provider": "gatewayapi:v1", "service": { "port": 80, "gatewayRefs": [{ "name": "edge" }] } });
    let mut story = Story::initialized(gateway);
    story.push(V2);
    story.run_to_weight(20);
    story.edit(&json!({ "provider": "gatewayapi:v1", "routeRefs": [{ "kind": "HTTPRoute", "name": "public" }] }));
    story.run_to(Phase::Failed);
    assert!(
        story.message().starts_with("spec.routeRefs"),
        "{}",
        story.message()
    );
}
