//! A route that can be neither read nor written, or that moves no request.

use serde_json::json;
use serin::api::{Phase, Reason, RouteState, Verb};
use serin::sim::Conduct;
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, secs};

const NO_KIND: &str = "the cluster has no HTTPRoute";

fn set_unavailable(story: &mut Story, is_unavailable: bool) {
    story.sim.change().gateway.unavailable = is_unavailable.then(|| NO_KIND.into());
}

fn target_replicas(story: &Story) -> u32 {
    story.sim.cluster().target.as_ref().unwrap().replicas
}

#[test]
fn initialization_leaves_the_target_alone_until_it_is_available() {
    let mut story = Story::new(&json!({}), 2, Strategy::default());
    let began = story.sim.now();
    set_unavailable(&mut story, true);
    story.run_to(Phase::Failed);
    assert_eq!(story.sim.now().since(began), secs(60));
    assert_eq!(story.status().reason, Some(Reason::InitializationTimedOut));
    assert!(story.message().contains(NO_KIND), "{}", story.message());
    assert!(story.sim.cluster().primary.is_none());
    assert_eq!(target_replicas(&story), 2);

    set_unavailable(&mut story, false);
    story.ends(Phase::Initialized, Reason::Initialized, V1);
}

#[test]
fn a_rollout_fails_at_its_deadline_and_keeps_the_pods_that_still_get_traffic() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(20);
    let began = story.sim.now();
    set_unavailable(&mut story, true);
    story.settle();
    let rollout = story.last_rollout();
    assert_eq!(rollout.reason, Reason::RouteNotAccepted);
    assert_eq!(rollout.end.since(began), secs(60));
    assert!(rollout.message.contains(NO_KIND), "{}", rollout.message);
    assert_eq!(
        (story.status().canary_weight, target_replicas(&story)),
        (20, 2)
    );

    set_unavailable(&mut story, false);
    story.ends(Phase::Failed, Reason::RouteNotAccepted, V1);
}

#[test]
fn at_rest_status_names_it_until_it_is_back() {
    let mut story = Story::initialized(json!({}));
    for is_unavailable in [true, false] {
        set_unavailable(&mut story, is_unavailable);
        story.settle();
        assert_eq!(story.status().phase, Some(Phase::Initialized));
        assert_eq!(story.message().contains(NO_KIND), is_unavailable);
    }
}

const IDLE_ROUTES: [Conduct; 3] = [Conduct::Ignores, Conduct::Refuses, Conduct::Outranked];

#[test]
fn the_users_workload_is_not_scaled_down_behind_a_route_that_moves_nothing() {
    for conduct in IDLE_ROUTES {
        let mut story = Story::new(&json!({}), 2, Strategy::default());
        story.sim.change().gateway.conduct = conduct;
        story.settle();
        assert_eq!(
            (story.status().phase, target_replicas(&story)),
            (Some(Phase::Failed), 2)
        );
        let route = story.status().route.clone().unwrap();
        assert!(
            story.message().contains(&route.message.unwrap()),
            "{}",
            story.message()
        );

        story.sim.change().gateway.conduct = Conduct::Reports;
        story.ends(Phase::Initialized, Reason::Initialized, V1);
    }
}

#[test]
fn nothing_is_promoted_on_weights_that_move_nothing() {
    for conduct in IDLE_ROUTES {
        let mut story = Story::initialized(json!({}));
        story.sim.change().gateway.conduct = conduct;
        story.push(V2);
        story.settle();
        assert_eq!(
            (story.last_rollout().reason, story.weights()),
            (Reason::RouteNotAccepted, vec![0])
        );
        story.sim.change().gateway.conduct = Conduct::Reports;
        story.ends(Phase::Failed, Reason::RouteNotAccepted, V1);
    }
}

#[test]
fn the_promote_command_does_not_get_past_a_route_that_is_outranked() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(20);
    story.sim.change().gateway.conduct = Conduct::Outranked;
    assert!(story.command(Verb::Promote).accepted);
    story.settle();
    assert_eq!(story.last_rollout().reason, Reason::RouteNotAccepted);
    assert!(story.told(Reason::Promoting).is_empty());
}

#[test]
fn a_route_that_breaks_at_rest_is_the_reason_until_it_is_mended() {
    let mut story = Story::initialized(json!({}));
    story.sim.change().gateway.conduct = Conduct::Refuses;
    story.ends(Phase::Initialized, Reason::RouteNotWorking, V1);
    assert!(!story.message().contains("serves"), "{}", story.message());
    assert_eq!(story.told(Reason::RouteNotWorking).len(), 1);
    story.sim.change().gateway.conduct = Conduct::Reports;
    story.ends(Phase::Initialized, Reason::Initialized, V1);
}

#[test]
fn a_gateway_that_writes_no_status_goes_on_with_one_warning() {
    let mut story = Story::new(&json!({}), 2, Strategy::default());
    story.sim.change().gateway.conduct = Conduct::Silent;
    story.settle();
    assert!(!story.message().contains("serves"), "{}", story.message());
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(
        story.status().route.as_ref().unwrap().state,
        RouteState::Unknown
    );
    assert_eq!(story.told(Reason::RouteWarning).len(), 1);
}
