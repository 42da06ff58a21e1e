//! A namespace that comes back from a backup: without status or pods, and in any order.

use serde_json::json;
use serin::api::{CanaryStatus, Phase, Reason, Verb};
use serin::plan::HookKind;
use serin::rollout::Action;
use serin::sim::{Cluster, Deployment, Release, Role, Write};

use crate::story::{Story, V1, V2, V3, hook, secs, with_hooks};
use crate::world::Flaw;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Canary,
    Target,
    Primary,
    Snapshots,
}

const PARTS: [Part; 4] = [Part::Canary, Part::Target, Part::Primary, Part::Snapshots];

fn orders(parts: &[Part]) -> Vec<Vec<Part>> {
    let starting_with = |first: &Part| {
        let rest = Vec::from_iter(parts.iter().copied().filter(|part| part != first));
        let first = *first;
        orders(&rest)
            .into_iter()
            .map(move |rest| [vec![first], rest].concat())
    };
    match parts {
        [] => vec![Vec::new()],
        _ => parts.iter().flat_map(starting_with).collect(),
    }
}

/// Loses everything, and brings these parts back a second apart. As with Velero, an object that
/// exists by then stays as it is.
fn restore(story: &mut Story, order: &[Part]) {
    let backup: Cluster = story.sim.cluster().clone();
    let without_pods = |role, old: &Option<Deployment>| {
        let old = old.as_ref()?;
        Some(Deployment::new(
            role,
            old.release,
            old.replicas,
            old.strategy.clone(),
        ))
    };
    let cluster = story.sim.change();
    (cluster.target, cluster.primary, cluster.snapshots) = Default::default();
    cluster.canary.status = CanaryStatus::default();
    story.auditor = Default::default();
    story.auditor.lost_status();
    story.turns.clear();
    story.crash(secs(
        order
            .iter()
            .take_while(|part| **part != Part::Canary)
            .count() as u64,
    ));
    for part in order {
        let cluster = story.sim.change();
        match part {
            Part::Canary => {}
            Part::Target => cluster.target = without_pods(Role::Canary, &backup.target),
            Part::Primary => {
                cluster.primary =
                    (cluster.primary.take()).or(without_pods(Role::Primary, &backup.primary))
            }
            Part::Snapshots => cluster.snapshots.extend(backup.snapshots.clone()),
        }
        story.run_for(secs(1));
    }
}

#[track_caller]
fn assert_primary_got_only(story: &Story, release: Release, order: &[Part]) {
    for write in story.turns.iter().flat_map(|turn| &turn.writes) {
        if let Write::Action(Action::WritePrimary { revision, .. }) = write {
            assert_eq!(*revision, release.revision().id, "{order:?}");
        }
    }
    let primary = story.sim.cluster().primary.as_ref().unwrap();
    assert_eq!(
        (primary.release, primary.replicas),
        (release, 2),
        "{order:?}"
    );
}

fn after_a_failure() -> Story {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.settle();
    story
}

#[test]
fn a_revision_that_failed_is_neither_promoted_nor_tried_again() {
    for order in orders(&PARTS) {
        let mut story = after_a_failure();
        restore(&mut story, &order);
        story.ends(Phase::Failed, Reason::ChecksFailed, V1);
        assert_primary_got_only(&story, V1, &order);
        assert_eq!(story.status().attempt, 0);
    }
}

#[test]
fn a_revision_at_a_gate_goes_back_to_that_gate() {
    for order in orders(&PARTS) {
        let gate = hook(HookKind::ConfirmPromotion, json!({}));
        let mut story = Story::initialized(with_hooks([gate])).at_closed_gate();
        restore(&mut story, &order);
        story.run_to(Phase::WaitingPromotion);
        assert_primary_got_only(&story, V1, &order);
    }
}

#[test]
fn undo_still_works_afterwards_and_outlasts_the_next_restore() {
    for order in orders(&PARTS) {
        let mut story = Story::initialized(json!({}));
        story.push(V2);
        story.settle();
        restore(&mut story, &order);
        story.ends(Phase::Initialized, Reason::Initialized, V2);
        assert!(story.command(Verb::Undo).accepted, "{order:?}");
        story.settle();
        restore(&mut story, &order);
        story.ends(Phase::Succeeded, Reason::Undone, V1);
        assert_primary_got_only(&story, V1, &order);
    }
}

#[test]
fn a_primary_without_a_restore_point_keeps_its_revision_before_it_has_pods() {
    let mut story = after_a_failure();
    story.sim.change().canary.restore_point = None;
    let order = [Part::Primary, Part::Target, Part::Canary];
    restore(&mut story, &order);
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    assert_primary_got_only(&story, V1, &order);
}

#[test]
fn a_promoted_revision_that_is_lost_is_named_and_blocks_neither_a_push_nor_a_fresh_start() {
    for gives_up in [false, true] {
        let mut story = after_a_failure();
        restore(&mut story, &[Part::Canary, Part::Target]);
        story.settle();
        assert_eq!(story.status().reason, Some(Reason::InitializationTimedOut));
        assert!(
            story
                .message()
                .contains("restore the primary or its snapshot")
        );
        if gives_up {
            story.sim.change().canary.restore_point = None;
            story.ends(Phase::Initialized, Reason::Initialized, V2);
        } else {
            story.push(V3);
            story.ends(Phase::Succeeded, Reason::Promoted, V3);
        }
    }
}
