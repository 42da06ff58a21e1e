//! Random specs and histories. The promises are those of `docs/concepts.md`.
//!
//! `SERIN_PROPTEST_CASES` and `SERIN_PROPTEST_SEED` choose how many cases run, and which.

mod auditor;
mod events;
mod flagger;
mod fleet;
mod inputs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use serin::api::{Phase, Reason, TargetKind, Verb};
use serin::sim::{Release, Role};

pub use self::auditor::Auditor;
use self::events::Event;
use self::inputs::Setup;
use crate::story::{Story, secs};
use crate::world::Script;

fn config() -> Config {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u32>().unwrap())
    };
    Config {
        cases: setting("SERIN_PROPTEST_CASES").unwrap_or(200),
        rng_seed: RngSeed::Fixed(setting("SERIN_PROPTEST_SEED").unwrap_or(1450).into()),
        failure_persistence: None,
        max_shrink_time: 15_000,
        ..Config::default()
    }
}

fn play(setup: &Setup, events: &[(u64, Event)], crash_after_every_write: bool) -> Story {
    let mut story = setup.story();
    story.sim.crash_after_every_write = crash_after_every_write;
    for (milliseconds, event) in events {
        story.run_for(std::time::Duration::from_millis(*milliseconds));
        event.happen(&mut story, setup.subject);
    }
    story
}

/// Promise 6. Neither time nor a restart makes a Canary at rest write or call.
fn assert_idle(story: &mut Story) {
    // Without a snapshot, only the process that has seen the last valid spec can still work by it.
    let cluster = story.sim.cluster();
    if cluster.canary.spec.is_err() && cluster.snapshots.is_empty() {
        story.crash(secs(0));
    }
    story.settle();
    story.turns.clear();
    story.run_for(secs(86_400));
    story.crash(secs(1));
    story.settle();
    for turn in &story.turns {
        let is_idle = turn.writes.is_empty()
            && turn.decision.calls.is_empty()
            && turn.decision.wake_at.is_none();
        assert!(is_idle, "promise 6: not idle: {:#?}", turn.decision);
    }
}

/// Whatever was borrowed, the primary comes to rest at a size that was asked for, and at the last if that is plain.
fn assert_no_loan_is_left(story: &Story, sizes: &[u32]) {
    let (status, cluster) = (story.status(), story.sim.cluster());
    if !matches!(status.reason, Some(Reason::Suspended | Reason::Paused)) {
        // The two sides of a StatefulSet share one size.
        let shared = cluster
            .target
            .iter()
            .filter(|it| it.kind == TargetKind::StatefulSet);
        let canarys: u32 = shared.map(|target| target.replicas).sum();
        let replicas = cluster
            .primary
            .as_ref()
            .map(|primary| primary.replicas + canarys);
        let asked = story.auditor.asked_size();
        let is_asked =
            |replicas| asked.map_or(sizes.contains(&replicas), |asked| asked == replicas);
        let is_whole = replicas.is_none_or(is_asked);
        assert!(
            is_whole,
            "promise 10: the primary has {replicas:?}, not {asked:?}: {status:#?}"
        );
    }
}

fn end_faults(story: &mut Story) {
    story.sim.world = Script::default();
    let cluster = story.sim.change();
    cluster.room = u32::MAX;
    (cluster.gateway.unavailable, cluster.gateway.conduct) = Default::default();
    cluster.gateway.lacks_a_route = false;
    cluster.writes_until_failure = None;
    (cluster.gateway.is_down, cluster.gateway.delay) = (false, secs(0));
    (
        cluster.config_is_unreadable,
        cluster.primary_is_unreadable,
        cluster.refuses_writes,
    ) = (false, false, false);
}

fn heal(story: &mut Story, setup: &Setup) {
    end_faults(story);
    setup.subject.edit(story, &json!({}));
    story.run_for(secs(5000));
    story.command(Verb::Resume);
}

