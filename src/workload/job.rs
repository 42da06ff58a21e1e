//! The Job that one call of a `jobRef` hook runs: how it is made, and what its state means.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{OWNER_LABEL, Owner, REVISION_KEY};
use crate::messages::{JobCall, Payload};
use crate::time::Timestamp;

pub const CALL_LABEL: &str = "serin.flagger.app/call";
/// A gate is asked again after a failure, so one call may have several Jobs in turn.
const TURN_LABEL: &str = "serin.flagger.app/turn";
/// On the Job, so that a restart of the controller does not give it more time.
const DEADLINE_ANNOTATION: &str = "serin.flagger.app/deadline";
/// Why Serin stopped it. Kubernetes then removes its pods, and their logs with them.
pub const FAILURE_ANNOTATION: &str = "serin.flagger.app/failure";

/// Kubernetes ends a Job this long after its deadline, if the controller is not there to do it.
const BACKSTOP: Duration = Duration::from_secs(30);
const KEPT_FOR: Duration = Duration::from_hours(24);
const FINISHED_KEPT: usize = 3;
/// A Job's name becomes a label value.
const LONGEST_PREFIX: usize = 35;

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Running,
    Passed,
    /// With Kubernetes' words.
    Failed(String),
    /// With Serin's whole answer.
    Stopped(String),
}

/// One Job to start.
pub struct Order<'a> {
    pub owner: &'a Owner,
    /// A digest that is the same for the same call after a restart.
    pub call: &'a str,
    pub turn: u32,
    pub job: &'a JobCall,
    pub payload: &'a Payload,
}

impl Order<'_> {
    pub fn name(&self) -> String {
        let name = &self.owner.name;
        let prefix = name[..name.floor_char_boundary(LONGEST_PREFIX)].replace('.', "-");
        format!("{prefix}-{}-{}", self.call, self.turn)
    }

    /// The template stays JSON, so that the fields of a newer Kubernetes reach the Job.
    pub fn job(&self, cron_job_spec: &Value, now: Timestamp) -> Result<Value, String> {
        if let Some(problem) = unusable(cron_job_spec) {
            return Err(format!("CronJob {} {problem}", self.job.cron_job));
        }
        let template = &cron_job_spec["jobTemplate"];
        let mut job = json!({
            "metadata": { "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"] },
            "spec": template["spec"],
        });
        let limit = self.job.timeout.saturating_add(BACKSTOP).as_secs();
        let changes = json!({
            "metadata": {
                "name": self.name(),
                "ownerReferences": [self.owner.reference()],
                "labels": {
                    OWNER_LABEL: self.owner.label_value(),
                    REVISION_KEY: self.payload.checksum,
                    CALL_LABEL: self.call,
                    TURN_LABEL: self.turn.to_string(),
                },
                "annotations": { DEADLINE_ANNOTATION: now + self.job.timeout },
            },
            "spec": {
                "suspend": null,
                // The first exit decides, unless the template asks for more tries.
                "backoffLimit": template["spec"]["backoffLimit"].as_u64().or((!limits_retries(&template["spec"])).then_some(0)),
                "activeDeadlineSeconds": template["spec"]["activeDeadlineSeconds"].as_u64().map_or(limit, |own| own.min(limit)),
                // A Job that is gone before its result is read would be run again.
                "ttlSecondsAfterFinished": KEPT_FOR.as_secs(),
                // With OnFailure, Kubernetes deletes the failed pod and its log.
                "template": { "spec": { "restartPolicy": "Never" } },
            },
        });
        json_patch::merge(&mut job, &changes);
        for list in ["initContainers", "containers"] {
            let containers = job
                .pointer_mut(&format!("/spec/template/spec/{list}"))
                .and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten().filter(|it| it.is_object()) {
                container["env"] = self.environment(&container["env"]);
            }
        }
        Ok(job)
    }

    /// Ours come first, so that the template's own can refer to them.
    fn environment(&self, own: &Value) -> Value {
        let own = own.as_array().map(Vec::as_slice).unwrap_or_default();
        let ours = self.payload.variables().into_iter();
        let ours = ours.filter(|(name, _)| own.iter().all(|it| it["name"] != *name));
        // Kubernetes would expand $(NAME) in a value.
        let ours =
            ours.map(|(name, value)| json!({ "name": name, "value": value.replace('$', "$$") }));
        ours.chain(own.iter().cloned()).collect()
    }
}

