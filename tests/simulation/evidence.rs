//! `minRequests`, the guard, and pods that crash after they were ready.

mod disruptions;
mod gaps;

use serde_json::{Value, json};
use serin::api::{GuardFinding, Phase, Reason, Verb};
use serin::rollout::Request;
use serin::sim::Role;

use crate::story::{Story, V1, V2, V3, secs};
use crate::world::{Backend, Flaw};

/// Steps of 20% and 40% that last a minute, at 1,000 requests a second.
pub fn judged_by(analysis: Value, flaw: Option<Flaw>) -> Story {
    let mut changes = json!({ "analysis": { "interval": "1m", "drain": "5s", "threshold": 5 } });
    json_patch::merge(&mut changes["analysis"], &analysis);
    let mut story = Story::initialized(changes);
    story.sim.world.flaws.extend(flaw.map(|flaw| (V2, flaw)));
    story.push(V2);
    story
}

fn guarded(flaw: Option<Flaw>) -> Story {
    judged_by(json!({ "guard": {} }), flaw)
}

fn took(story: &Story) -> u64 {
    story
        .last_rollout()
        .end
        .since(story.last_rollout().start)
        .as_secs()
}

fn times_of_weights(story: &mut Story) -> Vec<(i64, serin::time::Timestamp)> {
    story.settle();
    let mut weights = Vec::from_iter(
        story
            .turns
            .iter()
            .map(|turn| (turn.decision.status.canary_weight, turn.at)),
    );
    weights.dedup_by_key(|(weight, _)| *weight);
    weights
}

#[test]
fn a_release_inside_its_threshold_but_worse_than_the_primary_is_held_and_rolled_back() {
    judged_by(json!({}), Some(Flaw::Worse)).ends(Phase::Succeeded, Reason::Promoted, V2);
    let mut story = guarded(Some(Flaw::Worse));
    story.sim.world.load.rate = 150.0;
    story.ends(Phase::Failed, Reason::WorseThanPrimary, V1);
    assert!(
        story
            .course(|status| status.reason)
            .contains(&Some(Reason::WaitingForEvidence))
    );
    assert_eq!((story.weights(), took(&story)), (vec![0, 20, 0], 3 + 135));
    assert!(
        story.message().contains("of 3,900), against 0.05"),
        "{}",
        story.message()
    );
    assert_eq!(story.last_rollout().requests, Some(3900));
}

#[test]
fn a_broken_release_is_withdrawn_at_a_glance_and_stays_braked_across_crashes() {
    let [calm, crashing] = [false, true].map(|crashes| {
        let mut story = guarded(Some(Flaw::Errors));
        story.sim.crash_after_every_write = crashes;
        for (seconds, weight) in [(7, 0), (60, 1)] {
            story.run_for(secs(seconds));
            let status = story.status();
            assert_eq!(
                (status.canary_weight, status.reason),
                (weight, Some(Reason::Braked))
            );
        }
        story.ends(Phase::Failed, Reason::WorseThanPrimary, V1);
        (
            times_of_weights(&mut story),
            story.status().evidence.clone(),
        )
    });
    assert_eq!(calm, crashing);
}

#[test]
fn a_burst_is_braked_once_and_a_clean_look_restores_the_weight_for_a_whole_interval() {
    let mut story = guarded(Some(Flaw::Errors));
    story.run_to_weight(1);
    story.sim.world.flaws.clear();
    story.run_to_weight(20);
    let released = story.sim.now();
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.run_for(secs(16));
    story.sim.world.flaws.clear();
    story.run_to_weight(40);
    assert_eq!(story.sim.now().since(released), secs(60));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0, 20, 0, 1, 20, 40, 0]);
}

#[test]
fn a_guard_changes_no_step_of_a_release_as_faulty_as_its_primary_or_when_it_only_reports() {
    let expected = times_of_weights(&mut judged_by(json!({}), None));
    let mut faulty = guarded(None);
    let load = &mut faulty.sim.world.load;
    (load.canary.error_rate, load.primary.error_rate) = (0.2, 0.2);
    assert_eq!(times_of_weights(&mut faulty), expected);

    let mut reporting = judged_by(
        json!({ "guard": { "mode": "report", "patience": "1m" } }),
        Some(Flaw::Worse),
    );
    assert_eq!(times_of_weights(&mut reporting), expected);
    let told = reporting.last_rollout().guard.as_deref().unwrap();
    assert!(
        told.starts_with("The guard would have rolled back: 0.947%"),
        "{told}"
    );
    assert_eq!(reporting.told(Reason::GuardReport).len(), 2);
}

#[test]
fn latency_rolls_back_only_where_it_is_enforced() {
    for (latency, phase, reason, release) in [
        ("report", Phase::Succeeded, Reason::Promoted, V2),
        ("enforce", Phase::Failed, Reason::WorseThanPrimary, V1),
    ] {
        let mut story = judged_by(json!({ "guard": { "latency": latency } }), None);
        story.sim.world.load.canary.median *= 3;
        story.ends(phase, reason, release);
        let guard = story.status().evidence.clone().unwrap().guard.unwrap();
        assert!(
            guard.message.contains("took over 250 ms"),
            "{}",
            guard.message
        );
    }
}

