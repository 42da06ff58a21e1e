//! Each row of `docs/deadlines.md`, to the microsecond.

use serde_json::json;
use serin::api::{Phase, Reason, Waiting};
use serin::plan::HookKind;
use serin::router::Routing;
use serin::sim::Role;
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, hook, metric, secs, with_hooks};
use crate::world::{Backend, Flaw, Reply};

const GATES: [HookKind; 3] = [
    HookKind::ConfirmRollout,
    HookKind::ConfirmTrafficIncrease,
    HookKind::ConfirmPromotion,
];

fn reach(story: &mut Story, subject: &str) -> Waiting {
    story.run_until(|story| {
        story
            .status()
            .waiting
            .as_ref()
            .is_some_and(|waiting| waiting.subject == subject)
    });
    story.status().waiting.clone().unwrap()
}

#[track_caller]
fn expires(story: &mut Story, subject: &str, limit: u64, reason: Reason) {
    let waiting = reach(story, subject);
    story.run_to(Phase::Failed);
    assert_eq!(story.status().reason, Some(reason));
    assert_eq!(
        (waiting.deadline, story.sim.now()),
        (waiting.since + secs(limit), waiting.deadline)
    );
}

fn at_gate(kind: HookKind, settings: serde_json::Value, reply: Reply) -> (Story, Waiting) {
    let mut story = Story::initialized(with_hooks([hook(kind, settings)]));
    story.sim.world.hooks.insert(kind, reply);
    story.push(V2);
    let waiting = reach(&mut story, &format!("{kind}/hook"));
    (story, waiting)
}

#[test]
fn every_gate_fails_at_its_deadline_whatever_the_endpoint_and_the_controller_do() {
    for kind in GATES {
        for reply in [Reply::No, Reply::Hangs, Reply::Gone] {
            let (mut story, waiting) = at_gate(kind, json!({ "timeout": "2m" }), reply);
            story.run_for(secs(50));
            story.crash(secs(30));
            story.ends(Phase::Failed, Reason::GateTimedOut, V1);
            assert_eq!(story.last_rollout().end, waiting.since + secs(120));
        }
    }
}

#[test]
fn a_gate_is_asked_on_arrival_each_interval_and_just_before_it_expires() {
    let (mut story, waiting) = at_gate(
        HookKind::ConfirmPromotion,
        json!({ "timeout": "25s" }),
        Reply::No,
    );
    story.run_for(secs(22));
    story.sim.world.hooks.clear();
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    let calls = story.calls(HookKind::ConfirmPromotion);
    let times: Vec<_> = calls
        .iter()
        .map(|(at, _)| at.since(waiting.since))
        .collect();
    assert_eq!(times, [0, 10, 20, 24].map(secs));
    assert_eq!(
        (calls[0].1.weight, calls[0].1.deadline),
        (40, Some(waiting.deadline))
    );
}

#[test]
fn an_approval_after_the_deadline_does_not_count() {
    let late = json!({ "timeout": "1m", "deadline": "20s" });
    at_gate(HookKind::ConfirmPromotion, late, Reply::SlowYes(21))
        .0
        .ends(Phase::Failed, Reason::GateTimedOut, V1);

    // Nor does one that a controller would get once it is back, even after endsBy.
    let (mut story, _) = at_gate(
        HookKind::ConfirmPromotion,
        json!({ "timeout": "20s" }),
        Reply::No,
    );
    story.sim.world.hooks.clear();
    story.crash(secs(86_400));
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
}

#[test]
fn proceed_opens_the_gate_but_does_not_pass_the_checks() {
    let proceed = json!({ "timeout": "15s", "onDeadline": "proceed" });
    at_gate(HookKind::ConfirmPromotion, proceed.clone(), Reply::No)
        .0
        .ends(Phase::Succeeded, Reason::Promoted, V2);

    let (mut story, _) = at_gate(HookKind::ConfirmPromotion, proceed, Reply::No);
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
}

