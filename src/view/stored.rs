//! A Canary as the commands see it.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{
    CanaryStatus, Command, CommandAnswer, ConditionStatus, ConditionType, FINALIZER, Reason,
    ReasonKind, Requests, Verb,
};
use crate::rollout::Subject;
use crate::text::excerpt;
use crate::time::Timestamp;

/// Above any text that the controller writes into status.
pub(super) const MAX_TEXT_BYTES: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StoredCanary {
    pub namespace: String,
    pub name: String,
    /// Every text in it is safe to print.
    pub status: CanaryStatus,
    #[serde(skip)]
    pub uid: String,
    #[serde(skip)]
    pub version: String,
    #[serde(skip)]
    pub generation: Option<i64>,
    #[serde(skip)]
    pub requests: Requests,
    /// When it was deleted, while Serin's finalizer keeps it.
    #[serde(skip)]
    pub deleted: Option<Timestamp>,
    #[serde(skip)]
    pub subject: Option<Subject>,
    /// `spec.service.port`, unless the workload has no Service.
    #[serde(skip)]
    pub port: Option<u64>,
}

impl From<DynamicObject> for StoredCanary {
    fn from(mut object: DynamicObject) -> Self {
        let mut status = object.data.get_mut("status").map(Value::take);
        status.iter_mut().for_each(make_printable);
        let status = Option::<CanaryStatus>::deserialize(status.unwrap_or_default());
        // One such Canary must not hide the others from a list.
        let status = status.unwrap_or_else(|error| {
            Some(CanaryStatus {
                reason: Some(Reason::NotManaged),
                message: Some(format!(
                    "Its status cannot be read ({}). Use the controller's version of serin.",
                    excerpt(&error.to_string(), 100)
                )),
                ..CanaryStatus::default()
            })
        });
        Self {
            subject: status.as_ref().and_then(Subject::stored_in),
            port: object.data["spec"]["service"]["port"].as_u64(),
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            status: CanaryStatus {
                state: None,
                ..status.unwrap_or_default()
            },
            uid: object.uid().unwrap_or_default(),
            version: object.resource_version().unwrap_or_default(),
            generation: object.metadata.generation,
            requests: Requests::of(object.annotations()),
            deleted: object
                .metadata
                .deletion_timestamp
                .as_ref()
                .filter(|_| object.finalizers().iter().any(|name| name == FINALIZER))
                .map(Timestamp::from),
        }
    }
}

impl StoredCanary {
    pub fn is(&self, condition: ConditionType) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|found| found.kind == condition && found.status == ConditionStatus::True)
    }

    pub fn is_held(&self) -> bool {
        self.status.reason.is_some_and(|it| it.is(ReasonKind::Hold))
    }

    /// The answer to the command with this text.
    pub fn answer_to(&self, text: &str) -> Option<&CommandAnswer> {
        let id = Command::id(text);
        self.status.commands.iter().find(|answer| answer.id == id)
    }

    /// The text of the command that waits for the controller.
    pub fn unanswered(&self) -> Option<&str> {
        let text = self.requests.command.as_deref();
        text.filter(|text| self.answer_to(text).is_none())
    }

    /// The command that has paused it, while status still has that.
    pub fn pause(&self) -> Option<&CommandAnswer> {
        let mut answers = self.status.commands.iter().filter(|_| self.is_paused());
        answers.find(|answer| answer.accepted && answer.action == Some(Verb::Pause))
    }

    pub fn is_paused(&self) -> bool {
        self.status.reason == Some(Reason::Paused)
    }

    pub fn message(&self) -> &str {
        self.status.message.as_deref().unwrap_or_default()
    }

    /// Fails if the controller has said that it leaves this Canary alone.
    pub fn require_managed(&self) -> anyhow::Result<()> {
        let is_managed = self.status.reason != Some(Reason::NotManaged);
        anyhow::ensure!(is_managed, "{}: {}", self.title(), self.message());
        Ok(())
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

pub(super) fn make_printable(value: &mut Value) {
    match value {
        // Most are names and times, which need no copy.
        Value::String(text)
            if text.len() <= MAX_TEXT_BYTES && text.bytes().all(|it| it.is_ascii_graphic()) => {}
        Value::String(text) => *text = excerpt(text, MAX_TEXT_BYTES),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(members) => members.values_mut().for_each(make_printable),
        _ => {}
    }
}
