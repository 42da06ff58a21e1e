//! One call: finds or starts its Job, and follows it to its end.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::{JOB, JobRunner};
use crate::api::{ProblemReason, Reason};
use crate::controller::client::{Error, Result};
use crate::messages::{Answer, JobCall, OwnTrouble, Payload, SERVICE_LAG};
use crate::object::Kind;
use crate::plan::{Hook, HookKind};
use crate::rollout::{CallKey, Event};
use crate::time::human;
use crate::workload::diagnosis::Trouble;
use crate::workload::job::{self, FAILURE_ANNOTATION, Order, Outcome};
use crate::workload::redaction::Untrusted;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const DIAGNOSIS_INTERVAL: Duration = Duration::from_secs(3);
/// A pull is tried again after ten seconds, and config may arrive a moment after the Canary.
const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Since when the Job's pod has been seen not to start.
struct Stall {
    looked: Instant,
    since: Option<Instant>,
}

impl JobRunner {
    pub async fn call(
        &self,
        key: &CallKey,
        hook: &Hook,
        job: &JobCall,
        payload: &Payload,
    ) -> std::result::Result<Answer, OwnTrouble> {
        let began = Instant::now();
        let mut last_error = None;
        let call = async {
            match self
                .find_or_start(&self.call_label(key), hook, job, payload)
                .await?
            {
                Ok(name) => Ok(self.follow(&name, job, &mut last_error).await),
                Err(problem) => Ok(Answer::Failed(problem)),
            }
        };
        let answer = match timeout(job.longest_call(), call).await {
            Ok(answer) => answer.map_err(own_trouble),
            Err(_) => Err(last_error.map_or(
                OwnTrouble("the API server did not tell in time how its Job ended".into()),
                own_trouble,
            )),
        };
        let counted = answer.clone().unwrap_or_else(Answer::from);
        self.shared
            .telemetry
            .called(hook.kind, &counted, began.elapsed());
        answer
    }

    /// Gives the Job's name, or what is wrong with the hook.
    async fn find_or_start(
        &self,
        call: &str,
        hook: &Hook,
        job: &JobCall,
        payload: &Payload,
    ) -> Result<std::result::Result<String, String>> {
        let latest = self
            .list(&format!("={call}"))
            .await?
            .into_iter()
            .max_by_key(job::turn);
        let is_asked_again = hook.gate.is_some() || hook.kind == HookKind::Rollback;
        let is_spent = |job: &&Job| {
            is_asked_again && !matches!(job::outcome(job), Outcome::Running | Outcome::Passed)
        };
        if let Some(found) = latest.as_ref().filter(|job| !is_spent(job)) {
            return Ok(Ok(found.name_any()));
        }
        let api =
            |kind| -> Api<DynamicObject> { self.kube().api(kind, Some(&self.canary.namespace)) };
        let (source, cron_jobs) = (self.key(Kind::CRON_JOB, &job.cron_job), api(Kind::CRON_JOB));
        let Some(cron_job) = self
            .kube()
            .send("read", &source, cron_jobs.get_opt(&source.name))
            .await?
        else {
            return Ok(Err(format!(
                "CronJob {} does not exist; create it in the Canary's namespace, or correct jobRef",
                source.name
            )));
        };
        if hook.kind == HookKind::PreRollout {
            sleep(SERVICE_LAG).await;
        }
        let turn = latest
            .map_or(0, |latest| job::turn(&latest))
            .saturating_add(1);
        let order = Order {
            owner: &self.owner,
            call,
            turn,
            job,
            payload,
        };
        let object = match order.job(&cron_job.data["spec"], self.shared.clock.now()) {
            Ok(object) => object,
            Err(problem) => return Ok(Err(problem)),
        };
        match self
            .kube()
            .create(&self.key(JOB, &order.name()), &object)
            .await
        {
            Err(error) if error.is_invalid() => Ok(Err(error.to_string())),
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(Ok(order.name())),
        }
    }

