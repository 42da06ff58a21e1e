//! Whether this process may write and call. Work is checked against that each time it is polled,
//! so a process that was frozen does nothing more when it thaws.

pub mod election;

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::time::Instant;

/// One unbroken time as the leader.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Term(u64);

#[derive(Default)]
pub struct Leadership(Mutex<(Term, Tenure)>);

#[derive(Clone, Copy, Default)]
pub enum Tenure {
    #[default]
    Standby,
    Until(Instant),
    /// There is no election.
    Unopposed,
}

impl Tenure {
    fn holds(self) -> bool {
        match self {
            Self::Standby => false,
            Self::Until(end) => Instant::now() < end,
            Self::Unopposed => true,
        }
    }
}

impl Leadership {
    /// `None` on a standby.
    pub fn term(&self) -> Option<Term> {
        let (term, tenure) = *self.0.lock();
        tenure.holds().then_some(term)
    }

    /// A tenure that has lapsed is not extended: another term begins.
    pub fn set(&self, tenure: Tenure) {
        let (term, present) = &mut *self.0.lock();
        term.0 += u64::from(!present.holds());
        *present = tenure;
    }

    /// Drops the work, as a crash would, once `term` is over.
    pub async fn during<T>(&self, term: Term, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|context| {
            if self.term() == Some(term) {
                work.as_mut().poll(context).map(Some)
            } else {
                Poll::Ready(None)
            }
        })
        .await
    }

    /// Runs `work` for as long as the present term lasts.
    pub async fn while_leading<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.during(self.term()?, work).await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_does_not_outlive_its_term_even_if_another_has_begun() {
        let (leadership, seconds) = (Leadership::default(), Duration::from_secs);
        let renew = || leadership.set(Tenure::Until(Instant::now() + seconds(8)));
        assert_eq!(leadership.while_leading(async {}).await, None);
        for (renewed_after, outcome) in [(7, Some(())), (9, None)] {
            renew();
            let renewal = async {
                sleep(seconds(renewed_after)).await;
                renew();
            };
            let (worked, ()) = tokio::join!(leadership.while_leading(sleep(seconds(10))), renewal);
            assert_eq!(worked, outcome);
            assert!(leadership.term().is_some());
        }
    }
}
