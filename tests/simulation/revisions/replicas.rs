//! A manifest without `replicas` can leave the target at Kubernetes' default of one.

use serde_json::json;
use serin::api::{Phase, Reason};
use serin::sim::Role;
use serin::workload::Strategy;

use crate::story::{Story, V2, V3, secs};

fn four_pods() -> Story {
    Story::new(&json!({}), 4, Strategy::default()).settled()
}

fn set_to_one(story: &mut Story, is_default: bool) {
    let target = story.sim.change().deployment(Role::Canary).unwrap();
    target.scale(1);
    target.replicas_were_reset = is_default;
}

fn size(story: &mut Story, role: Role) -> u32 {
    story.sim.change().deployment(role).unwrap().replicas
}

#[test]
fn only_a_stated_one_shrinks_the_app() {
    for (is_default, expected) in [(true, 4), (false, 1)] {
        let mut story = four_pods();
        set_to_one(&mut story, is_default);
        story.push(V2);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(size(&mut story, Role::Primary), expected);
    }
}

#[test]
fn a_canary_that_is_reset_in_a_step_gets_its_pods_back() {
    let mut story = four_pods();
    story.push(V2);
    story.run_to_weight(20);
    set_to_one(&mut story, true);
    story.run_for(secs(1));
    assert_eq!(size(&mut story, Role::Canary), 4);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(size(&mut story, Role::Primary), 4);
}

#[test]
fn a_stated_one_holds_after_serin_has_stopped_and_started_the_canary() {
    let mut story = four_pods();
    story.push(V2);
    story.run_to_weight(20);
    set_to_one(&mut story, false);
    story.push(V3);
    story.run_until(|story| story.status().canary_weight == 40);
    // No field manager owns what Serin has written.
    set_to_one(&mut story, true);
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
    assert_eq!(size(&mut story, Role::Primary), 1);
}