    /// A failed read says nothing of the Job, so it is tried again until the call's own limit.
    async fn follow(&self, name: &str, call: &JobCall, last_error: &mut Option<Error>) -> Answer {
        let mut stall = Stall {
            looked: Instant::now(),
            since: None,
        };
        loop {
            match self.look(name, call, &mut stall).await {
                Ok(Some(answer)) => return answer,
                looked => *last_error = looked.err(),
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn look(&self, name: &str, call: &JobCall, stall: &mut Stall) -> Result<Option<Answer>> {
        let (api, key) = (self.jobs(), self.key(JOB, name));
        let Some(job) = self.kube().send("read", &key, api.get_opt(name)).await? else {
            return Ok(Some(Answer::Failed(format!(
                "Job {name} was deleted before it ended"
            ))));
        };
        let failure = match job::outcome(&job) {
            Outcome::Passed => return Ok(Some(Answer::Passed)),
            // An older version may have written it, without cleaning it.
            Outcome::Stopped(answer) => {
                let lead = format!("Job {name} ");
                let said = Untrusted::new(answer.strip_prefix(&lead).unwrap_or(&answer));
                let said = self.quote(said).await;
                return Ok(Some(Answer::Failed(lead + said.as_str())));
            }
            Outcome::Failed(said) => {
                return Ok(Some(Answer::Failed(format!(
                    "Job {name} {}",
                    self.why_it_failed(&job, &said).await
                ))));
            }
            Outcome::Running if self.shared.clock.now() >= job::deadline(&job) => {
                format!(
                    "did not end within its timeout of {}{}",
                    human(call.timeout),
                    self.describe_progress(&job).await
                )
            }
            Outcome::Running => match self.hopeless(&job, stall).await {
                Some(trouble) => format!("cannot start: {}", super::explain::words(&trouble)),
                None => return Ok(None),
            },
        };
        let answer = format!("Job {name} {failure}");
        // The Job stays, so that a controller that restarts now finds this answer and starts no other.
        let stop = json!({ "metadata": { "annotations": { FAILURE_ANNOTATION: answer } }, "spec": { "activeDeadlineSeconds": 1 } });
        self.kube()
            .send(
                "stop",
                &key,
                api.patch(name, &PatchParams::default(), &Patch::Merge(stop)),
            )
            .await?;
        Ok(Some(Answer::Failed(answer)))
    }

    /// Warns of a pod that does not start. Gives its trouble once waiting is of no more use.
    async fn hopeless(&self, job: &Job, stall: &mut Stall) -> Option<Trouble> {
        let is_started = job
            .status
            .as_ref()
            .and_then(|status| status.ready)
            .is_some_and(|ready| ready > 0);
        if is_started || stall.looked.elapsed() < DIAGNOSIS_INTERVAL {
            return None;
        }
        stall.looked = Instant::now();
        let trouble = self.why_it_does_not_start(job).await?;
        let since = *stall.since.get_or_insert_with(|| {
            let message = format!(
                "Job {} has not started. {} {}",
                job.name_any(),
                trouble.finding,
                trouble.remedy()
            );
            let event = Event {
                reason: Reason::JobNotStarted,
                is_warning: true,
                message,
            };
            self.shared.events.record(
                &self.canary,
                &self.owner.uid,
                &event,
                self.shared.clock.now(),
            );
            Instant::now()
        });
        // A node or a volume may still come, so those have the whole timeout.
        let may_pass = matches!(
            trouble.reason,
            ProblemReason::Unschedulable
                | ProblemReason::VolumeUnbound
                | ProblemReason::VolumeNotMounted
        );
        (trouble.is_lasting || !may_pass && since.elapsed() >= TIME_LIMIT).then_some(trouble)
    }
}

fn own_trouble(error: Error) -> OwnTrouble {
    OwnTrouble(if error.is_forbidden() {
        format!("Jobs need the chart's jobHooks.enabled, and room in any quota: {error}")
    } else {
        error.to_string()
    })
}
