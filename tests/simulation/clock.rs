//! The controller's clock jumps forward. The auditor goes by that clock, so it is left out.

use serde_json::json;
use serin::api::Reason;
use serin::plan::HookKind;

use crate::story::{Story, V2, hook, secs, with_hooks};

fn run_unaudited(story: &mut Story, seconds: u64) {
    let until = story.sim.now() + secs(seconds);
    while story.sim.next_turn(until).is_some() {}
}

#[test]
fn a_step_shortens_no_interval() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(20);
    story.run_for(secs(3));
    story.sim.step_clock(secs(60));
    run_unaudited(&mut story, 6);
    assert_eq!(story.status().canary_weight, 20);
    run_unaudited(&mut story, 1);
    assert_eq!(story.status().canary_weight, 40);
}

#[test]
fn a_step_past_a_gates_deadline_fails_it_and_never_opens_it() {
    for (on_deadline, reason) in [
        ("rollback", Reason::GateTimedOut),
        ("proceed", Reason::WaitingForGate),
    ] {
        let settings = json!({ "deadline": "1m", "onDeadline": on_deadline });
        let mut story =
            Story::initialized(with_hooks([hook(HookKind::ConfirmPromotion, settings)]))
                .at_closed_gate();
        story.sim.step_clock(secs(90));
        run_unaudited(&mut story, 59);
        assert_eq!(story.status().reason, Some(reason));
    }
}

#[test]
fn a_step_past_the_bound_promotes_nothing() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(40);
    story.sim.step_clock(secs(86_400));
    run_unaudited(&mut story, 60);
    assert_eq!(story.last_rollout().reason, Reason::DeadlineExceeded);
}
