//! Runs a Canary's calls in the background. A result wakes it.

pub mod events;
pub mod outbound_call;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use self::outbound_call::Caller;
use super::leader::Term;
use super::observe::Reader;
use super::task::{self, Task};
use crate::messages::{OwnTrouble, Trace};
use crate::rollout::{Call, CallKey, Ledger};

#[derive(Default)]
pub struct Calls {
    pub ledger: Arc<Mutex<Ledger>>,
    tasks: BTreeMap<CallKey, Task>,
}

impl Calls {
    pub fn retain(&mut self, awaited: &BTreeSet<CallKey>) {
        self.tasks.retain(|key, _| awaited.contains(key));
        self.ledger.lock().retain(awaited);
        if awaited.is_empty() {
            // An emptied map keeps its first node.
            (self.tasks, *self.ledger.lock()) = Default::default();
        }
    }

    pub fn start(
        &mut self,
        Call { key, request }: Call,
        reader: &Reader,
        term: Term,
        caller: Caller,
    ) {
        let (shared, wake) = (Arc::clone(&reader.shared), Arc::clone(&reader.wake));
        let (ledger, own_key) = (Arc::clone(&self.ledger), key.clone());
        ledger.lock().start(key.clone(), shared.clock.now());
        let task = task::spawn(async move {
            let mut trace = Trace::default();
            let call = task::survive(
                "call",
                shared.outbound.perform(&caller, request, &mut trace),
            );
            if let Some(result) = shared.leadership.during(term, call).await {
                let result = result.unwrap_or_else(|| Err(OwnTrouble("the call panicked".into())));
                let mut ledger = ledger.lock();
                ledger.record(&own_key, result, shared.clock.now());
                ledger.trace(&own_key, trace);
                wake.notify_one();
            }
        });
        self.tasks.insert(key, task);
    }
}
