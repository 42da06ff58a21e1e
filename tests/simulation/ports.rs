//! Releases that move the port, judged by where each request would arrive.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};
use serin::api::{Phase, Reason, Verb};
use serin::sim::{Cluster, Deployment};
use serin::workload::Strategy;

use crate::room::OUTCOMES;
use crate::story::{Story, V1, V2, secs};

fn on_port(port: i32) -> Value {
    json!({ "service": { "port": 80, "targetPort": port } })
}

fn initialized(strategy: Strategy) -> Story {
    let mut story = Story::new(&on_port(8080), 2, strategy);
    let cluster = story.sim.change();
    (cluster.ports, cluster.gateway.delay) = ([(1, 8080), (2, 9090)].into(), secs(2));
    story.settled()
}

/// Whether a request sent now, through the gateway or to the apex Service, is sure of an answer.
fn every_request_arrives(cluster: &Cluster) -> bool {
    let answers = |side: &Option<Deployment>, port: &Option<IntOrString>| {
        let mut pods = side.iter().flat_map(Deployment::ready_pods).peekable();
        pods.peek().is_some()
            && pods.all(|pod| *port == Some(IntOrString::Int(cluster.ports[&pod.release.template])))
    };
    let (services, weight) = (
        &cluster.services,
        cluster.gateway.effective.unwrap().weight(),
    );
    let to_canary = weight > 0 || services.apex_leads_to_target;
    let to_primary = weight < 100 || !services.apex_leads_to_target;
    (!to_canary || answers(&cluster.target, &services.canary_port))
        && (!to_primary || answers(&cluster.primary, &services.primary_port))
}

fn run_and_watch(story: &mut Story, seconds: u64) {
    let until = story.sim.now() + secs(seconds);
    while story.turn(until) {
        assert!(
            every_request_arrives(story.sim.cluster()),
            "{:#?}",
            story.sim.cluster().services
        );
    }
}

#[test]
fn no_request_is_lost_whichever_is_edited_first_and_however_the_rollout_ends() {
    for (flaw, phase, reason, release) in OUTCOMES {
        for variant in 0..8 {
            let [canary_first, recreates, crashes] = [1, 2, 4].map(|bit| variant & bit > 0);
            let mut story = initialized(if recreates {
                Strategy::RECREATE
            } else {
                Strategy::default()
            });
            story.sim.crash_after_every_write = crashes;
            story.sim.world.flaws.extend(flaw.map(|flaw| (V2, flaw)));
            for edits_canary in [canary_first, !canary_first] {
                run_and_watch(&mut story, 20);
                match edits_canary {
                    true => story.edit(&on_port(9090)),
                    false => story.push(V2),
                }
            }
            run_and_watch(&mut story, 1000);
            story.ends(phase, reason, release);
            assert_eq!(
                story.message().contains("is reached on port 8080"),
                release == V1
            );
        }
    }
}

#[test]
fn a_port_that_the_canary_does_not_name_gets_no_traffic() {
    let mut story = initialized(Strategy::default());
    story.push(V2);
    run_and_watch(&mut story, 1000);
    story.ends(Phase::Failed, Reason::CanaryNotReady, V1);
    assert!(story.message().contains("do not declare port 8080"));
}

#[test]
fn undo_is_refused_where_it_would_move_the_port() {
    let mut story = initialized(Strategy::default());
    story.edit(&on_port(9090));
    story.push(V2);
    story.settle();
    let answer = story.command(Verb::Undo);
    assert!(
        !answer.accepted && answer.message.contains("another port"),
        "{answer:?}"
    );
}
