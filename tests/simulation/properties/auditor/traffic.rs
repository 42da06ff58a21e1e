//! Requests go only to pods that are ready, and meant to have them.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serin::api::{Phase, Reason, TargetKind};
use serin::rollout::Action;
use serin::router::Routing;
use serin::sim::{Cluster, Deployment, Release, Turn, Write};
use serin::workload::Diagnosis;
use serin::workload::held::Step;

use super::{Auditor, is_rolling};

impl Auditor {
    pub(super) fn traffic_goes_to_ready_pods(&self, turn: &Turn, cluster: &Cluster) {
        let (seen, status) = (&turn.observed, &turn.decision.status);
        let routing = turn.decision.desired.and_then(|desired| desired.routing);
        if let Some(routing) = routing.filter(|routing| *routing != Routing::Released) {
            promise!(
                2,
                !routing.reaches_canary() || !seen.target.is_down(),
                turn,
                "traffic to a canary without pods"
            );
            let only_canary_serves =
                is_rolling(status) && seen.primary.is_down() && seen.target.is_serving();
            promise!(
                2,
                routing == Routing::CANARY || !only_canary_serves,
                turn,
                "traffic to a primary without pods"
            );
        }
        let gateway = &cluster.gateway;
        let wrote = |action| turn.writes.contains(&Write::Action(action));
        promise!(
            2,
            !wrote(Action::ScalePrimary(0)) || self.allows_downtime,
            turn,
            "the primary's last pod was taken unasked"
        );
        let is_evicted = self.allows_downtime && !serves(&cluster.primary);
        if wrote(Action::ScaleTarget(0)) && serves(&cluster.target) && !is_evicted {
            promise!(
                2,
                serves(&cluster.primary) || seen.primary.found().is_some_and(|it| it.is_idle),
                turn,
                "the last side that serves was scaled down"
            );
            let drained = gateway.effective == Some(Routing::Split { canary: 0 })
                && Some(turn.at.since(gateway.effective_since)) >= self.shortest_drain;
            promise!(
                2,
                drained || self.route_was_reset || self.has_had_to_act,
                turn,
                "scaled down before it was drained"
            );
        }
        if let Some((old, new)) = self.primary.as_ref().zip(cluster.primary.as_ref()) {
            let stops_pods = match cluster.held.as_ref().filter(|held| held.paused) {
                // Only Serin stops pods of such a Deployment.
                Some(held) => {
                    let shrinks = |write: &Write| matches!(write, Write::Action(Action::Hold(Step::Shrink(set, _))) if set.ready > 0);
                    let stays = |release| {
                        held.sets
                            .iter()
                            .any(|set| set.release == release && set.replicas > 0)
                    };
                    turn.writes.iter().any(shrinks)
                        && new.replicas > 0
                        && !turn.is_stale
                        && !new.ready_pods().any(|pod| stays(pod.release))
                }
                // One that was made again rolls by itself until it is held.
                None if self.hold.was_recreated => false,
                None => {
                    old.release != new.release
                        && new.strategy.stops_all(new.replicas)
                        && new.ready_pods().any(|pod| pod.release != new.release)
                }
            };
            let is_covered = status.last_promoted_spec.is_none() || serves(&cluster.target);
            promise!(
                2,
                !stops_pods || is_covered || self.allows_downtime,
                turn,
                "the last side that serves was rewritten"
            );
        }
    }

