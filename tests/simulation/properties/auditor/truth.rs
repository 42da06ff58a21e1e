//! Status says what was seen, not what was written.

use serin::api::{Command, ConditionStatus, ConditionType, Reason, RouteState};
use serin::sim::{Cluster, Conduct, Turn};

use super::{obeyed, told};

pub fn status_says_what_was_seen(turn: &Turn, cluster: &Cluster) {
    let (status, gateway) = (&turn.decision.status, &cluster.gateway);
    commands_act_on_what_was_seen(turn);
    if turn.is_stale {
        return;
    }
    let claims = [
        Reason::Initialized,
        Reason::Promoted,
        Reason::Undone,
        Reason::Reconfigured,
        Reason::RolledBack,
        Reason::WeightChanged,
    ];
    let claim = claims.into_iter().find(|claim| told(turn, *claim));
    // A promotion that a newer revision follows ends once the primary is ready, and leaves the route to that one.
    let is_overtaken = told(turn, Reason::RolloutStarted) || told(turn, Reason::Reverted);
    promise!(
        8,
        gateway.follows_route() || claim.is_none() || is_overtaken,
        turn,
        "{claim:?} on a route that moves no request"
    );

    let is_worker = cluster.canary.spec.iter().any(|plan| {
        !plan.has_service && plan.target_kind != serin::api::TargetKind::KnativeService
    });
    let Some(seen) = turn
        .observed
        .route_status
        .as_ref()
        .filter(|_| status.reason != Some(Reason::InvalidSpec) && !is_worker)
    else {
        return;
    };
    let expected = match gateway.conduct {
        Conduct::Reports => RouteState::Working,
        Conduct::Silent | Conduct::Ignores => RouteState::Unknown,
        Conduct::Refuses | Conduct::Outranked => RouteState::NotWorking,
    };
    promise!(
        8,
        status.route.as_ref().map(|route| route.state) == Some(expected),
        turn,
        "the route is not {expected:?} in status"
    );
    let is_ready = (status.conditions.iter())
        .any(|it| it.kind == ConditionType::Ready && it.status == ConditionStatus::True);
    let is_held = matches!(status.reason, Some(Reason::Suspended | Reason::Paused));
    promise!(
        8,
        seen.fault().is_none() || !is_ready || is_held,
        turn,
        "Ready behind a route that does not work"
    );
    promise!(
        8,
        seen.fault().is_none() || !told(turn, Reason::Promoting),
        turn,
        "promotes behind a route that does not work"
    );
}

fn commands_act_on_what_was_seen(turn: &Turn) {
    let Some(text) = turn
        .observed
        .requests
        .command
        .as_ref()
        .filter(|_| obeyed(turn).is_some())
    else {
        return;
    };
    let command: Command = serde_json::from_str(text).unwrap();
    let last = turn.before.commands.iter().find(|answer| answer.accepted);
    let has_seen_all = command
        .seen
        .is_none_or(|seen| last.is_none_or(|last| last.serial <= Some(seen.serial)));
    promise!(
        3,
        has_seen_all,
        turn,
        "a command acts after one that its sender did not see"
    );
    promise!(
        3,
        command.expires.is_none_or(|at| turn.at < at),
        turn,
        "a command outlives its sender"
    );
}
