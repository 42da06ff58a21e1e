//! The stored records of rollouts. They are read with a visitor's own rights, and then shared for a
//! moment with other visitors who have those rights, so that many open pages cause few requests.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use super::access::Visitor;
use super::failure::sentence;
use crate::api::RolloutRecord;
use crate::time::Timestamp;
use crate::view::records;
use crate::view::stored::StoredCanary;

/// A record is written shortly after status, so it is read often for a while after each change.
const UNSETTLED_FOR: Duration = Duration::from_secs(15);
const LIFETIME_UNSETTLED: Duration = Duration::from_secs(3);
const LIFETIME: Duration = Duration::from_secs(30);
const MAX_CANARIES: NonZeroUsize = NonZeroUsize::new(100).unwrap();

type Slot = tokio::sync::Mutex<Option<(Instant, Vec<RolloutRecord>)>>;

/// By title and UID.
pub struct Records(Mutex<LruCache<(String, String), Arc<Slot>>>);

impl Default for Records {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_CANARIES)))
    }
}

pub struct Found {
    pub record: Option<RolloutRecord>,
    /// Why it may have only what status says.
    pub caveat: Option<String>,
}

impl Records {
    /// The rollout with this number, or the newest. The visitor must be allowed to see `canary`.
    pub async fn find(
        &self,
        visitor: &Visitor,
        canary: &StoredCanary,
        number: Option<u32>,
    ) -> Found {
        let outline = |caveat| Found {
            record: records::find(canary, &[], number),
            caveat,
        };
        if records::numbers(canary).next().is_none() {
            return outline(None);
        }
        let Some(agent) = &visitor.agent else {
            return outline(Some(
                "Sign in to see the full record of this rollout.".into(),
            ));
        };
        match visitor
            .may("list", records::KIND, Some(&canary.namespace), None)
            .await
        {
            Ok(true) => {}
            Ok(false) => {
                return outline(Some(format!(
                    "To see the full record of this rollout, you need the verb list on {} in this namespace.",
                    records::KIND.plural
                )));
            }
            Err(failure) => return outline(Some(failure.message().into())),
        }
        let key = (canary.title(), canary.uid.clone());
        let slot = Arc::clone(self.0.lock().get_or_insert(key, Arc::default));
        let mut slot = slot.lock().await;
        let is_unsettled = canary
            .status
            .last_transition_time
            .is_some_and(|at| Timestamp::now().since(at) < UNSETTLED_FOR);
        let lifetime = match (number, is_unsettled) {
            // A report does not update itself, so it is read afresh.
            (Some(_), _) => Duration::ZERO,
            (None, true) => LIFETIME_UNSETTLED,
            (None, false) => LIFETIME,
        };
        let kept = match slot.take().filter(|(read, _)| read.elapsed() < lifetime) {
            Some(kept) => kept,
            None => match agent.records(canary).await {
                Ok(stored) => (Instant::now(), stored),
                Err(error) => {
                    return outline(Some(sentence(&format!(
                        "the full record could not be read: {error}"
                    ))));
                }
            },
        };
        let (_, stored) = slot.insert(kept);
        Found {
            record: records::find(canary, stored, number),
            caveat: None,
        }
    }
}
