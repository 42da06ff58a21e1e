//! Statuses as released versions stored them. Add a file when the format changes; never edit one.

use serde_json::json;
use serin::api::{CanaryStatus, Phase, Reason};
use serin::plan::HookKind;
use serin::rollout::{Memory, NotManaged};

use crate::story::{Story, V1, hook, secs, with_hooks};

#[test]
fn a_status_of_format_1_goes_on_to_its_stored_deadline() {
    let mut story = Story::initialized(with_hooks([hook(
        HookKind::ConfirmPromotion,
        json!({ "timeout": "2m" }),
    )]))
    .at_closed_gate();
    story.run_for(secs(1));

    let stored: CanaryStatus =
        serde_json::from_str(include_str!("../fixtures/status-1.json")).unwrap();
    story.sim.change().canary.status = stored.clone();
    story.crash(secs(1));
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
    assert_eq!(story.last_rollout().end, stored.waiting.unwrap().deadline);
    assert_eq!(story.status().history.len(), 1);
}

#[test]
fn an_invalid_spec_that_the_first_release_reported_is_not_announced_again() {
    let mut story = Story::initialized(json!({}));
    story.edit(&json!({ "analysis": { "interval": "5min" } }));
    story.settle();
    let error = story.sim.change().canary.status.spec_error.take().unwrap();
    assert_eq!(error.field, "spec.analysis.interval");
    story.crash(secs(1));
    story.settle();
    assert_eq!(story.told(Reason::InvalidSpec).len(), 1);
    assert_eq!(story.status().spec_error, Some(error));

    story.edit(&json!({ "analysis": { "drain": "5min" } }));
    story.settle();
    assert_eq!(story.told(Reason::InvalidSpec).len(), 2);
    story.edit(&json!({}));
    story.settle();
    assert_eq!(story.status().spec_error, None);
}

#[test]
fn a_status_that_another_program_wrote_is_told_apart() {
    let load = |status| Memory::load(serde_json::from_value(status).unwrap()).err();
    assert_eq!(
        load(json!({ "phase": "Initialized", "lastAppliedSpec": "9d9db6988" })),
        Some(NotManaged::FlaggersStatus)
    );
    assert_eq!(
        load(json!({ "state": { "version": 2 } })),
        Some(NotManaged::UnreadableState)
    );
    assert_eq!(
        load(json!({ "state": { "version": 1, "stage": 7 } })),
        Some(NotManaged::UnreadableState)
    );
}
