//! Calls that Serin itself cannot make, or that a rate limit puts off.

use serde_json::json;
use serin::api::{Phase, Reason};
use serin::plan::HookKind;

use crate::story::{Story, V1, V2, hook, secs, with_hooks};
use crate::world::Reply;

fn held_by(kind: HookKind) -> Story {
    let mut story = Story::initialized(with_hooks([hook(kind, json!({}))]));
    story.sim.world.hooks.insert(kind, Reply::Uncalled);
    story.push(V2);
    story.run_until(|story| {
        story
            .status()
            .waiting
            .iter()
            .any(|it| it.subject == "hook-call")
    });
    assert!(story.message().contains("cannot read its Secret"));
    story
}

#[test]
fn a_hook_that_serin_cannot_call_holds_the_step_and_fails_no_check() {
    for kind in [HookKind::PreRollout, HookKind::Rollout] {
        let mut story = held_by(kind);
        let weight = story.status().canary_weight;
        story.run_for(secs(45));
        assert_eq!(story.status().canary_weight, weight);
        story.sim.world.hooks.clear();
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(story.status().failed_checks, 0);
    }
}

#[test]
fn lasting_trouble_ends_the_rollout_at_its_deadline_under_its_own_reason() {
    for kind in [HookKind::PreRollout, HookKind::Rollout] {
        let mut story = held_by(kind);
        let deadline = story.status().waiting.as_ref().unwrap().deadline;
        story.ends(Phase::Failed, Reason::HookNotCalled, V1);
        assert_eq!(
            (story.last_rollout().end, story.status().failed_checks),
            (deadline, 0)
        );
    }
}

#[test]
fn an_alert_outlasts_a_rate_limit_but_not_for_ever() {
    let alerts = json!([{ "name": "a", "severity": "error", "providerRef": { "name": "a" } }]);
    for (lasting, given_up) in [(300, 0), (3000, 1)] {
        let mut story = Story::initialized(json!({ "analysis": { "alerts": alerts } }));
        story.sim.world.chat = Some(Reply::RateLimited);
        story.edit(&json!({ "analysis": { "alerts": alerts, "interval": "5min" } }));
        story.run_for(secs(lasting));
        story.sim.world.chat = None;
        story.settle();
        assert_eq!(story.told(Reason::AlertFailed).len(), given_up);
    }
}
