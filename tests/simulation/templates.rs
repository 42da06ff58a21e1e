//! `analysis.templateRef`.

use serde_json::json;
use serin::api::{Phase, Reason, Verb};
use serin::workload::Strategy;

use crate::steps::{listed, names, policy, run_to_gate};
use crate::story::{Story, V1, V2, V3, secs};

fn templated() -> Story {
    let mut story = Story::new(&json!({}), 2, Strategy::default());
    story.edit_with_template(&policy());
    story.settled()
}

fn quick() -> serde_json::Value {
    listed(json!([{ "name": "quick", "weight": 30 }]))
}

#[test]
fn at_rest_no_edit_or_deletion_of_the_template_causes_a_write() {
    let mut story = templated();
    story.edit_template(&quick());
    story.run_for(secs(60));
    story.edit_template(&listed(json!([])));
    story.crash(secs(60));
    story.run_for(secs(120));
    story.sim.change().template = None;
    story.settle();
    assert!(story.turns.iter().all(|turn| turn.writes.is_empty()));
    assert_eq!(story.status().reason, Some(Reason::Initialized));
}

#[test]
fn a_rollout_keeps_its_template_and_the_next_takes_the_new_one() {
    let mut story = templated();
    story.sim.crash_after_every_write = true;
    story.push(V2);
    story.run_to_weight(1);
    story.edit_template(&quick());
    run_to_gate(&mut story);
    story.command(Verb::Approve);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    story.push(V3);
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
    assert_eq!(
        names(&story),
        ["staff", "1%", "sign-off", "25%", "50%", "quick"]
    );
}

#[test]
fn a_missing_or_faulty_template_holds_a_release_until_it_is_mended() {
    for (broken, words) in [
        (None, "does not exist"),
        (
            Some(json!([{ "weight": 5, "checks": ["smok"] }])),
            "steps[0].checks[0]",
        ),
    ] {
        let mut story = templated();
        match broken {
            Some(steps) => story.edit_template(&listed(steps)),
            None => story.sim.change().template = None,
        }
        story.push(V2);
        story.settle();
        let error = story.status().spec_error.clone().unwrap();
        assert_eq!(error.field, "spec.analysis.templateRef");
        assert!(
            error.problem.contains("RolloutTemplate prod/standard")
                && error.problem.contains(words),
            "{error}"
        );
        assert_eq!(
            (story.status().reason, story.status().attempt),
            (Some(Reason::InvalidSpec), 0)
        );

        story.edit_template(&quick());
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
    }
}

#[test]
fn a_template_that_the_watch_has_not_brought_yet_judges_the_release() {
    let mut story = templated();
    story.push(V2);
    story.sim.stall_watches(secs(5));
    story.edit_template(&quick());
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(names(&story), ["quick"]);
}

#[test]
fn undo_needs_no_template() {
    let mut story = templated();
    story.edit_template(&quick());
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    story.sim.change().template = None;
    assert!(story.command(Verb::Undo).accepted);
    story.settle();
    assert_eq!(story.sim.cluster().primary.as_ref().unwrap().release, V1);
}

#[test]
fn a_change_of_config_waits_quietly_for_a_missing_template() {
    let mut story = templated();
    story.sim.change().template = None;
    let configured = serin::sim::Release { config: 2, ..V1 };
    story.push(configured);
    story.settle();
    assert_eq!(story.status().reason, Some(Reason::InvalidSpec));
    story.edit_template(&quick());
    story.ends(Phase::Succeeded, Reason::Promoted, configured);
}
