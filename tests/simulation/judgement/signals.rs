//! `guard.logs`, `guard.memory` and `guard.by`, and the withdrawal of a release that is plainly broken.

use serde_json::{Value, json};
use serin::api::{GuardFinding, Phase, Reason};

use super::{assert_says, pushed};
use crate::story::*;
use crate::world::{Backend, Flaw};

fn guarded(guard: Value) -> Value {
    json!({ "interval": "1m", "metrics": [], "guard": guard })
}

fn all_signals() -> Value {
    guarded(json!({ "logs": "enforce", "memory": "enforce", "by": "path" }))
}

#[test]
fn each_signal_stops_its_fault_in_words_that_can_be_checked() {
    for (flaw, words) in [
        (
            Flaw::Exception,
            "errors of a kind that the primary does not log, such as: \"ERROR NullPointerException",
        ),
        (Flaw::Leak, "grows by 11.7 MiB a minute"),
        (
            Flaw::RareErrors,
            "With path \"/refund\", the canary fails 100%",
        ),
    ] {
        pushed(guarded(json!({})), &[flaw]).ends(Phase::Succeeded, Reason::Promoted, V2);
        let [calm, crashing] = [false, true].map(|crashes| {
            let mut story = pushed(all_signals(), &[flaw]);
            story.sim.crash_after_every_write = crashes;
            story.ends(Phase::Failed, Reason::WorseThanPrimary, V1);
            (story.last_rollout().end, story.message().to_owned())
        });
        assert_says(&calm.1, words);
        assert_eq!(calm, crashing);
    }
}

#[test]
fn a_warm_up_holds_a_step_and_fails_nothing() {
    let mut story = pushed(all_signals(), &[Flaw::Exception, Flaw::Leak]);
    story.run_for(secs(100));
    assert_eq!(
        story.status().waiting.as_ref().unwrap().subject,
        "guard-signal"
    );
    // An API server would give 0.0 back as 0, and so seem not to have kept the state.
    let state = json!(story.status().state).to_string();
    assert!(!state.contains(".0,") && !state.contains(".0}"), "{state}");
    story.sim.world.flaws.clear();
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_signal_that_only_reports_holds_nothing_and_says_what_it_would_have_done() {
    let mut analysis = guarded(json!({ "logs": "report" }));
    analysis["interval"] = "2m".into();
    let mut story = pushed(analysis, &[Flaw::Exception]);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert!(
        !story
            .course(|status| status.reason)
            .contains(&Some(Reason::WaitingForEvidence))
    );
    assert_eq!(story.told(Reason::GuardReport).len(), 1);
    assert_eq!(story.status().signals[0].finding, GuardFinding::Worse);
}

#[test]
fn a_worker_is_judged_by_its_logs_alone_and_does_not_pass_without_them() {
    for (backend, reason) in [
        (Backend::Works, Reason::WorseThanPrimary),
        (Backend::Empty, Reason::NoData),
    ] {
        let changes = json!({ "provider": "replicas", "service": null, "analysis": guarded(json!({ "logs": "enforce" })) });
        let mut story = Story::initialized(changes);
        story.sim.world.flaws.insert((V2, Flaw::Exception));
        story.sim.world.backend = backend;
        story.push(V2);
        story.ends(Phase::Failed, reason, V1);
        assert_eq!(story.status().evidence, None);
    }
}

#[test]
fn a_release_that_fails_every_request_has_traffic_for_seconds() {
    for provider in ["istio", "replicas"] {
        let mut story =
            Story::initialized(json!({ "provider": provider, "analysis": guarded(json!({})) }));
        story.sim.world.load.canary.error_rate = 1.0;
        story.push(V2);
        story.ends(Phase::Failed, Reason::WorseThanPrimary, V1);
        let exposed = story
            .turns
            .windows(2)
            .filter(|pair| pair[0].decision.status.canary_weight > 0);
        let exposed: std::time::Duration = exposed.map(|pair| pair[1].at.since(pair[0].at)).sum();
        assert!(exposed <= secs(10), "{provider}: {exposed:?}");
        assert_says(story.message(), "was given a second try, and failed 100%");
    }
}
