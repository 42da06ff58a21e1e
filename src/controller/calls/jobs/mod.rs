//! Hooks that run as Jobs. A call is also dropped when the controller stops, and its Job must then
//! go on. So Jobs are removed here, by what the stored decision awaits, and not by their calls.

mod explain;
pub mod run;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use tracing::warn;

use crate::controller::Shared;
use crate::controller::cache::Key;
use crate::controller::client::{Error, Kube, REQUEST_LIMIT, Result};
use crate::controller::leader::Term;
use crate::controller::task::{self, Task};
use crate::digest;
use crate::object::Kind;
use crate::rollout::CallKey;
use crate::workload::job::{CALL_LABEL, Wanted};
use crate::workload::{OWNER_LABEL, Owner};

const JOB: Kind = Kind::new("batch", "v1", "Job", "jobs");
const MAX_LISTED: u32 = 200;

/// The Jobs of one Canary.
#[derive(Clone)]
pub struct JobRunner {
    pub shared: Arc<Shared>,
    pub canary: Key,
    pub owner: Owner,
}

#[derive(Default)]
pub struct Sweeper {
    calls: BTreeSet<CallKey>,
    /// The revision that is being rolled out.
    revision: Option<String>,
    has_seen_a_call_end: bool,
    /// Replacing it ends it, so that it never acts on an older decision.
    task: Option<Task>,
}

impl Sweeper {
    /// Call this before the `starting` calls begin.
    pub fn follow(
        &mut self,
        jobs: JobRunner,
        term: Term,
        awaited: &BTreeSet<CallKey>,
        starting: Vec<CallKey>,
        revision: Option<String>,
    ) {
        let before = self.calls.len();
        self.calls.retain(|key| awaited.contains(key));
        let has_ended = self.calls.len() < before;
        if self.task.is_some() && !has_ended && starting.is_empty() && revision == self.revision {
            return;
        }
        self.has_seen_a_call_end |=
            has_ended || starting.iter().any(|key| self.calls.contains(key));
        self.calls.extend(starting);
        self.revision = revision;
        let wanted = Wanted {
            calls: self.calls.iter().map(|key| jobs.call_label(key)).collect(),
            revision: self.revision.clone().filter(|_| !self.has_seen_a_call_end),
        };
        self.task = Some(task::spawn(async move {
            let sweeps = async {
                jobs.sweep(&wanted).await;
                if has_ended {
                    // The request that creates a Job may still have been on its way.
                    tokio::time::sleep(REQUEST_LIMIT).await;
                    jobs.sweep(&wanted).await;
                }
            };
            jobs.shared
                .leadership
                .during(term, task::survive("call", Box::pin(sweeps)))
                .await;
        }));
    }
}

impl JobRunner {
    fn kube(&self) -> &Kube {
        &self.shared.kube
    }

    fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.canary.namespace, name)
    }

    fn jobs(&self) -> Api<Job> {
        Api::namespaced(self.kube().client().clone(), &self.canary.namespace)
    }

    fn call_label(&self, key: &CallKey) -> String {
        digest::of_bytes(format!("{}/{}", self.owner.uid, key.stable_name()).as_bytes())
    }

    /// `calls` is a requirement on the call's label, or empty for any.
    async fn list(&self, calls: &str) -> Result<Vec<Job>> {
        let labels = format!(
            "{OWNER_LABEL}={},{CALL_LABEL}{calls}",
            self.owner.label_value()
        );
        let api = self.jobs();
        let params = ListParams::default().labels(&labels).limit(MAX_LISTED);
        let mut jobs = self
            .kube()
            .send("list the Jobs of", &self.canary, api.list(&params))
            .await?
            .items;
        jobs.retain(|job| {
            job.owner_references()
                .iter()
                .any(|owner| owner.uid == self.owner.uid)
        });
        Ok(jobs)
    }

    async fn sweep(&self, wanted: &Wanted) {
        let sweep = async || {
            for job in wanted.surplus(self.list("").await?) {
                self.kube()
                    .delete(
                        &self.key(JOB, &job.name_any()),
                        &job.uid().unwrap_or_default(),
                    )
                    .await?;
            }
            Ok(())
        };
        let pauses = ExponentialBuilder::new()
            .with_max_delay(Duration::from_secs(30))
            .with_max_times(6);
        if let Err(error) = sweep
            .retry(pauses)
            .when(|error: &Error| !error.is_forbidden())
            .await
        {
            warn!(namespace = self.canary.namespace, canary = self.canary.name, %error, "left old Jobs to their own time limits");
        }
    }
}