#[test]
fn checks_from_before_a_long_downtime_do_not_promote() {
    let (mut story, _) = at_gate(HookKind::ConfirmPromotion, json!({}), Reply::No);
    story.sim.world.hooks.clear();
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.crash(secs(600));
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
}

#[test]
fn suspend_stops_the_clocks_without_refilling_them() {
    let hooks = with_hooks([hook(HookKind::ConfirmPromotion, json!({ "timeout": "1m" }))]);
    let (mut story, waiting) = at_gate(
        HookKind::ConfirmPromotion,
        json!({ "timeout": "1m" }),
        Reply::No,
    );
    story.run_for(secs(45));
    let ends_by = story.status().ends_by.unwrap();
    story.edit(&json!({ "suspend": true, "analysis": hooks["analysis"] }));
    story.run_for(secs(3600));
    assert_eq!(
        (story.status().reason, story.status().canary_weight),
        (Some(Reason::Suspended), 40)
    );
    story.edit(&hooks);
    story.run_for(secs(1));
    // The checks must pass anew, which takes one more interval.
    assert_eq!(story.status().ends_by, Some(ends_by + secs(3600 + 10)));
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
    assert_eq!(story.last_rollout().end, waiting.deadline + secs(3600));
}

#[test]
fn an_edit_of_the_limit_counts_the_time_already_spent() {
    let (mut story, waiting) = at_gate(
        HookKind::ConfirmPromotion,
        json!({ "timeout": "1m" }),
        Reply::No,
    );
    story.run_for(secs(45));
    story.edit(&with_hooks([hook(
        HookKind::ConfirmPromotion,
        json!({ "timeout": "2h" }),
    )]));
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
    assert_eq!(story.last_rollout().end, waiting.since + secs(7200));
}

#[test]
fn initialization_times_out_untouched_and_resumes() {
    let mut story = Story::new(&json!({}), 2, Strategy::default());
    story.sim.world.flaws.insert((V1, Flaw::CrashesAsPrimary));
    expires(
        &mut story,
        "initialization",
        60,
        Reason::InitializationTimedOut,
    );
    story.settle();
    let cluster = story.sim.cluster();
    assert_eq!(
        (
            cluster.gateway.written,
            cluster.target.as_ref().unwrap().replicas
        ),
        (None, 2)
    );
    story.push(V2);
    story.ends(Phase::Initialized, Reason::Initialized, V2);
}

#[test]
fn pods_that_never_get_ready() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Crashes));
    story.push(V2);
    expires(&mut story, "canary-pods", 60, Reason::CanaryNotReady);
    story.ends(Phase::Failed, Reason::CanaryNotReady, V1);
}

#[test]
fn flapping_pods_buy_no_time() {
    let mut story = Story::initialized(json!({ "analysis": { "threshold": 1000 } }));
    story.push(V2);
    story.run_to_weight(20);
    for _ in 0..12 {
        assert_eq!(story.status().phase, Some(Phase::Progressing));
        let until = story.sim.now() + secs(5);
        story
            .sim
            .change()
            .deployment(Role::Canary)
            .unwrap()
            .break_pods(Some(until + secs(1) / 100));
        story.run_for(secs(6));
    }
    assert_eq!(story.status().reason, Some(Reason::CanaryNotReady));
    assert_eq!(story.status().failed_checks, 12);
}

#[test]
fn a_route_that_is_not_accepted_leaves_both_sides_until_it_is() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(20);
    story.sim.change().gateway.is_down = true;
    expires(&mut story, "route", 60, Reason::RouteNotAccepted);
    story.settle();
    assert_eq!(story.sim.cluster().target.as_ref().unwrap().replicas, 2);
    assert_eq!(story.status().canary_weight, 20);
    story.sim.change().gateway.is_down = false;
    story.ends(Phase::Failed, Reason::RouteNotAccepted, V1);
}

