//! Request priority. Rollbacks and deadline writes skip the request queue, and other requests give
//! way to them, so that a busy API server delays them as little as possible.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::concurrency::FairLimit;

const PER_KIND: usize = 64;
/// So that one namespace's broken admission webhook leaves room for the others.
const PER_NAMESPACE: usize = 16;
/// More would only queue in a busy server, where a verdict cannot overtake them.
const PACED: usize = 8;
/// A request that takes longer may be hanging, and no longer holds others back.
const PACED_FOR: Duration = Duration::from_millis(500);

tokio::task_local! {
    static IS_URGENT: Cell<bool>;
}

/// Sets whether the requests that `work` makes go first.
pub async fn with_urgency<T>(is_urgent: bool, work: impl Future<Output = T>) -> T {
    IS_URGENT.scope(Cell::new(is_urgent), work).await
}

/// Makes the rest of the enclosing [`with_urgency`] urgent.
pub fn hurry() {
    IS_URGENT
        .try_with(|is_urgent| is_urgent.set(true))
        .unwrap_or_default();
}

#[derive(Clone, Copy)]
pub enum RequestKind {
    Status,
    Other,
}

pub struct RequestQueue {
    /// Each has a queue for every [`RequestKind`].
    urgent: [FairLimit; 2],
    routine: [FairLimit; 2],
    pace: Semaphore,
    /// Each urgent request that is under way holds a receiver.
    right_of_way: watch::Sender<()>,
}

impl Default for RequestQueue {
    fn default() -> Self {
        let queue = || std::array::from_fn(|_| FairLimit::new(PER_NAMESPACE, PER_KIND));
        Self {
            urgent: queue(),
            routine: queue(),
            pace: Semaphore::new(PACED),
            right_of_way: watch::Sender::default(),
        }
    }
}

impl RequestQueue {
    pub async fn run<T>(
        &self,
        kind: RequestKind,
        namespace: &str,
        request: impl Future<Output = T>,
    ) -> T {
        if IS_URGENT.try_with(Cell::get).unwrap_or(false) {
            let _permit = self.urgent[kind as usize].take(namespace).await;
            return holding_briefly(self.right_of_way.subscribe(), request).await;
        }
        let _permit = self.routine[kind as usize].take(namespace).await;
        let turn = self.pace.acquire().await;
        // A burst of verdicts needs all of a busy server, but must not stop other work for good.
        let _ = timeout(PACED_FOR, self.right_of_way.closed()).await;
        holding_briefly(turn, request).await
    }
}

/// Lets go of `held` once the request has its answer, or may be hanging.
async fn holding_briefly<T>(held: impl Sized, request: impl Future<Output = T>) -> T {
    let mut request = pin!(request);
    if let Ok(answer) = timeout(PACED_FOR, &mut request).await {
        return answer;
    }
    drop(held);
    request.await
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// How long a request of another namespace waits, once `count` hang in one.
    async fn wait_behind_hanging(count: usize, is_urgent: bool) -> Duration {
        let (queue, began) = (RequestQueue::default(), Instant::now());
        let hanging = (0..count).map(|_| queue.run(RequestKind::Status, "a", pending::<()>()));
        let asked = queue.run(RequestKind::Status, "b", async { began.elapsed() });
        tokio::select! {
            biased;
            _ = join_all(hanging) => unreachable!(),
            waited = with_urgency(is_urgent, asked) => waited,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_verdict_overtakes_the_queue() {
        assert_eq!(wait_behind_hanging(20, true).await, Duration::ZERO);
    }

    /// How long a routine request waits, behind `count` overlapping verdicts that take `each`.
    async fn wait_behind_verdicts(count: u32, each: Duration) -> Duration {
        let (queue, began) = (RequestQueue::default(), Instant::now());
        let verdict = async |index: u32| {
            sleep(each * index / 2).await;
            queue.run(RequestKind::Status, "a", sleep(each)).await;
        };
        let verdicts = join_all((0..count).map(verdict));
        let routine = queue.run(RequestKind::Other, "b", async { began.elapsed() });
        tokio::join!(biased; with_urgency(true, verdicts), routine).1
    }

    #[tokio::test(start_paused = true)]
    async fn other_requests_give_way_to_verdicts_but_only_briefly() {
        let brief = PACED_FOR / 5;
        assert_eq!(wait_behind_verdicts(0, brief).await, Duration::ZERO);
        assert_eq!(wait_behind_verdicts(1, brief).await, brief);
        assert_eq!(wait_behind_verdicts(20, brief).await, PACED_FOR);
        assert_eq!(wait_behind_verdicts(1, PACED_FOR * 20).await, PACED_FOR);
    }

    #[tokio::test(start_paused = true)]
    async fn hanging_requests_hold_others_back_only_briefly() {
        assert_eq!(wait_behind_hanging(PACED - 1, false).await, Duration::ZERO);
        assert_eq!(wait_behind_hanging(PACED, false).await, PACED_FOR);
        assert!(wait_behind_hanging(1000, false).await <= PACED_FOR * 2);
    }
}
