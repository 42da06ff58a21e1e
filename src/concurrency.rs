//! Limits on how much runs at once, so that no one namespace or server can starve the others.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The same limit for each key. A key that is not in use is forgotten.
pub struct ConcurrencyLimit {
    each: usize,
    in_use: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Free again once dropped.
pub struct Permit {
    _permit: Option<OwnedSemaphorePermit>,
}

impl ConcurrencyLimit {
    pub fn new(each: usize) -> Self {
        Self {
            each,
            in_use: Mutex::default(),
        }
    }

    /// First come, first served.
    pub async fn take(&self, key: &str) -> Permit {
        Permit {
            _permit: self.semaphore(key).acquire_owned().await.ok(),
        }
    }

    pub fn try_take(&self, key: &str) -> Option<Permit> {
        let permit = self.semaphore(key).try_acquire_owned().ok()?;
        Some(Permit {
            _permit: Some(permit),
        })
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
pub struct FairLimit {
    by_namespace: ConcurrencyLimit,
    total: ConcurrencyLimit,
}

impl FairLimit {
    pub fn new(per_namespace: usize, total: usize) -> Self {
        Self {
            by_namespace: ConcurrencyLimit::new(per_namespace),
            total: ConcurrencyLimit::new(total),
        }
    }

    pub async fn take(&self, namespace: &str) -> [Permit; 2] {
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
        let limit = FairLimit::new(1, 2);
        let first = limit.take("a").await;
        assert!(limit.take("a").now_or_never().is_none());
        let _second = limit.take("b").now_or_never().unwrap();
        assert!(limit.take("c").now_or_never().is_none());
        drop(first);
        assert!(limit.take("a").now_or_never().is_some());
    }

    #[tokio::test]
    async fn forgets_keys_that_are_not_in_use() {
        let limit = ConcurrencyLimit::new(1);
        for key in 0..1000 {
            limit.take(&key.to_string()).await;
        }
        assert!(limit.in_use.lock().len() < 10);
    }
}