/// Completes "CronJob NAME".
pub fn unusable(cron_job_spec: &Value) -> Option<&'static str> {
    (cron_job_spec["suspend"] != true)
        .then_some("is not suspended, so it also runs by its schedule; set spec.suspend: true")
}

pub fn outcome(job: &Job) -> Outcome {
    if let Some(answer) = job.annotations().get(FAILURE_ANNOTATION) {
        return Outcome::Stopped(answer.clone());
    }
    let conditions = job
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    let mut holding = conditions.filter(|condition| condition.status == "True");
    let ended = holding.find_map(|condition| match condition.type_.as_str() {
        "Complete" => Some(Outcome::Passed),
        "Failed" => Some(Outcome::Failed(
            condition.message.clone().unwrap_or_default(),
        )),
        _ => None,
    });
    ended.unwrap_or(Outcome::Running)
}

pub fn deadline(job: &Job) -> Timestamp {
    serde_json::from_value(json!(job.annotations().get(DEADLINE_ANNOTATION))).unwrap_or_default()
}

pub fn turn(job: &Job) -> u32 {
    label(job, TURN_LABEL).parse().unwrap_or_default()
}

fn label<'a>(job: &'a Job, key: &str) -> &'a str {
    job.labels().get(key).map_or("", String::as_str)
}

/// The Jobs of a Canary that still matter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub calls: BTreeSet<String>,
    /// After a restart, the rollout of this revision may not have come back to its call yet.
    pub revision: Option<String>,
}

impl Wanted {
    /// The running Jobs whose answer nobody awaits, and all but the newest few of the finished ones.
    pub fn surplus(&self, mut jobs: Vec<Job>) -> Vec<Job> {
        jobs.sort_by_key(|job| std::cmp::Reverse((job.creation_timestamp(), turn(job))));
        let (mut calls, mut finished) = (self.calls.clone(), 0);
        jobs.retain(|job| {
            if calls.remove(label(job, CALL_LABEL)) {
                return false;
            }
            let is_spared = self.revision.as_deref() == Some(label(job, REVISION_KEY));
            if outcome(job) == Outcome::Running {
                return !is_spared;
            }
            finished += 1;
            finished > FINISHED_KEPT && !is_spared
        });
        jobs
    }
}

