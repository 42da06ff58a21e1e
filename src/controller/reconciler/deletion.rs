//! Releases a deleted Canary at its deadline, if the state machine does not get to it.

use super::{Reconciler, Sleep};
use crate::api::CanaryStatus;
use crate::controller::apply::finalizer;
use crate::controller::cache::summary::{Body, CanaryBody};
use crate::controller::client::Result;
use crate::object::Kind;
use crate::rollout::Abandonment;

/// `None` unless only the finalizer keeps the Canary.
pub fn abandonment(canary: &CanaryBody) -> Option<Abandonment> {
    let deleted = canary.deleted.filter(|_| canary.has_finalizer())?;
    Some(Abandonment::of(
        deleted,
        canary.spec["progressDeadlineSeconds"].as_u64(),
    ))
}

impl Reconciler {
    /// Takes the result of a reconcile, and gives the one to go by.
    pub(super) async fn finish_deletion(&mut self, reconciled: Result<Sleep>) -> Result<Sleep> {
        let is_stuck = (reconciled.as_ref())
            .map_or_else(|error| !error.is_conflict(), |_| self.is_standing_back);
        if !is_stuck {
            return reconciled;
        }
        let canary = self.reader.read(Kind::CANARY, &self.key.name).await;
        let abandonment = match canary.found().filter(|canary| canary.uid == self.uid) {
            Some(canary) if let Body::Canary(body) = &canary.body => abandonment(body),
            _ => None,
        };
        let Some(abandonment) = abandonment else {
            return reconciled;
        };
        let left = abandonment.due.since(self.reader.shared.clock.now());
        if !left.is_zero() {
            return reconciled.map(|sleep| sleep.into_iter().chain([left]).min());
        }
        // What Flagger made is owned by the Canary, and would be collected with it.
        self.reader.shared.kube.orphan(&self.key, &self.uid).await?;
        // First, because this task ends with the Canary.
        self.emit(None, &CanaryStatus::default(), &[abandonment.event()]);
        finalizer::remove(&mut self.reader, &self.key.name).await?;
        Ok(None)
    }
}
