//! Seeded sequences of what others do to an app, as the simulator's random histories have them. The
//! judge is a client: no request fails, and none reaches a revision that was not approved once it is over.

use crate::commands::manual_gate;
use crate::support::*;

const EVENTS_PER_RELEASE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Deployment,
    Worker,
    StatefulSet,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    /// The manifest is applied again, with these flags.
    Apply(&'static str),
    Replace,
    /// One pod of the revision that is promoted, or else of the other.
    Evict {
        is_promoted: bool,
    },
    Scale(u32),
    Pause,
    KillController,
}

impl Event {
    fn roll(dice: &mut Dice) -> Self {
        match dice.below(8) {
            0 => Self::Apply(""),
            1 => Self::Apply("--server-side --force-conflicts"),
            2 => Self::Replace,
            3 => Self::Evict { is_promoted: true },
            4 => Self::Evict { is_promoted: false },
            5 => Self::Scale(4 + u32::from(dice.below(2) == 0)),
            6 => Self::Pause,
            _ => Self::KillController,
        }
    }
}

struct World<'a> {
    ns: &'a Namespace,
    shape: Shape,
    controller: Process,
    /// The version in the manifest, and the one that was last approved.
    pushed: u32,
    promoted: u32,
    /// The replicas that the user last asked for.
    size: u32,
}

impl World<'_> {
    fn kind(&self) -> &'static str {
        match self.shape {
            Shape::StatefulSet => "StatefulSet",
            Shape::Deployment | Shape::Worker => "Deployment",
        }
    }

    fn primary(&self) -> &'static str {
        match self.shape {
            Shape::StatefulSet => "shop",
            Shape::Deployment | Shape::Worker => "shop-primary",
        }
    }

    fn manifest(&self) -> Value {
        let header = json!({ "apiVersion": "apps/v1", "kind": self.kind() });
        let mut manifest = merged(deployment("shop"), header);
        manifest["spec"]["replicas"] = json!(self.size);
        if self.shape == Shape::StatefulSet {
            manifest["spec"]["serviceName"] = json!("shop");
        }
        let app = container(&mut manifest);
        app["image"] = json!(image(self.pushed));
        app["env"][0]["value"] = json!(self.pushed.to_string());
        manifest
    }

    async fn apply(&self, flags: &str) {
        let manifest = self.manifest();
        let line = format!("echo '{manifest}' | kubectl apply {flags} -n $NAMESPACE -f -");
        self.ns.shell(&self.ns.folder(), &line).succeeds().await;
    }

    /// The names of the pods that serve, and their images.
    async fn serving(&self) -> Vec<(Value, Value)> {
        let pods = self.ns.list("Pod", "").await.into_iter();
        pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true)
            .map(|pod| {
                let image = pod["spec"]["containers"][0]["image"].clone();
                (pod["metadata"]["name"].clone(), image)
            })
            .collect()
    }

    /// As a drain under a disruption budget does, it leaves each revision a pod that serves.
    async fn evict(&self, version: u32) {
        let mut pods = self.serving().await;
        pods.retain(|(_, its)| *its == image(version));
        if let [(name, _), _, ..] = &pods[..] {
            let line = format!("delete pod {} --wait=false", name.as_str().unwrap());
            self.ns.kubectl(&line).unwrap();
            let has_returned = async || {
                let mut again = self.serving().await;
                again.retain(|(_, its)| *its == image(version));
                again.len() >= 2
            };
            eventually("the evicted pod's return", has_returned).await;
        }
    }

    async fn play(&mut self, event: Event) {
        match event {
            Event::Apply(flags) => self.apply(flags).await,
            Event::Replace => self.ns.replace(self.kind(), "shop", self.manifest()).await,
            Event::Evict { is_promoted: true } => self.evict(self.promoted).await,
            Event::Evict { is_promoted: false } => self.evict(self.pushed).await,
            Event::Scale(size) => {
                let before = self.ns.get(self.kind(), self.primary()).await;
                // A scale to what it has already is no write, so nobody can learn of it.
                if before["spec"]["replicas"] != size {
                    let (kind, name) = (self.kind(), self.primary());
                    let line = format!("scale {kind} {name} --replicas={size}");
                    self.ns.kubectl(&line).unwrap();
                    self.size = size;
                }
            }
            Event::Pause => {
                self.ns.serin("pause shop").succeeds().await;
                self.apply("").await;
                self.ns.serin("resume shop").succeeds().await;
            }
            Event::KillController => {
                self.controller.signal("KILL");
                self.controller = Process::start(self.ns, "");
                self.controller.until_ready().await;
            }
        }
    }
}

fn image(version: u32) -> String {
    format!("lab.invalid/app:{version}")
}

async fn despite_others(ns: &Namespace, shape: Shape, seed: u64) {
    let mut dice = Dice(seed);
    let mut world = World {
        ns,
        shape,
        controller: Process::start(ns, ""),
        pushed: 1,
        promoted: 1,
        size: 4,
    };
    world.apply("").await;
    let own = json!({ "targetRef": { "kind": world.kind() }, "analysis": { "drain": "2s" } });
    let routing = match shape {
        Shape::Worker => {
            json!({ "provider": "replicas", "service": { "hosts": null, "gatewayRefs": null } })
        }
        Shape::Deployment | Shape::StatefulSet => json!({}),
    };
    let app = App::canary(ns, "shop", merged(merged(routing, manual_gate()), own)).await;
    app.initialized().await;
    let traffic = match shape {
        Shape::Worker => Traffic::through_service(ns, "shop").await,
        Shape::Deployment | Shape::StatefulSet => app.traffic().await,
    };
    for version in [2, 3] {
        world.pushed = version;
        world.apply("").await;
        app.at_gate("confirm-promotion").await;
        for _ in 0..EVENTS_PER_RELEASE {
            let event = Event::roll(&mut dice);
            println!("{shape:?} with seed {seed}, at version {version}: {event:?}");
            world.play(event).await;
            dice.sleep_up_to(3000).await;
        }
        let promoted = image(world.promoted);
        let serving = world.serving().await;
        assert!(serving.iter().any(|it| it.1 == promoted), "{serving:?}");
        if dice.below(2) == 0 {
            ns.serin("abort shop").succeeds().await;
            app.ends(Reason::Aborted).await;
        } else {
            let is_at_gate = async || {
                let waiting = app.status().waiting;
                waiting.is_some_and(|it| it.subject.starts_with("confirm-promotion/"))
            };
            eventually("the gate", is_at_gate).await;
            ns.serin("approve shop").succeeds().await;
            app.ends(Reason::Promoted).await;
            world.promoted = version;
        }
        app.at_rest().await;
        let expected = vec![json!(image(world.promoted)); world.size as usize];
        let is_whole = async || {
            let serving = world.serving().await;
            serving.iter().map(|it| &it.1).eq(&expected)
        };
        eventually(&format!("pods of {expected:?}"), is_whole).await;
        let is_promoted = |answer: &Answer| answer.is_from(world.promoted);
        traffic.until("the promoted version", is_promoted).await;
    }
    traffic.assert_none_failed();
}

async fn soak(shape: Shape) {
    for seed in soak_seeds() {
        let name = format!("soak-{shape:?}-{seed}").to_lowercase();
        // Each shape meets other events.
        let seed = seed * 3 + shape as u64;
        despite_others(&Namespace::named(&name).await, shape, seed).await;
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn soak_of_a_deployment() {
    soak(Shape::Deployment).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn soak_of_a_worker() {
    soak(Shape::Worker).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn soak_of_a_stateful_set() {
    soak(Shape::StatefulSet).await;
}
