//! When a hook is tried again.

use std::convert::Infallible;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::FutureExt;

use crate::messages::{Answer, LONGEST_RETRY_PAUSE, OwnTrouble};
use crate::outbound::http::Reply;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Attempt {
    pub answer: Result<Answer, OwnTrouble>,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Retry {
    Never,
    AfterBackoff,
    After(Duration),
}

impl Retry {
    /// For a transient refusal. `Retry-After` counts on 429 and 503.
    pub fn asked_by(reply: &Reply) -> Self {
        reply.retry_after().map_or(Self::AfterBackoff, Self::After)
    }
}

pub(super) async fn run<F>(
    retries: u32,
    mut attempt: impl FnMut() -> F,
) -> Result<Answer, OwnTrouble>
where
    F: Future<Output = Attempt>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(SHORTEST_PAUSE)
        .with_max_delay(LONGEST_RETRY_PAUSE)
        .with_max_times(retries as usize);
    let pause = |last: &Attempt, backoff: Option<Duration>| match last.retry {
        Retry::Never => None,
        Retry::AfterBackoff => backoff,
        Retry::After(asked) => backoff.and(Some(asked.clamp(SHORTEST_PAUSE, LONGEST_RETRY_PAUSE))),
    };
    // Each attempt counts as an error, so that `pause` alone decides whether another follows.
    let attempts = || attempt().map(Err::<Infallible, _>);
    let Err(last) = attempts.retry(backoff).adjust(pause).await;
    last.answer
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;
    use reqwest::header::RETRY_AFTER;
    use tokio::time::Instant;

    use super::*;

    /// The second at which each attempt starts, and then that at which the call ends.
    async fn timeline(retries: u32, retry: Retry) -> Vec<u64> {
        let start = Instant::now();
        let mut seconds = Vec::new();
        run(retries, || {
            seconds.push(start.elapsed().as_secs());
            let answer = Ok(Answer::Unreachable("gone".into()));
            std::future::ready(Attempt { answer, retry })
        })
        .await
        .unwrap();
        seconds.push(start.elapsed().as_secs());
        seconds
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_thirty_seconds() {
        let seconds = timeline(7, Retry::AfterBackoff).await;
        assert_eq!(seconds, [0, 1, 3, 7, 15, 31, 61, 91, 91]);
        assert_eq!(timeline(0, Retry::AfterBackoff).await, [0, 0]);
        assert_eq!(timeline(7, Retry::Never).await, [0, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_chooses_the_pause_within_bounds() {
        for (asked, given) in [(0, 1), (12, 12), (u64::MAX, 30)] {
            let seconds = timeline(1, Retry::After(Duration::from_secs(asked))).await;
            assert_eq!(seconds, [0, given, given]);
        }
    }

    #[test]
    fn retry_after_counts_on_429_and_503() {
        let asked = [429, 503, 500].map(|status| {
            let mut reply = Reply::default();
            reply.status = StatusCode::from_u16(status).unwrap();
            reply.headers.insert(RETRY_AFTER, 7.into());
            Retry::asked_by(&reply)
        });
        let seven = Retry::After(Duration::from_secs(7));
        assert_eq!(asked, [seven, seven, Retry::AfterBackoff]);
    }
}
