//! Limits on how much runs at once, so that no one party can take all the room.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The same number of slots for each key. A key that is not in use is forgotten.
pub struct Slots {
    each: usize,
    in_use: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Free again once dropped.
pub struct Slot {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Slots {
    pub fn new(each: usize) -> Self {
        Self {
            each,
            in_use: Mutex::default(),
        }
    }

    /// First come, first served.
    pub async fn take(&self, key: &str) -> Slot {
        Slot {
            _permit: self.semaphore(key).acquire_owned().await.ok(),
        }
    }

    fn semaphore(&self, key: &str) -> Arc<Semaphore> {
        let mut in_use = self.in_use.lock();
        if let Some(known) = in_use.get(key).and_then(Weak::upgrade) {
            return known;
        }
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, semaphore| semaphore.strong_count() > 0);
        }
        let semaphore = Arc::new(Semaphore::new(self.each));
        in_use.insert(key.into(), Arc::downgrade(&semaphore));
        semaphore
    }
}

/// A total, of which one namespace gets only a part.
pub struct FairSlots {
    by_namespace: Slots,
    total: Slots,
}

impl FairSlots {
    pub fn new(per_namespace: usize, total: usize) -> Self {
        Self {
            by_namespace: Slots::new(per_namespace),
            total: Slots::new(total),
        }
    }

    pub async fn take(&self, namespace: &str) -> [Slot; 2] {
        [
            self.by_namespace.take(namespace).await,
            self.total.take("").await,
        ]
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_full_namespace_leaves_room_for_another() {
        let slots = FairSlots::new(1, 2);
        let first = slots.take("a").await;
        assert!(slots.take("a").now_or_never().is_none());
        let _second = slots.take("b").now_or_never().unwrap();
        assert!(slots.take("c").now_or_never().is_none());
        drop(first);
        assert!(slots.take("a").now_or_never().is_some());
    }

    #[tokio::test]
    async fn forgets_keys_that_are_not_in_use() {
        let slots = Slots::new(1);
        for key in 0..1000 {
            slots.take(&key.to_string()).await;
        }
        assert!(slots.in_use.lock().len() < 10);
    }
}
