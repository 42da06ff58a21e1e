//! What a Job's pods, Events and log say of it. A read that fails only leaves the answer shorter.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use kube::api::{Api, ListParams, LogParams};
use serde_json::json;

use super::{JOB, JobRunner};
use crate::api::ProblemReason;
use crate::object::Kind;
use crate::text::{ending, excerpt};
use crate::workload::diagnosis::{self, Trouble, Warnings};
use crate::workload::redaction::{Quote, SecretValues, Untrusted, written_credential};

const MAX_LISTED: u32 = 20;
const LOG_LINES: i64 = 10;
const MAX_LOG_BYTES: i64 = 256 << 10;
const QUOTED_LOG_BYTES: usize = 300;

/// Without the last full stop, since the answer becomes part of a sentence.
pub fn words(trouble: &Trouble) -> String {
    format!(
        "{} {}",
        trouble.finding,
        trouble.remedy().trim_end_matches('.')
    )
}

impl JobRunner {
    pub(super) async fn quote(&self, said: Untrusted) -> Quote {
        self.kube().quote(&self.canary.namespace, said).await
    }

    async fn quoted(&self, mut trouble: Trouble) -> Trouble {
        if let Some(said) = trouble.said.clone() {
            trouble.quote(&self.quote(said).await);
        }
        trouble
    }

    /// Completes "Job NAME".
    pub(super) async fn why_it_failed(&self, job: &Job, said: &str) -> String {
        let pod = self.newest_pod(job).await;
        let Some((pod, (container, code))) = pod
            .as_ref()
            .and_then(|pod| Some((pod, first_failure(pod)?)))
        else {
            let said = self.quote(Untrusted::new(said)).await;
            return format!("failed: {}", excerpt(said.as_str(), 200));
        };
        let is_plain_exit = |it: &Trouble| {
            matches!(
                it.reason,
                ProblemReason::CrashLoop | ProblemReason::InitContainerFailed
            )
        };
        let trouble = troubles(pod, &Warnings::default())
            .into_iter()
            .find(|it| !is_plain_exit(it));
        match trouble {
            Some(trouble) => format!("failed: {}", words(&self.quoted(trouble).await)),
            None => format!(
                "exited with code {code}{}",
                self.end_of_log(pod, container).await
            ),
        }
    }

    /// Says how far the Job got, to follow a sentence on its timeout.
    pub(super) async fn describe_progress(&self, job: &Job) -> String {
        if let Some(trouble) = self.why_it_does_not_start(job).await {
            return format!(": {}", words(&trouble));
        }
        let pod = self.newest_pod(job).await;
        let running = pod.as_ref().and_then(|pod| {
            let mut running =
                statuses(pod).filter(|status| status.state.iter().any(|it| it.running.is_some()));
            Some((pod, &running.next()?.name))
        });
        match running {
            Some((pod, container)) => self.end_of_log(pod, container).await,
            None => String::new(),
        }
    }

    pub(super) async fn why_it_does_not_start(&self, job: &Job) -> Option<Trouble> {
        let trouble = self.obstacle(job).await?;
        Some(self.quoted(trouble).await)
    }

    async fn obstacle(&self, job: &Job) -> Option<Trouble> {
        let Some(pod) = self.newest_pod(job).await else {
            let events = self.warnings_about(job, job.uid()?).await;
            let refusal = events
                .into_iter()
                .find(|event| event.reason.as_deref() == Some("FailedCreate"));
            return Some(Trouble::refusal(&refusal?.message?));
        };
        if pod.status.as_ref()?.phase.as_deref() != Some("Pending") {
            return None;
        }
        let mut warnings = Warnings::default();
        for event in self.warnings_about(job, pod.uid()?).await {
            if Warnings::REASONS.contains(&event.reason.as_deref().unwrap_or_default()) {
                warnings.add(
                    &event.involved_object.field_path.unwrap_or_default(),
                    &event.message.unwrap_or_default(),
                    1,
                );
            }
        }
        troubles(&pod, &warnings).into_iter().next()
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.kube().client().clone(), &self.canary.namespace)
    }

    async fn newest_pod(&self, job: &Job) -> Option<Pod> {
        let labels = format!("batch.kubernetes.io/controller-uid={}", job.uid()?);
        let api = self.pods();
        let params = ListParams::default().labels(&labels).limit(MAX_LISTED);
        let pods = self
            .kube()
            .send(
                "list the pods of",
                &self.key(JOB, &job.name_any()),
                api.list(&params),
            )
            .await
            .ok()?;
        pods.into_iter().max_by_key(ResourceExt::creation_timestamp)
    }

    async fn warnings_about(&self, job: &Job, uid: String) -> Vec<Event> {
        let api = Api::<Event>::namespaced(self.kube().client().clone(), &self.canary.namespace);
        let params = ListParams::default()
            .fields(&format!("type=Warning,involvedObject.uid={uid}"))
            .limit(MAX_LISTED);
        let events = self
            .kube()
            .send(
                "list the Events of",
                &self.key(JOB, &job.name_any()),
                api.list(&params),
            )
            .await;
        events.map(|list| list.items).unwrap_or_default()
    }

    async fn end_of_log(&self, pod: &Pod, container: &str) -> String {
        let params = LogParams {
            container: Some(container.into()),
            tail_lines: Some(LOG_LINES),
            limit_bytes: Some(MAX_LOG_BYTES),
            ..LogParams::default()
        };
        let log = match self
            .kube()
            .log(&self.key(Kind::POD, &pod.name_any()), &params)
            .await
        {
            Ok(log) => log,
            Err(error) => return format!(" ({error})"),
        };
        let log = log.without(&written_credentials(pod));
        let log = self.quote(log).await;
        match ending(log.as_str(), QUOTED_LOG_BYTES).as_str() {
            "" => ", and its log is empty".into(),
            end => format!(", and its log ends: \"{end}\""),
        }
    }
}

fn written_credentials(pod: &Pod) -> SecretValues {
    let containers = pod.spec.iter().flat_map(|spec| {
        spec.containers
            .iter()
            .chain(spec.init_containers.iter().flatten())
    });
    let variables = containers.flat_map(|container| container.env.iter().flatten());
    let variables = Vec::from_iter(variables.map(|variable| json!(variable)));
    SecretValues::of(variables.iter().filter_map(written_credential))
}

fn troubles(pod: &Pod, warnings: &Warnings) -> Vec<Trouble> {
    let pod: diagnosis::Pod = serde_json::from_value(json!(pod)).unwrap_or_default();
    pod.troubles(warnings)
}

fn statuses(pod: &Pod) -> impl Iterator<Item = &k8s_openapi::api::core::v1::ContainerStatus> {
    let lists = pod
        .status
        .iter()
        .flat_map(|it| [&it.container_statuses, &it.init_container_statuses]);
    lists.flatten().flatten()
}

/// The container and its exit code. A sidecar is killed after the main containers, so those come first.
fn first_failure(pod: &Pod) -> Option<(&str, i32)> {
    statuses(pod).find_map(|status| {
        let code = status.state.as_ref()?.terminated.as_ref()?.exit_code;
        (code != 0).then_some((status.name.as_str(), code))
    })
}
