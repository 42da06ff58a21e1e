//! Deleting a Canary stops no service, and releases no revision that was not promoted.

use serde_json::json;
use serin::api::{Phase, Reason, TargetKind, Verb};
use serin::plan::HookKind;
use serin::router::Routing;
use serin::sim::{Deployment, Release, Role};

use crate::story::*;
use crate::world::Flaw;

fn gated(kind: &str) -> Story {
    let mut changes = with_hooks([hook(HookKind::ConfirmPromotion, json!({}))]);
    changes["targetRef"] = json!({ "apiVersion": "apps/v1", "kind": kind, "name": "shop" });
    Story::initialized(changes)
}

fn delete(story: &mut Story) {
    story.sim.change().canary.deleting = true;
    story.settle();
    assert_ended_well(story);
}

fn serving(side: &Option<Deployment>) -> Option<(Release, usize)> {
    let side = side.as_ref()?;
    Some((side.release, side.ready_pods().count())).filter(|(_, pods)| *pods > 0)
}

/// What holds after any deletion on a cluster that works.
pub fn assert_ended_well(story: &Story) {
    let (cluster, status) = (story.sim.cluster(), story.status());
    assert!(cluster.canary.is_gone(), "{status:#?}");
    let Some(target) = &cluster.target else {
        let is_clean = cluster.primary.is_none() && cluster.snapshots.is_empty();
        return assert!(is_clean, "{status:#?}");
    };
    let is_promoted = status.promoted_revision() == Some(&target.release.revision().id.to_string());
    if let Some(held) = &cluster.held {
        if held.is_marked {
            return assert!(story.message().contains("Gave up"), "{status:#?}");
        }
        assert!(is_promoted, "it was released unjudged: {status:#?}");
        let is_whole = !held.paused
            && held.selected_hash.is_none()
            && held.sets.iter().all(|set| !set.is_aside);
        return assert!(is_whole && target.pods.is_empty(), "{held:?}: {status:#?}");
    }
    let routing = cluster.gateway.effective;
    if cluster.primary.is_none() && routing == Some(Routing::Released) {
        assert!(is_promoted, "it was released unjudged: {status:#?}");
    } else if story.message().starts_with("Both sides") {
        assert!(story.message().contains("Gave up"), "{status:#?}");
    } else if serving(&cluster.primary).is_some() {
        assert_eq!(routing, Some(Routing::Split { canary: 0 }), "{status:#?}");
        // Serin runs none of the pods of these two kinds.
        let is_stopped = target.replicas == 0
            || matches!(
                target.kind,
                TargetKind::Service | TargetKind::KnativeService
            );
        assert!(is_stopped, "unjudged pods go on: {status:#?}");
    }
}

#[test]
fn the_target_takes_over_whatever_revert_on_deletion_says() {
    for changes in [json!({}), json!({ "revertOnDeletion": false })] {
        let mut story = Story::initialized(changes);
        delete(&mut story);
        let cluster = story.sim.cluster();
        assert_eq!(cluster.gateway.effective, Some(Routing::Released));
        assert_eq!(serving(&cluster.target), Some((V1, 2)));
        assert!(cluster.primary.is_none());
    }
}

#[test]
fn a_revision_at_its_gate_is_withdrawn_before_the_canary_goes() {
    let mut story = gated("Deployment").at_closed_gate();
    story.sim.change().gateway.delay = secs(20);
    delete(&mut story);
    let cluster = story.sim.cluster();
    assert_eq!(serving(&cluster.primary), Some((V1, 2)));
    assert_eq!(serving(&cluster.target), None);
    assert!(story.told(Reason::CleanupIncomplete)[0].contains("apply the Canary again"));
}

#[test]
fn a_stateful_set_whose_primary_stays_down_is_said_to_keep_both_sides() {
    let mut story = gated("StatefulSet").at_closed_gate();
    for role in [Role::Canary, Role::Primary] {
        story
            .sim
            .change()
            .deployment(role)
            .unwrap()
            .lose_nodes(None);
    }
    story.sim.change().canary.deleting = true;
    story.settle();
    let message = story.message();
    assert!(
        message.starts_with("Both sides of shop are left running"),
        "{message}"
    );
    assert_eq!(message.matches("Gave up").count(), 1, "{message}");
}

#[test]
fn a_worker_gets_back_the_pods_that_it_gave_the_canary() {
    let mut changes = with_hooks([hook(HookKind::ConfirmPromotion, json!({}))]);
    changes["provider"] = json!("replicas");
    let mut story = Story::new(&changes, 5, Default::default())
        .settled()
        .at_closed_gate();
    assert_eq!(serving(&story.sim.cluster().primary), Some((V1, 3)));
    delete(&mut story);
    assert_eq!(serving(&story.sim.cluster().primary), Some((V1, 5)));
    assert_eq!(serving(&story.sim.cluster().target), None);
}

#[test]
fn a_stateful_set_gets_its_promoted_template_back() {
    let mut story = gated("StatefulSet").at_closed_gate();
    delete(&mut story);
    let cluster = story.sim.cluster();
    assert_eq!(cluster.gateway.effective, Some(Routing::Released));
    assert_eq!(cluster.target.as_ref().unwrap().release, V1);
    assert!(story.told(Reason::Terminating)[0].contains("writes the template"));
}

#[test]
fn a_revision_that_has_passed_its_analysis_is_handed_back() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to(Phase::Promoting);
    delete(&mut story);
    assert_eq!(serving(&story.sim.cluster().target), Some((V2, 2)));
    assert!(story.sim.cluster().primary.is_none());
}

#[test]
fn a_revision_that_is_being_undone_is_not_handed_back() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    story.command(Verb::Undo);
    delete(&mut story);
    assert_eq!(serving(&story.sim.cluster().primary), Some((V1, 2)));
}

#[test]
fn a_push_during_the_hand_back_is_withdrawn() {
    let mut story = Story::initialized(json!({}));
    story.sim.change().canary.deleting = true;
    story.run_until(|story| story.sim.cluster().gateway.effective == Some(Routing::Released));
    story.push(V2);
    delete(&mut story);
    assert_eq!(serving(&story.sim.cluster().primary), Some((V1, 2)));
}

#[test]
fn an_uninstall_leaves_nothing_and_takes_no_time() {
    let mut story = gated("Deployment").at_closed_gate();
    let began = story.sim.now();
    let cluster = story.sim.change();
    (cluster.target, cluster.canary.deleting) = (None, true);
    story.run_until(|story| story.sim.cluster().canary.is_gone());
    assert_ended_well(&story);
    assert_eq!(story.sim.now(), began);
}

#[test]
fn a_paused_canary_gets_its_finalizer_too() {
    let mut story = gated("Deployment");
    story.command(Verb::Pause);
    story.sim.change().canary.has_finalizer = false;
    story.settle();
    assert!(story.sim.cluster().canary.has_finalizer);
}

#[test]
fn the_only_side_that_serves_is_left_running_and_the_event_says_so() {
    let mut story = gated("Deployment").at_closed_gate();
    story.sim.change().primary = None;
    story.auditor.primary_was_edited(story.sim.cluster());
    story.sim.world.flaws.insert((V1, Flaw::Crashes));
    delete(&mut story);
    assert_eq!(serving(&story.sim.cluster().target), Some((V2, 2)));
    assert!(story.told(Reason::CleanupIncomplete)[0].starts_with("Both sides"));
}