    /// Once Serin has made its writes, a request to the primary meets no pod that listens elsewhere.
    pub(super) fn the_primary_is_reached_on_its_port(&mut self, turn: &Turn, cluster: &Cluster) {
        let (Some(IntOrString::Int(port)), Some(primary)) =
            (&cluster.services.primary_port, &cluster.primary)
        else {
            return;
        };
        let is_astray = |release: Release| {
            (cluster.ports.get(&release.template)).is_some_and(|own| own != port)
        };
        let is_unjudged = turn.before.last_promoted_spec.is_none() || self.hold.was_recreated;
        self.was_adopted_on_another_port |= is_unjudged
            && (is_astray(primary.release)
                || primary.pods.iter().any(|pod| is_astray(pod.release)));
        let is_settled = !turn.is_stale
            && turn.writes.is_empty()
            && turn.decision.desired.is_some()
            && turn.observed.write_error.is_none()
            && turn.observed.primary.found().is_some();
        let has_traffic = (cluster.gateway.effective)
            .is_some_and(|routing| routing != Routing::Released && routing.weight() < 100);
        let loses_requests = has_traffic && primary.ready_pods().any(|pod| is_astray(pod.release));
        promise!(
            2,
            !(is_settled && loses_requests) || self.was_adopted_on_another_port,
            turn,
            "pods of the primary do not listen on port {port}"
        );
    }

    /// Kubernetes promotes whatever runs on every pod of a StatefulSet.
    pub(super) fn keeps_a_pod_of_the_promoted_revision(&self, turn: &Turn, cluster: &Cluster) {
        let Some((before, after)) = self.primary.as_ref().zip(cluster.primary.as_ref()) else {
            return;
        };
        let has_lost_all = after.kind == TargetKind::StatefulSet
            && turn.before.last_promoted_spec == Some(before.release.revision().id.to_string())
            && before.replicas > 0
            && after.replicas == 0;
        let problems = turn
            .observed
            .primary
            .found()
            .and_then(|side| side.diagnosis.as_ref());
        let is_broken = problems.is_some_and(Diagnosis::has_trouble);
        promise!(
            3,
            !has_lost_all || is_broken,
            turn,
            "the last pod of the promoted revision was given up"
        );
    }

    /// Until it is approved, a revision gets other requests only while no primary can take them.
    pub(super) fn never_widens_a_match(&mut self, turn: &Turn) {
        let (attempt, status) = (&mut self.attempt, &turn.decision.status);
        let primary = turn.observed.primary.found();
        let running = primary
            .filter(|side| side.is_serving())
            .and_then(|side| side.revision.as_ref());
        attempt.had_no_primary |= running.map(ToString::to_string) != status.last_promoted_spec;
        let plan = attempt.plan.as_ref();
        let has_match = plan.is_some_and(|plan| !plan.strategy.matches.is_empty());
        let is_analysed = matches!(
            status.reason,
            Some(Reason::Analysing | Reason::WaitingForGate)
        ) && status.phase != Some(Phase::Waiting);
        let routing = turn.decision.desired.and_then(|desired| desired.routing);
        let is_wide = matches!(routing, Some(Routing::Split { canary: 1.. }));
        let is_excused = attempt.had_no_primary || status.attempt != turn.before.attempt;
        promise!(
            3,
            !(has_match && is_analysed && is_wide) || is_excused,
            turn,
            "a match was widened"
        );
    }
}

/// Promise 2 holds in a pause too, and no revision gets the traffic of the one before.
pub fn a_pause_leaves_no_request_astray(turn: &Turn, cluster: &Cluster) {
    let (status, gateway) = (&turn.decision.status, &cluster.gateway);
    let is_paused = matches!(status.reason, Some(Reason::Suspended | Reason::Paused));
    let Some((rollout, target)) = status.rollout.as_ref().zip(turn.observed.target.found()) else {
        return;
    };
    let wanted = turn
        .decision
        .desired
        .map_or(gateway.written, |desired| desired.routing);
    let has_weight = status.canary_weight > 0 && wanted.is_some_and(Routing::reaches_canary);
    let is_newer = turn
        .observed
        .live
        .iter()
        .any(|live| live.revision.id.to_string() != rollout.revision);
    let is_astray = !target.is_serving()
        || is_newer && turn.observed.primary.is_serving() && status.canary_weight < 100;
    promise!(
        10,
        !(is_paused && has_weight && is_astray) || turn.is_stale,
        turn,
        "a pause keeps requests on pods that must not have them"
    );
}

fn serves(deployment: &Option<Deployment>) -> bool {
    deployment
        .iter()
        .any(|deployment| deployment.ready_pods().next().is_some())
}
