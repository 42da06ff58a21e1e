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
/// When a server's calls are used up, each Canary may still make this many. They come from a
/// reserve of the same size, of which one namespace gets half.
const RESERVED_PER_CANARY: usize = 2;
/// Lets a burst of quick calls through.
const PATIENCE: Duration = Duration::from_secs(1);
/// Each answer may have this much, whatever the others hold.
const FREE_BYTES: usize = 32 << 10;
const SHARED_BYTES: usize = 64 << 20;

pub(super) struct Limits {
    servers: ConcurrencyLimit,
    /// The reserve of each server: by Canary, by namespace, and in all.
    reserves: [ConcurrencyLimit; 3],
    namespaces: ConcurrencyLimit,
    total: ConcurrencyLimit,
    memory: Arc<Semaphore>,
}

/// Whose share a call counts against.
#[derive(Default)]
pub(super) struct Caller {
    pub namespace: String,
    pub canary: String,
}

/// The shared memory that one answer holds.
#[derive(Default)]
pub(super) struct Holding(Option<OwnedSemaphorePermit>);

impl Default for Limits {
    fn default() -> Self {
        Self {
            servers: ConcurrencyLimit::new(CALLS_PER_SERVER),
            reserves: [RESERVED_PER_CANARY, CALLS_PER_SERVER / 2, CALLS_PER_SERVER]
                .map(ConcurrencyLimit::new),
            namespaces: ConcurrencyLimit::new(CALLS_PER_NAMESPACE),
            total: ConcurrencyLimit::new(CALLS_IN_ALL),
            memory: Arc::new(Semaphore::new(SHARED_BYTES)),
        }
    }
}

impl Limits {
    /// Waits for less than the call's own `limit`, so that a call that was never made does not pass
    /// for one that got no answer.
    pub async fn admit(
        &self,
        url: &Url,
        caller: &Caller,
        limit: Duration,
    ) -> Result<Vec<Permit>, Failure> {
        let server = url.origin().ascii_serialization();
        let deadline = Instant::now() + PATIENCE.min(limit / 2);
        let take = async |permits: &ConcurrencyLimit, key: &str, limit, scope| {
            let permit = timeout_at(deadline, permits.take(key)).await;
            permit.map_err(|_| Failure::Busy(limit, scope))
        };
        let free = self.servers.try_take(&server).map(|permit| vec![permit]);
        let mut held = match free.or_else(|| self.reserved(&server, caller)) {
            Some(held) => held,
            None => vec![take(&self.servers, &server, CALLS_PER_SERVER, "to this server").await?],
        };
        held.push(
            take(
                &self.namespaces,
                &caller.namespace,
                CALLS_PER_NAMESPACE,
                "for this namespace",
            )
            .await?,
        );
        held.push(take(&self.total, "", CALLS_IN_ALL, "in all").await?);
        Ok(held)
    }

    fn reserved(&self, server: &str, Caller { namespace, canary }: &Caller) -> Option<Vec<Permit>> {
        let keys = [
            format!("{server} {namespace} {canary}"),
            format!("{server} {namespace}"),
            server.into(),
        ];
        let reserves = self.reserves.iter().zip(keys);
        reserves
            .map(|(reserve, key)| reserve.try_take(&key))
            .collect()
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

    async fn admit(
        limits: &Limits,
        port: usize,
        namespace: &str,
        canary: &str,
    ) -> Result<Vec<Permit>, Failure> {
        let caller = Caller {
            namespace: namespace.into(),
            canary: canary.into(),
        };
        limits.admit(&url(port), &caller, Duration::MAX).await
    }

    async fn fill(limits: &Limits, held: &mut Vec<Vec<Permit>>, port: usize, namespace: &str) {
        for _ in 0..CALLS_PER_SERVER {
            held.push(admit(limits, port, namespace, "hog").await.unwrap());
        }
    }

    fn url(port: usize) -> Url {
        format!("http://127.0.0.1:{port}/").parse().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn each_limit_refuses_by_name_and_spares_the_others() {
        let (limits, mut held) = (Limits::default(), Vec::new());
        let refusal = async |port, namespace| {
            let refused = admit(&limits, port, namespace, "hog").await.err();
            refused.map(|why| why.to_string()).unwrap_or_default()
        };
        fill(&limits, &mut held, 1, "a").await;
        let reserve = [
            admit(&limits, 1, "b", "hog").await,
            admit(&limits, 1, "b", "hog").await,
        ];
        assert!(refusal(1, "b").await.contains("256 calls to this server"));
        drop(reserve);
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

    #[tokio::test(start_paused = true)]
    async fn canaries_that_use_up_a_server_leave_the_others_a_share() {
        let (limits, mut held) = (Limits::default(), Vec::new());
        while let Ok(permits) = admit(&limits, 1, "a", "hog").await {
            held.push(permits);
        }
        assert!(admit(&limits, 1, "a", "neighbour").await.is_ok());
        while let Ok(permits) = admit(&limits, 1, "a", &held.len().to_string()).await {
            held.push(permits);
        }
        assert!(admit(&limits, 1, "b", "stranger").await.is_ok());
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
