//! New and reverted revisions, in every phase.

mod config;
mod replicas;

use serde_json::json;
use serin::api::{Outcome, Phase, Reason};
use serin::plan::HookKind;
use serin::router::Routing;
use serin::sim::Release;

use crate::story::{Story, V1, V2, V3, hook, metric, secs, with_hooks};
use crate::world::{Flaw, Reply};

const BEFORE_WRITING: [Phase; 3] = [Phase::Waiting, Phase::Progressing, Phase::WaitingPromotion];
const NEW_CONFIG: Release = Release {
    template: 2,
    config: 2,
};

fn second_release_in(phase: Phase) -> Story {
    let gates = [HookKind::ConfirmRollout, HookKind::ConfirmPromotion];
    let mut story = Story::initialized(with_hooks(gates.map(|kind| hook(kind, json!({})))));
    story.sim.world.hooks = gates.map(|kind| (kind, Reply::SlowYes(2))).into();
    story.push(V2);
    story.run_to(phase);
    story.run_for(secs(1));
    story
}

fn outcomes(story: &Story) -> Vec<Outcome> {
    story
        .status()
        .history
        .iter()
        .rev()
        .map(|past| past.outcome)
        .collect()
}

#[test]
fn a_newer_revision_starts_again_at_the_first_gate() {
    for newer in [V3, NEW_CONFIG] {
        for phase in [&BEFORE_WRITING[..], &[Phase::Promoting, Phase::Finalising]].concat() {
            let mut story = second_release_in(phase);
            story.push(newer);
            story.run_for(secs(0));
            assert_eq!(
                story.sim.cluster().gateway.written,
                Some(Routing::Split { canary: 0 })
            );
            story.ends(Phase::Succeeded, Reason::Promoted, newer);
            let first = if BEFORE_WRITING.contains(&phase) {
                Outcome::Superseded
            } else {
                Outcome::Succeeded
            };
            assert_eq!(outcomes(&story), [first, Outcome::Succeeded], "{phase}");
            assert_eq!(story.calls(HookKind::ConfirmRollout).len(), 2);
        }
    }
}

#[test]
fn a_change_of_config_is_judged_on_new_pods() {
    let mut story = second_release_in(Phase::WaitingPromotion);
    story.sim.world.flaws.insert((NEW_CONFIG, Flaw::Errors));
    story.push(NEW_CONFIG);
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
}

#[test]
fn pods_that_outlived_a_broken_template_do_not_stand_in_for_a_new_config() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws = [(V3, Flaw::Crashes), (NEW_CONFIG, Flaw::Errors)].into();
    story.push(V2);
    story.run_to_weight(20);
    story.kill_primary();
    for release in [V3, NEW_CONFIG] {
        story.push(release);
        story.run_for(secs(5));
    }
    story.settle();
    assert_eq!(story.status().reason, Some(Reason::ChecksFailed));
    let target = story.sim.cluster().target.as_ref().unwrap();
    assert!(target.pods.iter().all(|pod| pod.release == NEW_CONFIG));
}

#[test]
fn a_revert_goes_back_to_initialized() {
    for phase in BEFORE_WRITING {
        let mut story = second_release_in(phase);
        story.push(V1);
        story.ends(Phase::Initialized, Reason::Reverted, V1);
        assert_eq!(outcomes(&story), [Outcome::Reverted]);
    }
}

#[test]
fn a_revert_after_the_primary_is_written_is_a_rollout() {
    let mut story = second_release_in(Phase::Promoting);
    story.push(V1);
    story.ends(Phase::Succeeded, Reason::Promoted, V1);
    assert_eq!(outcomes(&story), [Outcome::Succeeded; 2]);
}

#[test]
fn a_failed_revision_runs_again_only_after_a_revert() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    story.sim.world.flaws.clear();
    story.edit(&json!({ "progressDeadlineSeconds": 90 }));
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    story.push(V1);
    story.ends(Phase::Initialized, Reason::Reverted, V1);
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_fix_is_not_judged_until_the_window_is_clear() {
    let slow = metric(json!({ "interval": "5m", "noDataDeadline": "10s" }));
    let mut story = Story::initialized(json!({ "analysis": { "metrics": [slow] } }));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    let last_exposure = story.sim.now();
    story.push(V3);
    story.run_to_weight(40);
    assert_eq!(story.sim.now().since(last_exposure), secs(300));
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
}

#[test]
fn a_push_that_the_watch_has_not_shown_is_not_promoted_as_its_predecessor() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(40);
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.sim.stall_watches(secs(20));
    story.push(V3);
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
    assert_eq!(outcomes(&story), [Outcome::Superseded, Outcome::Succeeded]);
}

#[test]
fn history_and_snapshots_are_bounded() {
    let mut story = Story::initialized(json!({}));
    for template in 2..15 {
        let release = Release {
            template,
            config: 1,
        };
        story.push(release);
        story.ends(Phase::Succeeded, Reason::Promoted, release);
    }
    assert_eq!(
        (
            story.status().history.len(),
            story.sim.cluster().snapshots.len()
        ),
        (10, 3)
    );
}
