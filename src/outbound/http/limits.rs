//! How many calls may run at once, and how much of their answers may be in memory.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::Failure;
use crate::concurrency::{ConcurrencyLimit, Permit};

pub const CALLS_PER_SERVER: usize = 256;
pub const CALLS_PER_NAMESPACE: usize = 512;
pub const CALLS_IN_ALL: usize = 2048;
/// Lets a burst of quick calls through.
const PATIENCE: Duration = Duration::from_secs(1);
/// Each answer may have this much, whatever the others hold.
const FREE_BYTES: usize = 32 << 10;
const SHARED_BYTES: usize = 64 << 20;

pub(super) struct Limits {
    servers: ConcurrencyLimit,
    namespaces: ConcurrencyLimit,
    total: ConcurrencyLimit,
    memory: Arc<Semaphore>,
}

/// The shared memory that one answer holds.
#[derive(Default)]
pub(super) struct Holding(Option<OwnedSemaphorePermit>);

impl Default for Limits {
    fn default() -> Self {
        Self {
            servers: ConcurrencyLimit::new(CALLS_PER_SERVER),
            namespaces: ConcurrencyLimit::new(CALLS_PER_NAMESPACE),
            total: ConcurrencyLimit::new(CALLS_IN_ALL),
            memory: Arc::new(Semaphore::new(SHARED_BYTES)),
        }
    }
}

impl Limits {
    pub async fn admit(&self, url: &Url, namespace: &str) -> Result<Vec<Permit>, Failure> {
        let (server, deadline) = (
            url.origin().ascii_serialization(),
            Instant::now() + PATIENCE,
        );
        let mut held = Vec::new();
        for (permits, key, limit, scope) in [
            (&self.servers, &*server, CALLS_PER_SERVER, "to this server"),
            (
                &self.namespaces,
                namespace,
                CALLS_PER_NAMESPACE,
                "for this namespace",
            ),
            (&self.total, "", CALLS_IN_ALL, "in all"),
        ] {
            let permit = timeout_at(deadline, permits.take(key)).await;
            held.push(permit.map_err(|_| Failure::Busy(limit, scope))?);
        }
        Ok(held)
    }

    /// Makes room for `more` bytes of an answer that has `kept`.
    pub fn grow(&self, holding: &mut Holding, kept: usize, more: usize) -> Result<(), Failure> {
        if more > 0 && kept + more > FREE_BYTES {
            let more = u32::try_from(more).map_err(|_| Failure::TooLarge)?;
            let permit = Arc::clone(&self.memory).try_acquire_many_owned(more);
            let permit = permit.map_err(|_| Failure::NoRoom)?;
            match &mut holding.0 {
                Some(held) => held.merge(permit),
                None => holding.0 = Some(permit),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn fill(limits: &Limits, held: &mut Vec<Vec<Permit>>, port: usize, namespace: &str) {
        for _ in 0..CALLS_PER_SERVER {
            held.push(limits.admit(&url(port), namespace).await.unwrap());
        }
    }

    fn url(port: usize) -> Url {
        format!("http://127.0.0.1:{port}/").parse().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn each_limit_refuses_by_name_and_spares_the_others() {
        let (limits, mut held) = (Limits::default(), Vec::new());
        let refusal = async |port, namespace| {
            let refused = limits.admit(&url(port), namespace).await.err();
            refused.map(|why| why.to_string()).unwrap_or_default()
        };
        fill(&limits, &mut held, 1, "a").await;
        assert!(refusal(1, "b").await.contains("256 calls to this server"));
        fill(&limits, &mut held, 2, "a").await;
        assert!(
            refusal(3, "a")
                .await
                .contains("512 calls for this namespace")
        );
        assert_eq!(refusal(3, "b").await, "");
        for port in 3..=8 {
            fill(&limits, &mut held, port, &port.to_string()).await;
        }
        assert!(refusal(9, "b").await.contains("2048 calls in all"));
        held.pop();
        assert_eq!(refusal(9, "b").await, "");
    }

    #[test]
    fn large_answers_cannot_crowd_out_a_small_one() {
        let (limits, mut large) = (Limits::default(), Holding::default());
        limits.grow(&mut large, 0, SHARED_BYTES).unwrap();
        let grow = |bytes| limits.grow(&mut Holding::default(), 0, bytes);
        assert_eq!(grow(FREE_BYTES), Ok(()));
        assert_eq!(grow(FREE_BYTES + 1), Err(Failure::NoRoom));
        drop(large);
        assert_eq!(grow(FREE_BYTES + 1), Ok(()));
    }
}