proptest! {
    #![proptest_config(config())]

    /// The auditor checks promises 1 to 5 and `endsBy` at every decision.
    #[test]
    fn any_history_keeps_the_promises(
        setup in inputs::setup(),
        events in events::any_history(),
        crash_after_every_write in prop::bool::weighted(0.25),
    ) {
        let mut story = play(&setup, &events, crash_after_every_write);
        crate::records::assert_well_formed(&story);
        crate::silence::assert_never_looked_silent(&story);
        // Retries of a refused write are the one thing that may go on for ever.
        story.run_for(secs(200));
        story.sim.change().refuses_writes = false;
        assert_idle(&mut story);
        // A primary that cannot be read cannot be repaid either.
        story.sim.change().primary_is_unreadable = false;
        story.settle();
        assert_no_loan_is_left(&story, &setup.sizes(&events));
    }

    #[test]
    fn a_good_revision_is_promoted_after_any_history(
        setup in inputs::setup(),
        events in events::any_history(),
        changes_config_alone in any::<bool>(),
    ) {
        let mut story = play(&setup, &events, false);
        if !story.sim.cluster().canary.deleting {
            heal(&mut story, &setup);
            story.run_for(secs(300));
            let target = story.sim.cluster().target.as_ref().unwrap();
            let can_renew = match target.kind {
                TargetKind::Deployment => setup.subject.hold.is_none(),
                TargetKind::DaemonSet => target.nodes > 1,
                TargetKind::Service | TargetKind::StatefulSet | TargetKind::KnativeService => false,
            };
            let port = story.sim.cluster().ports.get(&target.release.template);
            let can_renew = can_renew && port.is_none_or(|port| *port == inputs::PORTS[0]);
            let template = if changes_config_alone && can_renew { target.release.template } else { 100 };
            let good = Release { template, config: if setup.subject.hold.is_some() { 1 } else { 100 } };
            story.push(good);
            story.settle();
            // Config alone does not bring back what a person turned down.
            if story.message().contains("starts no rollout") {
                assert!(changes_config_alone);
                story.command(Verb::Retry);
                story.settle();
            }
            // Before Initialized, the primary simply follows the target.
            let is_adopted = story.status().phase == Some(Phase::Initialized);
            let end = if is_adopted { (Phase::Initialized, Reason::Initialized) } else { (Phase::Succeeded, Reason::Promoted) };
            story.ends(end.0, end.1, good);
        }
    }

    /// Also in the midst of any fault, and for a status that Serin does not manage.
    #[test]
    fn every_deletion_ends(
        setup in inputs::setup(),
        events in events::any_history(),
        foreign_status in prop::option::weighted(0.3, prop::sample::select(vec![json!({ "lastAppliedSpec": "9d9db6988" }), json!({ "state": { "version": 2 } })])),
    ) {
        let mut story = play(&setup, &events, false);
        let canary = &mut story.sim.change().canary;
        if canary.is_gone() {
            return Ok(());
        }
        (canary.deleting, canary.has_finalizer) = (true, true);
        if let Some(status) = foreign_status {
            canary.status = serde_json::from_value(status).unwrap();
            story.auditor = Auditor::default();
            story.crash(secs(0));
        }
        // The longest downtime, and the longest deadline for each wait of a failed hand-back.
        story.run_for(secs(5000 + 6 * 600));
        assert!(story.sim.cluster().canary.is_gone(), "{:#?}", story.status());
    }

    /// Promise 9, once the faults are over.
    #[test]
    fn a_deletion_stops_no_service_and_releases_nothing_unjudged(
        setup in inputs::setup(),
        events in events::any_history(),
        is_uninstall in prop::bool::weighted(0.2),
    ) {
        let mut story = play(&setup, &events, false);
        if story.sim.cluster().canary.deleting || story.status().last_promoted_spec.is_none() {
            return Ok(());
        }
        end_faults(&mut story);
        // A restart is what ends a stalled watch.
        story.crash(secs(0));
        story.run_until(|story| story.sim.cluster().canary.has_finalizer);
        let cluster = story.sim.change();
        cluster.canary.deleting = true;
        if is_uninstall {
            cluster.target = None;
        }
        story.settle();
        // With an invalid spec and no snapshot of a valid one, Serin can only let the Canary go.
        // One that was made again, and has yet to write a route, leaves all as it found it.
        if story.message().contains("It was never initialized") {
            assert!(story.sim.cluster().canary.is_gone());
        } else if story.status().reason != Some(Reason::InvalidSpec) {
            crate::deletion::assert_ended_well(&story);
        }
    }

    /// Promise 5. Calls here answer at once and always alike, so that their timing cannot differ.
    #[test]
    fn a_crash_after_every_write_changes_nothing(
        setup in inputs::setup().prop_map(Setup::with_instant_calls),
        events in events::cluster_history(),
    ) {
        // Without a snapshot, only the process that has seen the last valid spec can still work by it.
        let events: Vec<_> = events.into_iter().flat_map(|(delay, event)| {
            let restart = matches!(event, Event::InvalidEdit | Event::DeleteSnapshots).then_some((0, Event::Crash(0)));
            [(delay, event)].into_iter().chain(restart)
        }).collect();
        let mut stories = [false, true].map(|crashes| play(&setup, &events, crashes));
        let [calm, crashing] = stories.each_mut().map(|story| {
            story.settle();
            let mut course = std::collections::BTreeMap::new();
            for turn in &story.turns {
                let status = &turn.decision.status;
                let deadline = status.waiting.as_ref().map(|waiting| waiting.deadline);
                course.insert(turn.at, (status.phase, status.canary_weight, status.failed_checks, deadline, status.ends_by));
            }
            let mut course: Vec<_> = course.into_iter().collect();
            course.dedup_by_key(|(_, state)| *state);
            let history = story.status().history.iter();
            let ends: Vec<_> = history.map(|past| (past.revision.clone(), past.end, past.reason)).collect();
            let primary = story.sim.change().deployment(Role::Primary).map(|primary| primary.release);
            (ends, primary, course)
        });
        assert_eq!(calm, crashing, "promise 5");
    }
}