/// With a limit for each index, Kubernetes sets none for the whole Job.
pub fn limits_retries(job_spec: &Value) -> bool {
    !job_spec["backoffLimit"].is_null() || !job_spec["backoffLimitPerIndex"].is_null()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Phase;

    fn made_from(cron_job_spec: &Value) -> Result<Value, String> {
        let order = Order {
            owner: &Owner {
                name: "shop.".repeat(50),
                uid: "u".into(),
                target: None,
            },
            call: "0123456789abcdef",
            turn: u32::MAX,
            job: &JobCall {
                cron_job: "smoke".into(),
                timeout: Duration::from_secs(60),
            },
            payload: &Payload {
                name: "shop".into(),
                namespace: "prod".into(),
                step: None,
                phase: Phase::Progressing,
                checksum: "v1-a".into(),
                metadata: [("my-key".into(), "$(TOKEN)".into())].into(),
                weight: 0,
                reason: None,
                deadline: None,
                images: vec!["shop:2".into()],
                address: Some("shop-canary.prod.svc:80".into()),
                attempt: Some(3),
                kind: crate::api::WebhookType::PreRollout,
                interval: Duration::from_secs(60),
            },
        };
        order.job(cron_job_spec, Timestamp::default())
    }

    #[test]
    fn a_job_is_the_template_with_the_payload_and_limits() {
        let pod = json!({ "restartPolicy": "OnFailure", "newField": 1, "containers": [{ "env": [{ "name": "SERIN_NAME", "value": "mine" }] }] });
        let template = json!({ "metadata": { "labels": { "team": "a" } }, "spec": { "ttlSecondsAfterFinished": 0, "template": { "spec": pod } } });
        let job = made_from(&json!({ "suspend": true, "jobTemplate": template })).unwrap();
        assert!(job["metadata"]["name"].as_str().unwrap().len() <= 63);
        assert_eq!(job["metadata"]["labels"]["team"], "a");
        let (spec, pod) = (&job["spec"], &job["spec"]["template"]["spec"]);
        let limits = [
            "backoffLimit",
            "activeDeadlineSeconds",
            "ttlSecondsAfterFinished",
        ]
        .map(|name| &spec[name]);
        assert_eq!(limits, [0, 90, 86400]);
        assert_eq!(
            [&pod["restartPolicy"], &pod["newField"]],
            [&json!("Never"), &json!(1)]
        );
        let values = |name: &str| {
            let variables = pod["containers"][0]["env"].as_array().unwrap().iter();
            Vec::from_iter(
                variables
                    .filter(|it| it["name"] == name)
                    .map(|it| &it["value"]),
            )
        };
        assert_eq!(values("SERIN_NAME"), ["mine"]);
        assert_eq!(values("SERIN_ADDRESS"), ["shop-canary.prod.svc:80"]);
        assert_eq!(values("SERIN_ATTEMPT"), ["3"]);
        assert_eq!(values("SERIN_METADATA_MY_KEY"), ["$$(TOKEN)"]);
        assert_eq!(
            deadline(&serde_json::from_value(job).unwrap()),
            Timestamp::from_micros(60_000_000)
        );
        assert!(
            made_from(&json!({ "jobTemplate": template }))
                .unwrap_err()
                .contains("set spec.suspend: true")
        );
    }

    #[test]
    fn a_job_keeps_the_tries_that_its_template_asks_for() {
        for (spec, limit) in [
            (json!({ "backoffLimit": 2 }), json!(2)),
            (json!({ "backoffLimitPerIndex": 2 }), Value::Null),
        ] {
            let job = made_from(&json!({ "suspend": true, "jobTemplate": { "spec": spec } }));
            assert_eq!(job.unwrap()["spec"]["backoffLimit"], limit);
        }
    }

    #[test]
    fn jobs_that_nobody_awaits_and_old_ones_are_surplus() {
        let job = |(turn, (call, revision, state)): (usize, (&str, &str, &str))| {
            let labels =
                json!({ CALL_LABEL: call, REVISION_KEY: revision, TURN_LABEL: turn.to_string() });
            let status = json!({ "conditions": [{ "type": state, "status": "True" }] });
            serde_json::from_value(json!({ "metadata": { "labels": labels }, "status": status }))
                .unwrap()
        };
        let jobs = [
            ("gate", "new", "Failed"),
            ("old", "old", "Complete"),
            ("awaited", "new", "Complete"),
            ("cut", "old", ""),
            ("resumed", "new", ""),
            ("gate", "new", "Failed"),
            ("gate", "new", "Failed"),
            ("gate", "new", "Failed"),
            ("gate", "new", ""),
        ];
        for (revision, expected) in [(None, vec![4, 3, 1, 0]), (Some("new"), vec![3, 1])] {
            let wanted = Wanted {
                calls: ["gate".into(), "awaited".into()].into(),
                revision: revision.map(String::from),
            };
            let surplus = wanted.surplus(jobs.into_iter().enumerate().map(job).collect());
            assert_eq!(surplus.iter().map(turn).collect::<Vec<_>>(), expected);
        }
    }
}
