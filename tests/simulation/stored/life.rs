//! One life of a Canary, through every phase. It is played for each kind and strategy.

use std::time::Duration;

use serde_json::{Value, json};
use serin::messages::{Answer, Payload, Reading};
use serin::plan::{Hook, HookKind, Metric, Plan, Settings, decode_spec};
use serin::sim::{Cluster, Release, Simulation, Turn, World, refusal};
use serin::time::Timestamp;

fn start() -> Timestamp {
    Timestamp::from_micros(1_800_000_000_000_000)
}

#[derive(Default)]
pub struct Gates {
    open: Vec<HookKind>,
}

impl World for Gates {
    fn hook(&self, hook: &Hook, _: &Payload, _: &Cluster) -> (Duration, Answer) {
        let answer = if self.open.contains(&hook.kind) {
            Answer::Passed
        } else {
            refusal()
        };
        (Duration::ZERO, answer)
    }

    /// The third template fails its metric.
    fn metric(&self, _: &Metric, cluster: &Cluster) -> (Duration, Reading) {
        let is_bad = cluster.target.iter().any(|it| it.release.template == 3);
        (
            Duration::ZERO,
            Reading::Values(vec![if is_bad { 9.0 } else { 0.0 }]),
        )
    }
}

/// `case` has members of the spec, and under `analysis`, of the analysis.
pub fn begin(case: &Value) -> Simulation<Gates> {
    let gate = |kind| json!({ "name": "gate", "type": kind, "url": "http://hooks.invalid" });
    let mut spec = json!({
        "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" },
        "service": { "port": 80 },
        "revertOnDeletion": true,
        "analysis": {
            "interval": "10s",
            "threshold": 2,
            "metrics": [{ "name": "errors", "query": "errors", "interval": "10s", "thresholdRange": { "max": 1 } }],
            "webhooks": [gate("confirm-rollout"), gate("confirm-promotion")],
        },
    });
    json_patch::merge(&mut spec, case);
    let plan = Plan::new(
        "prod",
        "shop",
        &decode_spec(&spec).unwrap(),
        &Settings::default(),
    );
    Simulation::new(
        Cluster::new(plan.unwrap(), 4, Default::default()),
        Gates::default(),
        start(),
    )
}

/// Plays on until `until`: a good release, a bad one, a revert, and the deletion.
pub fn play(sim: &mut Simulation<Gates>, until: Timestamp, mut see: impl FnMut(Turn)) {
    let release = |template| Release {
        template,
        config: 1,
    };
    for second in [61, 77, 163, 401, 601, 701, 2000] {
        let (at, from) = (start() + Duration::from_secs(second), sim.now());
        while let Some(turn) = sim.next_turn(at.min(until)) {
            see(turn);
        }
        match second {
            _ if at <= from || at > until => continue,
            61 => sim.change().push(release(2)),
            77 => sim.world.open.push(HookKind::ConfirmRollout),
            163 => sim.world.open.push(HookKind::ConfirmPromotion),
            401 => sim.change().push(release(3)),
            601 => sim.change().push(release(2)),
            701 => sim.change().canary.deleting = true,
            _ => {}
        }
    }
}