#[test]
fn a_cleared_step_runs_its_checks_early() {
    let mut story = judged_by(
        json!({ "interval": "5m", "guard": { "advanceEarly": true } }),
        None,
    );
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert!(took(&story) < 120, "{}", took(&story));
    assert_eq!(story.status().checks[0].trend.len(), 2);
    assert_eq!(
        story
            .status()
            .evidence
            .clone()
            .unwrap()
            .guard
            .unwrap()
            .finding,
        GuardFinding::Cleared
    );
}

#[test]
fn a_failed_query_is_no_look_and_its_period_is_counted_later_exactly_once() {
    let mut story = judged_by(json!({ "guard": {}, "metrics": [] }), None);
    story.run_for(secs(40));
    story.sim.world.backend = Backend::Down;
    story.run_for(secs(45));
    assert_eq!(
        story.status().waiting.as_ref().unwrap().subject,
        "metrics-backend"
    );
    story.sim.world.backend = Backend::Works;
    story.crash(secs(7));
    assert_eq!(story.told(Reason::GuardReport).len(), 1);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    let answered = story
        .turns
        .iter()
        .flat_map(|turn| &turn.answers)
        .filter_map(|answer| match answer {
            (call, serin::rollout::CallResult::Counts(Ok(sample)))
                if matches!(&call.request, Request::Counts(it) if !it.is_glance && !it.is_of_primary) =>
            {
                Some(sample)
            }
            _ => None,
        });
    let periods = Vec::from_iter(answered);
    assert!(
        periods.len() > 5
            && periods
                .windows(2)
                .all(|pair| pair[0].until == pair[1].since)
    );
    assert_eq!(
        story.last_rollout().requests,
        Some(periods.iter().map(|it| it.canary.requests).sum())
    );
}

#[test]
fn a_guard_without_data_passes_no_step_unless_the_primary_is_dead() {
    for (backend, reason) in [
        (Backend::Empty, Reason::NoData),
        (Backend::Down, Reason::MetricsUnavailable),
    ] {
        let mut story = judged_by(json!({ "guard": {}, "metrics": [] }), None);
        story.sim.world.backend = backend;
        story.ends(Phase::Failed, reason, V1);
    }
    let mut story = guarded(None);
    story.kill_primary();
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_step_waits_for_its_own_requests_and_a_quiet_one_ends_at_the_deadline() {
    let least = json!({ "minRequests": 100, "noDataDeadline": "3m" });
    let mut story = judged_by(least.clone(), None);
    story.sim.world.load.rate = 4.0;
    story.run_for(secs(70));
    assert!(
        story.message().contains("it has served 44 of 100"),
        "{}",
        story.message()
    );
    let weights = times_of_weights(&mut story);
    assert_eq!(weights[2].1.since(weights[1].1), secs(180));
    assert_eq!(story.last_rollout().requests, Some(140 + 184));

    let mut quiet = judged_by(least, None);
    quiet.sim.world.backend = Backend::Empty;
    quiet.ends(Phase::Failed, Reason::NotEnoughTraffic, V1);
    assert_eq!(
        (took(&quiet), quiet.status().failed_checks),
        (3 + 60 + 180, 0)
    );
}

#[test]
fn a_verdict_says_what_it_rested_on_and_one_without_data_shows_the_query() {
    let builtin = json!({ "metrics": [{ "name": "request-duration", "threshold": 1 }] });
    let mut story = judged_by(builtin.clone(), None);
    story.sim.world.load.rate = 0.03;
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert!(story.last_rollout().requests.is_some_and(|count| count < 3));

    story.sim.world.backend = Backend::Empty;
    story.push(V3);
    story.ends(Phase::Failed, Reason::NoData, V2);
    let query = story.status().checks[0].query.as_deref().unwrap();
    assert!(
        query.starts_with("histogram_quantile(") && story.message().ends_with(query),
        "{}",
        story.message()
    );
    assert_eq!(story.last_rollout().requests, None);
}

#[test]
fn a_release_that_is_seen_to_crash_is_not_promoted_whatever_is_skipped() {
    for (changes, command, reason) in [
        (
            json!({ "analysis": { "metrics": [], "threshold": 9 } }),
            None,
            Reason::CanaryNotReady,
        ),
        (
            json!({ "skipAnalysis": true }),
            None,
            Reason::PromotionFailed,
        ),
        (json!({}), Some(Verb::Promote), Reason::PromotionFailed),
    ] {
        let mut story = Story::initialized(changes);
        // The canary crashes while the primary's pods start.
        story.sim.world.startup = secs(7);
        story.sim.world.flaws.insert((V2, Flaw::CrashesLater));
        story.push(V2);
        story.run_for(secs(1));
        command.map(|verb| story.command(verb));
        story.ends(Phase::Failed, reason, V1);
        assert!(
            story.message().contains("CrashLoop in shop"),
            "{}",
            story.message()
        );
    }
}

#[test]
fn pods_that_crashed_as_they_started_must_stay_up_for_a_while() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Crashes));
    story.push(V2);
    story.run_for(secs(5));
    story.sim.world.flaws.clear();
    story
        .sim
        .change()
        .deployment(Role::Canary)
        .unwrap()
        .pods
        .clear();
    let mended = story.sim.now();
    story.run_to_weight(20);
    assert_eq!(story.sim.now().since(mended), secs(15));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}
