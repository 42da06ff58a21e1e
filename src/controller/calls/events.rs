//! Sends Events to Kubernetes and to `event` hooks. Both go through bounded queues, and a full
//! queue drops the Event, so that no receiver can delay a rollout.

use std::sync::Arc;

use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::{Instrument, warn};

use super::outbound_call::{Caller, Outbound};
use crate::controller::Shared;
use crate::controller::cache::Key;
use crate::controller::client::{Kube, MANAGER};
use crate::controller::leader::Leadership;
use crate::controller::task;
use crate::messages::{Answer, Payload, Trace};
use crate::object::Kind;
use crate::plan::Hook;
use crate::rollout::{CallResult, Event, Request};
use crate::time::Timestamp;

const QUEUED_EVENTS: usize = 4096;
const EVENTS_IN_FLIGHT: usize = 8;
const QUEUED_HOOK_CALLS: usize = 128;

/// Creates each Event anew: the client's own recorder would merge two that differ in their text.
pub struct Recorder(mpsc::Sender<(Key, Value)>);

impl Recorder {
    /// The task ends once the recorder is dropped and the queue is empty.
    pub fn start(kube: Kube, leadership: Arc<Leadership>) -> (Self, JoinHandle<()>) {
        let (sender, mut queue) = mpsc::channel::<(Key, Value)>(QUEUED_EVENTS);
        let post = move |(key, event): (Key, Value)| {
            let (kube, leadership) = (kube.clone(), Arc::clone(&leadership));
            async move {
                let created =
                    task::survive("event", leadership.while_leading(kube.create(&key, &event)));
                if let Some(Err(error)) = created.await.flatten() {
                    let canary = event["involvedObject"]["name"].as_str();
                    warn!(namespace = key.namespace, canary, %error, "dropped an Event");
                }
            }
        };
        let queue = futures::stream::poll_fn(move |context| queue.poll_recv(context));
        (
            Self(sender),
            tokio::spawn(queue.for_each_concurrent(EVENTS_IN_FLIGHT, post)),
        )
    }

    pub fn record(&self, canary: &Key, uid: &str, event: &Event, at: Timestamp) {
        // Names that sort by time keep one second's Events in order.
        let name = crate::workload::suffixed(&canary.name, &format!("{:x}", at.as_micros()));
        let event = json!({
            "metadata": { "name": name },
            "involvedObject": {
                "apiVersion": canary.kind.api_version(),
                "kind": canary.kind.kind,
                "namespace": canary.namespace,
                "name": canary.name,
                "uid": uid,
            },
            "type": event.event_type(),
            "reason": event.reason,
            "message": event.message,
            "source": { "component": MANAGER },
            "count": 1,
            "firstTimestamp": at.to_string(),
            "lastTimestamp": at.to_string(),
        });
        let key = Key {
            kind: Kind::EVENT,
            namespace: canary.namespace.clone(),
            name,
        };
        if self.0.try_send((key, event)).is_err() {
            warn!(
                namespace = canary.namespace,
                canary = canary.name,
                "dropped an Event: too many are waiting"
            );
        }
    }
}

/// One Canary's calls to `event` hooks, in order. What is queued outlives the Canary.
#[derive(Default)]
pub struct HookQueue(Option<mpsc::Sender<HookCall>>);

/// Boxed, since an idle channel keeps room for dozens.
type HookCall = Box<(Hook, Payload)>;

impl HookQueue {
    pub fn send(&mut self, shared: &Shared, hook: Hook, payload: Payload) {
        let sender = self.0.get_or_insert_with(|| {
            let (sender, queue) = mpsc::channel(QUEUED_HOOK_CALLS);
            let (outbound, leadership) =
                (Arc::clone(&shared.outbound), Arc::clone(&shared.leadership));
            tokio::spawn(deliver(outbound, leadership, queue).in_current_span());
            sender
        });
        if let Err(refused) = sender.try_send(Box::new((hook, payload))) {
            let (
                _,
                Payload {
                    namespace, name, ..
                },
            ) = *refused.into_inner();
            warn!(
                namespace,
                canary = name,
                "dropped a call to an event hook: too many are waiting"
            );
        }
    }
}

async fn deliver(
    outbound: Arc<Outbound>,
    leadership: Arc<Leadership>,
    mut queue: mpsc::Receiver<HookCall>,
) {
    while let Some(call) = queue.recv().await {
        let (hook, payload) = *call;
        let caller = Caller {
            namespace: payload.namespace.clone(),
            canary: payload.name.clone(),
            not_before: None,
        };
        let (name, mut trace) = (hook.name.clone(), Trace::default());
        let call = outbound.perform(&caller, Request::Hook(hook, payload), &mut trace);
        let call = Box::pin(leadership.while_leading(call));
        let answer = match task::survive("event", call).await.flatten() {
            Some(Ok(CallResult::Hook(answer))) if answer != Answer::Passed => answer,
            Some(Err(trouble)) => trouble.into(),
            _ => continue,
        };
        let (namespace, canary) = (&caller.namespace, &caller.canary);
        warn!(namespace, canary, hook = name, %answer, "an event hook failed");
    }
}
