//! Canaries with a recorded status, a hundred to a namespace, for a lab on which no controller runs.

use futures::{StreamExt, stream};

use super::*;

const PER_NAMESPACE: usize = 100;

pub struct StoredFleet {
    pub namespaces: Vec<Namespace>,
    size: usize,
}

pub async fn set_status(ns: &Namespace, name: &str, status: &Value) {
    let patch = kube::api::Patch::Merge(json!({ "status": status }));
    let (api, params) = (ns.api("Canary"), Default::default());
    api.patch_status(name, &params, &patch).await.unwrap();
}

/// A rollout at a gate, after one to ten others that differ in their times, images and outcomes.
fn status(index: usize) -> Value {
    let mut dice = Dice(index as u64);
    let mut status: Value =
        serde_json::from_str(include_str!("../../fixtures/status-1.json")).unwrap();
    let count = 1 + dice.below(10);
    let past = |days: u64| {
        let end = Timestamp::now() - seconds(86_400 * days - dice.below(80_000));
        let (outcome, reason) = match dice.below(8) {
            0 => ("Failed", "ChecksFailed"),
            1 => ("Failed", "GateTimedOut"),
            _ => ("Succeeded", "Promoted"),
        };
        let checks = 60 + dice.below(900);
        json!({
            "revision": format!("v1-{:08x}{:08x}", dice.below(1 << 31), dice.below(1 << 31)),
            "images": [format!("app-{index}:1.{}", dice.below(100))],
            "attempt": count + 1 - days, "start": end - seconds(checks + 60), "end": end,
            "outcome": outcome, "reason": reason, "message": "It has ended.",
            "seconds": { "pods": 20, "checks": checks, "promotion": 40 },
        })
    };
    status["history"] = (1..=count).map(past).collect();
    status
}

impl StoredFleet {
    /// Its namespaces go with the lab.
    pub fn empty() -> &'static mut Self {
        install_crds();
        Box::leak(Box::new(Self {
            namespaces: Vec::new(),
            size: 0,
        }))
    }

    pub async fn grow_to(&mut self, size: usize) {
        while self.namespaces.len() * PER_NAMESPACE < size {
            let name = format!("fleet-{}", self.namespaces.len());
            self.namespaces.push(Namespace::named(&name).await);
        }
        let create = async |index: usize| {
            let ns = &self.namespaces[index / PER_NAMESPACE];
            let name = format!("app-{index}");
            let steps =
                json!({ "analysis": { "stepWeight": 5 + index % 20, "threshold": 1 + index % 7 } });
            let spec = merged(canary_spec(ns, &name), steps);
            ns.create("Canary", &name, json!({ "spec": spec })).await;
            set_status(ns, &name, &status(index)).await;
        };
        stream::iter(self.size..size)
            .for_each_concurrent(16, create)
            .await;
        self.size = size;
    }
}