#[test]
fn empty_answers_and_outages_have_limits_of_their_own() {
    for (backend, subject, limit, reason) in [
        (Backend::Empty, "metric/errors", 130, Reason::NoData),
        (Backend::Nan, "metric/errors", 130, Reason::NoData),
        (
            Backend::Down,
            "metrics-backend",
            60,
            Reason::MetricsUnavailable,
        ),
        (
            Backend::Hangs,
            "metrics-backend",
            60,
            Reason::MetricsUnavailable,
        ),
    ] {
        let mut story = Story::initialized(json!({}));
        story.sim.world.backend = backend;
        story.push(V2);
        expires(&mut story, subject, limit, reason);
        assert_eq!(
            (story.status().failed_checks, story.weights()),
            (0, vec![0, 20])
        );
    }
}

#[test]
fn on_no_data_can_pass_or_fail() {
    for (policy, phase, reason, release) in [
        ("pass", Phase::Succeeded, Reason::Promoted, V2),
        ("fail", Phase::Failed, Reason::ChecksFailed, V1),
    ] {
        let mut story = Story::initialized(
            json!({ "analysis": { "metrics": [metric(json!({ "onNoData": policy }))] } }),
        );
        story.sim.world.backend = Backend::Empty;
        story.push(V2);
        story.ends(phase, reason, release);
    }
}

#[test]
fn an_outage_is_retried_even_if_the_interval_outlasts_its_limit() {
    let mut story = Story::initialized(json!({ "analysis": { "interval": "5m" } }));
    story.sim.world.backend = Backend::Down;
    story.push(V2);
    reach(&mut story, "metrics-backend");
    story.sim.world.backend = Backend::Works;
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_primary_that_does_not_get_ready_is_restored() {
    for strategy in [Strategy::default(), Strategy::RECREATE] {
        let mut story = Story::new(&json!({}), 2, strategy).settled();
        story.sim.world.flaws.insert((V2, Flaw::CrashesAsPrimary));
        story.push(V2);
        expires(&mut story, "primary-pods", 60, Reason::PromotionFailed);
        assert_ne!(
            story.sim.cluster().gateway.written,
            Some(Routing::Split { canary: 0 })
        );
        story.ends(Phase::Failed, Reason::PromotionFailed, V1);
    }
}

#[test]
fn after_downtime_ready_pods_beat_an_expired_clock_but_not_ends_by() {
    for (downtime, phase, reason, release) in [
        (100, Phase::Succeeded, Reason::Promoted, V2),
        (86_400, Phase::Failed, Reason::DeadlineExceeded, V1),
    ] {
        let mut story = Story::initialized(json!({}));
        story.push(V2);
        story.run_for(secs(1));
        story.crash(secs(downtime));
        story.ends(phase, reason, release);
    }
}

#[test]
fn a_written_promotion_finishes_after_ends_by() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to(Phase::Promoting);
    story.crash(secs(86_400));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn the_finalizer_is_released_with_the_primary_serving() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V1, Flaw::Crashes));
    story.sim.change().canary.deleting = true;
    let waiting = reach(&mut story, "finalizer");
    story.run_until(|story| story.sim.cluster().target.as_ref().unwrap().replicas == 0);
    assert_eq!(story.sim.now(), waiting.since + secs(60));
    story.run_for(secs(1));
    assert!(story.sim.cluster().canary.is_gone());
    assert_eq!(
        story.sim.cluster().gateway.effective,
        Some(Routing::Split { canary: 0 })
    );
    assert_eq!(
        story
            .sim
            .cluster()
            .primary
            .as_ref()
            .unwrap()
            .ready_pods()
            .count(),
        2
    );
}

#[test]
fn suspend_holds_a_rollout_whose_spec_is_invalid() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(20);
    let invalid = |suspend| json!({ "suspend": suspend, "analysis": { "interval": "5min" } });
    story.edit(&invalid(true));
    story.settle();
    let status = story.status();
    assert_eq!(
        (status.reason, status.canary_weight),
        (Some(Reason::Suspended), 20)
    );
    story.edit(&invalid(false));
    story.ends(Phase::Failed, Reason::InvalidSpec, V1);
}
