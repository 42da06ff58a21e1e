//! A Canary as Flagger might have left it, and its takeover.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serin::api::{CanaryStatus, Phase};
use serin::internals::Inheritance;
use serin::plan::Plan;
use serin::rollout::{Live, Observed};
use serin::router::Routing;
use serin::sim::{Release, Simulation};

use super::Auditor;
use crate::story::{Story, V1, V2, V3, secs};

#[derive(Clone, Debug)]
pub struct Remains {
    phase: Phase,
    step: Index,
    failed_checks: i64,
    /// The target was changed after Flagger stopped.
    has_unseen_push: bool,
}

pub fn remains() -> impl Strategy<Value = Remains> {
    use Phase::*;
    let phases = vec![
        Initialized,
        Waiting,
        Progressing,
        WaitingPromotion,
        Promoting,
        Finalising,
        Succeeded,
        Failed,
    ];
    let parts = (
        select(phases),
        any::<Index>(),
        0..3_i64,
        prop::bool::weighted(0.25),
    );
    parts.prop_map(|(phase, step, failed_checks, has_unseen_push)| Remains {
        phase,
        step,
        failed_checks,
        has_unseen_push,
    })
}

fn live(release: Release) -> Live {
    Live {
        revision: release.revision(),
        images: release.images(),
        missing_config: None,
    }
}

fn flaggers_checksums() -> BTreeMap<String, String> {
    [("configmap/logo".into(), "74234e98afe7498f".into())].into()
}

impl Remains {
    /// For a story that has just been initialized, which gives it the objects.
    pub fn take_over(&self, story: &mut Story) {
        let plan = story.sim.cluster().canary.spec.clone().unwrap();
        story.crash(secs(30));
        let inheritance = self.leave(story, &plan);
        story.run_for(secs(29));

        let assessment = inheritance.assessment(&plan);
        let decision = inheritance.adopt(&assessment, &plan, &observed(story), story.sim.now());
        let cluster = story.sim.change();
        let kept = (cluster.primary.as_ref().unwrap().release, plan.clone());
        cluster.snapshots = [(assessment.primary.id, kept)].into();
        cluster.canary.status = decision.status;
        // The way back to Flagger needs its own checksums, which leave out `binaryData`.
        let shown = cluster.canary.status.tracked_configs.as_ref();
        assert!(
            self.has_unseen_push || shown == Some(&flaggers_checksums()),
            "{shown:?}"
        );
        story.auditor = Auditor::default();
        story.auditor.note_hooks(&plan);
        story.auditor.crashed();
        if self.has_unseen_push {
            story.auditor.lost_status();
        }
    }

    fn leave(&self, story: &mut Story, plan: &Plan) -> Inheritance {
        use Phase::*;
        let step = match self.phase {
            Progressing if !plan.steps.is_empty() => Some(self.step.get(&plan.steps)),
            WaitingPromotion | Promoting => plan.steps.last(),
            _ => None,
        };
        let routing = step.map_or(Routing::PRIMARY, |step| step.routing);
        let step = step.map(|step| step.id).unwrap_or_default();
        let (applied, promoted, primary) = match self.phase {
            Initialized => (V1, V1, V1),
            Promoting | Finalising => (V2, V1, V2),
            Succeeded => (V2, V2, V2),
            _ => (V2, V1, V1),
        };
        let held = if self.has_unseen_push { V3 } else { applied };
        let target_runs = matches!(
            self.phase,
            Progressing | WaitingPromotion | Promoting | Finalising
        );

        let (now, cluster) = (story.sim.now(), story.sim.change());
        cluster.push(held);
        cluster.gateway.write(routing, now);
        let workloads = cluster.target.as_mut().zip(cluster.primary.as_mut());
        let (target, primary_workload) = workloads.unwrap();
        primary_workload.run(primary);
        target.scale(primary_workload.replicas * u32::from(target_runs));
        Inheritance {
            status: CanaryStatus {
                phase: Some(self.phase),
                canary_weight: routing.weight().into(),
                iterations: step.iteration.into(),
                failed_checks: self.failed_checks * i64::from(target_runs),
                last_applied_spec: Some(applied.revision().id.to_string()),
                last_promoted_spec: Some(promoted.revision().id.to_string()),
                last_transition_time: Some(now),
                ..CanaryStatus::default()
            },
            wrote: Some(now),
            live: Some(live(held)),
            changed: Some(now + secs(self.has_unseen_push.into())),
            checksums: flaggers_checksums(),
            target_runs,
            primary: live(primary),
            routing: Some(routing),
        }
    }
}

/// What a controller that knows nothing yet would see.
fn observed(story: &Story) -> Observed {
    let (mut cluster, now) = (story.sim.cluster().clone(), story.sim.now());
    cluster.canary.status = CanaryStatus::default();
    let mut aside = Simulation::new(cluster, story.sim.world.clone(), now);
    aside.next_turn(now).unwrap().observed
}
