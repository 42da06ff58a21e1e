//! Keeps rollouts' records as `controller::records` does, with the same drafts.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Cluster, Release, World};
use crate::api::{CanaryStatus, RolloutRecord};
use crate::rollout::Decision;
use crate::rollout::recording::{Draft, Entry};
use crate::time::Timestamp;
use crate::workload::config::ConfigRef;
use crate::workload::redaction::{SecretValues, Untrusted};
use crate::workload::{PodTemplate, diff, record_object};

#[derive(Default)]
pub struct Records {
    pub stored: Vec<RolloutRecord>,
    pub writes: u32,
    drafts: Vec<Draft>,
}

impl Records {
    pub fn crash(&mut self) {
        self.drafts.clear();
    }

    pub fn follow(
        &mut self,
        before: &CanaryStatus,
        decision: &Decision,
        cluster: &Cluster,
        world: &impl World,
    ) {
        let kept: Vec<_> = self
            .drafts
            .iter()
            .map(|draft| draft.record().number)
            .collect();
        for entry in Entry::of(before, decision, |number| kept.contains(&number)) {
            if !kept.contains(&entry.number) {
                let stored = self.stored.iter().find(|it| it.number == entry.number);
                self.drafts.extend(Draft::open(&entry, stored.cloned()));
            }
            for draft in self
                .drafts
                .iter_mut()
                .filter(|it| it.record().number == entry.number)
            {
                draft.update(&entry);
                inspect(draft, cluster, world);
            }
        }
        let status = &decision.status;
        let is_running = |number| status.rollout.is_some() && status.attempt == number;
        self.drafts
            .retain(|it| it.record().end.is_some() || is_running(it.record().number));
    }

    /// A draft changes only with a status, so a write that fell due since the last can be made now.
    pub fn store_due(&mut self, cluster: &Cluster, now: Timestamp) {
        for draft in &mut self.drafts {
            while let Some(due) = draft.due().filter(|due| *due <= now) {
                let record = draft.for_storing().clone();
                if cluster.refuses_writes {
                    draft.was_not_stored(due);
                    continue;
                }
                let slot = record_object::slot(record.number);
                self.stored
                    .retain(|old| record_object::slot(old.number) != slot);
                self.stored.push(record);
                self.writes += 1;
                draft.was_stored(due);
            }
        }
        self.drafts.retain(|draft| !draft.is_finished());
    }
}

/// What the controller reads from the cluster for a record.
fn inspect(draft: &mut Draft, cluster: &Cluster, world: &impl World) {
    let release = |id: &str| {
        let kept = cluster.snapshots.values().map(|(release, _)| *release);
        let mut known = kept.chain(cluster.target.iter().map(|target| target.release));
        known.find(|release| release.revision().id.to_string() == id)
    };
    if !draft.record().is_compared
        && let Some(old) = draft
            .record()
            .previous_revision
            .as_deref()
            .and_then(release)
        && let Some(new) = release(&draft.record().revision)
    {
        let contents = |it: Release| BTreeMap::from([("settings.yaml".to_owned(), it.config)]);
        let config = (old.config != new.config).then(|| ConfigRef::ConfigMap("settings".into()));
        let keys = config.map(|config| diff::keys(&config, &contents(old), &contents(new)));
        let fields = diff::templates(&template(old), &template(new));
        draft.set_comparison(fields, Vec::from_iter(keys));
    }
    while let Some(crash) = draft.next_crash() {
        let new = release(&draft.record().revision);
        if let Some(log) = new.and_then(|release| world.crash_log(release)) {
            let name = cluster.canary.title.rsplit('/').next().unwrap_or_default();
            let log = Untrusted::log(&log).cleaned(&SecretValues::default());
            draft.add_log(crash, format!("{name}-0"), &log);
        }
    }
}

fn template(release: Release) -> PodTemplate {
    let container = |image| json!({ "name": "app", "image": image });
    let containers: Vec<_> = release.images().into_iter().map(container).collect();
    serde_json::from_value(json!({ "spec": { "containers": containers } })).unwrap_or_default()
}
