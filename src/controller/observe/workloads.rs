//! Reads the target and the primary, whatever their kind.

use std::sync::Arc;

use super::held;
use super::{Reader, in_place};
use crate::workload::Selector;

use crate::api::TargetKind;
use crate::controller::cache::summary::{Body, Summary};
use crate::controller::client::Result;
use crate::object::Kind;
use crate::plan::Plan;
use crate::rollout::Seen;
use crate::workload::kinds::LiveWorkload;
use crate::workload::{Owner, PodSet, Side, Workload, service_target};

impl Reader {
    pub async fn target(&mut self, plan: &Plan, owner: &Owner) -> Seen<Workload> {
        if plan.is_held {
            let sides = Box::pin(held::sides(self, plan, owner)).await;
            return sides.and_then(|sides| Seen::Found(sides.canary));
        }
        if let Some(driver) = plan.sides().in_place() {
            return in_place::sides(self, plan, driver)
                .await
                .and_then(|sides| Seen::Found(sides.canary));
        }
        let target = self.read(plan.target_kind.into(), &plan.target).await;
        if plan.target_kind.runs_pods() {
            let conventions = &self.shared.settings.workloads;
            return target.and_then(workload).and_then(|target| {
                match Selector::by(conventions, target.selector.whole.clone()) {
                    Ok(_) => Seen::Found(target),
                    Err(problem) => {
                        Seen::Unknown(format!("{} {}: {problem}", plan.target_kind, plan.target))
                    }
                }
            });
        }
        let copy = self.read(Kind::SERVICE, &plan.canary_service()).await;
        let copied = copy.found().and_then(|copy| copy.plain()?.revision());
        service(target, |spec| {
            let is_copied = copied == Some(service_target::snapshot(spec).revision.id);
            service_target::workload(spec, None, is_copied)
        })
    }

    /// The object that is the primary, whoever made it. A primary within the target has none.
    pub async fn primary_copy(&mut self, plan: &Plan) -> Seen<Arc<Summary>> {
        match plan.primary_copy() {
            Some(name) => self.read(plan.target_kind.into(), &name).await,
            None => Seen::Missing,
        }
    }

    pub async fn primary(&mut self, plan: &Plan, owner: &Owner) -> Seen<Workload> {
        if plan.is_held {
            let sides = Box::pin(held::sides(self, plan, owner)).await;
            return sides.and_then(|sides| Seen::Found(sides.primary));
        }
        let (kind, name) = (plan.target_kind, plan.primary_name());
        if let Some(driver) = plan.sides().in_place() {
            return in_place::sides(self, plan, driver)
                .await
                .and_then(|sides| sides.primary.map_or(Seen::Missing, Seen::Found));
        }
        let primary = self.read_own(kind.into(), &name, owner).await;
        if kind.runs_pods() {
            return primary.and_then(workload);
        }
        let revision = primary.found().and_then(|copy| copy.plain()?.revision());
        service(primary, |spec| {
            service_target::workload(spec, revision, true)
        })
    }

    /// The whole object, as [`Self::get_recent`] gives it.
    pub async fn pod_set(&self, kind: TargetKind, name: &str) -> Result<Option<PodSet>> {
        let object = self.get_recent(kind.into(), name).await?;
        let set =
            object.map(|object| PodSet::decode(kind, &object, &self.shared.settings.workloads));
        Ok(set.transpose()?)
    }

    /// What the target or the primary holds, as [`Self::get_recent`] gives it. The inner error rules it out.
    pub async fn holding(
        &self,
        plan: &Plan,
        name: &str,
    ) -> Result<Option<std::result::Result<LiveWorkload, String>>> {
        let object = self.get_recent(plan.target_kind.into(), name).await?;
        let conventions = &self.shared.settings.workloads;
        Ok(object.map(|object| plan.read_target(&object, conventions)))
    }

    /// Makes the next reads of both workloads and of the target's config go to the API server.
    pub async fn invalidate_workloads(&mut self, plan: &Plan, owner: &Owner) {
        let target = self.target(plan, owner).await;
        self.held.sets.iter().for_each(|sets| sets.invalidate());
        self.listed_pods.clear();
        let configs = target
            .found()
            .into_iter()
            .flat_map(|target| target.configs.keys());
        let configs = configs.map(|config| self.key(config.kind(), config.name()));
        let workloads = [&plan.canary_workload(), &plan.primary_name()]
            .map(|name| self.key(plan.target_kind.into(), name));
        configs
            .chain(workloads)
            .for_each(|key| self.shared.kube.cache.invalidate(&key));
    }

    /// Adds what other objects say of the target or the primary: its pods, and autoscalers.
    pub async fn side(&mut self, plan: &Plan, name: &str, seen: Seen<Workload>) -> Seen<Side> {
        let Seen::Found(workload) = seen else {
            return seen.and_then(|_| Seen::Missing);
        };

        let (key, mut side) = (self.key(plan.target_kind.into(), name), workload.side);
        if plan.sides().has_replicas() {
            // While that cannot be told, it is safer to leave its replicas alone.
            side.is_autoscaled = !self
                .related(Kind::AUTOSCALER, &key)
                .await
                .is_ok_and(|scalers| scalers.is_empty());
        }
        if !self.shared.watches.have_pods() {
            self.must_poll = true;
        } else if side.diagnosis.is_none()
            && let Some(set) = self.shared.kube.cache.lookup(&key).flatten()
        {
            let set = self.unpack(set);
            let pods = &self.shared.watches.pods;
            side.diagnosis = Some(pods.diagnosis(&key, &set.uid, &workload.pod_mark));
        }
        if let Some(diagnosis) = &mut side.diagnosis {
            self.quote_pods(diagnosis).await;
        }
        Seen::Found(side)
    }
}

pub fn workload(summary: Arc<Summary>) -> Seen<Workload> {
    match &summary.body {
        Body::Workload(workload) => Seen::Found(Workload::clone(workload)),
        _ => Seen::Missing,
    }
}

fn service(
    seen: Seen<Arc<Summary>>,
    workload: impl FnOnce(&serde_json::Value) -> Workload,
) -> Seen<Workload> {
    seen.and_then(|found| {
        found
            .plain()
            .map_or(Seen::Missing, |body| Seen::Found(workload(&body.spec)))
    })
}
