//! Stores a status, and emits the Events that go with it.

use std::sync::Arc;
use std::time::Duration;

use kube::api::Patch;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{Reconciler, Sleep, deletion};
use crate::api::{CanaryStatus, Reason};
use crate::controller::cache::summary::{CanaryBody, Summary};
use crate::controller::calls::Calls;
use crate::controller::calls::jobs::JobRunner;
use crate::controller::calls::outbound_call::Caller;
use crate::controller::client::{Result, setting};
use crate::controller::crds;
use crate::controller::records::{Place, Recording};
use crate::plan::{HookKind, Plan, SpecError};
use crate::rollout::{Decision, Event, Memory};
use crate::text::excerpt;
use crate::time::Timestamp;
use crate::workload::Owner;

/// Counts change in bursts, and often just before something that is stored anyway.
const DETAILS_DELAY: Duration = Duration::from_millis(300);
/// A verdict has to wait for a write that is under way, and stores the details anyway.
const QUIET_BEFORE_DEADLINE: Duration = Duration::from_secs(1);

impl Reconciler {
    /// Keeps the stored status for a while, if details alone keep changing. Gives that while.
    pub(super) fn put_off_details(
        &mut self,
        decision: &mut Decision,
        memory: &Memory,
    ) -> Option<Duration> {
        let stored = memory.status();
        if decision.status == *stored || !decision.changes_only_details(stored) {
            self.details_since = None;
            return None;
        }
        let now = Instant::now();
        let due = *self.details_since.get_or_insert(now) + DETAILS_DELAY;
        let delay = due.checked_duration_since(now);
        let quiet = time_to_near_deadline(stored, self.reader.shared.clock.now());
        let pause = self.details.pause(&(), now).max(delay).max(quiet);
        match pause {
            Some(_) => decision.status = stored.clone(),
            None => {
                self.details.tried((), false, now);
                self.details_since = None;
            }
        }
        pause
    }

    /// Stores the status, on condition that the Canary is as it was read. Then starts the calls.
    pub(super) async fn commit(
        &mut self,
        canary: &Summary,
        memory: &Memory,
        plan: Option<&Plan>,
        decision: &mut Decision,
    ) -> Result {
        let shared = Arc::clone(&self.reader.shared);
        if decision.status != *memory.status() {
            let version = ("/metadata/resourceVersion", json!(canary.version));
            let patch = setting([version, ("/status", json!(decision.status))])?;
            let stored = shared.kube.patch_status(&self.key, &patch).await?;
            // A CRD that was downgraded under us would otherwise have every reconcile start afresh.
            if stored.data["status"]["state"] != json!(decision.status.state) {
                return Err(crds::OUTDATED.to_owned().into());
            }
        }
        self.has_been_ours |= decision.status.state.is_some();
        self.is_standing_back = false;
        let (identity, now) = ((&self.key, self.uid.as_str()), shared.clock.now());
        (shared.telemetry).stored(identity, plan, memory.status(), decision, now);
        self.emit(plan, &decision.status, &decision.events);
        self.calls.retain(&decision.awaited);
        let caller = Caller {
            namespace: self.key.namespace.clone(),
            canary: self.key.name.clone(),
            not_before: memory.exposed_until(),
        };
        let owner = Owner {
            name: self.key.name.clone(),
            uid: self.uid.clone(),
            target: None,
        };
        let term = self.term.unwrap_or_default();
        let place = || Place {
            shared: Arc::clone(&shared),
            namespace: self.key.namespace.clone(),
            owner: owner.clone(),
        };
        (self.recording).follow(memory.status(), decision, term, place);
        let jobs = JobRunner {
            shared,
            canary: self.key.clone(),
            owner,
        };
        self.calls.sweep_jobs(&jobs, term, plan, decision);
        for call in std::mem::take(&mut decision.calls) {
            self.calls
                .start(call, &self.reader, term, caller.clone(), jobs.clone());
        }
        Ok(())
    }

    pub(super) fn emit(&mut self, plan: Option<&Plan>, status: &CanaryStatus, events: &[Event]) {
        let shared = &self.reader.shared;
        for event in events {
            let (reason, message) = (event.reason, &event.message);
            let (namespace, canary) = (&self.key.namespace, &self.key.name);
            if event.is_warning {
                warn!(namespace, canary, %reason, "{message}");
            } else {
                info!(namespace, canary, %reason, "{message}");
            }
            // The time names the Event, so no two may share one.
            let at = shared
                .clock
                .now()
                .max(self.last_event + Duration::from_micros(1));
            self.last_event = at;
            shared.events.record(&self.key, &self.uid, event, at);
            let Some(plan) = plan else { continue };
            for hook in plan.hooks_of(HookKind::Event) {
                let payload = event.payload(plan, hook, status, at);
                self.event_hooks.send(shared, hook.clone(), payload);
            }
        }
    }

    /// Says why the Canary is left alone, and touches nothing else in a status that is not ours.
    pub(super) async fn stand_back(
        &mut self,
        canary: &Summary,
        body: &CanaryBody,
        message: String,
        spec_error: Option<&SpecError>,
    ) -> Result<Sleep> {
        let reason = spec_error.map_or(Reason::NotManaged, |_| Reason::InvalidSpec);
        let deadline_note = deletion::abandonment(body)
            .map(|it| it.deadline_note())
            .unwrap_or_default();
        let (shared, message) = (
            Arc::clone(&self.reader.shared),
            excerpt(&format!("{deadline_note} {message}"), 1000),
        );
        self.calls = Calls::default();
        self.recording = Recording::default();
        self.reader.drop_unread();
        if self.term.is_none() {
            return Ok(None);
        }
        if body.status["message"] != message {
            let spec_error = spec_error.map(SpecError::for_status);
            let status = json!({ "reason": reason, "message": message, "specError": spec_error });
            let patch =
                json!({ "metadata": { "resourceVersion": canary.version }, "status": status });
            shared
                .kube
                .patch_status(&self.key, &Patch::Merge(patch))
                .await?;
            if !self.is_standing_back {
                let event = Event {
                    reason,
                    is_warning: true,
                    message,
                };
                self.emit(None, &CanaryStatus::default(), &[event]);
            }
        }
        self.is_standing_back = true;
        let status = CanaryStatus {
            phase: Deserialize::deserialize(&body.status["phase"]).ok(),
            reason: Some(reason),
            ..CanaryStatus::default()
        };
        let (identity, before) = ((&self.key, self.uid.as_str()), CanaryStatus::default());
        let decision = Decision::status_only(status);
        (shared.telemetry).stored(identity, None, &before, &decision, shared.clock.now());
        Ok(None)
    }
}

fn time_to_near_deadline(status: &CanaryStatus, now: Timestamp) -> Option<Duration> {
    let left = status.next_deadline().filter(|at| *at > now)?.since(now);
    (left <= QUIET_BEFORE_DEADLINE).then_some(left)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn details_wait_only_for_a_deadline_that_is_about_to_come() {
        let start = Timestamp::default();
        let after = |millis| start + Duration::from_millis(millis);
        let waiting = json!({ "for": "route", "since": start, "deadline": after(6000) });
        let status = serde_json::from_value(json!({ "waiting": waiting })).unwrap();
        let pauses = [4000, 5948, 6000].map(|now| time_to_near_deadline(&status, after(now)));
        assert_eq!(pauses, [None, Some(Duration::from_millis(52)), None]);
    }
}
